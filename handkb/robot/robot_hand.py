"""A robot hand or gripper, and the joint positions at which it copies a human hand."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path

import numpy as np
import yaml
from jaxtyping import Float

from handkb.hand.rig import PosedSkeleton, Rig
from handkb.robot.dexpilot import OPEN_M, WIDE_M, DexPilot, library
from handkb.robot.linkage import Linkage
from handkb.robot.urdf import Urdf, read_urdf
from handkb.support.errors import InputError


class RobotHand:
    """The hand of a robot, alone or on an arm. A human hand of either side drives a robot hand of either side.

    Args:
        urdf: The robot. At zero, its fingers must be about straight.
        tips: The links of two to five fingertips, thumb first, or of a gripper's two jaws. A hand that
            dex-retargeting has a configuration for needs none.
        wrist: A link, fixed to the palm, to lay the human wrist on. By default its place is found from the fingers.
        avoid_collisions: Keep the `<collision>` shapes of the hand's links from passing through each other.
    """

    def __init__(
        self, urdf: str | Path, tips: Sequence[str] = (), wrist: str | None = None, avoid_collisions: bool = True
    ) -> None:
        robot = read_urdf(Path(urdf))
        self._linkage = linkage = Linkage(robot, tips) if tips else _known_hand(robot)
        self.tips, self.palm, self.joint_names = linkage.tips, linkage.palm, linkage.names
        self.low, self.high, self.speeds, self.rest = linkage.low, linkage.high, linkage.speeds, linkage.rest
        self._solver = _Gripper(linkage) if linkage.is_gripper else DexPilot(linkage, wrist, avoid_collisions)
        self._last = self.rest

    def tips_m(self, positions: Float[np.ndarray, " joints"]) -> Float[np.ndarray, "tips 3"]:
        """Find the fingertips by the robot's own kinematics.

        Args:
            positions: Each joint's position, in the order of a command's `positions`.

        Returns:
            The fingertips, thumb first, in the frame of the palm's link.
        """
        return self._linkage.tips_m(positions)

    def by_digit(self, values: Float[np.ndarray, "5"]) -> Float[np.ndarray, " joints"]:
        """Return, for each joint, the greatest value of the digits that it moves."""
        return np.asarray((self._linkage.moves * values[: len(self.tips)]).max(1))

    def solve(
        self,
        skeleton: PosedSkeleton,
        rig: Rig,
        within: Float[np.ndarray, "2 joints"] | None = None,
        start: Float[np.ndarray, " joints"] | None = None,
    ) -> Float[np.ndarray, " joints"]:
        """Return the positions that copy a right hand, which is given in its wrist's frame.

        `within` are the least and greatest positions that can be reached in time. Fast joints then make up for slow.
        The links are kept apart on the way from `start`, which is the last answer by default.
        """
        within = np.array([self.low, self.high]) if within is None else within.clip(self.low, self.high)
        self._last = self._solver.solve(skeleton, rig, within, (self._last if start is None else start).clip(*within))
        return self._last


class _Gripper:
    """Two jaws, which open in proportion to the gap between the thumb and the index finger."""

    def __init__(self, linkage: Linkage) -> None:
        grid = np.array(list(product(*np.linspace(linkage.low, linkage.high, 41).T)))
        gaps_m = np.array([np.linalg.norm(np.subtract(*linkage.tips_m(positions))) for positions in grid])
        if np.ptp(gaps_m) < 1e-3:
            raise InputError(
                f"{linkage.urdf.path}: {' and '.join(linkage.tips)} stay equally far apart; "
                "name links at the jaws' ends, or add fixed ones there"
            )
        self._closed, self._open = grid[gaps_m.argmin()], grid[gaps_m.argmax()]

    def solve(self, skeleton: PosedSkeleton, rig: Rig, within: np.ndarray, start: np.ndarray) -> np.ndarray:
        share = np.interp(rig.skin_gaps_m(rig.skin(skeleton))[0], [OPEN_M, WIDE_M], [0, 1])
        return np.asarray((self._closed + share * (self._open - self._closed)).clip(*within))


def _known_hand(robot: Urdf) -> Linkage:
    """Take the fingertips' names from dex-retargeting's configurations.

    A left and a right hand may use the same names in opposite orders. The index finger is the one beside the thumb.
    """
    files = sorted((Path(library().__file__).parent / "configs/teleop").glob("*_dexpilot.yml"))
    known = dict.fromkeys(tuple(yaml.safe_load(f.read_bytes())["retargeting"]["finger_tip_link_names"]) for f in files)
    if found := [Linkage(robot, tips) for tips in known if set(tips) <= set(robot.links)]:
        return min(found, key=lambda hand: float(np.linalg.norm(np.subtract(*hand.tips_m(hand.rest)[:2]))))
    parents = {joint.parent for joint in robot.joints.values()}
    raise InputError(
        f"{robot.path}: is no hand that dex-retargeting knows; name its fingertips' links, thumb first, with --tips. "
        f"Its last links are {', '.join([link for link in robot.links if link not in parents][:40])}"
    )
