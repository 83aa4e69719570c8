"""Several views' posteriors of one hand as one: the product of their Gaussians, and the tests of whether they agree."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Float

from handkb.estimate.hand import View
from handkb.estimate.posterior import Posterior, affine, angle_sigmas, blocks, relative_sigma
from handkb.estimate.solve import BODY, PLACING, Term, as_rays, joints, placement_between, prior, settled, solve
from handkb.hand.alignment import align, nearest_rotation
from handkb.hand.kinematics import similarities, unaligned
from handkb.hand.skeleton import BONE_VALUES, bone_length_m
from handkb.runtime.calibration import Calibration, ViewNoise

STEPS = 4
SAME_VIEW_RAD = 0.25
"""Views of a hand from directions about this near make the same errors, and count as one."""
FREE_DEPTH = 1.0
"""The deviation of a view's log depth, which stands for no knowledge."""
DEPTH_WEIGHT = 0.01
"""In triangulation, the weight of a view's depths against its rays."""
SIZE_RATIO = 2.0
"""Two calibrated views whose rays make a hand this many times as large in one as in the other contradict the rig."""
LEAST_M2 = 0.002**2
"""No joint's variance counts as less than this."""
Transforms = Sequence[Float[np.ndarray, "4 4"]]
"""For each view, T_view_camera: from the frame of the result's camera into the view's."""


def turn_between(one: Posterior, other: Posterior) -> Float[np.ndarray, "3 3"]:
    """From the axes of one view's camera into another's, as the two hands themselves say."""
    ours, theirs = (each.joints_m - each.joints_m.mean(0) for each in (one, other))
    return nearest_rotation(theirs.T @ ours)


def chi2(one: Posterior, other: Posterior) -> tuple[float, Float[np.ndarray, "21"]]:
    """χ² for each degree of freedom, if two views show one pose; and each joint's distance in millimetres.

    Each joint counts by its own covariance. The whole one would stake most on the lengths of bones, which are surest.
    """
    apart_m, turn = (
        align(other.joints_m, one.joints_m) - one.joints_m,
        turn_between(other, one) * one.scale / other.scale,
    )
    covariances = blocks(one.covariance) + turn @ blocks(other.covariance) @ turn.T + LEAST_M2 * np.eye(3)
    squares = apart_m[:, None] @ np.linalg.solve(covariances, apart_m[..., None])
    return float(squares.mean() / 3), 1000 * np.linalg.norm(apart_m, axis=-1)


def turn_miss_deg(one: Posterior, other: Posterior, T_other_one: Float[np.ndarray, "4 4"]) -> float:
    """The angle between a rig's turn from one camera to another, and the hands' own."""
    return float(
        np.degrees(np.arccos(np.clip(((turn_between(one, other) * T_other_one[:3, :3]).sum() - 1) / 2, -1, 1)))
    )


def ray_gap(views: Sequence[Posterior], transforms: Transforms) -> float:
    """How far the triangulated joints miss the views' own, as a share of the hand's length.

    It is infinite if they lie behind a camera, or at depths that do not suit the hand's size in each picture.
    """
    points, gaps, sizes = triangulate(views, transforms), [], []
    for view, transform in zip(views, transforms, strict=True):
        seen, own_m = points @ transform[:3, :3].T + transform[:3, 3], view.joints_m
        if (depth := np.median(seen[:, 2])) <= 0:
            return np.inf
        misses = np.linalg.norm((as_rays(seen)[0] - as_rays(own_m)[0])[:, :2], axis=-1)
        gaps.append(np.median(misses) * own_m[:, 2].mean() / bone_length_m(own_m))
        sizes.append(depth / own_m[:, 2].mean())
    return float(max(gaps)) if max(sizes) < SIZE_RATIO * min(sizes) else np.inf


def triangulate(views: Sequence[Posterior], transforms: Transforms) -> Float[np.ndarray, "21 3"]:
    """The points nearest to all views' rays through each joint.

    Where rays run alike, as those of cameras that face each other do, each view's own depths settle it. Those hold
    up to the hand's size, which is solved for too.
    """
    rays = np.array([view.joints_m @ transform[:3, :3] for view, transform in zip(views, transforms, strict=True)])
    centres = np.array([-transform[:3, 3] @ transform[:3, :3] for transform in transforms])[:, None, :, None]
    along = rays[..., :, None] * rays[..., None, :] / np.square(rays).sum(-1)[..., None, None]
    weights, rays = np.eye(3) - (1 - DEPTH_WEIGHT) * along, rays[..., None]
    fixed, growing = (np.linalg.solve(weights.sum(0), (weights @ part).sum(0)) for part in (centres, rays))
    slopes = weights @ (rays - growing)
    size = (slopes * (fixed - centres)).sum() / ((slopes * (rays - growing)).sum() + 1e-12)
    return np.asarray(fixed + size * growing)[..., 0]


def fuse(views: Sequence[Posterior], transforms: Transforms | None, calibration: Calibration) -> Posterior:
    """In the frame that `transforms` start from, at its true size; or else in the first view's, at the model's."""
    first, rig, calibrated = views[0], views[0].rig, transforms is not None
    pose = np.average([view.skeleton.pose for view in views], 0, [view.angle_sigmas**-2 for view in views])
    skeleton = rig.within_limits(pose, np.mean([view.skeleton.shape for view in views], 0))
    targets_m = [triangulate(views, transforms)] if transforms else [view.joints_m for view in views]
    placements = [placement_between(skeleton.joints_m, target_m, first.side) for target_m in targets_m]
    seen = [(0, transforms[n]) if transforms else (n, np.eye(4)) for n in range(len(views))]
    terms = [_term(view, calibration.noise, *where) for view, where in zip(views, seen, strict=True)]
    terms.append(
        prior(np.append(*skeleton[:2]), np.diag(np.repeat([1 / calibration.noise.angle_rad, 1], [45, BONE_VALUES])))
    )
    sigmas = np.repeat([1.0, 10.0, 1.0], [45, BONE_VALUES, PLACING * len(placements)])
    skeleton, solved, precision = solve(rig, skeleton, placements, terms, sigmas, STEPS)
    if transforms is None:
        solved = [np.vstack([each[:3] / np.linalg.norm(each[0, :3]), each[3]]) for each in solved]
        transforms = [each @ np.linalg.inv(solved[0]) for each in solved]
    placement, scale = solved[0], float(np.linalg.norm(solved[0][0, :3]))
    ours = [
        view.transformed(affine(scale / view.scale * t[:3, :3].T, np.zeros(3)))
        for view, t in zip(views, transforms, strict=True)
    ]
    sights = np.array([view.joints_m.mean(0) / np.linalg.norm(view.joints_m.mean(0)) for view in ours])
    counts = 1 / np.exp((sights @ sights.T - 1) / SAME_VIEW_RAD**2).sum(1)
    precisions = [
        count * np.linalg.inv(view.covariance + scale**2 * LEAST_M2 * np.eye(63))
        for count, view in zip(counts, ours, strict=True)
    ]
    joints_m, product = skeleton.joints_m @ placement[:3, :3].T, np.linalg.inv(sum(precisions))
    covariance = unaligned(unaligned(product, joints_m).T, joints_m)
    offsets_m = product @ sum(
        each @ view.member_offsets_m.reshape(-1, 63).T for each, view in zip(precisions, ours, strict=True)
    )
    reach = calibration.wrist * relative_sigma(covariance, joints_m)
    if calibrated:
        depth_sigma = scale * np.sqrt(np.linalg.inv(precision + np.diag(sigmas**-2))[BODY + 5, BODY + 5])
        reach = calibration.triangulated_wrist * depth_sigma / abs(placement[2, 3])
    forearm = sum(view.forearm / view.forearm_sigma**2 for view in views)
    fused = Posterior(
        rig,
        "views" if counts.sum() > 1.25 else first.source,
        first.side,
        first.camera,
        skeleton,
        placement,
        covariance,
        angle_sigmas(rig, skeleton, placement, covariance),
        member_offsets_m=offsets_m.T.reshape(-1, 21, 3),
        member_angles=np.mean([view.member_angles for view in views], 0),
        wrist_reach=reach,
        score=max(view.score for view in views),
        hidden=np.min([view.hidden for view in views], 0),
        occlusion=min(view.occlusion for view in views),
        crowded=min(view.crowded for view in views),
        side_in_doubt=all(view.side_in_doubt for view in views),
        touching=np.mean([view.touching for view in views], 0),
        tips_m=np.mean([view.tips_m for view in views], 0),
        forearm=forearm / np.linalg.norm(forearm),
        forearm_sigma=min(view.forearm_sigma for view in views),  # Views share much of this error.
        sized=calibrated,
    )
    return replace(settled(fused), views=tuple(map(View, (view.camera for view in views), transforms)))


def _term(view: Posterior, noise: ViewNoise, number: int, transform: Float[np.ndarray, "4 4"]) -> Term:
    """The view's covariance knows nothing of its turn and its place, whose errors move all joints together."""
    points_m, own_m2 = view.joints_m, blocks(view.covariance)
    (values, slopes), centre_m = as_rays(points_m), points_m.mean(0)
    together = similarities(points_m - centre_m)
    turns = (
        together[..., :3]
        @ view.camera.facing(view.camera.project(centre_m))
        * [noise.tilt_rad, noise.tilt_rad, noise.zoom]
    )
    shifts = np.broadcast_to(np.diag([noise.shift_m / centre_m[2]] * 2 + [FREE_DEPTH]), (21, 3, 3))
    together = np.concatenate([slopes @ turns, noise.zoom * slopes @ together[..., 6:], shifts], -1).reshape(63, -1)
    carried = (slopes @ (slopes @ view.covariance.reshape(21, 3, 63)).reshape(63, 63).T.reshape(21, 3, 63)).reshape(
        63, 63
    )
    assert view.keypoint_sigmas_px is not None
    across, along = (
        noise.across * view.keypoint_sigmas_px / view.camera.fx,
        noise.along * np.sqrt(own_m2[:, 2, 2]) / centre_m[2],
    )
    alone = np.square([across, across, along]).T
    whitening = np.linalg.inv(np.linalg.cholesky(carried + together @ together.T + np.diag(alone.ravel())))
    return joints(view.rig, values, whitening, np.eye(21), number, transform)
