"""The paper's hand table: each method at each share of the training photos, on cached features."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, product
from pathlib import Path
from typing import Any, Literal, cast

import numpy as np

from handkb.core.recipe import Machine, Method
from handkb.estimate.estimator import HandEstimator
from handkb.hand.conventions import Convention, joint_map
from handkb.hand.rig import OpenRig
from handkb.hand.skeleton import Side, reflection
from handkb.imaging.crop import Image
from handkb.imaging.photo import Photo, read_photo
from handkb.networks.open_hand import OpenHand
from handkb.runtime.graphs import Arrays
from handkb.support.errors import InputError
from handkb.support.files import write_json
from handkb.train.data.examples import Examples
from handkb.train.data.occlusion import STRENGTHS, Occlusion
from handkb.train.evaluation.metrics import aligned_errors_mm, knowledge_scores
from handkb.train.evaluation.samples import of_truth
from handkb.train.evaluation.truth import TruthSet
from handkb.train.presets import Experiment
from handkb.train.rendering.synthetic import photograph, random_scene
from handkb.train.training import train_hands

Row = dict[str, Any]
POSE_PRIOR, JOINT_WEIGHT = 0.05, 2.0
METHODS: tuple[Method, ...] = ("gaussian-prior", "fixed-penalty", "likelihood-only", "full")
Variant = Literal[Method, "full-mean-precision", "likelihood-only-poses", "full-poses", "3d-supervised"]
"""Beside the methods: Eq. 42's H for N times it; real poses as further knowledge; and the ceiling, with 3D labels."""


@dataclass
class _Photos:
    """Test photos. They are cropped once, and encoded once for all the checkpoints that have one encoder."""

    photos: Iterable[tuple[Photo, Side]]
    truth_m: np.ndarray
    convention: Convention | None = None
    crops: list[tuple[Side, Image]] = field(default_factory=list)
    encoded: dict[bytes, np.ndarray] = field(default_factory=dict)
    """By the features of the first crop, which tell encoders apart: runs on other labels fit another projection."""

    def predict(self, estimator: HandEstimator) -> list[Arrays]:
        self.crops = self.crops or [
            (side, estimator.locate(photo, True, side)[0].crop.cut(photo.brightened)) for photo, side in self.photos
        ]
        features = (estimator.runtime.encode([crop]) for _, crop in self.crops)
        if (encoder := (first := next(features)).tobytes()) not in self.encoded:
            self.encoded[encoder] = np.concatenate([first, *features])
        unseen = np.zeros((len(self.crops), 21, 4), np.float32)  # Only the error head reads the detector's answers.
        return estimator.runtime.regress(self.encoded[encoder], unseen, unseen[:, 0])

    def error_mm(self, points_m: Sequence[np.ndarray]) -> float:
        """Of right hands' points, one set for each photo."""
        mirrors = np.array([reflection(side) for side, _ in self.crops])
        return float(aligned_errors_mm(np.array(points_m) @ mirrors, self.truth_m).mean())

    def joint_error_mm(self, outputs: Sequence[Arrays]) -> float:
        return self.error_mm([joint_map("open", self.convention or "open") @ each["joints_m"] for each in outputs])


class Scorer:
    """It scores the networks' own answers, without refinement. `occluded` adds FreiHAND-O of the first set."""

    def __init__(self, sets: Sequence[TruthSet], synthetic: int, occluded: bool = False) -> None:
        self._real = {
            truth.folder.name: _Photos(
                zip(map(read_photo, truth.photos), truth.sides, strict=True), truth.joints_m, truth.convention
            )
            for truth in sets
        }
        self._occluded = {f"erase-{n}": _erased(sets[0], n) for n in STRENGTHS if occluded}
        model, random = OpenRig(), np.random.default_rng(0)
        scenes = [random_scene(model, random) for _ in range(synthetic)]
        self._synthetic = _Photos(
            [(Photo(photograph(scene, random)), "right") for scene in scenes],
            np.stack([scene.hand.vertices_m for scene in scenes]),
        )

    def __call__(self, estimator: HandEstimator) -> dict[str, float]:
        """KC and the violation rate are over all the clean real photos together."""
        outputs = {name: photos.predict(estimator) for name, photos in self._real.items()}
        scores = {f"E_J {name}": photos.joint_error_mm(outputs[name]) for name, photos in self._real.items()}
        scores |= {f"E_J {name}": each.joint_error_mm(each.predict(estimator)) for name, each in self._occluded.items()}
        meshes = [
            estimator.rig.posed(output["pose"], output["shape"]).vertices_m
            for output in self._synthetic.predict(estimator)
        ]
        scores["E_V synthetic"] = self._synthetic.error_mm(meshes)
        poses = np.stack([output["member_poses"] for each in outputs.values() for output in each])
        knowledge = knowledge_scores(estimator.model.limits, poses)
        return scores | {"KC": knowledge["kc"], "Violations %": 100 * knowledge["violation_rate"]}


def _erased(truth: TruthSet, strength: int) -> _Photos:
    photos = ((Photo(sample.under(Occlusion("erase", strength)).pixels), sample.side) for sample in of_truth(truth))
    return _Photos(photos, truth.joints_m, truth.convention)


def variant(base: Experiment, method: Variant, share: float, seed: int) -> Experiment:
    """Every method gets all the rounds, so all take as many steps. Fewer photos get more epochs: 1 / sqrt(share)."""
    recipe, more = base.recipe, share**-0.5
    loss = replace(base.loss, joint_weight=JOINT_WEIGHT * (method == "3d-supervised"))
    loss = replace(loss, pose_prior=loss.pose_prior or POSE_PRIOR) if method.endswith("-poses") else loss
    if method.endswith("-mean-precision"):
        recipe = replace(recipe, stage1=replace(recipe.stage1, precision="mean"))
    plain = re.sub("-poses|-mean-precision", "", method).replace("3d-supervised", "likelihood-only")
    recipe = replace(recipe, method=cast(Method, plain), seed=seed, schedule=replace(recipe.schedule, epsilon=-1.0))
    recipe = replace(recipe, epochs=recipe.epochs * more, later_epochs=recipe.later_epochs * more)
    recipe = replace(recipe, stage1=replace(recipe.stage1, epochs=recipe.stage1.epochs * more))
    return replace(base, recipe=recipe, loss=loss, share=share)


def measure(
    examples: Examples,
    base: Experiment,
    scorer: Scorer,
    shares: Sequence[float],
    seeds: Sequence[int],
    folder: Path,
    machine: Machine,
    methods: Sequence[Variant] = METHODS,
) -> list[Row]:
    """Train and score every cell. A finished cell is only scored, and an unfinished one resumes."""
    if base.architecture.trunk != "frozen":
        raise InputError("the table is measured on cached features, so it needs trunk frozen")
    if "3d-supervised" in methods and examples.joints_px is None:
        raise InputError("the row 3d-supervised needs labels with 3D joints")
    rows = []
    for share, method, seed in product(shares, methods, seeds):
        run = folder / f"{method}-{share:g}-{seed}"
        checkpoint = train_hands(examples, variant(base, method, share, seed), OpenHand(), run, machine)
        if checkpoint is None:
            continue
        write_json(run / "scores.json", scores := scorer(HandEstimator(checkpoint, machine.device, runtime="torch")))
        rows.append({"share": share, "method": method, "seed": seed, "scores": scores})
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
