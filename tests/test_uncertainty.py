"""A hand's covariance, the bounds that come from it, and its verdict."""

import json
from dataclasses import replace

import numpy as np
import pytest
from conftest import run
from scipy.spatial.transform import Rotation

from handkb import Camera, HandEstimator
from handkb.estimate.finish import finish, wrist_depth_m
from handkb.estimate.hand import View
from handkb.estimate.posterior import affine
from handkb.imaging.photo import read_photo
from handkb.runtime.calibration import Calibration, Factors
from handkb.train.data.occlusion import Occlusion
from handkb.train.evaluation.samples import read_samples

BARE = Calibration(factors={"photo": Factors()})
"""Under it the bounds are those of the posterior's own Gaussian."""


@pytest.fixture(scope="module")
def pixels(examples):
    return read_photo(examples["spread"]).pixels


@pytest.fixture(scope="module")
def hand(estimator, pixels):
    return estimator.predict(pixels)[0]


@pytest.fixture(scope="module")
def posterior(estimator, pixels):
    return estimator.posteriors([(photo := read_photo(pixels), estimator.locate(photo), None)])[0][0]


def draws(covariance, count=20_000):
    return np.random.default_rng(0).multivariate_normal(np.zeros(len(covariance)), covariance, count, method="eigh")


def test_each_joint_has_a_covariance_and_the_result_file_holds_it(hand, examples, tmp_path):
    covariances = hand.joint_covariance_mm2
    assert covariances.shape == (21, 3, 3) and np.linalg.eigvalsh(covariances).min() > 0
    np.testing.assert_allclose(covariances, covariances.swapaxes(1, 2), atol=1e-9)
    assert covariances[4::4, 2, 2].mean() > covariances[4::4, 0, 0].mean()  # A photo says least about depth.
    assert run("predict", examples["spread"], "--out", tmp_path) == 0
    (record,) = json.loads((tmp_path / "spread.json").read_text())["hands"]
    np.testing.assert_allclose(record["joint_covariance_mm2"], covariances, atol=1e-3)


@pytest.mark.parametrize("source", ["photo", "keypoints", "views"])
def test_each_radius_holds_nine_in_ten_draws_from_its_covariance(estimator, hand, pixels, source):
    if source == "keypoints":
        hand = estimator.from_keypoints(hand.keypoints_px, "right", camera=hand.camera)
    elif source == "views":
        (hand,) = estimator.predict_views([pixels, np.rot90(pixels)])
    distances_mm = np.linalg.norm([draws(each) for each in hand.joint_covariance_mm2], axis=-1)
    np.testing.assert_allclose((distances_mm <= hand.joint_radius_mm[:, None]).mean(1), 0.9, atol=0.015)


def test_the_bounds_of_depths_pixels_and_pinches_hold_nine_in_ten_draws(posterior):
    hand, moves_m = finish(posterior, BARE), draws(posterior.covariance).reshape(-1, 21, 3)
    np.testing.assert_allclose((1000 * np.abs(moves_m[..., 2]) <= hand.depth_radius_mm).mean(0), 0.9, atol=0.01)
    misses_px = np.linalg.norm(hand.camera.project(hand.joints_m + moves_m) - hand.keypoints_px, axis=-1)
    assert np.mean(misses_px <= hand.keypoint_radius_px) == pytest.approx(0.9, abs=0.04)
    # A gap that is nearly closed may open in any direction.
    directions = Rotation.random(len(moves_m), 0).apply([1, 0, 0])
    changes_mm = 1000 * np.einsum("nfa,na->nf", moves_m[:, 8::4] - moves_m[:, 4:5], directions)
    reaches_mm = [gap.high - gap.value for gap in hand.pinch_mm.values()]
    np.testing.assert_allclose((np.abs(changes_mm) <= reaches_mm).mean(0), 0.9, atol=0.02)


def test_the_covariance_turns_with_the_view(hand):
    turn = Rotation.from_rotvec([0.3, 1.1, -0.4])
    seen = hand.seen_from(View(Camera(600, 600, 320, 240), affine(turn.as_matrix(), np.array([-0.5, 0, 0.6]))))
    sampled = np.cov(turn.apply(draws(hand.joint_covariance_mm2[8])).T)
    np.testing.assert_allclose(seen.joint_covariance_mm2[8], sampled, atol=0.03 * sampled.max())
    assert np.abs(hand.joint_covariance_mm2[8] - sampled).max() > 0.1 * sampled.max()


def test_a_hand_twice_as_long_has_four_times_the_covariance_and_the_same_angles(estimator, pixels):
    small, large = (estimator.predict(pixels, hand_length_m=length_m)[0] for length_m in (0.12, 0.24))
    np.testing.assert_allclose(large.joint_covariance_mm2, 4 * small.joint_covariance_mm2, atol=1e-6)
    for name, factor in (("joint_radius_mm", 2), ("vertex_radius_mm", 2), ("keypoint_radius_px", 1)):
        np.testing.assert_allclose(getattr(large, name), factor * getattr(small, name), rtol=1e-6)
    np.testing.assert_allclose(list(large.angles_deg.values()), list(small.angles_deg.values()))


def test_a_left_hands_covariance_is_the_right_ones_in_a_mirror(estimator, pixels):
    turned = np.rot90(pixels)
    (right,) = estimator.predict(turned, cropped=True, side="right")
    (left,) = estimator.predict(turned[:, ::-1], cropped=True, side="left")
    signs, ours, theirs = np.outer([-1, 1, 1], [-1, 1, 1]), left.joint_covariance_mm2, right.joint_covariance_mm2
    np.testing.assert_allclose(ours, signs * theirs, atol=0.05 * theirs.max())
    assert np.linalg.norm((ours - signs * theirs)[:, 0, 1:]) < 0.1 * np.linalg.norm((ours - theirs)[:, 0, 1:])


def test_the_epistemic_part_is_the_members_scatter_and_the_parts_add_up(posterior, estimator):
    moves_m = np.zeros((21, 3))
    moves_m[8, 2] = 0.003
    known = replace(posterior, member_offsets_m=np.array([moves_m, -moves_m]), covariance=0.005**2 * np.eye(63))
    hand = finish(known, BARE)
    assert hand.epistemic.depth_mm[8] / hand.depth_radius_mm[8] == pytest.approx(3 / 5)
    assert hand.aleatoric.depth_mm[8] / hand.depth_radius_mm[8] == pytest.approx(4 / 5)
    assert hand.epistemic_mm == pytest.approx(3 / 21**0.5) and np.count_nonzero(hand.epistemic.joint_mm) == 1
    hand = finish(posterior, estimator.calibration)
    wholes = hand.joint_radius_mm, hand.depth_radius_mm, hand.vertex_radius_mm
    for epistemic, aleatoric, whole in zip(hand.epistemic, hand.aleatoric, wholes, strict=False):
        np.testing.assert_allclose(np.hypot(epistemic, aleatoric), whole)
        assert (epistemic > 0).all() and (aleatoric > 0).all()


def test_a_vertex_is_as_unsure_as_the_joints_near_it(posterior):
    sigmas_m = np.where(np.arange(21) == 12, 0.02, 0.002).repeat(3)
    hand = finish(replace(posterior, covariance=np.diag(sigmas_m**2)), BARE)
    distances_m = np.linalg.norm(hand.vertices_m - hand.joints_m[12], axis=-1)
    assert hand.vertex_radius_mm[distances_m.argmin()] == pytest.approx(hand.joint_radius_mm[12], rel=0.05)
    assert np.median(hand.vertex_radius_mm[distances_m > 0.05]) == pytest.approx(hand.joint_radius_mm[0], rel=0.05)


def test_the_verdict_is_of_the_hand_at_its_measured_length(hand, pixels):
    """The promise is in millimetres, so a larger hand that looks the same keeps it less surely."""
    estimator = HandEstimator()
    factors = replace(estimator.calibration.factors["photo"], reliable_mm=hand.joint_radius_mm.mean())
    estimator.calibration = replace(estimator.calibration, factors={"photo": factors})
    small, large = (estimator.predict(pixels, hand_length_m=share * hand.length_m)[0] for share in (0.7, 1.4))
    assert (small.verdict, large.verdict) == ("reliable", "uncertain")
    for sized, share in ((small, 0.7), (large, 1.4)):
        assert f"within {share * hand.joint_radius_mm.mean():.0f} mm" in sized.reason


def test_a_covered_finger_grows_most_is_named_and_is_never_reliable(estimator, data):
    growths, named = [], []
    for number, sample in enumerate(read_samples(data / "eval/realworld", most=20)):
        finger = ("index", "middle", "ring", "little")[number % 4]
        covered = sample.under(Occlusion("finger", 3, finger))
        before, after = (estimator.predict(p, cropped=True, side="left")[0] for p in (sample.load(), covered.pixels))
        growths.append(np.roll((after.joint_radius_mm / before.joint_radius_mm)[4::4], -1 - number % 4))
        named.append(["hidden" in before.reason, "hidden" in after.reason and finger in after.reason])
        assert after.verdict != "reliable"
    own, *others = np.median(growths, 0)
    assert own > 1.4 and own > 1.15 * max(others)
    assert np.mean(np.argmax(growths, 1) == 0) >= 0.9
    assert np.mean(named, 0)[0] < 0.2 and np.mean(named, 0)[1] > 0.6


def test_verdicts(estimator, pixels):
    noise = np.random.default_rng(0).integers(256, size=(200, 200, 3), dtype=np.uint8)
    whole, cut, none = (estimator.predict(picture, cropped=True)[0] for picture in (pixels, pixels[160:], noise))
    assert (whole.verdict, none.verdict) == ("reliable", "unlike the training data") and whole.calibrated
    assert cut.verdict != "reliable" and cut.hidden[12] > 0.5 > cut.hidden[0]


def test_a_hand_without_a_calibration_says_so_and_is_not_reliable(posterior):
    hand = finish(posterior, Calibration())
    assert (hand.calibrated, hand.verdict) == (False, "uncertain") and "not been calibrated" in hand.reason


def test_the_depth_of_a_hand_about_which_nothing_is_known_has_a_finite_interval():
    interval = wrist_depth_m(0.5, Camera(500, 500, 320, 240), 1e4, False)
    assert 0 < interval.low < 0.01 and 100 < interval.high < np.inf
