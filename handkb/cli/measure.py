"""handkb measure"""

from collections.abc import Iterable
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
from handkb.measure.recording import Recording
from handkb.measure.report import report_files, write_report
from handkb.measure.table import read_report
from handkb.support.errors import InputError
from handkb.support.ownership import Claim
from handkb.support.progress import progress
from handkb.track.tracker import TrackedFrame, Tracker


def measure(
    inputs: list[Path],
    /,
    out: Path = Path("out"),
    against: Path | None = None,
    overwrite: bool = False,
    smooth: bool = True,
    views: bool = False,
    rig: Path | None = None,
    rig_unit: Unit | None = None,
    side: Side | None = None,
    cropped: bool = False,
    mirrored: bool = False,
    intrinsics: str | None = None,
    hand_length_mm: float | None = None,
    checkpoint: str = "default",
    device: str = "auto",
) -> int:
    """Measure each joint's range of motion. Writes STEM.rom.html and STEM.rom.csv. This is no medical device.

    Args:
        inputs: Clips, photos or folders of photos, all of one person opening and closing a hand.
        out: The folder for the report, which is named after the first input.
        against: An earlier report's .html or .csv file. Changes that exceed the error are marked.
        overwrite: Replace files of the report's names, even if they are not the report of these same inputs.
        smooth: Smooth a clip's hands over time.
        views: The inputs are clips that start together, or photos of one pose, each from its own side.
        rig: For --views, the calibrated cameras.
        rig_unit: Of the rig's translations. By default millimetres, unless the file states one.
        side: The side of every hand, if you know it.
        cropped: Every photo is exactly one hand.
        mirrored: The inputs are mirror images, as selfies often are.
        intrinsics: fx,fy,cx,cy in pixels, or a file that holds them.
        hand_length_mm: From the wrist to the tip of the straight middle finger. With it a rig may be in any unit.
        checkpoint: default, resnet50, or a folder.
        device: auto, cpu or cuda.
    """
    if not inputs or ((rig or rig_unit) and not views):
        report("--rig needs --views" if inputs else "measure needs a clip or photos; see handkb measure --help")
        return WRONG_CALL
    earlier, stem = read_report(against) if against else None, out / inputs[0].resolve().stem[:50]
    length_m = check_length(hand_length_mm and hand_length_mm / 1000)
    options = Options(cropped, None, side, read_intrinsics(intrinsics), length_m, mirrored=mirrored, smooth=smooth)
    recording, failed = Recording(mirrored=mirrored), Failures()
    paths = inputs if views else list(name_photos(inputs, failed))
    if failed.status:
        return FAILED
    claim = Claim(report_files(stem), paths, [against, rig, Path(intrinsics or "")], overwrite=overwrite)
    estimator = HandEstimator(checkpoint, device)
    if views and (job := ViewsJob(estimator, checkpoint, inputs, options, rig_for(inputs, rig, rig_unit))).is_video:
        _record_clip(recording, inputs[0], job.frames())
    elif views:
        recording.add_photo(inputs[0], job.hands()[1])
    for path in () if views else paths:
        try:
            _record(recording, path, estimator, options)
        except (InputError, OSError, MemoryError) as error:
            failed(failure(path, error))
        else:
            if not recording.found[path]:
                report(f"{path}: no hand found")
    if failed.status or not recording.hands:
        cause = "what could not be read may hold an extreme" if failed.status else "there is no hand to measure"
        report(f"{cause}, so no report was written")
        return FAILED
    with claim.writing() as folder:
        results = write_report(folder / stem.name, recording, inputs, checkpoint, earlier)
    measured = f"{sum(result.angle_deg is not None for result in results)} of {len(results)} values measured"
    measured += "" if recording.calibrated else ", with uncalibrated ranges"
    print(one_line(f"{', '.join(sorted(recording.hands))}: {measured} -> {claim.files[0]}"))
    return 0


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


def _record_clip(recording: Recording, path: Path, frames: Iterable[TrackedFrame]) -> None:
    with progress(path.name, frame_count(path)) as advance:
        for frame in frames:
            recording.add_frame(path, frame)
            advance(1)
