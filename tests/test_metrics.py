import numpy as np
import pytest
from handkb.train.evaluation.calibration import held_out_coverage, quantile
from scipy.linalg import orthogonal_procrustes
from scipy.spatial.transform import Rotation

from handkb.experiments.freihand import auc, f_scores
from handkb.hand.alignment import align
from handkb.train.evaluation.metrics import aligned_errors_mm

POINTS = np.random.default_rng(0).normal(0, 0.04, (21, 3))


def test_alignment_undoes_a_similarity_and_a_mirror_only_when_asked():
    moved = 1.7 * Rotation.from_rotvec([1, 2, 0.5]).apply(POINTS) + [0.1, 0.2, 0.7]
    assert aligned_errors_mm(moved, POINTS).max() < 1e-6
    assert aligned_errors_mm(moved * [1, 1, -1], POINTS, reflect=True).max() < 1e-6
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


def test_calibration_weighs_sets_equally_and_is_checked_on_other_photos():
    small, large = np.linspace(1, 2, 50)[:, None], np.linspace(0, 1, 5000)[:, None]
    assert quantile([small, large]) == pytest.approx(1.8, abs=0.03)
    assert held_out_coverage("joint", "a", {"a": small, "b": large}).from_other_sets == 0
    assert held_out_coverage("joint", "b", {"b": large}).in_blocks == pytest.approx(0.8)  # The last fifth is missed.
