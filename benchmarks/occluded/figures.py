"""The benchmark's figures. One that cannot be measured, for want of hands or of truth, is None."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from scipy.stats import spearmanr

from handkb.core.measures import aupr, auroc
from handkb.train.evaluation.conformal import LEVEL
from handkb.train.evaluation.metrics import mean_interval
from occluded.trials import CLEAN, MEDIAPIPE, Cell, Radii, Trial, Trials

Figures = dict[str, Any]
KEPT = 0.8
SHARES = np.linspace(0.05, 1, 20).round(2).tolist()


def by_condition(trials: Trials, radii: dict[Cell, Radii]) -> list[Figures]:
    table = []
    for cell, rows in trials.items():
        found = [row for row in rows if row.errors_mm is not None]
        figures = cell._asdict() | {"pictures": len(rows), "found": len(found)}
        figures |= {
            "right_side": _mean(row.right_side for row in found),
            "E_J_mm": _mean(row.errors_mm for row in found),
            "E_V_mm": _mean(row.vertex_error_mm for row in found),
            "KC": _mean(row.kc for row in found),
        }
        if cell in radii:
            clean = cell._replace(condition=CLEAN)
            figures |= _coverages([radii[cell]]) | _beside(rows, trials.get(cell._replace(contender=MEDIAPIPE)))
            figures |= (
                {} if cell == clean else _separation(trials[clean], rows) | _growth(rows, radii[clean], radii[cell])
            )
        table.append(figures)
    return table


def by_set(trials: Trials, radii: dict[Cell, Radii]) -> list[Figures]:
    """All occlusions together. Where clean and occluded are mixed, the clean pictures are repeated to weigh as much."""
    table = []
    for clean in (cell for cell in radii if cell.condition == CLEAN):
        cells = [cell for cell in radii if cell[:2] == clean[:2] and cell != clean]
        occluded, rows = [radii[cell] for cell in cells], [row for cell in cells for row in trials[cell]]
        mixed = _found([radii[clean]] * len(cells) + occluded)
        table.append(
            {"contender": clean.contender, "photos": clean.photos}
            | {"clean": _coverages([radii[clean]]) | _ranks(_found([radii[clean]]))}
            | {"occluded": _coverages(occluded) | _ranks(_found(occluded)) | _separation(trials[clean], rows)}
            | {"mixed": _ranks(mixed) | _curves(mixed), "verdicts": _verdicts(trials[clean] + rows)}
        )
    return table


def _found(parts: Sequence[Radii]) -> Radii:
    whole = Radii(*map(np.concatenate, zip(*parts, strict=True)))
    return Radii(*(column[np.isfinite(whole.errors_mm[:, 0])] for column in whole))


def _coverages(parts: Sequence[Radii]) -> Figures:
    errors_mm, *bounds = _found(parts)
    figures: Figures = {}
    for name, radii_mm in zip(("coverage_shipped", "coverage", "coverage_across"), bounds, strict=True):
        inside = (errors_mm <= radii_mm).mean(1) if len(radii_mm) and np.isfinite(radii_mm).all() else None
        figures |= {name: _mean([inside]), f"{name}_interval": None if inside is None else mean_interval(inside)}
    return figures


def _ranks(radii: Radii) -> Figures:
    """The fixed radius is each joint's own 90 % point on these very hands, which flatters it."""
    if len(radii.errors_mm) < 2 or np.isnan(radii.in_blocks_mm).any():
        return {"rank": None, "rank_fixed": None}
    fixed = np.broadcast_to(np.quantile(radii.errors_mm, LEVEL, axis=0), radii.errors_mm.shape)
    pairs = {"rank": radii.in_blocks_mm, "rank_fixed": fixed}
    return {name: _rank(bound, radii.errors_mm) for name, bound in pairs.items()}


def _rank(bounds: np.ndarray, errors: np.ndarray) -> float | None:
    return float(spearmanr(bounds.ravel(), errors.ravel())[0]) if np.ptp(bounds) and np.ptp(errors) else None


def _curves(radii: Radii) -> Figures:
    """Risk: the error of the surest hands, by mean radius. Calibration: the 90 % point of the errors in each tenth."""
    if len(radii.errors_mm) < 2 or np.isnan(radii.in_blocks_mm).any():
        return {"error_drop": None, "risk": [], "calibration": []}
    errors_mm = radii.errors_mm.mean(1)[radii.in_blocks_mm.mean(1).argsort(kind="stable")]
    risk = {share: float(errors_mm[: max(round(share * len(errors_mm)), 1)].mean()) for share in SHARES}
    tenths = np.array_split(radii.in_blocks_mm.argsort(None), 10)
    calibration = [(radii.in_blocks_mm.flat[t].mean(), np.quantile(radii.errors_mm.flat[t], LEVEL)) for t in tenths]
    return {"error_drop": 1 - risk[KEPT] / risk[1], "risk": list(risk.items()), "calibration": calibration}


def _separation(clean: Sequence[Trial], occluded: Sequence[Trial]) -> Figures:
    """Of occluded from clean by the members' disagreement: for all, and where an occluder lies on a joint.

    The last two pairs are by the probability of a hidden joint and by `Hand.occlusion`, which are not epistemic.
    """
    hit, figures = [row for row in occluded if row.hidden.any()], {}
    for suffix, rows, score in (
        ("", occluded, "disagreement_mm"),
        ("_hit", hit, "disagreement_mm"),
        ("_probe", occluded, "hidden"),
        ("_occlusion", occluded, "occlusion"),
    ):
        familiar, unfamiliar = (
            torch.tensor([getattr(r.uncertainty, score) for r in part if r.uncertainty]) for part in (clean, rows)
        )
        for name, measure in (("auroc", auroc), ("aupr", aupr)):
            figures[name + suffix] = measure(familiar, unfamiliar) if len(familiar) and len(unfamiliar) else None
    return figures


def _growth(rows: Sequence[Trial], clean: Radii, covered: Radii) -> Figures:
    """Medians over hands: a covered fingertip's radius over its own when visible, and the mean of the other tips'."""
    ratios = (covered.in_blocks_mm / clean.in_blocks_mm)[:, 4::4]
    pairs = [
        (tips[row.finger], np.delete(tips, row.finger).mean())
        for row, tips in zip(rows, ratios, strict=True)
        if row.finger is not None and np.isfinite(tips).all()
    ]
    return dict(zip(("growth", "growth_of_others"), np.median(pairs, 0).tolist(), strict=True)) if pairs else {}


def _beside(ours: Sequence[Trial], theirs: Sequence[Trial] | None) -> Figures:
    pairs = zip(ours, theirs or (), strict=False)
    both = [(a.errors_mm, b.errors_mm) for a, b in pairs if a.errors_mm is not None and b.errors_mm is not None]
    return {"both_found": len(both), "ratio": float(np.divide(*np.mean(both, (0, 2)))) if both else None}


def _verdicts(rows: Sequence[Trial]) -> Figures:
    errors: dict[str, list[np.ndarray | None]] = {}
    for row in rows:
        if row.uncertainty:
            errors.setdefault(row.uncertainty.verdict, []).append(row.errors_mm)
    return {verdict: {"hands": len(values), "E_J_mm": _mean(values)} for verdict, values in sorted(errors.items())}


def _mean(values: Iterable[Any]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None
