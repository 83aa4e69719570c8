"""A checkpoint's calibration. Photos, fused views and keypoints each get their factors by one conformal step."""

import logging
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from handkb.estimate.estimator import HandEstimator
from handkb.estimate.finish import LEVEL, radius
from handkb.estimate.from_points import fit_joints, posterior_from_keypoints
from handkb.estimate.fusion import chi2, fuse, ray_gap, turn_miss_deg
from handkb.estimate.misfit import misfit
from handkb.estimate.posterior import Posterior
from handkb.estimate.solve import refined
from handkb.hand.conventions import joint_map
from handkb.imaging.crop import Crop
from handkb.runtime.calibration import Calibration, Factors, Source, ViewNoise
from handkb.support.progress import track
from handkb.support.threads import one_blas_thread
from handkb.train.evaluation.conformal import FOLDS, blocks_of, quantile, reliable_radius_mm
from handkb.train.evaluation.metrics import aligned_errors_mm
from handkb.train.evaluation.reads import (
    Read,
    flexion_errors_deg,
    read_clean,
    read_occluded,
    true_transforms,
    view_sets,
)
from handkb.train.evaluation.samples import Sample

Sets = Mapping[str, Sequence[Sample]]
Groups = Mapping[tuple[str, str], Sequence[Read]]
"""By set, and by what was done to its photos."""
SEED = 1000
"""Of the occluders. The benchmarks' is 0."""
RARE, MARGIN = 0.99, 1.5
"""What counts as rare, and how far beyond that an input is refused."""
FUSED, CLOSE = 0.99, 0.72
"""The shares of true pairs of views that are fused, and that agree closely enough to be "reliable"."""
SHAPING_BLOCKS, MIN_SPLIT = (1, 3), 50
"""These fifths of each set give the floors, and the others the factors. With fewer hands there are no floors."""
FLOORS_MM, FLOORS_DEG, EVEN_COVERAGE = range(7), range(0, 14, 2), 30.0
"""Those that are tried, and the loss for a group's squared miss of `LEVEL`."""
NEAR_MISS_MM, MAX_CLOSED = 12.0, 0.02
"""Of the tips that are asked about and whose true gap is over the first, at most this share may be closed."""
SHARES = (0.15, 0.2, 0.3, 0.4, 0.55, 0.75, 1.0)
"""Those that are tried for refinement."""
MIN_PAIRS, NOISE_SETS, NOISE_TRIALS = 20, 120, 40
DETECTED, GAPPED, MAX_NOISE, MAX_MISSING = 0.5, 0.2, 0.015, 0.4
"""How often keypoints are the landmark network's and not the true ones, and how often some are left out. The
greatest noise, as a share of the hand's crop, and the greatest share of missing points."""
_RAW = Factors(reliable_mm=1e5)
"""Under it a hand has its bare bounds, and is "reliable" unless something other than a radius speaks against it."""
_log = logging.getLogger(__name__)


@one_blas_thread()
def calibrate(estimator: HandEstimator, sets: Sets, instants: Sets, occluded: bool) -> Calibration:
    """With `occluded`, occluded copies weigh as much as the photos. `instants` are further sets, for views alone."""
    raw = copy(estimator)
    raw.calibration, raw.refine = Calibration(wrist=1.0), False
    unrefined = [list(read_clean(raw, samples)) for samples in sets.values()]
    if estimator.refine:
        raw.calibration = _for_refinement(raw.calibration, unrefined, estimator.manifest.errors is not None)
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
        wrist=_rounded(wrist, Calibration.wrist),
        usual_mm=_rounded(quantile([np.array([r.hand.epistemic_mm for r in each]) for each in groups.values()], RARE)),
        usual_joint_misfit=_usual_joint_misfit(estimator, sets),
    )
    fitted = _for_views(_with_factors(fitted, "photo", groups), clean)
    return _for_keypoints(fitted, estimator, sets)


def _rounded(value: float, otherwise: float = 1.0) -> float:
    return max(round(float(value), 4), 1e-3) if np.isfinite(value) else otherwise


def _with_factors(calibration: Calibration, source: Source, groups: Groups) -> Calibration:
    """The one conformal step. It reports each fifth's coverage under a factor from the other fifths."""

    def under(factors: Factors, groups: Groups) -> Groups:
        trial = replace(calibration, factors={source: factors})
        return {key: [Read.of(r.posterior, r.truth, trial) for r in reads] for key, reads in groups.items() if reads}

    factors, rest, groups = _RAW, groups, under(_RAW, groups)
    shaping, others = (_of_blocks(groups, is_shaping) for is_shaping in (True, False))
    if shaping and _independent(groups) >= MIN_SPLIT:
        factors, rest = _with_floors(list(shaping.values())), others
    ratios = {key: _ratios(reads) for key, reads in under(factors, rest).items()}
    for name in ("joint", "depth", "keypoint", "angle", "pinch"):
        factor = quantile([each[name] for each in ratios.values()], LEVEL, _independent(rest))
        factors = replace(factors, **{name: _rounded(factor)})  # type: ignore[arg-type]
    for key, own in ratios.items():
        shares = [
            f"{name} {_held_out_coverage(own[name], [x[name] for x in ratios.values()]):.1%}"
            for name in ("joint", "angle")
        ]
        _log.info(f"coverage from {source} in held-out blocks of {', '.join(key)}: {', '.join(shares)}")
    candidates: dict[str, list[tuple[float, float]]] = {name: [] for name, _ in groups}
    for (name, _), reads in under(factors, groups).items():
        candidates[name] += [
            (r.hand.joint_radius_mm.mean(), r.errors_mm().mean()) for r in reads if r.hand.verdict == "reliable"
        ]
    promised = [reliable_radius_mm(*np.reshape(pairs, (-1, 2)).T) or 0.0 for pairs in candidates.values()]
    return replace(
        calibration, factors=calibration.factors | {source: replace(factors, reliable_mm=min(promised) or None)}
    )


def _independent(groups: Groups) -> int:
    """All photos of one instant count as one, and so do all copies of one photo."""
    return len(
        {
            (name, r.truth.name if r.truth.instant is None else r.truth.instant)
            for (name, _), reads in groups.items()
            for r in reads
        }
    )


def _of_blocks(groups: Groups, shaping: bool) -> Groups:
    chosen = {key: [r for r in reads if (r.truth.block in SHAPING_BLOCKS) == shaping] for key, reads in groups.items()}
    return {key: reads for key, reads in chosen.items() if reads}


def _held_out_coverage(own: np.ndarray, sets: Sequence[np.ndarray]) -> float:
    bounds = np.array([quantile([each[blocks_of(len(each)) != n] for each in sets]) for n in range(FOLDS)])
    return float(np.mean(own <= bounds[blocks_of(len(own)), None]))


def _reaches_deg(reads: Sequence[Read]) -> np.ndarray:
    """Of the flexions' intervals, before a limit cuts them."""
    return np.array([np.hypot(r.hand.epistemic.angle_deg, r.hand.aleatoric.angle_deg)[:, 0] for r in reads])


def _ratios(reads: Sequence[Read]) -> dict[str, np.ndarray]:
    """Each kind of error over its bound, with a row for each hand. It is NaN where the truth is not known."""
    gaps_mm, _, high_mm = np.array([list(r.hand.pinch_mm.values()) for r in reads]).transpose(2, 0, 1)
    return {
        "joint": np.array([r.errors_mm() / r.hand.joint_radius_mm for r in reads]),
        "depth": np.abs([r.misses_mm()[:, 2] / r.hand.depth_radius_mm for r in reads]),
        "keypoint": np.array([r.errors_px() / r.hand.keypoint_radius_px for r in reads]),
        "angle": np.abs(flexion_errors_deg(reads)) / _reaches_deg(reads),
        "pinch": np.abs([r.true_gaps_mm() for r in reads] - gaps_mm) / (high_mm - gaps_mm),
    }


def _with_floors(groups: Sequence[Sequence[Read]]) -> Factors:
    covariances = [np.array([read.hand.joint_covariance_mm2 for read in reads]) for reads in groups]
    sigmas_deg = [np.degrees([read.posterior.angle_sigmas[:, 0] for read in reads]) for reads in groups]
    errors_mm = [np.array([read.errors_mm() for read in reads]) for reads in groups]
    errors_deg = [np.abs(flexion_errors_deg(reads)) for reads in groups]
    floor_mm = min(FLOORS_MM, key=lambda x: _loss(errors_mm, [radius(each + x**2 * np.eye(3)) for each in covariances]))
    floor_deg = min(FLOORS_DEG, key=lambda x: _loss(errors_deg, [np.hypot(each, x) for each in sigmas_deg]))
    return replace(_RAW, floor_mm=floor_mm, floor_deg=floor_deg)


def _loss(errors: Sequence[np.ndarray], spreads: Sequence[np.ndarray]) -> float:
    """Under the factor that covers nine in ten of all groups: the pinball loss, and how unlike their coverages are."""
    factor, total = quantile(list(map(np.divide, errors, spreads))), 0.0
    for own, spread in zip(errors, spreads, strict=True):
        excess = own - factor * spread
        total += np.maximum(LEVEL * excess, (LEVEL - 1) * excess).mean() / (own.mean() + 1e-9)
        total += EVEN_COVERAGE * (np.mean(excess <= 0) - LEVEL) ** 2
    return total


def _for_refinement(calibration: Calibration, sets: Sequence[Sequence[Read]], has_touches: bool) -> Calibration:
    """The share that leaves the least error, and the odds above which few near misses are closed."""

    def error_mm(share: float) -> float:
        opened = (
            [(refined(replace(p, touching=np.zeros(4)), share), truth) for p, _, truth in reads] for reads in sets
        )
        return sum(float(np.mean([_aligned_error_mm(*pair) for pair in pairs])) for pairs in opened)

    reads = [read for each in sets for read in each]
    odds, gaps_mm = np.array([(read.posterior.touching, read.true_gaps_mm()) for read in reads]).swapaxes(0, 1)
    misses = odds[np.isfinite(odds) & ~(gaps_mm <= NEAR_MISS_MM)]
    if has_touches and len(misses) >= 1 / MAX_CLOSED:
        calibration = replace(calibration, touch_odds=round(float(np.quantile(misses, 1 - MAX_CLOSED)), 3))
    return replace(calibration, refinement=min(SHARES, key=error_mm)) if len(reads) >= MIN_SPLIT else calibration


def _mapped_m(posterior: Posterior, truth: Sample) -> np.ndarray:
    mapping = joint_map(posterior.rig.name, truth.convention) if truth.convention else np.eye(21)
    return np.asarray(mapping @ posterior.joints_m)


def _aligned_error_mm(posterior: Posterior, truth: Sample) -> float:
    return float(aligned_errors_mm(_mapped_m(posterior, truth), truth.joints_m).mean())


def _usual_joint_misfit(estimator: HandEstimator, sets: Sets) -> float:
    """Of the set whose skeleton is least like ours, read as MANO's, as `from_joints` reads joints by default."""
    rig, rare = estimator.rig, []
    for samples in sets.values():
        chosen = samples[:: max(len(samples) // 50, 1)]
        rare += [
            misfit(s.joints_m, fit_joints(rig, s.joints_m, s.side, joint_map(rig.name, "mano"))[2]) for s in chosen
        ]
    return _rounded(max(MARGIN * max(rare), Calibration.usual_joint_misfit))


def _for_views(calibration: Calibration, clean: Mapping[str, Sequence[Read]]) -> Calibration:
    """The limits of agreement, the views' noise, and the factors. Only exact labels say where the cameras stood."""
    pairs = [pair for reads in clean.values() for pair in view_sets(reads, 2, 4)]
    if len(pairs) < MIN_PAIRS:
        return calibration
    exact = [pair for reads in clean.values() for pair in view_sets([r for r in reads if r.truth.is_placed], 2)]
    fours = [four for reads in clean.values() for four in view_sets(reads, 4, 2)]
    scores = [np.array([chi2(one.posterior, other.posterior)[0] for one, other in each]) for each in (pairs, exact)]
    most, usual = (_rounded(quantile(scores, level)) for level in (FUSED, CLOSE))
    calibration = replace(calibration, most_chi2=most, usual_chi2=usual)

    def fused(reads: Sequence[Read], with_rig: bool, trial: Calibration) -> Read:
        posterior = fuse([read.posterior for read in reads], true_transforms(reads) if with_rig else None, trial)
        return Read(posterior, None, reads[0].truth)  # type: ignore[arg-type]

    def error_mm(logs: np.ndarray) -> float:
        """The aligned error. With a rig, a quarter of the unaligned one is added."""
        trial, total = replace(calibration, noise=ViewNoise(*np.exp(logs))), 0.0
        for with_rig, sets in ((False, pairs), (True, exact)):
            for posterior, _, truth in (fused(each, with_rig, trial) for each in sets[:: len(sets) // NOISE_SETS + 1]):
                unaligned_mm = 1000 * np.linalg.norm(_mapped_m(posterior, truth) - truth.joints_m, axis=-1).mean()
                total += _aligned_error_mm(posterior, truth) + with_rig * unaligned_mm / 4
        return total

    simplex = np.log(list(vars(ViewNoise()).values())) + 0.5 * np.eye(7, 6, -1)
    best = minimize(
        error_mm, simplex[0], method="Nelder-Mead", options={"maxfev": NOISE_TRIALS, "initial_simplex": simplex}
    )
    calibration = replace(calibration, noise=ViewNoise(*map(_rounded, np.exp(best.x))))
    kinds = {"two views": (pairs, False), "four views": (fours, False), "two calibrated views": (exact, True)}
    groups = {
        ("instants", name): [fused(each, with_rig, calibration) for each in sets]
        for name, (sets, with_rig) in kinds.items()
    }
    if len(exact) >= MIN_PAIRS:
        seen = [([read.posterior for read in pair], true_transforms(pair)) for pair in exact]
        turns_deg = np.array([turn_miss_deg(views[0], views[1], transforms[1]) for views, transforms in seen])
        depths = [
            abs(np.log(p.joints_m[0, 2] / truth.joints_m[0, 2])) / p.wrist_reach
            for p, _, truth in groups["instants", "two calibrated views"]
        ]
        calibration = replace(
            calibration,
            most_gap=_rounded(MARGIN * quantile([np.array([ray_gap(*each) for each in seen])], FUSED)),
            usual_turn_deg=_rounded(quantile([turns_deg], LEVEL)),
            triangulated_wrist=_rounded(quantile([np.array(depths)])),
        )
    return _with_factors(
        calibration,
        "views",
        {key: [r for r in reads if r.posterior.source == "views"] for key, reads in groups.items()},
    )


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
        _rounded(quantile([np.array(misfits)], RARE))
        if len(misfits) >= MIN_SPLIT
        else Calibration.usual_keypoint_misfit
    )
    return _with_factors(replace(calibration, usual_keypoint_misfit=usual), "keypoints", groups)
