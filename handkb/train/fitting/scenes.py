"""What the palm network learns from: real scenes, with hands and other things pasted into them, at every scale."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import Float
from numpy.random import Generator

from handkb.imaging.album import Album
from handkb.imaging.crop import Crop, Image, silhouette
from handkb.imaging.photo import read_photo
from handkb.train.data import alterations
from handkb.train.data.backgrounds import Backgrounds, key_green_screen
from handkb.train.fitting.boxed import BARE_CLASS, ReadBoxes
from handkb.train.fitting.examples import LabelledPhotos

KEPT_HAND_PX, KEPT_THING_PX, KEPT_FOOT_PX, MAX_KEPT_PX = 128, 112, 224, 640
"""Photos are held in memory, so their largest hand's crop, or else their longer side, is made this small."""
SMALLEST_PX, GROUNDS, GROUND_PX = 28, 600, 192
GROUND = {"boxed": 0.3, "labelled": 0.27, "things": 0.18, "scenery": 0.25}
"""What a scene is built on."""
GLOVED, PAINTED, GREY, RECOLOURED, DARK, OVERLAPPING = 0.16, 0.16, 0.1, 0.05, 0.1, 0.35
CROP_PER_BOX = 1.3


@dataclass(frozen=True)
class SceneHand:
    points_px: Float[np.ndarray, "21 2"]
    """Its keypoints, or points all over its box."""
    exact: bool = True
    """Whether those are keypoints."""
    seen: np.ndarray = field(default_factory=lambda: np.ones(21))
    """How much shows of each point. All are 0 for a glove that may be empty."""

    @property
    def crop(self) -> Crop:
        return Crop.around(self.points_px) if self.exact else Crop.level(self.points_px, CROP_PER_BOX)


@dataclass(frozen=True)
class Scene:
    pixels: Image
    hands: list[SceneHand] = field(default_factory=list)
    outline: np.ndarray | None = None
    """From 0 to 255: what is left of it when it is cut out."""


def boxed_scene(read: ReadBoxes) -> Scene:
    image, hands = read_photo(read.photo.path).brightened, []
    size, grid = np.array(image.shape[1::-1]), np.mgrid[-0.5:0.5:3j, -0.5:0.5:7j].reshape(2, 21).T
    for kind, box, points in zip(read.photo.classes, read.photo.boxes, read.keypoints, strict=True):
        in_box = SceneHand(size * (box[:2] + grid * box[2:]), False, seen=np.full(21, float(kind == BARE_CLASS)))
        hands.append(SceneHand(size * points) if np.isfinite(points).all() else in_box)
    return Scene(image, hands)


def _smaller(scene: Scene, without_hands_px: int = 0) -> Scene:
    sizes, longer = [hand.crop.size_px for hand in scene.hands], max(scene.pixels.shape)
    scale = min(KEPT_HAND_PX / max(sizes) if sizes else without_hands_px / longer, MAX_KEPT_PX / longer, 1)
    size = np.maximum(np.round(np.multiply(scene.pixels.shape[1::-1], scale)), 1).astype(int)
    hands = [replace(hand, points_px=(hand.points_px + 0.5) * scale - 0.5) for hand in scene.hands]
    return Scene(cv2.resize(scene.pixels, size.tolist(), interpolation=cv2.INTER_AREA), hands)


class Scenes:
    """Draws square scenes. Each source of `boxed` and of `things` is drawn equally often, and feet as one of those."""

    def __init__(
        self,
        photos: LabelledPhotos,
        count: int,
        scenery: Backgrounds,
        boxed: Sequence[Sequence[ReadBoxes]],
        things: Sequence[Path],
        feet: Path | None,
    ) -> None:
        self._photos, self._count, self._boxed = photos, count, boxed
        self._albums = [(album := Album(path), album.names(), path == feet) for path in (*things, feet) if path]
        self._ground = cache(lambda number: scenery(np.random.default_rng(number), GROUND_PX))
        self._boxed_scene = cache(lambda source, number: _smaller(boxed_scene(boxed[source][number])))
        self._labelled, self._thing = cache(self._read_labelled), cache(self._read_thing)

    def __call__(self, random: Generator, size: int) -> Scene:
        kind = random.choice(list(GROUND), p=list(GROUND.values()))
        ground = self._ground(random.integers(GROUNDS))
        scene = Scene(cv2.resize(np.rot90(ground, int(random.integers(4))), (size, size)))
        if kind == "boxed" and self._boxed:
            source = int(random.integers(len(self._boxed)))
            scene = self._on(scene, self._boxed_scene(source, random.integers(len(self._boxed[source]))), random)
        elif kind == "labelled":
            scene = self._on(scene, self._hand(random), random)
        for _ in range(random.integers(1, 4) if kind == "things" else random.poisson(0.8) * (kind == "scenery")):
            scene = self._with_thing(scene, random)
        mean = (size / 128) ** 2 * {"boxed": 0.35, "labelled": 0.3, "things": 0.6, "scenery": 2.0}[kind]
        for _ in range(random.poisson(mean)):
            width_px = _log_uniform(random, SMALLEST_PX, 0.85 * min(size, 160))
            place = _anywhere(random, random.uniform(0.12, 0.88, 2) * size, width_px)
            if not any(_are_near(hand.crop, place) for hand in scene.hands):
                scene = pasted(scene, hand := self._hand(random), hand.hands[0].crop, place)
        if scene.hands and random.random() < OVERLAPPING:
            scene = self._with_overlap(scene, random)
        return replace(scene, pixels=_photographed(scene.pixels, random))

    def _on(self, ground: Scene, photo: Scene, random: Generator) -> Scene:
        """The whole photo, seen around one of its hands. Beyond its edge lies black, as when it is not square."""
        size, own = len(ground.pixels), photo.hands[random.integers(len(photo.hands))].crop
        fitting_px = own.size_px * size / max(photo.pixels.shape)
        width_px = np.clip(
            fitting_px * _log_uniform(random, 0.65, max(1.7, 0.5 * size / fitting_px)), SMALLEST_PX, 1.4 * size
        )
        turn = random.uniform(-np.pi, np.pi) if random.random() < 0.4 else random.normal(0, 0.1)
        centre_px = np.clip(random.normal(0.5, 0.16, 2), 0, 1) * size
        place = Crop(tuple(centre_px), width_px, turn, random.random() < 0.5)
        if random.random() < 0.4:
            ground, photo = Scene(np.zeros_like(ground.pixels)), replace(photo, outline=None)
        return pasted(ground, photo, replace(own, angle_rad=0), place)

    def _with_thing(self, scene: Scene, random: Generator) -> Scene:
        source, size = random.integers(len(self._albums)), len(scene.pixels)
        thing = self._thing(source, random.integers(len(self._albums[source][1])))
        if random.random() < 0.5:
            thing = replace(thing, outline=None)
        elif random.random() < PAINTED and thing.outline is not None:
            thing = replace(
                thing, pixels=alterations.patterned(thing.pixels, thing.outline / np.float32(255), 100, random)
            )
        width_px = min(_log_uniform(random, 0.35, 1.5) * size, 4 * max(thing.pixels.shape))
        place = _anywhere(random, random.uniform(0.25, 0.75, 2) * size, width_px)
        place = replace(place, angle_rad=0) if random.random() < 0.5 else place
        return pasted(scene, thing, Crop.whole(thing.pixels), place)

    def _with_overlap(self, scene: Scene, random: Generator) -> Scene:
        under = scene.hands[random.integers(len(scene.hands))].crop
        if (hand := next((h for h in (self._hand(random) for _ in range(3)) if h.outline is not None), None)) is None:
            return scene
        direction, distance = random.uniform(-np.pi, np.pi), random.uniform(0.2, 0.95)
        centre_px = under.to_photo(distance * np.array([np.cos(direction), np.sin(direction)]))
        place = _anywhere(random, centre_px, under.size_px * random.uniform(0.8, 1.25))
        return pasted(scene, hand, hand.hands[0].crop, place) if under.size_px > 1.5 * SMALLEST_PX else scene

    def _hand(self, random: Generator) -> Scene:
        scene, chance = self._labelled(random.integers(self._count)), random.random()
        pixels, hand = scene.pixels, scene.hands[0]
        if chance < GLOVED + PAINTED:
            share = None if scene.outline is None else scene.outline / np.float32(255)
            if chance < PAINTED:
                pixels = alterations.painted(pixels, hand.points_px, share, random)
            elif share is not None:
                share = share * silhouette(hand.points_px, pixels.shape, random.uniform(0.2, 0.6))
                pixels = alterations.gloved(pixels, share, random)
        return replace(
            scene, pixels=cv2.transform(pixels, np.diag(random.uniform(0.65, 1.05) * random.uniform(0.92, 1.05, 3)))
        )

    def _read_labelled(self, number: int) -> Scene:
        """A rendered hand, or one before a green screen, is cut out, mostly with its arm."""
        image, labels = self._photos(random := np.random.default_rng(number))
        scene = _smaller(Scene(image, [SceneHand(hand.keypoints_px) for hand in labels]))
        if (mask := self._photos.outline(np.random.default_rng(number))) is not None:
            return replace(scene, outline=cv2.resize(mask, scene.pixels.shape[1::-1], interpolation=cv2.INTER_AREA))
        if (share := alterations.hand_share(scene.pixels, points_px := scene.hands[0].points_px)) is None:
            return scene
        keyed, screen = key_green_screen(scene.pixels)
        if random.random() < 0.8:
            crop, arm = scene.hands[0].crop, np.zeros(share.shape, np.uint8)
            corners_px = crop.to_photo(np.array([[-0.5, 0.3], [0.5, 0.3], [1.6, 3], [-1.6, 3]]))
            cv2.fillConvexPoly(arm, corners_px.astype(np.int32), 1)
            share = (1 - screen) * cv2.blur((arm | silhouette(points_px, arm.shape, 0.3)).astype(np.float32), (5, 5))
        return Scene(keyed if random.random() < 0.85 else scene.pixels, scene.hands, (255 * share).astype(np.uint8))

    def _read_thing(self, source: int, number: int) -> Scene:
        """It is cut out too, so that a cut edge is no sign of a hand."""
        album, names, is_foot = self._albums[source]
        pixels = _smaller(Scene(album.read(names[number]).pixels), KEPT_FOOT_PX if is_foot else KEPT_THING_PX).pixels
        outline, (height, width) = (255 * alterations.skin_share(pixels)).astype(np.uint8), pixels.shape[:2]
        if not is_foot and number % 2:
            cv2.ellipse(
                outline := np.zeros_like(outline), ((width / 2, height / 2), (0.85 * width, height), 0), 255, -1
            )
        return Scene(pixels, outline=outline)


def pasted(scene: Scene, other: Scene, own: Crop, place: Crop) -> Scene:
    """`other` on top of `scene`, so that its crop `own` lands on `place`."""
    source, outline = other.pixels, other.outline
    if (shrinking := own.size_px / place.size_px) > 1.4:  # Bilinear sampling alone would alias.
        source = cv2.blur(source, (2 * int(shrinking / 2.4) + 1,) * 2)
    linear = place.axes @ own.axes.T / shrinking
    warp, size = np.column_stack([linear, place.centre_px - linear @ own.centre_px]), scene.pixels.shape[1::-1]
    outline = np.full(source.shape[:2], 255, np.uint8) if outline is None else outline
    share = cv2.warpAffine(outline, warp, size) * np.float32(1 / 255)
    pixels = cv2.warpAffine(source, warp, size, borderMode=cv2.BORDER_REPLICATE)
    hands = []
    for hand in scene.hands:
        x, y = np.clip(hand.points_px.round().astype(int), 0, np.subtract(size, 1)).T
        hands.append(replace(hand, seen=hand.seen * (1 - share[y, x])))
    for hand in other.hands:
        points_px = hand.points_px @ linear.T + warp[:, 2]
        inside = ((points_px > -0.5) & (points_px < np.subtract(size, 0.5))).all(1)
        if inside.any():
            hands.append(SceneHand(points_px, hand.exact, hand.seen * inside))
    return Scene(cv2.blendLinear(pixels, scene.pixels, share, 1 - share), hands)


def _photographed(image: Image, random: Generator) -> Image:
    """In any light, and at times grey, in false colours, dark, or soft."""
    image, chance = alterations.relit(image, random), random.random()
    if chance < GREY:
        image = alterations.grey(image)
    elif chance < GREY + RECOLOURED:
        image = image[..., random.permutation(3)]
    if random.random() < DARK:
        image = cv2.convertScaleAbs(image, alpha=random.uniform(0.25, 0.7))
    return cv2.GaussianBlur(image, (3, 3), random.uniform(0.4, 1)) if random.random() < 0.15 else image


def _anywhere(random: Generator, centre_px: np.ndarray, width_px: float) -> Crop:
    return Crop(tuple(centre_px), width_px, random.uniform(-np.pi, np.pi), random.random() < 0.5)


def _are_near(one: Crop, other: Crop) -> bool:
    return bool(np.linalg.norm(np.subtract(one.centre_px, other.centre_px)) < 0.4 * (one.size_px + other.size_px))


def _log_uniform(random: Generator, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))
