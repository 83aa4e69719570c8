"""Points that no hand explains, and the order in which they would be a hand."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float

_DIGITS = np.arange(1, 21).reshape(5, 4)
ORDERS = {
    "each finger from its tip to its base": np.append(0, _DIGITS[:, ::-1]),
    "the little finger first and the thumb last": np.append(0, _DIGITS[::-1]),
    "the thumb last": np.append(0, np.roll(_DIGITS, 1, 0)),
    "the wrist last": np.append(20, _DIGITS - 1),
    "each finger from its tip to its base, and the wrist last": np.append(20, _DIGITS[:, ::-1] - 1),
    "everything backwards": np.arange(21)[::-1],
    "all five bases first, and the five tips last": np.append(0, np.arange(1, 21).reshape(4, 5).T),
    "MANO's own order, with the five tips last": np.array(
        [0, 13, 14, 15, 16, 1, 2, 3, 17, 4, 5, 6, 18, 10, 11, 12, 19, 7, 8, 9, 20]
    ),
}
"""Other ways to list a hand. `points[order]` brings each into ours."""
EXPECTED = "the wrist, then the thumb, index, middle, ring and little finger, each from its base to its tip"
MIN_WIDTH = 0.04
"""Points that spread less than this across their main direction, as a share of along it, lie on a line."""
BETTER_ORDER = 0.6
"""Another order is suggested if it leaves less than this share of the misfit."""


def misfit(points: Float[np.ndarray, "21 axes"], fitted: Float[np.ndarray, "21 axes"]) -> float:
    """The root mean square distance of the fitted points, over the points' own from their centre. NaN is left out."""
    known = np.isfinite(points).all(-1)
    return float(np.linalg.norm((fitted - points)[known]) / np.linalg.norm(points[known] - points[known].mean(0)))


def why_no_hand(
    points: Float[np.ndarray, "21 axes"], found: float, usual: float, rough_misfit: Callable[[np.ndarray], float]
) -> str | None:
    """A reason, if the misfit that was `found` is not `usual`, or if a rough fit is far better in another order."""
    known = points[np.isfinite(points).all(-1)]
    along, across, *_ = np.linalg.svd(known - known.mean(0), compute_uv=False)
    if across < MIN_WIDTH * along:
        return f"the points lie on a line, which a hand's do not; expected {EXPECTED}"
    missed = f"the nearest hand misses the points by {found:.0%} of their spread"
    if order := better_order(points, rough_misfit):
        return f"{missed}; they seem to list {order}, but the order must be {EXPECTED}"
    return f"{missed}, where {usual:.0%} is rare; check that their order is {EXPECTED}" if found > usual else None


def better_order(points: Float[np.ndarray, "21 axes"], rough_misfit: Callable[[np.ndarray], float]) -> str | None:
    """The one of `ORDERS` in which the points look far more like a hand, if there is one."""
    misfits = {name: rough_misfit(points[order]) for name, order in ORDERS.items()}
    best = min(misfits, key=misfits.__getitem__)
    return best if misfits[best] < BETTER_ORDER * rough_misfit(points) else None
