"""From 2D keypoints alone to poses that explain them: Gauss-Newton fits under a prior, from several starts."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from handkb.estimate.posterior import affine
from handkb.estimate.solve import keypoints, keypoints_cost, prior, solve
from handkb.hand.camera import Camera
from handkb.hand.gestures import GESTURES, gesture
from handkb.hand.rig import PosedSkeleton, Rig
from handkb.hand.skeleton import BONE_VALUES, Side, reflection

VIEWS, STARTS, STEPS = 96, 8, 10
OWN_CURL, OWN_ANGLE = 0.25, 0.1
"""Beside the everyday gestures, how far a finger curls alone, and what share of its range an angle moves alone."""
STEP_SIGMAS = np.repeat([0.3, 0.0, 0.3, 0.1, 0.0], [45, BONE_VALUES, 3, 3, 1])


class Fit(NamedTuple):
    cost: float
    """The negative log posterior."""
    skeleton: PosedSkeleton
    placement: Float[np.ndarray, "4 4"]
    precision: Float[np.ndarray, "62 62"]


class Lifter:
    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self._starts = [rig.within_limits(gesture(name)) for name in GESTURES]
        poses = np.stack([start.pose.ravel() for start in self._starts])
        curls = OWN_CURL * (gesture("fist") - gesture("flat")).ravel() * np.eye(5).repeat(9, 1)
        alone = np.square(OWN_ANGLE * (rig.high_rad - rig.low_rad)).ravel() + 1e-6
        covariance = np.cov(poses.T) + curls.T @ curls + np.diag(alone)
        self._mean, self._whitening = poses.mean(0), np.linalg.inv(np.linalg.cholesky(covariance))

    def fits(self, points_px: np.ndarray, sigmas_px: np.ndarray, side: Side, camera: Camera) -> list[Fit]:
        """The best first. An infinite sigma leaves a point out."""
        terms, fits = [keypoints(self._rig, camera, points_px, sigmas_px), prior(self._mean, self._whitening)], []
        guesses = self._guesses(points_px, np.isfinite(sigmas_px), side, camera)
        for _, start, placement in sorted(guesses, key=lambda guess: guess[0])[:STARTS]:
            skeleton, placements, precision = solve(self._rig, start, [placement], terms, STEP_SIGMAS, STEPS)
            misses, away = (rows[1] for term in terms if (rows := term(skeleton, placements)))
            cost = keypoints_cost(misses) + away @ away / 2 if placements[0][2, 3] > 0 else np.inf
            fits.append(Fit(cost, skeleton, placements[0], precision + np.diag(np.where(STEP_SIGMAS, 0, 1e12))))
        return sorted(fits, key=lambda fit: fit.cost)

    def rough_misfit(self, points_px: Float[np.ndarray, "21 2"]) -> float:
        """The `misfit` of the nearest everyday gesture, seen from anywhere, of either side. It takes no descent."""
        known = np.isfinite(points_px).all(-1)
        target = (points_px[known] - points_px[known].mean(0)) @ [1, 1j]
        flat = self._pictures[:, known] - self._pictures[:, known].mean(1, keepdims=True)
        explained = np.square(np.abs(flat.conj() @ target)) / np.square(np.abs(flat)).sum(1)
        return float(np.sqrt(max(1 - explained.max() / np.square(np.abs(target)).sum(), 0)))

    @cached_property
    def _pictures(self) -> np.ndarray:
        """Every gesture from every view, as complex points. A left hand looks like a right one from behind."""
        views = _views()[:, :2].swapaxes(1, 2)
        return np.concatenate([start.joints_m @ views @ [1, 1j] for start in self._starts])

    def _guesses(
        self, points_px: np.ndarray, known: np.ndarray, side: Side, camera: Camera
    ) -> Iterator[tuple[float, PosedSkeleton, np.ndarray]]:
        """For each gesture, its best view from the palm's side and from the back, by weak perspective."""
        facing = camera.facing(points_px[known].mean(0))
        rays = np.column_stack([camera.normalise(points_px[known]), np.ones(known.sum())]) @ facing
        target = rays[:, :2] / rays[:, 2:] @ [1, 1j]
        target, views = target - target.mean(), _views() @ reflection(side)
        for start in self._starts:
            flat = (start.joints_m[known] - start.joints_m[known].mean(0)) @ views[:, :2].swapaxes(1, 2) @ [1, 1j]
            similarity = flat.conj() @ target / np.square(np.abs(flat)).sum(1)
            misses = np.square(np.abs(similarity[:, None] * flat - target)).sum(1)
            for half in np.split(np.arange(VIEWS), 2):
                best = half[misses[half].argmin()]
                cos, sin = np.cos(roll := np.angle(similarity[best])), np.sin(roll)
                linear = facing @ np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]) @ views[best]
                shift_m = camera.locate(start.joints_m[known] @ linear.T, points_px[known])
                yield float(misses[best]), start, affine(linear, shift_m)


def _views() -> Float[np.ndarray, "views 3 3"]:
    """Rotations whose lines of sight cover the sphere evenly, from the palm's side to the back."""
    z, turn = 1 - (2 * np.arange(VIEWS) + 1) / VIEWS, np.arange(VIEWS) * np.pi * (3 - 5**0.5)
    sight = np.column_stack([np.sqrt(1 - z**2) * np.cos(turn), np.sqrt(1 - z**2) * np.sin(turn), z])
    across = np.column_stack([-np.sin(turn), np.cos(turn), 0 * z])
    return np.stack([across, np.cross(sight, across), sight], 1)
