"""Bundle adjustment on a moving hand: one pose, lens and offset for each camera, over the whole clip.

Each view gives a 3D hand that is sure across its rays, rough along them, and as far away as its size says. The joints
are triangulated from those, and Gauss-Newton moves the cameras until the views miss them least. Rays alone could not
tell the focal lengths of two cameras that look at one spot. A hand that keeps its size as it comes nearer does.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from handkb.estimate.posterior import affine
from handkb.hand.alignment import nearest_rotation
from handkb.hand.camera import Camera
from handkb.hand.rotations import rotation_matrices, rotation_vectors
from handkb.hand.skeleton import bone_length_m
from handkb.track.recorded import RecordedClip, spread_over

TURN, PLACE, OFFSET, FOCAL, BARREL, CENTRE = slice(0, 3), slice(3, 6), 6, 7, 8, slice(9, 11)
"""A camera's values: its turn and its place in the first one's frame, and its clip's offset; its log focal length and
its principal point's shift, in diagonals of the picture; and the one term of the division model of its lens."""
USUAL_FOCAL, PRIOR_SIGMAS = 0.7, np.array([1e3] * 6 + [0.1, 0.3, 0.15, 0.02, 0.02])
"""What is assumed of a phone or a webcam before the hand is seen, and of an offset that is known to about a frame."""
SHIFT_M, KEYPOINT_SIGMAS, RELIEF_M, SIZE_SHARE = 0.001, 2.0, 0.015, 0.04
"""A view's assumed errors: of the whole hand across the rays; of each joint across them, in its keypoint's deviations;
of each joint along them; and of the hand's size. Those of the joints are widened, since the joints err together."""
SAMPLES, MOST_INDEPENDENT = 120, 30
"""The instants for each further camera. A hand's errors repeat, so it counts once a second, up to this many times."""
STEPS, MAX_STEP, SETTLED = 15, 0.3, 2e-3


class Bundle(NamedTuple):
    cameras: list[Camera]
    T_view_camera: list[Float[np.ndarray, "4 4"]]
    offsets_s: list[float]
    length_m: float
    """Of the triangulated hand, in the unit of the poses."""
    own_length_m: float
    """Of the hand as the single views read it."""
    parallax_deg: float
    """The widest angle at the hand between the first camera and another."""
    focal_sigmas: Float[np.ndarray, " views"]
    """The deviation of each log focal length."""
    misses_m: list[Float[np.ndarray, " hands"]]
    """For each view, how far its rays pass each triangulated hand's joints on average."""


def adjust(clips: Sequence[RecordedClip], offsets_s: Sequence[float], held_offsets: bool = False) -> Bundle:
    """Solve the cameras of clips that each overlap the first at these offsets. A lens that was given is held."""
    problem = _Problem(clips, offsets_s)
    values, free = problem.start(), np.ones((len(clips), len(PRIOR_SIGMAS)), bool)
    free[0, :FOCAL], free[1:, OFFSET], free[problem.given, FOCAL:] = False, not held_offsets, False
    for _ in range(STEPS):
        problem.reweigh(values)
        misses, nudges = problem.misses(values), 1e-6 * np.eye(free.size)[free.ravel()].reshape(-1, *free.shape)
        slopes = np.array([problem.misses(values + nudge) - misses for nudge in nudges]) / 1e-6
        step = -np.linalg.solve(precision := slopes @ slopes.T, slopes @ misses)
        values[free] += step / max(np.abs(step).max() / MAX_STEP, 1)
        if np.abs(step).max() < SETTLED:
            break
    sigmas, (joints_m, _, misses_m) = np.zeros_like(values), problem.triangulate(values)
    sigmas[free] = np.sqrt(np.linalg.inv(precision).diagonal())
    sights = (sights := np.median(joints_m, (0, 1)) - values[:, PLACE]) / _lengths(sights)
    read = [clip.at(spread_over(clip.hand_times_s, SAMPLES)) for clip in clips]
    return Bundle(
        [c if c.source == "given" else _solved_camera(c, own) for c, own in zip(problem.cameras, values, strict=True)],
        [np.linalg.inv(affine(rotation_matrices(own[TURN]), own[PLACE])) for own in values],
        values[:, OFFSET].tolist(),
        float(np.median(bone_length_m(joints_m))),
        float(np.median([bone_length_m(hands[seen][..., :3]).mean() for hands, seen in read])),
        float(np.degrees(np.arccos(np.clip((sights @ sights[0]).min(), -1, 1)))),
        sigmas[:, FOCAL],
        [own[seen] for own, seen in zip(misses_m, problem.seen, strict=True)],
    )


class _Problem:
    """Its arrays run over views, hands, joints and axes. A hand is one side at one instant, in two views or more."""

    def __init__(self, clips: Sequence[RecordedClip], offsets_s: Sequence[float]) -> None:
        self._clips, self.cameras = clips, [clip.camera for clip in clips if clip.camera]
        self.given = np.array([camera.source == "given" for camera in self.cameras])
        self._prior = np.zeros((len(clips), len(PRIOR_SIGMAS)))
        self._prior[:, OFFSET], self._prior[:, FOCAL] = offsets_s, np.log(USUAL_FOCAL)
        first_s = clips[0].hand_times_s
        shared = [clips[0].at(first_s)[1] & clip.at(first_s - s)[1] for clip, s in zip(clips, offsets_s, strict=True)]
        times_s = [spread_over(first_s[each.any(1)], SAMPLES) for each in shared[1:]]
        self._times_s = np.concatenate(times_s)
        seen = np.array([clip.at(self._times_s - s)[1] for clip, s in zip(clips, offsets_s, strict=True)])
        self._used = seen.sum(0) > 1
        self.seen = seen[:, self._used]
        seconds = np.unique(2 * self._times_s.round()[:, None] + [0, 1], return_inverse=True)[1].reshape(-1, 2)
        self._share = min(len(set(seconds[self._used])), MOST_INDEPENDENT) / self._used.sum()
        self._weights = self.seen + 1e-9
        self._known: dict[tuple[int, bytes], np.ndarray] = {}

    def start(self) -> Float[np.ndarray, "views 11"]:
        """Each view's own hands, laid on the first view's by one turn and one shift."""
        values = self._prior.copy()
        rays, ranges_m, relief_m, _ = self._views(values)
        hands_m = rays * (ranges_m + relief_m)
        for number in range(1, len(values)):
            first_m, own_m = hands_m[[0, number]][:, self.seen[0] & self.seen[number]]
            first, own = ((each - each.mean(1, keepdims=True)).reshape(-1, 3) for each in (first_m, own_m))
            turn = nearest_rotation(first.T @ own)
            values[number, TURN] = rotation_vectors(turn)
            values[number, PLACE] = np.median((first_m - own_m @ turn.T).mean(1), 0)
        return values

    def reweigh(self, values: np.ndarray) -> None:
        """Cauchy's weights, so that a misread hand counts little."""
        self._known.clear()
        squares = np.square(self.triangulate(values)[1]).sum(-1)
        self._weights = self.seen / (1 + squares / (2 * np.median(squares[self.seen]) + 1e-9)) + 1e-9

    def misses(self, values: np.ndarray) -> Float[np.ndarray, " n"]:
        weighted = self.triangulate(values)[1] * np.sqrt(self._share * self._weights)[..., None]
        return np.append(weighted[self.seen], (values - self._prior) / PRIOR_SIGMAS)

    def triangulate(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The joints; each view's misses of each hand in deviations; and their mean across its rays, in metres."""
        rays, ranges_m, relief_m, sigmas_m = self._views(values)
        origins_m, weights = values[:, None, None, PLACE], self._weights[..., None, None]
        sights = (sights := rays.mean(-2, keepdims=True)) / _lengths(sights)
        across, along = weights / SHIFT_M**2, weights / (SIZE_SHARE * ranges_m) ** 2
        growth = _lengths(_meeting(sights, origins_m + sights * ranges_m, across, along) - origins_m) / ranges_m
        own_m = origins_m + rays * (ranges_m + relief_m) * growth
        joints_m = _meeting(rays, own_m, weights / sigmas_m**2, weights / RELIEF_M**2)
        apart_m = (joints_m - own_m) / growth  # Or a smaller rig would always fit better.
        along_m = _dot(apart_m, rays)
        across_m = apart_m - along_m * rays
        shift_m = (across_m / sigmas_m**2).sum(-2, keepdims=True) / (sigmas_m**-2).sum(-2, keepdims=True)
        parts = (
            shift_m / SHIFT_M,
            (across_m - shift_m) / sigmas_m,
            (along_m - along_m.mean(-2, keepdims=True)) / RELIEF_M,
            np.log(growth) / SIZE_SHARE,
        )
        misses = np.concatenate([part.reshape(*self.seen.shape, -1) for part in parts], -1)
        return joints_m, misses, _lengths(across_m).mean((-2, -1))

    def _views(self, values: np.ndarray) -> list[np.ndarray]:
        """Unit rays in the first camera's axes; each hand's distance; each joint's beyond that; and its deviation."""
        for number, own in enumerate(values):
            if (key := (number, own.tobytes())) not in self._known:
                self._known[key] = self._view(number, own)
        rays, *rest = np.split(np.array([self._known[n, own.tobytes()] for n, own in enumerate(values)]), [3, 4, 5], -1)
        return [rays, rest[0][..., :1, :], *rest[1:]]

    def _view(self, number: int, values: np.ndarray) -> Float[np.ndarray, "hands 21 6"]:
        hands = self._clips[number].at(self._times_s - values[OFFSET])[0][self._used]
        read_m = np.where(self.seen[number, :, None, None], hands, hands[self.seen[number]][0])
        points_m, sigmas_m = read_m[..., :3], KEYPOINT_SIGMAS * read_m[..., 3:]
        rays = before = points_m / (distances_m := _lengths(points_m))
        if not self.given[number]:
            camera = self.cameras[number]
            plane = _undistorted(camera.fx * rays[..., :2] / rays[..., 2:] / np.hypot(*camera.picture_px), values)
            rays = (rays := np.concatenate([plane, np.ones_like(distances_m)], -1)) / _lengths(rays)
        mean_m = distances_m.mean(-2, keepdims=True)
        range_m = mean_m * _spread(before) / _spread(rays) + 0 * distances_m
        return np.concatenate([rays @ rotation_matrices(values[TURN]).T, range_m, distances_m - mean_m, sigmas_m], -1)


def _meeting(rays: np.ndarray, points_m: np.ndarray, across: np.ndarray, along: np.ndarray) -> np.ndarray:
    """The mean of the views' points, which have these precisions across and along their rays."""
    stretched = (along - across) * rays
    precision = np.einsum("v...a,v...b->...ab", stretched, rays) + across.sum(0)[..., None] * np.eye(3)
    weighted = (across * points_m + stretched * _dot(rays, points_m)).sum(0)
    return np.asarray(np.linalg.solve(precision, weighted[..., None])[..., 0])


def _undistorted(points: Float[np.ndarray, "*n 2"], values: np.ndarray) -> Float[np.ndarray, "*n 2"]:
    """From places about the picture's centre, in diagonals, to where their rays meet the plane z = 1."""
    points = points - values[CENTRE]
    return np.asarray(points / (np.exp(values[FOCAL]) * (1 + values[BARREL] * 4 * _dot(points, points))))


def _solved_camera(guessed: Camera, values: np.ndarray) -> Camera:
    """Its lens is OpenCV's radial one that comes nearest to the division model, out to the picture's corners."""
    diagonal_px, radii = float(np.hypot(*guessed.picture_px)), np.linspace(0.02, 0.55, 30)
    plane = _undistorted(radii[:, None] * [1, 0] + values[CENTRE], values)[:, :1]
    k1, k2, k3 = np.linalg.lstsq(plane ** [3, 5, 7], radii / np.exp(values[FOCAL]) - plane[:, 0])[0].tolist()
    focal_px, (x, y) = diagonal_px * float(np.exp(values[FOCAL])), (diagonal_px * values[CENTRE]).tolist()
    lens = (k1, k2, 0.0, 0.0, k3)
    centre_px = {"cx": guessed.cx + x, "cy": guessed.cy + y}
    return replace(guessed, fx=focal_px, fy=focal_px, distortion=lens, size_px=guessed.picture_px, **centre_px)


def _spread(rays: np.ndarray) -> np.ndarray:
    return np.asarray(np.sqrt(_dot(about := rays - rays.mean(-2, keepdims=True), about).mean(-2, keepdims=True)))


def _dot(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.asarray(np.einsum("...a,...a->...", one, other)[..., None])


def _lengths(vectors: np.ndarray) -> np.ndarray:
    return np.asarray(np.sqrt(_dot(vectors, vectors)))
