"""Joint conventions: the maps, `Hand.joints_as`, and evaluation in a set's own convention."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from conftest import run
from measures.six_views import SixViews
from scipy.spatial.transform import Rotation

from handkb import HandEstimator, InputError
from handkb.imaging.photo import read_photo
from handkb.networks.hand_model import TorchRig
from handkb.train.evaluation.metrics import aligned_errors_mm, knuckle_bends_deg, mean_interval, unrotated_errors_mm
from handkb.train.evaluation.scoring import angle_scores
from handkb.train.evaluation.truth import read_truth


def posed(model, **flexions_deg):
    pose = np.zeros((15, 3))
    for joint, degrees in flexions_deg.items():
        pose[{"middle_mcp": 6, "middle_pip": 7}[joint], 0] = np.radians(degrees)
    return TorchRig(model).posed(pose).joints_m


def test_mapped_joints_follow_the_hand_when_it_is_moved_scaled_or_mirrored(estimator, examples):
    (hand,) = estimator.predict(examples["victory"])
    linear = -1.3 * Rotation.random(random_state=0).as_matrix()
    moved = replace(hand, joints_m=hand.joints_m @ linear + [0.2, -0.1, 3])
    for name in ("mano", "mediapipe"):
        np.testing.assert_allclose(moved.joints_as(name), hand.joints_as(name) @ linear + [0.2, -0.1, 3], atol=1e-5)
        assert 0.001 < np.linalg.norm(hand.joints_as(name) - hand.joints_m, axis=-1).mean() < 0.01
    np.testing.assert_array_equal(replace(hand, hand_model="mano").joints_as("mano"), hand.joints_m)
    with pytest.raises(InputError, match="'MANO'; expected one of open, mano, mediapipe"):
        hand.joints_as("MANO")


@pytest.mark.parametrize("checkpoint", ["default", "resnet50"])
def test_each_map_brings_real_hands_nearer_to_its_convention(data, checkpoint):
    estimator, truth = HandEstimator(checkpoint), read_truth(data / "eval/freihand_validation")
    theirs_px = np.load(truth.folder / "mediapipe.npz")["keypoints_px"]
    chosen = np.flatnonzero(np.isfinite(theirs_px).all((1, 2)))[::10]
    hands = [estimator.predict(truth.photos[n], cropped=True, side="right")[0] for n in chosen]
    mapped_mm, own_mm = (
        aligned_errors_mm(np.stack([hand.joints_as(name) for hand in hands]), truth.joints_m[chosen]).mean()
        for name in ("mano", None)
    )
    assert mapped_mm < own_mm - 0.8
    mapped_px, own_px = (
        np.linalg.norm([hand.keypoints_as(name) for hand in hands] - theirs_px[chosen], axis=-1).mean()
        for name in ("mediapipe", None)
    )
    assert mapped_px < own_px


def test_result_files_hold_the_mapped_joints(estimator, examples, tmp_path):
    assert run("predict", examples["spread"], "--out", tmp_path, "--export", "npz") == 0
    (hand,), arrays = estimator.predict(examples["spread"]), np.load(tmp_path / "spread.npz")
    (record,) = json.loads((tmp_path / "spread.json").read_text())["hands"]
    for name in ("mano", "mediapipe"):
        for stored in (record[f"joints_{name}_m"], arrays[f"joints_{name}_m"][0]):
            np.testing.assert_allclose(stored, hand.joints_as(name), atol=1e-5)


def test_evaluate_uses_the_convention_that_a_set_or_its_path_names(estimator, examples, tmp_path, capsys):
    shutil.copy(examples["spread"], tmp_path)
    (hand,) = estimator.predict(read_photo(examples["spread"]), cropped=True, side="right")
    arrays = {"names": ["spread.jpg"], "side": "right", "joints_m": [hand.joints_as("mano")]}

    def scores(path):
        assert run("evaluate", path, "--out", tmp_path / "scores.json", "--overwrite") == 0
        return json.loads((tmp_path / "scores.json").read_text())["sets"][str(tmp_path)]["cropped, side given"]

    np.savez(tmp_path / "truth.npz", **arrays)
    unnamed, by_path = scores(tmp_path), scores(f"{tmp_path}:mano")
    np.savez(tmp_path / "truth.npz", convention="MANO", **arrays)
    assert scores(tmp_path) == by_path and by_path["joint_error_mm"] < 0.01
    assert by_path["unmapped_error_mm"] == unnamed["joint_error_mm"] > 3
    assert run("evaluate", f"{tmp_path}:smpl") == 1 and "'smpl'; expected one of" in capsys.readouterr().err
    np.savez(tmp_path / "truth.npz", convention="smpl", **arrays)
    assert run("evaluate", tmp_path) == 1 and "truth.npz: convention is 'smpl'" in capsys.readouterr().err


def test_the_unrotated_error_forgives_place_and_size_but_not_a_turn():
    ring_m = 0.05 * np.column_stack([np.cos(np.arange(4) * np.pi / 2), np.sin(np.arange(4) * np.pi / 2), np.zeros(4)])
    np.testing.assert_allclose(unrotated_errors_mm(2 * ring_m + 1, ring_m), 0, atol=1e-9)
    turned_m = Rotation.from_euler("z", 60, degrees=True).apply(ring_m)
    np.testing.assert_allclose(unrotated_errors_mm(turned_m, ring_m), 50)  # The chord of 60° is the radius.


def test_angle_errors_are_those_of_the_poses(open_hand):
    truth_m, joints_m = posed(open_hand, middle_pip=100), posed(open_hand, middle_pip=70, middle_mcp=40)
    scores = angle_scores(joints_m[None], truth_m[None])
    assert scores["curled_pip_bias_deg"] == pytest.approx(-30, abs=0.1)
    assert scores["bend_error_deg"] == pytest.approx(30 / 10, abs=0.1)
    assert knuckle_bends_deg(joints_m)[1] == pytest.approx(40, abs=0.5)


def test_copies_of_an_instant_do_not_narrow_the_interval():
    values = np.random.default_rng(0).normal(size=100)
    low, high = mean_interval(np.tile(values, 8), groups=np.tile(np.arange(100), 8))
    assert high - low == pytest.approx(2 * 1.96 * values.std() / 10, rel=0.1)


def test_views_are_compared_within_a_shape_whatever_their_turn_and_size(open_hand, tmp_path):
    views = SixViews([Path(name) for name in ("a_1.jpg", "a_2.jpg", "b_1.jpg", "b_3.jpg")])
    flat, bent = posed(open_hand), posed(open_hand, middle_mcp=60)
    turned = 2 * Rotation.random(random_state=1).apply(flat)
    assert views.distance_mm(np.stack([flat, turned, bent, bent])) < 1e-3
    half = views.distance_mm(np.stack([flat, bent, bent, bent]))
    assert half > 2 and views.distance_mm(np.stack([flat, bent, bent, np.nan * bent])) == pytest.approx(2 * half)
    with pytest.raises(InputError, match="no two photos of one shape"):
        SixViews.read(tmp_path)
