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

from handkb.core.task import Batch, Tensors
from handkb.core.tensor_file import load_tensors, restore, save_tensors
from handkb.networks.encoders import FROZEN_CHANNELS, Crops, frozen_module
from handkb.networks.regressor import Projection
from handkb.networks.tuned_stages import landmark_readout
from handkb.runtime.architecture import Architecture
from handkb.runtime.downloads import LANDMARK, home
from handkb.runtime.graphs import LANDMARK_MAPS, ImageNetwork, encoding
from handkb.support.errors import CheckpointError
from handkb.support.files import sha256
from handkb.support.progress import progress, track
from handkb.train.data.partners import Partners
from handkb.train.data.views import Views, as_batch

VERSION = 2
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
    joints: torch.Tensor | None = None
    source: torch.Tensor | None = None
    outline: torch.Tensor | None = None
    forearm: torch.Tensor | None = None
    partners: Partners | None = None
    """With them, a batch is joined by views that must agree with some of its own."""
    input: str = "features"
    """Which of the network's inputs a batch holds. Each has a file, whose rows have the shape `shape`."""

    def __len__(self) -> int:
        return len(self.rows)

    def only(self, examples: np.ndarray, of: int) -> "FeatureCache":
        return replace(self, rows=self.rows[np.isin(self.rows % of, examples)])

    def of_maps(self, tuned_stages: int) -> "FeatureCache":
        """The same views as the tuned stages read them. The cache must have been made for that many."""
        return replace(self, input="maps", shape=LANDMARK_MAPS[-tuned_stages])

    def batch(self, indices: Sequence[int], draw: int) -> Batch:
        rows, inputs = self.rows[list(indices)], dict[str, torch.Tensor]()
        if self.partners is not None:
            rows, inputs = self.partners.joined(rows, draw)
        features = np.empty((len(rows), *self.shape), np.float16)
        with (self.folder / f"{self.input}.f16").open("rb", buffering=0) as file:
            for row, target in zip(rows.tolist(), features, strict=True):
                file.seek(row * target.nbytes)
                file.readinto(target.data)
        labels = {name: values[rows] for name, values in vars(self).items() if isinstance(values, torch.Tensor)}
        return Batch(inputs | {self.input: torch.from_numpy(features)}, labels)


@dataclass(frozen=True)
class Extractor:
    """A frozen encoder, which is loaded only if something has to be computed."""

    architecture: Architecture
    device: torch.device
    mixed_precision: str = "no"
    weights: Path | None = None

    @cached_property
    def _encoder(self) -> ImageNetwork | torch.nn.Module:
        """ONNX Runtime is faster on a CPU, and gives both of the landmark network's outputs in one pass."""
        if self.architecture.encoder == "landmark" and (self.device.type == "cpu" or self.architecture.tuned_stages):
            return ImageNetwork(LANDMARK)
        return frozen_module(self.architecture.encoder, self.weights).to(self.device)

    def __call__(self, crops: Crops) -> Tensors:
        """The `features`, and for tuned stages the `maps` too."""
        if isinstance(self._encoder, torch.nn.Module):
            dtype = torch.float16 if self.mixed_precision == "fp16" else torch.bfloat16
            with torch.autocast(self.device.type, dtype, enabled=self.mixed_precision != "no"):
                return {"features": self._encoder(crops.to(self.device)).float()}
        readings, stages = list(map(self._encoder, crops.numpy())), self.architecture.tuned_stages
        parts = {"features": 0, "maps": stages} if stages else {"features": 0}
        return {name: torch.from_numpy(np.stack([encoding(each, n) for each in readings])) for name, n in parts.items()}

    def folder(self, views: Views, *more: object) -> Path:
        identity = [VERSION, views.examples.digest(), views.framing, views.zoom, self.architecture.encoder]
        identity += [self.architecture.channels, self.weights and sha256(self.weights), *more]
        if views.occluded or self.architecture.landmark_channels:
            identity += [views.occluded, self.architecture.landmark_channels]
        if views.backgrounds or self.architecture.tuned_stages:
            identity += [views.backgrounds and views.backgrounds.digest(), self.architecture.tuned_stages]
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
            readout = landmark_readout() if network.landmark_channels else None
            projection.fit(
                (extractor(crop)["features"].flatten(0, -2).cpu() for crop in crops), readout, network.landmark_channels
            )
            save_tensors(path, projection.state_dict())
    return path


def cache_features(views: Views, draws: int, extractor: Extractor, projection_file: Path) -> FeatureCache:
    projection = Projection(FROZEN_CHANNELS[extractor.architecture.encoder], extractor.architecture.channels)
    restore(projection, load_tensors(projection_file)[0], projection_file)
    projection.to(extractor.device)
    folder = extractor.folder(views, draws, sha256(projection_file))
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
    cache = FeatureCache(
        folder, projection.cpu(), np.arange(total), shape=tuple(shape), partners=None, input="features", **labels
    )
    stages = extractor.architecture.tuned_stages
    for kept in [cache, cache.of_maps(stages)] if stages else [cache]:
        if not (file := folder / f"{kept.input}.f16").exists() or file.stat().st_size < 2 * total * np.prod(kept.shape):
            raise CheckpointError(f"{file}: cut short; delete its folder, and the features are computed again")
    return cache


def _fill(path: Path, rows: range, views: Views, extractor: Extractor, projection: Projection) -> None:
    """Write the features of `rows`, then their labels at `path`, which marks the chunk as done."""
    inputs, labels = as_batch([views.view(row % len(views), row // len(views)) for row in rows])
    parts = list(map(extractor, inputs["crops"].split(4 if extractor.device.type == "cpu" else 64)))
    parts = [part | {"features": projection(part["features"].to(extractor.device))} for part in parts]
    for name in parts[0]:
        values = torch.cat([part[name].half().cpu() for part in parts]).numpy()
        (kept := path.with_name(f"{name}.f16")).touch()
        with kept.open("rb+") as file:
            file.seek(rows.start * values[0].nbytes)
            file.write(values.tobytes())
            file.flush()
            os.fsync(file.fileno())
    save_tensors(path, labels, {"shape": parts[0]["features"].shape[1:]})
