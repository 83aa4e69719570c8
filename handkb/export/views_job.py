"""From photos or clips of one hand, each from its own side, to the files of one fused result."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from handkb.estimate.estimator import HandEstimator
from handkb.estimate.finish import finish
from handkb.estimate.hand import Hand
from handkb.estimate.views import Fuser, view_names
from handkb.export.exports import Exports, export_hands
from handkb.export.job import Options, mano_fitter
from handkb.export.results import beside, photo_files, write_overlay, write_results
from handkb.export.video_results import VideoResult, video_files, write_video_results
from handkb.hand.camera_rig import CameraRig, Unit, read_rig
from handkb.imaging.photo import Photo, read_photo
from handkb.imaging.video import is_video, read_video
from handkb.support.errors import InputError, naming
from handkb.support.ownership import Claim
from handkb.track.tracker import TrackedFrame
from handkb.track.views import ViewsTracker


@dataclass(frozen=True)
class ViewsJob:
    estimator: HandEstimator
    checkpoint: str
    paths: Sequence[Path]
    options: Options = Options()
    """Its camera, if any, is that of every view."""
    rig: CameraRig | None = None
    named: Callable[[Path], str] = str
    """How the results name a view's file."""

    def __post_init__(self) -> None:
        if missing := [path for path in self.paths if not path.is_file()]:
            cause = "is a folder; name each view's file" if missing[0].is_dir() else "no such file or directory"
            raise InputError(f"{missing[0]}: {cause}")
        if len(set(map(is_video, self.paths))) > 1:
            raise InputError(f"{', '.join(map(str, self.paths))}: the views must be all photos, or all videos")
        if self.options.box or (self.options.cropped and self.is_video):
            raise InputError("--box is for one photo, and --cropped for photos")
        if self.rig and self.options.camera:
            raise InputError("a rig holds its own intrinsics; give --rig or --intrinsics, not both")

    @property
    def is_video(self) -> bool:
        return any(map(is_video, self.paths))

    def hands(self) -> tuple[list[Photo], list[Hand]]:
        options, photos = self.options, list(map(read_photo, self.paths))
        if options.mirrored:
            photos = [photo.flipped() for photo in photos]
        calibration, length_m = self.estimator.calibration, options.hand_length_m
        fuser = Fuser(view_names(self.paths), calibration, any_unit=length_m is not None, **self._cameras)
        fused = fuser.of_photos(self.estimator, photos, options.cropped, options.side)
        return photos, [finish(posterior, calibration, length_m) for posterior in fused]

    def frames(self) -> Iterator[TrackedFrame]:
        return self._tracker().run(read_video(self.paths[0], self.options.mirrored))

    def claim(self, stem: Path, overwrite: bool = False) -> Claim:
        """On the files of `write_photos` or `write_video`, which themselves replace whatever is there."""
        others = [beside(stem, f"{number}.overlay.jpg") for number in range(2, len(self.paths) + 1)]
        files = video_files(stem) if self.is_video else photo_files(stem) + others
        files += Exports(self.options.exports, self.estimator, still=not self.is_video).files(stem)
        settings = self.options.settings(self.estimator, self.rig)
        return Claim(files, self.paths, self.options.uses(self.checkpoint), settings, overwrite)

    def write_photos(self, stem: Path) -> tuple[list[Hand], dict[str, Path]]:
        """The files of one photo's result, for the first view; and an overlay for each other view."""
        fit_mano, (photos, hands) = mano_fitter(self.options.mano), self.hands()
        files = {path.name: path for path in export_hands(stem, hands, self.estimator, self.options.exports)}
        for number, photo in enumerate(photos[1:], 1):
            seen = [hand.seen_from(view) for hand in hands if (view := hand.views[number])]
            write_overlay(path := beside(stem, f"{number + 1}.overlay.jpg"), photo.pixels, seen)
            files[path.name] = path
        fits = list(map(fit_mano, hands)) if fit_mano else ()
        return hands, write_results(stem, photos[0].pixels, hands, self._about("photo"), fits) | files

    def write_video(
        self, stem: Path, advance: Callable[[int], None], also: Callable[[TrackedFrame], None] = lambda frame: None
    ) -> VideoResult:
        exports, flip = Exports(self.options.exports, self.estimator, still=False), self.options.mirrored
        return write_video_results(
            stem, self.paths[0], self._tracker(), exports, advance, flip, also, **self._about("source")
        )

    def _tracker(self) -> ViewsTracker:
        names = ("side", "hand_length_m", "max_hands", "fill_gaps", "smooth", "mirrored")
        options = {name: getattr(self.options, name) for name in names}
        return ViewsTracker(self.paths, self.estimator, **self._cameras, **options)

    @property
    def _cameras(self) -> dict[str, Any]:
        if self.rig is None:
            return {"cameras": [self.options.camera] * len(self.paths), "T_camera_world": None}
        return {"cameras": self.rig.cameras, "T_camera_world": self.rig.T_camera_world}

    def _about(self, first: str) -> dict[str, Any]:
        names = list(map(self.named, self.paths))
        about = {first: names[0], "views": names, "checkpoint": self.checkpoint}
        return about | {"hand_model": self.estimator.hand_model} | ({"mirrored": True} if self.options.mirrored else {})


def rig_for(paths: Sequence[Path], file: Path | None, unit: Unit | None) -> CameraRig | None:
    """The file's cameras, in the order of the views."""
    if file is None:
        return None
    rig = read_rig(file, unit)
    with naming(file):
        return rig.for_views(paths)
