"""A pinhole camera with OpenCV's axes: x right, y down, z forward. The top-left pixel's centre is (0, 0)."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from jaxtyping import Float

from handkb.support.errors import InputError


@dataclass(frozen=True)
class Camera:
    fx: float
    fy: float
    cx: float
    cy: float
    source: Literal["given", "exif", "guess"] = "given"

    def __post_init__(self) -> None:
        if not (self.fx > 0 and self.fy > 0 and np.isfinite([self.fx, self.fy, self.cx, self.cy]).all()):
            raise InputError(
                f"a camera needs finite numbers and positive focal lengths, not {self.matrix[:2].tolist()}"
            )

    @classmethod
    def from_matrix(cls, matrix: Float[np.ndarray, "3 3"]) -> "Camera":
        (fx, _, cx), (_, fy, cy), _ = np.asarray(matrix, float).tolist()
        return cls(fx, fy, cx, cy)

    @property
    def matrix(self) -> Float[np.ndarray, "3 3"]:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    def project(self, points_m: Float[np.ndarray, "*n 3"]) -> Float[np.ndarray, "*n 2"]:
        return points_m[..., :2] / points_m[..., 2:] * [self.fx, self.fy] + [self.cx, self.cy]

    def normalise(self, points_px: Float[np.ndarray, "*n 2"]) -> Float[np.ndarray, "*n 2"]:
        """Where the pixels' rays meet the plane z = 1."""
        return (points_px - np.array([self.cx, self.cy])) / [self.fx, self.fy]

    def facing(self, point_px: Float[np.ndarray, "2"]) -> Float[np.ndarray, "3 3"]:
        """The rotation from a camera that has turned to look straight at this pixel, into this camera."""
        z = np.append(self.normalise(point_px), 1.0)
        z /= np.linalg.norm(z)
        across = z[:2] / (1 + z[2])
        return np.vstack([np.column_stack([np.eye(2) - np.outer(z[:2], across), z[:2]]), [-z[0], -z[1], z[2]]])

    def locate(self, points_m: Float[np.ndarray, "n 3"], points_px: Float[np.ndarray, "n 2"]) -> Float[np.ndarray, "3"]:
        """The translation that brings the points nearest to their pixels' rays."""
        rays = self.normalise(points_px)
        rows = np.concatenate([np.broadcast_to(np.eye(2), (len(rays), 2, 2)), -rays[..., None]], -1)
        return np.linalg.lstsq(rows.reshape(-1, 3), (rays * points_m[:, 2:] - points_m[:, :2]).ravel())[0]
