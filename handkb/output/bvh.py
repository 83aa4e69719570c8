"""One hand's motion as a BVH file, in centimetres with y up."""

import io
import warnings
from collections.abc import Iterator

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from handkb.hand.skeleton import KEYPOINT_PARENTS, KEYPOINTS, TIP_KEYPOINTS
from handkb.output.motion import Motion

_TURNS = "Zrotation Yrotation Xrotation"
"""Flexion is about x, and passes 90°. As the middle axis it would lock there."""
STILL_S = 1 / 30


def bvh(motion: Motion) -> bytes:
    """BVH has one frame time, so the poses are resampled at the usual one, from the start of the video."""
    times_s, rotations = np.array(motion.times_s), np.array(motion.rotations)
    step_s = float(np.median(np.diff(times_s))) if len(times_s) > 1 else STILL_S
    grid_s = (step_s * np.arange(round(times_s[-1] / step_s) + 1)).clip(times_s[0], times_s[-1])
    columns = [100 * np.interp(grid_s, times_s, axis) for axis in np.transpose(motion.wrists_m)]
    for joint in rotations.swapaxes(0, 1):
        turns = Rotation.from_matrix(joint)
        turns = Slerp(times_s, turns)(grid_s) if len(times_s) > 1 else turns[[0] * len(grid_s)]
        with warnings.catch_warnings(action="ignore"):  # At a gimbal lock the angles are not unique, but right.
            columns += list(np.unwrap(turns.as_euler("ZYX", degrees=True), period=360, axis=0).T)
    lines = ["HIERARCHY", *_hierarchy(motion, 0), "MOTION", f"Frames: {len(grid_s)}", f"Frame Time: {step_s:.8f}"]
    np.savetxt(content := io.BytesIO(), np.transpose(columns), "%.4f", header="\n".join(lines), comments="")
    return content.getvalue()


def _hierarchy(motion: Motion, keypoint: int) -> Iterator[str]:
    offset_cm = 100 * (motion.rest.joints_m[keypoint] - motion.rest.joints_m[KEYPOINT_PARENTS[keypoint]])
    yield "End Site" if keypoint in TIP_KEYPOINTS else f"{'JOINT' if keypoint else 'ROOT'} {KEYPOINTS[keypoint]}"
    yield "{"
    yield "  OFFSET {:.4f} {:.4f} {:.4f}".format(*offset_cm)
    if keypoint not in TIP_KEYPOINTS:
        yield f"  CHANNELS 3 {_TURNS}" if keypoint else f"  CHANNELS 6 Xposition Yposition Zposition {_TURNS}"
    for child, parent in enumerate(KEYPOINT_PARENTS):
        if child and parent == keypoint:
            yield from (f"  {line}" for line in _hierarchy(motion, child))
    yield "}"
