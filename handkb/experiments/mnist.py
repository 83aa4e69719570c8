"""MNIST and Omniglot, from a local folder or through torchvision's download; and the network and recipe of H.1."""

import zipfile
import zlib
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from gzip import BadGzipFile
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from jaxtyping import Float
from PIL import ImageOps
from torch import Tensor
from torchvision.datasets.mnist import read_image_file, read_label_file
from torchvision.datasets.utils import extract_archive

from handkb.core.recipe import LowRank
from handkb.core.stage1 import Stage1
from handkb.experiments import plugin
from handkb.experiments.image_sets import Labelled, download, read_small
from handkb.support.errors import InputError


@cache
def read_mnist(folder: Path | None, train: bool) -> Labelled:
    """Images of 28 x 28 bytes. The IDX files may be in `folder`, or in its mnist/ or MNIST/raw/."""
    folder = folder or download("MNIST")
    prefix = "train" if train else "t10k"
    paths = [_find(folder, f"{prefix}-{name}-ubyte") for name in ("images-idx3", "labels-idx1")]
    images, labels = map(_read_idx, paths, (read_image_file, read_label_file))
    if images.shape[1:] != (28, 28) or not len(images):
        raise InputError(f"{paths[0]}: holds an array of shape {tuple(images.shape)}, not images of 28 x 28")
    if labels.shape != images.shape[:1] or labels.max() > 9:
        raise InputError(f"{paths[1]}: does not hold one digit for each of the {len(images)} images")
    return Labelled(images, labels)


@cache
def read_omniglot(folder: Path | None) -> Tensor | None:
    """Characters made to look like MNIST's, from a zip file or a folder named omniglot*. None if there is none."""
    folder = folder or download("Omniglot")
    for source in sorted(folder.glob("[oO]mniglot*")):
        try:
            images = [ImageOps.invert(read_small(file, "L")).resize((28, 28)) for file in _pictures(source)]
        except zipfile.BadZipFile as error:
            raise InputError(f"{source}: not a readable zip file ({error})") from error
        if images:
            return torch.from_numpy(np.array(images))
    return None


def _pictures(source: Path) -> list[Path] | list[zipfile.Path]:
    if source.is_dir():
        return sorted(source.rglob("[!.]*.png"))
    archive = zipfile.ZipFile(source)
    return [zipfile.Path(archive, name) for name in sorted(archive.namelist()) if Path(name).match("[!.]*.png")]


def _find(folder: Path, name: str) -> Path:
    for place in (folder, folder / "mnist", folder / "MNIST", folder / "MNIST/raw", folder / "raw"):
        for spelling in (name, name.replace("-idx", ".idx")):
            for path in (place / spelling, place / f"{spelling}.gz"):
                if path.is_file():
                    return path
    raise InputError(f"{folder}: holds no {name}, plain or gzipped, nor do its mnist/ and MNIST/raw/")


def _read_idx(path: Path, read: Callable[[str], Tensor]) -> Tensor:
    """torchvision reads plain files only, and its `MNIST` class unpacks none but those of the official checksums."""
    try:
        with TemporaryDirectory() as folder:
            return read(str(extract_archive(path, folder) if path.suffix == ".gz" else path))
    except (AssertionError, RuntimeError, TypeError, ValueError, KeyError, EOFError, zlib.error, BadGzipFile) as error:
        raise InputError(f"{path}: not a whole IDX file of MNIST") from error


WIDTHS = (28 * 28, 50, 50, 10)
RECIPE = replace(
    plugin.RECIPE,
    learning_rate=2e-3,  # The annealing halves it on average, to the paper's.
    weight_decay=1e-4,
    epochs=0.5,
    later_epochs=0.5,
    max_rounds=40,
    kc_examples=2048,
    stage1=Stage1(align_weight=2e-4),  # More makes the prior on the last layer so stiff that accuracy falls.
    banana=LowRank(variance_share=0.01),
)


def standardise(pixels: Float[Tensor, "batch 28 28"]) -> Float[Tensor, "batch 784"]:
    """From 0-255 to MNIST's mean of zero and deviation of one."""
    return (pixels.flatten(1) - 33.3).div_(78.6)
