"""handkb train TASK"""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import tyro

from handkb.cli.presets import choose
from handkb.cli.reporting import WRONG_CALL, report
from handkb.core.errors import InputError
from handkb.core.recipe import Machine
from handkb.tasks.catalogue import find_task
from handkb.tasks.plugin import Plugin
from handkb.tasks.plugin_training import RESULTS, train_plugin


def main(name: str, arguments: Sequence[str]) -> int | None:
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
