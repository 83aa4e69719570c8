"""From meshes to a photo: what each pixel shows, its colour in the light, and what a camera makes of that."""

from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, Int

from handkb.hand.camera import Camera
from handkb.imaging.crop import Image
from handkb.imaging.raster import rasterise, vertex_normals
from handkb.train.data.backgrounds import Backgrounds
from handkb.train.rendering.figure import Part
from handkb.train.rendering.lighting import Lighting, openness
from handkb.train.rendering.props import Mesh
from handkb.train.rendering.surface import Skin

SIZE, DRAWN = 224, 288
"""A picture is drawn larger than it is kept, which smooths its edges."""
WALL_SHARE, WALL_SHADOW_SHARE, SKIN_BEHIND_SHARE, MOTION_SHARE, GREY_SHARE = 0.3, 0.3, 0.1, 0.12, 0.03


class Fragments(NamedTuple):
    """What the meshes show at each pixel that they cover, in a picture of `DRAWN` pixels a side."""

    mesh: Mesh
    camera: Camera
    pixels: Int[np.ndarray, " n"]
    owners: Int[np.ndarray, " n"]
    """The number of the part."""
    depths_m: Float[np.ndarray, " n"]
    normals: Float[np.ndarray, "3 n"]
    marks: Float[np.ndarray, "4 n"]

    @classmethod
    def of(cls, parts: list[Part], camera: Camera) -> "Fragments":
        starts = np.cumsum([0] + [len(part.mesh.vertices_m) for part in parts])
        vertices_m = np.vstack([part.mesh.vertices_m for part in parts])
        faces = np.vstack([part.mesh.faces + start for part, start in zip(parts, starts, strict=False)])
        values = np.zeros((len(vertices_m), 9), np.float32)
        values[:, 1], values[:, 2:5] = vertices_m[:, 2], vertex_normals(vertices_m, faces)
        for number, part in enumerate(parts):
            own = values[starts[number] : starts[number + 1]]
            own[:, 0], own[:, 5:] = number + 1, 0 if part.marks is None else part.marks
        zoom = DRAWN / SIZE
        x, y = (zoom * (centre + 0.5) - 0.5 for centre in (camera.cx, camera.cy))
        camera = Camera(zoom * camera.fx, zoom * camera.fy, x, y)
        layer = rasterise(camera.project(vertices_m), vertices_m[:, 2], faces, values, np.full(2, DRAWN))
        pixels = np.flatnonzero(layer[..., 0] > 0.5)
        seen = np.ascontiguousarray(layer.reshape(-1, 9).take(pixels, 0).T)
        owners = (seen[0] - 0.5).astype(int)
        return cls(Mesh(vertices_m, faces), camera, pixels, owners, seen[1], _unit(seen[2:5]), seen[5:])

    def plane(self, values: np.ndarray) -> Float[np.ndarray, "drawn drawn"]:
        """The values in their places, and zero elsewhere."""
        plane = np.zeros(DRAWN * DRAWN, np.float32)
        plane[self.pixels] = values
        return plane.reshape(DRAWN, DRAWN)


def surfaces(
    seen: Fragments, parts: list[Part], backgrounds: Backgrounds, random: np.random.Generator
) -> tuple[np.ndarray, ...]:
    """Each pixel's linear colour, its gloss, its relief in metres, and whether it is bare skin."""
    colours = np.empty((3, len(seen.pixels)), np.float32)
    gloss, relief_m, bare = np.zeros((3, len(seen.pixels)), np.float32)
    for number, (_, surface, _) in enumerate(parts):
        own = np.flatnonzero(seen.owners == number)
        if isinstance(surface, Skin):
            colours[:, own], gloss[own], relief_m[own] = surface.at(seen.marks.take(own, 1))
            bare[own] = surface.glove is None
        else:
            colours[:, own], gloss[own] = surface.colour[:, None], surface.gloss
            if surface.pattern and len(own) > 300:
                pattern = cv2.resize(backgrounds(random, 96), (DRAWN, DRAWN)).reshape(-1, 3).take(seen.pixels[own], 0)
                colours[:, own] = (surface.colour + surface.pattern * (pattern - surface.colour)).T
    return np.square(colours / 255), gloss, relief_m, bare


def shaded(
    seen: Fragments, surface: tuple[np.ndarray, ...], centre_m: np.ndarray, lighting: Lighting
) -> Float[np.ndarray, "3 n"]:
    """The light from each pixel, at an exposure that keeps the surfaces about as bright as their colours."""
    (colours, gloss, relief_m, bare), camera = surface, seen.camera
    rows, columns = np.divmod(seen.pixels, DRAWN)
    rays = np.stack([(columns - camera.cx) / camera.fx, (rows - camera.cy) / camera.fy, np.ones(len(rows))])
    pixel_m = float(centre_m[2] / camera.fx)
    lit = lighting.lit(seen.mesh, centre_m, rays * seen.depths_m, seen.normals)
    opening = openness(seen.plane(seen.depths_m), seen.pixels, seen.normals, pixel_m)
    soft, covered = (
        cv2.GaussianBlur(seen.plane(each), (5, 5), 1.2).take(seen.pixels) for each in (lit, np.ones_like(lit))
    )
    relief, normals = seen.plane(relief_m / (8 * pixel_m)), seen.normals.copy()
    for axis in (0, 1):
        normals[axis] -= cv2.Sobel(relief, -1, 1 - axis, axis).take(seen.pixels).clip(-0.35, 0.35)
    diffuse, highlights = lighting.at(_unit(normals), soft / covered, opening, bare)
    return np.asarray((colours * diffuse + gloss * highlights) / (np.percentile(diffuse[1, ::7], 75) + 0.04))


def photograph(
    light: Float[np.ndarray, "3 n"], seen: Fragments, background: Image, random: np.random.Generator
) -> Image:
    """The lit pixels over a background, through a camera's exposure, tone curve, lens, sharpening and noise."""
    balance = 1 + random.normal(0, 0.06) * np.array([1, 0, -1]) + random.normal(0, 0.025) * np.array([0, 1, 0])
    light = light.clip(0) * (np.exp(random.normal(-0.05, 0.38)) * balance).astype(np.float32)[:, None]
    tones = 255 * np.sqrt(light / np.sqrt(np.sqrt(1 + np.square(np.square(light)))))  # Highlights roll off.
    layer: np.ndarray = np.zeros((DRAWN * DRAWN, 4), np.uint8)
    layer[seen.pixels] = np.column_stack([tones.T + 0.5, np.full(len(seen.pixels), 255)]).clip(max=255)
    layer = cv2.resize(layer.reshape(DRAWN, DRAWN, 4), (SIZE, SIZE), interpolation=cv2.INTER_AREA)
    clear: np.ndarray = 255 - layer[..., 3]
    if random.random() < WALL_SHADOW_SHARE:
        shift = np.column_stack([np.eye(2), random.normal(0, 12, 2)])
        shadow = cv2.blur(cv2.warpAffine(255 - clear, shift, (SIZE, SIZE)), (int(random.integers(3, 24)),) * 2)
        clear = cv2.multiply(clear, 255 - cv2.convertScaleAbs(shadow, alpha=random.uniform(0.1, 0.5)), scale=1 / 255)
    behind = cv2.multiply(background, cv2.cvtColor(clear, cv2.COLOR_GRAY2RGB), scale=1 / 255)
    image = cv2.filter2D(cv2.add(behind, cv2.cvtColor(layer, cv2.COLOR_RGBA2RGB)), -1, _response(random))
    vivid = 0 if random.random() < GREY_SHARE else random.uniform(0.75, 1.2)
    image = cv2.transform(image, vivid * np.eye(3) + (1 - vivid) / 3)
    floor, levels = random.uniform(0, 18), np.arange(256) / 255
    image = cv2.LUT(image, (floor + (255 - floor) * levels ** random.uniform(0.85, 1.25)).astype(np.uint8))
    grain = random.integers(0, 256, (int(random.choice([SIZE, SIZE * 2 // 3])),) * 2, np.uint8)
    grain, strength = cv2.cvtColor(cv2.resize(grain, (SIZE, SIZE)), cv2.COLOR_GRAY2RGB), random.exponential(0.02)
    return cv2.addWeighted(image, 1, grain, strength, -127.5 * strength)


def backdrop(backgrounds: Backgrounds, skin: Skin, random: np.random.Generator) -> Image:
    """Some are as plain as a wall, and some have a patch of the person's own colour, as a face or a chest is."""
    background = backgrounds(random, SIZE)
    if random.random() < WALL_SHARE:
        wall = random.uniform(50, 235) * random.normal(1, 0.08, (2, 2, 1)) * random.normal([1.02, 1, 0.96], 0.04)
        plain, kept = cv2.resize(wall.clip(0, 255).astype(np.uint8), (SIZE, SIZE)), random.uniform(0.03, 0.4)
        background = cv2.addWeighted(background, kept, plain, 1 - kept, 0)
    if random.random() >= SKIN_BEHIND_SHARE:
        return background
    share, shading = np.zeros((SIZE, SIZE), np.float32), random.uniform(0.55, 1.05, (5, 5, 1))
    centre, extent = random.uniform([[0], [110]], [[SIZE], [220]], (2, 2)).tolist()
    cv2.ellipse(share, (centre, extent, random.uniform(0, 180)), 1, -1)
    patch = cv2.resize((shading * skin.back).clip(0, 255).astype(np.uint8), (SIZE, SIZE), interpolation=cv2.INTER_CUBIC)
    share = 0.85 * cv2.blur(share, (4, 4))
    return cv2.blendLinear(patch, background, share, 1 - share)


def _response(random: np.random.Generator) -> Float[np.ndarray, "7 7"]:
    """Blur, at times along a movement; sharpening; and a random gain at each high frequency (Zhao et al., 2025).

    The kernel is symmetric about its centre, so it moves no edge.
    """
    offsets, angle = np.mgrid[-3:4, -3:4], random.uniform(0, np.pi)
    along, across = np.tensordot([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]], offsets, 1)
    sigma = 0.42 + random.exponential(0.2)
    length = sigma + (random.random() < MOTION_SHARE) * random.uniform(0.5, 2)
    lens, wide = (np.exp(-0.5 * ((along / (length + s)) ** 2 + (across / (sigma + s)) ** 2)) for s in (0, 1))
    kernel = lens / lens.sum() + random.uniform(0, 0.7) * (lens / lens.sum() - wide / wide.sum())
    ripple = random.normal(0, 0.1, (7, 7)) * wide / wide.sum() ** 0.75
    kernel += ripple + ripple[::-1, ::-1] - 2 * ripple.sum() * wide / wide.sum()
    return np.asarray(kernel)


def _unit(vectors: Float[np.ndarray, "3 n"]) -> Float[np.ndarray, "3 n"]:
    return np.asarray(vectors / np.sqrt(np.square(vectors).sum(0) + 1e-12))
