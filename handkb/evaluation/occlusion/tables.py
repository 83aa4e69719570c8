"""The figures as rows of text, for the terminal and for the report."""

from collections.abc import Sequence

from handkb.evaluation.occlusion.figures import Figures

Table = list[list[str]]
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
