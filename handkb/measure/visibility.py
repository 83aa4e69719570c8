"""Which joints the hand itself hides, such as the fingertips in a fist. `Hand.hidden` counts only other things."""

import math

import numpy as np
from jaxtyping import Bool, Float, Int

from handkb.estimate.hand import Hand

BURIED = 0.11
"""A joint is out of sight if it lies this share of the hand's length behind the nearest skin: a finger's width."""
CLOSED_RAD, PROFILE = math.radians(125), math.cos(math.radians(40))
"""A finger whose MCP and PIP bend this far has its tip in the palm, where the mesh cannot tell whether it shows: an
unseen DIP reads too straight. Only the outermost such tip is in sight, and only from within 40° of the side."""


def out_of_sight(hand: Hand) -> Bool[np.ndarray, "21"]:
    """Whether each joint is out of sight in every view from which the hand was read."""
    seen = [hand.seen_from(view) for view in hand.views if view] or [hand]
    return np.asarray(np.all([_hidden(each) for each in seen], 0))


def _hidden(hand: Hand) -> Bool[np.ndarray, "21"]:
    hidden = _below_skin_m(hand.joints_m, hand.vertices_m, hand.faces) > BURIED * hand.length_m
    across, sight = (line / np.linalg.norm(line) for line in (hand.joints_m[17] - hand.joints_m[5], hand.joints_m[9]))
    in_profile = np.array([1, 0, 0, -1]) * (across @ sight) > PROFILE
    hidden[8::4] |= (hand.pose[3::3, 0] + hand.pose[4::3, 0] > CLOSED_RAD) & ~in_profile
    return hidden


def _below_skin_m(
    joints_m: Float[np.ndarray, "21 3"], vertices_m: Float[np.ndarray, "vertices 3"], faces: Int[np.ndarray, "faces 3"]
) -> Float[np.ndarray, "21"]:
    """How far each joint lies behind the first triangle that the ray from the camera to it meets."""
    a, b, c = vertices_m[faces.T]
    edges = np.cross([b, c, a], [c, a, b])
    weights = edges @ joints_m.T  # A ray meets a triangle that faces the camera if all three are negative.
    face, joint = np.nonzero(weights.max(0) < 0)
    shares = np.ones(len(joints_m))
    np.minimum.at(shares, joint, (edges[0, face] * a[face]).sum(1) / weights[:, face, joint].sum(0))
    return np.asarray((1 - shares) * np.linalg.norm(joints_m, axis=1))
