"""ARCTIC in its official layout: the hands of one split, with their 3D and 2D joints in this project's order."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, Literal

import numpy as np
from jaxtyping import Float

from handkb.hand.camera import Camera
from handkb.hand.skeleton import SIDES, Side
from handkb.networks.pickles import PICKLE_ERRORS, array_of, read_pickled_npy
from handkb.support.errors import InputError

Protocol = Literal["p1", "p2"]
"""p1 holds the eight static views, and p2 the egocentric one."""
FREIHAND_ORDER = [0, 13, 14, 15, 16, 1, 2, 3, 17, 4, 5, 6, 18, 10, 11, 12, 19, 7, 8, 9, 20]
"""ARCTIC has MANO's 16 joints (index, middle, little, ring, thumb), and then the tips from the thumb on."""
EGOCENTRIC, DISTORTED_SLOT = 0, 9
"""The 2D joints of slot 9 match the egocentric pixels. Those of slot 0 leave out the lens's distortion."""
CROPPED_PX, CROP_PER_BOX, BOX_UNIT_PX, EGOCENTRIC_SCALE = 1000, 1.5, 200, 0.3


@dataclass(frozen=True)
class ArcticHand:
    name: str
    """subject/sequence/view/frame/side."""
    photo: Path
    side: Side
    joints_m: Float[np.ndarray, "21 3"]
    keypoints_px: Float[np.ndarray, "21 2"]
    camera: Camera
    """Of the photo as it is stored, without distortion."""
    mano: Float[np.ndarray, "58"]
    """The wrist's rotation in the camera, 45 pose values without the mean pose, and 10 shape values."""


def read_arctic(root: Path, protocol: Protocol = "p1", cropped: bool = True) -> list[ArcticHand]:
    """Every hand of the validation split that is flagged valid. `root` is `arctic_data/data`, or a folder above it."""
    root = find_root(root) or root
    table, meta = root / f"splits/{protocol}_val.npy", root / "meta/misc.json"
    folder = root / ("cropped_images" if cropped else "images")
    if missing := [path.relative_to(root).as_posix() for path in (table, meta, folder) if not path.exists()]:
        raise InputError(f"{root}: incomplete ARCTIC folder; it lacks {', '.join(missing)}")
    try:
        subjects = dict(json.loads(meta.read_text(encoding="utf-8-sig")))
    except (ValueError, TypeError) as error:
        raise InputError(f"{meta}: not a JSON object ({error})") from error
    try:
        content = read_pickled_npy(table)
        frames = [PurePosixPath(name).parts[-4:] for name in content["imgnames"]]
        hands = [hand for parts in frames for hand in _hands(folder, parts, content["data_dict"], subjects, cropped)]
    except PICKLE_ERRORS as error:
        cause = f"no entry {error} in it or in {meta.name}" if isinstance(error, KeyError) else error
        raise InputError(f"{table}: not an ARCTIC split with labels ({cause})") from error
    if not hands:
        raise InputError(f"{table}: holds no valid hand")
    return hands


def find_root(folder: Path) -> Path | None:
    roots = (folder, folder / "data", folder / "arctic_data/data")
    return next((root for root in roots if (root / "splits").is_dir()), None)


def _hands(
    folder: Path, parts: tuple[str, ...], sequences: dict[str, Any], subjects: dict[str, Any], cropped: bool
) -> Iterator[ArcticHand]:
    subject, sequence, view_name, file = parts
    labels, view, frame = sequences[f"{subject}/{sequence}"], int(view_name), PurePosixPath(file).stem
    if (row := int(frame) - subjects[subject]["ioi_offset"]) < 0:
        raise ValueError(f"{'/'.join(parts)} comes before its sequence's first label")

    def at(group: str, key: str) -> np.ndarray:
        return np.asarray(array_of(labels[group][key])[row], float)

    scale, corner = 1.0, np.zeros(2)
    if cropped and view == EGOCENTRIC:
        scale = EGOCENTRIC_SCALE
    elif cropped:
        *centre, size = array_of(labels["bbox"])[row, view].tolist()
        width = CROP_PER_BOX * BOX_UNIT_PX * size
        scale, corner = CROPPED_PX / width, np.array(centre) - width / 2
    matrix = at("params", "K_ego") if view == EGOCENTRIC else subjects[subject]["intris_mat"][view - 1]
    lens = Camera.from_matrix(matrix)
    camera = Camera(scale * lens.fx, scale * lens.fy, *(scale * ([lens.cx, lens.cy] - corner)).tolist())
    for side in SIDES:
        if at("cam_coord", "is_valid")[view] and at("cam_coord", f"{side}_valid")[view]:
            points_px = at("2d", f"joints.{side}")[DISTORTED_SLOT if view == EGOCENTRIC else view]
            turn = at("cam_coord", f"rot_{side[0]}_cam")[view]
            yield ArcticHand(
                f"{subject}/{sequence}/{view}/{frame}/{side}",
                folder.joinpath(*parts),
                side,
                at("cam_coord", f"joints.{side}")[view, FREIHAND_ORDER],
                scale * (points_px[FREIHAND_ORDER] - corner),
                camera,
                np.concatenate([turn, at("params", f"pose_{side[0]}"), at("params", f"shape_{side[0]}")]),
            )
