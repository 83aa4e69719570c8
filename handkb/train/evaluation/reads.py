"""Predicted hands beside their truth: what error bars are calibrated on and judged by."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from handkb.estimate.estimator import HandEstimator
from handkb.estimate.finish import finish
from handkb.estimate.from_points import fit_joints
from handkb.estimate.hand import Hand
from handkb.estimate.posterior import Posterior, affine
from handkb.hand.alignment import align, nearest_rotation
from handkb.hand.conventions import joint_map
from handkb.hand.rig import Rig
from handkb.hand.skeleton import bone_length_m, reflection
from handkb.imaging.photo import Photo
from handkb.networks.open_hand import OpenHand
from handkb.runtime.calibration import Calibration
from handkb.support.progress import track
from handkb.train.data.occlusion import KINDS, STRENGTHS, Occlusion
from handkb.train.data.pose_sets import fit_poses
from handkb.train.evaluation.samples import Sample

OCCLUDED_PICTURES = 400
"""A smaller set gets several occluded copies of each photo."""
FAR_M = 0.04
"""The skins of two tips that are this far apart do not touch."""


class Read(NamedTuple):
    posterior: Posterior
    hand: Hand
    truth: Sample

    @classmethod
    def of(cls, posterior: Posterior, truth: Sample, calibration: Calibration) -> "Read":
        return cls(posterior, finish(posterior, calibration), truth)

    def misses_mm(self) -> Float[np.ndarray, "21 3"]:
        return 1000 * misses_m(self.hand.joints_as(self.truth.convention), self.truth.joints_m)

    def errors_mm(self) -> Float[np.ndarray, "21"]:
        return np.asarray(np.linalg.norm(self.misses_mm(), axis=-1))

    def errors_px(self) -> Float[np.ndarray, "21"]:
        """NaN without true keypoints."""
        truth_px = np.nan if self.truth.keypoints_px is None else self.truth.keypoints_px
        return np.asarray(np.linalg.norm(self.hand.keypoints_as(self.truth.convention) - truth_px, axis=-1))

    def log_depth_error(self) -> float:
        """Of the wrist, had the hand been given its true length. It needs the true camera."""
        both = self.hand.joints_as(self.truth.convention), self.truth.joints_m
        return float(np.log(np.divide(*(joints_m[0, 2] / bone_length_m(joints_m) for joints_m in both))))

    def true_gaps_mm(self) -> Float[np.ndarray, "4"]:
        return 1000 * true_pinches_m(self.posterior.rig, self.truth)[0]


def misses_m(joints_m: Float[np.ndarray, "21 3"], truth_m: Float[np.ndarray, "21 3"]) -> Float[np.ndarray, "21 3"]:
    """From each aligned true joint to the predicted one, along the prediction's axes and at the truth's scale."""
    offsets = joints_m - align(truth_m, joints_m)
    lengths = np.linalg.norm(align(joints_m, truth_m) - truth_m, axis=-1, keepdims=True)
    return np.asarray(lengths * offsets / (np.linalg.norm(offsets, axis=-1, keepdims=True) + 1e-12))


def true_pinches_m(rig: Rig, truth: Sample) -> Float[np.ndarray, "2 4"]:
    """From the thumb to each finger, on the hand that fits the true joints: the skin's gaps, and the tips' distances.

    They are NaN if all are far.
    """
    joints_m = truth.joints_m @ reflection(truth.side)
    if np.linalg.norm(joints_m[8::4] - joints_m[4], axis=-1).min() > FAR_M:
        return np.full((2, 4), np.nan)
    mapping = joint_map(rig.name, truth.convention) if truth.convention else np.eye(21)
    skeleton, placement, _ = fit_joints(rig, joints_m, "right", mapping)
    tips_m = np.linalg.norm(skeleton.joints_m[8::4] - skeleton.joints_m[4], axis=-1)
    return np.asarray(np.linalg.norm(placement[0, :3]) * np.array([rig.skin_gaps_m(rig.skin(skeleton)), tips_m]))


def flexion_errors_deg(reads: Sequence[Read]) -> Float[np.ndarray, "n 15"]:
    """Truth less prediction. Both are fitted with the open hand, so that the gap between two skeletons cancels.

    The truth is held within the limits, as the intervals are.
    """
    pairs, rig = [], reads[0].posterior.rig
    for _, hand, truth in reads:
        to_open = joint_map("mano", "open") if truth.convention == "mano" else np.eye(21)
        pairs.append(to_open @ [truth.joints_m, hand.joints_as(truth.convention)] @ reflection(hand.side))
    fitted = fit_poses(OpenHand(), np.concatenate(pairs), 0.1)[0].numpy()[..., 0]
    ours = np.array([read.hand.pose[:, 0] for read in reads])
    return np.asarray(
        np.degrees((ours + fitted[::2] - fitted[1::2]).clip(rig.low_rad[:, 0], rig.high_rad[:, 0]) - ours)
    )


def read_clean(estimator: HandEstimator, samples: Sequence[Sample]) -> Iterator[Read]:
    """Every photo, told that it is one hand, its side, and its camera if that is known."""
    for sample in track(samples, "Reading photos"):
        found = estimator.locate(photo := Photo(sample.load()), True, sample.side)
        camera = sample.camera and sample.camera_of(photo.pixels)
        yield Read.of(estimator.posteriors([(photo, found, camera)])[0][0], sample, estimator.calibration)


def read_occluded(estimator: HandEstimator, samples: Sequence[Sample], seed: int) -> Iterator[Read]:
    """Every kind of occlusion in turn. The pictures get no hint, and a hand that is lost is left out."""
    occlusions = [Occlusion(kind, strength, seed=seed) for kind in KINDS for strength in STRENGTHS]
    copies = min(max(OCCLUDED_PICTURES // len(samples), 1), len(occlusions))
    for number, sample in enumerate(
        track([each for each in samples for _ in range(copies)], "Reading occluded copies")
    ):
        picture = sample.under(occlusions[number % len(occlusions)])
        found = estimator.locate(photo := Photo(picture.pixels))[:1]
        for posterior in estimator.posteriors([(photo, found, None)])[0]:
            yield Read.of(posterior, sample.in_picture(picture), estimator.calibration)


def view_sets(reads: Sequence[Read], views: int, draws: int | None = None) -> list[list[Read]]:
    """Sets of this many views of one instant: all of them, or `draws` random ones of each instant."""
    instants: dict[int, list[Read]] = {}
    for read in (read for read in reads if read.truth.instant is not None):
        instants.setdefault(read.truth.instant or 0, []).append(read)
    enough, random = [each for each in instants.values() if len(each) >= views], np.random.default_rng(views)
    if draws is None:
        return [list(chosen) for each in enough for chosen in combinations(each, views)]
    return [[each[n] for n in random.permutation(len(each))[:views]] for each in enough for _ in range(draws)]


def true_transforms(reads: Sequence[Read]) -> list[Float[np.ndarray, "4 4"]]:
    """From the first camera into each, by their labels of the one hand."""
    hands_m = np.array([read.truth.joints_m for read in reads])
    centres_m = hands_m.mean(1)
    turns = map(nearest_rotation, (hands_m - centres_m[:, None]).swapaxes(1, 2) @ (hands_m[0] - centres_m[0]))
    return [affine(turn, centre_m - turn @ centres_m[0]) for turn, centre_m in zip(turns, centres_m, strict=True)]
