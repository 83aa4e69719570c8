"""A bare list of one hand's 21 keypoints, as JSON, as a spreadsheet, or as rows of numbers."""

import json
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
from jaxtyping import Float

from handkb.support.errors import InputError, naming
from handkb.support.files import open_text
from handkb.support.number_text import comma_hint, named_rows, numbers_in

MAX_CHARACTERS = 20_000
_EXPECTED = "expected labels, or 21 points in pixels: a row of x and y for each, or a table with columns named x and y"
_MISSING = r"(?i)#N/A|\b(?:null|none|na|n/a)\b"


def read_point_list(path: Path) -> Float[np.ndarray, "21 2"] | None:
    """The points, with NaN for a missing one; or None if this is a folder, or a file that starts as labels do."""
    if not path.is_file():
        return None
    with open_text(path) as file:
        text = file.read(MAX_CHARACTERS + 1)
    if text.lstrip()[:1] in ("", "{"):
        return None
    with naming(path):
        if len(text) > MAX_CHARACTERS:
            raise InputError(f"is longer than {MAX_CHARACTERS:,} characters; {_EXPECTED}")
        rows = []
        for row in _rows(text):
            if (numbers := numbers_in(re.sub(_MISSING, "nan", row))) is None or np.isinf(numbers).any():
                raise InputError(f"holds {row.strip()!r:.60}; {_EXPECTED}")
            rows.append(numbers)
        if sum(map(bool, rows)) == 1 or all(len(row) == 1 for row in rows):  # x, y, x, y and so on.
            flat = [number for row in rows for number in row]
            rows = [flat[start : start + 2] for start in range(0, len(flat), 2)]
        elif sum(map(bool, rows)) == 21:  # Then an empty row is no missing point.
            rows = list(filter(None, rows))
        while len(rows) > 21 and not rows[-1]:
            rows.pop()
        for number, numbers in enumerate(rows, 1):
            if len(numbers) != 2 and not np.isnan(numbers).all():
                raise InputError(f"row {number} holds {len(numbers)} numbers; {_EXPECTED}{comma_hint(text)}")
        if len(rows) != 21:
            raise InputError(f"holds {len(rows)} points; {_EXPECTED}")
    return np.array([row if len(row) == 2 and np.isfinite(row).all() else [np.nan] * 2 for row in rows])


def _rows(text: str) -> list[str]:
    """The text of each point, x first."""
    if text.lstrip().startswith("["):
        with suppress(ValueError, RecursionError, KeyError):
            points = json.loads(text)
            points = points[0] if len(points) == 1 and isinstance(points[0], list) else points
            return [str([point["x"], point["y"]] if isinstance(point, dict) else point) for point in points]
        return re.findall(r"[\[(]([^][()]*)[])]", text)  # As Python prints an array or a list.
    if (table := named_rows(text, "x", "y")) is not None:
        cells = [[row.get(name, "").strip() for name in "xy"] for row in table]
        return [" ".join(cell or "nan" for cell in pair) if any(pair) else "" for pair in cells]
    return [line for line in text.splitlines() if line.strip() and not re.match("#(?!N/A)|sep=", line)]
