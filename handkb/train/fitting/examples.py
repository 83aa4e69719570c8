"""What the fitted parts learn from: labelled photos drawn at random, and the cache that keeps what was read in them."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch

from handkb.core.task import Tensors
from handkb.core.tensor_file import load_tensors, save_tensors
from handkb.imaging.album import Album
from handkb.imaging.crop import Image
from handkb.runtime.downloads import home
from handkb.support.errors import InputError
from handkb.support.progress import progress
from handkb.support.threads import cores, one_blas_thread
from handkb.train.data.labels import LabelledHand, Labels

VERSION = 2
"""Part of a cache's name. Raise it when examples change."""
CHUNK, MAX_PX = 200, 448
Example = dict[str, np.ndarray]


class Drawn(NamedTuple):
    image: Image
    """At most `MAX_PX` a side."""
    hands: list[LabelledHand]


class LabelledPhotos:
    """The photos whose hands have all their keypoints. A source is drawn by the square root of its size."""

    def __init__(self, sources: Sequence[Labels]) -> None:
        self._albums = [Album(labels.album) for labels in sources]
        self._masks = [Album(each.masks) if each.is_rendered and each.masks else None for each in sources]
        self._rows = [[row for row in labels.photos.items() if _is_whole(row[1])] for labels in sources]
        if not any(self._rows):
            raise InputError("the detector learns from hands with all 21 keypoints, and the labels have none")
        self._odds = np.sqrt(list(map(len, self._rows)))
        self.identity = [[(name, hands[0].keypoints_px.tobytes()) for name, hands in rows] for rows in self._rows]

    def __call__(self, random: np.random.Generator) -> Drawn:
        source, name, hands = self._drawn(random)
        image, scale = shrunk(self._albums[source].read(name).pixels)
        return Drawn(image, [LabelledHand(hand.side, scale * hand.keypoints_px, hidden=hand.hidden) for hand in hands])

    def outline(self, random: np.random.Generator) -> np.ndarray | None:
        """The mask of the photo that a generator in this state draws, if it is a rendered one of a single hand."""
        source, _, (hand, *others) = self._drawn(random)
        if (masks := self._masks[source]) is None or others or not hand.mask or hand.hidden:
            return None
        return np.asarray(masks.read(hand.mask).pixels[..., 0])

    def _drawn(self, random: np.random.Generator) -> tuple[int, str, list[LabelledHand]]:
        source = random.choice(len(self._rows), p=self._odds / self._odds.sum())
        return source, *self._rows[source][random.integers(len(self._rows[source]))]


def _is_whole(hands: Sequence[LabelledHand]) -> bool:
    return bool(hands and np.isfinite([hand.keypoints_px for hand in hands]).all())


def shrunk(image: Image) -> tuple[Image, float]:
    scale = min(MAX_PX / max(image.shape), 1)
    return cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), scale


def cache_folder(title: str, identity: object) -> Path:
    return home() / "features" / hashlib.sha256(repr((VERSION, title, identity)).encode()).hexdigest()[:16]


@one_blas_thread()
def collected(
    title: str, identity: object, count: int, read: Callable[[int, np.random.Generator], Iterable[Example]]
) -> Tensors:
    """The examples that `read` gives for each number below `count`, stacked.

    They are kept in chunks, in a folder of the cache that the `repr` of `identity` names, so a killed run resumes.
    """
    folder = cache_folder(title, identity)

    def chunk(start: int) -> Tensors:
        numbers = range(start, min(start + CHUNK, count))
        if not (path := folder / f"{start}-{len(numbers)}.safetensors").exists():
            random = np.random.default_rng(start)
            rows = [example for number in numbers for example in read(number, random)]
            names = rows[0] if rows else ()
            save_tensors(path, {name: torch.from_numpy(np.stack([row[name] for row in rows])) for name in names})
        advance(len(numbers))
        return load_tensors(path)[0]

    pool = ThreadPoolExecutor(cores())
    try:
        with progress(title, count) as advance:
            chunks = [each for each in pool.map(chunk, range(0, count, CHUNK)) if each]
    finally:
        pool.shutdown(cancel_futures=True)
    if not chunks:
        raise InputError(f"{title.lower()}: no hand could be read in them")
    return {name: torch.cat([each[name] for each in chunks]) for name in chunks[0]}
