"""What already lies where a result is to go: a finished result, an outdated one, or somebody's own file."""

import json
from pathlib import Path
from typing import Any

from handkb.core.errors import InputError
from handkb.core.limits import MAX_RECORD_BYTES
from handkb.core.text import open_text


def earlier_result(path: Path) -> dict[str, Any]:
    """The record of a `.json` file, or the first of a `.jsonl` file. It is empty if that is absent or damaged.

    JSON that is no result of ours, such as a label beside its photo, is refused so that it is not overwritten.
    """
    if not path.is_file():
        return {}
    with open_text(path, path.stat().st_size, "replace") as file:
        text = (file.readline if path.suffix == ".jsonl" else file.read)(MAX_RECORD_BYTES)
    try:
        record = json.loads(text)
    except (ValueError, RecursionError):
        if len(text) < MAX_RECORD_BYTES:
            return {}
        record = None
    if record != {} and not (isinstance(record, dict) and "hands" in record):
        raise InputError(f"{path}: is not a result of handkb, so it is not overwritten; choose another --out")
    return dict(record)
