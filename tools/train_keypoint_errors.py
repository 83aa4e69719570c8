"""Learn and calibrate the error bars of a hand that is fitted to 2D keypoints alone, and find their usual misfit."""

import math
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import tyro

from handkb.cli.reporting import guarded
from handkb.estimate.estimator import HandEstimator
from handkb.estimate.from_keypoints import ASSET, KeypointCalibration, estimate_from_keypoints
from handkb.estimate.misfit import misfit
from handkb.hand.conventions import Convention
from handkb.imaging.album import Album
from handkb.imaging.crop import Crop, Image
from handkb.imaging.photo import read_photo
from handkb.runtime.manifest import Calibration
from handkb.support.files import write_json
from handkb.support.progress import track
from handkb.support.threads import one_blas_thread
from handkb.train.data.labels import LabelledHand, read_labels
from handkb.train.evaluation.calibration import USUAL_LEVEL, fit_calibration, unscaled
from handkb.train.evaluation.error_learning import error_examples, learn
from handkb.train.evaluation.reads import Read, blocks, cameras
from handkb.train.evaluation.truth import TruthSet, read_truth

DETECTED, GAPPED, MAX_NOISE, MAX_MISSING = 0.5, 0.2, 0.015, 0.4
"""How often the keypoints are the landmark network's and not the true ones, and how often some are left out. The
greatest noise, as a share of the hand's crop, and the greatest share of missing points."""


class Fitter:
    def __init__(self) -> None:
        self._estimator, self._random = HandEstimator(), np.random.default_rng(0)
        self.calibration = unscaled(Calibration())
        self.misfits: list[float] = []

    def read(self, image: Image, label: LabelledHand, convention: Convention | None, block: int = 0) -> Read:
        random, points_px = self._random, label.keypoints_px
        crop = Crop.around(points_px, mirrored=label.side == "left")
        if random.random() < DETECTED:
            points_px = self._estimator.detector.look(image, crop).keypoints_px
        else:
            points_px = points_px + random.normal(0, random.uniform(0, MAX_NOISE) * crop.size_px, (21, 2))
        if random.random() < GAPPED:
            points_px = np.where(random.random((21, 1)) < random.uniform(0, MAX_MISSING), np.nan, points_px)
        lenient = KeypointCalibration(self.calibration, math.inf)
        hand = estimate_from_keypoints(self._estimator.rig, points_px, label.side, label.camera, None, lenient).hand()
        self.misfits.append(misfit(points_px, hand.keypoints_px))
        assert label.joints_m is not None
        return Read(hand, label.joints_m, convention, label.keypoints_px, block)

    def of_labels(self, path: Path, count: int) -> Iterator[Read]:
        labels = read_labels(path)
        album, names = Album(labels.album), self._random.permutation(list(labels.photos))[:count].tolist()
        for name in track(names, f"Fitting {path.name}"):
            yield self.read(album.read(name).pixels, labels.photos[name][0], labels.source.convention)

    def of_truth(self, truth: TruthSet) -> Iterator[Read]:
        assert truth.keypoints_px is not None
        for n, (camera, block) in enumerate(track(list(zip(cameras(truth), blocks(truth), strict=True)), "Fitting")):
            label = LabelledHand(truth.sides[n], truth.keypoints_px[n], None, truth.joints_m[n], camera)
            yield self.read(read_photo(truth.photos[n]).pixels, label, truth.convention, block)


@one_blas_thread()
def main(
    labels: list[Path], truth: list[Path], halves: tuple[Path, ...] = (), hands: int = 800, out: Path = ASSET
) -> None:
    """Args:
    labels: Label files with 3D joints and keypoints, to learn from.
    truth: Folders with truth.npz that holds keypoints, to calibrate on.
    halves: More of those, of which every other run of 25 photos is left out.
    hands: How many are drawn from each label file.
    out: The calibration.
    """
    sets, fitter = [*map(read_truth, truth), *(read_truth(folder).half(0) for folder in halves)], Fitter()
    weights = learn(error_examples([read for path in labels for read in fitter.of_labels(path, hands)]), steps=800)
    before = replace(Calibration(), floors=(1e-3,) * 3, error_model=weights)
    fitter.calibration = unscaled(before)
    groups = {(each.folder.name, ""): list(fitter.of_truth(each)) for each in sets}
    fitted, coverages = fit_calibration(before, groups, ", ".join(name for name, _ in groups))
    usual_misfit = round(float(np.quantile(fitter.misfits, USUAL_LEVEL)), 3)
    write_json(out, {"usual_misfit": usual_misfit, "calibration": asdict(replace(fitted, usual_mm=None))})
    print(fitted, *coverages, f"usual misfit {usual_misfit}", sep="\n")


if __name__ == "__main__":
    raise SystemExit(guarded(lambda: tyro.cli(main, description=__doc__)))
