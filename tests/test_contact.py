"""The limits and the collision rule allow real hands, and keep digits out of the palm."""

import numpy as np
import pytest
from measures.penetration import _winding_numbers
from trimesh.triangles import closest_point

from handkb.estimate.solve import in_contact
from handkb.hand.gestures import gesture
from handkb.hand.rig import OpenRig

RIG, LEAN = OpenRig(), np.zeros(10)
OWNERS = RIG.skinning.argmax(1)


def settled(pose):
    return in_contact(RIG, RIG.within_limits(pose, LEAN), np.full((15, 3), 0.15), np.zeros(4), np.zeros(4))


def depth_in_palm_mm(skeleton):
    """Of the deepest vertex of a digit's last bone, in the palm or the thumb's ball, measured on the mesh."""
    vertices = RIG.skin(skeleton)
    palm, tips = vertices[RIG.faces[(OWNERS[RIG.faces] <= 1).all(1)]], vertices[np.unique(RIG.pads)[::3]]
    inside = tips[np.abs(_winding_numbers(tips, palm)) > 0.5]
    depths = [np.linalg.norm(closest_point(palm, np.tile(p, (len(palm), 1))) - p, axis=-1).min() for p in inside]
    return 1000 * max(depths, default=0)


def posed(name, **digits):
    """A gesture, with the flexions and the first joint's abduction of some digits given in degrees."""
    pose = gesture(name).reshape(5, 3, 3)
    for digit, (*flexions, abduction) in digits.items():
        number = ["thumb", "index", "middle", "ring", "little"].index(digit)
        pose[number, :, 0], pose[number, 0, 1] = np.radians(flexions), np.radians(abduction)
    return pose.reshape(15, 3)


@pytest.mark.parametrize(
    ("index", "middle", "in_front"), [((22, 0, 0, -16), (-5, 20, 10, 12), 8), ((-10, 25, 12, -18), (18, 0, 0, 14), 12)]
)
def test_crossed_fingers_stay_crossed(index, middle, in_front):
    pose = posed("thumb up", index=index, middle=middle)
    before, after = RIG.skeleton(pose, LEAN).joints_m, settled(pose).joints_m
    assert after[12, 0] - after[8, 0] > 0.012  # The middle finger's tip is on the thumb's side.
    assert after[in_front - 1, 2] < after[19 - in_front, 2] - 0.008
    assert np.linalg.norm(after - before, axis=-1)[5:13].max() < 0.002


@pytest.mark.parametrize(
    "pose",
    [
        posed("spread", middle=(95, 110, 60, 0)),
        posed("spread", index=(95, 110, 50, 0)),
        posed("spread", ring=(95, 110, 55, 0)),
        posed("flat", thumb=(35, 60, 55, -35)),
    ],
    ids=["middle finger", "index finger", "ring finger", "thumb"],
)
def test_a_tip_in_the_palm_is_pushed_out_on_the_palms_side(pose):
    before_mm, after = depth_in_palm_mm(RIG.within_limits(pose, LEAN)), settled(pose)
    assert before_mm > 8 and depth_in_palm_mm(after) < 0.5 * before_mm  # Flesh gives, so some depth is left.
    assert after.joints_m[4::4, 2].max() < 0.002


def test_a_fingertip_is_pushed_out_of_the_thumbs_ball():
    pose = posed("relaxed", thumb=(20, 0, 0, 5), index=(95, 90, 0, 0))
    assert depth_in_palm_mm(RIG.within_limits(pose, LEAN)) > 5 and depth_in_palm_mm(settled(pose)) < 2


def test_a_tight_fist_stays_shut():
    tight = dict.fromkeys(["index", "middle", "ring", "little"], (70, 105, 50, 0))
    before, after = RIG.skeleton(pose := posed("thumb up", **tight), LEAN), settled(pose)
    assert depth_in_palm_mm(before) > 2  # The fingertips press into the palm.
    assert np.linalg.norm(after.joints_m - before.joints_m, axis=-1).max() < 0.005
