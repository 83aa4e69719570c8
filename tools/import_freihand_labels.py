"""Turn freihand_labels.npz into label files: one for each way in which its labels were made."""

from pathlib import Path

import numpy as np
import tyro

from handkb.cli.reporting import guarded
from handkb.hand.camera import Camera
from handkb.support.files import read_arrays
from handkb.support.ownership import Claim
from handkb.train.data.freihand import image_name
from handkb.train.data.labels import LabelledHand, Labels, Source, Trust
from handkb.train.labelling import save_labels

KINDS = {
    "official": ("FreiHAND's authors", Trust()),
    "carried": ("FreiHAND's authors, moved into this camera by a model", Trust(0.3, 0.6, 1.0)),
    "triangulated": ("model-labelled from eight views", Trust(0.3, 0.4, 0.5)),
}
VALIDATION = {"validation": KINDS["carried"]}
UNTRUSTED = {"untrusted": ("FreiHAND's authors; exact in articulation, but misplaced by a model", Trust(0.0, 0.0, 1.0))}


def main(
    table: Path,
    photos: Path,
    /,
    out: Path = Path("labels"),
    untrusted: bool = False,
    validation: bool = False,
    overwrite: bool = False,
) -> None:
    """Unless `validation` is asked for, only rows of the `train` split are written.

    Args:
        table: freihand_labels.npz.
        photos: The folder of FreiHAND's 32,560 green-screen photos.
        out: The folder for the label files.
        untrusted: Instead of the trusted rows, write the carried ones that miss their photo. No pose is trained on
            those, and their articulation is exact, so they show a checkpoint's errors on new photos.
        validation: Instead, write the trusted rows of the `validation` split, to calibrate fused views on.
        overwrite: Replace files that are not this tool's unchanged result of the same table.
    """
    rows = read_arrays(table, "split", "trusted", "source", "joints_m", "intrinsics")
    kinds = VALIDATION if validation else UNTRUSTED if untrusted else KINDS
    paths = {kind: out / f"freihand-{kind}.jsonl" for kind in kinds}
    claims = {kind: Claim([path], [table], overwrite=overwrite) for kind, path in paths.items()}
    for kind, (labeller, trust) in kinds.items():
        in_split = (rows["split"] == ("validation" if validation else "train")) & (
            rows["trusted"] != (kind == "untrusted")
        )
        chosen = np.flatnonzero(in_split & (validation | (rows["source"] == kind.replace("untrusted", "carried"))))
        joints_m, intrinsics = (rows[name][chosen].astype(float) for name in ("joints_m", "intrinsics"))
        hands = {
            image_name(row): [LabelledHand.of_joints("right", joints, Camera(*camera))]
            for row, joints, camera in zip(chosen.tolist(), joints_m, intrinsics, strict=True)
        }
        save_labels(claims[kind], Labels(photos, labeller, hands, Source("mano", trust)))
        print(f"{paths[kind]}: {len(hands)} hands")


if __name__ == "__main__":
    raise SystemExit(guarded(lambda: tyro.cli(main, description=__doc__)))
