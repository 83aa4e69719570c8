"""Bounds and the promise of "reliable" on photos that nothing was fitted to; and keypoints that are no hand."""

import numpy as np
import pytest
from scipy.linalg import orthogonal_procrustes
from scipy.stats import spearmanr

from handkb.estimate.misfit import ORDERS
from handkb.hand.skeleton import bone_length_m
from handkb.train.evaluation.scoring import cameras
from handkb.train.evaluation.truth import read_truth


@pytest.fixture(scope="module")
def photos(data):
    """Every fourth of the test photos, which nothing was fitted to."""
    truth = read_truth(data / "eval/freihand_test:mano")
    return truth.where(np.arange(len(truth.photos)) % 4 == 0)


@pytest.fixture(scope="module")
def hands(estimator, photos):
    assert "freihand_test" not in estimator.calibration.fitted_on
    return [estimator.predict(photo, cropped=True, side="right")[0] for photo in photos.photos]


def misses_mm(hands, truths_m):
    """After SciPy's similarity alignment with the truth, along each hand's own axes."""
    misses = []
    for hand, true_m in zip(hands, truths_m, strict=True):
        ours, true = (1000 * (each - each.mean(0)) for each in (hand.joints_as("mano"), true_m))
        turn, overlap = orthogonal_procrustes(ours, true)
        misses.append(ours * overlap / np.square(ours).sum() - true @ turn.T)
    return np.array(misses)


def stacked(hands, name):
    return np.array([getattr(hand, name) for hand in hands])


def test_radii_hold_nine_joints_in_ten_and_rank_their_errors(hands, photos):
    errors_mm, radii_mm = np.linalg.norm(misses_mm(hands, photos.joints_m), axis=-1), stacked(hands, "joint_radius_mm")
    assert 0.87 < np.mean(errors_mm <= radii_mm) < 0.95
    by_joint_mm = np.broadcast_to(errors_mm.mean(0), errors_mm.shape)
    ours, constant = (spearmanr(each.ravel(), errors_mm.ravel()).statistic for each in (radii_mm, by_joint_mm))
    assert ours > constant + 0.05


def test_the_bounds_of_depths_and_of_pixels_hold(hands, photos):
    depths_mm = np.abs(misses_mm(hands, photos.joints_m)[..., 2])
    errors_px = np.linalg.norm([hand.keypoints_as("mano") for hand in hands] - photos.keypoints_px, axis=-1)
    assert 0.85 < np.mean(depths_mm <= stacked(hands, "depth_radius_mm")) < 0.96
    assert 0.85 < np.mean(errors_px <= stacked(hands, "keypoint_radius_px")) < 0.96


def test_the_interval_of_the_wrists_depth_holds(estimator, hands, photos):
    """MANO's joints make a hand 3 % shorter than ours do, so the true length is first given in our terms."""
    inside = []
    for hand, photo, lens, true_m in zip(hands, photos.photos, cameras(photos), photos.joints_m, strict=True):
        length_m = bone_length_m(true_m) * hand.length_m / bone_length_m(hand.joints_as("mano"))
        (placed,) = estimator.predict(photo, cropped=True, side="right", camera=lens, hand_length_m=length_m)
        inside.append(placed.wrist_depth_m.low < true_m[0, 2] < placed.wrist_depth_m.high)
    assert 0.85 < np.mean(inside) < 0.98


def test_the_covariance_knows_the_direction_of_the_error(hands, photos):
    _, axes = np.linalg.eigh(stacked(hands, "joint_covariance_mm2"))
    shortest, _, longest = np.abs(np.einsum("nja,njab->njb", misses_mm(hands, photos.joints_m), axes)).mean((0, 1))
    assert longest > 1.4 * shortest


def test_reliable_keeps_its_promise(hands, photos):
    errors_mm = np.linalg.norm(misses_mm(hands, photos.joints_m), axis=-1).mean(1)
    reliable = stacked(hands, "verdict") == "reliable"
    assert reliable.mean() > 0.3 and errors_mm[reliable].mean() < 0.8 * errors_mm[~reliable].mean()
    assert np.mean(errors_mm[reliable] > 12) <= 0.04


def test_keypoints_that_no_hand_explains_are_never_reliable(estimator, photos):
    random = np.random.default_rng(0)
    for points_px in photos.keypoints_px[::12]:
        line = points_px[0] + np.linspace(0, 1, 21)[:, None] * random.uniform(-90, 90, 2)
        for wrong in (random.permutation(points_px), random.uniform(20, 200, (21, 2)), line):
            hand = estimator.from_keypoints(wrong, "right", size_px=(224, 224))
            assert hand.verdict == "unlike the training data" and "each from its base to its tip" in hand.reason


@pytest.mark.parametrize("name", ORDERS)
def test_another_order_of_keypoints_is_named(estimator, examples, name):
    (seen,), order = estimator.predict(examples["victory"]), ORDERS[name]
    assert "order" not in estimator.from_keypoints(seen.keypoints_px, "right", camera=seen.camera).reason
    hand = estimator.from_keypoints(seen.keypoints_px[np.argsort(order)], "right", camera=seen.camera)
    assert hand.verdict == "unlike the training data" and f"they seem to list {name}, but" in hand.reason
