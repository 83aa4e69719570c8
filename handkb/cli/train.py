"""handkb train"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import tyro

from handkb.cli import train_task
from handkb.cli.presets import chosen_preset
from handkb.core.recipe import Machine
from handkb.data.backgrounds import Backgrounds
from handkb.data.examples import from_label_files
from handkb.hand.catalogue import load_hand
from handkb.inference.importing import import_labels
from handkb.network.manifest import read_manifest
from handkb.tasks.hand_presets import Experiment, fine_tuning
from handkb.tasks.hand_training import train_hands


def main(arguments: Sequence[str]) -> int | None:
    if arguments and not arguments[0].startswith("-"):
        return train_task.main(arguments[0], arguments[1:])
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
        preset: str = "default",
        mano: Path | None = None,
        imagenet: Path | None = None,
        start: Annotated[str | None, tyro.conf.arg(name="from")] = None,
        experiment: Annotated[Experiment, tyro.conf.arg(name="")] = defaults,
        machine: Annotated[Machine, tyro.conf.arg(name="")] = Machine(),
    ) -> None:
        """Train a checkpoint from 2D or 3D labels, by both stages. The same command resumes a run.

        For other tasks: `handkb train TASK --help`, with decoy-mnist, rotated-mnist, gray-cifar10 or module:object.

        Args:
            labels: handkb's label files, COCO-keypoints files, YOLO-pose folders or FreiHAND's folder.
            out: The run's folder.
            weights: For each of the labels, how many views of each of its hands an epoch holds, for each draw.
            backgrounds: A folder of photos without hands, to put behind hands that stand before a green screen.
            preset: Sets the defaults of the flags below: default, robust, supervised, resnet50, paper or shared-trunk.
            mano: Train your MANO_RIGHT file in place of the open hand.
            imagenet: ResNet-50's weights as a safetensors file, in place of the download.
            start: Fine-tune this checkpoint, gently. It sets the defaults of the flags below, in place of the preset.
        """
        manifest = read_manifest(start, mano) if start else None
        if manifest:
            mano, imagenet = manifest.mano, imagenet or manifest.imagenet
        examples, hand = from_label_files(labels, import_labels), load_hand(mano)
        examples, scenery = (
            examples.weighted(weights) if weights else examples,
            Backgrounds(backgrounds) if backgrounds else None,
        )
        notes = {"weights": weights} if weights else None
        if checkpoint := train_hands(examples, experiment, hand, out, machine, imagenet, notes, manifest, scenery):
            print(f"checkpoint: {checkpoint}")

    tyro.cli(train, prog="handkb train", args=arguments)
    return None
