"""The joint positions at which a robot's digits copy a human's: DexPilot's objective, by dex-retargeting."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from jaxtyping import Float

from handkb.hand.rig import PosedSkeleton, Rig
from handkb.robot.collisions import Collisions, Gaps
from handkb.robot.linkage import Linkage
from handkb.robot.urdf import Joint
from handkb.support.errors import DependencyError

CLOSE_M, OPEN_M, FADING_M = 0.005, 0.015, 0.03
"""The robot pinches below the first gap of the skin, until the second. Over the third, that gap gives way to the
distance of the fingertips' keypoints."""
WIDE_M = 0.06
"""A digit whose skin is this far from the thumb's is wide open."""
STEADINESS, BENT = 2e-4, 0.02
"""The weight of a joint's change, which is low because commands are limited later; and a step towards a fist."""
SIDEWAYS = 0.3
"""A robot's thumb is like a human's if at least this share of it points sideways, away from the fingers."""
STEP, TRIES, SLACK_M = 0.25, 4, 0.001
"""Gaps are taken to be linear over a step of this many radians. It is solved so many times at most, until no links
overlap by more than the slack."""
Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]


class DexPilot:
    """Lays the human hand over the robot's, turned and scaled so that their straight fingers coincide.

    A link's origin says little about where a wrist would be, so the wrist is put a finger's length behind the
    knuckles, as a human's is, unless `wrist` names a link.
    """

    def __init__(self, linkage: Linkage, wrist: str | None, avoid_collisions: bool) -> None:
        knuckles_m, tips_m, curls = np.array(linkage.fingers()).swapaxes(0, 1)
        along_m = (tips_m - knuckles_m).mean(0)
        across = np.cross(along_m, curls.mean(0))
        thumb_side = (linkage.tips_m(linkage.rest)[0] - tips_m.mean(0)) + (tips_m[0] - tips_m[-1])
        axes = np.column_stack([across * np.sign(across @ thumb_side or 1), -along_m, np.cross(along_m, across)])
        self._axes = axes / np.linalg.norm(axes, axis=0)
        """From a right hand's wrist frame into the palm's. It mirrors if the robot's thumb is on the other side."""
        wrist_m = linkage.place_m(wrist) if wrist else knuckles_m.mean(0) - along_m
        self._open_m = (linkage.tips_m(linkage.rest) - wrist_m) @ self._axes
        """The robot's open fingertips, in the human wrist's frame."""
        thumb = linkage.thumb_m() @ self._axes
        self._shifted = np.array([[thumb[0] < SIDEWAYS * np.linalg.norm(thumb)] * 3, *[[0, 1, 0]] * len(tips_m)])
        """Along which axes each open tip differs by the robot's build: a finger's length, and a claw's whole thumb."""
        self._linkage, self._solver = linkage, _optimizer(linkage, wrist_m)
        self._collisions = Collisions(linkage, avoid_collisions)

    def solve(
        self, skeleton: PosedSkeleton, rig: Rig, within: Float[np.ndarray, "2 joints"], start: np.ndarray
    ) -> np.ndarray:
        """Move from `start` in steps that keep the links apart. A pinch stays closed until it clearly opens."""
        vectors_m = (self._targets_m(skeleton, rig) @ self._axes.T).astype(np.float32)
        step = STEP if self._collisions.pairs else np.inf
        for _ in range(max(int(np.ceil(np.abs(within - start).max() / step)), 1)):
            start, before = self._step(vectors_m, start, within.clip(start - step, start + step)), start
            if np.abs(start - before).max() < 0.99 * step:
                break
        return start

    def _step(self, vectors_m: np.ndarray, start: np.ndarray, within: Float[np.ndarray, "2 joints"]) -> np.ndarray:
        """Minimise with the gaps taken as linear, and then take out the error of that by the least change.

        Links that overlap at the start, as they may where the user has put the robot, go no deeper.
        """
        low, high, gaps = self._linkage.low, self._linkage.high, self._collisions.gaps(start)
        guess = start.clip(low + BENT * (high - low), high - BENT * (high - low)).clip(*within)
        objective, least_m = self._objective(vectors_m, guess), np.minimum(gaps.gaps_m, 0)
        allowed_m = np.minimum(least_m, -SLACK_M)
        for _ in range(TRIES):
            guess = _minimum(objective, guess, within, gaps, least_m)
            if ((gaps := self._collisions.gaps(guess)).gaps_m >= allowed_m).all():
                return guess
            objective, least_m = partial(_change, guess), allowed_m + SLACK_M / 2
        shorter = (start + share * (guess - start) for share in (1 / 2, 1 / 4, 1 / 8))
        return next((each for each in shorter if (self._collisions.gaps(each).gaps_m >= allowed_m).all()), start)

    def _objective(self, vectors_m: np.ndarray, near: np.ndarray) -> Objective:
        """The library counts the change from `near` in its gradient, but not in its value."""
        theirs = self._solver.get_objective_function(vectors_m, np.zeros(0), near)

        def objective(positions: np.ndarray) -> tuple[float, np.ndarray]:
            value = theirs(positions, gradient := np.zeros(len(positions)))
            return value + STEADINESS * np.square(positions - near).sum(), gradient

        return objective

    def _targets_m(self, skeleton: PosedSkeleton, rig: Rig) -> Float[np.ndarray, "vectors 3"]:
        """Return DexPilot's vectors, between the fingertips and from the wrist to each, at the human's scale.

        The robot's proportions are its own, so an open digit's tip is moved to where the robot's open one is. The
        shift fades as the digit nears a pinch, where tips must meet whatever their proportions.
        """
        digits, (origins, ends) = len(self._open_m), self._solver.target_link_human_indices
        straight_m = rig.straight.joints_m[4::4][:digits]
        self._solver.scaling = np.linalg.norm(self._open_m[1:].mean(0)) / np.linalg.norm(straight_m[1:].mean(0))
        shifts_m = self._shifted * (self._open_m / self._solver.scaling - straight_m)
        gaps_m, points_m = rig.skin_gaps_m(rig.skin(skeleton))[: digits - 1], skeleton.joints_m.copy()
        points_m[4::4][:digits] += np.interp([gaps_m.min(), *gaps_m], [OPEN_M, WIDE_M], [0, 1])[:, None] * shifts_m
        vectors_m = points_m[ends] - points_m[origins]
        apart_m = np.linalg.norm(vectors_m[: digits - 1], axis=-1)
        vectors_m[: digits - 1] *= (1 - (1 - gaps_m / apart_m) * np.exp(-gaps_m / FADING_M))[:, None]
        return np.asarray(vectors_m)


def _change(start: np.ndarray, positions: np.ndarray) -> tuple[float, np.ndarray]:
    return np.square(positions - start).sum() / 2, positions - start


def _minimum(
    objective: Objective, guess: np.ndarray, within: np.ndarray, gaps: Gaps, least_m: np.ndarray
) -> np.ndarray:
    """Within the bounds, and where no gap, taken as linear, is below `least_m`."""
    from scipy.optimize import minimize

    spare_m = (gaps.gaps_m - least_m)[gaps.near]
    binding = spare_m + (gaps.rates * (within - gaps.positions)[:, None]).min(0).sum(1) < 0
    rates, spare_m = gaps.rates[binding], spare_m[binding]
    apart = {"type": "ineq", "fun": lambda at: spare_m + rates @ (at - gaps.positions), "jac": lambda at: rates}
    constraints = [apart] if binding.any() else []
    found = minimize(objective, guess, method="SLSQP", jac=True, bounds=within.T, constraints=constraints)
    return np.asarray(found.x).clip(*within)


def library() -> Any:
    """Import dex-retargeting, or say how to install it."""
    try:
        import dex_retargeting.optimizer
    except ImportError as error:
        raise DependencyError(
            f"retargeting needs dex-retargeting and torch, on Python 3.11 or 3.12 and not on Windows ({error}); "
            'in handkb\'s folder, with handkb-slim uninstalled: pip install ".[robots]"'
        ) from error
    return dex_retargeting


def _optimizer(linkage: Linkage, wrist_m: np.ndarray) -> Any:
    """The library is given the hand alone, with a link at the wrist. Names are ours, so that none can clash."""
    joints = list(dict.fromkeys(joint for digit in linkage.digits for joint in digit))
    joints += [joint._replace(parent=linkage.palm) for joint in linkage.commanded if joint not in joints]
    joints.append(Joint("", "fixed", linkage.palm, "", tuple(wrist_m)))
    names = {joint.name: f"joint_{n}" for n, joint in enumerate(joints)}
    links = {link: f"link_{n}" for n, link in enumerate([linkage.palm, *(joint.child for joint in joints)])}
    robot = ElementTree.Element("robot", name="hand")
    robot.extend([ElementTree.Element("link", name=name) for name in links.values()])
    for joint in joints:
        kind = joint.kind.replace("continuous", "revolute")
        xyz, rpy, axis = (" ".join(map(str, values)) for values in (joint.xyz, joint.rpy, joint.axis))
        element = ElementTree.SubElement(robot, "joint", name=names[joint.name], type=kind)
        ElementTree.SubElement(element, "parent", link=links[joint.parent])
        ElementTree.SubElement(element, "child", link=links[joint.child])
        ElementTree.SubElement(element, "origin", xyz=xyz, rpy=rpy)
        ElementTree.SubElement(element, "axis", xyz=axis)
        ElementTree.SubElement(element, "limit", effort="1", velocity="1")  # The objective needs no range.
    dex = library()
    with tempfile.TemporaryDirectory() as folder:
        ElementTree.ElementTree(robot).write(path := Path(folder) / "hand.urdf")
        model = dex.robot_wrapper.RobotWrapper(str(path))
    commanded, tips = [names[name] for name in linkage.names], [links[tip] for tip in linkage.tips]
    optimizer = dex.optimizer.DexPilotOptimizer(
        model, commanded, tips, links[""], norm_delta=STEADINESS, project_dist=CLOSE_M, escape_dist=OPEN_M
    )
    mimics = [(names[j.leader], names[j.name], j.factor, j.offset) for j in joints if j.leader not in ("", j.name)]
    if mimics:
        adaptor = dex.kinematics_adaptor.MimicJointKinematicAdaptor(model, commanded, *zip(*mimics, strict=True))
        optimizer.set_kinematic_adaptor(adaptor)
    return optimizer
