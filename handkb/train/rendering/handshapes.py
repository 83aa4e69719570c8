"""The hand shapes of manual alphabets and of counting, each varied as people vary it."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from handkb.estimate.solve import solve, touches
from handkb.hand.rig import PosedSkeleton, Rig
from handkb.train.rendering.thumbs import FREE_DEG, RESTS, free_thumb, rested, step_sigmas

POSTURES_DEG = {
    "|": ((-8, -3, -6), (12, 8, 4)),  # Straight.
    "s": ((5, 10, 3), (25, 30, 15)),  # Slack.
    "r": ((10, 35, 15), (35, 55, 35)),  # Round, as in C.
    "p": ((30, 40, 15), (55, 70, 45)),  # Bent to meet the thumb.
    "f": ((40, 0, -3), (65, 12, 5)),  # Leaning forward, as the middle finger in K.
    "h": ((60, -2, -5), (88, 18, 8)),  # Hinged at the knuckle.
    "k": ((-12, 60, 35), (20, 100, 70)),  # Hooked.
    "e": ((25, 92, 40), (52, 110, 72)),  # Folded, as in E.
    "d": ((45, 75, 15), (65, 95, 50)),  # Draped over the thumb.
    "l": ((45, 70, 30), (70, 95, 55)),  # Loosely closed.
    "a": ((72, 92, 5), (88, 108, 35)),  # Closed, with the pad flat on the palm.
    "c": ((68, 92, 45), (92, 112, 78)),  # Clenched.
}
"""The least and the most flexion of a finger's MCP, PIP and DIP."""
SPREADS_DEG = {
    "together": ((-7, 0, 1, 3), (-2, 0, -2, -4)),
    "apart": ((7, -3, -9, -16), (20, -2, -19, -38)),
    "any": ((-5, 0, 0, 0), (17, 1, -15, -32)),
    "victory": ((6, -6, -6, -8), (20, -16, -10, -14)),
    "split": ((5, 10, -14, -12), (11, 17, -22, -22)),
}
"""The least and the most abduction of the four straight fingers."""
_CLOSED_DEG = np.array([-4, 0, 0, 1])


class Handshape(NamedTuple):
    fingers: str
    """A key of `POSTURES_DEG` for each finger, from the index."""
    thumb: str
    """A key of `FREE_DEG` or of `RESTS`; or "tip", which touches a fingertip."""
    on: int = 0
    """The finger that the thumb touches. The thumb goes "between" that one and the next."""
    spread: str = "together"
    crossed: tuple[int, int] | None = None
    """The finger that crosses on the palm's side, and its neighbour that goes behind."""


ASL = {
    "A": Handshape("aaaa", "against"),
    "B": Handshape("||||", "palm", 2),
    "C": Handshape("rrrr", "round"),
    "D": Handshape("|ppp", "tip", 1),
    "E": Handshape("eeee", "under", 2),
    "F": Handshape("p|||", "tip", 0, "apart"),
    "G": Handshape("fccc", "forward"),
    "H": Handshape("ffcc", "over", 2),
    "I": Handshape("ccc|", "over", 1, "any"),
    "K": Handshape("|fcc", "fork", 1, "any"),
    "L": Handshape("|ccc", "out"),
    "M": Handshape("dddc", "between", 2),
    "N": Handshape("ddcc", "between", 1),
    "O": Handshape("pppp", "tip", 1),
    "P": Handshape("|hll", "fork", 1),
    "R": Handshape("||ll", "over", 2, crossed=(0, 1)),
    "S": Handshape("cccc", "over", 1),
    "T": Handshape("dccc", "between", 0),
    "U": Handshape("||ll", "over", 2),
    "V": Handshape("||ll", "over", 2, "victory"),
    "W": Handshape("|||l", "over", 3, "apart"),
    "X": Handshape("kccc", "over", 1),
    "Y": Handshape("aaa|", "up", spread="apart"),
    "1": Handshape("|ccc", "over", 1),
    "3": Handshape("||cc", "out", spread="victory"),
    "4": Handshape("||||", "palm", 2, "apart"),
    "5": Handshape("||||", "out", spread="apart"),
    "6": Handshape("|||p", "tip", 3, "apart"),
    "7": Handshape("||p|", "tip", 2, "apart"),
    "8": Handshape("|p||", "tip", 1, "apart"),
    "10": Handshape("cccc", "up"),
}
"""The letters and digits of American Sign Language. J, Q, Z, 0, 2 and 9 have the shapes of I, G, 1, O, V and F."""
OTHERS = {
    "flat": Handshape("||||", "beside"),
    "mitten": Handshape("||||", "out"),
    "roof": Handshape("hhhh", "beside"),
    "beak": Handshape("hhhh", "tip", 1),
    "open beak": Handshape("ffff", "forward"),
    "claw": Handshape("kkkk", "bent", spread="apart"),
    "cup": Handshape("ssss", "beside"),
    "ball": Handshape("rrrr", "round", spread="apart"),
    "small C": Handshape("rccc", "round"),
    "small O": Handshape("pccc", "tip"),
    "bent V": Handshape("kkcc", "over", 2, "victory"),
    "bent 3": Handshape("kkcc", "bent", spread="victory"),
    "pistol": Handshape("||cc", "up"),
    "three together": Handshape("|||l", "over", 3),
    "three down": Handshape("hhhc", "palm", 2),
    "horns": Handshape("|ll|", "over", 2, "any"),
    "I love you": Handshape("|aa|", "out", spread="apart"),
    "fox": Handshape("|hh|", "tip", 1, "any"),
    "middle": Handshape("l|ll", "against"),
    "middle bent": Handshape("|f||", "out", spread="apart"),
    "split": Handshape("||||", "out", spread="split"),
    "key": Handshape("dccc", "key"),
    "thumb inside": Handshape("dddd", "palm", 2),
}
"""Shapes that other sign languages and everyday gestures add."""


def formed(rig: Rig, handshape: Handshape, shape: np.ndarray, random: np.random.Generator) -> PosedSkeleton:
    """One person's way to make a hand shape. Its digits may still overlap a little."""
    fingers, thumb, on, spread, crossed = handshape
    degrees = _fingers_deg(fingers, spread, random)
    if crossed:
        _cross(degrees, *crossed, random)
    start = thumb if thumb in FREE_DEG else RESTS[thumb].start if thumb in RESTS else "opposed"
    skeleton = rig.within_limits(np.vstack([free_thumb(start, random), *np.radians(degrees)]), shape)
    if thumb == "tip":
        pinch = touches(rig, np.array([on]), np.full(4, random.uniform(0.006, 0.018)))
        pose = solve(rig, skeleton, [], [pinch], step_sigmas(rig), 5)[0].pose
        # Other fingers that are bent as that one is go along with it, as in O.
        along = [fingers[finger] == fingers[on] and finger != on for finger in range(4)]
        pose[3:, 0] += np.outer(along, (pose - skeleton.pose)[3 * on + 3 : 3 * on + 6, 0]).ravel()
        return rig.within_limits(pose, shape)
    return rested(rig, skeleton, RESTS[thumb], on, random) if thumb in RESTS else skeleton


def _fingers_deg(fingers: str, spread: str, random: np.random.Generator) -> Float[np.ndarray, "4 3 3"]:
    """Fingers of one posture bend much alike, and a bent knuckle draws its neighbours along."""
    degrees, (low, high) = np.zeros((4, 3, 3)), np.array([POSTURES_DEG[each] for each in fingers]).swapaxes(0, 1)
    degrees[..., 0] = low + (high - low) * (random.random(3) + random.normal(0, 0.12, (4, 3)))
    knuckles = np.pad(degrees[:, 0, 0], 1, "edge")
    degrees[:, 0, 0] += random.uniform(0, 0.12) * (knuckles[:-2] + knuckles[2:] - 2 * knuckles[1:-1])
    least, most = np.array(SPREADS_DEG[spread])
    opened = (1 - degrees[:, 0, 0] / 80).clip(0, 1)
    degrees[:, 0, 1] = opened * (least + random.random() * (most - least)) + (1 - opened) * _CLOSED_DEG
    degrees[..., 1:] += random.normal(0, [[1.5, 2.5], [1.0, 1.0], [1.0, 1.0]], (4, 3, 2))
    return degrees


def _cross(degrees: Float[np.ndarray, "4 3 3"], front: int, back: int, random: np.random.Generator) -> None:
    """Swing two neighbours past each other. The one behind leans back, and curls round the other."""
    swing = np.sign(back - front) * random.uniform(11, 20)
    degrees[front, 0, :2] = degrees[back, 0, 0] + random.uniform(22, 32), -swing
    degrees[back, 0, 1] = swing * random.uniform(0.65, 0.95)
    degrees[back, 1:, 0] += random.uniform(0.2, 1) * np.array([28, 16])
    degrees[[front, back], 0, 0] -= random.uniform(4, 16)
