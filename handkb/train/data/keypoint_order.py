"""Labels that list a hand's points in another order than ours, under whatever names: only their geometry tells."""

import logging
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from handkb.estimate.lifting import Lifter
from handkb.estimate.misfit import EXPECTED, better_order
from handkb.hand.rig import OpenRig
from handkb.support.errors import InputError

SAMPLE, MIN_POINTS, MANY = 200, 15, 0.1
_log = logging.getLogger(__name__)


def check_order(path: Path, hands: Iterable[tuple[str, np.ndarray]]) -> None:
    """Of photos' names and keypoints. It raises if most hands seem to have one other order, and warns if many do."""
    whole = [(name, points_px) for name, points_px in hands if np.isfinite(points_px).all(-1).sum() >= MIN_POINTS]
    sample, lifter = whole[:: -(-len(whole) // SAMPLE) or 1], Lifter(OpenRig())
    orders = [better_order(points_px, lifter.rough_misfit) for _, points_px in sample]
    for order, count in Counter(filter(None, orders)).most_common(1):
        message = (
            f"{path}: {count} of {len(sample)} hands that were checked seem to list {order}, as in "
            f"{sample[orders.index(order)][0]}; the order must be {EXPECTED}"
        )
        if count > len(sample) / 2:
            raise InputError(message)
        if count > MANY * len(sample):
            _log.warning(message)
