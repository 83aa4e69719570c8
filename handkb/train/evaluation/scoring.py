"""An estimator's figures on photos with 3D truth, or with 2D labels only."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from handkb.estimate.estimator import HandEstimator
from handkb.estimate.hand import Hand
from handkb.hand.camera import Camera
from handkb.hand.conventions import MEDIAPIPE_WORLD, joint_map
from handkb.hand.skeleton import bone_length_m
from handkb.imaging.album import Album
from handkb.imaging.photo import upright_size
from handkb.networks.hand_model import JointLimits
from handkb.support.errors import InputError
from handkb.support.progress import track
from handkb.train.data.examples import MIN_KEYPOINTS
from handkb.train.data.foreign_labels import Annotations
from handkb.train.evaluation.metrics import (
    FINGER_PIPS,
    aligned_errors_mm,
    bends_deg,
    knowledge_scores,
    knuckle_bends_deg,
    mean_interval,
    unrotated_errors_mm,
)
from handkb.train.evaluation.truth import TruthSet

CURLED_DEG = 80.0


def cameras(truth: TruthSet) -> Sequence[Camera | None]:
    """Each states its photo's size, since the photos may be crops."""
    if truth.intrinsics is None:
        return [None] * len(truth.photos)
    return [
        replace(Camera(*row), size_px=upright_size(photo))
        for row, photo in zip(truth.intrinsics, truth.photos, strict=True)
    ]


def predict_set(estimator: HandEstimator, truth: TruthSet, hinted: bool) -> list[Hand | None]:
    """The best hand of each photo. `hinted` tells the estimator that there is exactly one, and its side."""
    photos = track(list(zip(truth.photos, truth.sides, strict=True)), f"Reading {truth.folder.name}")
    found = (estimator.predict(photo, cropped=hinted, side=side if hinted else None) for photo, side in photos)
    return [hands[0] if hands else None for hands in found]


def lift_set(estimator: HandEstimator, truth: TruthSet) -> list[Hand]:
    """From each photo's true 2D keypoints and side, and its camera if that is known."""
    assert truth.keypoints_px is not None
    rows = track(
        list(zip(truth.keypoints_px, truth.sides, cameras(truth), strict=True)), f"Fitting {truth.folder.name}"
    )
    return [estimator.from_keypoints(points_px, side, camera=camera) for points_px, side, camera in rows]


def score_placement(estimator: HandEstimator, truth: TruthSet) -> dict[str, Any]:
    """With each photo's camera, and its own true hand's length. No other hint is given."""
    assert truth.intrinsics is not None
    ours = joint_map("mano", "open") if (truth.convention, estimator.hand_model) == ("mano", "open") else np.eye(21)
    lengths_m = bone_length_m(ours @ truth.joints_m).tolist()  # MANO's joints make a hand about 3 % shorter.
    rows = track(list(zip(truth.photos, cameras(truth), lengths_m, strict=True)), f"Placing {truth.folder.name}")
    hands = [next(iter(estimator.predict(p, camera=lens, hand_length_m=size)), None) for p, lens, size in rows]
    scores = score(hands, truth, estimator.model.limits)
    depths = [
        (*hand.wrist_depth_m, true[0, 2])
        for hand, true in zip(hands, truth.joints_m, strict=True)
        if hand and hand.wrist_depth_m
    ]
    if depths:
        value, low, high, true = np.transpose(depths)
        scores["depth_error"] = float(np.median(np.abs(value / true - 1)))
        scores["depth_coverage"] = float(np.mean((low <= true) & (true <= high)))
    return scores


def score(predicted: Sequence[Hand | None], truth: TruthSet, limits: JointLimits) -> dict[str, Any]:
    """Errors are over the hands found, in the set's convention. Beside MediaPipe, on the photos that both find."""
    found = np.array([hand is not None for hand in predicted])
    hands = [hand for hand in predicted if hand is not None]
    scores: dict[str, Any] = {"photos": len(found), "found": len(hands)}
    if not hands:
        return scores
    joints_m, truth_m = np.stack([hand.joints_as(truth.convention) for hand in hands]), truth.joints_m[found]
    errors_mm, instants = (
        aligned_errors_mm(joints_m, truth_m),
        None if truth.instants is None else truth.instants[found],
    )
    scores |= {
        "right_side": float(np.mean(np.array([hand.side for hand in hands]) == np.array(truth.sides)[found])),
        "joint_error_mm": float(errors_mm.mean()),
        "joint_error_interval_mm": mean_interval(errors_mm.mean(1), groups=instants),
        **angle_scores(joints_m, truth_m),
        "joint_coverage": float(np.mean(errors_mm <= [hand.joint_radius_mm for hand in hands])),
        **knowledge_scores(limits, np.stack([hand.member_poses for hand in hands])),
    }
    if truth.convention is not None:
        own_mm = float(aligned_errors_mm(np.stack([hand.joints_m for hand in hands]), truth_m).mean())
        scores |= {"convention": truth.convention, "unmapped_error_mm": own_mm}
    if truth.intrinsics is not None:
        scores["unrotated_error_mm"] = float(unrotated_errors_mm(joints_m, truth_m).mean())
    if truth.keypoints_px is not None:
        offsets_px = np.stack([hand.keypoints_as(truth.convention) for hand in hands]) - truth.keypoints_px[found]
        scores["keypoint_error_px"] = float(np.linalg.norm(offsets_px, axis=-1).mean())
    if truth.mediapipe_m is not None:
        theirs = np.isfinite(truth.mediapipe_m).all((1, 2))
        scores |= {"mediapipe_found": int(theirs.sum()), "both_found": int((theirs & found).sum())}
        if (both := theirs & found).any():
            ours_mm = float(errors_mm[theirs[found]].mean())
            theirs_mm = float(aligned_errors_mm(truth.mediapipe_m[both], truth.joints_m[both]).mean())
            scores |= {"both_error_mm": ours_mm, "mediapipe_error_mm": theirs_mm, "ratio": ours_mm / theirs_mm}
            if truth.convention == "mano":
                mapped_m = joint_map(MEDIAPIPE_WORLD, "mano") @ truth.mediapipe_m[both]
                scores["mediapipe_mapped_error_mm"] = float(aligned_errors_mm(mapped_m, truth.joints_m[both]).mean())
    return scores


def angle_scores(joints_m: np.ndarray, truth_m: np.ndarray) -> dict[str, float]:
    """Mean errors of the bends between bones, and the bias at the PIP joints that are truly curled."""
    bends, true_bends = bends_deg(joints_m), bends_deg(truth_m)
    scores = {
        "bend_error_deg": float(np.abs(bends - true_bends).mean()),
        "knuckle_error_deg": float(np.abs(knuckle_bends_deg(joints_m) - knuckle_bends_deg(truth_m)).mean()),
    }
    if (curled := true_bends[:, FINGER_PIPS] > CURLED_DEG).any():
        scores["curled_pip_bias_deg"] = float((bends - true_bends)[:, FINGER_PIPS][curled].mean())
    return scores


SAME_HAND, PCK = 0.5, 0.1
"""Shares of a label's extent: a hand this near on average is the labelled one, and a keypoint this near is correct."""


def score_flat(estimator: HandEstimator, annotations: Annotations) -> dict[str, Any]:
    """With no hint. Errors are over the labelled points of the hands found."""
    album, labelled, rows, poses, sides = Album(annotations.album), 0, [], [], []
    for name in track(list(annotations.photos), f"Reading {annotations.album.name}"):
        labels = [x for x in annotations.photos[name] if np.isfinite(x.keypoints_px).all(-1).sum() >= MIN_KEYPOINTS]
        labelled += len(labels)
        if not labels or not (hands := estimator.predict(album.read(name))):
            continue
        points_px = np.stack([label.keypoints_px for label in labels])
        errors_px = np.linalg.norm(points_px[:, None] - [hand.keypoints_px for hand in hands], axis=-1)
        shares = errors_px / (np.nanmax(points_px, 1) - np.nanmin(points_px, 1)).max(1).clip(1)[:, None, None]
        for n, m in zip(*linear_sum_assignment(np.nanmean(shares, -1)), strict=True):
            if np.nanmean(shares[n, m]) <= SAME_HAND:
                row = np.column_stack(
                    [errors_px[n, m], shares[n, m] <= PCK, errors_px[n, m] <= hands[m].keypoint_radius_px]
                )
                rows.append(row[np.isfinite(errors_px[n, m])])
                poses.append(hands[m].member_poses)
                sides += [hands[m].side == labels[n].side] if labels[n].side else []
    if not labelled:
        raise InputError(f"{annotations.album}: no hand has {MIN_KEYPOINTS} or more labelled points")
    scores: dict[str, Any] = {"photos": len(annotations.photos), "hands": labelled, "hands_found": len(rows)}
    if rows:
        scores |= dict(
            zip(("keypoint_error_px", "pck", "keypoint_coverage"), np.concatenate(rows).mean(0).tolist(), strict=True)
        )
        scores |= knowledge_scores(estimator.model.limits, np.stack(poses))
    return scores | ({"right_side": float(np.mean(sides))} if sides else {})
