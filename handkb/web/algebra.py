"""Linear algebra in the operators that ONNX has, which include no solve and no singular value decomposition."""

import numpy as np
import torch
from jaxtyping import Float
from numpy.typing import ArrayLike
from torch import Tensor

from handkb.hand.kinematics import cross_matrices, similarities
from handkb.hand.skeleton import KEYPOINT_PARENTS

Named = dict[str, Tensor]
BONES = (np.eye(21) - np.eye(21)[list(KEYPOINT_PARENTS)])[1:]
TIPS = np.eye(21)[8::4] - np.eye(21)[4]
"""From the joints: to the 20 bones, and to the ways from the thumb's tip to the fingers'."""
_AXES = np.eye(3)


def tensor(values: ArrayLike) -> Tensor:
    """Single precision from the start, since the runtime for WebGPU cannot even convert a double."""
    return torch.tensor(np.asarray(values, np.float32))


def length(vectors: Float[Tensor, "*n size"]) -> Float[Tensor, "*n"]:
    return (vectors * vectors).sum(-1).sqrt()


def crossing(vectors: Float[Tensor, "n 3"]) -> Float[Tensor, "n 3 3"]:
    """`cross_matrices`."""
    return (vectors @ tensor(cross_matrices(_AXES).reshape(3, 9))).reshape(-1, 3, 3)


def inverse(matrix: Float[Tensor, "n n"], steps: int) -> Float[Tensor, "n n"]:
    """Of a positive definite matrix, by Newton and Schulz. Each step doubles the condition number that it can take."""
    eye = torch.eye(len(matrix))
    roots = (matrix * eye).sum(1).rsqrt()
    scales = roots[:, None] * roots
    balanced = matrix * scales
    guess = eye / balanced.abs().sum(1).amax(0)
    for _ in range(steps):
        guess = torch.addmm(guess, guess, balanced @ guess, beta=2, alpha=-1)
    return guess * scales


def orthogonal(matrix: Float[Tensor, "3 3"], steps: int) -> Float[Tensor, "3 3"]:
    """The orthogonal matrix that is nearest to a mean of such matrices, by the same kind of iteration."""
    for _ in range(steps):
        matrix = torch.addmm(matrix, matrix, matrix.T @ matrix, beta=1.5, alpha=-0.5)
    return matrix


def unaligned(moves: Float[Tensor, "63 n"], joints_m: Float[Tensor, "21 3"]) -> Float[Tensor, "63 n"]:
    """`kinematics.unaligned`."""
    slopes = tensor((similarities(_AXES) - similarities(0 * _AXES)).reshape(3, 21))
    columns = ((joints_m - joints_m.mean(0)) @ slopes + tensor(similarities(0 * _AXES)[0].ravel())).reshape(63, 7)
    return moves - columns @ (inverse(columns.T @ columns, 9) @ (columns.T @ moves))


def projected(points_m: Tensor, camera: Tensor) -> Tensor:
    """`camera` is fx, fy, cx and cy."""
    return points_m[..., :2] / points_m[..., 2:] * camera[:2] + camera[2:]


def bone_length_m(joints_m: Tensor) -> Tensor:
    return length(tensor(BONES[8:12]) @ joints_m).sum(0)
