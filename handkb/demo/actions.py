"""What the demo does with a photo, a painting, a video or several views. Every request has a folder of its own."""

import shutil
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from handkb.demo.painting import canvas, painted
from handkb.demo.tables import alert, hand_tables, tip_table, verdicts
from handkb.estimate.estimator import HandEstimator
from handkb.estimate.hand import Hand
from handkb.export.exports import EXPORTS, Exports, export_hands
from handkb.export.glb import glb
from handkb.export.job import Options
from handkb.export.overlay import members_picture, overlay
from handkb.export.results import beside, write_results
from handkb.export.video_results import VideoResult, write_video_results
from handkb.export.views_job import ViewsJob, rig_for
from handkb.hand.camera_rig import Unit
from handkb.imaging.crop import Image
from handkb.imaging.photo import Photo, read_photo
from handkb.imaging.video import count_frames
from handkb.measure.recording import Recording
from handkb.measure.report import report_files, write_report
from handkb.support.errors import HandkbError, InputError
from handkb.support.files import write_bytes
from handkb.track.tracker import TrackedFrame, Tracker

NO_HAND = "No hand found. Show the whole hand with some room around it, or tick “The photo is one hand”."
KEEP_S = 3600
"""Uploads and results are deleted after this long."""
MAX_FRAMES, MAX_VIEWS = 1800, 8
Progress = Callable[[float], None]
_WriteVideo = Callable[[Path, Callable[[int], None], Callable[[TrackedFrame], None]], VideoResult]


class Shown(NamedTuple):
    message: str = ""
    overlay: str | None = None
    view: str | None = None
    tables: str = ""
    downloads: list[str] | None = None
    members: Image | None = None
    video: str | None = None


@dataclass(frozen=True)
class Actions:
    estimators: Callable[[str], HandEstimator]
    folder: Path

    def photo(self, upload: str | None, checkpoint: str, cropped: bool, exports: bool = True) -> Shown:
        if upload is None:
            return Shown()
        path = Path(upload)
        try:
            photo, estimator = read_photo(path), self.estimators(checkpoint)
            if not (hands := estimator.predict(photo, cropped=cropped)):
                return Shown(alert(NO_HAND))
            stem = self._stem(path)
            about = {"photo": path.name, "checkpoint": checkpoint, "hand_model": estimator.hand_model}
            files = write_results(stem, photo.pixels, hands, about)
            downloads = [*files.values(), *(export_hands(stem, hands, estimator) if exports else ())]
            return _still(stem, hands, downloads)._replace(members=members_picture(photo.pixels, hands, estimator.rig))
        except (HandkbError, OSError) as error:
            return _failed(error, [path])

    def painting(self, upload: str, strokes: str, checkpoint: str, cropped: bool) -> tuple[Image | None, str]:
        """Each hand of the clean picture is read again in the same place, so that paint cannot make it vanish."""
        try:
            clean, estimator = Photo(canvas(read_photo(upload))), self.estimators(checkpoint)
            covered, found = Photo(painted(clean.pixels, strokes)), estimator.predict(clean, cropped=cropped)
            before, after = ([_again(estimator, picture, hand) for hand in found] for picture in (clean, covered))
        except HandkbError as error:
            return None, _failed(error, [Path(upload)]).message
        if not before:
            return None, alert("No hand found. Choose another photo on the first tab.")
        tables = map(tip_table, range(1, len(found) + 1), before, after)
        return np.asarray(overlay(covered.pixels, after)), verdicts(after) + "".join(tables)

    def video(self, upload: str, checkpoint: str, progress: Progress) -> Shown:
        path = Path(upload)

        def write(stem: Path, advance: Callable[[int], None], also: Callable[[TrackedFrame], None]) -> VideoResult:
            exports = Exports(EXPORTS, estimator := self.estimators(checkpoint), still=False)
            about: dict[str, Any] = {"source": path.name, "checkpoint": checkpoint, "hand_model": estimator.hand_model}
            return write_video_results(stem, path, Tracker(estimator), exports, advance, also=also, **about)

        try:
            return self._moving(self._stem(path), [path], checkpoint, progress, write)
        except (HandkbError, OSError) as error:
            return _failed(error, [path])

    def views(
        self, uploads: Sequence[str], rig: str | None, unit: Unit | None, checkpoint: str, progress: Progress
    ) -> Shown:
        paths, file = list(map(Path, uploads)), Path(rig) if rig else None
        if not 2 <= len(paths) <= MAX_VIEWS:
            return Shown(alert(f"Choose 2 to {MAX_VIEWS} photos of one pose, or clips of one take."))
        try:
            estimator, stem = self.estimators(checkpoint), beside(self._stem(paths[0]), "views")
            cameras = rig_for(paths, file, unit)
            job = ViewsJob(estimator, checkpoint, paths, Options(exports=EXPORTS), cameras, lambda path: path.name)
            if job.is_video:
                return self._moving(stem, paths, checkpoint, progress, job.write_video)
            hands, files = job.write_photos(stem)
            return _still(stem, hands, list(files.values())) if hands else Shown(alert("No hand found in any view."))
        except (HandkbError, OSError) as error:
            return _failed(error, [*paths, file] if file else paths)

    def sweep(self) -> None:
        for old in self.folder.glob("result-*"):
            if time.time() - old.stat().st_mtime > KEEP_S:
                shutil.rmtree(old, ignore_errors=True)

    def _moving(self, stem: Path, clips: list[Path], checkpoint: str, progress: Progress, write: _WriteVideo) -> Shown:
        if (total := count_frames(clips[0])) > MAX_FRAMES:
            raise InputError(f"{clips[0]}: the demo takes {MAX_FRAMES} frames at most; use handkb predict")
        recording, done = Recording(), 0

        def advance(frames: int) -> None:
            nonlocal done
            if (done := done + frames) > MAX_FRAMES:
                raise InputError(f"{clips[0]}: holds more frames than its header says; use handkb predict")
            progress(done / max(total, done))

        result = write(stem, advance, lambda frame: recording.add_frame(clips[0], frame))
        if not result.sides:
            return Shown(alert(f"No hand found in any of the {result.frames} frames."))
        write_report(stem, recording, clips, checkpoint)
        files = list(map(str, [*report_files(stem), *result.files]))
        return Shown(f"<p>Found: {result}.</p>", downloads=files, video=str(result.files[0]))

    def _stem(self, upload: Path) -> Path:
        return Path(tempfile.mkdtemp(prefix="result-", dir=self.folder)) / upload.stem[:50]


def _still(stem: Path, hands: Sequence[Hand], files: Sequence[Path]) -> Shown:
    write_bytes(view := beside(stem, "view.glb"), glb(hands, facing=True))
    return Shown(verdicts(hands), str(files[0]), str(view), hand_tables(hands), list(map(str, files)))


def _again(estimator: HandEstimator, photo: Photo, hand: Hand) -> Hand:
    box = [*hand.keypoints_px.min(0) - 1, *hand.keypoints_px.max(0) + 1]
    return estimator.predict(photo, box=box, side=hand.side)[0]


def _failed(error: Exception, uploads: Sequence[Path]) -> Shown:
    """Without the server's own paths."""
    if gone := [path for path in uploads if not path.exists()]:
        return Shown(alert(f"{gone[0].name}: uploads are deleted after an hour; please choose it again."))
    text = f"The server cannot write its result: {error.strerror}." if isinstance(error, OSError) else str(error)
    for path in uploads:
        text = text.replace(str(path), path.name)
    return Shown(alert(text))
