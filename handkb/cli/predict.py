"""handkb predict"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import tyro

from handkb.cli.batches import in_batches
from handkb.cli.inputs import name_photos
from handkb.cli.reporting import FAILED, WRONG_CALL, report
from handkb.core.errors import InputError
from handkb.core.progress import progress
from handkb.hand.skeleton import Side
from handkb.imaging.photo import read_photo
from handkb.inference.estimator import HandEstimator
from handkb.network.compiled import cores
from handkb.output.results import write_results

THREADS = 2
"""One reads or draws while the other runs the networks. Each may hold a large photo."""


def predict(
    inputs: list[Path],
    /,
    out: Path = Path("out"),
    checkpoint: str = "default",
    cropped: bool = False,
    side: Side | None = None,
    box: tuple[float, float, float, float] | None = None,
    device: str = "auto",
    mano: Path | None = None,
) -> int:
    """Write STEM.json, STEM.overlay.jpg and STEM.glb for each photo.

    Args:
        inputs: Photos, or folders of them.
        out: The folder for the results.
        checkpoint: default, resnet50, or a folder.
        cropped: Every photo is exactly one hand.
        side: The side of every hand, if you know it.
        box: Left, top, right and bottom, in pixels, of a box that holds exactly one hand.
        device: auto, cpu or cuda.
        mano: Your MANO_RIGHT file. Each hand's MANO parameters are added to STEM.json.
    """
    if not inputs:
        report("predict needs at least one photo or folder; see handkb predict --help")
        return WRONG_CALL
    errors: list[InputError] = []

    def failed(error: InputError) -> None:
        errors.append(error)
        report(error)

    if not (stems := name_photos(inputs, failed)):
        return FAILED
    estimator = HandEstimator(checkpoint, device, mano=mano)
    about = {"checkpoint": checkpoint, "hand_model": estimator.hand_model}
    fit = None
    if mano is not None:
        from handkb.hand.mano import Mano
        from handkb.inference.mano_fit import fit_mano

        fit = partial(fit_mano, Mano(mano))

    def work(paths: list[Path]) -> list[str | InputError]:
        """A line for each photo. If one of them is bad, they are done singly."""
        photos = []
        try:
            photos = [read_photo(path) for path in paths]
            found = estimator.predict_batch(photos, cropped=cropped, side=side, box=box)
        except InputError as error:
            if len(paths) > 1:
                return [line for path in paths for line in work([path])]
            return [InputError(f"{paths[0]}: {error}") if photos else error]
        lines: list[str | InputError] = []
        for path, photo, hands in zip(paths, photos, found, strict=True):
            fits = list(map(fit, hands)) if fit else ()
            files = write_results(out / stems[path], photo.pixels, hands, {"photo": str(path)} | about, fits)
            sides = ", ".join(f"{hand.side} hand" for hand in hands) or "no hand found"
            lines.append(f"{path}: {sides} -> {files['json']}")
        return lines

    with progress("Finding hands", len(stems), show=len(stems) > 1) as advance:
        for line in in_batches(work, stems, min(cores(), THREADS)):
            if isinstance(line, InputError):
                failed(line)
            else:
                print(line)
            advance(1)
    return FAILED if errors else 0


def main(arguments: Sequence[str]) -> int:
    return tyro.cli(predict, prog="handkb predict", args=arguments)
