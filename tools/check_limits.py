"""Check the open hand's joint limits, its coupling rule and its thumb base against real poses."""

from pathlib import Path

import numpy as np
import torch
import tyro

from handkb.cli.reporting import guarded
from handkb.hand.skeleton import ANGLES
from handkb.networks.hand_model import TOLERANCE_DEG
from handkb.networks.open_hand import OpenHand
from handkb.train.data.pose_sets import FREE_STEPS, fit_poses, in_wrist_frame, read_pose_set
from handkb.train.task import coupling

FREE = 0.01
"""This weight of the limits settles only what the joints leave open, such as a straight finger's twist."""


def main(pose_sets: list[Path], /, most: int = 2000) -> None:
    """Print, for each set, the share of poses that breaks a limit and the limits that are broken most.

    Args:
        pose_sets: npz files with joints_m (n, 21, 3) of right hands. Write FILE:mano for one in MANO's convention.
        most: Poses of each set, evenly spaced.
    """
    model = OpenHand()
    for path in pose_sets:
        joints_m = read_pose_set(path, most)
        (poses, _), (_, misses) = fit_poses(model, joints_m, FREE, FREE_STEPS), fit_poses(model, joints_m, 1.0)
        broken = (model.limits.excess(poses).rad2deg() > TOLERANCE_DEG).numpy()
        shares = broken.reshape(len(poses), -1).mean(0)
        base = torch.cosine_similarity(in_wrist_frame(model, joints_m)[:, 1].mean(0), model.keypoints[1], 0).acos()
        lines = [
            f"{path.name}: {len(poses)} poses",
            f"over a limit by more than {TOLERANCE_DEG:g} degrees: {broken.any((1, 2)).mean():.1%}",
            f"in a finger's flexion: {broken[:, 3:, 0].any(1).mean():.1%}",
            f"in the thumb: {broken[:, :3].any((1, 2)).mean():.1%}",
            "most often: " + ", ".join(f"{ANGLES[n]} {shares[n]:.0%}" for n in np.argsort(-shares)[:8]),
            f"against the coupling rule: {(coupling(poses).rad2deg() > TOLERANCE_DEG).float().mean():.1%}",
            f"within the limits, a bone misses its direction by {misses.mean().rad2deg():.1f} degrees on average",
            f"the open hand's thumb base points {base.rad2deg():.0f} degrees away",
        ]
        print(*lines, sep="\n  ")


if __name__ == "__main__":
    raise SystemExit(guarded(lambda: tyro.cli(main, description=__doc__)))
