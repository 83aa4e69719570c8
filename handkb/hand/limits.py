"""The knowledge of how far each joint of the open hand can move."""

from collections.abc import Mapping

import numpy as np

from handkb.hand.skeleton import BENDING_JOINTS, FINGERS

Range = tuple[float, float]
LimitTable = Mapping[str, tuple[Range, Range, Range]]
"""The ranges of flexion, abduction and twist in degrees, by joint."""

_PLAY = (-3, 3)
LIMITS: LimitTable = {
    "thumb_cmc": ((-30, 60), (-50, 10), (-25, 15)),
    "thumb_mcp": ((-15, 65), (-20, 12), (-5, 5)),
    "thumb_ip": ((-25, 85), _PLAY, _PLAY),
    "index_mcp": ((-25, 95), (-20, 28), (-8, 8)),
    "middle_mcp": ((-25, 95), (-18, 18), (-8, 8)),
    "ring_mcp": ((-25, 95), (-25, 12), (-8, 8)),
    "little_mcp": ((-30, 100), (-42, 12), (-12, 12)),
    **{f"{finger}_pip": ((-5, 115), _PLAY, _PLAY) for finger in FINGERS[1:]},
    **{f"{finger}_dip": ((-15, 85), _PLAY, _PLAY) for finger in FINGERS[1:]},
}
CLOSING_DEG = {f"{finger}_mcp": 120.0 for finger in FINGERS[1:]}
"""The flexion at which a knuckle could no longer swing sideways. At 90° it keeps a quarter of its abduction."""


def limit_arrays(table: LimitTable, closing_deg: Mapping[str, float]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A `Rig`'s `low_rad`, `high_rad` and `narrowing`."""
    low, high = np.radians([table[joint] for joint in BENDING_JOINTS]).transpose(2, 0, 1)
    return low, high, np.outer(1 / np.radians([closing_deg.get(joint, np.inf) for joint in BENDING_JOINTS]), [0, 1, 0])
