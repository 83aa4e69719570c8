"""A checkpoint is a folder: `weights.safetensors`, and a `manifest.json` that describes them. Nothing is pickled."""

import json
import math
import os
from dataclasses import asdict, astuple, dataclass, field
from pathlib import Path
from typing import Any

from handkb.core.errors import CheckpointError, InputError
from handkb.core.files import sha256, write_json
from handkb.core.tensor_file import load_tensors, restore, save_tensors
from handkb.hand.catalogue import load_hand
from handkb.network.architecture import Architecture
from handkb.network.hand_network import HandNetwork

FORMAT = 1
MANIFEST, WEIGHTS = "manifest.json", "weights.safetensors"
_PACKAGE = Path(__file__).parents[1]
_SHELVES = (_PACKAGE / "checkpoints", _PACKAGE.parent / "checkpoints")
"""In an installed wheel, and in a checkout."""


@dataclass(frozen=True)
class Calibration:
    """Factors from a predicted spread to a 90 % bound. The defaults are a Gaussian's, for a model never calibrated."""

    joint: float = 1.44
    keypoint: float = 1.52
    angle: float = 1.64
    fitted_on: str = ""

    def __post_init__(self) -> None:
        if not all(math.isfinite(factor) and factor > 0 for factor in astuple(self)[:3]):
            raise InputError("calibration factors must be positive")


@dataclass(frozen=True)
class Checkpoint:
    network: HandNetwork
    calibration: Calibration = Calibration()
    training: dict[str, Any] = field(default_factory=dict)
    """The recipe, the data and the rounds of Algorithm 1, for the record."""
    imagenet: Path | None = None
    """A frozen ResNet-50's weights, if they are not the published ones."""


def shipped() -> dict[str, Path]:
    return {path.parent.name: path.parent for shelf in _SHELVES for path in sorted(shelf.glob(f"*/{MANIFEST}"))}


def find_checkpoint(name: str | os.PathLike[str]) -> Path:
    """The name of a shipped checkpoint, a checkpoint's folder, or the folder of the run that made one."""
    if isinstance(name, str) and name in shipped():
        return shipped()[name]
    for folder in (Path(name), Path(name) / "checkpoint"):
        if (folder / MANIFEST).is_file():
            return folder
    raise CheckpointError(f"{name}: no such checkpoint; expected {', '.join(shipped())} or a folder with {MANIFEST}")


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


def save_calibration(folder: Path, calibration: Calibration) -> None:
    write_json(folder / MANIFEST, _manifest(folder) | {"calibration": asdict(calibration)})


def load_checkpoint(name: str | os.PathLike[str], mano: Path | None = None) -> Checkpoint:
    """`mano` says where the MANO file now lies, for a checkpoint that was trained with one."""
    folder = find_checkpoint(name)
    manifest = _manifest(folder)
    try:
        architecture, calibration = Architecture(**manifest["architecture"]), Calibration(**manifest["calibration"])
        kind, fingerprint, file = (manifest["hand"][key] for key in ("name", "fingerprint", "file"))
        digest, imagenet = manifest["weights_sha256"], manifest["imagenet"] and Path(manifest["imagenet"])
        mano = (mano or Path(file)) if kind == "mano" else None
    except (KeyError, TypeError, InputError) as error:
        cause = f"no field {error}" if isinstance(error, KeyError) else error
        raise CheckpointError(f"{folder / MANIFEST}: not a valid manifest ({cause})") from error
    if mano is not None and not mano.exists():
        raise CheckpointError(f"{folder}: needs its MANO file, and {mano} does not exist; name it with --mano")
    hand = load_hand(mano)
    if (hand.name, hand.fingerprint()) != (kind, fingerprint):
        raise CheckpointError(f"{folder}: trained with another hand model than {mano or 'the open hand'}")
    tensors, _ = load_tensors(folder / WEIGHTS)
    if sha256(folder / WEIGHTS) != digest:
        raise CheckpointError(f"{folder / WEIGHTS}: damaged, or not the weights that {MANIFEST} describes")
    network = HandNetwork(architecture, hand)
    restore(network, tensors, folder / WEIGHTS)
    return Checkpoint(network.eval().requires_grad_(False), calibration, manifest.get("training", {}), imagenet)


def _manifest(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST
    try:
        manifest: dict[str, Any] = json.loads(path.read_text(encoding="utf-8-sig"))
        version = manifest["format"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise CheckpointError(f"{path}: not a checkpoint's manifest ({error})") from error
    if version != FORMAT:
        raise CheckpointError(f"{path}: format {version!r}, but this handkb reads format {FORMAT}")
    return manifest
