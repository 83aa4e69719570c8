"""The range-of-motion report: one printable page that needs no other file, and its table as CSV."""

import base64
from collections.abc import Iterator, Sequence
from datetime import date
from html import escape
from pathlib import Path

from handkb import __version__
from handkb.imaging.crop import Image
from handkb.measure.figures import frames_at, marked_frame, plot
from handkb.measure.ranges import HELD_S, MAX_WIDTH_DEG, Result, exceeds_error, measure_hand
from handkb.measure.recording import Recording, Sample
from handkb.measure.table import EMBEDDED, Earlier, results_csv, whole_degrees
from handkb.support.files import write_bytes

NOTICE = "handkb is not a medical device. These are a model's estimates from pictures; do not base a diagnosis on them."
KEY = """Degrees of flexion: 0° is straight, and a negative angle is hyperextension. The range after each value is its
90 % interval. Total active motion (TAM) adds the greatest flexions of a finger's three joints, or of the thumb's MCP
and IP, and takes away any lack of extension."""
CHANGES = """Below each value is its change since the earlier report. A <b class="changed">marked</b> change exceeds the
errors of both measurements; any other may be noise."""
METHOD = f"""A joint counts only where its interval is at most {MAX_WIDTH_DEG:.0f}° wide and nothing covers it. In a
clip each extreme is a median over {HELD_S:g} s. The extremes are those of what was filmed, and may come from different
moments. Angles lie between the axes of the bones, so a goniometer on the skin may read otherwise; tightly bent joints
tend to read too low. The thumb's CMC is measured from the hand model's rest position. In the plots, blue is well seen,
with its interval; grey is not; circles are the extremes."""
CSS = """
body { font: 14px/1.4 system-ui, sans-serif; color: #1b1b1b; background: #fff; max-width: 760px; margin: 20px auto; }
body { padding: 0 12px; overflow-wrap: break-word; print-color-adjust: exact; }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: 3px 6px; text-align: left; vertical-align: top; }
thead th { border-bottom: 2px solid #888; }
tbody { border-bottom: 1px solid #ccc; break-inside: avoid; }
small, figcaption, .none { color: #555; }
td small { white-space: nowrap; }
.notice { border: 1px solid #d9731a; padding: 6px 10px; }
.changed { background: #fdecc8; font-weight: 700; padding: 0 3px; }
.joint { display: grid; grid-template-columns: 3fr 1fr 1fr; gap: 0 10px; break-inside: avoid; margin-bottom: 8px; }
.joint h4 { grid-column: 1 / -1; margin: 0; }
figure { margin: 0; min-width: 0; font-size: 11px; }
img, svg { width: 100%; display: block; }
@media (max-width: 520px) { .joint { grid-template-columns: 1fr 1fr; } .joint svg { grid-column: 1 / -1; } }
@media print { body { font-size: 11px; margin: 0 auto; } a { display: none; } }
@media print { h3, section ~ section { break-before: page; } }
"""


def report_files(stem: Path) -> list[Path]:
    return [stem.with_name(f"{stem.name}.rom.{suffix}") for suffix in ("html", "csv")]


def write_report(
    stem: Path, recording: Recording, inputs: Sequence[Path], checkpoint: str, earlier: Earlier | None = None
) -> list[Result]:
    """Write `report_files(stem)`."""
    hands = {name: measure_hand(name, recording.hands[name]) for name in sorted(recording.hands)}
    results = [result for rows in hands.values() for result in rows]
    table, frames = (
        results_csv(results, earlier),
        frames_at([r.sample for r in results if r.sample], recording.mirrored),
    )
    page_path, table_path = report_files(stem)
    about = f"From {', '.join(path.name for path in inputs)}. Measured on {date.today()} by handkb {__version__}"
    page = [
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">',
        f"<title>Range of motion</title><style>{CSS}</style><h1>Range of motion</h1>",
        f'<p class="notice">{NOTICE}</p><p>{escape(about)}, with the checkpoint {escape(Path(checkpoint).name)}.',
        f'<a download="{escape(table_path.name)}" href="{EMBEDDED}{base64.b64encode(table).decode()}">Save as CSV</a>',
        f"</p><p>{KEY} {CHANGES * (earlier is not None)}</p>",
    ]
    for name, rows in hands.items():
        page += [f"<section><h2>{name.capitalize()}</h2>", *_summary(rows, earlier)]
        page += [f"<h3>{name.capitalize()}, joint by joint</h3>", *_details(rows, recording.hands[name], frames)]
        page += ["</section>"]
    page += [f"<p><small>{METHOD}</small></p></html>"]
    write_bytes(table_path, table)
    write_bytes(page_path, "\n".join(page).encode(errors="backslashreplace"))
    return results


def _summary(results: Sequence[Result], earlier: Earlier | None) -> Iterator[str]:
    yield "<table><thead><tr><th>Joint<th>Least flexion<th>Greatest flexion<th>TAM</thead>"
    advice: dict[str, list[str]] = {}
    for start in range(0, len(results), 7):
        *extremes, total = results[start : start + 7]
        yield "<tbody>"
        for least, greatest in zip(extremes[::2], extremes[1::2], strict=True):
            yield f"<tr><th>{least.joint}<td>{_value(least, earlier)}<td>{_value(greatest, earlier)}"
            yield f'<td rowspan="3">{_value(total, earlier)}' if least is extremes[0] else ""
        yield "</tbody>"
        for note in {result.note.partition(": ")[2] for result in extremes if result.note}:
            advice.setdefault(note, []).append(total.joint.lower())
    yield "</table>"
    yield from (f"<p><b>To measure the rest</b> ({', '.join(digits)}): {note}.</p>" for note, digits in advice.items())


def _value(result: Result, earlier: Earlier | None) -> str:
    if result.angle_deg is None:
        return f'<span class="none">{result.note.partition(":")[0]}</span>'
    angle = whole_degrees(result.angle_deg)
    text = "{}° <small>{} to {}</small>".format(*angle)
    if earlier is None:
        return text
    if (before := earlier.get(result[:3])) is None:
        return f"{text}<br><small>not measured then</small>"
    change = f"{angle.value - before.value:+.0f}° from {before.value:.0f}°"
    return f'{text}<br><b class="changed">{change}</b>' if exceeds_error(before, angle) else f"{text}<br>{change}"


def _details(results: Sequence[Result], samples: Sequence[Sample], frames: dict[int, Image]) -> Iterator[str]:
    extremes = [result for number, result in enumerate(results) if number % 7 < 6]
    for joint, pair in enumerate(zip(extremes[::2], extremes[1::2], strict=True)):
        yield f'<div class="joint"><h4>{pair[0].joint}</h4>{plot(samples, joint, pair)}'
        for result in pair:
            picture, caption = "", f"{result.measure.split()[0].capitalize()}: {_value(result, None)}"
            if sample := result.sample:
                picture = f'<img src="{marked_frame(frames[id(sample)], sample, joint)}" alt="{result.measure}">'
                caption += f"<br>{escape(sample.label)}"
            yield f"<figure>{picture}<figcaption>{caption}</figcaption></figure>"
        yield "</div>"
