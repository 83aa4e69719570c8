"""Measure what several views gain over one: on FreiHAND's instants, on `six_views`, and on two calibrated webcams."""

import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import tyro
from measures.six_views import STRAIGHT_MIDDLE_FINGERS
from measures.stereo import fused_frames, reprojection_px

from handkb.cli.reporting import guarded
from handkb.estimate.estimator import HandEstimator
from handkb.estimate.finish import finish
from handkb.estimate.hand import Hand
from handkb.estimate.views import Fuser, RigError
from handkb.hand.camera import Camera
from handkb.hand.skeleton import bone_length_m
from handkb.imaging.album import Album
from handkb.imaging.photo import read_photo
from handkb.support.files import read_arrays
from handkb.support.threads import one_blas_thread
from handkb.train.data.freihand import image_name
from handkb.train.evaluation.metrics import FINGER_PIPS, aligned_errors_mm, bends_deg
from handkb.train.evaluation.reads import Read, read_clean, true_transforms, view_sets
from handkb.train.evaluation.samples import Sample

TIMED_PAIRS, OTHER_POSE_MM, WRONG_PAIRS = 60, 15.0, 1000
Shots = Sequence[Read]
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
        checkpoint: default, permissive, resnet50, or a folder.
    """
    estimator = HandEstimator(checkpoint)
    if freihand:
        reads = list(read_clean(estimator, list(freihand_rows(*freihand, split))))
        pairs, fours = view_sets([read for read in reads if read.truth.is_placed], 2), view_sets(reads, 4, 1)
        print(f"| {' | '.join(COLUMNS)} |\n|{' --- |' * len(COLUMNS)}")
        for name, sets in (("Two", pairs), ("Four", fours)):
            for calibrated in (False, True):
                print(f"| {name}{', calibrated' * calibrated} | {row(estimator, sets, calibrated)} |", flush=True)
        print(*disagreements(estimator, pairs), sep="\n")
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


def freihand_rows(table: Path, photos: Path, split: str) -> Iterator[Sample]:
    """The trusted rows. Only an official one is exact in where it puts the hand."""
    rows = read_arrays(table, "split", "trusted", "source", "instant", "joints_m", "intrinsics")
    for row in np.flatnonzero((rows["split"] == split) & rows["trusted"]).tolist():
        joints_m, camera = rows["joints_m"][row].astype(float), Camera(*rows["intrinsics"][row].tolist())
        points_px = camera.project(joints_m) if rows["source"][row] == "official" else None
        load = partial(lambda path: read_photo(path).pixels, photos / image_name(row))
        yield Sample(str(row), load, "right", joints_m, points_px, None, "mano", camera, int(rows["instant"][row]))


def fused(estimator: HandEstimator, shots: Shots, rig: Sequence[np.ndarray] | None) -> Hand:
    """Where the views are refused, it is the first one's own answer."""
    views = [shot.posterior for shot in shots]
    fuser = Fuser([shot.truth.name for shot in shots], estimator.calibration, [view.camera for view in views], rig)
    try:
        fuser.check_rig(groups := fuser.match([[view] for view in views]))
        return finish(fuser.fuse(groups, views[0].camera)[0] or views[0], estimator.calibration)
    except RigError:
        return shots[0].hand


def disagreements(estimator: HandEstimator, pairs: Sequence[Shots]) -> Iterator[str]:
    """What should be fused beside what should not: views of two instants, and a rig whose cameras are swapped."""
    random = np.random.default_rng(0)
    mixed = [[pairs[one][0], pairs[other][1]] for one, other in random.integers(len(pairs), size=(WRONG_PAIRS, 2))]
    apart = [x for x in mixed if aligned_errors_mm(x[0].truth.joints_m, x[1].truth.joints_m).mean() > OTHER_POSE_MM]
    kinds = {
        "True pairs": [fused(estimator, pair, None) for pair in pairs],
        "True pairs, with their rig": [fused(estimator, pair, true_transforms(pair)) for pair in pairs],
        f"Poses over {OTHER_POSE_MM:g} mm apart": [fused(estimator, pair, None) for pair in apart],
        "Swapped cameras": [fused(estimator, pair, true_transforms(pair)[::-1]) for pair in pairs],
    }
    yield '| Pairs | Number | Fused, % | Fused and "reliable", % |\n| --- | --- | --- | --- |'
    for name, hands in kinds.items():
        both, reliable = np.array([(sum(map(bool, hand.views)) == 2, hand.verdict == "reliable") for hand in hands]).T
        yield f"| {name} | {len(hands)} | {100 * both.mean():.1f} | {100 * (both & reliable).mean():.1f} |"


def row(estimator: HandEstimator, sets: Sequence[Shots], calibrated: bool) -> str:
    """One view's error is the mean over all the views of the same sets."""
    hands = [fused(estimator, shots, true_transforms(shots) if calibrated else None) for shots in sets]
    joints_m, truths_m = np.array([h.joints_as("mano") for h in hands]), np.array([s[0].truth.joints_m for s in sets])
    own_m = np.array([[shot.hand.joints_as("mano") for shot in shots] for shots in sets])
    one_mm = aligned_errors_mm(own_m, np.array([[shot.truth.joints_m for shot in shots] for shots in sets])).mean()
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
        one, other = (shot.truth.load() for shot in shots)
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
