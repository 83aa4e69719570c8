"""Radii for each trial from calibrations that did not see its photo."""

from typing import NamedTuple

import numpy as np

from handkb.evaluation.conformal import Evidence, Joints, fit_rule, held_out_radii_mm, rules_without_each_block
from handkb.evaluation.occlusion.trials import CLEAN, MEDIAPIPE, Cell, Trial, Trials


class Radii(NamedTuple):
    """A row for each trial of a cell. Those of lost hands are NaN, as are all where no fit was possible."""

    errors_mm: Joints
    shipped_mm: Joints
    """The checkpoint's own, which may have been fitted to these very photos."""
    in_blocks_mm: Joints
    """Fitted to the other four fifths of every set, clean and occluded."""
    across_mm: Joints
    """Fitted to the other sets alone."""


def held_out_radii(trials: Trials) -> dict[Cell, Radii]:
    evidence = {cell: _evidence(rows) for cell, rows in trials.items() if cell.contender != MEDIAPIPE}
    radii = {}
    for contender in dict.fromkeys(cell.contender for cell in evidence):
        cells = [cell for cell in evidence if cell.contender == contender]
        groups: dict[tuple[str, bool], list[Evidence]] = {}
        for cell in cells:
            found = evidence[cell].where(np.isfinite(evidence[cell].errors_mm[:, 0]))
            groups.setdefault((cell.photos, cell.condition == CLEAN), []).append(found)
        pooled = {key: Evidence(*map(np.concatenate, zip(*parts, strict=True))) for key, parts in groups.items()}
        learnt = any(row.doubts.learnt for cell in cells for row in trials[cell] if row.doubts)
        rules = rules_without_each_block(list(pooled.values()), learnt)
        for photos in dict.fromkeys(cell.photos for cell in cells):
            others = [group for (name, _), group in pooled.items() if name != photos and len(group.blocks)]
            across = fit_rule(others, learnt) if others else None
            for cell in (cell for cell in cells if cell.photos == photos):
                own, unknown = evidence[cell], np.full_like(evidence[cell].errors_mm, np.nan)
                radii[cell] = Radii(
                    own.errors_mm,
                    np.array([row.doubts.radii_mm if row.doubts else unknown[0] for row in trials[cell]]),
                    held_out_radii_mm(own, rules) if rules else unknown,
                    across.radii_mm(own) if across else unknown,
                )
    return radii


def _evidence(rows: list[Trial]) -> Evidence:
    lost = np.full((3, 21), np.nan)
    parts = [(r.errors_mm, r.doubts.epistemic_mm, r.doubts.aleatoric_mm) if r.doubts else lost for r in rows]
    columns = np.array(parts).swapaxes(0, 1)
    hardness_mm = np.array([[row.doubts.hardness_mm if row.doubts else np.nan] for row in rows])
    occlusion = np.array([[row.doubts.occlusion if row.doubts else np.nan] for row in rows])
    return Evidence(columns[0], columns[1], columns[2], hardness_mm, np.array([row.block for row in rows]), occlusion)
