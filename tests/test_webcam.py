"""Webcams, simulated in place of OpenCV's capture."""

import json
import time

import cv2
import numpy as np
import pytest
from conftest import run

from handkb import InputError, Tracker, read_camera, read_photo, read_video
from handkb.imaging import video


@pytest.fixture
def webcam(monkeypatch, examples):
    """It starts at 160 x 120, and takes any size. `script` says which of its reads succeed."""
    picture = read_photo(examples["victory"]).pixels[..., ::-1]

    class Webcam:
        script, settings = [True] * 3, {cv2.CAP_PROP_FRAME_WIDTH: 160, cv2.CAP_PROP_FRAME_HEIGHT: 120}
        __init__ = release = lambda *_: None
        isOpened, set = lambda _: True, settings.__setitem__

        def read(self):
            if not (self.script and self.script.pop(0)):
                return False, None
            size = self.settings[cv2.CAP_PROP_FRAME_WIDTH], self.settings[cv2.CAP_PROP_FRAME_HEIGHT]
            return True, cv2.resize(picture, size)

    monkeypatch.setattr(cv2, "VideoCapture", Webcam)
    return Webcam


def test_times_grow_where_the_systems_coarse_clock_stands_still(webcam, monkeypatch):
    monkeypatch.setattr(time, "monotonic", lambda: 7.0)
    assert (np.diff([frame.time_s for frame in read_camera(0)]) > 0).tolist() == [True, True]


def test_a_webcam_that_sends_nothing_is_an_error(webcam, monkeypatch):
    webcam.script = []
    monkeypatch.setattr(video, "_FIRST_FRAME_S", 0.1)
    with pytest.raises(InputError, match="camera 2: opens, but sends no frame"):
        next(read_camera(2))


def test_a_slow_start_is_waited_for_and_a_stop_is_said(webcam, caplog):
    webcam.script = [False, False, True, True]
    assert len(list(read_camera(0))) == 2 and "camera 0: stopped sending frames" in caplog.text


def test_stream_asks_for_the_size_that_the_intrinsics_state(webcam, capsys):
    assert run("stream", "--intrinsics", "900,900,150,140,300,280") == 0
    hands = [json.loads(line)["hands"] for line in capsys.readouterr().out.splitlines()]
    assert {(hand["side"], hand["camera"]["fx"]) for (hand,) in hands} == {("right", 900)}


def test_stream_without_smoothing_prints_each_frames_own_reading(clip, estimator, capsys):
    tracker = Tracker(estimator, smooth=False)
    own = [hand.pose for frame in read_video(clip) for _, hand in tracker.update(*frame)]
    for flags in (["--no-smooth"], []):
        assert run("stream", clip, *flags) == 0
        poses = [hand["pose"] for line in capsys.readouterr().out.splitlines() for hand in json.loads(line)["hands"]]
        assert np.allclose(poses, own, atol=1e-4) == bool(flags)
