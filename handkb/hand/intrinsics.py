"""Intrinsics as people have them: typed on the command line, or saved by a calibration program."""

import csv
import re
import unicodedata
from contextlib import suppress
from pathlib import Path

import numpy as np

from handkb.hand.camera import Camera
from handkb.support.errors import MAX_RECORD_BYTES, InputError
from handkb.support.files import read_text, with_decimal_points

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_NAMES = ("fx", "fy", "(?:cx|ppx)", "(?:cy|ppy)")
_MATRIX = r"(?:camera_?matrix|\bK\b|intrinsics?(?:_matrix)?)(?:[^\[]{0,120}?\bdata\b)?"


def read_intrinsics(source: str | None) -> Camera | None:
    """`fx,fy,cx,cy`, or a text file with those four, by name or in order, or with the 3 x 3 matrix."""
    if source is None:
        return None
    if re.fullmatch(r"[-+\d.eE\s,;\[\]()]*", source):
        text = source
    elif Path(source).exists():
        text = unicodedata.normalize("NFKC", read_text(Path(source), MAX_RECORD_BYTES, "replace"))
        text = _columns_by_name(re.sub(r"#.*", "", text))
    else:
        raise InputError(f"{source}: no such file or directory; expected fx,fy,cx,cy or a file")
    with suppress(InputError):
        return _parse(with_decimal_points(text))
    try:
        return _parse(text)
    except InputError as error:
        raise InputError(f"{source}: {error}") from error


def _columns_by_name(text: str) -> str:
    """A spreadsheet's header and its one row, as `name = value` lines. Other text stays as it is."""
    lines = text.strip().splitlines()
    if len(lines) == 2 and re.search(r"\bfx\b", lines[0], re.IGNORECASE) and not re.search("[:=]", lines[0]):
        separator = next((sign for sign in ";\t," if sign in lines[0]), " ")
        names, values = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        return "\n".join(f"{name} = {value}" for name, value in zip(names, values, strict=False))
    return text


def _parse(text: str) -> Camera:
    sign = "[:=]" if re.search("[:=]", text) else "[,; \t]"  # A spreadsheet has the names in its first column.
    named = [re.search(rf"""\b{name}["']?\s*{sign}\s*["']?({_NUMBER})""", text, re.IGNORECASE) for name in _NAMES]
    if all(named):
        return Camera(*(float(match[1]) for match in named if match))  # type: ignore[arg-type]
    if named.count(None) == 1:
        raise InputError(f"holds no number for {('fx', 'fy', 'cx', 'cy')[named.index(None)]}")
    start = re.search(_MATRIX, text, re.IGNORECASE)
    numbers = [float(word) for word in re.findall(_NUMBER, text[start.end() :] if start else text)]
    if len(numbers) == 4:
        return Camera(numbers[0], numbers[1], numbers[2], numbers[3])
    if len(numbers) == 9 or (start and len(numbers) > 9):
        for matrix in (square := np.reshape(numbers[:9], (3, 3)), square.T):  # MATLAB and Open3D transpose it.
            if matrix[2].tolist() == [0, 0, 1]:
                return Camera.from_matrix(matrix)
    raise InputError(f"holds {len(numbers)} numbers; expected fx, fy, cx, cy, or a 3 x 3 matrix that ends in 0, 0, 1")
