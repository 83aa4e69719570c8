"""Fitting a checkpoint's calibration, and checking it on photos that the fit did not see."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from handkb.core.progress import track
from handkb.data.occlusion import KINDS, STRENGTHS, Occlusion
from handkb.evaluation import conformal
from handkb.evaluation.conformal import FOLDS, LEVEL, Evidence, Rule, blocks_of, quantile
from handkb.evaluation.metrics import bends_deg
from handkb.evaluation.samples import Sample, of_truth
from handkb.evaluation.truth import TruthSet
from handkb.hand.alignment import align
from handkb.imaging.photo import read_photo
from handkb.inference.error_bars import ANGLE_FLOOR_DEG
from handkb.inference.estimator import HandEstimator
from handkb.inference.result import Hand
from handkb.network.manifest import Calibration

__all__ = ["FOLDS", "LEVEL", "Coverage", "Ratios", "calibrate", "held_out_coverage", "quantile"]
Ratios = dict[str, np.ndarray]
"""For each set, every photo's errors divided by their predicted spreads."""
SEED = 1000
"""Of the occluders. The benchmark's is 0."""
USUAL_LEVEL = 0.99


@dataclass(frozen=True)
class Coverage:
    """The share of one set's errors inside their bound."""

    factor: str
    truth: str
    in_blocks: float | None
    """Each fifth of the photos, under a factor fitted on the other fifths of all sets."""
    from_other_sets: float | None


class _Read(NamedTuple):
    hand: Hand
    sample: Sample
    keypoints_px: np.ndarray | None
    block: int

    def joints_m(self) -> np.ndarray:
        """The predicted ones in the truth's convention, and the true ones."""
        return np.stack([self.hand.joints_as(self.sample.convention), self.sample.joints_m])


def calibrate(
    estimator: HandEstimator, sets: Sequence[TruthSet], occluded: bool = False
) -> tuple[Calibration, list[Coverage]]:
    """With `occluded`, occluded copies weigh as much as the photos. A factor that has no truth stays as it was."""
    raw = copy(estimator)
    raw.calibration = Calibration(1.0, 1.0, 1.0, kinematic=True, depth=1.0)
    groups = {(str(truth.folder), ""): list(_clean(raw, truth)) for truth in sets}
    if occluded:
        groups |= {(str(truth.folder), ", occluded"): list(_occluded(raw, truth)) for truth in sets}
    groups = {key: reads for key, reads in groups.items() if reads}
    evidence = {key: _evidence(reads) for key, reads in groups.items()}
    rule = conformal.fit_rule(list(evidence.values()))
    ratios: dict[str, Ratios] = {}
    for key, reads in groups.items():
        for factor, values in _ratios(reads, rule).items():
            ratios.setdefault(factor, {})["".join(key)] = values
    factors = {factor: round(quantile(list(values.values())), 4) for factor, values in ratios.items()}
    fitted_on = ", ".join(f"{truth.folder.resolve().name} ({len(truth.photos)} photos)" for truth in sets)
    disagreements = [np.array([read.hand.epistemic_mm for read in reads]) for reads in groups.values()]
    fitted = replace(
        estimator.calibration,
        **factors,
        joint=round(rule.factor, 4),
        fitted_on=fitted_on + (", clean and occluded" if occluded else ""),
        kinematic=True,
        disagreement=rule.disagreement,
        floors=rule.floors,
        usual_mm=round(quantile(disagreements, USUAL_LEVEL), 2) or None,
    )
    others = [held_out_coverage(factor, name, values) for factor, values in ratios.items() for name in values]
    return fitted, [*_joint_coverages(evidence), *others]


def held_out_coverage(factor: str, name: str, ratios: Ratios) -> Coverage:
    own, folder = ratios[name], name.removesuffix(", occluded")
    others = [values for other, values in ratios.items() if other.removesuffix(", occluded") != folder]
    in_blocks = None
    if len(own) >= FOLDS:
        bounds = [quantile([values[blocks_of(len(values)) != n] for values in ratios.values()]) for n in range(FOLDS)]
        in_blocks = float(np.mean(own <= np.array(bounds)[blocks_of(len(own)), None]))
    return Coverage(factor, name, in_blocks, float(np.mean(own <= quantile(others))) if others else None)


def _joint_coverages(evidence: dict[tuple[str, str], Evidence]) -> Iterator[Coverage]:
    rules = conformal.rules_without_each_block(list(evidence.values()))
    for (folder, suffix), own in evidence.items():
        others = [group for (other, _), group in evidence.items() if other != folder]
        in_blocks = conformal.held_out_radii_mm(own, rules) if rules and len(own.blocks) >= FOLDS else None
        across = conformal.fit_rule(others).radii_mm(own) if others else None
        first, second = (
            None if radii is None else float(np.mean(own.errors_mm <= radii)) for radii in (in_blocks, across)
        )
        yield Coverage("joint", folder + suffix, first, second)


def _blocks(truth: TruthSet) -> np.ndarray:
    """All photos of one instant share a block."""
    if truth.instants is None:
        return blocks_of(len(truth.photos))
    instants, ranks = np.unique(truth.instants, return_inverse=True)
    return np.asarray(blocks_of(len(instants))[ranks])


def _clean(estimator: HandEstimator, truth: TruthSet) -> Iterator[_Read]:
    rows = list(zip(truth.photos, of_truth(truth), _blocks(truth), strict=True))
    for photo, sample, block in track(rows, f"Reading {truth.folder.name}"):
        (hand,) = estimator.predict(read_photo(photo), cropped=True, side=sample.side)
        yield _Read(hand, sample, sample.keypoints_px, block)


def _occluded(estimator: HandEstimator, truth: TruthSet) -> Iterator[_Read]:
    """Half are erased, and the other kinds share the rest. They get no hint, and a hand that is lost is left out."""
    kinds = [kind for other in KINDS[1:] for kind in (KINDS[0], other)]
    occlusions = [Occlusion(kind, strength, seed=SEED) for kind in kinds for strength in STRENGTHS]
    copies = max(1, 10 * len(occlusions) // len(truth.photos))
    rows = [row for row in zip(of_truth(truth), _blocks(truth), strict=True) for _ in range(copies)]
    for number, (sample, block) in enumerate(track(rows, f"Reading {truth.folder.name}, occluded")):
        picture = sample.under(occlusions[number % len(occlusions)])
        for hand in estimator.predict(picture.pixels)[:1]:
            yield _Read(hand, sample, None if sample.keypoints_px is None else picture.keypoints_px, block)


def _misses_mm(reads: Sequence[_Read]) -> np.ndarray:
    """From each aligned true joint to the predicted one, in the camera's frame and at the truth's scale."""
    joints_m, truth_m = np.stack([read.joints_m() for read in reads], 1)
    offsets = joints_m - align(truth_m, joints_m)
    lengths = np.linalg.norm(align(joints_m, truth_m) - truth_m, axis=-1, keepdims=True)
    return np.asarray(1000 * lengths * offsets / (np.linalg.norm(offsets, axis=-1, keepdims=True) + 1e-12))


def _evidence(reads: Sequence[_Read]) -> Evidence:
    parts = [[part.joint_mm for part in (read.hand.epistemic, read.hand.aleatoric) if part] for read in reads]
    blocks = np.array([read.block for read in reads])
    epistemic_mm, aleatoric_mm = np.stack(parts, 1)
    hardness_mm = np.array([[read.hand.aleatoric_mm] for read in reads])
    return Evidence(np.linalg.norm(_misses_mm(reads), axis=-1), epistemic_mm, aleatoric_mm, hardness_mm, blocks)


def _ratios(reads: Sequence[_Read], rule: Rule) -> dict[str, np.ndarray]:
    """The other factors go on spreads that are mixed by the joints' rule."""
    hands = [read.hand for read in reads]

    def part(source: str, name: str) -> np.ndarray:
        return np.array([getattr(getattr(hand, source), name) for hand in hands])

    def mixed(name: str, floor: np.ndarray | float) -> np.ndarray:
        return np.sqrt((rule.disagreement * part("epistemic", name)) ** 2 + part("aleatoric", name) ** 2 + floor**2)

    joints_m, truth_m = np.stack([read.joints_m() for read in reads], 1)
    # The flexion of each digit's two outer joints.
    reach_deg = mixed("angle_deg", ANGLE_FLOOR_DEG).reshape(-1, 5, 3, 3)[:, :, 1:, 0].reshape(-1, 10)
    floors_mm = rule.floors_mm(np.array([[hand.aleatoric_mm] for hand in hands]))
    ratios = {
        "angle": np.abs(bends_deg(joints_m) - bends_deg(truth_m)) / reach_deg,
        "depth": np.abs(_misses_mm(reads)[..., 2]) / mixed("depth_mm", floors_mm / np.sqrt(3)),
    }
    if reads[0].keypoints_px is not None:
        errors_px = np.linalg.norm(
            [read.hand.keypoints_as(read.sample.convention) - read.keypoints_px for read in reads], axis=-1
        )
        ratios["keypoint"] = errors_px / [hand.keypoint_radius_px for hand in hands]
    return ratios
