"""Label files: 2D keypoints or 3D joints for the photos of one album, as JSON Lines.

The first line is a header: `{"format": 1, "photos": <album, relative to this file>, "labeller": <who made them>}`.
Each further line is a photo: `{"photo": <name>, "hands": [{"side", "keypoints_px"}]}`, with null for a missing point.
A hand may have `depths_px`, or `joints_m` and `intrinsics`; and a `mask`, a `forearm`, `hidden`, an `instant`
and a `frame`.
The header may have a `convention`, a `trust`, and `masks`: the album of the masks, if it is not that of the photos.
Its `terms` list the sources of the photos and of the labels, with their licences.
"""

import json
import math
import os
from collections.abc import Sequence
from dataclasses import asdict, astuple, dataclass, replace
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
from jaxtyping import Float

from handkb.hand.camera import Camera
from handkb.hand.conventions import MANO_MAPS, Convention, check_convention
from handkb.hand.skeleton import SIDES, Side
from handkb.support.errors import MAX_RECORD_BYTES, InputError
from handkb.support.files import open_text, write_bytes
from handkb.support.terms import Term, Terms, as_records, from_records


@dataclass(frozen=True)
class Trust:
    """Weights of the three terms of the likelihood. 1 is an exact label, and 0 leaves the term out."""

    keypoints: float = 1.0
    """Where the joints lie in the picture."""
    depths: float = 1.0
    """Where they lie along the line of sight."""
    articulation: float = 1.0
    """The 3D joints after similarity alignment, which a label can have right even if its camera is wrong."""

    def __post_init__(self) -> None:
        for weight in astuple(self):
            if isinstance(weight, bool) or not (isinstance(weight, Real) and 0 <= float(weight) < math.inf):
                raise InputError(f"a trust must be a number, 0 or more, not {weight!r}")


@dataclass(frozen=True)
class Source:
    convention: Convention | None = None
    """Without one, training learns where the labeller puts each joint."""
    trust: Trust = Trust()

    def __post_init__(self) -> None:
        if self.convention is not None:
            check_convention(self.convention)


FORMAT = 1
RENDERED = "rendered by handkb"
MASK_SUFFIX = ".mask.png"
"""A picture with such a name is the mask of the photo beside it, and no photo."""
HAND_SPANS_M = (0.02, 0.5)
"""3D joints whose widest extent is outside this range are in another unit than metres."""
MIN_LIKENESS = 0.85
"""The least correlation of a hand's keypoints with its 3D joints as the camera sees them."""


@dataclass(frozen=True)
class LabelledHand:
    side: Side
    keypoints_px: Float[np.ndarray, "21 2"]
    """NaN where a point is missing."""
    depths_px: Float[np.ndarray, "21"] | None = None
    """A guess at how far each point lies behind the others, at the scale of the hand in the photo."""
    joints_m: Float[np.ndarray, "21 3"] | None = None
    """True joints, along the camera's axes. With a `camera` they are in its frame; without, from any origin."""
    camera: Camera | None = None
    mask: str | None = None
    """The name of a picture of the photo's size. This hand is white, with or without its arm, and the background
    black. Mid-grey is neither, such as a held object, and an edge beside it is not the hand's outline."""
    forearm: Float[np.ndarray, "3"] | None = None
    """A unit vector from the wrist towards the elbow, along the camera's axes."""
    hidden: tuple[int, ...] = ()
    """The keypoints of a digit that is missing. Their labels say where it would be."""
    instant: int | None = None
    """Hands with one number, in any label file, are one hand at one moment from different cameras."""
    frame: int | None = None
    """Its number in a clip. In one label file, all hands of one side that have one are one hand, filmed uncut."""

    @classmethod
    def of_joints(cls, side: Side, joints_m: Float[np.ndarray, "21 3"], camera: Camera) -> "LabelledHand":
        return cls(side, camera.project(joints_m), None, joints_m, camera)


@dataclass(frozen=True)
class Labels:
    album: Path
    labeller: str
    photos: dict[str, list[LabelledHand]]
    source: Source = Source()
    masks: Path | None = None
    """The album that holds the hands' masks. By default it is that of the photos."""
    terms: Terms = frozenset()

    @property
    def all_terms(self) -> Terms:
        """Of all that learning from these labels rests on, with the maps to MANO's joints if they need those."""
        return frozenset(self.terms or [Term(self.album.name)]) | frozenset(
            [MANO_MAPS] * (self.source.convention == "mano")
        )

    @property
    def is_rendered(self) -> bool:
        return self.labeller.startswith(RENDERED)


class _Photo(msgspec.Struct):
    photo: str | int
    hands: list[dict[str, Any]]


class _Extras(msgspec.Struct):
    mask: str | None = None
    forearm: tuple[float, float, float] | None = None
    hidden: tuple[Annotated[int, msgspec.Meta(ge=0, le=20)], ...] | None = None
    instant: Annotated[int, msgspec.Meta(ge=0, lt=2**62)] | None = None
    frame: Annotated[int, msgspec.Meta(ge=0, lt=2**31)] | None = None


def header_line(path: Path, labels: Labels) -> str:
    def location(album: Path) -> str:
        try:
            return Path(os.path.relpath(album.resolve(), path.resolve().parent)).as_posix()
        except ValueError:  # On another Windows drive.
            return album.resolve().as_posix()

    header = {"format": FORMAT, "photos": location(labels.album), "labeller": labels.labeller}
    header |= {"masks": location(labels.masks)} if labels.masks else {}
    header |= {"terms": as_records(labels.terms)} if labels.terms else {}
    return json.dumps(header | ({} if labels.source == Source() else asdict(labels.source))) + "\n"


def photo_line(name: str, hands: Sequence[LabelledHand]) -> str:
    def record(hand: LabelledHand) -> dict[str, Any]:
        points = [None if np.isnan(point).any() else point.round(2).tolist() for point in hand.keypoints_px]
        fields: dict[str, Any] = {"side": hand.side, "keypoints_px": points}
        if hand.depths_px is not None:
            fields["depths_px"] = hand.depths_px.round(2).tolist()
        if hand.joints_m is not None:
            fields["joints_m"] = hand.joints_m.round(5).tolist()
        if (camera := hand.camera) is not None:
            fields["intrinsics"] = np.round([camera.fx, camera.fy, camera.cx, camera.cy], 3).tolist()
        if hand.forearm is not None:
            fields["forearm"] = hand.forearm.round(4).tolist()
        more: dict[str, Any] = {"mask": hand.mask, "hidden": list(map(int, hand.hidden)) or None}
        more |= {"instant": hand.instant, "frame": hand.frame}
        return fields | {name: value for name, value in more.items() if value is not None}

    return json.dumps({"photo": name, "hands": list(map(record, hands))}) + "\n"


def write_labels(path: Path, labels: Labels) -> None:
    lines = (photo_line(name, hands) for name, hands in labels.photos.items())
    write_bytes(path, (header_line(path, labels) + "".join(lines)).encode())


def read_labels(path: Path) -> Labels:
    labels = None
    with open_text(path) as file:
        for number, line in enumerate(iter(partial(file.readline, MAX_RECORD_BYTES), ""), 1):
            if line.isspace():
                continue
            try:
                if len(line) == MAX_RECORD_BYTES:
                    raise ValueError(f"over the limit of {MAX_RECORD_BYTES / 1e6:.0f} MB a line")
                record = json.loads(line)
                if labels is None:
                    labels = _header(record, path.resolve().parent)
                else:
                    photo = msgspec.convert(record, _Photo)
                    name = _portable(str(photo.photo), labels.album)
                    labels.photos.setdefault(name, []).extend(_with_extras(_hand(each), each) for each in photo.hands)
            except (KeyError, ValueError, TypeError, OverflowError, RecursionError, msgspec.ValidationError) as error:
                cause = f"no field {error}" if isinstance(error, KeyError) else error
                raise InputError(f"{path}, line {number}: not a label record ({cause})") from error
    if labels is None:
        raise InputError(f"{path}: the label file is empty")
    return labels


def _header(record: dict[str, Any], folder: Path) -> Labels:
    if record["format"] not in (FORMAT, str(FORMAT)):
        raise ValueError(f"format {record['format']!r}, but this handkb reads format {FORMAT}")
    source = Source(record.get("convention"), Trust(**record.get("trust", {})))
    album, masks = ((folder / _portable(x, folder)).resolve() for x in (record["photos"], record.get("masks") or ""))
    terms = from_records(record["terms"], album.name) if record.get("terms") else frozenset()
    return Labels(album, record.get("labeller", ""), {}, source, masks if record.get("masks") else None, terms)


def _portable(name: str, folder: Path) -> str:
    """Windows writes a path with backslashes."""
    return name.replace("\\", "/") if "\\" in name and not (folder / name).exists() else name


def _hand(record: dict[str, Any]) -> LabelledHand:
    side = next((side for side in SIDES if side == str(record["side"]).strip().lower()), None)
    if side is None:
        raise ValueError(f"side is {record['side']!r}, not 'left' or 'right'")
    joints_m, camera = _joints(record)
    if joints_m is not None and camera is not None and record.get("keypoints_px") is None:
        return LabelledHand.of_joints(side, joints_m, camera)
    points = np.array([[np.nan] * 2 if point is None else point for point in record["keypoints_px"]], float)
    if points.shape != (21, 2) or np.isinf(points).any():
        raise ValueError("keypoints_px must be 21 points, each [x, y] or null")
    points[np.isnan(points).any(-1)] = np.nan
    depths = None if record.get("depths_px") is None else np.array(record["depths_px"], float)
    if depths is not None and (depths.shape != (21,) or not np.isfinite(depths).all()):
        raise ValueError("depths_px must be 21 numbers")
    if joints_m is not None:
        _require_match(points, camera.project(joints_m) if camera else joints_m[:, :2])
    return LabelledHand(side, points, depths, joints_m, camera)


def _with_extras(hand: LabelledHand, record: dict[str, Any]) -> LabelledHand:
    extras, forearm = msgspec.convert(record, _Extras), None
    if extras.forearm is not None:
        if hand.joints_m is None:
            raise ValueError("forearm needs joints_m, since it is learnt relative to the palm")
        if not 0 < (length := math.hypot(*extras.forearm)) < math.inf:
            raise ValueError("forearm must be a direction: three finite numbers, not all zero")
        forearm = np.array(extras.forearm) / length
    mask = extras.mask and extras.mask.replace("\\", "/")
    hand = replace(hand, mask=mask, forearm=forearm, hidden=extras.hidden or ())
    return replace(hand, instant=extras.instant, frame=extras.frame)


def _require_match(keypoints_px: np.ndarray, seen: np.ndarray) -> None:
    """Joints along other axes than the camera's, or in another order, do not look like their keypoints."""
    if (known := np.isfinite(keypoints_px).all(-1)).sum() > 2:
        one, other = (points[known] - points[known].mean(0) for points in (keypoints_px, seen))
        if (one * other).sum() <= MIN_LIKENESS * np.linalg.norm(one) * np.linalg.norm(other):
            raise ValueError("joints_m do not match keypoints_px; they must have x right, y down and z forward")


def _joints(record: dict[str, Any]) -> tuple[np.ndarray | None, Camera | None]:
    if record.get("joints_m") is None:
        return None, None
    joints_m = np.array(record["joints_m"], float)
    if joints_m.shape != (21, 3) or not np.isfinite(joints_m).all():
        raise ValueError("joints_m must be 21 points, each [x, y, z]")
    if not HAND_SPANS_M[0] <= (span := np.ptp(joints_m, axis=0).max()) <= HAND_SPANS_M[1]:
        raise ValueError(f"joints_m spans {span:.3g}, which is no hand in metres")
    if record.get("intrinsics") is None:
        return joints_m, None
    if (intrinsics := np.array(record["intrinsics"], float)).shape != (4,):
        raise ValueError("intrinsics must be four numbers: fx, fy, cx, cy")
    if (joints_m[:, 2] <= 0).any():
        raise ValueError("with intrinsics, joints_m must lie in front of the camera, at z > 0")
    return joints_m, Camera(*intrinsics.tolist())
