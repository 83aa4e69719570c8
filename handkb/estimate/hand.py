"""What the estimator says about one hand."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from handkb.hand.camera import Camera
from handkb.hand.conventions import Convention, check_convention, joint_map
from handkb.hand.skeleton import Side, bone_length_m

Verdict = Literal["reliable", "uncertain", "unlike the training data"]


class Interval(NamedTuple):
    """A value, with a 90 % interval."""

    value: float
    low: float
    high: float


class Radii(NamedTuple):
    """90 % bounds, or one source's part in them."""

    joint_mm: Float[np.ndarray, "21"]
    depth_mm: Float[np.ndarray, "21"]
    vertex_mm: Float[np.ndarray, " vertices"]
    angle_deg: Float[np.ndarray, "15 3"]


class View(NamedTuple):
    """One of the pictures that were fused into a hand."""

    camera: Camera
    T_view_camera: Float[np.ndarray, "4 4"]
    """From the frame of the hand's own camera, which is the first view's, into this view's."""

    def scaled(self, factor: float) -> "View":
        transform = self.T_view_camera.copy()
        transform[:3, 3] *= factor
        return View(self.camera, transform)


@dataclass(frozen=True, eq=False)
class Hand:
    """Metres in the camera's frame (x right, y down, z forward), and pixels of the upright photo."""

    side: Side
    """The person's own."""
    score: float
    """Confidence that this is a hand."""
    keypoints_px: Float[np.ndarray, "21 2"]
    joints_m: Float[np.ndarray, "21 3"]
    vertices_m: Float[np.ndarray, "vertices 3"]
    faces: Int[np.ndarray, "faces 3"]
    joint_covariance_mm2: Float[np.ndarray, "21 3 3"]
    """Of each joint's error after similarity alignment, along the camera's axes."""
    joint_radius_mm: Float[np.ndarray, "21"]
    """The sphere that holds 90 % of that covariance, and so the truth nine times in ten."""
    vertex_radius_mm: Float[np.ndarray, " vertices"]
    depth_radius_mm: Float[np.ndarray, "21"]
    """Like `joint_radius_mm`, for the error along the line of sight alone."""
    keypoint_radius_px: Float[np.ndarray, "21"]
    angles_deg: dict[str, Interval]
    """From the straight finger."""
    wrist_deg: dict[str, Interval] | None
    """Its "flexion", positive towards the palm, and its "deviation", positive towards the thumb. Both are from the
    line of the forearm. None where the forearm is not seen, or the checkpoint has not learnt it."""
    pinch_mm: dict[str, Interval]
    """By finger, the gap from the skin of its last bone to that of the thumb's. 0 is touching."""
    wrist_depth_m: Interval | None
    epistemic: Radii
    """The part of the bounds that the members disagree on."""
    aleatoric: Radii
    """The rest: what the photo does not show."""
    epistemic_mm: float
    """Root mean square distance of the members' aligned joints from the answer."""
    aleatoric_mm: float
    """The same of the rest of the covariance, before calibration."""
    calibrated: bool
    """Its bounds were fitted to real errors of the checkpoint's own weights. Only then do they claim to hold 90 %."""
    verdict: Verdict
    reason: str
    hidden: Float[np.ndarray, "21"]
    """The probability that a joint is covered by something other than the hand itself, or is outside the photo."""
    occlusion: float
    """The probability that the hand is covered, cut off, blurred or lost in noise."""
    filled: bool
    """It was not seen in this frame of a video, and is interpolated between the frames around the gap."""
    pose: Float[np.ndarray, "15 3"]
    """Flexion, abduction and twist, in radians."""
    shape: Float[np.ndarray, " values"]
    """Ten for the bones; then the girths of the palm, the digits and the ball of the thumb, and how stocky it is."""
    scale: float
    """The mesh is the hand model's times this. It is 1 unless a measured length or calibrated views gave the size."""
    T_camera_wrist: Float[np.ndarray, "4 4"]
    camera: Camera
    member_poses: Float[np.ndarray, "members 15 3"]
    """`pose` is their mean."""
    bone_rotations: Float[np.ndarray, "16 3 3"]
    """Of the right-hand model's bones, from the straight hand."""
    hand_model: str
    """The model whose joints `joints_m` holds: "open", or "mano" for a checkpoint that was trained with it."""
    views: tuple[View | None, ...]
    """For a hand from several views, one for each. None stands for a view that was not used."""
    mirrored: bool = False
    """It was read with `mirrored=True`. Only `landmarks` is then of the picture as given, and not flipped back."""
    permissive: bool = False
    """Its checkpoint rests on permissive sources alone. Its result files then leave out `joints_as("mano")`."""

    def seen_from(self, view: View) -> "Hand":
        """The same hand in the frame and the pixels of one of its `views`. Its radii stay as they are."""
        linear, shift_m = view.T_view_camera[:3, :3].T, view.T_view_camera[:3, 3]
        joints_m = self.joints_m @ linear + shift_m
        return replace(
            self,
            joints_m=joints_m,
            vertices_m=self.vertices_m @ linear + shift_m,
            joint_covariance_mm2=linear.T @ self.joint_covariance_mm2 @ linear,
            keypoints_px=view.camera.project(joints_m),
            T_camera_wrist=view.T_view_camera @ self.T_camera_wrist,
            camera=view.camera,
            wrist_depth_m=None,
            views=(),
        )

    def joints_as(self, convention: Convention | None) -> Float[np.ndarray, "21 3"]:
        """The same hand in the camera's frame, with its joints where "mano", "mediapipe" or "open" puts them.

        FreiHAND follows MANO. None gives `joints_m`.
        """
        if convention is None:
            return self.joints_m
        return joint_map(self.hand_model, check_convention(convention)) @ self.joints_m

    def keypoints_as(self, convention: Convention | None) -> Float[np.ndarray, "21 2"]:
        """`joints_as` in pixels of the photo."""
        return self.camera.project(self.joints_as(convention))

    @property
    def landmarks(self) -> Float[np.ndarray, "21 3"]:
        """MediaPipe's landmarks: x and y as shares of the picture, and z from the wrist's depth, on the scale of x."""
        joints_m, size_px = self.joints_as("mediapipe"), self.camera.picture_px
        x, y = ((self.camera.project(joints_m) + 0.5) / size_px).T
        z = (joints_m[:, 2] / joints_m[0, 2] - 1) * self.camera.fx / size_px[0]
        return np.column_stack([1 - x if self.mirrored else x, y, z])

    @property
    def length_m(self) -> float:
        """Along the bones, from the wrist to the tip of the middle finger."""
        return float(bone_length_m(self.joints_m))

    @property
    def wrist_frame_m(self) -> Float[np.ndarray, "21 3"]:
        """The joints, with the wrist at the origin, straight fingers along -y, and the palm facing -z."""
        return np.asarray((self.joints_m - self.T_camera_wrist[:3, 3]) @ self.T_camera_wrist[:3, :3])

    def __repr__(self) -> str:
        return f"Hand(side={self.side!r}, score={self.score:.2f}, epistemic_mm={self.epistemic_mm:.1f}, ...)"
