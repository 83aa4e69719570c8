"""handkb train, of hands or of a named task. `--preset` chooses the defaults of the other flags."""

import argparse
import json
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, TypeVar

import tyro

from handkb.cli.reporting import WRONG_CALL, report
from handkb.core.recipe import Machine
from handkb.experiments.catalogue import find_task
from handkb.experiments.plugin import Plugin
from handkb.experiments.plugin_training import RESULTS, train_plugin
from handkb.networks.open_hand import load_hand
from handkb.runtime.manifest import read_manifest, shipped
from handkb.support.errors import InputError
from handkb.support.files import read_json, write_json
from handkb.support.terms import require_permissive
from handkb.train.data.backgrounds import Backgrounds
from handkb.train.data.examples import from_label_files
from handkb.train.fitting.pipeline import Fitting, Truth, complete
from handkb.train.importing import import_labels
from handkb.train.presets import PRESETS, Experiment, fine_tuning
from handkb.train.training import FITTING, begun_with, pose_terms, train_hands


def main(arguments: Sequence[str]) -> int | None:
    if arguments and not arguments[0].startswith("-"):
        return _train_task(arguments[0], arguments[1:])
    defaults = chosen_preset(arguments, "default", "handkb train")
    parser = argparse.ArgumentParser("handkb train", add_help=False, allow_abbrev=False)
    parser.add_argument("--from", dest="start")
    if (first := parser.parse_known_args(arguments)[0].start) is not None:
        defaults = fine_tuning(read_manifest(first))

    def train(
        labels: list[Path],
        out: Path,
        weights: tuple[float, ...] = (),
        backgrounds: Path | None = None,
        truth: tuple[Path, ...] = (),
        hold_out: bool = True,
        permissive: bool = False,
        half: bool = False,
        preset: str = "default",
        mano: Path | None = None,
        imagenet: Path | None = None,
        start: Annotated[str | None, tyro.conf.arg(name="from")] = None,
        experiment: Annotated[Experiment, tyro.conf.arg(name="")] = defaults,
        fitting: Annotated[Fitting, tyro.conf.arg(name="")] = Fitting(),
        machine: Annotated[Machine, tyro.conf.arg(name="")] = Machine(),
    ) -> None:
        """Train a whole checkpoint from 2D or 3D labels: its pose, its errors and its calibration. It resumes a run.

        A run refuses changed settings, except --device, --mixed-precision, --workers and --save-every. It resumes with
        the labels that it began with, so give later truth to `handkb calibrate`. A loss that is not finite stops it,
        and keeps the last good state. With --architecture.tuned-stages it first trains with the encoder frozen, in
        OUT/frozen, and then goes on as the --tuning flags say.

        For other tasks: `handkb train TASK --help`, with decoy-mnist, rotated-mnist, gray-cifar10 or module:object.

        Args:
            labels: handkb's label files, COCO-keypoints files, YOLO-pose folders or FreiHAND's folder.
                That is read as 3D labels in MANO's convention, less the instants that its tools hold out.
            out: The run's folder.
            weights: For each of the labels, how many views of each of its hands an epoch holds, for each draw.
            backgrounds: A folder of photos without hands, to put behind hands that stand before a green screen.
                Up to 500 are used.
            truth: Folders with truth.npz to calibrate on. FOLDER:mano says that its joints follow MANO's convention.
            hold_out: Keep a tenth of the 3D labels each for the calibration and the error head, if they have no others.
                That is 30 to 600 hands, and 100 to 3,000, and only where it takes under a third of the labels.
                Labels whose articulation is not fully trusted are never held out.
            permissive: Refuse any source that is non-commercial, share-alike or without stated terms.
                A label file states its terms in its header, and a folder of pictures in its terms.json.
            half: Store the pose's weights in 16-bit floats, at half the size.
            preset: Sets the defaults of the flags below: default, robust, supervised, resnet50, paper or shared-trunk.
            mano: Train your MANO_RIGHT file in place of the open hand. If it moves, name it again when you predict.
            imagenet: ResNet-50's weights as a safetensors file, in place of the download.
            start: Fine-tune this checkpoint, gently. It sets the defaults of the flags below, in place of the preset.
                Only Stage 2 runs. The error head and the calibration are fitted anew, or left out.
                The detector, hand model and architecture stay, but it may add tuned stages or learnt flesh.
        """
        manifest = read_manifest(start, mano) if start else None
        if manifest:
            mano, imagenet = mano or manifest.mano, imagenet or manifest.imagenet
        sources, unseen, begun = list(map(import_labels, labels)), Truth.read(truth, fitting), begun_with(out)
        # A run goes on with the labels that it began with.
        kept = unseen.hold_out(sources) if hold_out and (not begun or "held_out" in begun) else sources
        held = sum(len(one.photos) - len(other.photos) for one, other in zip(sources, kept, strict=True))
        examples, scenery = (
            from_label_files(labels, dict(zip(labels, kept, strict=True)).__getitem__),
            Backgrounds(backgrounds) if backgrounds else None,
        )
        examples = examples.weighted(weights) if weights else examples
        notes = {name: value for name, value in (("weights", weights), ("held_out", held)) if value}
        hand, donor = load_hand(mano), fitting.detector.start or "default"
        if permissive:
            donor = fitting.detector.start or next((name for name in shipped() if name == "permissive"), donor)
            for path, source in zip(labels, sources, strict=True):
                require_permissive(path, source.all_terms)
            require_permissive(f"{out}: its pose", pose_terms(examples, experiment, hand, manifest, scenery))
            first_terms = (manifest or read_manifest(donor)).terms["detector"]
            parts = {"detector": fitting.detector.terms(first_terms, kept, scenery or Backgrounds())} | unseen.terms
            for part, terms in parts.items():
                require_permissive(f"{out}: its {part}", terms)
        if folder := train_hands(
            examples, experiment, hand, out, machine, imagenet, notes, manifest, scenery, donor, half
        ):
            trained, record = read_manifest(folder, mano), out / FITTING
            asked = json.loads(json.dumps({"truth": truth} | asdict(fitting), default=str))
            # A finished run keeps what was fitted to it, then or later, unless the command asks for something new.
            done = record.exists() and read_json(record, "a record of what was fitted") == asked
            if done or (trained.calibration.factors and not truth and fitting == Fitting()):
                complete(trained, Truth())
            else:
                complete(trained, unseen, fitting, kept, scenery, machine.device)
                write_json(record, asked)
            if permissive:  # The run may have been finished before, under other terms.
                require_permissive(folder, read_manifest(folder, mano).all_terms)
            print(f"checkpoint: {folder}")

    tyro.cli(train, prog="handkb train", args=arguments)
    return None


def _train_task(name: str, arguments: Sequence[str]) -> int | None:
    if ":" in name:  # As under `python -m`, the user's module may be in the working folder.
        sys.path.insert(0, str(Path.cwd()))
    try:
        presets = find_task(name).presets()
    except InputError as error:
        report(error)
        return WRONG_CALL
    program, usual = f"handkb train {name}", Path("runs") / name.replace(":", "-")
    defaults = choose(presets, arguments, "default", program)

    def train(
        data: Path | None = None,
        out: Path = usual,
        preset: str = "default",
        plugin: Plugin = defaults,
        machine: Annotated[Machine, tyro.conf.arg(name="")] = Machine(),
    ) -> None:
        """Train a task by both stages, and measure it. The same command resumes a run.

        Args:
            data: A folder with the task's data. Without it, the built-in tasks download theirs.
            out: The run's folder.
            preset: Sets the defaults of the flags below.
        """
        if scores := train_plugin(plugin, out, data, machine).scores:
            width = max(map(len, scores))
            print(*(f"{key:<{width}}  {value:.4g}" for key, value in scores.items()), sep="\n")
            print(f"results: {out / RESULTS}")

    train.__annotations__["plugin"] = Annotated[type(defaults), tyro.conf.arg(name="")]
    tyro.cli(train, prog=program, args=arguments)
    return None


T = TypeVar("T")


def chosen_preset(arguments: Sequence[str], default: str, program: str) -> Experiment:
    return choose(PRESETS, arguments, default, program)


def choose(presets: Mapping[str, T], arguments: Sequence[str], default: str, program: str) -> T:
    parser = argparse.ArgumentParser(program, add_help=False, allow_abbrev=False)
    parser.add_argument("--preset", choices=presets, default=default)
    return presets[parser.parse_known_args(arguments)[0].preset]
