"""The one reader of photos, for the library, the command line and the demo."""

import io
import math
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageOps
from PIL.ExifTags import IFD, Base
from pillow_heif import register_heif_opener

from handkb.core.errors import InputError
from handkb.imaging.crop import Image

SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff", ".heic", ".heif", ".avif"}
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "HEIF", "AVIF", "GIF")
_FILM_DIAGONAL_MM = math.hypot(36, 24)


@dataclass(frozen=True)
class Photo:
    pixels: Image
    """Upright RGB."""
    focal_px: float | None = None
    """From EXIF's 35 mm equivalent focal length, where there is one."""


PhotoLike = str | os.PathLike[str] | PIL.Image.Image | np.ndarray | Photo


def read_photo(source: PhotoLike) -> Photo:
    if isinstance(source, Photo):
        return source
    if isinstance(source, np.ndarray):
        return _from_array(source)
    if isinstance(source, PIL.Image.Image):
        return _from_pillow(source)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"expected a path, a PIL image or an RGB array, not {type(source).__name__}")
    try:
        content = Path(source).read_bytes()
    except OSError as error:
        raise InputError(f"{source}: {(error.strerror or 'cannot be read').lower()}") from error
    return decode_photo(content, str(source))


def decode_photo(content: bytes, name: str) -> Photo:
    if not content:
        raise InputError(f"{name}: the file is empty")
    register_heif_opener()
    try:
        with PIL.Image.open(io.BytesIO(content), formats=_FORMATS) as image:
            return _from_pillow(image)
    except PIL.UnidentifiedImageError as error:
        raise InputError(f"{name}: not an image (expected one of {', '.join(_FORMATS)})") from error
    except (OSError, ValueError, SyntaxError, EOFError, PIL.Image.DecompressionBombError) as error:
        raise InputError(f"{name}: cannot decode the image ({' '.join(str(error).split())})") from error


def upright_size(path: Path) -> tuple[int, int]:
    """Width and height, from the file's header alone."""
    register_heif_opener()
    try:
        with PIL.Image.open(path, formats=_FORMATS) as image:
            width, height = image.size
            return (height, width) if image.getexif().get(Base.Orientation) in (5, 6, 7, 8) else (width, height)
    except (OSError, ValueError, SyntaxError, EOFError, PIL.Image.DecompressionBombError):
        height, width = read_photo(path).pixels.shape[:2]  # It says what is wrong.
        return width, height


def is_photo_name(name: str) -> bool:
    path = Path(name)
    return path.suffix.lower() in SUFFIXES and not path.name.startswith(".")


def _from_pillow(image: PIL.Image.Image) -> Photo:
    equivalent_mm = image.getexif().get_ifd(IFD.Exif).get(Base.FocalLengthIn35mmFilm)
    focal_px = None
    if isinstance(equivalent_mm, int) and equivalent_mm > 0:
        focal_px = equivalent_mm * math.hypot(*image.size) / _FILM_DIAGONAL_MM
    image = PIL.ImageOps.exif_transpose(image)
    if image.mode.startswith("I;16"):
        image = PIL.Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = PIL.Image.alpha_composite(PIL.Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return Photo(np.asarray(image.convert("RGB")), focal_px)


def _from_array(array: np.ndarray) -> Photo:
    if array.dtype != np.uint8:
        raise InputError(f"the image array has dtype {array.dtype}; expected uint8 from 0 to 255")
    if array.size == 0 or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))):
        raise InputError(f"the image array has shape {array.shape}; expected (height, width, 3) in RGB order")
    if array.shape[2:] == (3,):
        return Photo(np.ascontiguousarray(array))
    return _from_pillow(PIL.Image.fromarray(array))
