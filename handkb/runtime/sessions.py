"""Networks that were translated into ONNX: the cache that keeps them, and the sessions that run them."""

import hashlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime

from handkb.runtime.downloads import home
from handkb.support.files import atomic
from handkb.support.threads import cores

Arrays = dict[str, np.ndarray]
KEPT = 24
"""The cache drops the oldest translations beyond this many."""
MAX_THREADS = 4
"""These networks are too small to keep more busy."""


def cached(identity: str, build: Callable[[], Arrays]) -> Arrays:
    """What `build` gave for this identity and this code. Anything missing or damaged is built again."""
    path = home() / "compiled" / f"{hashlib.sha256(_code_digest() + identity.encode()).hexdigest()[:24]}.npz"
    with suppress(Exception), path.open("rb") as file, np.load(file) as kept:  # Damage has many errors.
        return dict(kept)
    arrays = build()
    with suppress(OSError):  # A cache that is full or read-only costs only time.
        _store(path, arrays)
    return arrays


def _store(path: Path, arrays: Arrays) -> None:
    with atomic(path) as temporary:
        np.savez(temporary, **arrays)  # type: ignore[arg-type]
    for old in sorted(path.parent.glob("*.npz"), key=lambda file: -file.stat().st_mtime)[KEPT:]:
        old.unlink(missing_ok=True)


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
        options.add_session_config_entry("session.dynamic_block_base", "4")  # Shares out small layers more evenly.
        self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        self._input = self._session.get_inputs()[0].name

    def __call__(self, batch: np.ndarray) -> list[np.ndarray]:
        return list(self._session.run(None, {self._input: batch}))


@cache
def _code_digest() -> bytes:
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py")))).digest()
