"""Fitting a checkpoint's calibration by split conformal prediction, and checking it on photos left out of it."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from handkb.estimate.error_bars import ANGLE_FLOOR_DEG
from handkb.estimate.estimator import HandEstimator
from handkb.estimate.placement import relative_radius
from handkb.estimate.spreads import Learnt
from handkb.runtime.manifest import Calibration
from handkb.train.evaluation import conformal
from handkb.train.evaluation.conformal import FOLDS, LEVEL, Evidence, Rule, blocks_of, quantile
from handkb.train.evaluation.metrics import bends_deg
from handkb.train.evaluation.reads import Read, read_clean, read_occluded
from handkb.train.evaluation.truth import TruthSet

__all__ = ["FOLDS", "LEVEL", "Coverage", "Ratios", "calibrate", "held_out_coverage", "quantile"]
Ratios = dict[str, np.ndarray]
"""For each set, every photo's errors divided by their predicted spreads."""
Groups = Mapping[tuple[str, str], Sequence[Read]]
"""By set, and by what was done to its photos: nothing, or `OCCLUDED`."""
OCCLUDED = ", occluded"
SEED = 1000
"""Of the occluders. The benchmarks' is 0."""
USUAL_LEVEL = 0.99
SHAPING_BLOCKS, MIN_SPLIT = (1, 3), 50
"""Two fifths of the photos shape the rule. Fewer photos than this leave its shape as it is."""


@dataclass(frozen=True)
class Coverage:
    """The share of one set's errors inside their bound."""

    factor: str
    truth: str
    in_blocks: float | None
    """Each fifth of the photos, under a factor fitted on the other fifths of all sets."""
    from_other_sets: float | None


def calibrate(
    estimator: HandEstimator, sets: Sequence[TruthSet], occluded: bool = False
) -> tuple[Calibration, list[Coverage]]:
    """With `occluded`, occluded copies weigh as much as the photos. A factor that has no truth stays as it was."""
    raw = copy(estimator)
    raw.calibration = unscaled(estimator.calibration)
    groups = {(str(truth.folder), ""): list(read_clean(raw, truth)) for truth in sets}
    if occluded:
        groups |= {(str(truth.folder), OCCLUDED): list(read_occluded(raw, truth, SEED)) for truth in sets}
    fitted_on = ", ".join(f"{truth.folder.resolve().name} ({len(truth.photos)} photos)" for truth in sets)
    return fit_calibration(estimator.calibration, groups, fitted_on + (", clean and occluded" if occluded else ""))


def unscaled(calibration: Calibration) -> Calibration:
    """Its hands have the bare spreads, and are "reliable" unless something other than a radius speaks against it."""
    model = calibration.error_model
    return Calibration(1.0, 1.0, 1.0, "nothing", kinematic=True, depth=1.0, reliable_mm=1e6, error_model=model)


def fit_calibration(before: Calibration, groups: Groups, fitted_on: str) -> tuple[Calibration, list[Coverage]]:
    """From hands that were read under `unscaled(before)`.

    Some of the photos shape the rule, and the rest, which are used for nothing else, give its factors. "Reliable" must
    keep its promise on each set alone.
    """
    groups = {key: reads for key, reads in groups.items() if reads}
    rule, kept = Rule(1.0, before.disagreement, tuple(before.floors), before.growth), groups
    evidence_of = partial(_evidence, learnt=bool(before.error_model))
    if sum(len(reads) for (_, done), reads in groups.items() if not done) >= MIN_SPLIT:
        shaping, rest = (_of_blocks(groups, is_shaping) for is_shaping in (True, False))
        if shaping and rest:
            rule = conformal.fit_rule(list(map(evidence_of, shaping.values())), bool(before.error_model))
            kept = dict(rest)
    ratios: dict[str, Ratios] = {}
    for key, reads in kept.items():
        for factor, values in _ratios(reads, rule, before.error_model).items():
            ratios.setdefault(factor, {})["".join(key)] = values
    rule = conformal.conformal_rule(rule, list(map(evidence_of, kept.values())))
    for key, reads in kept.items():
        if all(read.hand.camera.source == "given" and read.truth_m[0, 2] > 0 for read in reads):
            ratios.setdefault("wrist", {})["".join(key)] = _wrist_ratios(reads, rule.radii_mm(evidence_of(reads)))
    factors = {factor: max(round(quantile(list(each.values())), 4), 1e-3) for factor, each in ratios.items()}
    candidates: dict[str, list[Read]] = {}
    for (name, _), reads in groups.items():
        candidates.setdefault(name, []).extend(read for read in reads if read.hand.verdict == "reliable")
    each_set = map(evidence_of, candidates.values()) if all(candidates.values()) else ()
    means_mm = [(rule.radii_mm(each).mean(1), each.errors_mm.mean(1)) for each in each_set]
    disagreements = [np.array([read.hand.epistemic_mm for read in reads]) for reads in groups.values()]
    fitted = replace(
        before,
        **factors,  # type: ignore[arg-type]
        fitted_on=fitted_on,
        kinematic=True,
        disagreement=rule.disagreement,
        floors=rule.floors,
        growth=rule.growth,
        usual_mm=round(quantile(disagreements, USUAL_LEVEL), 2) or None,
        reliable_mm=conformal.reliable_on_all_mm(means_mm),
    )
    return fitted, [held_out_coverage(factor, name, values) for factor, values in ratios.items() for name in values]


def held_out_coverage(factor: str, name: str, ratios: Ratios) -> Coverage:
    own, folder = ratios[name], name.removesuffix(OCCLUDED)
    others = [values for other, values in ratios.items() if other.removesuffix(OCCLUDED) != folder]
    in_blocks = None
    if len(own) >= FOLDS:
        bounds = [quantile([values[blocks_of(len(values)) != n] for values in ratios.values()]) for n in range(FOLDS)]
        in_blocks = float(np.mean(own <= np.array(bounds)[blocks_of(len(own)), None]))
    return Coverage(factor, name, in_blocks, float(np.mean(own <= quantile(others))) if others else None)


def _of_blocks(groups: Groups, shaping: bool) -> Groups:
    chosen = {key: [r for r in reads if (r.block in SHAPING_BLOCKS) == shaping] for key, reads in groups.items()}
    return {key: reads for key, reads in chosen.items() if reads}


def _evidence(reads: Sequence[Read], learnt: bool) -> Evidence:
    parts = [[part.joint_mm for part in (read.hand.epistemic, read.hand.aleatoric) if part] for read in reads]
    blocks = np.array([read.block for read in reads])
    epistemic_mm, aleatoric_mm = np.stack(parts, 1)
    hardness_mm = np.array([[1.0 if learnt else read.hand.aleatoric_mm] for read in reads])
    errors_mm, occlusion = np.stack([r.errors_mm() for r in reads]), np.array([[r.hand.occlusion] for r in reads])
    return Evidence(errors_mm, epistemic_mm, aleatoric_mm, hardness_mm, blocks, occlusion)


def _ratios(reads: Sequence[Read], rule: Rule, error_model: str) -> dict[str, np.ndarray]:
    """Each kind of error over its spread, a row for each hand in the order of the blocks."""
    reads = sorted(reads, key=lambda read: read.block)
    hands, evidence = [read.hand for read in reads], _evidence(reads, bool(error_model))

    def part(source: str, name: str) -> np.ndarray:
        return np.array([getattr(getattr(hand, source), name) for hand in hands])

    def mixed(name: str, floor: np.ndarray | float) -> np.ndarray:
        return np.sqrt((rule.disagreement * part("epistemic", name)) ** 2 + part("aleatoric", name) ** 2 + floor**2)

    def outer_flexions(angles: np.ndarray) -> np.ndarray:
        return angles.reshape(-1, 5, 3, 3)[:, :, 1:, 0].reshape(-1, 10)

    missed_deg = np.array([bends_deg(r.truth_m) - bends_deg(r.hand.joints_as(r.convention)) for r in reads])
    reach_deg = outer_flexions(mixed("angle_deg", ANGLE_FLOOR_DEG))
    if error_model:
        skews = np.array([Learnt.of(error_model, hand.error_cues).skews for hand in hands if hand.error_cues])
        reach_deg = reach_deg * (1 + np.sign(missed_deg) * outer_flexions(skews))
    depth_reach_mm = mixed("depth_mm", rule.floors_mm(evidence.hardness_mm) / np.sqrt(3))
    depth_reach_mm *= rule.growth**evidence.occlusion
    ratios = {
        "joint": evidence.errors_mm / rule._replace(factor=1.0).radii_mm(evidence),
        "angle": np.abs(missed_deg) / reach_deg,
        "depth": np.abs([read.misses_mm()[:, 2] for read in reads]) / depth_reach_mm,
    }
    if reads[0].keypoints_px is not None:
        ratios["keypoint"] = np.array([read.errors_px() / read.hand.keypoint_radius_px for read in reads])
    return ratios


def _wrist_ratios(reads: Sequence[Read], radii_mm: np.ndarray) -> np.ndarray:
    pairs = zip(reads, radii_mm, strict=True)
    return np.array([[abs(r.log_depth_error()) / relative_radius(r.hand.joints_m, radii)] for r, radii in pairs])
