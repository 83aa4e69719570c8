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
    normals = np.zeros_like(vertices)
    np.add.at(normals, faces, np.cross(b - a, c - a)[:, None])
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
    window[:] = (window * (1 - layer[..., 3:]) + layer[..., :3]).round().clip(0, 255)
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
    low = np.ceil(corners.min(1)).clip(0, size).astype(int)
    spans = (np.floor(corners.max(1)).clip(-1, size - 1).astype(int) - low + 1).clip(0)
    counts = spans.prod(1) * ((areas < -1e-9) & (depths_m[faces] > _NEAR_M).all(1))

    face = np.repeat(np.arange(len(faces)), counts)
    y, x = np.divmod(np.arange(len(face)) - np.repeat(counts.cumsum() - counts, counts), spans[face, 0])
    x, y = x + low[face, 0], y + low[face, 1]
    weights = (planes[face, :, 0] * x[:, None] + planes[face, :, 1] * y[:, None] + planes[face, :, 2]) / areas[
        face, None
    ]
    inside = (weights >= -1e-9).all(1)
    face, pixel = face[inside], (y * width + x)[inside]
    weights = weights[inside] / depths_m[faces[face]]
    nearness = weights.sum(1)

    nearest = np.zeros(width * height)
    np.maximum.at(nearest, pixel, nearness)
    seen = nearness == nearest[pixel]
    picture = np.zeros((width * height, values.shape[1]), np.float32)
    picture[pixel[seen]] = np.einsum("nk,nkc->nc", weights[seen] / nearness[seen, None], values[faces[face[seen]]])
    return picture.reshape(height, width, -1)
