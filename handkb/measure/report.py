"""The range-of-motion report: one printable page that needs no other file, and its table as CSV."""

import base64
from collections.abc import Sequence
from datetime import date
from functools import partial
from pathlib import Path

import jinja2

from handkb import __version__
from handkb.measure import ranges
from handkb.measure.figures import frames_at, marked_frame, plot
from handkb.measure.ranges import Result, measure_hand
from handkb.measure.recording import Recording
from handkb.measure.table import EMBEDDED, Earlier, results_csv, whole_degrees
from handkb.support.errors import InputError
from handkb.support.files import write_bytes

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, ""), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
)


def report_files(stem: Path) -> list[Path]:
    return [stem.with_name(f"{stem.name}.rom.{suffix}") for suffix in ("html", "csv")]


def write_report(
    stem: Path, recording: Recording, inputs: Sequence[Path], checkpoint: str, earlier: Earlier | None = None
) -> list[Result]:
    """Measure every hand of the recording, write `report_files(stem)`, and return the results."""
    hands = {name: measure_hand(name, recording.hands[name]) for name in sorted(recording.hands)}
    results = [result for rows in hands.values() for result in rows]
    if earlier and not any(earlier.change(result, recording.calibrated) for result in results):
        then = " and the ".join(sorted({key[0] for key in earlier.angles_deg}))
        raise InputError(
            f"{earlier.path}: no row matches, so no report was written: it is of the {then}, and these inputs show "
            f"the {' and the '.join(hands)}. Mirror images need --mirrored"
        )
    page_path, table_path = report_files(stem)
    table = results_csv(results, recording.calibrated, earlier)
    frames = frames_at([r.sample for r in results if r.sample and not r.opening], recording.mirrored)
    page = _TEMPLATES.get_template("report.html").render(
        hands=hands,
        recording=recording,
        earlier=earlier,
        inputs=inputs,
        checkpoint=Path(checkpoint).name,
        today=date.today(),
        version=__version__,
        table_name=table_path.name,
        table_url=EMBEDDED + base64.b64encode(table).decode(),
        ranges=ranges,
        whole_degrees=whole_degrees,
        plot=plot,
        marked_frame=partial(marked_frame, frames),
    )
    write_bytes(table_path, table)
    write_bytes(page_path, page.encode(errors="backslashreplace"))
    return results
