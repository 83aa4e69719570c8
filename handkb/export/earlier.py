"""Recognising a result that `predict` wrote with the `default` checkpoint before results had receipts."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from handkb.support.errors import MAX_RECORD_BYTES
from handkb.support.files import sha256

_DIGESTED = (
    "({content!r}, ('0.1.0', '40dff84ad47e29d590c5c45e4772c3d067a969f4c4ff221ffcfce47c39cab671', "
    "Calibration(joint=0.6143, keypoint=1.0947, angle=0.792, fitted_on='freihand_validation (212 photos), realworld "
    "(150 photos), clean and occluded', kinematic=True, depth=0.705, disagreement=1.0, floors=(16.942, 16.942, "
    "16.942), usual_mm=4.91, reliable_mm=13.51, wrist=1.6477, growth=1.3), Options(cropped={cropped}, box={box}, "
    "side={side!r}, camera=None, hand_length_m={hand_length_m}, max_hands={max_hands}, exports={exports}, mano=None, "
    "mirrored={mirrored}, fill_gaps={fill_gaps}), False))"
)
"""The text whose hash is such a record's `digest`."""
_SAME_RUN_S = 5
"""One result's files were finished within this time of each other. One that lies outside it was saved again."""


def earlier_files(files: Sequence[Path], source: Path, options: Mapping[str, Any]) -> list[Path]:
    """Those of `files` that exist, if they were made from `source` with `options` and show no later change."""
    with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
        text, rows = _DIGESTED.format(content=sha256(source), **options), 1
        with files[0].open(encoding="utf-8") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_RECORD_BYTES), "")):
                if json.dumps(record := json.loads(line)) + "\n" != line:
                    return []
                if not number and record["digest"] != hashlib.sha256(text.encode()).hexdigest()[:16]:
                    return []
                rows += len(record["hands"])
        times_s = {path: path.stat().st_mtime for path in files if path.is_file()}
        if files[0].stat().st_size and max(times_s.values()) - min(times_s.values()) < _SAME_RUN_S:
            return [path for path in times_s if _looks_ours(path, rows)]
    return []


def _looks_ours(path: Path, rows: int) -> bool:
    """Copying a folder gives all its files one time, so those that people edit are looked into."""
    with path.open("rb") as file:
        if path.suffix == ".csv":
            return file.readline().rstrip().endswith(b",little_pinch_high_mm") and 1 + sum(1 for _ in file) == rows
        return path.suffix != ".glb" or b'"generator":"handkb"' in file.read(100)
