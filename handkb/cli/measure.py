"""handkb measure"""

import datetime
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from handkb.cli.inputs import name_photos
from handkb.cli.reporting import FAILED, WRONG_CALL, Failures, one_line, report
from handkb.estimate.estimator import HandEstimator
from handkb.estimate.finish import check_length
from handkb.export.job import Options, failure
from handkb.export.views_job import ViewsJob, rig_for
from handkb.hand.camera_rig import Unit
from handkb.hand.intrinsics import read_intrinsics
from handkb.hand.skeleton import Side
from handkb.imaging.photo import read_photo
from handkb.imaging.video import frame_count, is_video, read_video
from handkb.measure import tapping, tremor
from handkb.measure.recording import Recording
from handkb.measure.report import report_files, write_report
from handkb.measure.results import Result
from handkb.measure.table import Test, Visit, read_report
from handkb.measure.timing import check_rate
from handkb.support.errors import InputError
from handkb.support.ownership import Claim
from handkb.support.progress import progress
from handkb.track.tracker import TrackedFrame, Tracker

_MIN_RATES = {"tapping": tapping.MIN_RATE, "tremor": tremor.MIN_RATE}
_FIRST_FRAMES = 60
"""A frame rate that is too low in these is refused before any hand is looked for."""


def measure(
    inputs: list[Path],
    /,
    out: Path = Path("out"),
    test: Test = "rom",
    against: Path | None = None,
    name: str = "",
    date: datetime.date | None = None,
    forearm: tuple[Path, ...] = (),
    overwrite: bool = False,
    smooth: bool = True,
    views: bool = False,
    rig: Path | None = None,
    rig_unit: Unit | None = None,
    offset: tuple[float, ...] = (),
    side: Side | None = None,
    cropped: bool = False,
    mirrored: bool = False,
    intrinsics: str | None = None,
    hand_length_mm: float | None = None,
    checkpoint: str = "default",
    device: str = "auto",
) -> int:
    """Measure ranges of motion, tapping or tremor. Writes STEM.TEST.html and .csv. This is no medical device.

    No report is written if an input cannot be read, or its frame rate is too low. The page names an input that shows no
    hand in over a fifth of its frames. A further hand that is never in view for half a second is left out.

    Args:
        inputs: Clips, photos or folders of photos, all of one person. For tapping and tremor, one clip.
        out: The folder for the report, which is named after the first input.
        test: rom for each joint's range of motion, tapping for thumb and index finger, or tremor.
            Tapping needs 15 frames a second, three frames a tap, and four taps for a rate.
            Tremor needs 25 frames a second, and two seconds.
        against: An earlier report's .html or .csv file. Changes that exceed the error are marked.
            That is both intervals' reaches, added in quadrature. The file is never replaced.
            Counts are never marked, nor is anything if either report is uncalibrated.
        name: The person's name or number, for the report.
        date: The day of filming, as 2026-06-30.
        forearm: Further clips or photos, which show the rotation of a level forearm to an upright camera.
            Its interval assumes a deviation of 8 degrees in that posture.
        overwrite: Replace files of the report's names, even if they are not the report of these same inputs.
        smooth: Smooth a clip's hands over time. Tapping and tremor never are.
        views: The inputs are clips of one take, or photos of one pose, each from its own side.
        rig: For --views, the calibrated cameras.
        rig_unit: Of the rig's translations. By default millimetres, unless the file states one.
        offset: For each view's clip after the first, how many seconds later it starts. By default the motion tells.
        side: The side of every hand, if you know it.
        cropped: Every photo is exactly one hand.
        mirrored: The inputs are mirror images, as selfies often are.
        intrinsics: fx,fy,cx,cy in pixels, or a file that holds them.
        hand_length_mm: From the wrist to the tip of the straight middle finger. With it a rig may be in any unit.
        checkpoint: default, permissive, resnet50, or a folder.
        device: auto, cpu or cuda.
    """
    if wrong := _wrong_call(inputs, test, forearm, views, bool(rig or rig_unit or offset)):
        report(wrong)
        return WRONG_CALL
    named = list(dict.fromkeys([*inputs, *forearm]))
    earlier, stem = read_report(against, test) if against else None, out / named[0].resolve().stem[:50]
    if earlier:
        earlier.check_name(name)
    smooth &= test == "rom"
    length_m = check_length(hand_length_mm and hand_length_mm / 1000)
    options = Options(cropped, None, side, read_intrinsics(intrinsics), length_m, mirrored=mirrored, smooth=smooth)
    failed = Failures()
    level = list(name_photos(forearm, failed))
    alone = list(dict.fromkeys([*(() if views else name_photos(inputs, failed)), *level]))
    if failed.status:
        return FAILED
    recording, paths = Recording(mirrored=mirrored, level_forearm=level), [*(inputs if views else ()), *alone]
    for path in paths if test != "rom" else ():
        times_s = [frame.time_s for frame in islice(read_video(path), _FIRST_FRAMES)] if is_video(path) else []
        check_rate(path, times_s, test, _MIN_RATES[test])
    claim = Claim(report_files(stem, test), paths, [against, rig, Path(intrinsics or "")], overwrite=overwrite)
    estimator = HandEstimator(checkpoint, device)
    if views:
        cameras = rig_for(inputs, rig, rig_unit)
        _record_views(recording, ViewsJob(estimator, checkpoint, inputs, options, cameras, offsets_s=offset or None))
    for path in alone:
        try:
            _record(recording, path, estimator, options)
        except (InputError, OSError, MemoryError) as error:
            failed(failure(path, error))
        else:
            if not any(recording.found[path]):
                report(f"{path}: no hand found")
    if failed.status or not recording.hands:
        cause = "what could not be read may hold an extreme" if failed.status else "there is no hand to measure"
        report(f"{cause}, so no report was written")
        return FAILED
    if test != "rom":
        check_rate(paths[0], recording.times_s, test, _MIN_RATES[test])
    with claim.writing() as folder:
        visit = Visit(" ".join(name.split()), date)
        results = write_report(folder / stem.name, recording, named, checkpoint, earlier, test, visit)
    measured = _summary(results, test) + ("" if recording.calibrated else ", with uncalibrated ranges")
    print(one_line(f"{measured} -> {claim.files[0]}"))
    return 0


def _wrong_call(inputs: list[Path], test: Test, forearm: tuple[Path, ...], views: bool, for_views: bool) -> str:
    if not inputs and (views or not forearm):
        return "measure needs a clip or photos; see handkb measure --help"
    if for_views and not views:
        return "--rig and --offset are for several views of one hand; add --views"
    if test != "rom" and (forearm or (inputs[1:] and not views)):
        return f"--test {test} takes one clip, or --views of one moment; measure each clip with a call of its own"
    return ""


def _summary(results: list[Result], test: Test) -> str:
    hands = list(dict.fromkeys(result.hand for result in results))
    if test == "rom":
        measured, marked = sum(bool(each.value) for each in results), sum(bool(each.marks) for each in results)
        return f"{', '.join(hands)}: {measured} of {len(results)} values measured, {marked} of them marked"

    def said(result: Result) -> str:
        value = result.rounded
        if not value:
            return result.note.partition(":")[0]
        return f"{result.measure} {value.value:.{result.decimals}f} {result.unit}".strip()

    def line(hand: str) -> str:
        own = [each for each in results if each.hand == hand][: 3 if test == "tapping" else 2]
        parts = dict.fromkeys([*map(said, own if own[0].value else own[:1]), *own[0].marks.words])
        return f"{hand}: {', '.join(parts)}"

    return "; ".join(map(line, hands))


def _record(recording: Recording, path: Path, estimator: HandEstimator, options: Options) -> None:
    if is_video(path):
        tracker = Tracker(estimator, camera=options.camera, side=options.side, smooth=options.smooth)
        _record_clip(recording, path, tracker.run(read_video(path, options.mirrored)))
        return
    photo = read_photo(path)
    photo = photo.flipped() if options.mirrored else photo
    recording.add_photo(
        path, estimator.predict(photo, cropped=options.cropped, side=options.side, camera=options.camera)
    )


def _record_views(recording: Recording, job: ViewsJob) -> None:
    if not job.is_video:
        recording.add_photo(job.paths[0], job.hands()[1])
        return
    if doubt := job.setup().doubt:
        recording.doubts[job.paths[0]] = doubt
    _record_clip(recording, job.paths[0], job.frames())


def _record_clip(recording: Recording, path: Path, frames: Iterable[TrackedFrame]) -> None:
    with progress(path.name, frame_count(path)) as advance:
        for frame in frames:
            recording.add_frame(path, frame)
            advance(1)
