"""handkb calibrate"""

from pathlib import Path
from typing import Annotated

import tyro

from handkb.runtime.manifest import read_manifest, shipped
from handkb.support.errors import InputError
from handkb.train.data.backgrounds import Backgrounds
from handkb.train.fitting.pipeline import Fitting, Truth, complete
from handkb.train.importing import import_labels


def calibrate(
    folders: list[Path],
    /,
    checkpoint: Path,
    device: str = "auto",
    mano: Path | None = None,
    occluded: bool = False,
    labels: tuple[Path, ...] = (),
    backgrounds: Path | None = None,
    fitting: Annotated[Fitting, tyro.conf.arg(name="")] = Fitting(),
) -> None:
    """Fit a checkpoint's error bars, and print their held-out coverage. These are the last steps of `handkb train`.

    It needs nine hands or instants, and leaves the checkpoint as it was if it fails. Each folder has the same weight,
    and must alone show the promise of "reliable" kept, with 75 % confidence. With --held-out it first trains the error
    head. The wrist's depth needs intrinsics, and its angles 50 labels with a forearm in --instants. The threshold of a
    touch needs 50 near misses. Fused views need 9 instants with several views, and the limits on a rig 20 pairs with
    intrinsics and exact keypoints. Hands from keypoints need true keypoints.

    Args:
        folders: Each holds photos and truth.npz. FOLDER:mano says that its joints follow MANO's convention.
        checkpoint: The folder of the checkpoint to change.
        device: auto, cpu or cuda.
        mano: The MANO file of a checkpoint that was trained with one.
        occluded: Also fit on occluded copies of the photos.
        labels: Label files for the parts of the detector that are trained anew.
        backgrounds: A folder of photos without hands, for the altered copies that the heads learn from.
    """
    if not (folders or fitting.halves):
        raise InputError("no folder with truth.npz was given")
    if str(checkpoint) in shipped() and not checkpoint.exists():
        raise InputError(f"{checkpoint}: is shipped with handkb; copy {shipped()[str(checkpoint)]}, and name the copy")
    manifest, truth = read_manifest(checkpoint, mano), Truth.read(folders, fitting)
    complete(manifest, truth, fitting, list(map(import_labels, labels)), Backgrounds(backgrounds), device, occluded)
