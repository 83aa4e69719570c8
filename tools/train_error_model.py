"""Teach a checkpoint to predict its own errors, from photos with 3D labels that it was not trained on.

Run `handkb calibrate` afterwards, on other photos.
"""

import os
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import tyro

from handkb.cli.reporting import guarded
from handkb.estimate.estimator import HandEstimator
from handkb.imaging.album import Album
from handkb.imaging.crop import Image
from handkb.runtime.manifest import Calibration, find_checkpoint, save_calibration
from handkb.support.errors import InputError
from handkb.support.files import atomic, read_arrays
from handkb.support.progress import track
from handkb.support.threads import cores
from handkb.train.data import alterations
from handkb.train.data.backgrounds import Backgrounds, replace_green_screen
from handkb.train.data.labels import read_labels
from handkb.train.data.views import random_occlusion
from handkb.train.evaluation.error_learning import ErrorExamples, error_examples, learn
from handkb.train.evaluation.reads import Read

NEW_BACKGROUND, OCCLUDED, CUT, GREY, GLOVED = 0.7, 0.55, 0.15, 0.12, 0.08
"""How often each change is made to a copy."""
NO_FLOORS = (1e-3,) * 3


def main(
    labels: list[Path],
    /,
    checkpoint: Path,
    examples: Path,
    copies: tuple[float, ...] = (),
    backgrounds: Path | None = None,
    steps: int = 1500,
) -> None:
    """The weights go into the checkpoint's manifest.

    Args:
        labels: Label files with 3D joints. Their keypoints count only if the file trusts them fully.
        checkpoint: The folder of the checkpoint to change.
        examples: An npz file that keeps the examples. If it exists, they are not collected again.
        copies: For each file, how many occluded, cut, grey or gloved copies of a photo are read beside it; else 1.
        backgrounds: A folder of photos to replace green screens with.
        steps: Of training.
    """
    if not labels or len(copies) not in (0, len(labels)):
        raise InputError(f"expected label files, and a number of copies for each, not {len(labels)} and {len(copies)}")
    if not examples.exists():
        files, workers = dict(zip(labels, copies or [1.0] * len(labels), strict=True)), cores()
        HandEstimator(checkpoint)  # It is translated once, and not by every worker.
        os.environ["OMP_NUM_THREADS"] = "1"
        with ProcessPoolExecutor(workers, get_context("spawn")) as pool:
            parts = [pool.submit(collect, checkpoint, files, backgrounds, n, workers) for n in range(workers)]
            columns = map(np.concatenate, zip(*(part.result() for part in parts), strict=True))
        with atomic(examples) as temporary:
            np.savez(temporary, **dict(zip(ErrorExamples._fields, columns, strict=True)))  # type: ignore[arg-type]
    weights = learn(ErrorExamples(**read_arrays(examples, *ErrorExamples._fields)), steps)
    unit = replace(Calibration(1.0, 1.0, 1.0, depth=1.0), kinematic=True, floors=NO_FLOORS, error_model=weights)
    save_calibration(find_checkpoint(checkpoint), unit)
    print(f"{checkpoint}: has its error model; now run handkb calibrate")


def collect(
    checkpoint: Path, files: dict[Path, float], backgrounds: Path | None, worker: int, workers: int
) -> ErrorExamples:
    estimator, scenery, random = HandEstimator(checkpoint), Backgrounds(backgrounds), np.random.default_rng(worker)

    def reads(path: Path, copies: float) -> Iterator[Read]:
        labels = read_labels(path)
        album, convention, exact = Album(labels.album), labels.source.convention, labels.source.trust.keypoints >= 1
        rows = [(name, hands[0]) for name, hands in labels.photos.items() if len(hands) == 1][worker::workers]
        for name, label in track(rows, f"Reading {path.name}", show=not worker):
            if label.joints_m is None:
                raise InputError(f"{path}: {name} has no joints_m")
            image = album.read(name).pixels
            (hand,) = estimator.predict(image, cropped=True, side=label.side)
            yield Read(hand, label.joints_m, convention, label.keypoints_px if exact else None)
            for _ in range(int(copies + random.random())):
                copy, moved_px = altered(image, label.keypoints_px if exact else hand.keypoints_px, scenery, random)
                (other,) = estimator.predict(copy, cropped=True, side=label.side)
                yield Read(other, label.joints_m, convention, moved_px if exact else None)

    return error_examples([read for path, copies in files.items() for read in reads(path, copies)])


def altered(
    image: Image, keypoints_px: np.ndarray, backgrounds: Backgrounds, random: np.random.Generator
) -> tuple[Image, np.ndarray]:
    share = alterations.hand_share(image, keypoints_px)
    if share is not None and image.shape[0] == image.shape[1] and random.random() < NEW_BACKGROUND:
        image = replace_green_screen(image, random, backgrounds)
    if share is not None and random.random() < GLOVED:
        image = alterations.gloved(image, share, random)
    if random.random() < CUT:
        image, keypoints_px, _ = alterations.cut_off(image, keypoints_px, random)
    elif random.random() < OCCLUDED:
        image, keypoints_px, _ = random_occlusion(random, int(random.integers(2**31))).apply(image, keypoints_px, "")
    return alterations.grey(image) if random.random() < GREY else alterations.relit(image, random), keypoints_px


if __name__ == "__main__":
    raise SystemExit(guarded(lambda: tyro.cli(main, description=__doc__)))
