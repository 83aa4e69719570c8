"""Real clips whose motion is known."""

from itertools import islice

import numpy as np
import pytest
from measures import motion
from measures.penetration import Penetration

from handkb import InputError, Tracker
from handkb.imaging.photo import read_photo
from handkb.imaging.video import Frame, read_video
from handkb.train.evaluation.metrics import aligned_errors_mm

SMOOTHED = ["from a file", "live"]


def case(data, name):
    return list(read_video(data / f"cases/motion/{name}.mp4"))


@pytest.mark.parametrize(("name", "touches"), [("tapping_30fps", [13]), ("tapping_15fps", range(19, 24))])
def test_every_tap_touches_and_keeps_its_swing(estimator, data, name, touches):
    """At 15 frames a second the fingers close 23 times, and a touch may fall between two frames."""
    counted, swing_mm = motion.taps(motion.first_hands(case(data, name), estimator, "from a file"))
    assert counted in touches and swing_mm > 0.9 * 89


@pytest.mark.parametrize("way", SMOOTHED)
def test_a_tremor_keeps_its_swing(estimator, data, way):
    frames = case(data, "tremor_5hz")[:24]
    assert 0.85 < motion.tremor_kept(motion.first_hands(frames, estimator, way), frames, 5) < 1.15


@pytest.fixture(scope="module")
def reach(estimator, data):
    frames = case(data, "reach_closing")
    return {w: motion.first_hands(frames, estimator, w, **motion.REACH_OPTIONS) for w in ["not smoothed", *SMOOTHED]}


@pytest.mark.parametrize("way", SMOOTHED)
def test_the_depths_interval_holds_a_reach_that_closes(reach, way):
    assert motion.reach_held(reach[way]) == 42


@pytest.mark.parametrize("way", SMOOTHED)
def test_most_of_a_reach_that_closes_is_followed(reach, way):
    first_m, last_m = (reach[way][n].joints_m[0, 2] for n in (0, -1))
    assert first_m - last_m > 0.55 * np.ptp(motion.REACH_M)


@pytest.mark.parametrize(("way", "share"), [("from a file", 0.55), ("live", 0.75)])
def test_a_hand_at_rest_loses_its_jitter(estimator, data, way, share):
    frames = list(islice(read_video(data / "media/finger_spelling.mp4"), 40))
    series = (motion.first_hands(frames, estimator, each) for each in (way, "not smoothed"))
    smoothed, raw = (motion.median_jitter(np.array([h.joints_m - h.joints_m[0] for h in hands])) for hands in series)
    assert smoothed < share * raw


@pytest.mark.parametrize("way", SMOOTHED)
def test_a_smoothed_hands_covariance_gains_the_square_of_its_move(estimator, reach, way):
    factor, gained_mm2, moved_mm2 = estimator.calibration.factors["photo"].joint, [], []
    for hand, shown in zip(reach[way], reach["not smoothed"], strict=True):
        after, before = (each.joint_covariance_mm2.trace(0, 1, 2) / each.scale**2 for each in (hand, shown))
        gained_mm2.append((after - before) / factor**2)
        moved_mm2.append(np.square(aligned_errors_mm(shown.joints_m, hand.joints_m) / hand.scale))
        for name, (value, _, _) in shown.angles_deg.items():
            assert hand.angles_deg[name].low - 1e-3 <= value <= hand.angles_deg[name].high + 1e-3
    assert np.max(moved_mm2) > 4
    np.testing.assert_allclose(gained_mm2, moved_mm2, rtol=0.25, atol=0.3)


def test_smoothing_pushes_no_digit_into_another(reach):
    depth_mm, ways = Penetration().depth_mm, ("from a file", "not smoothed")
    smoothed, shown = (max(depth_mm(hand.vertices_m) for hand in reach[way][14::3]) for way in ways)
    assert smoothed < shown + 1


@pytest.mark.parametrize("way", SMOOTHED)
@pytest.mark.parametrize("name", ["fast_raise_1", "fast_raise_2"])
def test_a_hand_that_is_raised_fast_keeps_its_identity(estimator, data, name, way):
    hands = [each for hands in motion.tracked(case(data, name)[-8:], estimator, way) for each in hands]
    assert {identity for identity, _ in hands} == {1} and len(hands) >= 6 and hands[-1][1].side == "right"


def test_a_lost_hand_is_found_again_as_soon_as_it_shows(estimator, data):
    frames = case(data, "arms_cross")
    for start, shown in ((0, range(9, 13)), (42, range(52, 56))):
        seen = motion.tracked(frames[start : shown.stop], estimator, "live")
        sides = [{identity: hand.side for identity, hand in hands} for hands in seen]
        assert len(sides[0]) == 2 and sides[-len(shown) :] == [sides[0]] * len(shown)


def test_the_other_hand_that_appears_at_once_nearby_is_another(estimator, examples):
    right = read_photo(examples["victory"]).pixels[::2, ::2]
    blank = np.full_like(right, right[0, 0])
    scenes = [np.hstack([right, blank]), np.hstack([blank, right[:, ::-1]])]
    seen = motion.tracked([Frame(scenes[n > 0], n / 30) for n in range(3)], estimator, "from a file")
    assert [(identity, hand.side) for hands in seen for identity, hand in hands] == [(1, "right"), *[(2, "left")] * 2]


def test_a_tracker_refuses_milliseconds(estimator):
    with pytest.raises(InputError, match="milliseconds"):
        list(Tracker(estimator).run(Frame(np.zeros((64, 64, 3), np.uint8), 33 * n) for n in range(3)))
