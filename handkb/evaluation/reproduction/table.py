"""What a table is made of."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from handkb.tasks.plugin import Plugin


class Column(NamedTuple):
    title: str
    key: str
    style: str
    factor: float = 1.0
    logarithmic: bool = False
    """In plots."""


@dataclass(frozen=True)
class Row:
    label: str
    plugin: Plugin
    paper: dict[str, float] = field(default_factory=dict)
    """The paper's figures by key, in the columns' units."""
    x: float | None = None
    """Rows with the same label and different `x` form a curve."""
    round: int | None = None
    """Show the scores after this round, and not those at the end."""


@dataclass(frozen=True)
class Table:
    title: str
    columns: tuple[Column, ...]
    rows: tuple[Row, ...]
    note: str = ""
    x_title: str = ""
    seeds: tuple[int, ...] = (0, 1, 2)
    plotted: int = 2
    """The first columns, up to this many, are plotted."""


@dataclass(frozen=True)
class Measured:
    row: Row
    runs: list[dict[str, Any]]
    """One for each seed, with its folder, its scores and its rounds."""

    def values(self, column: Column) -> np.ndarray:
        """Empty if the column was not measured."""
        return column.factor * np.array([run["scores"][column.key] for run in self.runs if column.key in run["scores"]])
