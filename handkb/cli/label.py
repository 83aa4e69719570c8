"""handkb label"""

from collections.abc import Sequence
from pathlib import Path

import tyro

from handkb.cli.reporting import FAILED, report
from handkb.core.errors import InputError
from handkb.hand.skeleton import Side
from handkb.imaging.album import Album
from handkb.inference.labelling import label_album


def label(albums: list[Path], /, out: Path = Path("labels"), side: Side | None = None, cropped: bool = False) -> int:
    """Make 2D labels with a model: one file for each folder or tar file of photos. The same command resumes.

    Args:
        albums: Folders, or uncompressed tar files.
        out: The folder for the label files.
        side: The side of every hand, if you know it.
        cropped: Every photo shows exactly one hand.
    """
    errors: list[InputError] = []

    def failed(error: InputError) -> None:
        errors.append(error)
        report(error)

    for album in albums:
        path = out / f"{album.resolve().name.removesuffix('.tar')}.jsonl"
        try:
            photos = label_album(Album(album), path, failed, side, cropped).photos
            print(f"{path}: {sum(map(len, photos.values()))} model-labelled hands in {len(photos)} photos")
        except InputError as error:
            failed(error)
    return FAILED if errors else 0


def main(arguments: Sequence[str]) -> int:
    return tyro.cli(label, prog="handkb label", args=arguments)
