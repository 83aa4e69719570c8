"""handkb predict"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import tyro

from handkb.cli.batches import in_batches
from handkb.cli.cameras import read_intrinsics
from handkb.cli.inputs import name_photos
from handkb.cli.reporting import FAILED, WRONG_CALL, report
from handkb.core.errors import InputError
from handkb.core.progress import progress
from handkb.hand.skeleton import Side
from handkb.imaging.photo import Photo, read_photo
from handkb.imaging.video import frame_count, is_video_name
from handkb.inference.estimator import HandEstimator
from handkb.inference.placement import check_length
from handkb.inference.result import Hand
from handkb.inference.tracking import Tracker
from handkb.network.compiled import cores
from handkb.output.exports import Export, Exports, export_hands
from handkb.output.results import write_results
from handkb.output.video_results import write_video_results

THREADS = 2
"""One reads or draws while the other runs the networks. Each may hold a large photo."""


def predict(
    inputs: list[Path],
    /,
    out: Path = Path("out"),
    checkpoint: str = "default",
    cropped: bool = False,
    side: Side | None = None,
    box: tuple[float, float, float, float] | None = None,
    device: str = "auto",
    mano: Path | None = None,
    intrinsics: str | None = None,
    hand_length_mm: float | None = None,
    export: tuple[Export, ...] = (),
    most: int = 2,
) -> int:
    """Write STEM.json, STEM.overlay.jpg and STEM.glb for each photo; STEM.jsonl, .overlay.mp4 and .csv for a video.

    Args:
        inputs: Photos, videos, or folders of photos.
        out: The folder for the results.
        checkpoint: default, resnet50, or a folder.
        cropped: Every photo is exactly one hand.
        side: The side of every hand, if you know it.
        box: Left, top, right and bottom, in pixels, of a box that holds exactly one hand.
        device: auto, cpu or cuda.
        mano: Your MANO_RIGHT file. Each hand's MANO parameters are added to STEM.json.
        intrinsics: fx,fy,cx,cy in pixels of the upright picture, or a file that holds them or the camera matrix.
        hand_length_mm: From the wrist to the tip of the straight middle finger. It fixes size and distance.
        export: Further files: a rigged GLB, BVH, NPZ; and for photos OBJ, PLY and a CSV of joints and angles.
        most: The most hands to follow at once in a video.
    """
    if not inputs:
        report("predict needs at least one photo, video or folder; see handkb predict --help")
        return WRONG_CALL
    errors: list[InputError] = []

    def failed(error: InputError) -> None:
        errors.append(error)
        report(error)

    length_m = check_length(hand_length_mm and hand_length_mm / 1000)
    options = {"side": side, "camera": read_intrinsics(intrinsics), "hand_length_m": length_m}
    if not (stems := {path: out / stem for path, stem in name_photos(inputs, failed).items()}):
        return FAILED
    estimator = HandEstimator(checkpoint, device, mano=mano)
    job = _Job(
        estimator, stems, options, export, {"checkpoint": checkpoint, "hand_model": estimator.hand_model}, _fitter(mano)
    )
    photos = [path for path in stems if not is_video_name(path.name)]
    with progress("Finding hands", len(photos), show=len(photos) > 1) as advance:
        for line in in_batches(partial(job.photos, cropped=cropped, box=box), photos, min(cores(), THREADS)):
            (failed if isinstance(line, InputError) else print)(line)  # type: ignore[arg-type]
            advance(1)
    for path in (path for path in stems if is_video_name(path.name)):
        try:
            if cropped or box:
                raise InputError(f"{path}: --cropped and --box are for photos; for a video of one hand, say --most 1")
            print(job.video(path, most))
        except InputError as error:
            failed(error)
    return FAILED if errors else 0


@dataclass(frozen=True)
class _Job:
    estimator: HandEstimator
    stems: dict[Path, Path]
    options: dict[str, Any]
    exports: Sequence[Export]
    about: dict[str, str]
    fit: Callable[[Hand], Any] | None

    def photos(self, paths: list[Path], **hints: Any) -> list[str | InputError]:
        """A line or an error for each."""
        lines: dict[Path, str | InputError] = {}
        photos: dict[Path, Photo] = {}
        for path in paths:
            try:
                photos[path] = read_photo(path)
            except InputError as error:
                lines[path] = error
        for group in [[path] for path in photos] if hints["box"] else [list(photos)]:  # A box can miss one photo.
            try:
                found = self.estimator.predict_batch([photos[path] for path in group], **hints, **self.options)
                lines |= {
                    path: self._write(path, photos[path], hands) for path, hands in zip(group, found, strict=True)
                }
            except InputError as error:
                lines |= {path: InputError(f"{path}: {error}") for path in group}
        return [lines[path] for path in paths]

    def video(self, path: Path, most: int) -> str:
        tracker, exports = (
            Tracker(self.estimator, most=most, **self.options),
            Exports(self.exports, self.estimator, still=False),
        )
        with progress(path.name, frame_count(path)) as advance:
            result = write_video_results(self.stems[path], path, tracker, exports, advance)
        return f"{path}: {result} -> {result.files[0]}"

    def _write(self, path: Path, photo: Photo, hands: list[Hand]) -> str:
        export_hands(self.stems[path], hands, self.estimator, self.exports)
        fits = list(map(self.fit, hands)) if self.fit else ()
        files = write_results(self.stems[path], photo.pixels, hands, {"photo": str(path)} | self.about, fits)
        return f"{path}: {', '.join(f'{hand.side} hand' for hand in hands) or 'no hand found'} -> {files['json']}"


def _fitter(mano: Path | None) -> Callable[[Hand], Any] | None:
    if mano is None:
        return None
    from handkb.hand.mano import Mano
    from handkb.inference.mano_fit import fit_mano

    return partial(fit_mano, Mano(mano))


def main(arguments: Sequence[str]) -> int:
    return tyro.cli(predict, prog="handkb predict", args=arguments)
