"""handkb export"""

from pathlib import Path

from handkb.runtime.manifest import read_manifest
from handkb.support.errors import InputError
from handkb.support.files import write_bytes
from handkb.support.ownership import Claim
from handkb.support.progress import progress


def export(
    checkpoint: str = "default", /, out: Path | None = None, mano: Path | None = None, overwrite: bool = False
) -> None:
    """Write a checkpoint as one ONNX file: crops in, and poses, joints and meshes out.

    Args:
        checkpoint: default, resnet50, or a folder.
        out: The file to write. It is NAME.onnx unless you name one.
        mano: The MANO file of a checkpoint that was trained with one.
        overwrite: Replace a file that is not handkb's unchanged export of the same weights.
    """
    manifest = read_manifest(checkpoint, mano)
    out = out or Path(f"{Path(checkpoint).resolve().name}.onnx")
    if out.suffix.lower() != ".onnx" or out.is_dir():
        raise InputError(f"{out}: expected the name of a file that ends in .onnx")
    claim = Claim([out], [manifest.weights.sha256], [mano], overwrite=overwrite)
    with progress("Exporting", None), claim.writing() as folder:
        from handkb.networks.export import checkpoint_as_onnx

        write_bytes(folder / out.name, checkpoint_as_onnx(manifest))
    print(f"{checkpoint} -> {out}")
