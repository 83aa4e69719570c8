"""`HandEstimator`. A photo's way is `locate`, `posteriors` and `finish`; frames and views take the same one."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np
import PIL.Image
from numpy.typing import ArrayLike

from handkb.detect.detection import Detection, choose_side, log_odds
from handkb.detect.detector import HandDetector
from handkb.estimate.finish import check_length, finish
from handkb.estimate.from_points import posterior_from_joints, posterior_from_keypoints
from handkb.estimate.hand import Hand
from handkb.estimate.posterior import Posterior, photo_camera, posterior_of
from handkb.estimate.solve import settled
from handkb.estimate.views import Fuser, view_names
from handkb.hand.camera import Camera, CameraLike, as_camera
from handkb.hand.conventions import Convention, check_convention
from handkb.hand.rig import HandMesh
from handkb.hand.skeleton import SIDES, Side
from handkb.imaging.crop import Crop, flipped_box
from handkb.imaging.photo import Photo, PhotoLike, read_photo
from handkb.runtime.graphs import Arrays, OnnxRuntime, encoding
from handkb.runtime.manifest import read_manifest
from handkb.support.devices import choose_device, is_cpu
from handkb.support.errors import InputError, needs_full_install
from handkb.support.terms import all_permissive
from handkb.support.threads import one_blas_thread

if TYPE_CHECKING:
    from handkb.networks.hand_model import HandModel
    from handkb.networks.runtime import TorchRuntime

WHOLE_FRAME_PER_HAND = 2.0
"""A model of whole photos gets a crop this much wider than the hand, which is about how FreiHAND frames one."""


class HandEstimator:
    """Finds the hands in photos, and gives each a mesh and error bars. Threads may share one.

    Args:
        checkpoint: "default", "permissive", "resnet50", or the folder of a checkpoint or of a run.
        device: "auto", "cpu" or "cuda". "auto" takes CUDA where there is one.
        mano: The MANO file, for a checkpoint that was trained with one that has since moved.
        runtime: On a CPU, "auto" takes ONNX Runtime if it can run the checkpoint. Otherwise torch runs it.
        refine: Whether to close pinches and push digits out of each other. By default the checkpoint decides.
        thorough: Search each photo at every size, which finds small hands in large photos.
        threads: How many one call may use in ONNX Runtime. Callers in parallel are faster if they divide the cores.

    Examples:
        >>> from handkb import HandEstimator
        >>> estimator = HandEstimator()
        >>> [hand.side for hand in estimator.predict("photo.jpg")]
        ['right']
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
        self.manifest = manifest = read_manifest(checkpoint, None if mano is None else Path(mano))
        self.architecture, self.calibration = manifest.architecture, manifest.calibration
        self.training, self.hand_model, self.weights_sha256 = manifest.training, manifest.hand, manifest.weights.sha256
        self.refine, self.thorough = self.architecture.refine if refine is None else refine, thorough
        self.device = "cpu" if is_cpu(device) else str(choose_device(device))
        if not (in_onnx := (self.device, runtime) == ("cpu", "auto") and OnnxRuntime.runs(manifest)):
            with needs_full_install(f"{checkpoint}, run by torch,"):  # First, since slim lacks its other files too.
                from handkb.networks.runtime import TorchRuntime
        self.detector = HandDetector(manifest.detector, threads)
        self.runtime: "OnnxRuntime | TorchRuntime"
        if in_onnx:
            self.runtime = OnnxRuntime(manifest, self.detector.landmarks, threads)
        else:
            self.runtime = TorchRuntime(manifest, choose_device(self.device))
        self.rig = self.runtime.rig
        self.rig.permissive = all_permissive(manifest.all_terms)

    def predict(
        self,
        image: PhotoLike,
        *,
        cropped: bool = False,
        side: Side | None = None,
        box: Sequence[float] | None = None,
        camera: CameraLike | None = None,
        hand_length_m: float | None = None,
        bgr: bool = False,
        mirrored: bool = False,
    ) -> list[Hand]:
        """Find the hands in one photo.

        Args:
            image: A path, a PIL image or an RGB array.
            cropped: The photo is one hand. There is then exactly one answer.
            side: "left" or "right", for every hand. A hand that is taken for the other side is reversed in depth.
            box: Left, top, right and bottom of one hand, in pixels of the photo as given. There is then one answer.
            camera: A `Camera`, its fx, fy, cx and cy, or a 3 x 3 matrix. By default it is from EXIF, or a guess.
            hand_length_m: From the wrist to the tip of the straight middle finger. It fixes size and distance.
            bgr: An array is in OpenCV's order.
            mirrored: The photo is a mirror image, as a selfie often is. It is flipped back, so each hand gets its true
                side. `camera` and the results, but for `landmarks`, are of the picture flipped back.

        Returns:
            Up to 32 hands, best first.
        """
        return self.predict_batch(
            [image],
            cropped=cropped,
            side=side,
            box=box,
            camera=camera,
            hand_length_m=hand_length_m,
            bgr=bgr,
            mirrored=mirrored,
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
        bgr: bool = False,
        mirrored: bool = False,
    ) -> list[list[Hand]]:
        """Find the hands in several photos. Each option is that of `predict`, and holds for all of them.

        Args:
            images: The photos. The hands of all of them pass through the checkpoint together.
            cropped: Each photo is one hand.
            side: That of every hand.
            box: Where one hand is in each photo.
            camera: That of every photo.
            hand_length_m: That of every hand.
            bgr: Arrays are in OpenCV's order.
            mirrored: The photos are mirror images.

        Returns:
            For each photo, its hands.
        """
        check_several(images, "predict_batch")
        check_length(hand_length_m)
        photos, lens = [read_photo(image, bgr) for image in images], as_camera(camera)
        boxes = [flipped_box(box, photo.pixels) if mirrored and box is not None else box for photo in photos]
        shown = zip([photo.flipped() for photo in photos] if mirrored else photos, boxes, strict=True)
        found = self.posteriors([(photo, self.locate(photo, cropped, side, box), lens) for photo, box in shown])
        return [[finish(each, self.calibration, hand_length_m, mirrored) for each in hands] for hands in found]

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
        """Fuse photos of one pose, taken from different sides, into hands with narrower error bars.

        Args:
            images: Two or more photos.
            cameras: One for each photo, as `read_rig` gives them.
            T_camera_world: For each photo, the 4 x 4 transform into its camera's frame. With `cameras`, it gives a hand
                its true size and place. Translations are in metres, or in any unit with `hand_length_m`.
            cropped: Each photo is one hand.
            side: That of every hand.
            hand_length_m: From the wrist to the tip of the straight middle finger.

        Returns:
            The hands, in the first view's camera frame. If a hand's views disagree, its `reason` says so.
        """
        check_several(images, "predict_views")
        any_unit = check_length(hand_length_m) is not None
        fuser = Fuser(view_names(images), self.calibration, cameras, T_camera_world, any_unit)
        fused = fuser.of_photos(self, [read_photo(image) for image in images], cropped, side)
        return [finish(posterior, self.calibration, hand_length_m) for posterior in fused]

    @one_blas_thread()
    def locate(
        self, photo: Photo, cropped: bool = False, side: Side | None = None, box: Sequence[float] | None = None
    ) -> list[Detection]:
        """Detect the hands in a photo, without reading their poses.

        Args:
            photo: What `read_photo` returned.
            cropped: The photo is one hand.
            side: That of every hand.
            box: Left, top, right and bottom of one hand, in pixels.

        Returns:
            For each hand its `side`, and the `crop` that the checkpoint reads.
        """
        image = photo.brightened
        check_side(side)
        if box is None and not cropped:
            return [self.framed(photo, found, side) for found in self.detector.find_all(image, side, self.thorough)]
        region = Crop.whole(image) if box is None else Crop.of_box(box, image)
        found = self.framed(photo, self.detector.find_one(image, region, side), side)
        if self.architecture.framing == "whole" and box is None:
            return [replace(found, crop=replace(region, mirrored=found.crop.mirrored))]
        return [found]

    def framed(self, photo: Photo, detection: Detection, known: Side | None) -> Detection:
        """As the side that is known, or else the likelier, in the crop that this checkpoint expects."""
        (side, in_doubt), network = choose_side(detection.right_odds, known), self.architecture
        seen = detection.read_as(side) or self.detector.look(photo.brightened, detection.crop.flipped())
        if (network.encoder, network.zoom) == ("landmark", 1):
            crop = seen.crop
        elif network.framing == "upright":
            crop = seen.upright(side).moved(zoom=network.zoom)
        else:
            crop = replace(Crop.level(seen.keypoints_px, WHOLE_FRAME_PER_HAND), mirrored=side == "left")
        both = {"mirror": detection.mirror if seen is detection else detection, "second_odds": detection.second_odds}
        return replace(seen, crop=crop, presence=detection.presence, side_in_doubt=in_doubt, **both)  # type: ignore[arg-type]

    def regress(self, hands: Sequence[tuple[Photo, Detection]]) -> list[Arrays]:
        """The network's outputs for each located hand. Detecting one has already run the landmark encoder."""
        if not hands:
            return []
        if isinstance(self.runtime, OnnxRuntime) and self.architecture.zoom == 1:
            encoded = np.stack([encoding(found.outputs, self.architecture.tuned_stages) for _, found in hands])
        else:
            encoded = self.runtime.encode([found.crop.cut(photo.brightened) for photo, found in hands])
        seen, odds = (np.array(part, np.float32) for part in zip(*(cues_of(found) for _, found in hands), strict=True))
        return self.runtime.regress(encoded, seen, odds)

    @one_blas_thread()
    def posteriors(
        self,
        photos: Sequence[tuple[Photo, Sequence[Detection], Camera | None]],
        shape_of: Callable[[Detection, np.ndarray], np.ndarray] | None = None,
    ) -> list[list[Posterior]]:
        """For each photo, with its located hands and its camera if that is known: their posteriors.

        `shape_of` may put another shape in place of the one that a hand was read with, as a tracker does.
        """
        outputs, results = iter(self.regress([(photo, found) for photo, hands, _ in photos for found in hands])), []
        for photo, hands, given in photos:
            pairs, posteriors = [(found, next(outputs)) for found in hands], []
            largest = max((out["member_scales"].mean() * found.crop.size_px / 2 for found, out in pairs), default=0)
            camera = photo_camera(photo, given, largest)
            for found, output in pairs:
                if shape_of or self.refine:
                    shape = shape_of(found, output["shape"]) if shape_of else output["shape"]
                    output |= self.rig.within_limits(output["pose"], shape)._asdict()
                posterior = posterior_of(output, found, photo, camera, self.rig, self.calibration)
                posteriors.append(settled(posterior) if self.refine else posterior)
            results.append(posteriors)
        return results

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
        """Fit a hand to 21 points in a picture, from any source. It needs no photo.

        The fit has eight starts and a prior of everyday gestures. Its covariance is Laplace's at the best fit, and the
        other good fits stand in for the members. It is less accurate than `predict`, and seldom "reliable".

        Args:
            keypoints_px: 21 x 2 pixels, with NaN for a missing point.
            side: Give it if you can, since keypoints say little of it.
            camera: That of the picture.
            size_px: The picture's width and height, which are needed if there is no `camera`.
            hand_length_m: From the wrist to the tip of the straight middle finger.

        Returns:
            The hand. If no hand explains the points, it is "unlike the training data", and its `reason` gives the
                misfit and the order that they seem to be in.

        Examples:
            >>> (hand,) = estimator.predict("photo.jpg")
            >>> estimator.from_keypoints(hand.keypoints_px, "right", camera=hand.camera).joints_m.shape
            (21, 3)
        """
        given = keypoints_px, check_side(side), as_camera(camera), size_px
        posterior = posterior_from_keypoints(self.rig, self.calibration, *given)
        return finish(posterior, self.calibration, check_length(hand_length_m))

    @one_blas_thread()
    def from_joints(self, joints_m: ArrayLike, side: Side, convention: Convention = "mano") -> Hand:
        """Fit a hand to 21 points in space.

        Args:
            joints_m: 21 x 3 metres, in any right-handed frame.
            side: "left" or "right".
            convention: Where their source puts the joints: "mano", "mediapipe" or "open".

        Returns:
            The hand, in the points' frame. Its error bars say only how closely the mesh follows them.
        """
        if check_side(side) is None:
            raise InputError("from_joints needs the side: 'left' or 'right'")
        posterior = posterior_from_joints(self.rig, self.calibration, joints_m, side, check_convention(convention))
        return finish(posterior, self.calibration)

    def rebuild(
        self, pose: np.ndarray, shape: np.ndarray, T_camera_wrist: np.ndarray, side: Side, scale: float = 1.0
    ) -> HandMesh:
        """Make the mesh again from the parameters of a `Hand`, or of a saved result.

        Args:
            pose: 15 x 3 angles, in radians.
            shape: The 14 shape values, or the first ten.
            T_camera_wrist: The 4 x 4 transform from the wrist's frame into the camera's.
            side: "left" or "right".
            scale: The hand's size over the hand model's.

        Returns:
            The joints, vertices and faces, in the camera's frame.
        """
        return self.rig.posed(pose, shape, np.asarray(T_camera_wrist) * [scale, scale, scale, 1], side)

    @cached_property
    def model(self) -> "HandModel":
        """The hand model, in torch on the CPU. `rig` is the same in NumPy."""
        with needs_full_install("HandEstimator.model"):
            from handkb.networks.open_hand import load_hand

        return load_hand(self.manifest.mano)


def cues_of(found: Detection) -> tuple[np.ndarray, list[float]]:
    """What the error head reads of a located hand; see `ErrorHead.cues`."""
    seen = [found.crop.from_photo(found.keypoints_px), found.depths_px / (found.crop.size_px / 2), found.hidden]
    right = found.right if found.side == "right" else 1 - found.right
    return np.column_stack(seen), [found.outputs[-1][0], *map(log_odds, (found.presence, right, found.occluded))]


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
