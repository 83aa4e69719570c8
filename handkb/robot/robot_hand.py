"""A robot hand, and the joint positions at which it copies a human one: DexPilot's objective, by dex-retargeting."""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from jaxtyping import Float

from handkb.estimate.pinch import skin_gaps_m
from handkb.hand.rig import PosedSkeleton, Rig
from handkb.robot.urdf import Urdf, read_urdf
from handkb.support.errors import DependencyError, InputError

CLOSE_M, OPEN_M, FADING_M = 0.005, 0.015, 0.03
"""The robot pinches below the first gap of the skin, until the second. Over the third, that gap gives way to the
distance of the fingertips' keypoints."""
STEADINESS, BENT = 2e-4, 0.02
"""The weight of a joint's change, which is low because commands are limited later; and a step towards a fist."""
_LIBRARY_AXES = np.array([[0.0, 0, -1], [1, 0, 0], [0, -1, 0]])
"""From a right hand's wrist frame into that of dex-retargeting's robots: x out of the palm, z along the fingers."""


class RobotHand:
    """A hand that dex-retargeting has a configuration for needs only its URDF.

    Any other needs its `tips`: the links of two to five fingertips, thumb first. `wrist` is by default the root link.
    At zero its fingers must be about straight. A human hand of either side drives a robot hand of either side.
    """

    def __init__(self, urdf: str | Path, tips: Sequence[str] = (), wrist: str | None = None) -> None:
        self.urdf = robot = read_urdf(Path(urdf))
        configs = [{"finger_tip_link_names": list(tips)}] if tips else _known_configs(robot)
        self._build(configs[0], wrist)
        self._length_m: float | None
        self._axes, self._length_m = self._measured_axes() if tips else (_LIBRARY_AXES, None)
        if not tips and len(self.tips) > 2 and self.tips_m(self.rest)[0, 1] < self.tips_m(self.rest)[1:, 1].mean():
            self._build(configs[-1], wrist)
            self._axes = _LIBRARY_AXES * [-1, 1, 1]

    def _build(self, config: dict[str, Any], wrist: str | None) -> None:
        robot, self.tips = self.urdf, config["finger_tip_link_names"]
        self.wrist, self._scale = wrist or config.get("wrist_link_name", robot.root), config.get("scaling_factor", 1.0)
        if not 2 <= len(set(self.tips)) == len(self.tips) <= 5:
            raise InputError(f"{robot.path}: expected 2 to 5 different fingertips, not {', '.join(self.tips)}")
        arm, chains = robot.chain(self.wrist), list(map(robot.chain, self.tips))
        if idle := [tip for tip, chain in zip(self.tips, chains, strict=True) if set(chain) <= set(arm)]:
            raise InputError(f"{robot.path}: no joint moves the link {idle[0]!r} against the wrist, {self.wrist!r}")
        needed = {joint.follows[0] if joint.follows else joint.name for chain in chains for joint in chain}
        needed |= {joint.follows[0] for joint in robot.joints.values() if joint.follows}
        joints = [joint for joint in robot.joints.values() if joint.name in needed and joint not in arm]
        self.joint_names = [joint.name for joint in joints]
        self.low, self.high, self.speeds = np.array([joint[2:5] for joint in joints]).T
        for joint in robot.joints.values():
            if joint.follows and joint.follows[1] and joint.follows[0] in self.joint_names:
                leader = self.joint_names.index(joint.follows[0])
                self.speeds[leader] = min(self.speeds[leader], joint.speed / abs(joint.follows[1]))
        names = [{joint.follows[0] if joint.follows else joint.name for joint in chain} for chain in chains]
        self._moves = np.array([[name in own for own in names] for name in self.joint_names])
        self.rest = self._last = np.zeros(len(joints)).clip(self.low, self.high)
        self._solver = _optimizer(robot, self.wrist, self.tips, self.joint_names)
        self._fixed = np.zeros(len(self._solver.idx_pin2fixed))

    def tips_m(self, positions: Float[np.ndarray, " joints"]) -> Float[np.ndarray, "tips 3"]:
        """By the robot's own kinematics: from its wrist, along its root's axes."""
        solver, model = self._solver, self._solver.robot
        whole = np.zeros(model.dof)
        whole[solver.idx_pin2target] = positions
        model.compute_forward_kinematics(solver.adaptor.forward_qpos(whole) if solver.adaptor else whole)
        wrist, *tips = (model.get_link_pose(model.get_link_index(link))[:3, 3] for link in (self.wrist, *self.tips))
        return np.asarray(np.array(tips) - wrist)

    def by_digit(self, values: Float[np.ndarray, "5"]) -> Float[np.ndarray, " joints"]:
        """For each joint, the greatest value of the digits that it moves."""
        return np.asarray((self._moves * values[: len(self.tips)]).max(1))

    def solve(
        self, skeleton: PosedSkeleton, rig: Rig, within: Float[np.ndarray, "2 joints"] | None = None
    ) -> Float[np.ndarray, " joints"]:
        """It starts from its last answer, and a pinch that has closed stays so until it clearly opens.

        `within` are the least and greatest positions that can be reached in time. Fast joints then make up for slow.
        """
        points_m, (origins, ends) = skeleton.joints_m @ self._axes.T, self._solver.target_link_human_indices
        vectors_m, fingers = points_m[ends] - points_m[origins], len(self.tips) - 1
        gaps_m, apart_m = skin_gaps_m(rig.skin(skeleton), rig)[:fingers], np.linalg.norm(vectors_m[:fingers], axis=-1)
        vectors_m[:fingers] *= (1 - (1 - gaps_m / apart_m) * np.exp(-gaps_m / FADING_M))[:, None]
        own_m = np.linalg.norm(rig.straight.joints_m[8::4][:fingers].mean(0))
        self._solver.scaling = self._length_m / own_m if self._length_m else self._scale
        start = self._last.clip(self.low + BENT * (self.high - self.low), self.high - BENT * (self.high - self.low))
        low, high = (self.low, self.high) if within is None else within.clip(self.low, self.high)
        self._solver.set_joint_limit(np.column_stack([low, high]))
        found = self._solver.retarget(vectors_m.astype(np.float32), self._fixed, start.clip(low, high))
        self._last = np.asarray(found, float).clip(low, high)
        return self._last

    def _measured_axes(self) -> tuple[Float[np.ndarray, "3 3"], float]:
        """From the human wrist's frame into the robot's, mirrored if its thumb is on the other side; and its length."""
        thumb_m, *fingers_m = self.tips_m(self.rest)
        length_m = float(np.linalg.norm(along := np.mean(fingers_m, 0)))
        curled = self.tips_m(self.rest + 0.4 * ((self.low + self.high) / 2 - self.rest))[1:].mean(0) - along
        if np.linalg.norm(across := np.cross(along, curled)) < 1e-9:
            raise InputError(f"{self.urdf.path}: its fingers do not curl towards the middle of their joints' ranges")
        axes = np.column_stack([across * np.sign(across @ (thumb_m - along) or 1), -along, np.cross(along, across)])
        return axes / np.linalg.norm(axes, axis=0), length_m


def _library() -> Any:
    try:
        import dex_retargeting.retargeting_config
    except ImportError as error:
        raise DependencyError(
            f"retargeting needs dex-retargeting and torch, on Python 3.11 or 3.12 ({error}); "
            'in handkb\'s folder, with handkb-slim uninstalled: pip install ".[robots]"'
        ) from error
    return dex_retargeting.retargeting_config


def _known_configs(robot: Urdf) -> list[dict[str, Any]]:
    """Those of the library whose links the robot has. A right hand's comes first."""
    files = sorted((Path(_library().__file__).parent / "configs/teleop").glob("*_dexpilot.yml"), reverse=True)
    configs = [yaml.safe_load(file.read_text())["retargeting"] for file in files]
    if found := [c for c in configs if {c["wrist_link_name"], *c["finger_tip_link_names"]} <= set(robot.links)]:
        return found
    ends = [link for link in robot.links if link not in {joint.parent for joint in robot.joints.values()}]
    raise InputError(
        f"{robot.path}: is no hand that dex-retargeting knows; name its fingertips' links, thumb first, with --tips. "
        f"Its last links are {', '.join(ends)}"
    )


def _optimizer(robot: Urdf, wrist: str, tips: list[str], joints: list[str]) -> Any:
    library = _library()
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / f"{Path(folder).name}.urdf").write_bytes(robot.xml)
        links = {"wrist_link_name": wrist, "finger_tip_link_names": tips, "target_joint_names": joints}
        config = library.RetargetingConfig("dexpilot", str(path), project_dist=CLOSE_M, escape_dist=OPEN_M, **links)
        try:
            optimizer = config.build().optimizer
        except (ValueError, RuntimeError, KeyError, IndexError) as error:
            raise InputError(f"{robot.path}: dex-retargeting cannot read it ({error})") from error
        finally:
            for copy in Path(folder).parent.glob(f"dex_retargeting-*/{path.name}"):  # The library leaves it behind.
                shutil.rmtree(copy.parent)
    optimizer.norm_delta = STEADINESS
    return optimizer
