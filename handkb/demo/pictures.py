"""What the page shows of hands: pictures inside its HTML, the mesh for its 3D view, and the templates around them."""

import base64
import io
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import jinja2
import numpy as np
import PIL.Image

from handkb.demo.tables import file_url
from handkb.estimate.hand import Hand
from handkb.export.colours import STOPS_MM, radius_colours
from handkb.export.overlay import overlay
from handkb.imaging.crop import Image
from handkb.imaging.raster import Light, vertex_normals

SHOWN_PX = 1100
Parts = dict[str, str]
"""An answer: HTML for the elements of a tab, by their `data-part`. Those that it does not name are emptied."""


def data_url(image: Image | PIL.Image.Image, long_px: int = SHOWN_PX) -> str:
    picture = PIL.Image.fromarray(image) if isinstance(image, np.ndarray) else image.copy()
    picture.thumbnail((long_px, long_px))
    picture.save(jpeg := io.BytesIO(), "JPEG", quality=88)
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"


def meshed(image: Image, hands: Sequence[Hand]) -> PIL.Image.Image:
    """The page has one legend, beside the pictures. Skin that showed through would shift its colours."""
    return overlay(image, hands, key=False, opacity=1)


def scene(hands: Sequence[Hand]) -> dict[str, Any]:
    """The hands as the camera sees them, within a ball of radius 1, with the overlay's colours and light."""
    turn = hands[0].camera.facing(np.mean([hand.keypoints_px for hand in hands], (0, 1)))
    points = np.concatenate([hand.vertices_m for hand in hands]) @ turn
    points -= (points.min(0) + points.max(0)) / 2
    faces = np.concatenate([hand.faces + number * len(hand.vertices_m) for number, hand in enumerate(hands)])
    attributes = {
        "position": points / np.linalg.norm(points, axis=1).max(),
        "normal": vertex_normals(points, faces),
        "colour": radius_colours(np.concatenate([hand.vertex_radius_mm for hand in hands])) / 255,
    }
    lists = {name: values.astype(float).round(3).ravel().tolist() for name, values in attributes.items()}
    return {"attributes": lists, "faces": faces.ravel().tolist(), "light": asdict(Light())}


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, "pages"), autoescape=True, undefined=jinja2.StrictUndefined
)
_TEMPLATES.filters |= {"data_url": data_url, "file_url": file_url, "scene": scene}
_TEMPLATES.globals["scale"] = dict(zip(STOPS_MM, radius_colours(np.array(STOPS_MM)).astype(int).tolist(), strict=True))


def html(macro: str, **values: Any) -> str:
    """`macro` is a file of pages/ and a macro in it, as in "results.legend"."""
    file, name = macro.split(".")
    return str(getattr(_TEMPLATES.get_template(f"{file}.html").module, name)(**values))
