"""From a plugin and its data to a trained ensemble and its results."""

import hashlib
import json
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

from handkb.core.errors import CheckpointError, InputError
from handkb.core.files import write_json
from handkb.core.members import Network
from handkb.core.method import Trained, train
from handkb.core.recipe import Machine
from handkb.core.run import Round
from handkb.core.tables import in_order, split
from handkb.core.task import Data
from handkb.tasks.plugin import Plugin
from handkb.tasks.plugin_scoring import Scores, measure, measure_on

FORMAT = 1
RESULTS = "results.json"


@dataclass(frozen=True)
class Outcome:
    trained: Trained[Network]
    scores: Scores
    """Empty in every process but the main one."""

    @property
    def rounds(self) -> list[Round]:
        return self.trained.rounds


def settings_of(plugin: Plugin) -> dict[str, Any]:
    return {"task": type(plugin).__name__} | asdict(plugin)


def train_plugin(plugin: Plugin, folder: Path, data: Path | None = None, machine: Machine = Machine()) -> Outcome:
    """Train and measure, or resume the run in `folder`. A finished run is read back."""
    if data is not None and not data.is_dir():
        raise InputError(f"{data}: no such folder")
    splits = plugin.load(data)
    seen, rest = (splits.train, None) if plugin.share == 1 else split(splits.train, plugin.share, plugin.recipe.seed)
    description = settings_of(plugin) | {"examples": len(seen), "labels": _digest(splits.train)}
    unlabelled = rest if plugin.stage1_on == "rest" else None
    watch = partial(measure_on, plugin, splits.test) if plugin.score_rounds else None
    trained = train(plugin, seen, plugin.recipe, folder, machine, description, unlabelled, watch)
    if not trained.is_main_process:
        return Outcome(trained, {})
    tested_on = {"": splits.test} | splits.more_tests | splits.unfamiliar
    sets = {name or "test": len(examples) for name, examples in tested_on.items()}
    results = _read(folder / RESULTS)
    if results is None or results["sets"] != sets:
        scores, rounds = measure(plugin, trained, splits, seen), [asdict(result) for result in trained.rounds]
        results = {"format": FORMAT, "settings": description, "sets": sets, "scores": scores, "rounds": rounds}
        write_json(folder / RESULTS, json.loads(json.dumps(results, default=str)))
    return Outcome(trained, results["scores"])


def _digest(data: Data) -> str:
    """Of the first labels: enough to notice that a run is resumed on other data."""
    labels = next(in_order(data, 1024), None)
    content = b"".join(column.double().numpy().tobytes() for column in labels.labels.values()) if labels else b""
    return hashlib.sha256(content).hexdigest()[:16]


def _read(path: Path) -> dict[str, Any] | None:
    """Results that are missing or damaged are measured again."""
    try:
        results: dict[str, Any] = json.loads(path.read_text(encoding="utf-8"))
        version = results["format"]
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None
    if version != FORMAT:
        raise CheckpointError(f"{path}: format {version!r}, but this handkb reads format {FORMAT}")
    return results if {"sets", "scores"} <= results.keys() else None
