import numpy as np
import pytest
import torch
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from handkb.hand.gestures import GESTURES, gesture
from handkb.hand.skeleton import ANGLES, FINGERS, KEYPOINT_PARENTS
from handkb.networks.hand_model import euler_rotations
from handkb.train.evaluation.metrics import bends_deg

MEAN = torch.zeros(10)
seeded = settings(max_examples=20, deadline=None, derandomize=True)


def pose_of(**degrees):
    pose = torch.zeros(45)
    for name, value in degrees.items():
        pose[ANGLES.index(name)] = value
    return pose.view(15, 3).deg2rad()


def random_hand(hand, seed):
    generator = torch.Generator().manual_seed(seed)
    low, high = hand.limits.low, hand.limits.high
    return low + (high - low) * torch.rand(15, 3, generator=generator), torch.randn(10, generator=generator)


def test_euler_angles_match_scipy():
    angles = np.random.default_rng(0).uniform(-3, 3, (50, 3))
    np.testing.assert_allclose(
        euler_rotations(torch.tensor(angles)), Rotation.from_euler("XYZ", angles).as_matrix(), atol=1e-12
    )


def test_the_mesh_is_a_closed_hand_of_human_size_around_its_joints(open_hand):
    mesh = trimesh.Trimesh(open_hand.mesh(pose_of(), MEAN), open_hand.faces, process=False)
    assert mesh.is_volume
    assert 250 < mesh.volume * 1e6 < 500
    joints = open_hand.skeleton(pose_of(), MEAN).keypoints_m.numpy()
    assert np.linalg.norm(mesh.vertices[:, None] - joints[4::4], axis=-1).min(0).max() < 0.004
    assert bends_deg(joints).max() < 0.1


@pytest.mark.parametrize("finger", FINGERS[1:])
def test_flexion_is_towards_the_palm_and_abduction_towards_the_thumb(open_hand, finger):
    tip = 4 * FINGERS.index(finger) + 4
    straight, flexed, abducted = (
        open_hand.skeleton(pose, MEAN).keypoints_m
        for pose in (pose_of(), pose_of(**{f"{finger}_pip_flexion": 90}), pose_of(**{f"{finger}_mcp_abduction": 10}))
    )
    assert flexed[tip, 2] < straight[tip, 2] - 0.03
    assert abducted[tip, 0] > straight[tip, 0] + 0.008
    assert straight[4, 0] > 0.05
    assert bends_deg(flexed.numpy())[2 * FINGERS.index(finger)] == pytest.approx(90, abs=0.01)


@seeded
@given(st.integers(0, 2**31))
def test_bones_keep_their_length_and_the_skin_follows_them(open_hand, seed):
    pose, shape = random_hand(open_hand, seed)
    posed, rest = (open_hand.skeleton(p, shape).keypoints_m for p in (pose, pose_of()))
    lengths = [(points - points[list(KEYPOINT_PARENTS)]).norm(dim=-1) for points in (posed, rest)]
    torch.testing.assert_close(*lengths, atol=1e-6, rtol=0)
    assert torch.cdist(posed[4::4], open_hand.mesh(pose, shape)).amin(1).max() < 0.004


def test_gestures_are_within_the_limits_and_the_pinch_closes(open_hand):
    poses = {name: torch.tensor(gesture(name)).float() for name in GESTURES}
    assert all(open_hand.limits.violation(pose) < 1e-6 for pose in poses.values())
    joints = open_hand.skeleton(poses["pinch"], MEAN).keypoints_m
    assert (joints[4] - joints[8]).norm() < 0.02


def test_phi_sums_the_excess_in_radians(open_hand):
    pose = pose_of(index_pip_flexion=125, ring_dip_flexion=-35, middle_pip_flexion=50)
    assert open_hand.limits.violation(pose) == pytest.approx(np.radians(10 + 20), abs=1e-6)
    assert open_hand.limits.broken(pose)
    assert not open_hand.limits.broken(pose_of(index_pip_flexion=119, ring_pip_flexion=119))


def test_a_knuckle_loses_its_abduction_as_it_flexes(open_hand):
    assert open_hand.limits.violation(pose_of(index_mcp_abduction=25)) == 0
    clenched = pose_of(index_mcp_abduction=25, index_mcp_flexion=90)
    assert open_hand.limits.violation(clenched) == pytest.approx(np.radians(25 - 28 / 4), abs=1e-6)
