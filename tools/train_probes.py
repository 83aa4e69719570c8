"""Train the probes on the landmark network: is it a hand, which side, and which joints are hidden."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
import tyro
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, dropout

from handkb.cli.reporting import guarded
from handkb.core.files import atomic
from handkb.core.progress import track
from handkb.data.labels import read_labels
from handkb.imaging.album import Album
from handkb.inference.probe_examples import Collector, ProbeExample
from handkb.network.probes import ASSET, CHAINS, hidden_joints, whole_hand

WHOLE, POINT, DIGIT = 64, 16, 64
BATCH, HELD_OUT = 256, 0.1


def main(
    labels: list[Path],
    no_hands: list[Path],
    examples: Path,
    photos: int = 6000,
    steps: int = 2500,
    out: Path = ASSET,
) -> None:
    """Args:
    labels: Files from `handkb label`. Where all hands of one have the same side, its unlabelled photos count too.
    no_hands: Folders or tar files of pictures without hands.
    examples: An npz file that keeps the examples. If it exists, they are not collected again.
    photos: How many photos with a hand are drawn. As many without one are drawn too.
    steps: Of training.
    out: The weights.
    """
    if not examples.exists():
        columns = zip(*collect(labels, no_hands, photos), strict=True)
        with atomic(examples) as temporary:
            np.savez(
                temporary, allow_pickle=False, **dict(zip(ProbeExample._fields, map(np.stack, columns), strict=True))
            )
    with np.load(examples) as arrays:
        weights = fit({name: torch.from_numpy(arrays[name]).float() for name in ProbeExample._fields}, steps)
    with atomic(out) as temporary:
        np.savez(temporary, allow_pickle=False, **{name: value.numpy() for name, value in weights.items()})


def collect(labels: list[Path], no_hands: list[Path], count: int) -> Iterator[ProbeExample]:
    collector, pool = Collector(seed=0), []
    for file in map(read_labels, labels):
        album, sides = Album(file.album), {hand.side for hands in file.photos.values() for hand in hands}
        pool += [(album, name, hands, min(sides)) for name, hands in file.photos.items() if hands or len(sides) == 1]
    empty = [(album, album.names()) for album in map(Album, no_hands)]
    for number in track(collector.random.permutation(len(pool))[:count].tolist(), "Looking at photos"):
        album, name, hands, side = pool[number]
        image = album.read(name).pixels
        yield from collector.of_hand(image, hands[0].side if hands else side, hands[0] if hands else None)
        if hands and collector.random.random() < 0.25:
            yield from collector.of_no_hand(image, hands)
        else:
            album, names = empty[collector.random.integers(len(empty))]
            image = album.read(names[collector.random.integers(len(names))]).pixels
            yield from collector.of_no_hand(image, [])
            if collector.random.random() < 0.25:
                yield collector.of_nothing(image)


def fit(data: dict[str, Tensor], steps: int) -> dict[str, Tensor]:
    """The probe of the whole hand learns what to add to the landmark network's own log odds."""
    torch.manual_seed(0)
    count, scales = round((1 - HELD_OUT) * len(data["own"])), {}
    for layer, name in (("whole_in", "features"), ("point", "along")):
        rows = data[name].flatten(0, -2)
        scales[layer] = mean, deviation = rows.mean(0), rows.std(0) + 0.3 * rows.std(0).mean()
        data[name] = (data[name] - mean) / deviation
    sizes = {
        "whole_in": (data["features"].shape[-1], WHOLE),
        "whole_out": (WHOLE, 2),
        "point": (data["along"].shape[-1], POINT),
        "context": (40 * POINT, DIGIT),
        "digit_in": (8 * POINT, DIGIT),
        "digit_out": (DIGIT, 5),
        "digits": (4, DIGIT),
    }
    weights = {name: (0.5 * torch.randn(n + 1, m) / n**0.5).requires_grad_() for name, (n, m) in sizes.items()}

    def answers(rows: Tensor, noise: float) -> dict[str, tuple[Tensor, Tensor]]:
        whole = data["own"][rows] + whole_hand(weights, dropout(data["features"][rows], noise))
        seen = rows[data["hidden"][rows, 0].isfinite()]
        hidden = hidden_joints(weights, dropout(data["along"][seen], noise / 3))
        hand, side = zip(whole.T, data["truth"][rows].T, strict=True)
        return {"hand": hand, "side": side, "hidden": (hidden, data["hidden"][seen][:, CHAINS])}

    optimiser = torch.optim.AdamW(weights.values(), weight_decay=1.0)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, total_steps=steps)
    for _ in track(range(steps), "Training"):
        pairs = answers(torch.randint(count, (BATCH,)), noise=0.5).values()
        torch.stack([binary_cross_entropy_with_logits(*_known(*pair)) for pair in pairs]).sum().backward()
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
    with torch.no_grad():
        held_out = torch.arange(count, len(data["own"]))
        for number, (name, pair) in enumerate(answers(held_out, noise=0).items()):
            alone = "" if name == "hidden" else f"; without the probe {_rates(data['own'][held_out, number], pair[1])}"
            print(f"{name}, held out: {_rates(*pair)}{alone}")
        for layer, (mean, deviation) in scales.items():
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
