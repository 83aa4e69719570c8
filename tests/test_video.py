import csv
import json
from itertools import islice

import av
import cv2
import numpy as np
import pytest
from conftest import CLIP_GAP, CLIP_TIMES_S, run
from PIL import Image
from versus.video import jitters_mm, lag_frames

from handkb import InputError, Tracker, track_video
from handkb.cli.main import main
from handkb.imaging.photo import read_photo
from handkb.imaging.video import Frame, read_video, video_writer


@pytest.fixture(scope="module")
def victory(examples):
    return np.ascontiguousarray(read_photo(examples["victory"]).pixels[::2, ::2])


def test_a_video_gives_an_overlay_a_table_and_lines_at_its_true_times(clip, tmp_path):
    assert main(["predict", str(clip), "--out", str(tmp_path), "--hand-length-mm", "190"]) == 0
    lines = [json.loads(line) for line in (tmp_path / "clip.jsonl").read_text().splitlines()]
    rows = list(csv.DictReader((tmp_path / "clip.csv").read_text().splitlines()))
    np.testing.assert_allclose([line["time_s"] for line in lines], CLIP_TIMES_S, atol=1e-4)
    assert [line["frame"] for line in lines if not line["hands"]] == list(CLIP_GAP)
    hands = [hand for line in lines for hand in line["hands"]]
    assert {(hand["identity"], hand["side"], *hand["shape"]) for hand in hands} == {(1, "right", *hands[0]["shape"])}
    assert [float(row["index_tip_z_m"]) for row in rows] == pytest.approx(
        [h["joints_m"][8][2] for h in hands], abs=1e-5
    )
    drift = [line["hands"][0]["keypoints_px"][9][0] - line["frame"] for line in lines if line["hands"]]
    assert np.std(drift) < 1
    with av.open(tmp_path / "clip.overlay.mp4") as container:
        assert (container.streams.video[0].codec.name, container.streams.video[0].pix_fmt) == ("h264", "yuv420p")
        np.testing.assert_allclose([frame.time for frame in container.decode(video=0)], CLIP_TIMES_S, atol=1e-4)


@pytest.mark.parametrize("degrees", [90, 180, -90])
def test_a_phones_rotation_is_undone_as_opencv_undoes_it(tmp_path, victory, degrees):
    with av.open(tmp_path / "phone.mov", "w") as container:
        stream = container.add_stream("libx264", 30, width=280, height=200)
        stream.set_display_rotation(degrees)
        container.mux([*stream.encode(av.VideoFrame.from_ndarray(victory[:200], "rgb24")), *stream.encode()])
    ((pixels, _),) = read_video(tmp_path / "phone.mov")
    assert pixels.shape[:2] == ((200, 280) if degrees == 180 else (280, 200))
    assert np.abs(pixels - cv2.VideoCapture(str(tmp_path / "phone.mov")).read()[1][..., ::-1].astype(int)).mean() < 3


def test_two_hands_keep_their_identities_when_one_leaves_and_comes_back_elsewhere(estimator, victory):
    blank, tracker, seen = np.full_like(victory, victory[0, 0]), Tracker(estimator), []
    scenes = [(victory, victory[:, ::-1], blank), (blank, victory[:, ::-1], blank), (blank, victory[:, ::-1], victory)]
    for number in range(12):
        hands = tracker.update(np.hstack(scenes[number // 4]), number * 0.2)
        seen.append({hand.side: identity for identity, hand in hands})
    assert len(seen[3]) == 2 and seen[7] == {"left": seen[3]["left"]} and seen[11] == seen[3]
    assert hands[0].hand.camera == hands[1].hand.camera
    with pytest.raises(InputError, match="time_s must grow"):
        tracker.update(blank, 1.0)


def test_smoothing_leaves_a_short_pinch_closed(data, estimator):
    frames = Tracker(estimator).run(islice(read_video(data / "media/one_hand.mp4"), 335, 395))
    gaps_mm = [frame.hands[0].hand.pinch_mm["middle"].value for frame in frames]
    assert np.median(gaps_mm[25:44]) < 2 and min(gaps_mm[0], gaps_mm[-1]) > 40


def test_jitter_and_lag_have_their_closed_forms():
    hand, frames = np.arange(21)[:, None] * [0, 0.015, 0], np.arange(100.0)

    def moving(shifts):
        return hand + shifts[:, None, None] * [1, 0, 0]

    assert jitters_mm([moving(0.001 * frames**2), 2 * moving(0.001 * frames**2)]) == pytest.approx([2, 2])
    assert lag_frames(moving(np.sin((frames - 0.7) / 9)), moving(np.sin(frames / 9))) == pytest.approx(0.7, abs=0.051)


def test_a_real_video_keeps_one_identity_and_one_side(estimator, data):
    frames = list(track_video(data / "media/finger_spelling.mp4", Tracker(estimator)))
    assert len({(identity, hand.side) for frame in frames for identity, hand in frame.hands}) == 1
    assert np.mean([bool(frame.hands) for frame in frames]) > 0.9


@pytest.mark.parametrize("content", [b"", b"notes", b"ffconcat version 1.0\nfile clip.mp4\n", None])
def test_a_bad_video_is_named_and_leaves_no_file(clip, tmp_path, capsys, content):
    (tmp_path / "clip.mp4").write_bytes(whole := clip.read_bytes())
    (tmp_path / "bad.mp4").write_bytes(whole[: len(whole) * 2 // 3] if content is None else content)
    assert main(["predict", str(tmp_path / "bad.mp4"), "--out", str(tmp_path / "out")]) == 1
    assert "bad.mp4: " in capsys.readouterr().err and not list(tmp_path.glob("out/*"))


@pytest.mark.parametrize(("number", "side"), [(1, "right"), (2, "left"), (3, "left"), (4, "left")])
def test_a_hand_that_enters_fingers_first_gets_its_true_side(estimator, data, number, side):
    (path,) = data.glob(f"cases/video_side_{number}.*")
    from_file = [tracked for frame in track_video(path, Tracker(estimator)) for tracked in frame.hands]
    assert {(identity, hand.side) for identity, hand in from_file} == {(1, side)}
    tracker = Tracker(estimator)
    live = [hand for frame in read_video(path) for _, hand in tracker.update(*frame)]
    assert live[-1].side == side and all(hand.verdict != "reliable" for hand in live if hand.side != side)


@pytest.mark.parametrize(("missing", "filled"), [(range(5, 12), True), (range(5, 17), False)])
def test_only_a_gap_of_up_to_a_third_of_a_second_is_filled(estimator, victory, missing, filled):
    blank = np.full_like(victory, victory[0, 0])
    frames = [Frame(blank if n in missing else np.roll(victory, n - 10, 1), n / 30) for n in range(22)]
    tracked = list(Tracker(estimator, fill_gaps=True).run(frames))
    assert [frame.number for frame in tracked] == list(range(22))
    assert [f.number for f in tracked if any(hand.filled for _, hand in f.hands)] == list(missing) * filled
    hands = [(frame.number, hand) for frame in tracked for _, hand in frame.hands]
    assert np.std([hand.keypoints_px[9, 0] - number for number, hand in hands]) < 1
    assert all(hand.verdict == "uncertain" for _, hand in hands if hand.filled)


def test_mirrored_selfies_give_the_true_side_and_filled_frames_are_marked(victory, tmp_path):
    selfie, out = np.ascontiguousarray(victory[:, ::-1]), tmp_path / "out"
    Image.fromarray(selfie).save(tmp_path / "photo.png")
    with video_writer(tmp_path / "clip.mp4") as write:
        for number in range(6):
            write(Frame(np.full_like(selfie, selfie[0, 0]) if number == 3 else selfie, number / 30))
    assert run("predict", tmp_path / "photo.png", tmp_path / "clip.mp4", "--mirrored", "--fill-gaps", "--out", out) == 0
    assert [hand["side"] for hand in json.loads((out / "photo.json").read_text())["hands"]] == ["right"]
    rows = list(csv.DictReader((out / "clip.csv").read_text().splitlines()))
    assert [(row["side"], row["filled"]) for row in rows] == [("right", str(int(n == 3))) for n in range(6)]
