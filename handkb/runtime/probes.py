"""A small network of our own on the landmark network's layers: is it a hand, which side, and what of it is hidden.

`tools/train_probes.py` makes its weights. The functions take arrays of NumPy or of torch.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from handkb.runtime.mediapipe import Landmarks

ASSET = Path(__file__).with_name("assets") / "probes.npz"
QUESTIONS = ("a hand", "a right hand", "occluded", "overlapped by another hand")
CHAINS = np.array([[0, *range(4 * digit + 1, 4 * digit + 5)] for digit in range(5)])
"""The wrist, and the four keypoints of a digit."""
_STRAIGHT = np.array([0.4, 0.7, 0.95])[:, None]
"""Where a digit's joints would lie if it were straight, in lengths of the palm beyond its base."""
Weights = Mapping[str, Any]


@cache
def shipped() -> Weights:
    with np.load(ASSET) as arrays:
        return {name: arrays[name].astype(np.float32) for name in arrays.files}


def along_digits(
    maps: Sequence[Float[np.ndarray, "channels cells cells"]], keypoints: Float[np.ndarray, "21 2"]
) -> Float[np.ndarray, "5 8 channels"]:
    """The maps under each digit. A covered finger is often read as a curled one, so its straight place counts too."""
    bases = keypoints[1::4, None]
    outward = bases - keypoints[0]
    outward[0] = 1.2 * (keypoints[2] - keypoints[0])
    points = np.concatenate([keypoints[CHAINS], bases + _STRAIGHT * outward], 1).reshape(-1, 2)
    sampled = []
    for cells_map in maps:
        cells = cells_map.shape[-1]
        places = ((points + 1) * cells / 2 - 0.9).clip(0, cells - 1)  # Uneven padding shifts a cell's centre.
        corners = np.minimum(places.astype(int), cells - 2)
        x, y = np.abs((places - corners).T[:, None] - [[1], [0]]).astype(np.float32)
        near = cells_map.reshape(-1, cells**2).take(corners @ [1, cells] + [[0], [1], [cells], [cells + 1]], 1)
        sampled.append(np.einsum("ckn,kn->nc", near, (y[:, None] * x).reshape(4, -1)))
    return np.concatenate(sampled, -1).reshape(5, 8, -1)


def inputs(reading: Landmarks) -> tuple[Float[np.ndarray, " channels"], Float[np.ndarray, "5 8 channels"]]:
    """What the probes read of the whole crop, the network's own two log odds first, and along the digits."""
    own = 2 * np.arctanh(2 * np.clip([reading.presence, reading.right], 1e-4, 1 - 1e-4) - 1)
    cells = [each.reshape(len(each), -1) for each in reading.maps]
    pooled = [pool(each, 1) for each in cells for pool in (np.mean, np.max)]
    whole = np.concatenate([own, reading.keypoints.ravel(), reading.features, *pooled], dtype=np.float32)
    return whole, along_digits(reading.maps, reading.keypoints)


def answers(weights: Weights, whole: Any, along: Any) -> tuple[Any, Any]:
    """The log odds of each of `QUESTIONS`, and that each keypoint of `CHAINS` is hidden."""
    points = layer(weights, "point", along).clip(0)
    digits = points.reshape(*points.shape[:-2], -1)
    hand = (layer(weights, "whole", whole) + layer(weights, "context", digits.reshape(*whole.shape[:-1], -1))).clip(0)
    each = layer(weights, "digit", digits) + layer(weights, "to_digits", hand)[..., None, :] + weights["digits"]
    odds = layer(weights, "out", hand) + layer(weights, "own", whole[..., :2])
    return odds, layer(weights, "digit_out", each.clip(0))


def layer(weights: Weights, name: str, x: Any) -> Any:
    return x @ weights[name][:-1] + weights[name][-1]
