"""Plots of the tables in docs/benchmarks.md. A column that is added to a table there is drawn too."""

import re
from itertools import cycle

import numpy as np
import PIL.Image
from matplotlib.figure import Figure

from pictures.diagrams import as_picture
from pictures.samples import DOCS

SETS, PROMISE_PERCENT = ("freihand_test", "realworld"), 90
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
Table = dict[str, dict[str, float]]
"""By column, and then by row. A cell without a number is NaN."""


def table(heading: str, corner: str) -> Table:
    """The first table below a heading whose top left cell is `corner`."""
    page = (DOCS / "benchmarks.md").read_text("utf-8").replace("`", "")
    found = re.search(rf"^#+ {heading}\n.*?^(\| {corner} \|.*?)\n(?!\|)", page, re.MULTILINE | re.DOTALL)
    if not found:
        raise SystemExit(f"docs/benchmarks.md has no table {corner!r} below the heading {heading!r}")
    names, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in found[1].splitlines())
    return {name: {row[0]: float(row[n] or "nan") for row in rows} for n, name in enumerate(names) if n}


def _cell(column: dict[str, float], start: str) -> float:
    return next(value for row, value in column.items() if row.startswith(start))


def accuracy() -> PIL.Image.Image:
    figure = Figure((9, 3.6), layout="constrained")
    for axes, photos in zip(figure.subplots(1, len(SETS), sharex=True, sharey=True), SETS, strict=True):
        models = {name: cells for name, cells in table("Against MediaPipe", photos).items() if "Ratio" not in name}
        for (name, cells), colour in zip(models.items(), cycle(COLOURS)):
            point = _cell(cells, "Median time"), _cell(cells, "Aligned joint error")
            axes.plot(*point, "o", color=colour, markersize=9, label=name)
        axes.update_datalim([(0, 0)])
        axes.margins(0.1)
        axes.set(title=photos, xlabel="Median time for a photo, ms")
        axes.grid(alpha=0.3)
    figure.axes[0].legend(loc="lower left")
    figure.axes[0].set(ylabel="Aligned joint error, mm", xlim=(0, None), ylim=(0, None))
    return as_picture(figure)


def coverage() -> PIL.Image.Image:
    """A set's occluded copies have its colour, and hollow marks."""
    columns, figure = table("Error bars", "Measure"), Figure((9, 4.4), layout="constrained")
    axes, bounds = figure.add_subplot(), [row for row in next(iter(columns.values())) if " inside " in row]
    colours = dict(zip(dict.fromkeys(name.removesuffix(", occluded") for name in columns), cycle(COLOURS)))
    for (name, cells), shift in zip(columns.items(), np.linspace(-0.27, 0.27, len(columns)), strict=True):
        colour, shares = colours[name.removesuffix(", occluded")], [cells[bound] for bound in bounds]
        face = "white" if name.endswith("occluded") else colour
        axes.plot(shares, np.arange(len(bounds)) + shift, "o", color=colour, markerfacecolor=face, label=name)
    for row in range(0, len(bounds), 2):
        axes.axhspan(row - 0.5, row + 0.5, color="0.95", zorder=0)
    axes.axvline(PROMISE_PERCENT, color="black", linestyle="--", linewidth=1, label="Promised")
    axes.set_yticks(
        range(len(bounds)), [bound.removesuffix(", %").replace(" inside ", "\ninside ") for bound in bounds]
    )
    axes.set(xlabel="Bounds that hold the truth, %", ylim=(len(bounds) - 0.5, -0.5))
    figure.legend(loc="outside right upper", frameon=False)
    return as_picture(figure)


def occlusion() -> PIL.Image.Image:
    measures = {
        "Found by": "Found, of 100",
        "Error of": "Aligned joint error, mm",
        "Coverage of": "Inside the radius, %",
    }
    figure, colours = Figure((10, 6.6), layout="constrained"), dict[str, str]()
    grid = figure.subplots(len(measures), len(SETS), sharex=True, sharey="row")
    for panels, photos in zip(grid.T, SETS, strict=True):
        columns = table("Under occlusion", photos)
        kinds = list(dict.fromkeys(row.partition("-")[0] for row in next(iter(columns.values()))))
        for axes, start in zip(panels, measures, strict=True):
            for name, cells in columns.items():
                if drawn := re.match(f"{start} ([^,]+)", name):
                    colour = colours.setdefault(drawn[1], COLOURS[len(colours) % len(COLOURS)])
                    values = [cells.get(f"{kind}-{strength}", np.nan) for kind in kinds for strength in range(1, 5)]
                    axes.plot(values, "o-", color=colour, markersize=4, label=drawn[1])  # There is no fourth: a gap.
            axes.grid(axis="y", alpha=0.3)
        panels[0].set_title(photos)
        panels[-1].axhline(PROMISE_PERCENT, color="black", linestyle="--", linewidth=1)
        panels[-1].set_xticks(4 * np.arange(len(kinds)) + 1, kinds)
    for axes, label in zip(grid[:, 0], measures.values(), strict=True):
        axes.set_ylabel(label)
    grid[0, 1].legend(loc="lower center")
    grid[1, 0].set_ylim(0, None)
    figure.supxlabel("Each kind of occlusion at strengths 1, 2 and 3, from left to right", fontsize="medium")
    return as_picture(figure)
