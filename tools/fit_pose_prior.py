"""Fit the prior over poses to real hands' 3D joints. No photo is read."""

from pathlib import Path

import numpy as np
import tyro

from handkb.cli.reporting import guarded
from handkb.networks.open_hand import OpenHand
from handkb.support.files import atomic
from handkb.train.data.pose_sets import fit_poses, read_pose_set
from handkb.train.pose_prior import ASSET, fit_pose_prior

POSES_A_SET = 4000


def main(poses: list[Path], /, out: Path = ASSET) -> None:
    """Each set counts alike.

    Args:
        poses: npz files with joints_m (n, 21, 3) of right hands. Write FILE:mano for one in MANO's convention.
        out: The file to write.
    """
    angles, _ = fit_poses(OpenHand(), np.concatenate([read_pose_set(file, POSES_A_SET) for file in poses]), 1.0)
    prior = fit_pose_prior(angles)
    with atomic(out) as temporary:
        np.savez_compressed(temporary, **{name: part.float().numpy() for name, part in prior._asdict().items()})
    print(f"{out}: {len(angles)} poses, usually {prior.usual:.2f} deviations away")


if __name__ == "__main__":
    raise SystemExit(guarded(lambda: tyro.cli(main, description=__doc__)))
