"""Rendered training hands, and the real poses that they take."""

import runpy
from itertools import islice

import numpy as np
import pytest
import torch
import trimesh
from conftest import ROOT
from PIL import Image
from scipy.spatial.transform import Rotation

from handkb import InputError
from handkb.hand.camera import Camera
from handkb.hand.gestures import gesture
from handkb.hand.rig import OpenRig
from handkb.hand.skeleton import TIP_KEYPOINTS
from handkb.imaging.album import Album
from handkb.imaging.crop import Crop
from handkb.train.data.backgrounds import Backgrounds
from handkb.train.data.labels import read_labels
from handkb.train.data.pose_sets import FREE_STEPS, fit_poses, read_pose_set
from handkb.train.rendering import figure
from handkb.train.rendering.atlas import Atlas
from handkb.train.rendering.figure import Figure, Figures, Part
from handkb.train.rendering.grasps import Solid
from handkb.train.rendering.lighting import Lighting
from handkb.train.rendering.picture import Fragments, photograph, shaded, surfaces
from handkb.train.rendering.props import Forearm, Mesh
from handkb.train.rendering.scene import Renderer, mask
from handkb.train.rendering.surface import Paint, Skins

render_hands = runpy.run_path(ROOT / "tools/render_hands.py")["main"]


@pytest.fixture(scope="module")
def rig():
    return OpenRig()


@pytest.fixture(scope="module")
def dress(rig):
    """Makes the figure of a gesture, in the wrist's frame."""
    atlas = Atlas(rig)
    figures, skins = Figures(rig, atlas), Skins(atlas, np.random.default_rng(0))
    return lambda name, random, held=None: figures(rig.within_limits(gesture(name)), held, skins(random), random)


def rendered(count, **options):
    return list(islice(Renderer(np.empty((0, 15, 3)), Backgrounds(), **options)(np.random.default_rng(0)), count))


def test_candid_hands_face_the_camera_less_often_than_those_that_sign():
    def facing(candid):
        joints_m = np.array([hands[0].joints_m for _, hands, _ in rendered(60, second_hand_share=0, candid=candid)])
        normals = np.cross(joints_m[:, 5] - joints_m[:, 0], joints_m[:, 17] - joints_m[:, 0])
        return np.mean(np.abs(normals[:, 2]) > 0.8 * np.linalg.norm(normals, axis=1))

    assert facing(candid=True) < 0.35 < facing(candid=False)


def test_mediapipe_sees_right_hands_where_the_labels_say(estimator):
    misses, rights, palms = [], [], []
    for image, (label,), _ in rendered(45, second_hand_share=0):
        crop = Crop.around(label.keypoints_px)
        seen = estimator.detector.look(image, crop)
        misses.append(np.linalg.norm(seen.keypoints_px - label.keypoints_px, axis=-1).mean() / crop.size_px)
        rights.append(seen.right > 0.5)
        palms.append(np.cross(*label.joints_m[[5, 17]] - label.joints_m[0]))
    assert np.median(misses) < 0.04 and np.mean(rights) > 0.75
    assert len({tuple(np.sign(normal)) for normal in palms}) == 8  # The palm faces every octant.


def test_a_balls_mask_and_photo_lie_where_the_camera_projects_it():
    random, camera, ball = np.random.default_rng(0), Camera(500, 500, 100.3, 120.8), trimesh.creation.icosphere(4, 0.05)
    parts = [Part(Mesh(ball.vertices + [0, 0, 0.5], ball.faces), Paint(np.full(3, 200.0)))]
    outline, seen = mask(Figure(parts, np.zeros((21, 3)), np.zeros(3)), camera), Fragments.of(parts, camera)
    (rows, columns), radius_px = np.indices(outline.shape), 500 * np.tan(np.arcsin(0.1))
    beyond_px = np.hypot(columns - 100.3, rows - 120.8) - radius_px
    assert (outline[beyond_px < -0.1] == 255).all() and (outline[beyond_px > 0] == 0).all()
    light, black = np.full((3, len(seen.pixels)), 0.2, np.float32), np.zeros((224, 224, 3), np.uint8)
    photo = np.mean([photograph(light, seen, black, random)[..., 1] for _ in range(8)], 0)
    share = (photo - photo[beyond_px > 8].mean()) / (photo[beyond_px < -8].mean() - photo[beyond_px > 8].mean())
    share *= beyond_px < 8
    centre_px = [np.average(axis, weights=share) for axis in (columns, rows)]
    assert centre_px == pytest.approx([100.3, 120.8], abs=0.05)
    assert np.sqrt(share.sum() / np.pi) == pytest.approx(radius_px, abs=0.1)


def test_the_arm_and_its_sleeve_run_along_the_label_over_the_wrists_range(rig):
    random, angles = np.random.default_rng(0), []
    for _ in range(150):
        arm = Forearm.drawn(rig.straight, random)
        for mesh in (arm.joined(rig.straight)[0], arm.sleeve(random)):
            far_m = mesh.vertices_m[np.linalg.norm(mesh.vertices_m, axis=1) > 0.25]
            assert np.degrees(np.arccos(far_m.mean(0) @ arm.direction / np.linalg.norm(far_m.mean(0)))) < 2
            assert trimesh.Trimesh(*mesh, process=False).volume > 5e-4
        x, y, z = arm.direction
        angles.append(np.degrees([np.arctan2(-z, y), np.arcsin(-x)]))
    assert (np.min(angles, 0) > [-61, -26]).all() and (np.min(angles, 0) < [-45, -18]).all()
    assert (np.max(angles, 0) < [71, 36]).all() and (np.max(angles, 0) > [55, 26]).all()
    assert np.median(np.abs(angles)[:, 0]) < 25


def test_a_missing_digit_is_grey_in_the_mask_and_the_others_are_white(dress, monkeypatch):
    monkeypatch.setattr(figure, "MISSING_SHARE", 1)
    random, camera, lost = np.random.default_rng(0), Camera(400, 400, 100, 200), set()
    for _ in range(20):
        hand = dress("spread", random).moved(np.eye(3), np.array([0, 0, 0.5]))
        near_tips_m = 0.7 * hand.joints_m[4::4] + 0.3 * hand.joints_m[3::4]
        values = mask(hand, camera)[*camera.project(near_tips_m).round().astype(int).T[::-1]]
        assert values.tolist() == [128 if tip in hand.hidden else 255 for tip in TIP_KEYPOINTS]
        lost.add(hand.hidden[-1])
    assert lost == set(TIP_KEYPOINTS)


def test_two_hands_are_near_and_each_has_its_own_side_and_mask():
    pairs = [each for each in rendered(14, second_hand_share=1) if len(each.hands) == 2]
    assert len(pairs) >= 4 and any(((one > 0) & (other > 0)).any() for _, _, (one, other) in pairs)
    for _, hands, masks in pairs:
        assert np.linalg.norm(hands[0].joints_m[:, None] - hands[1].joints_m, axis=-1).min() > 0.008
        for hand, outline in zip(hands, masks, strict=True):
            x, y = hand.keypoints_px[[0, 1, 5, 9, 13, 17]].round().astype(int).T
            assert (outline[y, x] == 255).all()
            index, little, thumb = hand.joints_m[[5, 17, 2]] - hand.joints_m[0]
            assert (np.cross(index, little) @ thumb > 0) == (hand.side == "right")


def test_a_ball_casts_a_shadow_on_a_wall_and_dims_the_room_beside_it():
    ball, wall = trimesh.creation.icosphere(2, 0.015), trimesh.creation.box([0.3, 0.3, 0.01])
    grey, camera = Paint(np.full(3, 128.0)), Camera(500, 500, 111.5, 111.5)
    parts = [Part(Mesh(m.vertices + [0, 0, z], m.faces), grey) for m, z in ((ball, 0.485), (wall.subdivide(), 0.505))]
    seen, towards = Fragments.of(parts, camera), np.tile([0.8, 0, -0.6], (3, 1))
    seen.normals[:, seen.owners == 1] = [[0], [0], [-1]]
    surface = surfaces(seen, parts, Backgrounds(), np.random.default_rng(0))

    def light(source, *xs_m):
        lighting = Lighting(towards, np.outer(np.eye(3)[source], np.ones(3)), 0.002)
        plane = seen.plane(shaded(seen, surface, np.array([0, 0, 0.5]), lighting)[1])
        return [plane[*seen.camera.project(np.array([x, 0, 0.5])).round().astype(int)[::-1]] for x in xs_m]

    (shadow, sunlit), (beside, far) = light(0, -0.028, 0.028), light(2, 0.0165, 0.06)
    assert shadow < 0.2 * sunlit and beside < 0.7 * far


def test_a_held_solid_is_drawn_where_the_pose_puts_it(dress):
    turn = Rotation.random(random_state=0).as_matrix()
    held = Solid(np.array([0, -0.08, -0.05]), turn, np.array([0.08, 0.02, 0.03]), 2.0)
    mesh = trimesh.Trimesh(*dress("grasp", np.random.default_rng(0), held).parts[-1].mesh, process=False)
    assert mesh.volume == pytest.approx(4 / 3 * np.pi * held.radii_m.prod(), rel=0.06)
    np.testing.assert_allclose(np.abs((mesh.vertices - held.centre_m) @ turn).max(0), held.radii_m, rtol=0.01)


def test_poses_are_recovered_from_turned_joints_and_a_broken_limit_shows(open_hand):
    poses = np.stack([gesture("victory"), gesture("flat")])
    poses[1, 7, 0] = np.radians(-40)
    joints_m = open_hand.skeleton(torch.tensor(poses).float(), torch.zeros(2, 10)).keypoints_m.numpy()
    joints_m = joints_m @ Rotation.random(random_state=0).as_matrix() + 0.3
    (free, _), (held, misses) = fit_poses(open_hand, joints_m, 0.01, FREE_STEPS), fit_poses(open_hand, joints_m, 1.0)
    np.testing.assert_allclose(free[:, 3:, 0], poses[:, 3:, 0], atol=0.06)
    assert open_hand.limits.broken(free).tolist() == [False, True] and not open_hand.limits.broken(held).any()
    assert misses[0].max() < 0.05 and misses[1].max() > 0.1


def test_the_tool_repeats_itself_uses_its_backgrounds_and_overwrites_nothing(tmp_path, open_hand):
    (tmp_path / "walls").mkdir()
    Image.new("RGB", (300, 200), (0, 0, 160)).save(tmp_path / "walls/blue.png")
    np.savez(tmp_path / "poses.npz", joints_m=[OpenRig().posed(gesture("horns")).joints_m])
    for name in ("a", "b"):
        render_hands(tmp_path / name, count=6, poses=(tmp_path / "poses.npz",), backgrounds=tmp_path / "walls")
    labels, photos = read_labels(tmp_path / "a.jsonl"), sorted((tmp_path / "a").glob("*.jpg"))
    assert labels.source.convention == "open" and list(labels.photos) == [photo.name for photo in photos]
    assert all(photo.read_bytes() == (tmp_path / "b" / photo.name).read_bytes() for photo in photos)
    for hand in (hand for hands in labels.photos.values() for hand in hands):
        x, y = hand.camera.project(hand.joints_m[0] + 0.02 * hand.forearm).round().astype(int).clip(0, 223)
        assert Album(labels.masks).read(hand.mask).pixels[y, x].tolist() == [255] * 3
    colours = np.array([np.median(Image.open(photo), (0, 1)) for photo in photos])
    assert (colours[:, 2] > 1.5 * colours[:, 0]).sum() >= 2
    with pytest.raises(InputError, match="nothing is overwritten"):
        render_hands(tmp_path / "a")
    np.savez(tmp_path / "poses.npz", joints_m=np.zeros((3, 20, 3)))
    with pytest.raises(InputError, match=r"poses.npz: joints_m is float64 \(3, 20, 3\)"):
        read_pose_set(tmp_path / "poses.npz", 10)


def test_a_second_hand_that_lands_behind_the_camera_is_not_drawn(monkeypatch):
    monkeypatch.setattr(
        "handkb.train.rendering.scene._touching", lambda _, first, __: first.moved(np.eye(3), np.array([0.2, 0, -2]))
    )
    rendered = Renderer(np.empty((0, 15, 3)), Backgrounds(), second_hand_share=0.7)(np.random.default_rng(0))
    hands = [each.hands for each in islice(rendered, 6)]
    assert all(len(each) == 1 and each[0].camera.fx > 150 and each[0].joints_m[:, 2].min() > 0 for each in hands)
