"""Detecting hands: from a photo to an upright crop and a side for each.

The palm detector proposes crops. The framer straightens each, and the full landmark network reads it. A plain hand
costs those three passes. Every further look, the lite landmark network's too, is taken only where there is a doubt.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property

import numpy as np

from handkb.detect.detection import CROWDED, Detection, choose_side, log_odds, probability
from handkb.hand.skeleton import SIDES, Side
from handkb.imaging.crop import Crop, Image, silhouette, upright_angle
from handkb.imaging.photo import is_grey
from handkb.runtime.architecture import FRAMER_SIZE, FRAMER_ZOOM
from handkb.runtime.downloads import LANDMARK_LITE, PALM
from handkb.runtime.graphs import ImageNetwork, bound
from handkb.runtime.manifest import Part, read_manifest

PALM_SIZE, MAX_OVERLAP, HAND_PER_PALM = 192, 0.3, 2.6
FIRST_SIZE, QUICK_SIZE = 96, 128
"""The palm detector first sees the photo this wide, which takes under a third of the time of its own size."""
MIN_PALM_SCORE, SURE_PALM, MAX_DOUBTFUL = 0.1, 0.5, 2
"""A proposal that is not sure is dropped if it lies on a hand that has been found, or is not among the best."""
PLAIN_PALM, PLAIN_PRESENCE = 0.5, 0.99
"""A hand with this palm score, and this presence in the framer's crop, needs no second opinion."""
PALM_WEIGHT, LITE_WEIGHT, FULL_WEIGHT = 0.3, 0.7, 0.35
MIN_GLANCE = 0.005
MIN_PRESENCE = 0.5
FIRST_EVIDENCE, LATER_EVIDENCE, SURE_EVIDENCE = 2.0, 2.6, 3.5
"""What a proposal needs. Later views need more, since each is another chance to be wrong."""
GREY_EVIDENCE, PROMISING_EVIDENCE = 0.0, -4.0
"""What it needs in a grey photo, where all three networks are less sure; and to earn a photo the long search."""
SURE_SIDE = 4.0
"""Below these log odds of a side, the hand is read both ways."""
VOTING_VIEWS = ((0.5, 1.2), (-0.5, 0.85))
"""Turns and widths."""
CUT_VIEWS, CUT_WEIGHT = ((0.0, 1.0), (0.0, 0.8)), 3
"""For a hand that the edge cuts. Crops that reflect the photo there tell its side far better than the plain one."""
CONVINCING = 0.8
"""A reading of a known hand that is at least this good ends the search for a better one."""
REFRAMED_QUALITY = 0.8
"""A better framed reading replaces the first unless its quality falls below this share."""
SECOND_VIEWS = (
    (0.0, 1.5, True, QUICK_SIZE),
    (np.pi, 1.7, False, PALM_SIZE),
    (np.pi / 2, 1.1, True, QUICK_SIZE),
    (-np.pi / 2, 1.0, False, QUICK_SIZE),
    (0.0, 2.4, False, PALM_SIZE),
    (-2.4, 1.7, True, QUICK_SIZE),
    (np.pi / 4, 1.25, False, PALM_SIZE),
    (-1.2, 0.75, True, QUICK_SIZE),
    (2.3, 0.75, False, QUICK_SIZE),
)
"""Turns, widths, tints and sizes for a photo that showed no hand at first. The wide ones give a tight crop a margin,
the tinted ones find gloves, and the others a grey hand that the tint had blended into its background."""
REGION_VIEWS = ((1.0, False, QUICK_SIZE), (1.8, False, PALM_SIZE), (1.5, True, QUICK_SIZE))
"""Widths, tints and sizes for a region that is known to hold a hand."""
MAYBE_CROWDED, BESIDE_ZOOM, OVERLAP = 0.2, 1.8, 0.1
"""When to look for a second hand beside the first, how widely, and what share of a hand counts as overlapped."""
MIN_TILED_PX = 600
LARGE_HAND = 0.35
"""If every hand's crop is at least this share of the photo, the quick look was enough."""
SMALL_HAND = 0.15
"""If every hand's crop is below this share of the photo, smaller ones may have been missed."""


class HandDetector:
    """`weights` are a checkpoint's; by default, `default`'s."""

    def __init__(self, weights: Part | None = None, threads: int | None = None) -> None:
        weights, self._threads = weights or read_manifest("default").detector, threads
        self._palms, self._framer = ImageNetwork(PALM, threads), ImageNetwork(bound("framer", weights), threads)
        self.landmarks = ImageNetwork(bound("heads", weights), threads)

    @cached_property
    def _lite(self) -> ImageNetwork:
        return ImageNetwork(LANDMARK_LITE, self._threads)

    def palms(self, image: Image, view: Crop, min_score: float, size: int = PALM_SIZE) -> list[tuple[Crop, float]]:
        """A rough upright crop and a score for each palm in `view`, best first. Overlapping boxes are averaged."""
        offsets, logits = self._palms(view.cut(image, size, replicate=False))
        kept = np.flatnonzero((scores := probability(logits[:, 0])) >= min_score)
        scores = scores[kept := kept[np.argsort(-scores[kept])]]
        # Each box is a centre, a size, and seven points: the wrist, four knuckles and two of the thumb.
        boxes = offsets[kept].reshape(-1, 9, 2) / (size / 2)
        points, sizes, palms = boxes + _anchors(size)[kept, None], boxes[:, 1].max(-1).clip(1e-3), []
        while len(scores):
            low, high = points[:, 0] - sizes[:, None] / 2, points[:, 0] + sizes[:, None] / 2
            shared = (np.minimum(high, high[0]) - np.maximum(low, low[0])).clip(0).prod(-1)
            same = shared / (sizes[0] ** 2 + sizes**2 - shared) > MAX_OVERLAP
            weights = same * scores / scores[same].sum()
            centre, _, wrist, _, knuckle, *_ = view.to_photo(np.tensordot(weights, points, 1))
            size_px, angle = float(weights @ sizes) * view.size_px / 2, upright_angle(wrist, knuckle)
            palm = Crop((centre[0], centre[1]), size_px, angle, tinted=view.tinted)
            palms.append((palm.moved(zoom=HAND_PER_PALM, shift=(0, -1)), float(scores[0])))
            points, sizes, scores = points[~same], sizes[~same], scores[~same]
        return palms

    def look(self, image: Image, crop: Crop, lite: bool = False) -> Detection:
        """One pass of a landmark network. The full one's heads answer in place of its own."""
        outputs = (self._lite if lite else self.landmarks)(crop.cut(image))
        presence, right, *doubts = (x.item() for x in outputs[1:3]) if lite else probability(outputs[-1][1:5]).tolist()
        keypoints_px, world = crop.to_photo(outputs[0].reshape(21, 3)[:, :2] / 112 - 1), outputs[3].reshape(21, 3)
        world = world - world.mean(0)
        scale = np.linalg.norm(keypoints_px - keypoints_px.mean(0)) / (np.linalg.norm(world[:, :2]) + 1e-9)
        right, hidden = 1 - right if crop.mirrored else right, np.zeros(21) if lite else probability(outputs[-1][5:])
        return Detection(crop, keypoints_px, presence, right, outputs, scale * world[:, 2], hidden, *doubts)

    def find_all(self, image: Image, side: Side | None = None, thorough: bool = False) -> list[Detection]:
        """Every hand of a photo, best first. Unless `thorough`, the search ends early if nothing looks like a hand."""
        whole = _for_grey(image, Crop.whole(image))
        first, later = (GREY_EVIDENCE,) * 2 if whole.tinted else (FIRST_EVIDENCE, LATER_EVIDENCE)
        refused: list[float] = []
        found = self._search(image, whole, side, [], first, FIRST_SIZE, refused=refused)
        if not found or any(s.crop.size_px < LARGE_HAND * whole.size_px or s.crowded > MAYBE_CROWDED for s in found):
            found = self._search(image, whole, side, found, first, refused=refused)
        for turn, zoom, tinted, size in () if found else SECOND_VIEWS:
            view = replace(whole.moved(turn, zoom), tinted=tinted)
            if found := self._search(image, view, side, [], later, size, refused=refused):
                break
            if not (thorough or whole.tinted or max(refused, default=-np.inf) > PROMISING_EVIDENCE):
                return []
        if whole.size_px >= MIN_TILED_PX and all(s.crop.size_px < SMALL_HAND * whole.size_px for s in found):
            for tile in tiles(image):
                found = self._search(image, replace(tile, tinted=whole.tinted), side, found, LATER_EVIDENCE)
        if len(found) == 1 and found[0].crowded > MAYBE_CROWDED:
            found = self._search_beside(image, found[0], side)
        return with_overlaps(sorted(found, key=lambda detection: -detection.presence))

    def find_more(self, image: Image, known: list[Detection], side: Side | None = None) -> list[Detection]:
        """One look for hands beside those that are being followed."""
        if len(known) == 1 and known[0].crowded > CROWDED:
            return self._search_beside(image, known[0], side)[1:]
        whole = _for_grey(image, replace(Crop.whole(image), tinted=any(seen.crop.tinted for seen in known)))
        needed = LATER_EVIDENCE if known else FIRST_EVIDENCE
        return self._search(image, whole, side, known, needed, QUICK_SIZE if known else PALM_SIZE, np.inf)[len(known) :]

    def find_at(self, image: Image, crop: Crop) -> Detection:
        """A hand of either side, whose upright crop is known."""
        return self._settle(image, self.look(image, _for_grey(image, crop), lite=True), None)

    def follow(self, image: Image, last: Detection, side: Side) -> Detection:
        """A hand of a known side, read where it was in the frame before."""
        return self._settle(image, last, side)

    def find_one(self, image: Image, region: Crop, side: Side | None = None) -> Detection:
        """The best reading of the one hand that `region` is known to hold. There is always one."""
        region, candidates = _for_grey(image, region.flipped() if side == "left" else region), []
        for zoom, tinted, size in REGION_VIEWS:
            view = replace(region.moved(zoom=zoom), tinted=tinted or region.tinted)
            for crop, _ in self.palms(image, view, MIN_PALM_SCORE, size)[:2]:
                glance = self.look(image, crop.flipped() if region.mirrored else crop, lite=True)
                detection = self._settle(image, glance, side)
                if np.abs(region.from_photo(detection.keypoints_px.mean(0))).max() < 1:
                    candidates.append(detection)
                    if detection.quality(side) >= CONVINCING and glance.presence >= MIN_PRESENCE:
                        return self._with_votes(image, detection, side)
        turn = -np.pi / 2 if region.mirrored else np.pi / 2
        sweep = [self.look(image, region.moved(turn * n, zoom)) for zoom in (0.7, 1.2) for n in range(4)]
        sweep.sort(key=lambda detection: -detection.quality(side))
        candidates += [self._settle(image, detection, side) for detection in sweep[:2]]
        return self._with_votes(image, max(candidates, key=lambda detection: detection.quality(side)), side)

    def _search(
        self,
        image: Image,
        view: Crop,
        side: Side | None,
        known: list[Detection],
        needed: float,
        size: int = PALM_SIZE,
        sure: float = SURE_PALM,
        refused: list[float] | None = None,
    ) -> list[Detection]:
        """`known`, and the other hands that the palm detector sees through `view`.

        Only a `sure` proposal may lie on another hand. The evidence of those that fall short is added to `refused`.
        """
        found = list(known)
        for rank, (crop, score) in enumerate(self.palms(image, view, MIN_PALM_SCORE, size)):
            covered = any(seen.covers(crop.centre_px) for seen in found)
            if score < sure and (rank >= MAX_DOUBTFUL + len(known) or covered):
                continue
            likely = score >= PLAIN_PALM and needed <= FIRST_EVIDENCE and not covered
            if likely and (plain := self._plain(image, crop, side)):
                if not any(map(plain.is_same_hand, found)):
                    found.append(self._with_votes(image, plain, side))
                continue
            if (glance := self.look(image, crop, lite=True)).presence < MIN_GLANCE:
                continue
            detection = self._settle(image, glance, side)
            if any(map(detection.is_same_hand, found)):
                continue
            evidence = self._evidence(image, score, glance, detection)
            if evidence >= needed and detection.presence >= MIN_PRESENCE:
                found.append(self._with_votes(image, detection, side))
            elif refused is not None:
                refused.append(evidence)
        return found

    def _plain(self, image: Image, palm: Crop, side: Side | None) -> Detection | None:
        """The hand of this palm, if the full network is sure of it in the crop that the framer gives."""
        if palm.tinted:
            return None
        keypoints, right_odds = self._framer((rough := palm.moved(zoom=FRAMER_ZOOM)).cut(image, FRAMER_SIZE))
        detection = self.look(
            image, Crop.around(rough.to_photo(keypoints), choose_side(float(right_odds), side)[0] == "left")
        )
        return self._checked(image, detection, side) if detection.presence >= PLAIN_PRESENCE else None

    def _evidence(self, image: Image, palm_score: float, glance: Detection, detection: Detection) -> float:
        """The three networks' log odds of a hand, weighed. In doubt, the lite one also sees the straightened crop."""
        full = np.mean([log_odds(look.presence) for look in (detection, detection.mirror) if look is not None])
        others, lite = float(PALM_WEIGHT * log_odds(palm_score) + FULL_WEIGHT * full), log_odds(glance.presence)
        if others + LITE_WEIGHT * lite < SURE_EVIDENCE and detection.presence >= MIN_PRESENCE:
            lite = (lite + 3 * log_odds(self.look(image, detection.upright(), lite=True).presence)) / 4
        return others + LITE_WEIGHT * lite

    def _with_votes(self, image: Image, detection: Detection, side: Side | None) -> Detection:
        """A wrong side often comes of a wrong crop, so a doubtful one is put to other crops, both ways round."""
        if side is None and detection.is_cut_off(image):
            crops, moves, weight = [replace(detection.upright(s), reflected=True) for s in SIDES], CUT_VIEWS, CUT_WEIGHT
        elif side is None and abs(detection.right_odds) < SURE_SIDE:
            crops, moves, weight = list(map(detection.upright, SIDES)), VOTING_VIEWS, 1
        else:
            return detection
        votes = tuple(log_odds(self.look(image, crop.moved(*move)).right) for crop in crops for move in moves)
        return replace(detection, votes=weight * votes)

    def _search_beside(self, image: Image, first: Detection, side: Side | None) -> list[Detection]:
        """The detector merges two palms that overlap, so it is shown the photo with the first hand painted out."""
        around, rest = first.crop.moved(zoom=BESIDE_ZOOM), image.copy()
        rest[silhouette(first.keypoints_px, image.shape) > 0] = np.median(around.cut(image, 16), (0, 1))
        for crop, score in self.palms(rest, around, MIN_PALM_SCORE, QUICK_SIZE)[:MAX_DOUBTFUL]:
            second = self._settle(image, glance := self.look(rest, crop, lite=True), side)
            if not second.is_same_hand(first) and self._evidence(image, score, glance, second) >= FIRST_EVIDENCE:
                return [first, self._with_votes(image, second, side)]
        return [first]

    def _settle(self, image: Image, first: Detection, side: Side | None) -> Detection:
        """A reading through the crop that `first` implies. It can be read as its own side, or as `side`."""
        return self._checked(image, self.look(image, first.upright(side)), side)

    def _checked(self, image: Image, detection: Detection, side: Side | None) -> Detection:
        """Read again if its crop was off, and mirrored too if its side is in doubt."""
        if not detection.is_framed():
            again = self.look(image, detection.upright(side))
            detection = again if again.quality(side) >= REFRAMED_QUALITY * detection.quality(side) else detection
        if side is None and detection.right_odds * (-1 if detection.crop.mirrored else 1) < SURE_SIDE:
            return replace(detection, mirror=self.look(image, detection.crop.flipped()))
        return detection


def with_overlaps(hands: list[Detection]) -> list[Detection]:
    """Hands that lie on each other are crowded, whatever the heads made of each alone."""

    def crowded(hand: Detection) -> Detection:
        return replace(hand, crowded=1.0, mirror=hand.mirror and crowded(hand.mirror))

    overlapped = (any(one.share_under(other) > OVERLAP for other in hands if other is not one) for one in hands)
    return [crowded(hand) if is_overlapped else hand for hand, is_overlapped in zip(hands, overlapped, strict=True)]


@cache
def _anchors(size: int) -> np.ndarray:
    layers = []
    for cells, repeats in ((size // 8, 2), (size // 16, 6)):
        steps = (np.arange(cells) + 0.5) / cells * 2 - 1
        layers.append(np.stack(np.meshgrid(steps, steps), -1).reshape(-1, 2).repeat(repeats, 0))
    return np.concatenate(layers)


def _for_grey(image: Image, view: Crop) -> Crop:
    return replace(view, tinted=True) if is_grey(image) else view


def tiles(image: Image) -> Iterator[Crop]:
    """Squares a third as wide as the photo, which overlap by a third of themselves or more."""
    extent = np.array(image.shape[1::-1])
    size = extent.max() / 3
    counts = np.ceil((extent - size).clip(0) / (size * 2 / 3) - 1e-9).astype(int) + 1
    xs, ys = (np.linspace(min(size, e) / 2, e - min(size, e) / 2, n) for e, n in zip(extent, counts, strict=True))
    return (Crop((float(x), float(y)), float(size)) for y in ys for x in xs)
