"""CIFAR-10, CIFAR-100 and SVHN, as images of 32 x 32 x 3 bytes: from a local folder, or through torchvision."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchvision import datasets

from handkb.experiments.image_sets import Labelled, download, read_small
from handkb.support.errors import InputError
from handkb.support.progress import track

_PLACES = {
    10: ("", "cifar10", "cifar-10", "CIFAR-10-dataset", "cifar-10-batches-py", "cifar-10-batches-bin"),
    100: ("cifar100", "cifar-100", "CIFAR-100-dataset", "cifar-100-python", "cifar-100-binary"),
}
_PIXELS = 3 * 32 * 32


@cache
def read_cifar10(folder: Path | None, train: bool) -> Labelled:
    folder = folder or download("CIFAR10")
    if (found := _read(folder, 10, train)) is None:
        raise InputError(
            f"{folder}: holds neither CIFAR-10's batches nor train/ and test/ with a folder for each class, "
            f"nor does its {'/, '.join(_PLACES[10][1:])}/"
        )
    return found


@cache
def read_cifar100(folder: Path | None) -> Tensor | None:
    """The test images, or None if `folder` has none."""
    found = _read(folder or download("CIFAR100"), 100, train=False)
    return None if found is None else found.images


@cache
def read_svhn(folder: Path | None) -> Tensor | None:
    """The test images, or None if `folder` has none."""
    folder = folder or download("SVHN", split="test")
    for path in filter(Path.is_file, (folder / "test_32x32.mat", folder / "svhn/test_32x32.mat")):
        return torch.tensor(_official(datasets.SVHN, path.parent, split="test").data).permute(0, 2, 3, 1).contiguous()
    return None


def _read(folder: Path, classes: int, train: bool) -> Labelled | None:
    part = "train" if train else "test"
    names = [part] if classes == 100 else [f"data_batch_{n}" for n in range(1, 6)] if train else ["test_batch"]
    for place in (folder / name for name in _PLACES[classes]):
        if (place / part).is_dir():
            return _read_class_folders(place / part, classes)
        if (place / names[0]).is_file():
            found = _official(datasets.CIFAR10 if classes == 10 else datasets.CIFAR100, place, train=train)
            return Labelled(torch.tensor(found.data).contiguous(), torch.tensor(found.targets))
        if (place / f"{names[0]}.bin").is_file():
            batches = [_read_binary(place / f"{name}.bin", classes) for name in names]
            return Labelled(*map(torch.cat, zip(*batches, strict=True)))
    return None


def _official(kind: type, folder: Path, **options: Any) -> Any:
    """Have torchvision read the files in `folder`. It checks their checksums first, so it runs no strange pickle."""
    try:
        return type(kind.__name__, (kind,), {"base_folder": ""})(folder, **options)
    except RuntimeError as error:
        raise InputError(f"{folder}: not all of {kind.__name__}'s files are there, whole and as published") from error


def _read_binary(path: Path, classes: int) -> Labelled:
    """Each record is its label, after a coarse one in CIFAR-100, and its pixels."""
    content, size = torch.from_numpy(np.fromfile(path, np.uint8)), _PIXELS + (1 if classes == 10 else 2)
    labels = content[size - _PIXELS - 1 :: size].long()
    if not len(labels) or len(content) % size or labels.max() >= classes:
        raise InputError(f"{path}: not a whole batch of CIFAR-{classes}")
    return Labelled(content.view(-1, size)[:, -_PIXELS:].view(-1, 3, 32, 32).permute(0, 2, 3, 1).contiguous(), labels)


def _read_class_folders(root: Path, classes: int) -> Labelled:
    """Classes are numbered in the order of their names, as CIFAR's own are."""
    folders = sorted(path for path in root.glob("[!.]*") if path.is_dir())
    if len(folders) != classes:
        raise InputError(f"{root}: has {len(folders)} class folders, not {classes}")
    files = []
    for label, folder in enumerate(folders):
        pictures = sorted(path for path in folder.glob("[!.]*") if path.suffix.lower() in (".png", ".jpg", ".jpeg"))
        if not pictures:
            raise InputError(f"{folder}: holds no PNG or JPEG image")
        files += [(path, label) for path in pictures]
    images = np.empty((len(files), 32, 32, 3), np.uint8)
    for row, (path, _) in enumerate(track(files, f"Reading {root}")):
        if (image := read_small(path, "RGB")).size != (32, 32):
            raise InputError(f"{path}: is {image.width} x {image.height}, not 32 x 32")
        images[row] = np.asarray(image)
    return Labelled(torch.from_numpy(images), torch.tensor([label for _, label in files]))
