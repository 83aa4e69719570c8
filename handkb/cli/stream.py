"""handkb stream"""

from handkb.estimate.estimator import HandEstimator
from handkb.export.results import json_line
from handkb.hand.intrinsics import read_intrinsics
from handkb.hand.skeleton import Side
from handkb.imaging.video import read_camera, read_video
from handkb.track.tracker import TrackedFrame, Tracker


def stream(
    source: str = "0",
    /,
    checkpoint: str = "default",
    side: Side | None = None,
    max_hands: int = 2,
    mirrored: bool = False,
    smooth: bool = True,
    intrinsics: str | None = None,
    hand_length_mm: float | None = None,
    device: str = "auto",
) -> None:
    """Track hands live, and print a line of JSON for each frame. Ctrl-C ends it.

    Args:
        source: A webcam's number, or a video file.
        checkpoint: default, resnet50, or a folder.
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
    frames = read_camera(int(source), camera.size_px if camera else None) if source.isdecimal() else read_video(source)
    for number, (pixels, time_s) in enumerate(frames):
        hands = tracker.update(pixels[:, ::-1] if mirrored else pixels, time_s)
        print(json_line(TrackedFrame(number, time_s, hands)), end="", flush=True)
