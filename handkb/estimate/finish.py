"""From a `Posterior` to the `Hand` that the user gets: its mesh, its bounds, and last its verdict.

"Reliable" is a promise: at most `PROMISED_RISK` of such hands have a mean aligned joint error over `PROMISED_MM`.
"""

import math
from statistics import NormalDist
from typing import get_args

import numpy as np
from jaxtyping import Float

from handkb.detect.detection import CROWDED
from handkb.estimate.hand import Hand, Interval, Radii, Verdict
from handkb.estimate.posterior import Posterior, affine, blocks
from handkb.hand.camera import Camera
from handkb.hand.skeleton import ANGLES, FINGERS, bone_length_m
from handkb.hand.wrist import VAGUE_RAD, WRIST_ANGLES, wrist_angles
from handkb.runtime.calibration import Calibration, Factors
from handkb.support.errors import InputError

LEVEL = 0.9
PROMISED_MM, PROMISED_RISK = 12.0, 0.04
MIN_SCORE, HIDDEN = 0.5, 0.5
SIDE_IN_DOUBT = "it may be the other side's hand"
DIGITS = [name if name == "thumb" else f"{name} finger" for name in FINGERS]
TOUCH_M = 0.004
"""A gap of the skin below this counts as a touch."""
LENGTHS_M = (0.05, 0.3)
LENGTH_SIGMAS, FOCAL_SIGMAS = (0.08, 0.02), {"given": 0.0, "exif": 0.03, "guess": 0.4}
"""Assumed deviations of log depth: from an adult's hand length, unknown and measured; from the focal length."""
FIST_SIGMA = 0.06
"""One more, for a tight fist in one photo. A real palm cups as it closes and ours cannot, so it seems further away."""
UNKNOWN_REACH = 10.0
"""Of log depth. A wider interval says no more, and that of a barely trained checkpoint would overflow."""
_PALM = [0, 1, 5, 9, 13, 17]
_UNFITTED = Factors()
_ONE_SIDED, TWO_SIDED = NormalDist().inv_cdf(LEVEL), NormalDist().inv_cdf((1 + LEVEL) / 2)


def finish(
    posterior: Posterior, calibration: Calibration, length_m: float | None = None, mirrored: bool = False
) -> Hand:
    """A measured `length_m` scales the hand about the camera, which keeps its picture."""
    if length_m is not None:
        posterior = posterior.resized(length_m / bone_length_m(posterior.skeleton.joints_m))
    rig, camera, (pose, shape, _, rotations) = posterior.rig, posterior.camera, posterior.skeleton
    factors, scale, joints_m = calibration.factors.get(posterior.source, _UNFITTED), posterior.scale, posterior.joints_m
    vertices_m = rig.skin(posterior.skeleton) @ posterior.placement[:3, :3].T + posterior.placement[:3, 3]
    own_mm2 = 1e6 * blocks(posterior.covariance) + (scale * factors.floor_mm) ** 2 * np.eye(3)
    own_mm2 *= factors.growth ** (2 * posterior.occlusion)
    members_mm2 = 1e6 * np.square(posterior.member_offsets_m).mean(0)
    angles_deg2 = np.square(np.degrees(posterior.angle_sigmas)) + factors.floor_deg**2
    joint_mm, depth_mm = factors.joint * radius(own_mm2), factors.depth * TWO_SIDED * np.sqrt(own_mm2[:, 2, 2])
    angle_deg = factors.angle * TWO_SIDED * np.sqrt(angles_deg2)
    # The members' scatter is a part of the covariance, and has its share of each squared bound.
    joints, depths, angles = (
        np.sqrt([np.minimum(part / whole, 1), np.maximum(1 - part / whole, 0)])
        for part, whole in (
            (members_mm2.sum(1), own_mm2.trace(0, 1, 2)),
            (members_mm2[:, 2], own_mm2[:, 2, 2]),
            (np.square(np.degrees(posterior.member_angles)).mean(0), angles_deg2),
        )
    )
    vertex_mm, *vertices = np.sqrt(np.square([joint_mm, *joints * joint_mm]) @ rig.vertex_shares.T)
    epistemic, aleatoric = map(Radii, joints * joint_mm, depths * depth_mm, vertices, angles * angle_deg)
    epistemic_mm, in_front = math.sqrt(members_mm2.sum(1).mean()), 1 if joints_m[:, 2].min() > 0 else np.nan
    across_px = in_front * camera.fx * np.sqrt(own_mm2[:, 0, 0] + own_mm2[:, 1, 1]) / (1000 * joints_m[:, 2] + 1e-9)
    verdict, reason = judge(posterior, joint_mm, epistemic_mm / scale, calibration)
    return Hand(
        side=posterior.side,
        score=posterior.score,
        keypoints_px=camera.project(joints_m) if in_front == 1 else np.full((21, 2), np.nan),
        joints_m=joints_m,
        vertices_m=vertices_m,
        faces=rig.faces_of(posterior.side),
        joint_covariance_mm2=factors.joint**2 * own_mm2,
        joint_radius_mm=joint_mm,
        vertex_radius_mm=vertex_mm,
        depth_radius_mm=depth_mm,
        keypoint_radius_px=factors.keypoint * math.sqrt(-math.log(1 - LEVEL)) * across_px,
        angles_deg=_angles(posterior, np.radians(angle_deg)),
        wrist_deg=_wrist(posterior, calibration.forearm),
        pinch_mm=_pinches(posterior, vertices_m, scale * factors.floor_mm, factors.pinch),
        wrist_depth_m=None
        if posterior.source == "joints"
        else wrist_depth_m(joints_m[0, 2], camera, _depth_reach(posterior), posterior.sized),
        epistemic=epistemic,
        aleatoric=aleatoric,
        epistemic_mm=epistemic_mm,
        aleatoric_mm=math.sqrt(max(1e6 * posterior.covariance.trace() / 21 - epistemic_mm**2, 0)),
        calibrated=posterior.source in calibration.factors,
        verdict=verdict,
        reason=reason,
        hidden=posterior.hidden,
        occlusion=posterior.occlusion,
        filled=posterior.filled,
        pose=pose,
        shape=shape,
        scale=scale if posterior.sized else 1.0,
        T_camera_wrist=affine(posterior.rotation, posterior.placement[:3, 3]),
        camera=camera,
        member_poses=pose + posterior.member_angles,
        bone_rotations=rotations,
        hand_model=rig.name,
        views=posterior.views,
        mirrored=mirrored,
        permissive=rig.permissive,
    )


def radius(covariances: Float[np.ndarray, "*n 3 3"]) -> Float[np.ndarray, "*n"]:
    """Of the sphere that holds 90 % of a Gaussian: Wilson and Hilferty's quantile of a χ² with the same two moments."""
    traces = covariances.trace(0, -2, -1)
    spread = 2 * np.square(covariances).sum((-2, -1)) / (9 * traces**2)
    return np.asarray(np.sqrt(traces * (1 - spread + _ONE_SIDED * np.sqrt(spread)) ** 3))


def _angles(posterior: Posterior, reaches: Float[np.ndarray, "15 3"]) -> dict[str, Interval]:
    """An interval ends at the joint's limit, unless the value itself lies beyond it."""
    pose, rig = posterior.skeleton.pose, posterior.rig
    low = np.minimum(np.maximum(pose - reaches, rig.low_rad), pose)
    high = np.maximum(np.minimum(pose + reaches, rig.high_rad), pose)
    return dict(zip(ANGLES, map(Interval._make, np.degrees([pose, low, high]).reshape(3, -1).T.tolist()), strict=True))


def _wrist(posterior: Posterior, factor: float) -> dict[str, Interval] | None:
    if posterior.forearm_sigma > VAGUE_RAD:
        return None
    reach = factor * TWO_SIDED * posterior.forearm_sigma
    rows = wrist_angles(posterior.forearm)[:, None] + [0, -reach, reach]
    return dict(zip(WRIST_ANGLES, map(Interval._make, np.degrees(rows).tolist()), strict=True))


def _pinches(posterior: Posterior, vertices_m: np.ndarray, floor_mm: float, factor: float) -> dict[str, Interval]:
    """Under the mesh's own spacing, a gap is zero."""
    gaps_mm = 1000 * posterior.rig.skin_gaps_m(vertices_m)
    gaps_mm *= gaps_mm > 1000 * TOUCH_M / 2
    tips_mm2 = 1e6 * posterior.covariance.reshape(21, 3, 21, 3)[4::4, :, 4::4].trace(0, 1, 3) / 3
    apart_mm2 = tips_mm2[0, 0] + tips_mm2.diagonal()[1:] - 2 * tips_mm2[0, 1:] + 2 * floor_mm**2
    reaches_mm = factor * TWO_SIDED * np.sqrt(apart_mm2)
    rows = np.transpose([gaps_mm, np.maximum(gaps_mm - reaches_mm, 0), gaps_mm + reaches_mm]).tolist()
    return dict(zip(FINGERS[1:], map(Interval._make, rows), strict=True))


def _depth_reach(posterior: Posterior) -> float:
    closed = posterior.skeleton.pose[3:, 0].reshape(4, 3)[:, :2].sum(1).mean() / math.pi
    return math.hypot(posterior.wrist_reach, TWO_SIDED * FIST_SIGMA * closed * (posterior.source == "photo"))


def wrist_depth_m(depth_m: float, camera: Camera, fit_reach: float, measured: bool) -> Interval:
    """A hand looks the same if it is larger and further away, or further away behind a longer lens."""
    reach = math.hypot(fit_reach, TWO_SIDED * LENGTH_SIGMAS[measured], TWO_SIDED * FOCAL_SIGMAS[camera.source])
    return Interval(*(float(depth_m) * math.exp(sign * min(reach, UNKNOWN_REACH)) for sign in (0, -1, 1)))


def judge(
    posterior: Posterior, joint_mm: np.ndarray, epistemic_mm: float, calibration: Calibration
) -> tuple[Verdict, str]:
    """The verdict and its reason. What the posterior already holds against the hand comes first."""
    if posterior.source == "joints" or posterior.verdict == "unlike the training data" or posterior.filled:
        return posterior.verdict, posterior.reason
    verdict, reason = _own_verdict(posterior, joint_mm, epistemic_mm, calibration)
    return max(verdict, posterior.verdict, key=get_args(Verdict).index), "; ".join(
        filter(None, [posterior.reason, reason])
    )


def _own_verdict(
    posterior: Posterior, joint_mm: np.ndarray, epistemic_mm: float, calibration: Calibration
) -> tuple[Verdict, str]:
    if posterior.score < MIN_SCORE:
        return "unlike the training data", "this does not look like a hand"
    if posterior.source == "photo" and (usual_mm := calibration.usual_mm) and epistemic_mm > usual_mm:
        apart = f"{epistemic_mm:.1f} mm, where at most {usual_mm:.1f} mm is usual"
        return "unlike the training data", f"the ensemble disagrees by {apart}"
    reasons = [SIDE_IN_DOUBT] * posterior.side_in_doubt + ["another hand overlaps it"] * (posterior.crowded > CROWDED)
    covered = [digit for digit, share in zip(DIGITS, posterior.hidden[4::4], strict=True) if share > HIDDEN]
    if covered := covered + ["palm"] * bool(posterior.hidden[_PALM].mean() > HIDDEN):
        names = f"{', '.join(covered[:-1])} and {covered[-1]} are" if covered[1:] else f"{covered[0]} is"
        reasons.append(f"the {names} hidden")
    mean = f"its joints are within {joint_mm.mean():.0f} mm on average"
    if (factors := calibration.factors.get(posterior.source)) is None:
        reasons.append(
            "the checkpoint has not been calibrated" + f" for {posterior.source}" * bool(calibration.factors)
        )
    elif factors.reliable_mm is None:
        reasons.append(f"{mean}, but the checkpoint's calibration could promise no such hand to be reliable")
    elif joint_mm.mean() > factors.reliable_mm:
        reasons.append(f"{mean}, and the {DIGITS[joint_mm[4::4].argmax()]} is the least sure")
    return ("uncertain", "; ".join(reasons)) if reasons else ("reliable", mean)


def check_length(length_m: float | None) -> float | None:
    if length_m is not None and not LENGTHS_M[0] <= length_m <= LENGTHS_M[1]:
        raise InputError(
            f"a hand length of {length_m:g} m is outside {LENGTHS_M[0]} to {LENGTHS_M[1]} m; check its unit"
        )
    return length_m
