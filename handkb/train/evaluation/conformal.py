"""The few numbers that turn spreads into bounds, and their check on photos that a fit did not see."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.optimize import minimize
from scipy.special import expit

from handkb.estimate.error_bars import FLOOR_GROUPS
from handkb.estimate.verdict import PROMISED_MM, PROMISED_RISK

LEVEL = 0.9
FOLDS = 5
EVEN_COVERAGE, SOFTNESS = 1000.0, 0.05
"""Millimetres of loss for a group's squared miss of `LEVEL`; the share of a radius over which "inside" fades."""
WEIGHTS = (0.05, 30.0)
"""The range of each number but the factor."""
Joints = Float[np.ndarray, "hands 21"]


class Evidence(NamedTuple):
    """Errors beside the spreads that were predicted for them, with no factor."""

    errors_mm: Joints
    epistemic_mm: Joints
    aleatoric_mm: Joints
    hardness_mm: Float[np.ndarray, "hands 1"]
    """The unit of the floors: `Hand.aleatoric_mm`, or 1 for a checkpoint with an error model."""
    blocks: Int[np.ndarray, " hands"]
    """Neighbouring photos, and all copies of one, share a block."""
    occlusion: Float[np.ndarray, "hands 1"]

    def where(self, chosen: np.ndarray) -> "Evidence":
        return Evidence(*(column[chosen] for column in self))


class Rule(NamedTuple):
    factor: float
    disagreement: float
    floors: tuple[float, ...]
    growth: float = 1.0

    def floors_mm(self, hardness_mm: Float[np.ndarray, "hands 1"]) -> Joints:
        return np.asarray(np.take(self.floors, FLOOR_GROUPS) * hardness_mm)

    def radii_mm(self, evidence: Evidence) -> Joints:
        spreads = (self.disagreement * evidence.epistemic_mm) ** 2 + evidence.aleatoric_mm**2
        floors = self.floors_mm(evidence.hardness_mm) ** 2
        return np.asarray(self.factor * self.growth**evidence.occlusion * np.sqrt(spreads + floors))


def blocks_of(count: int) -> Int[np.ndarray, " count"]:
    return np.arange(count) * FOLDS // max(count, 1)


def quantile(sets: Sequence[np.ndarray], level: float = LEVEL) -> float:
    """The 90 % point, with every set given the same weight, and split conformal's allowance for one more hand.

    A set has a row for each hand. One hand's joints are far from independent, so they count as one.
    """
    sets = [values for values in sets if values.size]
    weights = np.concatenate([np.full(values.size, 1 / values.size) for values in sets])
    values = np.concatenate([values.ravel() for values in sets])
    return float(
        np.quantile(values, min(level * (1 + 1 / sum(map(len, sets))), 1), weights=weights, method="inverted_cdf")
    )


def fit_rule(groups: Sequence[Evidence], learnt: bool = False) -> Rule:
    """The shape with the least pinball loss, and the factor that covers nine in ten of these errors.

    The formula's shape is a weight and three floors. `learnt` spreads already rank the joints, so they get only one
    floor and the growth, which are also asked to cover every group alike.
    """
    groups = [group for group in groups if len(group.blocks)]

    def rule(numbers: np.ndarray) -> Rule:
        factor, first, *rest = numbers.tolist()
        return Rule(factor, 1.0, (first,) * 3, *rest) if learnt else Rule(factor, first, tuple(rest))

    def loss(logs: np.ndarray) -> float:
        total = 0.0
        for group in groups:
            excess_mm = group.errors_mm - (radii_mm := rule(np.exp(logs)).radii_mm(group))
            total += np.maximum(LEVEL * excess_mm, (LEVEL - 1) * excess_mm).mean()
            total += learnt * EVEN_COVERAGE * (expit(-excess_mm / (SOFTNESS * radii_mm)).mean() - LEVEL) ** 2
        return total

    start = np.log([1, 8, 1] if learnt else [3, 2, 1, 1, 0.5])
    found = minimize(loss, start, bounds=[(None, None), *[np.log(WEIGHTS)] * len(start[1:])], options={"eps": 1e-3})
    return conformal_rule(rule(np.exp(found.x).round(3))._replace(factor=1.0), groups)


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


def reliable_on_all_mm(sets: Sequence[tuple[np.ndarray, np.ndarray]]) -> float | None:
    """The least `reliable_radius_mm`. There is none if any set cannot keep the promise."""
    found = [reliable_radius_mm(*each) or 0.0 for each in sets]
    return min(found, default=0.0) or None


def rules_without_each_block(groups: Sequence[Evidence], learnt: bool) -> list[Rule] | None:
    if len(np.unique(np.concatenate([group.blocks for group in groups]))) < 2:
        return None
    return [fit_rule([group.where(group.blocks != block) for group in groups], learnt) for block in range(FOLDS)]


def held_out_radii_mm(evidence: Evidence, rules: Sequence[Rule]) -> Joints:
    return np.stack([rule.radii_mm(evidence) for rule in rules])[evidence.blocks, np.arange(len(evidence.blocks))]
