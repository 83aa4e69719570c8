"""Reading video files and cameras as upright frames with their true times, and writing H.264."""

import logging
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from fractions import Fraction
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from handkb.imaging.latest import latest
from handkb.imaging.pixels import Image, contiguous
from handkb.imaging.truncation import is_cut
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
_PATIENCE_S = 10.0
"""A webcam may take this long to open and to send a frame."""
_WEBCAM_PX, _WEBCAM_RATE = (640, 480), 30
_log = logging.getLogger(__name__)


class Frame(NamedTuple):
    """One picture of a video."""

    pixels: Image
    """Upright RGB bytes, height x width x 3."""
    time_s: float
    """Its time."""


def is_video(path: Path) -> bool:
    """By its first bytes. Where they are neither a video's nor a photo's, by its suffix."""
    head = b""
    if path.is_file():
        with suppress(OSError), path.open("rb") as file:
            head = file.read(12)
    return not _PHOTO_START.match(head) and bool(_VIDEO_START.match(head) or path.suffix.lower() in SUFFIXES)


def read_video(path: str | Path, mirrored: bool = False) -> Iterator[Frame]:
    """Read a file's frames as a player shows them.

    Args:
        path: The video. If it is cut short, an `InputError` follows the frames that it still holds.
        mirrored: A player shows a mirror image, which is flipped back.

    Yields:
        Each frame, with a time that counts from the first.

    Examples:
        >>> from handkb import read_video
        >>> next(read_video("clip.mp4")).time_s
        0.0
    """
    with _opened(Path(path)) as (container, stream):
        first_s, last_s, step_s = None, -np.inf, 1 / float(stream.guessed_rate or 30)
        upright = upright_pixels(path, stream, mirrored)
        for number, frame in enumerate(_decoded(path, container, stream), 1):
            _check_size(path, number, frame.width, frame.height)
            stamp = frame.dts if container.format.name == "avi" else frame.pts  # AVI stores no time of showing.
            stamp_s = -np.inf if stamp is None else float(stamp * stream.time_base)
            last_s = stamp_s if stamp_s > last_s + _TICK else max(last_s + step_s, 0)
            first_s = last_s if first_s is None else first_s
            yield Frame(upright(frame), last_s - first_s)
        if first_s is None:
            raise InputError(f"{path}: the video has no frame")


def upright_pixels(name: str | Path, stream: Any, mirrored: bool = False) -> Callable[[Any], Image]:
    """Returns a function from each of a PyAV stream's frames to its RGB pixels, as a player shows them."""
    from av.video.reformatter import VideoReformatter

    converter, reflected = VideoReformatter(), None  # A frame's own converter would be set up anew each time.

    def upright(frame: Any) -> Image:
        nonlocal reflected
        reflected = _is_reflected(frame) if reflected is None else reflected
        width = max(round(frame.width * (stream.sample_aspect_ratio or 1)), 1)
        check_pixels(name, width, frame.height, MAX_FRAME_PIXELS)
        pixels = converter.reformat(frame, width, format="rgb24").to_ndarray()
        pixels = np.rot90(pixels[::-1] if reflected else pixels, round(frame.rotation / 90))
        return contiguous(pixels[:, ::-1] if mirrored else pixels)

    return upright


def _is_reflected(frame: Any) -> bool:
    """Whether the display matrix mirrors. It then flips top and bottom, before it turns by `frame.rotation`."""
    with suppress(KeyError, ValueError):  # There is none; or PyAV does not know another kind of the frame's side data.
        return bool(np.linalg.det(np.frombuffer(frame.side_data["DISPLAYMATRIX"], np.int32).reshape(3, 3)[:2, :2]) < 0)
    return False


def _decoded(path: str | Path, container: Any, stream: Any) -> Iterator[Any]:
    """FFmpeg ends a cut file without a word. Sound counts towards its length, since it may outlast the pictures."""
    start_s, end_s, length_s = (container.start_time or 0) / 1e6, 0.0, (container.duration or 0) / 1e6
    states_no_length, half_a_frame = container.format.name in ("mpegts", "mpeg"), False
    for packet in container.demux():
        if packet.pts is not None:
            end_s = max(end_s, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        if packet.stream.index == stream.index:
            if packet.is_corrupt:
                yield from stream.decode()  # The frames that the decoder still holds.
                raise InputError(f"{path}: the video is cut short or damaged at {max(end_s - start_s, 0):.1f} s")
            for frame in packet.decode():
                half_a_frame = states_no_length and frame.is_corrupt
                yield frame
    if half_a_frame or is_cut(Path(path)) or end_s < length_s - _SLACK_S - 1 / float(stream.average_rate or 30):
        raise InputError(f"{path}: the video is cut short at {max(end_s - start_s, 0):.1f} s")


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


def read_camera(index: int, size_px: tuple[int, int] | None = None) -> Iterator[Frame]:
    """Yield a webcam's newest frame each time, not mirrored, until it stops. It is an `InputError` if none comes.

    Args:
        index: The webcam's number, from 0.
        size_px: The width and height to ask for, such as `Camera.size_px`; by default 640 x 480. A webcam that lacks
            it gives another.

    Yields:
        The newest frame, with its time. Frames that came meanwhile are dropped.
    """
    time_s = None
    with closing(latest(_captured(index, size_px or _WEBCAM_PX), _PATIENCE_S)) as frames:
        for frame in frames:
            time_s = frame.time_s
            yield frame
    if time_s is None:
        raise InputError(f"camera {index}: opens, but sends no frame; is it allowed, and not in use?")
    _log.warning(f"camera {index}: stopped sending frames after {time_s:.1f} s")


def _captured(index: int, size_px: tuple[int, int]) -> Iterator[Frame]:
    import av

    with _opened_camera(index, size_px) as container, suppress(av.FFmpegError):
        upright = upright_pixels(f"camera {index}", container.streams.video[0])
        started_s = time.perf_counter()  # On Windows, `time.monotonic` ticks only every 16 ms.
        while True:
            try:
                for frame in container.decode(video=0):
                    yield Frame(upright(frame), time.perf_counter() - started_s)
                return
            except (av.BlockingIOError, av.InvalidDataError):  # macOS has no frame yet; or one JPEG came damaged.
                time.sleep(0.002)


def _opened_camera(index: int, size_px: tuple[int, int]) -> Any:
    """Linux gives the nearest size and rate. macOS and Windows refuse those that the webcam lacks."""
    import av
    import av.device

    driver, name = {"darwin": "avfoundation", "win32": "dshow"}.get(sys.platform, "v4l2"), f"/dev/video{index}"
    if driver == "avfoundation":
        name = f"{index}:none"
    elif driver == "dshow":
        with suppress(av.FFmpegError, IndexError):
            webcams = [each for each in av.device.enumerate_input_devices(driver) if "video" in each.media_types]
            name = f"video={webcams[index].name}"
    size, rate = {"video_size": "{}x{}".format(*size_px)}, {"framerate": str(_WEBCAM_RATE)}
    for options in (size | rate, size, rate, {}):
        with suppress(av.FFmpegError):
            return av.open(name, format=driver, container_options=options)
    raise InputError(f"camera {index}: cannot be opened; is it connected, allowed, and not in use?")


@contextmanager
def video_writer(path: Path) -> Iterator[Callable[[Frame], None]]:
    """An MP4 file that browsers play. It keeps each frame's time, and appears only when it is whole.

    FFmpeg chooses the encoder: x264, or OpenH264 in a build without GPL code.
    """
    import av

    with atomic(path) as temporary, av.open(f"file:{temporary}", "w", "mp4", {"movflags": "+faststart"}) as container:
        stream = container.add_stream("h264", 30, {"preset": "veryfast", "crf": "21", "bf": "0"})
        codec, numbers = stream.codec_context, count()
        codec.pix_fmt, codec.time_base = "yuv420p", _TICK

        def write(frame: Frame) -> None:
            height, width = frame.pixels.shape[:2]
            even = frame.pixels
            if height % 2 or width % 2:
                even = np.pad(even, ((0, height % 2), (0, width % 2), (0, 0)), "edge")
            if not next(numbers):
                codec.height, codec.width = even.shape[:2]
            picture = av.VideoFrame.from_ndarray(even, "rgb24")
            picture.pts, picture.time_base = round(frame.time_s / _TICK), _TICK
            container.mux(stream.encode(picture))

        yield write
        container.mux(stream.encode())


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    import av

    # A title need not be UTF-8. PyAV allows that by itself from 19 on, and refuses the argument.
    lenient: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
    try:
        with path.open("rb") as file:
            if not file.peek(1):
                raise InputError(f"{path}: the file is empty")
            # Given `options` for all streams, PyAV up to 17.0 crashes on an MPG, whose header lists none.
            with av.open(file, "r", container_options={"format_whitelist": _CONTAINERS}, **lenient) as container:
                if not container.streams.video or (stream := container.streams.video[0]).codec_context is None:
                    raise _undecodable(path, "holds no video that FFmpeg can decode")
                _check_size(path, stream.frames, stream.codec_context.width, stream.codec_context.height)
                stream.codec_context.options = {"max_pixels": str(MAX_FRAME_PIXELS)}
                yield container, stream
    except av.FFmpegError as error:
        cause = f"not a readable video: MP4, MOV, MKV, WebM, AVI, MTS, MPG, WMV or FLV ({error.strerror})"
        raise _undecodable(path, cause) from error
    except OSError as error:
        raise unreadable(path, error) from error


def _undecodable(path: Path, cause: str) -> InputError:
    """A phone's MP4 has its index at the end, so a cut one cannot even be opened."""
    return InputError(f"{path}: {'the video is cut short' if is_cut(path) else cause}")
