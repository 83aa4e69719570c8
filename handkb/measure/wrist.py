"""The wrist's angles over a clip, against a forearm whose direction is pooled over the frames in which it rests.

One picture shows the hand's turn well and the forearm's direction poorly: it is read too near the hand's own, so a
bent wrist reads too straight. While the wrist stays in one place the forearm does too, and those errors cancel.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from handkb.hand.wrist import wrist_angles
from handkb.measure.angles import WRIST
from handkb.measure.recording import Sample

RESTING_MM, RESTING_S = 25.0, 10.0
"""Frames show one direction of the forearm if their wrists are this near across the picture, and in time."""
MAX_POOLED = 200


def with_resting_forearm(samples: Sequence[Sample]) -> list[Sample]:
    """Returns the samples with the wrist's angles read again. Each interval keeps its width."""
    return [each for _, clip in groupby(samples, lambda sample: sample.source) for each in _pooled(list(clip))]


def _pooled(clip: list[Sample]) -> Iterator[Sample]:
    angles = np.radians([sample.angles_deg[WRIST] for sample in clip])
    (flexion, deviation), weights = angles[..., 0].T, (angles[:, 0, 2] - angles[:, 0, 1]) ** -2.0
    own = np.stack([np.sin(deviation), np.cos(deviation) * np.cos(flexion), -np.cos(deviation) * np.sin(flexion)], -1)
    forearms = np.einsum("nab,nb,n->na", [sample.axes for sample in clip], own, weights)
    wrists_mm = np.array([each.keypoints_px[0] for each in clip]) * np.median([each.mm_per_px for each in clip])
    times_s, seen = np.array([sample.time_s for sample in clip]), np.isfinite(weights)
    for n, sample in enumerate(clip):
        first, end = np.searchsorted(times_s, [sample.time_s - RESTING_S, sample.time_s + RESTING_S])
        near = np.arange(first, end, (end - first) // MAX_POOLED + 1)
        near = near[seen[near] & (np.linalg.norm(wrists_mm[near] - wrists_mm[n], axis=-1) < RESTING_MM)]
        angles_deg = sample.angles_deg.copy()
        if seen[n] and len(near):
            pooled = wrist_angles(forearms[near].sum(0) @ sample.axes)
            angles_deg[WRIST] += np.degrees(pooled - angles[n, :, 0])[:, None]
        yield sample._replace(angles_deg=angles_deg)
