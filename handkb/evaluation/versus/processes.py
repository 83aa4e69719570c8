"""`handkb predict` as a process: its time from a cold start, and its memory over many photos."""

import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

import numpy as np
import psutil

from handkb.core.errors import InputError
from handkb.core.progress import progress
from handkb.evaluation.versus.peer import SCRIPT


def cold_seconds(python: Path, checkpoint: str, photo: Path, repeats: int) -> dict[str, float]:
    """Medians, after one run of each that fills the caches."""
    with tempfile.TemporaryDirectory() as out:
        commands = (_predict(checkpoint, photo, Path(out)), [str(python), "-I", str(SCRIPT), str(photo)])
        seconds = [[_seconds(command) for command in commands] for _ in range(1 + repeats)]
    ours, theirs = np.median(seconds[1:], 0).tolist()
    return {"ours": ours, "theirs": theirs}


def memory_mb(checkpoint: str, photos: Sequence[Path], count: int) -> list[float]:
    """The greatest resident size in each quarter of a folder of `count` copies of the photos."""
    with tempfile.TemporaryDirectory() as folder, progress("Watching memory", count) as advance:
        (inputs := Path(folder) / "photos").mkdir()
        for number, photo in zip(range(count), cycle(photos)):
            shutil.copyfile(photo, inputs / f"{number:06d}{photo.suffix}")
        command, sizes = _predict(checkpoint, inputs, Path(folder) / "out"), []
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
            watched = psutil.Process(process.pid)
            for _ in process.stdout or ():  # A line for each photo.
                sizes.append(watched.memory_info().rss / 1e6)
                advance(1)
    if process.returncode:
        raise InputError(f"{' '.join(command)}: ended with status {process.returncode}")
    return [float(part.max()) for part in np.array_split(sizes, min(4, count))]


def video_memory_mb(checkpoint: str, video: Path) -> list[float]:
    """The greatest resident size in each quarter of the time that the video takes."""
    with tempfile.TemporaryDirectory() as out:
        command, sizes = _predict(checkpoint, video, Path(out)), []
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            watched = psutil.Process(process.pid)
            while process.poll() is None:
                sizes.append(watched.memory_info().rss / 1e6)
                time.sleep(0.1)
    if process.returncode:
        raise InputError(f"{' '.join(command)}: ended with status {process.returncode}")
    return [float(part.max()) for part in np.array_split(sizes, 4)]


def _predict(checkpoint: str, photos: Path, out: Path) -> list[str]:
    return [sys.executable, "-u", "-m", "handkb", "predict", str(photos), "--out", str(out), "--checkpoint", checkpoint]


def _seconds(command: list[str]) -> float:
    started = time.perf_counter()
    if status := subprocess.run(command, capture_output=True).returncode:
        raise InputError(f"{' '.join(command)}: ended with status {status}")
    return time.perf_counter() - started
