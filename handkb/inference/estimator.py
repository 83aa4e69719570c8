"""The whole pipeline: photo, hand finder, crop, ensemble, camera, `Hand`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import ArrayLike

from handkb.core.devices import choose_device, is_cpu
from handkb.core.errors import InputError
from handkb.core.threads import one_blas_thread
from handkb.hand.camera import Camera
from handkb.hand.posing import PosedHand, pose_hand
from handkb.hand.skeleton import SIDES, Side
from handkb.imaging.crop import Crop
from handkb.imaging.exposure import brightened
from handkb.imaging.photo import Photo, PhotoLike, read_photo
from handkb.inference.assembly import Assembler, Target
from handkb.inference.consensus import consensus
from handkb.inference.finder import HandFinder
from handkb.inference.from_keypoints import hand_from_keypoints
from handkb.inference.placement import check_length, photo_camera, with_length
from handkb.inference.result import Hand
from handkb.inference.sides import CLEAR_ODDS
from handkb.inference.sighting import Sighting
from handkb.network.manifest import read_manifest
from handkb.network.runtime import Answer, OnnxRuntime, Runtime

if TYPE_CHECKING:
    from handkb.hand.model import HandModel

WHOLE_FRAME_PER_HAND = 2.0
"""A model of whole photos gets a crop this much wider than the hand, which is about how FreiHAND frames one."""


class HandEstimator:
    """`checkpoint` is "default", "resnet50" or a folder. `mano` is for one that was trained with a MANO file.

    On a CPU, ONNX Runtime runs what it can. With `runtime="torch"`, and on a GPU, torch runs everything.
    `refine` overrides whether the checkpoint's answers are moved onto the keypoints and out of themselves.
    """

    def __init__(
        self,
        checkpoint: str | os.PathLike[str] = "default",
        device: str = "auto",
        *,
        mano: str | os.PathLike[str] | None = None,
        runtime: Literal["auto", "torch"] = "auto",
        refine: bool | None = None,
    ) -> None:
        if runtime not in ("auto", "torch"):
            raise InputError(f"runtime is {runtime!r}; expected 'auto' or 'torch'")
        self._manifest = manifest = read_manifest(checkpoint, None if mano is None else Path(mano))
        self.architecture, self.calibration = manifest.architecture, manifest.calibration
        self.training, self.hand_model, self.weights_sha256 = manifest.training, manifest.hand, manifest.weights_sha256
        self.refine = self.architecture.refine if refine is None else refine
        self.device = "cpu" if is_cpu(device) else str(choose_device(device))
        self._onnx = (self.device, runtime) == ("cpu", "auto")
        self.runtime: Runtime
        if self._onnx and (self.architecture.encoder, self.hand_model) == ("landmark", "open"):
            self.runtime = OnnxRuntime(manifest, self.finder.landmarks)
        else:
            from handkb.network.torch_runtime import TorchRuntime

            self.runtime = TorchRuntime(manifest, choose_device(self.device))

    @cached_property
    def model(self) -> "HandModel":
        """The hand model, in torch on the CPU."""
        from handkb.hand.catalogue import load_hand

        return load_hand(self._manifest.mano)

    def predict(
        self,
        image: PhotoLike,
        *,
        cropped: bool = False,
        side: Side | None = None,
        box: Sequence[float] | None = None,
        camera: Camera | None = None,
        hand_length_m: float | None = None,
    ) -> list[Hand]:
        """The hands of a photo, best first.

        With `cropped`, the photo is one hand. With `box` (left, top, right, bottom, in pixels), the box holds one.
        Either gives exactly one answer. `side` says which side every hand is. `camera` replaces EXIF and the guess.
        `hand_length_m`, from the wrist to the tip of the straight middle finger, fixes size and distance.
        """
        return self.predict_batch(
            [image], cropped=cropped, side=side, box=box, camera=camera, hand_length_m=hand_length_m
        )[0]

    @one_blas_thread()
    def predict_batch(
        self,
        images: Sequence[PhotoLike],
        *,
        cropped: bool = False,
        side: Side | None = None,
        box: Sequence[float] | None = None,
        camera: Camera | None = None,
        hand_length_m: float | None = None,
    ) -> list[list[Hand]]:
        """`predict` of each photo. The hands of all of them pass through the checkpoint together."""
        if isinstance(images, str | os.PathLike):
            raise InputError(f"{images}: predict_batch takes a list of photos; use predict for one")
        check_length(hand_length_m)
        photos = [brightened(read_photo(image)) for image in images]
        located = [self.locate(photo, cropped, side, box) for photo in photos]
        pairs = [(photo, target) for photo, targets in zip(photos, located, strict=True) for target in targets]
        answers = iter(self.runtime.answer(self._rows(pairs)) if pairs else ())
        found = [
            self.assemble(photo, targets, [next(answers) for _ in targets], camera) if targets else []
            for photo, targets in zip(photos, located, strict=True)
        ]
        return [[with_length(hand, hand_length_m) for hand in hands] for hands in found]

    @one_blas_thread()
    def from_keypoints(
        self,
        keypoints_px: ArrayLike,
        side: Side | None = None,
        *,
        camera: Camera | None = None,
        size_px: tuple[int, int] | None = None,
        hand_length_m: float | None = None,
    ) -> Hand:
        """The hand that best explains 21 points, of which some may be NaN. Without a camera, give the photo's size."""
        hand = hand_from_keypoints(self.runtime, keypoints_px, check_side(side), camera, size_px)
        return with_length(hand, check_length(hand_length_m))

    @one_blas_thread()
    def locate(
        self, photo: Photo, cropped: bool = False, side: Side | None = None, box: Sequence[float] | None = None
    ) -> list[Target]:
        """The first step of `predict`: the crop that the network should see of each hand."""
        image = photo.pixels
        check_side(side)
        if box is None and not cropped:
            return [self.target(sighting, side) for sighting in self.finder.find_all(image, side)]
        region = Crop.whole(image) if box is None else Crop.of_box(box, image)
        if self.architecture.framing == "whole" and box is None:
            side = side or self.finder.find_one(image, region).side()
            return [Target(replace(region, mirrored=side == "left"), side, 1.0)]
        return [self.target(self.finder.find_one(image, region, side), side)]

    def encode(self, photo: Photo, targets: Sequence[Target]) -> np.ndarray:
        """The second step: a row for each target. Under torch, checkpoints of one feature cache can share them."""
        return self._rows([(photo, target) for target in targets])

    @one_blas_thread()
    def reconstruct(
        self, photo: Photo, targets: Sequence[Target], encoded: np.ndarray, camera: Camera | None = None
    ) -> list[Hand]:
        """The last step: the ensemble's answers, placed before one camera."""
        return self.assemble(photo, targets, self.runtime.answer(encoded), camera)

    def rebuild(
        self, pose: np.ndarray, shape: np.ndarray, T_camera_wrist: np.ndarray, side: Side, scale: float = 1.0
    ) -> PosedHand:
        """Joints, vertices and faces from the parameters of a `Hand`, or of a saved result."""
        return pose_hand(self.model, pose, shape, np.asarray(T_camera_wrist) * [scale, scale, scale, 1], side)

    @cached_property
    def finder(self) -> HandFinder:
        return HandFinder(None if self._onnx else self.device)

    def target(self, sighting: Sighting, known: Side | None) -> Target:
        """The crop of a hand that the finder has read, as the side that is known, or else as the likelier one."""
        side = sighting.side(known)
        doubt = known is None and abs(sighting.right_odds) < CLEAR_ODDS
        return self.frame(sighting.read_as(side) or sighting, side)._replace(
            score=sighting.presence, side_in_doubt=doubt
        )

    def frame(self, sighting: Sighting, side: Side) -> Target:
        """The crop that this checkpoint expects. The sighting has been read as that side."""
        if (self.architecture.encoder, self.architecture.zoom) == ("landmark", 1):
            encoded = None
            if isinstance(self.runtime, OnnxRuntime) and sighting.reading:  # The finder has run its encoder.
                encoded = sighting.reading.encoding(self.architecture.tuned_stages)
            return Target(sighting.view, side, sighting.presence, encoded, sighting)
        if self.architecture.framing == "upright":
            crop = sighting.crop(side).moved(zoom=self.architecture.zoom)
            return Target(crop, side, sighting.presence, None, sighting)
        low, high = sighting.keypoints_px.min(0), sighting.keypoints_px.max(0)
        (x, y), size_px = (low + high) / 2, WHOLE_FRAME_PER_HAND * max(*(high - low), 2)
        return Target(Crop((x, y), size_px, mirrored=side == "left"), side, sighting.presence, None, sighting)

    def _rows(self, pairs: Sequence[tuple[Photo, Target]]) -> np.ndarray:
        crops = [target.crop.cut(photo.pixels) for photo, target in pairs if target.encoded is None]
        fresh = iter(self.runtime.encode(crops) if crops else ())
        return np.stack([next(fresh) if target.encoded is None else target.encoded for _, target in pairs])

    def assemble(
        self, photo: Photo, targets: Sequence[Target], answers: Sequence[Answer], camera: Camera | None
    ) -> list[Hand]:
        """`reconstruct`, for answers that the runtime has already given."""
        readings = [consensus(answer, self.runtime.rig) for answer in answers]
        scales = (reading.scale * target.crop.size_px / 2 for target, reading in zip(targets, readings, strict=True))
        camera = camera or photo_camera(photo, max(scales))
        assembler = Assembler(self.runtime, self.calibration, self.refine, camera, photo.pixels.shape[1::-1])
        return list(map(assembler.hand, targets, answers, readings))


def check_side(side: Side | None) -> Side | None:
    if side is not None and side not in SIDES:
        raise InputError(f"side is {side!r}; expected 'left', 'right' or None")
    return side
