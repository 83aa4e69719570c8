"""handkb predict"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import tyro

from handkb.cli.inputs import name_photos
from handkb.cli.reporting import FAILED, WRONG_CALL, report
from handkb.core.errors import InputError
from handkb.core.progress import track
from handkb.hand.skeleton import Side
from handkb.imaging.photo import read_photo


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
    from handkb.inference.estimator import HandEstimator  # Torch takes seconds to load; --help need not wait.
    from handkb.output.results import write_results

    estimator = HandEstimator(checkpoint, device, mano=mano)
    fit = None
    if mano is not None:
        from handkb.hand.mano import Mano
        from handkb.inference.mano_fit import fit_mano

        fit = partial(fit_mano, Mano(mano))
    for path in track(list(stems), "Finding hands", show=len(stems) > 1):
        try:
            photo = read_photo(path)
        except InputError as error:
            failed(error)
            continue
        try:
            hands = estimator.predict(photo, cropped=cropped, side=side, box=box)
        except InputError as error:
            failed(InputError(f"{path}: {error}"))
            continue
        about = {"photo": str(path), "checkpoint": checkpoint, "hand_model": estimator.model.name}
        files = write_results(out / stems[path], photo.pixels, hands, about, list(map(fit, hands)) if fit else ())
        found = ", ".join(f"{hand.side} hand" for hand in hands) or "no hand found"
        print(f"{path}: {found} -> {files['json']}")
    return FAILED if errors else 0


def main(arguments: Sequence[str]) -> int:
    return tyro.cli(predict, prog="handkb predict", args=arguments)
