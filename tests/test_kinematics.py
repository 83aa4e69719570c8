"""The Jacobians against autograd, and what is built on them: refinement, contact and carried variances."""

import numpy as np
import pytest
import torch
from handkb.estimate.refinement import Keypoints, Placement, fit_to_keypoints, resolve_collisions
from handkb.estimate.spreads import through_kinematics
from handkb.runtime.ensemble import EnsembleOutput
from measures.penetration import Penetration

from handkb.hand.alignment import align
from handkb.hand.camera import Camera
from handkb.hand.contact import Spheres
from handkb.hand.gestures import gesture
from handkb.hand.kinematics import Twists
from handkb.hand.rig import OpenRig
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
    ours, exact = (
        Twists.at(rig.axes, at.joints_m, at.bone_rotations).jacobian(at.joints_m),
        exact.flatten(2).numpy(),
    )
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
    variances = np.full(45, 0.01)
    mended = resolve_collisions(crossed, variances, rig)
    assert Penetration().depth_mm(rig.skin(mended)) < 3
    assert np.abs(mended.joints_m - crossed.joints_m)[13:].max() < 0.004
    assert resolve_collisions(free := rig.within_limits(gesture("spread")), variances, rig) is free


@pytest.mark.parametrize("mirror", [1, -1])
def test_a_step_towards_keypoints_mends_a_finger_but_not_an_unseen_one(rig, mirror):
    camera, true = Camera(600, 600, 320, 240), rig.skeleton(gesture("relaxed"), SHAPE)
    placement = Placement(np.array([[0, 0, mirror], [0, 1, 0], [-1.0, 0, 0]]), np.array([0.1, 0.05, 0.4]))
    seen_px = camera.project(true.joints_m @ placement.linear.T + placement.translation_m)
    start = true.pose.copy()
    start[[3, 12], 0] += 0.2
    sigmas_px = np.where(np.arange(21) > 17, np.inf, 1.0)
    pose, moved = fit_to_keypoints(
        Keypoints(seen_px, sigmas_px), rig.skeleton(start, SHAPE), placement, np.full(45, 0.04), rig, camera
    )
    after_px = camera.project(rig.skeleton(pose, SHAPE).joints_m @ moved.linear.T + moved.translation_m)
    before_px = camera.project(rig.skeleton(start, SHAPE).joints_m @ placement.linear.T + placement.translation_m)
    assert np.linalg.norm(after_px[8] - seen_px[8]) < 0.2 * np.linalg.norm(before_px[8] - seen_px[8])
    assert pose[12, 0] == pytest.approx(start[12, 0], abs=1e-6)


def answer_around(rig, pose, members, sigma=0.03):
    mean, each = rig.skeleton(pose, SHAPE), [rig.skeleton(member, SHAPE) for member in members]
    sigmas, count = np.full((len(each), 21), sigma), len(each)
    rest = (np.tile(np.eye(3), (count, 1, 1)), np.full((count, 1), 8.0), np.zeros((count, 21, 2)), sigmas, sigmas)
    joints_m = np.stack([member.joints_m for member in each])
    return EnsembleOutput(mean, np.array(members), joints_m, *rest), each


def test_carried_variances_are_those_of_the_members_own_meshes(rig):
    pose = gesture("relaxed")
    answer, members = answer_around(
        rig, pose, pose + np.random.default_rng(0).normal(0, [0.03, 0.01, 0.01], (40, 15, 3))
    )
    epistemic, _ = through_kinematics(answer, np.zeros(21), rig)
    meshes = np.stack([align(member.joints_m, answer.mean.joints_m, also=rig.skin(member)) for member in members])
    sampled = np.sqrt(np.square(meshes - rig.skin(answer.mean)).sum(-1).mean(0))
    assert np.median(np.abs(np.sqrt(epistemic.vertices) / sampled - 1)) < 0.05


def test_a_hidden_finger_alone_grows_and_mostly_in_depth_when_it_faces_the_camera(rig):
    pose, hidden = gesture("spread"), np.isin(np.arange(21), [10, 11, 12]).astype(float)
    answer, _ = answer_around(rig, pose, [pose] * 2)
    seen, unseen = (through_kinematics(answer, joints, rig)[1] for joints in (np.zeros(21), hidden))
    growth = np.sqrt(unseen.joints / seen.joints)
    assert growth[12] > 2 * growth[[4, 8, 16, 20]].max()
    assert unseen.depths[12] > 0.7 * unseen.joints[12]
    assert np.linalg.norm(rig.skin(answer.mean)[unseen.vertices.argmax()] - answer.mean.joints_m[12]) < 0.012
    assert unseen.angles[6, 0] > 4 * seen.angles[6, 0]
