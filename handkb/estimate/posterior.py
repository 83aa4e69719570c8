"""The `Posterior`: what is believed of one hand, as a mean and a covariance. Every bound of a `Hand` comes from it."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
from jaxtyping import Float

from handkb.detect.detection import Detection
from handkb.estimate.hand import Verdict, View
from handkb.hand.alignment import nearest_rotation
from handkb.hand.camera import Camera
from handkb.hand.kinematics import cross_matrices, unaligned
from handkb.hand.rig import PosedSkeleton, Rig
from handkb.hand.skeleton import KEYPOINT_PARENTS, Side, bone_length_m, reflection
from handkb.hand.wrist import STRAIGHT, UNKNOWN_RAD
from handkb.imaging.photo import Photo
from handkb.runtime.calibration import Calibration, Source
from handkb.runtime.graphs import Arrays

KNUCKLE = 9
"""The middle finger's. It moves least when the hand turns or closes."""
FINGER_WIDTH = 0.03
"""As a share of the crop. A joint this far beyond the photo's edge counts as hidden."""
NEAR_M = 0.06
"""The error head is not asked whether tips touch that are further apart than this."""
GUESSED_MIN_DISTANCE_M = 0.7
"""A hand that fills a photo without EXIF is more often a crop than a close-up."""
FOREARM_M = 0.02
"""The forearm counts as seen if the photo holds this much of it."""
DIRECTION_RAD = 0.03
"""How closely a bone of the hand model can follow any given direction."""
_BONES = (np.eye(21) - np.eye(21)[list(KEYPOINT_PARENTS)])[1:]


@dataclass(frozen=True)
class Posterior:
    """A hand whose mesh is yet to be skinned. Solving, fusing and smoothing each turn one into another."""

    rig: Rig
    source: Source
    side: Side
    camera: Camera
    skeleton: PosedSkeleton
    placement: Float[np.ndarray, "4 4"]
    """From the right hand's wrist frame into the camera's: with the hand's size, and a left hand's mirror."""
    covariance: Float[np.ndarray, "63 63"]
    """Of the joints after similarity alignment, in square metres along the camera's axes, before calibration."""
    angle_sigmas: Float[np.ndarray, "15 3"]
    """What that covariance says of the angles; see `angle_sigmas`."""
    member_offsets_m: Float[np.ndarray, "members 21 3"]
    member_angles: Float[np.ndarray, "members 15 3"]
    """Each member's joints and pose, less the mean's. Their scatter is the epistemic part of the covariance."""
    wrist_reach: float
    """The 90 % point of the error of the wrist's log depth, if the size and the lens were known."""
    score: float = 1.0
    hidden: Float[np.ndarray, "21"] = field(default_factory=lambda: np.zeros(21))
    occlusion: float = 0.0
    crowded: float = 0.0
    """The probability that another hand overlaps it."""
    side_in_doubt: bool = False
    touching: Float[np.ndarray, "4"] = field(default_factory=lambda: np.full(4, -np.inf))
    """For each finger, log odds above the threshold: positive where the thumb touches it."""
    tips_m: Float[np.ndarray, "4"] = field(default_factory=lambda: np.zeros(4))
    """The distance of those tips if they touch."""
    keypoint_sigmas_px: Float[np.ndarray, "21"] | None = None
    """Of a hand in a photo: the deviation of each keypoint along each axis, by which views are fused."""
    forearm: Float[np.ndarray, "3"] = field(default_factory=STRAIGHT.copy)
    forearm_sigma: float = UNKNOWN_RAD
    """The direction of the elbow in the right hand's wrist frame, and its deviation along each axis across that."""
    sized: bool = False
    """Its size was measured, or triangulated. Otherwise it is the hand model's."""
    views: tuple[View | None, ...] = ()
    filled: bool = False
    verdict: Verdict = "reliable"
    reason: str = ""
    """The best verdict that the finished hand may get, and the first words of its reason."""

    @property
    def scale(self) -> float:
        return math.hypot(*self.placement[0, :3])

    @property
    def joints_m(self) -> Float[np.ndarray, "21 3"]:
        return np.asarray(self.skeleton.joints_m @ self.placement[:3, :3].T + self.placement[:3, 3])

    @property
    def rotation(self) -> Float[np.ndarray, "3 3"]:
        """Of the wrist, as in `Hand.T_camera_wrist`."""
        return np.asarray(self.placement[:3, :3] @ reflection(self.side) / self.scale)

    def moved(self, pose: np.ndarray, shape: np.ndarray, rotation: np.ndarray, knuckle_m: np.ndarray) -> "Posterior":
        """With another mean, of the same size, whose `KNUCKLE` is at this place."""
        skeleton, linear = self.rig.within_limits(pose, shape), self.scale * rotation @ reflection(self.side)
        return replace(
            self, skeleton=skeleton, placement=affine(linear, knuckle_m - linear @ skeleton.joints_m[KNUCKLE])
        )

    def transformed(self, transform: Float[np.ndarray, "4 4"]) -> "Posterior":
        """In another frame, or at another size."""
        linear = transform[:3, :3]
        covariance, offsets_m = turned(self.covariance, linear), self.member_offsets_m @ linear.T
        return replace(self, placement=transform @ self.placement, covariance=covariance, member_offsets_m=offsets_m)

    def resized(self, scale: float) -> "Posterior":
        """At this size over the hand model's. It grows about the camera, which keeps its picture."""
        factor = scale / self.scale
        views = tuple(view and view.scaled(factor) for view in self.views)
        return replace(self.transformed(np.diag([factor] * 3 + [1])), sized=True, views=views)


def affine(linear: Float[np.ndarray, "3 3"], translation: Float[np.ndarray, "3"]) -> Float[np.ndarray, "4 4"]:
    transform = np.eye(4)
    transform[:3, :3], transform[:3, 3] = linear, translation
    return transform


def turned(covariance: Float[np.ndarray, "63 63"], linear: Float[np.ndarray, "3 3"]) -> Float[np.ndarray, "63 63"]:
    """The covariance of the joints after this map of each."""
    return np.asarray((linear @ (covariance.reshape(-1, 3) @ linear.T).reshape(21, 3, 63)).reshape(63, 63))


def blocks(covariance: Float[np.ndarray, "63 63"]) -> Float[np.ndarray, "21 3 3"]:
    """Each joint's own covariance."""
    return np.einsum("jajb->jab", covariance.reshape(21, 3, 21, 3))


def angle_gain(rig: Rig, skeleton: PosedSkeleton) -> tuple[Float[np.ndarray, "45 63"], Float[np.ndarray, "45"]]:
    """How the angles follow small moves of the joints, and the variance of what no joint shows, such as a twist.

    Skeletons differ in their bones' lengths, so the angles are fitted to the bones' directions alone.
    """
    bones_m = _BONES @ skeleton.joints_m
    swings = cross_matrices(bones_m / (DIRECTION_RAD * np.square(bones_m).sum(-1, keepdims=True)))
    bends = np.tensordot(_BONES, rig.jacobian(skeleton), 1)
    rows = swings @ np.concatenate([bends, cross_matrices(bones_m)], -1)
    flat, uniform = rows.reshape(60, 48), np.square(rig.high_rad - rig.low_rad).ravel() / 12 + 1e-9
    inverse = np.linalg.inv(flat.T @ flat + np.diag(np.append(1 / uniform, [1, 1, 1])))[:45]
    gain = inverse @ np.tensordot(_BONES.T, swings.swapaxes(1, 2) @ rows, 1).reshape(63, 48).T
    return gain, np.square(inverse[:, :45]) @ (1 / uniform)


def angle_sigmas(rig: Rig, skeleton: PosedSkeleton, placement: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """The deviations of the angles, from a covariance along the camera's axes, through the Jacobian."""
    (gain, unseen), linear = angle_gain(rig, skeleton), placement[:3, :3]
    gain = (gain.reshape(-1, 3) @ linear.T).reshape(45, 63) / np.square(linear[0]).sum()
    return np.asarray(np.sqrt(((gain @ covariance) * gain).sum(1) + unseen).reshape(15, 3))


def relative_sigma(covariance: Float[np.ndarray, "63 63"], joints_m: Float[np.ndarray, "21 3"]) -> float:
    """A joint's deviation over the hand's length. The wrist's log depth is about as unsure as that."""
    return float(np.sqrt(covariance.trace() / 21) / bone_length_m(joints_m))


def posterior_of(
    output: Arrays, detection: Detection, photo: Photo, camera: Camera, rig: Rig, calibration: Calibration
) -> Posterior:
    """The network's answer for a crop, put before the camera. A crop shows a hand as if the camera had turned to it."""
    crop, size_px = detection.crop, photo.pixels.shape[1::-1]
    skeleton = PosedSkeleton(*(output[name] for name in PosedSkeleton._fields))
    keypoints_px = crop.to_photo(output["member_keypoints"].mean(0))
    to_camera = camera.facing(keypoints_px.mean(0))
    to_camera[:, :2] = to_camera[:, :2] @ crop.axes
    turned_m = skeleton.joints_m @ (linear := to_camera @ nearest_rotation(output["member_rotations"].sum(0))).T
    placement, members = affine(linear, camera.locate(turned_m, keypoints_px)), len(output["offsets_m"])
    root = np.concatenate([output["offsets_m"].transpose(1, 2, 0) / math.sqrt(members), output["root"]], -1)
    root = unaligned((to_camera @ root).reshape(63, -1), turned_m)
    covariance, beyond_px = root @ root.T, np.maximum(-keypoints_px, keypoints_px - size_px).max(-1)
    hidden = np.maximum(detection.hidden, (beyond_px / (FINGER_WIDTH * crop.size_px)).clip(0, 1))
    sigmas_px = output["member_sigmas"].mean(0) / np.sqrt(1.001 - detection.hidden) * crop.size_px / 2
    near = np.linalg.norm(skeleton.joints_m[8::4] - skeleton.joints_m[4], axis=-1) <= NEAR_M
    forearms, sigmas = output["member_forearms"][:, :3], output["member_forearms"][:, 3]
    forearm = forearms.sum(0) / np.linalg.norm(forearms.sum(0))
    arm_px = camera.project(FOREARM_M * linear @ forearm + placement[:3, 3])
    shows_arm = hidden[0] < 0.5 and (arm_px >= 0).all() and (arm_px < size_px).all()
    return Posterior(
        rig,
        "photo",
        detection.side,
        camera,
        skeleton,
        placement,
        covariance,
        angle_sigmas(rig, skeleton, placement, covariance),
        member_offsets_m=math.sqrt(members) * root[:, :members].T.reshape(-1, 21, 3),
        member_angles=output["member_poses"] - skeleton.pose,
        wrist_reach=calibration.wrist * relative_sigma(covariance, turned_m),
        score=detection.presence,
        hidden=hidden,
        occlusion=max(detection.occluded, float(hidden.max())),
        crowded=detection.crowded,
        side_in_doubt=detection.side_in_doubt,
        touching=np.where(near, output["touching"] - calibration.touch_odds, -np.inf),
        tips_m=output["tips_m"],
        keypoint_sigmas_px=sigmas_px,
        forearm=forearm,
        forearm_sigma=math.sqrt(np.square(sigmas).mean() + forearms.var(0).sum() / 2) if shows_arm else UNKNOWN_RAD,
    )


def photo_camera(photo: Photo, camera: Camera | None, pixels_per_metre: float = 0.0) -> Camera:
    """The one given, or EXIF's, or else a guess. In a photo that may be a crop, EXIF's focal length is a guess too."""
    if camera:
        return camera.for_picture(photo.pixels.shape[1::-1])
    guess = guessed_camera(photo.pixels.shape[1::-1], pixels_per_metre)
    if not photo.focal_px:
        return guess
    return replace(guess, fx=photo.focal_px, fy=photo.focal_px, source="guess" if photo.maybe_cropped else "exif")


def guessed_camera(size_px: tuple[float, ...], pixels_per_metre: float) -> Camera:
    """A normal lens, made longer if it would put the largest hand very near."""
    width, height = map(float, size_px)
    focal = max(math.hypot(width, height), float(GUESSED_MIN_DISTANCE_M * pixels_per_metre))
    return Camera(focal, focal, (width - 1) / 2, (height - 1) / 2, "guess")
