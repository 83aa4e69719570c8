"""Split conformal prediction: the factor that makes a bound hold nine times in ten, and the promise of "reliable"."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int
from scipy.stats import binom

from handkb.estimate.finish import LEVEL, PROMISED_MM, PROMISED_RISK

FOLDS, CONFIDENCE = 5, 0.75


def blocks_of(count: int) -> Int[np.ndarray, " count"]:
    """Neighbours share a block, since they may be frames of one video."""
    return np.arange(count) * FOLDS // max(count, 1)


def quantile(sets: Sequence[np.ndarray], level: float = LEVEL, independent: int | None = None) -> float:
    """With every set given the same weight, and split conformal's allowance for one more hand. NaN is left out.

    A set has a row for each hand. One hand's joints count as one, and so do one instant's hands: say how many are
    `independent`, if not all are.
    """
    count, sets = (
        independent or sum(map(len, sets)),
        [known for each in sets if (known := each[np.isfinite(each)]).size],
    )
    if not sets:
        return np.nan
    weights = np.concatenate([np.full(values.size, 1 / values.size) for values in sets])
    return float(
        np.quantile(np.concatenate(sets), min(level * (1 + 1 / count), 1), weights=weights, method="inverted_cdf")
    )


def reliable_radius_mm(radii_mm: Float[np.ndarray, " hands"], errors_mm: Float[np.ndarray, " hands"]) -> float | None:
    """The greatest mean radius up to which the hands keep the promise, with `CONFIDENCE`.

    A radius at which they only just keep it would break it on half of all new sets.
    """
    order = np.argsort(radii_mm)
    chances = binom.cdf(np.cumsum(errors_mm[order] > PROMISED_MM), np.arange(len(order)) + 1, PROMISED_RISK)
    kept = radii_mm[order][chances <= 1 - CONFIDENCE]
    return round(float(kept[-1]), 2) if len(kept) else None
