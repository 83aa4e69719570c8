"""Masks by colour and triangulated forearms, on drawn hands whose outline and arm are known."""

import runpy
from dataclasses import replace

import cv2
import numpy as np
import pytest
from conftest import ROOT
from scipy.spatial.transform import Rotation

from handkb import Camera, InputError
from handkb.imaging.album import Album
from handkb.train.data.forearms import arm_line, triangulate
from handkb.train.data.labels import LabelledHand, Labels, read_labels, write_labels
from handkb.train.data.masks import BLACK, DIGITS, GREY, PALM, WHITE, hand_mask, key, without_shadow

CAMERA, SIZE, FINE = Camera(480, 480, 112, 112), 224, 4
SKIN, BACKDROPS = (205, 150, 125), {"green": (70, 125, 45), "pale": (225, 225, 230)}
FINGER = np.array([(0, -0.085, 0), (0, -0.12, -0.005), (0.0, -0.145, -0.012), (0, -0.165, -0.02)])
THUMB = np.array([(0.025, -0.02, 0), (0.05, -0.04, -0.01), (0.07, -0.06, -0.02), (0.085, -0.08, -0.03)])
JOINTS_M = np.vstack(
    [[0, 0, 0], THUMB, *(FINGER + np.outer([1, 1.3, 1.5, 1.7], [x, 0, 0]) for x in (0.03, 0.01, -0.01, -0.03))]
)
FOREARM = np.array([0.2, 0.9, -0.35]) / np.linalg.norm([0.2, 0.9, -0.35])
TURNS = Rotation.from_euler("yxz", [(0, 0, 0), (50, 10, 40), (-55, -20, 100), (130, 15, 200), (-120, 0, 290)], True)


def scene(turn=TURNS[0], backdrop="green", forearm=FOREARM):
    """Returns a JPEG's pixels, the label, and the share of each pixel that the hand and its arm cover."""
    joints_m = turn.apply(JOINTS_M + [0, 0.05, 0]) + [0, 0, 0.65]
    canvas = np.zeros((FINE * SIZE,) * 2, np.uint8)

    def draw(points_m, width_m):
        points = np.round((CAMERA.project(points_m) + 0.5) * FINE - 0.5).astype(np.int32)
        cv2.polylines(canvas, [points], False, 255, round(FINE * width_m * 480 / 0.65))
        return points

    for digit in DIGITS:
        draw(joints_m[digit], 0.018)
    cv2.fillConvexPoly(canvas, cv2.convexHull(draw(joints_m[PALM], 0.025)), 255)
    draw(joints_m[0] + np.outer([0, 0.25], turn.apply(forearm)), 0.05)
    share = cv2.resize(canvas, (SIZE, SIZE), interpolation=cv2.INTER_AREA) / 255
    pixels = (share[..., None] * SKIN + (1 - share[..., None]) * BACKDROPS[backdrop]).astype(np.uint8)
    stored = cv2.imdecode(cv2.imencode(".jpg", pixels[..., ::-1])[1], cv2.IMREAD_COLOR)[..., ::-1].copy()
    return stored, LabelledHand.of_joints("right", joints_m, CAMERA), share


def mask_of(pixels, hand, backdrop="green"):
    return hand_mask(key(pixels, hand.keypoints_px, backdrop), hand)


def outline(mask):
    return (mask == WHITE) & (cv2.dilate(np.uint8(mask == BLACK), np.ones((3, 3))) > 0)


@pytest.mark.parametrize("backdrop", BACKDROPS)
def test_the_edge_lies_neither_inside_nor_outside_the_true_one(backdrop):
    pixels, hand, share = scene(backdrop=backdrop)
    mask = mask_of(pixels, hand, backdrop)
    edge_px, sure = outline(mask).sum(), mask != GREY
    assert edge_px > 500
    assert abs((mask == WHITE).sum() - share[sure].sum()) < 0.15 * edge_px


@pytest.mark.parametrize("colour", [(40, 60, 200), (25, 25, 25), SKIN])
def test_a_held_stick_gives_no_outline(colour):
    pixels, hand, share = scene()
    pixels[78:88, 5:220] = colour
    far = cv2.dilate(np.uint8(share > 0), np.ones((21, 21))) == 0
    mask = mask_of(pixels, hand)
    assert not (outline(mask) & far).any() and (mask[80:86, 10:40] == GREY).all()


def test_a_shadow_on_a_wall_is_grey():
    pixels, hand, share = scene(backdrop="pale")
    shadow = (np.roll(share, 4, 1) > 0.5) & (share < 0.5)
    pixels[shadow] = (45, 38, 32)
    assert (mask_of(pixels, hand, "pale")[shadow] == GREY).all()


def test_a_given_masks_shadow_and_holes_become_grey():
    pixels, hand, share = scene(backdrop="pale")
    given = np.uint8(share > 0.5) * 255
    given[100:120, 10:30], given[120:124, 110:114] = 255, 0
    mask = without_shadow(given, key(pixels, hand.keypoints_px, "pale"))
    assert (mask[100:120, 10:30] == GREY).all() and (mask[120:124, 110:114] == GREY).all()
    assert outline(mask).sum() > 0.8 * outline(given).sum() - 100


def test_keypoints_beside_the_hand_or_unknown_get_no_mask():
    pixels, hand, _ = scene()
    for points_px in (hand.keypoints_px + [35, 0], np.full((21, 2), np.nan)):
        assert mask_of(pixels, LabelledHand("right", points_px)) is None


def views(forearms):
    scenes = [scene(turn, forearm=forearm) for turn, forearm in zip(TURNS, forearms, strict=False)]
    return [h for _, h, _ in scenes], [arm_line(key(p, h.keypoints_px, "green"), h) for p, h, _ in scenes]


def test_the_forearm_is_found_in_each_cameras_axes_despite_one_wrong_view():
    forearms, _ = triangulate(*views([FOREARM] * 4 + [np.array([-0.5, 0.7, 0.5])]))
    assert (np.sum(forearms * TURNS.apply(FOREARM), -1) > np.cos(np.radians(3))).all()


def test_two_views_or_views_that_disagree_give_no_forearm():
    assert triangulate(*views([FOREARM] * 2)) is None
    assert triangulate(*views([FOREARM, FOREARM, np.array([-0.5, 0.7, 0.5])])) is None


def test_freihands_labels_take_masks_and_forearms_from_their_own_split_alone(tmp_path):
    scenes = [scene(turn) for turn in TURNS] * 2
    for row, (pixels, _, _) in enumerate(scenes):
        cv2.imwrite(str(tmp_path / f"{row:08d}.jpg"), pixels[..., ::-1])
    table = {"joints_m": [hand.joints_m for _, hand, _ in scenes], "intrinsics": [(480, 480, 112, 112)] * 10}
    table |= {"split": ["train"] * 7 + ["test"] * 3, "instant": [3] * 5 + [8] * 5, "trusted": [True] * 10}
    np.savez(tmp_path / "table.npz", source=["official", "carried"] * 5, **table)
    main = runpy.run_path(str(ROOT / "tools/import_freihand_labels.py"))["main"]
    for _ in range(2):
        main(tmp_path / "table.npz", tmp_path, out=tmp_path / "out", masks=True)
    labels = read_labels(tmp_path / "out/freihand-official.jsonl")
    hands = [hand for (hand,) in labels.photos.values()]
    assert [(hand.instant, hand.forearm is not None) for hand in hands] == [(3, True)] * 3 + [(8, False)]
    assert hands[1].forearm @ TURNS[2].apply(FOREARM) > 0.99
    assert (scenes[2][2][Album(labels.masks).read(hands[1].mask).pixels[..., 0] == WHITE] > 0.5).mean() > 0.97


def test_the_tool_masks_a_label_file_and_never_replaces_it(tmp_path):
    pixels, hand, share = scene()
    cv2.imwrite(str(tmp_path / "a.png"), pixels[..., ::-1])
    flat = replace(hand, joints_m=None, camera=None)
    write_labels(source := tmp_path / "own.jsonl", Labels(tmp_path, "a test", {"a.png": [flat], "empty.png": []}))
    main = runpy.run_path(str(ROOT / "tools/mask_hands.py"))["main"]
    main(source, "green", out=tmp_path / "out")
    labels = read_labels(tmp_path / "out/own.jsonl")
    mask = Album(labels.masks).read(labels.photos["a.png"][0].mask).pixels[..., 0]
    assert labels.photos["empty.png"] == [] and (share[mask == WHITE] > 0.5).mean() > 0.97
    with pytest.raises(InputError, match="is read by this command"):
        main(source, "green", out=tmp_path, overwrite=True)


def test_masks_beside_photos_are_not_taken_for_photos(data, tmp_path):
    album = Album(data / "train/outlines.tar")
    (folder := tmp_path / "flat").mkdir()
    for name in album.names()[:2]:
        cv2.imwrite(str(folder / name), album.read(name).pixels[..., ::-1])
    runpy.run_path(str(ROOT / "tools/mask_hands.py"))["main"](folder, "pale", out=tmp_path)
    ((name, (hand,)),) = read_labels(tmp_path / "flat.jsonl").photos.items()
    assert name.endswith("_right.webp") and hand.side == "right" and hand.mask
