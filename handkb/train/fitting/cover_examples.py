"""What the cover head learns from: the landmark network's readings of hands that are covered or lack a finger."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from handkb.imaging.crop import Crop, Image
from handkb.imaging.photo import brightened
from handkb.networks.detector import sampled
from handkb.runtime.downloads import LANDMARK
from handkb.runtime.graphs import ImageNetwork, as_planes
from handkb.train.data import alterations
from handkb.train.data.backgrounds import Backgrounds, replace_green_screen
from handkb.train.data.occlusion import Occluded
from handkb.train.data.views import random_occlusion
from handkb.train.fitting.examples import Example, LabelledPhotos

NEW_BACKGROUND, GLOVED, PAINTED, RELIT, GREY, TINTED = 0.75, 0.08, 0.08, 0.6, 0.06, 0.06
"""How often each change is made to a photo."""
SPOILS = {"nothing": 0.2, "a finger": 0.5, "two fingers": 0.05, "the edge": 0.07, "any occlusion": 0.18}
CROP_JITTER = (0.1, 0.07, 0.05, 0.05)
"""How far a detected hand's crop is from its own: in radians, in log width, and in x and y."""
MISSING, CLOSED = 0.35, 0.2
"""How often a finger that stands clear is taken away in their place; and how often it is, with its gap closed."""
COPIES, LOST = 2, 0.3
"""A reading whose keypoints miss by this share of the crop on average is of no hand."""


def dressed(image: Image, keypoints_px: np.ndarray, backgrounds: Backgrounds, random: np.random.Generator) -> Image:
    """A hand before a green screen gets a background, and at times a glove. Any hand may be painted."""
    share = alterations.hand_share(image, keypoints_px)
    if random.random() < PAINTED:
        image = alterations.painted(image, keypoints_px, share, random)
    if share is None:
        return image
    if image.shape[0] == image.shape[1] and random.random() < NEW_BACKGROUND:
        image = replace_green_screen(image, random, backgrounds)
    return alterations.gloved(image, share, random) if random.random() < GLOVED else image


def spoilt(image: Image, keypoints_px: np.ndarray, backgrounds: Backgrounds, random: np.random.Generator) -> Occluded:
    """In another light, and by one of `SPOILS`."""
    image = alterations.relit(image, random) if random.random() < RELIT else image
    picture = Occluded(image, keypoints_px, np.zeros(21, bool))
    match random.choice(list(SPOILS), p=list(SPOILS.values())):
        case "the edge":
            picture = alterations.cut_off(image, keypoints_px, random)
        case "any occlusion":
            picture = random_occlusion(random, int(random.integers(2**31))).apply(image, keypoints_px, "")
        case kind:
            for _ in range(list(SPOILS).index(kind)):
                covered = alterations.with_covered_finger(picture.pixels, keypoints_px, backgrounds, random)
                picture = covered._replace(hidden=covered.hidden | picture.hidden)
    return picture._replace(pixels=alterations.grey(picture.pixels)) if random.random() < GREY else picture


def read_crop(network: ImageNetwork, image: Image, crop: Crop) -> tuple[np.ndarray, Example]:
    """The landmark network's keypoints in the photo, and what the heads read of it."""
    pixels = crop.cut(image)
    points, presence, right, _, *layers = (output[None] for output in network(pixels))
    samples = sampled(*map(torch.from_numpy, (as_planes(pixels)[None], points, presence, right, *layers)))
    example = {name: values[0].half().numpy() for name, values in samples._asdict().items()}
    return crop.to_photo(points.reshape(21, 3)[:, :2] / 112 - 1), example


class CoverExamples:
    def __init__(self, photos: LabelledPhotos, backgrounds: Backgrounds) -> None:
        self._photos, self._backgrounds, self._network = photos, backgrounds, ImageNetwork(LANDMARK, 1)

    def __call__(self, number: int, random: np.random.Generator) -> Iterator[Example]:
        image, (hand, *_) = self._photos(random)
        image = dressed(image, hand.keypoints_px, self._backgrounds, random)
        for _ in range(COPIES):
            chance = random.random()
            changed = alterations.without_ray(image, hand.keypoints_px, random) if chance < CLOSED else None
            if changed and changed.hidden.any():
                pixels, points_px, hidden = changed
            elif chance < MISSING:
                pixels, points_px, hidden = alterations.without_finger(image, hand.keypoints_px, random)
            else:
                pixels, points_px, hidden = spoilt(image, hand.keypoints_px, self._backgrounds, random)
            hidden = hidden | np.isin(range(21), hand.hidden)
            turn, zoom, x, y = random.normal(0, CROP_JITTER)
            crop = Crop.around(points_px, hand.side == "left").moved(turn, np.exp(zoom), (x, y))
            crop = replace(crop, tinted=random.random() < TINTED)
            seen_px, example = read_crop(self._network, brightened(pixels), crop)
            if np.linalg.norm(seen_px - points_px, axis=-1).mean() < LOST * crop.size_px:
                yield example | {"truth": hidden.astype(np.float32)}
