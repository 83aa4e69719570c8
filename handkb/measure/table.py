"""A report's results as CSV, those of an earlier report read back, and the change between the two."""

import base64
import csv
import io
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from handkb.estimate.hand import Interval
from handkb.hand.skeleton import BENDING_JOINTS, FINGERS
from handkb.measure.ranges import GREATEST, LEAST, TOTAL, Result, clinical_name, exceeds_error
from handkb.support.errors import MAX_RECORD_BYTES, InputError
from handkb.support.files import read_text, spreadsheet_text

NEEDED = ("hand", "joint", "measure", "value_deg", "low_deg", "high_deg")
CHANGE_COLUMNS = ("earlier_deg", "change_deg", "exceeds_error")
EMBEDDED = "data:text/csv;base64,"
"""The page holds the table as a link that starts like this."""
_MEASURES = {(clinical_name(joint).lower(), measure) for joint in BENDING_JOINTS for measure in (LEAST, GREATEST)}
_MEASURES |= {(digit, TOTAL) for digit in FINGERS}


class Change(NamedTuple):
    earlier_deg: int
    change_deg: int | None = None
    """None if the value could not be measured this time."""
    exceeds_error: bool | None = None
    """None unless both intervals are calibrated."""


@dataclass(frozen=True)
class Earlier:
    """The values of an earlier report."""

    path: Path
    angles_deg: dict[tuple[str, ...], Interval]
    """By hand, joint and measure, in lower case."""
    calibrated: bool

    def change(self, result: Result, calibrated: bool) -> Change | None:
        """How far a result has moved, or None if it was not measured then."""
        if (before := self.angles_deg.get((result.hand, result.joint.lower(), result.measure))) is None:
            return None
        if result.angle_deg is None:
            return Change(round(before.value))
        after = whole_degrees(result.angle_deg)
        exceeds = exceeds_error(before, after) if calibrated and self.calibrated else None
        return Change(round(before.value), int(after.value) - round(before.value), exceeds)


def whole_degrees(angle: Interval) -> Interval:
    return Interval(*map(round, angle))


def results_csv(results: Sequence[Result], calibrated: bool, earlier: Earlier | None) -> bytes:
    columns = [*NEEDED, "note", "source", "frame", "time_s", *(CHANGE_COLUMNS if earlier else ()), "calibrated"]
    writer = csv.DictWriter(text := io.StringIO(), columns, lineterminator="\n")
    writer.writeheader()
    for result in results:
        row: dict[str, object] = dict(zip(NEEDED, result[:3], strict=False))
        row["note"] = f"straightest in {result.opening.label}" if result.opening else result.note
        if result.angle_deg and (sample := result.sample):
            row |= zip(NEEDED[3:], whole_degrees(result.angle_deg), strict=True)
            row |= {"source": spreadsheet_text(sample.source.name), "calibrated": "yes" if calibrated else "no"}
            row |= {} if sample.frame is None else {"frame": sample.frame, "time_s": f"{sample.time_s:.3f}"}
        if earlier and (change := earlier.change(result, calibrated)):
            verdict = {True: "yes", False: "no", None: "uncalibrated"}[change.exceeds_error]
            row |= change._asdict() | {"exceeds_error": verdict if result.angle_deg else ""}
        writer.writerow(row)
    return text.getvalue().encode(errors="backslashreplace")


def read_report(path: Path) -> Earlier:
    """Read a report's page or its CSV. Columns are found by name, and rows without a value are passed over."""
    text = read_text(path, 4 * MAX_RECORD_BYTES, "replace")  # Only names of files, which are not read, go beyond ASCII.
    angles_deg: dict[tuple[str, ...], Interval] = {}
    calibrated = True
    try:
        if embedded := re.search(f'href="{EMBEDDED}([^"]*)"', text):
            text = base64.b64decode(embedded[1]).decode()
        for line, row in _rows(text):
            key, angle = tuple(row[name] for name in NEEDED[:3]), _angle(line, row)
            if key[1:] not in _MEASURES or not re.fullmatch(r"(left|right) hand( \d+)?", key[0]):
                raise ValueError(f"line {line}: handkb measures no {', '.join(key)!r}")
            if angles_deg.setdefault(key, angle) != angle:
                raise ValueError(f"line {line}: a second, different value of {', '.join(key)!r}")
            calibrated &= row.get("calibrated", "yes") in ("yes", "true")
    except (ValueError, csv.Error) as error:
        raise InputError(f"{path}: not a range-of-motion report ({error})") from error
    if not angles_deg:
        raise InputError(f"{path}: holds no measured value to compare with")
    return Earlier(path, angles_deg, calibrated)


def _rows(text: str) -> Iterator[tuple[int, dict[str, str]]]:
    """Each line below the header that names a value, in lower case. The header shows what parts the cells."""
    if not (header := re.search(r"""^.*?(?:([,;\t|])[ "]*value_deg|value_deg[ "]*([,;\t|]))""", text, re.I | re.M)):
        raise ValueError(f"expected the .html or .csv file that handkb measure wrote: UTF-8, with {', '.join(NEEDED)}")
    above = text.count("\n", 0, header.start())
    reader = csv.reader(io.StringIO(text[header.start() :]), delimiter=header[1] or header[2], skipinitialspace=True)
    lines = ([" ".join(cell.lower().split()) for cell in cells] for cells in reader)
    names = next(lines)
    if wrong := [name for name in NEEDED if names.count(name) != 1]:
        raise ValueError(f"it needs one column named {wrong[0]}")
    for cells in lines:
        if any(cells[len(names) :]):
            raise ValueError(f"line {above + reader.line_num} has more cells than the header")
        row = dict.fromkeys(NEEDED, "") | dict(zip(names, cells, strict=False))
        if cells != names and row["value_deg"] and (row["joint"] or row["measure"]):
            yield above + reader.line_num, row


def _angle(line: int, row: dict[str, str]) -> Interval:
    """A cell holds one number, and no angle reaches 1,000, so a comma in it can only be the decimal sign."""
    cells = [row[name] for name in NEEDED[3:]]
    try:
        angle = Interval(*(float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-").rstrip("°")) for cell in cells))
    except ValueError:
        angle = Interval(math.nan, 0, 0)
    if not -1000 < angle.low <= angle.value <= angle.high < 1000:
        raise ValueError(f"line {line}: {cells} is not an angle in degrees, with its interval's low and high ends")
    return angle
