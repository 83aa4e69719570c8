"""A GLB with a skeleton and a skinned mesh for each hand, animated where a hand has several poses."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from handkb.export.glb import matt_material, surface
from handkb.export.gltf import Gltf
from handkb.export.motion import Motion, rotation_vectors
from handkb.hand.skeleton import JOINT_KEYPOINTS, KEYPOINT_PARENTS, KEYPOINTS

_JOINTS = list(JOINT_KEYPOINTS)


def rigged_glb(motions: Sequence[Motion]) -> bytes:
    file, roots = Gltf(), []
    material, animation = matt_material(file), {"name": "hands", "channels": [], "samplers": []}
    for motion in motions:
        quaternions = _quaternions(motion)
        nodes = _skeleton(file, motion, quaternions[0])
        roots += [nodes[0], _skinned_mesh(file, motion, nodes, material)]
        if len(motion.times_s) > 1:
            tracks = [(nodes[joint], "rotation", quaternions[:, bone]) for bone, joint in enumerate(_JOINTS)]
            _animate(file, animation, motion.times_s, [(nodes[0], "translation", np.array(motion.wrists_m)), *tracks])
    if animation["channels"]:
        file.add("animations", **animation)
    return file.to_bytes(roots)


def _quaternions(motion: Motion) -> np.ndarray:
    """Each has the sign that is nearest to the one before, so that no player takes the long way round."""
    halves = rotation_vectors(np.array(motion.rotations)) / 2
    angles = np.linalg.norm(halves, axis=-1, keepdims=True)
    quaternions = np.concatenate([halves * np.sinc(angles / np.pi), np.cos(angles)], -1)
    quaternions[1:] *= np.where((quaternions[1:] * quaternions[:-1]).sum(-1) < 0, -1, 1).cumprod(0)[..., None]
    return np.asarray(quaternions)


def _skeleton(file: Gltf, motion: Motion, quaternions: np.ndarray) -> list[int]:
    """A node for each keypoint, in the first pose."""
    offsets_m = motion.rest.joints_m - motion.rest.joints_m[list(KEYPOINT_PARENTS)]
    offsets_m[0] = motion.wrists_m[0]
    nodes = [
        file.add("nodes", name=f"{motion.name}_{name}", translation=offset.tolist())
        for name, offset in zip(KEYPOINTS, offsets_m, strict=True)
    ]
    for joint, quaternion in zip(_JOINTS, quaternions, strict=True):
        children = [nodes[n] for n, parent in enumerate(KEYPOINT_PARENTS) if parent == joint and n]
        file.tree["nodes"][nodes[joint]] |= {"rotation": quaternion.tolist(), "children": children}
    return nodes


def _skinned_mesh(file: Gltf, motion: Motion, nodes: list[int], material: int) -> int:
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
    unbind[:, 3, :3] = -motion.rest.joints_m  # glTF stores a matrix column by column.
    file.tree["nodes"][node]["skin"] = file.add(
        "skins", joints=nodes, skeleton=nodes[0], inverseBindMatrices=file.accessor(unbind)
    )
    return node


def _animate(
    file: Gltf, animation: dict[str, Any], times_s: list[float], tracks: list[tuple[int, str, np.ndarray]]
) -> None:
    times = file.accessor(np.array(times_s, float))
    for node, path, values in tracks:
        animation["channels"].append({"sampler": len(animation["samplers"]), "target": {"node": node, "path": path}})
        animation["samplers"].append({"input": times, "output": file.accessor(values), "interpolation": "LINEAR"})
