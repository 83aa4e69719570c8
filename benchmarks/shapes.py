"""Measure the mesh's flesh and the hand's shapes: outlines, skin, fists, crossed fingers, and the wrist."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, get_args

import numpy as np
import PIL.Image
import tyro
from measures import handshapes, motion, skin

from handkb import Hand, HandEstimator, read_photo, read_video
from handkb.cli.reporting import guarded
from handkb.hand.alignment import align
from handkb.hand.skeleton import Side
from handkb.imaging.album import Album
from handkb.imaging.crop import Image
from handkb.support.errors import InputError
from handkb.support.files import atomic
from handkb.train.data.labels import Labels, read_labels
from handkb.train.evaluation.scoring import predict_set
from handkb.train.evaluation.truth import TruthSet, read_truth

Part = Literal["outlines", "skin", "depth", "letters", "cases", "wrist"]
Shown = list[tuple[Image, Hand]]
LETTERS_BELOW, VALIDATION_STEP = 800, 3
SHEET_COLUMNS, SHOWN = 3, 9


def main(
    data: Path,
    /,
    parts: tuple[Part, ...] = get_args(Part),
    letters: Path | None = None,
    validation: Path | None = None,
    sheet: Path | None = None,
    checkpoint: str = "default",
) -> None:
    """Settings must be chosen with `validation`, since every other figure is from a test set.

    Args:
        data: The folder with eval/ and cases/.
        parts: The measures to take.
        letters: The folder with R/ and U/: `Dataset/nmt_dataset` of quangminh141005/ASL_Detection.
        validation: freihand-validation.jsonl, from `import_freihand_labels.py --validation --masks`. Only outlines
            and the wrist are then measured, on it and on eval/freihand_validation.
        sheet: A PNG file for some of the outlines over their photos, with each mesh from the front and the side.
        checkpoint: default, permissive, resnet50, or a folder.
    """
    estimator, shown = HandEstimator(checkpoint), []
    if validation and {"outlines", "wrist"} & set(parts):
        shown += against_labels(estimator, read_labels(validation))
    if "wrist" in parts:
        for name in ["freihand_validation"] if validation else ["freihand_test", "tabletop"]:
            wrist(estimator, read_truth(data / "eval" / name))
    if not validation:
        if "outlines" in parts:
            shown += outlines(estimator, Album(data / "eval/outlines"))
        if "skin" in parts:
            against_vertices(estimator, read_truth(data / "eval/freihand:mano"))
        if "depth" in parts:
            depth(estimator, data / "cases")
        if "letters" in parts and letters:
            crossed_letters(estimator, letters)
        elif "letters" in parts:
            print("Letters: not measured without --letters")
        if "cases" in parts:
            shown += cases(estimator, data / "cases/handshapes")
    if sheet:
        write_sheet(sheet, shown)


def outlines(estimator: HandEstimator, album: Album) -> Shown:
    shown = []
    for kind, title in (("flat_", "flat hands"), ("shape_", "hand shapes")):
        found, masks = [], []
        for name in (name for name in album.names() if name.startswith(kind) and name.endswith(".jpg")):
            side: Side = "left" if name.endswith("_left.jpg") else "right"
            found.append((pixels := album.read(name).pixels, estimator.predict(pixels, cropped=True, side=side)[0]))
            masks.append(album.read(name.replace(".jpg", ".mask.png")).pixels[..., 0])
        shown += report_overlap(title, found, masks)
    return shown


def against_labels(estimator: HandEstimator, labels: Labels) -> Shown:
    """Reads every few of the photos that have a mask. Their forearms are model-labelled."""
    masked = [(name, hand) for name, hands in labels.photos.items() for hand in hands if hand.mask][::VALIDATION_STEP]
    album, mask_album = Album(labels.album), Album(labels.masks or labels.album)
    found, masks, errors_deg = [], [], []
    for name, label in masked:
        hand = estimator.predict(pixels := album.read(name).pixels, cropped=True, side=label.side)[0]
        found.append((pixels, hand))
        masks.append(mask_album.read(str(label.mask)).pixels[..., 0])
        if label.forearm is not None and np.isfinite(ours_deg := wrist_deg(hand)).all():
            true_deg = handshapes.wrist_angles_deg(label.forearm @ hand.T_camera_wrist[:3, :3])
            errors_deg.append(np.abs(ours_deg - true_deg))
    if errors_deg:
        flexion, deviation = np.median(errors_deg, 0)
        print(f"Wrist against {len(errors_deg)} labels, median: flexion {flexion:.1f}°, deviation {deviation:.1f}°")
    return report_overlap("validation", found, masks)


def report_overlap(title: str, found: Shown, masks: Sequence[np.ndarray]) -> Shown:
    """Returns a few of the hands, evenly spaced."""
    if not found:
        raise InputError(f"{title}: found no photo with a mask")
    print(f"Outlines, {title} ({len(found)}):")
    for way, draw in (("filled triangles", skin.filled_triangles), ("pixel centres", skin.silhouette)):
        pairs = zip(found, masks, strict=True)
        iou, area = np.mean([skin.overlap(draw(hand, m.shape), m, hand.keypoints_px) for (_, hand), m in pairs], 0)
        print(f"- by {way}: overlap {iou:.3f}; the mesh's area over the mask's {area:.3f}")
    return found[:: max(len(found) // SHOWN, 1)][:SHOWN]


def against_vertices(estimator: HandEstimator, truth: TruthSet) -> None:
    if truth.vertices_m is None:
        raise InputError(f"{truth.folder}: its truth.npz has no vertices_m")
    heights_m: dict[str, list[np.ndarray]] = {"after alignment": [], "moved onto the true joints": []}
    for hand, true_m, points_m in zip(
        predict_set(estimator, truth, True), truth.joints_m, truth.vertices_m, strict=True
    ):
        if hand:
            joints_m = hand.joints_as(truth.convention)
            aligned_m = align(joints_m, true_m, also=hand.vertices_m)
            meshes_m = aligned_m, skin.moved_with_joints(aligned_m, align(joints_m, true_m), true_m)
            for each, vertices_m in zip(heights_m.values(), meshes_m, strict=True):
                each.append(skin.heights(points_m[skin.beyond_wrist(points_m, true_m)], vertices_m, hand.faces))
    for way, each in heights_m.items():
        mm = 1000 * np.concatenate(each)
        print(f"True vertices from the skin, {way}: {np.abs(mm).mean():.2f} mm; outside it by {mm.mean():+.2f} mm")


def depth(estimator: HandEstimator, folder: Path) -> None:
    still, reach = (list(read_video(folder / name)) for name in ("fist_then_pinch.mp4", "motion/reach_closing.mp4"))
    for way in ("not smoothed", "from a file"):
        still_m, reach_m = (
            np.array([hand.joints_m[0, 2] for hand in motion.first_hands(frames, estimator, way, **options)])
            for frames, options in ((still, dict[str, object]()), (reach, motion.REACH_OPTIONS))
        )
        print(f"fist_then_pinch, {way}: range of the wrist's depth {np.ptp(still_m) / np.median(still_m):.1%}")
        share = (reach_m[0] - reach_m[-1]) / (motion.REACH_M[0] - motion.REACH_M[-1])
        print(f"reach_closing, {way}: {share:.0%} of the move, from {reach_m[0]:.3f} to {reach_m[-1]:.3f} m")


def crossed_letters(estimator: HandEstimator, folder: Path) -> None:
    for letter in "RU":
        photos = [path for path in (folder / letter).glob(f"{letter}*.jpg") if int(path.stem[1:]) < LETTERS_BELOW]
        if not photos:
            raise InputError(f"{folder / letter}: holds no photos such as {letter}9.jpg")
        hands = [hand for path in photos for hand in estimator.predict(path)[:1]]
        flat, solid = (
            sum(handshapes.crossing(points) > 0 for points in each) / len(photos)
            for each in ([hand.keypoints_px for hand in hands], [hand.joints_m for hand in hands])
        )
        print(f"{letter} ({len(photos)}, {len(hands)} found) is crossed: in the picture {flat:.0%}, in 3D {solid:.0%}")


def cases(estimator: HandEstimator, folder: Path) -> Shown:
    shown = []
    for name, judge in handshapes.CASES.items():
        photo = read_photo(folder / f"{name}.jpg")
        if not (hands := estimator.predict(photo)):
            print(f"{name}: no hand")
            continue
        met, within, figure = judge(hands[0])
        radii = "" if within is None else f"; {'within' if within else 'outside'} its radii"
        print(f"{name}: {'right' if met else 'wrong'} ({figure}); {hands[0].verdict}{radii}")
        shown.append((photo.pixels, hands[0]))
    return shown


def wrist(estimator: HandEstimator, truth: TruthSet) -> None:
    """A constant answer agrees with itself, so views of different instants are compared too."""
    if truth.instants is None:
        raise InputError(f"{truth.folder}: its truth.npz has no instant")
    angles_deg = np.array([wrist_deg(hand) for hand in predict_set(estimator, truth, hinted=True)])
    print(f"Wrist, {truth.folder.name}: {np.isfinite(angles_deg[:, 0]).mean():.0%} of {len(angles_deg)} have a value")
    for name, values in zip(("flexion", "deviation"), angles_deg.T, strict=True):
        same, other = handshapes.differences(values, truth.instants)
        if len(same) and len(other):
            print(
                f"- median difference of {name}: {np.median(same):.1f}° in {len(same)} pairs of one instant, "
                f"{np.median(other):.1f}° between instants"
            )


def wrist_deg(hand: Hand | None) -> np.ndarray:
    """Returns flexion and deviation, or NaN where there is none."""
    angles = hand and hand.wrist_deg
    return np.array([angles[name].value if angles else np.nan for name in ("flexion", "deviation")])


def write_sheet(path: Path, shown: Shown) -> None:
    if not (tiles := [skin.tile(*each) for each in shown]):
        raise InputError(f"{path}: a sheet needs the part outlines or cases")
    tiles += [np.full_like(tiles[0], 246)] * (-len(tiles) % SHEET_COLUMNS)
    rows = [np.hstack(tiles[first : first + SHEET_COLUMNS]) for first in range(0, len(tiles), SHEET_COLUMNS)]
    with atomic(path) as temporary:
        PIL.Image.fromarray(np.vstack(rows)).save(temporary, "PNG")


if __name__ == "__main__":
    raise SystemExit(guarded(lambda: tyro.cli(main, description=__doc__)))
