"""The error head: from the members' answers and the detector's, a covariance over the joints, and which tips touch.

It corrects the logarithms of what the members expect of their own error. So a checkpoint that has had no 3D truth to
learn from, whose head is zero, still has a covariance.
"""

from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor, nn

from handkb.hand.kinematics import BONE_PARENTS, KEYPOINT_BONES, MOVES
from handkb.hand.rig import Rig
from handkb.hand.skeleton import JOINT_KEYPOINTS, KEYPOINT_PARENTS
from handkb.networks.detector import Standardised

OWN, MIXED, TOUCHING = 24, 48, 16
JOINT_CUES, HAND_CUES, TIP_CUES = 19, 30, 14
FLEXION_RAD, ABDUCTION_RAD, BONE_M, STRETCH, UNIT_M = 0.15, 0.08, 0.001, 0.1, 0.02
"""The deviations that the head corrects, beside the members' own: of angles, of a bone's end, and of all depths as a
share. The last is the unit in which it counts the distance of two tips."""
UNSEEN_M = 0.009
"""A margin on the bone that ends at a hidden joint, which training does not see and so cannot undo. The head learns
from drawn covers over common poses, under which a finger is guessed better than it can be behind real things."""
NEAR_M, BEHIND_M = 0.015, 0.02
"""A joint lies behind another if it is about this near to it in the picture, and this much further away."""


class Answers(NamedTuple):
    """The ensemble's, for a batch of right hands. Metres are in the wrist's frame, and 2D points in the crop."""

    pose: Float[Tensor, "batch 15 3"]
    shape: Float[Tensor, "batch values"]
    joints_m: Float[Tensor, "batch 21 3"]
    bone_rotations: Float[Tensor, "batch 16 3 3"]
    """These four are of the members' mean."""
    member_poses: Float[Tensor, "batch members 15 3"]
    member_joints_m: Float[Tensor, "batch members 21 3"]
    member_rotations: Float[Tensor, "batch members 3 3"]
    member_scales: Float[Tensor, "batch members 1"]
    member_keypoints: Float[Tensor, "batch members 21 2"]
    member_sigmas: Float[Tensor, "batch members 21"]
    member_depth_sigmas: Float[Tensor, "batch members 21"]
    member_forearms: Float[Tensor, "batch members 4"]
    """A direction in the wrist's frame, and its deviation in radians."""


class Cues(NamedTuple):
    """What the head reads, and the hand along the crop's axes."""

    joints: Float[Tensor, "batch 21 cues"]
    hand: Float[Tensor, "batch cues"]
    tips: Float[Tensor, "batch 4 cues"]
    rotation: Float[Tensor, "batch 3 3"]
    points_m: Float[Tensor, "batch 21 3"]
    axes: Float[Tensor, "batch 30 3"]
    """Of each joint's flexion and abduction."""
    sigmas_m: Float[Tensor, "batch 21 2"]
    """The members' own, across the line of sight and along it."""
    offsets_m: Float[Tensor, "batch members 21 3"]
    """Of each member's joints from their mean."""
    hidden: Float[Tensor, "batch 21"]


class ErrorHead(nn.Module):
    parents: Tensor
    pivots: Tensor
    chains: Tensor
    bone_parents: Tensor
    moves: Tensor
    inherits: Tensor
    rest_axes: Tensor
    tip_offsets: Tensor

    def __init__(self, rig: Rig) -> None:
        super().__init__()
        self.joint, self.hand = Standardised(JOINT_CUES, OWN, 0.05), Standardised(HAND_CUES, MIXED, 0.2)
        self.own, self.chain = nn.Linear(OWN, MIXED), nn.Linear(5 * OWN, MIXED, bias=False)
        self.places, self.levels = nn.Parameter(torch.zeros(21, MIXED)), nn.Parameter(torch.zeros(21, 7))
        self.tip, self.last, self.touch = Standardised(TIP_CUES, TOUCHING), nn.Linear(MIXED, 7), nn.Linear(TOUCHING, 2)
        for parameter in (*self.last.parameters(), *self.touch.parameters()):
            nn.init.zeros_(parameter)
        tips = torch.eye(21)[4::4]
        digits = [[0, *range(k // 4 * 4 + 1, k // 4 * 4 + 5)] for k in range(20)]
        constants = {
            "parents": [9, *KEYPOINT_PARENTS[1:]],
            "pivots": JOINT_KEYPOINTS[1:],
            "chains": [[0, 1, 5, 9, 17], *digits],
            "bone_parents": BONE_PARENTS,
            "moves": MOVES[KEYPOINT_BONES].reshape(21, 15, 3)[..., :2].reshape(21, 30, 1).astype(float),
            "inherits": [[float(0 < j <= k and (j - 1) // 4 == (k - 1) // 4) for j in range(21)] for k in range(21)],
            "rest_axes": rig.axes[..., :2],
            "tip_offsets": tips[1:] - tips[0],
        }
        for name, values in constants.items():
            tensor = torch.as_tensor(values)
            self.register_buffer(name, tensor.float() if tensor.is_floating_point() else tensor, persistent=False)

    def adapt(self, cues: Cues) -> None:
        for layer, inputs in zip((self.joint, self.hand, self.tip), cues, strict=False):
            layer.adapt(inputs)

    def cues(self, answers: Answers, seen: Float[Tensor, "batch 21 4"], odds: Float[Tensor, "batch 4"]) -> Cues:
        """`seen` is the detector's x, y and depth of each keypoint in the crop, and the probability that it is hidden.

        `odds` are its log odds of a hand (two), of a right hand in this crop, and of an occlusion.
        """
        scales, hidden = answers.member_scales, seen[..., 3]
        scale, rotation = scales.mean(1), _orthonormal(answers.member_rotations.mean(1))
        points_m = _centred(answers.joints_m) @ rotation.mT
        offsets_m = (
            _centred(answers.member_joints_m) @ answers.member_rotations.mT * (scales / scale[:, None])[..., None]
        )
        offsets_m = offsets_m - offsets_m.mean(1, keepdim=True)
        turns = answers.bone_rotations
        axes = rotation[:, None] @ (turns[:, self.bone_parents] @ self.rest_axes[0] + turns[:, 1:] @ self.rest_axes[1])
        sigmas_m = (torch.stack([answers.member_sigmas, answers.member_depth_sigmas], -1) / scales[..., None]).mean(1)
        bones = points_m - points_m[:, self.parents]
        bones = bones / _length(bones)[..., None]
        apart_m, squares_m2 = points_m[:, :, None] - points_m[:, None], offsets_m.square().mean(1)
        behind = (-apart_m[..., :2].square().sum(-1) / NEAR_M**2).exp() * (apart_m[..., 2] / BEHIND_M).clamp(0, 1)
        misses_m = torch.cat([seen[..., :2] - answers.member_keypoints.mean(1), seen[..., 2:3]], -1) / scale[..., None]
        lengths_m = [
            squares_m2.sum(-1).sqrt(),
            squares_m2[..., 2].sqrt(),
            *sigmas_m.unbind(-1),
            _length(misses_m[..., :2]),
            (misses_m[..., 2] - points_m[..., 2]).abs(),
        ]
        places = [
            hidden,
            bones[..., 2],
            bones[..., 2].abs(),
            behind.sum(-1).log1p(),
            points_m[..., 2],
            _length(points_m),
        ]
        spreads = (answers.member_poses - answers.pose[:, None])[..., :2].square().mean(1) ** 0.25
        sight = _cross(axes[..., 0], bones[:, self.pivots + 1])[..., 2:]
        angles = torch.cat([answers.pose[..., :2], spreads, sight.abs(), axes[..., 2, :].abs()], -1)
        parts = [(torch.stack(lengths_m, -1) + 0.001).log(), torch.stack(places, -1)]
        joints = torch.cat([*parts, torch.eye(21).to(angles)[:, self.pivots] @ angles], -1)
        turned = (answers.member_rotations - rotation[:, None]).square().mean(1).sqrt().sum((1, 2))[:, None] + 0.01
        hand = torch.cat([joints.mean(1), rotation[:, 2], rotation[:, 2].abs(), turned.log(), odds.clamp(-7, 7)], 1)
        tips = self._tip_cues(answers, points_m, seen[..., :3] / scale[..., None], sigmas_m, hidden)
        return Cues(joints, hand, tips, rotation, points_m, axes.mT.flatten(1, 2), sigmas_m, offsets_m, hidden)

    def _tip_cues(self, answers: Answers, points_m: Tensor, seen_m: Tensor, sigmas_m: Tensor, hidden: Tensor) -> Tensor:
        """The first is the tips' distance. Depth has cues of its own, since tips may overlap in the picture alone."""
        ours_m, theirs_m = (each[:, 8::4] - each[:, 4:5] for each in (points_m, seen_m))
        members_m = _length(self.tip_offsets @ answers.member_joints_m)
        lengths_m = [
            _length(self.tip_offsets @ answers.joints_m),
            *(part for each in (ours_m, theirs_m) for part in (_length(each[..., :2]), each[..., 2].abs())),
            5 * (members_m - members_m.mean(1, keepdim=True)).abs().mean(1),
            (sigmas_m[:, 4:5] + sigmas_m[:, 8::4]).sum(-1),
        ]
        # A finger that pinches on purpose is more bent than the others, and nearer to the thumb in the picture.
        flexions, nearness = answers.pose[:, 3:, 0].unflatten(1, (4, 3)), (0.2 + lengths_m[3] / UNIT_M).log()
        apart = [each - each.mean(1, keepdim=True) for each in (flexions.sum(-1), nearness)]
        others = torch.stack([hidden[:, 4:5].maximum(hidden[:, 8::4]), nearness, *apart], -1)
        return torch.cat([torch.stack(lengths_m, -1) / UNIT_M, flexions, others], -1)

    def root(self, cues: Cues) -> Float[Tensor, "batch 21 3 sources"]:
        """A square root of the aleatoric covariance: how each of many independent errors moves the joints.

        An angle's error swings its digit, a bone's is inherited by the joints beyond it, and a joint has one of its
        own. The last stretches all depths.
        """
        own = self.joint(cues.joints).relu()
        mixed = self.own(own) + self.chain(own[:, self.chains].flatten(2)) + self.hand(cues.hand)[:, None]
        factors = (self.last((mixed + self.places).relu()) + self.levels).clamp(-5, 4).exp()
        angles, bone, joint, stretch = factors.split([2, 2, 2, 1], -1)
        angles = (angles[:, self.pivots] * angles.new_tensor([FLEXION_RAD, ABDUCTION_RAD])).flatten(1)
        arms_m = cues.points_m[:, :, None] - cues.points_m[:, None, self.pivots.repeat_interleave(2)]
        swings = _cross((cues.axes * angles[..., None])[:, None], arms_m) * self.moves
        if not self.training:
            bone = (bone.square() + (UNSEEN_M / BONE_M * cues.hidden[..., None]).square()).sqrt()
        axes, depth = torch.eye(3).to(own), torch.tensor([[0.0], [0], [1]]).to(own)
        shifts = [
            (shares[:, None, :, None] * axes[:, None]).flatten(2) * sigmas[..., [0, 0, 1]].flatten(1)[:, None, None]
            for shares, sigmas in ((self.inherits, BONE_M * bone), (torch.eye(21).to(own), cues.sigmas_m * joint))
        ]
        stretches = (STRETCH * stretch.mean(1, keepdim=True) * cues.points_m[..., 2:])[..., None] * depth
        return torch.cat([swings.mT, *shifts, stretches], -1)

    def touches(self, cues: Cues) -> tuple[Float[Tensor, "batch 4"], Float[Tensor, "batch 4"]]:
        """The log odds that the thumb touches each finger; and if so, the distance of their tips."""
        odds, change = self.touch(self.tip(cues.tips).relu()).unbind(-1)
        return odds, UNIT_M * (cues.tips[..., 0].clamp(max=1) + change)


def _centred(points: Tensor) -> Tensor:
    return points - points.mean(-2, keepdim=True)


def _length(vectors: Tensor) -> Tensor:
    return (vectors.square().sum(-1) + 1e-12).sqrt()


def _cross(one: Tensor, other: Tensor) -> Tensor:
    return one[..., [1, 2, 0]] * other[..., [2, 0, 1]] - one[..., [2, 0, 1]] * other[..., [1, 2, 0]]


def _orthonormal(matrix: Float[Tensor, "batch 3 3"]) -> Float[Tensor, "batch 3 3"]:
    """A rotation near to a mean of rotations, by Gram and Schmidt: ONNX has no singular value decomposition."""
    first = matrix[..., 1] / _length(matrix[..., 1])[..., None]
    third = _cross(matrix[..., 0], first)
    third = third / _length(third)[..., None]
    return torch.stack([_cross(first, third), first, third], -1)
