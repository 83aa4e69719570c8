"""handkb retarget"""

import csv
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import starmap
from pathlib import Path

from handkb.cli.reporting import one_line, report
from handkb.estimate.estimator import HandEstimator
from handkb.estimate.hand import Hand
from handkb.hand.camera import Camera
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
    source: str,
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
) -> None:
    """Turn a hand into a robot hand's joint commands: STEM.robot.csv and STEM.robot.jsonl.

    Args:
        source: A video, a photo, or a webcam's number. Ctrl-C ends a webcam's run, and keeps its files.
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
        checkpoint: default, resnet50, or a folder.
        device: auto, cpu or cuda.
        smooth: In a video, filter out jitter. With --no-smooth each frame's hand is as it was read.
        overwrite: Replace files in OUT that are not handkb's unchanged result of the same source and robot hand.
    """
    robot, camera, webcam = RobotHand(urdf, tips, wrist), read_intrinsics(intrinsics), source.isdecimal()
    stem, live = f"camera-{source}" if webcam else Path(source).stem[:200], live or webcam
    files = [out / f"{stem}.robot.{kind}" for kind in ("csv", "jsonl")]
    claim = Claim(files, [Path(source), urdf, *robot.tips], overwrite=overwrite)
    estimator, length_m = HandEstimator(checkpoint, device), hand_length_mm and hand_length_mm / 1000
    retargeter = Retargeter(robot, max_speed, estimator.rig)
    commands: Iterable[Command]
    if webcam or is_video(Path(source)):
        tracker = Tracker(estimator, camera=camera, hand_length_m=length_m, smooth=smooth)
        followed = _one_hand(_tracked(tracker, _frames(source, camera, mirrored), live), side)
        commands = starmap(retargeter.update, followed) if live else retargeter.run(followed)
    else:
        photo = read_photo(source)
        hands = estimator.predict(photo.flipped() if mirrored else photo, camera=camera, hand_length_m=length_m)
        commands = [retargeter.still(next((hand for hand in hands if side in (None, hand.side)), None))]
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
            table.writerow(csv_row(command))
            lines.write(line := json_line(command))
            count, lost = count + 1, lost + (command.status == "lost")
            if live:
                print(line, end="", flush=True)
    summary = f"{source}: {count} commands, {lost} of them holding for a lost hand -> {files[0]}"
    report(summary) if live else print(one_line(summary))


def _frames(source: str, camera: Camera | None, mirrored: bool) -> Iterator[Frame]:
    frames = read_camera(int(source), camera.size_px if camera else None) if source.isdecimal() else read_video(source)
    return (frame._replace(pixels=frame.pixels[:, ::-1]) if mirrored else frame for frame in frames)


def _tracked(tracker: Tracker, frames: Iterator[Frame], live: bool) -> Iterator[tuple[float, list[TrackedHand]]]:
    if live:
        return ((time_s, tracker.update(pixels, time_s)) for pixels, time_s in frames)
    return ((frame.time_s, frame.hands) for frame in tracker.run(frames))


def _one_hand(
    frames: Iterator[tuple[float, list[TrackedHand]]], side: Side | None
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
