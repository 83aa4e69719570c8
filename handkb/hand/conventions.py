"""Joint conventions: the open hand, MANO and MediaPipe put the same 21 joints at different places in one hand.

A map gives each joint of one convention as a weighted mean of the other's joints. Its rows sum to one, so it holds in
any frame, at any size and for either side. `tools/fit_joint_maps.py` fits the maps to and from MANO's to FreiHAND.
`tools/fit_mediapipe_map.py` fits that from the open hand to MediaPipe's on rendered hands, so anyone may ship it.
"""

from functools import cache
from pathlib import Path
from typing import Literal, get_args

import numpy as np
from jaxtyping import Float

from handkb.support.errors import InputError
from handkb.support.terms import FREIHAND, Term

Convention = Literal["open", "mano", "mediapipe"]
CONVENTIONS: tuple[Convention, ...] = get_args(Convention)
MEDIAPIPE_WORLD = "mediapipe_world"
"""MediaPipe's metric landmarks, whose skeleton is not that of its keypoints in the picture. It maps to "mano" only."""
ASSET = Path(__file__).with_name("assets") / "joint_maps.npz"
MEDIAPIPE_ASSET = ASSET.with_name("mediapipe_map.npz")
MANO_MAPS = Term("The maps to and from MANO's joints, fitted to FreiHAND", FREIHAND.licence)


def check_convention(name: object) -> Convention:
    for convention in CONVENTIONS:
        if name == convention:
            return convention
    raise InputError(f"the joint convention is {name!r}; expected one of {', '.join(CONVENTIONS)}")


@cache
def joint_map(source: str, target: Convention) -> Float[np.ndarray, "21 21"]:
    """`joint_map(source, target) @ joints` moves joints from a hand model's convention into `target`."""
    if source == target:
        return np.eye(21)
    with np.load(MEDIAPIPE_ASSET if (source, target) == ("open", "mediapipe") else ASSET) as maps:
        return np.asarray(maps[f"{source}_to_{target}"])


def named_convention(path: Path) -> tuple[Path, Convention | None]:
    """A path may end in the convention of the joints that it holds, as `freihand_test:mano` does."""
    name, _, suffix = path.name.rpartition(":")
    if not name or path.exists():
        return path, None
    try:
        return path.with_name(name), check_convention(suffix)
    except InputError as error:
        raise InputError(f"{path}: no such file, and {error}") from error
