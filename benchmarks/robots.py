"""Measure robot hands as they copy clips, in MuJoCo: how deep their links overlap, and whether their pinches close."""

import shutil
import time
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from xml.etree import ElementTree

import mujoco
import numpy as np
import tyro
from pinches import APART_MM, PINCHES, Pinches

from handkb.cli.reporting import guarded
from handkb.estimate.estimator import HandEstimator
from handkb.hand.skeleton import FINGERS
from handkb.robot.retargeter import Retargeter
from handkb.robot.robot_hand import RobotHand
from handkb.track.tracker import TrackedFrame, Tracker, track_video

DEEP_MM, ASTRAY_MM = 3.0, 20.0
"""An overlap counts from the first, and a fingertip is astray from the second."""


def main(
    folder: Path,
    /,
    clips: tuple[Path, ...],
    robots: tuple[str, ...] = ("leap_hand_right", "allegro_hand_right", "shadow_hand_right"),
    checkpoint: str = "default",
) -> None:
    """Each robot copies each clip three times: heedless of collisions, avoiding them, and without its meshes.

    Args:
        folder: Holds the robots' URDFs and meshes at any depth, as dexsuite/dex-urdf does.
        clips: Videos of one hand. Pinches are known for one_hand.mp4 and fist_then_pinch.mp4.
        robots: The URDFs' names, without the suffix.
        checkpoint: default, resnet50, or a folder.
    """
    estimator = HandEstimator(checkpoint)
    for clip in clips:
        frames = list(track_video(clip, Tracker(estimator)))
        for robot in robots:
            compare(min(folder.rglob(f"{robot}.urdf")), clip.stem, frames)


def compare(urdf: Path, clip: str, frames: Sequence[TrackedFrame]) -> None:
    with TemporaryDirectory() as folder:
        robots = {
            "heedless": RobotHand(urdf, avoid_collisions=False),
            "avoiding": RobotHand(urdf),
            "no meshes": RobotHand(shutil.copy(urdf, folder)),
        }
    simulated, copies = Simulated(urdf), {}
    for name, robot in robots.items():
        copies[name] = copy = Copy(robot, simulated, frames)
        print(f"{clip}, {urdf.stem}, {name}: {copy.figures(PINCHES.get(clip, {}))}")
    shifts_mm = 1000 * np.linalg.norm(copies["avoiding"].tips_m - copies["heedless"].tips_m, axis=-1)
    free_mm = shifts_mm[copies["heedless"].overlaps_mm == 0].max(1)
    print(
        f"{clip}, {urdf.stem}: avoiding moves a tip by {shifts_mm.mean():.1f} mm on average; of the {len(free_mm)} "
        f"frames in which nothing would touch, {(free_mm > ASTRAY_MM).sum()} have one over {ASTRAY_MM:g} mm off"
    )


class Simulated:
    """A URDF as MuJoCo reads it. Its root floats, as on an arm: MuJoCo lets the two sides of a joint overlap, unless
    one is fixed to the world."""

    def __init__(self, urdf: Path) -> None:
        robot = ElementTree.parse(urdf).getroot()
        for mesh in robot.iter("mesh"):
            mesh.set("filename", str(urdf.resolve().parent / mesh.attrib["filename"]))
        for link in robot.findall("link[@name='world']") + robot.findall("joint/parent[@link='world']"):
            link.attrib = dict.fromkeys(link.attrib, "mount")
        children = {child.get("link") for child in robot.findall("joint/child")}
        (root,) = {link.get("name") for link in robot.findall("link")} - children
        robot.extend(
            ElementTree.fromstring(
                '<added><mujoco><compiler strippath="false" fusestatic="false" balanceinertia="true" boundmass="1e-3" '
                'boundinertia="1e-6"/></mujoco><link name="world"/><joint name="floating" type="floating">'
                f'<parent link="world"/><child link="{root}"/></joint></added>'
            )
        )
        self._model = mujoco.MjModel.from_xml_string(ElementTree.tostring(robot, encoding="unicode"))
        self._data = mujoco.MjData(self._model)

    def move(self, positions: dict[str, float]) -> "Simulated":
        """Mimic joints stay at zero, so this is for robots without any."""
        for name, position in positions.items():
            self._data.joint(name).qpos = position
        mujoco.mj_kinematics(self._model, self._data)
        return self

    def overlap_mm(self) -> float:
        """The deepest contact."""
        mujoco.mj_collision(self._model, self._data)
        return -1000 * float(self._data.contact.dist.min(initial=0))

    def gap_mm(self, one: str, other: str) -> float:
        """Between the last bones that carry two fingertips. An overlap is negative."""
        bones = self._model.body_weldid[self._model.geom_bodyid]
        pairs = product(*(np.flatnonzero(bones == self._model.body(tip).weldid) for tip in (one, other)))
        return 1000 * float(min(mujoco.mj_geomDistance(self._model, self._data, *pair, 1.0, None) for pair in pairs))


class Copy:
    """One robot's commands for one clip."""

    def __init__(self, robot: RobotHand, simulated: Simulated, frames: Sequence[TrackedFrame]) -> None:
        self._robot, self._simulated, self._times_s = robot, simulated, [frame.time_s for frame in frames]
        self._hands, started_s = [frame.hands[0].hand if frame.hands else None for frame in frames], time.process_time()
        commands = list(Retargeter(robot).run(zip(self._hands, self._times_s, strict=True)))
        self._each_ms = 1000 * (time.process_time() - started_s) / len(frames)
        self._positions = np.array([list(command.positions.values()) for command in commands])
        self.tips_m = np.array(list(map(robot.tips_m, self._positions)))
        self.overlaps_mm = np.array([self._at(row).overlap_mm() for row in self._positions])

    def _at(self, positions: np.ndarray) -> Simulated:
        return self._simulated.move(dict(zip(self._robot.joint_names, positions, strict=True)))

    def figures(self, pinches: Pinches) -> str:
        halfway_mm = max(self._at(row).overlap_mm() for row in (self._positions[1:] + self._positions[:-1]) / 2)
        (thumb, *tips), least_mm, opened_mm = self._robot.tips, [], []
        for finger, tip in zip(FINGERS[1:], tips, strict=False):
            gaps_mm = np.array([self._at(row).gap_mm(thumb, tip) for row in self._positions])
            least_mm += [f"{gaps_mm[pinches[finger]].min():.1f}"] if finger in pinches else []
            opened_mm += list(gaps_mm[[bool(hand and hand.pinch_mm[finger].value > APART_MM) for hand in self._hands]])
        speeds = np.abs(np.diff(self._positions, axis=0)) / np.diff(self._times_s)[:, None] / self._robot.speeds
        return (
            f"overlaps over {DEEP_MM:g} mm in {(self.overlaps_mm > DEEP_MM).sum()} of {len(self._hands)} frames, "
            f"deepest {self.overlaps_mm.max():.1f}, halfway between commands {halfway_mm:.1f}; least gap in each pinch "
            f"{', '.join(least_mm)}; median gap while the hand's is wide {np.median(opened_mm):.0f} mm; "
            f"greatest speed over the URDF's {speeds.max():.3f}; {self._each_ms:.1f} ms of CPU a frame"
        )


if __name__ == "__main__":
    raise SystemExit(guarded(lambda: tyro.cli(main, description=__doc__)))
