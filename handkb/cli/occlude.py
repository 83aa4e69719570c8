"""handkb occlude"""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from handkb.hand.conventions import named_convention
from handkb.support.ownership import Claim
from handkb.train.data.arctic import Protocol
from handkb.train.data.occlusion import Occlusion
from handkb.train.evaluation.samples import Sample, read_samples, write_occluded


def occlude(
    data: Path,
    /,
    out: Path,
    occlusions: tuple[str, ...] = ("erase-1", "erase-2", "erase-3"),
    seed: int = 0,
    most: int | None = None,
    protocol: Protocol = "p1",
    overwrite: bool = False,
) -> None:
    """Write the occlusion benchmark's pictures, with their truth: a folder in OUT for each occlusion.

    Args:
        data: FreiHAND's folder, ARCTIC's, or a folder of photos with truth.npz.
        out: Where the folders go.
        occlusions: Names such as erase-1, finger-3, thumb-2, texture-2, truncate-2, blur-3 and dark-3.
        seed: Of the occluders.
        most: Use at most this many hands, evenly spaced.
        protocol: ARCTIC's static views (p1) or its egocentric one (p2).
        overwrite: Replace files that are not handkb's unchanged copies of the same pictures.
    """
    chosen = [Occlusion.parse(name, seed) for name in occlusions]
    samples = read_samples(data, most, protocol)
    names, inputs = ["truth.npz", *(f"{sample.name}.png" for sample in samples)], [samples_digest(samples)]
    uses = [named_convention(data)[0] / "truth.npz"]
    files = {occlusion: [out / str(occlusion) / name for name in names] for occlusion in chosen}
    claims = {occlusion: Claim(files[occlusion], inputs, uses, overwrite=overwrite) for occlusion in chosen}
    for occlusion, claim in claims.items():
        with claim.writing() as folder:
            write_occluded(folder, samples, occlusion)
        print(f"{out / str(occlusion)}: {len(samples)} pictures")


def samples_digest(samples: Sequence[Sample]) -> str:
    """Of their pictures and truth, wherever those were read from."""
    digest = hashlib.sha256()
    for sample in samples:
        digest.update(sample.load().tobytes() + sample.joints_m.tobytes())
    return digest.hexdigest()
