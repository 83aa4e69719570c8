"""Keeping a wrist's depth from following the fingers.

One camera tells depth from the hand's apparent size, which the network misjudges by an amount that depends on the
pose and the view. A Kalman filter takes the log depth that is read for the sum of the true one, which changes smoothly,
and a bias. The bias is a linear function of the pose, learnt as the video goes, plus a rest that changes only while the
fingers move and then fades.
"""

from dataclasses import replace

import numpy as np

from handkb.estimate.posterior import Posterior

ACCELERATION, COASTING_S = 0.005, 0.6
"""The variance that the velocity of log depth gains in a second, and how long a velocity lasts."""
SLOPE_SIGMA = 0.07
"""Of the bias for each radian of a digit's mean flexion, and of its abduction."""
RESTLESSNESS, RECENT_S, FADING_S = 12.0, 0.06, 20.0
"""The rest gains this variance a second, for each square radian by which the pose is ahead of its recent mean."""
NOISE = 0.01


class DepthBias:
    """For one hand, from its first frame to the next gap."""

    def __init__(self, posterior: Posterior, time_s: float) -> None:
        self.time_s = time_s
        self._first = self._recent = _pose_features(posterior)
        self._state = np.append(np.log(abs(posterior.placement[2, 3])), np.zeros(12))
        """Log depth, its velocity, the rest, and the slopes."""
        self._covariance = np.diag([0.01, 0.001, 0, *[SLOPE_SIGMA**2] * 10])

    def removed(self, posterior: Posterior, time_s: float) -> Posterior:
        """The hand moved along the ray to its centre, to where it would be without the bias."""
        features, dt, depth_m = _pose_features(posterior), time_s - self.time_s, posterior.placement[2, 3]
        self.time_s, self._recent = time_s, features + np.exp(-dt / RECENT_S) * (self._recent - features)
        step = np.diag([1, np.exp(-dt / COASTING_S), np.exp(-dt / FADING_S), *[1] * 10])
        step[0, 1] = dt
        state, covariance = step @ self._state, step @ self._covariance @ step.T
        covariance[1, 1] += ACCELERATION * dt
        covariance[2, 2] += RESTLESSNESS * np.abs(features - self._recent).mean() ** 2 * dt
        row = np.append([1, 0, 1], features - self._first)
        gain = covariance @ row / (row @ covariance @ row + NOISE**2)
        self._state = state + gain * (np.log(depth_m) - row @ state)
        self._covariance = covariance - np.outer(gain, row @ covariance)
        transform, centre_m = posterior.placement.copy(), posterior.joints_m.mean(0)
        transform[:3, 3] += centre_m / centre_m[2] * depth_m * np.expm1(-row[2:] @ self._state[2:])
        return replace(posterior, placement=transform)


def with_depth_doubt(posterior: Posterior) -> Posterior:
    """Its depth's interval also allows for the bias of its pose, which the filter cannot tell from a reach."""
    bias = 1.645 * SLOPE_SIGMA * np.linalg.norm(_pose_features(posterior))
    return replace(posterior, wrist_reach=float(np.hypot(posterior.wrist_reach, bias)))


def _pose_features(posterior: Posterior) -> np.ndarray:
    pose = posterior.skeleton.pose
    return np.append(pose[:, 0].reshape(5, 3).mean(1), pose[::3, 1])
