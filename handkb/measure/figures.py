"""A report's pictures: its charts, and the frames at a joint's extremes as JPEG."""

import base64
import io
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageDraw

from handkb.imaging.crop import Crop, Image
from handkb.imaging.photo import read_photo
from handkb.imaging.video import read_video
from handkb.measure.angles import MOVEMENTS
from handkb.measure.chart import BLUE, GREEN, GREY, ORANGE, Chart
from handkb.measure.ranges import Range
from handkb.measure.recording import Sample
from handkb.measure.results import Mark
from handkb.measure.tapping import Tapping
from handkb.measure.tremor import BAND_HZ, HERTZ, Tremor

MAX_POINTS, FRAME_PX = 400, 200
LEAST_SPAN_DEG = (-20, 40)
CLOSE_UP_S = 3.0


def range_chart(samples: Sequence[Sample], extremes: Range) -> Chart:
    """An angle with its interval: blue, or grey where it is hidden or doubtful. Inputs follow each other."""
    number, places_s = MOVEMENTS.index(extremes.movement), _places_s(samples)
    angles_deg = np.array([sample.angles_deg[number] for sample in samples])
    usual_deg = [each for each in extremes.movement.usual_deg if each]
    photos, span_deg = all(each.frame is None for each in samples), [*angles_deg[:, 0], *usual_deg, *LEAST_SPAN_DEG]
    span_deg += [end for result in extremes.results for end in result.value or ()]
    chart = Chart("The angle over time", places_s, span_deg, None if photos else " s", "°")
    for level_deg in usual_deg:
        chart.level(level_deg, GREEN)

    def stretch(n: int) -> tuple[Path, int, str]:
        colour = GREY if Mark(int(samples[n].marks[number])) & (Mark.HIDDEN | Mark.DOUBTFUL) else BLUE
        return samples[n].source, (samples[n].frame or 0) - n, colour

    for (*_, colour), run in groupby(np.flatnonzero(np.isfinite(angles_deg[:, 0])).tolist(), stretch):
        for part in np.split(rows := np.array(list(run)), 1 + np.flatnonzero(np.diff(rows) > 1)):
            values, lows, highs = angles_deg[shown := part[:: len(samples) // MAX_POINTS + 1]].T
            chart.band(places_s[shown], lows, highs, colour)
            chart.line(places_s[shown], values, colour, 6 if samples[part[0]].frame is None else 1.3)
    for result, sample in zip(extremes.results, extremes.samples, strict=True):
        if result.value:
            chart.dot(places_s[[each is sample for each in samples].index(True)], result.value.value, ring=True)
    return chart


def _places_s(samples: Sequence[Sample]) -> np.ndarray:
    """Each further input starts one second after the one before."""
    steps = (b.time_s - a.time_s if a.source == b.source else 1 for a, b in zip(samples, samples[1:], strict=False))
    return np.cumsum([samples[0].time_s, *steps])


def tapping_charts(tapping: Tapping) -> Iterator[tuple[str, Chart]]:
    """Yields each chart's caption, and the chart."""
    if not tapping.stretches:
        return
    times_s, gaps_mm = np.vstack(tapping.stretches).T
    chart = Chart("The gap over time", times_s, [0, *gaps_mm], " s", " mm", 130)
    for stretch in tapping.stretches:
        chart.line(stretch[:, 0], stretch[:, 1], width=1)
    for tap in tapping.taps:
        chart.dot(tap.time_s, tap.gap_mm, ring=tap in tapping.hesitant)
    yield "The gap between thumb and index finger. Each dot is a tap, and a ring is a tap that hesitated.", chart
    if tapping.trend_mm is None:
        return
    numbers, (_, _, amplitudes_mm, periods_s) = np.arange(len(tapping.taps)) + 1, np.transpose(tapping.taps)
    chart = Chart("Each tap's amplitude", numbers, [0, *amplitudes_mm], " ", " mm")
    chart.line(numbers[[0, -1]], tapping.trend_mm, GREY, dashed=True)
    for number, amplitude_mm in enumerate(amplitudes_mm, 1):
        chart.dot(number, amplitude_mm, BLUE)
    yield "Each tap's amplitude, by its number. The dashed line gives the decrement.", chart
    chart = Chart("Each tap's time", numbers, [0, *periods_s], " ", " s")
    for number, tap in enumerate(tapping.taps, 1):
        if np.isfinite(tap.period_s):
            chart.dot(number, tap.period_s, ORANGE if tap in tapping.hesitant else BLUE, tap in tapping.hesitant)
    yield "Each tap's time since the one before.", chart


def tremor_charts(tremor: Tremor) -> Iterator[tuple[str, Chart]]:
    """Yields each chart's caption, and the chart."""
    if not tremor.digit:
        return
    tip = f"the {tremor.digit}{' finger' * (tremor.digit != 'thumb')}'s tip"
    traces = {f"The motion of {tip}, which shakes most, without slow movement.": tremor.trace}
    if np.ptp(times_s := tremor.trace[:, 0]) > 2 * CLOSE_UP_S:
        widest_s = times_s[np.abs(tremor.trace[:, 1]).argmax()]
        traces["The same, around its widest swing."] = tremor.trace[np.abs(times_s - widest_s) <= CLOSE_UP_S / 2]
    for caption, trace in traces.items():
        chart = Chart("The fingertip over time", trace[:, 0], [-1, 1, *trace[:, 1]], " s", " mm", 130)
        for stretch in np.split(trace, 1 + np.flatnonzero(np.diff(trace[:, 0]) > 1 / BAND_HZ[1])):
            chart.line(stretch[:, 0], stretch[:, 1], width=1)
        yield caption, chart
    chart = Chart("The spectrum", HERTZ, [0, 2, *tremor.spectrum_mm], " Hz", " mm", 130)
    chart.line(HERTZ, tremor.spectrum_mm)
    if frequency := tremor.results[0].value:
        chart.dot(frequency.value, float(np.interp(frequency.value, HERTZ, tremor.spectrum_mm)), ring=True)
    yield "Its swing at each frequency, from peak to peak." + " The ring is the tremor." * bool(frequency), chart


def frames_at(samples: Sequence[Sample], mirrored: bool) -> dict[int, Image]:
    """The hand of each sample, by the sample's `id`. A clip is decoded once more for them."""
    crops = {}
    for source in {sample.source for sample in samples}:
        wanted = [sample for sample in samples if sample.source == source]
        for number, pixels in _pictures(source, wanted[0].frame is not None):
            for sample in (each for each in wanted if each.frame == number):
                image = np.ascontiguousarray(pixels[:, ::-1]) if mirrored else pixels
                crops[id(sample)] = _crop(sample).cut(image, FRAME_PX, replicate=False)
            if number == max(sample.frame or 0 for sample in wanted):
                break
    return crops


def _pictures(source: Path, is_clip: bool) -> Iterator[tuple[int | None, Image]]:
    if is_clip:
        yield from enumerate(frame.pixels for frame in read_video(source))
    else:
        yield None, read_photo(source).pixels


def _crop(sample: Sample) -> Crop:
    return Crop.level(sample.keypoints_px.astype(float), 1.4)


def marked_frame(frames: dict[int, Image], sample: Sample, keypoints: Sequence[int]) -> str:
    """A data URL of the sample's crop among `frames`, with a line through these three keypoints."""
    points = (_crop(sample).from_photo(sample.keypoints_px[list(keypoints)]) + 1) * FRAME_PX
    canvas = PIL.Image.fromarray(frames[id(sample)]).resize((2 * FRAME_PX,) * 2)  # Pillow smooths no line itself.
    draw = PIL.ImageDraw.Draw(canvas)
    for colour, width in (((0, 0, 0), 9), ((255, 220, 0), 5)):
        draw.line(points.ravel().tolist(), colour, width)
        draw.circle(points[1].tolist(), width + 3, colour)
    canvas.reduce(2).save(jpeg := io.BytesIO(), "JPEG", quality=80)
    return jpeg_url(jpeg.getvalue())


def jpeg_url(jpeg: bytes) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
