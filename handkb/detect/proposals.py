"""From the palm network's answer in each cell to one proposal for each hand."""

from functools import cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from handkb.imaging.crop import Crop, Image
from handkb.runtime.architecture import MULTIPLE, OFFSET_CELLS, SIZE_CELLS, STRIDES

SPARE_AREA, MAX_ASPECT = 1.12, 4
SAME_HAND = 0.25
"""Cells answer for one hand if their wrists and fingertips are this near on average, as a share of its crop."""


class Proposal(NamedTuple):
    crop: Crop
    odds: float
    """The log odds of a palm."""


def picture_of(image: Image, view: Crop, size: int) -> Image:
    """What the palm network sees: about `size` x `size` pixels, of which few lie beyond the photo's longer edges."""
    extent = np.minimum(np.array(image.shape[1::-1]) / view.size_px, 1) if view == Crop.whole(image) else np.ones(2)
    for longer in range(2 * size, 0, -MULTIPLE):
        width, height = MULTIPLE * np.ceil(extent.clip(1 / MAX_ASPECT) * longer / MULTIPLE).astype(int)
        if width * height <= SPARE_AREA * size**2:
            break
    left, top = (longer - width) // 2, (longer - height) // 2
    return view.cut(image, longer, replicate=False)[top : top + height, left : left + width]


@cache
def cells(height: int, width: int) -> Float[np.ndarray, "cells 3"]:
    """The x and y of each cell's centre, and its width, in pixels and in the order of the network's rows."""
    grids = (
        np.meshgrid(np.arange(0, width, n) + (n - 1) / 2, np.arange(0, height, n) + (n - 1) / 2, n) for n in STRIDES
    )
    return np.concatenate([np.stack(grid, -1).reshape(-1, 3) for grid in grids])


def proposals(rows: Float[np.ndarray, "cells 7"], shape: tuple[int, ...], view: Crop, least: float) -> list[Proposal]:
    """Of a picture of this shape, best first. Cells whose log odds reach `least` and that agree are averaged."""
    kept = np.flatnonzero(rows[:, 0] >= least)
    kept = kept[np.argsort(-rows[kept, 0])]
    (odds, x, y, size, sin, cos, error), grid = rows[kept].astype(float).T, cells(*shape[:2])[kept]
    centres = (grid[:, :2] + OFFSET_CELLS * grid[:, 2:] * np.c_[x, y] - (np.array(shape[1::-1]) - 1) / 2) @ [1, 1j]
    widths, turns = SIZE_CELLS * grid[:, 2] * np.exp(size), cos + 1j * sin
    reaches = 0.3j * widths * np.exp(1j * np.angle(turns))
    ends, weights = np.stack([centres + reaches, centres - reaches]), np.exp(-2 * error) / (1 + np.exp(-odds))
    found, free, scale = [], np.ones(len(kept), bool), max(shape[:2])
    while free.any():
        best = free.argmax()
        same = free & (np.abs(ends - ends[:, best, None]).mean(0) <= SAME_HAND * np.maximum(widths, widths[best]))
        shares = same * weights / weights[same].sum()
        centre, turn = 2 * (shares @ centres) / scale, float(np.angle(shares @ turns))
        crop = view.moved(-turn if view.mirrored else turn, float(shares @ widths) / scale, (centre.real, centre.imag))
        found.append(Proposal(crop, float(odds[best])))
        free &= ~same
    return found
