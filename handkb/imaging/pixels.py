"""From a decoded picture of any mode, or an array, to 8-bit RGB."""

import io
from contextlib import suppress

import numpy as np
import PIL.Image

from handkb.imaging.crop import Image
from handkb.support.errors import InputError

_STRIP_PIXELS = 1_000_000


def as_rgb(image: PIL.Image.Image) -> Image:
    """What is transparent becomes white."""
    if image.mode[0] in "IF":
        image = PIL.Image.fromarray(_eight_bit(np.asarray(image), image.mode))
    if image.mode == "CMYK":
        image = _through_its_profile(image)
    pixels, rows = np.empty((image.height, image.width, 3), np.uint8), max(_STRIP_PIXELS // image.width, 1)
    for top in range(0, image.height, rows):  # Converting it whole would take several copies of a large photo.
        strip = image.crop((0, top, image.width, min(top + rows, image.height)))
        if strip.has_transparency_data:
            strip = PIL.Image.alpha_composite(PIL.Image.new("RGBA", strip.size, "white"), strip.convert("RGBA"))
        pixels[top : top + rows] = np.asarray(strip.convert("RGB"))
    return pixels


def array_as_rgb(array: np.ndarray) -> Image:
    """Another dtype is refused, since nothing says what its white is."""
    if array.dtype != np.uint8:
        raise InputError(f"the image array has dtype {array.dtype}; expected uint8 from 0 to 255")
    if array.shape[2:] == (1,):
        array = array[..., 0]
    if array.size == 0 or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))):
        advice = "; for channels first, use transpose(1, 2, 0)" if array.ndim == 3 and len(array) in (1, 3, 4) else ""
        raise InputError(f"the image array has shape {array.shape}; expected (height, width, 3) in RGB order{advice}")
    return np.ascontiguousarray(array) if array.shape[2:] == (3,) else as_rgb(PIL.Image.fromarray(array))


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
