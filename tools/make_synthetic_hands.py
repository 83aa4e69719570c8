"""Render the open hand into a folder with FreiHAND's layout and exact 3D truth."""

from pathlib import Path

import tyro

from handkb.cli.reporting import guarded
from handkb.train.rendering.synthetic_freihand import write_synthetic


def main(out: Path, training: int = 1000, evaluation: int = 200, seed: int = 0) -> None:
    """Render the open hand into a folder with FreiHAND's layout and exact 3D truth.

    Args:
        out: A new folder.
        training: Samples for training. Each is rendered in four versions.
        evaluation: Samples for evaluation.
        seed: The same seed gives the same hands.
    """
    write_synthetic(out, training, evaluation, seed)
    print(f"{out}: {training} training and {evaluation} evaluation samples")


if __name__ == "__main__":
    raise SystemExit(guarded(lambda: tyro.cli(main)))
