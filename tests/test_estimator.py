from dataclasses import fields

import numpy as np
import pytest
import torch
import trimesh
from PIL import Image

from handkb import HandEstimator, InputError
from handkb.detect.detector import HandDetector
from handkb.hand.camera import Camera
from handkb.hand.skeleton import ANGLES
from handkb.imaging.photo import read_photo
from handkb.train.evaluation.metrics import aligned_errors_mm, knowledge_scores
from handkb.train.evaluation.scoring import predict_set, score
from handkb.train.evaluation.truth import read_truth


@pytest.fixture(scope="module")
def victory(examples):
    return read_photo(examples["victory"]).pixels


@pytest.fixture(scope="module", params=["right", "left"])
def hand(request, estimator, victory):
    (found,) = estimator.predict(victory if request.param == "right" else victory[:, ::-1])
    assert found.side == request.param
    return found


def distance(a, b):
    return np.linalg.norm(a - b, axis=-1)


def test_fields_agree_with_each_other(hand):
    projected = hand.joints_m @ hand.camera.matrix.T
    np.testing.assert_allclose(projected[:, :2] / projected[:, 2:], hand.keypoints_px, atol=1e-6)
    np.testing.assert_allclose(hand.T_camera_wrist[:3, 3], hand.joints_m[0], atol=1e-6)
    assert np.linalg.det(hand.T_camera_wrist[:3, :3]) == pytest.approx(1)
    assert trimesh.Trimesh(hand.vertices_m, hand.faces, process=False).is_volume  # Faces point outwards.
    assert list(hand.angles_deg) == list(ANGLES)
    value, low, high = np.array(list(hand.angles_deg.values())).T
    np.testing.assert_allclose(value, np.degrees(hand.pose).ravel())
    assert (low <= value).all() and (value <= high).all() and (low < high).all()
    assert hand.vertex_radius_mm.shape == (len(hand.vertices_m),)
    assert min(hand.joint_radius_mm.min(), hand.keypoint_radius_px.min(), hand.epistemic_mm) > 0


def test_angles_describe_the_gesture(hand):
    assert hand.angles_deg["index_pip_flexion"].value < 30
    assert hand.angles_deg["ring_pip_flexion"].value > hand.angles_deg["index_pip_flexion"].value + 40


def test_pose_and_shape_rebuild_the_mesh(hand, open_hand):
    vertices = open_hand.mesh(torch.tensor(hand.pose).float(), torch.tensor(hand.shape).float()).numpy()
    vertices[:, 0] *= -1 if hand.side == "left" else 1
    np.testing.assert_allclose(trimesh.transform_points(vertices, hand.T_camera_wrist), hand.vertices_m, atol=1e-6)


@pytest.mark.parametrize("known_side", [True, False])
def test_a_mirrored_photo_gives_the_mirrored_hand(estimator, victory, known_side):
    """With the side known, both give the networks nearly the same pixels. The detector alone is not symmetric."""
    options = [{"cropped": True, "side": side} if known_side else {} for side in ("right", "left")]
    (right,), (left,) = estimator.predict(victory, **options[0]), estimator.predict(victory[:, ::-1], **options[1])
    tolerance = 0.3 if known_side else 1.0
    assert (right.side, left.side) == ("right", "left")
    assert distance([victory.shape[1] - 1, 0] + left.keypoints_px * [-1, 1], right.keypoints_px).mean() < 6 * tolerance
    mirrored = (left.vertices_m - left.joints_m[0]) * [-1, 1, 1]
    assert distance(mirrored, right.vertices_m - right.joints_m[0]).mean() < 0.008 * tolerance
    assert np.abs(left.pose - right.pose).mean() < 0.05 * tolerance


def test_a_turned_photo_gives_the_turned_hand(estimator, victory):
    (upright,), (turned,) = estimator.predict(victory), estimator.predict(np.rot90(victory))
    x, y = upright.keypoints_px.T
    assert distance(np.column_stack([y, victory.shape[1] - 1 - x]), turned.keypoints_px).mean() < 6


def test_paths_images_and_arrays_give_the_same_hand(estimator, examples, victory):
    path = examples["victory"]
    first, *others = (estimator.predict(source)[0] for source in (path, str(path), Image.open(path), victory))
    for other in others:
        for field in fields(first):
            np.testing.assert_equal(getattr(other, field.name), getattr(first, field.name))


def test_several_hands_and_the_users_own_box(estimator, victory):
    pair, width = np.hstack([victory, victory[:, ::-1]]), victory.shape[1]
    hands = {hand.side: hand for hand in estimator.predict(pair)}
    assert hands["right"].keypoints_px[:, 0].max() < width < hands["left"].keypoints_px[:, 0].min()
    assert hands["right"].camera == hands["left"].camera
    points = hands["left"].keypoints_px
    (boxed,) = estimator.predict(pair, box=[*points.min(0), *points.max(0)])
    assert boxed.side == "left"
    assert distance(boxed.keypoints_px, points).mean() < 10


@pytest.mark.parametrize("size", [(1, 1), (3, 400), (300, 300)])
def test_a_blank_photo_has_no_hand_unless_it_is_called_one(estimator, size):
    blank = np.full((*size, 3), 128, np.uint8)
    assert estimator.predict(blank) == []
    (hand,) = estimator.predict(blank, cropped=True)
    assert np.isfinite(hand.vertices_m).all()
    assert hand.score < 0.5


def test_a_longer_lens_puts_the_same_hand_further_away(estimator, victory):
    near, far = (estimator.predict(victory, camera=Camera(f, f, 280, 280))[0] for f in (2000, 4000))
    assert far.joints_m[:, 2].mean() / near.joints_m[:, 2].mean() == pytest.approx(2, rel=0.03)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"side": "Left"}, "side is 'Left'"), ({"box": (9, 9, 1, 1)}, "box is"), ({"box": (900, 0, 999, 9)}, "outside")],
)
def test_wrong_arguments_are_named(estimator, victory, options, message):
    with pytest.raises(InputError, match=message):
        estimator.predict(victory, **options)


@pytest.mark.parametrize("method", ["predict_batch", "predict_views"])
def test_one_photo_is_not_taken_for_a_list_of_its_rows(estimator, examples, victory, method):
    path = examples["victory"]
    for one in (victory, victory[..., 0], Image.open(path), read_photo(path), path, str(path)):
        with pytest.raises(InputError, match=f"{method} takes a list of photos.*use predict for one"):
            getattr(estimator, method)(one)


def test_photos_may_be_stacked_in_one_array(estimator, victory):
    (right,), (left,) = estimator.predict_batch(np.stack([victory, victory[:, ::-1]]))
    assert (right.side, left.side) == ("right", "left")
    np.testing.assert_allclose(right.joints_m, estimator.predict(victory)[0].joints_m, atol=1e-5)
    (stacked,), (listed,) = (estimator.predict_views(photos) for photos in (np.stack([victory] * 2), [victory] * 2))
    np.testing.assert_array_equal(stacked.joints_m, listed.joints_m)
    assert len(stacked.views) == 2


@pytest.mark.parametrize(
    ("name", "sides"),
    [("phone_b", ["right"]), ("phone_l", ["right"]), ("phone_v", ["right"]), ("two_hands", ["left", "left"])],
)
def test_real_photos_get_their_sides_and_every_fingertip(estimator, data, name, sides):
    photo = read_photo(data / f"media/{name}.jpg")
    hands = estimator.predict(photo)
    assert [hand.side for hand in hands] == sides
    assert hands[0].camera.source == ("exif" if name.startswith("phone") else "guess")
    for hand, seen in zip(hands, HandDetector().find_all(photo.pixels), strict=True):
        palm_px = distance(seen.keypoints_px[0], seen.keypoints_px[9])
        tips = distance(hand.keypoints_px, seen.keypoints_px)[4::4] / palm_px  # A wrong finger is off by about 1.
        assert tips.max() < 0.25 and tips.mean() < 0.15


@pytest.mark.parametrize(
    ("name", "theirs", "theirs_mm", "published"),
    [("freihand_test:mano", "mediapipe_mapped_error_mm", 14.2, 0.53), ("realworld", "mediapipe_error_mm", 10.1, 0.75)],
)
def test_the_error_is_the_published_share_of_mediapipes(estimator, data, name, theirs, theirs_mm, published):
    truth = read_truth(data / "eval" / name)
    scores = score(predict_set(estimator, truth, hinted=False), truth, estimator.model.limits)
    assert scores[theirs] == pytest.approx(theirs_mm, abs=0.1)
    assert scores["both_found"] >= scores["mediapipe_found"] - 1
    assert scores["both_error_mm"] / scores[theirs] < published + 0.02  # That is 0.2 to 0.3 mm.


def test_the_networks_keep_to_the_limits_before_anything_clamps_them(estimator, data):
    photos = map(read_photo, read_truth(data / "eval/freihand_test:mano").photos[::10])
    outputs = estimator.regress([(photo, estimator.locate(photo, True, "right")[0]) for photo in photos])
    poses = np.stack([output["member_poses"] for output in outputs])
    scores = knowledge_scores(estimator.model.limits, poses)
    assert scores["violation_rate"] < 0.05 and scores["kc"] < 0.01


def test_a_photos_hand_obeys_the_limits_though_the_network_oversteps_them(estimator, data):
    photos, rig = list(map(read_photo, read_truth(data / "eval/freihand_test:mano").photos[::10])), estimator.rig
    outputs = estimator.regress([(photo, estimator.locate(photo, True, "right")[0]) for photo in photos])
    assert max(np.abs(rig.clamp(output["pose"]) - output["pose"]).max() for output in outputs) > 1e-3
    for photo in photos:
        (hand,) = estimator.predict(photo, cropped=True, side="right")
        np.testing.assert_allclose(rig.clamp(hand.pose), hand.pose, atol=1e-5)


def test_the_resnet50_checkpoint_agrees_with_the_default_on_a_real_photo(estimator, data):
    photo = read_photo(data / "media/phone_v.jpg")
    (ours,), (default,) = HandEstimator("resnet50").predict(photo), estimator.predict(photo)
    assert 0 < aligned_errors_mm(ours.joints_m, default.joints_m).mean() < 12
    assert ours.angles_deg["ring_pip_flexion"].value > ours.angles_deg["index_pip_flexion"].value + 40
