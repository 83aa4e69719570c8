"""Small networks of our own on the landmark network's layers: is it a hand, which side, and which joints are hidden.

`tools/train_probes.py` makes their weights. The functions take arrays of NumPy or of torch.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

ASSET = Path(__file__).with_name("assets") / "probes.npz"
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
    for layer in maps:
        cells = layer.shape[-1]
        places = ((points + 1) * cells / 2 - 0.9).clip(0, cells - 1)  # Uneven padding shifts a cell's centre.
        x, y = (1 - np.abs(places.T[..., None] - np.arange(cells))).clip(0).astype(np.float32)
        sampled.append((y[:, :, None] * x[:, None]).reshape(len(points), -1) @ layer.reshape(len(layer), -1).T)
    return np.concatenate(sampled, -1).reshape(5, 8, -1)


def whole_hand(weights: Weights, features: Any) -> Any:
    """From the pooled features to the log odds of a hand, and of a right one."""
    return _layer(weights, "whole_out", _layer(weights, "whole_in", features).clip(0))


def hidden_joints(weights: Weights, along: Any) -> Any:
    """From `along_digits` to the log odds that each keypoint of `CHAINS` is hidden. The digits share the weights."""
    points = _layer(weights, "point", along).clip(0)
    digits = points.reshape(*points.shape[:-2], -1)
    context = _layer(weights, "context", digits.reshape(*digits.shape[:-2], 1, -1))
    return _layer(weights, "digit_out", (_layer(weights, "digit_in", digits) + context + weights["digits"]).clip(0))


def _layer(weights: Weights, name: str, x: Any) -> Any:
    return x @ weights[name][:-1] + weights[name][-1]
