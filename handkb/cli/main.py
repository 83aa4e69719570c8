"""The `handkb` command. Each subcommand is a function in a module of its name, imported only when it is called."""

import sys
from collections.abc import Sequence
from importlib import import_module

from handkb import __version__
from handkb.cli.reporting import WRONG_CALL, guarded
from handkb.support.errors import needs_full_install

COMMANDS = {
    "predict": "find the hands in photos and videos, and write meshes, overlays and figures",
    "stream": "track hands live, for a window, an avatar, a web page or a pipe",
    "fit": "make meshes and error bars from 2D keypoints alone",
    "measure": "report ranges of motion, tapping or tremor, from clips, photos or several views",
    "retarget": "turn a hand in a clip, a photo or a webcam into a robot hand's joint commands",
    "demo": "serve the demo page",
    "label": "make 2D labels for photos, with a model",
    "train": "train a hand checkpoint from 2D or 3D labels, or another task by its name",
    "reproduce": "measure one of the paper's tables on MNIST or CIFAR",
    "evaluate": "measure a checkpoint on photos with 3D truth or 2D labels",
    "calibrate": "fit a checkpoint's error bars to photos with 3D truth",
    "occlude": "write occluded copies of photos with 3D truth",
    "download": "fetch the pretrained files now, to work offline later",
    "export": "write a checkpoint as one ONNX file, or as a web page's models",
}


def main(arguments: Sequence[str] | None = None) -> int:
    command, *rest = (sys.argv[1:] if arguments is None else arguments) or [""]
    if command in COMMANDS:
        return guarded(lambda: _run(command, rest))
    if command == "--version":
        print(__version__)
        return 0
    asked = command in ("-h", "--help")
    lines = [f"handkb: no command {command!r}"] if command and not asked else []
    lines += ["usage: handkb COMMAND [--help]", *(f"  {name:<10} {text}" for name, text in COMMANDS.items())]
    print("\n".join(lines), file=sys.stdout if asked else sys.stderr)
    return 0 if asked else WRONG_CALL


def _run(command: str, arguments: Sequence[str]) -> int | None:
    """A module with a `main` of its own parses its arguments itself."""
    import tyro

    with needs_full_install(f"handkb {command}"):
        module = import_module(f"handkb.cli.{command}")
        if hasattr(module, "main"):
            return module.main(arguments)
        return tyro.cli(getattr(module, command), prog=f"handkb {command}", args=arguments)
