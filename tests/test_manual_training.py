"""The how-to pages on training, on tiny inputs."""

import json
import shutil
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from conftest import run
from manual_pages import blocks, commands, follow

from handkb.experiments.plugin_training import train_plugin
from handkb.runtime.manifest import read_manifest


def read(path):
    return json.loads(Path(path).read_text())


@pytest.fixture
def photos(desk, examples, own_cache):
    (desk / "photos").mkdir()
    for name in ("spread", "victory"):
        shutil.copy(examples[name], "photos")


def test_a_checkpoint_is_tuned_used_calibrated_and_compared(photos, freihand, capsys):
    follow(*(call for call in commands("docs/training.md") if {"permissive", "evaluate"}.isdisjoint(call)))
    result = read("out/photo.json")
    assert result["checkpoint"] == "runs/mine" and not result["hands"][0]["calibrated"]
    for folder, rows in (("truth", slice(0, 10)), ("kept", slice(10, 12))):
        Path(folder).mkdir()
        names = [Path(shutil.copy(photo, folder)).name for photo in sorted(freihand.glob("training/rgb/*"))[rows]]
        np.savez(f"{folder}/truth.npz", names=names, joints_m=read(freihand / "training_xyz.json")[rows], side="right")
    follow(*commands("docs/uncertainty.md"))
    assert read_manifest("runs/mine").calibration.fitted_on == "truth (10 photos)"
    capsys.readouterr()
    follow(*commands("docs/training.md", "handkb evaluate"))
    assert capsys.readouterr().out.count("joints inside their 90 % radius") == 4


@pytest.mark.filterwarnings("error::UserWarning:tyro")
def test_a_checkpoint_that_is_tuned_from_permissive_may_be_shipped(photos):
    follow(*(call for call in commands("docs/training.md") if "permissive" in call))
    own = read_manifest("runs/own")
    assert own.terms["pose"] > read_manifest("permissive").terms["pose"]
    assert all(term.is_permissive for term in own.all_terms)


def test_the_five_minute_run_ends_with_scores_under_erasing(desk, own_cache):
    """The page's commands, with fewer hands, views and rounds."""
    render, train, evaluate, erase = commands("docs/freihand.md", "python")
    follow([*render, "--training", "10", "--evaluation", "2"], [*train, "--recipe.max-rounds", "2", "--draws", "1"])
    follow(evaluate, erase)
    assert 0 < read("out/freihand/scores.json")["official"]["E_J_mm"] < 50
    conditions = read("freihand-o/results.json")["conditions"]
    assert len(conditions) == 8 and Path("freihand-o/report.html").exists()


def test_the_methods_task_trains_by_its_entry_point_and_from_python(tmp_path, monkeypatch):
    (tmp_path / "installed_dose.py").write_text(*blocks("docs/method.md", "python"))
    (about := tmp_path / "dose-1.dist-info").mkdir()
    (about / "METADATA").write_text("Name: dose\nVersion: 1")
    (about / "entry_points.txt").write_text("[handkb.tasks]\ndose = installed_dose:Dose")
    monkeypatch.syspath_prepend(tmp_path)
    assert run("train", "dose", "--out", tmp_path / "run") == 0
    assert train_plugin(import_module("installed_dose").Dose(), tmp_path / "run").scores["kc"] <= 1e-3
