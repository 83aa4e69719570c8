"""From photos or clips of one hand, each from its own side, to the files of one fused result."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

from handkb.estimate.estimator import HandEstimator
from handkb.estimate.finish import finish
from handkb.estimate.hand import Hand
from handkb.estimate.views import Fuser, view_names
from handkb.export.exports import Exports, export_hands
from handkb.export.job import Options, mano_fitter
from handkb.export.results import beside, write_overlay, write_results
from handkb.export.video_results import VideoResult, write_video_results
from handkb.hand.camera_rig import CameraRig, Unit, read_rig, write_rig
from handkb.imaging.photo import Photo, read_photo
from handkb.imaging.video import frame_count, is_video
from handkb.support.errors import InputError, naming
from handkb.support.ownership import Claim
from handkb.support.progress import progress
from handkb.track.self_calibration import Setup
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
    offsets_s: Sequence[float] | None = None
    """For each clip after the first, how much later it starts. Without them, the hand's motion tells."""

    def __post_init__(self) -> None:
        if missing := [path for path in self.paths if not path.is_file()]:
            cause = "is a folder; name each view's file" if missing[0].is_dir() else "no such file or directory"
            raise InputError(f"{missing[0]}: {cause}")
        if len(set(map(is_video, self.paths))) > 1:
            raise InputError(f"{', '.join(map(str, self.paths))}: the views must be all photos, or all videos")
        if self.options.box or (self.options.cropped and self.is_video):
            raise InputError("--box is for one photo, and --cropped for photos")
        if self.offsets_s is not None and not self.is_video:
            raise InputError("--offset is for clips; photos must show one pose")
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
        self.setup()
        return self._tracker.run(())

    def setup(self) -> Setup:
        """The clips' offsets and cameras. The first call reads every clip."""
        if self._tracker.setup:
            return self._tracker.setup
        with progress("Reading the clips", frame_count(self.paths[0])) as advance:
            return self._tracker.calibrate(advance=advance)

    def save_rig(self, path: Path) -> None:
        """Write the cameras that were solved from the hand. Each is named after its clip, if those names differ."""
        if not (setup := self.setup()).rig or setup.doubt:
            raise InputError(f"there is no rig to save: {setup.doubt or setup.notes[0]}")
        choices = [path.stem for path in self.paths], [path.parent.name for path in self.paths]
        names = next((names for names in choices if len(set(names)) == len(names)), setup.rig.names)
        write_rig(path, setup.rig._replace(names=names), scale_guessed=self.options.hand_length_m is None)

    def claim(self, stem: Path, overwrite: bool = False) -> Claim:
        """On the files of `write_photos` or `write_video`, which themselves replace whatever is there."""
        files = self.options.result_files(stem, self.estimator, still := not self.is_video)
        if "overlay.jpg" in self.options.suffixes(still):
            files += [beside(stem, f"{number}.overlay.jpg") for number in range(2, len(self.paths) + 1)]
        return self._claim(files, overwrite, beside(stem, "json" if still else "jsonl").name)

    def claim_rig(self, path: Path, overwrite: bool = False) -> Claim:
        """On the file of `save_rig`."""
        return self._claim([path], overwrite)

    def _claim(self, files: list[Path], overwrite: bool, name: str = "") -> Claim:
        settings = self.options.settings(self.estimator, self.rig, *self.offsets_s or ())
        return Claim(files, self.paths, self.options.uses(self.checkpoint), settings, overwrite, name=name)

    def write_photos(self, stem: Path) -> tuple[list[Hand], dict[str, Path]]:
        """The files of one photo's result, for the first view; and an overlay for each other view."""
        fit_mano, (photos, hands) = mano_fitter(self.options.mano), self.hands()
        about, wanted = self._about("photo"), self.options.suffixes(still=True)
        files = {path.name: path for path in export_hands(stem, hands, self.estimator, self.options.exports, about)}
        for number, photo in enumerate(photos[1:] if "overlay.jpg" in wanted else (), 1):
            seen = [hand.seen_from(view) for hand in hands if (view := hand.views[number])]
            write_overlay(path := beside(stem, f"{number + 1}.overlay.jpg"), photo.pixels, seen)
            files[path.name] = path
        fits = list(map(fit_mano, hands)) if fit_mano else ()
        return hands, write_results(stem, photos[0].pixels, hands, about, fits, wanted) | files

    def write_video(
        self, stem: Path, advance: Callable[[int], None], also: Callable[[TrackedFrame], None] = lambda frame: None
    ) -> VideoResult:
        wanted, flip = self.options.suffixes(still=False), self.options.mirrored
        halves, unread = count(), self._tracker.setup is None

        def half(frames: int) -> None:
            """Reading a frame is half of the work, unless `setup` has done that."""
            advance(next(halves) % 2 if unread else frames)

        setup = self._tracker.calibrate(advance=half)
        offsets_s = [round(offset_s, 4) for offset_s in setup.offsets_s]
        about = self._about("source") | {
            "offsets_s": offsets_s,
            "self_calibrated": bool(setup.rig),
            "notes": setup.notes,
        }
        exports = Exports(self.options.exports, self.estimator, still=False, about=about)
        return write_video_results(stem, self.paths[0], self._tracker, exports, half, flip, also, wanted, **about)

    @cached_property
    def _tracker(self) -> ViewsTracker:
        names = ("side", "hand_length_m", "max_hands", "fill_gaps", "smooth", "mirrored")
        options = {name: getattr(self.options, name) for name in names}
        return ViewsTracker(self.paths, self.estimator, **self._cameras, offsets_s=self.offsets_s, **options)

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
