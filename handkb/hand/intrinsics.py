"""One camera's intrinsics as people have them: typed, or saved by a calibration program.

Each format's parser gives nested fields by name. `_cameras` then finds the cameras among them. A number that has no
name counts only in a text of nothing but numbers.
"""

import csv
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import yaml

from handkb.hand.camera import Camera
from handkb.support.errors import MAX_RECORD_BYTES, InputError, check_bytes
from handkb.support.files import read_arrays, read_text, with_decimal_points

Fields = dict[str, Any]
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_NUMBERS = r"""[-+\d.eE\s,;\[\]()"']*"""
_WRAPPERS = r"\b(?:(?:np|numpy|torch)\.)?(?:float\d*|array|tensor)(?=\()|,\s*dtype=[\w.]+"
"""What Python prints around a number or a matrix."""
_NAMES = {
    "fx": "fx",
    "fy": "fy",
    "cx": "cx|ppx",
    "cy": "cy|ppy",
    "focal": "focal_?length",
    "centre": "principal_?point",
    "matrix": "camera_?matrix|k|mtx|intrinsics?(?:_?matrix)?",
    "width": "width",
    "height": "height",
    "size": "resolution|(?:image_?)?size",
}
"""A field's name is one of these, or ends in one, as `camera_fx` does."""
_COLMAP_FOCALS = {"SIMPLE_PINHOLE": 1, "SIMPLE_RADIAL": 1, "RADIAL": 1, "PINHOLE": 2, "OPENCV": 2, "FULL_OPENCV": 2}
_FORMATS = "fx,fy,cx,cy, those by name, a 3 x 3 matrix, or a file of OpenCV, ROS, Kalibr, COLMAP or RealSense"
_MAX_DEPTH = 6


def read_intrinsics(source: str | None) -> Camera | None:
    """`fx,fy,cx,cy`, perhaps followed by `width,height`; or a file. A lens's distortion is not read."""
    if source is None:
        return None
    typed, path = re.fullmatch(_NUMBERS, source), Path(source)
    if not (typed or path.exists()):
        raise InputError(f"{source}: no such file or directory; expected fx,fy,cx,cy or a file")
    is_array = not typed and path.suffix.lower() in (".npy", ".npz")
    content = source if typed else _arrays(path) if is_array else read_text(path, MAX_RECORD_BYTES, "replace")
    try:
        found = {(each, each.size_px) for each in _cameras(_fields(content) if isinstance(content, str) else content)}
        if len(found) != 1:
            cause = f"holds {len(found)} cameras; keep one" if found else f"names no camera; expected {_FORMATS}"
            raise InputError(cause)
    except InputError as error:
        raise InputError(f"{source}: {error}") from error
    return found.pop()[0]


def opencv_yaml(text: str) -> Any:
    """YAML or JSON, with every value as text. OpenCV's first line is not quite YAML."""
    return yaml.load(re.sub(r"^%YAML.*", "", text).expandtabs(), yaml.BaseLoader)


def _arrays(path: Path) -> Fields:
    check_bytes(path, path.stat().st_size, MAX_RECORD_BYTES)
    if path.suffix.lower() == ".npz":
        return {name: array.tolist() for name, array in read_arrays(path).items()}
    try:
        return {"intrinsics": np.load(path).tolist()}
    except (ValueError, EOFError) as error:
        raise InputError(f"{path}: not an npy file of a plain array") from error


def _fields(text: str) -> Fields:
    text = re.sub(_WRAPPERS, " ", re.sub(r"(?m)(^|\s)#.*", "", unicodedata.normalize("NFKC", text))).strip()
    if re.search(r"(?i)equidistant|_FISHEYE\b|Kannala", text):
        raise InputError("describes a fisheye lens; undistort the pictures first, and give the new camera")
    if re.fullmatch(_NUMBERS, text):
        return {"intrinsics": text}
    for parser in (_colmap, _realsense, _xml, _table, _yaml):
        if fields := parser(text):
            return fields
    return _labelled(text)


def _colmap(text: str) -> Fields:
    """The lines of cameras.txt, or a model's name and its parameters."""
    fields = {}
    for line in re.finditer(rf"(?m)^(\d+ +)?({'|'.join(_COLMAP_FOCALS)})\b([-+\d.eE ,]+)$", text):
        numbers, focals = re.findall(_NUMBER, line[3]), _COLMAP_FOCALS[line[2]]
        size, numbers = (numbers[:2], numbers[2:]) if line[1] else ([], numbers)
        fields[line[0]] = {"size": size, "focal_length": numbers[:focals], "principal_point": numbers[focals:][:2]}
    return fields


def _realsense(text: str) -> Fields:
    """What `rs-enumerate-devices -c` prints: a section for each stream and resolution."""
    _, *parts = re.split(r'Intrinsic of ("\w.*)', text)
    return {title: _labelled(section) for title, section in zip(parts[::2], parts[1::2], strict=True)}


def _xml(text: str) -> Fields:
    def content(element: ElementTree.Element) -> Any:
        return {child.tag: content(child) for child in element} or element.text or ""

    try:
        return {"xml": content(ElementTree.fromstring(text))} if text.startswith("<") else {}
    except ElementTree.ParseError as error:
        raise InputError(f"not XML ({error})") from error


def _table(text: str) -> Fields:
    """A spreadsheet: a row of names, perhaps below a title, and a row for each camera."""
    if not (header := re.search(r"(?im)^(?!.*(?:[:=]|\b\d))(?=.*\bfx\b).*\bfy\b.*", text)):
        return {}
    separator = next((sign for sign in ";\t," if sign in header[0]), " ")
    lines = filter(None, text[header.start() :].splitlines())
    names, *rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return {str(number): dict(zip(names, row, strict=False)) for number, row in enumerate(rows)}


def _yaml(text: str) -> Fields:
    """JSON too. So OpenCV's, ROS's and Kalibr's files."""
    with suppress(yaml.YAMLError, RecursionError):
        if isinstance(record := opencv_yaml(text), dict | list) and not re.search(r"(?i)\bfx\s*=", text):
            return {"yaml": record}
    return {}


def _labelled(text: str) -> Fields:
    """Words, each followed by its numbers: `fx = 600`, `K = [...]`, or ROS's ost.txt. A repeated name starts anew."""
    blocks: list[Fields] = [{}]
    _, *parts = re.split(r"(?<![\w.])([A-Za-z][\w.]*(?: [A-Za-z]\w*)*)", text)
    for name, numbers in zip(parts[::2], parts[1::2], strict=True):
        if name in blocks[-1]:
            blocks.append({})
        blocks[-1][name] = re.sub(r"[:={}]", " ", numbers).strip(" \t\n,;")
    return {"text": blocks}


def _cameras(fields: Any, size: tuple[float, ...] = (), depth: int = 0) -> Iterator[Camera]:
    """Of a depth camera's streams, only the colour one counts."""
    if not isinstance(fields, dict | list) or depth > _MAX_DEPTH:
        return
    fields = fields if isinstance(fields, dict) else dict(enumerate(fields))
    known = {
        kind: numbers
        for kind, pattern in _NAMES.items()
        for name, value in fields.items()
        if re.fullmatch(rf"(?:.*_)?(?:{pattern})", re.sub(r"[\s.]+", "_", str(name).strip().lower()))
        and not re.search(r"(?i)board|pattern|depth|new|pixel|sensor", str(name))
        and (numbers := _numbers(value))
    }
    stated = known.get("size") or known.get("width", []) + known.get("height", [])
    size = tuple(stated) if len(stated) == 2 else size
    if camera := _camera(known):
        yield replace(camera, size_px=size) if size else camera  # type: ignore[arg-type]
        return
    colour = [value for name, value in fields.items() if re.search(r"(?i)colou?r|rgb", str(name))]
    others = [value for name, value in fields.items() if not re.search(r"(?i)depth|infrared", str(name))]
    found = [camera for value in colour for camera in _cameras(value, size, depth + 1)]
    yield from found or (camera for value in others for camera in _cameras(value, size, depth + 1))


def _camera(known: dict[str, list[float]]) -> Camera | None:
    focal, centre = known.get("focal", []), known.get("centre", [])
    if len(centre) == 2:
        known = {"cx": centre[:1], "cy": centre[1:]} | known
    if len(focal) in (1, 2):
        known = {"fx": focal[:1], "fy": focal[-1:]} | known
    missing = [name for name in ("fx", "fy", "cx", "cy") if len(known.get(name, [])) != 1]
    if not missing:
        return Camera(known["fx"][0], known["fy"][0], known["cx"][0], known["cy"][0])
    if len(numbers := known.get("matrix", [])) in (4, 6):
        return Camera(*numbers[:4], size_px=tuple(numbers[4:]) or None)  # type: ignore[arg-type,misc]
    if len(numbers) == 9:
        square = np.reshape(numbers, (3, 3))
        return Camera.from_matrix(square.T if square[2, :2].any() else square)  # MATLAB and Open3D transpose it.
    if numbers:
        raise InputError(f"holds {len(numbers)} numbers; expected fx, fy, cx, cy, or a 3 x 3 matrix")
    if len(missing) == 1:
        raise InputError(f"holds no number for {missing[0]}")
    return None


def _numbers(value: Any, depth: int = 0) -> list[float]:
    """Of a field that holds nothing else. Commas may be decimal signs, or part the thousands of `1,615.5`."""
    if isinstance(value, dict):
        value = value.get("data", "")
    if isinstance(value, list) and depth < _MAX_DEPTH:
        return [number for part in value for number in _numbers(part, depth + 1)]
    if not re.fullmatch(_NUMBERS, text := str(value).strip()):
        return []
    text = text.replace(",", "") if re.fullmatch(r"\d{1,2},\d{3}\.\d*", text) else text
    decimal, plain = (list(map(float, re.findall(_NUMBER, each))) for each in (with_decimal_points(text), text))
    return decimal if len(decimal) in (1, 4, 6, 9) else plain
