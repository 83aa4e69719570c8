"""Our hands in a user's own Holistic file, which pose-format writes, reads back, normalises and reduces."""

import io
import struct
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from conftest import CLIP_GAP, run
from pose_format import Pose
from pose_format.numpy import NumPyPoseBody
from pose_format.pose_header import PoseHeader, PoseHeaderComponent, PoseHeaderDimensions
from pose_format.utils.generic import correct_wrists, reduce_holistic
from view_files import write_clip

from handkb import InputError, Tracker, track_video
from handkb.export.holistic import HolisticFile, holistic_files

BODY = ["NOSE", *(f"{side}_{part}" for part in ("SHOULDER", "WRIST", "KNEE") for side in ("LEFT", "RIGHT"))]
HAND = ["WRIST", "THUMB_CMC", "THUMB_MCP", "THUMB_IP", "THUMB_TIP"] + [
    f"{finger}_{joint}"
    for finger in ("INDEX_FINGER", "MIDDLE_FINGER", "RING_FINGER", "PINKY")
    for joint in ("MCP", "PIP", "DIP", "TIP")
]
COMPONENTS = {
    "POSE_LANDMARKS": BODY,
    "FACE_LANDMARKS": list(map(str, range(468))),
    "LEFT_HAND_LANDMARKS": HAND,
    "RIGHT_HAND_LANDMARKS": HAND,
    "POSE_WORLD_LANDMARKS": BODY,
}
RIGHT = slice(len(BODY) + 468 + 21, len(BODY) + 468 + 42)


@pytest.fixture(scope="module")
def frames(clip, estimator):
    return list(track_video(clip, Tracker(estimator)))


def keypoints_px(frames):
    return np.array([(frame if frame.hands else frames[0]).hands[0].hand.keypoints_as("mediapipe") for frame in frames])


def holistic(frames, scale=1, shifts_px=(0,), fps=25.0, components=COMPONENTS):
    """Each person's right hand lies a little beside ours, plus a shift. Holistic has missed it in every third frame."""
    shape = len(frames), len(shifts_px), sum(map(len, components.values()))
    data = np.random.default_rng(0).uniform(0, 0.1, (*shape, 3)).astype("f4")
    confidence = np.ones(shape, "f4")
    data[:, :, 1:3, :2] = [[200, 50], [100, 50]]
    data[:, :, RIGHT, :2] = (keypoints_px(frames)[:, None] + 4 + np.reshape(shifts_px, (-1, 1, 1))) * scale
    data[:, :, BODY.index("RIGHT_WRIST")] = data[:, :, RIGHT.start]
    confidence[::3, :, RIGHT] = confidence[:, :, RIGHT.start - 21 : RIGHT.start] = 0
    size = PoseHeaderDimensions(*np.multiply(frames[0].hands[0].hand.camera.picture_px, scale), 0)
    parts = [PoseHeaderComponent(name, points, [(0, 1)], [(9, 9, 9)], "XYZC") for name, points in components.items()]
    return Pose(PoseHeader(0.2, size, parts), NumPyPoseBody(fps, data, confidence))


def saved(pose):
    pose.write(buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.fixture
def replaced(frames, tmp_path):
    def with_our_hands(content):
        (tmp_path / "own.pose").write_bytes(content)
        file = HolisticFile(tmp_path / "own.pose")
        for frame in frames:
            file.add(frame)
        return Pose.read(file.to_bytes())

    return with_our_hands


@pytest.mark.parametrize("scale", [1, 0.5])
def test_only_the_hands_change_and_pose_format_normalises_and_reduces_them(frames, replaced, scale):
    own = holistic(frames, scale)
    pose, seen = replaced(saved(own)), [n for n in range(len(frames)) if n not in CLIP_GAP]
    ours = np.zeros(own.body.confidence.shape, bool)
    ours[seen, :, RIGHT] = True
    assert np.array_equal(pose.body.data.data[~ours], own.body.data.data[~ours])
    assert np.array_equal(pose.body.confidence[~ours], own.body.confidence[~ours])
    assert pose.body.confidence[ours].min() > 0

    reduced = reduce_holistic(correct_wrists(pose).normalize())
    hand = reduced.get_components(["RIGHT_HAND_LANDMARKS"]).body.data[seen, 0, :, :2]
    assert np.allclose(hand, (keypoints_px(frames)[seen] * scale - [150, 50]) / 100, atol=1e-3)
    assert [len(part.points) for part in reduced.header.components] == [4, 128, 21, 21]


def test_a_hand_goes_to_the_person_whose_wrist_it_is_at(frames, replaced):
    own = holistic(frames, shifts_px=(900, 0))
    body = replaced(saved(own)).body
    assert np.array_equal(body.data.data[:, 0], own.body.data.data[:, 0])
    assert np.allclose(body.data[0, 1, RIGHT, :2], keypoints_px(frames)[0], atol=0.01)


def test_a_bystanders_hand_is_left_out_and_a_hand_without_any_body_is_kept(frames, replaced):
    own = holistic(frames)
    own.body.data[0, 0, BODY.index("RIGHT_WRIST")] = 900
    own.body.confidence[3] = 0
    confidences = replaced(saved(own)).body.confidence[:, 0, RIGHT]
    assert not confidences[0].any() and confidences[3].all()


@pytest.mark.parametrize(("verdict", "kept"), [("reliable", False), ("uncertain", True)])
def test_only_a_reliable_hand_replaces_one_that_lies_elsewhere(frames, tmp_path, verdict, kept):
    own = holistic(frames)
    own.body.data[1, 0, RIGHT, :2] += 150
    (tmp_path / "own.pose").write_bytes(saved(own))
    file = HolisticFile(tmp_path / "own.pose")
    for frame in frames:
        file.add(frame._replace(hands=[(n, replace(hand, verdict=verdict)) for n, hand in frame.hands]))
    same = (Pose.read(file.to_bytes()).body.data.data == own.body.data.data).all((1, 2, 3))
    assert list(same[:3]) == [False, kept, False]


def test_a_file_of_another_rate_is_matched_by_time(frames, replaced):
    times_s = np.array([frame.time_s for frame in frames])
    nearest = [frames[np.abs(times_s - at_s).argmin()] for at_s in np.arange(0, times_s[-1], 1 / 47)]
    body, seen = replaced(saved(holistic(nearest, fps=47))).body, [bool(frame.hands) for frame in nearest]
    assert np.allclose(body.data[seen, 0, RIGHT, :2], keypoints_px(nearest)[seen], atol=0.01)


def test_version_0_1_and_depths_in_pixels_are_kept_as_they_are(frames, replaced):
    usual, own = replaced(saved(holistic(frames))), holistic(frames)
    own.body.data[..., 2] *= (width := own.header.dimensions.width)
    old = saved(own)[4:].replace(struct.pack("<fIH", 25, len(frames), 1), struct.pack("<3H", 25, len(frames), 1))
    pose = replaced(struct.pack("<f", 0.1) + old)
    assert round(pose.header.version, 3) == 0.1
    assert np.allclose(pose.body.data[0, 0, RIGHT, 2], width * usual.body.data[0, 0, RIGHT, 2])


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda frames: b"", "not a .pose file"),
        (lambda frames: b'{"people": [], "version": 1.3}', "not a .pose file"),
        (lambda frames: saved(holistic(frames))[:-16], "cut short"),
        (lambda frames: saved(holistic(frames[:12])), "has 12 frames at 25 a second, and the video has 30"),
        (lambda frames: saved(holistic(frames, (1, 2))), "is of a picture of 280 x 560 pixels"),
        (lambda frames: saved(holistic(frames).normalize()), "in only 0 of .* before any normalising"),
        (lambda frames: saved(holistic(frames).remove_components("POSE_LANDMARKS")), "lacks LEFT_WRIST in POSE_"),
    ],
    ids=["empty", "json", "cut", "length", "size", "normalised", "no body"],
)
def test_a_file_that_is_not_this_videos_is_refused(frames, replaced, make, words):
    with pytest.raises(InputError, match=f"own.pose: .*{words}"):
        replaced(make(frames))


def test_a_folders_files_are_found_by_the_videos_names(tmp_path):
    names = {Path("in/a.mp4"): Path("a"), Path("in/day/b.mov"): Path("day/b")}
    (tmp_path / "a.mp4.pose").touch()
    assert list(holistic_files(tmp_path, names).values()) == [tmp_path / "a.mp4.pose", tmp_path / "day/b.pose"]
    with pytest.raises(InputError, match="for several videos"):
        holistic_files(tmp_path / "a.mp4.pose", names)


def test_the_command_writes_a_copy_with_our_hands_and_never_replaces_the_users_file(desk, frames, capsys):
    Path("clip.pose").write_bytes(own := saved(holistic(frames)))
    assert run("predict", "clip.mp4", "--holistic", "clip.pose", "--out", "out") == 0
    pose = reduce_holistic(Pose.read(Path("out/clip.pose").read_bytes()).normalize())
    hand = pose.get_components(["RIGHT_HAND_LANDMARKS"]).body.data[0, 0, :, :2]
    assert np.allclose(hand.filled(9), (keypoints_px(frames)[0] - [150, 50]) / 100, atol=0.01)
    assert run("predict", "clip.mp4", "--holistic", ".", "--out", ".", "--overwrite") == 1
    assert "clip.pose: is read by this command" in capsys.readouterr().err and Path("clip.pose").read_bytes() == own
    assert run("predict", "photo.jpg", "--holistic", "clip.pose") == 1 and "for videos" in capsys.readouterr().err
    assert run("predict", "clip.mp4", "--holistic", "clip.pose", "--mirrored") == 2


def test_a_video_without_hands_keeps_its_file_and_one_without_a_file_is_named(desk, frames, capsys):
    write_clip(desk / "empty.mp4", [np.zeros((64, 64, 3), np.uint8)] * 3, [0, 0.04, 0.08])
    Path("empty.pose").write_bytes(own := saved(holistic(frames[:3])))
    assert run("predict", "clip.mp4", "empty.mp4", "--holistic", ".", "--out", "out") == 1
    assert Path("out/empty.pose").read_bytes() == own and "clip.pose: no such file" in capsys.readouterr().err.lower()
