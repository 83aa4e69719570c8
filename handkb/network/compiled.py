"""Networks that were translated into ONNX: the cache that keeps them, and the sessions that run them."""

import hashlib
import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime
from filelock import FileLock

from handkb.core.files import atomic
from handkb.network.pretrained import home

Arrays = dict[str, np.ndarray]
KEPT = 24
"""The cache drops the oldest translations beyond this many."""
MAX_THREADS = 4
"""These networks are too small to keep more busy."""
_PACKAGE = Path(__file__).parents[1]


def cached(identity: str, build: Callable[[], Arrays]) -> Arrays:
    """What `build` gave for this identity and this code. Anything missing or damaged is built again."""
    path = home() / "compiled" / f"{hashlib.sha256(_code_digest() + identity.encode()).hexdigest()[:24]}.npz"
    if (arrays := _load(path)) is not None:
        return arrays
    with ExitStack() as stack:
        with suppress(OSError):  # A cache that is full or read-only costs only time.
            stack.enter_context(FileLock(home() / "compile.lock", is_singleton=True))
        if (arrays := _load(path)) is None:  # Another process may just have built it.
            arrays = build()
            with suppress(OSError):
                _store(path, arrays)
    return arrays


def _load(path: Path) -> Arrays | None:
    with suppress(Exception), path.open("rb") as file, np.load(file) as kept:  # Damage has many errors.
        return dict(kept)
    return None


def _store(path: Path, arrays: Arrays) -> None:
    with atomic(path) as temporary:
        np.savez(temporary, allow_pickle=False, **arrays)
    for old in sorted(path.parent.glob("*.npz"), key=lambda file: -file.stat().st_mtime)[KEPT:]:
        old.unlink()


def cores() -> int:
    """Those that this process may use. `OMP_NUM_THREADS` overrides it."""
    if (asked := os.environ.get("OMP_NUM_THREADS", "")).isdigit() and int(asked) > 0:
        return int(asked)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Session:
    """ONNX Runtime on the CPU, for a model with one input. Several threads may call it at once."""

    def __init__(self, model: bytes, threads: int | None = None, fixed: Mapping[str, int] | None = None) -> None:
        """`fixed` gives sizes to named axes. ONNX Runtime fuses more of a graph whose shapes it knows."""
        options = onnxruntime.SessionOptions()
        for axis, size in (fixed or {}).items():
            options.add_free_dimension_override_by_name(axis, size)
        options.intra_op_num_threads = threads or min(cores(), MAX_THREADS)
        # Networks take turns on the same cores; an idle one must not spin.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        self._input = self._session.get_inputs()[0].name

    def __call__(self, batch: np.ndarray) -> list[np.ndarray]:
        return list(self._session.run(None, {self._input: batch}))


@cache
def _code_digest() -> bytes:
    files = sorted([*_PACKAGE.glob("network/*.py"), *_PACKAGE.glob("hand/*.py"), *_PACKAGE.glob("hand/assets/*.npz")])
    return hashlib.sha256(b"".join(file.read_bytes() for file in [*files, _PACKAGE / "core/members.py"])).digest()
