"""A frozen encoder's features for a fixed set of views, computed once and kept on disk.

The cache is filled chunk by chunk. It resumes after a crash, and processes that want the same one share the work.
"""

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock, Timeout

from handkb.core.errors import CheckpointError
from handkb.core.files import sha256
from handkb.core.progress import progress, track
from handkb.core.task import Batch
from handkb.core.tensor_file import load_tensors, restore, save_tensors
from handkb.data.views import Views, as_batch
from handkb.network.architecture import Architecture
from handkb.network.encoders import FROZEN_CHANNELS, Crops, FrozenEncoder, LandmarkEncoder, frozen_encoder
from handkb.network.pretrained import home
from handkb.network.projection import Projection

VERSION = 1
"""Part of the cache's name. Raise it when views or encoders change."""
CHUNK = 512
PROJECTION_VIEWS = {"landmark": 4096, "resnet50": 256}
"""A map gives many rows a view, so fewer views are enough."""


@dataclass(frozen=True)
class FeatureCache:
    """Row `draw * n + i` is view `draw` of example i. Rows are read from disk, so memory does not grow with n."""

    folder: Path
    projection: Projection
    rows: np.ndarray
    keypoints: torch.Tensor
    left: torch.Tensor
    shape: tuple[int, ...]
    depths: torch.Tensor | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def only(self, examples: np.ndarray, of: int) -> "FeatureCache":
        return replace(self, rows=self.rows[np.isin(self.rows % of, examples)])

    def batch(self, indices: Sequence[int], draw: int) -> Batch:
        rows = self.rows[list(indices)]
        features = np.empty((len(rows), *self.shape), np.float16)
        with (self.folder / "features.f16").open("rb", buffering=0) as file:
            for row, target in zip(rows.tolist(), features, strict=True):
                file.seek(row * target.nbytes)
                file.readinto(target.data)
        labels = {"keypoints": self.keypoints, "left": self.left, "depths": self.depths}
        chosen = {name: values[rows] for name, values in labels.items() if values is not None}
        return Batch({"features": torch.from_numpy(features)}, chosen)


@dataclass(frozen=True)
class Extractor:
    """A frozen encoder, which is loaded only if something has to be computed."""

    architecture: Architecture
    device: torch.device
    mixed_precision: bool = False
    weights: Path | None = None

    @cached_property
    def _encoder(self) -> FrozenEncoder:
        return frozen_encoder(self.architecture.encoder, self.device, self.weights)

    def __call__(self, crops: Crops) -> torch.Tensor:
        with torch.autocast(self.device.type, enabled=self.mixed_precision):
            return self._encoder(crops.to(self.device)).float()

    def folder(self, views: Views, *more: object) -> Path:
        identity = [VERSION, views.examples.digest(), views.framing, views.zoom, self.architecture.encoder]
        identity += [self.architecture.channels, self.weights and sha256(self.weights), *more]
        if views.occluded or self.architecture.landmark_channels:
            identity += [views.occluded, self.architecture.landmark_channels]
        folder = home() / "features" / hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:16]
        folder.mkdir(parents=True, exist_ok=True)
        return folder


def fit_projection(views: Views, extractor: Extractor) -> Path:
    """The cached file of the projection for these views."""
    network = extractor.architecture
    path = extractor.folder(views) / "projection.safetensors"
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            projection = Projection(FROZEN_CHANNELS[network.encoder], network.channels)
            chosen = np.random.default_rng(0).permutation(len(views))[: PROJECTION_VIEWS[network.encoder]].tolist()
            crops = (views.batch([index], 0).inputs["crops"] for index in track(chosen, "Fitting the projection"))
            readout = LandmarkEncoder().readout() if network.landmark_channels else None
            projection.fit((extractor(crop).flatten(0, -2).cpu() for crop in crops), readout, network.landmark_channels)
            save_tensors(path, projection.state_dict())
    return path


def cache_features(views: Views, draws: int, extractor: Extractor, projection_file: Path) -> FeatureCache:
    projection = Projection(FROZEN_CHANNELS[extractor.architecture.encoder], extractor.architecture.channels)
    restore(projection, load_tensors(projection_file)[0], projection_file)
    projection.to(extractor.device)
    folder = extractor.folder(views, draws, sha256(projection_file))
    (folder / "features.f16").touch()
    total = draws * len(views)
    chunks = {
        folder / f"{start}.safetensors": range(start, min(start + CHUNK, total)) for start in range(0, total, CHUNK)
    }
    missing = {path: rows for path, rows in chunks.items() if not path.exists()}
    with progress("Computing features", total, total - sum(map(len, missing.values()))) as advance:
        for timeout in (0, -1):  # First what no other process is working on; then wait for the rest.
            for path, rows in list(missing.items()):
                try:
                    with FileLock(path.with_suffix(".lock"), timeout=timeout):
                        if not path.exists():
                            _fill(path, rows, views, extractor, projection)
                except Timeout:
                    continue
                advance(len(missing.pop(path)))
    parts = [load_tensors(path) for path in chunks]
    labels, shape = {name: torch.cat([part[name] for part, _ in parts]) for name in parts[0][0]}, parts[0][1]["shape"]
    if (folder / "features.f16").stat().st_size < 2 * total * np.prod(shape):
        raise CheckpointError(f"{folder}: its features are cut short; delete this folder, and they are computed again")
    return FeatureCache(folder, projection.cpu(), np.arange(total), shape=tuple(shape), **labels)


def _fill(path: Path, rows: range, views: Views, extractor: Extractor, projection: Projection) -> None:
    """Write the features of `rows`, then their labels at `path`, which marks the chunk as done."""
    inputs, labels = as_batch([views.view(row % len(views), row // len(views)) for row in rows])
    parts = inputs["crops"].split(4 if extractor.device.type == "cpu" else 64)
    features = torch.cat([projection(extractor(part)).half().cpu() for part in parts]).numpy()
    with path.with_name("features.f16").open("rb+") as file:
        file.seek(rows.start * features[0].nbytes)
        file.write(features.tobytes())
        file.flush()
        os.fsync(file.fileno())
    save_tensors(path, labels, {"shape": features.shape[1:]})
