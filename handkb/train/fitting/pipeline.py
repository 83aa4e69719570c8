"""From pose weights to a whole checkpoint: the detector, the error head and the calibration, in that order."""

import logging
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np

from handkb.core.tensor_file import load_tensors, restore, save_tensors
from handkb.estimate.estimator import HandEstimator
from handkb.hand.conventions import MANO_MAPS
from handkb.networks.detector import Detector
from handkb.runtime.calibration import Calibration
from handkb.runtime.manifest import DETECTOR, ERRORS, MANIFEST, Manifest, read_manifest, save_fitted
from handkb.support.errors import InputError
from handkb.support.files import atomic
from handkb.support.terms import Terms, terms_of
from handkb.train.data.backgrounds import Backgrounds
from handkb.train.data.labels import HAND_SPANS_M, Labels
from handkb.train.evaluation.samples import Sample, of_labels, of_truth, spaced
from handkb.train.evaluation.truth import read_truth
from handkb.train.fitting.calibration import calibrate
from handkb.train.fitting.detector import DetectorRecipe, train_detector
from handkb.train.fitting.errors import error_examples, train_errors
from handkb.train.fitting.examples import LabelledPhotos
from handkb.train.importing import import_labels

HELD_OUT_SHARE = 0.1
CALIBRATION_HANDS, ERROR_HANDS = (30, 600), (100, 3000)
"""The least and the most that are held out for each purpose. The least is at most three times the share."""
LEAST_INSTANTS = 9
"""With fewer, not even the largest error is a bound that holds for nine new hands in ten."""
RUN = 10
"""Neighbouring photos are held out together, since they may be frames of one video."""
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Fitting:
    """What is fitted once the pose is trained."""

    halves: tuple[Path, ...] = ()
    """More folders to calibrate on, of which every other run of 25 photos is left out, to judge the result by."""
    instants: tuple[Path, ...] = ()
    """Label files with several views of each instant, to calibrate fused views on, beside any in those folders."""
    held_out: tuple[Path, ...] = ()
    """Label files with 3D joints that the pose has not learnt from. The error head learns from them."""
    readings: int = 6000
    """How many photos and altered copies the error head reads of each of those."""
    error_steps: int = 2500
    no_promise: tuple[Literal["photo", "views", "keypoints"], ...] = ()
    """No hand from these is called "reliable". That is for truth that is easier than the hands to come."""
    detector: DetectorRecipe = DetectorRecipe()

    def __post_init__(self) -> None:
        counts = {"readings": self.readings, "error-steps": self.error_steps}
        for flag, count in (
            counts | {"detector.photos": self.detector.photos, "detector.steps": self.detector.steps}
        ).items():
            if count < 1:
                raise InputError(f"--{flag} must be at least 1, not {count}")


@dataclass
class Truth:
    """Photos with 3D truth that the pose has not seen, by what they are for, and then by name."""

    errors: dict[str, list[Sample]] = field(default_factory=dict)
    calibration: dict[str, list[Sample]] = field(default_factory=dict)
    instants: dict[str, list[Sample]] = field(default_factory=dict)
    terms: dict[str, Terms] = field(default_factory=dict)
    """Of the "errors" and of the "calibration", which include those of the `instants`."""

    @classmethod
    def read(cls, folders: Sequence[Path], fitting: Fitting) -> "Truth":
        sets = [*map(read_truth, folders), *(read_truth(folder).half(0) for folder in fitting.halves)]
        for each in sets:
            spans_m = np.ptp(each.joints_m, axis=1).max(1)
            if (odd := np.flatnonzero((spans_m < HAND_SPANS_M[0]) | (spans_m > HAND_SPANS_M[1]))).size:
                what = f"joints_m of {each.photos[odd[0]].name} spans {spans_m[odd[0]]:.3g}"
                raise InputError(f"{each.folder / 'truth.npz'}: {what}, which is not a hand in metres")
        count = sum(len(each.photos if each.instants is None else set(each.instants)) for each in sets)
        if sets and count < LEAST_INSTANTS:
            few = f"{count} hand(s) or instant(s) are too few to calibrate on; at least {LEAST_INSTANTS} are needed"
            raise InputError(f"{', '.join(str(each.folder) for each in sets)}: {few}")
        names = [each.folder.resolve().name for each in sets]
        names = [f"{name} {n}" if names.count(name) > 1 else name for n, name in enumerate(names, 1)]
        files = [{path: import_labels(path) for path in each} for each in (fitting.held_out, fitting.instants)]
        errors, instants = ({str(path): _with_joints(path, x) for path, x in each.items()} for each in files)
        of_errors, of_instants = (frozenset().union(*(x.all_terms for x in each.values())) for each in files)
        of_sets = (
            terms_of(each.folder) | ({MANO_MAPS} if each.convention in (None, "mano") else set()) for each in sets
        )
        calibration = {name: list(of_truth(each)) for name, each in zip(names, sets, strict=True)}
        return cls(errors, calibration, instants, {"errors": of_errors, "calibration": of_instants.union(*of_sets)})

    def hold_out(self, sources: Sequence[Labels]) -> list[Labels]:
        """Fill each purpose that has no photos from these labels, if they have enough 3D truth. Return the rest.

        All photos of an instant go together. Rendered hands may teach the error head, but promise nothing of photos.
        """
        exact = [n for n, labels in enumerate(sources) if labels.source.trust.articulation >= 1]
        samples = of_labels([sources[n] for n in exact])
        rows = [(n, sample) for n, each in zip(exact, samples, strict=True) for sample in each]
        ranks = {instant: n // RUN for n, instant in enumerate(dict.fromkeys(sample.instant for _, sample in rows))}
        turns = np.random.default_rng(0).permutation(len(ranks) // RUN + 1)
        copies: dict[bytes, list[tuple[int, Sample]]] = {}
        for row in sorted(rows, key=lambda row: turns[ranks[row[1].instant]]):
            copies.setdefault(row[1].joints_m.tobytes(), []).append(row)
        # Photos with the very same label, such as FreiHAND's four versions, are one view, and take turns to show it.
        views, taken = [each[n % len(each)] for n, each in enumerate(copies.values())], set[int | None]()
        for part, (least, most), rendered in (("calibration", CALIBRATION_HANDS, False), ("errors", ERROR_HANDS, True)):
            sets = getattr(self, part)
            free = [s for n, s in views if s.instant not in taken and (rendered or not sources[n].is_rendered)]
            own = {sample.instant for sample in free[: int(np.clip(HELD_OUT_SHARE * len(free), least, most))]}
            chosen = [sample for sample in free if sample.instant in own]
            enough = 3 * HELD_OUT_SHARE * len(free) >= least and len(own) >= LEAST_INSTANTS
            if not sets and enough and 2 * len(chosen) <= len(free):
                sets["held-out labels"], taken = spaced(chosen, most), taken | own
                held = (sources[n].all_terms for n, sample in views if sample.instant in own)
                self.terms[part] = self.terms.get(part, frozenset()).union(*held)
        gone = {(n, sample.name) for n, sample in rows if sample.instant in taken}
        return [
            replace(x, photos={k: v for k, v in x.photos.items() if (n, k) not in gone}) for n, x in enumerate(sources)
        ]


def _with_joints(path: Path, labels: Labels) -> list[Sample]:
    if not (samples := of_labels([labels])[0]):
        raise InputError(f"{path}: has no photo of one hand with joints_m")
    return samples


def complete(
    manifest: Manifest,
    truth: Truth,
    fitting: Fitting = Fitting(),
    labels: Sequence[Labels] = (),
    scenery: Backgrounds | None = None,
    device: str = "auto",
    occluded: bool = True,
) -> None:
    """Fit all that there are photos for, and say what is left. The checkpoint changes only once that has succeeded.

    A part that is fitted anew makes those after it stale, so they are fitted again or dropped.
    `labels` are for the detector.
    """
    if truth.errors or truth.calibration or fitting.detector.train or fitting.detector.start:
        _fit(manifest, truth, fitting, labels, scenery or Backgrounds(), device, occluded)
    for line in what_is_left(read_manifest(manifest.folder, manifest.mano)):
        _log.info(line)


def _fit(
    manifest: Manifest,
    truth: Truth,
    fitting: Fitting,
    labels: Sequence[Labels],
    scenery: Backgrounds,
    device: str,
    occluded: bool,
) -> None:
    errors, calibration, start = manifest.errors, manifest.calibration, fitting.detector.start
    terms = manifest.terms | {"detector": fitting.detector.terms(manifest.terms["detector"], labels, scenery)}
    with tempfile.TemporaryDirectory() as scratch:
        draft = Path(scratch)
        for file in (
            manifest.folder / MANIFEST,
            *(part.checked() for part in (manifest.weights, manifest.detector, errors) if part),
        ):
            shutil.copyfile(file, draft / file.name)

        def saved() -> HandEstimator:
            save_fitted(draft, calibration)
            return HandEstimator(draft, device, mano=manifest.mano, threads=1)

        if start:
            shutil.copyfile(read_manifest(start).detector.checked(), draft / DETECTOR)
        if fitting.detector.train:
            restore(detector := Detector().eval(), load_tensors(draft / DETECTOR)[0], manifest.detector.path)
            train_detector(detector, fitting.detector, LabelledPhotos(labels), scenery, draft / DETECTOR)
        if start or fitting.detector.train or truth.errors:
            (draft / ERRORS).unlink(missing_ok=True)
            calibration, terms = Calibration(), {part: terms[part] for part in ("pose", "detector")}
        if truth.errors:
            estimator = saved()
            examples = [error_examples(estimator, each, fitting.readings, scenery) for each in truth.errors.values()]
            save_tensors(draft / ERRORS, train_errors(estimator.rig, examples, fitting.error_steps).state_dict())
            terms["errors"] = truth.terms.get("errors", frozenset()) | scenery.terms
        if truth.calibration:
            calibration = calibrate(saved(), truth.calibration, truth.instants, occluded)
            factors = {
                source: replace(each, reliable_mm=None) if source in fitting.no_promise else each
                for source, each in calibration.factors.items()
            }
            calibration = replace(calibration, factors=factors)
            terms["calibration"] = truth.terms.get("calibration", frozenset())
        save_fitted(draft, calibration, terms)
        with ExitStack() as stack:  # All are written before any replaces its old one, and the manifest does so last.
            for name in (name for name in (MANIFEST, DETECTOR, ERRORS) if (draft / name).exists()):
                shutil.copyfile(draft / name, stack.enter_context(atomic(manifest.folder / name)))
        if errors and errors.path.parent == manifest.folder and not (draft / ERRORS).exists():
            errors.path.unlink()


def what_is_left(manifest: Manifest) -> list[str]:
    factors = manifest.calibration.factors
    if not factors:
        return [
            'uncalibrated, for want of 3D truth: every error bar is a guess, and no hand will be "reliable"',
            "to mend that, give photos with 3D truth to handkb calibrate",
        ]
    needs = {"views": "several views of one instant", "keypoints": "true 2D keypoints"}
    lines = [f"calibrated on {manifest.calibration.fitted_on}"]
    lines += [
        f"uncalibrated, for want of {need}: hands from {source}"
        for source, need in needs.items()
        if source not in factors
    ]
    for source, each in factors.items():
        never = "never: too few kept the promise, or none was asked for"
        promise = f"up to a mean radius of {each.reliable_mm} mm" if each.reliable_mm else never
        lines.append(f'a hand from {source} is "reliable" {promise}')
    return lines + [
        "no error head, for want of held-out 3D labels: the radii are the members' own, and no pinch is closed"
    ] * (not manifest.errors)
