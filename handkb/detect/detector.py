"""Detecting hands: from a photo to an upright crop and a side for each.

The palm network proposes crops. The framer straightens each, and the landmark network reads it. A plain hand costs
those three passes.
"""

import logging
from dataclasses import replace

import numpy as np

from handkb.detect.detection import Detection, choose_side, log_odds, probability
from handkb.detect.proposals import Proposal, picture_of, proposals
from handkb.hand.skeleton import SIDES, Side
from handkb.imaging.crop import Crop, Image
from handkb.runtime.architecture import FRAMER_SIZE, FRAMER_ZOOM
from handkb.runtime.graphs import ImageNetwork, Session, as_planes, bound
from handkb.runtime.manifest import Part, read_manifest

MAX_HANDS = 32
"""In one photo. Of more, those that the palm network is surest of are kept."""
SIZES, QUICK_SIZE = (96, 192, 384, 640), 128
"""At which the palm network searches a photo, and a frame in which other hands are being followed."""
SMALL_PX, SIGN_OF_SMALL = 34, -0.5
"""A palm with these log odds whose crop is narrower than this in the searched picture calls for the next size."""
LARGE_PX = 128
"""A wider one was plain at the size before, or else is a part of a hand that is too large for this size."""
REGION_VIEWS = ((1.15, 96), (1.6, 192))
"""The zooms and sizes at which a region that is known to hold a hand is searched."""
MIN_PALM, SURE_PALM, MAX_DOUBTFUL = -1.0, 0.0, 2
"""Log odds. Of the palms between these two, only this many are read at each size."""
PALM_WEIGHT, EVIDENCE, MIN_PRESENCE = 2.0, 5.0, 0.5
"""A hand is found if the weighted log odds of its palm and those of its presence add up to `EVIDENCE`."""
MAYBE_CROWDED, OVERLAP = 0.2, 0.1
"""The probability of an overlapping hand at which it is looked for; the share of a hand under another that counts."""
SURE_SIDE = 4.0
"""Below these log odds of a side, the hand is read both ways."""
CONVINCING = 0.8
"""A reading of a known hand that is at least this good ends the search for a better one."""
REFRAMED_QUALITY = 0.8
"""A better framed reading replaces the first unless its quality falls below this share."""
_log = logging.getLogger(__name__)


class HandDetector:
    """`weights` are a checkpoint's; by default, `default`'s."""

    def __init__(self, weights: Part | None = None, threads: int | None = None) -> None:
        weights = weights or read_manifest("default").detector
        self._palms = Session(bound("palms", weights), threads)
        self._framer, self.landmarks = (ImageNetwork(bound(name, weights), threads) for name in ("framer", "heads"))

    def palms(self, image: Image, view: Crop, size: int, least: float = MIN_PALM) -> list[Proposal]:
        """The hands that the palm network sees in `view` at about this size, best first, down to these log odds."""
        picture = picture_of(image, view, size)
        return proposals(self._palms(as_planes(picture))[0], picture.shape, view, least)

    def straightened(self, image: Image, crop: Crop) -> tuple[Crop, float]:
        """The framer's upright crop, not mirrored, for the hand of a rough one; and its log odds of a right hand."""
        keypoints, odds = self._framer((rough := crop.moved(zoom=FRAMER_ZOOM)).cut(image, FRAMER_SIZE))
        upright = replace(Crop.around(rough.to_photo(keypoints)), tinted=crop.tinted)
        return upright, float(-odds if crop.mirrored else odds)

    def look(self, image: Image, crop: Crop) -> Detection:
        """One pass of the landmark network. Our heads answer in place of its own."""
        outputs = self.landmarks(crop.cut(image))
        presence, right, *doubts = probability(outputs[-1][1:5]).tolist()
        keypoints_px, world = crop.to_photo(outputs[0].reshape(21, 3)[:, :2] / 112 - 1), outputs[3].reshape(21, 3)
        world = world - world.mean(0)
        scale = np.linalg.norm(keypoints_px - keypoints_px.mean(0)) / (np.linalg.norm(world[:, :2]) + 1e-9)
        right, hidden = 1 - right if crop.mirrored else right, probability(outputs[-1][5:])
        return Detection(crop, keypoints_px, presence, right, outputs, scale * world[:, 2], hidden, *doubts)

    def find_all(self, image: Image, side: Side | None = None, thorough: bool = False) -> list[Detection]:
        """Every hand of a photo, best first. Unless `thorough`, a finer search needs a sign that it will find one."""
        whole, found = Crop.whole(image), list[Detection]()
        for size in SIZES:
            palms, is_first = self.palms(image, whole, size), size == SIZES[0]
            small = [palm for palm in palms if palm.crop.size_px * size < SMALL_PX * whole.size_px]
            is_last = size >= min(max(whole.size_px, SIZES[1]), SIZES[-1 if thorough else -2])
            widest_px = LARGE_PX * whole.size_px / size if size > SIZES[1] else np.inf
            read = [palm for palm in palms if palm.crop.size_px < widest_px and (is_last or palm not in small)]
            found = self._confirmed(image, read, side, found)
            is_plain = found and palms and palms[0].odds > SURE_PALM
            unsure = is_first and (not is_plain or any(seen.crowded > MAYBE_CROWDED for seen in found))
            if is_last or not (thorough or unsure or any(palm.odds > SIGN_OF_SMALL for palm in small)):
                break
        if len(found) == MAX_HANDS:
            _log.warning(f"at most {MAX_HANDS} hands are found in a photo, and this one may have more")
        return with_overlaps(sorted(found, key=lambda detection: -detection.presence))

    def find_more(self, image: Image, known: list[Detection], side: Side | None = None) -> list[Detection]:
        """One search for hands beside those that are being followed."""
        palms = self.palms(image, Crop.whole(image), QUICK_SIZE if known else SIZES[1])
        return self._confirmed(image, palms, side, known)[len(known) :]

    def find_at(self, image: Image, crop: Crop) -> Detection:
        """A hand of either side, whose rough crop is known."""
        return self._with_second_opinion(image, self._read(image, crop, None), None)

    def follow(self, image: Image, last: Detection, side: Side) -> Detection:
        """A hand of a known side, read where it was in the frame before."""
        return self._checked(image, self.look(image, last.upright(side)), side)

    def find_one(self, image: Image, region: Crop, side: Side | None = None) -> Detection:
        """The best reading of the one hand that `region` is known to hold. There is always one."""
        region, candidates = region.flipped() if side == "left" else region, []
        for zoom, size in REGION_VIEWS:
            palms = self.palms(image, region.moved(zoom=zoom), size)
            for palm in [p for p in palms if np.abs(region.from_photo(np.array(p.crop.centre_px))).max() < 1][:2]:
                candidates.append(detection := self._read(image, palm.crop, side))
                if detection.quality(side) >= CONVINCING:
                    return self._with_second_opinion(image, detection, side)
        turn = -np.pi / 2 if region.mirrored else np.pi / 2
        candidates += [self._read(image, region.moved(turn * n), side) for n in range(4)]
        return self._with_second_opinion(image, max(candidates, key=lambda each: each.quality(side)), side)

    def _confirmed(
        self, image: Image, palms: list[Proposal], side: Side | None, known: list[Detection]
    ) -> list[Detection]:
        """The `known` hands, and after them those of these palms that the landmark network bears out."""
        found, doubts = list(known), 0
        for palm in palms:
            if any(seen.fills(palm.crop) for seen in found):
                continue
            if len(found) >= MAX_HANDS or (doubts := doubts + (palm.odds < SURE_PALM)) > MAX_DOUBTFUL:
                break
            least = max(EVIDENCE - PALM_WEIGHT * palm.odds, log_odds(MIN_PRESENCE))
            detection = self._read(image, palm.crop, side)
            if log_odds(detection.presence) < least and palm.odds > SURE_PALM:  # It may be a glove.
                detection = self._read(image, replace(palm.crop, tinted=True), side)
            if log_odds(detection.presence) >= least and not any(map(detection.is_same_hand, found)):
                found.append(self._with_second_opinion(image, detection, side))
        return found

    def _read(self, image: Image, rough: Crop, side: Side | None) -> Detection:
        crop, right_odds = self.straightened(image, rough)
        seen = self.look(image, replace(crop, mirrored=choose_side(right_odds, side)[0] == "left"))
        return self._checked(image, seen, side) if seen.presence > 0.05 else seen

    def _checked(self, image: Image, detection: Detection, side: Side | None) -> Detection:
        """Read again if its crop was off."""
        if not detection.is_framed():
            again = self.look(image, detection.upright(side))
            detection = again if again.quality(side) >= REFRAMED_QUALITY * detection.quality(side) else detection
        return detection

    def _with_second_opinion(self, image: Image, detection: Detection, side: Side | None) -> Detection:
        """A side in doubt is read mirrored, and by the framer. That of a cut hand is read with the photo reflected."""
        if side is None and detection.right_odds * (-1 if detection.crop.mirrored else 1) < SURE_SIDE:
            detection = replace(detection, mirror=self.look(image, detection.crop.flipped()))
        crops = map(detection.upright, SIDES)
        if side is None and not detection.shows_wrist(image.shape):
            odds = [log_odds(self.look(image, replace(crop, reflected=True)).right) for crop in crops]
        elif detection.mirror is not None:
            odds = [self.straightened(image, crop)[1] for crop in crops]
        else:
            return detection
        return replace(detection, second_odds=float(np.mean(odds)))


def with_overlaps(hands: list[Detection]) -> list[Detection]:
    """Hands that lie on each other are crowded, whatever the heads made of each alone."""

    def crowded(hand: Detection) -> Detection:
        return replace(hand, crowded=1.0, mirror=hand.mirror and crowded(hand.mirror))

    overlapped = (any(one.share_under(other) > OVERLAP for other in hands if other is not one) for one in hands)
    return [crowded(hand) if is_overlapped else hand for hand, is_overlapped in zip(hands, overlapped, strict=True)]
