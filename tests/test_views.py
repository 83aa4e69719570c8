"""Several views of one hand, rigs of cameras, and hands from 3D joints."""

import json

import cv2
import numpy as np
import pytest
from conftest import run
from PIL import Image

from handkb import Camera, InputError, ViewsTracker, read_video, track_video
from handkb.estimate.misfit import ORDERS
from handkb.hand.gestures import gesture
from handkb.hand.rig import OpenRig
from handkb.imaging.video import Frame, video_writer
from handkb.train.evaluation.metrics import aligned_errors_mm
from handkb.train.rendering.synthetic import Scene, photograph, stage, turned

LENS, CENTRE_M, SIZE = Camera(640, 640, 159.5, 159.5), np.array([0, 0, 0.65]), 1.3
RIG = OpenRig()


def pose_of_camera(degrees):
    """It has gone around the hand."""
    transform = np.eye(4)
    transform[:3, :3] = turned(0, 0, np.radians(degrees))
    transform[:3, 3] = CENTRE_M - transform[:3, :3] @ CENTRE_M
    return transform


POSES = [pose_of_camera(degrees) for degrees in (0, 55, -40)]


def shot(name, view):
    """A photo and the true joints of a hand that is larger than the model's."""
    hand = stage(RIG, gesture(name), np.zeros(10), POSES[view][:3, :3] @ turned(0.1, 0.1, -0.2), CENTRE_M / SIZE)
    image = photograph(Scene(hand, LENS, 320), np.random.default_rng(0), np.full((320, 320, 3), 70, np.uint8), 0.3)
    return image, SIZE * hand.joints_m


@pytest.fixture(scope="module")
def shots():
    return [shot("victory", view) for view in range(3)]


@pytest.fixture
def files(shots, tmp_path):
    for name, (image, _) in zip("ab", shots, strict=False):
        Image.fromarray(image).save(tmp_path / f"{name}.png")
    return tmp_path / "a.png", tmp_path / "b.png"


def anipose(path, poses=POSES[:2], distortion=0.0):
    tables = [
        f'[cam_{n}]\nname = "{"ab"[n]}"\nsize = [320, 320]\nmatrix = {LENS.matrix.tolist()}\n'
        f"distortions = [{distortion}, 0, 0, 0, 0]\nrotation = {cv2.Rodrigues(pose[:3, :3])[0].ravel().tolist()}\n"
        f"translation = {(1000 * pose[:3, 3]).tolist()}\n"
        for n, pose in enumerate(poses)
    ]
    path.write_text("\n".join([*tables, "[metadata]\nerror = 0.3\n"]))
    return path


def test_views_narrow_the_bars_and_give_the_turn_between_them(estimator, shots):
    images, truths = zip(*shots, strict=True)
    (hand,), alone = estimator.predict_views(images), [estimator.predict(image)[0] for image in images]
    errors = [aligned_errors_mm(one.joints_m, true).mean() for one, true in zip(alone, truths, strict=True)]
    assert aligned_errors_mm(hand.joints_m, truths[0]).mean() < np.mean(errors)
    assert hand.joint_radius_mm.mean() < 0.8 * np.mean([one.joint_radius_mm for one in alone])
    misses = [hand.views[n].T_view_camera[:3, :3] @ POSES[n][:3, :3].T for n in (1, 2)]
    assert np.mean([np.degrees(np.linalg.norm(cv2.Rodrigues(miss)[0])) for miss in misses]) < 16


def test_calibrated_views_give_the_true_size_and_place(estimator, shots):
    world = pose_of_camera(100)
    (hand,) = estimator.predict_views([image for image, _ in shots[:2]], [LENS] * 2, [p @ world for p in POSES[:2]])
    assert hand.length_m == pytest.approx(0.18 * SIZE, rel=0.1)
    assert np.linalg.norm(hand.joints_m - shots[0][1], axis=-1).mean() < 0.012
    seen_px = hand.seen_from(hand.views[1]).keypoints_px
    assert np.linalg.norm(seen_px - LENS.project(shots[1][1]), axis=-1).mean() < 10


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
    assert words in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_clips_are_matched_by_time_and_go_on_when_one_ends(estimator, shots, tmp_path, caplog):
    for name, (image, _), times_s in zip("ab", shots, (np.arange(14) / 10, np.arange(10) / 20), strict=False):
        with video_writer(tmp_path / f"{name}.mp4") as write:
            for time_s in times_s:
                write(Frame(image, time_s))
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


def test_a_fist_does_not_move_the_wrist(data):
    depths_m = [frame.hands[0].hand.joints_m[0, 2] for frame in track_video(data / "cases/fist_then_pinch.mp4")]
    assert np.ptp(depths_m) < 0.06 * np.median(depths_m)
