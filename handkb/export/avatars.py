"""The hands' motion on a humanoid skeleton: as a VRM Animation, or in Mixamo's bone names.

Both skeletons rest in a T-pose that faces +z with y up, palms down, and no bone turned against the world's axes.
The character faces the camera. Its arms are held so that each hand keeps the orientation that it had in the picture.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from handkb.estimate.hand import Hand
from handkb.export.glb import TO_VIEWER
from handkb.export.gltf import Gltf
from handkb.export.motion import quaternions, swing
from handkb.hand.alignment import nearest_rotation
from handkb.hand.kinematics import BONE_PARENTS
from handkb.hand.rig import Rig
from handkb.hand.skeleton import FINGERS, JOINT_KEYPOINTS, SIDES, Side, reflection

STILL_S = 1.0
"""A photo's pose is held this long: players cannot loop an animation of no length."""
_T_POSE = np.array([[0.0, 1, 0], [0, 0, 1], [1, 0, 0]])
"""From a right hand's wrist frame into the T-pose, where its fingers point along -x."""
_ALONG, _FORWARD, _UPPER_ARM = np.array([-1.0, 0, 0]), np.array([0.0, 0, 1]), np.array([-0.3, -0.85, 0.43])
_BONES = np.array(JOINT_KEYPOINTS[1:])
_BODY = {
    "hips": ("Hips", None, (0, 1.0, 0)),
    "spine": ("Spine", "hips", (0, 0.1, 0)),
    "chest": ("Spine1", "spine", (0, 0.1, 0)),
    "upperChest": ("Spine2", "chest", (0, 0.1, 0)),
    "neck": ("Neck", "upperChest", (0, 0.16, 0)),
    "head": ("Head", "neck", (0, 0.1, 0)),
}
_LIMBS = {
    "UpperLeg": ("UpLeg", "hips", (-0.08, -0.06, 0)),
    "LowerLeg": ("Leg", "UpperLeg", (0, -0.43, 0)),
    "Foot": ("Foot", "LowerLeg", (0, -0.43, 0)),
    "Shoulder": ("Shoulder", "upperChest", (-0.05, 0.11, 0)),
    "UpperArm": ("Arm", "Shoulder", (-0.11, 0, 0)),
    "LowerArm": ("ForeArm", "UpperArm", (-0.28, 0, 0)),
    "Hand": ("Hand", "LowerArm", (-0.27, 0, 0)),
}
"""By VRM's name: Mixamo's, the parent, and the offset from it in metres. Limbs are the right ones."""


class Humanoid(NamedTuple):
    is_vrm: bool
    thumb: tuple[float, float, float]
    """Where the right thumb points at rest."""
    thumb_bends_to: tuple[float, float, float]


VRM = Humanoid(True, (-1, 0, 1), (-1, 0, -1))
MIXAMO = Humanoid(False, (-(3**0.5), -1, 1), (0, -0.4, -1))


@dataclass
class ArmMotion:
    """One side's hand over time, mirrored into a right one."""

    times_s: list[float] = field(default_factory=list)
    wrists: list[Float[np.ndarray, "3 3"]] = field(default_factory=list)
    """From the wrist's frame into the viewer's."""
    bones: list[Float[np.ndarray, "16 3 3"]] = field(default_factory=list)

    def add(self, time_s: float, hand: Hand) -> None:
        """A character has one hand of a side, so a second at the same time is left out."""
        if time_s not in self.times_s[-1:]:
            mirror = reflection(hand.side)
            self.times_s.append(time_s)
            self.wrists.append(mirror @ np.diag(TO_VIEWER) @ hand.T_camera_wrist[:3, :3] @ mirror)
            self.bones.append(hand.bone_rotations.astype(np.float32))


def humanoid_glb(arms: Mapping[Side, ArmMotion], rig: Rig, humanoid: Humanoid) -> bytes:
    file = Gltf()
    nodes, animation = _skeleton(file, rig, humanoid), {"name": "hands", "channels": [], "samplers": []}
    for side, arm in arms.items():
        times_s, turns = arm.times_s, arm_rotations(arm, side, rig, humanoid)
        if len(times_s) == 1:
            times_s, turns = [times_s[0], times_s[0] + STILL_S], turns.repeat(2, 0)
        file.animate(
            animation, times_s, [(nodes[side + name], "rotation", turns[:, n]) for n, name in enumerate(ARM_BONES)]
        )
    file.add("animations", **animation)
    if humanoid.is_vrm:
        bones = {name: {"node": node} for name, node in nodes.items()}
        file.tree["extensionsUsed"] = ["VRMC_vrm_animation"]
        file.tree["extensions"] = {"VRMC_vrm_animation": {"specVersion": "1.0", "humanoid": {"humanBones": bones}}}
    else:
        file.add("skins", joints=list(range(len(file.tree["nodes"]))))  # So that importers make an armature of it.
    return file.to_bytes([nodes["hips"]])


def _digit_bone(bone: int) -> tuple[str, str]:
    """VRM's name and Mixamo's, without the side."""
    digit, step = FINGERS[bone // 3].capitalize(), bone % 3
    parts = ("Metacarpal", "Proximal", "Distal") if digit == "Thumb" else ("Proximal", "Intermediate", "Distal")
    return digit + parts[step], f"Hand{digit.replace('Little', 'Pinky')}{step + 1}"


ARM_BONES = ("UpperArm", "LowerArm", "Hand", *(_digit_bone(bone)[0] for bone in range(15)))
"""VRM's names of the bones that turn, without their side."""


def arm_rotations(arm: ArmMotion, side: Side, rig: Rig, humanoid: Humanoid) -> Float[np.ndarray, "frames 18 4"]:
    """The quaternions of the `ARM_BONES`, each against its parent."""
    return quaternions(reflection(side) @ _local_rotations(arm, rig, humanoid) @ reflection(side))


def rest_offsets_m(rig: Rig, humanoid: Humanoid) -> dict[str, Float[np.ndarray, "3"]]:
    """From its parent to each bone of the right limbs, by VRM's names, and to tips such as "IndexDistalTip"."""
    joints_m, offsets_m = rig.straight.joints_m, {name: np.array(limb[2]) for name, limb in _LIMBS.items()}
    for bone, keypoint in enumerate(_BONES):
        direction, name = _frame(*humanoid[1:])[:, 0] if bone < 3 else _ALONG, _digit_bone(bone)[0]
        before_m, after_m = np.linalg.norm(np.diff(joints_m[keypoint - 1 : keypoint + 2], axis=0), axis=-1)
        offsets_m[name] = before_m * direction if bone % 3 else _T_POSE @ joints_m[keypoint]
        offsets_m |= {f"{name}Tip": after_m * direction} if bone % 3 == 2 else {}
    return offsets_m


def _skeleton(file: Gltf, rig: Rig, humanoid: Humanoid) -> dict[str, int]:
    """The nodes by VRM's names. A VRM Animation must hold the whole body."""
    nodes: dict[str, int] = {}

    def add(name: str, parent: str | None, offset_m: np.ndarray) -> int:
        node = file.add("nodes", name=name, translation=offset_m.tolist())
        if parent:
            file.tree["nodes"][nodes[parent]].setdefault("children", []).append(node)
        return node

    for name, (other, parent, place_m) in _BODY.items():
        nodes[name] = add(name if humanoid.is_vrm else f"mixamorig:{other}", parent, np.array(place_m))
    offsets_m, limbs = rest_offsets_m(rig, humanoid), {name: limb[:2] for name, limb in _LIMBS.items()}
    for bone, (name, other) in enumerate(map(_digit_bone, range(15))):
        limbs[name] = other, _digit_bone(bone - 1)[0] if bone % 3 else "Hand"
    tips = {name: f"{other[:-1]}4" for name, other in map(_digit_bone, range(2, 15, 3))}
    for side in SIDES:
        prefix, mirror = side if humanoid.is_vrm else f"mixamorig:{side.capitalize()}", reflection(side)
        for name, (other, above) in limbs.items():
            parent = above if above in _BODY else side + above
            nodes[side + name] = add(prefix + (name if humanoid.is_vrm else other), parent, mirror @ offsets_m[name])
        for name, other in tips.items():
            add(prefix + (f"{name}Tip" if humanoid.is_vrm else other), side + name, mirror @ offsets_m[f"{name}Tip"])
    return nodes


def _local_rotations(arm: ArmMotion, rig: Rig, humanoid: Humanoid) -> Float[np.ndarray, "frames 18 3 3"]:
    """Of a right upper arm, forearm, hand and 15 digit bones, each against its parent."""
    directions = (rig.straight.joints_m[_BONES + 1] - rig.straight.joints_m[_BONES]) @ _T_POSE.T
    bends = np.cross(rig.axes[..., 0].sum(0) @ _T_POSE.T, directions)
    # Each of these turns a bone from the character's rest into the hand model's.
    thumb = [_frame(directions[bone], bends[bone]) @ _frame(*humanoid[1:]).T for bone in range(3)]
    rests = np.array([np.eye(3), *thumb, *(swing(_ALONG, direction) for direction in directions[3:])])
    world = np.array(arm.wrists)[:, None] @ np.array(arm.bones) @ _T_POSE.T @ rests
    forearm = nearest_rotation(world[:, 0].sum(0))
    upper = _frame(_UPPER_ARM, forearm @ _ALONG + 0.1 * _FORWARD) @ _frame(_ALONG, _FORWARD).T
    still = np.broadcast_to([upper, upper.T @ forearm], (len(world), 2, 3, 3))
    digits = world[:, BONE_PARENTS].swapaxes(-1, -2) @ world[:, 1:]
    return np.concatenate([still, forearm.T @ world[:, :1], digits], 1)


def _frame(along: np.ndarray | tuple[float, ...], towards: np.ndarray | tuple[float, ...]) -> Float[np.ndarray, "3 3"]:
    """Its columns are a bone's direction, the way that it bends, and its hinge."""
    hinge = np.cross(along, towards)
    axes = np.column_stack([along, np.cross(hinge, along), hinge])
    return np.asarray(axes / np.linalg.norm(axes, axis=0))
