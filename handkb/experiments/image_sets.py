"""What the readers of the small classification sets share."""

import io
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock
from jaxtyping import Int, UInt8
from PIL import Image
from torch import Tensor
from torchvision import datasets

from handkb.runtime.downloads import home
from handkb.support.errors import DownloadError, InputError


class Labelled(NamedTuple):
    images: UInt8[Tensor, "count ..."]
    labels: Int[Tensor, " count"]


def download(name: str, **options: Any) -> Path:
    """Have torchvision put the set `name` into the cache, once. Returns the folder that holds all such sets."""
    root = home() / "datasets"
    root.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(root / f"{name}.lock"):
            getattr(datasets, name)(str(root), download=True, **options)
    except (OSError, RuntimeError) as error:
        cause = str(error).strip().splitlines()[-1]
        raise DownloadError(
            f"{root}: cannot download {name} ({cause}); give a folder that holds it as --data"
        ) from error
    return root


def read_small(file: Path | zipfile.Path, mode: str) -> Image.Image:
    try:
        return Image.open(io.BytesIO(file.read_bytes())).convert(mode)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"{file}: not a readable image") from error
