"""Finding a checkpoint's folder, and reading the `manifest.json` that describes it. This needs no torch."""

import math
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from numbers import Real
from pathlib import Path
from typing import Any

from handkb.runtime import error_model
from handkb.runtime.architecture import Architecture
from handkb.support.errors import MAX_RECORD_BYTES, CheckpointError, InputError
from handkb.support.files import read_json, sha256, write_json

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
    kinematic: bool = False
    """The spreads are carried through the hand's kinematics. Only then do the next three apply."""
    depth: float = 1.64
    disagreement: float = 1.0
    """Weight of the members' disagreement beside what they predict of their own error."""
    floors: Sequence[float] = (0.5, 0.5, 0.5)
    """What no member can know, in units of `aleatoric_mm`: for the wrist and thumb base, knuckles, and the rest.
    Beside an `error_model` they are in millimetres."""
    usual_mm: float | None = None
    """The `epistemic_mm` that few of the photos of the fit exceeded."""
    reliable_mm: float | None = None
    """The greatest mean radius at which "reliable" kept its promise on the photos of the fit."""
    wrist: float | None = None
    """The 90 % point of the error of the wrist's log depth, over the hand's mean radius as a share of its length."""
    growth: float = 1.0
    """How many times wider the radii of a surely occluded hand are than the error model makes them."""
    weights_sha256: str = ""
    """Of the weights that it was fitted to."""
    error_model: str = field(default="", repr=False)
    """The weights that predict the spreads, as `error_model.as_text` writes them. Without them a formula does."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "floors", tuple(self.floors))
        if len(self.floors) != 3:
            raise InputError(f"a calibration has three floors, not {len(self.floors)}")
        for factor in (
            self.joint,
            self.keypoint,
            self.angle,
            self.depth,
            self.disagreement,
            self.growth,
            *self.floors,
            *(optional or 1 for optional in (self.usual_mm, self.reliable_mm, self.wrist)),
        ):
            if not (isinstance(factor, Real) and 0 < float(factor) < math.inf):
                raise InputError(f"calibration factors must be positive numbers, not {factor!r}")
        if self.error_model:
            error_model.from_text(self.error_model)


@dataclass(frozen=True)
class Manifest:
    folder: Path
    architecture: Architecture
    calibration: Calibration
    training: dict[str, Any]
    weights_sha256: str
    hand: str
    hand_fingerprint: str
    mano: Path | None
    imagenet: Path | None

    def check_weights(self) -> None:
        path = self.folder / WEIGHTS
        if not path.is_file():
            raise CheckpointError(f"{path}: no such file")
        if sha256(path) != self.weights_sha256:
            raise CheckpointError(f"{path}: damaged, or not the weights that {MANIFEST} describes")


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


def read_manifest(name: str | os.PathLike[str], mano: Path | None = None) -> Manifest:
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
    training = manifest.get("training", {})
    # A calibration that names no weights is its checkpoint's own, unless the run inherited one from its start.
    if (calibration.weights_sha256 or training.get("start", digest)) != digest:
        calibration = replace(calibration, fitted_on="", reliable_mm=None)
    return Manifest(folder, architecture, calibration, training, digest, kind, fingerprint, mano, imagenet or None)


def save_calibration(folder: Path, calibration: Calibration) -> None:
    manifest = _manifest(folder)
    fitted = replace(calibration, weights_sha256=manifest["weights_sha256"])
    write_json(folder / MANIFEST, manifest | {"calibration": asdict(fitted)})


def _manifest(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST
    try:
        manifest: dict[str, Any] = read_json(path, "a checkpoint's manifest", MAX_RECORD_BYTES)
        version = manifest["format"]
    except InputError as error:
        raise CheckpointError(str(error)) from error
    except (KeyError, TypeError) as error:
        raise CheckpointError(f"{path}: not a checkpoint's manifest ({error})") from error
    if version != FORMAT:
        raise CheckpointError(f"{path}: format {version!r}, but this handkb reads format {FORMAT}")
    return manifest
