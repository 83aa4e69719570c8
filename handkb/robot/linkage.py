"""The hand within a robot: its palm, its digits and the joints to command, all found from its fingertips.

Everything here is measured in the palm's frame, so it is the same whatever the hand is mounted on.
"""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from handkb.hand.rotations import rotation_matrices
from handkb.robot.urdf import Joint, Urdf, origin
from handkb.support.errors import InputError

MAX_JOINTS, MAX_SPAN_M = 200, 0.5
"""One hand has no more joints than the first, and its fingertips are no further apart than the second."""
PARALLEL = 0.9
"""Two joints bend a finger the same way if the cosine between their axes is above this."""


class Finger(NamedTuple):
    """A straight finger. `curl` is the direction in which its tip moves as it bends."""

    knuckle_m: Float[np.ndarray, "3"]
    tip_m: Float[np.ndarray, "3"]
    curl: Float[np.ndarray, "3"]


class Linkage:
    """The palm is the last link that all of `tips` hang from. No joint before it, or off their way, is commanded."""

    def __init__(self, urdf: Urdf, tips: Sequence[str]) -> None:
        if not 2 <= len(set(tips)) == len(tips) <= 5:
            raise InputError(f"{urdf.path}: expected 2 to 5 different fingertips, not {', '.join(tips)}")
        self.urdf, self.tips, chains = urdf, list(tips), list(map(urdf.chain, tips))
        shared = sum(len(set(joints)) == 1 for joints in zip(*chains, strict=False))
        self._arm, self.digits = chains[0][:shared], [chain[shared:] for chain in chains]
        self.palm = max(self.digits, key=len)[0].parent
        if sum(map(len, self.digits)) > MAX_JOINTS:
            raise InputError(f"{urdf.path}: its digits have over {MAX_JOINTS} joints, which is the limit")
        leaders = [{joint.leader for joint in digit if joint.kind != "fixed"} for digit in self.digits]
        idle = [tip for tip, own in zip(tips, leaders, strict=True) if not own]
        self.commanded = [joint for joint in urdf.joints.values() if any(joint.name in own for own in leaders)]
        self.names = [joint.name for joint in self.commanded]
        self.is_gripper = len(tips) == 2 and [joint.kind for joint in self.commanded] == ["prismatic"] * 2
        self.is_gripper |= len(tips) == 2 and len(self.commanded) == 1
        if idle and not self.is_gripper:
            raise InputError(f"{urdf.path}: no joint moves the link {idle[0]!r} against the palm, {self.palm!r}")
        self.moves = np.array([[name in own for own in leaders] for name in self.names])
        """For each commanded joint and each digit, whether the one moves the other."""
        self.low, self.high, self.speeds = np.array(list(map(self._limits, self.commanded))).T
        self.rest = np.zeros(len(self.names)).clip(self.low, self.high)
        tips_m = self.tips_m(self.rest)
        if (span_m := np.linalg.norm(tips_m - tips_m[:, None], axis=-1).max()) > MAX_SPAN_M:
            raise InputError(f"{urdf.path}: {', '.join(tips)} lie {span_m:.2f} m apart, too far for one hand's tips")

    def _limits(self, leader: Joint) -> tuple[float, float, float]:
        """Return the range and the speed within which a joint, and every joint that mimics it, keeps its limits."""
        path = self.urdf.path
        if leader.kind not in ("revolute", "prismatic", "continuous"):
            raise InputError(f"{path}: the joint {leader.name!r} is {leader.kind}; a digit's must turn or slide")
        low, high, speed = (*((-np.pi, np.pi) if leader.kind == "continuous" else (leader.low, leader.high)), np.inf)
        for joint in self.urdf.joints.values():
            if joint.leader == leader.name and joint in self._arm:
                raise InputError(f"{path}: a digit is coupled to the joint {joint.name!r}, which moves the whole hand")
            if joint.leader == leader.name and joint.factor:
                least, most = sorted((limit - joint.offset) / joint.factor for limit in (joint.low, joint.high))
                if not joint.offset and max(low, least) >= min(high, most) and max(low, -most) < min(high, -least):
                    # Published hands have this slip, and the limits of their mechanisms are not in doubt.
                    message = "%s: the limits and the multiplier of %r differ in sign; only the limits' size is kept"
                    logging.getLogger(__name__).warning(message, path, joint.name)
                    least, most = -most, -least
                low, high, speed = max(low, least), min(high, most), min(speed, joint.speed / abs(joint.factor))
                if low >= high and leader.low < leader.high:
                    raise InputError(
                        f"{path}: the mimic joint {joint.name!r} has the limits {joint.low:g} to {joint.high:g}, "
                        f"which leave {leader.name!r} no room to move; correct them or its multiplier"
                    )
        return low, max(low, high), speed

    def _angle(self, joint: Joint, positions: Float[np.ndarray, " joints"]) -> float:
        return 0.0 if joint.kind == "fixed" else joint.factor * positions[self.names.index(joint.leader)] + joint.offset

    def _poses(self, chain: list[Joint], positions: Float[np.ndarray, " joints"]) -> Float[np.ndarray, "links 4 4"]:
        """Return the pose of the link that a chain starts from, and of each link along it."""
        poses = [np.eye(4)]
        for joint in chain:
            motion, step = np.eye(4), self._angle(joint, positions) * np.array(joint.axis)
            if joint.kind == "prismatic":
                motion[:3, 3] = step
            else:
                motion[:3, :3] = rotation_matrices(step)
            poses.append(poses[-1] @ origin(joint) @ motion)
        return np.array(poses)

    def tips_m(self, positions: Float[np.ndarray, " joints"]) -> Float[np.ndarray, "tips 3"]:
        return np.array([self._poses(digit, positions)[-1, :3, 3] for digit in self.digits])

    def place_m(self, link: str) -> Float[np.ndarray, "3"]:
        """Return the origin of a link that is fixed to the palm."""
        chain = self.urdf.chain(link)
        own, palms = [j for j in chain if j not in self._arm], [j for j in self._arm if j not in chain]
        if moving := [joint.name for joint in own + palms if joint.kind != "fixed"]:
            raise InputError(
                f"{self.urdf.path}: the wrist must be fixed to the palm, {self.palm!r}, "
                f"but the joint {moving[0]!r} lies between that and {link!r}"
            )
        return np.linalg.solve(self._poses(palms, self.rest)[-1], self._poses(own, self.rest)[-1])[:3, 3]

    def thumb_m(self) -> Float[np.ndarray, "3"]:
        """Return the vector from the thumb's first moving joint to its tip, at rest."""
        places_m = self._poses(self.digits[0], self.rest)[1:, :3, 3]
        return np.asarray(places_m[-1] - places_m[[joint.kind != "fixed" for joint in self.digits[0]]][0])

    def fingers(self) -> list[Finger]:
        """Measure each digit but the thumb, at rest."""
        return [self._finger(digit, tip) for digit, tip in zip(self.digits[1:], self.tips[1:], strict=True)]

    def _finger(self, digit: list[Joint], tip: str) -> Finger:
        """A finger bends about the axis that most of its joints share, and the first of those is its knuckle.

        It curls towards the middle of their ranges or, where they go as far either way, towards the thumb.
        """
        poses, turning = self._poses(digit, self.rest)[1:], [j.kind in ("revolute", "continuous") for j in digit]
        if not any(turning):
            raise InputError(f"{self.urdf.path}: no joint bends {tip!r}; for a gripper, name two jaws as the tips")
        joints, tip_m = [joint for joint, turns in zip(digit, turning, strict=True) if turns], poses[-1, :3, 3]
        axes = np.array([pose[:3, :3] @ joint.axis for pose, joint in zip(poses[turning], joints, strict=True)])
        low, rest, high = np.array([[self._angle(j, at) for j in joints] for at in (self.low, self.rest, self.high)])
        parallel = np.abs(axes @ axes.T) > PARALLEL
        bending = parallel[(parallel @ (2 * np.pi + np.abs(high - low))).argmax()]  # Ranges settle a tie.
        knuckle_m, axis = poses[turning][bending][0, :3, 3], axes[bending][0]
        if (lever_m := np.linalg.norm(curl := np.cross(axis, tip_m - knuckle_m))) < 1e-3:
            raise InputError(f"{self.urdf.path}: {tip!r} lies on its joint's axis; add a fixed link at the fingertip")
        way = ((low + high) / 2 - rest)[bending] @ axes[bending] @ axis
        if abs(way) < 0.05 and abs(way := curl @ (self.tips_m(self.rest)[0] - tip_m) / lever_m) < 1e-3:
            raise InputError(f"{self.urdf.path}: neither its joints' limits nor the thumb show which way {tip!r} curls")
        return Finger(knuckle_m, tip_m, np.sign(way) * curl / lever_m)
