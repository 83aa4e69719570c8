"""Reading a user's npz file."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from handkb.core.errors import InputError
from handkb.core.limits import MAX_LABEL_BYTES, check_bytes


def read_arrays(path: Path, *required: str) -> dict[str, np.ndarray]:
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
