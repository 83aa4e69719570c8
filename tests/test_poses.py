"""The generated poses are what their names say, by the geometry of their joints and meshes."""

from collections import Counter

import numpy as np
import pytest
from measures.penetration import Penetration
from test_contact import depth_in_palm_mm

from handkb.hand.gestures import gesture
from handkb.hand.rig import MEAN_SHAPE, OpenRig
from handkb.train.rendering.handshapes import ASL, formed
from handkb.train.rendering.poses import CANDID, SHARES, pinch_pose, pose_of_kind, training_pose

RIG = OpenRig()


def letter_mm(name, count=12):
    """The joints of several people's letter, with the joint as the first axis."""
    random = np.random.default_rng(0)
    return 1000 * np.stack([formed(RIG, ASL[name], MEAN_SHAPE, random).joints_m for _ in range(count)], 1)


def drawn(kind, count):
    random = np.random.default_rng(0)
    return [pose_of_kind(RIG, kind, random) for _ in range(count)]


def test_crossed_fingers_change_places_either_way_and_their_twins_do_not():
    crossed, twins = (np.array([RIG.posed(p.pose).joints_m for p in drawn(k, 40)]) for k in ("crossed", "uncrossed"))
    swapped = np.diff(crossed[:, 8::4, 0]) > 0
    assert swapped.any(1).all() and not (np.diff(twins[:, 8::4, 0]) > 0).any()
    index_in_front = (crossed[:, 7, 2] < crossed[:, 11, 2])[swapped[:, 0]]
    assert swapped[:, 0].mean() > 0.7 and 0.5 < index_in_front.mean() < 0.9


@pytest.mark.parametrize(("name", "pip"), [("T", 6), ("N", 10), ("M", 14)])
def test_a_tucked_thumb_lies_under_its_fingers_and_ends_before_the_next(name, pip):
    x, y, z = np.moveaxis(letter_mm(name), -1, 0)
    assert (x[pip + 4] - 4 < x[4]).all() and (x[4] < x[pip]).all()
    assert (y[pip] < y[4]).all() and (y[4] < y[pip + 4]).mean() > 0.7  # It mostly shows above the next.
    assert (z[7 : pip + 2 : 4] < z[3]).all()  # The fingers before it cover its last joint.


def test_the_thumb_is_in_front_of_the_fist_in_s_beside_it_in_a_and_below_the_fingertips_in_e():
    s, a, e = map(letter_mm, "SAE")
    assert (s[4, :, 2] < s[11, :, 2] - 8).all() and (s[4, :, 0] < s[6, :, 0]).all()
    assert (a[4, :, 0] > a[6, :, 0] + 10).all() and (a[4, :, 1] < a[6, :, 1]).all()
    assert (e[4, :, 1] > e[12, :, 1]).all() and (e[4, :, 0] < e[8, :, 0] - 10).all()


def test_the_thumb_reaches_each_fingertip():
    random = np.random.default_rng(0)
    for finger, name in enumerate("F876"):
        gaps_m = [RIG.skin_gaps_m(RIG.skin(formed(RIG, ASL[name], MEAN_SHAPE, random)))[finger] for _ in range(5)]
        assert max(gaps_m) < 0.004


def test_pinches_touch_or_just_miss():
    random = np.random.default_rng(0)
    gaps_mm = np.array([1000 * RIG.skin_gaps_m(RIG.posed(pinch_pose(RIG, random)).vertices_m).min() for _ in range(40)])
    assert 0.4 < (gaps_mm < 4).mean() < 0.8 and (gaps_mm > 10).any() and gaps_mm.max() < 60


def test_a_held_solid_is_touched_and_not_entered():
    for pose, _, (centre_m, turn, radii_m, power) in drawn("grasp", 25):
        local_m = (RIG.posed(pose).vertices_m - centre_m) @ turn
        assert np.linalg.norm(local_m / (radii_m - 0.0025), power, axis=-1).min() > 1
        near = np.linalg.norm(local_m / (radii_m + 0.006), power, axis=-1) < 1
        assert near[RIG.pads].any(1).sum() >= 2


@pytest.mark.parametrize("kind", SHARES | CANDID)
def test_no_digit_is_deep_inside_another_or_the_palm(kind):
    for posed in drawn(kind, 2):
        np.testing.assert_allclose(RIG.clamp(posed.pose), posed.pose)
        core = RIG.skeleton(posed.pose, np.zeros(10))
        assert Penetration().depth_mm(RIG.skin(core)) < 6 and depth_in_palm_mm(core) < 6


def test_loose_fingers_span_their_range_and_bend_with_their_neighbours():
    flexions_deg = np.degrees([posed.pose[3:, 0] for posed in drawn("loose", 60)]).reshape(-1, 4, 3)
    assert (flexions_deg[..., :2].min(0) < 5).all() and (flexions_deg[..., :2].max(0) > 55).all()
    assert all(0.6 < np.corrcoef(flexions_deg[:, n : n + 2, 1].T)[0, 1] < 0.99 for n in range(3))


def test_outside_poses_are_a_quarter_of_the_draws_and_are_not_needed():
    random, shape = np.random.default_rng(0), np.random.default_rng(1).normal(size=len(MEAN_SHAPE))
    kinds = Counter(training_pose(RIG, gesture("relaxed")[None], random, shape).kind for _ in range(150))
    assert 25 < kinds["real"] < 50 and len(kinds) > 8
    assert all(training_pose(RIG, np.empty((0, 15, 3)), random, shape).kind in SHARES for _ in range(10))
