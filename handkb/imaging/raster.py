"""A depth-tested, smooth-shaded triangle rasteriser in NumPy. It needs no OpenGL and no display."""

from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Float, Int

from handkb.imaging.crop import Image

_MAX_SIDE = 1400
"""A mesh is drawn at up to twice its size in the picture, but never wider than this, and then resampled."""
_NEAR_M = 1e-3


@dataclass(frozen=True)
class Light:
    towards: tuple[float, float, float] = (-0.35, -0.45, -0.82)
    """From the surface to the lamp, in the camera's frame."""
    ambient: float = 0.42
    diffuse: float = 0.62
    specular: float = 0.10


def vertex_normals(vertices: Float[np.ndarray, "v 3"], faces: Int[np.ndarray, "f 3"]) -> Float[np.ndarray, "v 3"]:
    a, b, c = vertices[faces.T]
    normals = np.column_stack(
        [np.bincount(faces.ravel(), n.repeat(3), len(vertices)) for n in np.cross(b - a, c - a).T]
    )
    return np.asarray(normals / (np.linalg.norm(normals, axis=-1, keepdims=True) + 1e-20))


def shade(
    colours: Float[np.ndarray, "v 3"], normals: Float[np.ndarray, "v 3"], light: Light
) -> Float[np.ndarray, "v 3"]:
    lamp = np.array(light.towards) / np.linalg.norm(light.towards)
    halfway = (lamp + [0, 0, -1]) / np.linalg.norm(lamp + [0, 0, -1])
    lit = light.ambient + light.diffuse * (normals @ lamp).clip(0)
    return np.asarray(colours * lit[:, None] + 255 * light.specular * (normals @ halfway).clip(0)[:, None] ** 16)


def draw_mesh(
    image: Image,
    points_px: Float[np.ndarray, "v 2"],
    depths_m: Float[np.ndarray, " v"],
    faces: Int[np.ndarray, "f 3"],
    colours: Float[np.ndarray, "v 3"],
    opacity: float = 1.0,
) -> Image:
    """A copy of `image` with the mesh over it, its edges antialiased."""
    result = image.copy()
    low = np.floor(points_px.min(0)).clip(0).astype(int)
    high = np.minimum(np.ceil(points_px.max(0)) + 1, image.shape[1::-1]).astype(int)
    if (high <= low).any():
        return result
    size = np.ceil((high - low) * min(2.0, _MAX_SIDE / (high - low).max())).astype(int)
    points = (points_px - low + 0.5) * (size / (high - low)) - 0.5
    layer = rasterise(points, depths_m, faces, np.column_stack([colours.clip(0, 255), np.ones(len(colours))]), size)
    resampling = cv2.INTER_AREA if size[0] >= (high - low)[0] else cv2.INTER_LINEAR
    layer = opacity * cv2.resize(layer, (high - low).tolist(), interpolation=resampling)
    window = result[low[1] : high[1], low[0] : high[0]]
    kept = cv2.multiply(window, cv2.cvtColor(1 - layer[..., 3], cv2.COLOR_GRAY2RGB), dtype=cv2.CV_32F)
    window[:] = cv2.add(kept, cv2.cvtColor(layer, cv2.COLOR_RGBA2RGB), dtype=cv2.CV_8U)
    return result


def rasterise(
    points_px: Float[np.ndarray, "v 2"],
    depths_m: Float[np.ndarray, " v"],
    faces: Int[np.ndarray, "f 3"],
    values: Float[np.ndarray, "v channels"],
    size: np.ndarray,
) -> Float[np.ndarray, "height width channels"]:
    """At each pixel, `values` on the nearest triangle, or zero. Triangles that face away are not drawn."""
    width, height = size
    corners = points_px[faces]
    homogeneous = np.concatenate([corners, np.ones((len(faces), 3, 1))], -1)
    # Each barycentric weight is a plane over the picture: (x, y, 1) . planes / area.
    planes = np.cross(np.roll(homogeneous, -1, 1), np.roll(homogeneous, -2, 1))
    areas = planes[..., 2].sum(1)
    drawn = (areas < -1e-9) & (depths_m[faces] > _NEAR_M).all(1)
    faces, corners, planes = faces[drawn], corners[drawn], planes[drawn] / areas[drawn, None, None]

    # A span is one row of one triangle: where all three weights are positive.
    top, bottom = np.ceil(corners[..., 1].min(1)).clip(0), np.floor(corners[..., 1].max(1)).clip(max=height - 1)
    face, y = _runs(top, bottom)
    slopes, starts = planes[face, :, 0], planes[face, :, 1] * y[:, None] + planes[face, :, 2]
    crossings = -(starts + 1e-9) / np.where(slopes == 0, 1, slopes)
    left = np.ceil(np.where(slopes > 0, crossings, 0).max(1)).clip(0, width)
    right = np.floor(np.where(slopes < 0, crossings, width).min(1)).clip(-1, width - 1)
    span, x = _runs(left, right)

    # Barycentric weights over depth are linear along a span, and their sum is one over the pixel's depth.
    inverse = (1 / depths_m.clip(_NEAR_M))[faces][face]
    first, step = (starts + slopes * left[:, None]) * inverse, slopes * inverse
    along, pixel = x - left[span], y[span] * width + x
    nearness = first.sum(1)[span] + step.sum(1)[span] * along
    nearest = np.zeros(width * height)
    np.maximum.at(nearest, pixel, nearness)
    seen = np.flatnonzero(nearness == nearest[pixel])
    span, along, pixel, nearness = span[seen], along[seen, None], pixel[seen], nearness[seen, None]
    weights = (first.take(span, 0) + step.take(span, 0) * along) / nearness
    corner_values = values.astype(np.float32).take(faces[face].take(span, 0), 0)
    picture = np.zeros((width * height, values.shape[1]), np.float32)
    picture[pixel] = np.einsum("nk,nkc->nc", weights.astype(np.float32), corner_values)
    return picture.reshape(height, width, -1)


def _runs(first: np.ndarray, last: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every whole number from each `first` to its `last`: which pair it is of, and the number."""
    counts = (last - first + 1).clip(0).astype(int)
    pair = np.repeat(np.arange(len(counts)), counts)
    return pair, np.arange(len(pair)) + np.repeat(first.astype(int) - (counts.cumsum() - counts), counts)
