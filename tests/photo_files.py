"""One picture, saved in the many ways that people's photos are."""

import io
import struct
import zlib

import cv2
import numpy as np
from PIL import Image
from pillow_heif import register_heif_opener

STORED = {
    1: lambda a: a,
    2: lambda a: a[:, ::-1],
    3: lambda a: a[::-1, ::-1],
    4: lambda a: a[::-1],
    5: lambda a: a.swapaxes(0, 1),
    6: lambda a: np.rot90(a, 1),
    7: lambda a: a[::-1, ::-1].swapaxes(0, 1),
    8: lambda a: np.rot90(a, -1),
}
"""What a file holds for each EXIF orientation, from the standard's table of first rows and columns."""


def encoded(pixels, kind, mode=None, **options):
    register_heif_opener()
    image, content = Image.fromarray(pixels), io.BytesIO()
    fast = {"HEIF": {"enc_params": {"preset": "ultrafast"}}, "AVIF": {"speed": 10}}.get(kind, {})
    (image.quantize() if mode == "P" else image.convert(mode or image.mode)).save(content, kind, **fast, **options)
    return content.getvalue()


def oriented(pixels, kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return encoded(STORED[orientation](pixels), kind, exif=exif.tobytes())


def grey(pixels):
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)


def with_clear_border(pixels):
    """What lies under the transparent part is noise."""
    rgba = np.dstack([pixels, np.full(pixels.shape[:2], 255, np.uint8)])
    rgba[:6] = np.random.default_rng(0).integers(256, size=rgba[:6].shape) * [1, 1, 1, 0]
    return rgba


COLOUR = {
    "a.heic": lambda a: encoded(a, "HEIF", quality=90),
    "a.avif": lambda a: encoded(a, "AVIF", quality=90),
    "a.webp": lambda a: encoded(a, "WEBP", quality=90),
    "a.tif": lambda a: encoded(a, "TIFF", compression="tiff_lzw"),
    "a.bmp": lambda a: encoded(a, "BMP"),
    "progressive.jpg": lambda a: encoded(a, "JPEG", quality=95, progressive=True),
    "cmyk.jpg": lambda a: encoded(a, "JPEG", "CMYK", quality=95),
    "two pictures.jpg": lambda a: encoded(
        a, "MPO", quality=95, save_all=True, append_images=[Image.new("RGB", (8, 8))]
    ),
    "damaged exif.jpg": lambda a: encoded(a, "JPEG", quality=95, exif=b"Exif\0\0no such header"),
    "palette.png": lambda a: encoded(a, "PNG", "P"),
    "alpha.png": lambda a: encoded(with_clear_border(a), "PNG"),
    "16 bit.png": lambda a: cv2.imencode(".png", a[..., ::-1].astype(np.uint16) * 257)[1].tobytes(),
    "UPPER.JPG": lambda a: encoded(a, "JPEG", quality=95),
    "really a png.jpg": lambda a: encoded(a, "PNG"),
    "really a heic.jpeg": lambda a: encoded(a, "HEIF", quality=90),
    "手 рука يد/é #1 [a].jpg": lambda a: encoded(a, "JPEG", quality=95),
}
GREY = {
    "grey.png": lambda a: encoded(grey(a), "PNG"),
    "grey alpha.png": lambda a: encoded(grey(a), "PNG", "LA"),
    "grey 16 bit.png": lambda a: encoded(grey(a).astype(np.uint16) * 257, "PNG"),
    "grey 32 bit.tif": lambda a: encoded(grey(a).astype(np.int32) * 257, "TIFF"),
    "grey float.tiff": lambda a: encoded(grey(a).astype(np.float32) / 255, "TIFF"),
}


def png_that_claims(width, height):
    content = bytearray(encoded(np.zeros((4, 4, 3), np.uint8), "PNG"))
    content[16:24] = struct.pack(">II", width, height)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    return bytes(content)
