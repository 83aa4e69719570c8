"""`HandEstimator`: read, detect, crop, encode, regress, place, and a `Hand` comes out. See `predict_batch`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np
import PIL.Image
from numpy.typing import ArrayLike

from handkb.compat import old_attributes
from handkb.detect.detection import CLEAR_ODDS, Detection
from handkb.detect.detector import HandDetector
from handkb.estimate.assembly import Estimate, HandCrop, assemble, hidden_joints, refined
from handkb.estimate.from_joints import hand_from_joints
from handkb.estimate.from_keypoints import estimate_from_keypoints
from handkb.estimate.from_views import estimate_from_views, prepare_views, view_names
from handkb.estimate.fusion import shipped_model
from handkb.estimate.hand import Hand
from handkb.estimate.placement import check_length, photo_camera
from handkb.hand.camera import Camera, CameraLike, as_camera
from handkb.hand.conventions import Convention, check_convention
from handkb.hand.rig import HandMesh
from handkb.hand.skeleton import SIDES, Side
from handkb.imaging.crop import Crop
from handkb.imaging.photo import Photo, PhotoLike, read_photo
from handkb.runtime.ensemble import EnsembleOutput, Runtime
from handkb.runtime.manifest import read_manifest
from handkb.runtime.onnx_ensemble import OnnxRuntime
from handkb.support.devices import choose_device, is_cpu
from handkb.support.errors import InputError, needs_full_install
from handkb.support.threads import one_blas_thread

if TYPE_CHECKING:
    from handkb.networks.hand_model import HandModel

WHOLE_FRAME_PER_HAND = 2.0
"""A model of whole photos gets a crop this much wider than the hand, which is about how FreiHAND frames one."""


@old_attributes(finder="detector", target="crop")
class HandEstimator:
    """`checkpoint` is "default", "resnet50" or a folder. `mano` is for one that was trained with a MANO file.

    On a CPU, ONNX Runtime runs the checkpoint if it can. With `runtime="torch"`, and on a GPU, torch does.
    `refine` overrides whether a hand is moved onto the detected keypoints and out of self-collision.
    `thorough` searches long in a photo that shows no hand at first. It also finds small hands in large photos.
    `threads` is how many one call may use in ONNX Runtime. Callers in parallel are faster if they divide the cores.
    """

    def __init__(
        self,
        checkpoint: str | os.PathLike[str] = "default",
        device: str = "auto",
        *,
        mano: str | os.PathLike[str] | None = None,
        runtime: Literal["auto", "torch"] = "auto",
        refine: bool | None = None,
        thorough: bool = False,
        threads: int | None = None,
    ) -> None:
        if runtime not in ("auto", "torch"):
            raise InputError(f"runtime is {runtime!r}; expected 'auto' or 'torch'")
        self._threads = threads
        self._manifest = manifest = read_manifest(checkpoint, None if mano is None else Path(mano))
        self.architecture, self.calibration = manifest.architecture, manifest.calibration
        self.training, self.hand_model, self.weights_sha256 = manifest.training, manifest.hand, manifest.weights_sha256
        self.refine, self.thorough = self.architecture.refine if refine is None else refine, thorough
        self.device = "cpu" if is_cpu(device) else str(choose_device(device))
        self.runtime: Runtime
        if (self.device, runtime, self.architecture.encoder, self.hand_model) == ("cpu", "auto", "landmark", "open"):
            self.runtime = OnnxRuntime(manifest, self.detector.landmarks, threads)
        else:
            with needs_full_install(f"{checkpoint}, run by torch,"):
                from handkb.networks.torch_runtime import TorchRuntime

            self.runtime = TorchRuntime(manifest, choose_device(self.device))
        self.rig = self.runtime.rig

    def predict(
        self,
        image: PhotoLike,
        *,
        cropped: bool = False,
        side: Side | None = None,
        box: Sequence[float] | None = None,
        camera: CameraLike | None = None,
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
        camera: CameraLike | None = None,
        hand_length_m: float | None = None,
    ) -> list[list[Hand]]:
        """`predict` of each photo. The hands of all of them pass through the checkpoint together."""
        check_several(images, "predict_batch")
        check_length(hand_length_m)
        photos, lens = [read_photo(image) for image in images], as_camera(camera)
        located = [(photo, self.locate(photo, cropped, side, box)) for photo in photos]
        features = [self.encode(photo, crops) for photo, crops in located if crops]
        outputs = iter(self.runtime.regress(np.concatenate(features)) if features else ())
        placed = [self.place(photo, crops, [next(outputs) for _ in crops], lens) for photo, crops in located]
        return [[estimate.hand(hand_length_m) for estimate in estimates] for estimates in placed]

    @one_blas_thread()
    def predict_views(
        self,
        images: Sequence[PhotoLike],
        cameras: Sequence[CameraLike] | None = None,
        T_camera_world: Sequence[ArrayLike] | None = None,
        cropped: bool = False,
        side: Side | None = None,
        hand_length_m: float | None = None,
    ) -> list[Hand]:
        """The hands that two or more photos of one pose show together, in the first view's camera frame.

        `cameras` and `T_camera_world` have one entry for each view. With both, a hand gets its true size and place.
        Their translations are in metres, or in any unit if `hand_length_m` is given.
        """
        check_several(images, "predict_views")
        any_unit = check_length(hand_length_m) is not None
        fuser, lenses = prepare_views(view_names(images), self.calibration, cameras, T_camera_world, any_unit)
        return [each.hand(hand_length_m) for each in estimate_from_views(self, images, fuser, lenses, cropped, side)]

    @one_blas_thread()
    def locate(
        self, photo: Photo, cropped: bool = False, side: Side | None = None, box: Sequence[float] | None = None
    ) -> list[HandCrop]:
        """Detect the hands, and choose the crop that the checkpoint should see of each."""
        image = photo.brightened
        check_side(side)
        if box is None and not cropped:
            return [self.crop(found, side) for found in self.detector.find_all(image, side, self.thorough)]
        region = Crop.whole(image) if box is None else Crop.of_box(box, image)
        if self.architecture.framing == "whole" and box is None:
            side = side or self.detector.find_one(image, region).side()
            return [HandCrop(replace(region, mirrored=side == "left"), side, 1.0)]
        return [self.crop(self.detector.find_one(image, region, side), side)]

    def crop(self, detection: Detection, known: Side | None) -> HandCrop:
        """The crop that this checkpoint expects of a detection: as the side that is known, or else the likelier."""
        side, network, encoded = detection.side(known), self.architecture, None
        seen = detection.read_as(side) or detection
        if (network.encoder, network.zoom) == ("landmark", 1):
            crop = seen.view
            if isinstance(self.runtime, OnnxRuntime) and seen.reading:  # Detecting it has run the encoder.
                encoded = seen.reading.encoding(network.tuned_stages)
        elif network.framing == "upright":
            crop = seen.crop(side).moved(zoom=network.zoom)
        else:
            crop = replace(Crop.level(seen.keypoints_px, WHOLE_FRAME_PER_HAND), mirrored=side == "left")
        in_doubt = known is None and abs(detection.right_odds) < CLEAR_ODDS
        return HandCrop(crop, side, detection.presence, encoded, seen, in_doubt)

    def encode(self, photo: Photo, targets: Sequence[HandCrop]) -> np.ndarray:
        """The encoder's features of each crop. Under torch, checkpoints of one feature cache can share them."""
        pictures = [each.crop.cut(photo.brightened) for each in targets if each.encoded is None]
        fresh = iter(self.runtime.encode(pictures) if pictures else ())
        return np.stack([next(fresh) if each.encoded is None else each.encoded for each in targets])

    def place(
        self, photo: Photo, crops: Sequence[HandCrop], outputs: Sequence[EnsembleOutput], camera: Camera | None
    ) -> list[Estimate]:
        """Give the ensemble's outputs their error bars, and put them before one camera."""
        pairs, estimates = list(zip(crops, outputs, strict=True)), []
        camera = camera and camera.for_picture(photo.pixels.shape[1::-1])
        for source, output in pairs:
            camera = camera or photo_camera(photo, max(o.scale * s.crop.size_px / 2 for s, o in pairs))
            seen_px = source.detection.keypoints_px if source.detection else np.full((21, 2), np.nan)
            hidden = hidden_joints(source, output, photo.pixels.shape[1::-1])
            estimate = assemble(source, output, seen_px, hidden, camera, self.rig, self.calibration)
            estimates.append(refined(estimate) if self.refine else estimate)
        return estimates

    @one_blas_thread()
    def reconstruct(
        self, photo: Photo, targets: Sequence[HandCrop], encoded: np.ndarray, camera: CameraLike | None = None
    ) -> list[Hand]:
        """The rest of `predict`, after `locate` and `encode`."""
        return [each.hand() for each in self.place(photo, targets, self.runtime.regress(encoded), as_camera(camera))]

    @one_blas_thread()
    def from_keypoints(
        self,
        keypoints_px: ArrayLike,
        side: Side | None = None,
        *,
        camera: CameraLike | None = None,
        size_px: tuple[int, int] | None = None,
        hand_length_m: float | None = None,
    ) -> Hand:
        """The hand that best explains 21 points, of which some may be NaN. Without a camera, give the photo's size."""
        estimate = estimate_from_keypoints(self.rig, keypoints_px, check_side(side), as_camera(camera), size_px)
        return estimate.hand(check_length(hand_length_m))

    @one_blas_thread()
    def from_joints(self, joints_m: ArrayLike, side: Side, convention: Convention = "mano") -> Hand:
        """The hand that best explains 21 3D points in metres, in their own frame, which may be any right-handed one.

        `convention` says where their source puts the joints. The error bars take the points to be true.
        """
        if check_side(side) is None:
            raise InputError("from_joints needs the side: 'left' or 'right'")
        return hand_from_joints(self.rig, joints_m, side, check_convention(convention), shipped_model().usual_misfit)

    def rebuild(
        self, pose: np.ndarray, shape: np.ndarray, T_camera_wrist: np.ndarray, side: Side, scale: float = 1.0
    ) -> HandMesh:
        """Joints, vertices and faces from the parameters of a `Hand`, or of a saved result."""
        return self.rig.posed(pose, shape, np.asarray(T_camera_wrist) * [scale, scale, scale, 1], side)

    @cached_property
    def detector(self) -> HandDetector:
        return HandDetector(self._threads)

    @cached_property
    def model(self) -> "HandModel":
        """The hand model, in torch on the CPU. `rig` is the same in NumPy."""
        with needs_full_install("HandEstimator.model"):
            from handkb.networks.open_hand import load_hand

        return load_hand(self._manifest.mano)


def check_side(side: Side | None) -> Side | None:
    if side is not None and side not in SIDES:
        raise InputError(f"side is {side!r}; expected 'left', 'right' or None")
    return side


def check_several(images: object, method: str) -> None:
    """One photo's array would pass for a list of its rows, and a path for a list of its letters."""
    if isinstance(images, str | os.PathLike):
        raise InputError(f"{images}: {method} takes a list of photos; use predict for one")
    if isinstance(images, Photo | PIL.Image.Image) or (isinstance(images, np.ndarray) and images.ndim < 4):
        raise InputError(f"{method} takes a list of photos, and was given one photo; use predict for one")
