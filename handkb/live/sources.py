"""Frames as they happen: from a network camera, from a file at its own pace, and always the newest."""

import logging
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from urllib.parse import urlsplit

from handkb.imaging.latest import latest
from handkb.imaging.video import Frame, upright_pixels
from handkb.support.errors import MAX_FRAME_PIXELS, InputError

SCHEMES = ("http", "https", "rtsp", "rtmp")
TIMEOUT_S = 5.0
_OPTIONS = {
    "protocol_whitelist": "http,https,rtmp,rtp,tcp,tls,udp",
    "format_whitelist": "mpjpeg,mjpeg,jpeg_pipe,rtsp,mpegts,flv,live_flv,mov,matroska",
    "analyzeduration": "500000",
}
"""No playlist and no file: a server must not make us open further addresses, or anything on this machine."""
_log = logging.getLogger(__name__)


class Arrival(NamedTuple):
    number: int
    """Among all the source's frames, also those that were dropped."""
    frame: Frame
    arrived_s: float
    """By `time.perf_counter`, once it was decoded."""


def is_address(source: str) -> bool:
    return "://" in source


def read_address(address: str) -> Iterator[Frame]:
    """Yield the frames of a network camera as they arrive, or those of a video on a server at their own pace."""
    import av

    try:
        parts = urlsplit(address)
    except ValueError as error:
        raise InputError(f"the camera's address cannot be read: {error}") from error
    name = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"  # Without a password or a token.
    if parts.scheme not in SCHEMES:
        raise InputError(f"{name}: a camera's address starts with {', '.join(SCHEMES[:-1])} or {SCHEMES[-1]}")
    time_s = None
    try:
        with av.open(parts.geturl(), container_options=_OPTIONS, timeout=TIMEOUT_S) as container:
            if not container.streams.video:
                raise InputError(f"{name}: sends no video")
            (stream := container.streams.video[0]).codec_context.options = {"max_pixels": str(MAX_FRAME_PIXELS)}
            started_s, upright = time.perf_counter(), upright_pixels(name, stream)
            frames = (  # A camera's own stamps are often made up.
                Frame(upright(each), each.time if container.duration else time.perf_counter() - started_s)
                for each in container.decode(video=0)
            )
            for frame in paced(frames) if container.duration else frames:
                time_s = frame.time_s
                yield frame
            if container.duration and time_s is not None:
                return
        cause = "it sends no frame"
    except av.FFmpegError as error:
        cause = "no answer in time" if isinstance(error, av.ExitError) else str(error.strerror).lower()
    if time_s is None:
        raise InputError(f"{name}: cannot be read as video ({cause}); a phone's app names the address, often /video")
    _log.warning(f"{name}: stopped sending frames after {time_s:.1f} s")


def paced(frames: Iterable[Frame]) -> Iterator[Frame]:
    """Yield each frame at its time, as a camera would."""
    zero_s = None
    for frame in frames:
        zero_s = time.perf_counter() - frame.time_s if zero_s is None else zero_s
        time.sleep(max(zero_s + frame.time_s - time.perf_counter(), 0))
        yield frame


def every(frames: Iterable[Frame]) -> Iterator[Arrival]:
    return (Arrival(number, frame, time.perf_counter()) for number, frame in enumerate(frames))


def newest(frames: Iterable[Frame]) -> Iterator[Arrival]:
    """Read in a thread, and yield the latest frame each time, so that a slow consumer never falls behind."""
    return latest(every(frames))
