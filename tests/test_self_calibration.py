"""Clips find their offsets and cameras, or say why they cannot. The hands are placed exactly, with a little noise."""

import json
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from conftest import run
from manual_pages import commands, follow
from view_files import LENS, POSES, anipose, pose_of_camera, shot, write_clip

from handkb import Camera, InputError, ViewsTracker, read_photo, read_rig, read_video
from handkb.estimate.posterior import KNUCKLE
from handkb.hand.camera_rig import CameraRig, write_rig
from handkb.hand.gestures import gesture
from handkb.hand.rotations import rotation_matrices, rotation_vectors
from handkb.hand.skeleton import bone_length_m
from handkb.track.background import Background
from handkb.track.recorded import RecordedClip
from handkb.track.self_calibration import find_setup, seen_through

GUESS = Camera(1468, 1468, 639.5, 359.5, "guess")
TRUE = [replace(GUESS, fx=focal, fy=focal) for focal in (800, 1200)]
OTHER, NAMES = pose_of_camera(60), ["a", "b"]


def wandering(time_s):
    """How far the hand is closed, its turn, and its place."""
    waves = np.sin(time_s * np.array([2.3, 0.7, 1.1, 1.7, 0.9, 1.3, 0.6]) + time_s**2 / 9)
    return (waves[0] + 1) / 2, 0.4 * waves[1:4], [0, 0, 0.65] + 0.15 * waves[4:]


@pytest.fixture(scope="module")
def film(estimator):
    photo = read_photo(shot("flat", 0)[0])
    ((hand,),) = estimator.posteriors([(photo, estimator.locate(photo), None)])

    def film(motion, view, start_s=0.0, fps=15, pose=lambda time_s: OTHER, length_s=6):
        clip, random = RecordedClip(estimator.rig), np.random.default_rng(view)
        for time_s in np.arange(length_s * fps) / fps:
            closed, turn, place_m = motion(time_s + start_s)
            angles = closed * gesture("fist") + (1 - closed) * gesture("flat") + random.normal(0, 0.01, (15, 3))
            true = hand.moved(angles, np.zeros(14), rotation_matrices(turn), place_m + random.normal(0, 3e-4, 3))
            true = replace(true.transformed(pose(time_s) if view else np.eye(4)), camera=TRUE[view])
            clip.add(time_s, {1: seen_through(true, GUESS)})
        return clip

    return film


def test_the_offset_the_turn_the_lenses_and_the_size_are_found(film):
    clips = [film(wandering, 0), film(wandering, 1, start_s=-1.38, fps=24)]
    length_m = bone_length_m(clips[0].rig.within_limits(gesture("flat")).joints_m)
    setup = find_setup(clips, NAMES, length_m=1.2 * length_m)
    assert setup.offsets_s == pytest.approx([0, -1.38], abs=0.005) and not setup.notes
    solved = setup.rig.T_camera_world[1]
    assert np.degrees(np.linalg.norm(rotation_vectors(solved[:3, :3] @ OTHER[:3, :3].T))) < 2
    assert np.linalg.norm(solved[:3, 3]) == pytest.approx(1.2 * np.linalg.norm(OTHER[:3, 3]), rel=0.05)
    assert [camera.fx for camera in setup.rig.cameras] == pytest.approx([800, 1200], rel=0.08)


def test_a_given_offset_is_kept_and_a_wrong_one_is_named(film):
    clips = [film(wandering, 0), film(wandering, 1, start_s=2)]
    assert (setup := find_setup(clips, NAMES, [2.01])).offsets_s == [0, 2.01] and setup.rig
    assert not (setup := find_setup(clips, NAMES, [-2])).rig and setup.offsets_s == [0, -2]
    assert "offset of -2 s, but do at 2.00 s" in setup.doubt


def test_a_hand_is_interpolated_between_a_clips_frames(film):
    (before, between, after) = film(wandering, 0).hands_at([-1, 1.03, 7])
    ((_, true),) = islice(film(wandering, 0, start_s=1.03, length_s=1).moments(), 1)
    assert not before and not after
    assert np.linalg.norm(between[1].joints_m[KNUCKLE, :2] - true[1].joints_m[KNUCKLE, :2]) < 0.0015


def test_a_still_hand_tells_nothing_and_that_is_said(film):
    setup = find_setup([film(lambda _: wandering(1.0), view, length_s=3) for view in range(2)], NAMES)
    assert setup.offsets_s == [0, 0] and not setup.rig and not setup.doubt
    assert "moves too little to tell their offset" in setup.notes[0]


def test_a_hand_that_stays_in_one_place_does_not_tell_the_lenses(film):
    clips = [film(lambda time_s: (wandering(time_s)[0], *wandering(0.0)[1:]), view, view / 2) for view in range(2)]
    setup = find_setup(clips, NAMES)
    assert setup.offsets_s[1] == pytest.approx(0.5, abs=0.02) and "too little to tell the focal" in setup.notes[0]


def test_a_motion_that_repeats_exactly_is_not_trusted(film):
    def tapping(time_s):
        return (np.sin(2 * np.pi * time_s) + 1) / 2, *wandering(0.0)[1:]

    assert "the motion repeats" in find_setup([film(tapping, 0), film(tapping, 1, 0.4)], NAMES).doubt


def test_clips_of_different_things_are_refused(film):
    with pytest.raises(InputError, match="^a and b show different things"):
        find_setup([film(wandering, 0), film(lambda time_s: wandering(40 + time_s / 2), 1)], NAMES)


def test_a_camera_that_tilts_midway_gives_no_rig(film):
    (tilted := np.eye(4))[:3, :3] = rotation_matrices(np.radians([4, 0, 0]))
    clips = [film(wandering, 0), film(wandering, 1, pose=lambda time_s: tilted @ OTHER if time_s > 3.5 else OTHER)]
    assert not (setup := find_setup(clips, NAMES)).rig and "a camera moved" in setup.doubt


def test_cameras_side_by_side_give_no_rig(film):
    setup = find_setup([film(wandering, 0), film(wandering, 1, pose=lambda _: pose_of_camera(2))], NAMES)
    assert not setup.rig and "too little to triangulate" in setup.notes[0]


@pytest.mark.parametrize("clip", ["stereo/cam1.mp4", "four_cameras/cam_0.mp4"])
def test_the_background_shows_a_pan_and_a_moving_person_is_none(data, clip):
    still, panned = Background(), Background()
    for pixels, time_s in read_video(data / "media" / clip):
        left = pixels.shape[1] // 40 * (time_s > 4)
        still.add(pixels, time_s)
        panned.add(pixels[:, left : left + pixels.shape[1] * 9 // 10], time_s)
    assert still.moved_at_s(0, 99) is None and panned.moved_at_s(0, 99) == pytest.approx(4.3, abs=0.4)


def test_a_saved_rig_is_read_back_and_says_that_its_size_is_a_guess(tmp_path, caplog):
    cameras = [replace(LENS, distortion=(0.1, 0, 0, 0, 0.01)), LENS]
    write_rig(tmp_path / "rig.json", CameraRig(cameras, POSES[:2], ["x", "y"]), scale_guessed=True)
    rig = read_rig(tmp_path / "rig.json")
    assert (rig.cameras, rig.names) == (cameras, ["x", "y"]) and "its size is a guess" in caplog.text
    np.testing.assert_allclose(rig.T_camera_world, POSES[:2], atol=1e-8)


def test_wrong_calls_and_a_rig_that_cannot_be_told_write_nothing(estimator, tmp_path, capsys):
    clips = [write_clip(tmp_path / f"{n}.mp4", [shot("victory", n)[0]] * 3, [0, 0.1, 0.2]) for n in range(2)]
    call, rig = ("predict", *clips, "--out", tmp_path / "out"), tmp_path / "out/rig.json"
    assert run(*call, "--offset", 1) == run(*call, "--views", "--save-rig", "rig.toml") == 2
    assert run(*call, "--views", "--save-rig", rig, "--rig", anipose(tmp_path / "c.toml")) == 2
    assert run(*call, "--views", "--offset", -1, 2) == run(*call, "--views", "--save-rig", rig) == 1
    said = capsys.readouterr().err
    assert "2 clips need 1 offset" in said and "no rig to save" in said and not list(tmp_path.glob("out/*"))
    with pytest.raises(InputError, match="need 1 offset"):
        ViewsTracker(clips, estimator, offsets_s=[np.nan])


def test_real_clips_a_second_apart_are_synchronised_and_give_their_rig(data, desk, capsys):
    """As the manual says. The hand points, opens and closes. The second clip's frames fall between the first's."""
    for n, start in enumerate((120, 151)):
        frames = islice(read_video(data / f"media/stereo/cam{n}.mp4"), start, start + 200, 4)
        pictures = [frame.pixels[::2, ::2].copy() for frame in frames]
        write_clip(desk / f"{'ab'[n]}.mp4", pictures, np.arange(50) * 4 / 30)
        write_clip(desk / f"{'cd'[n]}.mp4", pictures[20 - 8 * n :][:6], np.arange(6) * 4 / 30)
    follow(*commands("docs/clips.md"))
    assert "solved from the hand" in capsys.readouterr().out
    assert all(json.loads((desk / "out/c.views.jsonl").read_text().splitlines()[3])["hands"][0]["views"])
    lines = list(map(json.loads, (desk / "out/a.views.jsonl").read_text().splitlines()))
    assert lines[0]["offsets_s"] == pytest.approx([0, 31 / 30], abs=0.02)
    hands, solved = [hand for line in lines[9:] for hand in line["hands"]], read_rig("rig.json")
    fused = [hand for hand in hands if all(hand["views"])]
    assert len(fused) > 0.9 * len(hands) and np.mean([hand["verdict"] == "reliable" for hand in hands]) > 0.5
    for hand in fused:
        np.testing.assert_allclose(hand["views"][1]["T_view_camera"], solved.T_camera_world[1], atol=1e-5)
        assert bone_length_m(np.array(hand["joints_m"])) == pytest.approx(0.185, abs=1e-4)
    true = np.array([[0.2989, 0.8350, -0.4620], [-0.6733, 0.5276, 0.5180], [0.6763, 0.1563, 0.7199]])
    assert np.degrees(np.linalg.norm(rotation_vectors(solved.T_camera_world[1][:3, :3] @ true.T))) < 5
