"""A report's pictures: each joint's flexion over time as SVG, and the frames at its extremes as JPEG."""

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
from handkb.measure.ranges import Result, well_seen
from handkb.measure.recording import Sample

WIDTH, HEIGHT, LEFT, BELOW = 340, 110, 30, 16
RANGE_DEG, TICKS_DEG = (-35, 115), (0, 45, 90)
MAX_POINTS, FRAME_PX = 400, 200
BLUE, GREY, ORANGE = "#1f5fbf", "#b4b4b4", "#d9731a"


def plot(samples: Sequence[Sample], joint: int, extremes: Sequence[Result]) -> str:
    """Blue with its interval where the joint is well seen, and grey elsewhere. Inputs follow each other."""
    places = _places(samples)
    xs = LEFT + 6 + (WIDTH - LEFT - 12) * (places / places[-1] if places[-1] else places + 0.5)
    angles_deg = np.array([sample.flexions_deg[joint] for sample in samples])
    seen, ys = well_seen(angles_deg, np.array([sample.usable[joint] for sample in samples])), _y(angles_deg)
    parts = [
        f'<path d="M{LEFT} {y:.0f}H{WIDTH}" stroke="#ddd"/><text x="{LEFT - 3}" y="{y + 3:.0f}">{tick}°</text>'
        for tick, y in zip(TICKS_DEG, _y(np.array(TICKS_DEG)), strict=True)
    ]
    stride = len(samples) // MAX_POINTS + 1
    for (*_, good), run in groupby(
        range(len(samples)), lambda n: (samples[n].source, (samples[n].frame or 0) - n, seen[n])
    ):
        rows, colour = list(run)[::stride], BLUE if good else GREY
        value, low, high = ([f"{xs[n]:.1f} {ys[n, part]:.1f}" for n in rows] for part in range(3))
        is_photo = samples[rows[0]].frame is None
        if good or is_photo:
            outline = f'stroke="{colour}" stroke-width="5"' if is_photo else ""
            parts.append(f'<path d="M{" ".join(low + high[::-1])}" fill="{colour}" opacity=".25" {outline}/>')
        line = f'stroke="{colour}" stroke-width="{6 if is_photo else 1.4}" stroke-linecap="round" fill="none"'
        parts.append(f'<path d="M{" ".join(value + value[-1:])}" {line}/>')
    for result in extremes:
        if result.angle_deg:
            x, y = xs[next(n for n, each in enumerate(samples) if each is result.sample)], _y(result.angle_deg.value)
            parts.append(f'<circle cx="{x:.1f}" cy="{y:.1f}" r="4" fill="none" stroke="{ORANGE}" stroke-width="2"/>')
    photos = all(sample.frame is None for sample in samples)
    start, end = ("first photo", "last") if photos else ("0 s", f"{places[-1]:.1f} s")
    parts.append(f'<text x="{LEFT}" y="{HEIGHT - 3}" text-anchor="start">{start}</text>')
    parts.append(f'<text x="{WIDTH}" y="{HEIGHT - 3}">{end * (len(samples) > 1)}</text>')
    style = 'font-size="10" text-anchor="end" fill="#555"'
    return (
        f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="Flexion over time" {style}>{"".join(parts)}</svg>'
    )


def _places(samples: Sequence[Sample]) -> np.ndarray:
    """Seconds, with each further input starting one second after the one before."""
    steps = (b.time_s - a.time_s if a.source == b.source else 1 for a, b in zip(samples, samples[1:], strict=False))
    return np.cumsum([samples[0].time_s, *steps])


def _y(angles_deg: np.ndarray | float) -> np.ndarray:
    return np.asarray(np.interp(angles_deg, RANGE_DEG, (HEIGHT - BELOW, 2)))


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


def marked_frame(frames: dict[int, Image], sample: Sample, joint: int) -> str:
    """A data URL of the sample's crop among `frames`, with the two bones that meet at the joint."""
    keypoint = 1 + joint + joint // 3
    chain = [keypoint - 1 if joint % 3 else 0, keypoint, keypoint + 1]
    points = (_crop(sample).from_photo(sample.keypoints_px[chain]) + 1) * FRAME_PX
    canvas = PIL.Image.fromarray(frames[id(sample)]).resize((2 * FRAME_PX,) * 2)  # Pillow smooths no line itself.
    draw = PIL.ImageDraw.Draw(canvas)
    for colour, width in (((0, 0, 0), 9), ((255, 220, 0), 5)):
        draw.line(points.ravel().tolist(), colour, width)
        draw.circle(points[1].tolist(), width + 3, colour)
    canvas.reduce(2).save(jpeg := io.BytesIO(), "JPEG", quality=80)
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"
