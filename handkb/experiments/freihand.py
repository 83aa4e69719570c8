"""FreiHAND's measures and its submission file."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from jaxtyping import Float
from scipy.spatial import KDTree

from handkb.estimate.estimator import HandEstimator
from handkb.hand.alignment import Points, align
from handkb.hand.camera import Camera
from handkb.imaging.photo import upright_size
from handkb.networks.hand_model import JointLimits
from handkb.support.files import atomic
from handkb.support.progress import track
from handkb.train.data.freihand import Split
from handkb.train.evaluation.metrics import knowledge_scores

F_THRESHOLDS_MM = (5, 15)


@dataclass(frozen=True)
class Predictions:
    joints_m: Float[np.ndarray, "n 21 3"]
    vertices_m: Float[np.ndarray, "n vertices 3"]
    member_poses: Float[np.ndarray, "n members 15 3"]


def predict_split(estimator: HandEstimator, split: Split) -> Predictions:
    """Each hand is scaled about the camera to the bone length that FreiHAND gives, which keeps its picture."""
    rows = []
    for index in track(range(len(split.photos)), "Evaluating"):
        camera = replace(Camera.from_matrix(split.intrinsics[index]), size_px=upright_size(split.photos[index]))
        (hand,) = estimator.predict(split.photos[index], cropped=True, side="right", camera=camera)
        joints_m = hand.joints_as(split.convention)
        factor = split.scales_m[index] / np.linalg.norm(joints_m[10] - joints_m[9])
        rows.append((factor * joints_m, factor * hand.vertices_m, hand.member_poses))
    return Predictions(*map(np.stack, zip(*rows, strict=True)))


def score_split(predictions: Predictions, split: Split, limits: JointLimits) -> dict[str, dict[str, float]]:
    """`official` alignment may mirror a hand, which hides a reversed depth. `rotation_only` may not."""
    scores = {"knowledge": knowledge_scores(limits, predictions.member_poses)}
    if split.joints_m is None:
        return scores
    for name, reflect in (("official", True), ("rotation_only", False)):
        joints_m, vertices_m = align(predictions.joints_m, split.joints_m, reflect), predictions.vertices_m
        if split.vertices_m is not None and split.vertices_m.shape == vertices_m.shape:
            vertices_m = align(vertices_m, split.vertices_m, reflect)
        else:
            vertices_m = align(predictions.joints_m, split.joints_m, reflect, also=vertices_m)
        scores[name] = _measures(joints_m, vertices_m, split.joints_m, split.vertices_m)
    scores["unaligned"] = _measures(predictions.joints_m, predictions.vertices_m, split.joints_m, split.vertices_m)
    return scores


def auc(errors_mm: np.ndarray) -> float:
    """Area under the share of errors within t, at 100 values of t from 0 to 50 mm."""
    thresholds = np.linspace(0, 50, 100)
    shares = np.searchsorted(np.sort(errors_mm, axis=None), thresholds, side="right") / errors_mm.size
    return float(np.trapezoid(shares, thresholds) / 50)


def f_scores(vertices_m: Float[np.ndarray, "v 3"], truth_m: Float[np.ndarray, "w 3"]) -> np.ndarray:
    """At each threshold, the harmonic mean of the shares of either mesh that lie near the other."""
    precision, recall = (
        (1000 * KDTree(other).query(points)[0][:, None] < F_THRESHOLDS_MM).mean(0)
        for points, other in ((vertices_m, truth_m), (truth_m, vertices_m))
    )
    return np.asarray(2 * precision * recall / np.maximum(precision + recall, 1e-12))


def write_submission(path: Path, predictions: Predictions) -> None:
    """pred.json: a list of all joint sets and all vertex sets, in metres."""
    with atomic(path) as temporary, temporary.open("w") as file:
        for opening, sets in (("[[", predictions.joints_m), ("], [", predictions.vertices_m)):
            for index, points in enumerate(sets):
                file.write((", " if index else opening) + json.dumps(points.round(6).tolist()))
        file.write("]]")


def score_lines(scores: dict[str, dict[str, float]]) -> str:
    rows = (f"{name}: " + ", ".join(f"{key} {value:.4g}" for key, value in row.items()) for name, row in scores.items())
    return "\n".join(rows)


def _measures(
    joints_m: Points, vertices_m: Points, true_joints_m: Points, true_vertices_m: Points | None
) -> dict[str, float]:
    errors_mm = 1000 * np.linalg.norm(joints_m - true_joints_m, axis=-1)
    measures = {"E_J_mm": float(errors_mm.mean()), "AUC_J": auc(errors_mm)}
    if true_vertices_m is None:
        return measures
    if true_vertices_m.shape == vertices_m.shape:
        errors_mm = 1000 * np.linalg.norm(vertices_m - true_vertices_m, axis=-1)
        measures |= {"E_V_mm": float(errors_mm.mean()), "AUC_V": auc(errors_mm)}
    means = np.mean([f_scores(*pair) for pair in zip(vertices_m, true_vertices_m, strict=True)], 0)
    return measures | {f"F@{mm}": float(mean) for mm, mean in zip(F_THRESHOLDS_MM, means, strict=True)}
