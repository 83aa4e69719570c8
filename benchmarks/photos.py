"""Compare handkb with MediaPipe Hands 0.10.21 on this machine: accuracy, hands found, speed and memory."""

from pathlib import Path

import tyro
from measures.six_views import SixViews
from versus import peer, processes, rows
from versus.rows import Row
from versus.turns import take_turns

from handkb.cli.reporting import guarded
from handkb.estimate.estimator import HandEstimator
from handkb.imaging.album import Album
from handkb.imaging.photo import read_photo
from handkb.support.errors import InputError
from handkb.support.files import write_json
from handkb.support.progress import track
from handkb.train.evaluation.scoring import predict_set
from handkb.train.evaluation.truth import read_truth


def main(
    truth: list[Path],
    /,
    no_hands: Path | None = None,
    large: Path | None = None,
    memory_photos: int = 2000,
    repeats: int = 7,
    checkpoint: str = "default",
    mediapipe_python: Path | None = None,
    out: Path | None = None,
    six_views: Path | None = None,
) -> None:
    """Print one table. Run it on an idle machine.

    Args:
        truth: Folders of photos with truth.npz, as for handkb evaluate.
        no_hands: A folder of photos without hands, such as tools/build_no_hand_set.py makes.
        large: A large photo, which is also timed from a cold start.
        memory_photos: Watch handkb predict over this many copies of the photos with truth. 0 leaves that out.
        repeats: Timings of the large photo.
        checkpoint: default, permissive, resnet50, or a folder.
        mediapipe_python: A Python that has MediaPipe. Without it, an environment is made in the cache.
        out: Also write the figures to this JSON file.
        six_views: The folder of SignWriting's right-hand shapes, with names such as 01-04-004_3.jpg.
    """
    sets = [read_truth(folder) for folder in truth]
    views = SixViews.read(six_views) if six_views else None
    empty = [no_hands / name for name in Album(no_hands).names()] if no_hands else []
    if no_hands and not empty:
        raise InputError(f"{no_hands}: holds no photos")
    if not sets or repeats < 1 or memory_photos < 0:
        raise InputError(
            "expected at least one folder with truth, repeats of 1 or more, and memory_photos of 0 or more"
        )
    large_pixels = read_photo(large).pixels if large else None
    estimator, python = HandEstimator(checkpoint, "cpu"), mediapipe_python or peer.install_mediapipe()
    sections: dict[str, list[Row]] = {}
    with peer.running(python) as ask:
        for number, photos in enumerate(sets):
            turns = take_turns(estimator, ask, photos.photos, photos.folder.name)
            hinted = [hand for hand in predict_set(estimator, photos, hinted=True) if hand is not None]
            accuracy = rows.accuracy_rows(photos, turns, hinted, estimator.hand_model == "open")
            name = photos.folder.name if photos.folder.name not in sections else str(photos.folder)
            sections[name] = [*accuracy, *rows.time_rows(turns, stages=number == 0)]
        if views:
            hinted = [estimator.predict(photo, cropped=True, side="right")[0] for photo in track(views.photos, "Views")]
            theirs = [ask(read_photo(photo).pixels)[0] for photo in track(views.photos, "Views, by MediaPipe")]
            sections["six_views"] = list(rows.view_rows(views, hinted, theirs))
        if empty:
            turns = take_turns(estimator, ask, empty, "No hands")
            sections["No hands"] = [rows.false_hand_row(turns), *rows.time_rows(turns)]
        if large and large_pixels is not None:
            warm = rows.time_rows(take_turns(estimator, ask, [large] * repeats, large.name))
            cold = processes.cold_seconds(python, checkpoint, large, repeats)
            started = Row(
                "A cold process, to its files or printed landmarks, s", cold["ours"], cold["theirs"], ".2f", True
            )
            sections[f"One of {large_pixels.size / 3e6:.0f} MP"] = [*warm, started]
    if memory_photos:
        sizes = processes.memory_mb(checkpoint, [path for photos in sets for path in photos.photos], memory_photos)
        quarters = enumerate(sizes, 1)
        sections[f"{memory_photos:,}"] = [Row(f"Memory in quarter {n}, MB", mb, style=".0f") for n, mb in quarters]
    print(rows.markdown(sections))
    if out is not None:
        figures = {title: {row.measure: [row.ours, row.theirs] for row in table} for title, table in sections.items()}
        write_json(out, {"format": 1, "checkpoint": checkpoint, "columns": ["handkb", "MediaPipe"], "figures": figures})


if __name__ == "__main__":
    raise SystemExit(guarded(lambda: tyro.cli(main)))
