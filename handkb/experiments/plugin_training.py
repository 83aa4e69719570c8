"""From a plugin and its data to a trained ensemble and its results."""

import hashlib
import json
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from accelerate.utils import send_to_device
from torch import Tensor

from handkb.core import measures, pac_bayes
from handkb.core.members import Network, with_weights
from handkb.core.method import Trained, squared_violations, train
from handkb.core.posteriors.ensemble import Ensemble
from handkb.core.posteriors.variational import Variational
from handkb.core.priors import KnowledgePrior
from handkb.core.recipe import Machine
from handkb.core.run import Round
from handkb.core.tables import in_order, split
from handkb.core.task import Batch, Data, Tensors
from handkb.experiments.plugin import Plugin, Splits
from handkb.support.errors import CheckpointError, InputError
from handkb.support.files import write_json

FORMAT = 1
RESULTS = "results.json"
Scores = dict[str, float]
_BATCH = 250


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
    """Train a task and measure it. A run that was begun is resumed, and a finished one is read back.

    Args:
        plugin: The task, with its settings.
        folder: The run's folder.
        data: The folder to give to the task's `load`.
        machine: The device, the precision and the loader's processes.

    Returns:
        The test set's `scores`, the `rounds`, and the `trained` model.
    """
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


@dataclass(frozen=True)
class Sampled:
    """Every draw of every member on a whole set. Samples are the first axis of all but the labels."""

    outputs: Tensor
    nll: Tensor | None
    squared_phi: Tensors
    labels: Tensors


def sample(posterior: Ensemble, data: Data, knowledge: bool = False) -> Sampled:
    """The draws are the same at every call."""
    problem = posterior.problem
    task, model = problem.task, problem.model

    def run(batch: Batch) -> Tensors:
        inputs, labels = send_to_device(batch, problem.last_weight.device)
        with torch.set_grad_enabled(knowledge):
            prediction = task.predict(model, inputs)
        found = {"outputs": prediction.outputs} | ({"nll": task.nll(model, prediction, labels)} if labels else {})
        if knowledge:
            found |= {f"phi:{name}": phi for name, phi in squared_violations(problem, inputs, prediction).items()}
        return {name: value.detach().float().cpu() for name, value in found.items()}

    torch.manual_seed(problem.recipe.seed)
    draws = []
    for _ in range(posterior.draws):
        weights = posterior.draw()
        draws.append(_join([with_weights(model, weights, partial(run, b)) for b in in_order(data, _BATCH)], 1))
    found = _join(draws, 0)
    squares = {name.removeprefix("phi:"): value for name, value in found.items() if name.startswith("phi:")}
    return Sampled(found["outputs"], found.get("nll"), squares, _join([b.labels for b in in_order(data, _BATCH)], 0))


def measure_on(plugin: Plugin, data: Data, posterior: Ensemble) -> Scores:
    return _scores(plugin, sample(posterior, data, knowledge=True))


def measure(plugin: Plugin, trained: Trained[Any], splits: Splits, seen: Data) -> Scores:
    """Scores on the test set, and under "NAME/" those of the other sets. `seen` is what Stage 2 trained on."""
    test = sample(trained.posterior, splits.test, knowledge=True)
    scores = _scores(plugin, test)
    for name, data in splits.more_tests.items():
        scores |= {f"{name}/{key}": value for key, value in _scores(plugin, sample(trained.posterior, data)).items()}
    familiar, _ = plugin.uncertainty(test.outputs)
    for name, data in splits.unfamiliar.items():
        unfamiliar, _ = plugin.uncertainty(sample(trained.posterior, data).outputs)
        scores[f"{name}/auroc"] = measures.auroc(familiar, unfamiliar)
        scores[f"{name}/aupr"] = measures.aupr(familiar, unfamiliar)
    return scores | {f"pac_bayes/{key}": value for key, value in _pac_bayes(plugin, trained, seen).items()}


def _scores(plugin: Plugin, sampled: Sampled) -> Scores:
    assert sampled.nll is not None, "a test set needs labels"
    epistemic, aleatoric = plugin.uncertainty(sampled.outputs)
    scores = plugin.scores(sampled.outputs, sampled.labels) | {"nll": measures.predictive_nll(sampled.nll)}
    scores |= {f"kc/{name}" if name else "kc": float(value.mean()) for name, value in sampled.squared_phi.items()}
    return scores | {"epistemic": float(epistemic.mean()), "aleatoric": float(aleatoric.mean())}


def _pac_bayes(plugin: Plugin, trained: Trained[Any], seen: Data) -> Scores:
    """The knowledge prior's bound is given only where it holds: when Stage 1 saw none of the examples."""
    scores = {}
    if isinstance(trained.prior, KnowledgePrior):
        scores["delta"] = pac_bayes.delta(trained.posterior, trained.prior)
    if isinstance(trained.posterior, Variational) and trained.rounds:
        sampled = sample(trained.posterior, seen)
        if (risk := plugin.scores(sampled.outputs, sampled.labels).get("sample_error")) is not None:
            kl = pac_bayes.isotropic_divergence(trained.posterior)
            scores |= {"risk": risk, "isotropic_kl": kl, "isotropic_bound": pac_bayes.bound(risk, kl, len(seen))}
            if "delta" in scores and plugin.stage1_on == "rest":
                scores["knowledge_bound"] = pac_bayes.bound(risk, kl - scores["delta"], len(seen))
    return scores


def _join(parts: list[Tensors], axis: int) -> Tensors:
    return {name: torch.cat([part[name] for part in parts], axis) for name in parts[0]}
