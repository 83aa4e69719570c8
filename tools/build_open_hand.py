"""Build the open hand's asset from the `anny` package: `pip install anny`, then run this file.

Anny's rest pose is bent and spread. Each sampled hand is therefore straightened into anatomical zero and brought
to one size. Its bone lengths are varied further, since Anny's differ little between fingers. The ten shape values
are the principal components of the keypoints, and the vertices follow them by regression.
"""

from pathlib import Path

import numpy as np
import roma
import torch
import trimesh
import tyro
from torch import Tensor
from torch.nn.functional import normalize

from handkb.hand.rig import OPEN_HAND
from handkb.hand.skeleton import BONE_VALUES, JOINT_KEYPOINTS, KEYPOINT_PARENTS

BONES = ["wrist.R", *(f"finger{finger}-{part}.R" for finger in range(1, 6) for part in (1, 2, 3))]
LOCAL_CHANGES = [f"r-hand-fingers-{change}-incr" for change in ("length", "diameter", "distance")]
HAND_LENGTH_M = 0.184
"""From Anny's wrist to the tip of the middle finger, in the mean hand. From the shifted wrist it is 0.18."""
JOINT_SHIFTS_M = {(5, 9, 13, 17): 0.008, (7, 11, 15, 19): -0.002, (0,): -0.004}
"""Towards the elbow. Anny's joints suit animation: its knuckles are at the web, and its wrist is in the forearm."""
THUMB_SHIFT_M = 0.005
"""The thumb's base moves back along its metacarpal."""
HEADS = list(JOINT_KEYPOINTS[1:])
TAILS = [head + 1 for head in HEADS]
BASES = [0, 1, 5, 9, 13, 17]


def main(out: Path = OPEN_HAND, samples: int = 600) -> None:
    torch.manual_seed(0)
    torch.set_default_dtype(torch.float64)
    vertices, keypoints, hinges, weights, faces = sample_anny(samples)
    vertices, keypoints, hinges = into_wrist_frame(vertices, keypoints, hinges)
    vertices, keypoints, frames = straighten(vertices, keypoints, hinges, weights)
    sizes = (keypoints - keypoints[:, KEYPOINT_PARENTS]).norm(dim=-1).sum(-1)[:, None, None]
    factor = HAND_LENGTH_M / (keypoints / sizes).mean(0)[12].norm() / sizes
    vertices, keypoints = vertices * factor, keypoints * factor
    for moved, shift_m in JOINT_SHIFTS_M.items():
        keypoints[:, list(moved), 1] += shift_m
    keypoints[:, 1] -= THUMB_SHIFT_M * frames[0, :, 2]
    vertices, keypoints = vary_bones(vertices - keypoints[:, :1], keypoints - keypoints[:, :1], weights)
    vertices, weights, faces = close_wrist(vertices, weights, faces)
    values = torch.linalg.svd((keypoints - keypoints.mean(0)).flatten(1), full_matrices=False).U[:, :BONE_VALUES]
    arrays = {
        "template": vertices.mean(0),
        "vertex_shapes": torch.tensordot(values.T, vertices - vertices.mean(0), 1) / samples**0.5,
        "keypoints": keypoints.mean(0),
        "keypoint_shapes": torch.tensordot(values.T, keypoints - keypoints.mean(0), 1) / samples**0.5,
        "frames": frames,
        "weights": weights,
    }
    out.parent.mkdir(parents=True, exist_ok=True)
    stored = {name: array.float().numpy() for name, array in arrays.items()} | {"faces": faces.astype(np.uint16)}
    np.savez_compressed(out, allow_pickle=False, **stored)
    print(f"{out}: {vertices.shape[1]} vertices, {len(faces)} faces")


def sample_anny(samples: int) -> tuple[Tensor, Tensor, Tensor, Tensor, np.ndarray]:
    """Adult hands: vertices, 21 keypoints, 15 hinge axes; and their shared skinning weights and faces."""
    import anny

    model = anny.Anny(rig="anny-hand.R", topology="hand.R", local_changes="all", phenotypes="all")
    phenotypes = {name: 0.15 + 0.7 * torch.rand(samples) for name in ("gender", "muscle", "weight", "proportions")}
    phenotypes["age"] = 0.6 + 0.3 * torch.rand(samples)
    changes = {name: 0.3 * torch.randn(samples).clamp(-3, 3) for name in LOCAL_CHANGES}
    rest = model(phenotype_kwargs=phenotypes, local_changes_kwargs=changes)
    bones = [model.bone_labels.index(name) for name in BONES]
    weights = torch.zeros(len(model.vertex_bone_weights), len(model.bone_labels))
    weights = weights.scatter_add(1, model.vertex_bone_indices, model.vertex_bone_weights)[:, bones]
    weights[:, 0] = 1 - weights[:, 1:].sum(1)  # The metacarpals merge into the wrist.
    vertices, keypoints = rest["rest_vertices"], torch.zeros(samples, 21, 3)
    keypoints[:, JOINT_KEYPOINTS] = rest["rest_bone_heads"][:, bones]
    for finger in range(5):  # A tip is the middle of the vertices that lie furthest along the last bone.
        last = 3 * finger + 3
        reach = vertices.mean(0) @ rest["rest_bone_poses"][:, bones[last], :3, 1].mean(0)
        furthest = reach.masked_fill(weights[:, last] < 0.5, -torch.inf).topk(8).indices
        keypoints[:, 4 * finger + 4] = vertices[:, furthest].mean(1)
    return vertices, keypoints, rest["rest_bone_poses"][:, bones[1:], :3, 0], weights, model.faces.numpy()


def into_wrist_frame(vertices: Tensor, keypoints: Tensor, hinges: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    wrist = keypoints[:, :1]
    x, z, along = joint_frames(keypoints[:, 5] - keypoints[:, 17], keypoints[:, 9] - keypoints[:, 0]).unbind(-1)
    axes = torch.stack([x, -along, z], -1)
    return (vertices - wrist) @ axes, (keypoints - wrist) @ axes, hinges @ axes


def joint_frames(hinges: Tensor, bones: Tensor) -> Tensor:
    """Columns: the axes of flexion, abduction and twist."""
    twist = normalize(bones, dim=-1)
    abduction = normalize(torch.linalg.cross(twist, hinges), dim=-1)
    return torch.stack([torch.linalg.cross(abduction, twist), abduction, twist], -1)


def swing(start: Tensor, end: Tensor) -> Tensor:
    """The shortest rotation from one unit vector to another."""
    quaternion = torch.cat([torch.linalg.cross(start, end), 1 + (start * end).sum(-1, keepdim=True)], -1)
    return roma.unitquat_to_rotmat(normalize(quaternion, dim=-1))


def straighten(vertices: Tensor, keypoints: Tensor, hinges: Tensor, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Fingers become straight and parallel. The thumb becomes straight along its metacarpal, which stays."""
    bones = keypoints[:, TAILS] - keypoints[:, HEADS]
    bent = joint_frames(hinges, bones)
    mean = roma.special_procrustes(bent.mean(0))
    directions = torch.cat([mean[:1, :, 2], torch.tensor([[0.0, -1, 0]]).expand(4, 3)])
    # Each digit keeps the roll of its middle bone, so the fingers converge as they close.
    frames = (swing(mean[1::3, :, 2], directions) @ mean[1::3]).repeat_interleave(3, 0)
    turns = frames @ bent.mT
    turns[:, 0] = swing(bent[:, 0, :, 2], directions[:1])
    straight = keypoints.clone()
    for bone, (head, tail) in enumerate(zip(HEADS, TAILS, strict=True)):
        straight[:, tail] = straight[:, head] + bones[:, bone].norm(dim=-1, keepdim=True) * frames[bone, :, 2]
    moved = weights[:, :1] * vertices
    for bone, head in enumerate(HEADS):
        carried = (vertices - keypoints[:, head, None]) @ turns[:, bone].mT + straight[:, head, None]
        moved = moved + weights[:, bone + 1, None] * carried
    return moved, straight, frames


def vary_bones(vertices: Tensor, keypoints: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Stretch whole digits, rows of phalanges and single bones, and move the knuckles."""
    count = len(keypoints)
    stretch = 0.04 * torch.randn(count, 5, 1) + 0.06 * torch.randn(count, 1, 3) + 0.02 * torch.randn(count, 5, 3)
    bones = (keypoints[:, TAILS] - keypoints[:, HEADS]).unflatten(1, (5, 3))
    bases = keypoints[:, BASES[1:]] * 0.04 * torch.randn(count, 1, 3)
    bases[:, 0] += 0.002 * torch.randn(count, 3)
    fingers = torch.cat([bases[:, :, None], bones * stretch[..., None]], 2).cumsum(2).flatten(1, 2)
    shifts = torch.cat([torch.zeros(count, 1, 3), fingers], 1)

    template, joints = vertices.mean(0), keypoints.mean(0)
    follows = torch.zeros(len(template), 21)
    follows[:, BASES] = weights[:, :1] * normalize(torch.cdist(template, joints[BASES]) ** -2, p=1, dim=-1)
    for bone, (head, tail) in enumerate(zip(HEADS, TAILS, strict=True)):
        axis = joints[tail] - joints[head]
        along = ((template - joints[head]) @ axis / axis.square().sum()).clamp(0, 1)
        follows[:, head] += weights[:, bone + 1] * (1 - along)
        follows[:, tail] += weights[:, bone + 1] * along
    return vertices + follows @ shifts, keypoints + shifts


def close_wrist(vertices: Tensor, weights: Tensor, faces: np.ndarray) -> tuple[Tensor, Tensor, np.ndarray]:
    """A fan over the opening makes the mesh watertight."""
    mesh = trimesh.Trimesh(vertices[0].numpy(), faces, process=False)
    rim = mesh.edges[trimesh.grouping.group_rows(mesh.edges_sorted, require_count=1)]
    fan = np.column_stack([rim[:, ::-1], np.full(len(rim), vertices.shape[1])])
    centre = vertices[:, rim[:, 0]].mean(1, keepdim=True)
    return torch.cat([vertices, centre], 1), torch.cat([weights, torch.eye(16)[:1]]), np.vstack([faces, fan])


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
