"""The one solver, on problems whose solutions are known; and each term's rows against finite differences."""

import numpy as np
import pytest
from scipy.optimize import lsq_linear
from scipy.spatial.transform import Rotation

from handkb import Camera
from handkb.estimate.posterior import affine
from handkb.estimate.solve import BODY, PLACING, as_rays, collisions, in_contact, joints, keypoints, prior, solve
from handkb.hand.conventions import joint_map
from handkb.hand.gestures import gesture
from handkb.hand.rig import OpenRig

RIG, SHAPE, LENS = OpenRig(), np.zeros(10), Camera(600, 600, 320, 240)
MIDDLE = RIG.skeleton((RIG.low_rad + RIG.high_rad) / 2 * [1, 0.5, 1], SHAPE)
"""Every angle is well inside its limits."""


def placement(mirror=1, turn=(0.3, -0.9, 0.2), size=1.2, at_m=(0.1, 0.05, 0.4)):
    return affine(size * Rotation.from_rotvec(turn).as_matrix() * [mirror, 1, 1], np.array(at_m))


def seen_m(skeleton, where):
    return skeleton.joints_m @ where[:3, :3].T + where[:3, 3]


def test_two_gaussians_give_their_product():
    random, body = np.random.default_rng(0), np.append(*MIDDLE[:2])
    means, roots = (
        body + random.normal(0, 0.005, (2, BODY)),
        30 * (np.eye(BODY) + random.normal(0, 0.05, (2, BODY, BODY))),
    )
    precisions = roots.swapaxes(1, 2) @ roots
    solved, _, precision = solve(RIG, MIDDLE, [], list(map(prior, means, roots)), np.full(BODY, 100.0), 3)
    product = np.linalg.solve(precisions.sum(0), np.einsum("nab,nb->a", precisions, means))
    np.testing.assert_allclose(np.append(*solved[:2]), product, atol=1e-8)
    np.testing.assert_allclose(precision, precisions.sum(0))


def test_one_step_is_kalmans_update_and_a_value_without_a_deviation_is_held():
    body, sigmas = np.append(*MIDDLE[:2]), np.zeros(BODY)
    sigmas[[12, 21]] = 0.1, 0.2
    solved, *_ = solve(RIG, MIDDLE, [], [prior(body + 0.1, np.eye(BODY) / 0.1)], sigmas, 1)
    expected = np.zeros(BODY)
    expected[[12, 21]] = 0.1 * 1 / 2, 0.1 * 4 / 5
    np.testing.assert_allclose(np.append(*solved[:2]) - body, expected, atol=1e-12)


def test_the_other_angles_make_up_for_one_that_is_at_its_limit():
    """The index finger's PIP is asked to bend beyond its limit, and is tied to its DIP."""
    wanted, root = MIDDLE.pose.ravel().copy(), 30 * np.eye(45)
    wanted[12], root[15, 12] = RIG.high_rad[4, 0] + 0.3, 20
    solved, *_ = solve(RIG, MIDDLE, [], [prior(wanted, root)], np.full(BODY, 10.0), 10)
    bounded = lsq_linear(root, root @ wanted, (RIG.low_rad.ravel(), RIG.high_rad.ravel()), tol=1e-12).x
    np.testing.assert_allclose(solved.pose.ravel(), bounded, atol=1e-6)
    assert solved.pose[5, 0] == pytest.approx(MIDDLE.pose[5, 0] + 0.2)


@pytest.mark.parametrize("mirror", [1, -1])
def test_exact_joints_lead_back_to_their_pose_and_placement(mirror):
    true, where = RIG.within_limits(gesture("grasp")), placement(mirror)
    term = joints(RIG, seen_m(true, where), np.eye(63) / 1e-4, np.eye(21))
    start = RIG.within_limits(gesture("relaxed")), [placement(mirror, (0.1, -0.6, 0.4), 1, (0.05, 0.1, 0.5))]
    solved, (found,), _ = solve(RIG, *start, [term], np.repeat([1.0, 0, 1], [45, 10, PLACING]), 30)
    np.testing.assert_allclose(found, where, atol=2e-3)
    np.testing.assert_allclose(solved.joints_m, true.joints_m, atol=2e-4)
    np.testing.assert_allclose(solved.pose[3:, 0], true.pose[3:, 0], atol=0.02)


@pytest.mark.parametrize("mirror", [1, -1])
def test_a_step_towards_keypoints_mends_a_finger_but_not_an_unseen_one(mirror):
    true, where = RIG.skeleton(gesture("relaxed"), SHAPE), placement(mirror, (0, np.pi / 2, 0), 1)
    seen_px, pose = LENS.project(seen_m(true, where)), true.pose.copy()
    pose[[3, 12], 0] += 0.2
    term = keypoints(RIG, LENS, seen_px, np.where(np.arange(21) > 17, np.inf, 1.0))
    start, sigmas = RIG.skeleton(pose, SHAPE), np.repeat([0.2, 0, 0.06, 0], [45, 10, 6, 1])
    solved, (moved,), _ = solve(RIG, start, [where], [term], sigmas, 1)
    before_px, after_px = (LENS.project(seen_m(*each))[8] for each in ((start, where), (solved, moved)))
    assert np.linalg.norm(after_px - seen_px[8]) < 0.2 * np.linalg.norm(before_px - seen_px[8])
    assert solved.pose[12, 0] == pytest.approx(pose[12, 0], abs=1e-6)


def term_of(kind, skeleton, where):
    """One that asks for the hand as it is, so that the weights of a robust term stay as they are."""
    points_m, view = seen_m(skeleton, where), placement(1, (0, 0.5, 0.1), 1, (-0.2, 0, 0.2))
    whitening, mapping = np.random.default_rng(0).normal(size=(63, 63)), joint_map("open", "mano")
    return {
        "joints": joints(RIG, mapping @ points_m, whitening, mapping),
        "rays": joints(RIG, as_rays(points_m @ view[:3, :3].T + view[:3, 3])[0], whitening, np.eye(21), view=view),
        "keypoints": keypoints(RIG, LENS, LENS.project(points_m), np.linspace(1, 3, 21)),
        "collisions": collisions(RIG),
    }[kind]


@pytest.mark.parametrize("mirror", [1, -1])
@pytest.mark.parametrize("kind", ["joints", "rays", "keypoints", "collisions"])
def test_a_terms_rows_are_the_slopes_of_its_misses(kind, mirror):
    pose = gesture("flat")
    pose[3, 1], pose[6, 1] = np.radians([-8, 6])  # The index finger is swung into the middle one.
    at, where = RIG.skeleton(pose, SHAPE), placement(mirror)
    rows, misses = (term := term_of(kind, at, where))(at, [where])
    step = np.random.default_rng(1).normal(0, 1e-6, BODY + PLACING)
    step[45:BODY] *= kind in ("joints", "rays")  # Only those say anything of the shape.
    turn, shift, growth = np.split(step[BODY:], [3, 6])
    linear = (1 + growth) * Rotation.from_rotvec(turn).as_matrix() @ where[:3, :3]
    moved = RIG.skeleton(pose + step[:45].reshape(15, 3), step[45:BODY]), [affine(linear, where[:3, 3] + 1.2 * shift)]
    change = misses - term(*moved)[1]
    np.testing.assert_allclose(rows @ step[: rows.shape[1]], change, atol=1e-3 * np.abs(change).max())


def test_a_pinch_is_closed_by_its_two_digits_alone():
    pose = gesture("pinch")
    pose[3, 0] -= 0.25
    start = RIG.within_limits(pose)
    closed = in_contact(RIG, start, np.full((15, 3), 0.15), np.array([1, -1, -1, -1]), np.full(4, 0.008))
    before_mm, after_mm = (1000 * RIG.skin_gaps_m(RIG.skin(each))[0] for each in (start, closed))
    assert before_mm > 8 and after_mm < 3
    np.testing.assert_allclose(closed.joints_m[9:], start.joints_m[9:], atol=5e-4)
