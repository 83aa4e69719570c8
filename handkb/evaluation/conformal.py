"""The few numbers that turn spreads into bounds, and their check on photos that a fit did not see."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.optimize import minimize

from handkb.inference.error_bars import FLOOR_GROUPS
from handkb.inference.verdict import PROMISED_MM, PROMISED_RISK

LEVEL = 0.9
FOLDS = 5
WEIGHTS = (0.05, 20.0)
"""The range of each number but the factor."""
Joints = Float[np.ndarray, "hands 21"]


class Evidence(NamedTuple):
    """Errors beside the spreads that were predicted for them, with no factor."""

    errors_mm: Joints
    epistemic_mm: Joints
    aleatoric_mm: Joints
    hardness_mm: Float[np.ndarray, "hands 1"]
    """`Hand.aleatoric_mm`."""
    blocks: Int[np.ndarray, " hands"]
    """Neighbouring photos, and all copies of one, share a block."""

    def where(self, chosen: np.ndarray) -> "Evidence":
        return Evidence(*(column[chosen] for column in self))


class Rule(NamedTuple):
    factor: float
    disagreement: float
    floors: tuple[float, ...]

    def floors_mm(self, hardness_mm: Float[np.ndarray, "hands 1"]) -> Joints:
        return np.asarray(np.take(self.floors, FLOOR_GROUPS) * hardness_mm)

    def radii_mm(self, evidence: Evidence) -> Joints:
        spreads = (self.disagreement * evidence.epistemic_mm) ** 2 + evidence.aleatoric_mm**2
        return self.factor * np.sqrt(spreads + self.floors_mm(evidence.hardness_mm) ** 2)


def blocks_of(count: int) -> Int[np.ndarray, " count"]:
    return np.arange(count) * FOLDS // max(count, 1)


def quantile(sets: Sequence[np.ndarray], level: float = LEVEL) -> float:
    """The 90 % point, with every set given the same weight, and split conformal's allowance for one more value."""
    sets = [values for values in sets if values.size]
    weights = np.concatenate([np.full(values.size, 1 / values.size) for values in sets])
    values = np.concatenate([values.ravel() for values in sets])
    return float(np.quantile(values, min(level * (1 + 1 / len(values)), 1), weights=weights, method="inverted_cdf"))


def fit_rule(groups: Sequence[Evidence]) -> Rule:
    """The weight and the floors with the least pinball loss, and the factor that covers nine in ten of these errors."""
    groups = [group for group in groups if len(group.blocks)]

    def pinball(logs: np.ndarray) -> float:
        rule = Rule(np.exp(logs[0]), np.exp(logs[1]), np.exp(logs[2:]))
        excesses = (group.errors_mm - rule.radii_mm(group) for group in groups)
        return sum(np.maximum(LEVEL * excess, (LEVEL - 1) * excess).mean() for excess in excesses)

    found = minimize(
        pinball, np.log([3, 2, 1, 1, 0.5]), bounds=[(None, None), *[np.log(WEIGHTS)] * 4], options={"eps": 1e-3}
    )
    _, disagreement, *floors = np.exp(found.x).round(3).tolist()
    return conformal_rule(Rule(1.0, disagreement, tuple(floors)), groups)


def conformal_rule(rule: Rule, groups: Sequence[Evidence]) -> Rule:
    """The rule with split conformal's factor. That holds for new photos if these did not shape the rule."""
    unit = rule._replace(factor=1.0)
    return unit._replace(factor=max(quantile([group.errors_mm / unit.radii_mm(group) for group in groups]), 1e-3))


def reliable_radius_mm(radii_mm: Float[np.ndarray, " hands"], errors_mm: Float[np.ndarray, " hands"]) -> float | None:
    """The greatest mean radius up to which the hands keep the promise, even if one more were to break it."""
    order = np.argsort(radii_mm)
    risks = (np.cumsum(errors_mm[order] > PROMISED_MM) + 1) / (np.arange(len(order)) + 2)
    kept = radii_mm[order][risks <= PROMISED_RISK]
    return round(float(kept[-1]), 2) if len(kept) else None


def rules_without_each_block(groups: Sequence[Evidence]) -> list[Rule] | None:
    if len(np.unique(np.concatenate([group.blocks for group in groups]))) < 2:
        return None
    return [fit_rule([group.where(group.blocks != block) for group in groups]) for block in range(FOLDS)]


def held_out_radii_mm(evidence: Evidence, rules: Sequence[Rule]) -> Joints:
    return np.stack([rule.radii_mm(evidence) for rule in rules])[evidence.blocks, np.arange(len(evidence.blocks))]
