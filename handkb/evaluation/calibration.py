"""Fitting a checkpoint's three calibration factors, and checking them on photos that the fit did not see."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass

import numpy as np

from handkb.evaluation.metrics import aligned_errors_mm, bends_deg
from handkb.evaluation.scoring import predict_set
from handkb.evaluation.truth import TruthSet
from handkb.inference.estimator import HandEstimator
from handkb.inference.result import Hand
from handkb.network.manifest import Calibration

LEVEL = 0.9
FOLDS = 5
Ratios = dict[str, np.ndarray]
"""For each set, every photo's errors divided by their predicted spreads."""


@dataclass(frozen=True)
class Coverage:
    """The share of one set's errors inside their bound."""

    factor: str
    truth: str
    in_blocks: float | None
    """Each fifth of the photos, under a factor fitted on the other fifths of all sets."""
    from_other_sets: float | None


def calibrate(estimator: HandEstimator, sets: Sequence[TruthSet]) -> tuple[Calibration, list[Coverage]]:
    """A factor for which no set has truth stays as it was."""
    raw = copy(estimator)
    raw.calibration = Calibration(1.0, 1.0, 1.0)
    ratios: dict[str, Ratios] = {}
    for truth in sets:
        hands = [hand for hand in predict_set(raw, truth, hinted=True) if hand is not None]
        for factor, values in _ratios(hands, truth).items():
            ratios.setdefault(factor, {})[str(truth.folder)] = values
    factors = {factor: round(quantile(list(values.values())), 4) for factor, values in ratios.items()}
    fitted_on = ", ".join(f"{truth.folder.resolve().name} ({len(truth.photos)} photos)" for truth in sets)
    fitted = Calibration(
        factors["joint"], factors.get("keypoint", estimator.calibration.keypoint), factors["angle"], fitted_on
    )
    return fitted, [held_out_coverage(factor, name, values) for factor, values in ratios.items() for name in values]


def quantile(sets: Sequence[np.ndarray]) -> float:
    """The 90 % point, with every set given the same weight."""
    sets = [values for values in sets if values.size]
    weights = np.concatenate([np.full(values.size, 1 / values.size) for values in sets])
    values = np.concatenate([values.ravel() for values in sets])
    return float(np.quantile(values, LEVEL, weights=weights, method="inverted_cdf"))


def held_out_coverage(factor: str, name: str, ratios: Ratios) -> Coverage:
    def block(values: np.ndarray) -> np.ndarray:
        return np.arange(len(values)) * FOLDS // len(values)

    own, others = ratios[name], [values for other, values in ratios.items() if other != name]
    in_blocks = None
    if len(own) >= FOLDS:
        bounds = np.array([quantile([values[block(values) != n] for values in ratios.values()]) for n in range(FOLDS)])
        in_blocks = float(np.mean(own <= bounds[block(own), None]))
    return Coverage(factor, name, in_blocks, float(np.mean(own <= quantile(others))) if others else None)


def _ratios(hands: list[Hand], truth: TruthSet) -> dict[str, np.ndarray]:
    joints_m = np.stack([hand.joints_m for hand in hands])
    # The flexion of each digit's two outer joints. At most one end of an interval is cut short by a limit.
    angles = np.array([list(hand.angles_deg.values()) for hand in hands]).reshape(-1, 5, 3, 3, 3)[:, :, 1:, 0]
    reach_deg = np.abs(angles[..., 1:] - angles[..., :1]).max(-1).reshape(-1, 10)
    ratios = {
        "joint": aligned_errors_mm(joints_m, truth.joints_m) / [hand.joint_radius_mm for hand in hands],
        "angle": np.abs(bends_deg(joints_m) - bends_deg(truth.joints_m)) / reach_deg,
    }
    if truth.keypoints_px is not None:
        errors_px = np.linalg.norm(np.stack([hand.keypoints_px for hand in hands]) - truth.keypoints_px, axis=-1)
        ratios["keypoint"] = errors_px / [hand.keypoint_radius_px for hand in hands]
    return ratios
