"""An estimator's figures on photos that have 2D labels only."""

from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from handkb.core.errors import InputError
from handkb.core.progress import track
from handkb.data.examples import MIN_KEYPOINTS
from handkb.data.foreign_labels import Annotations
from handkb.evaluation.metrics import knowledge_scores
from handkb.imaging.album import Album
from handkb.inference.estimator import HandEstimator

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
