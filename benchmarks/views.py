"""Measure what several views gain over one: on FreiHAND's instants, on `six_views`, and on two calibrated webcams."""

import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tyro
from measures.six_views import STRAIGHT_MIDDLE_FINGERS
from measures.stereo import fused_frames, reprojection_px

from handkb.cli.reporting import guarded
from handkb.estimate.estimator import HandEstimator
from handkb.estimate.fusion import shipped_model
from handkb.estimate.hand import Hand
from handkb.estimate.matching import Fuser, RigError
from handkb.hand.skeleton import bone_length_m
from handkb.imaging.album import Album
from handkb.imaging.photo import read_photo
from handkb.support.threads import one_blas_thread
from handkb.train.evaluation.instants import Shots, drawn, official_pairs, read_instants, true_transforms
from handkb.train.evaluation.metrics import FINGER_PIPS, aligned_errors_mm, bends_deg

TIMED_PAIRS = 60
COLUMNS = (
    *("Views", "Sets", "One view, mm", "Fused, mm", "Ratio", "Unaligned, median mm", "Length, % off"),
    *("Radius, mm", "Coverage, %", "PIP error, one view, °", "Fused, °", "A view is refused, %"),
)


@one_blas_thread()
def main(
    freihand: tuple[Path, Path] | None = None,
    split: str = "test",
    six_views: Path | None = None,
    stereo: Path | None = None,
    checkpoint: str = "default",
) -> None:
    """Each FreiHAND photo is read as one right hand.

    Args:
        freihand: freihand_labels.npz, and the folder of FreiHAND's 32,560 green-screen photos.
        split: test or validation.
        six_views: The folder of that set.
        stereo: The folder of two clips and their calibration, as TemugeB/handpose3d has them.
        checkpoint: default, resnet50, or a folder.
    """
    estimator = HandEstimator(checkpoint)
    if freihand:
        instants = read_instants(estimator, *freihand, split)
        pairs, fours = official_pairs(instants), list(drawn(instants, 4))
        print(f"| {' | '.join(COLUMNS)} |\n|{' --- |' * len(COLUMNS)}")
        for name, sets in (("Two", pairs), ("Four", fours)):
            for calibrated in (False, True):
                print(f"| {name}{', calibrated' * calibrated} | {row(estimator, sets, calibrated)} |", flush=True)
        print(f"Time of two views over one's: {time_ratio(estimator, pairs[:TIMED_PAIRS]):.2f}")
    if six_views:
        bends = ", ".join(f"{bend:.1f}" for bend in straight_pips_deg(estimator, six_views))
        print(f"Straight middle fingers' PIP, from views 1 to 3, °: {bends}")
    if stereo:
        frames = fused_frames(estimator, stereo)
        for camera in range(2):
            print(
                f"Median reprojection in camera {camera}: {reprojection_px(estimator, stereo, frames, camera):.1f} px"
            )


def fused(estimator: HandEstimator, shots: Shots, calibrated: bool) -> Hand:
    """Where the views are refused, it is the first one's own answer."""
    transforms = true_transforms(shots) if calibrated else None
    fuser = Fuser([shot.photo.name for shot in shots], estimator.calibration, shipped_model(), transforms)
    views = [shot.estimate for shot in shots]
    groups = fuser.match([[view] for view in views]) if calibrated else [dict(enumerate(views))]
    try:
        return (fuser.fuse(groups, views[0].camera)[0] or views[0]).hand()
    except RigError:
        return views[0].hand()


def row(estimator: HandEstimator, sets: Sequence[Shots], calibrated: bool) -> str:
    """One view's error is the mean over all the views of the same sets."""
    hands = [fused(estimator, shots, calibrated) for shots in sets]
    joints_m, truths_m = np.array([h.joints_as("mano") for h in hands]), np.array([s[0].truth_m for s in sets])
    own_m = np.array([[shot.estimate.hand().joints_as("mano") for shot in shots] for shots in sets])
    one_mm = aligned_errors_mm(own_m, np.array([[shot.truth_m for shot in shots] for shots in sets])).mean()
    errors_mm, radii_mm = aligned_errors_mm(joints_m, truths_m), np.array([hand.joint_radius_mm for hand in hands])
    unaligned_mm = 1000 * np.median(np.linalg.norm(joints_m - truths_m, axis=-1).mean(1))
    lengths = 100 * (bone_length_m(joints_m) / bone_length_m(truths_m) - 1)
    true_deg = bends_deg(truths_m)[:, FINGER_PIPS]
    cells = [
        f"{len(sets)} | {one_mm:.2f} | {errors_mm.mean():.2f} | {errors_mm.mean() / one_mm:.2f}",
        f"{unaligned_mm:.1f} | {lengths.mean():+.1f} ± {lengths.std():.1f}" if calibrated else " | ",
        f"{radii_mm.mean():.1f} | {100 * np.mean(errors_mm <= radii_mm):.1f}",
        f"{np.abs(bends_deg(own_m)[..., FINGER_PIPS] - true_deg[:, None]).mean():.1f}",
        f"{np.abs(bends_deg(joints_m)[:, FINGER_PIPS] - true_deg).mean():.1f}",
        f"{100 * np.mean([not hand.views or None in hand.views for hand in hands]):.1f}",
    ]
    return " | ".join(cells)


def time_ratio(estimator: HandEstimator, pairs: Sequence[Shots]) -> float:
    """From decoded photos and with no hint, in turns."""
    times = []
    for shots in pairs:
        one, other = (read_photo(shot.photo).pixels for shot in shots)
        start = time.perf_counter()
        found = all([estimator.predict(one), estimator.predict(other)])
        middle = time.perf_counter()
        if found and estimator.predict_views([one, other]):
            times.append(((middle - start) / 2, time.perf_counter() - middle))
    single, double = np.median(times, 0)
    return float(double / single)


def straight_pips_deg(estimator: HandEstimator, folder: Path) -> list[float]:
    files = {Path(name).stem: folder / name for name in Album(folder).names()}
    shapes = [[files[f"{name[:-1]}{view}"] for view in (1, 2, 3)] for name in STRAIGHT_MIDDLE_FINGERS]
    hands = [estimator.predict_views(photos, cropped=True, side="right")[0] for photos in shapes]
    return [hand.angles_deg["middle_pip_flexion"].value for hand in hands]


if __name__ == "__main__":
    raise SystemExit(guarded(lambda: tyro.cli(main, description=__doc__)))
