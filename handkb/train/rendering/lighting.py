"""Two lamps and the sky, with soft shadows. Spheres stand in for whatever casts them."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

PENUMBRA = 0.2
"""A shadow's edge widens by this for each metre from what casts it."""


@dataclass(frozen=True)
class Lighting:
    towards: Float[np.ndarray, "2 3"]
    """From the surface to each lamp, in the camera's frame."""
    colours: Float[np.ndarray, "3 3"]
    """Of the two lamps and of the sky."""
    gloss: float

    @classmethod
    def drawn(cls, random: np.random.Generator) -> "Lighting":
        towards = random.normal([0, 0, -0.7], [0.8, 0.8, 0.45], (2, 3))
        strengths = random.dirichlet([2.2, 1.0, 3.0]) * random.uniform(0.8, 1.4)
        colours = strengths[:, None] * (1 + np.outer(random.normal(0, 0.07, 3), [1, 0, -1.2]))
        return cls(towards / np.linalg.norm(towards, axis=-1, keepdims=True), colours, random.uniform(0, 0.22))

    def at(
        self,
        points_m: Float[np.ndarray, "n 3"],
        normals: Float[np.ndarray, "n 3"],
        spheres_m: Float[np.ndarray, "spheres 4"],
    ) -> Float[np.ndarray, "n 4"]:
        """The red, green and blue light at each point, and its highlight. A sphere is a centre and a radius."""
        points, normals, lamps = (
            part.astype(np.float32) for part in (points_m - spheres_m[0, :3], normals, self.towards)
        )
        centres, radii = np.float32(spheres_m[:, :3] - spheres_m[0, :3]), np.float32(spheres_m[:, 3])
        squares = (np.square(points).sum(1)[:, None] + np.square(centres).sum(1) - 2 * points @ centres.T).clip(1e-8)
        above = normals @ centres.T - (normals * points).sum(1)[:, None]
        sky = np.exp(-1.2 * (above.clip(0) / np.sqrt(squares) * (radii**2 / squares).clip(max=1)).sum(1))
        light, highlight = np.outer(sky, self.colours[2]), np.zeros(len(points))
        for lamp, colour in zip(lamps, self.colours, strict=False):
            ahead = centres @ lamp - (points @ lamp)[:, None]
            beside = np.sqrt((squares - ahead**2).clip(0))
            clear = 0.5 + (beside - radii) / (2 * PENUMBRA * ahead.clip(1e-3))
            lit = np.where((ahead > radii) & (above > -0.3 * radii), clear, 1).min(1).clip(0, 1)
            halfway = (lamp + [0, 0, -1]) / np.linalg.norm(lamp + [0, 0, -1])
            facing = (normals @ lamp + 0.15).clip(0) / 1.15  # Light that enters skin wraps a little round it.
            light += np.outer(lit * facing, colour) + np.outer((1 - lit) * facing, colour * [0.16, 0.07, 0.05])
            highlight += lit * colour[1] * (normals @ halfway).clip(0) ** 14
        return np.column_stack([light, 255 * self.gloss * highlight])
