"""A report's results as CSV, those of an earlier report read back, and the change between the two."""

import base64
import csv
import datetime
import io
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from handkb.estimate.hand import Interval
from handkb.measure import ranges, tapping, tremor
from handkb.measure.results import Result, exceeds_error
from handkb.support.errors import MAX_RECORD_BYTES, InputError
from handkb.support.files import read_text, spreadsheet_text

Test = Literal["rom", "tapping", "tremor"]
EMBEDDED = "data:text/csv;base64,"
"""The page holds the table as a link that starts like this."""


class Kind(NamedTuple):
    """What one test's report is called, and what its CSV holds."""

    title: str
    part: str
    """The name of the second column."""
    suffix: str
    """Of the columns of numbers."""
    measures: Iterable[tuple[str, str]]

    @property
    def needed(self) -> tuple[str, ...]:
        return "hand", self.part, "measure", *(name + self.suffix for name in Interval._fields)


KINDS: dict[Test, Kind] = {
    "rom": Kind("range-of-motion", "joint", "_deg", ranges.MEASURES),
    "tapping": Kind("tapping", "test", "", [("tapping", name) for name in tapping.MEASURES]),
    "tremor": Kind("tremor", "test", "", [("tremor", name) for name in tremor.MEASURES]),
}


class Visit(NamedTuple):
    """Whose hands were filmed, and when. Either may be unknown."""

    name: str = ""
    date: datetime.date | None = None


class Change(NamedTuple):
    earlier: float
    change: float | None = None
    """None if the value could not be measured this time."""
    exceeds_error: bool | None = None
    """None unless both intervals are calibrated, and for a count, which has none."""


@dataclass(frozen=True)
class Earlier:
    """The values of an earlier report."""

    path: Path
    values: dict[tuple[str, ...], Interval]
    """By hand, part and measure, in lower case."""
    calibrated: bool
    name: str = ""
    date: str = ""
    """As the file has it, which a spreadsheet may have rewritten."""

    def change(self, result: Result, calibrated: bool) -> Change | None:
        """How far a result has moved, or None if it was not measured then."""
        if (before := self.values.get((result.hand, result.part.lower(), result.measure))) is None:
            return None
        earlier = round(before.value, result.decimals or None)
        if (after := result.rounded) is None:
            return Change(earlier)
        exceeds = exceeds_error(before, after) if calibrated and self.calibrated and result.unit else None
        return Change(earlier, round(after.value - earlier, result.decimals or None), exceeds)

    def check_name(self, name: str) -> None:
        """Raises an InputError if both reports name a person, and not the same one.

        A name that a spreadsheet has saved in an older encoding cannot be compared.
        """
        then, now = (sorted(re.findall(r"\w+", unicodedata.normalize("NFKC", x).casefold())) for x in (self.name, name))
        if then and now and then != now and not re.search("[?\N{REPLACEMENT CHARACTER}]", self.name):
            raise InputError(f"{self.path}: is the report of {self.name}, not of {name}")


def results_csv(
    results: Sequence[Result], test: Test, visit: Visit, calibrated: bool, earlier: Earlier | None
) -> bytes:
    kind = KINDS[test]
    changes = [f"earlier{kind.suffix}", f"change{kind.suffix}", "exceeds_error"] if earlier else []
    own = ["note", "source", "frame", "time_s"] if test == "rom" else ["unit", "note"]
    last = ["marks", "usual_deg"] if test == "rom" else ["marks"]
    columns = [*kind.needed, *own, *changes, "calibrated", *last, "name", "date"]
    writer = csv.DictWriter(text := io.StringIO(), columns, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    for result in results:
        row: dict[str, object] = dict(zip(kind.needed, (*result[:3], *(result.rounded or ())), strict=False))
        row |= {"note": result.note, "marks": " ".join(result.marks.words), "usual_deg": result.usual}
        row |= {"unit": result.unit.replace("°", "deg"), "name": spreadsheet_text(visit.name), "date": visit.date}
        if result.value:
            row["calibrated"] = "yes" if calibrated else "no"
        if moment := result.moment:
            row["source"] = spreadsheet_text(moment.source)
            row |= {} if moment.frame is None else {"frame": moment.frame, "time_s": f"{moment.time_s:.3f}"}
        if earlier and (change := earlier.change(result, calibrated)):
            verdict = {True: "yes", False: "no", None: "uncalibrated"}[change.exceeds_error]
            row |= zip(changes, (*change[:2], verdict if result.value and result.unit else ""), strict=True)
        writer.writerow(row)
    return text.getvalue().encode(errors="backslashreplace")


def read_report(path: Path, test: Test = "rom") -> Earlier:
    """Read a report's page or its CSV. Columns are found by name, and rows without a value are passed over."""
    text, kind = read_text(path, 4 * MAX_RECORD_BYTES, "replace"), KINDS[test]
    known = {(part.lower(), measure) for part, measure in kind.measures}
    values: dict[tuple[str, ...], Interval] = {}
    row: dict[str, str] = {}
    calibrated = True
    try:
        if embedded := re.search(f'href="{EMBEDDED}([^"]*)"', text):
            text = base64.b64decode(embedded[1]).decode()
        for line, row in _rows(text, kind):
            key, value = tuple(row[name].lower() for name in kind.needed[:3]), _interval(line, row, kind)
            if key[1:] not in known or not re.fullmatch(r"(left|right) hand( \d+)?", key[0]):
                raise ValueError(f"line {line}: handkb measures no {', '.join(key)!r} in this test")
            if values.setdefault(key, value) != value:
                raise ValueError(f"line {line}: a second, different value of {', '.join(key)!r}")
            calibrated &= row.get("calibrated", "yes").lower() in ("yes", "true")
    except (ValueError, csv.Error) as error:
        other = re.search(r"hand\W+(tapping|tremor|thumb)\W", text, re.I)
        if other and (then := other[1].lower().replace("thumb", "rom")) != test:
            raise InputError(f"{path}: is a report of --test {then}, not of --test {test}") from error
        raise InputError(f"{path}: not a {kind.title} report ({error})") from error
    if not values:
        raise InputError(f"{path}: holds no measured value to compare with")
    return Earlier(path, values, calibrated, row.get("name", ""), row.get("date", ""))


def _rows(text: str, kind: Kind) -> Iterator[tuple[int, dict[str, str]]]:
    """Each line below the header that names a value, by its columns in lower case. The header shows what parts them."""
    value, needed = kind.needed[3], ", ".join(kind.needed)
    if not (header := re.search(rf"""^.*?(?:([,;\t|])[ "]*{value}\b|{value}[ "]*([,;\t|]))""", text, re.I | re.M)):
        raise ValueError(f"expected the .html or .csv file that handkb measure wrote: UTF-8, with {needed}")
    above = text.count("\n", 0, header.start())
    reader = csv.reader(io.StringIO(text[header.start() :]), delimiter=header[1] or header[2], skipinitialspace=True)
    lines = ([" ".join(cell.split()) for cell in cells] for cells in reader)
    names = [name.lower() for name in next(lines)]
    if wrong := [name for name in kind.needed if names.count(name) != 1]:
        raise ValueError(f"it needs one column named {wrong[0]}")
    for cells in lines:
        if any(cells[len(names) :]):
            raise ValueError(f"line {above + reader.line_num} has more cells than the header")
        row = dict.fromkeys(kind.needed, "") | dict(zip(names, cells, strict=False))
        if row[value].lower() not in ("", value) and (row[kind.part] or row["measure"]):
            yield above + reader.line_num, row


def _interval(line: int, row: dict[str, str], kind: Kind) -> Interval:
    """A cell holds one number, and only a count can reach 1,000, so a comma in any other is the decimal sign."""
    cells, is_count = [row[name] for name in kind.needed[3:]], row["measure"].lower() in ("taps", "hesitations")
    try:
        value = Interval(*(float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-").rstrip("°")) for cell in cells))
    except ValueError:
        value = Interval(math.nan, 0, 0)
    ordered = -1000 < value.low <= value.value <= value.high
    if not (ordered and (value.high % 1 == 0 if is_count else value.high < 1000)):
        what = "an angle in degrees" if kind.suffix else "a value"
        raise ValueError(f"line {line}: {cells} is not {what}, with its interval's low and high ends")
    return value
