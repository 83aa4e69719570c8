"""The paper's experiment on FreiHAND. For several GPUs or machines, start it with `accelerate launch`."""

import sys
from pathlib import Path
from typing import Annotated

import tyro

from handkb.cli.reporting import guarded
from handkb.cli.train import chosen_preset
from handkb.core.recipe import Machine
from handkb.estimate.estimator import HandEstimator
from handkb.experiments.freihand import predict_split, score_lines, score_split
from handkb.hand.camera import Camera
from handkb.networks.open_hand import load_hand
from handkb.runtime.manifest import read_manifest
from handkb.support.files import write_json
from handkb.train.data.backgrounds import Backgrounds
from handkb.train.data.examples import from_label_files
from handkb.train.data.freihand import (
    BY_INSTANT,
    VERSIONS,
    Split,
    Version,
    holds_out_instants,
    training_examples,
    validation_split,
)
from handkb.train.data.labels import LabelledHand, Labels, Source
from handkb.train.evaluation.samples import Sample, of_labels
from handkb.train.fitting.pipeline import CALIBRATION_HANDS, Truth, complete
from handkb.train.presets import Experiment
from handkb.train.training import begun_with, train_hands


def to_calibrate_on(split: Split) -> list[Sample]:
    """Whole instants, so that the allowance counts those. A rendered folder, or a few samples, give none."""
    least, most = CALIBRATION_HANDS
    if split.joints_m is None or split.convention != "mano" or len(split.photos) < least:
        return []
    photos = {
        photo.name: [LabelledHand.of_joints("right", joints_m, Camera.from_matrix(matrix))]
        for photo, joints_m, matrix in zip(split.photos, split.joints_m, split.intrinsics, strict=True)
    }
    (samples,) = of_labels([Labels(split.photos[0].parent, "", photos, Source(split.convention))])
    return sorted(samples, key=lambda sample: sample.instant or 0)[:most]


def main(arguments: list[str]) -> None:
    defaults = chosen_preset(arguments, "paper", "train_freihand.py")

    def train(
        data: Path,
        mano: Path | None = None,
        out: Path = Path("runs/freihand"),
        preset: str = "paper",
        versions: tuple[Version, ...] = VERSIONS,
        validation_share: float = 0.05,
        imagenet: Path | None = None,
        more_labels: tuple[Path, ...] = (),
        backgrounds: Path | None = None,
        experiment: Annotated[Experiment, tyro.conf.arg(name="")] = defaults,
        machine: Annotated[Machine, tyro.conf.arg(name="")] = Machine(workers=2),
    ) -> None:
        """Train on FreiHAND's 2D keypoints, then calibrate on the held-out samples and score them. It resumes a run.

        Args:
            data: The unpacked FreiHAND_pub_v2 folder.
            mano: Your MANO_RIGHT.pkl. Without it the open hand is trained.
            out: The run's folder.
            preset: Sets the defaults of the flags below: paper, shared-trunk, resnet50 (frozen trunk) or default.
            versions: The image versions to train on.
            validation_share: The share of instants held out, in all their views and versions.
            imagenet: ResNet-50's weights as a safetensors file, in place of the download.
            more_labels: Label files of further photos. Only their 2D keypoints are used.
            backgrounds: A folder of photos without hands, to replace the green screen in upright crops.
        """
        hand = load_hand(mano)
        if mano is None:
            print("No --mano file was given, so the open hand is trained.", file=sys.stderr)
        by_instant = holds_out_instants(begun_with(out))
        examples = training_examples(data, validation_share, versions, by_instant)
        examples = examples.joined(from_label_files(more_labels)) if more_labels else examples
        held_out = validation_split(data, validation_share, by_instant) if validation_share else None
        notes = {"validation_share": validation_share} | (BY_INSTANT if by_instant else {})
        scenery = Backgrounds(backgrounds) if backgrounds else None
        if not (checkpoint := train_hands(examples, experiment, hand, out, machine, imagenet, notes, None, scenery)):
            return
        manifest, truth = read_manifest(checkpoint, mano), Truth()
        if held_out is not None and not manifest.calibration.factors and (samples := to_calibrate_on(held_out)):
            truth.calibration["held-out samples"] = samples
        complete(manifest, truth, device=machine.device)
        print(f"checkpoint: {checkpoint}")
        if held_out is not None:
            estimator = HandEstimator(checkpoint, machine.device, mano=mano)
            scores = score_split(predict_split(estimator, held_out), held_out, estimator.model.limits)
            write_json(out / "validation.json", scores)
            print(f"{len(held_out.photos)} held-out samples\n{score_lines(scores)}")

    tyro.cli(train, args=arguments)


if __name__ == "__main__":
    raise SystemExit(guarded(lambda: main(sys.argv[1:])))
