"""Labels in any format that handkb reads, as its own. A side that they do not give is read from the photo."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from handkb.detect.detection import choose_side
from handkb.detect.detector import HandDetector
from handkb.hand.skeleton import Side
from handkb.imaging.album import Album
from handkb.imaging.crop import Crop
from handkb.imaging.photo import Photo
from handkb.runtime.manifest import read_manifest
from handkb.support.progress import track
from handkb.support.terms import FREIHAND, terms_of
from handkb.train.data.examples import MIN_KEYPOINTS
from handkb.train.data.foreign_labels import is_foreign, read_foreign
from handkb.train.data.freihand import training_labels
from handkb.train.data.keypoint_order import check_order
from handkb.train.data.labels import LabelledHand, Labels, read_labels
from handkb.train.data.views import filled

_log = logging.getLogger(__name__)


def import_labels(
    path: Path, side: Side | None = None, licence: str | None = None, checkpoint: str = "default"
) -> Labels:
    """`side` is that of every hand whose label gives none. Hands with too few points to place are left out.

    `licence` is that of labels in another format. The `checkpoint`'s detector reads the sides that are still missing.
    """
    if (path / "training_xyz.json").exists():
        return replace(training_labels(path), terms=frozenset({FREIHAND}))
    labels = _converted(path, side, licence, checkpoint) if is_foreign(path) else read_labels(path)
    check_order(path, ((name, hand.keypoints_px) for name, hands in labels.photos.items() for hand in hands))
    return labels


def _converted(path: Path, side: Side | None, licence: str | None, checkpoint: str) -> Labels:
    folder, annotations = read_foreign(path)
    album, detector, photos = Album(folder), None, {}
    for name in track(list(annotations), f"Reading {path.name}"):
        hands = [hand for hand in annotations[name] if np.isfinite(hand.keypoints_px).all(-1).sum() >= MIN_KEYPOINTS]
        sides = [hand.side or side for hand in hands]
        if None in sides:
            detector, photo = detector or HandDetector(read_manifest(checkpoint).detector), album.read(name)
            sides = [
                known or _side(detector, photo, hand.keypoints_px) for known, hand in zip(sides, hands, strict=True)
            ]
        photos[name] = [
            LabelledHand(known, hand.keypoints_px) for known, hand in zip(sides, hands, strict=True) if known
        ]
    if left_out := sum(map(len, annotations.values())) - sum(map(len, photos.values())):
        _log.warning(f"{path}: {left_out} hand(s) with under {MIN_KEYPOINTS} labelled points are left out")
    sides_from = "; sides model-labelled where it gave none" if detector else ""
    terms = terms_of(path if path.is_dir() else folder, licence)
    terms |= read_manifest(checkpoint).terms["detector"] if detector else frozenset()
    return Labels(folder, f"imported from {path.resolve().name}{sides_from}", photos, terms=terms)


def _side(detector: HandDetector, photo: Photo, keypoints_px: np.ndarray) -> Side:
    return choose_side(detector.find_at(photo.brightened, Crop.around(filled(keypoints_px))).right_odds)[0]
