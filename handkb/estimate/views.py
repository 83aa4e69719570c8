"""Which hands of several views are one hand, whether those views agree, and the one posterior that each hand gets."""

import os
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from handkb.detect.detection import Detection, choose_side
from handkb.estimate.finish import DIGITS, LENGTHS_M
from handkb.estimate.fusion import chi2, fuse, ray_gap, turn_miss_deg
from handkb.estimate.hand import View
from handkb.estimate.posterior import Posterior, photo_camera
from handkb.hand.camera import Camera, CameraLike, as_camera
from handkb.hand.camera_rig import relative_transforms
from handkb.hand.skeleton import Side, bone_length_m
from handkb.imaging.photo import Photo
from handkb.runtime.calibration import Calibration
from handkb.support.errors import InputError

if TYPE_CHECKING:
    from handkb.estimate.estimator import HandEstimator

Group = dict[int, Posterior]
"""One hand's posteriors, by the number of their view, from 0."""
SWAPPED_SHARE, UNUSUAL = 0.5, 1.25
"""Two views are swapped if they miss the rig's turn by this many times the usual, and the other order leaves under
this share of that."""
RECENT = 15


class RigError(InputError):
    """A rig of cameras does not agree with the pictures."""


def view_names(sources: Sequence[object]) -> list[str]:
    files = [f" ({Path(each).name})" if isinstance(each, str | os.PathLike) else "" for each in sources]
    return [f"view {number}{file}" for number, file in enumerate(files, 1)]


class Fuser:
    """Fuses the hands of one instant after another. Results are in the first view's camera frame.

    `names` are what messages call the views. With `any_unit`, the poses of the cameras need not be in metres, because
    a measured length will give the size.
    """

    def __init__(
        self,
        names: Sequence[str],
        calibration: Calibration,
        cameras: Sequence[CameraLike | None] | None = None,
        T_camera_world: Sequence[ArrayLike] | None = None,
        any_unit: bool = False,
    ) -> None:
        if len(names) < 2:
            raise InputError(f"fusing needs at least two views, not {len(names)}")
        for what, given in (("cameras", cameras), ("poses", T_camera_world)):
            if given is not None and (isinstance(given, Camera) or len(given) != len(names)):
                count = 1 if isinstance(given, Camera) else len(given)
                raise InputError(f"{len(names)} views need {len(names)} {what}, one for each, not {count}")
        self.cameras = [as_camera(camera) for camera in ([None] * len(names) if cameras is None else cameras)]
        if T_camera_world is not None and None in self.cameras:
            raise InputError("T_camera_world needs cameras too: one Camera for each view")
        self.names, self._calibration, self._any_unit = names, calibration, any_unit
        self._rig = None if T_camera_world is None else relative_transforms(T_camera_world)
        self._known = dict(enumerate(self._rig or [np.eye(4)]))
        """Each view's T_view_camera. Without a rig, it is as the last fused hand gave it."""
        self.scales: deque[float] = deque(maxlen=RECENT)
        """Those of the last hands that the rig sized. Their median sizes, and so places, a hand that one view shows."""

    def of_photos(
        self, estimator: "HandEstimator", photos: Sequence[Photo], cropped: bool, side: Side | None
    ) -> list[Posterior]:
        """A view whose side is in doubt, or that a rig ties to a hand of the other side, is read again as that side."""
        sources: dict[int, Detection] = {}

        def read(number: int, found: list[Detection]) -> list[Posterior]:
            try:
                (hands,) = estimator.posteriors([(photos[number], found, self.cameras[number])])
            except InputError as error:
                raise InputError(f"{self.names[number]}: {error}") from error
            sources.update(zip(map(id, hands), found, strict=True))
            return hands

        views = [read(number, estimator.locate(photo, cropped, side)) for number, photo in enumerate(photos)]
        for group in self.match(views, any_side=True):
            voted, _ = choose_side(sum(sources[id(hand)].right_odds for hand in group.values()))
            for number, hand in group.items() if len({hand.side for hand in group.values()}) > 1 else ():
                if hand.side != voted:
                    found = estimator.detector.follow(photos[number].brightened, sources[id(hand)], voted)
                    (again,) = read(number, [estimator.framed(photos[number], found, voted)])
                    if any(self._is_one(*pair, number, again) for pair in group.items() if pair[1].side == voted):
                        views[number] = [again if each is hand else each for each in views[number]]
        self.check_rig(groups := self.match(views))
        camera = views[0][0].camera if views[0] else photo_camera(photos[0], self.cameras[0])
        fused = [posterior for posterior in self.fuse(groups, camera) if posterior]
        if groups and not fused:
            cause = "another pose than the others" if views[0] else "no hand"
            raise InputError(
                f"{self.names[0]} shows {cause}, so nothing can be placed in its frame; put another view first"
            )
        return fused

    def match(self, views: Sequence[Sequence[Posterior]], any_side: bool = False) -> list[Group]:
        """Each hand joins the group that it is most like. With `any_side`, a side may have been misread."""
        groups: list[Group] = []
        for number, hands in enumerate(views):
            pairs = [(n, m) for n in range(len(groups)) for m in range(len(hands))]
            costs = {
                (n, m): min(self._cost(*pair, number, hands[m], any_side) for pair in groups[n].items())
                for n, m in pairs
            }
            free = dict(enumerate(hands))
            for n, m in sorted(pairs, key=costs.__getitem__):
                if np.isfinite(costs[n, m]) and number not in groups[n] and m in free:
                    groups[n][number] = free.pop(m)
            groups += [{number: hand} for hand in free.values()]
        return groups

    def _cost(self, n: int, one: Posterior, m: int, other: Posterior, any_side: bool) -> float:
        if one.side != other.side and not (any_side and (self._rig or one.side_in_doubt or other.side_in_doubt)):
            return np.inf
        if self._rig is None:
            return chi2(one, other)[0] if one.side == other.side else 1e6
        if one.side == other.side and self._contradiction(n, one, m, other):
            return np.inf
        gap = ray_gap([one, other], [self._rig[n], self._rig[m]])
        return gap + (one.side != other.side) if gap <= self._calibration.most_gap else np.inf

    def _is_one(self, n: int, one: Posterior, m: int, other: Posterior) -> bool:
        """Whether a hand that was read again as the other side now is the one that another view shows."""
        turned = self._rig and self._turn_misses_deg(n, one, m, other)[0] > self._calibration.usual_turn_deg
        return not turned and chi2(one, other)[0] <= self._calibration.most_chi2

    def _contradiction(self, n: int, one: Posterior, m: int, other: Posterior) -> str:
        """How two views of one hand contradict the rig, if they do: by the hand's own turn, or by their rays."""
        assert self._rig is not None
        gap, names = ray_gap([one, other], [self._rig[n], self._rig[m]]), f"{self.names[n]} and {self.names[m]}"
        if chi2(one, other)[0] > self._calibration.most_chi2:  # The turn between two poses means nothing.
            return "" if gap <= self._calibration.most_gap else f"{names} cannot be one pose, nor do their rays meet"
        miss_deg, swapped_deg = self._turn_misses_deg(n, one, m, other)
        if miss_deg > max(UNUSUAL * self._calibration.usual_turn_deg, swapped_deg / SWAPPED_SHARE):
            how = "the hand turns between them the other way than the rig's cameras do"
            return f"{names} seem to be in the wrong order: {how}"
        if gap > self._calibration.most_gap:
            how = f"miss each other by {2 * gap:.0%} of its length" if gap < np.inf else "meet at no possible depth"
            return f"the rig contradicts the pictures: the rays to the hand from {names} {how}"
        return ""

    def _turn_misses_deg(self, n: int, one: Posterior, m: int, other: Posterior) -> list[float]:
        """By the rig, and by the rig with these two cameras swapped."""
        assert self._rig is not None
        between = self._rig[m] @ np.linalg.inv(self._rig[n])
        return [turn_miss_deg(one, other, each) for each in (between, np.linalg.inv(between))]

    def _misgiving(self, group: Group) -> str:
        """What keeps views that were fused from being "reliable". Of many, the typical pair counts."""
        pairs = [(*one, *other) for one, other in combinations(group.items(), 2)]
        if self._rig is not None:
            miss_deg, swapped_deg = np.median([self._turn_misses_deg(*pair) for pair in pairs], 0)
            if miss_deg > min(self._calibration.usual_turn_deg, swapped_deg + self._calibration.usual_turn_deg / 4):
                return f"the hand's own turn between the views is {miss_deg:.0f}° off the rig's; check their order"
        scores, apart_mm = zip(*(chi2(one, other) for _, one, _, other in pairs), strict=True)
        if np.median(scores) > self._calibration.usual_chi2:
            return f"the views agree only roughly: {_worst_tip(apart_mm[np.argmax(scores)])}"
        return ""

    def check_rig(self, groups: Sequence[Group]) -> None:
        """Raise if several views show a hand of one side, and by the rig no two of them show the same one."""
        if self._rig is None or any(len(group) > 1 for group in groups):
            return
        for (n, one), (m, other) in combinations((pair for group in groups for pair in group.items()), 2):
            if n != m and one.side == other.side:
                raise RigError(
                    f"{self._contradiction(n, one, m, other)}; check the order of the views, that they show one "
                    "moment, that the cameras have not moved, and that the poses are from the world into each camera"
                )

    def fuse(self, groups: Sequence[Group], camera: Camera) -> list[Posterior | None]:
        """`camera` is the first view's. None stands for a hand that nothing relates to that camera."""
        fused = {n: self._fused(groups[n], groups) for n in sorted(range(len(groups)), key=lambda n: -len(groups[n]))}
        return [(each := fused[n]) and replace(each, camera=camera) for n in range(len(groups))]

    def _fused(self, group: Group, groups: Sequence[Group]) -> Posterior | None:
        agreeing, doubt = self._agreeing(group)
        (first, *_), views = agreeing, list(agreeing.values())
        if len(views) > 1 and self._rig is not None:
            posterior = fuse(views, [self._rig[n] for n in agreeing], self._calibration)
            self.scales.append(self._checked_scale(posterior))
        elif first in self._known and (self.scales or not self._any_unit or not first):
            posterior, start = fuse(views, None, self._calibration) if views[1:] else views[0], self._known[first]
            self._known |= {
                n: view.T_view_camera @ start for n, view in zip(agreeing, posterior.views, strict=False) if view
            }
            posterior = posterior.resized(float(np.median(self.scales))) if self.scales else posterior
            posterior = posterior.transformed(np.linalg.inv(start))
        else:
            return None
        doubt = doubt or (self._misgiving(agreeing) if views[1:] else "")
        used = tuple(
            View(agreeing[n].camera, self._known[n]) if n in agreeing else None for n in range(len(self.names))
        )
        absent = [self._absence(n, views[0], groups) for n in range(len(self.names)) if n not in group]
        reason = "; ".join(filter(None, [doubt, *absent]))
        if len(views) == 1:
            reason = f"{reason}, so nothing was fused: this is the hand of {self.names[first]} alone"
            return replace(
                posterior, views=used, verdict="unlike the training data" if doubt else "uncertain", reason=reason
            )
        return replace(posterior, views=used, verdict="uncertain" if doubt else "reliable", reason=reason)

    def _absence(self, number: int, hand: Posterior, groups: Sequence[Group]) -> str:
        others = [group[number] for group in groups if set(group) == {number}]
        if not others:
            return f"it was not found in {self.names[number]}"
        if all(other.side != hand.side for other in others):
            return f"{self.names[number]} shows a {others[0].side} hand, and this is a {hand.side} one"
        return f"the {hand.side} hand of {self.names[number]} is not where the rig puts this one"

    def _agreeing(self, group: Group) -> tuple[Group, str]:
        """Without the views that disagree with most others, and what to say of those."""
        pairs = {pair: chi2(*map(group.__getitem__, pair)) for pair in combinations(group, 2)}
        kept, odd = dict(group), []
        while len(kept) > 1:
            medians = {n: np.median([pairs[min(n, m), max(n, m)][0] for m in kept if m != n]) for n in reversed(kept)}
            if medians[worst := max(medians, key=medians.__getitem__)] <= self._calibration.most_chi2:
                break
            odd.append(worst)
            del kept[worst]
        if not odd:
            return group, ""
        how = _worst_tip(max(pairs.values(), key=lambda pair: pair[0])[1])
        if len(kept) == 1:
            return kept, f"{' and '.join(self.names[n] for n in group)} cannot be one pose, as {how}"
        return kept, f"another pose is in {' and '.join(self.names[n] for n in sorted(odd))}, which is left out: {how}"

    def _checked_scale(self, posterior: Posterior) -> float:
        if not (self._any_unit or LENGTHS_M[0] <= (length_m := bone_length_m(posterior.joints_m)) <= LENGTHS_M[1]):
            raise RigError(
                f"by the rig the hand is {1000 * length_m:,.4g} mm long; check the unit of the rig (--rig-unit), "
                "or give the hand's length, which makes the unit needless"
            )
        return posterior.scale


def _worst_tip(apart_mm: np.ndarray) -> str:
    return f"the tip of the {DIGITS[apart_mm[4::4].argmax()]} differs by {apart_mm[4::4].max():.0f} mm"
