"""Training examples: hands in photos, each with 2D keypoints and a side, and perhaps with 3D joints."""

import hashlib
import math
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

from handkb.hand.alignment import nearest_rotation
from handkb.hand.conventions import Convention, joint_map
from handkb.hand.rig import OpenRig
from handkb.hand.skeleton import reflection
from handkb.imaging.album import Album
from handkb.imaging.crop import Image
from handkb.support.errors import InputError
from handkb.support.terms import Terms
from handkb.train.data.labels import LabelledHand, Labels, Source, read_labels
from handkb.train.data.outlines import WHITE

MIN_KEYPOINTS = 6
PALM = [0, 5, 9, 13, 17]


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
    mask_albums: Sequence[Album] = ()
    masks: np.ndarray | None = None
    """Their names in the `mask_albums`, which go with the `albums`. It is empty for an example that has none."""
    forearms: Float[np.ndarray, "n 3"] | None = None
    """In a right hand's wrist frame. NaN where it is not known."""
    instants: Int[np.ndarray, " n"] | None = None
    frames: Int[np.ndarray, " n"] | None = None
    """Both are -1 where they are not known."""
    terms: Terms = frozenset()

    def __len__(self) -> int:
        return len(self.names)

    def image(self, index: int) -> Image:
        return self.albums[self.album[index]].read(str(self.names[index])).pixels

    def mask(self, index: int, image: Image) -> UInt8[np.ndarray, "height width"] | None:
        """That of an example's `image`, if it has one."""
        if self.masks is None or not (name := str(self.masks[index])):
            return None
        album = self.mask_albums[self.album[index]]
        if (mask := cv2.cvtColor(album.read(name).pixels, cv2.COLOR_RGB2GRAY)).shape != image.shape[:2]:
            sizes = ("{1} x {0}".format(*each.shape) for each in (mask, image))
            raise InputError("{}: is {}, but its photo is {}".format(album.path / name, *sizes))
        if mask.max() < WHITE:
            raise InputError(f"{album.path / name}: nothing in it is white; a mask is 255 on the hand, 0 around it")
        return np.asarray(mask)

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
        content += b"" if self.masks is None else "\n".join(self.masks).encode()
        content += b"".join(each.tobytes() for each in (self.forearms, self.instants, self.frames) if each is not None)
        if self.sources:
            content += self.album.tobytes() + str([source.convention for source in self.sources]).encode()
        return hashlib.sha256(content).hexdigest()[:16]


def from_label_files(paths: Sequence[Path], read: Callable[[Path], Labels] = read_labels) -> Examples:
    """Hands with fewer than `MIN_KEYPOINTS` points are left out. A file that is named twice counts twice."""
    albums, mask_albums, sources, rows, depths, joints, forearms, more = [], [], [], [], [], [], [], []
    terms: Terms = frozenset()
    for number, path in enumerate(paths):
        labels = read(path)
        if not labels.album.exists():
            raise InputError(f"{path}: its photos should be at {labels.album}, which does not exist")
        albums.append(Album(labels.album))
        sources.append(labels.source)
        terms |= labels.all_terms
        mask_albums.append(Album(labels.masks) if labels.masks else albums[-1])
        present = set(albums[-1].names())
        masks = set(mask_albums[-1].names()) if labels.masks else present
        for name, hands in labels.photos.items():
            if hands and name not in present:
                raise InputError(f"{path}: labels {name}, which is not in {labels.album}")
            group = zlib.crc32(f"{labels.album.name}/{name}".encode())
            for hand in hands:
                if hand.mask and hand.mask not in masks:
                    raise InputError(f"{path}: names the mask {hand.mask}, which is not in {mask_albums[-1].path}")
                if np.isfinite(hand.keypoints_px).all(-1).sum() >= MIN_KEYPOINTS:
                    rows.append((number, name, hand.keypoints_px.astype(np.float32), hand.side == "left", group))
                    depths.append(np.full(21, np.nan) if hand.depths_px is None else hand.depths_px)
                    joints.append(without_perspective(hand))
                    forearms.append(forearm_in_wrist_frame(hand, labels.source.convention))
                    more.append((hand.mask or "", *(-1 if n is None else n for n in (hand.instant, hand.frame))))
    if not rows:
        raise InputError(f"{', '.join(map(str, paths)) or 'no label file was given'}: no labelled hand to train on")
    album, names, keypoints_px, left, groups = map(np.array, zip(*rows, strict=True))
    depths_px, joints_px, directions = (
        None if np.isnan(part).all() else np.array(part, np.float32) for part in (depths, joints, forearms)
    )
    mask_names, instants, frames = map(np.array, zip(*more, strict=True))
    named = sources if any(source != Source() for source in sources) else ()
    return replace(
        Examples(albums, album, names, keypoints_px, left, groups, depths_px, joints_px, named, mask_albums),
        masks=mask_names if (mask_names != "").any() else None,
        forearms=directions,
        instants=instants if instants.max() >= 0 else None,
        frames=frames if frames.max() >= 0 else None,
        terms=terms,
    )


def forearm_in_wrist_frame(hand: LabelledHand, convention: Convention | None) -> Float[np.ndarray, "3"]:
    """That frame is the one that brings the open hand's palm onto the label's. NaN if the label has no forearm."""
    if hand.forearm is None or hand.joints_m is None:
        return np.full(3, np.nan)
    mirror = reflection(hand.side)
    ours, theirs = (each[PALM] - each[PALM].mean(0) for each in (_straight_m(convention), hand.joints_m @ mirror))
    return np.asarray(hand.forearm @ mirror @ nearest_rotation(theirs.T @ ours))


@cache
def _straight_m(convention: Convention | None) -> Float[np.ndarray, "21 3"]:
    return joint_map("open", convention or "open") @ OpenRig().straight.joints_m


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
