"""Fit the constants by which several views are fused, and those that tell real 3D joints from wrong ones."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import tyro
from scipy.optimize import minimize

from handkb.cli.reporting import guarded
from handkb.estimate.estimator import HandEstimator
from handkb.estimate.from_joints import fit_joints
from handkb.estimate.fusion import ASSET, FusionModel, Noise, fit_views, fuse, fused_bars
from handkb.estimate.matching import difference, ray_gap
from handkb.estimate.misfit import misfit
from handkb.hand.conventions import joint_map
from handkb.support.files import read_arrays, write_json
from handkb.support.threads import one_blas_thread
from handkb.train.evaluation.conformal import quantile
from handkb.train.evaluation.error_learning import angle_errors_deg
from handkb.train.evaluation.instants import Shots, drawn, official_pairs, read_instants, true_transforms
from handkb.train.evaluation.metrics import aligned_errors_mm
from handkb.train.evaluation.reads import Read

START = Noise(keypoints=0.3, depths=0.9, angles=0.1, shape=0.2, tilt_rad=0.1, shift_m=0.002, zoom=0.03, shrinkage=0.1)
LEVEL, RARE, POSES = 0.91, 0.99, 150
MARGIN = 1.5
"""A rig or a set of joints is refused only this far beyond what is rare."""


def error_mm(noise: Noise, sets: Sequence[Shots], calibrated: bool) -> float:
    """The aligned error. With calibration, a quarter of the unaligned one is added."""
    total = 0.0
    for shots in sets:
        fit = fit_views([shot.estimate for shot in shots], true_transforms(shots) if calibrated else None, noise)
        joints_m = fit.placements[0](joint_map("open", "mano") @ fit.skeleton.joints_m)
        total += aligned_errors_mm(joints_m, shots[0].truth_m).mean()
        total += calibrated * 250 * np.linalg.norm(joints_m - shots[0].truth_m, axis=-1).mean()
    return total / len(sets)


def fit_bars(
    estimator: HandEstimator, model: FusionModel, sets: Sequence[Shots], calibrated: bool
) -> tuple[float, float, float]:
    """The shared share with the least mean radius at `LEVEL`, and the factors on the joints and on the angles."""
    views = [[shot.estimate for shot in shots] for shots in sets]
    rigs = [true_transforms(shots) if calibrated else None for shots in sets]
    hands = [fuse(*pair, estimator.calibration, model).hand() for pair in zip(views, rigs, strict=True)]
    reads = [Read(hand, shots[0].truth_m, "mano", None) for hand, shots in zip(hands, sets, strict=True)]
    errors_mm, errors_deg = np.array([read.errors_mm() for read in reads]), angle_errors_deg(reads)[..., 0]
    transforms, found = [[view.T_view_camera for view in hand.views if view] for hand in hands], []
    for shared in np.linspace(0, 0.9, 10).round(1).tolist():
        trial = replace(model, shared=(shared, shared))
        bars = [fused_bars(*pair, trial, calibrated) for pair in zip(views, transforms, strict=True)]
        radii_mm = np.array([each.whole.joint_mm for each in bars])
        below, above = np.array([each.angle_sides_deg[..., 0] for each in bars]).swapaxes(0, 1)
        joint = quantile([errors_mm / radii_mm], LEVEL)
        angle = quantile([np.maximum(-errors_deg / below, errors_deg / above)], LEVEL)
        found.append((joint * radii_mm.mean(), shared, round(joint, 3), round(angle, 3)))
    return min(found)[1:]


def wrist_miss(estimator: HandEstimator, model: FusionModel, shots: Shots) -> float:
    """The error of a triangulated wrist's log depth, over its deviation."""
    fused = fuse([shot.estimate for shot in shots], true_transforms(shots), estimator.calibration, model)
    return float(abs(np.log(fused.hand().joints_as("mano")[0, 2] / shots[0].truth_m[0, 2])) / (fused.wrist_reach or 1))


def usual_misfit(estimator: HandEstimator, sets: Sequence[np.ndarray]) -> float:
    """Of the set whose skeleton is least like ours."""
    mapping, rare = joint_map("open", "mano"), []
    for hands_m in sets:
        chosen = hands_m[:: max(len(hands_m) // POSES, 1)].astype(float)
        fits = [fit_joints(estimator.rig, joints_m, "right", mapping) for joints_m in chosen]
        fitted = [placement(mapping @ skeleton.joints_m) for skeleton, placement in fits]
        rare.append(np.quantile(list(map(misfit, chosen, fitted)), RARE))
    return float(MARGIN * max(rare))


@one_blas_thread()
def main(table: Path, photos: Path, /, poses: tuple[Path, ...] = (), out: Path = ASSET, trials: int = 70) -> None:
    """Only the `validation` rows are read.

    Args:
        table: freihand_labels.npz.
        photos: The folder of FreiHAND's 32,560 green-screen photos.
        poses: npz files whose `joints_m` are right hands of other skeletons.
        out: The file to write.
        trials: Of the search for a view's noise.
    """
    estimator = HandEstimator(device="cpu")
    instants = read_instants(estimator, table, photos, "validation")
    exact, pairs, fours = official_pairs(instants), list(drawn(instants, 2, 4)), list(drawn(instants, 4, 2))

    def loss(logs: np.ndarray) -> float:
        noise = Noise(*np.exp(logs))
        return error_mm(noise, pairs[::4], False) + error_mm(noise, exact, True)

    simplex = np.log(START) + np.vstack([np.zeros(len(START)), 0.7 * np.eye(len(START))])
    best = minimize(loss, simplex[0], method="Nelder-Mead", options={"maxfev": trials, "initial_simplex": simplex})
    model = FusionModel(Noise(*np.exp(best.x).round(4).tolist()))
    fits = fit_bars(estimator, model, pairs + fours, False), fit_bars(estimator, model, exact + fours[::4], True)
    shared, joint, angle = zip(*fits, strict=True)
    gaps = [ray_gap([shot.estimate for shot in shots], true_transforms(shots)) for shots in exact]
    truths_m = np.array([shots[0].truth_m for shots in instants])
    usual = {
        "wrist": quantile([np.array([wrist_miss(estimator, model, shots) for shots in exact])]),
        "usual_difference": np.quantile([difference(a.estimate, b.estimate).ratio for a, b in pairs], RARE),
        "usual_gap": MARGIN * np.quantile(gaps, RARE),
        "usual_misfit": usual_misfit(estimator, [truths_m, *(read_arrays(p, "joints_m")["joints_m"] for p in poses)]),
    }
    record = asdict(model) | {"noise": model.noise._asdict(), "shared": shared, "joint": joint, "angle": angle}
    write_json(out, record := record | {name: round(float(value), 3) for name, value in usual.items()})
    print(f"{out}: {record}")


if __name__ == "__main__":
    raise SystemExit(guarded(lambda: tyro.cli(main, description=__doc__)))
