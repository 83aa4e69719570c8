"""OpenCV's two models of a lens. A point is x + iy on the plane z = 1, before the focal lengths are applied."""

import numpy as np
from jaxtyping import Complex

from handkb.hand.rotations import rotation_matrices

Points = Complex[np.ndarray, "*n"]
_STEPS, _TOLERANCE, _NUDGE = 30, 1e-10, 1e-7


def distorted(points: Points, coefficients: tuple[float, ...], fisheye: bool) -> Points:
    """Returns where the lens shows the points that a pinhole would show at `points`."""
    if fisheye:
        k1, k2, k3, k4 = coefficients
        angles = np.arctan(radii := np.abs(points) + 1e-30)
        a2 = angles**2
        return np.asarray(points * (angles / radii * (1 + a2 * (k1 + a2 * (k2 + a2 * (k3 + a2 * k4))))))
    k1, k2, p1, p2, k3, k4, k5, k6, s1, s2, s3, s4, tilt_x, tilt_y = (*coefficients, *[0.0] * 14)[:14]
    r2 = points.real**2 + points.imag**2
    radial = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))
    tangential, prism = complex(p2, p1), complex(s1, s3) + complex(s2, s4) * r2
    shown = points * (radial + tangential.conjugate() * points) + r2 * (2 * tangential + prism)
    return _on_tilted_sensor(shown, tilt_x, tilt_y) if tilt_x or tilt_y else np.asarray(shown)


def _on_tilted_sensor(points: Points, tilt_x: float, tilt_y: float) -> Points:
    turn = rotation_matrices(np.array([0, -tilt_y, 0])) @ rotation_matrices(np.array([-tilt_x, 0, 0]))
    x, y, z = (a * points.real + b * points.imag + c for a, b, c in turn)
    return np.asarray(turn[2, 2] * (x + 1j * y) / z - complex(*turn[:2, 2]))


@np.errstate(all="ignore")  # Unknown points are NaN, and where a lens turns back its slope is zero.
def undistorted(shown: Points, coefficients: tuple[float, ...], fisheye: bool) -> Points:
    """Undoes `distorted`, by Newton's method.

    Beyond the pictures that it was fitted to, a lens's polynomial turns back. A point that it never reaches gets the
    ray that comes nearest, because a step is taken only if it helps.
    """
    nudges = np.array([0, _NUDGE, 1j * _NUDGE]).reshape(3, *[1] * shown.ndim)
    best, least, step = shown, np.full(shown.shape, np.inf), np.zeros_like(shown)
    for _ in range(_STEPS):
        at, right, below = distorted(best + step + nudges, coefficients, fisheye)
        miss, by_x, by_y = shown - at, (right - at) / _NUDGE, (below - at) / _NUDGE
        helps = np.abs(miss) < least
        best, least = np.where(helps, best + step, best), np.where(helps, np.abs(miss), least)
        if not (np.isfinite(least) & (least > _TOLERANCE)).any():
            break
        newton = (_cross(miss, by_y) + 1j * _cross(by_x, miss)) / _cross(by_x, by_y)
        step = np.where(helps, newton * np.minimum((0.1 + np.abs(best) / 2) / np.abs(newton), 1), step / 2)
        step = np.where(np.isfinite(step), step, 0)
    return best


def _cross(a: Points, b: Points) -> np.ndarray:
    return np.asarray((a.conjugate() * b).imag)
