"""Hands with 3D truth, one to a picture, from FreiHAND, ARCTIC or a folder with `truth.npz`; clean or occluded."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TypeVar

import numpy as np
import PIL.Image
from jaxtyping import Float

from handkb.detect.detector import HandDetector
from handkb.hand.camera import Camera
from handkb.hand.conventions import Convention, named_convention
from handkb.hand.skeleton import Side
from handkb.imaging.crop import Crop, Image
from handkb.imaging.photo import read_photo
from handkb.support.errors import InputError
from handkb.support.files import atomic
from handkb.support.progress import track
from handkb.train.data import arctic, freihand
from handkb.train.data.freihand import VALIDATION_SHARE
from handkb.train.data.occlusion import Occluded, Occlusion
from handkb.train.evaluation.truth import TruthSet, read_truth

T = TypeVar("T")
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
        return _spaced(list(of_truth(read_truth(path))), most)
    if root := arctic.find_root(path):
        hands = _spaced(arctic.read_arctic(root, protocol, cropped=(root / "cropped_images").is_dir()), most)
        return list(_of_arctic(hands, mano))
    if (path / "evaluation_xyz.json").exists():
        return _spaced(list(_of_freihand(freihand.evaluation_split(path))), most)
    if (path / "training_xyz.json").exists():
        return _spaced(list(_of_freihand(freihand.validation_split(path, VALIDATION_SHARE))), most)
    raise InputError(
        f"{path}: expected truth.npz, FreiHAND's evaluation_xyz.json or training_xyz.json, or ARCTIC's splits/"
    )


def of_truth(truth: TruthSet) -> Iterator[Sample]:
    for n, photo in enumerate(truth.photos):
        keypoints_px, vertices_m = (
            None if rows is None else rows[n] for rows in (truth.keypoints_px, truth.vertices_m)
        )
        name = photo.relative_to(truth.folder).with_suffix("").as_posix()
        yield Sample(
            name, partial(_pixels, photo), truth.sides[n], truth.joints_m[n], keypoints_px, vertices_m, truth.convention
        )


def _of_freihand(split: freihand.Split) -> Iterator[Sample]:
    assert split.joints_m is not None
    for n, (photo, joints_m) in enumerate(zip(split.photos, split.joints_m, strict=True)):
        keypoints_px = Camera.from_matrix(split.intrinsics[n]).project(joints_m)
        vertices_m = None if split.vertices_m is None else split.vertices_m[n]
        yield Sample(photo.stem, partial(_pixels, photo), "right", joints_m, keypoints_px, vertices_m, split.convention)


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


def _spaced(items: list[T], most: int | None) -> list[T]:
    count = min(most or len(items), len(items))
    return [items[n * len(items) // count] for n in range(count)]


@cache
def _finder() -> HandDetector:
    return HandDetector()


def write_occluded(folder: Path, samples: Sequence[Sample], occlusion: Occlusion) -> None:
    """`truth.npz` comes last, so a folder that has one is whole. It also says which joints are `hidden`."""
    names, keypoints_px, hidden = [f"{sample.name}.png" for sample in samples], [], []
    for name, sample in track(list(zip(names, samples, strict=True)), f"Writing {folder}"):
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
