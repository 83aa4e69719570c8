"""`retarget --views` on rendered views of a hand whose place is known, in a rig whose frame is no camera's."""

import json
from pathlib import Path

import numpy as np
import pytest
from conftest import run
from PIL import Image
from scipy.spatial.transform import Rotation
from test_robots import TIPS, file  # noqa: F401
from view_files import POSES, SIZE, anipose, shot, write_clip

T_FIRST_RIG = np.eye(4)
T_FIRST_RIG[:3, :3], T_FIRST_RIG[:3, 3] = Rotation.from_rotvec([1.2, -0.4, 0.7]).as_matrix(), [0.3, -0.2, 0.9]
JOINTS_M = (shot("spread", 0)[1] - T_FIRST_RIG[:3, 3]) @ T_FIRST_RIG[:3, :3]


@pytest.fixture
def retarget(file, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.chdir(tmp_path)
    anipose(tmp_path / "rig.toml", [pose @ T_FIRST_RIG for pose in POSES[:2]])
    for view, name in enumerate("ab"):
        Image.fromarray(shot("spread", view)[0]).save(f"{name}.png")
    return lambda *arguments: run("retarget", *arguments, "--urdf", file, "--tips", *TIPS)


def wrists(name):
    return [json.loads(line)["wrist"] for line in Path(f"out/{name}.views.robot.jsonl").read_text().splitlines()]


def check(wrist):
    """Straight fingers lie along the wrist's -y."""
    along = JOINTS_M[9] - JOINTS_M[0]
    assert wrist["frame"] == "rig" and np.linalg.norm(wrist["position_m"] - JOINTS_M[0]) < 0.025
    assert Rotation.from_quat(wrist["quaternion_xyzw"]).apply([0, -1, 0]) @ along > 0.95 * np.linalg.norm(along)


@pytest.mark.parametrize("order", ["ab", "ba"])
def test_the_wrist_is_in_the_rigs_frame_whichever_view_comes_first(retarget, order):
    assert retarget("--views", *(f"{name}.png" for name in order), "--rig", "rig.toml") == 0
    check(*wrists(order[0]))


def test_a_measured_hand_scales_a_rig_of_any_unit(retarget):
    assert retarget("--views", "a.png", "b.png", "--rig", "rig.toml") == 0
    (true,) = wrists("a")
    flags = "--rig", "rig.toml", "--rig-unit", "in", "--hand-length-mm", 180 * SIZE
    assert retarget("--views", "a.png", "b.png", *flags) == 0
    ratios = np.divide(wrists("a")[0]["position_m"], true["position_m"])
    assert np.ptp(ratios) < 0.01 and abs(ratios[0] - 1) < 0.1


def test_clips_give_a_command_for_each_frame_of_the_first(retarget, tmp_path):
    for view, count in enumerate((8, 5)):
        write_clip(tmp_path / f"{'ab'[view]}.mp4", [shot("spread", view)[0]] * count, np.arange(count) / 10)
    assert retarget("--views", "a.mp4", "b.mp4", "--rig", "rig.toml", "--offset", 0.3) == 0
    found = wrists("a")
    assert len(found) == 8 and found[0] is None
    check(found[-1])


def test_without_a_rig_the_wrist_is_in_the_first_cameras_frame(retarget):
    assert retarget("--views", "a.png", "b.png") == 0
    assert wrists("a")[0]["frame"] == "camera" and wrists("a")[0]["position_m"][2] > 0.1


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["a.png", "b.png"], 2, "add --views"),
        (["a.png", "--rig", "rig.toml"], 2, "add --views"),
        (["--views", "a.png", "b.png", "--live"], 2, "neither --live nor a webcam"),
        (["--views", "a.png"], 1, "at least two views"),
        (["--views", "a.png", "c.png"], 1, "c.png: no such file"),
    ],
)
def test_a_wrong_call_is_named_and_writes_nothing(retarget, tmp_path, capsys, arguments, status, words):
    assert retarget(*arguments) == status
    assert words in capsys.readouterr().err and not list(tmp_path.rglob("*.robot.*"))
