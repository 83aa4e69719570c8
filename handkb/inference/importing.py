"""Labels in any format that handkb reads, as its own. A side that they do not give is read from the photo."""

from pathlib import Path

import numpy as np

from handkb.core.progress import track
from handkb.core.text import open_text
from handkb.data.examples import MIN_KEYPOINTS
from handkb.data.foreign_labels import Annotation, Annotations, read_foreign
from handkb.data.freihand import training_labels
from handkb.data.labels import HandLabel, Labels, read_labels
from handkb.data.views import filled
from handkb.hand.skeleton import Side
from handkb.imaging.album import Album
from handkb.imaging.crop import Crop
from handkb.imaging.photo import Photo
from handkb.inference.finder import HandFinder


def is_foreign(path: Path) -> bool:
    """A label file of our own starts with a header on a line of its own, whatever it is called."""
    if path.is_file() and path.suffix.lower() == ".json":
        with open_text(path, errors="replace") as file:
            head = file.readline(4096)
        return '"format"' not in head or '"photos"' not in head
    return path.is_dir()


def read_annotations(path: Path) -> Annotations:
    if is_foreign(path):
        return read_foreign(path)
    labels = read_labels(path)
    photos = {
        name: [Annotation(hand.keypoints_px, hand.side) for hand in hands] for name, hands in labels.photos.items()
    }
    return Annotations(labels.album, photos)


def import_labels(path: Path, side: Side | None = None) -> Labels:
    """`side` is that of every hand whose label gives none. Hands with too few points to place are left out."""
    if (path / "training_xyz.json").exists():
        return training_labels(path)
    if not is_foreign(path):
        return read_labels(path)
    folder, annotations = read_foreign(path)
    album, finder, photos = Album(folder), None, {}
    for name in track(list(annotations), f"Reading {path.name}"):
        hands = [hand for hand in annotations[name] if np.isfinite(hand.keypoints_px).all(-1).sum() >= MIN_KEYPOINTS]
        sides = [hand.side or side for hand in hands]
        if None in sides:
            finder, photo = finder or HandFinder(), album.read(name)
            sides = [known or _side(finder, photo, hand.keypoints_px) for known, hand in zip(sides, hands, strict=True)]
        photos[name] = [HandLabel(known, hand.keypoints_px) for known, hand in zip(sides, hands, strict=True) if known]
    sides_from = "; sides model-labelled where it gave none" if finder else ""
    return Labels(folder, f"imported from {path.resolve().name}{sides_from}", photos)


def _side(finder: HandFinder, photo: Photo, keypoints_px: np.ndarray) -> Side:
    return finder.find_at(photo.pixels, Crop.around(filled(keypoints_px))).side()
