"""Measure the loader's speed and training's peak memory, on a generated folder of FreiHAND's full size."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import psutil
import torch
import tyro

from handkb.cli.reporting import guarded
from handkb.runtime.architecture import Framing
from handkb.support.errors import TrainingError
from handkb.train.data.freihand import VERSIONS, image_name, training_examples
from handkb.train.data.views import Views
from handkb.train.rendering.synthetic_freihand import write_synthetic

RENDERED = 16
BATCH = 64
TOOL = Path(__file__).parents[1] / "tools/train_freihand.py"


def generate(folder: Path, samples: int) -> Path:
    """A few rendered samples, repeated by hard links. Training does not read the vertices, so they are left out."""
    few, root = folder / "rendered", folder / "FreiHAND"
    write_synthetic(few, RENDERED, 0)
    (root / "training/rgb").mkdir(parents=True)
    for name in ("training_K.json", "training_xyz.json"):
        entries = json.loads((few / name).read_text())
        (root / name).write_text(json.dumps([entries[sample % RENDERED] for sample in range(samples)]))
    for number in range(samples * len(VERSIONS)):
        version, sample = divmod(number, samples)
        source = few / "training/rgb" / image_name(sample % RENDERED + RENDERED * version)
        os.link(source, root / "training/rgb" / image_name(number))
    return root


def images_per_second(root: Path, framing: Framing, batches: int) -> float:
    """Read, decoded, augmented and stacked by one thread, for each second of processor time."""
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    views = Views(training_examples(root, 0), framing)
    requests = np.random.default_rng(0).integers(len(views), size=(1 + batches, BATCH)).tolist()
    views.batch(requests.pop(), 0)
    started = time.process_time()
    for indices in requests:
        views.batch(indices, 0)
    return batches * BATCH / (time.process_time() - started)


def peak_memory_gb(root: Path, samples: int, options: list[str]) -> float:
    """One step of Stage 1, the Laplace fit, and two steps of Stage 2, with its loader processes."""
    step = BATCH / (samples * len(VERSIONS))
    brief = f"--validation-share 0 --recipe.max-rounds 1 --recipe.epochs {2 * step:.9f} --recipe.kc-examples {BATCH} "
    brief += f"--recipe.stage1.epochs {step:.9f} --recipe.stage1.laplace-batches 1"
    command = [sys.executable, str(TOOL), *brief.split(), *options]
    peak = 0
    with psutil.Popen([*command, "--data", root, "--out", root.parent / "run"], stdout=subprocess.DEVNULL) as training:
        while training.poll() is None:
            with suppress(psutil.Error):  # A process may end between being listed and being read.
                private = sum(worker.memory_full_info().uss for worker in training.children(recursive=True))
                peak = max(peak, training.memory_info().rss + private)
            time.sleep(0.1)
    if training.returncode:
        raise TrainingError(f"train_freihand.py ended with status {training.returncode}")
    return peak / 1e9


def main(samples: int = 32560, batches: int = 30, memory: bool = True, options: str = "") -> None:
    """Measure the loader's speed and training's peak memory, on a generated folder of FreiHAND's full size.

    Args:
        samples: Each has four images.
        batches: The loader is timed on this many batches of 64.
        memory: Also train for three steps, which takes about twenty minutes on one core.
        options: Flags for train_freihand.py, as in --options="--preset shared-trunk".
    """
    with tempfile.TemporaryDirectory() as folder:
        root = generate(Path(folder), samples)
        print(f"{samples * len(VERSIONS)} images", flush=True)
        for framing in ("whole", "upright"):
            print(f"loader, {framing}: {images_per_second(root, framing, batches):.0f} images a second", flush=True)
        if memory:
            print(f"peak memory: {peak_memory_gb(root, samples, options.split()):.2f} GB")


if __name__ == "__main__":
    raise SystemExit(guarded(lambda: tyro.cli(main)))
