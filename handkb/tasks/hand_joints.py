"""The likelihood of 3D labels. It is a Laplace distribution's: a wrong label pulls no harder than a near one."""

import roma
import torch
from jaxtyping import Float
from torch import Tensor

from handkb.network.regressor import Estimate

JOINT_SCALE_M, DEPTH_SCALE_M = 0.002, 0.008
"""Of an aligned joint, whose mean distance is three times its scale, and of a depth."""


def depth_misses(
    estimate: Estimate, points_m: Float[Tensor, "*n 21 3"], target: Float[Tensor, "*n 21"]
) -> Float[Tensor, "*n 21"]:
    """In crop coordinates, and from their mean: a crop does not say how far away the hand is."""
    misses = (points_m * estimate.rotation[..., None, 2, :]).sum(-1) * estimate.scale - target
    return misses - misses.mean(-1, keepdim=True)


def laplace_depth_nll(misses_m: Float[Tensor, "*n 21"]) -> Float[Tensor, "*n"]:
    return misses_m.abs().sum(-1) / DEPTH_SCALE_M


def articulation_nll(
    points_m: Float[Tensor, "*n 21 3"], target_m: Float[Tensor, "*n 21 3"], bone_weight: float
) -> Float[Tensor, "*n"]:
    """The distances of the joints after similarity alignment, and those of the digits' bones taken as vectors."""
    points_m, target_m = (joints - joints.mean(-2, keepdim=True) for joints in (points_m, target_m))
    with torch.no_grad():
        rotation = roma.special_procrustes(target_m.mT @ points_m)
    turned_m = points_m @ rotation.mT
    scale = (turned_m * target_m).sum((-2, -1), keepdim=True) / turned_m.square().sum((-2, -1), keepdim=True)
    misses_m = scale * turned_m - target_m
    bones_m = misses_m[..., 1:, :].unflatten(-2, (5, 4)).diff(dim=-2).flatten(-3, -2)
    return (_length(misses_m).sum(-1) + bone_weight * _length(bones_m).sum(-1)) / JOINT_SCALE_M


def _length(vectors_m: Tensor) -> Tensor:
    return (vectors_m.square().sum(-1) + 1e-10).sqrt()
