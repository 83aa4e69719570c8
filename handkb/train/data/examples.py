"""Training examples: hands in photos, each with 2D keypoints and a side, and perhaps with 3D joints."""

import hashlib
import math
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Float, Int

from handkb.imaging.album import Album
from handkb.imaging.crop import Image
from handkb.support.errors import InputError
from handkb.train.data.labels import LabelledHand, Labels, Source, read_labels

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
    joints_px: Float[np.ndarray, "n 21 3"] | None = None
    """See `without_perspective`. NaN for the examples that have no 3D label."""
    sources: Sequence[Source] = ()
    """One for each album; or none, if no album names a convention or a trust."""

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
        arrays = {name: values for name, values in vars(self).items() if isinstance(values, np.ndarray)}
        return replace(self, **{name: values[indices] for name, values in arrays.items()})

    def joined(self, other: "Examples") -> "Examples":
        """The 2D keypoints of both."""
        parts = self, replace(other, album=other.album + len(self.albums), group=other.group + self.group.max() + 1)
        fields = ("album", "names", "keypoints_px", "left", "group")
        album, names, keypoints_px, left, group = (np.concatenate([getattr(p, name) for p in parts]) for name in fields)
        sources = [source for part in parts for source in part.sources or [Source()] * len(part.albums)]
        return Examples([*self.albums, *other.albums], album, names, keypoints_px, left, group, sources=sources)

    def weighted(self, weights: Sequence[float]) -> "Examples":
        """Each album's examples, as many times as its weight says. With 1.5, every second one is there twice."""
        if len(weights) != len(self.albums) or not all(0 <= weight < math.inf for weight in weights):
            expected = f"one number, 0 or more, for each of the {len(self.albums)} sources of labels"
            raise InputError(f"the weights are {', '.join(map(str, weights))}; expected {expected}")
        counts = np.diff(np.take(weights, self.album).cumsum().round().astype(int), prepend=0)
        if not counts.any():
            raise InputError(f"the weights {', '.join(map(str, weights))} leave no hand to train on")
        return self.take(np.arange(len(self)).repeat(counts))

    def digest(self) -> str:
        """Identifies the examples, wherever their albums lie."""
        content = "\n".join(self.names).encode() + self.keypoints_px.tobytes() + self.left.tobytes()
        content += b"" if self.depths_px is None else self.depths_px.tobytes()
        content += b"" if self.joints_px is None else self.joints_px.tobytes()
        if self.sources:
            content += self.album.tobytes() + str([source.convention for source in self.sources]).encode()
        return hashlib.sha256(content).hexdigest()[:16]


def from_label_files(paths: Sequence[Path], read: Callable[[Path], Labels] = read_labels) -> Examples:
    """Hands with fewer than `MIN_KEYPOINTS` points are left out. A file that is named twice counts twice."""
    albums, sources, rows, depths, joints = [], [], [], [], []
    for number, path in enumerate(paths):
        labels = read(path)
        if not labels.album.exists():
            raise InputError(f"{path}: its photos should be at {labels.album}, which does not exist")
        albums.append(Album(labels.album))
        sources.append(labels.source)
        present = set(albums[-1].names())
        for name, hands in labels.photos.items():
            if hands and name not in present:
                raise InputError(f"{path}: labels {name}, which is not in {labels.album}")
            group = zlib.crc32(f"{labels.album.name}/{name}".encode())
            for hand in hands:
                if np.isfinite(hand.keypoints_px).all(-1).sum() >= MIN_KEYPOINTS:
                    rows.append((number, name, hand.keypoints_px.astype(np.float32), hand.side == "left", group))
                    depths.append(np.full(21, np.nan) if hand.depths_px is None else hand.depths_px)
                    joints.append(without_perspective(hand))
    if not rows:
        raise InputError(f"{', '.join(map(str, paths)) or 'no label file was given'}: no labelled hand to train on")
    album, names, keypoints_px, left, groups = map(np.array, zip(*rows, strict=True))
    depths_px, joints_px = (None if np.isnan(part).all() else np.array(part, np.float32) for part in (depths, joints))
    named = sources if any(source != Source() for source in sources) else ()
    return Examples(albums, album, names, keypoints_px, left, groups, depths_px, joints_px, named)


def without_perspective(hand: LabelledHand) -> Float[np.ndarray, "21 3"]:
    """The 3D joints as the network's weak-perspective camera sees them: pixels of the photo, and depths at that scale.

    That camera has turned to look straight at the hand. `placement.wrist_transform` turns an answer back.
    """
    if hand.joints_m is None:
        return np.full((21, 3), np.nan)
    known = np.isfinite(hand.keypoints_px).all(-1)
    centre_px, joints_m = hand.keypoints_px[known].mean(0), hand.joints_m - hand.joints_m[known].mean(0)
    if hand.camera is not None:
        joints_m = joints_m @ hand.camera.facing(centre_px)
    pixels_per_metre = np.linalg.norm(hand.keypoints_px[known] - centre_px) / np.linalg.norm(joints_m[known, :2])
    return np.asarray(pixels_per_metre * joints_m + [*centre_px, 0])
