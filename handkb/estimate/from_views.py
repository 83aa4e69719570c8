"""Photos of one pose from several sides, as the hands that they show together."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from handkb.estimate.assembly import Estimate, HandCrop
from handkb.estimate.fusion import shipped_model
from handkb.estimate.matching import Fuser, Group
from handkb.estimate.placement import photo_camera
from handkb.hand.camera import Camera, CameraLike, as_camera
from handkb.hand.camera_rig import relative_transforms
from handkb.hand.skeleton import Side
from handkb.imaging.photo import Photo, PhotoLike, read_photo
from handkb.runtime.manifest import Calibration
from handkb.support.errors import InputError
from handkb.support.threads import one_blas_thread

if TYPE_CHECKING:
    from handkb.estimate.estimator import HandEstimator


def view_names(sources: Sequence[object]) -> list[str]:
    files = [f" ({Path(each).name})" if isinstance(each, str | os.PathLike) else "" for each in sources]
    return [f"view {number}{file}" for number, file in enumerate(files, 1)]


def prepare_views(
    names: Sequence[str],
    calibration: Calibration,
    cameras: Sequence[CameraLike | None] | None,
    T_camera_world: Sequence[ArrayLike] | None,
    any_unit: bool,
) -> tuple[Fuser, list[Camera | None]]:
    """Checks that there is a camera and a pose for each view, where there are any."""
    if len(names) < 2:
        raise InputError(f"fusing needs at least two views, not {len(names)}")
    for what, given in (("cameras", cameras), ("poses", T_camera_world)):
        if given is not None and (isinstance(given, Camera) or len(given) != len(names)):
            count = 1 if isinstance(given, Camera) else len(given)
            raise InputError(f"{len(names)} views need {len(names)} {what}, one for each, not {count}")
    lenses = [as_camera(camera) for camera in ([None] * len(names) if cameras is None else cameras)]
    if T_camera_world is not None and any(lens is None for lens in lenses):
        raise InputError("T_camera_world needs cameras too: one Camera for each view")
    transforms = None if T_camera_world is None else relative_transforms(T_camera_world)
    return Fuser(names, calibration, shipped_model(), transforms, any_unit), lenses


@one_blas_thread()
def estimate_from_views(
    estimator: "HandEstimator",
    images: Sequence[PhotoLike],
    fuser: Fuser,
    cameras: Sequence[Camera | None],
    cropped: bool,
    side: Side | None,
) -> list[Estimate]:
    photos = [read_photo(image) for image in images]

    def read(number: int, crops: list[HandCrop]) -> list[Estimate]:
        outputs = estimator.runtime.regress(estimator.encode(photos[number], crops)) if crops else []
        try:
            return estimator.place(photos[number], crops, outputs, cameras[number])
        except InputError as error:
            raise InputError(f"{fuser.names[number]}: {error}") from error

    views = [read(number, estimator.locate(photo, cropped, side)) for number, photo in enumerate(photos)]
    groups = fuser.match(views, any_side=True)
    if fuser.transforms is None and all(len(hands) <= 1 for hands in views):
        groups = [{n: hands[0] for n, hands in enumerate(views) if hands}] if groups else []
    fuser.check_rig(groups)
    for group in groups:
        voted = _voted_side(group)
        for number in [n for n, each in group.items() if each.source.side != voted]:
            (group[number],) = read(number, [_as_side(estimator, photos[number], group[number].source, voted)])
    first = views[0][0].camera if views[0] else first_camera(photos[0], cameras[0])
    fused = [estimate for estimate in fuser.fuse(groups, first) if estimate]
    if groups and not fused:
        cause = "another pose than the others" if views[0] else "no hand"
        raise InputError(
            f"{fuser.names[0]} shows {cause}, so nothing can be placed in its frame; put another view first"
        )
    return fused


def first_camera(photo: Photo, camera: Camera | None) -> Camera:
    return camera.for_picture(photo.pixels.shape[1::-1]) if camera else photo_camera(photo, 0)


def _voted_side(group: Group) -> Side:
    sides = [each.source.side for each in group.values()]
    odds = [each.source.detection.right_odds for each in group.values() if each.source.detection]
    return sides[0] if len(set(sides)) == 1 else "right" if np.sum(odds) >= 0 else "left"


def _as_side(estimator: "HandEstimator", photo: Photo, source: HandCrop, side: Side) -> HandCrop:
    if source.detection is None:
        return estimator.locate(photo, True, side)[0]
    return estimator.crop(estimator.detector.follow(photo.brightened, source.detection, side), side)
