"""handkb predict"""

from pathlib import Path

from handkb.cli.inputs import BATCH_PHOTOS, in_batches, name_photos
from handkb.cli.reporting import FAILED, WRONG_CALL, Failures, one_line, report
from handkb.estimate.estimator import HandEstimator
from handkb.estimate.finish import check_length
from handkb.export.exports import Export
from handkb.export.holistic import holistic_files
from handkb.export.job import Job, Options, Outcome
from handkb.export.views_job import ViewsJob, rig_for
from handkb.hand.camera_rig import Unit
from handkb.hand.intrinsics import read_intrinsics
from handkb.hand.skeleton import Side
from handkb.imaging.video import frame_count, is_video
from handkb.runtime.graphs import MAX_THREADS
from handkb.support.progress import progress
from handkb.support.threads import cores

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
    holistic: Path | None = None,
    max_hands: int = 2,
    resume: bool = False,
    overwrite: bool = False,
    mirrored: bool = False,
    fill_gaps: bool = False,
    smooth: bool = True,
    thorough: bool = False,
    views: bool = False,
    rig: Path | None = None,
    rig_unit: Unit | None = None,
    offset: tuple[float, ...] = (),
    save_rig: Path | None = None,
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
        intrinsics: fx,fy,cx,cy in pixels of the upright picture, or a calibration file, whose lens is used too.
        hand_length_mm: From the wrist to the tip of the straight middle finger. It fixes size and distance.
        export: Further files: a rigged GLB, BVH, NPZ, VRMA, Mixamo's bones, .pose; and for photos OBJ, PLY and CSV.
        holistic: The video's .pose file of MediaPipe Holistic, or a folder of them. STEM.pose is that, with our hands.
        max_hands: The most hands to follow at once in a video.
        resume: Keep the results in OUT that were made from the same files, checkpoint and options.
        overwrite: Replace files in OUT that are not handkb's unchanged result of the same input.
        mirrored: The inputs are mirror images, as selfies often are. The results are of the picture flipped back.
        fill_gaps: In a video, interpolate a hand that is lost for up to a third of a second, and mark it as filled.
        smooth: In a video, filter out jitter. With --no-smooth each frame's hand is as it was read.
        thorough: Search each photo at every size, for small hands in a large one.
        views: The inputs are photos of one pose, or clips of one take. Fuse them into STEM.views.
        rig: For --views, the calibrated cameras: from Anipose, FreeMoCap, Caliscope, Kalibr or OpenCV, or our JSON.
        rig_unit: Of the rig's translations. By default millimetres, unless the file states one.
        offset: For each clip after the first, how many seconds later it starts. By default the hand's motion tells.
        save_rig: Without --rig, the clips' cameras are solved from the hand. Write them to this JSON file.
    """
    if not inputs:
        report("predict needs at least one photo, video or folder; see handkb predict --help")
        return WRONG_CALL
    if holistic and (views or mirrored):
        report("--holistic needs the one video that the file was made from, as it is: without --views or --mirrored")
        return WRONG_CALL
    export = (*export, "pose") if holistic else export
    if (rig or rig_unit or offset or save_rig) and not views:
        report("--rig, --offset and --save-rig are for several views of one hand; add --views")
        return WRONG_CALL
    if save_rig and (rig or save_rig.suffix.lower() != ".json" or not all(map(is_video, filter(Path.is_file, inputs)))):
        report("--save-rig names a .json file for the cameras that are solved from clips, where there is no --rig")
        return WRONG_CALL
    length_m, failed = check_length(hand_length_mm and hand_length_mm / 1000), Failures()
    camera, files = read_intrinsics(intrinsics), [Path(file) for file in (intrinsics, rig) if file]
    options = Options(cropped, box, side, camera, length_m, max_hands, export, mano, mirrored, fill_gaps, smooth, files)
    if views:
        estimator = HandEstimator(checkpoint, device, mano=mano, thorough=thorough)
        fused = ViewsJob(estimator, checkpoint, inputs, options, rig_for(inputs, rig, rig_unit), str, offset or None)
        print(one_line(f"{' + '.join(map(str, inputs))}: {_fuse(fused, out, resume, overwrite, save_rig)}"))
        return 0
    if not (stems := {path: out / stem for path, stem in name_photos(inputs, failed).items()}):
        return FAILED
    videos = set(filter(is_video, stems))
    photos = [path for path in stems if path not in videos]
    bodies = holistic_files(holistic, {path: stems[path].relative_to(out) for path in videos}) if holistic else {}
    workers = min(cores(), THREADS) if len(photos) > BATCH_PHOTOS else 1
    threads = min(cores() // workers, MAX_THREADS)
    estimator = HandEstimator(checkpoint, device, mano=mano, thorough=thorough, threads=threads)
    job = Job(estimator, checkpoint, stems, options, resume, overwrite, bodies)
    out.mkdir(parents=True, exist_ok=True)

    def show(outcome: Outcome) -> None:
        if isinstance(outcome, str):
            print(one_line(outcome))
        else:
            failed(outcome)

    with progress("Finding hands", len(photos), show=len(photos) > 1) as advance:
        for outcome in in_batches(job.photos, photos, min(cores(), THREADS)):
            show(outcome)
            advance(1)
    for path in sorted(videos):
        show(job.video(path))
    return failed.status


def _fuse(job: ViewsJob, out: Path, resume: bool, overwrite: bool, save_rig: Path | None) -> str:
    claim = job.claim(out / (name := f"{job.paths[0].stem[:50]}.views"), overwrite)
    rig_claim = save_rig and job.claim_rig(save_rig, overwrite)
    if resume and claim.done and (not rig_claim or rig_claim.done):
        return f"done before -> {claim.files[0]}"
    if rig_claim:
        with rig_claim.writing() as folder:
            job.save_rig(folder / rig_claim.files[0].name)
    with claim.writing() as folder:
        if job.is_video:
            setup = job.setup()
            with progress("Fusing", frame_count(job.paths[0])) as advance:
                result = job.write_video(folder / name, advance)
            return f"{result}; {setup} -> {out / result.files[0].name}"
        hands, _ = job.write_photos(folder / name)
    found = "; ".join(f"{hand.side} hand, {hand.verdict}: {hand.reason}" for hand in hands)
    return f"{found or 'no hand found'} -> {claim.files[0]}"
