"""The few numbers that turn spreads into bounds, and their check on photos that a fit did not see."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

LEVEL = 0.9
FOLDS = 5
DISAGREEMENTS, FLOORS_MM = (0.5, 1.0, 1.5, 2.0, 3.0, 4.0), (0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)
Joints = Float[np.ndarray, "hands 21"]


class Evidence(NamedTuple):
    """Errors beside the two spreads that were predicted for them, with no factor."""

    errors_mm: Joints
    epistemic_mm: Joints
    aleatoric_mm: Joints
    blocks: Int[np.ndarray, " hands"]
    """Neighbouring photos, and all copies of one, share a block."""

    def where(self, chosen: np.ndarray) -> "Evidence":
        return Evidence(*(column[chosen] for column in self))


class Rule(NamedTuple):
    factor: float
    disagreement: float
    floor_mm: float

    def radii_mm(self, evidence: Evidence) -> Joints:
        spreads = (self.disagreement * evidence.epistemic_mm) ** 2 + evidence.aleatoric_mm**2 + self.floor_mm**2
        return self.factor * np.sqrt(spreads)


def blocks_of(count: int) -> Int[np.ndarray, " count"]:
    return np.arange(count) * FOLDS // max(count, 1)


def quantile(sets: Sequence[np.ndarray], level: float = LEVEL) -> float:
    """The 90 % point, with every set given the same weight."""
    sets = [values for values in sets if values.size]
    weights = np.concatenate([np.full(values.size, 1 / values.size) for values in sets])
    values = np.concatenate([values.ravel() for values in sets])
    return float(np.quantile(values, level, weights=weights, method="inverted_cdf"))


def fit_rule(groups: Sequence[Evidence]) -> Rule:
    """Split conformal gives the factor. The other two numbers are those with which it has the least pinball loss."""
    groups = [group for group in groups if len(group.blocks)]

    def scaled(disagreement: float, floor_mm: float) -> Rule:
        unit = Rule(1.0, disagreement, floor_mm)
        return unit._replace(factor=max(quantile([group.errors_mm / unit.radii_mm(group) for group in groups]), 1e-3))

    def pinball(rule: Rule) -> float:
        excesses = (group.errors_mm - rule.radii_mm(group) for group in groups)
        return sum(np.maximum(LEVEL * excess, (LEVEL - 1) * excess).mean() for excess in excesses)

    return min((scaled(*pair) for pair in product(DISAGREEMENTS, FLOORS_MM)), key=pinball)


def rules_without_each_block(groups: Sequence[Evidence]) -> list[Rule] | None:
    if len(np.unique(np.concatenate([group.blocks for group in groups]))) < 2:
        return None
    return [fit_rule([group.where(group.blocks != block) for group in groups]) for block in range(FOLDS)]


def held_out_radii_mm(evidence: Evidence, rules: Sequence[Rule]) -> Joints:
    return np.stack([rule.radii_mm(evidence) for rule in rules])[evidence.blocks, np.arange(len(evidence.blocks))]
