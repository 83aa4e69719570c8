"""handkb retarget"""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from handkb.cli.reporting import one_line, report
from handkb.estimate.estimator import HandEstimator
from handkb.estimate.hand import Hand
from handkb.export.results import beside
from handkb.hand.intrinsics import read_intrinsics
from handkb.hand.skeleton import Side
from handkb.imaging.photo import read_photo
from handkb.imaging.video import is_video, read_camera, read_video
from handkb.robot.commands import csv_header, csv_row, json_line
from handkb.robot.retargeter import MAX_SPEED, Command, Retargeter
from handkb.robot.robot_hand import RobotHand
from handkb.support.files import atomic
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
) -> None:
    """Turn a hand into a robot hand's joint commands: STEM.robot.csv and STEM.robot.jsonl. Ctrl-C ends a live run.

    Args:
        source: A video, a photo, or a webcam's number.
        urdf: The robot hand.
        out: The folder for the two files.
        tips: The fingertips' links, thumb first. Not needed for a hand that dex-retargeting has a configuration for.
        wrist: The wrist's link, if it is not the configuration's or the root.
        max_speed: No joint moves faster than this, in radians a second, nor than the URDF allows.
        side: The human hand to follow. By default, the first that is seen.
        live: Print each line of JSON as its frame is read, smoothed by earlier frames alone. A webcam always is.
        mirrored: The source shows a mirror image. It is flipped back first.
        intrinsics: fx,fy,cx,cy in pixels, or a file that holds them. It makes the wrist's position true.
        hand_length_mm: From the wrist to the tip of the straight middle finger. So does this.
        checkpoint: default, resnet50, or a folder.
        device: auto, cpu or cuda.
    """
    robot, estimator = RobotHand(urdf, tips, wrist), HandEstimator(checkpoint, device)
    retargeter, live = Retargeter(robot, max_speed, estimator.rig), live or source.isdecimal()
    camera, length_m = read_intrinsics(intrinsics), hand_length_mm and hand_length_mm / 1000
    if source.isdecimal() or is_video(Path(source)):
        tracker = Tracker(estimator, camera=camera, hand_length_m=length_m)
        commands = _commands(retargeter, _frames(tracker, source, live, mirrored), side)
    else:
        photo = read_photo(source)
        hands = estimator.predict(photo.flipped() if mirrored else photo, camera=camera, hand_length_m=length_m)
        commands = iter([retargeter.still(next((hand for hand in hands if side in (None, hand.side)), None))])
    stem, count, lost = out / (f"camera-{source}" if source.isdecimal() else Path(source).stem[:200]), 0, 0
    with ExitStack() as stack:
        table, lines = (
            stack.enter_context(stack.enter_context(atomic(beside(stem, f"robot.{kind}"))).open("w", encoding="utf-8"))
            for kind in ("csv", "jsonl")
        )
        table.write(csv_header(robot.joint_names))
        with suppress(*(KeyboardInterrupt, BrokenPipeError) * live):
            for command in commands:
                table.write(csv_row(command))
                lines.write(line := json_line(command))
                count, lost = count + 1, lost + (command.status == "lost")
                if live:
                    print(line, end="", flush=True)
    summary = f"{source}: {count} commands, {lost} of them holding for a lost hand -> {beside(stem, 'robot.csv')}"
    report(summary) if live else print(one_line(summary))


def _frames(tracker: Tracker, source: str, live: bool, mirrored: bool) -> Iterator[tuple[float, list[TrackedHand]]]:
    frames = read_camera(int(source)) if source.isdecimal() else read_video(source)
    frames = (frame._replace(pixels=frame.pixels[:, ::-1]) if mirrored else frame for frame in frames)
    if live:
        return ((time_s, tracker.update(pixels, time_s)) for pixels, time_s in frames)
    return ((frame.time_s, frame.hands) for frame in tracker.run(frames))


def _commands(
    retargeter: Retargeter, frames: Iterator[tuple[float, list[TrackedHand]]], side: Side | None
) -> Iterator[Command]:
    """A hand of the other side never takes the robot over, once the side is known."""
    followed = None
    for time_s, tracked in frames:
        hands: dict[int, Hand] = {identity: hand for identity, hand in tracked if side in (None, hand.side)}
        if hands and followed not in hands:
            followed = min(hands)
        if followed in hands and hands[followed].verdict == "reliable":
            side = hands[followed].side
        yield retargeter.update(hands.get(followed or 0), time_s)
