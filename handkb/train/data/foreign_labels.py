"""COCO-keypoints files and YOLO's folders, read as they are found: with missing points, and mostly with no side."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from handkb.hand.skeleton import SIDES, Side
from handkb.imaging.album import Album
from handkb.imaging.photo import upright_size
from handkb.support.errors import MAX_RECORD_BYTES, InputError
from handkb.support.files import open_text, read_json, read_text
from handkb.support.number_text import comma_hint, numbers_in
from handkb.train.data.labels import read_labels

_WHOLE_BODY: dict[str, Side] = {"lefthand_kpts": "left", "righthand_kpts": "right"}
BODY_POINTS = 17
_log = logging.getLogger(__name__)


class Annotation(NamedTuple):
    keypoints_px: Float[np.ndarray, "21 2"]
    """NaN where a point is missing."""
    side: Side | None


class Annotations(NamedTuple):
    album: Path
    photos: dict[str, list[Annotation]]


def is_foreign(path: Path) -> bool:
    """A label file of our own starts with a header on a line of its own, whatever it is called."""
    if path.is_file() and path.suffix.lower() == ".json":
        with open_text(path) as file:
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


def read_foreign(path: Path) -> Annotations:
    """A COCO file, a folder with such files, or a folder with YOLO's text files."""
    if not path.exists():
        raise InputError(f"{path}: no such file or directory")
    if path.is_file():
        return read_coco(path)
    if (yolo := read_yolo(path)).photos:
        return yolo
    files = [file for file in sorted(path.glob("*.json")) + sorted(path.glob("*/*.json")) if _is_coco(file)]
    if not files:
        raise InputError(f"{path}: holds no COCO-keypoints or YOLO-pose labels")
    if len(files) > 1:
        raise InputError(f"{path}: holds several COCO files; name one, such as {files[0]}")
    return read_coco(files[0])


def read_coco(path: Path) -> Annotations:
    content = read_json(path, "a COCO-keypoints file")
    try:
        names = {str(image["id"]): str(image["file_name"]).replace("\\", "/") for image in content["images"]}
        kinds = {str(kind["id"]): kind for kind in content.get("categories") or ()}
        photos: dict[str, list[Annotation]] = {name: [] for name in names.values()}
        sizes = [[round(float(image.get(key) or 0)) for key in ("width", "height")] for image in content["images"]]
        stated, passed_over = {names[str(i["id"])]: s for i, s in zip(content["images"], sizes, strict=True)}, 0
        for record in content["annotations"]:
            hands = list(_coco_hands(record, kinds.get(str(record.get("category_id")), {})))
            photos[names[str(record["image_id"])]] += hands
            passed_over += not hands and bool(record.get("keypoints")) and not _WHOLE_BODY.keys() & record.keys()
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
        cause = f"no entry {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path}: not a COCO-keypoints file ({cause})") from error
    if not any(photos.values()):
        raise InputError(f"{path}: holds no annotation with 21 keypoints")
    if passed_over:
        _log.warning(f"{path}: {passed_over} annotation(s) are passed over, as crowds, without points, or of no hand")
    located = _located(path, photos)
    for (name, hands), size_px in zip(located.photos.items(), stated.values(), strict=True):
        if hands and all(size_px) and size_px != list(own_px := upright_size(located.album / name)):
            cause = "turned, perhaps by its EXIF" if size_px == list(own_px[::-1]) else "scaled or cropped"
            raise InputError(
                f"{path}: labels {name} at {size_px[0]} x {size_px[1]}, but upright it is {own_px[0]} x {own_px[1]}; "
                f"was it {cause}? The points, the width and the height must be those of the upright photo"
            )
    return located


def read_yolo(folder: Path) -> Annotations:
    """A photo's text file lies beside it, or in `labels` where the photo is in `images`."""
    if folder.name == "labels" and (folder.parent / "images").is_dir():
        folder = folder.parent / "images"
    photos = {}
    for name in Album(folder).names():
        beside = (folder.resolve() / name).with_suffix(".txt")
        apart = Path(re.sub(r"(.*)/images/", r"\1/labels/", beside.as_posix()))
        if text := next((file for file in (apart, beside) if file.is_file()), None):
            photos[name] = list(_yolo_hands(text, upright_size(folder / name)))
    return Annotations(folder.resolve(), photos)


def _coco_hands(record: dict[str, Any], kind: dict[str, Any]) -> Iterator[Annotation]:
    words = f"{record.get('hand_type') or record.get('side') or record.get('handedness') or kind.get('name')}".lower()
    named = [side for side in SIDES if side in words]
    for key, side in (*_WHOLE_BODY.items(), ("keypoints", named[0] if len(named) == 1 else None)):
        values = np.array(record.get(key) or (), float).ravel()
        if key == "keypoints" and not _is_hand(record, kind, values.size):
            continue
        valid = key == "keypoints" or _is_true(record.get(key.replace("kpts", "valid"), True))
        if values.size and valid and not _is_true(record.get("iscrowd")):
            if values.size not in (42, 63):
                raise ValueError(f"annotation {record.get('id')} has {values.size} numbers; 21 points take 42 or 63")
            if np.isfinite(points := _masked(values)).any():
                yield Annotation(points, side)


def _is_hand(record: dict[str, Any], kind: dict[str, Any], numbers: int) -> bool:
    """A file may also label bodies or faces, in categories of their own."""
    declared, name = len(kind.get("keypoints") or ()), str(kind.get("name")).lower()
    if numbers == 63 or "hand" in name:
        return True
    is_body = _WHOLE_BODY.keys() & record.keys() or numbers == 3 * BODY_POINTS
    return not (numbers == 3 * declared or (is_body and numbers != 42))


def _is_true(flag: Any) -> bool:
    """Exports from spreadsheets and databases hold flags as text."""
    if (text := str(flag).strip().lower()) not in ("0", "0.0", "false", "none", "", "1", "1.0", "true"):
        raise ValueError(f"a flag is {flag!r}, not 0 or 1")
    return text in ("1", "1.0", "true")


def _yolo_hands(path: Path, size_px: tuple[int, int]) -> Iterator[Annotation]:
    for number, line in enumerate(read_text(path, MAX_RECORD_BYTES).splitlines(), 1):
        mixed = re.search(r"\d,\d", line) and re.search(r"""\d["']?[\s;]+["']?-?\d""", line)
        if mixed or (numbers := numbers_in(line)) is None:
            cause = comma_hint(line) if mixed else f"; it holds {line!r:.60}"
            raise InputError(f"{path}, line {number}: not a YOLO-pose label{cause}")
        values = np.array(numbers)[5:]
        if values.size in (43, 64):  # A prediction ends in its confidence.
            values = values[:-1]
        if values.size not in (0, 42, 63):
            raise InputError(f"{path}, line {number}: {values.size} numbers follow the box; 21 points take 42 or 63")
        if values.size and np.isfinite(points := _masked(values)).any():
            yield Annotation(points * size_px - 0.5 if np.nanmax(points) <= 2 else points, None)


def _masked(values: np.ndarray) -> Float[np.ndarray, "21 2"]:
    """A point is missing if its third number is 0, or if it sits at (0, 0) or (-1, -1)."""
    rows = values.reshape(21, -1)
    missing = (rows[:, 2:] <= 0).any(1) | (rows[:, :2] == 0).all(1) | (rows[:, :2] == -1).all(1)
    return np.where((missing | ~np.isfinite(rows).all(1))[:, None], np.nan, rows[:, :2])


def _located(path: Path, photos: dict[str, list[Annotation]]) -> Annotations:
    """COCO does not say where its photos are. They are looked for near the file, with and without their folders."""
    here = path.resolve().parent
    around = [here, here / "images", here.parent, *sorted(p for p in here.parent.glob("*") if p.is_dir())]
    around += sorted(here.parent.glob("images/*/"))
    for keep_folders in (True, False):
        names = [name if keep_folders else PurePosixPath(name).name for name in photos]
        inside = len(set(names)) == len(names) and not any(n.startswith("/") or ".." in n.split("/") for n in names)
        for folder in around if inside else ():
            if all((folder / name).is_file() for name in names):
                return Annotations(folder, dict(zip(names, photos.values(), strict=True)))
    absent = (name for name in photos if not any((folder / name).is_file() for folder in around))
    example = next(absent, next(iter(photos)))
    raise InputError(f"{path}: its photos are not all in one folder beside or above it; look for {example}")


def _is_coco(path: Path) -> bool:
    return not path.name.startswith(".") and '"annotations"' in read_text(path)


class BoxedPhoto(NamedTuple):
    path: Path
    classes: list[int]
    boxes: Float[np.ndarray, "boxes 4"]
    """The centre's x and y, the width and the height, as shares of the photo."""

    def overlap(self, keypoints_px: Float[np.ndarray, "21 2"], shape: tuple[int, ...]) -> float:
        """The greatest intersection over union of a box with that around the keypoints, in a photo of this shape."""
        points, (centres, sizes) = (keypoints_px / shape[1::-1]).clip(0, 1), np.split(self.boxes, 2, axis=1)
        low, high = np.maximum(centres - sizes / 2, points.min(0)), np.minimum(centres + sizes / 2, points.max(0))
        shared = (high - low).clip(0).prod(1)
        return float((shared / (sizes.prod(1) + np.ptp(points, axis=0).prod() - shared + 1e-9)).max(initial=0))


def read_boxes(folder: Path) -> list[BoxedPhoto]:
    photos = []
    for name in Album(folder / "images").names():
        path = (folder / "labels" / name).with_suffix(".txt")
        try:
            rows = np.array(read_text(path).split(), float).reshape(-1, 5)
        except ValueError as error:
            raise InputError(f"{path}: expected a class and four numbers on each line ({error})") from error
        photos.append(BoxedPhoto(folder / "images" / name, rows[:, 0].astype(int).tolist(), rows[:, 1:]))
    return photos
