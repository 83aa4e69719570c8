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
    """The estimate."""
    low: float
    """The lower end of its interval."""
    high: float
    """The upper end."""


class Radii(NamedTuple):
    """90 % bounds, or one source's part in them."""

    joint_mm: Float[np.ndarray, "21"]
    """For each joint."""
    depth_mm: Float[np.ndarray, "21"]
    """For each joint, along the line of sight."""
    vertex_mm: Float[np.ndarray, " vertices"]
    """For each vertex."""
    angle_deg: Float[np.ndarray, "15 3"]
    """For each angle of `Hand.pose`."""


class View(NamedTuple):
    """One of the pictures that were fused into a hand."""

    camera: Camera
    """The view's own camera."""
    T_view_camera: Float[np.ndarray, "4 4"]
    """From the frame of the hand's own camera, which is the first view's, into this view's."""

    def scaled(self, factor: float) -> "View":
        transform = self.T_view_camera.copy()
        transform[:3, 3] *= factor
        return View(self.camera, transform)


@dataclass(frozen=True, eq=False)
class Hand:
    """One hand: its joints, mesh and angles, and how far to trust them.

    Points are in metres in the camera's frame (x right, y down, z forward), or in pixels of the upright photo. The 21
    joints are the wrist, and then thumb, index, middle, ring and little, each from base to tip. If the hand is
    `calibrated`, each radius and interval is meant to hold the truth nine times in ten.

    Examples:
        >>> (hand,) = estimator.predict("photo.jpg")
        >>> hand.joints_m.shape, hand.vertices_m.shape
        ((21, 3), (1610, 3))
        >>> bend = hand.angles_deg["index_pip_flexion"]
        >>> bend.low <= bend.value <= bend.high
        True
    """

    side: Side
    """The person's own "left" or "right"."""
    score: float
    """Confidence that this is a hand."""
    keypoints_px: Float[np.ndarray, "21 2"]
    """The joints in the upright photo. The centre of its top-left pixel is (0, 0)."""
    joints_m: Float[np.ndarray, "21 3"]
    """The 21 joints in the camera's frame. They project onto `keypoints_px`."""
    vertices_m: Float[np.ndarray, "vertices 3"]
    """The mesh's vertices in the camera's frame."""
    faces: Int[np.ndarray, "faces 3"]
    """The mesh's triangles, as numbers of vertices."""
    joint_covariance_mm2: Float[np.ndarray, "21 3 3"]
    """The 3 x 3 covariance of each joint's error, along the camera's axes. The error is that after the best
    rotation, translation and scale, so it describes the articulation and not the place."""
    joint_radius_mm: Float[np.ndarray, "21"]
    """For each joint, the radius of the sphere that holds 90 % of that covariance."""
    vertex_radius_mm: Float[np.ndarray, " vertices"]
    """The same for each vertex, spread from the joints' radii."""
    depth_radius_mm: Float[np.ndarray, "21"]
    """Like `joint_radius_mm`, for the error along the line of sight alone."""
    keypoint_radius_px: Float[np.ndarray, "21"]
    """Each keypoint's 90 % radius in the photo, without alignment."""
    angles_deg: dict[str, Interval]
    """The 45 angles by name, such as "index_pip_flexion". Zero is the straight finger."""
    wrist_deg: dict[str, Interval] | None
    """Its "flexion", positive towards the palm, and its "deviation", positive towards the thumb. Both are from the
    line of the forearm. None where the forearm is not seen, or the checkpoint has not learnt it."""
    pinch_mm: dict[str, Interval]
    """By finger, the gap from the skin of its last bone to that of the thumb's. 0 is touching."""
    wrist_depth_m: Interval | None
    """The wrist's distance along z. Its interval is wide unless the camera and the hand's length were given."""
    epistemic: Radii
    """The part of the bounds that the members disagree on."""
    aleatoric: Radii
    """The rest of the bounds: what the photo does not show."""
    epistemic_mm: float
    """The root mean square distance of the members' aligned joints from the answer."""
    aleatoric_mm: float
    """The root mean square of the rest of the expected error, before calibration."""
    calibrated: bool
    """Its bounds were fitted to real errors of the checkpoint's own weights. Only then do they claim to hold 90 %."""
    verdict: Verdict
    """One of "reliable", "uncertain" and "unlike the training data". At most 4 % of "reliable" hands are meant to
    have a mean joint error over 12 mm."""
    reason: str
    """Why it has that verdict, in words."""
    hidden: Float[np.ndarray, "21"]
    """The probability that a joint is covered by something other than the hand itself, or is outside the photo."""
    occlusion: float
    """The probability that the hand is covered, cut off, blurred or lost in noise."""
    filled: bool
    """It was not seen in this frame of a video, and is interpolated between the frames around the gap."""
    pose: Float[np.ndarray, "15 3"]
    """Flexion, abduction and twist of the 15 joints that bend, in radians."""
    shape: Float[np.ndarray, " values"]
    """Ten values for the bones; then the girths of palm, digits and thumb's ball, and how stocky the hand is."""
    scale: float
    """The mesh is the hand model's times this. It is 1 unless a measured length or calibrated views gave the size."""
    T_camera_wrist: Float[np.ndarray, "4 4"]
    """The 4 x 4 transform that takes points of the wrist's frame into the camera's."""
    camera: Camera
    """The camera that it was placed before."""
    member_poses: Float[np.ndarray, "members 15 3"]
    """The pose of each member of the ensemble. `pose` is their mean."""
    bone_rotations: Float[np.ndarray, "16 3 3"]
    """The 3 x 3 rotation of each of the right-hand model's 16 bones, from the straight hand."""
    hand_model: str
    """The model whose joints `joints_m` holds: "open", or "mano" for a checkpoint that was trained with it."""
    views: tuple[View | None, ...]
    """For a hand from several views, one for each. None stands for a view that was not used."""
    mirrored: bool = False
    """It was read with `mirrored=True`. Only `landmarks` is then of the picture as given, and not flipped back."""
    permissive: bool = False
    """Its checkpoint rests on permissive sources alone. Its result files then leave out `joints_as("mano")`."""

    def seen_from(self, view: View) -> "Hand":
        """Move a fused hand into one of its views.

        Args:
            view: One of `views`.

        Returns:
            The same hand in that view's frame and pixels. Its radii stay as they are.
        """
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
        """Give the joints where another hand model puts them.

        Args:
            convention: "mano", which FreiHAND follows, "mediapipe" or "open". None gives `joints_m`.

        Returns:
            21 points in metres, in the camera's frame.
        """
        if convention is None:
            return self.joints_m
        return joint_map(self.hand_model, check_convention(convention)) @ self.joints_m

    def keypoints_as(self, convention: Convention | None) -> Float[np.ndarray, "21 2"]:
        """Project `joints_as` into the photo.

        Args:
            convention: As for `joints_as`.

        Returns:
            21 points in pixels.
        """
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
        """The hand's length along the bones, from the wrist to the tip of the middle finger."""
        return float(bone_length_m(self.joints_m))

    @property
    def wrist_frame_m(self) -> Float[np.ndarray, "21 3"]:
        """The joints, with the wrist at the origin, straight fingers along -y, and the palm facing -z. The thumb is
        at +x on a right hand, and at -x on a left one."""
        return np.asarray((self.joints_m - self.T_camera_wrist[:3, 3]) @ self.T_camera_wrist[:3, :3])

    def __repr__(self) -> str:
        return f"Hand(side={self.side!r}, score={self.score:.2f}, epistemic_mm={self.epistemic_mm:.1f}, ...)"
