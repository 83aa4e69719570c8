"""handkb fit"""

from pathlib import Path

from handkb.cli.inputs import distinct_stems
from handkb.cli.reporting import Failures, report
from handkb.estimate.estimator import HandEstimator
from handkb.estimate.placement import check_length, photo_camera
from handkb.export.exports import Export, export_hands
from handkb.export.job import earlier_result
from handkb.export.results import beside, write_results
from handkb.hand.intrinsics import read_intrinsics
from handkb.hand.skeleton import Side
from handkb.imaging.album import Album
from handkb.support.errors import InputError
from handkb.train.data.foreign_labels import read_annotations


def fit(
    labels: Path,
    /,
    out: Path = Path("out"),
    side: Side | None = None,
    intrinsics: str | None = None,
    hand_length_mm: float | None = None,
    export: tuple[Export, ...] = (),
) -> int:
    """Make each hand's mesh and error bars from its 2D keypoints. The photo is only drawn on.

    Args:
        labels: A file from `handkb label`, a COCO-keypoints file, or a YOLO-pose folder.
        out: The folder for the results, which are those of `handkb predict`.
        side: The side of every hand whose label gives none. Keypoints alone say little of it.
        intrinsics: fx,fy,cx,cy in pixels, or a file that holds them or the camera matrix.
        hand_length_mm: From the wrist to the tip of the straight middle finger. It fixes size and distance.
        export: Further files.
    """
    given, length_m = read_intrinsics(intrinsics), check_length(hand_length_mm and hand_length_mm / 1000)
    folder, photos = read_annotations(labels)
    album, estimator, failed = Album(folder), HandEstimator(), Failures()
    for name, stem in distinct_stems({name: Path(name) for name in photos}).items():
        try:
            earlier_result(beside(out / stem, "json"))
            photo = album.read(name)
            camera = given.for_picture(photo.pixels.shape[1::-1]) if given else photo_camera(photo, 0)
            hands = [
                estimator.from_keypoints(points_px, known or side, camera=camera, hand_length_m=length_m)
                for points_px, known in photos[name]
            ]
        except InputError as error:
            failed(f"{labels}, {name}: {error}")
            continue
        export_hands(out / stem, hands, estimator, export)
        about = {"photo": str(folder / name), "keypoints": str(labels), "hand_model": estimator.hand_model}
        print(f"{name}: {len(hands)} fitted -> {write_results(out / stem, photo.pixels, hands, about)['json']}")
        for hand in hands:
            if hand.verdict == "unlike the training data":
                report(f"{labels}, {name}: {hand.reason}")
    return failed.status
