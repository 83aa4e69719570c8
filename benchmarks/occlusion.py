"""Measure checkpoints and MediaPipe on occluded hands: FreiHAND-O, ARCTIC-O, or any folder with truth.npz."""

from contextlib import nullcontext
from pathlib import Path

import tyro
from occluded import figures, report
from occluded.trials import held_out_radii, run_trials
from versus import peer

from handkb.cli.occlude import samples_digest
from handkb.cli.reporting import guarded
from handkb.estimate.estimator import HandEstimator
from handkb.hand.conventions import named_convention
from handkb.support.errors import InputError
from handkb.support.files import write_bytes, write_json
from handkb.support.ownership import Claim
from handkb.train.data.arctic import Protocol
from handkb.train.data.occlusion import KINDS, STRENGTHS, Occlusion
from handkb.train.evaluation.samples import read_samples

ERASING = tuple(f"erase-{strength}" for strength in STRENGTHS)


def main(
    data: list[Path],
    /,
    out: Path = Path("occlusion"),
    checkpoints: tuple[str, ...] = ("default",),
    occlusions: tuple[str, ...] = ERASING,
    mediapipe: bool = True,
    hinted: bool = False,
    most: int | None = None,
    seed: int = 0,
    protocol: Protocol = "p1",
    device: str = "auto",
    mano: Path | None = None,
    mediapipe_python: Path | None = None,
    overwrite: bool = False,
) -> None:
    """Write results.json and report.html, and print the tables.

    Args:
        data: FreiHAND's folder, ARCTIC's, or folders of photos with truth.npz.
        out: The folder for the two files.
        checkpoints: Names or folders. The gallery is of the first.
        occlusions: all, or names such as erase-1, finger-3, thumb-2, texture-2, truncate-2, blur-3 and dark-3.
        mediapipe: Run MediaPipe on the same pictures.
        hinted: Tell the checkpoints that each picture is one hand, and its side, so that none is lost.
        most: Use at most this many hands of each set, evenly spaced.
        seed: Of the occluders.
        protocol: ARCTIC's static views (p1) or its egocentric one (p2).
        device: auto, cpu or cuda.
        mano: For a checkpoint that was trained with it, and for ARCTIC's true vertices.
        mediapipe_python: A Python that has MediaPipe. Without it, an environment is made in the cache.
        overwrite: Replace files that are not this benchmark's unchanged result of the same weights and pictures.
    """
    if not (data and checkpoints and occlusions):
        raise InputError("expected at least one folder of data, one checkpoint and one occlusion")
    names = [f"{kind}-{strength}" for kind in KINDS for strength in STRENGTHS] if "all" in occlusions else occlusions
    chosen = list(dict.fromkeys(Occlusion.parse(name, seed) for name in names))
    titles = [named_convention(path)[0].resolve().name for path in data]
    titles = titles if len(set(titles)) == len(data) else list(map(str, data))
    sets = {title: read_samples(path, most, protocol, mano) for title, path in zip(titles, data, strict=True)}
    estimators = {name: HandEstimator(name, device, mano=mano) for name in checkpoints}
    inputs = [*map(samples_digest, sets.values()), *(estimator.weights_sha256 for estimator in estimators.values())]
    claim = Claim([out / "results.json", out / "report.html"], inputs, overwrite=overwrite)
    out.mkdir(parents=True, exist_ok=True)
    with peer.running_for_all(mediapipe_python or peer.install_mediapipe()) if mediapipe else nullcontext() as ask:
        trials = run_trials(sets, chosen, estimators, ask, hinted)
    radii = held_out_radii(trials)
    conditions, summaries = figures.by_condition(trials, radii), figures.by_set(trials, radii)
    results = {"format": 1, "seed": seed, "hinted": hinted, "conditions": conditions, "sets": summaries}
    galleries = {}
    for name, samples in sets.items():
        first = checkpoints[0]
        galleries[name] = list(report.worst_cases(trials, name, samples, first, estimators[first], seed, hinted))
        print(f"{name}\n\n{report.markdown(report.condition_table([r for r in conditions if r['photos'] == name]))}")
        print(report.markdown(report.set_table([column for column in summaries if column["photos"] == name])))
    with claim.writing() as folder:
        write_json(folder / "results.json", results)
        write_bytes(folder / "report.html", report.page(results, galleries).encode())
    print(f"{out / 'results.json'} and {out / 'report.html'}")


if __name__ == "__main__":
    raise SystemExit(guarded(lambda: tyro.cli(main)))
