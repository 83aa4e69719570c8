"""handkb-slim in fresh environments, outside the checkout, from an empty cache."""

import filecmp
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from pathlib import Path

import pytest
from conftest import ROOT

from handkb import HandEstimator
from handkb.export.exports import EXPORTS
from handkb.runtime import downloads
from handkb.support.files import sha256

SLIM = tomllib.loads((ROOT / "slim/pyproject.toml").read_text("utf-8"))["project"]


def installed(folder, *requirements):
    """A function that runs a program of a new environment, in `folder`. The cache holds only the download."""
    venv.create(environment := folder / "env")
    scripts = sysconfig.get_paths("venv", {"base": environment})["scripts"]
    pip = [sys.executable, "-m", "pip", "--python", shutil.which("python", path=scripts), "install", "--quiet"]
    subprocess.run([*pip, "--no-compile", *requirements], check=True)
    (home := folder / "cache").mkdir(exist_ok=True)
    for file in downloads.MEDIAPIPE_FILES:
        shutil.copy(downloads.mediapipe_file(file), home)
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | {"HANDKB_HOME": str(home)}

    def call(program, *arguments, status=0):
        command = [shutil.which(program, path=scripts), *map(str, arguments)]
        done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done

    return call


@pytest.fixture(scope="module")
def from_git(tmp_path_factory):
    """With the demo. The repository is made here, so that uncommitted work is tested too."""
    repository, folder = tmp_path_factory.mktemp("repository"), tmp_path_factory.mktemp("slim")
    for name in ("handkb", "checkpoints", "slim"):
        shutil.copytree(ROOT / name, repository / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "LICENSE", repository)
    for command in ("init -q", "add .", "-c user.name=test -c user.email=test@example.org commit -qm test"):
        subprocess.run(["git", *command.split()], cwd=repository, check=True)
    return folder, installed(folder, f"handkb-slim[demo] @ git+{repository.as_uri()}#subdirectory=slim")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder := tmp_path_factory.mktemp("dist")]
    subprocess.run(build, cwd=ROOT / "slim", check=True)
    return next(folder.glob("*.whl"))


def opencv_files(folder):
    return {path: sha256(path) for path in folder.glob("env/**/site-packages/cv2/**/*") if path.is_file()}


def test_it_leaves_the_cv2_of_opencv_python_as_it_was(tmp_path, wheel):
    installed(tmp_path, "opencv-python")
    before = opencv_files(tmp_path)
    installed(tmp_path, wheel)
    assert before and opencv_files(tmp_path) == before


def test_it_leaves_the_cv2_of_mediapipe_as_it_was_and_both_read_a_frame(tmp_path, wheel, examples):
    installed(tmp_path, downloads.MEDIAPIPE_WHEEL)
    before = opencv_files(tmp_path)
    call = installed(tmp_path, wheel)
    assert before and opencv_files(tmp_path) == before
    both = """if True:
        import sys, cv2, handkb, mediapipe
        frame = cv2.imread(sys.argv[1])
        theirs = mediapipe.solutions.hands.Hands(True).process(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB))
        print(len(theirs.multi_hand_landmarks), handkb.HandEstimator().predict(frame, bgr=True)[0].side)"""
    assert call("python", "-c", both, examples["spread"]).stdout.split() == ["1", "right"]


def test_its_wheel_predicts_twice_at_the_lower_bounds(tmp_path, wheel, examples, clip):
    lowest = [requirement.partition(",")[0].replace(">=", "==") for requirement in SLIM["dependencies"]]
    call = installed(tmp_path, wheel, *lowest)
    for out in ("first", "second"):
        call("handkb", "predict", examples["spread"], clip, "--out", out, "--export", *EXPORTS)
        assert json.loads((tmp_path / out / "spread.json").read_text())["hands"][0]["side"] == "right"
    assert (tmp_path / "first/clip.csv").read_text() == (tmp_path / "second/clip.csv").read_text()
    shutil.rmtree(tmp_path / "cache")
    call("handkb", "download", "--no-resnet50")
    assert len([*(tmp_path / "cache").glob("*.tflite")]) == 3


def test_it_predicts_exports_fits_and_rebuilds_without_torch_or_opencv(from_git, examples, clip, estimator):
    folder, call = from_git
    for package in ("torch", "cv2"):
        call("python", "-c", f"import {package}", status=1)
    call("handkb", "predict", examples["victory"], clip, "--export", *EXPORTS)
    written = {"".join(path.suffixes) for path in (folder / "out").iterdir()}
    assert written >= {".rig.glb", ".hand_1_right.bvh", ".obj", ".ply", ".npz", ".csv", ".overlay.mp4"}
    (hand,) = json.loads((folder / "out/victory.json").read_text())["hands"]
    # Its older ONNX Runtime rounds differently, and so cuts a slightly different crop.
    assert hand["joints_m"] == pytest.approx(estimator.predict(examples["victory"])[0].joints_m, abs=1e-3)
    stored = shutil.copytree(ROOT / "tests/stored/format-1", folder / "stored")
    call("handkb", "fit", stored / "photos.jsonl", "--out", "fitted")
    assert len([*(folder / "fitted").glob("*.json")]) == 2
    parts = ", ".join(repr(hand[name]) for name in ("pose", "shape", "T_camera_wrist", "side"))
    rebuilt = call("python", "-c", f"import handkb; print(*handkb.HandEstimator().rebuild({parts}).joints_m[8])")
    assert [*map(float, rebuilt.stdout.split())] == pytest.approx(hand["joints_m"][8], abs=1e-6)


def test_photos_need_no_pyav(examples, tmp_path):
    script = "import sys; sys.modules['av'] = None; from handkb.cli.main import main; sys.exit(main(sys.argv[1:]))"
    subprocess.run([sys.executable, "-c", script, "predict", examples["spread"], "--out", tmp_path], check=True)
    assert (tmp_path / "spread.json").exists()


def test_it_streams_and_measures(from_git, clip):
    folder, call = from_git
    assert json.loads(call("handkb", "stream", clip).stdout.splitlines()[0])["hands"][0]["side"] == "right"
    call("handkb", "measure", clip, "--out", "measured")
    assert (folder / "measured/clip.rom.html").exists()


@pytest.mark.parametrize("name", ["default", "permissive"])
def test_it_ships_the_checkpoint_whole(from_git, examples, name):
    folder, call = from_git
    (shipped,) = folder.glob(f"env/**/handkb/checkpoints/{name}")
    assert not filecmp.dircmp(ROOT / "checkpoints" / name, shipped).left_only
    call("handkb", "predict", examples["victory"], "--checkpoint", name, "--out", name)
    assert json.loads((folder / name / "victory.json").read_text())["hands"][0]["calibrated"]


def test_it_runs_an_earlier_releases_checkpoint(from_git, examples):
    folder, call = from_git
    stored = ROOT / "tests/stored/format-1-8f6ad1d/checkpoint"
    done = call("handkb", "predict", examples["victory"], "--checkpoint", stored, "--out", "old")
    (hand,) = json.loads((folder / "old/victory.json").read_text())["hands"]
    assert "handkb calibrate" in done.stderr and not hand["calibrated"]
    assert hand["pose"] == pytest.approx(HandEstimator(stored).predict(examples["victory"])[0].pose, abs=0.05)


def test_its_demo_answers(from_git, examples):
    _, call = from_git
    assert "right" in call("python", Path(__file__).with_name("demo_visit.py"), examples["spread"]).stdout


@pytest.mark.parametrize(
    "command",
    ["train --labels x", "export", "calibrate x", "predict PHOTO --checkpoint resnet50", "predict PHOTO --mano x"],
)
def test_what_needs_torch_says_in_one_line_what_to_install(from_git, examples, command):
    _, call = from_git
    arguments = [examples["spread"] if word == "PHOTO" else word for word in command.split()]
    (line,) = call("handkb", *arguments, status=1).stderr.splitlines()
    assert "is not installed" in line and "pip install" in line


def test_it_has_the_lower_bounds_of_handkb():
    full = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
    slim = SLIM["dependencies"] + SLIM["optional-dependencies"]["demo"]
    (own,) = {each.partition(",")[0] for each in slim} - {each.partition(",")[0] for each in full}
    assert own.startswith("numpy")  # It also runs on the NumPy of MediaPipe's users.
