"""A folder of photos with 3D truth: one hand in each photo, and `truth.npz` beside them or their folder."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int

from handkb.hand.conventions import CONVENTIONS, Convention, check_convention, named_convention
from handkb.hand.skeleton import SIDES, Side
from handkb.imaging.album import Album
from handkb.support.errors import InputError
from handkb.support.files import read_arrays

RUN = 25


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
    convention: Convention | None = None
    """Where the set puts its joints. A hand is compared with it through `Hand.joints_as`."""
    instants: Int[np.ndarray, " n"] | None = None
    """Photos with one number show one hand at one moment, so their errors are not independent."""

    def half(self, number: int) -> "TruthSet":
        """Every other run of `RUN` photos, starting with run 0 or 1: one half to calibrate on, and one to judge by."""
        return self.where(np.arange(len(self.photos)) // RUN % 2 == number)

    def where(self, chosen: np.ndarray) -> "TruthSet":
        """The photos for which `chosen` is true."""
        rows = np.flatnonzero(chosen)
        arrays = {name: value[rows] for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        photos, sides = [self.photos[n] for n in rows], [self.sides[n] for n in rows]
        return replace(self, photos=photos, sides=sides, **arrays)  # type: ignore[arg-type]


def read_truth(folder: Path) -> TruthSet:
    """`FOLDER:mano` names the convention of a set whose `truth.npz` does not."""
    folder, convention = named_convention(folder)
    path = folder / "truth.npz"
    arrays = read_arrays(path, "names", "joints_m", "side")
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
    if convention is None and "convention" in arrays:
        if (named := str(arrays["convention"]).strip().lower()) not in CONVENTIONS:
            raise InputError(f"{path}: convention is {named!r}; expected one of {', '.join(CONVENTIONS)}")
        convention = check_convention(named)
    instants = _points(path, arrays, "instant", (len(names),)).astype(int) if "instant" in arrays else None
    keypoints_px = arrays.get("keypoints_px")
    return TruthSet(
        folder, photos, sides, joints_m, keypoints_px, mediapipe, vertices_m, intrinsics, convention, instants
    )


def _mediapipe(path: Path, names: list[str]) -> np.ndarray | None:
    if not path.exists():
        return None
    arrays = read_arrays(path, "names", "joints_m")
    if arrays["names"].tolist() != names:
        raise InputError(f"{path}: its names are not those of truth.npz, in the same order")
    return _points(path, arrays, "joints_m", (len(names), 21, 3))


def _points(path: Path, arrays: dict[str, np.ndarray], name: str, shape: tuple[int, ...]) -> np.ndarray:
    if arrays[name].shape != shape or arrays[name].dtype.kind not in "fiu":
        raise InputError(f"{path}: {name} is {arrays[name].dtype} {arrays[name].shape}; expected numbers {shape}")
    return arrays[name].astype(float)
