"""A report's results as CSV, and those of an earlier report read back."""

import base64
import csv
import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from handkb.estimate.hand import Angle
from handkb.measure.ranges import Result, exceeds_error
from handkb.support.errors import MAX_LABEL_BYTES, InputError
from handkb.support.files import read_text, spreadsheet_text

Earlier = Mapping[tuple[str, str, str], Angle]
"""By hand, joint and measure."""
COLUMNS = ("hand", "joint", "measure", "value_deg", "low_deg", "high_deg", "note", "source", "frame", "time_s")
CHANGE_COLUMNS = ("earlier_deg", "change_deg", "exceeds_error")
EMBEDDED = "data:text/csv;base64,"
"""The page holds the table as a link that starts like this."""


def whole_degrees(angle: Angle) -> Angle:
    return Angle(*map(round, angle))


def results_csv(results: Sequence[Result], earlier: Earlier | None) -> bytes:
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(COLUMNS + CHANGE_COLUMNS * (earlier is not None))
    for hand, joint, measure, angle, note, sample in results:
        row: list[object] = [hand, joint, measure, *(whole_degrees(angle) if angle else [""] * 3), note]
        row += [spreadsheet_text(sample.source.name) if sample else ""]
        row += [sample.frame, f"{sample.time_s:.3f}"] if sample and sample.frame is not None else ["", ""]
        if earlier is not None and (before := earlier.get((hand, joint, measure))) and angle:
            after = whole_degrees(angle)
            row += [
                round(before.value),
                round(after.value - before.value),
                "yes" if exceeds_error(before, after) else "no",
            ]
        elif earlier is not None:
            row += [round(before.value) if before else "", "", ""]
        writer.writerow(row)
    return text.getvalue().encode(errors="backslashreplace")


def read_report(path: Path) -> Earlier:
    """From a report's page or its CSV."""
    text = read_text(path, MAX_LABEL_BYTES, "replace")
    try:
        if embedded := re.search(f'href="{EMBEDDED}([^"]*)"', text):
            text = base64.b64decode(embedded[1]).decode()
        if not (header := re.match(r'"?hand"?([,;\t])', text)):
            raise ValueError("expected the .html or .csv file that handkb measure wrote")
        rows = [row for row in csv.DictReader(io.StringIO(text), delimiter=header[1]) if row["value_deg"]]
        angles = [Angle(*(float(row[name].replace(",", ".")) for name in COLUMNS[3:6])) for row in rows]
        if not all(np.isfinite(angle).all() and angle.low <= angle.value <= angle.high for angle in angles):
            raise ValueError("a value lies outside its interval")
        return {(row["hand"], row["joint"], row["measure"]): angle for row, angle in zip(rows, angles, strict=True)}
    except (KeyError, ValueError, AttributeError, csv.Error) as error:
        cause = f"no column {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path}: not a range-of-motion report ({cause})") from error
