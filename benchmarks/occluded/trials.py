"""Every contender reads every picture once. What it got right is kept; the pictures and meshes are not."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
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
from handkb.train.evaluation.conformal import (
    Evidence,
    Joints,
    blocks_of,
    fit_rule,
    held_out_radii_mm,
    rules_without_each_block,
)
from handkb.train.evaluation.metrics import aligned_errors_mm, knowledge_scores
from handkb.train.evaluation.samples import Sample

CLEAN, MEDIAPIPE = "clean", "MediaPipe"
H = TypeVar("H", Hand, PeerHand)
PerJoint = Float[np.ndarray, "21"]


class Doubts(NamedTuple):
    radii_mm: Joints
    """Under the checkpoint's own calibration."""
    epistemic_mm: Joints
    aleatoric_mm: Joints
    """Both with that calibration's factors taken out again."""
    disagreement_mm: float
    hardness_mm: float
    hidden: float
    """The greatest probability that a joint is hidden."""
    verdict: str
    occlusion: float = 0.0
    learnt: bool = False
    """The checkpoint has an error model."""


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
    doubts: Doubts | None = None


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
    found = (
        lost.block,
        lost.hidden,
        lost.finger,
        aligned_errors_mm(hand.joints_as(sample.convention), sample.joints_m),
        hand.side == sample.side,
    )
    if not (isinstance(hand, Hand) and estimator and hand.epistemic and hand.aleatoric):
        return Trial(*found)
    fitted = estimator.calibration
    factor, weight = fitted.joint * fitted.growth**hand.occlusion, fitted.disagreement
    parts = hand.epistemic.joint_mm / (factor * weight), hand.aleatoric.joint_mm / factor
    kc = knowledge_scores(estimator.model.limits, hand.member_poses[None])["kc"]
    scores = hand.epistemic_mm, 1.0 if fitted.error_model else hand.aleatoric_mm, float(hand.hidden.max())
    doubts = Doubts(hand.joint_radius_mm, *parts, *scores, hand.verdict, hand.occlusion, bool(fitted.error_model))
    return Trial(*found, vertex_error_mm(hand, sample), kc, doubts)


class Radii(NamedTuple):
    """A row for each trial of a cell. Those of lost hands are NaN, as are all where no fit was possible."""

    errors_mm: Joints
    shipped_mm: Joints
    """The checkpoint's own, which may have been fitted to these very photos."""
    in_blocks_mm: Joints
    """Fitted to the other four fifths of every set, clean and occluded."""
    across_mm: Joints
    """Fitted to the other sets alone."""


def held_out_radii(trials: Trials) -> dict[Cell, Radii]:
    evidence = {cell: _evidence(rows) for cell, rows in trials.items() if cell.contender != MEDIAPIPE}
    radii = {}
    for contender in dict.fromkeys(cell.contender for cell in evidence):
        cells = [cell for cell in evidence if cell.contender == contender]
        groups: dict[tuple[str, bool], list[Evidence]] = {}
        for cell in cells:
            found = evidence[cell].where(np.isfinite(evidence[cell].errors_mm[:, 0]))
            groups.setdefault((cell.photos, cell.condition == CLEAN), []).append(found)
        pooled = {key: Evidence(*map(np.concatenate, zip(*parts, strict=True))) for key, parts in groups.items()}
        learnt = any(row.doubts.learnt for cell in cells for row in trials[cell] if row.doubts)
        rules = rules_without_each_block(list(pooled.values()), learnt)
        for photos in dict.fromkeys(cell.photos for cell in cells):
            others = [group for (name, _), group in pooled.items() if name != photos and len(group.blocks)]
            across = fit_rule(others, learnt) if others else None
            for cell in (cell for cell in cells if cell.photos == photos):
                own, unknown = evidence[cell], np.full_like(evidence[cell].errors_mm, np.nan)
                radii[cell] = Radii(
                    own.errors_mm,
                    np.array([row.doubts.radii_mm if row.doubts else unknown[0] for row in trials[cell]]),
                    held_out_radii_mm(own, rules) if rules else unknown,
                    across.radii_mm(own) if across else unknown,
                )
    return radii


def _evidence(rows: list[Trial]) -> Evidence:
    lost = np.full((3, 21), np.nan)
    parts = [(r.errors_mm, r.doubts.epistemic_mm, r.doubts.aleatoric_mm) if r.doubts else lost for r in rows]
    columns = np.array(parts).swapaxes(0, 1)
    hardness_mm = np.array([[row.doubts.hardness_mm if row.doubts else np.nan] for row in rows])
    occlusion = np.array([[row.doubts.occlusion if row.doubts else np.nan] for row in rows])
    return Evidence(columns[0], columns[1], columns[2], hardness_mm, np.array([row.block for row in rows]), occlusion)
