import numpy as np
import pytest
from scipy.linalg import orthogonal_procrustes
from scipy.spatial.transform import Rotation

from handkb.experiments.freihand import auc, f_scores
from handkb.hand.alignment import align
from handkb.train.evaluation.conformal import quantile, reliable_radius_mm
from handkb.train.evaluation.metrics import aligned_errors_mm

POINTS = np.random.default_rng(0).normal(0, 0.04, (21, 3))


def test_alignment_undoes_a_similarity_and_a_mirror_only_when_asked():
    moved = 1.7 * Rotation.from_rotvec([1, 2, 0.5]).apply(POINTS) + [0.1, 0.2, 0.7]
    assert aligned_errors_mm(moved, POINTS).max() < 1e-6
    assert np.abs(align(moved * [1, 1, -1], POINTS, reflect=True) - POINTS).max() < 1e-9
    assert aligned_errors_mm(moved * [1, 1, -1], POINTS).mean() > 20


def test_official_alignment_is_orthogonal_procrustes_on_normalised_points():
    guess = POINTS * [1, -2, 1] + np.random.default_rng(1).normal(0, 0.01, (21, 3))
    a, b = POINTS - POINTS.mean(0), guess - guess.mean(0)
    rotation, scale = orthogonal_procrustes(a / np.linalg.norm(a), b / np.linalg.norm(b))
    expected = b / np.linalg.norm(b) @ rotation.T * scale * np.linalg.norm(a) + POINTS.mean(0)
    np.testing.assert_allclose(align(guess, POINTS, reflect=True), expected, atol=1e-12)


def test_auc_and_f_scores_have_their_closed_forms():
    assert auc(np.zeros((4, 21))) == pytest.approx(1)
    assert auc(np.array([10.0, 60.0])) == pytest.approx(0.4, abs=0.005)
    truth = np.array([[0.0, 0, 0], [1, 0, 0], [2, 0, 0], [3, 0, 0]])
    guess = np.array([[0.001, 0, 0], [1.01, 0, 0]])
    np.testing.assert_allclose(f_scores(guess, truth), [1 / 3, 2 / 3])


def test_the_conformal_quantile_weighs_sets_equally():
    small, large = np.linspace(1, 2, 50)[:, None], np.linspace(0, 1, 5000)[:, None]
    assert quantile([small, large]) == pytest.approx(1.8, abs=0.03)


def test_the_conformal_allowance_counts_hands_or_instants_and_not_joints():
    """Split conformal takes the ceil(0.9 (n + 1))th of n. Here a hand's joints err alike, as an instant's views do."""
    hands = np.arange(1.0, 21)[:, None] * np.ones(21)
    assert quantile([hands]) == quantile([hands.repeat(8, 0)], independent=20) == 19


def test_the_promised_radius_is_the_last_that_keeps_the_promise():
    radii_mm, errors_mm = np.arange(1.0, 101), np.where(np.arange(100) < 60, 5.0, 20.0)
    assert (
        reliable_radius_mm(radii_mm, errors_mm) == 60
    )  # At a risk of 4 %, none of 60 has a chance of 0.09; one of 61, 0.29.
    assert reliable_radius_mm(radii_mm[:34], errors_mm[:34]) == 34  # 0.96 ** 34 < 0.25 < 0.96 ** 33
    assert reliable_radius_mm(radii_mm[:33], errors_mm[:33]) is None
