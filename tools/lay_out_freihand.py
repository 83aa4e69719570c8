"""Lay out the rows of freihand_labels.npz whose articulation is FreiHAND's own, as FreiHAND's archive is."""

import shutil
from pathlib import Path

import numpy as np
import tyro

from handkb.cli.reporting import guarded
from handkb.hand.camera import Camera
from handkb.support.errors import InputError
from handkb.support.files import read_arrays, write_json
from handkb.support.ownership import Claim
from handkb.train.data.freihand import INSTANTS, image_name

PARTS = {"training": ("train", ["official", "carried"]), "evaluation": ("test", ["official"])}


def main(table: Path, photos: Path, /, out: Path, overwrite: bool = False) -> None:
    """Training gets the trusted official and carried rows of `train`, and evaluation the official rows of `test`.

    Args:
        table: freihand_labels.npz.
        photos: The folder of FreiHAND's 32,560 green-screen photos.
        out: The folder for the set.
        overwrite: Replace files that are not this tool's unchanged result of the same table.
    """
    rows = read_arrays(table, "split", "trusted", "source", "instant", "joints_m", "intrinsics")
    if photos.resolve() in [(out / part / "rgb").resolve() for part in PARTS]:
        raise InputError(f"{photos}: is read by this tool, so no result can take its place; choose another --out")
    names = [f"{part}_{name}.json" for part in PARTS for name in ("xyz", "K", "scale", "verts")]
    claim = Claim([out / name for name in (*names, INSTANTS)], [table], overwrite=overwrite)
    with claim.writing() as folder:
        counts = {part: lay_out(rows, photos, folder, part) for part in PARTS}
    for part, count in counts.items():
        print(f"{out / part / 'rgb'}: {count} samples")


def lay_out(rows: dict[str, np.ndarray], photos: Path, out: Path, part: str) -> int:
    split, sources = PARTS[part]
    chosen = np.flatnonzero((rows["split"] == split) & rows["trusted"] & np.isin(rows["source"], sources))
    (folder := out / part / "rgb").mkdir(parents=True)
    for number, row in enumerate(chosen.tolist()):
        shutil.copyfile(photos / image_name(row), folder / image_name(number))
    joints_m = rows["joints_m"][chosen].astype(float)
    tables = {
        f"{part}_K.json": np.array([Camera(*lens).matrix for lens in rows["intrinsics"][chosen].tolist()]),
        f"{part}_xyz.json": joints_m,
        f"{part}_scale.json": np.linalg.norm(joints_m[:, 10] - joints_m[:, 9], axis=-1),
    }
    for name, values in (tables | ({INSTANTS: rows["instant"][chosen]} if part == "training" else {})).items():
        write_json(out / name, values.round(6).tolist(), None)
    return len(chosen)


if __name__ == "__main__":
    raise SystemExit(guarded(lambda: tyro.cli(main, description=__doc__)))
