"""Measure the paper's hand table."""

import sys
from pathlib import Path
from typing import Annotated

import tyro

from handkb.cli.reporting import guarded
from handkb.cli.train import chosen_preset
from handkb.core.recipe import Machine
from handkb.experiments.hand_table import METHODS, Scorer, Variant, markdown, measure
from handkb.support.files import write_bytes, write_json
from handkb.support.ownership import Claim
from handkb.train.data.examples import from_label_files
from handkb.train.evaluation.truth import read_truth
from handkb.train.presets import Experiment


def main(arguments: list[str]) -> None:
    defaults = chosen_preset(arguments, "default", "hand_table.py")

    def table(
        labels: list[Path],
        truth: tuple[Path, ...],
        out: Path,
        preset: str = "default",
        shares: tuple[float, ...] = (1.0, 0.05),
        seeds: tuple[int, ...] = (0, 1, 2),
        synthetic: int = 200,
        methods: tuple[Variant, ...] = METHODS,
        erased: bool = False,
        overwrite: bool = False,
        experiment: Annotated[Experiment, tyro.conf.arg(name="")] = defaults,
        machine: Annotated[Machine, tyro.conf.arg(name="")] = Machine(),
    ) -> None:
        """Train each method, score them, and write table.md and table.json. The same command resumes.

        Args:
            labels: Label files. Their 3D joints are used by the row 3d-supervised alone.
            truth: Folders of photos with truth.npz. FOLDER:mano names the convention of its joints.
            out: The folder for the runs and the table.
            preset: Sets the defaults of the flags below: default or resnet50.
            shares: Shares of the training photos.
            seeds: One run for each.
            synthetic: Synthetic hands to measure E_V on.
            methods: The rows. -poses adds real poses to the knowledge, and -mean-precision takes H for N times H.
            erased: Also score copies of the first truth folder with a part of each hand erased, as in FreiHAND-O.
            overwrite: Replace a table that is not this tool's unchanged result of the same labels and truth.
        """
        sets = [read_truth(folder) for folder in truth]
        inputs = [*(file for file in labels if file.is_file()), *(each.folder / "truth.npz" for each in sets)]
        claim = Claim([out / "table.json", out / "table.md"], inputs, overwrite=overwrite)
        scorer = Scorer(sets, synthetic, erased)
        if rows := measure(from_label_files(labels), experiment, scorer, shares, seeds, out, machine, methods):
            with claim.writing() as folder:
                write_json(folder / "table.json", rows)
                write_bytes(folder / "table.md", markdown(rows).encode())
            print(markdown(rows), end="")

    tyro.cli(table, args=arguments)


if __name__ == "__main__":
    raise SystemExit(guarded(lambda: main(sys.argv[1:])))
