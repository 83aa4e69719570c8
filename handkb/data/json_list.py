"""Reading a huge JSON list of arrays one entry at a time. Whole, FreiHAND's vertices would take several GB."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from handkb.core.errors import InputError, unreadable

_BLOCK = 1 << 20


def read_entries(path: Path, shape: tuple[int | None, ...]) -> Iterator[np.ndarray]:
    """Every entry must have `shape`, in which None is any length."""
    count = 0
    try:
        for entry in _entries(path):
            array = np.array(entry, float)
            fits = array.ndim == len(shape) and all(n in (None, m) for n, m in zip(shape, array.shape, strict=True))
            if not fits or not np.isfinite(array).all():
                raise ValueError(f"expected finite numbers of shape {shape}, not {array.shape}")
            yield array
            count += 1
    except OSError as error:
        raise unreadable(path, error) from error
    except (ValueError, TypeError) as error:
        cause = "the file is cut short or damaged" if isinstance(error, json.JSONDecodeError) else error
        raise InputError(f"{path}, entry {count}: {cause}") from error


def _entries(path: Path) -> Iterator[object]:
    decoder = json.JSONDecoder()
    with path.open(encoding="utf-8-sig") as file:
        text, at, expected = "", 0, "["
        while True:
            if len(text) - at < _BLOCK:  # No entry is near this long, so the next one is now whole.
                text, at = text[at:] + file.read(2 * _BLOCK), 0
            at = _skip_space(text, at)
            if expected == "," and text[at : at + 1] == "]":
                return
            if text[at : at + 1] != expected:
                raise json.JSONDecodeError(f"expected {expected}", text, at)
            entry, at = decoder.raw_decode(text, _skip_space(text, at + 1))
            expected = ","
            yield entry


def _skip_space(text: str, at: int) -> int:
    while text[at : at + 1].isspace():
        at += 1
    return at
