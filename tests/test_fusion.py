"""Fusion and its tests of agreement, on posteriors that are drawn from known Gaussians about a known hand."""

from dataclasses import replace

import numpy as np
import pytest
from view_files import CENTRE_M, LENS, RIG, pose_of_camera

from handkb.estimate.fusion import chi2, fuse, ray_gap, triangulate, turn_miss_deg
from handkb.estimate.posterior import Posterior, affine, blocks
from handkb.hand.gestures import gesture
from handkb.runtime.calibration import Calibration
from handkb.train.rendering.synthetic import turned

TRUE = RIG.within_limits(gesture("relaxed"))
PLACEMENT = affine(turned(0.1, 0.1, -0.2), CENTRE_M + [0, 0.08, 0])
TRUE_M = TRUE.joints_m @ PLACEMENT[:3, :3].T + PLACEMENT[:3, 3]
SIGMAS_M = np.array([0.004, 0.004, 0.012])


def view(transform, random=None):
    """Each joint is three times as unsure in depth as across. With `random`, it is off by as much."""
    placement = transform @ PLACEMENT
    errors_m = random.normal(0, SIGMAS_M, (21, 3)) if random else np.zeros((21, 3))
    skeleton = TRUE._replace(joints_m=TRUE.joints_m + errors_m @ placement[:3, :3])
    covariance, members = np.diag(np.tile(SIGMAS_M**2, 21)), (np.zeros((2, 21, 3)), np.zeros((2, 15, 3)))
    own = Posterior(RIG, "photo", "right", LENS, skeleton, placement, covariance, np.full((15, 3), 0.1), *members, 0.1)
    return replace(own, keypoint_sigmas_px=np.full(21, 2.0))


def test_the_chi_square_of_one_pose_is_what_alignment_leaves_of_the_noise():
    """It takes 7 of the 63 degrees of freedom."""
    random = np.random.default_rng(0)
    scores = [chi2(view(np.eye(4), random), view(pose_of_camera(70), random))[0] for _ in range(300)]
    assert np.mean(scores) == pytest.approx(56 / 63, rel=0.05)


def test_the_miss_of_a_rigs_turn_is_the_angle_by_which_it_is_wrong():
    one, other = view(np.eye(4)), view(pose_of_camera(50))
    misses_deg = [turn_miss_deg(one, other, pose_of_camera(degrees)) for degrees in (50, 80, -50)]
    assert misses_deg == pytest.approx([0, 30, 100], abs=1e-3)


@pytest.mark.parametrize("degrees", [15, 90, 180])
def test_exact_rays_give_the_true_joints_whatever_size_the_views_assumed(degrees):
    transforms = [np.eye(4), pose_of_camera(degrees)]
    views = [view(transform).resized(0.7) for transform in transforms]
    np.testing.assert_allclose(triangulate(views, transforms), TRUE_M, atol=1e-6)
    assert ray_gap(views, transforms) < 1e-6
    fused = fuse(views, transforms, Calibration())
    np.testing.assert_allclose(fused.joints_m, TRUE_M, atol=5e-4)
    assert fused.sized and fused.scale == pytest.approx(1, abs=0.005)


def test_rays_that_pass_36_mm_apart_each_miss_by_a_tenth_of_the_hand():
    transforms = [np.eye(4), pose_of_camera(90)]
    raised = [transforms[0], affine(np.eye(3), np.array([0, 0.036, 0])) @ transforms[1]]
    assert ray_gap(list(map(view, transforms)), raised) == pytest.approx(0.1, rel=0.15)


def test_views_at_a_right_angle_each_mend_the_others_depth():
    """With the 2 mm that each joint has at least, a view has 20 mm² across and 148 along. Alignment takes a ninth."""
    fused = fuse([view(np.eye(4)), view(pose_of_camera(90))], None, Calibration())
    sigmas_mm = 1000 * np.sqrt(blocks(fused.covariance).diagonal(0, 1, 2).mean(0))
    assert sigmas_mm == pytest.approx(
        np.sqrt(8 / 9 / np.add(1 / np.array([20, 20, 148]), 1 / np.array([148, 20, 20]))), rel=0.08
    )
    np.testing.assert_allclose(fused.views[1].T_view_camera, pose_of_camera(90), atol=1e-3)
    assert (fused.source, fused.sized) == ("views", False)


@pytest.mark.parametrize(("times", "share"), [(1, 0.5), (100, 0.01)])
def test_the_surer_view_has_the_say_on_a_finger(times, share):
    pose, sure = TRUE.pose.copy(), view(pose_of_camera(90))
    pose[4, 0] += 0.3
    variances = np.where(np.isin(np.arange(21), [7, 8]), times, 1).repeat(3)
    other = replace(sure, skeleton=RIG.skeleton(pose, TRUE.shape), covariance=variances * sure.covariance)
    other = replace(other, keypoint_sigmas_px=sure.keypoint_sigmas_px * variances[::3] ** 0.5)
    other = replace(other, angle_sigmas=times**0.5 * sure.angle_sigmas)
    fused = fuse([sure, other], None, Calibration())
    assert (fused.skeleton.pose[4, 0] - TRUE.pose[4, 0]) / 0.3 == pytest.approx(share, abs=0.1)
