"""The whole pipeline: photo, hand finder, crop, ensemble, camera, `Hand`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from handkb.core.devices import choose_device
from handkb.core.errors import InputError
from handkb.core.task import Tensors
from handkb.hand.camera import Camera
from handkb.hand.posing import PosedHand, pose_hand
from handkb.hand.skeleton import ANGLES, SIDES, Side
from handkb.imaging.crop import Crop
from handkb.imaging.photo import Photo, PhotoLike, read_photo
from handkb.inference.consensus import Consensus, consensus
from handkb.inference.finder import HandFinder, Sighting
from handkb.inference.placement import photo_camera, wrist_transform
from handkb.inference.result import Angle, Hand
from handkb.network.checkpoint import load_checkpoint
from handkb.network.encoders import frozen_encoder

WHOLE_FRAME_PER_HAND = 2.0
"""A model of whole photos gets a crop this much wider than the hand, which is about how FreiHAND frames one."""


class Target(NamedTuple):
    crop: Crop
    side: Side
    score: float


class HandEstimator:
    """`checkpoint` is "default", "resnet50" or a folder. `mano` is for one that was trained with a MANO file."""

    def __init__(
        self,
        checkpoint: str | os.PathLike[str] = "default",
        device: str = "auto",
        *,
        mano: str | os.PathLike[str] | None = None,
    ) -> None:
        self.device = choose_device(device)
        loaded = load_checkpoint(checkpoint, None if mano is None else Path(mano))
        self.network, self.calibration = loaded.network.to(self.device), loaded.calibration
        self.training = loaded.training
        self.model, self.architecture = self.network.hand, self.network.architecture
        frozen = self.architecture.trunk == "frozen"
        self._encoder = frozen_encoder(self.architecture.encoder, self.device, loaded.imagenet) if frozen else None
        straight = pose_hand(self.model, np.zeros((15, 3)), np.zeros(10), np.eye(4))
        nearness = (np.linalg.norm(straight.vertices_m[:, None] - straight.joints_m, axis=-1) + 1e-3) ** -4
        self._vertex_shares = nearness / nearness.sum(1, keepdims=True)

    def predict(
        self,
        image: PhotoLike,
        *,
        cropped: bool = False,
        side: Side | None = None,
        box: Sequence[float] | None = None,
        camera: Camera | None = None,
    ) -> list[Hand]:
        """The hands of a photo, best first.

        With `cropped`, the photo is one hand. With `box` (left, top, right, bottom, in pixels), the box holds one.
        Either gives exactly one answer. `side` says which side every hand is. `camera` replaces EXIF and the guess.
        """
        photo = read_photo(image)
        if not (targets := self.locate(photo, cropped, side, box)):
            return []
        return self.reconstruct(photo, targets, self.encode(photo, targets), camera)

    def locate(
        self, photo: Photo, cropped: bool = False, side: Side | None = None, box: Sequence[float] | None = None
    ) -> list[Target]:
        """The first step of `predict`: the crop that the network should see of each hand."""
        image = photo.pixels
        if side is not None and side not in SIDES:
            raise InputError(f"side is {side!r}; expected 'left', 'right' or None")
        if box is None and not cropped:
            return [self._frame(sighting, side) for sighting in self._finder.find_all(image, side)]
        region = Crop.whole(image) if box is None else Crop.of_box(box, image)
        if self.architecture.framing == "whole" and box is None:
            side = side or self._finder.find_one(image, region).side()
            return [Target(replace(region, mirrored=side == "left"), side, 1.0)]
        return [self._frame(self._finder.find_one(image, region, side), side)]

    @torch.no_grad()
    def encode(self, photo: Photo, targets: Sequence[Target]) -> Tensors:
        """The second step: the network's inputs. Checkpoints trained on one feature cache can share them."""
        crops = torch.from_numpy(np.stack([target.crop.cut(photo.pixels) for target in targets])).to(self.device)
        if self._encoder is None or self.network.projection is None:
            return {"crops": crops}
        return {"features": self.network.projection(self._encoder(crops))}

    @torch.no_grad()
    def reconstruct(
        self, photo: Photo, targets: Sequence[Target], inputs: Tensors, camera: Camera | None = None
    ) -> list[Hand]:
        """The last step: the ensemble's answers, placed before one camera."""
        prediction = self.network(inputs)
        pairs = [(target, consensus(prediction, self.model, index)) for index, target in enumerate(targets)]
        camera = camera or photo_camera(photo, max(read.scale * target.crop.size_px / 2 for target, read in pairs))
        return [self._hand(target, reading, camera) for target, reading in pairs]

    def rebuild(self, pose: np.ndarray, shape: np.ndarray, T_camera_wrist: np.ndarray, side: Side) -> PosedHand:
        """Joints, vertices and faces from the parameters of a `Hand`, or of a saved result."""
        return pose_hand(self.model, pose, shape, T_camera_wrist, side)

    @cached_property
    def _finder(self) -> HandFinder:
        return HandFinder()

    def _frame(self, sighting: Sighting, known: Side | None) -> Target:
        side = sighting.side(known)
        if self.architecture.framing == "upright":
            return Target(sighting.crop(side).moved(zoom=self.architecture.zoom), side, sighting.presence)
        low, high = sighting.keypoints_px.min(0), sighting.keypoints_px.max(0)
        (x, y), size_px = (low + high) / 2, WHOLE_FRAME_PER_HAND * max(*(high - low), 2)
        return Target(Crop((x, y), size_px, mirrored=side == "left"), side, sighting.presence)

    def _hand(self, target: Target, reading: Consensus, camera: Camera) -> Hand:
        transform = wrist_transform(reading, target.crop, target.side, camera)
        posed = self.rebuild(reading.pose, reading.shape, transform, target.side)
        joint_radius_mm = 1000 * self.calibration.joint * reading.joint_spread_m
        return Hand(
            side=target.side,
            score=target.score,
            keypoints_px=camera.project(posed.joints_m),
            joints_m=posed.joints_m,
            vertices_m=posed.vertices_m,
            faces=posed.faces,
            joint_radius_mm=joint_radius_mm,
            vertex_radius_mm=self._vertex_shares @ joint_radius_mm,
            keypoint_radius_px=self.calibration.keypoint * reading.keypoint_spread * target.crop.size_px / 2,
            epistemic_mm=1000 * reading.epistemic_m,
            angles_deg=self._angles(reading),
            pose=reading.pose,
            shape=reading.shape,
            T_camera_wrist=transform,
            camera=camera,
            member_poses=reading.member_poses,
        )

    def _angles(self, reading: Consensus) -> dict[str, Angle]:
        """An interval ends at the joint's limit. The value itself is never clipped."""
        value, reach = reading.pose, self.calibration.angle * reading.angle_spread_rad
        low = np.maximum(value - reach, self.model.limits.low.cpu().numpy()).clip(max=value)
        high = np.minimum(value + reach, self.model.limits.high.cpu().numpy()).clip(min=value)
        rows = np.degrees(np.stack([value, low, high], -1)).reshape(-1, 3).tolist()
        return {name: Angle(*row) for name, row in zip(ANGLES, rows, strict=True)}
