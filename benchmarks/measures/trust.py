"""Do the error bars hold, do they know which joints are wrong, and does "reliable" keep its promise?"""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from scipy.stats import spearmanr

from handkb.core.measures import auroc
from handkb.estimate.hand import Hand
from handkb.estimate.placement import relative_radius, wrist_depth_m
from handkb.estimate.verdict import PROMISED_MM
from handkb.hand.rig import Rig
from handkb.hand.skeleton import bone_length_m
from handkb.runtime.manifest import Calibration
from handkb.train.evaluation.conformal import LEVEL
from handkb.train.evaluation.error_learning import angle_errors_deg
from handkb.train.evaluation.reads import Read

Figure = tuple[str, str]
"""A measure, and its value as text."""
KEPT, STRAIGHT_DEG = 0.8, 5.0
RANKS = "Rank correlation of radius and error; of a constant a joint"


def radius_figures(reads: Sequence[Read]) -> Iterator[Figure]:
    """The constant is each joint's own 90 % point on these very hands, which flatters it."""
    errors_mm, radii_mm = np.array([(read.errors_mm(), read.hand.joint_radius_mm) for read in reads]).swapaxes(0, 1)
    constant_mm = np.broadcast_to(np.quantile(errors_mm, LEVEL, axis=0), errors_mm.shape)
    ours, constant = (spearmanr(bounds.ravel(), errors_mm.ravel())[0] for bounds in (radii_mm, constant_mm))
    surest_mm = errors_mm[radii_mm.mean(1).argsort()[: max(round(KEPT * len(reads)), 1)]]
    reliable = np.array([read.hand.verdict == "reliable" for read in reads])
    broken = np.count_nonzero(errors_mm.mean(1)[reliable] > PROMISED_MM)
    yield "Hands", str(len(reads))
    yield "Mean error; mean radius, mm", f"{errors_mm.mean():.2f}; {radii_mm.mean():.1f}"
    yield "Joints inside their radius", f"{np.mean(errors_mm <= radii_mm):.1%}"
    yield RANKS, f"{ours:.3f}; {constant:.3f}"
    yield "Less error without the least sure fifth", f"{1 - surest_mm.mean() / errors_mm.mean():.1%}"
    yield '"Reliable" hands', f"{reliable.mean():.1%}"
    yield f"Of those, over {PROMISED_MM:g} mm", f"{broken} of {reliable.sum()}, {broken / max(reliable.sum(), 1):.1%}"


def interval_figures(reads: Sequence[Read], rig: Rig, fitted: Calibration) -> Iterator[Figure]:
    """The other bounds. An angle's truth is the predicted one plus `angle_errors_deg`, held within the limits."""
    hands = [read.hand for read in reads]
    depths = [np.abs(read.misses_mm()[:, 2]) <= read.hand.depth_radius_mm for read in reads]
    yield "Depths inside theirs", f"{np.mean(depths):.1%}"
    if reads[0].keypoints_px is not None:
        yield "Keypoints inside theirs", f"{np.mean([r.errors_px() <= r.hand.keypoint_radius_px for r in reads]):.1%}"
    value, low, high = np.array([list(hand.angles_deg.values()) for hand in hands]).transpose(2, 0, 1)[..., ::3]
    limits_deg = np.degrees([rig.low_rad[:, 0], rig.high_rad[:, 0]])
    true = (value + angle_errors_deg(reads)[..., 0]).clip(*limits_deg)
    inside, width = np.mean((low <= true) & (true <= high)), np.mean(high - low)
    yield "Flexions inside their interval; its mean width", f"{inside:.1%}; {width:.0f}°"
    if all(hand.camera.source == "given" for hand in hands):
        plain, measured = np.mean([_holds_depth(read, fitted) for read in reads], 0)
        yield "Wrist depths inside theirs; with the hand's length given", f"{plain:.1%}; {measured:.1%}"


def occlusion_auroc(clean: Sequence[Read], occluded: Sequence[Read]) -> Figure:
    scores = (torch.tensor([read.hand.occlusion for read in reads]) for reads in (clean, occluded))
    return "AUROC against clean, by `occlusion`", f"{auroc(*scores):.3f}"


def straight_fingers(hands: Sequence[Hand]) -> Figure:
    """For hands whose middle finger is known to be straight."""
    pips = [hand.angles_deg["middle_pip_flexion"] for hand in hands]
    held, width = sum(pip.low <= STRAIGHT_DEG <= pip.high for pip in pips), np.mean([p.high - p.low for p in pips])
    return (
        f"Straight middle fingers whose PIP interval holds {STRAIGHT_DEG:g}°",
        f"{held} of {len(pips)}; {width:.0f}° wide",
    )


def _holds_depth(read: Read, fitted: Calibration) -> list[bool]:
    hand, true_m = read.hand, read.truth_m[0, 2]
    joints_m = hand.joints_as(read.convention)
    sized_m = joints_m[0, 2] * bone_length_m(read.truth_m) / bone_length_m(joints_m)
    reach = fitted.wrist and fitted.wrist * relative_radius(hand.joints_m, hand.joint_radius_mm)
    intervals = wrist_depth_m(joints_m[0, 2], hand.camera, reach), wrist_depth_m(sized_m, hand.camera, reach, True)
    return [interval.low <= true_m <= interval.high for interval in intervals]
