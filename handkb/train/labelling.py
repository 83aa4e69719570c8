"""Model-made labels: the landmark networks' keypoints and depths, averaged over several views of each hand."""

from collections.abc import Callable
from itertools import starmap
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from handkb.detect.detection import Detection, choose_side
from handkb.detect.detector import MIN_PRESENCE, HandDetector
from handkb.hand.skeleton import Side
from handkb.imaging.album import Album
from handkb.imaging.crop import Crop, Image
from handkb.runtime.manifest import read_manifest
from handkb.support.errors import InputError
from handkb.support.files import append_bytes, read_text, write_bytes
from handkb.support.ownership import RECEIPTS, Claim
from handkb.support.progress import track
from handkb.support.terms import all_permissive, terms_of
from handkb.support.threads import one_blas_thread
from handkb.train.data.labels import MASK_SUFFIX, LabelledHand, Labels, header_line, photo_line, read_labels

_SIGNATURE = "model-labelled by handkb label"
LABELLER = f"{_SIGNATURE} (MediaPipe's hand-landmark network, mean of 4 views)"
MIN_QUALITY = 0.45
MAX_HAND_SPREAD = 0.1
MAX_POINT_SPREAD = 0.16
"""Views that disagree by more than these shares of half the crop leave the hand, or the point, unlabelled."""


def label_album(
    album: Album,
    out: Path,
    report: Callable[[InputError], None],
    side: Side | None = None,
    cropped: bool = False,
    overwrite: bool = False,
    licence: str | None = None,
    checkpoint: str = "default",
) -> Labels:
    """Label the photos that `out` does not hold yet. One that cannot be read is reported, and the rest go on.

    A file with other labels than ours of this album is refused. With `overwrite`, any file is started again.
    The file records the photos' `licence`, and the terms of the `checkpoint`'s detector, which finds the hands.
    """
    names = [name for name in album.names() if not name.endswith(MASK_SUFFIX)]
    if not names:
        raise InputError(f"{album.path}: holds no photos")
    (lock := out.parent / RECEIPTS / f"{out.name}.lock").parent.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(lock, timeout=0):
            manifest = read_manifest(checkpoint)
            terms = terms_of(album.path, licence) | manifest.terms["detector"]
            done = _resume(out, Labels(album.path, LABELLER, {}, terms=terms), overwrite)
            detector = HandDetector(manifest.detector)
            for name in track([name for name in names if name not in done], f"Labelling {album.path.name}"):
                try:
                    hands = label_photo(detector, album.read(name).brightened, side, cropped)
                    append_bytes(out, photo_line(name, hands).encode())
                except InputError as error:
                    report(error)
    except Timeout as error:
        raise InputError(f"{out}: another process is writing it") from error
    return read_labels(out)


def save_labels(claim: Claim, labels: Labels) -> None:
    """As `write_labels` does, into the claimed file. The header leads to the photos from where that will lie."""
    lines = [header_line(path := claim.files[0], labels)]
    lines += starmap(photo_line, labels.photos.items())
    with claim.writing() as folder:
        write_bytes(folder / path.name, "".join(lines).encode())


@one_blas_thread()
def label_photo(detector: HandDetector, image: Image, side: Side | None, cropped: bool) -> list[LabelledHand]:
    detections = [detector.find_one(image, Crop.whole(image), side)] if cropped else detector.find_all(image, side)
    labels = (
        _average(detector, image, detection, side) for detection in detections if detection.presence >= MIN_PRESENCE
    )
    return [label for label in labels if label is not None]


def _average(detector: HandDetector, image: Image, first: Detection, side: Side | None) -> LabelledHand | None:
    crop = first.upright(side)
    mirror = first.mirror or detector.look(image, crop.flipped().moved(0.2, 1.05))
    others = crop.moved(-0.3, 1.12), crop.flipped().moved(-0.15, 0.92)
    views = [first, mirror, *(detector.look(image, view) for view in others)]
    right = float(np.mean([view.right for view in views]))
    if side is None:
        if abs(right - 0.5) < 0.25:
            return None
        side, _ = choose_side(right - 0.5)
    weights = np.array([view.quality(side) for view in views])
    points = np.stack([view.keypoints_px for view in views])
    mean = np.average(points, 0, weights)
    spread = np.sqrt(np.average(np.square(points - mean).sum(-1), 0, weights)) / (crop.size_px / 2)
    if weights.mean() < MIN_QUALITY or spread.mean() > MAX_HAND_SPREAD:
        return None
    outside = ((mean < -0.5) | (mean > np.array(image.shape[1::-1]) - 0.5)).any(-1)
    mean[outside | (spread > MAX_POINT_SPREAD)] = np.nan
    depths_px = [view.depths_px for view in views]
    return LabelledHand(side, mean, np.average(depths_px, 0, weights))


def _resume(out: Path, new: Labels, overwrite: bool) -> set[str]:
    """Start the file, or drop the half line that a killed run left. Return the photos that it holds."""
    album = new.album
    if out.exists() and out.samefile(album):
        raise InputError(f"{out}: is read by this command, so no result can take its name; choose another --out")
    if overwrite or not out.exists():
        write_bytes(out, header_line(out, new).encode())
        return set()
    advice = "choose another --out, or replace it with --overwrite"
    saved, content = out.stat().st_size, read_text(out).encode()
    if _SIGNATURE.encode() not in content.partition(b"\n")[0]:
        raise InputError(f"{out}: exists, and holds no labels that this command made; {advice}")
    whole, _, last = content.rpartition(b"\n")
    if whole and last and last.startswith(b'{"photo"'[: len(last)]) and not last.endswith((b"]}]}", b"[]}")):
        write_bytes(out, content := whole + b"\n")
    labels = read_labels(out)
    if labels.album != album.resolve():
        raise InputError(f"{out}: holds the labels of {labels.album}; {advice}")
    if all_permissive(labels.all_terms) != all_permissive(new.all_terms):
        raise InputError(f"{out}: was begun under other terms, with another --licence or --checkpoint; {advice}")
    if len(content) != saved or not content.endswith(b"\n"):  # An editor has saved it in its own way.
        write_bytes(out, content.removesuffix(b"\n") + b"\n")
    return set(labels.photos)
