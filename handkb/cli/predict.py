"""handkb predict"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import filterfalse
from pathlib import Path

from handkb.cli.inputs import BATCH_PHOTOS, Shard, batches, in_batches, name_photos, named_as_results
from handkb.cli.reporting import FAILED, WRONG_CALL, Failures, one_line, report
from handkb.estimate.estimator import HandEstimator
from handkb.estimate.finish import check_length
from handkb.export.batch import Task, Work, spread
from handkb.export.cluster import Cluster
from handkb.export.exports import Export
from handkb.export.holistic import holistic_files
from handkb.export.job import Job, Options, Outcome
from handkb.export.processes import Processes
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
    overlay: bool = True,
    only_parquet: bool = False,
    jobs: int | None = None,
    shard: str | None = None,
    ray: str | None = None,
    views: bool = False,
    rig: Path | None = None,
    rig_unit: Unit | None = None,
    offset: tuple[float, ...] = (),
    save_rig: Path | None = None,
) -> int:
    """Write STEM.json, STEM.overlay.jpg and STEM.glb for each photo; STEM.jsonl, .overlay.mp4 and .csv for a video.

    Folders keep their structure below OUT. Hidden files, handkb's overlays and links to folders are passed over, and a
    GIF must be named. Inputs that would share a stem keep their suffix in it. A bad input gets one line, and the rest
    go on; a full disk stops the run. Several processes may share one OUT.

    Args:
        inputs: Photos, videos, or folders of them, which are searched at any depth.
        out: The folder for the results.
        checkpoint: default, permissive, resnet50, or a folder.
        cropped: Every photo is exactly one hand.
        side: The side of every hand, if you know it. A hand taken for the other side comes out reversed in depth.
        box: Left, top, right and bottom, in pixels, of a box that holds exactly one hand.
        device: auto, cpu or cuda. auto takes CUDA where there is one.
        mano: Your MANO_RIGHT file. Each hand's MANO parameters are added to STEM.json.
        intrinsics: fx,fy,cx,cy in pixels of the upright picture, or a calibration file, whose lens is used too.
        hand_length_mm: From the wrist to the tip of the straight middle finger. It fixes size and distance.
        export: More files: a rigged GLB, BVH, NPZ, VRMA, Mixamo's bones, .pose, Parquet; for photos OBJ, PLY and CSV.
        holistic: The video's .pose file of MediaPipe Holistic, or a folder of them. STEM.pose is that, with our hands.
            In a folder, each video's is NAME.pose or NAME.mp4.pose. It is never replaced.
        max_hands: The most hands to follow at once in a video.
        resume: Keep the results in OUT that were made from the same files, checkpoint and options.
            Each input is read once, to check that it is unchanged. An unfinished video starts again.
        overwrite: Replace files in OUT that are not handkb's unchanged result of the same input.
        mirrored: The inputs are mirror images, as selfies often are. The results are of the picture flipped back.
        fill_gaps: In a video, interpolate a hand that is lost for up to a third of a second, and mark it as filled.
        smooth: In a video, filter out jitter. With --no-smooth each frame's hand is as it was read.
        thorough: Search each photo at every size, for small hands in a large one.
        overlay: Draw the hands on each photo and video. --no-overlay saves that time.
        only_parquet: Write STEM.parquet in place of the usual files. It takes under 1 kB a hand.
        jobs: Work on this many inputs at once, each in a process of its own. Give one for each core.
            The largest videos go first, and none is split. An input on which three workers die is listed as failed.
        shard: I/N: do only the Ith of N parts of the inputs, for a job array. I may count from 0 or from 1.
            A file's part comes from a hash of its path, so adding a file moves no other.
        ray: The address of a running Ray cluster, or auto. Its nodes must see the inputs and OUT at the same paths.
            handkb never starts a cluster. Each video takes one CPU and no GPU, and --jobs limits how many run at once.
        views: The inputs are photos of one pose, or clips of one take. Fuse them into STEM.views.
            Clips may differ in start, rate and length. Two hands are matched by their rays, or else by side and pose.
        rig: For --views, the calibrated cameras: from Anipose, FreeMoCap, Caliscope, Kalibr or OpenCV, or our JSON.
        rig_unit: Of the rig's translations. By default millimetres, unless the file states one.
        offset: For each clip after the first, how many seconds later it starts. By default the hand's motion tells.
            It is negative for a clip that starts earlier.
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
    if not (part := Shard() if shard is None else Shard.parse(shard)):
        report(f"--shard is I/N, such as 3/10, with I from 0 or 1 up to N; not {shard}")
        return WRONG_CALL
    if mistake := _mistake(jobs, shard, ray, views, device):
        report(mistake)
        return WRONG_CALL
    length_m, failed = check_length(hand_length_mm and hand_length_mm / 1000), Failures()
    camera, files = read_intrinsics(intrinsics), tuple(Path(file) for file in (intrinsics, rig) if file)
    export = ("parquet", *export) if only_parquet else export
    options = Options(cropped, box, side, camera, length_m, max_hands, export, mano, mirrored, fill_gaps, smooth, files)
    options = replace(options, overlay=overlay, only_exports=only_parquet)
    if views:
        estimator = HandEstimator(checkpoint, device, mano=mano, thorough=thorough)
        fused = ViewsJob(estimator, checkpoint, inputs, options, rig_for(inputs, rig, rig_unit), str, offset or None)
        print(one_line(f"{' + '.join(map(str, inputs))}: {_fuse(fused, out, resume, overwrite, save_rig)}"))
        return 0
    if not (found := name_photos(inputs, failed, videos=True)):
        return FAILED
    stems = {path: out / stem for path, stem in found.items() if part.holds(stem)}
    videos = sorted(filter(is_video, stems))
    photos = list(filterfalse(set(videos).__contains__, stems))
    bodies = holistic_files(holistic, {path: found[path] for path in filter(is_video, found)}) if holistic else {}
    protected = named_as_results([*found, *bodies.values()])
    callers = jobs or (min(cores(), THREADS) if len(photos) > BATCH_PHOTOS else 1)
    threads = 1 if ray else min(max(cores() // callers, 1), MAX_THREADS)
    work = Work(checkpoint, "cpu" if ray else device, thorough, threads, options, resume, overwrite, protected)
    if not stems:
        print(f"shard {shard} holds none of the {len(found):,} inputs")
    elif ray or jobs:
        out.mkdir(parents=True, exist_ok=True)
        tasks = [Task({path: stems[path]}, True, bodies.get(path)) for path in sorted(videos, key=_size, reverse=True)]
        tasks += [Task({path: stems[path] for path in batch}, is_video=False) for batch in batches(photos)]
        with (
            closing(Cluster(work, ray, out, jobs) if ray else Processes(work, callers)) as workers,
            progress("Finding hands", len(stems)) as advance,
        ):
            _tell(spread(tasks, workers), failed, len(videos) > 1, advance)
    else:
        job = work.job()
        out.mkdir(parents=True, exist_ok=True)
        _tell(_here(job, stems, photos, {path: bodies.get(path) for path in videos}), failed, len(videos) > 1)
    return failed.status


def _mistake(jobs: int | None, shard: str | None, ray: str | None, views: bool, device: str) -> str:
    """What is wrong with how the work is to be divided, if anything is."""
    if views and (jobs, shard, ray) != (None, None, None):
        return "--views makes one result, which --jobs, --shard and --ray cannot divide"
    if jobs is not None and jobs < 1:
        return f"--jobs must be at least 1, not {jobs}"
    if ray in ("", "local"):
        return "--ray needs the address of a running cluster, or auto; on one machine, use --jobs"
    if ray and device not in ("auto", "cpu"):
        return f"--ray works on CPUs, so it cannot take --device {device}"
    return ""


def _size(path: Path) -> int:
    """The longest videos go first, so that the workers end together."""
    return path.stat().st_size if path.is_file() else 0


def _here(
    job: Job, stems: dict[Path, Path], photos: list[Path], videos: dict[Path, Path | None]
) -> Iterator[tuple[Path, Outcome]]:
    """In this process. Each video comes with its Holistic file, if it has one."""
    with progress("Finding hands", len(photos), show=len(photos) > 1) as advance:
        done = in_batches(
            lambda batch: job.photos({path: stems[path] for path in batch}), photos, min(cores(), THREADS)
        )
        for pair in zip(photos, done, strict=True):
            yield pair
            advance(1)
    for path, holistic in videos.items():
        yield path, job.video(path, stems[path], holistic)


def _tell(
    outcomes: Iterable[tuple[Path, Outcome]],
    failed: Failures,
    summary: bool,
    advance: Callable[[int], None] = lambda inputs: None,
) -> None:
    """A line for each input as it ends. The `summary` names those that failed again, since hours of lines hide them."""
    done, bad = 0, []
    for path, outcome in outcomes:
        if isinstance(outcome, str):
            print(one_line(outcome), flush=True)
            done += 1
        else:
            failed(outcome)
            bad.append(path)
        advance(1)
    if summary:
        print(f"{done:,} done, {len(bad):,} failed", *(f"failed: {one_line(path)}" for path in sorted(bad)), sep="\n")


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
            return f"{result}; {setup} -> {out / result.files[0].name if job.options.overlay else claim.files[0]}"
        hands, _ = job.write_photos(folder / name)
    found = "; ".join(f"{hand.side} hand, {hand.verdict}: {hand.reason}" for hand in hands)
    return f"{found or 'no hand found'} -> {claim.files[0]}"
