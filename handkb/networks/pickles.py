"""Reading arrays out of other people's pickles, without running any of their code.

Every name that a pickle may use is replaced by an inert record, and any other is refused.
"""

import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

PICKLE_ERRORS = (pickle.PickleError, EOFError, ValueError, TypeError, LookupError, AttributeError)
"""What a damaged or foreign file raises, here or when its content is used."""


class Record:
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def value(self) -> np.ndarray:
        raise ValueError("not an array")


class _Array(Record):
    def value(self) -> np.ndarray:
        shape, kind, fortran, data = self.state[-4:]
        dtype = np.dtype(kind.arguments[0]).newbyteorder(kind.state[1])
        if dtype.hasobject:
            raise ValueError("an array of objects")
        content = data.encode("latin1") if isinstance(data, str) else data
        return np.frombuffer(content, dtype).reshape(shape, order="F" if fortran else "C")


_ALLOWED = {
    "numpy.core.multiarray._reconstruct": _Array,
    "numpy._core.multiarray._reconstruct": _Array,
    "numpy.core.multiarray.scalar": Record,
    "numpy._core.multiarray.scalar": Record,
    "numpy.ndarray": Record,
    "numpy.dtype": Record,
    "__builtin__.set": Record,
    "builtins.set": Record,
    "_codecs.encode": lambda text, encoding: text,
    # Protocols below 2 make their objects through these two.
    "__builtin__.object": Record,
    "copy_reg._reconstructor": lambda kind, base, state: kind(),
}


def read_pickle(path: Path, records: Mapping[str, type[Record]] | None = None, offset: int = 0) -> Any:
    """`records` stand in for further classes, by their full names. Arrays come out through `array_of`."""
    allowed = _ALLOWED | dict(records or {})

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            if f"{module}.{name}" not in allowed:
                raise pickle.UnpicklingError(f"it asks for {module}.{name}, which such a file does not need")
            return allowed[f"{module}.{name}"]

    with path.open("rb") as file:
        file.seek(offset)
        return Unpickler(file, encoding="latin1").load()


def read_pickled_npy(path: Path) -> Any:
    """The one object that `numpy.save` pickled into this file."""
    with path.open("rb") as file:
        major, _ = np.lib.format.read_magic(file)
        offset = int.from_bytes(file.read(2 if major == 1 else 4), "little") + file.tell()
    (content,) = read_pickle(path, offset=offset).state[-1]
    return content


def array_of(stored: Any) -> np.ndarray:
    return stored.value() if isinstance(stored, Record) else np.asarray(stored)
