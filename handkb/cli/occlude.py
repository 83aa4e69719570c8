"""handkb occlude"""

from pathlib import Path

from handkb.train.data.arctic import Protocol
from handkb.train.data.occlusion import Occlusion
from handkb.train.evaluation.samples import read_samples, write_occluded


def occlude(
    data: Path,
    /,
    out: Path,
    occlusions: tuple[str, ...] = ("erase-1", "erase-2", "erase-3"),
    seed: int = 0,
    most: int | None = None,
    protocol: Protocol = "p1",
) -> None:
    """Write the occlusion benchmark's pictures, with their truth: a folder in OUT for each occlusion.

    Args:
        data: FreiHAND's folder, ARCTIC's, or a folder of photos with truth.npz.
        out: Where the folders go.
        occlusions: Names such as erase-1, finger-3, thumb-2, texture-2, truncate-2, blur-3 and dark-3.
        seed: Of the occluders.
        most: Use at most this many hands, evenly spaced.
        protocol: ARCTIC's static views (p1) or its egocentric one (p2).
    """
    chosen = [Occlusion.parse(name, seed) for name in occlusions]
    samples = read_samples(data, most, protocol)
    for occlusion in chosen:
        write_occluded(out / str(occlusion), samples, occlusion)
        print(f"{out / str(occlusion)}: {len(samples)} pictures")
