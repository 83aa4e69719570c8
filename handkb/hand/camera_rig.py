"""Several calibrated cameras, as Anipose, FreeMoCap and OpenCV save them, or in our own JSON."""

import json
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import cv2
import numpy as np
import yaml
from jaxtyping import Float
from numpy.typing import ArrayLike

from handkb.hand.alignment import nearest_rotation
from handkb.hand.camera import Camera
from handkb.hand.intrinsics import opencv_yaml
from handkb.support.errors import MAX_RECORD_BYTES, InputError
from handkb.support.files import read_text

Unit = Literal["mm", "cm", "m", "in"]
METRES: dict[str, float] = {"mm": 0.001, "cm": 0.01, "m": 1.0, "in": 0.0254}
ROUNDING = 0.02
"""A matrix this near to a rotation is one whose numbers were rounded."""
_STEREO_NAMES = (
    ("M1", "D1", "M2", "D2"),
    ("K1", "D1", "K2", "D2"),
    ("cameraMatrix1", "distCoeffs1", "cameraMatrix2", "distCoeffs2"),
)
_Named = tuple[str, Camera, np.ndarray]


class CameraRig(NamedTuple):
    cameras: list[Camera]
    T_camera_world: list[Float[np.ndarray, "4 4"]]
    """In metres."""
    names: list[str]

    def for_views(self, paths: Sequence[Path]) -> "CameraRig":
        """The cameras that the files are named after, if each names one. Otherwise all, in their order."""
        named = [[n for n, name in enumerate(self.names) if name and path.stem.endswith(name)] for path in paths]
        order = [max(found, key=lambda n: len(self.names[n])) for found in named if found]
        if len(set(order)) == len(paths):
            return CameraRig._make([column[n] for n in order] for column in self)
        if len(paths) != len(self.names):
            listed = ", ".join(self.names)
            raise InputError(
                f"has {len(self.names)} cameras for {len(paths)} views; give them all, or name each file after its "
                f"camera: {listed}"
            )
        return self


def read_rig(path: str | Path, unit: Unit | None = None) -> CameraRig:
    """`unit` is that of the translations. It is millimetres, as in Anipose, unless this or the file says otherwise."""
    path = Path(path)
    text, suffix = read_text(path, MAX_RECORD_BYTES), path.suffix.lower()
    if suffix not in (".toml", ".yaml", ".yml", ".json"):
        raise InputError(f"{path}: expected Anipose's .toml, OpenCV's .yaml or .yml, or handkb's .json")
    try:
        record = {".toml": tomllib.loads, ".json": json.loads}.get(suffix, opencv_yaml)(text)
        rows = list({".toml": _anipose, ".json": _own}.get(suffix, _opencv)(record))
        if len(rows) < 2:
            raise ValueError(f"it holds {len(rows)} cameras; expected two or more")
        stated = record.get("unit", unit or "mm")
        if stated not in METRES or unit not in (None, stated):
            raise ValueError(f"its unit is {stated!r}; expected {unit or ' or '.join(METRES)}")
        names, cameras, transforms = map(list, zip(*rows, strict=True))
        for transform in transforms:
            transform[:3, 3] *= METRES[stated]
        relative_transforms(transforms)
    except (KeyError, ValueError, TypeError, AttributeError, yaml.YAMLError, cv2.error) as error:
        cause = f"no field {error}" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise InputError(f"{path}: not a rig of cameras ({cause})") from error
    return CameraRig(cameras, transforms, names)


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


def _anipose(record: dict[str, Any]) -> Iterator[_Named]:
    for name, table in record.items():
        if name != "metadata" and isinstance(table, dict):
            camera = _camera(table["matrix"], table["distortions"], table["size"], table.get("fisheye", False))
            yield str(table.get("name", name)), camera, _transform(table["rotation"], table["translation"])


def _own(record: dict[str, Any]) -> Iterator[_Named]:
    if "unit" not in record:
        raise KeyError("unit")
    for number, table in enumerate(record["cameras"], 1):
        camera = _camera(table["matrix"], table.get("distortion", ()), table.get("size"), table.get("fisheye", False))
        yield str(table.get("name", f"camera {number}")), camera, np.array(table["T_camera_world"], float)


def _opencv(record: dict[str, Any]) -> Iterator[_Named]:
    """What `stereoCalibrate` gives: R and T lead from the first camera's frame into the second's."""
    arrays = {name: value.get("data") if isinstance(value, dict) else value for name, value in record.items()}
    names = next((names for names in _STEREO_NAMES if names[0] in arrays), _STEREO_NAMES[0])
    size = [arrays["image_width"], arrays["image_height"]] if "image_width" in arrays else arrays.get("imageSize")
    first, second = (_camera(arrays[matrix], arrays[lens], size) for matrix, lens in (names[:2], names[2:]))
    yield "camera 1", first, np.eye(4)
    yield "camera 2", second, _transform(arrays["R"], arrays["T"])


def _camera(matrix: Any, distortion: Any, size: Any, fisheye: bool = False) -> Camera:
    camera, lens = Camera.from_matrix(np.array(matrix, float).reshape(3, 3)), np.array(distortion, float).ravel()
    return replace(camera, distortion=tuple(lens), fisheye=fisheye, size_px=size and tuple(map(float, size)))


def _transform(rotation: Any, translation: Any) -> Float[np.ndarray, "4 4"]:
    """`rotation` is a matrix or a rotation vector."""
    transform, turn = np.eye(4), np.array(rotation, float)
    transform[:3, :3] = turn.reshape(3, 3) if turn.size == 9 else cv2.Rodrigues(turn.reshape(3))[0]
    transform[:3, 3] = np.array(translation, float).reshape(3)
    return transform
