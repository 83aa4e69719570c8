"""Training examples: hands in photos, each with 2D keypoints and a side. None has 3D truth."""

import hashlib
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Float, Int

from handkb.core.errors import InputError
from handkb.data.labels import Labels, read_labels
from handkb.imaging.album import Album
from handkb.imaging.crop import Image

MIN_KEYPOINTS = 6


@dataclass(frozen=True)
class Examples:
    albums: Sequence[Album]
    album: Int[np.ndarray, " n"]
    names: np.ndarray
    keypoints_px: Float[np.ndarray, "n 21 2"]
    """NaN where a point is missing."""
    left: Bool[np.ndarray, " n"]
    group: Int[np.ndarray, " n"]
    """Examples of one photo or one pose share a number, and are never split."""
    depths_px: Float[np.ndarray, "n 21"] | None = None
    """The labeller's guesses, if any example has them. NaN for those that do not."""

    def __len__(self) -> int:
        return len(self.names)

    def image(self, index: int) -> Image:
        return self.albums[self.album[index]].read(str(self.names[index])).pixels

    def split(self, share: float, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """Indices of a random `share` of the groups, and of the rest."""
        groups = np.random.default_rng(seed).permutation(np.unique(self.group))
        chosen = np.isin(self.group, groups[: round(share * len(groups))])
        return np.flatnonzero(chosen), np.flatnonzero(~chosen)

    def take(self, indices: np.ndarray) -> "Examples":
        arrays = (self.album, self.names, self.keypoints_px, self.left, self.group, self.depths_px)
        return Examples(self.albums, *(array[indices] for array in arrays if array is not None))

    def digest(self) -> str:
        """Identifies the examples, wherever their albums lie."""
        content = "\n".join(self.names).encode() + self.keypoints_px.tobytes() + self.left.tobytes()
        content += b"" if self.depths_px is None else self.depths_px.tobytes()
        return hashlib.sha256(content).hexdigest()[:16]


def from_label_files(paths: Sequence[Path], read: Callable[[Path], Labels] = read_labels) -> Examples:
    """Hands with fewer than `MIN_KEYPOINTS` points are left out. A file that is named twice counts twice."""
    albums, rows, depths = [], [], []
    for number, path in enumerate(paths):
        labels = read(path)
        if not labels.album.exists():
            raise InputError(f"{path}: its photos should be at {labels.album}, which does not exist")
        albums.append(Album(labels.album))
        present = set(albums[-1].names())
        for name, hands in labels.photos.items():
            if hands and name not in present:
                raise InputError(f"{path}: labels {name}, which is not in {labels.album}")
            group = zlib.crc32(f"{labels.album.name}/{name}".encode())
            for hand in hands:
                if np.isfinite(hand.keypoints_px).all(-1).sum() >= MIN_KEYPOINTS:
                    rows.append((number, name, hand.keypoints_px.astype(np.float32), hand.side == "left", group))
                    depths.append(np.full(21, np.nan) if hand.depths_px is None else hand.depths_px)
    if not rows:
        raise InputError(f"{', '.join(map(str, paths)) or 'no label file was given'}: no labelled hand to train on")
    album, names, keypoints_px, left, groups = map(np.array, zip(*rows, strict=True))
    depths_px = None if np.isnan(depths).all() else np.array(depths, np.float32)
    return Examples(albums, album, names, keypoints_px, left, groups, depths_px)
