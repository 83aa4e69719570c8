"""Command lines on which `--preset` chooses the defaults of the other flags."""

import argparse
from collections.abc import Sequence

from handkb.tasks.hand_presets import PRESETS, Experiment


def chosen_preset(arguments: Sequence[str], default: str, program: str) -> Experiment:
    parser = argparse.ArgumentParser(program, add_help=False, allow_abbrev=False)
    parser.add_argument("--preset", choices=PRESETS, default=default)
    return PRESETS[parser.parse_known_args(arguments)[0].preset]
