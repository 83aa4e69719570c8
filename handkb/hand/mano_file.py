"""Reading MANO's arrays from the official Python 2 pickle, or from an npz file.

Every name that the pickle may use is replaced by an inert record, and any other is refused. So neither chumpy
nor scipy is needed, and the file can run no code.
"""

import pickle
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from handkb.core.errors import InputError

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


class _Record:
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def value(self) -> np.ndarray:
        raise ValueError("not an array")


class _Array(_Record):
    def value(self) -> np.ndarray:
        shape, kind, fortran, data = self.state[-4:]
        dtype = np.dtype(kind.arguments[0]).newbyteorder(kind.state[1])
        content = data.encode("latin1") if isinstance(data, str) else data
        return np.frombuffer(content, dtype).reshape(shape, order="F" if fortran else "C")


class _Ch(_Record):
    def value(self) -> np.ndarray:
        return _value(self.state["x"])


class _Select(_Record):
    """`shapedirs` is stored as a selection of 10 directions from 20."""

    def value(self) -> np.ndarray:
        return _value(self.state["a"]).ravel()[_value(self.state["idxs"])].reshape(VERTICES, 3, -1)


class _Csc(_Record):
    def value(self) -> np.ndarray:
        data, rows, starts = (_value(self.state[name]) for name in ("data", "indices", "indptr"))
        dense = np.zeros(SHAPES["J_regressor"])
        if len(starts) != VERTICES + 1 or starts[-1] != len(data) or (np.diff(starts) < 0).any() or starts[0]:
            raise ValueError("not a 16 x 778 sparse matrix")
        np.add.at(dense, (rows, np.repeat(np.arange(VERTICES), np.diff(starts))), data)
        return dense


_ALLOWED = {
    "chumpy.ch.Ch": _Ch,
    "chumpy.reordering.Select": _Select,
    "scipy.sparse.csc.csc_matrix": _Csc,
    "scipy.sparse._csc.csc_matrix": _Csc,
    "numpy.core.multiarray._reconstruct": _Array,
    "numpy._core.multiarray._reconstruct": _Array,
    "numpy.ndarray": _Record,
    "numpy.dtype": _Record,
    "__builtin__.set": _Record,
    "builtins.set": _Record,
    "_codecs.encode": lambda text, encoding: text,
    # Protocols below 2 make their objects through these two.
    "__builtin__.object": _Record,
    "copy_reg._reconstructor": lambda kind, base, state: kind(),
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in _ALLOWED:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which MANO does not need")
        return _ALLOWED[f"{module}.{name}"]


def _value(stored: Any) -> np.ndarray:
    return stored.value() if isinstance(stored, _Record) else np.asarray(stored)


def read_mano(path: Path) -> dict[str, np.ndarray]:
    try:
        with path.open("rb") as file:
            is_npz = file.read(2) == b"PK"
            file.seek(0)
            stored = np.load(file) if is_npz else _Unpickler(file, encoding="latin1").load()
            arrays = {name: _value(stored[name]).astype(float) for name in SHAPES if name in stored}
    except OSError as error:
        raise InputError(f"{path}: {(error.strerror or 'cannot be read').lower()}; expected MANO_RIGHT.pkl") from error
    except (
        pickle.PickleError,
        zipfile.BadZipFile,
        EOFError,
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
    ) as error:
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
