"""Hands as a task of the core: anatomy is the knowledge, and 2D keypoints or 3D joints are the labels."""

import math
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import astuple, dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import roma
import torch
from jaxtyping import Bool, Float
from torch import Tensor, nn

from handkb.core.constraints import Violation, at_least, at_most
from handkb.core.members import MemberLinear
from handkb.core.task import Tensors
from handkb.hand.contact import Spheres
from handkb.hand.conventions import joint_map
from handkb.networks.hand_model import HandModel, Pose, Skeleton, TorchRig, carry
from handkb.networks.hand_network import HandNetwork, HandPrediction
from handkb.networks.regressor import Estimate, Projection
from handkb.runtime.architecture import OFFSET_UNIT_M, Architecture
from handkb.support.errors import InputError
from handkb.train.data.labels import Source
from handkb.train.data.partners import RULES, Rule
from handkb.train.outline import outline_nll
from handkb.train.pose_prior import shipped_pose_prior

PALM = [0, 1, 5, 9, 13, 17]
CURLED_RAD = math.radians(130)
"""A finger is curled if its first two joints are together bent by more than this."""
FOREARM_WEIGHT = 4.0
"""It is one direction among many joints, and the shared layers would else neglect it."""
DEPTH_SIGMA = 0.1
"""In crop coordinates, about 13 mm. A guess at depth is never trusted more than this."""


@dataclass(frozen=True)
class HandLoss:
    """The likelihood of the labels, Gaussian priors on what they leave free, and knowledge beyond joint limits."""

    shape_weight: float = 1.0
    """Precision of each shape value, for each example."""
    offset_weight: float = 2.0
    """Precision of each label offset in centimetres, for each example."""
    tails: float | None = None
    """Degrees of freedom of a Student's t for the labels, which forgives a wrong one. None is a Gaussian."""
    depth_weight: float = 0.0
    """Weight of the labeller's guesses at depth, where the labels have any."""
    coupling: bool = False
    """A finger's last joint follows its middle one."""
    contact: bool = False
    """Digits do not pass through each other."""
    joint_weight: float = 1.0
    """Weight of the 3D labels, where there are any. At 0 only their keypoints are used."""
    bone_weight: float = 0.5
    """Within that, the weight of each bone's vector beside each joint's place. It sharpens the angles."""
    pose_prior: float = 0.0
    """Real poses as knowledge: the radians of violation for each deviation by which a pose is unusual. 0.05 suits."""
    outline_weight: float = 1.0
    """Weight of the masks, where the labels have any."""
    palm_weight: float = 1.0
    """Weight of the palm's keypoints in labels that name no convention. MediaPipe's make a fist too small."""
    curled_weight: float = 1.0
    """Weight of a curled finger's keypoints in such labels, for the same reason."""
    agreement: tuple[Rule, ...] = ()
    """Knowledge for hands without 3D labels, under a frozen trunk. One pose is read in turned `copies` of a photo, by
    the `cameras` of an instant, and nearly in neighbouring `frames`; and one shape through a `clip`."""

    def __post_init__(self) -> None:
        if min(self.joint_weight, self.bone_weight) < 0:
            raise InputError(
                f"joint_weight and bone_weight must not be negative: {self.joint_weight}, {self.bone_weight}"
            )
        for name in ("pose_prior", "outline_weight", "palm_weight", "curled_weight"):
            if getattr(self, name) < 0:
                raise InputError(f"{name} must not be negative, not {getattr(self, name)}")
        if self.depth_weight < 0 or (self.tails is not None and self.tails <= 0):
            raise InputError(
                f"depth_weight must not be negative, nor tails 0 or less: {self.depth_weight}, {self.tails}"
            )


@dataclass(frozen=True)
class HandTask:
    architecture: Architecture
    hand: HandModel
    loss: HandLoss = HandLoss()
    projection: Projection | None = None
    """The one with which a frozen encoder's features were cached."""
    imagenet: Path | None = None
    start: HandNetwork | None = None
    """Its weights are the first ones. Tuned stages and their neck, if it lacks them, start by changing nothing."""
    sources: Sequence[Source] = ()
    """Those that a batch's label `source` numbers."""

    def build_model(self) -> HandNetwork:
        network = HandNetwork(self.architecture, self.hand)
        if self.start is not None:
            network.load_state_dict(network.state_dict() | self.start.state_dict())
            return network
        network.load_imagenet(self.imagenet)
        if network.projection is not None and self.projection is not None:
            network.projection.load_state_dict(self.projection.state_dict())
        return network

    def last_layer(self, model: HandNetwork) -> MemberLinear:
        return model.regressor.last

    def output_range(self, model: HandNetwork) -> Float[Tensor, "45"]:
        return (model.hand.limits.high - model.hand.limits.low).flatten()

    def predict(self, model: HandNetwork, inputs: Tensors) -> HandPrediction:
        """The embedding is scaled to the length that Eq. 37 gives the angles, so that Eq. 36 can agree with it."""
        prediction: HandPrediction = model(inputs)
        features = prediction.embedding.detach().float()
        directions = nn.functional.normalize(features - features.mean(1, keepdim=True), dim=-1)
        return prediction._replace(embedding=directions * 0.3 * self.output_range(model).norm())

    def violation(self, model: HandNetwork, inputs: Tensors, prediction: HandPrediction) -> Violation:
        pose = prediction.estimate.pose
        phi = {"limits": model.hand.limits.violation(pose)}
        if self.loss.coupling:
            phi["coupling"] = coupling(pose)
        if self.loss.contact:
            with torch.autocast(pose.device.type, enabled=False):
                spheres = Spheres(*(pose.new_tensor(part) for part in self._spheres))
                phi["contact"] = contact(spheres, prediction.skeleton)
        if self.loss.pose_prior:
            with torch.autocast(pose.device.type, enabled=False):
                phi["poses"] = self.loss.pose_prior * shipped_pose_prior().excess(pose.float())
        if (forearm := prediction.estimate.forearm) is not None and "partners" in inputs:
            is_instant = inputs["rules"] <= RULES.index("cameras")
            phi["views"] = is_instant * agreement(forearm, forearm[:, inputs["partners"]])
        for rule in self.loss.agreement if "partners" in inputs else ():
            phi[rule] = (inputs["rules"] == RULES.index(rule)) * disagreement(rule, prediction, inputs["partners"])
        return phi if len(phi) > 1 else phi["limits"]

    def nll(self, model: HandNetwork, prediction: HandPrediction, labels: Tensors) -> Float[Tensor, "members batch"]:
        estimate, target = prediction.estimate, labels["keypoints"].nan_to_num()
        total = self.loss.shape_weight / 2 * estimate.shape.square().sum(-1)
        if model.label_offsets is not None:
            total = total + self.loss.offset_weight / 2 * model.label_offsets.square().sum((-2, -1))
        with torch.autocast(target.device.type, enabled=False):
            points_m, trust, named = self._as_labelled(model, prediction.skeleton, labels)
            known = trust[:, :1] * labels["keypoints"].isfinite().all(-1)
            known[:, PALM] *= torch.where(named, 1, self.loss.palm_weight)[:, None]
            known[:, 5:] *= torch.where(curled(estimate.pose) & ~named[:, None], self.loss.curled_weight, 1)
            if prediction.heatmaps is not None:
                total = total + prediction.heatmaps.nll(target, known)
            # The model is a right hand. A picture of a left hand is explained by its mirror image.
            x, y = estimate.project(points_m).unbind(-1)
            projected = torch.stack([torch.where(labels["left"][:, None], -x, x), y], -1)
            if self.loss.depth_weight and "depths" in labels:
                guesses = depth_nll(estimate, points_m, labels["depths"], self.loss.tails)
                total = total + self.loss.depth_weight * trust[:, 1] * guesses
            if self.loss.joint_weight and "joints" in labels:
                total = total + self.loss.joint_weight * self._joint_nll(estimate, points_m, labels, trust)
            if self.loss.outline_weight and "outline" in labels:
                outline = labels["outline"] * torch.where(labels["left"][:, None, None], x.new_tensor([-1, 1] * 2), 1)
                total = total + self.loss.outline_weight * outline_nll(model.hand, estimate, outline)
            if estimate.forearm is not None and estimate.forearm_sigma is not None and "forearm" in labels:
                squares = (estimate.forearm - labels["forearm"].nan_to_num()).square().sum(-1)
                nll = _nll(squares, estimate.forearm_sigma, 2, self.loss.tails)
                total = total + FOREARM_WEIGHT * labels["forearm"][:, 0].isfinite() * nll
        return total + keypoint_nll(projected, estimate.sigma, target, known, self.loss.tails)

    def _as_labelled(
        self, model: HandNetwork, skeleton: Skeleton, labels: Tensors
    ) -> tuple[Float[Tensor, "members batch 21 3"], Float[Tensor, "batch 3"], Tensor]:
        """The joints where each example's source would put them, its `Trust`, and whether it names a convention."""
        points_m, rotations = skeleton
        offset_m = points_m
        if model.label_offsets is not None:
            offset_m = points_m + carry(rotations, OFFSET_UNIT_M * model.label_offsets)
        if "source" not in labels:
            return offset_m, points_m.new_ones(points_m.shape[1], 3), torch.zeros_like(labels["left"])
        maps, named, trust = (points_m.new_tensor(table)[labels["source"]] for table in self._source_tables)
        return torch.where(named[:, None, None] > 0, maps @ points_m, offset_m), trust, named > 0

    def _joint_nll(self, estimate: Estimate, points_m: Tensor, labels: Tensors, trust: Tensor) -> Tensor:
        solid, (x, y, z) = labels["joints"].isfinite().all((1, 2)), labels["joints"].nan_to_num().unbind(-1)
        target = torch.stack([torch.where(labels["left"][:, None], -x, x), y, z], -1)
        misses = depth_misses(estimate, points_m, z)
        depths = laplace_depth_nll(misses / estimate.scale.detach())
        if estimate.depth_sigma is not None:  # It learns the misses' size, but does not weigh them.
            depths = depths + _nll(misses.detach().square(), estimate.depth_sigma, 1, self.loss.tails).sum(-1)
        articulation = articulation_nll(points_m, target / estimate.scale.detach()[..., None], self.loss.bone_weight)
        return solid * (trust[:, 1] * depths + trust[:, 2] * articulation)

    @cached_property
    def _source_tables(self) -> list[np.ndarray]:
        """For each source: the map into its convention, whether it names one, and its trust."""
        maps = [joint_map(self.hand.name, each.convention) if each.convention else np.eye(21) for each in self.sources]
        named = [source.convention is not None for source in self.sources]
        return [np.array(table) for table in (maps, named, [astuple(source.trust) for source in self.sources])]

    @cached_property
    def _spheres(self) -> Spheres[np.ndarray]:
        return TorchRig(deepcopy(self.hand).cpu()).spheres


def curled(pose: Float[Tensor, "members batch 15 3"]) -> Bool[Tensor, "batch 16"]:
    """For each keypoint of the four fingers, whether the members curl its finger."""
    bends_rad = pose.detach().mean(0)[:, 3:, 0].unflatten(-1, (4, 3))[..., :2].sum(-1)
    return (bends_rad > CURLED_RAD).repeat_interleave(4, -1)


def keypoint_nll(
    mean: Float[Tensor, "*n 21 2"],
    sigma: Float[Tensor, "*n 21"],
    target: Float[Tensor, "*n 21 2"],
    known: Tensor,
    tails: float | None = None,
) -> Float[Tensor, "*n"]:
    """Eq. 64, for both coordinates of each keypoint that is known."""
    return (known * _nll((target - mean).square().sum(-1), sigma, 2, tails)).sum(-1)


def depth_nll(
    estimate: Estimate, points_m: Float[Tensor, "*n 21 3"], target: Float[Tensor, "*n 21"], tails: float | None
) -> Float[Tensor, "*n"]:
    """Depths from their mean. A predicted `depth_sigma` learns the misfit's size, but does not weigh it."""
    known, squares = target.isfinite().float(), depth_misses(estimate, points_m, target.nan_to_num()).square()
    nll = _nll(squares, squares.new_full((), DEPTH_SIGMA), 1, tails)
    if estimate.depth_sigma is not None:
        nll = nll + _nll(squares.detach(), estimate.depth_sigma, 1, tails)
    return (known * nll).sum(-1)


def _nll(squares: Tensor, sigma: Tensor, axes: int, tails: float | None) -> Tensor:
    """Of a round Gaussian or Student's t, less its constant."""
    if tails is None:
        return axes * sigma.log() + squares / (2 * sigma.square())
    return axes * sigma.log() + (tails + axes) / 2 * torch.log1p(squares / (tails * sigma.square()))


JOINT_SCALE_M, DEPTH_SCALE_M = 0.002, 0.008
"""3D labels have a Laplace likelihood, so a wrong one pulls no harder than a near one. These are its scales."""


def depth_misses(
    estimate: Estimate, points_m: Float[Tensor, "*n 21 3"], target: Float[Tensor, "*n 21"]
) -> Float[Tensor, "*n 21"]:
    """In crop coordinates, and from their mean: a crop does not say how far away the hand is."""
    misses = (points_m * estimate.rotation[..., None, 2, :]).sum(-1) * estimate.scale - target
    return misses - misses.mean(-1, keepdim=True)


def laplace_depth_nll(misses_m: Float[Tensor, "*n 21"]) -> Float[Tensor, "*n"]:
    return misses_m.abs().sum(-1) / DEPTH_SCALE_M


def articulation_nll(
    points_m: Float[Tensor, "*n 21 3"], target_m: Float[Tensor, "*n 21 3"], bone_weight: float
) -> Float[Tensor, "*n"]:
    """The distances of the joints after similarity alignment, and those of the digits' bones taken as vectors."""
    points_m, target_m = (joints - joints.mean(-2, keepdim=True) for joints in (points_m, target_m))
    with torch.no_grad():
        rotation = roma.special_procrustes(target_m.mT @ points_m)
    turned_m = points_m @ rotation.mT
    scale = (turned_m * target_m).sum((-2, -1), keepdim=True) / turned_m.square().sum((-2, -1), keepdim=True)
    misses_m = scale * turned_m - target_m
    bones_m = misses_m[..., 1:, :].unflatten(-2, (5, 4)).diff(dim=-2).flatten(-3, -2)
    return (_length(misses_m).sum(-1) + bone_weight * _length(bones_m).sum(-1)) / JOINT_SCALE_M


def _length(vectors_m: Tensor) -> Tensor:
    return (vectors_m.square().sum(-1) + 1e-10).sqrt()


DIP_PER_PIP, COUPLING_PLAY_RAD = 0.6, math.radians(22)
"""Coupling and contact are both violated in radians, so that they add to Eq. 15."""
LEVER_M = 0.1
"""Turns an overlap into an angle. Both spheres of a pair count it, so the true lever is half of this."""


def coupling(pose: Pose) -> Float[Tensor, "*n"]:
    """One tendon bends both outer joints of a finger, so the last follows the middle one."""
    _, pip, dip = pose[..., 3:, 0].unflatten(-1, (4, 3)).unbind(-1)
    return at_most((dip - DIP_PER_PIP * pip).abs(), COUPLING_PLAY_RAD).sum(-1)


AGREEMENT, AGREEMENT_PLAY_RAD = 0.1, math.radians(8)
"""A forearm that never moved would agree with itself, so this rule weighs less than the others, and has play."""


def agreement(forearm: Float[Tensor, "*n 3"], other: Float[Tensor, "*n 3"]) -> Float[Tensor, "*n"]:
    """Two cameras that see one instant see one wrist."""
    return AGREEMENT * at_most(_length(forearm - other), AGREEMENT_PLAY_RAD)


POSE_PLAYS_M = {"copies": 0.001, "cameras": 0.002, "frames": 0.004}
SHAPE_PLAY, POSE_UNIT_M, SHAPE_UNIT = 0.05, 0.04, 2.0
"""By how much two readings may differ, and the differences beyond that which count as one radian."""


def disagreement(rule: Rule, prediction: HandPrediction, partners: Tensor) -> Float[Tensor, "members batch"]:
    """Of each reading with its partner's: the mean distance of the joints in the wrist's frame, or of the shapes."""
    if rule == "clip":
        shape = prediction.estimate.shape
        return at_most((shape - shape[:, partners]).abs().mean(-1), SHAPE_PLAY) / SHAPE_UNIT
    points_m = prediction.skeleton.keypoints_m
    return at_most(_length(points_m - points_m[:, partners]).mean(-1), POSE_PLAYS_M[rule]) / POSE_UNIT_M


def contact(spheres: Spheres[Tensor], skeleton: Skeleton) -> Float[Tensor, "*n"]:
    """How deep each sphere lies in the one of another digit that it overlaps most."""
    centres = spheres.centres_m(*skeleton)
    with torch.no_grad():
        worst = (torch.cdist(centres, centres) - spheres.clearance_m).argmin(-1)
    apart = centres - centres.gather(-2, worst[..., None].expand_as(centres))
    clearance = spheres.clearance_m[torch.arange(worst.shape[-1], device=worst.device), worst]
    return at_least((apart.square().sum(-1) + 1e-12).sqrt(), clearance).sum(-1) / LEVER_M
