"""Two lamps and the room's light. The first lamp casts soft shadows, and the room's light is dimmed in hollows.

Light is linear here. Arrays of pixels have the channels first.
"""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from handkb.imaging.raster import rasterise
from handkb.train.rendering.props import Mesh

SHADOW_TEXELS, SHADOW_REACH_M = 112, 0.14
HOLLOW_M = 0.024
"""What lies within this of a point keeps light from it."""
_TURNS = np.arange(16)
_SPIRAL = (0.07 * 12 ** (_TURNS / 15) * np.array([np.cos(2.4 * _TURNS), np.sin(2.4 * _TURNS)])).T
"""Places in the unit disc, most of them near its centre."""
_BLEEDING = np.array([[0.2], [0.05], [0.03]], np.float32)
"""Light that has passed through skin, or between two fingers, comes out red."""


@dataclass(frozen=True)
class Lighting:
    towards: Float[np.ndarray, "3 3"]
    """From the surface to each lamp, and to the room's bright side, in the camera's frame."""
    colours: Float[np.ndarray, "3 3"]
    """Of the two lamps and of the room."""
    penumbra_m: float

    @classmethod
    def drawn(cls, random: np.random.Generator) -> "Lighting":
        towards = random.normal(np.outer([0.5, 0.1, 0.3], [0, 0, -1]), [0.75, 0.75, 0.5])
        colours = random.dirichlet([2.6, 1.3, 1.6])[:, None] * (1 + np.outer(random.normal(0, 0.13, 3), [1, 0, -1.2]))
        return cls(towards / np.linalg.norm(towards, axis=-1, keepdims=True), colours, random.uniform(0.002, 0.007))

    def lit(
        self, mesh: Mesh, centre_m: np.ndarray, points_m: Float[np.ndarray, "3 n"], normals: Float[np.ndarray, "3 n"]
    ) -> Float[np.ndarray, " n"]:
        """The share of the first lamp that each point sees, by a map of the depths round `centre_m` from that lamp."""
        turn = Rotation.align_vectors([0, 0, -1], self.towards[0])[0].as_matrix()
        scale, middle = SHADOW_TEXELS / 2 / SHADOW_REACH_M, SHADOW_TEXELS / 2
        seen_m, size = (mesh.vertices_m - centre_m) @ turn.T + [0, 0, 2], np.full(2, SHADOW_TEXELS)
        nearness = rasterise(seen_m[:, :2] * scale + middle, seen_m[:, 2], mesh.faces, 4 - seen_m[:, 2:], size)[..., 0]
        nearness[[0, -1]] = nearness[:, [0, -1]] = 0
        x, y, z = (turn @ (points_m + (0.002 + 0.5 * self.penumbra_m) * normals - centre_m[:, None])).astype(np.float32)
        taps = (self.penumbra_m * _SPIRAL[[7, 11, 12, 13, 14, 15]].T[..., None]).astype(np.float32)
        columns, rows = (
            ((each + tap) * scale + middle).clip(0, size[0] - 1).ravel() for each, tap in zip((x, y), taps, strict=True)
        )
        ahead_m = nearness.take((rows + 0.5).astype(np.int32) * SHADOW_TEXELS + (columns + 0.5).astype(np.int32))
        return np.asarray(1 - ((ahead_m.reshape(6, -1) - (2 - z) - 0.002) / 0.004).clip(0, 1).mean(0))

    def at(
        self, normals: Float[np.ndarray, "3 n"], lit: np.ndarray, opening: np.ndarray, skin: np.ndarray
    ) -> tuple[Float[np.ndarray, "3 n"], Float[np.ndarray, "3 n"]]:
        """The diffuse light and the highlights, given what `lit` and `openness` say, and which points are skin."""
        halfway = self.towards[:2] + [0, 0, -1]
        halfway /= np.linalg.norm(halfway, axis=-1, keepdims=True)
        cosines, colours = self.towards.astype(np.float32) @ normals, self.colours.T.astype(np.float32)
        reaching = np.stack([lit * (0.25 + 0.75 * opening), opening, opening])
        facing = np.vstack([(cosines[:2] + 0.1).clip(0) / 1.1, 0.6 + 0.4 * cosines[2:]])
        direct, unshaded = colours @ (facing * reaching), colours @ np.maximum(facing, 0.35 + 0.35 * cosines)
        peaks = np.exp(14 * (halfway.astype(np.float32) @ normals - 1))
        grazing = np.square(np.square(1 + normals[2:].clip(max=0)))
        highlights = colours @ (np.vstack([peaks, 0.1 + 0.9 * grazing]) * reaching)
        return direct + (0.04 + _BLEEDING * skin) * (unshaded - direct), highlights


def openness(
    depths_m: Float[np.ndarray, "height width"], pixels: np.ndarray, normals: Float[np.ndarray, "3 n"], pixel_m: float
) -> Float[np.ndarray, " n"]:
    """The share of the room that each of these pixels sees past what the picture shows near it. No depth is 0."""
    offsets = (_SPIRAL * HOLLOW_M / pixel_m).round().astype(int)
    margin, width = int(np.abs(offsets).max()), depths_m.shape[1]
    padded = np.pad(depths_m, margin)
    places = pixels + pixels // width * 2 * margin + margin * (padded.shape[1] + 1)
    across_m = (offsets * pixel_m).astype(np.float32)
    deeper_m = padded.take(places + (offsets @ [1, padded.shape[1]])[:, None]) - padded.take(places)
    squares = np.square(deeper_m) + np.square(across_m).sum(1, keepdims=True) + 1e-8
    sines = (across_m @ normals[:2] + deeper_m * normals[2]) / np.sqrt(squares)
    return np.asarray(np.exp(-7 * ((sines - 0.1).clip(0) / (1 + squares / HOLLOW_M**2)).mean(0)))
