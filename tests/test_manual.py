"""The manual's examples run, and what it points to exists."""

import json
import re
import shlex
import shutil
from importlib import import_module

import numpy as np
import pytest
from conftest import ROOT, run
from mano_files import TIPS

import handkb
from handkb import read_rig
from handkb.cli.main import COMMANDS
from handkb.experiments.plugin_training import train_plugin

PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("checkpoints/*/*.md"), *ROOT.glob("handkb/**/*.md")]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


def test_the_readmes_predictions_write_what_it_says(desk):
    lines = [line for block in blocks("README.md", "sh") for line in block.splitlines()]
    calls = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("handkb predict")]
    assert [run(*call) for call in calls] == [0, 0]
    written = {path.name for path in (desk / "out").iterdir()}
    assert written >= {"photo.json", "photo.overlay.jpg", "photo.glb", "clip.overlay.mp4", "clip.csv", "clip.rig.glb"}


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/predicting.md"])
def test_the_python_examples_find_the_right_hand(desk, capsys, page):
    names = {}
    shutil.copy("photo.jpg", "side.jpg")
    for code in blocks(page, "python"):
        exec(code, names)
    assert "right" in capsys.readouterr().out and names["hand"].side == "right"


def test_the_manuals_rig_is_read(tmp_path):
    (tmp_path / "rig.json").write_text(*blocks("docs/measuring.md", "json"))
    assert read_rig(tmp_path / "rig.json").names == ["left", "right"]


def test_the_manuals_replay_in_smplx_lies_on_the_hand(desk, mano_file):
    assert run("predict", "photo.jpg", "--mano", shutil.copy(mano_file, desk), "--out", "out") == 0
    names = {}
    for code in blocks("docs/exports.md", "python"):
        exec(code, names)
    tips_m = np.array(json.loads((desk / "out/photo.json").read_text())["hands"][0]["joints_m"])[4::4]
    assert np.linalg.norm(names["vertices_m"].detach().numpy()[TIPS] - tips_m, axis=-1).max() < 0.008


def test_the_manuals_task_trains_by_its_entry_point_and_from_python(tmp_path, monkeypatch):
    (source,) = (code for code in blocks("docs/method.md", "python") if "class Dose" in code)
    (tmp_path / "installed_dose.py").write_text(source)
    (about := tmp_path / "dose-1.dist-info").mkdir()
    (about / "METADATA").write_text("Name: dose\nVersion: 1")
    (about / "entry_points.txt").write_text("[handkb.tasks]\ndose = installed_dose:Dose")
    monkeypatch.syspath_prepend(tmp_path)
    assert run("train", "dose", "--out", tmp_path / "run") == 0
    assert train_plugin(import_module("installed_dose").Dose(), tmp_path / "run").scores["kc"] <= 1e-3


def test_the_manuals_recipe_for_an_exported_graphs_crops_cuts_them(estimator, examples):
    page, photo = (ROOT / "docs/exports.md").read_text("utf-8"), handkb.read_photo(examples["spread"])
    cut, locate = (re.search(rf"`([\w.]*\.{call}\(photo.*?)`", page)[1] for call in ("cut", "locate"))
    (found,) = eval(locate, names := {"estimator": estimator, "photo": photo})
    crop = eval(cut, names | {cut.partition(".")[0]: found})
    assert (crop.shape, crop.dtype) == ((224, 224, 3), np.uint8)
    wrist, knuckle = estimator.predict(crop)[0].keypoints_px[[0, 9]]
    assert wrist[1] - knuckle[1] > 3 * abs(wrist[0] - knuckle[0])  # The hand in it is upright.


def test_every_public_name_loads_and_is_in_the_manual():
    page = (ROOT / "docs/python.md").read_text("utf-8")
    assert not [name for name in handkb.__all__ if not (getattr(handkb, name) and f"`{name}" in page)]


def test_every_link_and_path_leads_somewhere():
    for page in PAGES:
        text = re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
            assert (target := page.parent / (file or page.name)).exists(), (page, file)
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles], page
        for path in re.findall(r"`((?:handkb|tools|tests|benchmarks)/[\w/.]+)`", text):
            assert (ROOT / path).exists(), (page, path)


def test_every_command_and_page_is_accounted_for():
    assert all(f"`{name}`" in (ROOT / "docs/predicting.md").read_text("utf-8") for name in COMMANDS)
    assert all(f"docs/{page.name}" in PAGES[0].read_text("utf-8") for page in ROOT.glob("docs/*.md"))
