"""The one conformal step: floors, factors and the promise of "reliable", for hands from any source."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from handkb.estimate.finish import LEVEL, PROMISED_RISK, radius
from handkb.runtime.calibration import Calibration, Factors, Source
from handkb.train.evaluation.conformal import FOLDS, blocks_of, quantile, reliable_radius_mm
from handkb.train.evaluation.reads import (
    Read,
    flexion_errors_deg,
)

Groups = Mapping[tuple[str, str], Sequence[Read]]
"""By set, and by what was done to its photos."""
SHAPING_BLOCKS, MIN_SPLIT = (1, 3), 50
"""These fifths of each set give the floors, and the others the factors. With fewer hands there are no floors."""
FLOORS_MM, FLOORS_DEG, GROWTHS, EVEN_COVERAGE = range(7), range(0, 14, 2), (1.0, 1.15, 1.3), 100.0
"""Those that are tried, and the loss for a group's squared miss of `LEVEL`."""
_RAW = Factors(reliable_mm=1e5)
"""Under it a hand has its bare bounds, and is "reliable" unless something other than a radius speaks against it."""
_log = logging.getLogger(__name__)


def rounded(value: float, otherwise: float = 1.0) -> float:
    return max(round(float(value), 4), 1e-3) if np.isfinite(value) else otherwise


def with_factors(calibration: Calibration, source: Source, groups: Groups) -> Calibration:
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
        factors = replace(factors, **{name: rounded(factor)})
    for key, own in ratios.items():
        shares = [
            f"{name} {_held_out_coverage(own[name], [x[name] for x in ratios.values()]):.1%}"
            for name in ("joint", "angle")
        ]
        _log.info(f"coverage from {source} in held-out blocks of {', '.join(key)}: {', '.join(shares)}")
    kept = {key: [r for r in reads if r.hand.verdict == "reliable"] for key, reads in under(factors, groups).items()}
    promised_mm = min(_promised_mm({key: kept[key] for key in kept if key[0] == name}) for name, _ in kept)
    return replace(
        calibration, factors=calibration.factors | {source: replace(factors, reliable_mm=promised_mm or None)}
    )


def _promised_mm(groups: Groups) -> float:
    """For one set's candidates. Too few hands cannot show a small risk, however many copies of them there are."""
    if (_independent(groups) + 2) * PROMISED_RISK < 1:
        return 0.0
    means_mm = [(r.hand.joint_radius_mm.mean(), r.errors_mm().mean()) for reads in groups.values() for r in reads]
    return reliable_radius_mm(*np.transpose(means_mm)) or 0.0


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
    occlusions = [np.array([[read.hand.occlusion] for read in reads]) for reads in groups]

    def joints_loss(shape: tuple[float, float]) -> float:
        radii_mm = (radius(each + shape[0] ** 2 * np.eye(3)) for each in covariances)
        return _loss(
            errors_mm, [each * shape[1] ** occlusion for each, occlusion in zip(radii_mm, occlusions, strict=True)]
        )

    floor_mm, growth = min(product(FLOORS_MM, GROWTHS), key=joints_loss)
    floor_deg = min(FLOORS_DEG, key=lambda x: _loss(errors_deg, [np.hypot(each, x) for each in sigmas_deg]))
    return replace(_RAW, floor_mm=floor_mm, floor_deg=floor_deg, growth=growth)


def _loss(errors: Sequence[np.ndarray], spreads: Sequence[np.ndarray]) -> float:
    """Under the factor that covers nine in ten of all groups: the pinball loss, and how unlike their coverages are."""
    factor, total = quantile(list(map(np.divide, errors, spreads))), 0.0
    for own, spread in zip(errors, spreads, strict=True):
        excess = own - factor * spread
        total += np.maximum(LEVEL * excess, (LEVEL - 1) * excess).mean() / (own.mean() + 1e-9)
        total += EVEN_COVERAGE * (np.mean(excess <= 0) - LEVEL) ** 2
    return total
