"""handkb export"""

from collections.abc import Sequence
from pathlib import Path

import tyro

from handkb.core.errors import InputError
from handkb.core.files import write_bytes
from handkb.core.progress import progress
from handkb.network.manifest import read_manifest


def export(checkpoint: str = "default", /, out: Path | None = None, mano: Path | None = None) -> None:
    """Write a checkpoint as one ONNX file: crops in, and poses, joints and meshes out.

    Args:
        checkpoint: default, resnet50, or a folder.
        out: The file to write. It is NAME.onnx unless you name one.
        mano: The MANO file of a checkpoint that was trained with one.
    """
    manifest = read_manifest(checkpoint, mano)
    out = out or Path(f"{Path(checkpoint).resolve().name}.onnx")
    if out.suffix.lower() != ".onnx" or out.is_dir():
        raise InputError(f"{out}: expected the name of a file that ends in .onnx")
    with progress("Exporting", None):
        from handkb.network.export import checkpoint_as_onnx

        write_bytes(out, checkpoint_as_onnx(manifest))
    print(f"{checkpoint} -> {out}")


def main(arguments: Sequence[str]) -> None:
    tyro.cli(export, prog="handkb export", args=arguments)
