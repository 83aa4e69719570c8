"""Measure the reports of `handkb measure`: ranges of motion, tapping and tremor."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, cycle
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
import tyro
from measures import motion
from measures.set_poses import SET_POSES, SHAKE, TAP, Clip, Person

from handkb import HandEstimator, Tracker, read_video
from handkb.cli.reporting import guarded
from handkb.estimate.hand import Interval
from handkb.export.views_job import ViewsJob
from handkb.hand.skeleton import bone_length_m
from handkb.imaging.video import Frame
from handkb.measure.ranges import TOTAL, measure_hand
from handkb.measure.recording import Recording, Sample
from handkb.measure.results import Mark, Result, exceeds_error
from handkb.measure.tapping import measure_tapping
from handkb.measure.tremor import measure_tremor

Part = Literal["rendered", "cameras", "tapping", "tremor"]
STIFFNESSES, FIRST_TEST_SEED = (0.0, 0.0, 0.3, 0.6), 1000
TREMOR_HZ, TREMOR_SHARES = (3.1, 4.2, 4.9, 5.7, 6.8, 8.2, 9.4, 11.0), (1.0, 0.25)
Scored = list[tuple[Result, float]]
"""Each result with its truth."""


def main(
    data: Path,
    /,
    parts: tuple[Part, ...] = get_args(Part),
    people: int = 16,
    validation: bool = False,
    checkpoint: str = "default",
) -> None:
    """Settings must be chosen with `validation`.

    Args:
        data: The folder with media/ and cases/.
        parts: The measures to take.
        people: How many rendered people perform the set poses. A quarter of them tap and shake too.
        validation: Render other people than those of the published figures.
        checkpoint: default, resnet50, or a folder.
    """
    estimator, first = HandEstimator(checkpoint), 0 if validation else FIRST_TEST_SEED
    group = [Person(first + n, "left" if n % 3 == 1 else "right", STIFFNESSES[n % 4]) for n in range(people)]
    few = [Person(person.seed, person.side) for person in group[: max(people // 4, 1)]]
    if "rendered" in parts:
        print_ranges([each for person in group for each in scored_ranges(*visit(estimator, person))])
    if "cameras" in parts:
        for name in ("stereo", "four_cameras"):
            cameras(estimator, sorted((data / "media" / name).glob("cam*.mp4")))
    if "tapping" in parts:
        tapping(estimator, data / "cases/motion", few)
    if "tremor" in parts:
        tremor(estimator, data, few)


def recorded(estimator: HandEstimator, clips: dict[str, Iterable[Frame]], **options: Any) -> Recording:
    """As `handkb measure` reads them. `options` are the tracker's."""
    recording = Recording(level_forearm=[Path(name) for name, pose in SET_POSES.items() if pose.level])
    for name, frames in clips.items():
        for frame in Tracker(estimator, **options).run(frames):
            recording.add_frame(Path(name), frame)
    return recording


def visit(estimator: HandEstimator, person: Person) -> tuple[list[Sample], np.ndarray]:
    """Returns the samples of all set poses, and their true angles. Frames that are read as the other side are lost."""
    clips = {name: person.performs(pose) for name, pose in SET_POSES.items()}
    recording = recorded(estimator, {name: clip.frames for name, clip in clips.items()})
    return recording.hands.get(f"{person.side} hand", []), np.vstack([clip.angles_deg for clip in clips.values()])


def scored_ranges(samples: Sequence[Sample], true_deg: np.ndarray) -> Scored:
    measured = measure_hand("", samples)
    ends = np.transpose([np.fmin.reduce(true_deg), np.fmax.reduce(true_deg)])
    scored = [
        pair for each, end in zip(measured.movements, ends, strict=True) for pair in zip(each.results, end, strict=True)
    ]
    sums_deg = (true_deg[:, 3 * n + (n == 0) : 3 * n + 3].clip(0).sum(1) for n in range(5))
    return scored + list(zip(measured.totals, map(np.ptp, sums_deg), strict=True))


def group_of(result: Result) -> str:
    """Such as "Finger PIP flexion"."""
    (digit, *joint), movement = result.part.split(), result.measure.split(" ", 1)[1]
    if digit == "Thumb":
        return f"Thumb {movement.split()[-1]}"
    if movement == "abduction":
        return "Finger abduction"
    return f"Finger {joint[0]} {movement}" if joint else f"{digit} {movement}"


def print_ranges(scored: Scored) -> None:
    extremes = [each for each in scored if each[0].measure != TOTAL]
    names = dict.fromkeys(group_of(result) for result, _ in extremes)
    groups = {name: [each for each in extremes if group_of(each[0]) == name] for name in names}
    groups |= {
        "All extremes": extremes,
        "- without a mark": [each for each in extremes if not each[0].marks & ~Mark.STILL],
        "- with one": [each for each in extremes if each[0].marks & ~Mark.STILL],
        "Total active motion": [each for each in scored if each[0].measure == TOTAL],
    }
    print("| Rendered | Values | Missing | Mean error, ° | Too far out by, ° | Interval's width, ° | Held, % |")
    for name, own in groups.items():
        rows = [(*each.value, truth, -1 if "least" in each.measure else 1) for each, truth in own if each.value]
        if rows:
            value, low, high, truth, sign = np.transpose(rows)
            errors = f"{np.abs(value - truth).mean():.1f} | {(sign * (value - truth)).mean():+.1f}"
            held = f"{(high - low).mean():.0f} | {100 * np.mean((low <= truth) & (truth <= high)):.0f}"
            print(f"| {name} | {len(own)} | {len(own) - len(rows)} | {errors} | {held} |")


def cameras(estimator: HandEstimator, paths: Sequence[Path]) -> None:
    """Each camera's own report against each other's, and against that of all together, which get no calibration."""
    alone = [_values(recorded(estimator, {path.name: read_video(path)})) for path in paths]
    pairs = [(key, one[key], other[key]) for one, other in combinations(alone, 2) for key in one if key in other]
    for name, total in (("extremes", False), ("totals", True)):
        own = [(one, other) for key, one, other in pairs if (key[2] == TOTAL) == total]
        apart = np.mean([abs(one.value - other.value) for one, other in own])
        changed = np.mean([exceeds_error(*pair) for pair in own])
        print(f"{paths[0].parent.name}: {len(own)} pairs of {name} differ by {apart:.1f}°; {changed:.1%} are marked")
    recording = Recording()
    for frame in ViewsJob(estimator, "", paths).frames():
        recording.add_frame(paths[0], frame)
    fused = _values(recording)
    for name, values in (*zip((path.name for path in paths), alone, strict=True), ("all views", fused)):
        width = np.mean([each.high - each.low for key, each in values.items() if key[2] != TOTAL])
        print(f"- {name}: {len(values)} values, {len(set(values) - set(fused))} not among the fused; {width:.0f}° wide")


def _values(recording: Recording) -> dict[tuple[str, ...], Interval]:
    results = (each for name, samples in recording.named_hands for each in measure_hand(name, samples).results)
    return {each[:3]: each.value for each in results if each.value}


def _timed(estimator: HandEstimator, frames: Iterable[Frame], measure: Any, **options: Any) -> dict[str, Interval]:
    """Of the hand that is seen most."""
    recording = recorded(estimator, {"clip": frames}, smooth=False, **options)
    samples = max(recording.hands.values(), key=len, default=[])
    return {each.measure: each.value for each in measure("", samples, recording.sized).results if each.value}


def _said(values: dict[str, Interval]) -> str:
    return "; ".join(f"{name} {value:.2f} ({low:.2f} to {high:.2f})" for name, (value, low, high) in values.items())


def _length_m(clip: Clip) -> float:
    return float(bone_length_m(clip.figures[0].joints_m))


def tapping(estimator: HandEstimator, folder: Path, people: Sequence[Person]) -> None:
    for name in ("tapping_30fps.mp4", "tapping_15fps.mp4"):
        print(f"{name}: {_said(_timed(estimator, read_video(folder / name), measure_tapping))}")
    for number, person in enumerate(people):
        clip, truth = tapped(person, hertz=2 + number % 3, decrement=0.2 * (number % 4), hesitations=number % 3)
        values = _timed(estimator, clip.frames, measure_tapping, hand_length_m=_length_m(clip))
        print(f"Rendered, {', '.join(f'{name} {value:.2f}' for name, value in truth.items())}: {_said(values)}")


def tapped(person: Person, hertz: float, decrement: float, hesitations: int) -> tuple[Clip, dict[str, float]]:
    """Returns 12 taps at 30 frames a second, and their true measures. A hesitation takes two and a half periods."""
    periods_s = np.where(np.isin(np.arange(13), [4, 8][:hesitations]), 2.5, 1) / hertz
    touches_s, openings = np.cumsum([0, *periods_s]) - 0.5 / hertz, 1 - decrement * np.arange(13) / 11
    times_s = np.arange(0, touches_s[-1] - 0.5 / hertz, 1 / 30)
    phases = np.interp(times_s, touches_s, np.arange(14))
    clip = person.moves(TAP, openings[phases.astype(int)] * np.sin(np.pi * phases) ** 2, times_s)
    gaps_mm = np.array([person.gap_mm(TAP, share) for share in openings[:12]]) - person.gap_mm(TAP, 0)
    slope_mm, first_mm = np.polyfit(np.linspace(0, 1, 12), gaps_mm, 1)
    truth = {"taps": 12, "rate": 1 / periods_s[1:12].mean(), "amplitude": gaps_mm.mean()}
    return clip, truth | {"decrement": -100 * slope_mm / first_mm, "hesitations": hesitations}


def tremor(estimator: HandEstimator, data: Path, people: Sequence[Person]) -> None:
    values = _timed(estimator, read_video(data / "cases/motion/tremor_5hz.mp4"), measure_tremor)
    print(f"tremor_5hz.mp4, which turns by {2 * motion.TREMOR_DEG:g}°: {_said(values)}")
    print("| Rendered | Clips | Found | True swing, mm | Worst error, Hz | Mean error, % | Worst error, % | Held |")
    for share in TREMOR_SHARES:
        hertz, true_mm, value, low, high = np.transpose(list(_shaken(estimator, people, share)))
        errors = 100 * np.abs(value / true_mm - 1)
        print(
            f"| {share:g} | {len(hertz)} | {np.isfinite(hertz).sum()} | {true_mm.mean():.1f} | {np.nanmax(hertz):.2f} |"
            f" {errors.mean():.0f} | {errors.max():.0f} | {np.sum((low <= true_mm) & (true_mm <= high))} |"
        )
    times_s = np.arange(90) / 30
    steady = [
        person.moves(SHAKE, 0.5 + swing * np.sin(np.pi * times_s), times_s) for person in people for swing in (0, 0.5)
    ]
    results = [_timed(estimator, clip.frames, measure_tremor) for clip in steady]
    found, most_mm = sum("frequency" in each for each in results), max(each["amplitude"].value for each in results)
    print(f"Still or swaying: a tremor in {found} of {len(results)}; at most {most_mm:.1f} mm")
    for name in ("cases/fist_then_pinch.mp4", "media/finger_spelling.mp4"):
        print(f"{name}, which has none: {_said(_timed(estimator, read_video(data / name), measure_tremor))}")


def _shaken(estimator: HandEstimator, people: Sequence[Person], share: float) -> Iterator[tuple[float, ...]]:
    """Yields each clip's error of frequency, its widest fingertip's true swing across the picture, and the report's."""
    times_s = np.arange(90) / 30
    for hertz, person in zip(TREMOR_HZ, cycle(people)):
        phases = 2 * np.pi * hertz * times_s
        clip = person.moves(SHAKE, 0.5 + share / 2 * np.sin(phases), times_s)
        tips_mm = 1000 * np.array([figure.joints_m[4::4, :2].ravel() for figure in clip.figures])
        waves = np.linalg.lstsq(np.column_stack([np.sin(phases), np.cos(phases), np.ones(90)]), tips_mm)[0]
        values = _timed(estimator, clip.frames, measure_tremor, hand_length_m=_length_m(clip))
        error_hz = abs(values["frequency"].value - hertz) if "frequency" in values else np.nan
        yield error_hz, 2 * np.linalg.norm(waves[0].reshape(5, 2), axis=1).max(), *values["amplitude"]


if __name__ == "__main__":
    raise SystemExit(guarded(lambda: tyro.cli(main, description=__doc__)))
