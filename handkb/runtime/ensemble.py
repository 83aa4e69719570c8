"""What a checkpoint's ensemble says of one crop, and the interface of the two runtimes that compute it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from jaxtyping import Float

from handkb.hand.alignment import align, nearest_rotation
from handkb.hand.rig import PosedSkeleton, Rig
from handkb.hand.skeleton import JOINT_KEYPOINTS
from handkb.imaging.crop import Image

MODEL_ERROR_M = 0.004
"""What no member can know: sources of truth place a joint differently."""
_BONE_STARTS = np.array(JOINT_KEYPOINTS[1:])


@dataclass(frozen=True)
class EnsembleOutput:
    """A right hand, with metres in the wrist's frame and 2D points in crop coordinates.

    A spread is a root mean square error before calibration. Its square adds the members' disagreement (epistemic)
    to the variance that they predict for the 2D keypoints (aleatoric), which is taken to hold in depth as well.
    """

    mean: PosedSkeleton
    """At the members' mean pose and shape."""
    member_poses: Float[np.ndarray, "members 15 3"]
    member_joints_m: Float[np.ndarray, "members 21 3"]
    member_rotations: Float[np.ndarray, "members 3 3"]
    member_scales: Float[np.ndarray, "members 1"]
    """Crop coordinates per metre."""
    member_keypoints: Float[np.ndarray, "members 21 2"]
    member_sigmas: Float[np.ndarray, "members 21"]
    member_depth_sigmas: Float[np.ndarray, "members 21"]
    """The same as `member_sigmas`, unless the checkpoint learnt them."""

    @cached_property
    def rotation(self) -> Float[np.ndarray, "3 3"]:
        """From the wrist's frame into the crop's."""
        return nearest_rotation(self.member_rotations.sum(0))

    @cached_property
    def keypoints(self) -> Float[np.ndarray, "21 2"]:
        return np.asarray(self.member_keypoints.mean(0))

    @cached_property
    def scale(self) -> float:
        return float(self.member_scales.mean())

    @cached_property
    def member_offsets_m(self) -> Float[np.ndarray, "members 21 3"]:
        """Of each member's aligned joints from the mean's."""
        return np.asarray(align(self.member_joints_m, self.mean.joints_m) - self.mean.joints_m)

    @cached_property
    def epistemic_m2(self) -> Float[np.ndarray, "21"]:
        return np.asarray(np.square(self.member_offsets_m).sum(-1).mean(0))

    @cached_property
    def aleatoric_m2(self) -> Float[np.ndarray, "21"]:
        """Along one axis."""
        return np.asarray(np.square(self.member_sigmas / self.member_scales).mean(0))

    @cached_property
    def pose_variances(self) -> Float[np.ndarray, "15 3"]:
        return np.asarray(self.member_poses.var(0))

    @cached_property
    def joint_spread_m(self) -> Float[np.ndarray, "21"]:
        return np.asarray(np.sqrt(self.epistemic_m2 + 3 * self.aleatoric_m2 + MODEL_ERROR_M**2))

    @property
    def keypoint_spread(self) -> Float[np.ndarray, "21"]:
        return np.asarray(np.sqrt(self.member_keypoints.var(0).sum(-1) + 2 * np.square(self.member_sigmas).mean(0)))

    def angle_spread_rad(self, rig: Rig) -> Float[np.ndarray, "15 3"]:
        """An angle is as uncertain as the far end of its bone, seen from the joint, but stays within its range."""
        lengths_m2 = np.square(self.mean.joints_m[_BONE_STARTS + 1] - self.mean.joints_m[_BONE_STARTS]).sum(-1)
        seen = ((self.aleatoric_m2[_BONE_STARTS + 1] + MODEL_ERROR_M**2) / lengths_m2)[:, None]
        uniform = np.square(rig.high_rad - rig.low_rad) / 12
        return np.asarray(np.sqrt(self.pose_variances + seen * uniform / (seen + uniform)))


class Runtime(Protocol):
    rig: Rig

    def encode(self, crops: Sequence[Image]) -> np.ndarray:
        """The encoder's features: a row for each crop, which only this kind of runtime can read."""

    def regress(self, encoded: np.ndarray) -> list[EnsembleOutput]: ...
