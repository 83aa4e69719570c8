"""Label files: 2D keypoints for the photos of one album, as JSON Lines.

The first line is a header: `{"format": 1, "photos": <album, relative to this file>, "labeller": <who made them>}`.
Each further line is a photo: `{"photo": <name>, "hands": [{"side", "keypoints_px"}]}`, with null for a missing point.
A hand may have `depths_px` too.
"""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from handkb.core.errors import InputError
from handkb.core.files import write_bytes
from handkb.core.limits import MAX_RECORD_BYTES
from handkb.core.text import open_text
from handkb.hand.skeleton import SIDES, Side

FORMAT = 1


@dataclass(frozen=True)
class HandLabel:
    side: Side
    keypoints_px: Float[np.ndarray, "21 2"]
    """NaN where a point is missing."""
    depths_px: Float[np.ndarray, "21"] | None = None
    """A guess at how far each point lies behind the others, at the scale of the hand in the photo."""


@dataclass(frozen=True)
class Labels:
    album: Path
    labeller: str
    photos: dict[str, list[HandLabel]]


def header_line(path: Path, album: Path, labeller: str) -> str:
    try:
        location = Path(os.path.relpath(album.resolve(), path.resolve().parent))
    except ValueError:  # On another Windows drive.
        location = album.resolve()
    return json.dumps({"format": FORMAT, "photos": location.as_posix(), "labeller": labeller}) + "\n"


def photo_line(name: str, hands: Sequence[HandLabel]) -> str:
    def record(hand: HandLabel) -> dict[str, Any]:
        points = [None if np.isnan(point).any() else point.round(2).tolist() for point in hand.keypoints_px]
        depths = {} if hand.depths_px is None else {"depths_px": hand.depths_px.round(2).tolist()}
        return {"side": hand.side, "keypoints_px": points, **depths}

    return json.dumps({"photo": name, "hands": list(map(record, hands))}) + "\n"


def write_labels(path: Path, labels: Labels) -> None:
    lines = (photo_line(name, hands) for name, hands in labels.photos.items())
    write_bytes(path, (header_line(path, labels.album, labels.labeller) + "".join(lines)).encode())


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
                    name = _portable(str(record["photo"]), labels.album)
                    labels.photos.setdefault(name, []).extend(map(_hand, record["hands"]))
            except (KeyError, ValueError, TypeError, OverflowError, RecursionError) as error:
                cause = f"no field {error}" if isinstance(error, KeyError) else error
                raise InputError(f"{path}, line {number}: not a label record ({cause})") from error
    if labels is None:
        raise InputError(f"{path}: the label file is empty")
    return labels


def _header(record: dict[str, Any], folder: Path) -> Labels:
    if record["format"] not in (FORMAT, str(FORMAT)):
        raise ValueError(f"format {record['format']!r}, but this handkb reads format {FORMAT}")
    return Labels((folder / _portable(record["photos"], folder)).resolve(), record.get("labeller", ""), {})


def _portable(name: str, folder: Path) -> str:
    """Windows writes a path with backslashes."""
    return name.replace("\\", "/") if "\\" in name and not (folder / name).exists() else name


def _hand(record: dict[str, Any]) -> HandLabel:
    side = next((side for side in SIDES if side == str(record["side"]).strip().lower()), None)
    if side is None:
        raise ValueError(f"side is {record['side']!r}, not 'left' or 'right'")
    points = np.array([[np.nan] * 2 if point is None else point for point in record["keypoints_px"]], float)
    if points.shape != (21, 2) or np.isinf(points).any():
        raise ValueError("keypoints_px must be 21 points, each [x, y] or null")
    points[np.isnan(points).any(-1)] = np.nan
    depths = None if record.get("depths_px") is None else np.array(record["depths_px"], float)
    if depths is not None and (depths.shape != (21,) or not np.isfinite(depths).all()):
        raise ValueError("depths_px must be 21 numbers")
    return HandLabel(side, points, depths)
