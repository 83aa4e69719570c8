"""Several calibrated cameras, as Anipose, FreeMoCap, Caliscope, Kalibr and OpenCV save them, or in our own JSON."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from handkb.hand.alignment import nearest_rotation
from handkb.hand.calibration_files import Fields, read_fields
from handkb.hand.camera import Camera
from handkb.hand.intrinsics import Found, find_cameras, kind_of, numbers_of
from handkb.hand.rotations import rotation_matrices
from handkb.support.errors import InputError, naming
from handkb.support.files import write_json
from handkb.support.number_text import comma_hint

Unit = Literal["mm", "cm", "m", "in"]
METRES: dict[str, float] = {"mm": 0.001, "cm": 0.01, "m": 1.0, "in": 0.0254}
ROUNDING = 0.02
"""A matrix this near to a rotation is one whose numbers were rounded."""
MIN_BASELINE_MM = 10
"""No two cameras stand closer, so a rig that is smaller than this is not in millimetres."""
_log = logging.getLogger(__name__)


class CameraRig(NamedTuple):
    """Calibrated cameras, as `read_rig` gives them."""

    cameras: list[Camera]
    """Each camera's intrinsics and lens."""
    T_camera_world: list[Float[np.ndarray, "4 4"]]
    """For each camera, the 4 x 4 transform from the rig's frame into its own, in metres."""
    names: list[str]
    """Empty for a camera that its file gives no name."""

    def for_views(self, paths: Sequence[Path]) -> "CameraRig":
        """Match the cameras to files: by the files' names, or else their folders', or else in order.

        Args:
            paths: The photos or clips.

        Returns:
            The rig with one camera for each of them, in their order.
        """
        by_file = _named(self.names, [path.stem for path in paths])
        for named in (by_file, _named(self.names, [path.parent.name for path in paths])):
            if len(set(named.values())) == len(paths):
                return CameraRig._make([column[camera] for camera in named.values()] for column in self)
        shown = [name or f"camera {number}" for number, name in enumerate(self.names, 1)]
        advice = f"name each file after its camera: {', '.join(shown)}"
        if len(paths) != len(shown):
            advice = f"give them all, or {advice}" if all(self.names) else "give one view for each, in their order"
            raise InputError(f"has {len(shown)} cameras for {len(paths)} views; {advice}")
        for view, camera in by_file.items():
            if view != camera:
                raise InputError(f"{paths[view]} is named after {shown[camera]} but given for {shown[view]}; {advice}")
        pairs = ", ".join(f"{path} is {name}" for path, name in zip(paths, shown, strict=True))
        _log.warning(f"the files are matched to the rig's cameras by their order, not by name: {pairs}")
        return self


def read_rig(path: str | Path, unit: Unit | None = None) -> CameraRig:
    """Read the cameras of a calibration file, with their lenses and poses.

    Args:
        path: The file. Of OpenCV's `intrinsics` and `extrinsics`, either will do if the other lies beside it.
        unit: That of the translations, if the file states none. Without it they are in millimetres, as in Anipose;
            or in metres, if the file is Caliscope's or Kalibr's or its cameras would stand within a centimetre.

    Returns:
        The cameras, with their poses in metres.
    """
    fields = read_fields(path := Path(path))
    swap = {"in": "ex", "ex": "in", "In": "Ex", "Ex": "In"}
    partner = path.parent / re.sub(f"({'|'.join(swap)})(?=trinsic)", lambda match: swap[match[0]], path.name)
    with naming(path):
        found = _calibrated(fields)
        whole = found and any(_pose(table) is not None for table in (fields, *(each.table for each in found)))
    if not whole and partner != path and partner.is_file():
        fields = read_fields(partner) | fields
    with naming(path):
        found = _calibrated(fields)
        transforms = _poses(found, fields, "" if whole or partner == path else f"; put {partner.name} beside it")
        baseline = max(np.linalg.norm(transform[:3, 3]) for transform in relative_transforms(transforms))
        stated = next(
            (str(fields[key] or "").strip().lower() for key in fields if key.lower() in ("unit", "units")), ""
        )
        if stated and (stated not in METRES or unit not in (None, stated)):
            raise InputError(f"its unit is {stated!r:.40}; expected {unit or ' or '.join(METRES)}")
    in_metres = any(each.table.keys() & {"rotation_count", "T_cn_cnm1"} for each in found)
    if not (stated or unit or in_metres) and (in_metres := bool(baseline < MIN_BASELINE_MM)):
        _log.warning(
            f"{path}: states no unit, and its cameras are only {baseline:.3g} apart: read as with --rig-unit m"
        )
    if str(fields.get("scale_guessed")).lower() == "true":
        _log.warning(f"{path}: was solved without a measured hand, so its size is a guess; give --hand-length-mm")
    for transform in transforms:
        transform[:3, 3] *= METRES[stated or unit or ("m" if in_metres else "mm")]
    return CameraRig([each.camera for each in found], transforms, list(map(_name, found)))


def write_rig(path: Path, rig: CameraRig, scale_guessed: bool = False) -> None:
    """Write our own JSON, which `read_rig` reads. With `scale_guessed`, reading it says that its metres are a guess."""
    cameras = [
        ({"name": name} if name else {})
        | {"size": camera.picture_px, "matrix": camera.matrix.tolist(), "distortion": camera.distortion or [0] * 5}
        | {"fisheye": camera.fisheye, "T_camera_world": np.round(transform, 9).tolist()}
        for camera, transform, name in zip(*rig, strict=True)
    ]
    write_json(path, {"format": 1, "unit": "m", "scale_guessed": scale_guessed, "cameras": cameras})


def relative_transforms(T_camera_world: Sequence[ArrayLike]) -> list[Float[np.ndarray, "4 4"]]:
    """From the first camera's frame into each camera's."""
    transforms = []
    for number, given in enumerate(T_camera_world, 1):
        transform = np.array(given, float)
        if transform.shape != (4, 4) or not np.isfinite(transform).all() or np.abs(transform[3] - [0, 0, 0, 1]).max():
            raise InputError(f"the pose of camera {number} must be a finite 4 x 4 matrix whose last row is 0, 0, 0, 1")
        if np.abs((rotation := nearest_rotation(transform[:3, :3])) - transform[:3, :3]).max() > ROUNDING:
            raise InputError(f"the pose of camera {number} holds no rotation: it scales, shears or mirrors")
        transform[:3, :3] = rotation
        transforms.append(transform)
    relative = [transform @ np.linalg.inv(transforms[0]) for transform in transforms]
    if max(np.abs(transform[:3, 3]).max() for transform in relative) < 1e-9:
        raise InputError("all cameras are in one place, so their poses show no depth")
    return relative


def _calibrated(fields: Fields) -> list[Found]:
    """The cameras, without those that Caliscope ignored or could not place."""
    found = [
        each
        for each in find_cameras(fields)
        if "rotation_count" not in each.table
        or (each.table.get("ignore") is not True and numbers_of(each.table.get("translation")))
    ]
    for table in (each.table for each in found if "T_camera_world" in each.table):  # Ours, so it may be mistyped.
        for name, value in table.items():
            kind, label = kind_of(name, value)
            if (label or not kind) and name not in ("name", "T_camera_world") and not isinstance(value, str):
                raise InputError(
                    f"a camera has the unknown field {name!r:.40}; "
                    "expected name, size, matrix, distortion, fisheye and T_camera_world"
                )
    return found


def _poses(found: list[Found], fields: Fields, advice: str) -> list[Float[np.ndarray, "4 4"]]:
    """Each camera's own pose, Kalibr's chain, or `stereoCalibrate`'s step from the first camera to the second."""
    if len(found) < 2:
        expected = "two or more, each with its matrix, such as OpenCV's M1 and M2"
        raise InputError(f"holds {'one camera' if found else 'no camera'}; a rig needs {expected}{advice}")
    if all("T_cn_cnm1" in each.table for each in found[1:]):
        chain = [np.eye(4)]
        for each in found[1:]:
            chain.append(_array(each.table, "T_cn_cnm1", 16).reshape(4, 4) @ chain[-1])
        return chain
    poses = [pose for each in found if (pose := _pose(each.table)) is not None]
    if len(poses) == len(found):
        return poses
    if not poses and len(found) == 2 and (step := _pose(fields)) is not None:
        if [each.name.lower() for each in found] in (["2", "1"], ["1", "0"], ["r", "l"], ["right", "left"]):
            found.reverse()
        return [np.eye(4), step]
    expected = "OpenCV's R and T, or for each camera a rotation and a translation, or T_camera_world"
    raise InputError(f"holds {len(found)} cameras and {len(poses) or 'no'} pose(s); expected {expected}{advice}")


def _pose(table: Fields) -> Float[np.ndarray, "4 4"] | None:
    """A rotation is a matrix or a rotation vector."""
    if "T_camera_world" in table:
        return _array(table, "T_camera_world", 16).reshape(4, 4)
    for rotation, translation in (("rotation", "translation"), ("R", "T"), ("R", "t")):
        if rotation in table and translation in table:
            transform, turn = np.eye(4), _array(table, rotation, 3, 9)
            transform[:3, :3] = turn.reshape(3, 3) if turn.size == 9 else rotation_matrices(turn)
            transform[:3, 3] = _array(table, translation, 3)
            return transform
    return None


def _array(table: Fields, name: str, *counts: int) -> np.ndarray:
    if len(numbers := numbers_of(table[name]) or []) not in counts:
        raise InputError(f"its {name} must be {' or '.join(map(str, counts))} numbers{comma_hint(str(table[name]))}")
    return np.array(numbers)


def _name(found: Found) -> str:
    """A table may be named by a bare number, as Caliscope's are. The 1 of OpenCV's M1 names no file."""
    if (name := found.table.get("name")) is not None:
        return str(name).strip()
    if found.name.isdecimal():
        return f"cam_{found.name}" if found.table else ""
    return found.name


def _named(names: list[str], stems: list[str]) -> dict[int, int]:
    """For each stem that names one camera, its place and that camera's. What every stem holds tells nothing."""
    patterns = {
        camera: " ?".join(word if len(word) > 2 and word.isalpha() else rf"\b{word}\b" for word in words)
        for camera, name in sorted(enumerate(names), key=lambda named: -len(named[1]))
        if (words := _words(name))
    }
    any_name = "|".join(f"(?P<n{camera}>{pattern})" for camera, pattern in patterns.items()) or "(?!)"
    counts = [
        Counter(int(str(match.lastgroup)[1:]) for match in re.finditer(any_name, " ".join(_words(stem))))
        for stem in stems
    ]
    common = Counter({camera: min(count[camera] for count in counts) for camera in patterns if counts})
    return {view: next(iter(own)) for view, count in enumerate(counts) if len(own := count - common) == 1}


def _words(name: str) -> list[str]:
    """`Camera-01`, `cam1` and Caliscope's `port_1` are all cam, 1."""
    spaced = re.sub(r"camera|cam|(?<![a-z])port(?![a-z])", " cam ", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    return re.findall(r"(?!0\d)\d+|[^\W\d_]+", spaced)
