"""Do the error bars hold, do they know which joints are wrong, and does "reliable" keep its promise?"""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from scipy.stats import chi2, spearmanr

from handkb.core.measures import auroc
from handkb.estimate.estimator import HandEstimator
from handkb.estimate.finish import LEVEL, PROMISED_MM, finish
from handkb.estimate.hand import Hand
from handkb.hand.skeleton import bone_length_m
from handkb.runtime.calibration import Calibration
from handkb.support.progress import track
from handkb.train.data.occlusion import STRENGTHS, Occlusion
from handkb.train.evaluation.reads import Read, flexion_errors_deg

Figure = tuple[str, str]
"""A measure, and its value as text."""
KEPT, STRAIGHT_DEG = 0.8, 5.0


def radius_figures(reads: Sequence[Read]) -> Iterator[Figure]:
    """The constant is each joint's own 90 % point on these very hands, which flatters it."""
    errors_mm, radii_mm = np.array([(read.errors_mm(), read.hand.joint_radius_mm) for read in reads]).swapaxes(0, 1)
    constant_mm = np.broadcast_to(np.quantile(errors_mm, LEVEL, axis=0), errors_mm.shape)
    ours, constant = (spearmanr(bounds.ravel(), errors_mm.ravel())[0] for bounds in (radii_mm, constant_mm))
    surest_mm = errors_mm[radii_mm.mean(1).argsort()[: max(round(KEPT * len(reads)), 1)]]
    reliable = np.array([read.hand.verdict == "reliable" for read in reads])
    broken = np.count_nonzero(errors_mm.mean(1)[reliable] > PROMISED_MM)
    yield "Hands", str(len(reads))
    yield "Aligned error, mm", f"{errors_mm.mean():.2f}"
    yield "Mean radius, mm", f"{radii_mm.mean():.1f}"
    yield "Joints inside their radius, %", _percent(errors_mm <= radii_mm)
    yield "Rank correlation of radius and error", f"{ours:.2f}"
    yield "The same of a constant for each joint", f"{constant:.2f}"
    yield "Less error without the least sure fifth, %", _percent(1 - surest_mm.mean() / errors_mm.mean())
    yield '"Reliable" hands', str(reliable.sum())
    yield f"Of those, over {PROMISED_MM:g} mm", str(broken)


def interval_figures(reads: Sequence[Read], calibration: Calibration) -> Iterator[Figure]:
    """The other bounds. A flexion's truth is the predicted one plus `flexion_errors_deg`."""
    hands, misses_mm = [read.hand for read in reads], np.array([read.misses_mm() for read in reads])
    squares = np.einsum(
        "nja,njab,njb->nj", misses_mm, np.linalg.inv([h.joint_covariance_mm2 for h in hands]), misses_mm
    )
    yield "Joints inside their covariance's 90 % ellipsoid, %", _percent(squares <= chi2.ppf(LEVEL, 3))
    yield "Depths inside their radius, %", _percent(np.abs(misses_mm[..., 2]) <= [h.depth_radius_mm for h in hands])
    if reads[0].truth.keypoints_px is not None:
        yield "Keypoints inside their radius, %", _percent([r.errors_px() <= r.hand.keypoint_radius_px for r in reads])
    value, low, high = np.array([list(hand.angles_deg.values()) for hand in hands]).transpose(2, 0, 1)[..., ::3]
    true = value + flexion_errors_deg(reads)
    yield "Flexions inside their interval, %", _percent((low - 1e-6 <= true) & (true <= high + 1e-6))
    yield "Its mean width, °", f"{np.mean(high - low):.0f}"
    true, (_, low, high) = (
        np.array([r.true_gaps_mm() for r in reads]),
        np.transpose([list(h.pinch_mm.values()) for h in hands], (2, 0, 1)),
    )
    if np.isfinite(true).any():
        yield (
            "Gaps of near tips inside their interval, %",
            _percent(((low <= true) & (true <= high))[np.isfinite(true)]),
        )
    if all(read.truth.camera for read in reads):
        sized = [
            finish(
                r.posterior,
                calibration,
                bone_length_m(r.truth.joints_m) * r.hand.length_m / bone_length_m(r.hand.joints_as(r.truth.convention)),
            )
            for r in reads
        ]
        for name, placed in (
            ("Wrists' depths inside their interval, %", hands),
            ("The same with the hand's length given, %", sized),
        ):
            _, low, high = np.transpose([hand.wrist_depth_m or () for hand in placed])
            yield name, _percent((low <= (true := [read.truth.joints_m[0, 2] for read in reads])) & (true <= high))


def covered_figures(estimator: HandEstimator, clean: Sequence[Read], seed: int) -> Iterator[Figure]:
    """One digit of each photo is covered, at each strength in turn. A tip's growth is its radius over its clean one."""
    ratios, most, reliable = [], [], []
    for number, (_, before, truth) in enumerate(track(clean, "Covering fingers")):
        occlusion = Occlusion("finger", STRENGTHS[number % len(STRENGTHS)], seed=seed)
        (hand,), digit = (
            estimator.predict(truth.under(occlusion).pixels, cropped=True, side=truth.side),
            occlusion.finger_of(truth.name),
        )
        growths = (hand.joint_radius_mm / before.joint_radius_mm)[4::4]
        ratios.append(growths[digit] / np.delete(growths, digit).mean())
        most.append(growths.argmax() == digit)
        reliable.append(hand.verdict == "reliable")
    yield "A covered tip's growth over the other tips', median", f"{np.median(ratios):.2f}"
    yield "It grows most, %", _percent(most)
    yield 'Its hand is "reliable", %', _percent(reliable)


def _percent(shares: object) -> str:
    return f"{100 * np.mean(np.array(shares)):.1f}"


def occlusion_auroc(clean: Sequence[Read], occluded: Sequence[Read]) -> Figure:
    scores = (torch.tensor([read.hand.occlusion for read in reads]) for reads in (clean, occluded))
    return "AUROC against clean, by `occlusion`", f"{auroc(*scores):.3f}"


def straight_fingers(hands: Sequence[Hand]) -> Figure:
    """For hands whose middle finger is known to be straight."""
    pips = [hand.angles_deg["middle_pip_flexion"] for hand in hands]
    held, width = sum(pip.low <= STRAIGHT_DEG <= pip.high for pip in pips), np.mean([p.high - p.low for p in pips])
    return (
        f"Straight middle fingers whose PIP interval holds {STRAIGHT_DEG:g}°",
        f"{held} of {len(pips)}; {width:.0f}° wide",
    )
