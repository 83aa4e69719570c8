"""Command lines on which `--preset` chooses the defaults of the other flags."""

import argparse
from collections.abc import Mapping, Sequence
from typing import TypeVar

from handkb.tasks.hand_presets import PRESETS, Experiment

T = TypeVar("T")


def chosen_preset(arguments: Sequence[str], default: str, program: str) -> Experiment:
    return choose(PRESETS, arguments, default, program)


def choose(presets: Mapping[str, T], arguments: Sequence[str], default: str, program: str) -> T:
    parser = argparse.ArgumentParser(program, add_help=False, allow_abbrev=False)
    parser.add_argument("--preset", choices=presets, default=default)
    return presets[parser.parse_known_args(arguments)[0].preset]
