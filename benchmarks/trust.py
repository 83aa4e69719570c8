"""Measure the error bars and the verdicts against 3D truth, on clean and on occluded photos."""

from pathlib import Path

import tyro
from measures import trust
from measures.six_views import STRAIGHT_MIDDLE_FINGERS, SixViews

from handkb.cli.reporting import guarded
from handkb.estimate.estimator import HandEstimator
from handkb.estimate.from_points import posterior_from_keypoints
from handkb.support.errors import InputError
from handkb.train.evaluation.reads import Read, read_clean, read_occluded
from handkb.train.evaluation.samples import of_truth
from handkb.train.evaluation.truth import read_truth

SEED = 0


def main(
    folders: list[Path],
    /,
    halves: tuple[Path, ...] = (),
    six_views: Path | None = None,
    keypoints: bool = False,
    checkpoint: str = "default",
) -> None:
    """Print a table. Clean photos are read as one hand of a known side, and occluded copies with no hint.

    Args:
        folders: Each holds photos and truth.npz. FOLDER:mano says that its joints follow MANO's convention.
        halves: More folders, of which only the photos count that `handkb calibrate --halves` leaves out.
        six_views: The folder of SignWriting's hand shapes.
        keypoints: Also measure hands that are fitted to the true 2D keypoints.
        checkpoint: default, permissive, resnet50, or a folder.
    """
    if not (sets := [*map(read_truth, folders), *(read_truth(folder).half(1) for folder in halves)]):
        raise InputError("no folder with truth.npz was given")
    estimator, columns = HandEstimator(checkpoint), {}
    calibration = estimator.calibration
    for truth in sets:
        clean = list(read_clean(estimator, samples := list(of_truth(truth))))
        figures = [*trust.radius_figures(clean), *trust.interval_figures(clean, calibration)]
        columns[truth.folder.name] = dict([*figures, *trust.covered_figures(estimator, clean, SEED)])
        if occluded := list(read_occluded(estimator, samples, SEED)):
            figures = [*trust.radius_figures(occluded), *trust.interval_figures(occluded, calibration)]
            columns[f"{truth.folder.name}, occluded"] = dict([*figures, trust.occlusion_auroc(clean, occluded)])
        if keypoints and truth.keypoints_px is not None:
            fits = [
                Read.of(
                    posterior_from_keypoints(
                        estimator.rig, calibration, s.landmarks_px, s.side, s.camera_of(s.load()), None
                    ),
                    s,
                    calibration,
                )
                for s in samples
            ]
            columns[f"{truth.folder.name}, from keypoints"] = dict(trust.radius_figures(fits))
    print("", "", *columns, "", sep=" | ")
    for measure in dict.fromkeys(measure for column in columns.values() for measure in column):
        print("", measure, *(column.get(measure, "") for column in columns.values()), "", sep=" | ")
    if six_views:
        shapes = {name.rpartition("_")[0] for name in STRAIGHT_MIDDLE_FINGERS}
        photos = [photo for photo in SixViews.read(six_views).photos if photo.stem.rpartition("_")[0] in shapes]
        print(*trust.straight_fingers([estimator.predict(p, cropped=True, side="right")[0] for p in photos]), sep=": ")


if __name__ == "__main__":
    raise SystemExit(guarded(lambda: tyro.cli(main, description=__doc__)))
