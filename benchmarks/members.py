"""Time five Decoy MNIST members trained together, against the same five trained one after another."""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import tyro

from handkb.cli.reporting import guarded
from handkb.core.method import train
from handkb.core.recipe import Machine
from handkb.experiments.decoy_mnist import DecoyMnist
from handkb.experiments.plugin import Plugin, Splits
from handkb.experiments.plugin_training import sample
from handkb.experiments.tables.paper import lengthened

MEMBERS = 5


def ensemble(splits: Splits, at_once: int, seed: int, budget: float, machine: Machine) -> tuple[float, float, float]:
    """The seconds of training, and the accuracy in percent and the KC of all five members as one ensemble."""
    seconds, samples = 0.0, []
    for part in range(MEMBERS // at_once):
        plugin: Plugin = lengthened(DecoyMnist(members=at_once), budget)
        # KC is measured as often as in a whole run, so on a share of the examples too.
        kc_examples = max(64, round(budget * plugin.recipe.kc_examples))
        recipe = replace(plugin.recipe, seed=seed * MEMBERS + part, kc_examples=kc_examples)
        with tempfile.TemporaryDirectory() as folder:
            started = time.perf_counter()
            trained = train(plugin, splits.train, recipe, Path(folder), machine)
            seconds += time.perf_counter() - started
        samples.append(sample(trained.posterior, splits.test, knowledge=True))
    accuracy = plugin.scores(torch.cat([s.outputs for s in samples]), samples[0].labels)["accuracy"]
    return seconds, 100 * accuracy, float(torch.cat([s.squared_phi[""] for s in samples]).mean())


def main(data: Path | None = None, seeds: int = 3, budget: float = 0.1, machine: Machine = Machine()) -> None:
    """Train both ways in turn, by the full method, and print the means over seeds.

    Args:
        data: A folder with MNIST. Without it, MNIST is downloaded.
        seeds: Ensembles to train each way.
        budget: Train for this many times the usual epochs.
    """
    splits = DecoyMnist().load(data)
    ensemble(splits, MEMBERS, 0, budget / 50, machine)  # The first run pays for imports.
    runs = np.array([[ensemble(splits, n, seed, budget, machine) for n in (MEMBERS, 1)] for seed in range(seeds)])
    means, spreads = runs.mean(0), runs.std(0, ddof=min(1, seeds - 1))
    print("| Five members | Seconds | Accuracy % | KC |\n| --- | --- | --- | --- |")
    for name, mean, spread in zip(("together", "one after another"), means, spreads, strict=True):
        cells = (f"{m:{style}} ± {s:{style}}" for m, s, style in zip(mean, spread, (".1f", ".2f", ".2g"), strict=True))
        print(f"| {name} | {' | '.join(cells)} |")
    print(f"\nTogether is {means[1, 0] / means[0, 0]:.2f} times as fast, on {torch.get_num_threads()} threads.")


if __name__ == "__main__":
    raise SystemExit(guarded(lambda: tyro.cli(main)))
