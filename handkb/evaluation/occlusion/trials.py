"""Every contender reads every picture once. What it got right is kept; the pictures and meshes are not."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
from jaxtyping import Bool, Float
from scipy.spatial import KDTree

from handkb.core.progress import track
from handkb.data.occlusion import Occluded, Occlusion
from handkb.evaluation.conformal import blocks_of
from handkb.evaluation.metrics import aligned_errors_mm, knowledge_scores
from handkb.evaluation.samples import Sample
from handkb.evaluation.versus.peer import PeerHand
from handkb.hand.alignment import align
from handkb.imaging.crop import Image
from handkb.inference.estimator import HandEstimator
from handkb.inference.result import Hand

CLEAN, MEDIAPIPE = "clean", "MediaPipe"
H = TypeVar("H", Hand, PeerHand)
Joints = Float[np.ndarray, "21"]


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
