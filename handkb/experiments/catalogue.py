"""Finding a task by its name: one of ours, one that a package registers, or `module:object`."""

import inspect
from importlib import import_module
from importlib.metadata import entry_points

from handkb.experiments.plugin import Plugin
from handkb.support.errors import InputError

ENTRY_POINTS = "handkb.tasks"
_OURS = {
    "decoy-mnist": "handkb.experiments.decoy_mnist:DecoyMnist",
    "rotated-mnist": "handkb.experiments.rotated_mnist:RotatedMnist",
    "gray-cifar10": "handkb.experiments.gray_cifar10:GrayCifar10",
}


def known_tasks() -> dict[str, str]:
    return {point.name: f"{point.module}:{point.attr}" for point in entry_points(group=ENTRY_POINTS)} | _OURS


def find_task(name: str) -> Plugin:
    """The object may be a plugin, or a plugin's class."""
    known = known_tasks()
    module, _, attribute = known.get(name, name).partition(":")
    if not attribute or not all(part.isidentifier() for part in module.split(".")):
        raise InputError(f"no task {name!r}; choose {', '.join(sorted(known))}, or give your own as module:object")
    try:
        found = getattr(import_module(module), attribute, None)
    except ImportError as error:
        raise InputError(f"task {name}: cannot import {module} ({error})") from error
    if inspect.isclass(found) and issubclass(found, Plugin):
        if inspect.isabstract(found):
            raise InputError(f"task {name}: {attribute} lacks {', '.join(sorted(found.__abstractmethods__))}")
        found = found()
    if not isinstance(found, Plugin):
        raise InputError(f"task {name}: {module} has no {attribute} that is a handkb.experiments.plugin.Plugin")
    return found
