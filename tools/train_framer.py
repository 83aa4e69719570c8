"""Train the framer to predict, from a small and rough crop, what the full landmark network reads in the exact one."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
import tyro
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from handkb.cli.reporting import guarded
from handkb.imaging.album import Album
from handkb.imaging.crop import Crop, Image
from handkb.networks.tuned_stages import Stages
from handkb.runtime import framer
from handkb.runtime.downloads import LANDMARK_LITE
from handkb.runtime.mediapipe import LandmarkNetwork
from handkb.support.files import atomic
from handkb.support.progress import track
from handkb.support.threads import one_blas_thread
from handkb.train.data import alterations
from handkb.train.data.backgrounds import Backgrounds, replace_green_screen
from handkb.train.data.labels import read_labels
from handkb.train.probe_examples import MISREAD, PALM_JITTER

KEPT_PX, KEPT_ZOOM = 192, 1.5
"""Each hand is held in memory as an upright crop with this margin."""
BATCH, SIDE_WEIGHT, BACKGROUNDS = 48, 0.1, 3000
POINT_WEIGHTS = torch.tensor([3.0, 1, 1, 1, 0.3, *[2, 1, 0.3, 0.3] * 4])
"""The wrist and the knuckles decide the crop's turn, and the first joints its width."""


class Hands(NamedTuple):
    """All are shown as right hands."""

    pictures: np.ndarray
    keypoints_px: np.ndarray


def read_hands(files: Sequence[Path]) -> Iterator[tuple[Image, np.ndarray]]:
    """A label says where to read and which side it is. Readings that contradict it are left out."""
    network = LandmarkNetwork()
    for labels in map(read_labels, files):
        album = Album(labels.album)
        for name, hands in track(list(labels.photos.items()), f"Reading {labels.album.name}"):
            for hand in (hand for hand in hands if np.isfinite(hand.keypoints_px).all()):
                image, crop = album.read(name).brightened, Crop.around(hand.keypoints_px, hand.side == "left")
                seen_px = crop.to_photo(network(crop.cut(image)).keypoints)
                if np.linalg.norm(seen_px - hand.keypoints_px, axis=-1).mean() < MISREAD * crop.size_px:
                    kept = crop.moved(zoom=KEPT_ZOOM)
                    yield kept.cut(image, KEPT_PX), (kept.from_photo(seen_px) + 1) * KEPT_PX / 2 - 0.5


def batches(hands: Hands, backgrounds: Backgrounds) -> Iterator[tuple[Tensor, ...]]:
    """Pictures as the palm detector would cut them, their keypoints, and whether each shows a right hand."""
    random = np.random.default_rng(0)
    scenes = [backgrounds(random, framer.SIZE) for _ in range(BACKGROUNDS)]

    def example(number: int) -> tuple[Image, np.ndarray, bool]:
        (turn, zoom, x, y), points_px = random.normal(0, PALM_JITTER), hands.keypoints_px[number]
        view = Crop.around(points_px, random.random() < 0.5).moved(turn, framer.ZOOM * np.exp(zoom), (x, y))
        picture = view.cut(hands.pictures[number], framer.SIZE)
        if random.random() < 0.8:
            picture = replace_green_screen(picture, random, lambda *_: scenes[random.integers(BACKGROUNDS)])
        return alterations.relit(picture, random), view.from_photo(points_px), not view.mirrored

    while True:
        columns = zip(*map(example, random.integers(len(hands.pictures), size=BATCH)), strict=True)
        yield tuple(torch.from_numpy(np.stack(column)).float() for column in columns)


def fit(examples: Iterator[tuple[Tensor, ...]], steps: int, rate: float) -> dict[str, np.ndarray]:
    torch.manual_seed(0)
    stages = Stages(None, file=LANDMARK_LITE)
    last = nn.Linear(stages.channels * (framer.SIZE // 32) ** 2, 43)
    nn.init.zeros_(last.weight)
    groups: list[dict[str, Any]] = [{"params": stages.parameters()}, {"params": last.parameters(), "weight_decay": 0.1}]
    optimiser = torch.optim.AdamW(groups, weight_decay=0, betas=(0.9, 0.99), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, [rate, 3e-4], steps, pct_start=0.05, anneal_strategy="linear", cycle_momentum=False
    )
    for _ in track(range(steps), "Training"):
        pictures, keypoints, right = next(examples)
        maps = stages(pictures.permute(0, 3, 1, 2) / 255)[1]
        answers = last(maps.flatten(1))
        misses = (answers[:, :42].view(-1, 21, 2) - keypoints).norm(dim=-1) @ POINT_WEIGHTS / POINT_WEIGHTS.sum()
        (misses.mean() + SIDE_WEIGHT * binary_cross_entropy_with_logits(answers[:, 42], right)).backward()
        nn.utils.clip_grad_norm_([*stages.parameters(), *last.parameters()], 1.0)
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
    named = nn.ModuleDict({"stages": stages, "last": last}).named_parameters()
    return {name: weight.detach().half().numpy() for name, weight in named}


@one_blas_thread()
def main(
    labels: list[Path],
    examples: Path,
    backgrounds: Path | None = None,
    steps: int = 8000,
    rate: float = 2e-3,
    out: Path = framer.ASSET,
) -> None:
    """Args:
    labels: Label files.
    examples: An npz file that keeps the examples. If it exists, they are not collected again.
    backgrounds: A folder of photos to put behind hands that stand before a green screen.
    steps: Of training.
    rate: The highest learning rate.
    out: The weights.
    """
    cv2.setNumThreads(1)
    if not examples.exists():
        pictures, keypoints_px = map(np.stack, zip(*read_hands(labels), strict=True))
        with atomic(examples) as temporary:
            np.savez(temporary, pictures=pictures, keypoints_px=keypoints_px)
    with np.load(examples) as arrays:
        weights = fit(batches(Hands(**arrays), Backgrounds(backgrounds)), steps, rate)
    with atomic(out) as temporary:
        np.savez(temporary, **weights)  # type: ignore[arg-type]


if __name__ == "__main__":
    raise SystemExit(guarded(lambda: tyro.cli(main, description=__doc__)))
