"""The measures of the benchmark of shapes, against closed forms."""

import runpy
from types import SimpleNamespace

import numpy as np
import PIL.Image
import pytest
import trimesh
from conftest import ROOT
from measures import handshapes, skin

from handkb import Camera
from handkb.estimate.hand import Interval
from handkb.hand.gestures import gesture
from handkb.hand.rig import OpenRig
from handkb.hand.skeleton import SHAPE_VALUES


def joints_of(name):
    return OpenRig().within_limits(gesture(name)[None], np.zeros((1, SHAPE_VALUES))).joints_m[0]


def test_overlap_leaves_out_the_arm_and_what_is_grey():
    keypoints_px = np.zeros((21, 2))
    keypoints_px[9] = (0, 47.5)
    mask, covered = np.zeros((50, 40), np.uint8), np.zeros((50, 40), bool)
    mask[:, :20], mask[:, 25:], covered[10:, 10:30] = 255, 128, True
    assert skin.overlap(covered, mask, keypoints_px) == pytest.approx((10 / 25, 15 / 20))


def test_a_balls_silhouette_has_a_discs_area_and_filled_triangles_add_half_a_pixel():
    ball = trimesh.creation.icosphere(4, 0.04)
    hand = SimpleNamespace(camera=Camera(1000, 1000, 50, 50), vertices_m=ball.vertices + [0, 0, 1], faces=ball.faces)
    radii_px = [np.sqrt(draw(hand, (100, 110)).sum() / np.pi) for draw in (skin.silhouette, skin.filled_triangles)]
    assert radii_px == pytest.approx([40, 40.5], abs=0.15)


def test_heights_over_a_ball_are_signed():
    ball, random = trimesh.creation.icosphere(3), np.random.default_rng(0)
    points = random.normal(0, 0.7, (50, 3))
    assert skin.heights(points, ball.vertices, ball.faces) == pytest.approx(
        np.linalg.norm(points, axis=1) - 1, abs=0.01
    )


def test_a_vertex_moves_with_its_own_bone():
    joints_m = joints_of("spread")
    target_m, vertices_m = joints_m.copy(), (joints_m[[7, 19]] + joints_m[[8, 20]]) / 2
    target_m[8, 2] += 0.01
    shifts_m = skin.moved_with_joints(vertices_m, joints_m, target_m) - vertices_m
    assert shifts_m == pytest.approx(np.array([[0, 0, 0.005], [0, 0, 0]]))


@pytest.mark.parametrize("mirror", [1, -1])
def test_fingers_are_crossed_when_their_tips_change_places(mirror):
    joints_m = joints_of("victory") * [mirror, 1, 1]
    assert handshapes.crossing(joints_m) < -0.02
    joints_m[[8, 12]] = joints_m[[12, 8]]
    assert handshapes.crossing(joints_m) > 0.02


def test_a_thumb_is_tucked_only_between_the_fingers_and_the_palm():
    joints_m, answers = joints_of("fist"), []
    for tip_m in (joints_of("spread")[4], joints_m[14] + [0, 0, -0.02], joints_m[13] + [0, 0.01, -0.012]):
        joints_m[4] = tip_m
        answers.append(handshapes.tucked(SimpleNamespace(wrist_frame_m=joints_m, joint_radius_mm=np.full(21, 35)))[:2])
    assert answers == [(False, False), (False, True), (True, True)]


def test_differences_part_pairs_by_instant_and_skip_missing_values():
    same, other = handshapes.differences(np.array([0, 3, np.nan, 20]), np.array([1, 1, 1, 2]))
    assert (same.tolist(), other.tolist()) == ([3], [20, 17])


def test_a_forearm_on_the_palms_side_is_flexion():
    assert handshapes.wrist_angles_deg(np.array([0, 1, -1]) / np.sqrt(2)) == pytest.approx((45, 0))


def test_every_case_is_judged_and_drawn(data, tmp_path, capsys):
    runpy.run_path(str(ROOT / "benchmarks/shapes.py"))["main"](data, parts=("cases",), sheet=tmp_path / "sheet.png")
    judged = {line.split(":")[0] for line in capsys.readouterr().out.splitlines()}
    assert judged == {path.stem for path in (data / "cases/handshapes").iterdir()}
    assert np.asarray(PIL.Image.open(tmp_path / "sheet.png")).std() > 20


def test_a_constant_wrist_does_not_look_good(capsys):
    def printed(angles_deg):
        wrists = (None if a is None else dict.fromkeys(("flexion", "deviation"), Interval(a, a, a)) for a in angles_deg)
        estimator = SimpleNamespace(predict=lambda *_, **__: [SimpleNamespace(wrist_deg=next(wrists))])
        truth = SimpleNamespace(folder=ROOT, photos=range(5), sides=["right"] * 5, instants=np.array([0, 0, 1, 1, 1]))
        runpy.run_path(str(ROOT / "benchmarks/shapes.py"))["wrist"](estimator, truth)
        return capsys.readouterr().out

    varied = printed([0, 2, 30, 32, None])
    assert "80% of 5" in varied and "flexion: 2.0° in 2 pairs of one instant, 30.0° between" in varied
    assert "0.0° in 4 pairs of one instant, 0.0° between" in printed([7] * 5)
