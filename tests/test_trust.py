"""The error model, split conformal prediction, and the promise of "reliable", for photos and for keypoints."""

from dataclasses import replace

import numpy as np
import pytest
from handkb.train.evaluation.error_learning import ErrorExamples, learn
from measures import trust
from scipy.stats import norm

from handkb import HandEstimator
from handkb.estimate.misfit import ORDERS
from handkb.hand.alignment import align
from handkb.runtime import error_model
from handkb.train.evaluation import calibration, conformal
from handkb.train.evaluation.reads import read_clean
from handkb.train.evaluation.truth import read_truth


def test_the_error_model_learns_the_quantiles_of_errors_whose_scale_a_cue_gives():
    random = np.random.default_rng(0)
    joints, hand = random.normal(size=(1500, 21, 3)), random.normal(size=(1500, 2))
    scales = 8 * np.exp(0.4 * joints[..., 0] + 0.3 * hand[:, 1:])
    errors = scales[..., None] * np.abs(random.normal(size=(1500, 21, 7)))
    weights = error_model.from_text(learn(ErrorExamples(joints[:1200], hand[:1200], errors[:1200]), steps=250))
    bounds = np.exp(error_model.log_quantiles(weights, joints[1200:], hand[1200:]))[..., 0]
    assert np.median(np.abs(np.log(bounds / (norm.ppf(0.95) * scales[1200:])))) < 0.15


def test_the_promised_radius_is_the_last_that_keeps_the_promise():
    radii_mm, errors_mm = np.arange(1.0, 101), np.where(np.arange(100) < 60, 5.0, 20.0)
    assert conformal.reliable_radius_mm(radii_mm, errors_mm) == 61  # (1 + 1) / (61 + 2) < 4 % < (2 + 1) / (62 + 2)
    assert conformal.reliable_radius_mm(radii_mm[:10], errors_mm[:10]) is None
    too_few = (np.array([30.0, 40.0]), np.array([5.0, 20.0]))
    assert conformal.reliable_on_all_mm([(radii_mm, errors_mm), too_few]) == 39.99
    assert conformal.reliable_on_all_mm([too_few]) is None


@pytest.fixture(scope="module")
def photos(data):
    """Every fourth of the test photos, which nothing was fitted to."""
    truth = read_truth(data / "eval/freihand_test:mano")
    return truth.where(np.arange(len(truth.photos)) % 4 == 0)


def test_error_bars_hold_and_rank_errors_on_photos_that_nothing_was_fitted_to(estimator, photos):
    reads = list(read_clean(estimator, photos))
    errors_mm, radii_mm = np.array([(read.errors_mm(), read.hand.joint_radius_mm) for read in reads]).swapaxes(0, 1)
    assert 0.85 < np.mean(errors_mm <= radii_mm) < 0.96
    reliable = np.array([read.hand.verdict == "reliable" for read in reads])
    assert reliable.mean() > 0.3 and errors_mm[reliable].mean() < 0.8 * errors_mm[~reliable].mean()
    ours, constant = map(float, dict(trust.radius_figures(reads))[trust.RANKS].split(";"))
    assert ours > constant + 0.05


def test_the_photos_that_shape_the_formula_do_not_set_its_factor(estimator, photos):
    """So errors that are doubled in the other photos double the factor, and leave the shape as it was."""
    raw = replace(estimator.calibration, error_model="", floors=(0.5, 0.5, 0.5), growth=1.0)
    reader = HandEstimator()
    reader.calibration = calibration.unscaled(raw)
    reads = list(read_clean(reader, photos.where(np.arange(len(photos.photos)) < 60)))

    def worse(read):
        joints_m = read.hand.joints_as(read.convention)
        truth_m = 2 * read.truth_m - align(joints_m, read.truth_m)
        return read if read.block in calibration.SHAPING_BLOCKS else read._replace(truth_m=truth_m)

    one, other = (calibration.fit_calibration(raw, {("set", ""): r}, "set")[0] for r in (reads, [*map(worse, reads)]))
    assert (one.floors, one.disagreement) == (other.floors, other.disagreement) != (raw.floors, raw.disagreement)
    assert other.joint == pytest.approx(2 * one.joint, rel=0.1)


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
