"""A checkpoint is a folder: `weights.safetensors`, and a `manifest.json` that describes them. Nothing is pickled."""

import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from handkb.core.tensor_file import load_tensors, restore, save_tensors
from handkb.networks.hand_network import HandNetwork
from handkb.networks.open_hand import load_hand
from handkb.runtime.manifest import FORMAT, MANIFEST, WEIGHTS, Calibration, Manifest, read_manifest
from handkb.support.errors import CheckpointError
from handkb.support.files import sha256, write_json


@dataclass(frozen=True)
class Checkpoint:
    network: HandNetwork
    calibration: Calibration = Calibration()
    training: dict[str, Any] = field(default_factory=dict)
    """The recipe, the data and the rounds of Algorithm 1, for the record."""
    imagenet: Path | None = None
    """A frozen ResNet-50's weights, if they are not the published ones."""


def save_checkpoint(folder: Path, checkpoint: Checkpoint) -> None:
    network = checkpoint.network
    save_tensors(folder / WEIGHTS, network.state_dict())
    hand = {"name": network.hand.name, "fingerprint": network.hand.fingerprint()}
    manifest = {
        "format": FORMAT,
        "weights_sha256": sha256(folder / WEIGHTS),
        "architecture": asdict(network.architecture),
        "hand": hand | {"file": network.hand.file and str(network.hand.file.resolve())},
        "imagenet": checkpoint.imagenet and str(checkpoint.imagenet.resolve()),
        "calibration": asdict(checkpoint.calibration),
        "training": checkpoint.training,
    }
    write_json(folder / MANIFEST, manifest)


def load_checkpoint(name: str | os.PathLike[str], mano: Path | None = None) -> Checkpoint:
    """`mano` says where the MANO file now lies, for a checkpoint that was trained with one."""
    manifest = read_manifest(name, mano)
    return Checkpoint(load_network(manifest), manifest.calibration, manifest.training, manifest.imagenet)


def load_network(manifest: Manifest) -> HandNetwork:
    folder, hand = manifest.folder, load_hand(manifest.mano)
    if (hand.name, hand.fingerprint()) != (manifest.hand, manifest.hand_fingerprint):
        raise CheckpointError(f"{folder}: trained with another hand model than {manifest.mano or 'the open hand'}")
    manifest.check_weights()
    network = HandNetwork(manifest.architecture, hand)
    restore(network, load_tensors(folder / WEIGHTS)[0], folder / WEIGHTS)
    return network.eval().requires_grad_(False)
