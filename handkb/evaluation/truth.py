"""A folder of photos with 3D truth: one hand in each photo, and `truth.npz` beside them or their folder."""

import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Float

from handkb.core.errors import InputError
from handkb.core.limits import MAX_LABEL_BYTES, check_bytes
from handkb.hand.skeleton import SIDES, Side
from handkb.imaging.album import Album


@dataclass(frozen=True)
class TruthSet:
    folder: Path
    photos: list[Path]
    sides: list[Side]
    joints_m: Float[np.ndarray, "n 21 3"]
    keypoints_px: Float[np.ndarray, "n 21 2"] | None
    mediapipe_m: Float[np.ndarray, "n 21 3"] | None
    """MediaPipe's world landmarks, NaN where it found no hand."""
    vertices_m: Float[np.ndarray, "n vertices 3"] | None = None
    intrinsics: Float[np.ndarray, "n 4"] | None = None
    """fx, fy, cx and cy. With them, `joints_m` is taken to be in the camera's frame."""


def read_truth(folder: Path) -> TruthSet:
    path = folder / "truth.npz"
    arrays = _arrays(path, "names", "joints_m", "side")
    names = [str(name) for name in arrays["names"].ravel()]
    sides = np.resize(arrays["side"], len(names)).tolist()
    if not names or arrays["side"].size not in (1, len(names)) or not set(sides) <= set(SIDES):
        raise InputError(f"{path}: expected at least one name, and side 'left' or 'right', once or for each name")
    for name, axes in (("joints_m", 3), ("keypoints_px", 2)):
        if name in arrays and not np.isfinite(_points(path, arrays, name, (len(names), 21, axes))).all():
            raise InputError(f"{path}: {name} holds values that are not finite")
    files = {key: file for file in Album(folder).names() for key in (Path(file).stem, Path(file).name, file)}
    if missing := [name for name in names if name not in files]:
        raise InputError(f"{folder}: lacks {len(missing)} photo(s) that truth.npz names, such as {missing[0]}")
    photos = [folder / files[name] for name in names]
    mediapipe = _mediapipe(folder / "mediapipe.npz", names)
    joints_m, vertices_m = arrays["joints_m"].astype(float), None
    if "vertices_m" in arrays:
        vertices_m = _points(path, arrays, "vertices_m", (len(names), *arrays["vertices_m"].shape[1:2], 3))
    intrinsics = None
    if "intrinsics" in arrays and arrays["intrinsics"].shape == (len(names), 4):  # Any other layout is ignored.
        intrinsics = _points(path, arrays, "intrinsics", (len(names), 4))
    return TruthSet(folder, photos, sides, joints_m, arrays.get("keypoints_px"), mediapipe, vertices_m, intrinsics)


def _mediapipe(path: Path, names: list[str]) -> np.ndarray | None:
    if not path.exists():
        return None
    arrays = _arrays(path, "names", "joints_m")
    if arrays["names"].tolist() != names:
        raise InputError(f"{path}: its names are not those of truth.npz, in the same order")
    return _points(path, arrays, "joints_m", (len(names), 21, 3))


def _points(path: Path, arrays: dict[str, np.ndarray], name: str, shape: tuple[int, ...]) -> np.ndarray:
    if arrays[name].shape != shape or arrays[name].dtype.kind not in "fiu":
        raise InputError(f"{path}: {name} is {arrays[name].dtype} {arrays[name].shape}; expected numbers {shape}")
    return arrays[name].astype(float)


def _arrays(path: Path, *required: str) -> dict[str, np.ndarray]:
    try:
        with path.open("rb") as file, np.load(file) as archive:
            check_bytes(path, sum(member.file_size for member in archive.zip.infolist()), MAX_LABEL_BYTES)
            arrays = dict(archive)
    except InputError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"{path}: no such file") from error
    except (OSError, ValueError, EOFError, TypeError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: not an npz file of plain arrays") from error
    if missing := [name for name in required if name not in arrays]:
        raise InputError(f"{path}: lacks {', '.join(missing)}")
    return arrays
