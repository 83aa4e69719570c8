"""A test's report: one printable page that needs no other file, and its table as CSV."""

import base64
from collections.abc import Sequence
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

import jinja2

from handkb import __version__
from handkb.measure import angles, figures, ranges, tapping, tremor
from handkb.measure.recording import Recording
from handkb.measure.results import Result
from handkb.measure.table import EMBEDDED, Earlier, Test, Visit, results_csv
from handkb.support.errors import InputError
from handkb.support.files import write_bytes

_GUIDE = Path(__file__).parent / "pages/filming.jpg"
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, "pages"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
)


def report_files(stem: Path, test: Test = "rom") -> list[Path]:
    return [stem.with_name(f"{stem.name}.{test}.{suffix}") for suffix in ("html", "csv")]


def write_report(
    stem: Path,
    recording: Recording,
    inputs: Sequence[Path],
    checkpoint: str,
    earlier: Earlier | None = None,
    test: Test = "rom",
    visit: Visit | None = None,
) -> list[Result]:
    """Measure every hand of the recording, write `report_files(stem, test)`, and return the results."""
    visit = visit or Visit()
    page = _ranges(recording) if test == "rom" else _timed(recording, test)
    results = [result for measured in page["hands"].values() for result in measured.results]
    if earlier and not any(earlier.change(result, recording.calibrated) for result in results):
        then = " and the ".join(sorted({key[0] for key in earlier.values}))
        raise InputError(
            f"{earlier.path}: no row matches, so no report was written: it is of the {then}, and these inputs show "
            f"the {' and the '.join(page['hands'])}. Mirror images need --mirrored, and a misread side --side"
        )
    page_path, table_path = report_files(stem, test)
    table = results_csv(results, test, visit, recording.calibrated, earlier)
    text = _TEMPLATES.get_template(f"{test}.html").render(
        page,
        recording=recording,
        earlier=earlier,
        visit=visit,
        inputs=inputs,
        checkpoint=Path(checkpoint).name,
        today=date.today(),
        version=__version__,
        table_name=table_path.name,
        table_url=EMBEDDED + base64.b64encode(table).decode(),
    )
    write_bytes(table_path, table)
    write_bytes(page_path, text.encode(errors="backslashreplace"))
    return results


def _ranges(recording: Recording) -> dict[str, Any]:
    """What the page of ranges needs."""
    hands = {name: ranges.measure_hand(name, samples) for name, samples in recording.named_hands}
    shown = [sample for hand in hands.values() for each in hand.movements for sample in each.samples if sample]
    marked_frame = partial(figures.marked_frame, figures.frames_at(shown, recording.mirrored))
    return {
        "hands": hands,
        "marked_frame": marked_frame,
        "chart": figures.range_chart,
        "guide": figures.jpeg_url(_GUIDE.read_bytes()),
        "ranges": ranges,
        "angles": angles,
    }


def _timed(recording: Recording, test: Test) -> dict[str, Any]:
    """What the page of tapping or of tremor needs."""
    measure = tapping.measure_tapping if test == "tapping" else tremor.measure_tremor
    hands = {name: measure(name, samples, recording.sized) for name, samples in recording.named_hands}
    charts = figures.tapping_charts if test == "tapping" else figures.tremor_charts
    return {"hands": hands, "charts": charts, "method": tapping if test == "tapping" else tremor}
