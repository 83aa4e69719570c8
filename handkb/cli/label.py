"""handkb label"""

from pathlib import Path

from handkb.cli.reporting import Failures
from handkb.hand.skeleton import Side
from handkb.imaging.album import Album
from handkb.support.errors import InputError
from handkb.support.ownership import Claim
from handkb.train.importing import import_labels
from handkb.train.labelling import label_album, save_labels


def label(
    albums: list[Path],
    /,
    out: Path = Path("labels"),
    side: Side | None = None,
    cropped: bool = False,
    convert: bool = False,
    overwrite: bool = False,
    licence: str | None = None,
    checkpoint: str = "default",
) -> int:
    """Make 2D labels with a model: one file for each folder or tar file of photos. The same command resumes.

    It averages MediaPipe's landmark network over four views of each hand, and leaves out a point or a hand on which
    they disagree. Run again, it adds the photos whose names are new. After you replace a photo, or change --side or
    --cropped, say --overwrite. a/images and b/images become a-images.jsonl and b-images.jsonl.

    Args:
        albums: Folders, or uncompressed tar files.
        out: The folder for the label files.
        side: The side of every hand, if you know it.
        cropped: Every photo shows exactly one hand.
        convert: Take the keypoints from COCO files or YOLO folders. Only a missing side comes from the model.
        overwrite: Replace each label file that exists, instead of going on with it or refusing it.
        licence: That of the photos, such as CC-BY-4.0, or `own`. By default, what a folder's terms.json lists.
        checkpoint: Its detector finds the hands. Labels for `train --permissive` need `permissive`.
    """
    failed = Failures()
    for album, name in _names(albums).items():
        path = out / f"{name}.jsonl"
        try:
            if convert or album.suffix.lower() == ".json":
                files = [album, *album.rglob("*.json"), *album.rglob("*.txt")]
                claim = Claim([path], [file for file in files if file.is_file()], overwrite=overwrite)
                save_labels(claim, labels := import_labels(album, side, licence, checkpoint))
                print(f"{path}: {sum(map(len, labels.photos.values()))} hands, {labels.labeller}")
                continue
            photos = label_album(Album(album), path, failed, side, cropped, overwrite, licence, checkpoint).photos
            print(f"{path}: {sum(map(len, photos.values()))} model-labelled hands in {len(photos)} photos")
        except InputError as error:
            failed(error)
    return failed.status


def _names(albums: list[Path]) -> dict[Path, str]:
    """`a/images` and `b/images` become `a-images` and `b-images`: as many folders as tell them apart."""
    parts = {album: album.resolve().parts[1:] for album in albums}

    def name(path: tuple[str, ...], depth: int) -> str:
        return "-".join(path[-depth:]).removesuffix(".tar").removesuffix(".json")

    def distinct(own: tuple[str, ...]) -> str:
        for depth in range(1, len(own) + 1):
            if sum(name(other, depth).casefold() == name(own, depth).casefold() for other in set(parts.values())) == 1:
                return name(own, depth)
        return "-".join(own[-1:])

    return {album: distinct(own) for album, own in parts.items()}
