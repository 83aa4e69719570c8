"""The poses that are rendered, and how often each kind is drawn. None of them needs poses from outside."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from handkb.estimate.finish import TOUCH_M
from handkb.estimate.solve import collisions, solve
from handkb.hand.gestures import GESTURES, gesture
from handkb.hand.rig import MEAN_SHAPE, PosedSkeleton, Rig
from handkb.train.rendering.grasps import Solid, grasp
from handkb.train.rendering.handshapes import ASL, OTHERS, POSTURES_DEG, SPREADS_DEG, Handshape, formed
from handkb.train.rendering.thumbs import FREE_DEG, MARGIN_M, step_sigmas

__all__ = ["Posed", "Solid", "candid_pose", "pinch_pose", "random_pose", "training_pose"]

SHARES = {
    "fist": 0.14,
    "tucked": 0.12,
    "crossed": 0.1,
    "uncrossed": 0.07,
    "pinch": 0.14,
    "sign": 0.15,
    "grasp": 0.16,
    "free": 0.08,
    "gesture": 0.04,
}
"""Of the poses that are generated. The first five are the hardest to read in a photo."""
REAL_SHARE, EVERYDAY = 0.25, {"grasp": 0.4, "gesture": 0.4, "free": 0.2}
"""Where there are no real poses, these kinds take their share."""
CANDID = {"loose": 0.45, "grasp": 0.33, "pinch": 0.1, "free": 0.07, "fist": 0.05}
"""The shares for hands that are busy or at rest, and make no sign."""
MAX_OVERLAP_M = 0.002
NEAR_MISS_SHARE, ON_THE_WAY_SHARE = 0.4, 0.2
"""Of pinches, those that stop short of touching; and of signs and fists, those that are not yet fully formed."""
CROSSINGS = {(0, 1): 0.62, (1, 0): 0.28, (2, 1): 0.04, (1, 2): 0.02, (3, 2): 0.02, (2, 3): 0.02}
"""The finger in front and the one behind, with their odds."""
CROSSED_M = 0.003
"""Crossed fingers have passed each other by at least this much."""
THUMB_CLEAR_M = 0.008
"""A thumb over a fist is this much further from the palm than the fingertips that it passes."""


class Posed(NamedTuple):
    pose: Float[np.ndarray, "15 3"]
    kind: str
    """A key of `SHARES` or of `CANDID`, or "real"."""
    held: Solid | None = None


def training_pose(rig: Rig, real: Float[np.ndarray, "n 15 3"], random: np.random.Generator, shape: np.ndarray) -> Posed:
    """A pose for a hand of this `shape`: a generated one, or one of the `real` poses, of which there may be none."""
    shares = EVERYDAY if random.random() < REAL_SHARE else SHARES
    if len(real) and shares is EVERYDAY:
        skeleton = _separated(rig, rig.within_limits(real[random.integers(len(real))].astype(float), shape))
        if _is_free(rig, skeleton):
            return Posed(skeleton.pose, "real")
    return pose_of_kind(rig, str(random.choice(list(shares), p=list(shares.values()))), random, shape)


def candid_pose(rig: Rig, random: np.random.Generator, shape: np.ndarray) -> Posed:
    """A pose of one of the kinds in `CANDID`."""
    return pose_of_kind(rig, str(random.choice(list(CANDID), p=list(CANDID.values()))), random, shape)


def pose_of_kind(rig: Rig, kind: str, random: np.random.Generator, shape: np.ndarray = MEAN_SHAPE) -> Posed:
    """A pose of this kind, within the limits, with no digit inside another or inside the palm."""
    while True:
        if kind == "gesture":
            return Posed(random_pose(rig, random), kind)
        if kind == "loose":
            if _is_free(rig, loose := _separated(rig, rig.within_limits(_loose(rig, random), shape))):
                return Posed(loose.pose, kind)
        elif kind == "grasp":
            if (held := grasp(rig, shape, random)) and _is_free(rig, held[0]):
                return Posed(held[0].pose, kind, held[1])
        elif (skeleton := _signed(rig, kind, shape, random)) and _is_free(rig, skeleton):
            return Posed(skeleton.pose, kind)


def random_pose(rig: Rig, random: np.random.Generator) -> Float[np.ndarray, "15 3"]:
    """A mix of two everyday gestures that a person could hold."""
    while True:
        first, second = map(gesture, random.choice(list(GESTURES), 2))
        noise = (rig.high_rad - rig.low_rad) * random.normal(0, 0.07, (15, 3))
        if _is_free(rig, skeleton := rig.within_limits(first + random.beta(0.6, 1.5) * (second - first) + noise)):
            return skeleton.pose


def pinch_pose(rig: Rig, random: np.random.Generator) -> Float[np.ndarray, "15 3"]:
    """The thumb on one fingertip, or stopped on its way there."""
    return pose_of_kind(rig, "pinch", random).pose


def _loose(rig: Rig, random: np.random.Generator) -> Float[np.ndarray, "15 3"]:
    """Fingers that are partly bent, each much like its neighbour, and a thumb anywhere in its range."""
    fingers_deg, independence = np.zeros((4, 3, 3)), random.uniform(0.3, 1.5)
    own_deg = independence * random.normal(0, [[10], [12]], (2, 4)).cumsum(1)
    own_deg += np.outer(random.normal([3, 2], 4), np.arange(4))  # The little finger tends to bend most.
    shared_deg = [-20, 0] + np.array([100, 105]) * random.beta([2, 1], [3, 2.5])
    mcp_deg, pip_deg = shared_deg[:, None] + own_deg - own_deg.mean(1, keepdims=True)
    dip_deg = pip_deg * random.uniform(0.3, 0.75) + random.normal(0, 6, 4)
    fingers_deg[..., 0] = np.column_stack([mcp_deg, pip_deg, dip_deg])
    together_deg, apart_deg = SPREADS_DEG["together"][0], SPREADS_DEG["apart"][1]
    spread = random.beta(1.5, 1.8) * np.cos(np.radians(mcp_deg))  # A bent knuckle cannot spread.
    fingers_deg[:, 0, 1] = random.normal(together_deg + spread * np.subtract(apart_deg, together_deg), 3.5)
    fingers_deg[:, 0, 1] += random.normal(0, 4)
    thumb_rad = rig.low_rad[:3] + (rig.high_rad - rig.low_rad)[:3] * random.beta(2, [[2, 2, 2], [3, 2, 2], [3, 2, 2]])
    return np.vstack([thumb_rad, *np.radians(fingers_deg)])


def _signed(rig: Rig, kind: str, shape: np.ndarray, random: np.random.Generator) -> PosedSkeleton | None:
    """A hand shape of this kind, or None if it did not come out as it was meant."""
    handshape = _HANDSHAPES[kind](random)
    skeleton = _separated(rig, formed(rig, handshape, shape, random))
    if handshape.thumb == "tip" and rig.skin_gaps_m(rig.skin(skeleton))[handshape.on] > TOUCH_M:
        return None
    if handshape.thumb == "over" and not _thumb_is_outside(skeleton, handshape):
        return None
    # How far the last bone of each finger has passed that of the next, across the hand.
    passed_m = np.diff(skeleton.joints_m[7::4, 0] + skeleton.joints_m[8::4, 0]) / 2
    if handshape.crossed and passed_m[min(handshape.crossed)] < CROSSED_M:
        return None
    if kind == "uncrossed" and passed_m.max() > -2 * CROSSED_M:
        return None
    if random.random() < {"pinch": NEAR_MISS_SHARE, "sign": ON_THE_WAY_SHARE, "fist": ON_THE_WAY_SHARE}.get(kind, 0):
        pose = skeleton.pose + random.uniform(0.08, 0.5) * (
            gesture(_any(["relaxed", "spread"], random)) - skeleton.pose
        )
        return _separated(rig, rig.within_limits(pose, shape))
    return skeleton


def _thumb_is_outside(skeleton: PosedSkeleton, handshape: Handshape) -> bool:
    """It has not slipped under a closed finger on its way across the fist."""
    passed = [finger for finger in range(handshape.on + 1) if handshape.fingers[finger] in "acl"]
    return all(skeleton.joints_m[3, 2] < skeleton.joints_m[4 * finger + 8, 2] - THUMB_CLEAR_M for finger in passed)


def _separated(rig: Rig, skeleton: PosedSkeleton) -> PosedSkeleton:
    return solve(rig, skeleton, [], [collisions(rig, MARGIN_M)], step_sigmas(rig), 8)[0]


def _is_free(rig: Rig, skeleton: PosedSkeleton) -> bool:
    centres_m = rig.spheres.centres_m(skeleton.joints_m, skeleton.bone_rotations)
    return bool(rig.spheres.overlaps_m(centres_m)[0].max() < MAX_OVERLAP_M)


def _any(choices: Sequence[str], random: np.random.Generator) -> str:
    return choices[int(random.integers(len(choices)))]


def _fist(random: np.random.Generator) -> Handshape:
    fingers = 4 * _any("ccccaal", random)
    if random.random() < 0.5:
        return Handshape(fingers, "over", int(random.choice(3, p=[0.25, 0.6, 0.15])))
    return Handshape(fingers, _any(["against", "against", "against", "key", "up", "up", "out", "bent"], random))


def _tucked(random: np.random.Generator) -> Handshape:
    return _SIGNS[_any([*"TTTNNNMMMEEB4", "thumb inside", "thumb inside"], random)]


def _crossed(random: np.random.Generator) -> Handshape:
    """Two fingers are crossed. The others are mostly closed, if these are the first two."""
    pair = list(CROSSINGS)[random.choice(len(CROSSINGS), p=list(CROSSINGS.values()))]
    rest = _any("llcc|" if 0 in pair else "|", random)
    fingers = "".join("|" if finger in pair else rest for finger in range(4))
    if rest != "|" and random.random() < 0.8:
        return Handshape(fingers, "over", 2, crossed=pair)
    return Handshape(fingers, _any(["out", "up", "relaxed", "across"], random), crossed=pair)


def _uncrossed(random: np.random.Generator) -> Handshape:
    """The twin of a crossed hand shape. One finger may lean forward here too, so that only the crossing tells."""
    fingers, thumb, on, _, pair = _crossed(random)
    if pair and random.random() < 0.3:
        fingers = fingers[: pair[0]] + "s" + fingers[pair[0] + 1 :]
    return Handshape(fingers, thumb, on, _any(["together"] * 4 + ["any", "victory"], random))


def _pinch(random: np.random.Generator) -> Handshape:
    finger = int(random.choice(4, p=[0.55, 0.2, 0.13, 0.12]))
    rest = _any("||ssrp" + "lc" * (finger == 0), random)
    return Handshape(rest * finger + _any("pppf", random) + rest * (3 - finger), "tip", finger, "any")


def _free(random: np.random.Generator) -> Handshape:
    """Each finger takes any posture, often its neighbour's."""
    fingers = ""
    for _ in range(4):
        fingers += fingers[-1] if fingers and random.random() < 0.5 else _any([*"||||scc", *POSTURES_DEG], random)
    return Handshape(fingers, _any(list(FREE_DEG), random), spread=_any([*SPREADS_DEG, "any", "any"], random))


_SIGNS = ASL | OTHERS
_HANDSHAPES = {
    "fist": _fist,
    "tucked": _tucked,
    "crossed": _crossed,
    "uncrossed": _uncrossed,
    "pinch": _pinch,
    "sign": lambda random: _SIGNS[_any(list(_SIGNS), random)],
    "free": _free,
}
