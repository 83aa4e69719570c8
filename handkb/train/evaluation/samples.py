"""Hands with 3D truth, one to a picture, from FreiHAND, ARCTIC or a folder with `truth.npz`; clean or occluded."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TypeVar

import numpy as np
import PIL.Image
from jaxtyping import Float
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist

from handkb.detect.detector import HandDetector
from handkb.hand.camera import Camera
from handkb.hand.conventions import Convention, named_convention
from handkb.hand.skeleton import Side
from handkb.imaging.album import Album
from handkb.imaging.crop import Crop, Image
from handkb.imaging.photo import read_photo
from handkb.support.errors import InputError
from handkb.support.files import atomic
from handkb.support.progress import track
from handkb.train.data import arctic, freihand
from handkb.train.data.examples import forearm_in_wrist_frame
from handkb.train.data.freihand import VALIDATION_SHARE
from handkb.train.data.labels import Labels
from handkb.train.data.occlusion import Occluded, Occlusion
from handkb.train.evaluation.conformal import FOLDS, blocks_of
from handkb.train.evaluation.truth import TruthSet, read_truth

T = TypeVar("T")
SAME_POSE_M = 1e-4
"""Two labels are of one instant if no distance between their tips and wrist differs by more."""
ARCTIC_PX, ARCTIC_FRAME = 256, 2.0
"""An ARCTIC hand is cut out at this size, in a square this much wider than itself: about as FreiHAND frames one."""


@dataclass(frozen=True)
class Sample:
    name: str
    load: Callable[[], Image]
    side: Side
    joints_m: Float[np.ndarray, "21 3"]
    keypoints_px: Float[np.ndarray, "21 2"] | None = None
    vertices_m: Float[np.ndarray, "vertices 3"] | None = None
    convention: Convention | None = None
    camera: Camera | None = None
    """With one, `joints_m` is in its frame."""
    instant: int | None = None
    """Photos with one number show one hand at one moment."""
    block: int = 0
    """Which fifth of its set it is in. Neighbours share one, and so do all photos of an instant."""
    rendered: bool = False
    forearm: Float[np.ndarray, "3"] | None = None
    """In a right hand's wrist frame."""

    @property
    def is_placed(self) -> bool:
        """Whether the label is exact in where it puts the hand, and not only in its articulation."""
        return self.camera is not None and self.keypoints_px is not None

    def camera_of(self, image: Image) -> Camera | None:
        """It states the photo's size, since the photo may be a crop."""
        return self.camera and replace(self.camera, size_px=image.shape[1::-1])

    def in_picture(self, picture: Occluded) -> "Sample":
        """The truth of an occluded copy, which may have been cut."""
        return replace(self, keypoints_px=None if self.keypoints_px is None else picture.keypoints_px, camera=None)

    @cached_property
    def landmarks_px(self) -> Float[np.ndarray, "21 2"]:
        """Where occluders are aimed: the true keypoints, or else the landmark network's in the clean picture."""
        if self.keypoints_px is not None:
            return self.keypoints_px
        image = self.load()
        return _finder().find_one(image, Crop.whole(image), self.side).keypoints_px

    def under(self, occlusion: Occlusion | None) -> Occluded:
        if occlusion is None:
            return Occluded(self.load(), self.landmarks_px, np.zeros(21, bool))
        return occlusion.apply(self.load(), self.landmarks_px, self.name)


def read_samples(
    path: Path, most: int | None = None, protocol: arctic.Protocol = "p1", mano: Path | None = None
) -> list[Sample]:
    """At most `most`, evenly spaced. With `mano`, ARCTIC's right hands get their true vertices."""
    if most is not None and most < 1:
        raise InputError(f"most must be at least 1, not {most}")
    if (named_convention(path)[0] / "truth.npz").exists():
        return spaced(list(of_truth(read_truth(path))), most)
    if root := arctic.find_root(path):
        hands = spaced(arctic.read_arctic(root, protocol, cropped=(root / "cropped_images").is_dir()), most)
        return list(_of_arctic(hands, mano))
    if (path / "evaluation_xyz.json").exists():
        return spaced(list(of_freihand(freihand.evaluation_split(path))), most)
    if (path / "training_xyz.json").exists():
        return spaced(list(of_freihand(freihand.validation_split(path, VALIDATION_SHARE))), most)
    raise InputError(
        f"{path}: expected truth.npz, FreiHAND's evaluation_xyz.json or training_xyz.json, or ARCTIC's splits/"
    )


def of_truth(truth: TruthSet) -> Iterator[Sample]:
    instants = np.arange(len(truth.photos)) if truth.instants is None else truth.instants
    for n, (photo, block) in enumerate(zip(truth.photos, _blocks(instants), strict=True)):
        keypoints_px, vertices_m, intrinsics, instant = (
            None if rows is None else rows[n]
            for rows in (truth.keypoints_px, truth.vertices_m, truth.intrinsics, truth.instants)
        )
        name, camera = (
            photo.relative_to(truth.folder).with_suffix("").as_posix(),
            None if intrinsics is None else Camera(*intrinsics),
        )
        points = truth.joints_m[n], keypoints_px, vertices_m
        yield Sample(name, partial(_pixels, photo), truth.sides[n], *points, truth.convention, camera, instant, block)


def of_labels(sources: Sequence[Labels]) -> list[list[Sample]]:
    """For each source, its photos of one hand with 3D joints. Hands of the very same articulation share an instant."""
    rows = [
        (n, name, hands[0], hands[0].joints_m)
        for n, labels in enumerate(sources)
        for name, hands in labels.photos.items()
        if len(hands) == 1 and hands[0].joints_m is not None
    ]
    samples: list[list[Sample]] = [[] for _ in sources]
    if not rows:
        return samples
    spans_m = np.array([pdist(joints_m[::4]) for *_, joints_m in rows])
    pairs = KDTree(spans_m).query_pairs(SAME_POSE_M, p=np.inf, output_type="ndarray")
    instants = connected_components(coo_array((np.ones(len(pairs)), pairs.T), (len(rows),) * 2), directed=False)[1]
    albums = [Album(labels.album) for labels in sources]
    for (n, name, hand, joints_m), instant, block in zip(rows, instants.tolist(), _blocks(instants), strict=True):
        source, load = sources[n].source, partial(_from_album, albums[n], name)
        exact_px = hand.keypoints_px if source.trust.keypoints >= 1 and np.isfinite(hand.keypoints_px).all() else None
        samples[n].append(
            Sample(
                name,
                load,
                hand.side,
                joints_m,
                exact_px,
                None,
                source.convention,
                hand.camera,
                instant,
                block,
                sources[n].is_rendered,
                None if hand.forearm is None else forearm_in_wrist_frame(hand, source.convention),
            )
        )
    return samples


def _blocks(instants: np.ndarray) -> list[int]:
    distinct, ranks = np.unique(instants, return_inverse=True)
    return list(blocks_of(len(distinct))[ranks].tolist())


def _from_album(album: Album, name: str) -> Image:
    return album.read(name).pixels


def of_freihand(split: freihand.Split) -> Iterator[Sample]:
    assert split.joints_m is not None
    for n, (photo, joints_m) in enumerate(zip(split.photos, split.joints_m, strict=True)):
        keypoints_px = (camera := Camera.from_matrix(split.intrinsics[n])).project(joints_m)
        vertices_m = None if split.vertices_m is None else split.vertices_m[n]
        truth = joints_m, keypoints_px, vertices_m, split.convention, camera
        yield Sample(photo.stem, partial(_pixels, photo), "right", *truth, block=n * FOLDS // len(split.photos))


def _of_arctic(hands: Sequence[arctic.ArcticHand], mano: Path | None) -> Iterator[Sample]:
    model = None
    if mano is not None:
        from handkb.networks.mano import Mano

        model = Mano(mano)
    for hand in hands:
        crop = Crop.level(hand.keypoints_px, ARCTIC_FRAME)
        keypoints_px = (crop.from_photo(hand.keypoints_px) + 1) * ARCTIC_PX / 2 - 0.5
        vertices_m = None
        if model is not None and hand.side == "right":
            vertices_m = hand.joints_m[0] + model.mesh_of_smplx(*np.split(hand.mano, [3, 48]))
        yield Sample(
            hand.name, partial(_pixels, hand.photo, crop), hand.side, hand.joints_m, keypoints_px, vertices_m, "mano"
        )


def _pixels(photo: Path, crop: Crop | None = None) -> Image:
    pixels = read_photo(photo).pixels
    return pixels if crop is None else crop.cut(pixels, ARCTIC_PX, replicate=False)


def spaced(items: list[T], most: int | None) -> list[T]:
    count = min(most or len(items), len(items))
    return [items[n * len(items) // count] for n in range(count)]


@cache
def _finder() -> HandDetector:
    return HandDetector()


def write_occluded(folder: Path, samples: Sequence[Sample], occlusion: Occlusion) -> None:
    """`truth.npz` comes last, so a folder that has one is whole. It also says which joints are `hidden`."""
    names, keypoints_px, hidden = [f"{sample.name}.png" for sample in samples], [], []
    for name, sample in track(list(zip(names, samples, strict=True)), f"Writing {occlusion}"):
        picture = sample.under(occlusion)
        with atomic(folder / name) as temporary:
            PIL.Image.fromarray(picture.pixels).save(temporary, compress_level=1)
        keypoints_px.append(picture.keypoints_px)
        hidden.append(picture.hidden)
    arrays: dict[str, object] = {
        "names": names,
        "side": [s.side for s in samples],
        "joints_m": [s.joints_m for s in samples],
        "hidden": hidden,
    }
    if convention := samples[0].convention:
        arrays["convention"] = convention
    if all(sample.keypoints_px is not None for sample in samples):
        arrays["keypoints_px"] = keypoints_px
    if all(sample.vertices_m is not None for sample in samples):
        arrays["vertices_m"] = [sample.vertices_m for sample in samples]
    with atomic(folder / "truth.npz") as temporary:
        np.savez(temporary, allow_pickle=False, **{name: np.array(values) for name, values in arrays.items()})
