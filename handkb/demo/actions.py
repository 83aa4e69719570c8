"""What each tab does with a request. Every result has a folder of its own."""

import shutil
import tempfile
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import lru_cache
from html import escape
from itertools import islice
from pathlib import Path
from typing import Any

from handkb.demo.painting import paint
from handkb.demo.pictures import Parts, html, meshed
from handkb.demo.requests import Request, Visit
from handkb.demo.tables import alert, download_links, hand_tables, verdicts
from handkb.estimate.estimator import HandEstimator
from handkb.estimate.finish import check_length
from handkb.estimate.hand import Hand
from handkb.export.exports import EXPORTS, Exports, export_hands
from handkb.export.job import Options
from handkb.export.overlay import members_picture
from handkb.export.results import beside, write_results
from handkb.export.video_results import VideoResult, write_video_results
from handkb.export.views_job import ViewsJob
from handkb.hand.camera_rig import read_rig
from handkb.imaging.photo import Photo, read_photo
from handkb.imaging.video import count_frames, read_video
from handkb.measure.recording import Recording
from handkb.measure.report import report_files, write_report
from handkb.support.errors import InputError, naming
from handkb.track.tracker import TrackedFrame, Tracker

NO_HAND = "No hand found. Show the whole hand with some room around it, or tick “The photo is one hand”."
GONE = "is no longer on the server, which deletes uploads after an hour and when it stops; please choose it again"
KEEP_S = 3600
"""Uploads and results are deleted after this long."""
MAX_FRAMES, MAX_VIEWS = 1800, 8
_WriteVideo = Callable[[Path, Callable[[int], None], Callable[[TrackedFrame], None]], VideoResult]


class Actions:
    """The methods that are named after a tab answer its requests.

    Args:
        estimators: Gives the estimator of a checkpoint's name.
        folder: For the results.
        examples: Pictures by the names that a request may give.
        uploads: The paths that a request may give. The server adds each upload to it.
    """

    def __init__(
        self,
        estimators: Callable[[str], HandEstimator],
        folder: Path,
        examples: Mapping[str, Path],
        uploads: Collection[str],
    ) -> None:
        self.estimators, self._folder, self._examples, self._uploads = estimators, folder, examples, uploads
        self.hands = lru_cache(16)(self._hands)
        """Photo and Hide a finger share one reading."""

    def photo(self, request: Request, visit: Visit) -> Parts:
        path, estimator = self._only(request), self.estimators(request.checkpoint)
        if not (hands := self.hands(path, request.checkpoint, request.cropped)):
            return {"message": alert(NO_HAND), "stage": html("results.empty", photo=read_photo(path), name=path.name)}
        photo, stem, files = self.write_photo(path, request.checkpoint, hands)
        pictures = {path.name: (photo.pixels, meshed(photo.pixels, hands))}
        parts = _still(hands, pictures, [*files, *export_hands(stem, hands, estimator)])
        members = html("results.members", picture=members_picture(photo.pixels, hands, estimator.rig))
        return parts | {"tables": parts["tables"] + members}

    def hide(self, request: Request, visit: Visit) -> Parts:
        if not (hands := self.hands(path := self._only(request), request.checkpoint, request.cropped)):
            return {"message": alert(f"No hand found in {path.name}. Choose another photo on the Photo tab.")}
        return paint(self.estimators(request.checkpoint), read_photo(path), hands, request.hand, request.strokes)

    def live(self, request: Request, visit: Visit) -> Parts:
        return visit.live.shown(request.frame, self.estimators(request.checkpoint))

    def video(self, request: Request, visit: Visit) -> Parts:
        path, estimator = self._only(request), self.estimators(request.checkpoint)

        def write(stem: Path, advance: Callable[[int], None], also: Callable[[TrackedFrame], None]) -> VideoResult:
            about = _about(estimator, request.checkpoint, source=path.name)
            exports = Exports(EXPORTS, estimator, still=False)
            return write_video_results(stem, path, Tracker(estimator), exports, advance, also=also, **about)

        return _moving(self._stem(path), [path], request, visit, write)

    def views(self, request: Request, visit: Visit) -> Parts:
        paths, estimator = list(map(self._file, request.files)), self.estimators(request.checkpoint)
        rig = read_rig(self._file(request.rig), request.unit) if request.rig else None
        length_m = check_length(None if request.length_mm is None else request.length_mm / 1000)
        sign = f"With a rig of {len(rig.cameras)} cameras. " if rig else ""
        if not 2 <= len(paths) <= MAX_VIEWS:
            return {"message": f"<p>{sign}Choose 2 to {MAX_VIEWS} photos of one pose, or clips of one take.</p>"}
        with naming(request.rig):
            rig = rig and rig.for_views(paths)
        options, stem = Options(exports=EXPORTS, hand_length_m=length_m), beside(self._stem(paths[0]), "views")
        job = ViewsJob(estimator, request.checkpoint, paths, options, rig, lambda path: path.name)
        if job.is_video:
            parts = _moving(stem, paths, request, visit, job.write_video)
            return parts | {"message": f"{parts['message']}<p>{sign}Synchronised: {escape(str(job.setup()))}.</p>"}
        hands, files = job.write_photos(stem)
        if not hands:
            return {"message": alert("No hand found in any view.")}
        photos, pictures = list(map(read_photo, paths)), {}
        for number, (path, photo) in enumerate(zip(paths, photos, strict=True)):
            seen = [hand.seen_from(view) for hand in hands if (view := hand.views[number])]
            caption = f"{number + 1}{'' if seen else ' (left out)'} · {path.name}"
            pictures[caption] = photo.pixels, meshed(photo.pixels, seen)
        alone = estimator.predict(photos[0], camera=rig.cameras[0] if rig else None, hand_length_m=length_m)
        gains = "".join(f"<p>{sign}{_gain(hand, alone)}</p>" for hand in hands)
        return _still(hands, pictures, list(files.values())) | {"message": verdicts(hands) + gains}

    def write_photo(self, path: Path, checkpoint: str, hands: Sequence[Hand]) -> tuple[Photo, Path, list[Path]]:
        """Return the photo, the stem of its results, and their three files."""
        photo, stem = read_photo(path), self._stem(path)
        about = _about(self.estimators(checkpoint), checkpoint, photo=path.name)
        return photo, stem, list(write_results(stem, photo.pixels, hands, about).values())

    def _hands(self, path: Path, checkpoint: str, cropped: bool) -> list[Hand]:
        return self.estimators(checkpoint).predict(path, cropped=cropped)

    def _only(self, request: Request) -> Path:
        if len(request.files) != 1:
            raise InputError("Choose one file.")
        return self._file(request.files[0])

    def _file(self, name: str) -> Path:
        if name in self._examples:
            return self._examples[name]
        if name not in self._uploads or not Path(name).exists():
            raise InputError(f"{Path(name).name} {GONE}")
        return Path(name)

    def _stem(self, upload: Path) -> Path:
        return Path(tempfile.mkdtemp(prefix="result-", dir=self._folder)) / upload.stem[:50]


def sweep(folder: Path) -> None:
    """Delete the results that are older than `KEEP_S`."""
    for old in folder.glob("result-*"):
        if time.time() - old.stat().st_mtime > KEEP_S:
            shutil.rmtree(old, ignore_errors=True)


def _about(estimator: HandEstimator, checkpoint: str, **source: str) -> dict[str, Any]:
    return source | {"checkpoint": checkpoint, "hand_model": estimator.hand_model}


def _still(hands: Sequence[Hand], pictures: Mapping[str, object], files: Sequence[Path]) -> Parts:
    """`pictures` has, by its caption, each photo without and with its meshes."""
    return {
        "message": verdicts(hands),
        "stage": html("results.stage", pictures=pictures, hands=hands),
        "legend": html("results.legend", calibrated=all(hand.calibrated for hand in hands)),
        "tables": hand_tables(hands),
        "downloads": download_links(files, (".glb", ".json")),
    }


def _gain(hand: Hand, alone: Sequence[Hand]) -> str:
    """Which views were fused into a hand, and its error bars against those from the first photo `alone`."""
    *others, last = [str(number) for number, view in enumerate(hand.views, 1) if view]
    if not others:
        return f"Only view {last} was used for the {hand.side} hand."
    text = f"Fused views {', '.join(others)} and {last}: the mean error bar is {hand.joint_radius_mm.mean():.1f} mm"
    if same := [each for each in alone if each.side == hand.side]:
        single = min(same, key=lambda each: abs(each.keypoints_px - hand.keypoints_px).sum())
        text += f", against {single.joint_radius_mm.mean():.1f} mm from view 1 alone"
    return f"{text}."


def _moving(stem: Path, clips: list[Path], request: Request, visit: Visit, write: _WriteVideo) -> Parts:
    if (total := count_frames(clips[0])) > MAX_FRAMES:
        step_s = max(frame.time_s for frame in islice(read_video(clips[0]), 31)) / 30
        raise InputError(
            f"{clips[0]}: lasts about {total * step_s:.0f} s, and at its frame rate the demo takes "
            f"{MAX_FRAMES * step_s:.0f} s; trim it, or use handkb predict"
        )
    recording, done = Recording(), 0

    def advance(frames: int) -> None:
        nonlocal done
        if (done := done + frames) > MAX_FRAMES:
            raise InputError(f"{clips[0]}: holds more frames than its header says; use handkb predict")
        visit.advance(request.ticket, done / max(total, done))

    result = write(stem, advance, lambda frame: recording.add_frame(clips[0], frame))
    if not result.sides:
        return {"message": alert(f"No hand found in any of the {result.frames} frames.")}
    write_report(stem, recording, clips, request.checkpoint)
    return {
        "message": f"<p>Found: {result}.</p>",
        "stage": html("results.film", video=result.files[0], report=report_files(stem)[0]),
        "downloads": download_links([*report_files(stem), *result.files], (".overlay.mp4", ".csv")),
    }
