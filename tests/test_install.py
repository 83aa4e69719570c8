"""The wheel, the first run, and machines without a network."""

import http.server
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import threading
import venv
import zipfile

import pytest
from conftest import ROOT, run

from handkb.runtime import downloads


def test_a_wheel_works_outside_the_checkout_with_two_first_runs_at_once(tmp_path, examples):
    """Its environment borrows this one's other packages, which would take minutes to install."""
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    venv.create(folder := tmp_path / "env")
    paths = sysconfig.get_paths("venv", {"base": folder, "platbase": folder})
    python, (wheel,) = shutil.which("python", path=paths["scripts"]), tmp_path.glob("*.whl")
    subprocess.run([sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", wheel], check=True)
    (folder / paths["purelib"] / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    options = {"cwd": tmp_path, "env": os.environ | {"HANDKB_HOME": str(home := tmp_path / "empty cache")}}
    options["env"].pop("PYTHONPATH", None)
    script = "from handkb.runtime.manifest import shipped; print(*shipped().values(), sep='\\n')"
    shelves = subprocess.check_output([python, "-c", script], text=True, **options).splitlines()
    assert len(shelves) == 3 and all(shelf.startswith(str(folder)) for shelf in shelves)
    call = [shutil.which("handkb", path=paths["scripts"]), "predict", examples["spread"]]
    for process in [subprocess.Popen(call, stderr=subprocess.PIPE, text=True, **options) for _ in range(2)]:
        assert "Skipping" not in process.communicate()[1] and process.returncode == 0  # The exporter's chatter.
    assert json.loads((tmp_path / "out/spread.json").read_text())["hands"][0]["side"] == "right"
    assert not [*tmp_path.rglob(".*.partial*")] and len([*home.glob("*.tflite")]) == 3


@pytest.fixture
def no_index(tmp_path, monkeypatch):
    """An empty cache, and a pip that looks only in an empty folder."""
    (links := tmp_path / "links").mkdir()
    files = [downloads.mediapipe_file(file) for file in downloads.MEDIAPIPE_FILES]
    settings = {
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": links,
        "PIP_CONFIG_FILE": os.devnull,
        "HANDKB_HOME": tmp_path / "home",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, str(value))
    return files


def offer_wheel(tmp_path, contents):
    with zipfile.ZipFile(tmp_path / "links/mediapipe-0.10.21-py3-none-any.whl", "w") as wheel:
        about = "mediapipe-0.10.21.dist-info"
        wheel.writestr(f"{about}/METADATA", "Metadata-Version: 2.1\nName: mediapipe\nVersion: 0.10.21")
        wheel.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0")
        for file, content in zip(downloads.MEDIAPIPE_FILES, contents, strict=True):
            wheel.writestr(file.member, content)


def test_a_first_run_with_no_network_says_which_files_to_put_where(tmp_path, examples, no_index, capsys):
    assert run("predict", examples["spread"], "--out", tmp_path) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert all(str(part) in line for part in (tmp_path / "home", *(file.name for file in no_index)))


@pytest.mark.parametrize("status", [403, 407])
def test_a_refused_download_shows_the_refusal(no_index, monkeypatch, capsys, status):
    class Refusal(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(status)

        def log_message(self, *arguments):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Refusal) as server:
        threading.Thread(target=server.serve_forever).start()
        for name in ("PIP_NO_INDEX", "PIP_EXTRA_INDEX_URL"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("PIP_INDEX_URL", f"http://someone:secret@127.0.0.1:{server.server_port}/simple")
        failed = run("download")
        server.shutdown()
    (line,) = capsys.readouterr().err.splitlines()
    assert failed and f"{status} Client Error" in line and "secret" not in line


def test_a_download_with_other_content_is_refused(tmp_path, examples, no_index, capsys):
    offer_wheel(tmp_path, ["something else"] * 3)
    assert run("predict", examples["spread"], "--out", tmp_path) == 1
    assert "wrong SHA-256" in capsys.readouterr().err
    assert not list((tmp_path / "home").glob("*.tflite"))


def test_a_copy_of_what_download_names_works_without_a_network(tmp_path, examples, request, monkeypatch, capsys):
    assert run("download") == 0
    *files, advice = capsys.readouterr().out.splitlines()
    assert len(files) == 4 and str(downloads.home()) in advice
    (tmp_path / "home").mkdir()
    for file in files:
        shutil.copy(file, tmp_path / "home")
    request.getfixturevalue("no_index")
    monkeypatch.setattr("huggingface_hub.hf_hub_download", pytest.fail)
    assert run("predict", examples["spread"], "--checkpoint", "resnet50", "--out", tmp_path) == 0


@pytest.mark.parametrize("kept", [0, 1000])
def test_a_damaged_download_is_named_or_fetched_again(tmp_path, no_index, capsys, kept):
    (tmp_path / "home").mkdir()
    downloads.PALM.path.write_bytes(no_index[0].read_bytes()[:kept])
    assert run("download") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith(f"handkb: {downloads.PALM.path}: damaged, and cannot download")
    offer_wheel(tmp_path, [file.read_bytes() for file in no_index])
    assert downloads.mediapipe_file(downloads.PALM).read_bytes() == no_index[0].read_bytes()
