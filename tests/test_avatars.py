"""VRM Animations, Mixamo's bones, our rig's camera and `.pose` files, read back by other libraries."""

import avatars
import numpy as np
import pygltflib
import pytest
from conftest import CLIP_GAP, run
from pose_format import Pose

from handkb import export_hands, read_photo
from handkb.hand.skeleton import KEYPOINTS
from handkb.train.evaluation.metrics import bends_deg

UP, DIGITS = np.array([1, -1, -1]), ("Thumb", "Index", "Middle", "Ring", "Little")
VRM_NEEDS = ["hips", "spine", "head"] + [
    side + bone
    for side in ("left", "right")
    for bone in ("UpperLeg", "LowerLeg", "Foot", "UpperArm", "LowerArm", "Hand")
]


@pytest.fixture(scope="module")
def still(estimator, examples, tmp_path_factory):
    pixels, stem = read_photo(examples["victory"]).pixels, tmp_path_factory.mktemp("avatars") / "a"
    export_hands(stem, hands := estimator.predict(np.hstack([pixels, pixels[:, ::-1]])), estimator)
    return stem, hands


def played(path):
    """The file, and each node's place in the world at the animation's first key."""
    file = pygltflib.GLTF2().load_binary(path)
    return file, avatars.played(file, avatars.first_key(file))


def vrm_names(side):
    thumb, finger = (
        ("Metacarpal", "Proximal", "Distal", "DistalTip"),
        ("Proximal", "Intermediate", "Distal", "DistalTip"),
    )
    return [f"{side}Hand", *(side + d + part for d in DIGITS for part in (thumb if d == "Thumb" else finger))]


@pytest.mark.parametrize(("suffix", "names"), [("vrma", vrm_names), ("mixamo.glb", avatars.bone_names)])
def test_each_bone_points_as_the_hands_own_does(still, suffix, names):
    _, nodes = played(f"{still[0]}.{suffix}")
    for hand in still[1]:
        joints_m = np.array([nodes[name][:3, 3] for name in names(hand.side)])
        assert np.abs(bends_deg(joints_m) - bends_deg(hand.joints_m)).max() < 3
        ours, theirs = (np.diff(each[1:].reshape(5, 4, 3), axis=1) for each in (hand.joints_m * UP, joints_m))
        cosines = (ours * theirs).sum(-1) / np.linalg.norm(ours, axis=-1) / np.linalg.norm(theirs, axis=-1)
        assert cosines.min() > np.cos(np.radians(5))


def test_a_vrm_animation_has_the_bones_that_its_specification_requires(still):
    file, _ = played(f"{still[0]}.vrma")
    bones = file.extensions["VRMC_vrm_animation"]["humanoid"]["humanBones"]
    assert set(VRM_NEEDS) <= set(bones) and not any(name.endswith("Tip") for name in bones)
    assert {channel.target.node for channel in file.animations[0].channels} <= {b["node"] for b in bones.values()}


def test_the_rigs_bones_point_at_their_children_and_its_camera_lines_them_up(still):
    file, nodes = played(f"{still[0]}.rig.glb")
    hand, lens = still[1][0], file.cameras[0].perspective
    joints = np.array([nodes[f"hand_1_{hand.side}_{name}"] for name in KEYPOINTS])
    for n in (n for n in range(1, 21) if n % 4):
        bone = joints[n + 1, :3, 3] - joints[n, :3, 3]
        assert joints[n, :3, 1] @ bone > 0.999 * np.linalg.norm(bone)
    seen = joints[:, :3, 3] @ nodes["camera"][:3, :3] * UP
    seen_px = seen[:, :2] / seen[:, 2:] * 280 / np.tan(lens.yfov / 2) + [559.5, 279.5]
    assert lens.aspectRatio == pytest.approx(2) and np.abs(seen_px - hand.keypoints_px).max() < 0.5


def test_pose_format_reads_a_photos_hands(still):
    pose = Pose.read(still[0].with_suffix(".pose").read_bytes())
    assert (pose.header.dimensions.width, pose.header.dimensions.height) == (1120, 560)
    for hand in still[1]:
        part = pose.get_components([f"{hand.side.upper()}_HAND_LANDMARKS"])
        assert part.header.components[0].points[8] == "INDEX_FINGER_TIP"
        np.testing.assert_allclose(part.body.data[0, 0, :, :2], hand.keypoints_as("mediapipe"), atol=0.01)
        confidences = part.body.confidence[0, 0][np.argsort(hand.joint_radius_mm)]
        assert (np.diff(confidences) <= 0).all() and 0 < confidences[-1] < confidences[0] <= 1


def test_a_clips_pose_file_is_masked_where_the_hand_is_gone(clip, tmp_path):
    assert run("predict", clip, "--export", "pose", "vrma", "--out", tmp_path) == 0
    body = Pose.read((tmp_path / "clip.pose").read_bytes()).body
    left, right = body.confidence[:, 0, 0], body.confidence[:, 0, 21]
    assert not left.any() and right[0] and (right == 0).sum() / body.fps == pytest.approx(len(CLIP_GAP) / 4, abs=0.2)
