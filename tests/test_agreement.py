"""Views that disagree are caught, the first words say how, and what was not fused never looks fused."""

import json
import re
from itertools import islice

import numpy as np
import pytest
from conftest import run
from PIL import Image
from view_files import LENS, POSES, anipose, shot, write_clip

from handkb import InputError, read_video

RIGS = [{}, {"cameras": [LENS] * 2, "T_camera_world": POSES[:2]}]


def saved(folder, *images):
    for name, image in zip("ab", images, strict=True):
        Image.fromarray(image).save(folder / f"{name}.png")
    return folder / "a.png", folder / "b.png"


def hands_of(path):
    return [hand for line in path.read_text().splitlines() for hand in json.loads(line)["hands"]]


@pytest.mark.parametrize("rig", RIGS)
@pytest.mark.parametrize("name", ["fist", "flat", "victory"])
def test_two_views_of_one_pose_are_fused(estimator, name, rig):
    (hand,) = estimator.predict_views([shot(name, 0)[0], shot(name, 1)[0]], **rig)
    assert all(hand.views) and hand.calibrated
    assert "view" not in hand.reason or (name == "fist" and "roughly: the tip of the thumb" in hand.reason)


@pytest.mark.parametrize("names", [("fist", "flat"), ("flat", "fist"), ("victory", "point")])
def test_two_poses_give_the_first_views_own_hand_and_say_so(estimator, names):
    images = [shot(name, view)[0] for view, name in enumerate(names)]
    (hand,), (alone,) = estimator.predict_views(images), estimator.predict(images[0])
    assert hand.verdict == "unlike the training data" and hand.views[1] is None
    assert re.match("view 1 and view 2 cannot be one pose.*nothing was fused", hand.reason)
    assert "middle finger" in hand.reason or "victory" not in names
    for name in ("joints_m", "joint_covariance_mm2", "wrist_depth_m", "scale"):
        np.testing.assert_allclose(getattr(hand, name), getattr(alone, name), atol=1e-6)


def test_a_rig_neither_fuses_a_fist_with_a_flat_hand_nor_is_blamed_for_them(estimator):
    (hand,) = estimator.predict_views([shot("fist", 0)[0], shot("flat", 1)[0]], **RIGS[1])
    assert re.match("view 1 and view 2 cannot be one pose.*nothing was fused", hand.reason)
    assert hand.verdict == "unlike the training data" and hand.views[1] is None and hand.scale == 1


@pytest.mark.parametrize("rig", RIGS)
def test_a_left_and_a_right_hand_are_not_one(estimator, rig):
    hands = estimator.predict_views([shot("victory", 0)[0], shot("victory", 1)[0][:, ::-1]], **rig)
    assert re.match("view 2 shows a left hand, and this is a right one.*nothing was fused", hands[0].reason)
    assert all(hand.verdict != "reliable" and None in hand.views and hand.scale == 1 for hand in hands)


def test_a_view_without_a_hand_is_named(estimator):
    image, blank = shot("victory", 0)[0], np.full((320, 320, 3), 70, np.uint8)
    (hand,) = estimator.predict_views([image, blank])
    assert hand.verdict == "uncertain" and re.match("it was not found in view 2.*nothing was fused", hand.reason)
    with pytest.raises(InputError, match="^view 1 shows no hand"):
        estimator.predict_views([blank, image])
    assert estimator.predict_views([blank, blank]) == []


def test_the_command_names_the_files_of_two_poses_and_draws_nothing_on_the_unused_one(tmp_path, capsys):
    files = saved(tmp_path, shot("fist", 0)[0], shot("flat", 1)[0])
    assert run("predict", "--views", *files, "--out", tmp_path) == 0
    said = capsys.readouterr().out
    assert "unlike the training data: view 1 (a.png) and view 2 (b.png) cannot be one pose" in said
    (hand,) = hands_of(tmp_path / "a.views.json")
    assert hand["views"][1] is None and "nothing was fused" in hand["reason"] and hand["reason"] in said
    drawn = np.asarray(Image.open(tmp_path / "a.views.2.overlay.jpg").resize((320, 320)), int)
    assert np.abs(drawn - shot("flat", 1)[0])[80:240, 80:240].mean() < 5


def test_swapped_cameras_are_refused(estimator):
    with pytest.raises(InputError, match="^view 1 and view 2 seem to be in the wrong order"):
        estimator.predict_views([shot("victory", 1)[0], shot("victory", 0)[0]], **RIGS[1])


def test_real_photos_in_the_wrong_order_are_refused(data, tmp_path, capsys):
    first, second, rig = (data / "cases/rigs" / name for name in ("cam_0.jpg", "cam_1.jpg", "stereo.yml"))
    assert run("predict", "--views", second, first, "--rig", rig, "--out", tmp_path) == 1
    assert "view 1 (cam_1.jpg) and view 2 (cam_0.jpg) seem to be in the wrong order" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_real_photos_in_the_right_order_place_the_wrist(data, tmp_path):
    first, second, rig = (data / "cases/rigs" / name for name in ("cam_0.jpg", "cam_1.jpg", "stereo.yml"))
    assert run("predict", "--views", first, second, "--rig", rig, "--out", tmp_path) == 0
    (hand,) = hands_of(tmp_path / "cam_0.views.json")
    assert all(hand["views"]) and np.linalg.norm(np.subtract(hand["joints_m"][0], [0.004, 0.089, 0.564])) < 0.015


def test_files_that_are_named_after_their_cameras_may_come_in_any_order(data, tmp_path):
    right, left, rig = (data / "cases/swapped_rig" / n for n in ("Right_take1.jpg", "Left_take1.jpg", "rig.json"))
    assert run("predict", "--views", right, left, "--rig", rig, "--out", tmp_path) == 0
    (hand,) = hands_of(tmp_path / "Right_take1.views.json")
    length_m = np.linalg.norm(np.diff(np.take(hand["joints_m"], [0, 9, 10, 11, 12], 0), axis=0), axis=-1).sum()
    assert all(hand["views"]) and length_m == pytest.approx(0.141, rel=0.05)


def fuse_clips(folder, capsys, first, second, *flags):
    """What the command says of two clips at ten frames a second, and the hands that it writes."""
    clips = [
        write_clip(folder / f"{n}.mp4", x, np.arange(len(x)) / 10) for n, x in zip("ab", (first, second), strict=True)
    ]
    assert run("predict", "--views", *clips, *flags, "--out", folder, "--overwrite") == 0
    return capsys.readouterr().out, hands_of(folder / "a.views.jsonl")


def test_the_summary_counts_the_frames_in_which_each_view_was_fused(tmp_path, capsys):
    (first, _), (second, _), rig = shot("victory", 0), shot("victory", 1), anipose(tmp_path / "c.toml")
    said, hands = fuse_clips(tmp_path, capsys, [first] * 8, [second] * 5 + [0 * second] * 3, "--rig", rig)
    assert "right hand in 8 frames; view 1 was fused in 5; view 2 was fused in 5" in said
    assert [all(hand["views"]) for hand in hands] == [True] * 5 + [False] * 3
    assert all(hand["verdict"] != "reliable" and "nothing was fused" in hand["reason"] for hand in hands[5:])


def test_clips_that_agree_in_no_frame_say_first_that_nothing_was_fused(tmp_path, capsys):
    said, hands = fuse_clips(tmp_path, capsys, [shot("fist", 0)[0]] * 4, [shot("flat", 1)[0]] * 4)
    assert "b.mp4: nothing was fused" in said and len(hands) == 4
    assert all(hand["verdict"] != "reliable" and hand["views"][1] is None for hand in hands)


def test_clips_of_swapped_cameras_are_refused(tmp_path, capsys):
    clips = [
        write_clip(tmp_path / f"{n}.mp4", [shot("victory", v)[0]] * 3, [0, 0.1, 0.2]) for n, v in (("a", 1), ("b", 0))
    ]
    assert run("predict", "--views", *clips, "--rig", anipose(tmp_path / "c.toml"), "--out", tmp_path / "out") == 1
    assert "seem to be in the wrong order" in capsys.readouterr().err and not list(tmp_path.glob("out/*"))


def test_real_clips_at_a_wrong_offset_are_not_reliable(data, tmp_path, capsys):
    """In these six seconds the hand opens and closes."""
    first, second = (
        [frame.pixels[::2, ::2].copy() for frame in islice(read_video(data / f"media/stereo/cam{n}.mp4"), 180, 360, 3)]
        for n in range(2)
    )
    _, apart = fuse_clips(tmp_path, capsys, first[:40], second[10:50], "--offset", 0)
    assert all(hand["verdict"] != "reliable" for hand in apart)
    assert any("at the offset of 0 s, but do at 1.0" in hand["reason"] for hand in apart)
