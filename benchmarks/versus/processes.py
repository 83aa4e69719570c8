"""`handkb predict` as a process: its time from a cold start, and how its time and memory grow."""

import itertools
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from handkb.support.errors import InputError
from handkb.support.files import write_json
from handkb.support.progress import progress
from handkb.train.data.labels import LabelledHand, Labels, write_labels
from versus.peer import SCRIPT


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
        for number, photo in zip(range(count), itertools.cycle(photos)):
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


def folder_seconds(photos: Path, checkouts: Sequence[Path], repeats: int) -> list[float]:
    """Medians of `handkb predict` by each checkout in turn, after one run of each that fills the caches."""
    with tempfile.TemporaryDirectory() as out:
        commands = (_predict("default", photos.resolve(), Path(out, str(run))) for run in itertools.count())
        seconds = [[_seconds(next(commands), checkout) for checkout in checkouts] for _ in range(1 + repeats)]
    return list(np.median(seconds[1:], 0))


def _predict(checkpoint: str, photos: Path, out: Path) -> list[str]:
    return [sys.executable, "-u", "-m", "handkb", "predict", str(photos), "--out", str(out), "--checkpoint", checkpoint]


def _seconds(command: list[str], folder: Path | None = None) -> float:
    started = time.perf_counter()
    if status := subprocess.run(command, capture_output=True, cwd=folder).returncode:
        raise InputError(f"{' '.join(command)}: ended with status {status}")
    return time.perf_counter() - started


_READ = """
import sys
from pathlib import Path
from handkb.train.data.foreign_labels import read_annotations
read_annotations(Path(sys.argv[1]))
"""


class Cost(NamedTuple):
    """Of a whole process, its start included."""

    seconds: float
    peak_mb: float


def folder_cost(photos: Sequence[Path], count: int) -> Cost:
    """Of `handkb predict` with every export, on copies of the photos."""
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name) / "photos").mkdir()
        for number, photo in zip(range(count), itertools.cycle(photos)):
            shutil.copyfile(photo, folder / f"{number}{photo.suffix}")
        exports = ["--export", "rig", "bvh", "obj", "ply", "npz", "csv"]
        return _cost(["-m", "handkb", "predict", str(folder), "--out", str(Path(name) / "out"), *exports])


def label_costs(count: int) -> Iterator[tuple[str, Cost]]:
    """Of reading generated labels of one hand a photo, in each format that is one file."""
    with tempfile.TemporaryDirectory() as name:
        folder, points = Path(name), np.random.default_rng(0).uniform(1, 999, (count, 21, 2)).round(2)
        names = [f"{number}.jpg" for number in range(count)]
        for photo in names:
            (folder / photo).touch()
        hands = {photo: [LabelledHand("left", rows)] for photo, rows in zip(names, points, strict=True)}
        write_labels(folder / "labels.jsonl", Labels(folder, "generated", hands))
        images = [{"id": number, "file_name": photo} for number, photo in enumerate(names)]
        annotations = [{"image_id": number, "keypoints": rows.ravel().tolist()} for number, rows in enumerate(points)]
        write_json(folder / "coco.json", {"images": images, "annotations": annotations}, None)
        for kind, file in (("handkb's", "labels.jsonl"), ("COCO", "coco.json")):
            yield kind, _cost(["-c", _READ, str(folder / file)])


def _cost(arguments: list[str]) -> Cost:
    started, peak = time.perf_counter(), 0
    with psutil.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, process.memory_info().rss)
            time.sleep(0.01)
    if process.returncode:
        raise InputError(f"python {' '.join(arguments)}: ended with status {process.returncode}")
    return Cost(time.perf_counter() - started, peak / 1e6)
