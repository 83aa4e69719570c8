"""Count the package's files that run, and its record types that are made, on a plain photo's way to a `Hand`."""

import dataclasses
import sys
from pathlib import Path
from types import FrameType
from typing import Any

import tyro

import handkb
from handkb.cli.reporting import guarded


def main(photo: Path, /) -> None:
    """Print both lists, for the second call of `predict` on the decoded photo.

    Args:
        photo: One that plainly shows one hand.
    """
    estimator, pixels, package = handkb.HandEstimator(), handkb.read_photo(photo).pixels, Path(handkb.__file__).parent
    files, records = set(), set()

    def watch(frame: FrameType, event: str, result: Any) -> None:
        if event == "call" and (path := Path(frame.f_code.co_filename)).is_relative_to(package):
            files.add(path.relative_to(package).as_posix())
        kind = type(frame.f_locals.get("self") if frame.f_code.co_name == "__init__" else result)
        is_made = frame.f_code.co_name in ("__init__", "__new__", "<lambda>", "_make")
        if (
            is_made
            and kind.__module__.startswith("handkb")
            and (dataclasses.is_dataclass(kind) or issubclass(kind, tuple))
        ):
            records.add(kind.__name__)

    estimator.predict(pixels)
    sys.setprofile(watch)
    estimator.predict(pixels)
    sys.setprofile(None)
    for title, names in (("files", files), ("record types", records)):
        print(f"{len(names)} {title}: {', '.join(sorted(names))}")


if __name__ == "__main__":
    raise SystemExit(guarded(lambda: tyro.cli(main, description=__doc__)))
