"""One HTML file that needs no other: tables, charts, and the worst cases."""

from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import jinja2
import numpy as np

from handkb.estimate.estimator import HandEstimator
from handkb.export.overlay import overlay
from handkb.train.data.occlusion import Occlusion
from handkb.train.evaluation.samples import Sample
from occluded import plots
from occluded.figures import Figures
from occluded.trials import Trials, read_picture

Table = list[list[str]]
WORST, PICTURE_PX = 8, 256


class Case(NamedTuple):
    caption: str
    jpeg: bytes


def worst_cases(
    trials: Trials,
    photos: str,
    samples: Sequence[Sample],
    contender: str,
    estimator: HandEstimator,
    seed: int,
    hinted: bool,
) -> Iterator[Case]:
    """The largest errors, each of another photo, read again to be drawn."""
    worst: dict[int, tuple[float, str]] = {}
    for cell, rows in trials.items():
        for number, row in enumerate(rows if cell[:2] == (contender, photos) else ()):
            if row.errors_mm is not None:
                worst[number] = max(worst.get(number, (0, "")), (float(row.errors_mm.mean()), cell.condition))
    for number in sorted(worst, key=worst.__getitem__, reverse=True)[:WORST]:
        (error_mm, condition), sample = worst[number], samples[number]
        picture = sample.under(Occlusion.parse(condition, seed) if "-" in condition else None)
        if hand := read_picture(estimator, picture, sample, hinted):
            both = np.hstack([picture.pixels, np.asarray(overlay(picture.pixels, [hand]))])
            height = max(round(2 * PICTURE_PX * len(both) / both.shape[1]), 1)
            small = cv2.resize(both, (2 * PICTURE_PX, height), interpolation=cv2.INTER_AREA)
            figures = f"error {error_mm:.0f} mm, radius {hand.joint_radius_mm.mean():.0f} mm"
            caption = f"{sample.name}, {condition}: {figures}. {hand.verdict.capitalize()}: {hand.reason}."
            yield Case(caption, cv2.imencode(".jpg", small[..., ::-1])[1].tobytes())


def page(results: Figures, galleries: Mapping[str, Sequence[Case]]) -> str:
    template = jinja2.Template(Path(__file__).with_suffix(".html").read_text("utf-8"), autoescape=True)
    tables = {"set_table": set_table, "condition_table": condition_table}
    return template.render(tables, results=results, galleries=galleries, plots=plots, b64encode=b64encode)


_CONDITION_COLUMNS = {
    "Found": "{found}/{pictures}",
    "E_J, mm": "{E_J_mm:.1f}",
    "× MediaPipe": "{ratio:.2f}",
    "E_V, mm": "{E_V_mm:.1f}",
    "KC": "{KC:.1g}",
    "Inside radius": "{coverage:.1%}",
    "AUROC": "{auroc_occlusion:.2f}",
    "AUPR": "{aupr_occlusion:.2f}",
    "Covered tip, others": "{growth:.2f}×, {growth_of_others:.2f}×",
}
_COVERAGE = "{0[coverage]:.1%} ({0[coverage_interval][0]:.0%} to {0[coverage_interval][1]:.0%})"
_SET_ROWS = {
    "Inside radius, clean: in blocks": _COVERAGE.replace("{0", "{clean"),
    "Inside radius, clean: from the other sets": "{clean[coverage_across]:.1%}",
    "Inside radius, clean: as shipped": "{clean[coverage_shipped]:.1%}",
    "Inside radius, occluded: in blocks": _COVERAGE.replace("{0", "{occluded"),
    "Inside radius, occluded: from the other sets": "{occluded[coverage_across]:.1%}",
    "Inside radius, occluded: as shipped": "{occluded[coverage_shipped]:.1%}",
    **{
        f"Rank correlation, {part} (a fixed radius)": f"{{{part}[rank]:.2f}} ({{{part}[rank_fixed]:.2f}})"
        for part in ("clean", "occluded", "mixed")
    },
    "Less error without the least sure fifth": "{mixed[error_drop]:.1%}",
    "AUROC, AUPR": "{occluded[auroc_occlusion]:.2f}, {occluded[aupr_occlusion]:.2f}",
    "AUROC, AUPR by the members' disagreement": "{occluded[auroc]:.2f}, {occluded[aupr]:.2f}",
    "The same where a joint is hidden": "{occluded[auroc_hit]:.2f}, {occluded[aupr_hit]:.2f}",
    "AUROC, AUPR by the chance of a hidden joint": "{occluded[auroc_probe]:.2f}, {occluded[aupr_probe]:.2f}",
    **{
        f"E_J of {verdict} hands, mm (count)": f"{{verdicts[{verdict}][E_J_mm]:.1f}} ({{verdicts[{verdict}][hands]}})"
        for verdict in ("reliable", "uncertain", "unlike the training data")
    },
}


def condition_table(rows: Sequence[Figures]) -> Table:
    body = [[row["condition"], row["contender"], *(_cell(t, row) for t in _CONDITION_COLUMNS.values())] for row in rows]
    return [["Occlusion", "Contender", *_CONDITION_COLUMNS], *body]


def set_table(columns: Sequence[Figures]) -> Table:
    body = [[title, *(_cell(template, column) for column in columns)] for title, template in _SET_ROWS.items()]
    return [["Uncertainty", *(column["contender"] for column in columns)], *body]


def markdown(table: Table) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (table[0], ["---"] * len(table[0]), *table[1:]))


def _cell(template: str, figures: Figures) -> str:
    try:
        return template.format(**figures)
    except (KeyError, TypeError):  # Not measured.
        return "-"
