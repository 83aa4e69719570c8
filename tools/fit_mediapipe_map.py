"""Fit the map from the open hand's joints to MediaPipe's keypoints, on rendered hands, whose joints are exact."""

from pathlib import Path

import numpy as np
import torch
import tyro
from fit_joint_maps import LOST_MM, across_mm, regress

from handkb.cli.reporting import guarded
from handkb.hand.conventions import MEDIAPIPE_ASSET
from handkb.imaging.crop import Crop
from handkb.runtime.downloads import LANDMARK
from handkb.runtime.graphs import ImageNetwork
from handkb.support.errors import InputError
from handkb.support.files import atomic
from handkb.support.progress import track
from handkb.support.terms import require_permissive
from handkb.train.data.labels import read_labels
from handkb.train.evaluation.samples import of_labels, spaced
from handkb.train.fitting.cover_examples import read_crop


def main(labels: Path, /, hands: int = 2000, out: Path = MEDIAPIPE_ASSET) -> None:
    """Write the map, and print how near it comes.

    Args:
        labels: A label file from tools/render_hands.py.
        hands: How many photos MediaPipe's landmark network reads.
        out: The map's file.
    """
    if not (file := read_labels(labels)).is_rendered:
        raise InputError(f"{labels}: expected rendered hands")
    require_permissive(labels, file.all_terms)
    network, rows = ImageNetwork(LANDMARK), []
    for sample in track(spaced(of_labels([file])[0], hands), "Reading photos"):
        image, points_px = sample.load(), sample.landmarks_px
        for _ in range(2):  # The second crop is the one that MediaPipe itself would choose.
            points_px = read_crop(network, image, Crop.around(points_px, sample.side == "left"))[0]
        if sample.camera:
            rows.append((sample.joints_m, sample.camera.normalise(points_px)))
    joints_m, rays = (torch.tensor(np.array(each)) for each in zip(*rows, strict=True))
    kept = across_mm(joints_m, rays).norm(dim=-1).mean(1) < LOST_MM / 2
    joints_m, rays = joints_m[kept], rays[kept]
    mapping = regress(joints_m, rays)
    with atomic(out) as temporary:
        np.savez(temporary, open_to_mediapipe=mapping.numpy())
    before, after = (across_mm(each, rays).norm(dim=-1).mean() for each in (joints_m, mapping @ joints_m))
    print(f"{out}: {len(rays)} hands miss MediaPipe's keypoints by {before:.1f} mm, mapped {after:.1f}")


if __name__ == "__main__":
    raise SystemExit(guarded(lambda: tyro.cli(main, description=__doc__)))
