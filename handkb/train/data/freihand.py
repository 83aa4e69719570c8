"""FreiHAND in its official layout. The paper's experiment gets 2D keypoints from it, and `handkb train` 3D joints too.

Training image number `sample + samples * version` shows one sample in one of four versions.
"""

import codecs
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import ijson
import numpy as np
from jaxtyping import Float, Int

from handkb.hand.camera import Camera
from handkb.hand.conventions import Convention
from handkb.imaging.album import Album
from handkb.support.errors import InputError, unreadable
from handkb.train.data.examples import Examples
from handkb.train.data.labels import RENDERED, LabelledHand, Labels, Source

Version = Literal["gs", "hom", "sample", "auto"]
VERSIONS: tuple[Version, ...] = ("gs", "hom", "sample", "auto")
Part = Literal["training", "evaluation"]
VALIDATION_SHARE = 0.05
"""What training holds out, unless it is told otherwise."""
OFFICIAL_SAMPLES, INSTANTS = 32_560, "training_instants.json"
"""A folder with another number of samples may list each one's instant in that file."""
BY_INSTANT = {"held_out": "instants"}
SYNTHETIC_MARKER = "SYNTHETIC.txt"
"""Marks a folder that was rendered from the open hand, whose joints are not MANO's."""


@dataclass(frozen=True)
class Split:
    """Samples to evaluate on."""

    photos: list[Path]
    intrinsics: Float[np.ndarray, "n 3 3"]
    scales_m: Float[np.ndarray, " n"]
    """Length of the middle finger's first bone."""
    joints_m: Float[np.ndarray, "n 21 3"] | None
    vertices_m: Float[np.ndarray, "n vertices 3"] | None
    convention: Convention | None = None


def image_name(number: int) -> str:
    return f"{number:08d}.jpg"


def instants_of(root: Path, samples: int) -> Int[np.ndarray, " samples"] | None:
    """Which samples show one hand at one moment, if that is known. FreiHAND shuffled its instants' eight views."""
    if (root / INSTANTS).exists():
        return _table(root / INSTANTS, (), samples).astype(int)
    return np.random.RandomState(1337).permutation(samples) // 8 if samples == OFFICIAL_SAMPLES else None


def split_samples(
    samples: int, validation_share: float, instants: Int[np.ndarray, " samples"] | None = None
) -> tuple[Int[np.ndarray, " n"], Int[np.ndarray, " m"]]:
    """Training and validation samples. All versions of a sample go together, and so do all samples of an instant."""
    if not 0 <= validation_share < 1:
        raise InputError(f"the validation share must be at least 0 and below 1, not {validation_share}")
    groups = np.arange(samples) if instants is None else instants
    order = np.random.RandomState(0).permutation(np.unique(groups))  # NumPy keeps this stream the same for ever.
    held = np.isin(groups, order[: int(np.ceil(validation_share * len(order)))])
    return np.flatnonzero(~held), np.flatnonzero(held)


def holds_out_instants(description: Mapping[str, Any] | None) -> bool:
    """Whether a run does, by its description or its checkpoint's. A run without the note holds out single samples."""
    return description is None or BY_INSTANT.items() <= description.items()


def training_examples(
    root: Path, validation_share: float, versions: Sequence[Version] = VERSIONS, by_instant: bool = True
) -> Examples:
    """With 2D keypoints alone. Checks first that every file that training needs is there."""
    intrinsics, joints_m = _training_tables(root)
    samples, projected = len(intrinsics), joints_m @ intrinsics.swapaxes(1, 2)
    keypoints_px = (projected[..., :2] / projected[..., 2:]).astype(np.float32)
    if not versions:
        raise InputError(f"no image version was given; expected some of {', '.join(VERSIONS)}")
    offsets = samples * np.array(sorted(map(VERSIONS.index, set(versions))))[:, None]
    _require_images(root / "training/rgb", (offsets + np.arange(samples)).ravel())
    instants = instants_of(root, samples) if by_instant else None
    numbers = (offsets + split_samples(samples, validation_share, instants)[0]).ravel()
    names, sample = np.array([image_name(number) for number in numbers]), numbers % samples
    album = Album(root / "training/rgb")
    examples = Examples([album], np.zeros_like(sample), names, keypoints_px[sample], np.zeros(len(names), bool), sample)
    if instants is None:
        return examples
    return replace(examples, group=instants[sample], sources=[Source(convention_of(root))])


def training_labels(root: Path) -> Labels:
    """The 3D labels of the samples that are not held out, in each version whose images are there."""
    intrinsics, joints_m = _training_tables(root)
    samples, folder = len(intrinsics), root / "training/rgb"
    offsets, (kept, _) = (
        _version_offsets(folder, samples),
        split_samples(samples, VALIDATION_SHARE, instants_of(root, samples)),
    )
    _require_images(folder, np.add.outer(offsets, kept).ravel())
    photos: dict[str, list[LabelledHand]] = {}
    for sample in kept:
        label = LabelledHand.of_joints("right", joints_m[sample], Camera.from_matrix(intrinsics[sample]))
        photos |= {image_name(offset + sample): [label] for offset in offsets}
    labeller = RENDERED if convention_of(root) == "open" else f"imported from {root.resolve().name}"
    return Labels(folder, labeller, photos, Source(convention_of(root)))


def convention_of(root: Path) -> Convention:
    return "open" if (root / SYNTHETIC_MARKER).exists() else "mano"


def validation_split(root: Path, validation_share: float, by_instant: bool = True) -> Split:
    """The held-out samples, each in one version, taken in turn from those that are there."""
    _require_files(root, "training/rgb", *(f"training_{name}.json" for name in ("K", "xyz")))
    intrinsics = _table(root / "training_K.json", (3, 3))
    samples, folder = len(intrinsics), root / "training/rgb"
    _, held = split_samples(samples, validation_share, instants_of(root, samples) if by_instant else None)
    numbers = held + np.resize(_version_offsets(folder, samples), len(held))
    _require_images(folder, numbers)
    joints_m = _table(root / "training_xyz.json", (21, 3), samples)[held]
    vertices = root / "training_verts.json"
    vertices_m = _table(vertices, (None, 3), samples, set(held.tolist())) if vertices.exists() else None
    scales_m = np.linalg.norm(joints_m[:, 10] - joints_m[:, 9], axis=-1)
    photos = [folder / image_name(n) for n in numbers]
    return Split(photos, intrinsics[held], scales_m, joints_m, vertices_m, convention_of(root))


def evaluation_split(root: Path, labels: Path | None = None) -> Split:
    """The official evaluation images. Their labels come in a separate archive, unpacked in `labels` or in `root`."""
    _require_files(root, "evaluation/rgb", "evaluation_K.json", "evaluation_scale.json")
    if labels is not None:
        _require_files(labels, "evaluation_xyz.json")
    intrinsics = _table(root / "evaluation_K.json", (3, 3))
    samples, folder = len(intrinsics), root / "evaluation/rgb"
    _require_images(folder, np.arange(samples))
    joints, vertices = ((labels or root) / f"evaluation_{name}.json" for name in ("xyz", "verts"))
    return Split(
        [folder / image_name(number) for number in range(samples)],
        intrinsics,
        _table(root / "evaluation_scale.json", (), samples),
        _table(joints, (21, 3), samples) if joints.exists() else None,
        _table(vertices, (None, 3), samples) if vertices.exists() else None,
        convention_of(root),
    )


def _training_tables(root: Path) -> tuple[Float[np.ndarray, "n 3 3"], Float[np.ndarray, "n 21 3"]]:
    _require_files(root, "training/rgb", "training_K.json", "training_xyz.json")
    intrinsics = _table(root / "training_K.json", (3, 3))
    joints_m = _table(root / "training_xyz.json", (21, 3), len(intrinsics))
    if (joints_m[..., 2] <= 0).any():
        raise InputError(f"{root / 'training_xyz.json'}: holds joints behind the camera")
    return intrinsics, joints_m


def _version_offsets(folder: Path, samples: int) -> list[int]:
    """The number of the first image of each version that is there."""
    return [n * samples for n in range(len(VERSIONS)) if (folder / image_name(n * samples)).exists()] or [0]


def _table(
    path: Path, shape: tuple[int | None, ...], samples: int | None = None, only: set[int] | None = None
) -> np.ndarray:
    def wanted() -> Iterator[np.ndarray]:
        count = 0
        for count, entry in enumerate(read_entries(path, shape), 1):
            if only is None or count - 1 in only:
                yield entry
        if samples not in (None, count):
            raise InputError(f"{path}: holds {count} samples, but the intrinsics beside it have {samples}")

    entries = list(wanted())
    if len({entry.shape for entry in entries}) > 1:
        raise InputError(f"{path}: its entries differ in length")
    return np.array(entries)


def _require_files(root: Path, *names: str) -> None:
    if not root.is_dir():
        raise InputError(f"{root}: no such folder; expected FreiHAND's unpacked archive")
    if missing := [name for name in names if not (root / name).exists()]:
        raise InputError(f"{root}: incomplete FreiHAND folder; it lacks {', '.join(missing)}")


def _require_images(folder: Path, numbers: np.ndarray) -> None:
    present = {entry.name for entry in os.scandir(folder) if entry.is_file() and entry.stat().st_size}
    missing = np.array([number for number in np.sort(numbers).tolist() if image_name(number) not in present])
    if len(missing):
        runs = np.split(missing, np.flatnonzero(np.diff(missing) > 1) + 1)
        spans = [image_name(run[0]) + (f" to {image_name(run[-1])}" if len(run) > 1 else "") for run in runs]
        listed = ", ".join(spans[:5]) + (", and more" if len(spans) > 5 else "")
        raise InputError(
            f"{folder}: incomplete download; {len(missing)} of {len(numbers)} images are missing or empty: {listed}"
        )


def read_entries(path: Path, shape: tuple[int | None, ...]) -> Iterator[np.ndarray]:
    """A JSON list, one entry at a time: whole, the vertices would take several GB. In `shape`, None is any length."""
    count = 0
    try:
        with path.open("rb") as file, codecs.EncodedFile(file, "utf-8", "utf-8-sig") as plain:
            for entry in ijson.items(plain, "item", use_float=True):
                array = np.array(entry, float)
                fits = array.ndim == len(shape) and all(n in (None, m) for n, m in zip(shape, array.shape, strict=True))
                if not fits or not np.isfinite(array).all():
                    raise ValueError(f"expected finite numbers of shape {shape}, not {array.shape}")
                yield array
                count += 1
    except OSError as error:
        raise unreadable(path, error) from error
    except (ValueError, TypeError, ijson.JSONError) as error:
        cause = "the file is cut short or damaged" if isinstance(error, ijson.JSONError) else error
        raise InputError(f"{path}, entry {count}: {cause}") from error
