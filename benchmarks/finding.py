"""Count the hands found in scenes, gloves and grey photos and under another, and the faces and feet taken for hands."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import tyro
from scipy.optimize import linear_sum_assignment

from handkb.cli.reporting import guarded
from handkb.estimate.estimator import HandEstimator
from handkb.estimate.finish import PROMISED_MM
from handkb.estimate.hand import Hand
from handkb.imaging.album import Album
from handkb.imaging.crop import Crop
from handkb.imaging.photo import read_photo
from handkb.support.progress import track
from handkb.train.data.alterations import grey, with_second_hand
from handkb.train.data.foreign_labels import read_boxes
from handkb.train.evaluation.metrics import aligned_errors_mm
from handkb.train.evaluation.truth import TruthSet, read_truth

BARE_CLASS, MIN_BOX_OVERLAP, NEAR, PAIRS = 0, 0.3, 0.12, 100
NOT_WORN = (
    *("1596466878995", "1596467116978", "1597338665013", "gloves-136", "gloves-14", "gloves-169", "gloves-194"),
    *("gloves-200", "gloves-201", "gloves-210", "gloves-293", "gloves-341", "gloves-35", "gloves-385"),
)
"""The photos of the glove set's `test` split whose gloves are empty or on a stand. This list is model-labelled."""
WITH_FINGERS = (75, 127, 394, 715, 868, 1088, 1121, 1319)
"""The faces in which a detector found a hand, and a hand or fingers do show. This list is model-labelled."""


def main(
    truth: Path | None = None,
    gloves: Path | None = None,
    scenes: tuple[Path, ...] = (),
    faces: Path | None = None,
    no_hands: tuple[Path, ...] = (),
    checkpoint: str = "default",
) -> None:
    """No hint is given.

    Args:
        truth: A folder of green-screen photos with truth.npz. They are read as they are, grey, and pasted in pairs.
        gloves: A folder with images/ and YOLO's labels/. Class 0 is a bare hand, and any other a glove.
        scenes: Folders with images/ and YOLO's labels/, in which every hand has a box.
        faces: A folder of FairFace's photos, as tools/build_finding_sets.py writes it.
        no_hands: Folders of photos without a hand, such as of feet.
        checkpoint: default, permissive, resnet50, or a folder.
    """
    estimator = HandEstimator(checkpoint)
    if truth:
        photos = read_truth(truth)
        count_plain_and_grey(estimator, photos)
        count_pairs(estimator, photos)
    if gloves:
        count_gloves(estimator, gloves)
    for folder in scenes:
        count_boxed(estimator, folder)
    for album in map(Album, filter(None, (faces, *no_hands))):
        names = [name for name in album.names() if album.path != faces or int(Path(name).stem) not in WITH_FINGERS]
        found = [estimator.predict(album.read(name)) for name in track(names, album.path.name)]
        show(f"{album.path.name}: photos that get a hand", map(bool, found))
        show('- a "reliable" one', (any(hand.verdict == "reliable" for hand in hands) for hands in found))


def count_plain_and_grey(estimator: HandEstimator, truth: TruthSet) -> None:
    hands = [estimator.predict(photo)[:1] for photo in track(truth.photos, truth.folder.name)]
    found = [(n, best[0]) for n, best in enumerate(hands) if best]
    show("Hands found", map(bool, hands))
    show("- of those, with the right side", (hand.side == truth.sides[n] for n, hand in found))
    show('- "reliable", of all photos', (any(hand.verdict == "reliable" for hand in best) for best in hands))
    reliable = [(n, hand) for n, hand in found if hand.verdict == "reliable"]
    show(f"- of those, over {PROMISED_MM:g} mm", (_error_mm(hand, truth, n) > PROMISED_MM for n, hand in reliable))
    greys = [(n, estimator.predict(grey(read_photo(truth.photos[n]).pixels))) for n, _ in track(found, "Grey")]
    show("Grey copies of the found ones, found", (bool(hands) for _, hands in greys))
    show("- of those, with the right side", (hands[0].side == truth.sides[n] for n, hands in greys if hands))


def count_pairs(estimator: HandEstimator, truth: TruthSet) -> None:
    assert truth.keypoints_px is not None
    random, counts, mixed_up = np.random.default_rng(0), [], []
    for pair in track(random.integers(len(truth.photos), size=(PAIRS, 2)).tolist(), "Pairs"):
        (one, other), (points_px, other_px) = (
            (read_photo(truth.photos[n]).pixels for n in pair),
            truth.keypoints_px[pair],
        )
        picture, pasted_px, _ = with_second_hand(one, points_px, other, other_px, random)
        hands = estimator.predict(picture)
        counts.append(sum(any(_is_at(hand, [true_px]) for hand in hands) for true_px in (points_px, pasted_px)))
        mixed_up += [hand.verdict == "reliable" for hand in hands if not _is_at(hand, [points_px, pasted_px])]
    show("Pictures of two overlapping hands in which one is found", (count > 0 for count in counts))
    show("- both are", (count == 2 for count in counts))
    show('Hands there that match neither, and are "reliable"', mixed_up)


def count_gloves(estimator: HandEstimator, folder: Path) -> None:
    found = []
    for photo in track([p for p in read_boxes(folder) if p.classes and BARE_CLASS not in p.classes], "Gloves"):
        if photo.path.name.split("_jpg")[0] not in NOT_WORN:
            image = read_photo(photo.path).pixels
            overlaps = [photo.overlap(hand.keypoints_px, image.shape) for hand in estimator.predict(image)]
            found.append(max(overlaps, default=0) > MIN_BOX_OVERLAP)
    show("Photos of worn gloves with a hand found on a glove", found)


def count_boxed(estimator: HandEstimator, folder: Path) -> None:
    """A hand counts for one box at most."""
    found, astray = [], []
    for photo in track(read_boxes(folder), folder.name):
        image = read_photo(photo.path).pixels
        hands, boxes = estimator.predict(image), [photo._replace(boxes=box[None]) for box in photo.boxes]
        overlaps = [[box.overlap(hand.keypoints_px, image.shape) for box in boxes] for hand in hands]
        near = np.reshape(overlaps, (len(hands), len(boxes))) > MIN_BOX_OVERLAP
        matched = near[linear_sum_assignment(near, maximize=True)].sum()
        found += [number < matched for number in range(len(boxes))]
        astray += [number >= matched for number in range(len(hands))]
    show(f"{folder.name}: boxed hands found", found)
    show("- of the hands given, those that fill no box", astray)


def show(measure: str, outcomes: Iterable[bool]) -> None:
    outcomes = list(outcomes)
    print(
        f"| {measure} | {sum(outcomes)} of {len(outcomes)} | {sum(outcomes) / max(len(outcomes), 1):.1%} |", flush=True
    )


def _error_mm(hand: Hand, truth: TruthSet, number: int) -> float:
    return float(aligned_errors_mm(hand.joints_as(truth.convention), truth.joints_m[number]).mean())


def _is_at(hand: Hand, truths_px: Sequence[np.ndarray]) -> bool:
    misses = (
        np.linalg.norm(hand.keypoints_px - true, axis=-1).mean() / Crop.around(true).size_px for true in truths_px
    )
    return bool(min(misses) < NEAR)


if __name__ == "__main__":
    raise SystemExit(guarded(lambda: tyro.cli(main, description=__doc__)))
