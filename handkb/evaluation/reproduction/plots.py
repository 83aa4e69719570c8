"""A measured table as a picture: curves where its rows have an x, and otherwise a dot for each row."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from handkb.evaluation.reproduction.table import Column, Measured, Table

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
