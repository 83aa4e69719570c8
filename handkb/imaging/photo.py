"""The one reader of photos, for the library, the command line and the demo. The content decides, not the suffix."""

import io
import logging
import math
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

import numpy as np
import PIL.Image
import PIL.ImageOps
from pi_heif import register_heif_opener
from PIL.ExifTags import IFD, Base

from handkb.imaging.pixels import Image, amplified, contiguous
from handkb.support.errors import MAX_PHOTO_BYTES, MAX_PHOTO_PIXELS, InputError, check_bytes, check_pixels, unreadable
from handkb.support.threads import SharedSetting

SUFFIXES = {f".{name}" for name in "jpg jpeg jpe jfif png webp bmp tif tiff heic heif hif avif".split()}  # noqa: SIM905
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "HEIF", "AVIF", "GIF")
"""Pillow's others include EPS, which is a program."""
_FILM_DIAGONAL_MM = math.hypot(36, 24)
_CAMERA_SHAPES = (1, 4 / 3, 3 / 2, 16 / 9)
WHITE, BRIGHT_SHARE = 128, 0.001
"""A photo is dark if less than this share of it reaches this level."""
MAX_GAIN = 10.0
BLUR_PX = 0.2
"""For each unit of gain, which brings up the noise too."""
_SAMPLES_A_SIDE = 100
_STRIP_PIXELS = 1_000_000
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Photo:
    """A decoded photo, as `read_photo` gives it. `predict` takes one too."""

    pixels: Image
    """Upright RGB bytes, height x width x 3."""
    focal_px: float | None = None
    """From EXIF's 35 mm equivalent focal length, where there is one."""
    maybe_cropped: bool = False
    """It does not have the size or the shape that a camera gave it, so `focal_px` may be far off."""

    @cached_property
    def brightened(self) -> Image:
        """What the networks read: `pixels`, made brighter if they are dark."""
        return brightened(self.pixels)

    def flipped(self) -> "Photo":
        """Its mirror image."""
        return replace(self, pixels=contiguous(self.pixels[:, ::-1]))


PhotoLike = str | os.PathLike[str] | PIL.Image.Image | np.ndarray | Photo


def read_photo(source: PhotoLike, bgr: bool = False) -> Photo:
    """Decode a photo, and turn it upright.

    Args:
        source: A path, a PIL image, or a `uint8` array in RGB, RGBA or grey.
        bgr: An array is in OpenCV's order.

    Returns:
        Its RGB pixels, and the focal length that its EXIF states.

    Examples:
        >>> from handkb import read_photo
        >>> read_photo("photo.jpg").pixels.dtype
        dtype('uint8')
    """
    if isinstance(source, Photo):
        return source
    if isinstance(source, np.ndarray):
        pixels = _array_as_rgb(source)
        return Photo(contiguous(pixels[..., ::-1] if bgr else pixels))
    if isinstance(source, PIL.Image.Image):
        with _decoding(name := getattr(source, "filename", "") or "the PIL image"):
            check_pixels(name, *source.size, MAX_PHOTO_PIXELS)
            return _from_pillow(source, borrowed=True)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"expected a path, a PIL image or an RGB array, not {type(source).__name__}")
    with _file(source) as file, _opened(file, str(source)) as image:
        if image.format not in ("MPO", "HEIF") and getattr(image, "is_animated", False):  # Those hold depth maps.
            _log.warning(f"{source}: holds several frames, and only the first is read; convert it to a video for all")
        return _from_pillow(image)


def decode_photo(content: bytes, name: str) -> Photo:
    with _opened(io.BytesIO(content), name) as image:
        return _from_pillow(image)


def upright_size(path: Path) -> tuple[int, int]:
    """Width and height, from the file's header alone."""
    with _file(path) as file, _opened(file, str(path)) as image:
        turned = _exif(image)[0] in (5, 6, 7, 8) and image.format != "TIFF"  # Pillow turns a TIFF itself.
        return (image.height, image.width) if turned else image.size


def is_photo_name(name: str) -> bool:
    path = Path(name)
    return path.suffix.lower() in SUFFIXES and not path.name.startswith(".")


@contextmanager
def _file(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    try:
        with Path(path).open("rb") as file:
            check_bytes(path, os.fstat(file.fileno()).st_size, MAX_PHOTO_BYTES)
            yield file if file.seekable() else io.BytesIO(file.read())
    except OSError as error:
        raise unreadable(path, error) from error


@contextmanager
def _opened(file: BinaryIO, name: str) -> Iterator[PIL.Image.Image]:
    if not file.read(1):
        raise InputError(f"{name}: the file is empty")
    register_heif_opener()
    with _decoding(name), PIL.Image.open(file, formats=_FORMATS) as image:
        check_pixels(name, *image.size, MAX_PHOTO_PIXELS)
        yield image


@contextmanager
def _decoding(name: str) -> Iterator[None]:
    try:
        with _without_pillows_limit():
            yield
    except InputError:
        raise
    except MemoryError as error:
        raise unreadable(name, error) from error
    except PIL.UnidentifiedImageError as error:
        raise InputError(f"{name}: not an image (expected one of {', '.join(_FORMATS)})") from error
    except Exception as error:  # Each codec has its own errors for a damaged file.
        raise InputError(f"{name}: cannot decode the image ({' '.join(str(error).split())})") from error


@SharedSetting
@contextmanager
def _without_pillows_limit() -> Iterator[None]:
    """It would refuse a 200 MP phone photo. Ours is checked instead."""
    before, PIL.Image.MAX_IMAGE_PIXELS = PIL.Image.MAX_IMAGE_PIXELS, None
    try:
        yield
    finally:
        PIL.Image.MAX_IMAGE_PIXELS = before


def _from_pillow(image: PIL.Image.Image, borrowed: bool = False) -> Photo:
    _, equivalent_mm, taken_px = _exif(image)  # A TIFF's is out of reach once it is loaded.
    image.load()
    if _exif(image)[0] > 1:
        with suppress(TypeError, ValueError, struct.error):  # It turns, and then rewrites what may be damaged.
            PIL.ImageOps.exif_transpose(image := image.copy() if borrowed else image, in_place=True)
    if equivalent_mm <= 0:
        return Photo(_as_rgb(image))
    (short, long), shapes = sorted(image.size), [taken_px[1] / taken_px[0]] if taken_px else _CAMERA_SHAPES
    same_shape = any(abs(long / short / shape - 1) < 0.01 for shape in shapes)
    # A copy of the same shape was more likely scaled than cropped, but nothing in the file says which.
    whole_px = image.size if same_shape or not taken_px or long > taken_px[1] else taken_px
    edited = not same_shape or (taken_px is not None and abs(long / taken_px[1] - 1) > 0.01)
    return Photo(_as_rgb(image), equivalent_mm * math.hypot(*whole_px) / _FILM_DIAGONAL_MM, edited)


def _exif(image: PIL.Image.Image) -> tuple[int, int, list[int] | None]:
    """The orientation, the 35 mm equivalent focal length, and the short and long side as taken. Or 0, 0 and None."""
    orientation, equivalent_mm, taken_px = 0, 0, [0, 0]
    with suppress(Exception):  # The pixels may still be good.
        orientation = int((exif := image.getexif()).get(Base.Orientation, 0))
        equivalent_mm = int((lens := exif.get_ifd(IFD.Exif)).get(Base.FocalLengthIn35mmFilm, 0))
        taken_px = sorted(int(lens.get(tag, 0)) for tag in (Base.ExifImageWidth, Base.ExifImageHeight))
    return orientation, equivalent_mm, taken_px if taken_px[0] > 0 else None


def _as_rgb(image: PIL.Image.Image) -> Image:
    """What is transparent becomes white."""
    if image.mode[0] in "IF":
        image = PIL.Image.fromarray(_eight_bit(np.asarray(image), image.mode))
    if image.mode == "CMYK":
        image = _through_its_profile(image)
    pixels, rows = np.empty((image.height, image.width, 3), np.uint8), max(_STRIP_PIXELS // image.width, 1)
    for top in range(0, image.height, rows):  # Converting it whole would take several copies of a large photo.
        strip = image.crop((0, top, image.width, min(top + rows, image.height))) if rows < image.height else image
        if strip.has_transparency_data:
            strip = PIL.Image.alpha_composite(PIL.Image.new("RGBA", strip.size, "white"), strip.convert("RGBA"))
        pixels[top : top + rows] = np.asarray(strip if strip.mode == "RGB" else strip.convert("RGB"))
    return pixels


def _array_as_rgb(array: np.ndarray) -> Image:
    """Another dtype is refused, since nothing says what its white is."""
    if array.dtype != np.uint8:
        raise InputError(f"the image array has dtype {array.dtype}; expected uint8 from 0 to 255")
    if array.shape[2:] == (1,):
        array = array[..., 0]
    if array.size == 0 or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))):
        advice = "; for channels first, use transpose(1, 2, 0)" if array.ndim == 3 and len(array) in (1, 3, 4) else ""
        raise InputError(f"the image array has shape {array.shape}; expected (height, width, 3) in RGB order{advice}")
    return array if array.shape[2:] == (3,) else _as_rgb(PIL.Image.fromarray(array))


def _eight_bit(grey: np.ndarray, mode: str) -> np.ndarray:
    """Pillow would clip these at 255. Floats and 32-bit integers do not say what white is, so their greatest does."""
    if mode.startswith("I;16"):
        return (grey >> 8).astype(np.uint8)
    grey = np.nan_to_num(grey, posinf=0).clip(0)
    white = next((white for white in (1, 255, 65535) if grey.max() <= 1.001 * white), grey.max())
    return np.asarray((grey * np.float32(255 / white)).round().clip(0, 255), np.uint8)


def _through_its_profile(image: PIL.Image.Image) -> PIL.Image.Image:
    """Inks mean little without their profile. If there is none that works, Pillow's plain formula follows."""
    from PIL import ImageCms

    with suppress(KeyError, OSError, ImageCms.PyCMSError):
        profile = io.BytesIO(image.info["icc_profile"])
        return ImageCms.profileToProfile(image, profile, ImageCms.createProfile("sRGB"), outputMode="RGB") or image
    return image


def brightened(image: Image) -> Image:
    """The networks lose a hand in a dark photo. Any other is returned as it is.

    The gain starts from 1, so a video's does not jump.
    """
    step = max(max(image.shape) // _SAMPLES_A_SIDE, 1)
    sample = contiguous(image[::step, ::step])
    if np.count_nonzero(sample >= WHITE) >= BRIGHT_SHARE * sample.size:
        return image
    gain = min(WHITE / max(float(np.quantile(sample, 1 - BRIGHT_SHARE)), 1), MAX_GAIN)
    return amplified(image, gain, BLUR_PX * gain)
