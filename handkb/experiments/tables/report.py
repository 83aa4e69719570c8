"""A measured table as Markdown, JSON and a picture."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from handkb.experiments.tables.running import Column, Measured, Table
from handkb.support.files import write_bytes, write_json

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


_PAPER: dict[str, Any] = {"marker": "D", "markerfacecolor": "none", "color": "0.35", "label": "paper"}


def plot(table: Table, measured: Sequence[Measured]) -> bytes:
    """A PNG file. Bars span the seeds."""
    columns = table.columns[: table.plotted]
    height = 3.8 if table.x_title else 1.6 + 0.36 * len(measured)
    figure = Figure((4.8 * len(columns), height), layout="constrained")
    figure.suptitle(table.title)
    panels = figure.subplots(1, len(columns), sharey=not table.x_title, squeeze=False)[0]
    for axes, column in zip(panels, columns, strict=True):
        (_curves if table.x_title else _dots)(axes, table, column, measured)
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    handles, labels = panels[0].get_legend_handles_labels()
    if len(labels) > 1:
        figure.legend(handles, labels, loc="outside lower center", ncols=4, frameon=False)
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=110)
    return picture.getvalue()


def _spans(lines: Sequence[Measured], column: Column) -> tuple[np.ndarray, np.ndarray]:
    """Each row's mean, and how far its seeds reach below and above."""
    values = [line.values(column) for line in lines]
    mean, low, high = np.array([(v.mean(), v.min(), v.max()) if len(v) else (np.nan,) * 3 for v in values]).T
    return mean, np.abs([mean - low, high - mean])


def _paper(lines: Sequence[Measured], column: Column) -> np.ndarray:
    figures = np.array([line.row.paper.get(column.key, np.nan) for line in lines])
    return np.where(column.logarithmic & (figures <= 0), np.nan, figures)


def _dots(axes: Axes, table: Table, column: Column, measured: Sequence[Measured]) -> None:
    (mean, reach), paper, rows = _spans(measured, column), _paper(measured, column), range(len(measured))
    axes.errorbar(mean, rows, xerr=reach, fmt="o", capsize=3, label="ours")
    if np.isfinite(paper).any():
        axes.plot(paper, rows, linestyle="none", **_PAPER)
    axes.set(xlabel=column.title, ylim=(len(measured) - 0.5, -0.5))
    axes.set_xscale("log" if column.logarithmic and (mean > 0).any() else "linear")
    axes.set_yticks(rows, [line.row.label for line in measured])


def _curves(axes: Axes, table: Table, column: Column, measured: Sequence[Measured]) -> None:
    for label in dict.fromkeys(line.row.label for line in measured):
        lines = [line for line in measured if line.row.label == label]
        (mean, reach), paper, x = _spans(lines, column), _paper(lines, column), [line.row.x or 0 for line in lines]
        axes.errorbar(x, mean, yerr=reach, fmt="o-", markersize=4, capsize=3, label=label)
        if np.isfinite(paper).any():
            axes.plot(x, paper, linestyle="--", **_PAPER)
    ticks = sorted({line.row.x or 0 for line in measured})
    axes.set(xlabel=table.x_title, ylabel=column.title, xscale="log" if ticks[-1] > 20 * ticks[0] else "linear")
    axes.set_yscale("log" if column.logarithmic else "linear")
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
