"""MediaPipe Hands, with its default settings for still photos, in a process and an environment of its own."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from handkb.hand.conventions import MEDIAPIPE_WORLD, Convention, joint_map
from handkb.hand.skeleton import Side
from handkb.imaging.crop import Image
from handkb.runtime.downloads import MEDIAPIPE_WHEEL, home
from handkb.support.errors import DownloadError, InputError
from handkb.support.progress import progress

SCRIPT = Path(__file__).with_name("mediapipe_script.py")


class PeerHand(NamedTuple):
    side: Side
    keypoints_px: np.ndarray
    joints_m: np.ndarray

    def joints_as(self, convention: Convention | None) -> np.ndarray:
        """Its world landmarks have a map into MANO's convention alone."""
        return joint_map(MEDIAPIPE_WORLD, "mano") @ self.joints_m if convention == "mano" else self.joints_m

    def keypoints_as(self, convention: Convention | None) -> np.ndarray:
        return joint_map("mediapipe", "mano") @ self.keypoints_px if convention == "mano" else self.keypoints_px


Peer = Callable[[Image], tuple[PeerHand | None, float]]
"""A photo's first hand, and the seconds that MediaPipe took by its own clock."""


def install_mediapipe() -> Path:
    """The Python of an environment in the cache. MediaPipe's pins would clash with handkb's."""
    folder = home() / "mediapipe-environment"
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not (done := folder / "installed").exists():
        with progress(f"Installing {MEDIAPIPE_WHEEL} (once)", None):
            for command in ([sys.executable, "-m", "venv", folder], [python, "-m", "pip", "install", MEDIAPIPE_WHEEL]):
                result = subprocess.run(list(map(str, command)), capture_output=True, text=True, errors="replace")
                if result.returncode:
                    raise DownloadError(f"{folder}: cannot install {MEDIAPIPE_WHEEL} ({_last_line(result.stderr)})")
        done.touch()
    return python


@contextmanager
def running(python: Path) -> Iterator[Peer]:
    with running_for_all(python) as ask:

        def first(image: Image) -> tuple[PeerHand | None, float]:
            hands, seconds = ask(image)
            return hands[0] if hands else None, seconds

        yield first


@contextmanager
def running_for_all(python: Path, tracking: bool = False) -> Iterator[Callable[[Image], tuple[list[PeerHand], float]]]:
    pipe = subprocess.PIPE
    with (
        tempfile.TemporaryDirectory() as folder,
        (Path(folder) / "errors.txt").open("w+", errors="replace") as errors,
        subprocess.Popen(
            [python, "-I", SCRIPT, *["--tracking"] * tracking], stdin=pipe, stdout=pipe, stderr=errors, bufsize=0
        ) as process,
    ):

        def ask(image: Image) -> tuple[list[PeerHand], float]:
            assert process.stdin and process.stdout
            np.save(path := Path(folder) / "photo.npy", image)
            with suppress(BrokenPipeError):
                process.stdin.write(f"{json.dumps(str(path))}\n".encode())
            if not (line := process.stdout.readline()):
                errors.seek(0)
                raise InputError(f"{python}: MediaPipe stopped ({_last_line(errors.read())})")
            answer = json.loads(line)
            hands = [PeerHand(h["side"], np.array(h["keypoints_px"]), np.array(h["joints_m"])) for h in answer["hands"]]
            return hands, answer["seconds"]

        yield ask


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]
