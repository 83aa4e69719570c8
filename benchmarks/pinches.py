"""Measure pinches: against 3D truth, and in clips."""

from pathlib import Path

import numpy as np
import torch
import tyro

from handkb.cli.reporting import guarded
from handkb.core.measures import auroc
from handkb.estimate.estimator import HandEstimator
from handkb.estimate.hand import Hand
from handkb.hand.skeleton import FINGERS
from handkb.track.tracker import Tracker, track_video
from handkb.train.evaluation.scoring import predict_set
from handkb.train.evaluation.truth import TruthSet, read_truth

NEAR_MM, APART_MM = 25.0, 50.0
"""True tips nearer than the first are a pinch, and those further than the second are clearly none."""
Pinches = dict[str, slice]
PINCHES: dict[str, Pinches] = {
    "one_hand": {"index": np.s_[312:331], "middle": np.s_[360:379], "ring": np.s_[414:427], "little": np.s_[456:475]},
    "fist_then_pinch": {"index": np.s_[78:97]},
}
"""By clip, the frames in which the thumb touches a finger. They are model-labelled."""


def main(truth: Path | None = None, clips: tuple[Path, ...] = (), checkpoint: str = "default") -> None:
    """Print the errors against the truth, and the gaps in each clip.

    Args:
        truth: A folder of photos with truth.npz. Each is read as one hand of its side.
        clips: one_hand.mp4, fist_then_pinch.mp4, or both.
        checkpoint: default, permissive, resnet50, or a folder.
    """
    estimator = HandEstimator(checkpoint)
    if truth:
        against_truth(estimator, read_truth(truth))
    for clip in clips:
        frames, pinches = list(track_video(clip, Tracker(estimator))), PINCHES[clip.stem]
        gaps_mm = np.array([[gap.value for gap in frame.hands[0].hand.pinch_mm.values()] for frame in frames])
        for finger, run in pinches.items():
            own_mm = gaps_mm[run, FINGERS.index(finger) - 1]
            print(f"{clip.name}, {finger}: median gap {np.median(own_mm):.1f} mm, least {own_mm.min():.1f}")


def against_truth(estimator: HandEstimator, truth: TruthSet) -> None:
    hands: list[Hand] = [hand for hand in predict_set(estimator, truth, hinted=True) if hand]
    ours_mm, true_mm = (
        1000 * np.linalg.norm(joints_m[:, 4] - joints_m[:, 8], axis=-1)
        for joints_m in (np.array([hand.joints_as(truth.convention) for hand in hands]), truth.joints_m)
    )
    near, gaps_mm = true_mm < NEAR_MM, np.array([hand.pinch_mm["index"].value for hand in hands])
    print(f"Thumb and index tips under {NEAR_MM:g} mm apart: {near.sum()} of {len(near)} hands")
    print(f"- error of that distance: {np.abs(ours_mm - true_mm)[near].mean():.1f} mm")
    print(f"- AUROC of pinch_mm: {auroc(torch.tensor(gaps_mm[near]), torch.tensor(gaps_mm[~near])):.3f}")
    apart = true_mm > APART_MM
    print(f"Over {APART_MM:g} mm apart, and read as touching: {(gaps_mm[apart] == 0).sum()} of {apart.sum()}")


if __name__ == "__main__":
    raise SystemExit(guarded(lambda: tyro.cli(main, description=__doc__)))
