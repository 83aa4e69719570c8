"""From photos and videos on disk to their result files, with one estimator and one set of options."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, is_dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from handkb import __version__
from handkb.estimate.estimator import HandEstimator
from handkb.estimate.hand import Hand
from handkb.export.earlier import earlier_files
from handkb.export.exports import Export, Exports, export_hands
from handkb.export.results import PHOTO_SUFFIXES, beside, write_results
from handkb.export.video_results import VIDEO_SUFFIXES, write_video_results
from handkb.hand.camera import Camera
from handkb.hand.skeleton import Side
from handkb.imaging.crop import flipped_box
from handkb.imaging.photo import Photo, read_photo
from handkb.imaging.video import frame_count
from handkb.runtime.manifest import MANIFEST, find_checkpoint
from handkb.support.errors import (
    MAX_PHOTO_BYTES,
    InputError,
    check_bytes,
    needs_full_install,
    unreadable,
)
from handkb.support.files import NO_ROOM
from handkb.support.ownership import Claim
from handkb.support.progress import progress
from handkb.track.tracker import Tracker

Outcome = str | InputError
"""A line that says what was found, or why this one input failed. A full disk is raised instead."""


@dataclass(frozen=True)
class Options:
    """As for `HandEstimator.predict` and `Tracker`."""

    cropped: bool = False
    box: Sequence[float] | None = None
    side: Side | None = None
    camera: Camera | None = None
    hand_length_m: float | None = None
    max_hands: int = 2
    exports: Sequence[Export] = ()
    mano: Path | None = None
    """Each hand's MANO parameters are added to a photo's record."""
    mirrored: bool = False
    """Every picture is flipped first. `box` is in the pixels of the file, and all else in those of the flipped one."""
    fill_gaps: bool = False
    smooth: bool = True
    files: Sequence[Path] = ()
    """Those that the camera or a rig was read from. No result replaces one."""
    overlay: bool = True
    only_exports: bool = False

    def suffixes(self, still: bool) -> list[str]:
        """Those of a photo's or a video's usual files that are wanted."""
        usual = () if self.only_exports else PHOTO_SUFFIXES if still else VIDEO_SUFFIXES
        return [suffix for suffix in usual if self.overlay or not suffix.startswith("overlay")]

    def result_files(self, stem: Path, estimator: HandEstimator, still: bool) -> list[Path]:
        """Those that a result may have, with its main file first."""
        usual = [beside(stem, suffix) for suffix in self.suffixes(still)]
        return usual + Exports(self.exports, estimator, still).files(stem)

    def uses(self, checkpoint: str) -> list[Path | None]:
        """The files that shape a result, beside its input. A manifest holds the calibration and the weights' digest."""
        return [find_checkpoint(checkpoint) / MANIFEST, self.mano, *self.files]

    def settings(self, estimator: HandEstimator, *more: object) -> str:
        """All else that shapes it. The choice of files changes none, and a file counts by its content, not its name."""
        fields = vars(replace(self, exports=(), mano=None, files=()))
        del fields["overlay"], fields["only_exports"]
        decisive = [__version__, estimator.thorough, fields, *more]
        return json.dumps(decisive, default=lambda part: vars(part) if is_dataclass(part) else part.tolist())


@dataclass(frozen=True)
class Job:
    estimator: HandEstimator
    checkpoint: str
    options: Options = Options()
    resume: bool = False
    """Keep a result that was made from the same content, weights and options."""
    overwrite: bool = False
    """Replace files that are not this input's result, instead of refusing the input."""
    protected: frozenset[str] = frozenset()
    """The real paths of inputs that are named as a result might be. No result replaces one."""

    def __post_init__(self) -> None:
        _ = self._fit_mano  # A bad MANO file is an error of the job, not of each photo.

    def photos(self, stems: Mapping[Path, Path]) -> list[Outcome]:
        """Each has the stem of its results. They pass the networks together; if one fails, each is done alone."""
        try:
            return [*self._photos(stems)]
        except (InputError, OSError, MemoryError) as error:
            failed = failure(next(iter(stems)), error)
        return [failed] if len(stems) == 1 else [self.photos({path: stem})[0] for path, stem in stems.items()]

    def video(self, path: Path, stem: Path, holistic: Path | None = None, show_progress: bool = True) -> Outcome:
        """`holistic` is the file of MediaPipe Holistic that the export "pose" puts its hands in."""
        try:
            return self._video(path, stem, holistic, show_progress)
        except (InputError, OSError, MemoryError) as error:
            return failure(path, error)

    def _photos(self, stems: Mapping[Path, Path]) -> list[str]:
        options, lines, pending = self.options, {}, {}
        for path, stem in stems.items():
            check_bytes(path, path.stat().st_size, MAX_PHOTO_BYTES)
            claim = self._claim(path, stem, still=True)
            if self.resume and claim.done:
                lines[path] = f"{path}: done before -> {claim.files[0]}"
            else:
                photo = read_photo(path)
                pending[path] = photo.flipped() if options.mirrored else photo, claim
        photos = [photo for photo, _ in pending.values()]
        hints: dict[str, Any] = self._hints | {"cropped": options.cropped}
        if options.mirrored and options.box:
            found = [
                self.estimator.predict(photo, box=flipped_box(options.box, photo.pixels), **hints) for photo in photos
            ]
        else:
            found = self.estimator.predict_batch(photos, box=options.box, **hints)
        for (path, (photo, claim)), hands in zip(pending.items(), found, strict=True):
            lines[path] = self._write(path, stems[path].name, photo, claim, hands)
        return [lines[path] for path in stems]

    def _write(self, path: Path, name: str, photo: Photo, claim: Claim, hands: list[Hand]) -> str:
        fits = list(map(self._fit_mano, hands)) if self._fit_mano else ()
        about = {"photo": str(path), **self._about, "digest": claim.digest[:16]}
        with claim.writing() as folder:
            export_hands(folder / name, hands, self.estimator, self.options.exports, about)
            write_results(folder / name, photo.pixels, hands, about, fits, self.options.suffixes(still=True))
        return f"{path}: {', '.join(f'{hand.side} hand' for hand in hands) or 'no hand found'} -> {claim.files[0]}"

    def _video(self, path: Path, stem: Path, holistic: Path | None, show_progress: bool) -> str:
        if self.options.cropped or self.options.box:
            raise InputError("--cropped and --box are for photos; for a video of one hand, say --max-hands 1")
        options, frames, claim = self.options, frame_count(path), self._claim(path, stem, False, holistic)
        if self.resume and claim.done:
            return f"{path}: done before -> {claim.files[0]}"
        tracking = {name: getattr(options, name) for name in ("max_hands", "fill_gaps", "smooth")}
        tracker = Tracker(self.estimator, **tracking, **self._hints)
        about: dict[str, Any] = {"source": str(path), **self._about, "digest": claim.digest[:16]}
        exports, wanted = (
            Exports(options.exports, self.estimator, False, holistic, about),
            options.suffixes(still=False),
        )
        with progress(path.name, frames, show=show_progress) as advance, claim.writing() as folder:
            result = write_video_results(
                folder / stem.name, path, tracker, exports, advance, options.mirrored, suffixes=wanted, **about
            )
        shown = stem.with_name(result.files[0].name) if "overlay.mp4" in wanted else claim.files[0]
        return f"{path}: {result} -> {shown}"

    def _claim(self, path: Path, stem: Path, still: bool, holistic: Path | None = None) -> Claim:
        options, usual = self.options, Options().result_files(stem, self.estimator, still)
        files = options.result_files(stem, self.estimator, still)
        uses = [*options.uses(self.checkpoint), *(file for file in files if os.path.realpath(file) in self.protected)]
        uses.append(holistic)

        def earlier() -> list[Path]:
            if not path.is_file():  # A pipe can be read only once.
                return []
            return earlier_files(files, path, vars(options)) or earlier_files(usual, path, vars(Options()))

        return Claim(files, [path], uses, options.settings(self.estimator), self.overwrite, earlier, usual[0].name)

    @property
    def _hints(self) -> dict[str, Any]:
        return {"side": self.options.side, "camera": self.options.camera, "hand_length_m": self.options.hand_length_m}

    @property
    def _about(self) -> dict[str, Any]:
        about = {"checkpoint": self.checkpoint, "hand_model": self.estimator.hand_model}
        return about | {"mirrored": True} if self.options.mirrored else about

    @cached_property
    def _fit_mano(self) -> Callable[[Hand], Any] | None:
        return mano_fitter(self.options.mano)


def mano_fitter(file: Path | None) -> Callable[[Hand], Any] | None:
    if file is None:
        return None
    with needs_full_install("--mano"):
        from handkb.export.mano import fit_mano
        from handkb.networks.mano import Mano

    return partial(fit_mano, Mano(file))


def failure(path: Path, error: InputError | OSError | MemoryError) -> InputError:
    if isinstance(error, OSError):
        if error.errno in NO_ROOM:
            raise error
        return unreadable(error.filename or path, error)
    cause = "not enough memory" if isinstance(error, MemoryError) else str(error)
    return InputError(cause if cause.startswith(f"{path}:") else f"{path}: {cause}")
