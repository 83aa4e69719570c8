"""The Jacobians against autograd and finite differences; contact and coupling against the mesh."""

import numpy as np
import pytest
import torch
from measures.penetration import Penetration
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from handkb.estimate.posterior import DIRECTION_RAD, affine, angle_gain, angle_sigmas
from handkb.estimate.solve import in_contact
from handkb.hand.alignment import align
from handkb.hand.contact import Spheres
from handkb.hand.gestures import gesture
from handkb.hand.kinematics import unaligned
from handkb.hand.rig import OpenRig
from handkb.hand.skeleton import KEYPOINT_PARENTS
from handkb.networks.hand_model import TorchRig
from handkb.networks.mano import Mano
from handkb.train.task import contact, coupling

SHAPE = np.zeros(10)


@pytest.fixture(scope="module")
def rig():
    return OpenRig()


@pytest.fixture(scope="module")
def crossed(rig):
    """The index finger swung into the middle one."""
    pose = gesture("flat")
    pose[3, 1], pose[6, 1] = np.radians([-8, 6])
    return rig.skeleton(pose, SHAPE)


@pytest.mark.parametrize("model", ["open", "mano"])
def test_the_jacobian_is_autograds(open_hand, mano_file, model):
    hand = open_hand if model == "open" else Mano(mano_file)
    rig = OpenRig() if model == "open" else TorchRig(hand)
    at = rig.skeleton(gesture("grasp") * [1, 0.3, 0], SHAPE)
    exact = torch.func.jacrev(lambda pose: hand.skeleton(pose, torch.zeros(10)).keypoints_m)(
        torch.tensor(at.pose).float()
    )
    ours, exact = rig.jacobian(at), exact.flatten(2).numpy()
    # MANO regresses its joints from the skin, so they do not follow the bones exactly.
    assert np.linalg.norm(ours - exact) / np.linalg.norm(exact) < (1e-4 if model == "open" else 0.2)


def test_the_hand_in_numpy_is_the_hand_that_torch_trains(open_hand, rig):
    random, trained = np.random.default_rng(0), TorchRig(open_hand)
    pose, shape = random.uniform(rig.low_rad - 0.3, rig.high_rad + 0.3), random.normal(size=10)
    for ours, theirs in zip(rig.posed(pose, shape), trained.posed(pose, shape), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-6)
    np.testing.assert_allclose(rig.clamp(pose), open_hand.limits.clamp(torch.tensor(pose).float()), atol=1e-6)


def test_contact_agrees_with_the_mesh(open_hand, rig, crossed):
    spheres = Spheres(*(torch.tensor(part).float() for part in rig.spheres))
    poses = torch.tensor(np.stack([gesture("spread"), np.zeros((15, 3)), crossed.pose])).float().requires_grad_()
    spread, straight, overlapping = contact(spheres, open_hand.skeleton(poses, torch.zeros(3, 10)))
    assert Penetration().depth_mm(rig.skin(crossed)) > 4
    assert spread == straight == 0 < overlapping
    (gradient,) = torch.autograd.grad(overlapping, poses)
    assert gradient[2, 3, 1] < 0 < gradient[2, 6, 1]  # Descent swings the two apart.


def test_coupling_forbids_a_bent_tip_on_a_straight_finger():
    pose = torch.tensor(gesture("fist"))
    assert coupling(pose) == 0
    pose[4, 0] = 0
    assert coupling(pose) == pytest.approx(np.radians(55 - 22))


def test_crossed_fingers_are_separated_and_others_left_alone(rig, crossed):
    no_touch = np.full((15, 3), 0.1), np.full(4, -np.inf), np.zeros(4)
    mended = in_contact(rig, crossed, *no_touch)
    assert Penetration().depth_mm(rig.skin(mended)) < 3
    assert np.abs(mended.joints_m - crossed.joints_m)[13:].max() < 0.004
    assert in_contact(rig, free := rig.within_limits(gesture("spread")), *no_touch) is free


def test_the_jacobian_by_the_shape_is_autograds(open_hand, rig):
    at = rig.skeleton(gesture("grasp"), np.random.default_rng(0).normal(size=10))
    pose, shape = (torch.tensor(part).float() for part in at[:2])
    exact = torch.func.jacrev(lambda shape: open_hand.skeleton(pose, shape).keypoints_m)(shape)
    np.testing.assert_allclose(rig.body_jacobian(at)[..., 45:], exact, atol=1e-6)


def test_what_alignment_leaves_of_a_small_move_is_what_procrustes_leaves(rig):
    joints_m = rig.skeleton(gesture("grasp"), SHAPE).joints_m + [0.1, -0.2, 0.6]
    move_m = 1e-6 * (np.random.default_rng(0).normal(size=(21, 3)) + np.cross([9, 20, -7], joints_m) + 8 * joints_m)
    left_m = unaligned(move_m.reshape(63, 1), joints_m).reshape(21, 3)
    np.testing.assert_allclose(left_m, align(joints_m + move_m, joints_m) - joints_m, atol=1e-9)


def directions(joints_m):
    bones_m = (joints_m - joints_m[list(KEYPOINT_PARENTS)])[1:]
    return bones_m / np.linalg.norm(bones_m, axis=-1, keepdims=True)


def fitted_angles(rig, start, joints_m):
    """SciPy's fit of the angles and the turn to the bones' directions. An angle is as likely anywhere in its range."""
    sigmas = np.append((rig.high_rad - rig.low_rad) / 12**0.5, [1, 1, 1])

    def misses(step):
        ours = directions(rig.skeleton(start.pose + step[:45].reshape(15, 3), SHAPE).joints_m)
        return np.append(
            (Rotation.from_rotvec(step[45:]).apply(ours) - directions(joints_m)) / DIRECTION_RAD, step / sigmas
        )

    return least_squares(misses, np.zeros(48), gtol=1e-14).x[:45]


@pytest.mark.parametrize("name", ["spread", "grasp"])
def test_the_angles_gain_is_the_slope_of_a_fit_to_moved_joints(rig, name):
    """The Jacobian takes abduction about the twisted bone's axis, so it is exact only without a twist."""
    at, move_m = rig.skeleton(gesture(name) * [1, 1, 0], SHAPE), np.random.default_rng(0).normal(0, 1e-5, (21, 3))
    fitted = fitted_angles(rig, at, at.joints_m + move_m)
    np.testing.assert_allclose(angle_gain(rig, at)[0] @ move_m.ravel(), fitted, atol=0.01 * np.abs(fitted).max())


def test_no_joint_shows_the_twist_of_a_last_bone(rig):
    unseen = np.sqrt(angle_gain(rig, rig.skeleton(gesture("spread"), SHAPE))[1]).reshape(15, 3)
    np.testing.assert_allclose(np.degrees(unseen[5::3, 2]), 6 / 12**0.5, rtol=0.02)  # Uniform within 3° either way.
    assert np.degrees(unseen[3:, 0]).max() < 1


@pytest.mark.parametrize("mirror", [1, -1])
def test_one_unsure_angle_comes_back_from_the_scatter_of_its_joints(rig, mirror):
    poses, linear = np.tile(gesture("relaxed"), (500, 1, 1)), 1.3 * Rotation.random(random_state=0).as_matrix() * mirror
    poses[:, 7, 0] += np.random.default_rng(0).normal(0, 0.1, 500)
    at = rig.skeleton(gesture("relaxed"), SHAPE)
    drawn_m = align(rig.skeleton(poses, np.zeros((500, 10))).joints_m, at.joints_m) @ linear.T
    sigmas = angle_sigmas(rig, at, affine(linear, np.zeros(3)), np.cov(drawn_m.reshape(500, 63).T))
    assert sigmas[7, 0] == pytest.approx(poses[:, 7, 0].std(), rel=0.05)
    assert np.delete(sigmas[3:, 0], 4).max() < 0.02
