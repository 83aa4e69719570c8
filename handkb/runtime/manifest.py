"""Finding a checkpoint's folder, and reading the `manifest.json` that describes it. This needs no torch."""

import logging
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import safetensors

from handkb.runtime.architecture import Architecture
from handkb.runtime.calibration import Calibration
from handkb.support.errors import MAX_RECORD_BYTES, CheckpointError, InputError
from handkb.support.files import read_json, sha256, write_json
from handkb.support.terms import Term, Terms, as_records

FORMAT = 1
MANIFEST, WEIGHTS = "manifest.json", "weights.safetensors"
DETECTOR, ERRORS = "detector.safetensors", "errors.safetensors"
_PACKAGE = Path(__file__).parents[1]
_SHELVES = (_PACKAGE / "checkpoints", _PACKAGE.parent / "checkpoints")
"""In an installed wheel, and in a checkout."""
_log = logging.getLogger(__name__)


class Part(NamedTuple):
    """A file of a checkpoint, and the hash that its manifest expects."""

    path: Path
    sha256: str

    def checked(self) -> Path:
        if not self.path.is_file():
            raise CheckpointError(f"{self.path}: no such file")
        if sha256(self.path) != self.sha256:
            raise CheckpointError(f"{self.path}: damaged, or not the weights that {MANIFEST} describes")
        return self.path


@dataclass(frozen=True)
class Manifest:
    folder: Path
    architecture: Architecture
    calibration: Calibration
    training: dict[str, Any]
    weights: Part
    detector: Part
    errors: Part | None
    hand: str
    hand_fingerprint: str
    mano: Path | None
    imagenet: Path | None
    terms: dict[str, Terms]
    """What each part was made from: "pose" and "detector", and "errors" and "calibration" if it has them."""

    @property
    def all_terms(self) -> Terms:
        return frozenset().union(*self.terms.values())

    def label_offsets(self) -> np.ndarray:
        """The members' mean of where the labels put each keypoint, or zeros."""
        if not self.architecture.label_offsets:
            return np.zeros((21, 3))
        with safetensors.safe_open(self.weights.path, "np") as weights:
            return np.asarray(weights.get_tensor("label_offsets").mean((0, 1)))


class _Hand(msgspec.Struct):
    name: str
    fingerprint: str
    file: str | None


class _Fitted(msgspec.Struct):
    """All that was fitted to the weights with this hash. `files` has the hashes of the others in the folder."""

    weights_sha256: str
    files: dict[str, str]
    calibration: Calibration


class _Record(msgspec.Struct):
    weights_sha256: str
    architecture: dict[str, Any]
    hand: _Hand
    imagenet: str | None
    training: dict[str, Any] = {}
    terms: dict[str, list[Term]] = {}
    fitted: _Fitted | None = None
    calibration: dict[str, Any] = {}
    """Of a checkpoint from before there was an error head. Its factors were for another measure of spread."""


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
    try:
        record = msgspec.convert(_manifest(folder), _Record)
        architecture = Architecture(**record.architecture)
        mano = (mano or Path(record.hand.file or "")) if record.hand.name == "mano" else None
    except (msgspec.ValidationError, TypeError, InputError) as error:
        raise CheckpointError(f"{folder / MANIFEST}: not a valid manifest ({error})") from error
    if mano is not None and not mano.exists():
        raise CheckpointError(f"{folder}: needs its MANO file, and {mano} does not exist; name it with --mano")
    (detector, errors, calibration), weights = _fitted(folder, record), Part(folder / WEIGHTS, record.weights_sha256)
    hand, imagenet = (record.hand.name, record.hand.fingerprint), Path(record.imagenet) if record.imagenet else None
    parts = ["pose", "detector", *["errors"] * bool(errors), *["calibration"] * bool(calibration.factors)]
    terms = {part: frozenset(record.terms.get(part) or [Term(f"the {part} of {folder.name}")]) for part in parts}
    return Manifest(
        folder, architecture, calibration, record.training, weights, detector, errors, *hand, mano, imagenet, terms
    )


def _fitted(folder: Path, record: _Record) -> tuple[Part, Part | None, Calibration]:
    """The detector, the error head and the calibration. The last two hold only for the weights that they name.

    A checkpoint that has none finds hands with `default`'s detector. If it is a copy of a shipped one, it gets all
    that this one has.
    """
    if fitted := record.fitted:
        parts = {name: Part(folder / name, fitted.files.get(name, "")) for name in (DETECTOR, ERRORS)}
        if fitted.weights_sha256 != record.weights_sha256:
            return parts[DETECTOR], None, Calibration()
        return parts[DETECTOR], parts[ERRORS] if ERRORS in fitted.files else None, fitted.calibration
    others = {name: read_manifest(path) for name, path in shipped().items() if path != folder}
    fitted_on = record.calibration.get("fitted_on")
    for other in others.values():
        if (other.weights.sha256, other.calibration.fitted_on) == (record.weights_sha256, fitted_on):
            return other.detector, other.errors, other.calibration
    if fitted_on:
        _log.warning(f"{folder}: was calibrated for an earlier kind of error bars; run handkb calibrate on it again")
    return others["default"].detector, None, Calibration()


def save_fitted(folder: Path, calibration: Calibration, terms: Mapping[str, Terms] | None = None) -> None:
    """Tie the folder's detector and error head, and this calibration, to its weights. `terms` are of all its parts."""
    manifest, hashes = _manifest(folder), {x: sha256(folder / x) for x in (DETECTOR, ERRORS) if (folder / x).exists()}
    manifest.pop("calibration", None)
    fitted = {"weights_sha256": manifest["weights_sha256"], "files": hashes, "calibration": asdict(calibration)}
    if terms is not None:
        manifest["terms"] = {part: as_records(each) for part, each in terms.items()}
    write_json(folder / MANIFEST, manifest | {"fitted": fitted})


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
