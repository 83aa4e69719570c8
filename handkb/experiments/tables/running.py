"""What a table is made of, and training its runs. A run's folder is named for its settings, so tables share runs."""

import hashlib
import json
import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from filelock import FileLock, Timeout

from handkb.core.recipe import Machine
from handkb.experiments.plugin import Plugin
from handkb.experiments.plugin_training import settings_of, train_plugin

T = TypeVar("T", bound=Plugin)
logger = logging.getLogger(__name__)
_UNNAMED = {"pixels": "standardised", "hidden_layers": 2, "gradient_of": "log-probabilities", "precision": "sum"}
"""These settings are left out of a folder's name, so that runs stored without them are found."""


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


def lengthened(plugin: T, factor: float) -> T:
    """With `factor` times the epochs, in both stages."""
    recipe = plugin.recipe
    stage1 = replace(recipe.stage1, epochs=factor * recipe.stage1.epochs)
    longer = replace(recipe, epochs=factor * recipe.epochs, later_epochs=factor * recipe.later_epochs, stage1=stage1)
    return replace(plugin, recipe=longer)


def run_name(plugin: Plugin) -> str:
    settings = json.loads(json.dumps(settings_of(plugin), default=str), parse_int=float)  # 1 and 1.0 are one setting.
    for part in (settings, settings["recipe"]["stage1"]):
        for name in [name for name, usual in _UNNAMED.items() if part.get(name) == usual]:
            del part[name]
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:10]
    return f"{type(plugin).__name__}-{plugin.recipe.method}-{plugin.recipe.seed}-{digest}"


def measure_table(
    table: Table, seeds: Sequence[int], runs: Path, data: Path | None, machine: Machine, budget: float = 1.0
) -> list[Measured]:
    """Several processes may call this on the same folder: each takes the runs that no other holds."""

    def seeded(row: Row, seed: int) -> Plugin:
        return lengthened(replace(row.plugin, recipe=replace(row.plugin.recipe, seed=seed)), budget)

    plugins = {run_name(plugin): plugin for seed in seeds for row in table.rows if (plugin := seeded(row, seed))}
    results: dict[str, dict[str, Any]] = {}
    runs.mkdir(parents=True, exist_ok=True)
    for patience in (0, -1):
        for name in [name for name in plugins if name not in results]:
            try:
                with FileLock(runs / f".{name}.lock", timeout=patience):
                    logger.info("%s, run %d of %d: %s", table.title, len(results) + 1, len(plugins), name)
                    outcome = train_plugin(plugins[name], runs / name, data, machine)
            except Timeout:
                continue
            results[name] = {"run": name, "scores": outcome.scores, "rounds": [asdict(r) for r in outcome.rounds]}
    return [Measured(row, [_shown(row, results[run_name(seeded(row, s))]) for s in seeds]) for row in table.rows]


def _shown(row: Row, result: dict[str, Any]) -> dict[str, Any]:
    if not result["rounds"]:
        return result
    last = result["rounds"][row.round - 1 if row.round else -1]
    scores = last["scores"] if row.round else result["scores"]
    return result | {"scores": scores | {"last_alpha": last["alpha"], "last_beta": last["beta"]}}
