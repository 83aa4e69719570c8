"""Train the probes on the landmark network: is it a hand, which side, is it occluded, and which joints are hidden."""

import os
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path

import cv2
import numpy as np
import torch
import tyro
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, dropout

from handkb.cli.reporting import guarded
from handkb.imaging.album import Album
from handkb.imaging.crop import Image
from handkb.imaging.photo import read_photo
from handkb.runtime import probes
from handkb.support.files import atomic
from handkb.support.progress import track
from handkb.support.threads import cores
from handkb.train.data.alterations import hand_share
from handkb.train.data.backgrounds import Backgrounds
from handkb.train.data.foreign_labels import read_boxes
from handkb.train.data.labels import LabelledHand, read_labels
from handkb.train.probe_examples import Collector, ProbeExample

HAND, POINT, DIGIT = 128, 24, 64
BATCH, HELD_OUT, DROPOUT, DECAY = 256, 0.05, 0.3, 0.3
FEET, GLOVES, BARE, PAINTED, SCENES, NOTHING = 0.22, 0.12, 0.02, 0.1, 0.45, 0.06
"""Pictures of each other kind, for each photo of a labelled hand."""
BARE_CLASS, BARE_COPIES = 0, 4


@dataclass(frozen=True)
class Sources:
    labels: list[Path]
    no_hands: list[Path]
    gloves: Path | None
    feet: Path | None
    backgrounds: Path | None


def main(
    labels: list[Path],
    no_hands: list[Path],
    examples: Path,
    photos: int = 6000,
    steps: int = 4000,
    out: Path = probes.ASSET,
    gloves: Path | None = None,
    feet: Path | None = None,
    backgrounds: Path | None = None,
) -> None:
    """Args:
    labels: Label files. A file is drawn in proportion to the square root of its size.
    no_hands: Folders or tar files of pictures without hands.
    examples: An npz file that keeps the examples. If it exists, they are not collected again.
    photos: How many photos with a labelled hand are drawn. About as many of the other kinds are drawn too.
    steps: Of training.
    out: The weights.
    gloves: A folder with images/ and YOLO's labels/. Class 0 is a bare hand, and any other a glove.
    feet: A folder of photos of bare feet.
    backgrounds: A folder of photos to put behind hands and feet.
    """
    if not examples.exists():
        sources, workers = Sources(labels, no_hands, gloves, feet, backgrounds), cores()
        os.environ["OMP_NUM_THREADS"] = "1"
        with ProcessPoolExecutor(workers, get_context("spawn")) as pool:
            parts = pool.map(collect, [sources] * workers, [photos // workers + 1] * workers, range(workers))
            columns = map(np.concatenate, zip(*parts, strict=True))
        with atomic(examples) as temporary:
            np.savez(temporary, **dict(zip(ProbeExample._fields, columns, strict=True)))  # type: ignore[arg-type]
    with np.load(examples) as arrays:
        weights = fit({name: torch.from_numpy(arrays[name]).float() for name in ProbeExample._fields}, steps)
    with atomic(out) as temporary:
        np.savez(temporary, **{name: value.numpy() for name, value in weights.items()})  # type: ignore[arg-type]


def collect(sources: Sources, count: int, seed: int) -> list[np.ndarray]:
    cv2.setNumThreads(1)
    return [np.stack(column) for column in zip(*_examples(sources, count, seed), strict=True)]


def _examples(sources: Sources, count: int, seed: int) -> Iterator[ProbeExample]:
    files = []
    for file in map(read_labels, sources.labels):
        whole = [(name, hands) for name, hands in file.photos.items() if hands]
        files.append((Album(file.album), [row for row in whole if np.isfinite([h.keypoints_px for h in row[1]]).all()]))
    odds = np.sqrt([len(rows) for _, rows in files])

    def labelled(random: np.random.Generator) -> tuple[Image, list[LabelledHand]]:
        album, rows = files[random.choice(len(files), p=odds / odds.sum())]
        name, hands = rows[random.integers(len(rows))]
        return album.read(name).pixels, hands

    def other_hand(random: np.random.Generator) -> tuple[Image, LabelledHand]:
        for _ in range(20):  # One from a green screen, if there is any.
            image, (hand, *_) = labelled(random)
            if hand_share(image, hand.keypoints_px) is not None:
                break
        return image, hand

    collector = Collector(seed, Backgrounds(sources.backgrounds), other_hand)
    random, boxed = collector.random, read_boxes(sources.gloves) if sources.gloves else []
    bare, gloves = ([p for p in boxed if p.classes and (BARE_CLASS in p.classes) == is_bare] for is_bare in (1, 0))
    feet = [sources.feet / name for name in Album(sources.feet).names()] if sources.feet else []
    scenes = [(album, album.names()) for album in map(Album, sources.no_hands)]
    for _ in track(range(count), "Looking at photos", show=not seed):
        image, hands = labelled(random)
        yield from collector.of_hand(image, hands[0])
        if random.random() < PAINTED:
            yield from collector.of_no_hand(image, hands)
        if feet and random.random() < FEET:
            yield from collector.of_foot(read_photo(feet[random.integers(len(feet))]).pixels)
        if gloves and random.random() < GLOVES:
            photo = gloves[random.integers(len(gloves))]
            yield from collector.of_glove(read_photo(photo.path).pixels, photo)
        if bare and random.random() < BARE:
            photo = bare[random.integers(len(bare))]
            yield from collector.of_bare_hand(read_photo(photo.path).pixels, photo, BARE_COPIES)
        if random.random() < SCENES:
            album, names = scenes[random.integers(len(scenes))]
            image = album.read(names[random.integers(len(names))]).pixels
            yield from collector.of_no_hand(image, [])
            if random.random() < NOTHING / SCENES:
                yield collector.of_nothing(image)


def fit(data: dict[str, Tensor], steps: int) -> dict[str, Tensor]:
    """The inputs are standardised for training, and that is folded into the first layers afterwards."""
    torch.manual_seed(0)
    count, scales = round((1 - HELD_OUT) * len(data["truth"])), {}
    own = data["whole"][count:, :2].clone()
    for name in ("whole", "along"):
        rows = data[name].flatten(0, -2)
        scales[name] = mean, deviation = rows.mean(0), rows.std(0) + 0.1 * rows.std(0).mean()
        data[name].sub_(mean).div_(deviation)
    sizes = {
        "whole": (data["whole"].shape[-1], HAND),
        "point": (data["along"].shape[-1], POINT),
        "context": (40 * POINT, HAND),
        "out": (HAND, len(probes.QUESTIONS)),
        "own": (2, len(probes.QUESTIONS)),
        "digit": (8 * POINT, DIGIT),
        "to_digits": (HAND, DIGIT),
        "digit_out": (DIGIT, 5),
        "digits": (4, DIGIT),
    }
    weights = {name: (0.5 * torch.randn(n + 1, m) / n**0.5).requires_grad_() for name, (n, m) in sizes.items()}

    def answers(rows: Tensor, noise: float) -> dict[str, tuple[Tensor, Tensor]]:
        channels = dropout(torch.ones(len(rows), 1, 1, data["along"].shape[-1]), noise / 2)
        odds, hidden = probes.answers(weights, dropout(data["whole"][rows], noise), channels * data["along"][rows])
        pairs = dict(zip(probes.QUESTIONS, zip(odds.T, data["truth"][rows].T, strict=True), strict=True))
        return pairs | {"a hidden joint": (hidden, data["hidden"][rows][:, probes.CHAINS])}

    optimiser = torch.optim.AdamW(weights.values(), weight_decay=DECAY)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, total_steps=steps)
    for _ in track(range(steps), "Training"):
        pairs = [_known(*pair) for pair in answers(torch.randint(count, (BATCH,)), DROPOUT).values()]
        torch.stack([binary_cross_entropy_with_logits(*pair) for pair in pairs if len(pair[0])]).sum().backward()
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
    with torch.no_grad():
        for number, (name, pair) in enumerate(answers(torch.arange(count, len(data["truth"])), 0).items()):
            alone = f"; the landmark network says {_rates(own[:, number], pair[1])}" if number < 2 else ""
            print(f"{name}, held out: {_rates(*pair)}{alone}")
        scales |= {"point": scales["along"], "own": (scales["whole"][0][:2], scales["whole"][1][:2])}
        for layer in ("whole", "point", "own"):
            mean, deviation = scales[layer]
            weights[layer][:-1] /= deviation[:, None]
            weights[layer][-1] -= mean @ weights[layer][:-1]
    return {name: weight.detach() for name, weight in weights.items()}


def _known(logits: Tensor, truth: Tensor) -> tuple[Tensor, Tensor]:
    return logits[truth.isfinite()], truth[truth.isfinite()]


def _rates(logits: Tensor, truth: Tensor) -> str:
    yes, no = (100 * (logits[truth == value] > 0).float().mean() for value in (1, 0))
    return f"yes to {yes:.1f} % of the true and {no:.1f} % of the false"


if __name__ == "__main__":
    raise SystemExit(guarded(lambda: tyro.cli(main, description=__doc__)))
