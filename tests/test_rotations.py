import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from handkb.hand.rotations import rotation_matrices, rotation_vectors, unit_quaternions


@pytest.mark.parametrize("angle", [0, 1e-12, 1e-6, 0.3, 2, np.pi - 1e-7, 4, 9])
@pytest.mark.parametrize("shape", [(), (40,), (4, 5)])
def test_rotations_agree_with_scipy(angle, shape):
    axes = np.random.default_rng(0).normal(size=(*shape, 3))
    vectors = angle * axes / np.linalg.norm(axes, axis=-1, keepdims=True)
    truth = Rotation.from_rotvec(vectors.reshape(-1, 3))
    matrices = rotation_matrices(vectors)
    np.testing.assert_allclose(matrices, truth.as_matrix().reshape(*shape, 3, 3), atol=1e-12)
    np.testing.assert_allclose(rotation_vectors(matrices), truth.as_rotvec().reshape(*shape, 3), atol=1e-12)
    np.testing.assert_allclose(unit_quaternions(matrices), truth.as_quat(True).reshape(*shape, 4), atol=1e-12)


def test_half_a_turn_keeps_its_axis():
    matrices = np.array([np.diag(signs) for signs in 2 * np.eye(3) - 1], "f4")
    np.testing.assert_allclose(np.abs(rotation_vectors(matrices)), np.pi * np.eye(3), atol=1e-12)
