"""The syntax of calibration files. Each format becomes nested fields by name, whatever they mean."""

import json
import re
import tomllib
import unicodedata
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import yaml

from handkb.support.errors import MAX_RECORD_BYTES, InputError, check_bytes, naming
from handkb.support.files import read_arrays, read_text
from handkb.support.number_text import named_rows, numbers_in

Fields = dict[str, Any]
MAX_DEPTH, MAX_FIELDS, MAX_CHARACTERS = 20, 100_000, 2_000_000
_TOO_DEEP = f"is nested deeper than the limit of {MAX_DEPTH} levels"
_TOO_MANY = f"holds more values than the limit of {MAX_FIELDS:,}"
_WRAPPERS = r"\b(?:(?:np|numpy|torch)\.)?(?:float\d*|array|tensor)(?=\()|,\s*dtype=[\w.]+"
"""What Python prints around a number or a matrix."""
_COLMAP = {
    "SIMPLE_PINHOLE": "focal_length cx cy",
    "PINHOLE": "fx fy cx cy",
    "SIMPLE_RADIAL": "focal_length cx cy k1",
    "RADIAL": "focal_length cx cy k1 k2",
    "OPENCV": "fx fy cx cy k1 k2 p1 p2",
    "FULL_OPENCV": "fx fy cx cy k1 k2 p1 p2 k3 k4 k5 k6",
    "OPENCV_FISHEYE": "fx fy cx cy k1 k2 k3 k4",
    "SIMPLE_RADIAL_FISHEYE": "focal_length cx cy k1",
    "RADIAL_FISHEYE": "focal_length cx cy k1 k2",
}


def read_fields(path: Path) -> Fields:
    """The content of an array file, or of a text in any format that calibration programs write."""
    if (suffix := path.suffix.lower()) in (".npy", ".npz"):
        return {name: array.ravel().tolist() for name, array in _arrays(path).items() if array.size <= MAX_FIELDS}
    text = read_text(path, MAX_RECORD_BYTES)
    check_bytes(path, len(text), MAX_CHARACTERS)
    with naming(path):
        return _parse(text, suffix)


def _parse(text: str, suffix: str = "") -> Fields:
    """Parse TOML, JSON, YAML, XML, a spreadsheet, a program's printout, or bare numbers, which are the intrinsics."""
    try:
        content = _toml(text) if suffix == ".toml" else _xml(text) if text.lstrip()[:1] == "<" else _other(text, suffix)
    except RecursionError as error:
        raise InputError(_TOO_DEEP) from error
    except (tomllib.TOMLDecodeError, ElementTree.ParseError, yaml.YAMLError) as error:
        raise InputError(f"is not well formed ({' '.join(str(error).split())})") from error
    level, count = [content], 0
    for _ in range(MAX_DEPTH):  # Level by level, since a few YAML aliases can stand for billions of values.
        groups = [each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list)]
        if (count := count + sum(map(len, groups))) > MAX_FIELDS:
            raise InputError(_TOO_MANY)
        if not (level := [value for group in groups for value in group]):
            return content if isinstance(content, dict) else {"": content}
    raise InputError(_TOO_DEEP)


def _arrays(path: Path) -> dict[str, np.ndarray]:
    if path.suffix.lower() == ".npz":
        return read_arrays(path, max_bytes=MAX_RECORD_BYTES)
    try:
        return {"intrinsics": np.asarray(np.lib.format.open_memmap(path, "r"))}
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: not an npy file of a plain array") from error


def _toml(text: str) -> Fields:
    if re.search(rf"(?m)^[ \t\[]*(?:[\w\"' -]+\.){{{MAX_DEPTH}}}", text):  # tomllib is slow on a long dotted key.
        raise InputError(_TOO_DEEP)
    return tomllib.loads(text)


def _xml(text: str) -> Any:
    def content(element: ElementTree.Element) -> Any:
        if len({child.tag for child in element}) < len(element):
            return list(map(content, element))
        return {child.tag: content(child) for child in element} or element.text or ""

    return content(ElementTree.fromstring(text.strip()))


def _other(text: str, suffix: str) -> Any:
    with suppress(ValueError):
        if isinstance(record := json.loads(text), dict):
            return record
    text = re.sub(_WRAPPERS, " ", unicodedata.normalize("NFKC", text))
    plain = re.sub(r"(?m)(^|\s)#.*", "", text).strip()
    if not plain or len(numbers := numbers_in(plain) or ()) > MAX_FIELDS:
        raise InputError(_TOO_MANY if plain else "the file is empty")
    if numbers:
        return (len(numbers) != 9 and named_rows(text, "fx", "fy")) or {"intrinsics": plain}  # Names in a comment.
    if fields := _colmap(plain) or _realsense(plain) or named_rows(plain, "fx", "fy"):
        return fields
    try:
        return (not re.search(r"(?i)\bfx\s*=", plain) and _yaml(text)) or _labelled(plain)
    except yaml.YAMLError:
        if suffix in (".json", ".yaml", ".yml") or text.startswith("%YAML"):
            raise
        return _labelled(plain)


def _yaml(text: str) -> Any:
    """Every value stays text. OpenCV's first line is not quite YAML, and its files may have been joined into one."""
    text, loader = re.sub(r"(?m)^%YAML.*", "", text).expandtabs(), getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    depth = 0
    for count, event in enumerate(yaml.parse(text, loader)):  # Loading recurses in C, so the limits come first.
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH or count > 2 * MAX_FIELDS:
            raise InputError(_TOO_DEEP if depth > MAX_DEPTH else _TOO_MANY)
    documents = [each for each in yaml.load_all(text, loader) if isinstance(each, dict | list)]
    merged = {name: value for each in documents if isinstance(each, dict) for name, value in each.items()}
    return merged if len(merged) == sum(map(len, documents)) else documents


def _colmap(text: str) -> list[Fields]:
    """The lines of cameras.txt, or a model's name and its parameters."""
    cameras = []
    for number, model, rest in re.findall(r"(?m)^(\d+ +)?([A-Z_]{3,})([ ,][-+\d.eE ,]+)$", text):
        names, numbers = (["width", "height"] if number else []) + _COLMAP.get(model, "").split(), numbers_in(rest)
        if number or model in _COLMAP:
            if model not in _COLMAP or numbers is None or len(numbers) != len(names):
                known = f"takes {', '.join(names)}" if model in _COLMAP else "is not one that handkb reads"
                raise InputError(f"COLMAP's camera model {model} {known}")
            cameras.append(dict(zip(names, numbers, strict=True)) | {"camera_model": model})
    return cameras


def _realsense(text: str) -> Fields:
    """What `rs-enumerate-devices -c` prints: a section for each stream and resolution."""
    _, *parts = re.split(r'Intrinsic of ("\w.*)', text)
    return {title: _labelled(section) for title, section in zip(parts[::2], parts[1::2], strict=True)}


def _labelled(text: str) -> list[Fields]:
    """Words, each followed by its numbers: `fx = 600`, `K = [...]`, or ROS's ost.txt. A repeated name starts anew."""
    blocks: list[Fields] = [{}]
    text = re.sub(r"\((?:px|pixels|K|D|fx, ?fy, ?cx, ?cy|k1, ?k2, ?p1, ?p2(?:, ?k3)?)\)", "", text)
    name = r"(?<![\w.])([A-Za-z][\w.]*(?: [A-Za-z]\w*)*)"
    words = r"""(?:(?:(?<=model)|(?<=fisheye)|(?<=distortion))["']?[ \t]*[:=,;][ \t"']*([A-Za-z][\w -]*))?"""
    _, *parts = re.split(name + words, text, maxsplit=MAX_FIELDS, flags=re.IGNORECASE)
    for label, word, numbers in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        if label in blocks[-1]:
            blocks.append({})
        blocks[-1][label] = word or re.sub(r"[:={}]", " ", numbers).strip(" \t\n,;")
    return blocks
