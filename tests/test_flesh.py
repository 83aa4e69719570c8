"""The hand's flesh and its forearm: the shape values, and learning them from masks, labels and views that agree."""

import json
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
import trimesh
from measures.handshapes import CASES
from PIL import Image
from scipy.spatial import ConvexHull, KDTree
from scipy.spatial.transform import Rotation

from handkb import HandEstimator, InputError
from handkb.hand.camera import Camera
from handkb.hand.gestures import gesture
from handkb.hand.rig import OpenRig
from handkb.hand.skeleton import bone_length_m, reflection
from handkb.hand.wrist import wrist_angles
from handkb.imaging.raster import rasterise
from handkb.networks.regressor import Estimate
from handkb.train.data.examples import forearm_in_wrist_frame, from_label_files
from handkb.train.data.labels import LabelledHand, Labels, Source, read_labels, write_labels
from handkb.train.data.outlines import outline_of
from handkb.train.data.views import Views
from handkb.train.outline import outline_nll

RIG, CAMERA = OpenRig(), Camera(2500, 2500, 159.5, 159.5)
STORED = Path(__file__).with_name("stored") / "format-1-8f6ad1d"
PALM, DIGITS, BALL, STOCKY = np.eye(14)[10:]


def girth_mm(shape, y_m, reach_m):
    """As a tape gives it, around the straight hand at this height, within this reach of its middle."""
    hand = RIG.posed(np.zeros((15, 3)), shape)
    points = trimesh.intersections.mesh_plane(trimesh.Trimesh(hand.vertices_m, hand.faces), [0, 1, 0], [0, y_m, 0])[
        :, 0
    ]
    return 1000 * ConvexHull(points[np.abs(points[:, 0]) < reach_m][:, ::2]).area


def test_each_girth_thickens_its_own_part_and_moves_no_joint():
    parts = [(-0.07, 0.052), (-0.172, 0.012)]
    mean = np.array([girth_mm(np.zeros(14), *part) for part in parts])
    palm, digits = (np.array([girth_mm(2 * value, *part) for part in parts]) - mean for value in (PALM, DIGITS))
    assert palm[0] > 7 and abs(palm[1]) < 0.1 and digits[1] > 7 and abs(digits[0]) < 3
    moves_m = np.linalg.norm(RIG.posed(np.zeros((15, 3)), BALL).vertices_m - RIG.straight.vertices_m, axis=-1)
    assert np.linalg.norm(RIG.straight.vertices_m[moves_m.argmax()] - RIG.straight.joints_m[1:3].mean(0)) < 0.02
    assert np.array_equal(
        RIG.posed(gesture("fist"), PALM + DIGITS + BALL).joints_m, RIG.posed(gesture("fist")).joints_m
    )


def test_a_stocky_hand_is_as_long_but_broader_with_shorter_fingers():
    mean, stocky = (RIG.posed(np.zeros((15, 3)), n * STOCKY).joints_m for n in (0, 3))
    assert bone_length_m(stocky) == pytest.approx(bone_length_m(mean), abs=1e-4)
    assert np.linalg.norm(stocky[5] - stocky[17]) > 1.1 * np.linalg.norm(mean[5] - mean[17])
    assert np.linalg.norm(stocky[12] - stocky[9]) < 0.95 * np.linalg.norm(mean[12] - mean[9])


def test_a_stored_result_of_ten_values_rebuilds_the_very_mesh_that_was_stored_with_it(estimator):
    (hand,) = json.loads((STORED / "results/victory.json").read_text())["hands"]
    stored = trimesh.load(STORED / "results/victory.glb", process=False).geometry["hand_1_right"].vertices
    mesh = estimator.rebuild(*(hand[key] for key in ("pose", "shape", "T_camera_wrist", "side", "scale")))
    np.testing.assert_allclose(mesh.vertices_m, stored * [1, -1, -1], atol=2e-6)


@pytest.mark.parametrize("runtime", ["torch", "auto"])
def test_a_stored_checkpoint_stays_lean_and_claims_nothing_of_the_wrist(runtime):
    (hand,) = HandEstimator(STORED / "checkpoint", runtime=runtime).predict(STORED / "victory.jpg")
    assert hand.shape.shape == (10,) and hand.wrist_deg is None


@pytest.mark.parametrize("count", [10, 14])
def test_torch_gives_the_mesh_of_numpy_whole_and_in_part(open_hand, count):
    random = np.random.default_rng(0)
    poses, shapes = np.stack([gesture("pinch"), gesture("fist")]), random.normal(size=(2, count))
    meshes = np.stack([RIG.posed(*body).vertices_m for body in zip(poses, shapes, strict=True)])
    body, picks = [torch.tensor(each).float() for each in (poses, shapes)], random.integers(1610, size=(2, 9))
    np.testing.assert_allclose(open_hand.mesh(*body), meshes, atol=1e-6)
    np.testing.assert_allclose(open_hand.picked(*body, torch.tensor(picks)), meshes[[[0], [1]], picks], atol=1e-6)


def masked(folder, shape, side="right", name="spread"):
    """A label file of one hand whose photo is its mask."""
    placement = np.eye(4)
    placement[:3, :3], placement[:3, 3] = Rotation.from_euler("zy", [0.3, 0.4]).as_matrix(), [0, 0.08, 2.0]
    hand = RIG.posed(gesture(name), shape, placement, side)
    points_px, ones = CAMERA.project(hand.vertices_m), np.ones((len(hand.vertices_m), 1))
    mask = rasterise(points_px, hand.vertices_m[:, 2], hand.faces, ones, np.full(2, 320))[..., 0] > 0
    Image.fromarray(mask).save(folder / "mask.png")
    Image.fromarray(mask).convert("RGB").save(folder / "a.png")
    label = replace(LabelledHand.of_joints(side, hand.joints_m, CAMERA), mask="mask.png")
    write_labels(folder / "a.jsonl", Labels(folder, "", {"a.png": [label]}, Source("open")))
    return folder / "a.jsonl", label, 255 * mask.astype(np.uint8)


def test_an_outline_lies_on_the_edge_of_a_disc_but_not_beside_grey_or_near_the_wrist():
    y, x = np.mgrid[:200, :200]
    mask = (255 * (np.hypot(x - 100.3, y - 90.6) < 50)).astype(np.uint8)
    mask[(mask == 0) & (x > 125)] = 128
    keypoints_px = RIG.posed(gesture("spread")).joints_m[:, :2] * 520 + [97, 140]
    outline = outline_of(mask, keypoints_px, np.random.default_rng(0))
    points, normals = np.split(outline[np.isfinite(outline[:, 0])] - [100.3, 90.6, 0, 0], 2, 1)
    radii = np.linalg.norm(points, axis=-1)
    assert len(radii) > 30 and abs(radii.mean() - 50) < 0.15 and ((points * normals).sum(1) / radii > 0.95).all()
    assert points[:, 0].max() < 26 and points[:, 1].max() < 42


@pytest.mark.parametrize(("framing", "side"), [("upright", "left"), ("upright", "right"), ("whole", "left")])
def test_a_view_carries_its_outline_through_every_change(tmp_path, framing, side):
    views = Views(from_label_files([masked(tmp_path, np.zeros(14), side)[0]]), framing, occluded=0.5)
    for view in (views.view(0, draw) for draw in range(12)):
        # The mesh is put onto the view's own joints, and the outline must then run along its skin.
        ours = RIG.posed(gesture("spread"), side="left" if view.left else "right")
        linear = np.linalg.lstsq(np.c_[ours.joints_m, np.ones(21)], view.joints, rcond=None)[0]
        skin = trimesh.Trimesh(np.c_[ours.vertices_m, np.ones(1610)] @ linear, ours.faces)
        pixels = np.zeros((600, 600), np.uint8)
        for corners in (skin.triangles[..., :2] * 200 + 300).round().astype(np.int32):
            cv2.fillConvexPoly(pixels, corners, 1)
        edge = KDTree(np.concatenate(cv2.findContours(pixels, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0])[:, 0])
        outline = view.outline[np.isfinite(view.outline[:, 0])]
        assert len(outline) > 50 and np.median(edge.query(outline[:, :2] * 200 + 300)[0]) < 1.5
        x, y = (outline[:, :2] * 200 + 300 - 5 * outline[:, 2:]).round().astype(int).T
        assert pixels[y, x].mean() > 0.95


@pytest.mark.parametrize("girth", [-1.5, 2.0])
def test_descending_the_outline_term_finds_the_girth_of_a_mask(tmp_path, open_hand, girth):
    _, label, mask = masked(tmp_path, girth * (PALM + DIGITS))
    outline = outline_of(mask, label.keypoints_px, np.random.default_rng(0))
    outline[:, :2] = (outline[:, :2] - 159.5) / 160
    shape = torch.zeros(1, 1, 14, requires_grad=True)
    known = gesture("spread"), Rotation.from_euler("zy", [0.3, 0.4]).as_matrix(), [1250 / 160], [0, 100 / 160]
    pose, rotation, scale, shift = (torch.tensor(np.array(each)).float()[None, None] for each in known)
    optimiser = torch.optim.Adam([shape], 0.1)
    for _ in range(60):
        estimate = Estimate(pose, shape * torch.tensor(PALM + DIGITS).float(), rotation, scale, shift, scale)
        optimiser.zero_grad()
        outline_nll(open_hand, estimate, torch.tensor(outline).float()[None]).sum().backward()
        optimiser.step()
    assert shape[0, 0, 10:12].tolist() == pytest.approx([girth] * 2, abs=0.5)


def test_a_mask_that_is_absent_dark_or_of_another_size_is_named(tmp_path):
    path, _, mask = masked(tmp_path, np.zeros(14))
    for content, cause in ((mask[:100], "is 320 x 100, but its photo is 320 x 320"), (mask // 255, "nothing in it")):
        Image.fromarray(content).save(tmp_path / "mask.png")
        with pytest.raises(InputError, match=f"mask.png: {cause}"):
            Views(from_label_files([path]), "upright").view(0, 0)
    (tmp_path / "mask.png").unlink()
    with pytest.raises(InputError, match="a.jsonl: names the mask mask.png"):
        from_label_files([path])


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ({"forearm": [0, 0, 0]}, "forearm must be a direction"),
        ({"forearm": [0, 1, 0], "joints_m": None}, "forearm needs joints_m"),
        ({"hidden": [21]}, "hidden"),
        ({"instant": "noon"}, "instant"),
    ],
)
def test_a_bad_field_of_a_label_is_named_with_its_line(tmp_path, more, cause):
    header, photo = map(json.loads, (path := masked(tmp_path, np.zeros(14))[0]).read_text().splitlines())
    photo["hands"][0] |= more
    path.write_text(f"{json.dumps(header)}\n{json.dumps(photo)}\n")
    with pytest.raises(InputError, match=f"line 2.*{cause}"):
        read_labels(path)


@pytest.mark.parametrize("side", ["left", "right"])
def test_a_hand_bent_towards_its_palm_is_flexed_and_towards_its_thumb_deviated(side):
    """The forearm hangs along +y, and the hand is turned on it. Then the camera sees both from anywhere."""
    camera = Rotation.random(random_state=0).as_matrix() @ reflection(side)
    for turn, towards, expected in (("x", [0, 0, -1], [40, 0]), ("z", [1, 0, 0], [0, 40])):
        joints_m = Rotation.from_euler(turn, 40, degrees=True).apply(RIG.straight.joints_m)
        assert joints_m[12] @ towards > 0.1
        label = LabelledHand(side, joints_m[:, :2], None, joints_m @ camera.T, forearm=camera[:, 1])
        assert np.degrees(wrist_angles(forearm_in_wrist_frame(label, "open"))) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("name", [name for name in CASES if not name.startswith(("missing", "four"))])
def test_crossed_fingers_and_tucked_thumbs_lie_within_their_radii(estimator, data, name):
    _, within, figure = CASES[name](estimator.predict(data / f"cases/handshapes/{name}.jpg")[0])
    assert within, figure


def test_most_crossed_fingers_are_read_as_crossed_and_most_missing_ones_as_hidden(estimator, data):
    hands = {name: estimator.predict(data / f"cases/handshapes/{name}.jpg")[0] for name in CASES}
    right = [name for name, hand in hands.items() if CASES[name](hand)[0]]
    assert sum(name.startswith("crossed") for name in right) >= 3
    seen = [name for name in right if name.startswith(("missing", "four"))]
    assert len(seen) >= 3 and all(hands[name].verdict != "reliable" for name in seen)
