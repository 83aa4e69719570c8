"""The manual's recipes run as they are written, and what they write is read back by LeRobot and by MCAP's reader."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from conftest import CLIP_GAP
from manual_pages import blocks, commands, follow, installed_apart
from mcap.reader import make_reader
from mcap_ros2.decoder import DecoderFactory
from test_robots import file  # noqa: F401

from handkb import read_video

LEROBOT = "lerobot==0.4.4"
ITS_DATASETS_NEED = ["datasets>=4,<5", "huggingface-hub>=0.34.2,<0.36", "jsonlines>=4,<5", "draccus==0.10.0"]
READ_BACK = """
dataset = LeRobotDataset("me/hands", root="dataset")
rows, video = dataset.hf_dataset[:], dataset.root / dataset.meta.get_video_file_path(0, "observation.images.human")
np.savez("read.npz", **{key: np.array(rows[key]) for key in ("action", "observation.state", "timestamp")},
         names=dataset.features["action"]["names"], video=str(video))
"""


@pytest.fixture
def lines(desk, file):  # noqa: F811
    follow(*commands("docs/robots.md"))
    return list(map(json.loads, (desk / "out/clip.robot.jsonl").read_text().splitlines()))


def recipe(library):
    (code,) = (code for code in blocks("docs/robots.md", "python") if f"from {library}" in code)
    return code


def test_the_lerobot_dataset_holds_the_commands_and_the_frames_at_one_rate(lines):
    folder = installed_apart(LEROBOT, *ITS_DATASETS_NEED)  # Our torch and PyAV serve it.
    environment = os.environ | {"PYTHONPATH": str(folder), "HF_HUB_OFFLINE": "1", "HF_HOME": "hub"}
    subprocess.run([sys.executable, "-c", recipe("lerobot") + READ_BACK], check=True, env=environment)
    read, times_s = np.load("read.npz"), [line["time_s"] for line in lines]
    assert list(read["names"]) == list(lines[0]["positions"]) and abs(read["timestamp"][-1] - times_s[-1]) < 0.04
    for name, actions in zip(read["names"], read["action"].T, strict=True):
        own = np.interp(read["timestamp"], times_s, [line["positions"][name] for line in lines])
        assert np.allclose(actions, own, atol=1e-4)
    assert np.ptp(read["action"], axis=0).max() > 0.01
    assert np.array_equal(read["observation.state"][1:], read["action"][:-1])
    blank = np.array([frame.pixels.std((0, 1)).max() < 3 for frame in read_video(str(read["video"]))])
    gap_s = times_s[CLIP_GAP.start], times_s[CLIP_GAP.stop]
    assert len(blank) == len(read["action"]) and np.allclose(read["timestamp"][blank][[0, -1]], gap_s, atol=0.04)


def test_the_ros_bag_holds_every_command_and_the_tracked_wrists(lines):
    exec(recipe("rosbags"), {})
    about = yaml.safe_load(Path("bag/metadata.yaml").read_text())["rosbag2_bagfile_information"]
    with Path("bag", *about["relative_file_paths"]).open("rb") as bag:
        reader = make_reader(bag, decoder_factories=[DecoderFactory()])
        states, wrists = (list(reader.iter_decoded_messages([topic])) for topic in ("/joint_states", "/wrist"))
    assert about["message_count"] == len(states) + len(wrists) == 2 * len(lines) - len(CLIP_GAP)
    for line, (*_, record, state) in zip(lines, states, strict=True):
        assert dict(zip(state.name, state.position, strict=True)) == line["positions"]
        stamp = state.header.stamp
        assert record.log_time == stamp.sec * 10**9 + stamp.nanosec == round(line["time_s"] * 1e9)
    last, wrist = wrists[-1].decoded_message, lines[-1]["wrist"]
    assert [getattr(last.pose.position, axis) for axis in "xyz"] == wrist["position_m"]
    assert [getattr(last.pose.orientation, axis) for axis in "xyzw"] == wrist["quaternion_xyzw"]
    assert last.header.frame_id == "camera"
