"""A measured table as Markdown and JSON."""

from collections.abc import Sequence
from pathlib import Path

from handkb.core.files import write_bytes, write_json
from handkb.evaluation.reproduction.plots import plot
from handkb.evaluation.reproduction.table import Column, Measured, Table

FORMAT = 1


def markdown(table: Table, measured: Sequence[Measured], budget: float = 1.0) -> str:
    """The mean over seeds ± their standard deviation, with the paper's figure in brackets."""
    lines = [["", *[table.x_title] * bool(table.x_title), *(column.title for column in table.columns)]]
    lines.append(["---"] * len(lines[0]))
    for line in measured:
        x = [] if line.row.x is None else [f"{line.row.x:g}"]
        lines.append([line.row.label, *x, *(_cell(line, column) for column in table.columns)])
    seeds = len(measured[0].runs)
    notes = [f"Mean ± standard deviation of {seeds} seeds." if seeds > 1 else "One seed."]
    notes += [f"Trained for {budget:g} times the usual epochs."] * (budget != 1)
    notes += ["The paper's figures are in brackets."] * any(line.row.paper for line in measured)
    notes += ["A dash was not measured."] * any(not len(m.values(c)) for m in measured for c in table.columns)
    body = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    return f"## {table.title}\n\n{body}\n{' '.join([*notes, table.note]).strip()}\n"


def write_report(table: Table, measured: Sequence[Measured], stem: Path, budget: float = 1.0) -> None:
    """Write `stem` with the endings .md, .json and .png."""
    rows = [{"label": m.row.label, "x": m.row.x, "paper": m.row.paper, "runs": m.runs} for m in measured]
    write_json(stem.with_suffix(".json"), {"format": FORMAT, "title": table.title, "budget": budget, "rows": rows})
    write_bytes(stem.with_suffix(".png"), plot(table, measured))
    write_bytes(stem.with_suffix(".md"), f"{markdown(table, measured, budget)}\n![Plot]({stem.name}.png)\n".encode())


def _cell(line: Measured, column: Column) -> str:
    def show(value: float) -> str:
        text = f"{value:{column.style}}"
        return f"{float(text):.0f}" if "e+" in text else text

    values, paper = line.values(column), line.row.paper.get(column.key)
    text = show(values.mean()) if len(values) else "-"
    if len(values) > 1 and values.max() > values.min():
        text += f" ± {show(values.std(ddof=1))}"
    return text if paper is None else f"{text} ({paper:g})"
