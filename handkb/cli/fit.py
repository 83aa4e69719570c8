"""handkb fit"""

from pathlib import Path

import numpy as np

from handkb.cli.inputs import distinct_stems
from handkb.cli.reporting import Failures, one_line, report
from handkb.estimate.estimator import HandEstimator
from handkb.estimate.finish import check_length
from handkb.estimate.posterior import photo_camera
from handkb.export.exports import Export, Exports, export_hands
from handkb.export.results import photo_files, write_results
from handkb.hand.camera import Camera
from handkb.hand.intrinsics import read_intrinsics
from handkb.hand.skeleton import Side
from handkb.imaging.album import Album
from handkb.imaging.photo import Photo, read_photo
from handkb.support.errors import InputError, check_pixels
from handkb.support.ownership import Claim
from handkb.train.data.foreign_labels import Annotation, read_annotations
from handkb.train.data.point_lists import read_point_list

MAX_BLANK_PIXELS = 100_000_000


def fit(
    labels: Path,
    /,
    out: Path = Path("out"),
    side: Side | None = None,
    intrinsics: str | None = None,
    hand_length_mm: float | None = None,
    export: tuple[Export, ...] = (),
    photo: Path | None = None,
    overwrite: bool = False,
) -> int:
    """Make each hand's mesh and error bars from its 2D keypoints. The photo is only drawn on.

    The hand is fitted from eight starts, under a prior of everyday gestures. It is less accurate than one from a photo,
    and seldom "reliable". Points that no hand explains are "unlike the training data".

    Args:
        labels: A file from `handkb label`, a COCO-keypoints file, a YOLO-pose folder, or a bare list of 21 points.
        out: The folder for the results, which are those of `handkb predict`.
        side: The side of every hand whose label gives none. Keypoints alone say little of it.
        intrinsics: fx,fy,cx,cy in pixels, or a calibration file, whose lens is used too.
        hand_length_mm: From the wrist to the tip of the straight middle finger. It fixes size and distance.
        export: Further files.
        photo: The photo of a bare list. Without it, the hand is drawn on grey.
        overwrite: Replace files in OUT that are not handkb's unchanged result of the same keypoints and photo.
    """
    given, length_m = read_intrinsics(intrinsics), check_length(hand_length_mm and hand_length_mm / 1000)
    if (bare := read_point_list(labels)) is not None:
        album, photos = None, {f"{labels.stem}.fit.json": [Annotation(bare, None)]}
    elif photo:
        raise InputError(f"{labels}: --photo is for a bare list of 21 points; labels name their own photos")
    else:
        folder, photos = read_annotations(labels)
        album = Album(folder)
    estimator, failed = HandEstimator(), Failures()
    uses = [labels, Path(intrinsics) if intrinsics else None]
    for name, stem in distinct_stems({name: Path(name) for name in photos}).items():
        where, source = (f"{labels}, {name}", album.path / name) if album else (labels, photo)
        try:
            keypoints = str([hand.keypoints_px.tolist() for hand in photos[name]])
            files = photo_files(out / stem) + Exports(export, estimator, still=True).files(out / stem)
            claim = Claim(files, [keypoints, source if source and source.is_file() else name], uses, None, overwrite)
            picture = album.read(name) if album else read_photo(photo) if photo else _blank(photos[name][0], given)
            camera = photo_camera(picture, given)
            hands = [
                estimator.from_keypoints(points_px, known or side, camera=camera, hand_length_m=length_m)
                for points_px, known in photos[name]
            ]
            about = {"photo": source and str(source), "keypoints": str(labels), "hand_model": estimator.hand_model}
            with claim.writing() as staging:
                export_hands(staging / stem.name, hands, estimator, export, about)
                write_results(staging / stem.name, picture.pixels, hands, about)
        except InputError as error:
            failed(f"{where}: {error}")
            continue
        print(one_line(f"{name if album else labels}: {len(hands)} fitted -> {claim.files[0]}"))
        for hand in hands:
            if hand.verdict == "unlike the training data":
                report(f"{where}: {hand.reason}")
    return failed.status


def _blank(hand: Annotation, camera: Camera | None) -> Photo:
    """Of the camera's size, or else with the hand at its centre."""
    known_px = hand.keypoints_px[np.isfinite(hand.keypoints_px).all(-1)]
    around_px = known_px.min(0) + known_px.max(0) + 1 if len(known_px) else (1, 1)
    width, height = camera.picture_px if camera else (max(int(length), 1) for length in around_px)
    check_pixels("a picture around the points", width, height, MAX_BLANK_PIXELS)
    return Photo(np.full((height, width, 3), 128, np.uint8))
