"""handkb calibrate"""

from pathlib import Path

from handkb.estimate.estimator import HandEstimator
from handkb.estimate.verdict import PROMISED_MM
from handkb.runtime.manifest import find_checkpoint, save_calibration
from handkb.support.errors import InputError
from handkb.train.evaluation import calibration
from handkb.train.evaluation.truth import read_truth


def calibrate(
    folders: list[Path],
    /,
    checkpoint: Path,
    device: str = "auto",
    mano: Path | None = None,
    occluded: bool = False,
    halves: tuple[Path, ...] = (),
) -> None:
    """Fit a checkpoint's error bars, write the numbers to its manifest, and print held-out coverage.

    Args:
        folders: Each holds photos and truth.npz. FOLDER:mano says that its joints follow MANO's convention.
        checkpoint: The folder of the checkpoint to change.
        device: auto, cpu or cuda.
        mano: The MANO file of a checkpoint that was trained with one.
        occluded: Also fit on occluded copies of the photos.
        halves: More folders, of which every other run of 25 photos is left out, to judge the result by.
    """
    if not (folders or halves):
        raise InputError("no folder with truth.npz was given")
    sets = [read_truth(folder) for folder in folders] + [read_truth(folder).half(0) for folder in halves]
    fitted, coverages = calibration.calibrate(HandEstimator(checkpoint, device, mano=mano), sets, occluded)
    save_calibration(find_checkpoint(checkpoint), fitted)
    print(f"{checkpoint}: factors {fitted.joint} (joint), {fitted.keypoint} (keypoint), {fitted.angle} (angle)")
    print(f"depth factor {fitted.depth}, weight of disagreement {fitted.disagreement}, floors {fitted.floors}")
    print(f"growth under occlusion {fitted.growth}, wrist factor {fitted.wrist}")
    if fitted.reliable_mm:
        print(f'a hand is "reliable" up to a mean radius of {fitted.reliable_mm} mm')
    else:
        print(f'too few hands were within {PROMISED_MM:g} mm in some set, so no hand will be called "reliable"')
    for coverage in coverages:
        shares = {"in held-out blocks": coverage.in_blocks, "from the other sets": coverage.from_other_sets}
        text = ", ".join(f"{share:.1%} {how}" for how, share in shares.items() if share is not None)
        print(f"{coverage.factor} coverage on {coverage.truth}: {text or 'too few photos to check'}")
