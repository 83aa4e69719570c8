"""handkb retarget"""

import csv
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import starmap
from pathlib import Path

from handkb.cli.reporting import WRONG_CALL, one_line, report
from handkb.estimate.estimator import HandEstimator
from handkb.estimate.finish import check_length
from handkb.estimate.hand import Hand
from handkb.export.job import Options
from handkb.export.views_job import ViewsJob, rig_for
from handkb.hand.camera import Camera
from handkb.hand.camera_rig import Unit
from handkb.hand.intrinsics import read_intrinsics
from handkb.hand.skeleton import Side
from handkb.imaging.photo import read_photo
from handkb.imaging.video import Frame, is_video, read_camera, read_video
from handkb.robot.commands import csv_header, csv_row, json_line
from handkb.robot.retargeter import MAX_SPEED, Command, Retargeter
from handkb.robot.robot_hand import RobotHand
from handkb.support.ownership import Claim
from handkb.track.tracker import TrackedHand, Tracker


def retarget(
    sources: list[str],
    /,
    urdf: Path,
    out: Path = Path("out"),
    tips: tuple[str, ...] = (),
    wrist: str | None = None,
    max_speed: float = MAX_SPEED,
    side: Side | None = None,
    live: bool = False,
    mirrored: bool = False,
    intrinsics: str | None = None,
    hand_length_mm: float | None = None,
    checkpoint: str = "default",
    device: str = "auto",
    smooth: bool = True,
    overwrite: bool = False,
    avoid_collisions: bool = True,
    views: bool = False,
    rig: Path | None = None,
    rig_unit: Unit | None = None,
    offset: tuple[float, ...] = (),
) -> int:
    """Turn a hand into a robot hand's joint commands: STEM.robot.csv and STEM.robot.jsonl.

    The palm is the last link that all the fingertips hang from. A digit slows as its tip's radius grows from 35 to
    60 mm, holds beyond that or while it is hidden, and regains its speed over 0.4 s. A mimic joint's limits and speed
    bound the joint that it follows. A continuous joint stays within half a turn either way. A gripper is closed while
    thumb and index finger are under 15 mm apart, and fully open from 60 mm. A clip that is cut short leaves no files.

    Args:
        sources: A video, a photo, or a webcam's number; several with --views. Ctrl-C keeps a webcam's files.
        urdf: The robot. Only its hand's joints are commanded.
        out: The folder for the two files.
        tips: The fingertips' links, thumb first, or two jaws. A hand that dex-retargeting knows needs none.
        wrist: A link, fixed to the palm, to lay the human wrist on. By default its place is found from the fingers.
        max_speed: No joint moves faster than this, in radians a second, nor than the URDF allows.
        side: The human hand to follow. By default, the first that is seen.
        live: Print each line of JSON as its frame is read, smoothed by earlier frames alone, for a robot that starts
            with its joints at zero. A webcam always is.
        mirrored: The source shows a mirror image. It is flipped back first.
        intrinsics: fx,fy,cx,cy in pixels, or a file that holds them. It makes the wrist's position true.
        hand_length_mm: From the wrist to the tip of the straight middle finger. So does this.
        checkpoint: default, permissive, resnet50, or a folder.
        device: auto, cpu or cuda.
        smooth: In a video, filter out jitter. With --no-smooth each frame's hand is as it was read.
        overwrite: Replace files in OUT that are not handkb's unchanged result of the same source and robot hand.
        avoid_collisions: Keep the collision shapes of the robot hand's links from passing through each other.
            Meshes may be STL, OBJ, PLY or GLB. package://NAME is looked for in the URDF's folder and those above it.
            The two sides of a joint may overlap, as may parts of a digit that do so at rest, and a gripper's jaws.
        views: The sources are photos of one pose, or clips of one take. The files are named STEM.views.
            Every clip is read before the first command, so this takes neither --live nor a webcam.
        rig: For --views, the calibrated cameras, as for predict. The wrist is then given in the rig's frame.
        rig_unit: Of the rig's translations. By default millimetres, unless the file states one.
        offset: For each clip after the first, how many seconds later it starts. By default the hand's motion tells.
    """
    if not sources or (not views and (sources[1:] or rig or rig_unit or offset)):
        report("retarget takes one source; several, and --rig and --offset, are for views of one hand: add --views")
        return WRONG_CALL
    if views and (live or any(map(str.isdecimal, sources))):
        report("--views reads whole files before its first command, so it takes neither --live nor a webcam")
        return WRONG_CALL
    source, paths, webcam = sources[0], list(map(Path, sources)), sources[0].isdecimal()
    robot, camera = RobotHand(urdf, tips, wrist, avoid_collisions), read_intrinsics(intrinsics)
    cameras = rig_for(paths, rig, rig_unit)
    stem, live = f"camera-{source}" if webcam else paths[0].stem[:200] + ".views" * views, live or webcam
    files = [out / f"{stem}.robot.{kind}" for kind in ("csv", "jsonl")]
    claim = Claim(files, [*paths, urdf, *robot.tips], [rig], overwrite=overwrite)
    estimator, length_m = HandEstimator(checkpoint, device), hand_length_mm and hand_length_mm / 1000
    retargeter = Retargeter(robot, max_speed, estimator.rig, cameras=cameras)
    commands: Iterable[Command]
    if views:
        options = Options(camera=camera, hand_length_m=check_length(length_m), mirrored=mirrored, smooth=smooth)
        job = ViewsJob(estimator, checkpoint, paths, options, cameras, offsets_s=offset or None)
        if job.is_video:
            commands = retargeter.run(_one_hand(((frame.time_s, frame.hands) for frame in job.frames()), side))
        else:
            commands = [retargeter.still(_first(job.hands()[1], side))]
    elif webcam or is_video(Path(source)):
        tracker = Tracker(estimator, camera=camera, hand_length_m=length_m, smooth=smooth)
        followed = _one_hand(_tracked(tracker, _frames(source, camera, mirrored), live), side)
        commands = starmap(retargeter.update, followed) if live else retargeter.run(followed)
    else:
        photo = read_photo(source)
        hands = estimator.predict(photo.flipped() if mirrored else photo, camera=camera, hand_length_m=length_m)
        commands = [retargeter.still(_first(hands, side))]
    count = lost = 0
    with (
        claim.writing() as folder,
        (folder / files[0].name).open("w", encoding="utf-8", newline="") as rows,
        (folder / files[1].name).open("w", encoding="utf-8") as lines,
        suppress(*(KeyboardInterrupt, BrokenPipeError) * webcam),  # A file's commands are kept only if they are whole.
    ):
        table = csv.writer(rows, lineterminator="\n")
        table.writerow(csv_header(robot.joint_names))
        for command in commands:
            table.writerow(csv_row(command, bool(cameras)))
            lines.write(line := json_line(command, bool(cameras)))
            count, lost = count + 1, lost + (command.status == "lost")
            if live:
                print(line, end="", flush=True)
    summary = f"{' + '.join(sources)}: {count} commands, {lost} of them holding for a lost hand -> {files[0]}"
    report(summary) if live else print(one_line(summary))
    return 0


def _first(hands: list[Hand], side: Side | None) -> Hand | None:
    return next((hand for hand in hands if side in (None, hand.side)), None)


def _frames(source: str, camera: Camera | None, mirrored: bool) -> Iterator[Frame]:
    frames = read_camera(int(source), camera.size_px if camera else None) if source.isdecimal() else read_video(source)
    return (frame._replace(pixels=frame.pixels[:, ::-1]) if mirrored else frame for frame in frames)


def _tracked(tracker: Tracker, frames: Iterator[Frame], live: bool) -> Iterator[tuple[float, list[TrackedHand]]]:
    if live:
        return ((time_s, tracker.update(pixels, time_s)) for pixels, time_s in frames)
    return ((frame.time_s, frame.hands) for frame in tracker.run(frames))


def _one_hand(
    frames: Iterable[tuple[float, list[TrackedHand]]], side: Side | None
) -> Iterator[tuple[Hand | None, float]]:
    """A hand of the other side never takes the robot over, once the side is known."""
    followed = None
    for time_s, tracked in frames:
        hands: dict[int, Hand] = {identity: hand for identity, hand in tracked if side in (None, hand.side)}
        if hands and followed not in hands:
            followed = min(hands)
        if followed in hands and hands[followed].verdict == "reliable":
            side = hands[followed].side
        yield hands.get(followed or 0), time_s
