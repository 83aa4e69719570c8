"""Reading MANO's arrays from the official Python 2 pickle, or from an npz file.

Inert records stand in for chumpy's and scipy's classes, so neither is needed.
"""

import zipfile
from pathlib import Path

import numpy as np

from handkb.networks.pickles import PICKLE_ERRORS, Record, array_of, read_pickle
from handkb.support.errors import InputError

VERTICES = 778
PARENTS = (-1, 0, 1, 2, 0, 4, 5, 0, 7, 8, 0, 10, 11, 0, 13, 14)
SHAPES = {
    "v_template": (VERTICES, 3),
    "shapedirs": (VERTICES, 3, 10),
    "posedirs": (VERTICES, 3, 135),
    "weights": (VERTICES, 16),
    "J_regressor": (16, VERTICES),
    "f": (1538, 3),
    "kintree_table": (2, 16),
    "hands_mean": (45,),
}


class _Ch(Record):
    def value(self) -> np.ndarray:
        return array_of(self.state["x"])


class _Select(Record):
    """`shapedirs` is stored as a selection of 10 directions from 20."""

    def value(self) -> np.ndarray:
        return array_of(self.state["a"]).ravel()[array_of(self.state["idxs"])].reshape(VERTICES, 3, -1)


class _Csc(Record):
    def value(self) -> np.ndarray:
        data, rows, starts = (array_of(self.state[name]) for name in ("data", "indices", "indptr"))
        dense = np.zeros(SHAPES["J_regressor"])
        if len(starts) != VERTICES + 1 or starts[-1] != len(data) or (np.diff(starts) < 0).any() or starts[0]:
            raise ValueError("not a 16 x 778 sparse matrix")
        np.add.at(dense, (rows, np.repeat(np.arange(VERTICES), np.diff(starts))), data)
        return dense


_RECORDS = {
    "chumpy.ch.Ch": _Ch,
    "chumpy.reordering.Select": _Select,
    "scipy.sparse.csc.csc_matrix": _Csc,
    "scipy.sparse._csc.csc_matrix": _Csc,
}


def read_mano(path: str | Path) -> dict[str, np.ndarray]:
    """Read MANO's model file without chumpy, by an unpickler that runs no code. It needs the full install.

    Args:
        path: `MANO_RIGHT.pkl`, or an npz with the same arrays.

    Returns:
        The model's arrays by name, as `smplx.utils.Struct` takes them.
    """
    path = Path(path)
    try:
        with path.open("rb") as file:
            is_npz = file.read(2) == b"PK"
            file.seek(0)
            stored = np.load(file) if is_npz else read_pickle(path, _RECORDS)
            arrays = {name: array_of(stored[name]).astype(float) for name in SHAPES if name in stored}
    except OSError as error:
        raise InputError(f"{path}: {(error.strerror or 'cannot be read').lower()}; expected MANO_RIGHT.pkl") from error
    except (zipfile.BadZipFile, *PICKLE_ERRORS) as error:
        raise InputError(
            f"{path}: not a MANO file ({' '.join(str(error).split())}); expected MANO_RIGHT.pkl"
        ) from error
    if "shapedirs" in arrays and arrays["shapedirs"].ndim == 3:
        arrays["shapedirs"] = arrays["shapedirs"][..., :10]
    for name, shape in SHAPES.items():
        if name not in arrays:
            raise InputError(f"{path}: not a MANO file (it lacks {name})")
        if arrays[name].shape != shape or not np.isfinite(arrays[name]).all():
            raise InputError(f"{path}: {name} has shape {arrays[name].shape}; expected {shape}, all finite")
    if tuple(arrays["kintree_table"][0, 1:]) != PARENTS[1:]:
        raise InputError(f"{path}: kintree_table is not MANO's skeleton")
    wrist, middle_knuckle = (arrays["J_regressor"] @ arrays["v_template"])[[0, 4]]
    if middle_knuckle[0] > wrist[0]:
        raise InputError(f"{path}: this is the left hand; expected MANO_RIGHT, which serves both sides")
    return arrays
