"""The error model: a small network that predicts, from the cues of one answer, the 90 % point of each error.

Its weights are part of a checkpoint's calibration. `log_quantiles` takes arrays of NumPy or of torch.
"""

import base64
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import safetensors.numpy

from handkb.runtime.probes import Weights, layer
from handkb.support.errors import InputError

OUTPUTS = ("joint", "depth", "keypoint", "flexion below", "flexion above", "abduction below", "abduction above")
"""In millimetres, and the last four in degrees. An angle's two sides each leave out 5 %."""
CHAINS = np.array([[0, 1, 5, 9, 17], *([0, *range(k // 4 * 4 + 1, k // 4 * 4 + 5)] for k in range(20))])
"""For each keypoint, those that it reads beside its own: the wrist and its digit."""


def log_quantiles(weights: Weights, joints: Any, hand: Any) -> Any:
    """The logarithms of `OUTPUTS`, for each of the 21 keypoints. All of them share the layers."""
    own = layer(weights, "joint", joints).clip(0)
    chain = own[..., CHAINS, :].reshape(*own.shape[:-1], -1)
    mixed = layer(weights, "own", own) + layer(weights, "chain", chain) + layer(weights, "hand", hand)[..., None, :]
    return layer(weights, "out", (mixed + weights["places"]).clip(0)) + weights["levels"]


def as_text(weights: Mapping[str, np.ndarray]) -> str:
    return base64.b64encode(safetensors.numpy.save(dict(weights))).decode()


@lru_cache(8)
def from_text(text: str) -> Weights:
    try:
        return {name: array.astype(float) for name, array in safetensors.numpy.load(base64.b64decode(text)).items()}
    except (ValueError, safetensors.SafetensorError) as error:
        raise InputError(f"error_model is damaged: {error}") from error
