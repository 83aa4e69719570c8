"""The cameras among a calibration file's fields: their matrices, lenses and sizes, under the names that programs use.

A field's name may carry its camera's label, as in `left_fx`, `M1` or `distCoeffs2`. A size or a lens without a label
holds for every camera beside or below it. A number without a name counts only in a text of nothing but numbers.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from handkb.hand.calibration_files import Fields, read_fields
from handkb.hand.camera import Camera
from handkb.support.errors import InputError, naming
from handkb.support.number_text import comma_hint, numbers_in

MAX_FOCAL_RATIO = 2.5
"""No pixel is so much wider than high. Such focal lengths are the halves of one number, or no focal lengths."""
_COEFFICIENTS = ["k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6", "s1", "s2", "s3", "s4"]
_KINDS = {
    "fx": "fx|fl_x",
    "fy": "fy|fl_y",
    "cx": "cx|ppx",
    "cy": "cy|ppy",
    "focal": "focal_?length",
    "centre": "principal_?point",
    "matrix": "(?:cam(?:era)?|intrinsics?|k)_?(?:matrix|mtx|mat)|intrinsics?|mtx|k|^m|^matrix",
    "width": "width|^w",
    "height": "height|^h",
    "size": "resolution|(?:image)?size",
    "radial": "radial_?distortion",
    "tangential": "tangential_?distortion",
    "lens": "dist(?:ortions?)?(?:_?(?:coef|param|vec)[a-z]*)?|coeffs|^coefficients|kc|d",
    "fisheye": "(?:is_|use_)?fish_?eye(?:_model)?",
    "distortion_model": "dist(?:ortion)?_?(?:model|type)",
    "model": "(?:lens|camera|projection)_?(?:model|type)|model(?:_type)?|lens",
}
_NAME = re.compile(
    rf"(?:(?P<before>.*?)_)??(?:{'|'.join(f'(?P<{kind}>{names})' for kind, names in _KINDS.items())})"
    r"(?:_?(?P<after>\d+|l|r|left|right|rgb|colou?r))?(?:_px)?"
)
_NO_LABEL = {"", "cam", "camera", "image", "img", "frame", "video", "lens", "calib", "calibration", "intrinsics"}
_PINHOLE = {"fx", "fy", "cx", "cy", "focal", "centre", "matrix"}
_OTHER_STREAMS = r"(?i)depth|infrared|(?<![a-z])ir(?![a-z])"
_UNDISTORTED = r"(?i)(?<![a-z])new(?![a-z])|optimal|rectifi|undist"
"""Programs save these matrices beside the camera's own. They are for pictures that were undistorted."""
_FISHEYES, _PLAIN_LENSES = (
    "fish_?eye|equidist|^equi$|kannala|kb4",
    "plumb_bob|rational|rad_?tan|radial|brown|opencv|standard|none",
)
_OTHER_LENSES = r"omni(?!_?vision)|ucm|sphere|prism|scaramuzza|theta|division|equirect|^(?:ds|fov|mei)$"
_FORMATS = "fx,fy,cx,cy, those by name, a 3 x 3 matrix, or a file of OpenCV, ROS, Kalibr, COLMAP or RealSense"
_Known = dict[str, tuple[str, Any]]
"""For each kind of field, its name in the file and its value."""


class Found(NamedTuple):
    name: str
    """The label of its fields, or else the name of the table that holds them."""
    camera: Camera
    table: Fields
    """All fields of its table, which may hold its pose. It is empty if the camera has a label instead."""


def read_intrinsics(source: str | None) -> Camera | None:
    """Read one camera: `fx,fy,cx,cy`, perhaps followed by `width,height`; or a file, with the lens that it states."""
    if source is None:
        return None
    if not (typed := numbers_in(source) is not None) and not Path(source).exists():
        raise InputError(f"{source}: no such file or directory; expected fx,fy,cx,cy or a file")
    fields = {"intrinsics": source} if typed else read_fields(Path(source))
    with naming(source):
        found = list(find_cameras(fields, colour_only=True))
        if (count := len({(each.camera, each.camera.size_px) for each in found})) != 1:
            several = f"holds {count} cameras; keep one, or give it as the --rig of several views"
            raise InputError(several if count else f"names no camera; expected {_FORMATS}")
    return found[0].camera


def find_cameras(
    fields: Any, colour_only: bool = False, name: str = "", above: _Known | None = None
) -> Iterator[Found]:
    """Find the cameras, in the file's order. With `colour_only`, a colour stream hides a depth camera's others."""
    if isinstance(fields, list):
        for part in fields:
            yield from find_cameras(part, colour_only, name if len(fields) == 1 else "", above)
    if not isinstance(fields, dict):
        return
    groups = _sorted_fields(fields)
    shared = {kind: field for kind, field in (above or {}).items() if kind not in _PINHOLE} | groups.get("", {})
    labels = [label for label, known in groups.items() if known.keys() & {"fx", "focal", "matrix"}]
    labels = labels or [label for label, known in groups.items() if "fy" in known]
    labels = _streams([label for label in labels if not re.search(_UNDISTORTED, label)], colour_only)
    cameras = {label: camera for label in labels if (camera := _camera(shared | groups[label]))}
    for label, camera in cameras.items():
        yield Found(label or name, camera, {} if label else fields)
    tables = [key for key, value in fields.items() if isinstance(value, dict | list)]
    for key in () if cameras else _streams(tables, colour_only):
        yield from find_cameras(fields[key], colour_only, key, shared)


def numbers_of(value: Any) -> list[float] | None:
    """The numbers of a field that holds nothing else, however it is nested. OpenCV and ROS keep them in `data`."""
    if isinstance(value, list):
        parts = [numbers for part in value if (numbers := numbers_of(part)) is not None]
        return [number for part in parts for number in part] if len(parts) == len(value) else None
    return numbers_of(value.get("data")) if isinstance(value, dict) else numbers_in(str(value))


def kind_of(name: str, value: Any) -> tuple[str | None, str]:
    """What a field says of a camera, if anything, and the label of that camera."""
    name = _snake_case(name)
    if (last := name.rpartition("_")[2]) in _COEFFICIENTS and len(numbers_of(value) or ()) <= 2:  # K1 is a matrix.
        kind, label = last, re.sub("dist(ortion)?", "", name.removesuffix(last))
    elif match := _NAME.fullmatch(name):
        kind, label = next(kind for kind in _KINDS if match[kind]), f"{match['before'] or ''}_{match['after'] or ''}"
    else:
        return None, ""
    return kind, "_".join(word for word in label.split("_") if word not in _NO_LABEL)


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\s.-]+", "_", name.strip()[:100]).lower()


def _streams(names: list[str], colour_only: bool) -> list[str]:
    colour = [name for name in names if re.search(r"(?i)colou?r(?!_?(?:space|mode|format))|rgb", name)]
    return (colour or [name for name in names if not re.search(_OTHER_STREAMS, name)]) if colour_only else names


def _sorted_fields(fields: Fields) -> dict[str, _Known]:
    """Sort a table's fields by their camera's label. One that may be a lens, but is no camera's, is "unread"."""
    groups: dict[str, _Known] = defaultdict(dict)
    lenses = {}
    for name, value in fields.items():
        kind, label = kind_of(name, value)
        value = value.replace("x", " ") if kind == "size" and isinstance(value, str) else value  # As in 640x480.
        numbers = numbers_of(value)
        may_be_lens = re.search(r"(?i)dist(?!anc)", name) and not re.search(f"{_OTHER_STREAMS}|undist", name)
        remark = kind in ("matrix", "focal", "size") and isinstance(value, str)  # Such as "4.2 mm" or "HD".
        if isinstance(value, dict) and numbers is None:  # The parts of one field, such as a lens's k1 and k2.
            if kind in ("lens", "model", "size", "matrix") or name == "projection_parameters":
                groups[label] |= (parts := _sorted_fields(value)[""])
                may_be_lens = may_be_lens and not parts.keys() & {"lens", "k1"}
            numbers = [number for part in value.values() for number in numbers_of(part) or ()]
            kind = None
        elif kind and value not in (None, "", [], "null") and (numbers or not remark):
            is_word = kind == "lens" and isinstance(value, str) and value.strip()[:1].isalpha()
            groups[label]["lens_name" if is_word else kind] = name, value
        if may_be_lens and any(numbers or ()):
            lenses[name] = label if kind else None
    for name, owner in lenses.items():
        if owner is None or (owner and not groups[owner].keys() & _PINHOLE):
            groups[""]["unread"] = name, fields[name]
    return groups


def _numbers(known: _Known, kind: str, *counts: int) -> list[float]:
    """The numbers of this kind of field, or none if the camera lacks it."""
    if kind not in known:
        return []
    name, value = known[kind]
    if (numbers := numbers_of(value)) is None:
        raise InputError(f"its {name} is {' '.join(str(value).split()):.60}; expected numbers")
    if len(numbers) not in counts:
        expected = "fx, fy, cx, cy, or a 3 x 3 matrix" if kind == "matrix" else " or ".join(map(str, counts))
        subject = "" if name == "intrinsics" else f"its {name} "
        raise InputError(f"{subject}holds {len(numbers)} numbers; expected {expected}{comma_hint(str(value))}")
    return numbers


def _camera(known: _Known) -> Camera | None:
    focal, centre = _numbers(known, "focal", 1, 2), _numbers(known, "centre", 2)
    named = {"fx": focal[:1], "fy": focal[-1:], "cx": centre[:1], "cy": centre[1:]}
    named = {kind: _numbers(known, kind, 1) or numbers for kind, numbers in named.items()}
    missing = [kind for kind, numbers in named.items() if not numbers]
    matrix = _numbers(known, "matrix", 4, 6, 9)
    numbers = matrix if missing else [number for (number,) in named.values()]
    if len(numbers) == 9:
        square = np.reshape(numbers, (3, 3))
        camera = Camera.from_matrix(square.T if square[2, :2].any() else square)  # MATLAB and Open3D transpose it.
    elif numbers:
        camera = Camera(numbers[0], numbers[1], numbers[2], numbers[3])
    elif len(missing) == 1 or "fx" in known:
        raise InputError(f"holds no number for {' or '.join(missing)}")
    else:
        return None
    size = numbers[4:] if len(numbers) == 6 else _numbers(known, "width", 1) + _numbers(known, "height", 1)
    size = size or _numbers(known, "size", 1, 2, 3)
    hint = comma_hint(str(known.get("matrix") or known.get("focal")))
    if not 1 / MAX_FOCAL_RATIO < camera.fx / camera.fy < MAX_FOCAL_RATIO:
        raise InputError(f"its focal lengths are {camera.fx:g} and {camera.fy:g}, which no one camera has{hint}")
    if len(size) == 2 and (not all(side.is_integer() and side > 10 for side in size) or (hint and len(numbers) == 6)):
        cause = hint or "; expected whole pixels, with no thousands separator"
        raise InputError(f"its pictures are {size[0]:g} x {size[1]:g}{cause}")
    distortion, fisheye = _lens(known)
    if "unread" in known and not any(distortion):
        raise InputError(f"its {known['unread'][0]} seems to describe a lens; name OpenCV's coefficients `distortion`")
    size_px = (int(size[0]), int(size[1])) if len(size) == 2 else None
    return replace(camera, distortion=tuple(distortion), fisheye=fisheye, size_px=size_px)


def _lens(known: _Known) -> tuple[list[float], bool]:
    """OpenCV's coefficients, and whether they are those of its fisheye model."""
    fisheye = _is_fisheye(known)
    named = {kind: _numbers(known, kind, 1)[0] for kind in _COEFFICIENTS if kind in known}
    named |= zip(("k1", "k2", "k3"), _numbers(known, "radial", 2, 3), strict=False)
    named |= zip(("p1", "p2"), _numbers(known, "tangential", 2), strict=False)
    if "lens" in known and set(numbers_of(known["lens"][1]) or [1]) != {0}:
        numbers = _numbers(known, "lens", 4, 5, 8, 12, 14)
    elif fisheye or ("k4" in named and "p1" not in named and fisheye is None):
        numbers = [named.get(kind, 0.0) for kind in ("k1", "k2", "k3", "k4", "p1", "p2")]
        numbers = numbers if any(numbers[4:]) else numbers[:4]
    else:
        numbers = [named.get(kind, 0.0) for kind in _COEFFICIENTS]
        numbers = numbers[: 12 if any(numbers[8:]) else 8 if any(numbers[5:]) else 5]
    if fisheye is None and len(numbers) == 4 and any(numbers):
        raise InputError(
            "its lens has four coefficients, which may be a fisheye's or an ordinary lens's k1, k2, p1, p2; "
            "which is it? Add a field `fisheye` that is true or false"
        )
    return numbers[:4] if fisheye and not any(numbers[4:]) else numbers, bool(fisheye)


def _is_fisheye(known: _Known) -> bool | None:
    """What the file states, by a flag or by the name of a model."""
    stated = set()
    for kind in ("model", "distortion_model", "lens_name"):
        name, model = known.get(kind, ("", ""))
        words = _snake_case(str(model))
        if re.search(_OTHER_LENSES, words) or (
            name and kind != "model" and not re.search(f"{_FISHEYES}|{_PLAIN_LENSES}|pinhole", words)
        ):
            raise InputError(f"its {name} is {model!r:.60}; handkb reads OpenCV's ordinary and fisheye lenses")
        if re.search(f"{_FISHEYES}|{_PLAIN_LENSES}", words):
            stated.add(bool(re.search(_FISHEYES, words)))
    if "fisheye" in known:
        name, flag = known["fisheye"]
        if (word := str(flag).strip(" \n[]").lower()) not in ("true", "yes", "1", "1.0", "false", "no", "0", "0.0"):
            raise InputError(f"its {name} is {flag!r:.60}; expected true or false")
        stated.add(word in ("true", "yes", "1", "1.0"))
    if len(stated) > 1:
        raise InputError("states both a fisheye and an ordinary lens")
    return next(iter(stated), None)
