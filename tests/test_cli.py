import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import trimesh
from conftest import run
from PIL import Image

from handkb.cli.inputs import name_photos


def test_predict_writes_a_result_that_rebuilds_the_mesh(tmp_path, examples, estimator):
    assert run("predict", examples["spread"], "--out", tmp_path) == 0
    assert sorted(file.name for file in tmp_path.glob("[!.]*")) == ["spread.glb", "spread.json", "spread.overlay.jpg"]
    result = json.loads((tmp_path / "spread.json").read_text())
    (hand,) = result["hands"]
    assert result["format"] == 1
    assert set(hand["angles_deg"]["index_pip_flexion"]) == {"value", "low", "high"}
    rebuilt = estimator.rebuild(hand["pose"], hand["shape"], hand["T_camera_wrist"], hand["side"])
    np.testing.assert_allclose(rebuilt.joints_m, hand["joints_m"], atol=1e-6)
    scene = trimesh.load(tmp_path / "spread.glb", process=False)
    np.testing.assert_allclose(scene.geometry["hand_1_right"].vertices, rebuilt.vertices_m * [1, -1, -1], atol=1e-6)
    assert scene.geometry["legend"].visual.material.baseColorTexture.width > 100


def test_each_bad_input_gets_one_line_and_the_rest_are_done(tmp_path, examples, capsys):
    (tmp_path / "notes.jpg").write_text("not a picture")
    (tmp_path / "cut.jpg").write_bytes(examples["spread"].read_bytes()[:3000])
    (tmp_path / "empty").mkdir()
    inputs = [tmp_path / name for name in ("absent.jpg", "empty", "notes.jpg", "cut.jpg")]
    assert run("predict", *inputs, examples["spread"], "--out", tmp_path / "out") == 1
    lines = capsys.readouterr().err.splitlines()
    causes = ("no such file", "holds no photos", "not an image", "cannot decode")
    for line, path, cause in zip(lines, inputs, causes, strict=True):
        assert line.startswith(f"handkb: {path}: {cause}")
    assert (tmp_path / "out/spread.glb").exists()


def test_a_photo_with_no_hand_says_so_and_succeeds(tmp_path, capsys):
    Image.new("RGB", (320, 240), "teal").save(tmp_path / "wall.png")
    assert run("predict", tmp_path / "wall.png", "--out", tmp_path) == 0
    (line,) = capsys.readouterr().out.splitlines()
    assert "wall.png: no hand found" in line
    assert json.loads((tmp_path / "wall.json").read_text())["hands"] == []


@pytest.mark.parametrize("arguments", [[], ["guess"], ["predict"], ["predict", "a.jpg", "--side", "up"]])
def test_a_wrong_call_exits_with_2(arguments):
    assert subprocess.run([sys.executable, "-m", "handkb", *arguments], capture_output=True).returncode == 2


def test_no_result_overwrites_another(tmp_path):
    for name in ("one/a.jpg", "one/a.png", "one/sub/a.jpg", "one/b.jpg", "one/b.overlay.jpg", "two/a.jpg"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    stems = name_photos([tmp_path / "one", tmp_path / "two"], pytest.fail)
    assert [stem.as_posix() for stem in stems.values()] == ["a.jpg", "a.png", "b", "sub/a", "a.jpg-2"]


@pytest.fixture
def truth_folder(tmp_path, freihand):
    shutil.copytree(freihand / "training/rgb", tmp_path / "set/images")
    joints = np.array(json.loads((freihand / "training_xyz.json").read_text()))
    np.savez(tmp_path / "set/truth.npz", names=[f"{n:08d}.jpg" for n in range(12)], joints_m=joints, side="right")
    return tmp_path / "set"


def test_evaluate_scores_a_set_and_gives_each_hand_its_own_length(tmp_path, truth_folder, freihand):
    """The hands are made larger and further away, or smaller and nearer, which leaves their photos as they are."""
    truth = dict(np.load(truth_folder / "truth.npz"))
    truth["joints_m"][::2] *= 1.4
    truth["joints_m"][1::2] *= 0.7
    matrices = np.array(json.loads((freihand / "training_K.json").read_text()))
    np.savez(truth_folder / "truth.npz", **truth, intrinsics=matrices[:, [0, 1, 0, 1], [0, 1, 2, 2]])
    assert run("evaluate", truth_folder, "--out", tmp_path / "scores.json") == 0
    scores = json.loads((tmp_path / "scores.json").read_text())["sets"][str(truth_folder)]
    assert scores["cropped, side given"]["found"] == 12 and scores["cropped, side given"]["joint_error_mm"] < 18
    assert scores["camera and length given"]["depth_error"] < 0.15  # One length for all would miss by about 0.4.


def test_evaluate_names_what_a_folder_lacks(truth_folder, capsys):
    (truth_folder / "images/00000003.jpg").unlink()
    assert run("evaluate", truth_folder) == run("evaluate", truth_folder / "images") == 1
    first, second = capsys.readouterr().err.splitlines()
    assert "00000003.jpg" in first
    assert "truth.npz: no such file" in second
