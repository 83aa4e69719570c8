"""Reading video files and cameras as upright frames with their true times, and writing H.264."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from handkb.core.errors import InputError
from handkb.core.files import atomic
from handkb.imaging.crop import Image

SUFFIXES = {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi"}
_CONTAINERS = "mov,matroska,avi"
"""FFmpeg's other formats include playlists, which would make it open further files and addresses."""
_TICK = Fraction(1, 90_000)


class Frame(NamedTuple):
    pixels: Image
    time_s: float


def is_video_name(name: str) -> bool:
    return Path(name).suffix.lower() in SUFFIXES and not Path(name).name.startswith(".")


def read_video(path: str | Path) -> Iterator[Frame]:
    """Times count from the first frame. A phone's rotation and pixels that are not square are undone."""
    with _opened(Path(path)) as (container, stream):
        first_s, last_s, step_s = None, -np.inf, 1 / float(stream.guessed_rate or 30)
        for frame in container.decode(stream):
            time_s = frame.time if frame.time is not None and frame.time > last_s else max(last_s + step_s, 0)
            first_s, last_s = time_s if first_s is None else first_s, time_s
            pixels = frame.to_ndarray(format="rgb24", width=round(frame.width * (stream.sample_aspect_ratio or 1)))
            yield Frame(np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90))), time_s - first_s)
        if first_s is None:
            raise InputError(f"{path}: the video has no frame")


def frame_count(path: Path) -> int | None:
    """What the file says, if it does."""
    with _opened(path) as (_, stream):
        return int(stream.frames) or None


def read_camera(index: int) -> Iterator[Frame]:
    """As the camera sees it, not mirrored. It ends when the camera stops."""
    capture = cv2.VideoCapture(index)
    try:
        if not capture.isOpened():
            raise InputError(f"camera {index}: cannot be opened; is it connected, allowed, and not in use?")
        capture.set(cv2.CAP_PROP_BUFFERSIZE, 1)
        started = time.monotonic()
        while (read := capture.read())[0]:
            yield Frame(cv2.cvtColor(read[1], cv2.COLOR_BGR2RGB), time.monotonic() - started)
    finally:
        capture.release()


@contextmanager
def video_writer(path: Path) -> Iterator[Callable[[Frame], None]]:
    """An MP4 file that browsers play. It keeps each frame's time, and appears only when it is whole."""
    import av

    with atomic(path) as temporary, av.open(f"file:{temporary}", "w", "mp4", {"movflags": "+faststart"}) as container:
        stream = container.add_stream("libx264", 30, {"preset": "veryfast", "crf": "21", "bf": "0"})
        stream.pix_fmt, stream.codec_context.time_base, numbers = "yuv420p", _TICK, count()

        def write(frame: Frame) -> None:
            height, width = frame.pixels.shape[:2]
            even = np.pad(frame.pixels, ((0, height % 2), (0, width % 2), (0, 0)), "edge")
            if not next(numbers):
                stream.height, stream.width = even.shape[:2]
            picture = av.VideoFrame.from_ndarray(even, "rgb24")
            picture.pts, picture.time_base = round(frame.time_s / _TICK), _TICK
            container.mux(stream.encode(picture))

        yield write
        container.mux(stream.encode())


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    import av

    try:
        with path.open("rb") as file, av.open(file, "r", options={"format_whitelist": _CONTAINERS}) as container:
            if not container.streams.video:
                raise InputError(f"{path}: holds no video")
            yield container, container.streams.video[0]
    except av.FFmpegError as error:
        raise InputError(f"{path}: not a readable MP4, MOV, MKV, WebM or AVI video ({error.strerror})") from error
    except OSError as error:
        cause = "the file is empty" if path.is_file() and not path.stat().st_size else error.strerror
        raise InputError(f"{path}: {(cause or 'cannot be read').lower()}") from error
