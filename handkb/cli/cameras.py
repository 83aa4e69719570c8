"""Intrinsics as people have them: typed on the command line, or saved by a calibration program."""

import re
from pathlib import Path

import numpy as np

from handkb.core.errors import InputError
from handkb.hand.camera import Camera

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_NAMES = ("fx", "fy", "(?:cx|ppx)", "(?:cy|ppy)")
_MATRIX = r"(?:camera_?matrix|\bK\b|intrinsics?(?:_matrix)?)(?:[^\[]{0,120}?\bdata\b)?"
MAX_BYTES = 1_000_000


def read_intrinsics(source: str | None) -> Camera | None:
    """`fx,fy,cx,cy`, or a text file with those four, by name or in order, or with the 3 x 3 matrix."""
    if source is None:
        return None
    text = source
    if not re.fullmatch(rf"(?:{_NUMBER}(?![\d.])[\s,;]*)+", source):
        try:
            with Path(source).open("rb") as file:
                content = file.read(MAX_BYTES)
        except OSError as error:
            raise InputError(f"{source}: {(error.strerror or '').lower()}; expected fx,fy,cx,cy or a file") from error
        text = content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", "replace")
    try:
        return _parse(re.sub(r"#.*", "", text))
    except InputError as error:
        raise InputError(f"{source}: {error}") from error


def _parse(text: str) -> Camera:
    named = [re.search(rf"""\b{name}["']?\s*[:=]\s*["']?({_NUMBER})""", text, re.IGNORECASE) for name in _NAMES]
    if all(named):
        return Camera(*(float(match[1]) for match in named if match))  # type: ignore[arg-type]
    start = re.search(_MATRIX, text, re.IGNORECASE)
    numbers = [float(word) for word in re.findall(_NUMBER, text[start.end() :] if start else text)]
    if len(numbers) == 4:
        return Camera(numbers[0], numbers[1], numbers[2], numbers[3])
    if len(numbers) == 9 or (start and len(numbers) > 9):
        for matrix in (square := np.reshape(numbers[:9], (3, 3)), square.T):  # MATLAB and Open3D transpose it.
            if matrix[2].tolist() == [0, 0, 1]:
                return Camera.from_matrix(matrix)
    raise InputError(f"holds {len(numbers)} numbers; expected fx, fy, cx, cy, or a 3 x 3 matrix that ends in 0, 0, 1")
