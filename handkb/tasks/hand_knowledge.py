"""What anatomy says beyond each joint's own limits. Both violations are in radians, so that they add to Eq. 15."""

import math

import torch
from jaxtyping import Float
from torch import Tensor

from handkb.core.constraints import at_least, at_most
from handkb.hand.anatomy import Pose
from handkb.hand.contact import Spheres
from handkb.hand.model import Skeleton

DIP_PER_PIP, COUPLING_PLAY_RAD = 0.6, math.radians(22)
LEVER_M = 0.1
"""Turns an overlap into an angle. Both spheres of a pair count it, so the true lever is half of this."""


def coupling(pose: Pose) -> Float[Tensor, "*n"]:
    """One tendon bends both outer joints of a finger, so the last follows the middle one."""
    _, pip, dip = pose[..., 3:, 0].unflatten(-1, (4, 3)).unbind(-1)
    return at_most((dip - DIP_PER_PIP * pip).abs(), COUPLING_PLAY_RAD).sum(-1)


def contact(spheres: Spheres[Tensor], skeleton: Skeleton) -> Float[Tensor, "*n"]:
    """How deep each sphere lies in the one of another digit that it overlaps most."""
    centres = spheres.centres_m(*skeleton)
    with torch.no_grad():
        worst = (torch.cdist(centres, centres) - spheres.clearance_m).argmin(-1)
    apart = centres - centres.gather(-2, worst[..., None].expand_as(centres))
    clearance = spheres.clearance_m[torch.arange(worst.shape[-1], device=worst.device), worst]
    return at_least((apart.square().sum(-1) + 1e-12).sqrt(), clearance).sum(-1) / LEVER_M
