"""Hide real cameras' calibration, cut the start off one clip, and compare what is solved with what was hidden."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tyro
from measures.stereo import LENGTH_M, read_stereo_rig

from handkb.cli.reporting import guarded
from handkb.estimate.estimator import HandEstimator
from handkb.estimate.hand import Hand
from handkb.hand.alignment import align
from handkb.hand.camera_rig import CameraRig, read_rig, relative_transforms
from handkb.hand.rotations import rotation_vectors
from handkb.imaging.video import Frame, read_video
from handkb.support.errors import InputError
from handkb.track.views import ViewsTracker

COLUMNS = (
    *("Clips", "Cut, s", "Lenses", "Offset, frames off", "Turn, ° off", "Focal length, % off", "Fingertips, mm"),
    *("Fused ones, mm", "All, against offsets of 0, mm", "Size, % off", "Fused hands", "With the rig"),
)
Hands = dict[tuple[int, str], Hand]
"""By the frame's number in the whole first clip, and the side."""


def main(media: Path, /, cuts_s: tuple[float, ...] = (1.0, 3.0), checkpoint: str = "default") -> None:
    """Print one table. An offset, a turn or a focal length is that of the worst camera.

    Args:
        media: The folder that holds `stereo` and `four_cameras`.
        cuts_s: How much is cut from the first clip. The last cut is tried with the true lenses too, and on pairs.
        checkpoint: default, resnet50, or a folder.
    """
    estimator = HandEstimator(checkpoint)
    print(f"| {' | '.join(COLUMNS)} |\n|{' --- |' * len(COLUMNS)}")
    for name, rig, length_m in (
        ("stereo", read_stereo_rig(media / "stereo"), LENGTH_M),
        ("four_cameras", read_rig(media / "four_cameras/camera_array.toml"), None),
    ):
        clips = [media / name / f"{camera}.mp4" for camera in rig.names]
        known: dict[str, Any] = {
            "cameras": rig.cameras,
            "T_camera_world": rig.T_camera_world,
            "hand_length_m": length_m,
        }
        calibrated = [
            hands_of(ViewsTracker(clips, estimator, offsets_s=offsets_s, **known), clips[0], 0)
            for offsets_s in (None, [0.0] * len(clips[1:]))
        ]
        length_m = float(np.median([hand.length_m for hand in calibrated[0].values() if is_fused(hand)]))
        for cut_s, lenses in [*((cut_s, None) for cut_s in cuts_s), (cuts_s[-1], rig.cameras)]:
            tracker = ViewsTracker(clips, estimator, cameras=lenses, hand_length_m=length_m)
            figures = row(tracker, clips[0], cut_s, rig, calibrated)
            print(f"| `{name}` | {cut_s:g} | {'given' if lenses else 'hidden'} | {figures} |", flush=True)
        for other in range(1, len(clips)) if len(clips) > 2 else ():
            tracker = ViewsTracker([clips[0], clips[other]], estimator, hand_length_m=length_m)
            pair = CameraRig._make([column[0], column[other]] for column in rig)
            figures = row(tracker, clips[0], cuts_s[-1], pair, calibrated)
            print(f"| `{name}`, cameras 0 and {other} | {cuts_s[-1]:g} | hidden | {figures} |", flush=True)


def hands_of(tracker: ViewsTracker, clip: Path, cut: int) -> Hands:
    """Without the first `cut` frames of the first clip."""
    start_s = [time_s for _, time_s in read_video(clip)][cut]
    frames = (Frame(pixels, time_s - start_s) for pixels, time_s in read_video(clip) if time_s >= start_s)
    return {(frame.number + cut, hand.side): hand for frame in tracker.run(frames) for _, hand in frame.hands[::-1]}


def row(tracker: ViewsTracker, clip: Path, cut_s: float, rig: CameraRig, calibrated: Sequence[Hands]) -> str:
    """`calibrated` is the result through the true rig: with the offsets that it finds, and with offsets of 0."""
    times_s = np.array([time_s for _, time_s in read_video(clip)])
    hands = hands_of(tracker, clip, cut := int(np.abs(times_s - cut_s).argmin()))
    if not (setup := tracker.calibrate()).rig:
        raise InputError(f"{clip}: {'; '.join(setup.notes)}")
    frames_off = np.abs(np.add(setup.offsets_s[1:], times_s[cut])).max() / np.median(np.diff(times_s))
    pairs = zip(relative_transforms(rig.T_camera_world), setup.rig.T_camera_world, strict=True)
    misses = np.array([true[:3, :3].T @ solved[:3, :3] for true, solved in pairs])
    focal = max(abs(solved.fx / true.fx - 1) for true, solved in zip(rig.cameras, setup.rig.cameras, strict=True))
    (all_mm, fused_mm, size), (in_step_mm, *_) = (compared(hands, each) for each in calibrated)
    counts = [sum(is_fused(hand) for (n, _), hand in each.items() if n >= cut) for each in (hands, calibrated[0])]
    return (
        f"{frames_off:.2f} | {worst_deg(misses):.1f} | {100 * focal:.0f} | {all_mm:.1f} | {fused_mm:.1f} | "
        f"{in_step_mm:.1f} | {100 * size:+.1f} | {counts[0]} | {counts[1]}"
    )


def compared(hands: Hands, calibrated: Hands) -> tuple[float, float, float]:
    """After one similarity: the fingertips' mean distance in mm, of all and of fused hands; and the size's error."""
    both = [key for key in hands if key in calibrated]
    fused = np.repeat([is_fused(hands[key]) and is_fused(calibrated[key]) for key in both], 5)
    ours_m, true_m = (np.concatenate([each[key].joints_m[4::4] for key in both]) for each in (hands, calibrated))
    errors_mm = 1000 * np.linalg.norm((aligned_m := align(ours_m[fused], true_m[fused], also=ours_m)) - true_m, axis=-1)
    return (
        errors_mm.mean(),
        errors_mm[fused].mean(),
        np.linalg.norm(ours_m.std(0)) / np.linalg.norm(aligned_m.std(0)) - 1,
    )


def is_fused(hand: Hand) -> bool:
    return sum(map(bool, hand.views)) > 1


def worst_deg(rotations: Sequence[np.ndarray] | np.ndarray) -> float:
    return float(np.degrees(np.linalg.norm(rotation_vectors(np.asarray(rotations)), axis=-1).max()))


if __name__ == "__main__":
    raise SystemExit(guarded(lambda: tyro.cli(main, description=__doc__)))
