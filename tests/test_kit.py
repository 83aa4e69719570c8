"""What a program that used MediaPipe needs: OpenCV's frames, selfies, landmarks and drawing."""

import cv2
import numpy as np
import pytest
from manual_pages import blocks

from handkb import BONES, InputError, Tracker, draw_hands, read_photo, read_video, track_video


@pytest.fixture(scope="module")
def rgb(examples):
    """Off centre and not square, so that a missed flip shows."""
    return np.pad(read_photo(examples["victory"]).pixels, ((0, 0), (240, 0), (0, 0)), "edge")


@pytest.fixture(scope="module")
def hand(estimator, rgb):
    return estimator.predict(rgb)[0]


def test_a_mirrored_bgr_frame_gives_the_same_hand_with_its_landmarks_on_that_frame(estimator, rgb, hand):
    selfie = rgb[:, ::-1, ::-1]
    for (seen,), plain in (
        (estimator.predict(selfie, bgr=True, mirrored=True), hand),
        (
            dict(Tracker(estimator, bgr=True, mirrored=True).update(selfie, 0)).values(),
            Tracker(estimator).update(rgb, 0)[0].hand,
        ),
    ):
        assert seen.side == "right" and np.array_equal(seen.joints_m, plain.joints_m)
        np.testing.assert_allclose(seen.landmarks, plain.landmarks * [-1, 1, 1] + [1, 0, 0], atol=1e-9)


def test_a_box_is_in_the_mirrored_picture_as_it_was_given(estimator, rgb):
    both, (height, width, _) = np.hstack([rgb, 0 * rgb])[:, ::-1], rgb.shape
    (boxed,) = estimator.predict(both, box=(width, 0, 2 * width - 240, height), mirrored=True)
    assert boxed.score > 0.9 and (boxed.landmarks[:, 0] > 0.5).all()


def test_bgr_leaves_a_file_as_it_is_and_is_refused_for_a_video_file(estimator, examples, clip):
    assert np.array_equal(read_photo(examples["spread"], bgr=True).pixels, read_photo(examples["spread"]).pixels)
    with pytest.raises(InputError, match="must not have bgr=True"):
        track_video(clip, Tracker(estimator, bgr=True))


def test_landmarks_are_those_of_mediapipes_own_network(estimator, data):
    photo = read_photo(data / "media/phone_l.jpg")
    (found,), (ours,), size_px = estimator.locate(photo), estimator.predict(photo), photo.pixels.shape[1::-1]
    assert np.abs(ours.landmarks[:, :2] - found.keypoints_px / size_px).mean() < 0.015
    theirs = found.outputs[0].reshape(21, 3)[:, 2] / 224 * found.crop.size_px / size_px[0] / 0.4
    assert np.corrcoef(theirs, ours.landmarks[:, 2])[0, 1] > 0.7 and ours.landmarks[0, 2] == 0


def test_landmarks_keep_the_hands_proportions(rgb, hand):
    points_px, joints_m = hand.landmarks * np.take(rgb.shape, [1, 0, 1]), hand.joints_as("mediapipe")
    ratios = [np.linalg.norm(points_px[a] - points_px[b]) / np.linalg.norm(joints_m[a] - joints_m[b]) for a, b in BONES]
    assert len(set(BONES)) == 20 and np.ptp(ratios) < 0.25 * np.mean(ratios)


def test_drawing_follows_the_frames_order_and_mirror(estimator, rgb, hand):
    plain, selfie = draw_hands(rgb.copy(), [hand]), rgb[:, ::-1, ::-1].copy()
    assert draw_hands(selfie, estimator.predict(selfie, bgr=True, mirrored=True), bgr=True) is selfie
    for x, y in hand.keypoints_px[[6, 7, 10, 11]].round().astype(int):
        assert np.abs(plain[y, x].astype(int) - rgb[y, x]).max() > 30
        np.testing.assert_allclose(selfie[:, ::-1, ::-1][y, x], plain[y, x], atol=8)
    assert np.array_equal(draw_hands(rgb.copy(), []), rgb)


def test_drawing_refuses_a_frame_that_it_would_get_wrong(rgb, hand):
    locked = np.broadcast_to(rgb, rgb.shape)
    for frame, cause in ((rgb[::2, ::2].copy(), "but this one is"), (rgb / 255, "uint8"), (locked, "read-only")):
        with pytest.raises(InputError, match=cause):
            draw_hands(frame, [hand])


def test_the_manuals_loop_runs(monkeypatch, clip, capsys):
    class Webcam:
        frames = (pixels[..., ::-1].copy() for pixels, _ in read_video(clip))
        __init__ = lambda *_: None  # noqa: E731

        def read(self):
            return True, next(self.frames)

    shown = []
    monkeypatch.setattr(cv2, "VideoCapture", Webcam)
    monkeypatch.setattr(cv2, "imshow", lambda _, frame: shown.append(frame))
    monkeypatch.setattr(cv2, "waitKey", lambda _: 27 if len(shown) == 4 else -1)
    exec(blocks("docs/live.md", "python")[0], {})
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == ["right"] * 4
    assert (shown[0][..., 0].astype(int) - shown[0][..., 2] > 25).sum() > 1500  # A sure mesh is blue.
