"""A depth-tested, smooth-shaded triangle rasteriser in NumPy. It needs no OpenGL and no display."""

from dataclasses import dataclass

import numpy as np
import PIL.Image
from jaxtyping import Float, Int

from handkb.imaging.crop import Image

_MAX_SIDE = 1400
"""A mesh is drawn larger than it is in the picture, but never wider than this, and then resampled."""
_NEAR_M = 1e-3


@dataclass(frozen=True)
class Light:
    towards: tuple[float, float, float] = (-0.35, -0.45, -0.82)
    """From the surface to the lamp, in the camera's frame."""
    ambient: float = 0.42
    diffuse: float = 0.62
    specular: float = 0.10


def vertex_normals(vertices: Float[np.ndarray, "v 3"], faces: Int[np.ndarray, "f 3"]) -> Float[np.ndarray, "v 3"]:
    corners = np.ascontiguousarray(faces.T)
    a, b, c = np.ascontiguousarray(vertices.T).take(corners, 1).swapaxes(0, 1)
    normals = [np.bincount(corners.ravel(), np.tile(n, 3), len(vertices)) for n in np.cross(b - a, c - a, axis=0)]
    return np.asarray((normals / (np.linalg.norm(normals, axis=0) + 1e-20)).T)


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
    oversampling: float = 2.0,
) -> Image:
    """A copy of `image` with the mesh over it, its edges antialiased."""
    result = image.copy()
    low = np.floor(points_px.min(0)).clip(0).astype(int)
    high = np.minimum(np.ceil(points_px.max(0)) + 1, image.shape[1::-1]).astype(int)
    if (high <= low).any():
        return result
    size = np.ceil((high - low) * min(oversampling, _MAX_SIDE / (high - low).max())).astype(int)
    points = (points_px - low + 0.5) * (size / (high - low)) - 0.5
    rgba = opacity * np.column_stack([colours.clip(0, 255), np.full(len(colours), 255)])
    drawn = rasterise(points, depths_m, faces, rgba, size)
    drawn += 0.5
    # In Pillow's mode RGBa, as here, the colours are already multiplied by their opacity.
    layer = PIL.Image.frombytes("RGBa", size.tolist(), drawn.astype(np.uint8))
    layer = layer.resize((high - low).tolist(), _resampling(size[0] / (high - low)[0]))
    window = result[low[1] : high[1], low[0] : high[0]]
    (picture := PIL.Image.fromarray(window)).paste(layer, mask=layer)
    window[:] = picture
    return result


def _resampling(shrinking: float) -> PIL.Image.Resampling:
    """The filter that is nearest to the mean over a pixel's area. Pillow's box counts only whole pixels."""
    if shrinking < 1:
        return PIL.Image.Resampling.BILINEAR
    return PIL.Image.Resampling.HAMMING if shrinking % 1 else PIL.Image.Resampling.BOX


def rasterise(
    points_px: Float[np.ndarray, "v 2"],
    depths_m: Float[np.ndarray, " v"],
    faces: Int[np.ndarray, "f 3"],
    values: Float[np.ndarray, "v channels"],
    size: np.ndarray,
) -> Float[np.ndarray, "height width channels"]:
    """At each pixel, `values` on the nearest triangle, or zero. Triangles that face away are not drawn."""
    width, height = size
    # The three corners are the first axis throughout: NumPy is slow to reduce a short last one.
    corners = np.ascontiguousarray(faces.T)
    (x0, x1, x2), (y0, y1, y2) = points_px[:, 0][corners], points_px[:, 1][corners]
    areas = (x1 - x0) * (y2 - y0) - (x2 - x0) * (y1 - y0)
    drawn = np.flatnonzero((areas < -1e-9) & (depths_m[corners].min(0) > _NEAR_M))
    corners, areas = corners[:, drawn], areas[drawn]
    xs, ys = points_px[:, 0][corners], points_px[:, 1][corners]
    # Each barycentric weight is a plane over the picture: by_x * x + by_y * y + offset.
    (xa, xb), (ya, yb) = ((each[[1, 2, 0]], each[[2, 0, 1]]) for each in (xs, ys))
    by_x, by_y, offset = (ya - yb) / areas, (xb - xa) / areas, (xa * yb - xb * ya) / areas

    # A span is one row of one triangle: where all three weights are positive.
    face, y = _runs(np.ceil(ys.min(0)).clip(0), np.floor(ys.max(0)).clip(max=height - 1))
    slopes, starts = by_x.take(face, 1), by_y.take(face, 1) * y + offset.take(face, 1)
    crossings = -(starts + 1e-9) / (slopes + (slopes == 0))
    left = np.ceil((crossings * (slopes > 0)).max(0)).clip(0, width)
    right = np.floor(np.where(slopes < 0, crossings, width).min(0)).clip(-1, width - 1)
    span, along = _runs(0 * left, right - left)
    pixel = (y * width + left.astype(int)).take(span) + along

    # Barycentric weights over depth are linear along a span, and their sum is one over the pixel's depth.
    corners = corners.take(face, 1)
    inverse = (1 / depths_m.clip(_NEAR_M)).take(corners)
    first, step = ((part * inverse).astype(np.float32) for part in (starts + slopes * left, slopes))
    weights = first.take(span, 1) + step.take(span, 1) * along.astype(np.float32)
    nearness, nearest = weights.sum(0), np.zeros(width * height, np.float32)
    np.maximum.at(nearest, pixel, nearness)
    seen = np.flatnonzero(nearness == nearest.take(pixel))
    weights, corners = weights.take(seen, 1) / nearness.take(seen), corners.take(span.take(seen), 1)
    blended = np.einsum("kn,knc->nc", weights, values.astype(np.float32).take(corners, 0))
    rows = np.full(width * height, len(seen))
    rows[pixel.take(seen)] = np.arange(len(seen))
    return np.vstack([blended, np.zeros_like(values[:1], np.float32)]).take(rows, 0).reshape(height, width, -1)


def _runs(first: np.ndarray, last: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every whole number from each `first` to its `last`: which pair it is of, and the number."""
    counts = (last - first + 1).clip(0).astype(int)
    pair = np.repeat(np.arange(len(counts)), counts)
    return pair, np.arange(len(pair)) + np.repeat(first.astype(int) - (counts.cumsum() - counts), counts)
