"""Writing files so that a crash never leaves half of one, and reading text, JSON and npz files with clear errors."""

import errno
import hashlib
import io
import json
import os
import uuid
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from handkb.support.errors import MAX_LABEL_BYTES, InputError, check_bytes, unreadable

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}.partial{path.suffix}")
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        if temporary.name in str(error.filename) or (error.errno in NO_ROOM and not error.filename):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        temporary.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with atomic(path) as temporary:
        temporary.write_bytes(content)


def append_bytes(path: Path, content: bytes) -> None:
    """All of it, or none."""
    size = path.stat().st_size
    try:
        with path.open("ab") as file:
            file.write(content)
    except OSError as error:
        os.truncate(path, size)
        raise OSError(error.errno, error.strerror, str(path)) from error


def write_json(path: Path, value: Any, indent: int | None = 2) -> None:
    write_bytes(path, (json.dumps(value, indent=indent, allow_nan=False) + "\n").encode())


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def open_text(path: Path, max_bytes: int = MAX_LABEL_BYTES, errors: str = "strict") -> Iterator[TextIO]:
    try:
        with path.open("rb") as file:
            check_bytes(path, os.fstat(file.fileno()).st_size, max_bytes)
            with io.TextIOWrapper(file, "utf-8-sig", errors) as text:
                yield text
    except (OSError, MemoryError) as error:
        raise unreadable(path, error) from error
    except UnicodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from error


def read_text(path: Path, max_bytes: int = MAX_LABEL_BYTES, errors: str = "strict") -> str:
    with open_text(path, max_bytes, errors) as file:
        return file.read()


def read_json(path: Path, what: str, max_bytes: int = MAX_LABEL_BYTES) -> Any:
    """`what` completes the message "not ..."."""
    with open_text(path, max_bytes) as file:
        if not (text := file.read()) or text.isspace():
            raise InputError(f"{path}: the file is empty")
        try:
            return json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}: not {what} ({error})") from error


def spreadsheet_text(name: str) -> str:
    """For a cell of CSV. A spreadsheet would take one that starts with these signs for a formula."""
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name


def read_arrays(path: Path, *required: str, max_bytes: int = MAX_LABEL_BYTES) -> dict[str, np.ndarray]:
    try:
        with path.open("rb") as file, np.load(file) as archive:
            check_bytes(path, sum(member.file_size for member in archive.zip.infolist()), max_bytes)
            arrays = dict(archive)
    except InputError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"{path}: no such file") from error
    except (OSError, ValueError, EOFError, TypeError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: not an npz file of plain arrays") from error
    if missing := [name for name in required if name not in arrays]:
        raise InputError(f"{path}: lacks {', '.join(missing)}")
    return arrays
