"""From a tracked hand to commands that are safe to send: within the limits, never too fast, and calm in doubt."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Float

from handkb.estimate.finish import HIDDEN
from handkb.estimate.hand import Hand
from handkb.hand.camera_rig import CameraRig, relative_transforms
from handkb.hand.rig import OpenRig, Rig
from handkb.hand.skeleton import FINGERS
from handkb.robot.robot_hand import RobotHand
from handkb.support.errors import InputError

MAX_SPEED = 6.0
"""In radians a second, where the URDF allows more."""
SURE_MM, UNSURE_MM = 35.0, 60.0
"""A digit slows as its tip's radius grows from the first to the second, where it holds."""
DIGIT_SPEED, RETURN_S = 12.0, 0.4
"""How fast a sure digit's angles are followed, in radians a second; and how long a held one takes to get there."""
MAX_STEP_S, MARGIN, PHOTO_STEPS = 0.1, 0.999, 5
"""A late frame makes no longer a step than the first. The margin is for rounding in the files."""


class Command(NamedTuple):
    """What to send to a robot for one frame."""

    time_s: float
    """The frame's time."""
    status: Literal["tracking", "lost"]
    """While the hand is lost, the positions stay as they were."""
    positions: dict[str, float]
    """By joint, in radians; or in metres for one that slides."""
    held: list[str]
    """The digits that are too unsure to follow."""
    T_camera_wrist: Float[np.ndarray, "4 4"] | None
    """The human wrist's last known pose."""
    T_rig_wrist: Float[np.ndarray, "4 4"] | None = None
    """The same in the frame of the `Retargeter`'s cameras, once one other than the first has seen the hand."""


class Retargeter:
    """Turns one human hand into commands: `update` for a robot that follows live, and `run` for a recording.

    Args:
        robot: The robot's hand.
        max_speed: No joint moves faster than this, nor than the URDF allows.
        rig: The estimator's, if that is not the open hand.
        start: Where the robot's joints are now, by name. `update` moves from there within the speed limits. A joint
            that is not named is taken to be at zero, or at its limit nearest to zero.
        cameras: The calibrated cameras, in the order of the views that the hands are fused from.
    """

    def __init__(
        self,
        robot: RobotHand,
        max_speed: float = MAX_SPEED,
        rig: Rig | None = None,
        start: Mapping[str, float] | None = None,
        cameras: CameraRig | None = None,
    ) -> None:
        if not max_speed > 0:
            raise InputError(f"max_speed must be positive, not {max_speed}")
        positions = dict(zip(robot.joint_names, robot.rest, strict=True)) | dict(start or {})
        if wrong := [name for name, at in positions.items() if name not in robot.joint_names or not np.isfinite(at)]:
            raise InputError(f"start: {wrong[0]!r} must be a number, for one of {', '.join(robot.joint_names)}")
        self.robot, self._rig, self._speeds = robot, rig or OpenRig(), MARGIN * np.minimum(robot.speeds, max_speed)
        self._positions = np.clip(list(positions.values()), robot.low, robot.high)
        self._pose, self._trust = np.zeros((15, 3)), np.zeros(5)
        self._time_s: float | None = None
        self._wrist: np.ndarray | None = None
        self._rig_wrist: np.ndarray | None = None
        self._cameras = cameras
        self._T_camera_rig: np.ndarray | None = None

    def update(self, hand: Hand | None, time_s: float) -> Command:
        """Move towards the next frame's hand, within the speed limits.

        Args:
            hand: The human hand, or None if the frame shows none.
            time_s: The frame's time.

        Returns:
            The command for that frame.
        """
        step_s = 0.0 if self._time_s is None else min(max(time_s - self._time_s, 0), MAX_STEP_S)
        self._time_s, wanted = time_s, _trust(hand)
        self._trust = np.minimum(wanted, self._trust + step_s / RETURN_S)
        if hand is None or not wanted.any():
            return self._command(time_s, "lost", wanted)
        changes = (hand.pose - self._pose).reshape(5, 9)
        shares = (DIGIT_SPEED * step_s * self._trust / np.abs(changes).max(1).clip(1e-9)).clip(max=1)
        self._pose = self._pose + (shares[:, None] * changes).reshape(15, 3)
        self._place(hand)
        steps = self._speeds * step_s * self.robot.by_digit(self._trust)
        within = np.array([self._positions - steps, self._positions + steps])
        skeleton = self._rig.skeleton(self._pose, hand.shape)
        self._positions = self.robot.solve(skeleton, self._rig, within, self._positions)
        return self._command(time_s, "tracking", wanted)

    def run(self, frames: Iterable[tuple[Hand | None, float]]) -> Iterator[Command]:
        """Retarget a recording. It begins in the pose of the first hand.

        Args:
            frames: Pairs of a hand, or None, and its time in seconds.

        Yields:
            A command for each. Frames before the first hand hold its pose, so no step is faster than the limits.
        """
        frames, waiting_s, first = iter(frames), [], None
        for hand, time_s in frames:
            if (trust := _trust(hand)).any():
                self.still(hand)
                self._time_s, self._trust, first = time_s, trust, self._command(time_s, "tracking", trust)
                break
            waiting_s.append(time_s)
        for time_s in waiting_s:
            yield self._command(time_s, "lost", np.zeros(5))._replace(T_camera_wrist=None, T_rig_wrist=None)
        if first:
            yield first
        yield from (self.update(hand, time_s) for hand, time_s in frames)

    def still(self, hand: Hand | None) -> Command:
        """Retarget one photo. No speed limit applies.

        Args:
            hand: The human hand, or None.

        Returns:
            The command that copies it.
        """
        if hand is None or not _trust(hand).any():
            return self._command(0.0, "lost", np.zeros(5))
        skeleton = self._rig.skeleton(hand.pose, hand.shape)
        for _ in range(PHOTO_STEPS):
            self._positions = self.robot.solve(skeleton, self._rig, start=self._positions)
        self._pose = hand.pose
        self._place(hand)
        return self._command(0.0, "tracking", np.ones(5))

    def _place(self, hand: Hand) -> None:
        """A measured length rescales the hand and the cameras' distances alike. Its views tell by how much."""
        self._wrist = hand.T_camera_wrist
        if self._cameras is None:
            return
        poses = self._cameras.T_camera_world
        for view, relative in zip(hand.views[1:], relative_transforms(poses)[1:], strict=False):
            if view and (baseline_m := np.linalg.norm(relative[:3, 3])) > 0:
                self._T_camera_rig = np.array(poses[0], float)
                self._T_camera_rig[:3, 3] *= np.linalg.norm(view.T_view_camera[:3, 3]) / baseline_m
        if self._T_camera_rig is not None:
            self._rig_wrist = np.linalg.solve(self._T_camera_rig, self._wrist)

    def _command(self, time_s: float, status: Literal["tracking", "lost"], trust: np.ndarray) -> Command:
        positions = self._positions.round(7).clip(self.robot.low, self.robot.high).tolist()
        held = [digit for digit, share in zip(FINGERS, trust, strict=True) if not share]
        by_name = dict(zip(self.robot.joint_names, positions, strict=True))
        return Command(time_s, status, by_name, held, self._wrist, self._rig_wrist)


def _trust(hand: Hand | None) -> Float[np.ndarray, "5"]:
    """For each digit, from 0, which holds it, to 1."""
    if hand is None or hand.verdict == "unlike the training data":
        return np.zeros(5)
    return np.interp(hand.joint_radius_mm[4::4] / hand.scale, [SURE_MM, UNSURE_MM], [1, 0]) * (
        hand.hidden[4::4] < HIDDEN
    )
