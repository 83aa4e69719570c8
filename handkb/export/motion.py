"""One hand as a skeleton with a skin, and its poses over time; and that motion as a BVH file."""

import io
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Float

from handkb.estimate.hand import Hand
from handkb.export.glb import TO_VIEWER
from handkb.hand.kinematics import BONE_PARENTS
from handkb.hand.rig import HandMesh, Rig
from handkb.hand.rotations import rotation_matrices, rotation_vectors, unit_quaternions
from handkb.hand.skeleton import KEYPOINT_PARENTS, KEYPOINTS, TIP_KEYPOINTS, reflection
from handkb.support.errors import InputError


@dataclass
class Motion:
    """In a viewer's axes, with y up. At rest the hand is straight, and its fingers point up."""

    name: str
    rest: HandMesh
    skinning: Float[np.ndarray, "vertices 16"]
    colours_mm: Float[np.ndarray, " vertices"]
    """The radii of the first pose."""
    times_s: list[float] = field(default_factory=list)
    wrists_m: list[Float[np.ndarray, "3"]] = field(default_factory=list)
    rotations: list[Float[np.ndarray, "16 3 3"]] = field(default_factory=list)
    """Of each joint against its parent; the wrist's is against the world."""

    @classmethod
    def of(cls, identity: int, hand: Hand, rig: Rig) -> "Motion":
        rest = rig.posed(np.zeros((15, 3)), hand.shape, np.diag([*hand.scale * TO_VIEWER, 1]), hand.side)
        return cls(f"hand_{identity}_{hand.side}", rest, rig.skinning, hand.vertex_radius_mm)

    def add(self, time_s: float, hand: Hand) -> None:
        mirror, view = reflection(hand.side), np.diag(TO_VIEWER)
        world = view @ hand.T_camera_wrist[:3, :3] @ mirror @ hand.bone_rotations @ mirror @ view
        self.times_s.append(time_s)
        self.wrists_m.append(TO_VIEWER * hand.joints_m[0])
        self.rotations.append(np.concatenate([world[:1], world[BONE_PARENTS].swapaxes(1, 2) @ world[1:]], dtype="f4"))


_TURNS = "Zrotation Yrotation Xrotation"
"""Flexion is about x, and passes 90°. As the middle axis it would lock there."""
STILL_S = 1 / 30


def quaternions(rotations: Float[np.ndarray, "frames *n 3 3"]) -> Float[np.ndarray, "frames *n 4"]:
    """x, y, z, w. Each has the sign that is nearest to the one before, so that no player takes the long way round."""
    turns = unit_quaternions(rotations)
    turns[1:] *= np.where((turns[1:] * turns[:-1]).sum(-1) < 0, -1, 1).cumprod(0)[..., None]
    return turns


def swing(start: Float[np.ndarray, "3"], end: Float[np.ndarray, "3"]) -> Float[np.ndarray, "3 3"]:
    """The least rotation from one direction to another."""
    axis = np.cross(start, end)
    return rotation_matrices(axis / (np.linalg.norm(axis) + 1e-12) * np.arctan2(np.linalg.norm(axis), start @ end))


def check_resampling(steps: float, frames: int) -> None:
    """A clip of a few frames at very uneven times would fill a disk, in a format that has one frame rate."""
    if steps > (most := 10_000 + 10 * frames):
        raise InputError(
            f"at one frame rate, as pose and bvh need, its {frames:,} frames would become {steps:,.0f}, which is over "
            f"the limit of {most:,}; export rig or npz, which keep each frame's time"
        )


def bvh(motion: Motion, frames: int) -> bytes:
    """In centimetres, with y up. BVH has one frame time, so the poses are resampled at the usual one.

    `frames` counts the whole clip's.
    """
    times_s, rotations = np.array(motion.times_s), np.array(motion.rotations)
    step_s = float(np.median(np.diff(times_s))) if len(times_s) > 1 else STILL_S
    check_resampling(times_s[-1] / step_s, frames)
    grid_s = (step_s * np.arange(round(times_s[-1] / step_s) + 1)).clip(times_s[0], times_s[-1])
    columns = [100 * np.interp(grid_s, times_s, axis) for axis in np.transpose(motion.wrists_m)]
    before, shares = np.divmod(np.interp(grid_s, times_s, np.arange(len(times_s))), 1)
    first, second = (rotations[(before.astype(int) + n).clip(max=len(times_s) - 1)] for n in (0, 1))
    steps = rotation_vectors(first.swapaxes(-1, -2) @ second) * shares[:, None, None]
    (xx, _, _), (yx, _, _), (zx, zy, zz) = np.moveaxis(first @ rotation_matrices(steps), (2, 3), (0, 1))
    angles = np.stack([np.arctan2(yx, xx), np.arctan2(-zx, np.hypot(xx, yx)), np.arctan2(zy, zz)], -1)
    columns += list(np.degrees(np.unwrap(angles, axis=0)).reshape(len(grid_s), -1).T)
    lines = ["HIERARCHY", *_hierarchy(motion, 0), "MOTION", f"Frames: {len(grid_s)}", f"Frame Time: {step_s:.8f}"]
    np.savetxt(content := io.BytesIO(), np.transpose(columns), "%.4f", header="\n".join(lines), comments="")
    return content.getvalue()


def _hierarchy(motion: Motion, keypoint: int) -> Iterator[str]:
    offset_cm = 100 * (motion.rest.joints_m[keypoint] - motion.rest.joints_m[KEYPOINT_PARENTS[keypoint]])
    yield "End Site" if keypoint in TIP_KEYPOINTS else f"{'JOINT' if keypoint else 'ROOT'} {KEYPOINTS[keypoint]}"
    yield "{"
    yield "  OFFSET {:.4f} {:.4f} {:.4f}".format(*offset_cm)
    if keypoint not in TIP_KEYPOINTS:
        yield f"  CHANNELS 3 {_TURNS}" if keypoint else f"  CHANNELS 6 Xposition Yposition Zposition {_TURNS}"
    for child, parent in enumerate(KEYPOINT_PARENTS):
        if child and parent == keypoint:
            yield from (f"  {line}" for line in _hierarchy(motion, child))
    yield "}"
