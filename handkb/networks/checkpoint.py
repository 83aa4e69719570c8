"""A checkpoint's pose weights, `weights.safetensors`, and the `manifest.json` that describes them."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from handkb.core.tensor_file import load_tensors, restore, save_tensors
from handkb.networks.hand_network import HandNetwork
from handkb.networks.open_hand import load_hand
from handkb.runtime.manifest import FORMAT, MANIFEST, WEIGHTS, Manifest
from handkb.support.errors import CheckpointError
from handkb.support.files import sha256, write_json


def save_network(
    folder: Path, network: HandNetwork, training: dict[str, Any], imagenet: Path | None = None, half: bool = False
) -> None:
    """`training` is for the record. `imagenet` is a frozen ResNet-50's weights, if they are not the published ones."""
    weights = network.state_dict()
    save_tensors(folder / WEIGHTS, {k: x.half() if half and x.is_floating_point() else x for k, x in weights.items()})
    hand = {"name": network.hand.name, "fingerprint": network.hand.fingerprint()}
    manifest = {
        "format": FORMAT,
        "weights_sha256": sha256(folder / WEIGHTS),
        "architecture": asdict(network.architecture),
        "hand": hand | {"file": network.hand.file and str(network.hand.file.resolve())},
        "imagenet": imagenet and str(imagenet.resolve()),
        "training": training,
    }
    write_json(folder / MANIFEST, manifest)


def load_network(manifest: Manifest) -> HandNetwork:
    folder, hand = manifest.folder, load_hand(manifest.mano)
    if (hand.name, hand.fingerprint()) != (manifest.hand, manifest.hand_fingerprint):
        raise CheckpointError(f"{folder}: trained with another hand model than {manifest.mano or 'the open hand'}")
    network = HandNetwork(manifest.architecture, hand)
    restore(network, load_tensors(manifest.weights.checked())[0], folder / WEIGHTS)
    return network.eval().requires_grad_(False)
