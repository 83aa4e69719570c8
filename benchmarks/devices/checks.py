"""The work that is done once on each side: prediction, training on hands, and training a plugin."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor, nn

from handkb.core.loop import Loop
from handkb.core.members import with_weights
from handkb.core.recipe import Machine, Recipe
from handkb.estimate.estimator import HandEstimator
from handkb.experiments.plugin import Plugin
from handkb.experiments.plugin_training import sample, train_plugin
from handkb.networks.checkpoint import load_network
from handkb.networks.open_hand import OpenHand
from handkb.networks.runtime import OUTPUTS, TorchRuntime, encoder_of
from handkb.runtime.manifest import read_manifest
from handkb.train.data.examples import Examples
from handkb.train.data.views import Views
from handkb.train.presets import Experiment
from handkb.train.task import HandLoss
from handkb.train.training import train_hands

EVERY_TERM = HandLoss(tails=4.0, coupling=True, contact=True, pose_prior=0.05)


class Side(NamedTuple):
    """Where a check runs, and how large it is."""

    machine: Machine
    folder: Path
    batch: int
    steps: int
    reference: bool


class Result(NamedTuple):
    values: dict[str, np.ndarray]
    baselines: dict[str, np.ndarray]
    """What each value would be had the work been left undone: the mean over crops, or the answer before training."""
    crops_per_second: float


def difference(ours: Result, reference: Result) -> float:
    """The distance from the reference over the reference's from its baseline, for the value where that is greatest."""
    norm, values = np.linalg.norm, reference.values.items()
    # A head that starts at zero gives every crop the same answer, which must then be met almost exactly.
    return float(np.max([norm(ours.values[n] - x) / (norm(x - reference.baselines[n]) + 1e-6) for n, x in values]))


def networks(checkpoint: Path, hands: Examples, side: Side) -> Result:
    """Every output of a checkpoint's networks. The true keypoints stand in for the detector's."""
    runtime = TorchRuntime(read_manifest(checkpoint), torch.device(side.machine.device))
    inputs, labels = Views(hands, "upright").batch([n % len(hands) for n in range(side.batch)], 0)
    seen, odds = nn.functional.pad(labels["joints"], (0, 1), value=0.1).numpy(), np.ones((side.batch, 4), np.float32)
    rows, seconds = _fastest(lambda: runtime.regress(runtime.encode(list(inputs["crops"].numpy())), seen, odds), side)
    return _predicted({name: np.stack([row[name] for row in rows]) for name in OUTPUTS}, side.batch / seconds)


def photos(checkpoint: str, hands: Examples, side: Side) -> Result:
    """From whole photos to hands. The reference takes the CPU's usual runtime, and the detector is on the CPU."""
    estimator = HandEstimator(checkpoint, side.machine.device, runtime="auto" if side.reference else "torch")
    images = [hands.image(number % len(hands)) for number in range(side.batch)]
    found, seconds = _fastest(lambda: estimator.predict_batch(images, cropped=True, side="right"), side)
    names = ("wrist_frame_m", "vertices_m", "joint_covariance_mm2")
    return _predicted({name: np.stack([getattr(h, name) for (h,) in found]) for name in names}, side.batch / seconds)


def hand_training(checkpoint: str | Path, hands: Examples, side: Side) -> Result:
    """Both stages, from a checkpoint to a new one. The CPU reads both of them, so only the training differs."""
    start, hands = read_manifest(checkpoint), hands.take(np.arange(side.batch) % len(hands))
    recipe = _brief(Recipe(max_gradient_norm=100.0), side)
    experiment = Experiment(start.architecture, recipe, EVERY_TERM, draws=1)
    with _timed_steps() as seconds:
        train_hands(hands, experiment, OpenHand(), side.folder, side.machine, start.imagenet, start=start)
    network, crops = load_network(read_manifest(side.folder)), Views(hands, "upright").batch([0, 1], 0).inputs["crops"]
    inputs = {network.input: encoder_of(network, start)(crops)}
    return _trained(network, load_network(start), lambda: network(inputs).outputs, side.batch / min(seconds))


def plugin_training(plugin: Plugin, pictures: Path, side: Side) -> Result:
    """Both stages, and the outputs on the test set."""
    splits = plugin.load(pictures)
    plugin = replace(plugin, share=side.batch / len(splits.train), recipe=_brief(plugin.recipe, side))
    with _timed_steps() as seconds:
        trained = train_plugin(plugin, side.folder, pictures, side.machine).trained
    torch.manual_seed(plugin.recipe.seed)
    first = plugin.build_model().to(side.machine.device)
    return _trained(
        trained.model, first, lambda: sample(trained.posterior, splits.test).outputs, side.batch / min(seconds)
    )


def _brief(recipe: Recipe, side: Side) -> Recipe:
    """There is one batch of examples, so an epoch is a step. Longer steps would amplify rounding errors."""
    stage1 = replace(recipe.stage1, epochs=side.steps, laplace_batches=1)
    recipe = replace(recipe, method="full", learning_rate=1e-4)
    return replace(recipe, batch_size=side.batch, epochs=side.steps, max_rounds=1, stage1=stage1)


def _predicted(values: dict[str, np.ndarray], crops_per_second: float) -> Result:
    return Result(values, {name: value.mean(0) for name, value in values.items()}, crops_per_second)


def _trained(model: nn.Module, first: nn.Module, outputs: Callable[[], Tensor], crops_per_second: float) -> Result:
    """The baseline keeps the new statistics of batch normalisation, which move even if the optimiser does nothing."""
    before = with_weights(model, dict(first.named_parameters()), outputs)
    return Result({"outputs": outputs().numpy()}, {"outputs": before.numpy()}, crops_per_second)


def _fastest(work: Callable[[], Any], side: Side) -> tuple[Any, float]:
    """Its result and its least time in seconds. The reference is not timed, so it runs once."""
    seconds = []
    for _ in range(1 if side.reference else side.steps):
        started = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - started)
    return result, min(seconds)


@contextmanager
def _timed_steps() -> Iterator[list[float]]:
    """Collect the seconds of each training step. Dropout is drawn on the CPU, since CUDA has another generator."""
    seconds, step, dropout = [], Loop.step, nn.functional.dropout

    def timed(loop: Loop, *arguments: Any) -> Any:
        started, terms = time.perf_counter(), step(loop, *arguments)
        if loop.device.type == "cuda":
            torch.cuda.synchronize()
        seconds.append(time.perf_counter() - started)
        return terms

    def same_dropout(x: Tensor, *arguments: Any, **options: Any) -> Tensor:
        return x * dropout(torch.ones(x.shape), *arguments, **options).to(x)

    with patch.object(Loop, "step", timed), patch.object(nn.functional, "dropout", same_dropout):
        yield seconds
