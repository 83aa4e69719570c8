"""What covers a rendered mesh: skin with a paler palm, nails, creases and ink; a glove; cloth, metal and plastic.

Colours are RGB from 0 to 255, under even light. Arrays of pixels have the channels first, which NumPy is faster at.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from handkb.train.rendering.atlas import HEIGHT, WIDTH, WRIST, Atlas

TONES = np.array([(232, 196, 180), (222, 176, 152), (204, 154, 122), (172, 122, 92), (128, 86, 64), (84, 58, 46)])
PALM_TONE, NAIL_TONE = np.array([228, 178, 160]), np.array([226, 176, 168])
GLOVES = np.array([(70, 130, 215), (235, 235, 230), (35, 35, 40), (225, 200, 60), (130, 100, 190), (120, 120, 120)])
METALS = np.array([(225, 185, 105), (205, 205, 210), (50, 50, 55)])
GLOVED_SHARE, HENNA_SHARE, TATTOO_SHARE, POLISH_SHARE = 0.08, 0.06, 0.05, 0.1
PEOPLE = 24
"""This many drawings of creases and veins are made, and each picture takes one."""
_ZEROS = np.array([[0], [128], [0], [128]], np.float32)
_ABSORBED = np.array([[0.75, 1.1, 1.15], [0.12, 0.75, 0.7], [1.1, 0.75, 0.45], [0.85, 1, 1.15]], np.float32).T
"""How much of red, green and blue is taken by a crease, by blood, by a vein, and by pigment."""


@dataclass(frozen=True)
class Paint:
    """A plain or patterned surface."""

    colour: Float[np.ndarray, "3"]
    pattern: float = 0.0
    """The share of a background picture in it."""
    gloss: float = 0.0

    @classmethod
    def drawn(cls, random: np.random.Generator, gloss: float) -> "Paint":
        colour = random.uniform(15, 235) + random.normal(0, random.choice([6, 45]), 3)
        return cls(colour.clip(8, 250), random.choice([0, 0.3, 0.9]), gloss * random.random())

    @classmethod
    def metal(cls, random: np.random.Generator) -> "Paint":
        return cls(METALS[random.integers(len(METALS))] * random.uniform(0.6, 1), 0, 2)


@dataclass(frozen=True)
class Skin:
    back: Float[np.ndarray, "3"]
    palm: Float[np.ndarray, "3"]
    nail: Float[np.ndarray, "3"]
    gloss: float
    anatomy: UInt8[np.ndarray, "height width 4"]
    strengths: Float[np.ndarray, "4"]
    """Of the four planes of `anatomy`."""
    mottling: Float[np.ndarray, "height width 2"]
    """Of blood and of pigment."""
    ink: UInt8[np.ndarray, "height width"] | None
    ink_colour: Float[np.ndarray, "3"]
    """The share of the light that ink lets through."""
    glove: Float[np.ndarray, "2 3"] | None
    """Its back and its palm."""
    cuff: float
    """The row of the atlas where the glove ends."""

    def at(self, marks: Float[np.ndarray, "4 pixels"]) -> tuple[Float[np.ndarray, "3 pixels"], np.ndarray, np.ndarray]:
        """The colour, the gloss, and the relief in metres, where the skin has these `Atlas.marks`."""
        column, row, facing, nail = marks
        column = column + np.float32(WIDTH) * (facing < 0)
        fade = (4 * np.abs(facing)).clip(max=1)  # The two sides of the atlas do not meet.
        creases, flush, veins, relief = sample(self.anatomy, column, row) - _ZEROS
        blood, pigment = sample(self.mottling, column, row)
        crease, blush, vein, height = self.strengths.astype(np.float32)[:, None] / 255 * fade
        rim = 0.12 * (1 - np.abs(nail) / 0.2).clip(0)
        amounts = np.stack([crease * creases + rim, blush * flush + blood, vein * veins, pigment])
        palmar = (1.8 * facing + 0.45).clip(0, 1)
        colours = _mix(self.back, self.palm, palmar * ((WRIST[1] + 12 - row) / 24).clip(0.35, 1))
        colours *= 1 - _ABSORBED @ amounts
        if self.ink is not None:
            colours *= _mix(np.ones(3), self.ink_colour, sample(self.ink, column, row)[0] / 255)
        on_nail = (7 * nail).clip(0, 1)
        colours += on_nail * (self.nail.astype(np.float32)[:, None] - colours)
        gloss, relief = self.gloss * (1 + 1.5 * on_nail + 8 * pigment), height * relief * 255 / 40_000
        if self.glove is not None:
            covered = row < self.cuff
            cloth = _mix(self.glove[0], self.glove[1], (5 * facing + 1).clip(0, 1))
            colours = np.where(covered, cloth * (1 - pigment), colours)
            relief = np.where(covered, 0.5 * relief + 0.012 * blood, relief)
        return colours, gloss, relief + 0.0015 * pigment


class Skins:
    """Draws the skin of one person after another."""

    def __init__(self, atlas: Atlas, random: np.random.Generator) -> None:
        self._atlas, self._anatomies = atlas, [atlas.anatomy(random) for _ in range(PEOPLE)]
        self._mottlings = [_mottling(random) for _ in range(PEOPLE)]

    def __call__(self, random: np.random.Generator) -> Skin:
        tone, stops = random.random() ** 1.25, np.linspace(0, 1, len(TONES))
        back = np.array([np.interp(tone, stops, channel) for channel in TONES.T]) * random.normal(1, 0.015, 3)
        palm, nail = (
            back + random.uniform(0.35, 0.75) * (PALM_TONE - back),
            back + random.uniform(0.3, 0.65) * (NAIL_TONE - back),
        )
        vivid = random.uniform(1, 1.6)
        back, palm, nail = (colour[0] * (colour / colour[0]) ** vivid for colour in (back, palm, nail))
        nail = random.uniform(20, 240, 3) if random.random() < POLISH_SHARE else nail * random.uniform(0.92, 1.1)
        kind, ink, ink_colour, glove = random.random(), None, np.ones(3), None
        if kind < HENNA_SHARE:
            ink, ink_colour = self._atlas.henna(random), np.array([0.66, 0.4, 0.28]) ** random.uniform(0.7, 3)
        elif kind < HENNA_SHARE + TATTOO_SHARE:
            ink, ink_colour = self._atlas.tattoo(random), np.array([0.3, 0.38, 0.45]) ** random.uniform(0.7, 1.8)
        elif kind < HENNA_SHARE + TATTOO_SHARE + GLOVED_SHARE:
            colours = (GLOVES[random.integers(len(GLOVES), size=2)] * random.normal(0.95, 0.1, (2, 3))).clip(0, 255)
            glove = colours[[0, int(random.random() < 0.25)]]
        anatomy, mottling = self._anatomies[random.integers(PEOPLE)], self._mottlings[random.integers(PEOPLE)]
        strengths = random.uniform([0.15, 0.1, 0, 0.3], [0.5, 0.5, 0.16, 1.2])
        gloss, cuff = random.uniform(0.03, 0.24), WRIST[1] + random.uniform(10, 90)
        return Skin(back, palm, nail, gloss, anatomy, strengths, mottling, ink, ink_colour, glove, cuff)


def sample(texture: np.ndarray, columns: np.ndarray, rows: np.ndarray) -> Float[np.ndarray, "channels n"]:
    """The texture between its texels, reflected beyond its edges."""
    maps = np.zeros((2, len(rows) // 256 + 1, 256), np.float32)  # OpenCV limits the length of a side.
    maps.reshape(2, -1)[:, : len(rows)] = columns, rows
    values = cv2.remap(texture, maps[0], maps[1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    return np.ascontiguousarray(values.reshape(maps[0].size, -1)[: len(rows)].T, np.float32)


def _mix(first: np.ndarray, second: np.ndarray, shares: np.ndarray) -> Float[np.ndarray, "3 pixels"]:
    return np.asarray(first.astype(np.float32)[:, None] + (second - first).astype(np.float32)[:, None] * shares)


def _mottling(random: np.random.Generator) -> Float[np.ndarray, "height width 2"]:
    """Noise with about as much power in each octave, as photos have."""
    field = np.zeros((HEIGHT, 2 * WIDTH, 2), np.float32)
    for texels, strengths in ((40, (0.04, 0.03)), (14, (0.035, 0.014)), (5, (0.03, 0.014)), (2, (0.015, 0.022))):
        noise = random.standard_normal((HEIGHT // texels, 2 * WIDTH // texels, 2), np.float32)
        noise *= strengths * random.uniform(0.3, 1.2, 2)
        field += cv2.resize(noise, field.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    return field
