"""Predicted hands beside their truth: what error bars are learnt from, calibrated on and judged by."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from handkb.estimate.estimator import HandEstimator
from handkb.estimate.hand import Hand
from handkb.hand.alignment import align
from handkb.hand.camera import Camera
from handkb.hand.conventions import Convention
from handkb.hand.skeleton import bone_length_m
from handkb.imaging.photo import read_photo, upright_size
from handkb.support.progress import track
from handkb.train.data.occlusion import KINDS, STRENGTHS, Occlusion
from handkb.train.evaluation.conformal import blocks_of
from handkb.train.evaluation.samples import of_truth
from handkb.train.evaluation.truth import TruthSet

OCCLUDED_PICTURES = 300
"""A smaller set gets several occluded copies of each photo."""


class Read(NamedTuple):
    hand: Hand
    truth_m: Float[np.ndarray, "21 3"]
    convention: Convention | None
    keypoints_px: Float[np.ndarray, "21 2"] | None
    """The true ones, where they are known."""
    block: int = 0

    def misses_mm(self) -> Float[np.ndarray, "21 3"]:
        """From each aligned true joint to the predicted one, in the camera's frame and at the truth's scale."""
        joints_m = self.hand.joints_as(self.convention)
        offsets = joints_m - align(self.truth_m, joints_m)
        lengths = np.linalg.norm(align(joints_m, self.truth_m) - self.truth_m, axis=-1, keepdims=True)
        return np.asarray(1000 * lengths * offsets / (np.linalg.norm(offsets, axis=-1, keepdims=True) + 1e-12))

    def errors_mm(self) -> Float[np.ndarray, "21"]:
        return np.asarray(np.linalg.norm(self.misses_mm(), axis=-1))

    def errors_px(self) -> Float[np.ndarray, "21"]:
        """NaN without true keypoints."""
        truth_px = np.nan if self.keypoints_px is None else self.keypoints_px
        return np.asarray(np.linalg.norm(self.hand.keypoints_as(self.convention) - truth_px, axis=-1))

    def log_depth_error(self) -> float:
        """Of the wrist, had the hand been given its true length. It needs the true camera."""
        joints_m = self.hand.joints_as(self.convention)
        depths = (joints[0, 2] / bone_length_m(joints) for joints in (joints_m, self.truth_m))
        return float(np.log(np.divide(*depths)))


def blocks(truth: TruthSet) -> list[int]:
    """Neighbouring photos share a block, and so do all photos of one instant."""
    if truth.instants is None:
        return list(blocks_of(len(truth.photos)))
    instants, ranks = np.unique(truth.instants, return_inverse=True)
    return list(blocks_of(len(instants))[ranks])


def cameras(truth: TruthSet) -> Sequence[Camera | None]:
    """Each states its photo's size, since the photos may be crops."""
    if truth.intrinsics is None:
        return [None] * len(truth.photos)
    rows = zip(truth.intrinsics, truth.photos, strict=True)
    return [replace(Camera(*row), size_px=upright_size(photo)) for row, photo in rows]


def read_clean(estimator: HandEstimator, truth: TruthSet) -> Iterator[Read]:
    """Every photo, told that it is one hand, its side, and its camera if the set has one."""
    rows = list(zip(truth.photos, of_truth(truth), cameras(truth), blocks(truth), strict=True))
    for photo, sample, camera, block in track(rows, f"Reading {truth.folder.name}"):
        (hand,) = estimator.predict(read_photo(photo), cropped=True, side=sample.side, camera=camera)
        yield Read(hand, sample.joints_m, sample.convention, sample.keypoints_px, block)


def read_occluded(estimator: HandEstimator, truth: TruthSet, seed: int) -> Iterator[Read]:
    """Every kind of occlusion in turn. The pictures get no hint, and a hand that is lost is left out."""
    occlusions = [Occlusion(kind, strength, seed=seed) for kind in KINDS for strength in STRENGTHS]
    copies = max(1, OCCLUDED_PICTURES // len(truth.photos))
    rows = [
        row for row in zip(of_truth(truth), blocks(truth), strict=True) for _ in range(min(copies, len(occlusions)))
    ]
    for number, (sample, block) in enumerate(track(rows, f"Reading {truth.folder.name}, occluded")):
        picture = sample.under(occlusions[number % len(occlusions)])
        keypoints_px = None if sample.keypoints_px is None else picture.keypoints_px
        for hand in estimator.predict(picture.pixels)[:1]:
            yield Read(hand, sample.joints_m, sample.convention, keypoints_px, block)
