"""What covers a rendered hand: skin with a paler palm, nails and creases; or a glove; and a sleeve.

The marks are smooth fields over the mesh's vertices. They are interpolated to each pixel and only then made sharp.
"""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from handkb.hand.rig import OpenRig
from handkb.hand.skeleton import JOINT_KEYPOINTS
from handkb.imaging.raster import vertex_normals
from handkb.train.rendering.synthetic import SKIN_TONES

MARKS = 4
"""How much the skin faces as the palm does; its depth inside a nail; its place along the digit; and on the palm."""
PALM_TONE, NAIL_TONE = np.array([232, 178, 160]), np.array([228, 178, 168])
GLOVES = np.array([(70, 130, 215), (235, 235, 230), (35, 35, 40), (225, 200, 60), (130, 100, 190), (120, 120, 120)])
GLOVED_SHARE = 0.07
NAIL_M = 0.0125


def skin_marks(rig: OpenRig) -> Float[np.ndarray, "vertices 4"]:
    """The place along a digit is a whole number at each of its joints."""
    (joints, vertices, faces), weights = rig.straight, rig.skinning
    normals, marks = vertex_normals(vertices, faces), np.zeros((len(vertices), MARKS))
    heads = np.array(JOINT_KEYPOINTS[1:])
    along = (joints[heads + 1] - joints[heads]) / np.linalg.norm(joints[heads + 1] - joints[heads], axis=-1)[:, None]
    palmward = np.vstack([[0, 0, -1], np.cross(rig.frames[:, :, 0], along)])
    palmward[1] = [-0.4, -0.3, -0.85]  # The ball of the thumb belongs to the palm.
    marks[:, 0] = (normals * (weights @ palmward)).sum(1)
    digits = weights[:, 1:].reshape(-1, 5, 3).sum(-1)
    for digit, chain in enumerate(joints[1:].reshape(5, 4, 3)):
        own, axis = digits.argmax(1) == digit, along[3 * digit + 2]
        reach_m, stops_m = (vertices[own] - chain[0]) @ axis, (chain - chain[0]) @ axis
        marks[own, 2] = np.interp(reach_m, stops_m, [0, 1, 2, 3])
        from_nail = (reach_m - (stops_m[3] - NAIL_M / 2)) / (NAIL_M / 2)
        marks[own, 1] = (1 - np.hypot(from_nail, 1.9 * (1 + marks[own, 0]).clip(0) ** 0.5)).clip(-1)
    marks[digits.max(1) < 0.3, 1:3] = -1, 0
    x, y, _ = vertices.T
    marks[:, 3] = (-y / 0.019 - (x + 0.03) ** 2 / 0.004 + 0.01 * x / 0.02).clip(0.5, 4.4)
    return marks


@dataclass(frozen=True)
class Skin:
    """RGB from 0 to 255, under even light. A glove is a skin of one colour."""

    back: Float[np.ndarray, "3"]
    palm: Float[np.ndarray, "3"]
    nail: Float[np.ndarray, "3"]
    creases: float
    gloved: bool

    @classmethod
    def drawn(cls, random: np.random.Generator) -> "Skin":
        if random.random() < GLOVED_SHARE:
            colour = GLOVES[random.integers(len(GLOVES))] * random.normal(1, 0.12, 3)
            return cls(colour, colour * random.choice([1, 1, 0.5]), colour, 0.04, True)
        tone, stops = random.random(), np.linspace(0, 1, len(SKIN_TONES))
        back = np.array([np.interp(tone, stops, channel) for channel in SKIN_TONES.T]) * random.normal(1, 0.025, 3)
        palm = back + random.uniform(0.25, 0.65) * (PALM_TONE - back)
        polished = random.random() < 0.08
        nail = random.uniform(20, 240, 3) if polished else back + random.uniform(0.4, 0.9) * (NAIL_TONE - back) + 8
        return cls(back, palm, nail, random.uniform(0.08, 0.35), False)

    def colours(self, marks: Float[np.ndarray, "pixels 4"]) -> Float[np.ndarray, "pixels 3"]:
        facing, nail, along, across = marks.T
        palmar, on_digit = (2 * facing + 0.4).clip(0, 1), (along > 0.6) & (along < 2.4)
        from_joint = np.abs(along - along.round())
        folds = palmar * (1 - from_joint / 0.07).clip(0) + 0.5 * (1 - palmar) * (1 - from_joint / 0.25).clip(0)
        lines = (
            0.7 * (facing > 0.6) * (along < 0.2) * (across > 1.5) * (1 - np.abs(across - across.round()) / 0.07).clip(0)
        )
        colours = self.back + palmar[:, None] * (self.palm - self.back)
        colours *= 1 - self.creases * (on_digit * folds + lines)[:, None] * np.array([0.8, 1.1, 1.1])
        colours += (8 * nail).clip(0, 1)[:, None] * (self.nail - colours)
        return np.asarray(colours * (1 - self.creases * (1 - np.abs(nail) / 0.15).clip(0))[:, None])
