"""Retargeting with the real dex-retargeting, on a generated hand of three digits."""

import csv
import json
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from conftest import CLIP_GAP, run

from handkb import InputError, Retargeter, RobotHand, read_video
from handkb.estimate.solve import in_contact
from handkb.hand.gestures import gesture

pytest.importorskip("dex_retargeting", reason="needs the robots extra: Python 3.11 or 3.12, and not Windows")
TIPS, SPEED = ("thumb_tip", "index_tip", "middle_tip"), 3.0


def urdf():
    """The fingers point along z, and curl towards x."""
    parts = ['<link name="palm"/>']
    roots = {
        "thumb": ("0.02 0.03 0.03", "-0.8 0 0"),
        "index": ("0 0.025 0.09", "0 0 0"),
        "middle": ("0 0 0.09", "0 0 0"),
    }
    for digit, (place, turn) in roots.items():
        steps = [("1 0 0", -0.4, 1.4 if digit == "thumb" else 0.4, "0 0 0"), *[("0 1 0", -0.1, 1.7, "0 0 0.032")] * 3]
        parent = "palm"
        for n, (axis, low, high, onwards) in enumerate(steps):
            parts += [
                f'<link name="{digit}{n}"/><joint name="{digit}_{n}" type="revolute"><parent link="{parent}"/>'
                f'<child link="{digit}{n}"/><origin xyz="{place}" rpy="{turn}"/><axis xyz="{axis}"/>'
                f'<limit lower="{low}" upper="{high}" effort="1" velocity="{SPEED}"/></joint>'
            ]
            parent, place, turn = f"{digit}{n}", onwards, "0 0 0"
        parts += [
            f'<link name="{digit}_tip"/><joint name="{digit}_end" type="fixed"><parent link="{parent}"/>'
            f'<child link="{digit}_tip"/><origin xyz="{place}"/></joint>'
        ]
    return f'<robot name="three">{"".join(parts)}</robot>'


@pytest.fixture
def file(tmp_path):
    (tmp_path / "hand.urdf").write_text(urdf())
    return tmp_path / "hand.urdf"


@pytest.fixture(scope="module")
def hands(estimator):
    rig, contacts = estimator.rig, (np.array([1.0, 0, 0, 0]), np.full(4, 0.01))
    pinch = in_contact(rig, rig.within_limits(gesture("pinch")), np.full((15, 3), 0.05**0.5), *contacts)
    skeletons = {"pinch": pinch, "spread": rig.within_limits(gesture("spread"))}
    return {name: estimator.from_joints(each.joints_m, "right", "open") for name, each in skeletons.items()}


def commands(robot, hands):
    retargeter = Retargeter(robot)
    found = [retargeter.update(hand, n / 30) for n, hand in enumerate(hands)]
    return found, np.array([list(command.positions.values()) for command in found])


def test_the_robot_pinches_and_opens_within_its_limits(file, hands):
    robot = RobotHand(file, TIPS)
    _, positions = commands(robot, [hands[name] for name in ("spread", "pinch", "spread") for _ in range(30)])
    gaps_m = [np.linalg.norm(np.subtract(*robot.tips_m(row)[:2])) for row in positions[29::30]]
    assert gaps_m[1] < 0.01 and min(gaps_m[::2]) > 0.06
    assert 0.9 * SPEED < 30 * np.abs(np.diff(positions, axis=0)).max() <= SPEED


def test_the_other_joints_make_up_for_a_slow_one(file, hands):
    robot = RobotHand(file, TIPS)
    robot.speeds[slow := robot.joint_names.index("index_2")] = 0.05
    _, positions = commands(robot, [hands["pinch"]] * 40)
    assert positions[-1, slow] < 0.07 and np.linalg.norm(np.subtract(*robot.tips_m(positions[-1])[:2])) < 0.01


def test_a_doubtful_finger_holds_and_returns_gently_and_a_lost_hand_says_so(file, hands):
    doubtful = replace(hands["pinch"], hidden=1.0 * (np.arange(21) == 8))
    robot = RobotHand(file, TIPS)
    found, positions = commands(robot, [hands["spread"]] * 20 + [doubtful] * 15 + [hands["pinch"]] * 15 + [None] * 3)
    index, thumb = (
        positions[:, [name.startswith(digit) for name in robot.joint_names]] for digit in ("index", "thumb")
    )
    assert (
        found[30].held == ["index"] and not np.ptp(index[19:35], axis=0).any() and np.ptp(thumb[19:35], 0).max() > 0.2
    )
    assert np.abs(index[35] - index[34]).max() < 0.2 * SPEED / 30 and np.abs(index[49] - index[34]).max() > 0.2
    assert found[-1].status == "lost" and found[-1].positions == found[49].positions


def test_the_command_writes_the_same_rows_as_csv_and_json(file, clip, tmp_path):
    assert run("retarget", clip, "--urdf", file, "--tips", *TIPS, "--out", tmp_path) == 0
    rows = list(csv.DictReader((tmp_path / "clip.robot.csv").open()))
    lines = list(map(json.loads, (tmp_path / "clip.robot.jsonl").open()))
    assert [n for n, row in enumerate(rows) if row["status"] == "lost"] == list(CLIP_GAP)
    assert [float(row["index_1"]) for row in rows] == [line["positions"]["index_1"] for line in lines]
    assert float(rows[-1]["wrist_z_m"]) == lines[-1]["wrist"]["position_m"][2] > 0.2


def test_a_recording_begins_in_the_hands_pose_and_a_live_robot_moves_there_from_its_start(file, hands):
    frames = [(hand, n / 30) for n, hand in enumerate([None] * 3 + [hands["pinch"]] * 5 + [hands["spread"]] * 5)]
    robot = RobotHand(file, TIPS)
    found = list(Retargeter(robot).run(frames))
    positions = np.array([list(command.positions.values()) for command in found])
    assert [command.time_s for command in found] == [time_s for _, time_s in frames]
    assert [command.status for command in found[2:4]] == ["lost", "tracking"] and found[2].T_camera_wrist is None
    assert max(np.linalg.norm(np.subtract(*robot.tips_m(row)[:2])) for row in positions[:8]) < 0.01
    assert 0.9 * SPEED < 30 * np.abs(np.diff(positions, axis=0)).max() <= SPEED

    live = Retargeter(RobotHand(file, TIPS), start={"middle_1": 1.5})
    first, second = (live.update(hands["spread"], n / 30).positions for n in range(2))
    assert first == dict.fromkeys(robot.joint_names, 0) | {"middle_1": 1.5}
    assert 1.5 - SPEED / 30 <= second["middle_1"] < 1.5
    with pytest.raises(InputError, match="'elbow'"):
        Retargeter(robot, start={"elbow": 1})


def test_only_the_result_of_the_same_source_and_robot_is_replaced(file, examples, tmp_path, capsys):
    call = ("retarget", examples["spread"], "--urdf", file, "--tips", *TIPS, "--out", tmp_path)
    (own := tmp_path / "spread.robot.csv").write_text("mine")
    assert run(*call) == 1 and own.read_text() == "mine" and "--overwrite" in capsys.readouterr().err
    assert run(*call, "--overwrite") == 0 and run(*call) == 0 and (first := own.read_text()).startswith("time_s")
    file.write_text(urdf().replace("0.032", "0.04"))
    assert run(*call) == 1 and own.read_text() == first


@pytest.mark.parametrize(("stop", "status"), [(InputError("cut short"), 1), (KeyboardInterrupt(), 130)])
def test_a_clip_that_ends_early_leaves_no_files(file, clip, tmp_path, monkeypatch, capsys, stop, status):
    def frames(path):
        yield from islice(read_video(path), 3)
        raise stop

    monkeypatch.setattr("handkb.cli.retarget.read_video", frames)
    assert run("retarget", clip, "--urdf", file, "--tips", *TIPS, "--out", tmp_path, "--live", "--no-smooth") == status
    assert len(capsys.readouterr().out.splitlines()) == 3 and not list(tmp_path.rglob("*.robot.*"))


def test_ctrl_c_keeps_a_webcams_files_and_names_reach_no_terminal_raw(file, clip, tmp_path, monkeypatch, capfd):
    def frames(*_):
        yield from islice(read_video(clip), 3)
        raise KeyboardInterrupt

    monkeypatch.setattr("handkb.cli.retarget.read_camera", frames)
    file.write_text(urdf().replace('"index_1"', '"a,&quot;&#x9b;2J"'))
    call = ("retarget", 0, "--urdf", file, "--tips", *TIPS, "--out", tmp_path)
    assert run(*call) == 0 and run(*call) == 1 and "\x9b" not in "".join(capfd.readouterr())
    rows = list(csv.DictReader((tmp_path / "camera-0.robot.csv").open(encoding="utf-8")))
    assert len(rows) == 3 and float(rows[0]['a,"\x9b2J']) == 0


@pytest.mark.parametrize(
    ("text", "tips", "words"),
    [
        (urdf()[:300], TIPS, "not a usable URDF"),
        (urdf().replace('"0 0 0.09"', '"0 0 ${palm}"'), TIPS, "xacro"),
        (urdf(), ("thumb_tip", "indx_tip"), "no link 'indx_tip'; the nearest names are index_tip"),
        (urdf(), (), "--tips.*thumb_tip, index_tip"),
    ],
    ids=["cut", "xacro", "link", "unknown"],
)
def test_a_bad_urdf_or_link_is_named(file, text, tips, words):
    file.write_text(text)
    with pytest.raises(InputError, match=f"hand.urdf.*{words}"):
        RobotHand(file, tips)
