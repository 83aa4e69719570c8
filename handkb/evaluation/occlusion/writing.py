"""An occluded set on disk: lossless pictures and their `truth.npz`, which every command reads like any other."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import PIL.Image

from handkb.core.files import atomic
from handkb.core.progress import track
from handkb.data.occlusion import Occlusion
from handkb.evaluation.samples import Sample


def write_occluded(folder: Path, samples: Sequence[Sample], occlusion: Occlusion) -> None:
    """`truth.npz` comes last, so a folder that has one is whole. It also says which joints are `hidden`."""
    names, keypoints_px, hidden = [f"{sample.name}.png" for sample in samples], [], []
    for name, sample in track(list(zip(names, samples, strict=True)), f"Writing {folder}"):
        picture = sample.under(occlusion)
        with atomic(folder / name) as temporary:
            PIL.Image.fromarray(picture.pixels).save(temporary, compress_level=1)
        keypoints_px.append(picture.keypoints_px)
        hidden.append(picture.hidden)
    arrays: dict[str, object] = {
        "names": names,
        "side": [s.side for s in samples],
        "joints_m": [s.joints_m for s in samples],
        "hidden": hidden,
    }
    if convention := samples[0].convention:
        arrays["convention"] = convention
    if all(sample.keypoints_px is not None for sample in samples):
        arrays["keypoints_px"] = keypoints_px
    if all(sample.vertices_m is not None for sample in samples):
        arrays["vertices_m"] = [sample.vertices_m for sample in samples]
    with atomic(folder / "truth.npz") as temporary:
        np.savez(temporary, allow_pickle=False, **{name: np.array(values) for name, values in arrays.items()})
