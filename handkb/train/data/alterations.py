"""Changes that turn a labelled photo into the kinds that people take: gloved, grey, cut off, or with a second hand."""

import cv2
import numpy as np
from jaxtyping import Float

from handkb.imaging.crop import Crop, Image, silhouette
from handkb.train.data.backgrounds import MIN_GREEN_SHARE, Backgrounds, key_green_screen
from handkb.train.data.occlusion import Occluded

Keypoints = Float[np.ndarray, "21 2"]
GLOVES_RGB = np.array(
    [[235, 235, 230], [225, 220, 195], [40, 130, 235], [90, 170, 240], [120, 100, 210], [35, 35, 40], [235, 205, 30]]
)
CUT_SHARES, WRIST_SIDE = (0.15, 0.62), 0.7
"""How much of the hand's extent the edge cuts off, and how often it is the wrist's end, as when a hand enters."""


def grey(image: Image) -> Image:
    return cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)


def hand_share(image: Image, keypoints_px: Keypoints) -> Float[np.ndarray, "height width"] | None:
    """How much of each pixel is the hand. None unless the photo has a green screen."""
    if (screen := key_green_screen(image)[1]).mean() < MIN_GREEN_SHARE:
        return None
    near = silhouette(keypoints_px, image.shape, 0.2).astype(np.float32)
    return np.asarray((1 - screen) * cv2.blur(near, (3, 3)))


def gloved(image: Image, share: np.ndarray, random: np.random.Generator) -> Image:
    """The pixels of `hand_share` in one colour. They keep their shading, and lose their nails and creases."""
    shading = cv2.medianBlur(image[..., 0].copy(), 5).astype(np.float32)
    shading = (shading / (np.average(shading, weights=share + 1e-9) + 1)) ** random.uniform(0.5, 1.2)
    colour = random.choice(GLOVES_RGB) * random.uniform(0.6, 0.95) + random.normal(0, 12, 3)
    return cv2.blendLinear((shading[..., None] * colour).clip(0, 255).astype(np.uint8), image, share, 1 - share)


def cut_off(image: Image, keypoints_px: Keypoints, random: np.random.Generator) -> Occluded:
    """The picture ends across the hand."""
    towards_wrist = keypoints_px[0] - keypoints_px.mean(0) if random.random() < WRIST_SIDE else random.normal(size=2)
    axis = int(np.abs(towards_wrist).argmax())
    low, high, length = keypoints_px[:, axis].min(), keypoints_px[:, axis].max(), image.shape[1 - axis]
    lost, start, stop = random.uniform(*CUT_SHARES) * (high - low), 0, length
    if towards_wrist[axis] < 0:
        start = int(np.clip(low + lost, 0, length - 2))
    else:
        stop = int(np.clip(high - lost, 2, length))
    moved = keypoints_px - start * np.eye(2)[axis]
    hidden = (moved[:, axis] < 0) | (moved[:, axis] > stop - start - 1)
    return Occluded(image.take(range(start, stop), 1 - axis), moved, hidden)


def with_second_hand(
    image: Image, keypoints_px: Keypoints, other: Image, other_px: Keypoints, random: np.random.Generator
) -> tuple[Image, Keypoints, np.ndarray]:
    """The hand of a green-screen photo, pasted across this one: the picture, its keypoints there, and its share."""
    if (share := hand_share(other, other_px)) is None:
        share = silhouette(other_px, other.shape).astype(np.float32)
    own, its = Crop.around(keypoints_px), Crop.around(other_px)
    turn, zoom, distance = random.uniform(-np.pi, np.pi), random.uniform(0.85, 1.2), random.uniform(0.2, 0.8)
    direction = random.uniform(-np.pi, np.pi)
    place = own.moved(turn, zoom, (distance * np.cos(direction), distance * np.sin(direction)))
    place = place.flipped() if random.random() < 0.7 else place
    corners = np.eye(3, 2)
    warp = cv2.getAffineTransform(*(crop.to_photo(corners).astype(np.float32) for crop in (its, place)))
    pixels, share = (cv2.warpAffine(each, warp, image.shape[1::-1]) for each in (key_green_screen(other)[0], share))
    skin = silhouette(keypoints_px, image.shape, 0.04)
    gains = (np.add(cv2.mean(image, skin), 1) / np.add(cv2.mean(pixels, (share > 0.9).astype(np.uint8)), 1))[:3]
    pixels = cv2.transform(pixels, np.diag(gains.clip(0.5, 2) * random.uniform(0.85, 1.15)))
    return cv2.blendLinear(pixels, image, share, 1 - share), place.to_photo(its.from_photo(other_px)), share


def on_new_floor(image: Image, backgrounds: Backgrounds, random: np.random.Generator) -> Image:
    """A photo of a foot, with everything replaced that is less red than skin, such as the paper that it stands on."""
    red, green, _ = cv2.split(cv2.blur(image, (3, 3)).astype(np.float32))
    skin = (((red - green) / (red + 20) - 0.05) / 0.06).clip(0, 1)
    return cv2.blendLinear(image, cv2.resize(backgrounds(random, 256), image.shape[1::-1]), skin, 1 - skin)


def relit(image: Image, random: np.random.Generator) -> Image:
    """Under another exposure, white balance and saturation."""
    vivid, gains = random.uniform(0.6, 1.3), random.uniform(0.7, 1.4) * random.uniform(0.92, 1.08, 3)
    return cv2.transform(image, gains[:, None] * (vivid * np.eye(3) + (1 - vivid) / 3))
