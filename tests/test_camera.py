import json

import cv2
import numpy as np
import pytest

from handkb import InputError
from handkb.cli.main import main
from handkb.hand.camera import Camera
from handkb.hand.gestures import gesture
from handkb.hand.intrinsics import read_intrinsics
from handkb.networks.hand_model import TorchRig
from handkb.train.evaluation.metrics import aligned_errors_mm
from handkb.train.rendering.synthetic import Scene, photograph, stage

LENS = Camera(610.5, 600.0, 320.0, 240.0)
WIDE = Camera(420, 420, 400, 400)


def staged(model, name, centre_m, turn=(0.2, 0.5, 0.1)):
    rotation = WIDE.facing(WIDE.project(np.array(centre_m))) @ cv2.Rodrigues(np.array(turn))[0]
    return stage(TorchRig(model), gesture(name), np.zeros(10), rotation, np.array(centre_m))


def length_m(hand):
    return np.linalg.norm(np.diff(hand.joints_m[[0, 9, 10, 11, 12]], axis=0), axis=-1).sum()


@pytest.mark.parametrize("centre_m", [(0, 0, 0.25), (0.25, -0.2, 0.5)])
def test_close_and_off_centre_hands_are_placed_in_metres(estimator, open_hand, centre_m):
    true = staged(open_hand, "spread", centre_m)
    image = photograph(Scene(true, WIDE, 800), np.random.default_rng(0), np.full((800, 800, 3), 70, np.uint8), 0.3)
    (hand,) = estimator.predict(image, camera=WIDE, hand_length_m=length_m(true))
    assert hand.length_m == pytest.approx(length_m(true)) and hand.camera.source == "given"
    palm_errors_m = np.linalg.norm(hand.joints_m - true.joints_m, axis=-1)[[0, 5, 9, 13, 17]]
    assert palm_errors_m.mean() < 0.12 * np.linalg.norm(centre_m)
    assert 0.99 * hand.wrist_depth_m.low < true.joints_m[0, 2] < hand.wrist_depth_m.high
    np.testing.assert_allclose(WIDE.project(hand.joints_m), hand.keypoints_px, atol=1e-6)
    unmeasured, guessed = (estimator.predict(image, camera=camera)[0].wrist_depth_m for camera in (WIDE, None))
    assert (
        hand.wrist_depth_m.high / hand.wrist_depth_m.low < unmeasured.high / unmeasured.low < guessed.high / guessed.low
    )


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize("name", ["grasp", "victory"])
def test_keypoints_alone_give_the_hand(estimator, open_hand, name, side):
    joints_m = staged(open_hand, name, (0.2, 0.1, 0.45)).joints_m * [1 if side == "right" else -1, 1, 1]
    points_px = WIDE.project(joints_m) + np.random.default_rng(0).normal(0, 0.5, (21, 2))
    hand = estimator.from_keypoints(points_px, side, camera=WIDE)
    assert aligned_errors_mm(hand.joints_m, joints_m).mean() < 5
    assert np.linalg.norm(hand.keypoints_px - points_px, axis=-1).mean() < 3
    assert hand.wrist_depth_m.value == pytest.approx(joints_m[0, 2], rel=0.08)
    gapped = estimator.from_keypoints(
        [None if n in (6, 7, 8) else p for n, p in enumerate(points_px)], side, camera=WIDE
    )
    assert gapped.joint_radius_mm[8] > 1.3 * hand.joint_radius_mm[8] and "index finger is hidden" in gapped.reason


@pytest.mark.parametrize(
    ("points", "message"),
    [
        (np.zeros((21, 3)), "shape"),
        (np.linspace(0, 1, 42).reshape(21, 2), "from 0 to 1"),
        ([None] * 21, "only 0"),
        (5, "21 points"),
    ],
)
def test_wrong_keypoints_are_named(estimator, points, message):
    with pytest.raises(InputError, match=message):
        estimator.from_keypoints(points)


@pytest.mark.parametrize(
    "text",
    [
        "610.5 600 320 240",
        "\ufeff610.5;0;320\r\n0;600;240\r\n0;0;1\r\n",
        '{"width": 640, "cx": "320", "cy": 240, "fx": 6.105e2, "fy": 600}',
        json.dumps({"width": 640, "intrinsic_matrix": LENS.matrix.T.ravel().tolist(), "height": 480}),
        "%YAML:1.0\nimage_width: 640\ncamera_matrix: !!opencv-matrix\n  rows: 3\n  cols: 3\n  dt: d\n"
        "  data: [ 610.5, 0., 320., 0., 600., 240., 0., 0., 1. ]\ndistortion: [0, 0]",
    ],
)
def test_intrinsics_are_read_as_programs_save_them(tmp_path, text):
    (tmp_path / "lens").write_text(text, encoding="utf-8")
    assert read_intrinsics(str(tmp_path / "lens")) == read_intrinsics("610.5,600,320,240") == LENS


@pytest.mark.parametrize(
    ("flag", "value", "message"),
    [
        ("--intrinsics", "1,2,3", "holds 3 numbers"),
        ("--intrinsics", "0,0,1,1", "positive"),
        ("--intrinsics", "k.txt", "k.txt: no such"),
        ("--hand-length-mm", "19", "unit"),
    ],
)
def test_a_wrong_camera_or_length_is_named(examples, tmp_path, capsys, flag, value, message):
    assert main(["predict", str(examples["spread"]), "--out", str(tmp_path), flag, value]) == 1
    assert message in capsys.readouterr().err
