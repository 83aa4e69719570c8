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
from handkb.hand.gestures import gesture
from handkb.hand.rig import OpenRig
from handkb.hand.skeleton import TIP_KEYPOINTS
from handkb.imaging.crop import Crop
from handkb.train.data.backgrounds import Backgrounds
from handkb.train.data.labels import read_labels
from handkb.train.data.pose_sets import FREE_STEPS, fit_poses, read_pose_set
from handkb.train.rendering.lighting import Lighting
from handkb.train.rendering.props import held_object
from handkb.train.rendering.scene import Renderer

render_hands = runpy.run_path(ROOT / "tools/render_hands.py")["main"]


def test_mediapipe_sees_right_hands_where_the_labels_say(estimator):
    rendered = Renderer(np.empty((0, 15, 3)), Backgrounds())(np.random.default_rng(0))
    misses, rights, palms = [], [], []
    for image, label in islice(rendered, 45):
        crop = Crop.around(label.keypoints_px)
        seen = estimator.detector.look(image, crop)
        misses.append(np.linalg.norm(seen.keypoints_px - label.keypoints_px, axis=-1).mean() / crop.size_px)
        rights.append(seen.right > 0.5)
        palms.append(np.cross(*label.joints_m[[5, 17]] - label.joints_m[0]))
    assert np.median(misses) < 0.04 and np.mean(rights) > 0.75
    assert len({tuple(np.sign(normal)) for normal in palms}) == 8  # The palm faces every octant.


def test_a_sphere_shades_what_lies_behind_it_from_the_lamp():
    lighting = Lighting(np.array([[0.0, 0, -1]] * 2), np.array([[1.0] * 3, [0] * 3, [0] * 3]), 0.0)
    points_m, normals = np.array([[0.0, 0, 0], [0.05, 0, 0]]), np.array([[0.0, 0, -1]] * 2)
    shaded, lit = lighting.at(points_m, normals, np.array([[0, 0, -0.04, 0.01]]))[:, 1]
    assert lit == pytest.approx(1) and shaded < 0.1


def test_a_held_object_faces_outwards_and_leaves_the_joints_outside(open_hand):
    hand, random = OpenRig().posed(gesture("grasp")), np.random.default_rng(0)
    objects = [held for _ in range(8) if (held := held_object(hand, random))]
    assert len(objects) > 4
    for held in objects:
        mesh = trimesh.Trimesh(*held, process=False)
        beyond_m = ((hand.joints_m[:, None] - mesh.triangles_center) * mesh.face_normals).sum(-1)
        assert mesh.volume > 0 and np.delete(beyond_m.max(1), TIP_KEYPOINTS).min() > 0
        assert beyond_m.max(1).min() > -0.005  # The tips lie on the skin, which it presses.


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
    labels, photos = read_labels(tmp_path / "a.jsonl"), sorted((tmp_path / "a").iterdir())
    assert labels.source.convention == "open" and list(labels.photos) == [photo.name for photo in photos]
    assert all(photo.read_bytes() == (tmp_path / "b" / photo.name).read_bytes() for photo in photos)
    colours = np.array([np.median(Image.open(photo), (0, 1)) for photo in photos])
    assert (colours[:, 2] > 1.5 * colours[:, 0]).sum() >= 2
    with pytest.raises(InputError, match="nothing is overwritten"):
        render_hands(tmp_path / "a")
    np.savez(tmp_path / "poses.npz", joints_m=np.zeros((3, 20, 3)))
    with pytest.raises(InputError, match=r"poses.npz: joints_m is float64 \(3, 20, 3\)"):
        read_pose_set(tmp_path / "poses.npz", 10)
