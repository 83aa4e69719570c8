"""Measure what each rule of φ gains on real photos without labels, over rendered hands alone."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np
import torch
import tyro

from handkb.cli.reporting import guarded
from handkb.core.method import train
from handkb.core.recipe import Machine
from handkb.estimate.estimator import HandEstimator
from handkb.hand.conventions import joint_map
from handkb.hand.skeleton import reflection
from handkb.imaging.photo import read_photo
from handkb.networks.hand_network import HandNetwork
from handkb.networks.open_hand import OpenHand
from handkb.runtime.graphs import encoding
from handkb.train.data.backgrounds import Backgrounds
from handkb.train.data.examples import from_label_files
from handkb.train.data.features import Extractor, cache_features
from handkb.train.data.labels import Trust
from handkb.train.data.partners import Partners, Rule
from handkb.train.data.views import Views
from handkb.train.evaluation.metrics import aligned_errors_mm
from handkb.train.evaluation.truth import TruthSet, read_truth
from handkb.train.presets import PRESETS
from handkb.train.task import HandTask

sys.path.append(str(Path(__file__).parents[1] / "tools"))
from build_permissive import WEIGHTS  # noqa: E402

RULES = get_args(Rule)
ROWS: dict[str, tuple[str, ...]] = {
    "Rendered hands alone": (),
    "Limits": ("limits",),
    **{f"Limits and {rule}": ("limits", rule) for rule in ("contact", *RULES)},
    "All rules": ("limits", "contact", *RULES),
    "All rules and MediaPipe's keypoints": ("limits", "contact", "keypoints", *RULES),
}
"""What each row learns of the real photos."""


def main(built: Path, sets: list[Path], /, out: Path, epochs: float = 1.5, further: float = 0.4, seed: int = 0) -> None:
    """Heads on the frozen encoder learn from rendered hands. Each row then goes on from those, for as many steps.

    Args:
        built: The folder that tools/build_permissive.py wrote. Its run's features are used again.
        sets: Folders with truth.npz. Each photo is read as one hand of its side, without refinement.
        out: The folder for the runs.
        epochs: Of the first run, over the rendered hands.
        further: Of each row, in such epochs.
        seed: Of the rows.
    """
    preset, scenery, cpu = PRESETS["supervised"], Backgrounds(built / "backgrounds"), Machine("cpu")
    examples = from_label_files([built / f"labels/{name}.jsonl" for name in WEIGHTS]).weighted(list(WEIGHTS.values()))
    views = Views(examples, "upright", 1.0, preset.occluded, scenery)
    extractor = Extractor(preset.architecture, torch.device("cpu"))
    cache = cache_features(views, 1, extractor, built / "run/frozen/projection.safetensors")
    assert cache.joints is not None and cache.outline is not None
    is_real = cache.joints[:, 0, 0].isnan()
    cache = replace(cache, outline=torch.where(is_real[:, None, None], torch.nan, cache.outline))
    rendered = replace(cache, rows=cache.rows[~is_real.numpy()])
    task = HandTask(preset.architecture.frozen(), OpenHand(), replace(preset.loss, contact=False), cache.projection)
    task, recipe = replace(task, sources=examples.sources), replace(preset.recipe, epochs=epochs, max_rounds=1)
    task = replace(task, start=train(task, rendered, recipe, out / "first", cpu).model)
    estimator = HandEstimator(built / "first")
    photos = [(truth := read_truth(folder), cache.projection(features(estimator, truth))) for folder in sets]
    print("| Real photos teach |", " | ".join(truth.folder.name for truth, _ in photos), "|")
    for number, (name, used) in enumerate(ROWS.items()):
        agreement = tuple(rule for rule in RULES if rule in used)
        trust = Trust(keypoints=float("keypoints" in used))
        sources = [source if source.convention else replace(source, trust=trust) for source in examples.sources]
        row = replace(task, loss=replace(task.loss, contact="contact" in used, agreement=agreement), sources=sources)
        data = replace(cache, partners=Partners.of(examples, cache.rows, agreement)) if used else rendered
        steps = replace(recipe, method="likelihood-only", learning_rate=5e-4, seed=seed)
        steps = replace(steps, epochs=further * len(rendered) / len(data))
        model = train(row, data, steps, out / f"{number}-{seed}", cpu).model
        print(f"| {name} |", " | ".join(f"{error_mm(model, *each):.2f}" for each in photos), "|", flush=True)


def features(estimator: HandEstimator, truth: TruthSet) -> torch.Tensor:
    sides = zip(map(read_photo, truth.photos), truth.sides, strict=True)
    return torch.tensor(
        np.array([encoding(estimator.locate(photo, True, side)[0].outputs, 0) for photo, side in sides])
    )


@torch.no_grad()
def error_mm(model: HandNetwork, truth: TruthSet, projected: torch.Tensor) -> float:
    joints_m = model({"features": projected}).skeleton.keypoints_m.mean(0).numpy()
    joints_m = joint_map("open", truth.convention or "open") @ joints_m @ np.array(list(map(reflection, truth.sides)))
    return float(aligned_errors_mm(joints_m, truth.joints_m).mean())


if __name__ == "__main__":
    raise SystemExit(guarded(lambda: tyro.cli(main, description=__doc__)))
