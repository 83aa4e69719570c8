"""handkb stream"""

import logging
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing
from time import perf_counter

import numpy as np

from handkb.estimate.estimator import HandEstimator
from handkb.export.results import json_line
from handkb.hand.camera import Camera
from handkb.hand.intrinsics import read_intrinsics
from handkb.hand.skeleton import Side
from handkb.imaging.video import read_camera, read_video
from handkb.live.sources import Arrival, every, is_address, newest, paced, read_address
from handkb.live.vmc import VmcSender
from handkb.live.websocket import WebSocketSender
from handkb.live.window import Window
from handkb.track.tracker import TrackedFrame, Tracker

DELAYS = 10_000
"""The delay is reported of this many last frames."""
_log = logging.getLogger(__name__)


def stream(
    source: str = "0",
    /,
    show: bool = False,
    vmc: str | None = None,
    websocket: str | None = None,
    origins: tuple[str, ...] = (),
    json: bool = False,
    checkpoint: str = "default",
    side: Side | None = None,
    max_hands: int = 2,
    mirrored: bool = False,
    smooth: bool = True,
    intrinsics: str | None = None,
    hand_length_mm: float | None = None,
    device: str = "auto",
) -> None:
    """Track hands live, and show them, send them, or print a line of JSON for each frame. Ctrl-C ends it.

    It tracks the newest frame, and drops those that came meanwhile; a message's `frame` counts them all. A file plays
    at its own pace if it is shown or sent, and is otherwise read whole. The outputs can be combined.

    Args:
        source: A webcam's number, a network camera's address, or a video file.
            A webcam is asked for 640 x 480, and has 10 s to send a frame. On Linux, number N is /dev/videoN.
            An address is http, https, rtsp or rtmp, and has 5 s to answer.
            It may send Motion JPEG, RTSP, FLV, MPEG-TS, MP4 or WebM, but no playlist such as HLS.
        show: Show the meshes on the picture, in a window. A webcam's is mirrored. Escape ends it.
        vmc: HOST:PORT of a VTuber program that receives the VMC protocol, such as 127.0.0.1:39539.
            Each hand sends 18 bones: upper arm, forearm, hand and digits. Let the program ignore their positions.
        websocket: Serve the JSON on this PORT of this machine alone, or on HOST:PORT. Nothing is encrypted.
            Each hand also has its bone_rotations. A receiver that is slow misses frames.
        origins: Sites whose pages may read that WebSocket, beside those of localhost, such as https://example.org.
            A page that is opened as a file is refused; serve it with python -m http.server -b 127.0.0.1.
        json: Print the lines of JSON even though the hands are shown or sent.
        checkpoint: default, permissive, resnet50, or a folder.
        side: The side of every hand, if you know it.
        max_hands: The most hands to follow at once.
        mirrored: The source shows a mirror image. It is flipped back first.
        smooth: Smooth each hand by its earlier frames. --no-smooth gives every frame's own reading.
        intrinsics: fx,fy,cx,cy in pixels, or a calibration file with its lens. A webcam is set to their stated size.
        hand_length_mm: From the wrist to the tip of the straight middle finger. It fixes size and distance.
        device: auto, cpu or cuda.
    """
    camera, length_m = read_intrinsics(intrinsics), hand_length_mm and hand_length_mm / 1000
    estimator = HandEstimator(checkpoint, device)
    tracker = Tracker(estimator, camera=camera, hand_length_m=length_m, side=side, max_hands=max_hands, smooth=smooth)
    is_watched = show or vmc is not None or websocket is not None
    prints, delays_s, count = json or not is_watched, deque[float](maxlen=DELAYS), 0
    with ExitStack() as stack:
        avatar = None if vmc is None else stack.enter_context(closing(VmcSender(vmc, estimator.rig)))
        server = None if websocket is None else stack.enter_context(closing(WebSocketSender(websocket, origins)))
        window = stack.enter_context(closing(Window(mirror=mirrored or source.isdecimal()))) if show else None
        try:
            for number, (pixels, time_s), arrived_s in _arrivals(source, camera, is_watched):
                pixels = pixels[:, ::-1] if mirrored else pixels
                frame = TrackedFrame(number, time_s, tracker.update(pixels, time_s))
                if avatar:
                    avatar.send(frame)
                line = json_line(frame, with_rotations=True) if server or prints else ""
                if server:
                    server.send(line)
                if prints:
                    print(line, end="", flush=True)
                delays_s.append(perf_counter() - arrived_s)
                count += 1
                if window:
                    window.show(pixels, frame.hands)
                    if not window.is_open:
                        break
        finally:
            if delays_s:
                median_ms, high_ms = 1000 * np.percentile(delays_s, [50, 95])
                delay = f"{median_ms:.0f} ms from a frame to its message, and under {high_ms:.0f} ms for 95 in 100"
                _log.info(f"tracked {count} of {frame.number + 1} frames; a median of {delay}")


def _arrivals(source: str, camera: Camera | None, is_watched: bool) -> Iterator[Arrival]:
    """A file that nobody watches is read whole, as fast as it can be."""
    if source.isdecimal():
        return newest(read_camera(int(source), camera.size_px if camera else None))
    if is_address(source):
        return newest(read_address(source))
    return newest(paced(read_video(source))) if is_watched else every(read_video(source))
