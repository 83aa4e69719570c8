"""From labelled hands to a checkpoint's pose. `handkb.train.fitting.pipeline` then fits the rest."""

from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from handkb.core.loop import precision_of, start_processes
from handkb.core.method import Trained, train
from handkb.core.recipe import Machine
from handkb.core.run import Round, claim_folder, has_started, saved_config
from handkb.core.task import Data
from handkb.core.tensor_file import save_tensors
from handkb.networks.checkpoint import load_network, save_network
from handkb.networks.hand_model import HandModel
from handkb.networks.hand_network import HandNetwork
from handkb.runtime.calibration import Calibration
from handkb.runtime.manifest import DETECTOR, MANIFEST, Manifest, read_manifest, save_fitted
from handkb.support.errors import InputError
from handkb.support.files import write_bytes
from handkb.support.terms import MEDIAPIPE, OPEN_HAND, Term, Terms
from handkb.train.data.backgrounds import Backgrounds
from handkb.train.data.examples import Examples
from handkb.train.data.features import Extractor, FeatureCache, cache_features, fit_projection
from handkb.train.data.partners import Partners
from handkb.train.data.views import Views
from handkb.train.presets import Experiment
from handkb.train.task import HandTask

FITTING = "fitting.json"
"""In a run's folder: the settings with which its checkpoint was last completed."""
_FROZEN = "frozen"
MANO = Term("MANO (Romero et al.)", "non-commercial")
IMAGENET = Term("ResNet-50's weights, from ImageNet", "non-commercial")
REAL_POSES = Term("The prior over poses, from Han et al. and DexYCB", "CC-BY-NC-4.0")


def begun_with(folder: Path) -> dict[str, Any] | None:
    """The description of the run in `folder`, if one has started, even if only with its tuned stages frozen."""
    return saved_config(folder if has_started(folder) else folder / _FROZEN)


def train_hands(
    examples: Examples,
    experiment: Experiment,
    hand: HandModel,
    folder: Path,
    machine: Machine = Machine(),
    imagenet: Path | None = None,
    notes: dict[str, Any] | None = None,
    start: Manifest | None = None,
    backgrounds: Backgrounds | None = None,
    detector: str = "default",
    half: bool = False,
) -> Path | None:
    """Train, or resume the run in `folder`. The main process returns the checkpoint's folder, and the others None.

    A run may `start` from a checkpoint, and then keeps its projection, but is not calibrated. Any other run with
    tuned stages first trains with them frozen, in the subfolder `frozen`. `backgrounds` replace green screens.
    The checkpoint gets the detector of `start`, or else of the checkpoint `detector`. With `half` it has 16-bit floats.
    """
    if "flesh" not in (begun_with(folder) or {}).get("architecture", ["flesh"]):  # It began before hands had any.
        experiment = replace(experiment, architecture=replace(experiment.architecture, flesh="lean"))
    architecture, recipe, first = experiment.architecture, experiment.recipe, load_network(start) if start else None
    flesh = "learnt" if first and first.flesh else architecture.flesh  # It may gain that head, and not lose it.
    allowed = architecture, architecture.frozen()
    if start and replace(start.architecture, refine=architecture.refine, flesh=flesh) not in allowed:
        raise InputError(f"{start.folder}: a run that starts from it cannot change its architecture")
    if start and start.hand != hand.name:
        raise InputError(
            f"{start.folder}: has the {start.hand} hand, so it cannot start a run of {hand.name}; drop --from or --mano"
        )
    if experiment.loss.pose_prior and hand.name != "open":
        raise InputError("the prior over poses is in the open hand's angles; with MANO, set --loss.pose-prior 0")
    if not experiment.loss.joint_weight:  # Or the 3D joints would still take the perspective out of their keypoints.
        examples = replace(examples, joints_px=None)
    device = start_processes(machine)
    chosen, _ = examples.split(experiment.share, recipe.seed)
    description = asdict(experiment) | {"hand": hand.fingerprint(), "hands": len(chosen), "labels": examples.digest()}
    description |= (notes or {}) | ({"start": start.weights.sha256} if start else {})
    description |= {"sources": list(map(asdict, examples.sources))} if examples.sources else {}
    description |= {"backgrounds": backgrounds.digest()} if backgrounds else {}
    warms_up = architecture.tuned_stages and not start
    opening = folder / _FROZEN if warms_up else folder
    frozen_run = {name: value for name, value in description.items() if name != "tuning"}
    frozen_run["architecture"] = asdict(architecture.frozen())
    claim_folder(folder, description)  # Before hours of features, and not after them.
    if warms_up:
        claim_folder(opening, frozen_run)
    task = HandTask(architecture, hand, experiment.loss, None, imagenet, first, examples.sources)
    viewed = partial(
        Views,
        framing=architecture.framing,
        zoom=architecture.zoom,
        occluded=experiment.occluded,
        backgrounds=backgrounds,
    )
    data: Data
    earlier: list[Round] = []
    if architecture.trunk == "frozen":
        extractor = Extractor(architecture, device, precision_of(machine), imagenet)
        cache = _cached(viewed(examples), experiment.draws, extractor, opening, first).only(chosen, len(examples))
        task = replace(task, projection=cache.projection)
        rules = {*experiment.loss.agreement, *["wrist"] * (architecture.flesh == "learnt")}
        cache = replace(cache, partners=Partners.of(examples, cache.rows, rules))
        if warms_up:
            heads = train(
                replace(task, architecture=architecture.frozen()), cache, recipe, opening, machine, frozen_run
            )
            task, recipe, earlier = replace(task, start=_drawn(heads)), experiment.tuning.after(recipe), heads.rounds
        data = cache.of_maps(architecture.tuned_stages) if architecture.tuned_stages else cache
    else:
        data = viewed(examples.take(chosen))
    trained = train(task, data, recipe, folder, machine, description)
    if not trained.is_main_process:
        return None
    out = folder / "checkpoint"
    if not (out / MANIFEST).exists():  # A finished run keeps its checkpoint, and any calibration added to it.
        record = description | {"rounds": [asdict(result) for result in [*earlier, *trained.rounds]]}
        record = {name: value for name, value in record.items() if name not in ("architecture", "hand")}
        frozen = imagenet if architecture.trunk == "frozen" else None
        (folder / FITTING).unlink(missing_ok=True)
        donor, terms = start or read_manifest(detector), pose_terms(examples, experiment, hand, start, backgrounds)
        write_bytes(out / DETECTOR, donor.detector.checked().read_bytes())
        save_network(out, _drawn(trained), record, frozen, half)
        save_fitted(out, Calibration(), {"pose": terms, "detector": donor.terms["detector"]})
    return out


def pose_terms(
    examples: Examples, experiment: Experiment, hand: HandModel, start: Manifest | None, backgrounds: Backgrounds | None
) -> Terms:
    """Of all that a run's pose weights rest on."""
    terms = {OPEN_HAND if hand.name == "open" else MANO, *(examples.terms or [Term("the training photos")])}
    terms.add(MEDIAPIPE if experiment.architecture.encoder == "landmark" else IMAGENET)
    terms.update([REAL_POSES] * bool(experiment.loss.pose_prior), start.terms["pose"] if start else ())
    return frozenset(terms).union(backgrounds.terms if backgrounds else ())


def _cached(views: Views, draws: int, extractor: Extractor, folder: Path, first: HandNetwork | None) -> FeatureCache:
    """The run keeps its projection: one fitted again on another machine would not suit its weights."""
    kept = folder / "projection.safetensors"
    if first is not None and first.projection is not None:
        save_tensors(kept, first.projection.state_dict())
    elif not has_started(folder):
        write_bytes(kept, fit_projection(views, extractor).read_bytes())
    return cache_features(views, draws, extractor, kept)


def _drawn(trained: Trained[HandNetwork]) -> HandNetwork:
    """A checkpoint is one draw of each member."""
    trained.model.load_state_dict(trained.posterior.draw(), strict=False)
    return trained.model
