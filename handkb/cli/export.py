"""handkb export"""

import logging
import shlex
import shutil
from pathlib import Path

from handkb.runtime.manifest import read_manifest
from handkb.support.errors import InputError
from handkb.support.files import write_bytes
from handkb.support.ownership import Claim
from handkb.support.progress import progress
from handkb.support.terms import all_permissive
from handkb.web import files

WEB_CHECKPOINT = "permissive"
"""A web page hands its model to every visitor, so its terms must allow that."""
_log = logging.getLogger(__name__)


def export(
    checkpoint: str | None = None,
    /,
    out: Path | None = None,
    web: Path | None = None,
    page: bool = True,
    mano: Path | None = None,
    overwrite: bool = False,
) -> None:
    """Write a checkpoint as one ONNX file, from crops to poses, joints and meshes; or as the model files of a web page.

    Args:
        checkpoint: default, permissive, resnet50, or a folder. If you name none: default, or with --web permissive.
        out: The file to write. It is NAME.onnx unless you name one.
        web: Write the model files of the browser package into this folder instead.
        page: With --web, add the ready page, if web/ has been built.
        mano: The MANO file of a checkpoint that was trained with one.
        overwrite: Replace a file that is not handkb's unchanged export of the same weights.
    """
    if web and out:
        raise InputError("--out names an ONNX file and --web a folder for a browser; give one of them")
    if web:
        _export_for_web(checkpoint or WEB_CHECKPOINT, web, page, mano, overwrite)
    else:
        _export_as_onnx(checkpoint or "default", out, mano, overwrite)


def _export_as_onnx(checkpoint: str, out: Path | None, mano: Path | None, overwrite: bool) -> None:
    manifest = read_manifest(checkpoint, mano)
    out = out or Path(f"{Path(checkpoint).resolve().name}.onnx")
    if out.suffix.lower() != ".onnx" or out.is_dir():
        raise InputError(f"{out}: expected the name of a file that ends in .onnx")
    claim = Claim([out], [manifest.weights.sha256], [mano], overwrite=overwrite)
    with progress("Exporting", None), claim.writing() as folder:
        from handkb.networks.export import checkpoint_as_onnx

        write_bytes(folder / out.name, checkpoint_as_onnx(manifest))
    print(f"{checkpoint} -> {out}")


def _export_for_web(checkpoint: str, out: Path, with_page: bool, mano: Path | None, overwrite: bool) -> None:
    files.check_runs_in_browser(manifest := read_manifest(checkpoint, mano))
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: is a file, and --web takes a folder")
    page = files.built_page() if with_page else None
    parts = [path.relative_to(page) for path in sorted(page.rglob("*")) if path.is_file()] if page else []
    names: list[str | Path] = [files.INDEX, files.CARD, *parts]
    try:
        claim = Claim([out / name for name in names], [manifest.weights.sha256], overwrite=overwrite)
    except InputError as error:
        raise InputError(str(error).replace("another --out", "another --web")) from error
    with progress("Exporting", None), claim.writing() as folder:
        files.write_models(manifest, folder)
        if page:
            shutil.copytree(page, folder, dirs_exist_ok=True)
    print(f"{checkpoint} -> {out}")
    if not all_permissive(manifest.all_terms):
        _log.warning(
            f"{checkpoint}: not all of its sources let anyone ship it, and a page gives each visitor a copy; "
            f"for a public page, export {WEB_CHECKPOINT}"
        )
    if page:
        print(f"To see its page: python -m http.server -b 127.0.0.1 -d {shlex.quote(str(out))}")
    elif with_page:
        print("For a ready page too, first run `npm ci` and `npm run build` in web/, and export from handkb's folder")
