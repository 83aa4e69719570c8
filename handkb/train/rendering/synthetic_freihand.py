"""Synthetic hands, written in FreiHAND's layout. The vertices are the open hand's, and there is no MANO file."""

import json
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import PIL.Image

from handkb.hand.rig import OpenRig
from handkb.support.errors import InputError
from handkb.support.files import atomic, write_bytes
from handkb.support.progress import track
from handkb.train.data.freihand import SYNTHETIC_MARKER as MARKER
from handkb.train.data.freihand import VERSIONS, Part, image_name
from handkb.train.rendering.synthetic import photograph, random_scene

GREEN_SCREEN = (70, 130, 50)


def write_synthetic(root: Path, training: int, evaluation: int, seed: int = 0) -> None:
    if min(training, evaluation, seed) < 0:
        raise InputError("the numbers of samples and the seed must not be negative")
    if root.exists() and any(root.iterdir()):
        raise InputError(f"{root}: is not empty; choose a new folder, so that no real data is overwritten")
    write_bytes(root / MARKER, f"Rendered by handkb from its open hand, with seed {seed}.\n".encode())
    _write_part(root, "training", training, len(VERSIONS), seed)
    _write_part(root, "evaluation", evaluation, 1, seed)


def _write_part(root: Path, part: Part, samples: int, versions: int, seed: int) -> None:
    if not samples:
        return
    model, folder = OpenRig(), root / part / "rgb"
    folder.mkdir(parents=True)
    with ExitStack() as stack:
        paths = {
            name: stack.enter_context(atomic(root / f"{part}_{name}.json")) for name in ("K", "xyz", "verts", "scale")
        }
        files = {name: stack.enter_context(path.open("w")) for name, path in paths.items()}
        for sample in track(range(samples), f"Rendering {part} samples"):
            random = np.random.default_rng([seed, versions, sample])
            scene = random_scene(model, random)
            for version in range(versions):
                green = np.full((scene.size, scene.size, 3), GREEN_SCREEN, np.uint8)
                image = photograph(scene, random, green if part == "training" and version == 0 else None)
                PIL.Image.fromarray(image).save(folder / image_name(sample + samples * version), quality=92)
            joints_m = scene.hand.joints_m
            scale_m = np.linalg.norm(joints_m[10] - joints_m[9])
            for name, value in zip(files, (scene.camera.matrix, joints_m, scene.hand.vertices_m, scale_m), strict=True):
                files[name].write((", " if sample else "[") + json.dumps(np.asarray(value).round(7).tolist()))
        for file in files.values():
            file.write("]")
