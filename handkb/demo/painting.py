"""A photo to paint on. The page draws strokes over it and sends their points, so nothing can erase the photo."""

import base64
import io
import json
import uuid

import numpy as np
import PIL.Image

from handkb.imaging.crop import Image
from handkb.imaging.photo import Photo
from handkb.imaging.strokes import with_lines
from handkb.support.errors import InputError

CANVAS_PX, PAINT = 720, (122, 79, 208)
BRUSH = 0.08
"""As a share of the picture's shorter side."""


def canvas(photo: Photo) -> Image:
    picture = PIL.Image.fromarray(photo.pixels)
    picture.thumbnail((CANVAS_PX, CANVAS_PX))
    return np.asarray(picture)


def data_url(image: Image) -> str:
    PIL.Image.fromarray(image).save(jpeg := io.BytesIO(), "JPEG", quality=88)
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"


def painter(image: Image) -> str:
    """Its own name makes the page replace it, and so its strokes, even for the same photo."""
    height, width = image.shape[:2]
    return (
        f'<div class="painter" id="painter-{uuid.uuid4().hex}"><svg viewBox="0 0 {width} {height}">'
        f'<image href="{data_url(image)}" width="{width}" height="{height}"/>'
        f'<g stroke="rgb{PAINT}" stroke-width="{_brush_px(image)}"></g></svg>'
        '<button name="undo">Undo</button><button name="clear">Remove all paint</button></div>'
    )


def painted(image: Image, strokes: str) -> Image:
    """`strokes` is JSON: for each, its points in pixels."""
    try:
        lines = [np.array(points, np.int32).reshape(-1, 2) for points in json.loads(strokes or "[]")]
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError("the paint cannot be read; reload the page") from error
    lines = [line.clip(-CANVAS_PX, 2 * CANVAS_PX) for line in lines]
    return with_lines(image, lines, PAINT, _brush_px(image))


def _brush_px(image: Image) -> int:
    return max(round(BRUSH * min(image.shape[:2])), 1)
