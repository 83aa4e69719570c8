"""Several views' estimates of one hand, fused by their error bars: each view counts where it sees well."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from handkb.estimate.assembly import Estimate
from handkb.estimate.error_bars import ErrorBars
from handkb.estimate.fitting import BODY, Measurement, Similarity, Solution, as_rays, body_jacobian, solve
from handkb.estimate.hand import Radii, View
from handkb.estimate.pinch import Contacts, closed
from handkb.estimate.refinement import Placement, resolve_collisions
from handkb.estimate.verdict import Doubts
from handkb.hand.gestures import gesture
from handkb.hand.kinematics import cross_matrices
from handkb.hand.skeleton import SHAPE_VALUES, reflection
from handkb.runtime.manifest import Calibration

ASSET = Path(__file__).with_name("assets") / "fusion.json"
STEPS = 4
SAME_VIEW_RAD = 0.25
"""Views of a hand from directions about this near make the same errors, and count as one."""
FREE_DEPTH, WIDE_RAD, WIDE_SHAPE = 1.0, 1.0, 5.0
"""Deviations that stand for no knowledge: of a view's log depth, of an angle, and of a shape value."""
DEPTH_WEIGHT = 0.01
"""In triangulation, the weight of a view's depths against its rays."""
Transforms = Sequence[Float[np.ndarray, "4 4"]]
"""For each view, T_view_camera: from the frame of the result's camera into the view's."""


class Noise(NamedTuple):
    """A view's error, as standard deviations. The first three multiply its own 90 % bounds."""

    keypoints: float
    depths: float
    angles: float
    shape: float
    tilt_rad: float
    shift_m: float
    zoom: float
    """Of the hand's size in the picture, as a share, and of its turn there, in radians."""
    shrinkage: float
    """Every view leans by this share towards an everyday pose. Several views together should lean only once."""


@dataclass(frozen=True)
class FusionModel:
    """`tools/fit_fusion.py` fits it."""

    noise: Noise
    shared: tuple[float, float] = (0.5, 0.5)
    """The share of a joint's variance that further views do not remove: without calibration, and with it."""
    joint: tuple[float, float] = (1.0, 1.0)
    """Split conformal's factors on the fused radii, likewise."""
    angle: tuple[float, float] = (1.0, 1.0)
    wrist: float = 1.0
    """The factor on the deviation of a triangulated wrist's depth."""
    usual_difference: float = np.inf
    """The `difference` that two views of one pose rarely exceed."""
    usual_gap: float = np.inf
    """The `ray_gap` that calibrated views of one hand rarely exceed."""
    usual_misfit: float = np.inf
    """The misfit that real hands' 3D joints rarely exceed."""


@cache
def shipped_model() -> FusionModel:
    record = json.loads(ASSET.read_text())
    return FusionModel(**record | {"noise": Noise(**record["noise"])})


def placed(estimate: Estimate) -> Similarity:
    return Similarity(*Placement.of(estimate.T_camera_wrist, estimate.source.side))


def joints_m(estimate: Estimate) -> Float[np.ndarray, "21 3"]:
    """In its camera's frame, at the hand model's size."""
    return placed(estimate)(estimate.skeleton.joints_m)


def triangulate(views: Sequence[Estimate], transforms: Transforms) -> Float[np.ndarray, "21 3"]:
    """The points nearest to all views' rays through each joint.

    Where rays run alike, as those of cameras that face each other do, each view's own depths settle it. Those hold
    up to the hand's size, which is solved for too.
    """
    rays = np.array([joints_m(view) @ transform[:3, :3] for view, transform in zip(views, transforms, strict=True)])
    centres = np.array([-transform[:3, 3] @ transform[:3, :3] for transform in transforms])[:, None, :, None]
    along = rays[..., :, None] * rays[..., None, :] / np.square(rays).sum(-1)[..., None, None]
    weights, rays = np.eye(3) - (1 - DEPTH_WEIGHT) * along, rays[..., None]
    fixed, growing = (np.linalg.solve(weights.sum(0), (weights @ part).sum(0)) for part in (centres, rays))
    slopes = weights @ (rays - growing)
    size = (slopes * (fixed - centres)).sum() / ((slopes * (rays - growing)).sum() + 1e-12)
    return np.asarray(fixed + size * growing)[..., 0]


def fit_views(views: Sequence[Estimate], transforms: Transforms | None, noise: Noise) -> Solution:
    """With `transforms` it has one placement, in the result's frame. Without, it has one in each view's."""
    rig, weights = views[0].rig, np.array([view.bars.whole.angle_deg.clip(0.1) ** -2 for view in views])
    pose = np.average([view.skeleton.pose for view in views], 0, weights)
    skeleton = rig.within_limits(pose, np.mean([view.skeleton.shape for view in views], 0))
    mirror, seen = reflection(views[0].source.side), [_measurement(view, noise) for view in views]
    if transforms is None:
        placements = [Similarity.between(skeleton.joints_m, joints_m(view), mirror) for view in views]
        seen = [each._replace(placement=number) for number, each in enumerate(seen)]
    else:
        placements = [Similarity.between(skeleton.joints_m, triangulate(views, transforms), mirror)]
        seen = [each._replace(transform=transform) for each, transform in zip(seen, transforms, strict=True)]
    sigmas = np.repeat([WIDE_RAD, WIDE_SHAPE], [45, SHAPE_VALUES])
    solution = solve(seen, Solution(skeleton, placements), sigmas, rig, STEPS)
    pose, shape, *_ = solution.skeleton
    lean = noise.shrinkage * (1 - 1 / len(views)) * (gesture("grasp") - pose)
    return solution._replace(skeleton=rig.within_limits(pose - lean, shape))


def _measurement(view: Estimate, noise: Noise) -> Measurement:
    """Beside each joint's own error, a wrong angle, shape, tilt or place moves many joints together."""
    points_m, bounds = joints_m(view), view.bars.whole
    values, slopes = as_rays(points_m)
    depth_m, centred_m = points_m[:, 2].mean(), points_m - points_m.mean(0)
    sigmas = np.append(noise.angles * np.radians(bounds.angle_deg), np.full(SHAPE_VALUES, noise.shape))
    body = placed(view).linear @ body_jacobian(view.skeleton, view.rig) * sigmas
    facing = view.camera.facing(np.array(view.source.crop.centre_px)) * [noise.tilt_rad, noise.tilt_rad, noise.zoom]
    turns = np.concatenate([cross_matrices(centred_m) @ facing, noise.zoom * centred_m[..., None]], -1)
    shifts = np.broadcast_to(np.diag([noise.shift_m / depth_m] * 2 + [FREE_DEPTH]), (21, 3, 3))
    together = np.concatenate([slopes @ (body - body.mean(0)), slopes @ turns, shifts], -1).reshape(63, -1)
    across = noise.keypoints * view.bars.keypoints / view.output.scale
    alone = np.column_stack([across, across, noise.depths * bounds.depth_mm / 1000]) / depth_m
    covariance = together @ together.T + np.diag(np.square(alone).ravel())
    return Measurement(values, np.linalg.inv(np.linalg.cholesky(covariance)), perspective=True)


def fuse(
    views: Sequence[Estimate], transforms: Transforms | None, calibration: Calibration, model: FusionModel
) -> Estimate:
    """In the frame that `transforms` start from, or else in the first view's. Its `views` are those given."""
    first, side, calibrated = views[0], views[0].source.side, transforms is not None
    skeleton, placements, curvature = fit_views(views, transforms, model.noise)
    scale = placements[0].scale
    frames = [
        Placement(each.linear / each.scale, each.translation_m / each.scale).transform(side) for each in placements
    ]
    transforms = transforms or [frame @ np.linalg.inv(frames[0]) for frame in frames]
    bars = fused_bars(views, transforms, model, calibrated)
    doubts = Doubts(
        max(view.doubts.score for view in views),
        min(view.doubts.epistemic_mm for view in views),
        np.min([view.doubts.hidden for view in views], 0),
        min(view.doubts.occlusion for view in views),
        all(view.doubts.side_in_doubt for view in views),
        min(view.doubts.crowded for view in views),
    )
    reach = first.wrist_reach
    if calibrated:
        reach = float(model.wrist * np.sqrt(np.linalg.inv(curvature)[BODY + 5, BODY + 5]) / abs(frames[0][2, 3]))
    variances = np.square(np.radians(bars.whole.angle_deg) / 2).ravel()
    contacts = Contacts(*np.mean([view.contacts for view in views], 0))
    return replace(
        first,
        skeleton=closed(resolve_collisions(skeleton, variances, first.rig), contacts, variances, first.rig),
        contacts=contacts,
        T_camera_wrist=frames[0],
        source=first.source._replace(score=doubts.score),
        bars=bars,
        doubts=doubts,
        calibration=calibration,
        wrist_reach=reach,
        scale=scale if calibrated else None,
        views=tuple(View(view.camera, transform) for view, transform in zip(views, transforms, strict=True)),
    )


def fused_bars(views: Sequence[Estimate], transforms: Transforms, model: FusionModel, calibrated: bool) -> ErrorBars:
    """A variance blends what independent views would leave with a typical view's, since their errors are related."""
    sights = np.array([view.knuckle_m / np.linalg.norm(view.knuckle_m) for view in views])
    sights = np.einsum("vi,vij->vj", sights, np.array(transforms)[:, :3, :3])
    counts = 1 / np.exp((sights @ sights.T - 1) / SAME_VIEW_RAD**2).sum(1)
    shared, rig = model.shared[calibrated], views[0].rig
    joint_mm, depth_mm, _, angle_deg = map(np.array, zip(*(view.bars.whole for view in views), strict=True))

    def blended(independent: np.ndarray, radii: np.ndarray) -> np.ndarray:
        return np.sqrt((1 - shared) * independent + shared / np.average(radii**-2, 0, counts))

    # A view's error is long along its line of sight, and round across it.
    along = sights[:, None, :, None] * sights[:, None, None, :]
    depth_mm = depth_mm.clip(0.1 * joint_mm, 0.95 * joint_mm)
    precisions = along / depth_mm[..., None, None] ** 2
    precisions += (np.eye(3) - along) * 2 / (joint_mm**2 - depth_mm**2)[..., None, None]
    covariances, angle_deg = np.linalg.inv(np.tensordot(counts, precisions, 1)), angle_deg.clip(0.01)
    # The factors were fitted to distinct views, so they fade where there is in effect only one.
    joint, angle = np.power([model.joint[calibrated], model.angle[calibrated]], min(counts.sum() - 1, 1))
    joints = joint * blended(np.trace(covariances, axis1=1, axis2=2), joint_mm)
    depths = np.minimum(joint * blended(covariances[:, 2, 2], depth_mm), joints)
    angles = angle * blended(1 / np.tensordot(counts, angle_deg**-2, 1), angle_deg)
    whole, own = Radii(joints, depths, np.sqrt(rig.vertex_shares @ joints**2), angles), views[0].bars
    epistemic, aleatoric = (
        Radii(*(new * share / old.clip(1e-6) for new, share, old in zip(whole, part, own.whole, strict=True)))
        for part in (own.epistemic, own.aleatoric)
    )
    skews = np.average([view.bars.angle_sides_deg for view in views] / angle_deg[:, None], 0, counts)
    return ErrorBars(whole, epistemic, aleatoric, own.keypoints, angles * skews)


def seen_from_first(estimate: Estimate, T_view_camera: Float[np.ndarray, "4 4"], scale: float) -> Estimate:
    """One view's own estimate, of a hand of this size, in the frame that `T_view_camera` starts from."""
    transform = estimate.T_camera_wrist.copy()
    transform[:3, 3] *= scale
    transform = np.linalg.inv(T_view_camera) @ transform
    transform[:3, 3] /= scale
    return replace(estimate, T_camera_wrist=transform)
