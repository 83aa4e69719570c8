"""Reading video files and cameras as upright frames with their true times, and writing H.264."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from handkb.imaging.crop import Image
from handkb.support.errors import MAX_FRAME_PIXELS, MAX_FRAMES, InputError, check_pixels, unreadable
from handkb.support.files import atomic

SUFFIXES = {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mts", ".m2ts", ".ts", ".mpg", ".mpeg", ".wmv", ".flv"}
_CONTAINERS = "mov,matroska,avi,mpegts,mpeg,asf,flv"
"""FFmpeg's other formats include playlists, which would make it open further files and addresses."""
_TICK = Fraction(1, 90_000)
_VIDEO_START = re.compile(rb"....ftyp|\x1aE\xdf\xa3|RIFF....AVI |\0\0\x01\xba|0&\xb2u|FLV\x01", re.DOTALL)
_PHOTO_START = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8|BM|II\*\0|MM\0\*|RIFF....WEBP|....ftyp(he[iv]|m[is]f|avi)", re.DOTALL
)
_SLACK_S = 0.5
"""A whole video may end this much, and a frame, before its header says."""


class Frame(NamedTuple):
    pixels: Image
    time_s: float


def is_video(path: Path) -> bool:
    """By its first bytes. Where they are neither a video's nor a photo's, by its suffix."""
    head = b""
    if path.is_file():
        with suppress(OSError), path.open("rb") as file:
            head = file.read(12)
    return not _PHOTO_START.match(head) and bool(_VIDEO_START.match(head) or path.suffix.lower() in SUFFIXES)


def read_video(path: str | Path, mirrored: bool = False) -> Iterator[Frame]:
    """Times count from the first frame. A phone's rotation, pixels that are not square and a mirror are undone."""
    with _opened(Path(path)) as (container, stream):
        first_s, last_s, step_s = None, -np.inf, 1 / float(stream.guessed_rate or 30)
        for number, frame in enumerate(_decoded(path, container, stream), 1):
            width = max(round(frame.width * (stream.sample_aspect_ratio or 1)), 1)
            _check_size(path, number, width, frame.height)
            stamp = frame.dts if container.format.name == "avi" else frame.pts  # AVI stores no time of showing.
            stamp_s = -np.inf if stamp is None else float(stamp * stream.time_base)
            time_s = stamp_s if stamp_s > last_s + _TICK else max(last_s + step_s, 0)
            first_s, last_s = time_s if first_s is None else first_s, time_s
            pixels = np.rot90(frame.to_ndarray(format="rgb24", width=width), round(frame.rotation / 90))
            yield Frame(np.ascontiguousarray(pixels[:, ::-1] if mirrored else pixels), time_s - first_s)
        if first_s is None:
            raise InputError(f"{path}: the video has no frame")


def _decoded(path: str | Path, container: Any, stream: Any) -> Iterator[Any]:
    """FFmpeg ends a cut file without a word. Sound counts towards its length, since it may outlast the pictures."""
    end_s, length_s = 0.0, (container.duration or 0) / 1e6
    for packet in container.demux():
        if packet.pts is not None:
            end_s = max(end_s, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        if packet.stream.index == stream.index:
            if packet.is_corrupt:
                raise InputError(f"{path}: the video is cut short or damaged at {end_s:.1f} s")
            yield from packet.decode()
    if end_s < length_s - _SLACK_S - 1 / float(stream.average_rate or 30):
        raise InputError(f"{path}: the video is cut short, at {end_s:.1f} of {length_s:.1f} s")


def _check_size(path: str | Path, frames: int, width: int, height: int) -> None:
    check_pixels(path, width, height, MAX_FRAME_PIXELS)
    if frames > MAX_FRAMES:
        raise InputError(f"{path}: {frames:,} frames is over the limit of {MAX_FRAMES:,}")


def frame_count(path: Path) -> int | None:
    """What the file says, if it does."""
    with _opened(path) as (_, stream):
        return int(stream.frames) or None


def count_frames(path: Path) -> int:
    """Where the file does not say, as a browser's WebM does not, it is read through without decoding."""
    with _opened(path) as (container, stream):
        return int(stream.frames) or sum(packet.size > 0 for packet in container.demux(stream))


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

    options = {"format_whitelist": _CONTAINERS, "max_pixels": str(MAX_FRAME_PIXELS)}
    try:
        with path.open("rb") as file:
            if not file.peek(1):
                raise InputError(f"{path}: the file is empty")
            with av.open(file, "r", options=options, metadata_errors="replace") as container:
                if not container.streams.video or (stream := container.streams.video[0]).codec_context is None:
                    raise InputError(f"{path}: holds no video that FFmpeg can decode")
                _check_size(path, stream.frames, stream.width, stream.height)
                yield container, stream
    except av.FFmpegError as error:
        raise InputError(
            f"{path}: not a readable video: MP4, MOV, MKV, WebM, AVI, MTS, MPG, WMV or FLV ({error.strerror})"
        ) from error
    except OSError as error:
        raise unreadable(path, error) from error
