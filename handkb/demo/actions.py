"""What the demo does with a photo, a painting or a video. Every request has a folder of its own."""

import html
import shutil
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import PIL.Image

from handkb.demo.tables import hand_tables, tip_table, verdicts
from handkb.estimate.estimator import HandEstimator
from handkb.estimate.hand import Hand
from handkb.export.exports import Exports, export_hands
from handkb.export.glb import glb
from handkb.export.overlay import members_picture, overlay
from handkb.export.results import beside, write_results
from handkb.export.video_results import write_video_results
from handkb.imaging.crop import Image
from handkb.imaging.photo import Photo, decode_photo, read_photo
from handkb.imaging.video import frame_count
from handkb.support.errors import HandkbError, InputError
from handkb.support.files import write_bytes
from handkb.track.tracker import Tracker

NO_HAND = "No hand found. Show the whole hand with some room around it, or tick “The photo is one hand”."
KEEP_S = 3600
"""Uploads and results are deleted after this long."""
MAX_FRAMES, CANVAS_PX = 1800, 720


class Shown(NamedTuple):
    message: str = ""
    overlay: str | None = None
    view: str | None = None
    tables: str = ""
    downloads: list[str] | None = None
    members: Image | None = None
    canvas: Image | None = None
    """The photo, small enough to paint on."""


@dataclass(frozen=True)
class Actions:
    estimators: Callable[[str], HandEstimator]
    folder: Path

    def photo(self, upload: str | None, checkpoint: str, cropped: bool, exports: bool = True) -> Shown:
        if upload is None:
            return Shown()
        path = Path(upload)
        try:
            photo, estimator = decode_photo(path.read_bytes(), path.name), self.estimators(checkpoint)
            if not (hands := estimator.predict(photo, cropped=cropped)):
                return Shown(_alert(NO_HAND))
            stem = self._stem(path)
            about = {"photo": path.name, "checkpoint": checkpoint, "hand_model": estimator.hand_model}
            files = write_results(stem, photo.pixels, hands, about)
            downloads = [*files.values(), *(export_hands(stem, hands, estimator) if exports else ())]
            write_bytes(view := beside(stem, "view.glb"), glb(hands, facing=True))
        except (HandkbError, OSError) as error:
            return Shown(_alert(error))
        pictures = members_picture(photo.pixels, hands, estimator.rig), _small(photo)
        return Shown(
            verdicts(hands),
            str(files["overlay.jpg"]),
            str(view),
            hand_tables(hands),
            list(map(str, downloads)),
            *pictures,
        )

    def painting(self, editor: dict[str, Any] | None, checkpoint: str) -> tuple[Image | None, str]:
        """Each hand of the clean picture is read again in the same place, so that paint cannot make it vanish."""
        if not editor or editor["background"] is None or editor["composite"] is None:
            return None, ""
        try:
            clean, painted = (read_photo(editor[name]) for name in ("background", "composite"))
            estimator = self.estimators(checkpoint)
            found = estimator.predict(clean)
            before, after = ([_again(estimator, picture, hand) for hand in found] for picture in (clean, painted))
        except HandkbError as error:
            return None, _alert(error)
        if not before:
            return None, _alert("No hand found. Choose a photo on the first tab.")
        return np.asarray(overlay(painted.pixels, after)), verdicts(after) + "".join(map(tip_table, before, after))

    def video(
        self, upload: str | None, checkpoint: str, report: Callable[[float], None]
    ) -> tuple[str, str | None, list[str] | None]:
        """A message, the overlay and the downloads."""
        if upload is None:
            return "", None, None
        path, done = Path(upload), 0

        def advance(frames: int) -> None:
            nonlocal done
            done += frames
            if max(done, total) > MAX_FRAMES:
                raise InputError(f"{path.name}: the demo takes {MAX_FRAMES} frames at most; use handkb predict")
            report(done / (total or MAX_FRAMES))

        try:
            total, estimator = frame_count(path) or 0, self.estimators(checkpoint)
            exports = Exports(("rig", "bvh", "npz"), estimator, still=False)
            result = write_video_results(self._stem(path), path, Tracker(estimator), exports, advance)
        except (HandkbError, OSError) as error:
            return _alert(str(error).replace(str(path), path.name)), None, None
        if not result.sides:
            return _alert(f"No hand found in any of the {result.frames} frames."), None, None
        return f"<p>Found: {result}.</p>", str(result.files[0]), list(map(str, result.files))

    def sweep(self) -> None:
        for old in self.folder.glob("result-*"):
            if time.time() - old.stat().st_mtime > KEEP_S:
                shutil.rmtree(old, ignore_errors=True)

    def _stem(self, upload: Path) -> Path:
        return Path(tempfile.mkdtemp(prefix="result-", dir=self.folder)) / upload.stem[:50]


def _again(estimator: HandEstimator, photo: Photo, hand: Hand) -> Hand:
    box = [*hand.keypoints_px.min(0) - 1, *hand.keypoints_px.max(0) + 1]
    return estimator.predict(photo, box=box, side=hand.side)[0]


def _small(photo: Photo) -> Image:
    picture = PIL.Image.fromarray(photo.pixels)
    picture.thumbnail((CANVAS_PX, CANVAS_PX))
    return np.asarray(picture)


def _alert(message: object) -> str:
    return f"<p role='alert' class='alert'>{html.escape(str(message))}</p>"
