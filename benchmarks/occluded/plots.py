"""The report's charts, as PNG files."""

import io
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from occluded.figures import Figures
from occluded.trials import CLEAN, MEDIAPIPE

_COLOURS = ("#1f62b5", "#d9731a", "#2e9160", "#a8479b", "#8a6d1e")


def error_against_occlusion(rows: Sequence[Figures]) -> bytes:
    """A column for each kind: the error above, and the hands found below."""
    kinds = list(dict.fromkeys(row["condition"].rpartition("-")[0] for row in rows if row["condition"] != CLEAN))
    figure = Figure((max(2.1 * len(kinds), 5) + 1, 5), layout="constrained")
    grid = figure.subplots(2, len(kinds), sharex=True, sharey="row", squeeze=False)
    for kind, (above, below) in zip(kinds, grid.T, strict=True):
        for name, style in _styles(rows).items():
            own = (row for row in rows if row["contender"] == name)
            points = {
                0 if r["condition"] == CLEAN else int(r["condition"][-1]): r
                for r in own
                if r["condition"][:-2] == kind or r["condition"] == CLEAN
            }
            strengths = sorted(points)
            above.plot(strengths, [points[s]["E_J_mm"] for s in strengths], label=name, **style)
            below.plot(strengths, [100 * points[s]["found"] / points[s]["pictures"] for s in strengths], **style)
        above.set_title(kind)
        below.set_xticks(range(4), [CLEAN, "1", "2", "3"])
    grid[0, 0].set(ylabel="E_J of the hands found, mm", ylim=(0, None))
    grid[1, 0].set(ylabel="Hands found, %", ylim=(0, 105))
    return _png(figure, grid[0, 0])


def uncertainty_curves(columns: Sequence[Figures]) -> bytes:
    figure = Figure((10, 4), layout="constrained")
    calibration, risk = figure.subplots(1, 2)
    calibration.axline((0, 0), slope=1, color="0.7", linewidth=1)
    for column, style in zip(columns, _styles(columns).values(), strict=True):
        for axes, name in ((calibration, "calibration"), (risk, "risk")):
            points = column["mixed"][name]
            axes.plot([x for x, _ in points], [y for _, y in points], label=column["contender"], **style)
    calibration.set(title="Calibration", xlabel="Predicted 90 % radius, mm", ylabel="90 % point of the errors, mm")
    risk.set(title="Risk and coverage", xlabel="Share of hands kept, surest first", ylabel="E_J, mm", ylim=(0, None))
    return _png(figure, risk)


def _styles(rows: Sequence[Figures]) -> dict[str, dict[str, object]]:
    names = dict.fromkeys(row["contender"] for row in rows)
    colours = {name: "0.35" if name == MEDIAPIPE else _COLOURS[n % len(_COLOURS)] for n, name in enumerate(names)}
    return {
        n: {"color": c, "marker": "o", "markersize": 3, "linestyle": "--" if n == MEDIAPIPE else "-"}
        for n, c in colours.items()
    }


def _png(figure: Figure, labelled: Axes) -> bytes:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", color="0.92")
    legend = figure.legend(
        labelled.lines,
        [str(line.get_label()) for line in labelled.lines],
        loc="outside lower center",
        ncols=4,
        frameon=False,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    figure.savefig(content := io.BytesIO(), format="png", dpi=130)
    return content.getvalue()
