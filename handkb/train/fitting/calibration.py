"""A checkpoint's calibration. Photos, fused views and keypoints each get their factors by one conformal step."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from handkb.estimate.estimator import HandEstimator
from handkb.estimate.finish import TWO_SIDED
from handkb.estimate.from_points import fit_joints, posterior_from_keypoints
from handkb.estimate.fusion import chi2, fuse, ray_gap, turn_miss_deg
from handkb.estimate.misfit import misfit
from handkb.estimate.posterior import Posterior
from handkb.hand.conventions import joint_map
from handkb.hand.wrist import wrist_angles
from handkb.imaging.crop import Crop
from handkb.runtime.calibration import Calibration, ViewNoise
from handkb.support.progress import track
from handkb.support.threads import one_blas_thread
from handkb.train.evaluation.conformal import quantile
from handkb.train.evaluation.metrics import aligned_errors_mm
from handkb.train.evaluation.reads import (
    Read,
    read_clean,
    read_occluded,
    true_transforms,
    view_sets,
)
from handkb.train.evaluation.samples import Sample
from handkb.train.fitting.factors import MIN_SPLIT, rounded, with_factors

Sets = Mapping[str, Sequence[Sample]]
SEED = 1000
"""Of the occluders. The benchmarks' is 0."""
RARE, MARGIN = 0.99, 1.5
"""What counts as rare, and how far beyond that an input is refused."""
FUSED, CLOSE, TURNED = 0.98, 0.67, 0.85
"""The shares of true pairs of views that are fused, and whose poses and turns agree closely enough to be "reliable"."""
NEAR_MISS_MM, MAX_CLOSED = 12.0, 0.02
"""Of the tips that are asked about and whose true gap is over the first, at most this share may be closed."""
MIN_INSTANTS, MIN_PAIRS, DRAWS = 9, 20, 4
"""The least instants for views; the least exact pairs for rigs; the pairs that are drawn from each instant."""
NOISE_SETS, NOISE_TRIALS = 120, 30
DETECTED, GAPPED, MAX_NOISE, MAX_MISSING = 0.5, 0.2, 0.015, 0.4
"""How often keypoints are the landmark network's and not the true ones, and how often some are left out. The
greatest noise, as a share of the hand's crop, and the greatest share of missing points."""


@one_blas_thread()
def calibrate(estimator: HandEstimator, sets: Sets, instants: Sets, occluded: bool) -> Calibration:
    """With `occluded`, occluded copies weigh as much as the photos. `instants` are further sets, for views alone."""
    raw = copy(estimator)
    raw.calibration, raw.refine = Calibration(wrist=1.0), False
    unrefined = [list(read_clean(raw, samples)) for samples in sets.values()]
    if estimator.refine and estimator.manifest.errors:
        raw.calibration = replace(raw.calibration, touch_odds=_touch_odds([r for each in unrefined for r in each]))
    fitted, raw.refine = raw.calibration, estimator.refine
    clean = dict(zip(sets, unrefined, strict=True)) if not raw.refine else {}
    clean |= {name: list(read_clean(raw, each)) for name, each in {**sets, **instants}.items() if name not in clean}
    groups = {(name, "clean"): clean[name] for name in sets}
    groups |= {(name, "occluded"): list(read_occluded(raw, each, SEED)) for name, each in sets.items() if occluded}
    placed = [[r for r in clean[name] if r.truth.camera and r.truth.joints_m[0, 2] > 0] for name in sets]
    wrist = quantile([np.array([abs(r.log_depth_error()) / r.posterior.wrist_reach for r in each]) for each in placed])
    fitted = replace(
        fitted,
        fitted_on=", ".join(f"{name} ({len(each)} photos)" for name, each in sets.items())
        + ", clean and occluded" * occluded,
        wrist=rounded(wrist, Calibration.wrist),
        usual_mm=rounded(quantile([np.array([r.hand.epistemic_mm for r in each]) for each in groups.values()], RARE)),
        forearm=_forearm_factor([read for reads in clean.values() for read in reads]),
        usual_joint_misfit=_usual_joint_misfit(estimator, sets),
    )
    fitted = _for_views(with_factors(fitted, "photo", groups), clean)
    return _for_keypoints(fitted, estimator, sets)


def _touch_odds(reads: Sequence[Read]) -> float:
    """The odds above which few near misses are closed."""
    odds, gaps_mm = np.array([(read.posterior.touching, read.true_gaps_mm()) for read in reads]).swapaxes(0, 1)
    misses = odds[np.isfinite(odds) & ~(gaps_mm <= NEAR_MISS_MM)]
    enough = len(misses) >= 1 / MAX_CLOSED
    return round(float(np.quantile(misses, 1 - MAX_CLOSED)), 3) if enough else Calibration.touch_odds


def _forearm_factor(reads: Sequence[Read]) -> float:
    """From the hands whose forearm is both labelled and seen."""
    ratios = [
        np.abs(wrist_angles(truth.forearm) - wrist_angles(posterior.forearm)) / (TWO_SIDED * posterior.forearm_sigma)
        for posterior, hand, truth in reads
        if hand.wrist_deg and truth.forearm is not None
    ]
    return rounded(quantile([np.array(ratios)])) if len(ratios) >= MIN_SPLIT else Calibration.forearm


def _mapped_m(posterior: Posterior, truth: Sample) -> np.ndarray:
    mapping = joint_map(posterior.rig.name, truth.convention) if truth.convention else np.eye(21)
    return np.asarray(mapping @ posterior.joints_m)


def _aligned_error_mm(posterior: Posterior, truth: Sample) -> float:
    return float(aligned_errors_mm(_mapped_m(posterior, truth), truth.joints_m).mean())


def _usual_joint_misfit(estimator: HandEstimator, sets: Sets) -> float:
    """Of the set whose skeleton is least like ours, read as MANO's, as `from_joints` does, if it names no other."""
    rig, rare = estimator.rig, []
    for samples in sets.values():
        chosen = samples[:: max(len(samples) // 50, 1)]
        mapping = joint_map(rig.name, chosen[0].convention or "mano")
        rare += [misfit(s.joints_m, fit_joints(rig, s.joints_m, s.side, mapping)[2]) for s in chosen]
    return rounded(max(MARGIN * max(rare), Calibration.usual_joint_misfit))


def _for_views(calibration: Calibration, clean: Mapping[str, Sequence[Read]]) -> Calibration:
    """The limits of agreement, the views' noise, and the factors. Only exact labels say where the cameras stood."""
    pairs = [pair for reads in clean.values() for pair in view_sets(reads, 2, DRAWS)]
    if len(pairs) < MIN_INSTANTS * DRAWS:
        return calibration
    exact = [pair for reads in clean.values() for pair in view_sets([r for r in reads if r.truth.is_placed], 2)]
    fours = [four for reads in clean.values() for four in view_sets(reads, 4, DRAWS // 2)]
    scores = [np.array([chi2(one.posterior, other.posterior)[0] for one, other in each]) for each in (pairs, exact)]
    most, usual = (rounded(quantile(scores, level)) for level in (FUSED, CLOSE))
    calibration, exact = replace(calibration, most_chi2=most, usual_chi2=usual), exact * (len(exact) >= MIN_PAIRS)
    if exact:
        turns_deg = np.array([turn_miss_deg(x[0].posterior, x[1].posterior, true_transforms(x)[1]) for x in exact])
        gaps = np.array([ray_gap([read.posterior for read in pair], true_transforms(pair)) for pair in exact])
        calibration = replace(
            calibration,
            most_gap=rounded(MARGIN * quantile([gaps], FUSED), Calibration.most_gap),
            usual_turn_deg=rounded(quantile([turns_deg], TURNED)),
            noise=ViewNoise(tilt_rad=rounded(np.radians(np.median(turns_deg)) / 2**0.5)),
        )
    calibration = replace(calibration, noise=_view_noise(calibration, pairs, exact))
    kinds = {"two views": (pairs, False), "four views": (fours, False), "two calibrated views": (exact, True)}
    fused = {name: [_fused(each, with_rig, calibration) for each in sets] for name, (sets, with_rig) in kinds.items()}
    depths = [
        abs(np.log(p.joints_m[0, 2] / truth.joints_m[0, 2])) / p.wrist_reach
        for p, truth in fused["two calibrated views"]
    ]
    calibration = replace(calibration, triangulated_wrist=rounded(quantile([np.array(depths)])))
    groups = {
        ("instants", name): [Read.of(*x, calibration) for x in each if x[0].source == "views"]
        for name, each in fused.items()
    }
    return with_factors(calibration, "views", groups) if any(groups.values()) else calibration


def _fused(reads: Sequence[Read], with_rig: bool, calibration: Calibration) -> tuple[Posterior, Sample]:
    transforms = true_transforms(reads) if with_rig else None
    return fuse([read.posterior for read in reads], transforms, calibration), reads[0].truth


def _view_noise(
    calibration: Calibration, pairs: Sequence[Sequence[Read]], exact: Sequence[Sequence[Read]]
) -> ViewNoise:
    """That with the least aligned error. With a rig, a quarter of the unaligned one is added.

    The tilt stays as it was measured: cameras that stand far apart would not punish a search for trusting it too much.
    """
    start = {name: value for name, value in vars(calibration.noise).items() if name != "tilt_rad"}

    def noise(logs: np.ndarray) -> ViewNoise:
        return replace(calibration.noise, **dict(zip(start, map(rounded, np.exp(logs)), strict=True)))

    def error_mm(logs: np.ndarray) -> float:
        trial, total = replace(calibration, noise=noise(logs)), 0.0
        for with_rig, sets in ((False, pairs), (True, exact)):
            for posterior, truth in (_fused(each, with_rig, trial) for each in sets[:: len(sets) // NOISE_SETS + 1]):
                unaligned_mm = 1000 * np.linalg.norm(_mapped_m(posterior, truth) - truth.joints_m, axis=-1).mean()
                total += _aligned_error_mm(posterior, truth) + with_rig * unaligned_mm / 4
        return total

    simplex = np.log(list(start.values())) + 0.5 * np.eye(len(start) + 1, len(start), -1)
    options = {"maxfev": NOISE_TRIALS, "initial_simplex": simplex}
    return noise(minimize(error_mm, simplex[0], method="Nelder-Mead", options=options).x)


def _for_keypoints(calibration: Calibration, estimator: HandEstimator, sets: Sets) -> Calibration:
    """On true keypoints with noise, on the landmark network's, and on both with gaps."""
    random, lenient = np.random.default_rng(0), replace(calibration, usual_keypoint_misfit=1e5)
    groups: dict[tuple[str, str], list[Read]] = {}
    misfits = []
    for name, sample in track(
        [(name, s) for name, each in sets.items() for s in each if s.keypoints_px is not None], "Fitting keypoints"
    ):
        image, crop = sample.load(), Crop.around(points_px := sample.landmarks_px, sample.side == "left")
        if random.random() < DETECTED:
            points_px = estimator.detector.look(image, crop).keypoints_px
        else:
            points_px = points_px + random.normal(0, random.uniform(0, MAX_NOISE) * crop.size_px, (21, 2))
        if random.random() < GAPPED:
            points_px = np.where(random.random((21, 1)) < random.uniform(0, MAX_MISSING), np.nan, points_px)
        camera = sample.camera and sample.camera_of(image)
        posterior = posterior_from_keypoints(estimator.rig, lenient, points_px, sample.side, camera, image.shape[1::-1])
        groups.setdefault((name, "keypoints"), []).append(read := Read.of(posterior, sample, lenient))
        misfits.append(misfit(points_px, read.hand.keypoints_px))
    if not groups:
        return calibration
    usual = (
        rounded(quantile([np.array(misfits)], RARE)) if len(misfits) >= MIN_SPLIT else Calibration.usual_keypoint_misfit
    )
    return with_factors(replace(calibration, usual_keypoint_misfit=usual), "keypoints", groups)
