"""Render the open hand into a folder with FreiHAND's layout and exact 3D truth."""

from pathlib import Path

import tyro

from handkb.cli.reporting import guarded
from handkb.support.ownership import Claim
from handkb.train.data.freihand import SYNTHETIC_MARKER
from handkb.train.rendering.synthetic_freihand import write_synthetic


def main(out: Path, training: int = 1000, evaluation: int = 200, seed: int = 0, overwrite: bool = False) -> None:
    """Render the open hand into a folder with FreiHAND's layout and exact 3D truth.

    Args:
        out: The folder for the set.
        training: Samples for training. Each is rendered in four versions.
        evaluation: Samples for evaluation.
        seed: The same seed gives the same hands.
        overwrite: Replace files that are not this tool's unchanged result of the same seed.
    """
    tables = [f"{part}_{name}.json" for part in ("training", "evaluation") for name in ("K", "xyz", "verts", "scale")]
    claim = Claim([out / name for name in (SYNTHETIC_MARKER, *tables)], [f"seed {seed}"], overwrite=overwrite)
    with claim.writing() as folder:
        write_synthetic(folder, training, evaluation, seed)
    print(f"{out}: {training} training and {evaluation} evaluation samples")


if __name__ == "__main__":
    raise SystemExit(guarded(lambda: tyro.cli(main)))
