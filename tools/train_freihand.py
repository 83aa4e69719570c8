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
from handkb.networks.open_hand import load_hand
from handkb.support.files import write_json
from handkb.train.data.freihand import VERSIONS, Version, training_examples, validation_split
from handkb.train.presets import Experiment
from handkb.train.training import train_hands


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
        experiment: Annotated[Experiment, tyro.conf.arg(name="")] = defaults,
        machine: Annotated[Machine, tyro.conf.arg(name="")] = Machine(workers=2),
    ) -> None:
        """Train on FreiHAND's 2D keypoints, then score the held-out samples. The same command resumes a run.

        Args:
            data: The unpacked FreiHAND_pub_v2 folder.
            mano: Your MANO_RIGHT.pkl. Without it the open hand is trained.
            out: The run's folder.
            preset: Sets the defaults of the flags below: paper, shared-trunk, resnet50 (frozen trunk) or default.
            versions: The image versions to train on.
            validation_share: The share of samples held out, in all their versions.
            imagenet: ResNet-50's weights as a safetensors file, in place of the download.
        """
        hand = load_hand(mano)
        if mano is None:
            print("No --mano file was given, so the open hand is trained.", file=sys.stderr)
        examples = training_examples(data, validation_share, versions)
        held_out = validation_split(data, validation_share) if validation_share else None
        notes = {"validation_share": validation_share}
        if not (checkpoint := train_hands(examples, experiment, hand, out, machine, imagenet, notes)):
            return
        print(f"checkpoint: {checkpoint}")
        if held_out is not None:
            estimator = HandEstimator(checkpoint, machine.device, mano=mano)
            scores = score_split(predict_split(estimator, held_out), held_out, estimator.model.limits)
            write_json(out / "validation.json", scores)
            print(f"{len(held_out.photos)} held-out samples\n{score_lines(scores)}")

    tyro.cli(train, args=arguments)


if __name__ == "__main__":
    raise SystemExit(guarded(lambda: main(sys.argv[1:])))
