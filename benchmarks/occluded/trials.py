"""Every contender reads every picture once. What it got right is kept; the pictures and meshes are not."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple, TypeVar

import numpy as np
from jaxtyping import Bool, Float
from scipy.spatial import KDTree
from versus.peer import PeerHand

from handkb.estimate.estimator import HandEstimator
from handkb.estimate.hand import Hand
from handkb.hand.alignment import align
from handkb.imaging.crop import Image
from handkb.support.progress import track
from handkb.train.data.occlusion import Occluded, Occlusion
from handkb.train.evaluation.conformal import FOLDS, blocks_of, quantile
from handkb.train.evaluation.metrics import aligned_errors_mm, knowledge_scores
from handkb.train.evaluation.samples import Sample

CLEAN, MEDIAPIPE = "clean", "MediaPipe"
H = TypeVar("H", Hand, PeerHand)
Joints = Float[np.ndarray, "*hands 21"]


class Uncertainty(NamedTuple):
    """What a checkpoint says of its own answer."""

    radii_mm: Joints
    disagreement_mm: float
    hidden: float
    """The greatest probability that a joint is hidden."""
    occlusion: float
    verdict: str


@dataclass(frozen=True)
class Trial:
    block: int
    hidden: Bool[np.ndarray, "21"]
    finger: int | None
    """The digit that was covered on purpose."""
    errors_mm: Joints | None = None
    """None if the hand was lost."""
    right_side: bool = False
    vertex_error_mm: float | None = None
    kc: float | None = None
    uncertainty: Uncertainty | None = None


class Cell(NamedTuple):
    contender: str
    photos: str
    condition: str


Trials = dict[Cell, list[Trial]]
"""Each list is in the order of its set's samples."""


def run_trials(
    sets: Mapping[str, Sequence[Sample]],
    occlusions: Sequence[Occlusion],
    estimators: Mapping[str, HandEstimator],
    peer: Callable[[Image], tuple[list[PeerHand], float]] | None = None,
    hinted: bool = False,
) -> Trials:
    """With `hinted`, the estimators are told that a picture is one hand, and its side."""
    trials: Trials = {}
    for photos, samples in sets.items():
        for sample, block in track(list(zip(samples, blocks_of(len(samples)).tolist(), strict=True)), photos):
            for occlusion in (None, *occlusions):
                picture, condition = sample.under(occlusion), str(occlusion or CLEAN)
                finger = occlusion.finger_of(sample.name) if occlusion and occlusion.kind == "finger" else None
                lost = Trial(block, picture.hidden, finger)
                for name, estimator in estimators.items():
                    hand = read_picture(estimator, picture, sample, hinted)
                    trial = _scored(lost, hand, sample, estimator) if hand else lost
                    trials.setdefault(Cell(name, photos, condition), []).append(trial)
                if peer is not None:
                    theirs = _nearest(peer(picture.pixels)[0], picture)
                    trial = _scored(lost, theirs, sample) if theirs else lost
                    trials.setdefault(Cell(MEDIAPIPE, photos, condition), []).append(trial)
    return trials


def read_picture(estimator: HandEstimator, picture: Occluded, sample: Sample, hinted: bool) -> Hand | None:
    return _nearest(estimator.predict(picture.pixels, cropped=hinted, side=sample.side if hinted else None), picture)


def vertex_error_mm(hand: Hand, sample: Sample) -> float | None:
    """Vertex by vertex for one topology. Else from each true vertex to the nearest one, after aligning the joints."""
    if sample.vertices_m is None:
        return None
    if hand.vertices_m.shape == sample.vertices_m.shape:
        return float(aligned_errors_mm(hand.vertices_m, sample.vertices_m).mean())
    moved_m = align(hand.joints_as(sample.convention), sample.joints_m, also=hand.vertices_m)
    return 1000 * float(KDTree(moved_m).query(sample.vertices_m)[0].mean())


def _nearest(hands: Sequence[H], picture: Occluded) -> H | None:
    """A picture of ARCTIC often shows the other hand too."""
    return min(hands, key=lambda hand: np.linalg.norm(hand.keypoints_px - picture.keypoints_px), default=None)


def _scored(lost: Trial, hand: Hand | PeerHand, sample: Sample, estimator: HandEstimator | None = None) -> Trial:
    errors_mm = aligned_errors_mm(hand.joints_as(sample.convention), sample.joints_m)
    found = replace(lost, errors_mm=errors_mm, right_side=hand.side == sample.side)
    if not (isinstance(hand, Hand) and estimator):
        return found
    kc = knowledge_scores(estimator.model.limits, hand.member_poses[None])["kc"]
    said = Uncertainty(hand.joint_radius_mm, hand.epistemic_mm, float(hand.hidden.max()), hand.occlusion, hand.verdict)
    return replace(found, vertex_error_mm=vertex_error_mm(hand, sample), kc=kc, uncertainty=said)


class Radii(NamedTuple):
    """A row for each trial of a cell. Those of lost hands are NaN, as are all where no other hand gives a factor."""

    errors_mm: Joints
    shipped_mm: Joints
    """The checkpoint's own, which may have been fitted to these very photos."""
    in_blocks_mm: Joints
    """Those, times the conformal factor of the other four fifths of every set, clean and occluded."""
    across_mm: Joints
    """Those, times the factor of the other sets alone."""


def held_out_radii(trials: Trials) -> dict[Cell, Radii]:
    radii, lost, factor = {}, np.full((2, 21), np.nan), cache(partial(_factor, trials))
    for cell, rows in trials.items():
        if cell.contender != MEDIAPIPE:
            pairs = [(row.errors_mm, row.uncertainty.radii_mm) if row.uncertainty else lost for row in rows]
            errors_mm, own_mm = np.array(pairs).swapaxes(0, 1)
            factors = np.array([factor(cell.contender, without_block=block) for block in range(FOLDS)])
            in_blocks_mm = factors[[row.block for row in rows], None] * own_mm
            across = factor(cell.contender, without_set=cell.photos)
            radii[cell] = Radii(errors_mm, own_mm, in_blocks_mm, across * own_mm)
    return radii


def _factor(trials: Trials, contender: str, without_block: int | None = None, without_set: str | None = None) -> float:
    """The factor on its radii that holds 90 % of the joints. Each set's clean and occluded pictures weigh the same."""
    ratios: dict[tuple[str, bool], list[np.ndarray]] = {}
    for cell, rows in trials.items():
        if cell.contender == contender and cell.photos != without_set:
            ratios.setdefault((cell.photos, cell.condition == CLEAN), []).extend(
                row.errors_mm / row.uncertainty.radii_mm
                for row in rows
                if row.uncertainty and row.block != without_block
            )
    return quantile(list(map(np.array, ratios.values())))
