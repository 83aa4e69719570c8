"""How time and memory grow with the size of a folder of photos, and of a label file."""

import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from handkb.core.errors import InputError
from handkb.core.files import write_json
from handkb.data.labels import HandLabel, Labels, write_labels

_READ = """
import sys
from pathlib import Path
from handkb.inference.importing import read_annotations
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
        for number, photo in zip(range(count), cycle(photos)):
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
        hands = {photo: [HandLabel("left", rows)] for photo, rows in zip(names, points, strict=True)}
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
