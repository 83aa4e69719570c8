"""Webcams, simulated in place of FFmpeg's drivers. No test opens a device."""

import json
import threading
import time
from types import SimpleNamespace

import av
import av.device
import numpy as np
import pytest
from conftest import run

from handkb import InputError, Tracker, read_camera, read_photo, read_video
from handkb.imaging import video


@pytest.fixture
def webcam(monkeypatch, examples):
    """`script` says what each of its reads does: give a frame, or raise. It has the `sizes`, or else any."""
    real_open = av.open

    class Webcam:
        script, sizes, picture = [None] * 3, None, read_photo(examples["victory"]).pixels
        opened, closed = [], threading.Event()
        streams = SimpleNamespace(video=[SimpleNamespace(sample_aspect_ratio=None)])

        def __init__(self, name, format, container_options):
            self.size = container_options.get("video_size", "160x120")
            if self.sizes is not None and self.size not in self.sizes:
                raise av.error.OSError(5, "Input/output error")
            self.opened.append((format, name))

        def __enter__(self):
            return self

        def __exit__(self, *_):
            self.closed.set()

        def decode(self, video):
            while self.script:
                time.sleep(0.03)
                if step := self.script.pop(0):
                    step()
                yield av.VideoFrame.from_ndarray(self.picture).reformat(*map(int, self.size.split("x")), "yuyv422")
            raise av.error.OSError(19, "No such device")

    monkeypatch.setattr(av, "open", lambda *a, **named: (Webcam if "format" in named else real_open)(*a, **named))
    return Webcam


def raising(kind):
    def step():
        raise kind(11, "simulated")

    return step


def test_times_grow_where_the_systems_coarse_clock_stands_still(webcam, monkeypatch):
    monkeypatch.setattr(time, "monotonic", lambda: 7.0)
    webcam.script = [None] * 10
    steps_s = np.diff([frame.time_s for frame in read_camera(0)])
    assert len(steps_s) and (steps_s > 0).all()


@pytest.mark.parametrize("script", [[], [lambda: time.sleep(0.5)]])
def test_a_webcam_that_sends_nothing_is_an_error(webcam, monkeypatch, script):
    webcam.script = script
    monkeypatch.setattr(video, "_PATIENCE_S", 0.1)
    with pytest.raises(InputError, match="camera 2: opens, but sends no frame"):
        next(read_camera(2))


def test_a_webcam_that_is_not_there_is_an_error(webcam):
    webcam.sizes = []
    with pytest.raises(InputError, match="camera 2: cannot be opened"):
        next(read_camera(2))


def test_a_slow_start_and_a_damaged_frame_are_waited_out_and_a_stop_is_said(webcam, caplog):
    webcam.script = [raising(av.BlockingIOError), raising(av.InvalidDataError), None]
    assert [frame.pixels.shape for frame in read_camera(0)] == [(480, 640, 3)]
    assert "camera 0: stopped sending frames" in caplog.text


def test_a_slow_reader_gets_the_newest_frame_and_leaving_frees_the_webcam(webcam):
    drained = threading.Event()
    webcam.script = [*[None] * 10, drained.set, *[None] * 1000]
    frames = read_camera(0)
    next(frames)
    assert drained.wait(10) and next(frames).time_s > 0.29
    frames.close()
    assert webcam.closed.wait(10) and webcam.script


@pytest.mark.parametrize(
    ("system", "opened"),
    [("linux", ("v4l2", "/dev/video1")), ("darwin", ("avfoundation", "1:none")), ("win32", ("dshow", "video=usb"))],
)
def test_each_system_names_its_second_webcam_which_may_lack_the_size(webcam, monkeypatch, system, opened):
    kinds = {"microphone": "audio", "built-in": "video", "usb": "video"}
    devices = [av.device.DeviceInfo(name, "", False, [kind]) for name, kind in kinds.items()]
    monkeypatch.setattr(av.device, "enumerate_input_devices", lambda _: devices)
    monkeypatch.setattr(video, "sys", SimpleNamespace(platform=system))
    webcam.sizes = ["160x120"]
    assert next(read_camera(1, (333, 222))).pixels.shape == (120, 160, 3) and webcam.opened == [opened]


def test_a_mirrored_webcam_streams_the_true_side(webcam, capsys):
    webcam.picture = webcam.picture[:, ::-1].copy()
    assert run("stream", "--mirrored") == 0
    assert {json.loads(line)["hands"][0]["side"] for line in capsys.readouterr().out.splitlines()} == {"right"}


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
