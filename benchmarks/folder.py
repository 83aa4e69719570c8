"""Time `handkb predict` on a folder of photos, with all files written, beside another checkout of handkb."""

from pathlib import Path

import tyro
from versus.processes import folder_seconds

from handkb.cli.reporting import guarded
from handkb.imaging.album import Album
from handkb.support.errors import InputError


def main(photos: Path, other: Path, /, repeats: int = 3) -> None:
    """A time is of the whole process, its start included.

    Args:
        photos: A folder of photos.
        other: The other checkout. It runs in this environment.
        repeats: Timings of each.
    """
    if not (other / "handkb/__main__.py").is_file():
        raise InputError(f"{other}: not a checkout of handkb")
    count, (ours, theirs) = (
        len(Album(photos).names()),
        folder_seconds(photos, [Path(__file__).parents[1], other], repeats),
    )
    print(f"{1000 * ours / count:.1f} ms a photo; {other}: {1000 * theirs / count:.1f} ms; ratio {ours / theirs:.2f}")


if __name__ == "__main__":
    raise SystemExit(guarded(lambda: tyro.cli(main, description=__doc__)))
