"""The paper's hand table: each method at each share of the training photos, on cached features."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby, product
from pathlib import Path
from typing import Any

import numpy as np

from handkb.core.recipe import Machine, Method
from handkb.estimate.assembly import HandCrop
from handkb.estimate.estimator import HandEstimator
from handkb.estimate.hand import Hand
from handkb.hand.rig import OpenRig
from handkb.hand.skeleton import Side
from handkb.imaging.photo import Photo, read_photo
from handkb.networks.open_hand import OpenHand
from handkb.support.errors import InputError
from handkb.support.files import write_json
from handkb.support.progress import track
from handkb.train.data.examples import Examples
from handkb.train.evaluation.metrics import aligned_errors_mm, knowledge_scores
from handkb.train.evaluation.truth import TruthSet
from handkb.train.presets import Experiment
from handkb.train.rendering.synthetic import photograph, random_scene
from handkb.train.training import train_hands

Row = dict[str, Any]
METHODS: tuple[Method, ...] = ("gaussian-prior", "fixed-penalty", "likelihood-only", "full")


@dataclass
class _Photos:
    """Test photos, whose features are computed for the first checkpoint and kept for the others."""

    photos: list[tuple[Photo, Side]]
    truth_m: np.ndarray
    encoded: list[tuple[list[HandCrop], np.ndarray]] | None = None

    def predict(self, estimator: HandEstimator) -> list[Hand]:
        if self.encoded is None:
            located = ((p, estimator.locate(p, True, side)) for p, side in track(self.photos, "Encoding test photos"))
            self.encoded = [(targets, estimator.encode(photo, targets)) for photo, targets in located]
        pairs = zip(self.photos, self.encoded, strict=True)
        return [estimator.reconstruct(photo, *encoded)[0] for (photo, _), encoded in pairs]


class Scorer:
    def __init__(self, sets: Sequence[TruthSet], synthetic: int) -> None:
        self._real = {
            truth.folder.name: _Photos(
                list(zip(map(read_photo, truth.photos), truth.sides, strict=True)), truth.joints_m
            )
            for truth in sets
        }
        model, random = OpenRig(), np.random.default_rng(0)
        scenes = [random_scene(model, random) for _ in range(synthetic)]
        self._synthetic = _Photos(
            [(Photo(photograph(scene, random)), "right") for scene in scenes],
            np.stack([scene.hand.vertices_m for scene in scenes]),
        )

    def __call__(self, estimator: HandEstimator) -> dict[str, float]:
        """KC and the violation rate are over all the real photos together."""
        scores, poses = {}, []
        for name, photos in self._real.items():
            hands = photos.predict(estimator)
            scores[f"E_J {name}"] = aligned_errors_mm(np.stack([h.joints_m for h in hands]), photos.truth_m).mean()
            poses += [hand.member_poses for hand in hands]
        vertices_m = np.stack([hand.vertices_m for hand in self._synthetic.predict(estimator)])
        scores["E_V synthetic"] = aligned_errors_mm(vertices_m, self._synthetic.truth_m).mean()
        knowledge = knowledge_scores(estimator.model.limits, np.stack(poses))
        return scores | {"KC": knowledge["kc"], "Violations %": 100 * knowledge["violation_rate"]}


def variant(base: Experiment, method: Method, share: float, seed: int) -> Experiment:
    """Every method gets all the rounds, so all take as many steps. Fewer photos get more epochs: 1 / sqrt(share)."""
    recipe, more = base.recipe, share**-0.5
    recipe = replace(recipe, method=method, seed=seed, schedule=replace(recipe.schedule, epsilon=-1.0))
    recipe = replace(recipe, epochs=recipe.epochs * more, later_epochs=recipe.later_epochs * more)
    recipe = replace(recipe, stage1=replace(recipe.stage1, epochs=recipe.stage1.epochs * more))
    return replace(base, recipe=recipe, share=share)


def measure(
    examples: Examples,
    base: Experiment,
    scorer: Scorer,
    shares: Sequence[float],
    seeds: Sequence[int],
    folder: Path,
    machine: Machine,
) -> list[Row]:
    """Train and score every cell. Finished cells are read back, and an unfinished one resumes."""
    if base.architecture.trunk != "frozen":
        raise InputError("the table is measured on cached features, so it needs trunk frozen")
    rows = []
    for share, method, seed in product(shares, METHODS, seeds):
        run = folder / f"{method}-{share:g}-{seed}"
        checkpoint = train_hands(examples, variant(base, method, share, seed), OpenHand(), run, machine)
        if checkpoint is None:
            continue
        if not (path := run / "scores.json").exists():
            write_json(path, scorer(HandEstimator(checkpoint, machine.device, runtime="torch")))
        rows.append({"share": share, "method": method, "seed": seed, "scores": json.loads(path.read_text())})
    return rows


def markdown(rows: Sequence[Row]) -> str:
    """The mean over seeds, and their standard deviation."""
    names = list(rows[0]["scores"])
    lines = [["Photos", "Method", *names], ["---"] * (2 + len(names))]
    for (share, method), cell in groupby(rows, lambda row: (row["share"], row["method"])):
        values = np.array([[row["scores"][name] for name in names] for row in cell])
        lines.append([f"{100 * share:g} %", method, *map(_cell, names, values.T)])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _cell(name: str, values: np.ndarray) -> str:
    style = ".2g" if name == "KC" and values.mean() < 10 else ".1f"
    return f"{values.mean():{style}}" + (f" ± {values.std(ddof=1):{style}}" if len(values) > 1 else "")
