"""Train the contact model, which says when the thumb touches a finger, on photos that `default` did not learn from."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import tyro
from torch.nn.functional import binary_cross_entropy_with_logits

from handkb.cli.reporting import guarded
from handkb.estimate import pinch
from handkb.estimate.assembly import Estimate, refined
from handkb.estimate.estimator import HandEstimator
from handkb.estimate.from_joints import true_gaps_m
from handkb.hand.conventions import Convention, joint_map
from handkb.imaging.album import Album
from handkb.support.files import atomic
from handkb.support.progress import track
from handkb.support.threads import one_blas_thread
from handkb.train.data.labels import read_labels
from handkb.train.evaluation.conformal import quantile
from handkb.train.evaluation.instants import read_instants

WIDTH, STEPS, RATE, DECAY = 16, 1500, 0.01, 5e-4
NEAR_MISS_M, MAX_CLOSED = 0.012, 0.02
"""Of the pairs that are asked about and whose true gap is over the first, at most this share may be closed."""


class Pairs(NamedTuple):
    """A row for the thumb and each finger near it."""

    cues: np.ndarray
    tips_m: np.ndarray
    gaps_m: np.ndarray


def pairs_of(hands: Iterator[tuple[Estimate, np.ndarray, Convention]]) -> Pairs:
    rows = []
    for estimate, truth_m, convention in hands:
        skeleton, rig, seen = refined(estimate, pinches=False).skeleton, estimate.rig, estimate.source.detection
        if seen and (near := pinch.tip_distances_m(skeleton, rig) <= pinch.NEAR_M).any():
            cues = pinch.contact_cues(skeleton, estimate.output, seen, estimate.bars.whole.joint_mm, rig)
            tips_m = np.linalg.norm(pinch.tip_offsets(joint_map(convention, "mano") @ truth_m), axis=-1)
            rows.append((cues[near], tips_m[near], true_gaps_m(rig, truth_m, convention)[near]))
    return Pairs(*map(np.concatenate, zip(*rows, strict=True)))


def labelled(estimator: HandEstimator, files: Sequence[Path]) -> Iterator[tuple[Estimate, np.ndarray, Convention]]:
    """The right hands whose true tips might be read as near."""
    for labels in map(read_labels, files):
        album = Album(labels.album)
        for name, (hand, *_) in track(list(labels.photos.items()), f"Reading {labels.album.name}"):
            if hand.joints_m is None or hand.side == "left":
                continue
            if np.linalg.norm(pinch.tip_offsets(hand.joints_m), axis=-1).min() < 1.3 * pinch.NEAR_M:
                crops = estimator.locate(photo := album.read(name), True, "right")
                outputs = estimator.runtime.regress(estimator.encode(photo, crops))
                yield estimator.place(photo, crops, outputs, None)[0], hand.joints_m, labels.source.convention or "open"


def fit(pairs: Pairs) -> dict[str, np.ndarray]:
    """The tips' distance is learnt for the pairs that nearly touch, since it is used for no others."""
    torch.manual_seed(0)
    cues, tips_m, gaps_m = (torch.tensor(part).float() for part in pairs)
    sizes = {"hidden": (cues.shape[1], WIDTH), "out": (WIDTH, 2), "direct": (cues.shape[1], 2)}
    weights = {name: (0.1 * torch.randn(n + 1, m)).requires_grad_() for name, (n, m) in sizes.items()}
    adam = torch.optim.Adam(weights.values(), RATE)
    annealing = torch.optim.lr_scheduler.CosineAnnealingLR(adam, STEPS)
    for _ in range(STEPS):
        odds, tips = pinch.answers(weights, cues)
        loss = binary_cross_entropy_with_logits(odds, (gaps_m < pinch.TOUCH_M).float())
        loss = loss + 0.3 * (tips - tips_m / pinch.UNIT_M)[gaps_m < 2 * pinch.TOUCH_M].abs().mean()
        adam.zero_grad()
        (loss + DECAY * sum(weights[name].square().sum() for name in ("hidden", "out"))).backward()
        adam.step()
        annealing.step()
    return {name: weight.detach().numpy() for name, weight in weights.items()}


@one_blas_thread()
def main(table: Path, photos: Path, /, labels: tuple[Path, ...], out: Path = pinch.ASSET) -> None:
    """The threshold and the intervals' width are then fitted to the `validation` rows.

    Args:
        table: freihand_labels.npz.
        photos: The folder of FreiHAND's 32,560 green-screen photos.
        labels: Label files with 3D joints and a convention, of photos that `default` did not learn from.
        out: The file to write.
    """
    estimator = HandEstimator(device="cpu", refine=False)
    weights = fit(pairs := pairs_of(labelled(estimator, labels)))
    shots = [shot for instant in read_instants(estimator, table, photos, "validation") for shot in instant]
    held = pairs_of((shot.estimate, shot.truth_m, "mano") for shot in shots)
    odds, _ = pinch.answers(weights, held.cues)
    threshold = np.quantile(odds[held.gaps_m > NEAR_MISS_M], 1 - MAX_CLOSED)
    misses = np.abs(np.where(odds > threshold, 0, pinch.UNIT_M * held.cues[:, 1]) - held.gaps_m)
    reach = quantile([misses / (2 * pinch.UNIT_M * held.cues[:, 7])])
    with atomic(out) as temporary:
        np.savez(temporary, threshold=threshold, reach=reach, **weights)  # type: ignore[arg-type]
    found = np.mean(odds[held.gaps_m < pinch.TOUCH_M] > threshold)
    print(f"{out}: {len(pairs.cues)} pairs; threshold {threshold:.2f}, reach {reach:.2f}; {found:.0%} of touches found")


if __name__ == "__main__":
    raise SystemExit(guarded(lambda: tyro.cli(main, description=__doc__)))
