"""Check a device's results against the CPU's, and print its speed. This needs no network and no data."""

import logging
import math
import os
import shutil
import traceback
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal
from unittest.mock import patch

import torch
import tyro
from accelerate.state import AcceleratorState
from devices import checks, inputs
from devices.checks import Result, Side

from handkb.cli.reporting import guarded
from handkb.core.recipe import Machine
from handkb.experiments.catalogue import find_task
from handkb.runtime import downloads
from handkb.runtime.architecture import Architecture
from handkb.support.devices import choose_device
from handkb.support.errors import InputError
from handkb.support.files import sha256

Check = Callable[[Side], Result]
Precision = Literal["no", "bf16", "fp16"]
LIMITS: dict[Precision, float] = {"no": 0.05, "bf16": 0.5, "fp16": math.inf}
"""Of `checks.difference`, which is 1 for work left undone. With fp16 the first steps are skipped while the loss's scale
settles, so its result need only be finite."""
TRUNKS = {
    "frozen ResNet-50": Architecture("resnet50", neck="spatial", members=2, channels=256, depth_sigma=True),
    "trained ResNet-50": Architecture("resnet50", "separate", framing="whole", members=2),
}
PLUGINS = (
    ("decoy-mnist", "default"),
    ("rotated-mnist", "default"),
    ("gray-cifar10", "default"),
    ("gray-cifar10", "deep"),
)
GPU_BATCH = 64


def main(
    device: Literal["auto", "cpu", "cuda"] = "auto",
    small: bool = False,
    only: str = "",
    precisions: tuple[Precision, ...] = (),
    timed_batch: int | None = None,
) -> None:
    """Check a device's results against the CPU's, and print its speed. A mismatch ends with a status other than 0.

    Args:
        device: The CPU is checked against itself, with other kernels for its convolutions.
        small: The least sizes: two crops, one step in each stage, and one trained trunk instead of two.
        only: Run the checks whose names hold this text.
        precisions: Of training. By default all three on a GPU, and no on a CPU, where bf16 can be twenty times slower.
        timed_batch: Measure the speed in a second run, with batches of this size, up to 256. On a GPU it is 64.
    """
    gpu = choose_device(device).type == "cuda"
    machines = [Machine("cuda" if gpu else "cpu", each) for each in precisions or list(LIMITS)[: 3 if gpu else 1]]
    timed_batch, (batch, steps) = timed_batch or (GPU_BATCH if gpu else None), (2, 1) if small else (8, 3)
    if timed_batch and not 2 <= timed_batch <= 256:
        raise InputError(f"--timed-batch must be from 2 to 256, not {timed_batch}")
    print(f"{torch.cuda.get_device_name() if gpu else 'The CPU'} against the CPU, with torch {torch.__version__}.")
    cached = _cached_downloads()
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        reference, failed = Side(Machine("cpu", "no"), folder, batch, steps, True), []
        named = _checks(folder, small, batch, list(cached))
        if not (chosen := {name: check for name, check in named.items() if only in name}):
            raise InputError(f"no check has {only!r} in its name; they are: {'; '.join(named)}")
        print(
            "\n| Check | Mixed precision | Difference | Limit | Crops a second | Batch | Result |\n"
            + "| --- " * 7
            + "|"
        )
        for name, check in chosen.items():
            run = partial(_run, check, [file for files in cached.values() for file in files])
            expected = run(reference)
            for machine in machines if name.startswith("Train") else [replace(machines[0], mixed_precision="no")]:
                side = reference._replace(machine=machine, reference=False)
                failed += [name] * (not _agrees(name, run, side, expected, timed_batch))
    if failed:
        raise SystemExit(f"These differ from the CPU's: {'; '.join(dict.fromkeys(failed))}")


def _cached_downloads() -> dict[str, list[Path]]:
    """For each shipped checkpoint that can run without a download, the files that it needs."""
    mediapipe = {file.path: file.sha256 for file in downloads.MEDIAPIPE_FILES}
    trunk = {downloads.home() / "resnet50.a1_in1k.safetensors": downloads.RESNET50_SHA256}
    cached = {}
    for name, files in (("default", mediapipe), ("resnet50", mediapipe | trunk)):
        if all(path.is_file() and sha256(path) == digest for path, digest in files.items()):
            cached[name] = list(files)
        else:
            print(f"The checkpoint {name} is left out: its pretrained files are not in {downloads.home()}.")
    print(f"Weights: seeded random ones{''.join(f', and the checkpoint {name}' for name in cached)}.")
    return cached


def _checks(folder: Path, small: bool, batch: int, shipped: Sequence[str]) -> dict[str, Check]:
    hands, trunk = inputs.rendered_hands(folder / "hands", batch), inputs.random_trunk(folder / "trunk.safetensors")
    named: dict[str, Check] = {}
    for name, architecture in TRUNKS.items():
        architecture = (
            replace(architecture, trunk="shared") if small and architecture.trunk != "frozen" else architecture
        )
        checkpoint = inputs.random_checkpoint(folder / name, architecture, trunk)
        named[f"Predict: {name}, random"] = partial(checks.networks, checkpoint, hands)
        named[f"Train: {name}, random"] = partial(checks.hand_training, checkpoint, hands)
    named |= {f"Predict: {name}, whole photos": partial(checks.photos, name, hands) for name in shipped}
    if "default" in shipped:
        named["Train: default's tuned stage"] = partial(checks.hand_training, "default", hands)
    pictures = inputs.small_pictures(folder / "pictures", 256)
    for task, preset in PLUGINS:
        named[f"Train: {task}, {preset}"] = partial(checks.plugin_training, find_task(task).presets()[preset], pictures)
    return named


def _agrees(name: str, run: Check, side: Side, expected: Result, timed_batch: int | None) -> bool:
    """Print one row. An error on the device fails this check alone, so that the others still run."""
    precision = side.machine.mixed_precision or "no"
    try:
        difference = checks.difference(result := run(side), expected)
        speed = (run(side._replace(batch=timed_batch)) if timed_batch else result).crops_per_second
    except Exception:
        traceback.print_exc()
        difference = speed = math.nan
    agrees = difference < LIMITS[precision]
    figures = f"{difference:.1e} | {LIMITS[precision]:g} | {speed:.1f} | {timed_batch or side.batch}"
    print(f"| {name} | {precision} | {figures} | {'ok' if agrees else 'FAILED'} |", flush=True)
    return agrees


def _run(check: Check, files: Sequence[Path], side: Side) -> Result:
    """With a cache of its own, so that no side reads another's features, and the user's cache stays as it is."""
    other_kernels = side.machine == Machine("cpu", "no") and not side.reference
    with (
        TemporaryDirectory(dir=side.folder) as home,
        patch.dict(os.environ, HANDKB_HOME=home),
        torch.backends.mkldnn.flags(enabled=not other_kernels, allow_tf32=None),
        torch.backends.cudnn.flags(enabled=True, allow_tf32=False),  # TF32's rounding alone could reach the limit.
    ):
        for file in set(files):
            shutil.copy(file, home)
        AcceleratorState._reset_state(True)  # Accelerate keeps one device and one precision for a whole process.
        try:
            return check(side._replace(folder=Path(home, "run")))
        finally:
            AcceleratorState._reset_state(True)


if __name__ == "__main__":
    logging.disable(logging.WARNING)  # So few steps meet no constraint, and each run would say so.
    raise SystemExit(guarded(lambda: tyro.cli(main)))
