"""Which hands of several views are one hand, whether those views agree, and the one estimate that each gives."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from handkb.estimate.assembly import Estimate
from handkb.estimate.fitting import as_rays
from handkb.estimate.fusion import FusionModel, fuse, joints_m, seen_from_first, triangulate
from handkb.estimate.hand import View
from handkb.estimate.placement import LENGTHS_M
from handkb.estimate.verdict import DIGITS
from handkb.hand.alignment import align
from handkb.hand.camera import Camera
from handkb.hand.skeleton import bone_length_m
from handkb.runtime.manifest import Calibration
from handkb.support.errors import InputError

Group = dict[int, Estimate]
"""One hand's estimates, by the number of their view, from 0."""
SIZE_RATIO = 2.0
"""Two calibrated views whose rays make a hand this many times as large in one as in the other contradict the rig."""


class RigError(InputError):
    """A rig of cameras does not agree with the pictures."""


class Difference(NamedTuple):
    ratio: float
    """The mean distance of a digit's two outer points between two views, over their joint radius."""
    digit: int
    distance_mm: float


def difference(one: Estimate, other: Estimate) -> Difference:
    """Of the digit on which two views of a pose disagree most."""
    ours, theirs = one.skeleton.joints_m, other.skeleton.joints_m
    apart_mm = 1000 * np.linalg.norm(align(theirs, ours) - ours, axis=-1)
    allowed_mm = np.hypot(one.bars.whole.joint_mm, other.bars.whole.joint_mm)
    ratios = (apart_mm / allowed_mm)[1:].reshape(5, 4)[:, 2:].mean(1)
    return Difference(float(ratios.max()), digit := int(ratios.argmax()), float(apart_mm[4 * digit + 4]))


def ray_gap(views: Sequence[Estimate], transforms: Sequence[np.ndarray]) -> float:
    """How far the triangulated joints miss the views' own, as a share of the hand's length.

    It is infinite if they lie behind a camera, or at depths that do not suit the hand's size in each picture.
    """
    points, gaps, sizes = triangulate(views, transforms), [], []
    for view, transform in zip(views, transforms, strict=True):
        seen, own_m = points @ transform[:3, :3].T + transform[:3, 3], joints_m(view)
        if (depth := np.median(seen[:, 2])) <= 0:
            return np.inf
        misses = np.linalg.norm((as_rays(seen)[0] - as_rays(own_m)[0])[:, :2], axis=-1)
        gaps.append(np.median(misses) * own_m[:, 2].mean() / bone_length_m(own_m))
        sizes.append(depth / own_m[:, 2].mean())
    return float(max(gaps)) if max(sizes) < SIZE_RATIO * min(sizes) else np.inf


@dataclass
class Fuser:
    """Fuses the hands of one instant after another. Results are in the first view's camera frame."""

    names: Sequence[str]
    """What messages call each view."""
    calibration: Calibration
    model: FusionModel
    transforms: Sequence[Float[np.ndarray, "4 4"]] | None = None
    """T_view_camera of each view, if they are calibrated."""
    any_unit: bool = False
    """The transforms need not be in metres, because a measured length will give the size."""

    def __post_init__(self) -> None:
        self._known = dict(enumerate(self.transforms or [np.eye(4)]))
        """Without calibration, each view's transform as the last fused hand gave it."""
        self._scale: float | None = None

    def match(self, views: Sequence[Sequence[Estimate]], any_side: bool = False) -> list[Group]:
        """Each hand joins the group that it is most like. With `any_side`, a side may have been misread."""
        groups: list[Group] = []
        for number, hands in enumerate(views):
            pairs = [(n, m) for n in range(len(groups)) for m in range(len(hands))]
            costs = {(n, m): self._cost(groups[n], number, hands[m], any_side) for n, m in pairs}
            free = dict(enumerate(hands))
            for n, m in sorted(pairs, key=costs.__getitem__):
                if np.isfinite(costs[n, m]) and number not in groups[n] and m in free:
                    groups[n][number] = free.pop(m)
            groups += [{number: hand} for hand in free.values()]
        return groups

    def fuse(self, groups: Sequence[Group], camera: Camera) -> list[Estimate | None]:
        """`camera` is the first view's. None stands for a hand that nothing relates to that camera."""
        fused = {n: self._fused(groups[n]) for n in sorted(range(len(groups)), key=lambda n: -len(groups[n]))}
        return [(each := fused[n]) and replace(each, camera=camera) for n in range(len(groups))]

    def check_rig(self, groups: Sequence[Group]) -> None:
        """Raise if several views show a hand of one side, and by the rig no two of them show the same one."""
        if self.transforms is None or any(len(group) > 1 for group in groups):
            return
        for (n, one), (m, other) in combinations((pair for group in groups for pair in group.items()), 2):
            if n != m and one.source.side == other.source.side:
                gap = ray_gap([one, other], [self.transforms[n], self.transforms[m]])
                how = f"miss each other by {2 * gap:.0%} of its length" if gap < np.inf else "meet at no possible depth"
                raise RigError(
                    f"the rig contradicts the pictures: the rays to the hand from {self.names[n]} and {self.names[m]} "
                    f"{how}; check the order of the views, that the cameras have not moved, and that the poses are "
                    "from the world into each camera"
                )

    def _cost(self, group: Group, number: int, hand: Estimate, any_side: bool) -> float:
        costs = []
        for other_number, other in group.items():
            if self.transforms is None:
                cost = difference(other, hand).ratio
            else:
                cost = ray_gap([other, hand], [self.transforms[other_number], self.transforms[number]])
                cost = cost if cost <= self.model.usual_gap else np.inf
            if other.source.side != hand.source.side:
                may_differ = self.transforms is not None or other.doubts.side_in_doubt or hand.doubts.side_in_doubt
                cost += self.model.usual_difference if any_side and may_differ else np.inf
            costs.append(cost)
        return min(costs)

    def _fused(self, group: Group) -> Estimate | None:
        agreeing, doubt = self._agreeing(group)
        numbers, views = list(agreeing), list(agreeing.values())
        if len(views) > 1 and self.transforms is not None:
            estimate = fuse(views, [self.transforms[n] for n in numbers], self.calibration, self.model)
            self._scale = self._checked_scale(estimate)
        elif numbers[0] in self._known and (self._scale or not self.any_unit or not numbers[0]):
            estimate = fuse(views, None, self.calibration, self.model) if views[1:] else views[0]
            first = self._known[numbers[0]]
            self._known |= {n: v.T_view_camera @ first for n, v in zip(numbers, estimate.views, strict=False) if v}
            estimate = replace(seen_from_first(estimate, first, self._scale or 1.0), scale=self._scale)
        else:
            return None
        used = [View(agreeing[n].camera, self._known[n]) if n in agreeing else None for n in range(len(self.names))]
        estimate = replace(estimate, views=tuple(used))
        if doubt and len(views) == 1:
            return replace(estimate, verdict="unlike the training data", reason=doubt)
        if doubt:
            return replace(estimate, verdict="uncertain", reason=doubt)
        if missing := [name for name, view in zip(self.names, used, strict=True) if view is None]:
            return replace(estimate, reason=f"it was not found in {' or '.join(missing)}")
        return estimate

    def _agreeing(self, group: Group) -> tuple[Group, str]:
        """Without the views that disagree with most others, and what to say of those."""
        pairs = {pair: difference(*map(group.__getitem__, pair)) for pair in combinations(group, 2)}
        kept, odd = dict(group), []
        while len(kept) > 1:
            ratios = {n: [pairs[min(n, m), max(n, m)].ratio for m in kept if m != n] for n in reversed(kept)}
            worst = max(ratios, key=lambda n: np.median(ratios[n]))
            if np.median(ratios[worst]) <= self.model.usual_difference:
                break
            odd.append(worst)
            del kept[worst]
        if not odd:
            return group, ""
        _, digit, distance_mm = max(pairs.values())
        how = f"the tip of the {DIGITS[digit]} differs by {distance_mm:.0f} mm"
        if len(kept) == 1:
            names, only = " and ".join(self.names[n] for n in group), self.names[next(iter(kept))]
            return kept, f"{names} cannot be one pose, as {how}; this is the hand of {only} alone"
        return kept, f"another pose is in {' and '.join(self.names[n] for n in sorted(odd))}, which is left out: {how}"

    def _checked_scale(self, estimate: Estimate) -> float | None:
        length_m = (estimate.scale or 1) * bone_length_m(estimate.skeleton.joints_m)
        if not (self.any_unit or LENGTHS_M[0] <= length_m <= LENGTHS_M[1]):
            raise RigError(
                f"by the rig the hand is {1000 * length_m:,.4g} mm long; check the unit of the rig's translations, "
                "or give the hand's length, which makes the unit needless"
            )
        return estimate.scale
