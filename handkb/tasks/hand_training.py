"""From labelled hands to a checkpoint."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from handkb.core.errors import InputError
from handkb.core.files import write_bytes
from handkb.core.loop import start_processes
from handkb.core.method import train
from handkb.core.recipe import Machine
from handkb.core.run import claim_folder, has_started
from handkb.core.task import Data
from handkb.core.tensor_file import save_tensors
from handkb.data.examples import Examples
from handkb.data.features import Extractor, cache_features, fit_projection
from handkb.data.views import Views
from handkb.hand.model import HandModel
from handkb.network.checkpoint import Checkpoint, load_network, save_checkpoint
from handkb.network.manifest import MANIFEST, Calibration, Manifest
from handkb.tasks.hand import HandTask
from handkb.tasks.hand_presets import Experiment


def train_hands(
    examples: Examples,
    experiment: Experiment,
    hand: HandModel,
    folder: Path,
    machine: Machine = Machine(),
    imagenet: Path | None = None,
    notes: dict[str, Any] | None = None,
    start: Manifest | None = None,
) -> Path | None:
    """Train, or resume the run in `folder`. The main process returns the checkpoint's folder, and the others None.

    A run may `start` from a checkpoint, and then keeps its projection and its calibration.
    """
    architecture, first = experiment.architecture, load_network(start) if start else None
    if start and replace(start.architecture, refine=architecture.refine) != architecture:
        raise InputError(f"{start.folder}: a run that starts from it cannot change its architecture")
    device = start_processes(machine)
    chosen, _ = examples.split(experiment.share, experiment.recipe.seed)
    description = asdict(experiment) | {"hand": hand.fingerprint(), "hands": len(chosen), "labels": examples.digest()}
    description |= (notes or {}) | ({"start": start.weights_sha256} if start else {})
    claim_folder(folder, description)  # Before hours of features, and not after them.
    data: Data
    if architecture.trunk == "frozen":
        views = Views(examples, architecture.framing, architecture.zoom, experiment.occluded)
        extractor = Extractor(architecture, device, machine.mixed_precision != "no", imagenet)
        # The run keeps its projection: one fitted again on another machine would not suit its weights.
        kept = folder / "projection.safetensors"
        if first is not None and first.projection is not None:
            save_tensors(kept, first.projection.state_dict())
        elif not has_started(folder):
            write_bytes(kept, fit_projection(views, extractor).read_bytes())
        cache = cache_features(views, experiment.draws, extractor, kept)
        data, projection = cache.only(chosen, len(examples)), cache.projection
    else:
        data = Views(examples.take(chosen), architecture.framing, architecture.zoom, experiment.occluded)
        projection = None
    task = HandTask(architecture, hand, experiment.loss, projection, imagenet, first)
    trained = train(task, data, experiment.recipe, folder, machine, description)
    if not trained.is_main_process:
        return None
    out = folder / "checkpoint"
    if not (out / MANIFEST).exists():  # A finished run keeps its checkpoint, and any calibration added to it.
        record = description | {"rounds": [asdict(result) for result in trained.rounds]}
        record = {name: value for name, value in record.items() if name not in ("architecture", "hand")}
        trained.model.load_state_dict(trained.posterior.draw(), strict=False)  # A checkpoint is one draw a member.
        frozen = imagenet if architecture.trunk == "frozen" else None
        calibration = start.calibration if start else Calibration()
        save_checkpoint(out, Checkpoint(trained.model, calibration, record, frozen))
    return out
