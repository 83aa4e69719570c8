"""A GLB with a skeleton and a skinned mesh for each hand, animated where a hand has several poses."""

import math
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from handkb.estimate.posterior import KNUCKLE
from handkb.export.glb import TO_VIEWER, matt_material, surface
from handkb.export.gltf import Gltf
from handkb.export.motion import Motion, quaternions, swing
from handkb.hand.camera import Camera
from handkb.hand.skeleton import JOINT_KEYPOINTS, KEYPOINT_PARENTS, KEYPOINTS, TIP_KEYPOINTS

_JOINTS = list(JOINT_KEYPOINTS)


def rigged_glb(motions: Sequence[Motion], camera: Camera | None = None) -> bytes:
    """With the picture's `camera`, through which the hands line up over the footage."""
    file, roots = Gltf(), []
    material, animation = matt_material(file), {"name": "hands", "channels": [], "samplers": []}
    for motion in motions:
        frames = _bone_frames(motion)
        parents = np.concatenate([np.eye(3)[None], frames[list(KEYPOINT_PARENTS[1:])]]).swapaxes(1, 2)
        turns = quaternions(parents[_JOINTS] @ np.array(motion.rotations) @ frames[_JOINTS])
        nodes = _skeleton(file, motion, parents, turns[0])
        roots += [nodes[0], _skinned_mesh(file, motion, nodes, frames, material)]
        if len(motion.times_s) > 1:
            tracks = [(nodes[joint], "rotation", turns[:, bone]) for bone, joint in enumerate(_JOINTS)]
            file.animate(animation, motion.times_s, [(nodes[0], "translation", np.array(motion.wrists_m)), *tracks])
    if animation["channels"]:
        file.add("animations", **animation)
    return file.to_bytes([*roots, _camera(file, camera)] if camera else roots)


def _bone_frames(motion: Motion) -> Float[np.ndarray, "21 3 3"]:
    """Each node's axes at rest. Its y points at its child, which is where Blender draws a bone; a tip's goes on."""
    ends = np.array([KNUCKLE, *(n + (n not in TIP_KEYPOINTS) for n in range(1, 21))])
    bones_m = motion.rest.joints_m[ends] - motion.rest.joints_m[np.take(KEYPOINT_PARENTS, ends)]
    return np.array([swing(np.array([0.0, 1, 0]), bone_m) for bone_m in bones_m])


def _skeleton(file: Gltf, motion: Motion, into_parents: np.ndarray, turns: np.ndarray) -> list[int]:
    """A node for each keypoint, in the first pose."""
    offsets_m = motion.rest.joints_m - motion.rest.joints_m[list(KEYPOINT_PARENTS)]
    offsets_m[0] = motion.wrists_m[0]
    nodes = [
        file.add("nodes", name=f"{motion.name}_{name}", translation=(into_parent @ offset_m).tolist())
        for name, into_parent, offset_m in zip(KEYPOINTS, into_parents, offsets_m, strict=True)
    ]
    for joint, turn in zip(_JOINTS, turns, strict=True):
        children = [nodes[n] for n, parent in enumerate(KEYPOINT_PARENTS) if parent == joint and n]
        file.tree["nodes"][nodes[joint]] |= {"rotation": turn.tolist(), "children": children}
    return nodes


def _camera(file: Gltf, camera: Camera) -> int:
    """glTF has no principal point, so the camera is turned to look at the picture's centre."""
    (width, height), view = camera.picture_px, np.diag(TO_VIEWER)
    lens = {"yfov": 2 * math.atan(height / 2 / camera.fy), "aspectRatio": width / camera.fx / (height / camera.fy)}
    index = file.add("cameras", name="camera", type="perspective", perspective=lens | {"znear": 0.01, "zfar": 100})
    turn = view @ camera.facing(np.array([width - 1, height - 1]) / 2) @ view
    return file.add("nodes", name="camera", camera=index, rotation=quaternions(turn[None])[0].tolist())


def _skinned_mesh(file: Gltf, motion: Motion, nodes: list[int], frames: np.ndarray, material: int) -> int:
    """Most programs read four bones a vertex, so the strongest four are kept."""
    bones = np.argsort(-motion.skinning, 1)[:, :4]
    weights = np.take_along_axis(motion.skinning, bones, 1)
    skin = {
        "JOINTS_0": (np.take(_JOINTS, bones) * (weights > 0)).astype(np.uint8),
        "WEIGHTS_0": weights / weights.sum(1, keepdims=True),
    }
    attributes = surface(motion.rest.vertices_m, motion.rest.faces, motion.colours_mm)
    node = file.mesh_node(motion.name, motion.rest.faces, material, **attributes, **skin)
    unbind = np.tile(np.eye(4), (21, 1, 1))
    unbind[:, :3, :3] = frames  # glTF stores a matrix column by column, which inverts a rotation.
    unbind[:, 3, :3] = -(motion.rest.joints_m[:, None] @ frames)[:, 0]
    file.tree["nodes"][node]["skin"] = file.add(
        "skins", joints=nodes, skeleton=nodes[0], inverseBindMatrices=file.accessor(unbind)
    )
    return node
