"""Moments at which several of FreiHAND's cameras saw one hand: what fusion is fitted to and judged by."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from handkb.estimate.assembly import Estimate
from handkb.estimate.estimator import HandEstimator
from handkb.hand.alignment import nearest_rotation
from handkb.hand.camera import Camera
from handkb.imaging.photo import read_photo
from handkb.support.files import read_arrays
from handkb.support.progress import track
from handkb.support.threads import one_blas_thread
from handkb.train.data.freihand import image_name


class Shot(NamedTuple):
    """One camera's photo of an instant, and its own estimate."""

    photo: Path
    estimate: Estimate
    truth_m: Float[np.ndarray, "21 3"]
    official: bool
    """Otherwise the articulation is exact, but a model estimated where the camera stood."""


Shots = Sequence[Shot]


@one_blas_thread()
def read_instants(estimator: HandEstimator, table: Path, photos: Path, split: str) -> list[Shots]:
    """The trusted rows of one split of freihand_labels.npz, each read as one right hand before its own camera."""
    rows = read_arrays(table, "split", "trusted", "source", "instant", "joints_m", "intrinsics")
    instants: dict[int, list[Shot]] = {}
    for row in track(np.flatnonzero((rows["split"] == split) & rows["trusted"]).tolist(), f"Reading {split}"):
        photo, camera = read_photo(path := photos / image_name(row)), Camera(*rows["intrinsics"][row].tolist())
        crops = estimator.locate(photo, True, "right")
        (estimate,) = estimator.place(photo, crops, estimator.runtime.regress(estimator.encode(photo, crops)), camera)
        shot = Shot(path, estimate, rows["joints_m"][row].astype(float), rows["source"][row] == "official")
        instants.setdefault(int(rows["instant"][row]), []).append(shot)
    return list(instants.values())


def official_pairs(instants: Sequence[Shots]) -> list[Shots]:
    return [pair for shots in instants for pair in combinations([shot for shot in shots if shot.official], 2)]


def drawn(instants: Sequence[Shots], views: int, draws: int = 1) -> Iterator[Shots]:
    """Random sets of this many views, from each instant that has enough."""
    random = np.random.default_rng(views)
    for shots in instants:
        for _ in range(draws * (len(shots) >= views)):
            yield [shots[n] for n in random.permutation(len(shots))[:views]]


def true_transforms(shots: Shots) -> list[Float[np.ndarray, "4 4"]]:
    """From the first camera into each, by their labels of the one hand."""
    first_m, transforms = shots[0].truth_m, np.tile(np.eye(4), (len(shots), 1, 1))
    for transform, shot in zip(transforms, shots, strict=True):
        transform[:3, :3] = nearest_rotation((shot.truth_m - shot.truth_m.mean(0)).T @ (first_m - first_m.mean(0)))
        transform[:3, 3] = shot.truth_m.mean(0) - transform[:3, :3] @ first_m.mean(0)
    return list(transforms)
