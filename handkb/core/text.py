"""Reading text files as people save them: any byte-order mark and line ending, and either decimal sign."""

import codecs
import io
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from handkb.core.errors import InputError, unreadable
from handkb.core.limits import MAX_LABEL_BYTES, check_bytes

_MARKS = {codecs.BOM_UTF32_LE: "utf-32", codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}


@contextmanager
def open_text(path: Path, max_bytes: int = MAX_LABEL_BYTES, errors: str = "strict") -> Iterator[TextIO]:
    try:
        with path.open("rb") as file:
            check_bytes(path, os.fstat(file.fileno()).st_size, max_bytes)
            head = file.peek(4)
            encoding = next((name for mark, name in _MARKS.items() if head.startswith(mark)), "utf-8-sig")
            with io.TextIOWrapper(file, encoding, errors) as text:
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


def with_decimal_points(text: str) -> str:
    """`0,5; 1,25` becomes `0.5; 1.25`. Text with a decimal point, or with a list such as `1,2,3`, stays as it is."""
    return text if re.search(r"\d\.\d|,[-+]?\d+,[-+]?\d", text) else re.sub(r"(?<=\d),(?=\d)", ".", text)
