"""Several views of one hand, rigs of cameras, and hands from 3D joints."""

import json
from contextlib import suppress

import cv2
import numpy as np
import pytest
from conftest import run
from PIL import Image
from view_files import CENTRE_M, LENS, POSES, RIG, SIZE, anipose, pose_of_camera, shot, write_clip

from handkb import InputError, ViewsTracker, read_video, track_video
from handkb.estimate.misfit import ORDERS
from handkb.estimate.views import RigError
from handkb.hand.gestures import gesture
from handkb.hand.skeleton import bone_length_m
from handkb.train.evaluation.metrics import aligned_errors_mm
from handkb.train.evaluation.scoring import cameras
from handkb.train.evaluation.truth import read_truth
from handkb.train.rendering.synthetic import stage, turned


@pytest.fixture(scope="module")
def shots():
    return [shot("victory", view) for view in range(3)]


@pytest.fixture
def files(shots, tmp_path):
    for name, (image, _) in zip("ab", shots, strict=False):
        Image.fromarray(image).save(tmp_path / f"{name}.png")
    return tmp_path / "a.png", tmp_path / "b.png"


def test_views_narrow_the_bars_and_give_the_turn_between_them(estimator, shots):
    images, truths = zip(*shots, strict=True)
    (hand,), alone = estimator.predict_views(images), [estimator.predict(image)[0] for image in images]
    errors = [aligned_errors_mm(one.joints_m, true).mean() for one, true in zip(alone, truths, strict=True)]
    assert aligned_errors_mm(hand.joints_m, truths[0]).mean() < np.mean(errors)
    assert hand.joint_radius_mm.mean() < 0.8 * np.mean([one.joint_radius_mm for one in alone])
    misses = [hand.views[n].T_view_camera[:3, :3] @ POSES[n][:3, :3].T for n in (1, 2)]
    assert np.mean([np.degrees(np.linalg.norm(cv2.Rodrigues(miss)[0])) for miss in misses]) < 16


def test_calibrated_views_give_the_true_size_and_place(estimator, shots):
    """Each view reads a rendered wrist too far up the palm. OpenCV's size from those points is the closer check."""
    world = pose_of_camera(100)
    (hand,) = estimator.predict_views([image for image, _ in shots[:2]], [LENS] * 2, [p @ world for p in POSES[:2]])
    assert hand.length_m == pytest.approx(0.18 * SIZE, rel=0.1)
    assert np.linalg.norm(hand.joints_m - shots[0][1], axis=-1).mean() < 0.012
    alone_px = [estimator.predict(image, camera=LENS)[0].keypoints_px.T for image, _ in shots[:2]]
    points = cv2.triangulatePoints(*(LENS.matrix @ pose[:3] for pose in POSES[:2]), *alone_px)
    assert hand.length_m == pytest.approx(bone_length_m((points[:3] / points[3]).T), rel=0.02)
    seen_px = hand.seen_from(hand.views[1]).keypoints_px
    assert np.linalg.norm(seen_px - LENS.project(shots[1][1]), axis=-1).mean() < 10


def test_calibrated_views_of_real_hands_give_their_size_to_five_percent_on_average(estimator, data):
    truth, ratios = read_truth(data / "eval/freihand_test:mano"), []
    poses, lenses = np.load(truth.folder / "truth.npz")["T_camera_world"], cameras(truth)
    instants = [np.flatnonzero(truth.instants == instant) for instant in np.unique(truth.instants)]
    pairs = [photos[:2] for photos in instants if len(photos) > 1][::3]
    for one, other in pairs:
        views = ([each[one], each[other]] for each in (truth.photos, lenses, poses))
        with suppress(RigError):
            hand, *_ = estimator.predict_views(*views, cropped=True, side="right")
            if hand.verdict == "reliable":
                ratios.append(bone_length_m(hand.joints_as("mano")) / bone_length_m(truth.joints_m[one]))
    assert len(ratios) >= 0.5 * len(pairs)
    assert np.abs(np.subtract(ratios, 1)).mean() < 0.05 and np.mean(ratios) == pytest.approx(1, abs=0.04)


def test_the_odd_view_is_named_and_left_out(estimator, shots):
    (hand,) = estimator.predict_views([shots[0][0], shot("spread", 1)[0], shots[2][0]])
    assert "another pose is in view 2" in hand.reason and hand.verdict != "reliable" and hand.views[1] is None
    (hand,) = estimator.predict_views([shots[0][0], shot("spread", 1)[0]])
    assert "cannot be one pose" in hand.reason and hand.verdict == "unlike the training data"


def test_the_same_photo_twice_is_no_surer(estimator, shots):
    (twice,), (once,) = estimator.predict_views([shots[0][0]] * 2), estimator.predict(shots[0][0])
    assert twice.joint_radius_mm.mean() > 0.95 * once.joint_radius_mm.mean()


def test_the_command_matches_files_to_cameras_by_name(files, shots, tmp_path):
    assert run("predict", "--views", *files[::-1], "--rig", anipose(tmp_path / "c.toml"), "--out", tmp_path) == 0
    (hand,) = json.loads((tmp_path / "b.views.json").read_text())["hands"]
    assert np.linalg.norm(hand["joints_m"] - shots[1][1], axis=-1).mean() < 0.012
    assert (tmp_path / "b.views.2.overlay.jpg").exists()


@pytest.mark.parametrize(
    ("second", "flags", "words"),
    [
        (POSES[1], ["--rig-unit", "m"], "check the unit"),
        (POSES[1] + np.eye(4, k=2) * [0, 0, 0, 0.2], [], "contradicts"),
    ],
)
def test_a_rig_that_contradicts_the_pictures_is_refused(files, tmp_path, capsys, second, flags, words):
    rig = anipose(tmp_path / "c.toml", [POSES[0], second])
    assert run("predict", "--views", *files, "--rig", rig, *flags, "--out", tmp_path / "out") == 1
    assert words in capsys.readouterr().err and not list(tmp_path.glob("out/*"))


def test_clips_are_matched_by_time_and_go_on_when_one_ends(estimator, shots, tmp_path, caplog):
    for name, (image, _), times_s in zip("ab", shots, (np.arange(14) / 10, np.arange(10) / 20), strict=False):
        write_clip(tmp_path / f"{name}.mp4", [image] * len(times_s), times_s)
    clips = [tmp_path / "a.mp4", tmp_path / "b.mp4"]
    frames = list(
        ViewsTracker(clips, estimator, cameras=[LENS] * 2, T_camera_world=POSES[:2]).run(read_video(clips[0]))
    )
    assert [[identity for identity, _ in frame.hands] for frame in frames] == [[1]] * 14
    assert [frame.hands[0].hand.views[1] is not None for frame in frames] == [True] * 6 + [False] * 8
    assert frames[-1].hands[0].hand.length_m == pytest.approx(0.18 * SIZE, rel=0.1)
    assert "b.mp4) ends at 0.5" in caplog.text


@pytest.mark.parametrize("side", ["right", "left"])
def test_true_joints_give_their_angles_and_size(estimator, side):
    true = stage(RIG, gesture("pinch"), np.zeros(10), turned(1, 2, 3), CENTRE_M)
    joints_m = SIZE * true.joints_m * [1 if side == "right" else -1, 1, 1]
    hand = estimator.from_joints(joints_m, side, "open")
    assert hand.verdict == "reliable" and np.abs(hand.joints_m - joints_m).max() < 0.002
    assert hand.angles_deg["index_pip_flexion"].value == pytest.approx(47.5, abs=3)


def test_joints_that_are_no_hand_are_named(estimator):
    joints_m = stage(RIG, gesture("relaxed"), np.zeros(10), np.eye(3), CENTRE_M).joints_m
    tip_first = joints_m[ORDERS["each finger from its tip to its base"]]
    assert "from its tip to its base" in estimator.from_joints(tip_first, "right", "open").reason
    assert "a right hand fits" in estimator.from_joints(joints_m, "left", "open").reason
    noise = np.random.default_rng(0).normal(0, 0.04, (21, 3))
    assert estimator.from_joints(noise, "right").verdict == "unlike the training data"
    with pytest.raises(InputError, match="metres"):
        estimator.from_joints(1000 * joints_m, "right")


def test_a_fist_moves_the_wrist_by_less_than_a_quarter_of_its_depth(data):
    depths_m = [frame.hands[0].hand.joints_m[0, 2] for frame in track_video(data / "cases/fist_then_pinch.mp4")]
    assert np.ptp(depths_m) < 0.25 * np.median(depths_m)
