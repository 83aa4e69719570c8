"""A constant-velocity Kalman filter for each of a hand's parameters, and Rauch, Tung and Striebel's backward pass.

A reading counts for less where its error bars are wide, so a hidden finger coasts while the others follow.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from handkb.estimate.assembly import Estimate
from handkb.hand.alignment import nearest_rotation
from handkb.hand.skeleton import bone_length_m

_COUNTS = (45, 9, 2, 1)
"""Angles; the entries of the wrist's rotation; the ray to the middle knuckle; the logarithm of its depth."""
NOISE_SHARES = (0.16, 0.16, 0.1, 0.16)
"""Most of an error stays from frame to frame. These shares of the error bars count as noise."""
TOUCH_SHARE = 0.5
"""A touch says where its digits are, which leaves this share of their noise. It keeps a short pinch closed."""
ACCELERATIONS = np.repeat([0.5, 0.3, 0.03, 0.02], _COUNTS)
"""Variance gained by each velocity in a second."""
SURPRISE, MAX_BOOST = 1.5, 100.0
"""Readings that miss by more than this many deviations mean a real move, and raise the accelerations."""
MAX_GAP_S = 0.4
_GROUPS = np.concatenate([np.arange(5).repeat(9), [5] * 9, [6, 6, 7]])
"""The parameters of a digit, of the turn, and of the place each start to move together."""


class Reading(NamedTuple):
    values: Float[np.ndarray, "57"]
    sigmas: Float[np.ndarray, "57"]


class State(NamedTuple):
    time_s: float
    mean: Float[np.ndarray, "57 2 1"]
    """Each parameter and its velocity."""
    covariance: Float[np.ndarray, "57 2 2"]
    predicted: Float[np.ndarray, "57 2 1"] | None = None
    gain: Float[np.ndarray, "57 2 2"] | None = None
    """What a correction of this state says of the one before. A first state has neither."""


def reading_of(estimate: Estimate) -> Reading:
    """Its noise comes from the estimate's own variances, which no joint limit has cut short."""
    (x, y, depth), skeleton, bounds = estimate.knuckle_m, estimate.skeleton, estimate.bars.whole
    place = [x / depth, y / depth, np.log(depth)]
    values = np.concatenate([skeleton.pose.ravel(), estimate.T_camera_wrist[:3, :3].ravel(), place])
    radius_m, length_m = bounds.joint_mm.mean() / 1000, bone_length_m(skeleton.joints_m)
    touching = estimate.contacts.touching > 0
    angles_rad = np.radians(bounds.angle_deg).ravel() * np.where([touching.any(), *touching], TOUCH_SHARE, 1).repeat(9)
    reaches = (angles_rad, *np.array([2 / length_m, 1 / depth, 2 / length_m]) * radius_m)
    sigmas = [share * np.broadcast_to(reach, n) for share, reach, n in zip(NOISE_SHARES, reaches, _COUNTS, strict=True)]
    return Reading(values, np.concatenate(sigmas) + 1e-5)


def parameters(state: State) -> tuple[Float[np.ndarray, "15 3"], Float[np.ndarray, "3 3"], Float[np.ndarray, "3"]]:
    """The pose, the wrist's rotation, and the middle knuckle in the camera's frame."""
    pose, rotation, ray, depth = np.split(state.mean[:, 0, 0], np.cumsum(_COUNTS[:-1]))
    return pose.reshape(15, 3), nearest_rotation(rotation.reshape(3, 3)), np.append(ray, 1) * np.exp(depth)


def advance(state: State | None, reading: Reading, time_s: float) -> State:
    values, noise = reading.values, reading.sigmas**2
    if state is None or (dt := time_s - state.time_s) > MAX_GAP_S:
        covariance = np.stack([noise, ACCELERATIONS], 1)[..., None] * np.eye(2)
        return State(time_s, np.stack([values, 0 * values], 1)[..., None], covariance)
    step = np.array([[1, dt], [0, 1]])
    predicted, carried = step @ state.mean, step @ state.covariance @ step.T
    drift = ACCELERATIONS[:, None, None] * np.array([[dt**3 / 3, dt**2 / 2], [dt**2 / 2, dt]])
    miss = values - predicted[:, 0, 0]
    surprise = np.zeros(_GROUPS.max() + 1)
    np.maximum.at(surprise, _GROUPS, miss**2 / (carried[:, 0, 0] + drift[:, 0, 0] + noise))
    prior = carried + drift * (surprise / SURPRISE**2).clip(1, MAX_BOOST)[_GROUPS, None, None]
    weight = prior[:, :, :1] / (prior[:, :1, :1] + noise[:, None, None])
    gain = state.covariance @ step.T @ np.linalg.inv(prior)
    return State(time_s, predicted + weight * miss[:, None, None], prior - weight @ prior[:, :1], predicted, gain)


def with_hindsight(states: Sequence[State]) -> list[State]:
    """Each state given the later ones too. Only the means are corrected."""
    smoothed = list(states)
    for n in reversed(range(1, len(states))):
        if (gain := states[n].gain) is not None:
            mean = states[n - 1].mean + gain @ (smoothed[n].mean - states[n].predicted)
            smoothed[n - 1] = states[n - 1]._replace(mean=mean)
    return smoothed
