"""Programs from the manuals of earlier releases run unchanged. `released/` has a folder for each, never rewritten."""

import json
import re
import runpy
import shutil
from contextlib import suppress
from importlib import import_module

import numpy as np
import pytest
from conftest import ROOT, run

import handkb
from handkb import compat

RELEASE = ROOT / "tests/released/7599bf9"
OFFERED = json.loads((RELEASE / "offered.json").read_text())


@pytest.mark.parametrize("page", ["readme", "python", "video"])
def test_the_manuals_programs_find_the_right_hand(desk, page):
    assert runpy.run_path(RELEASE / f"{page}.py")["hand"].side == "right"


def test_the_robot_program_gives_four_tips(desk, capsys):
    runpy.run_path(RELEASE / "exports.py")
    assert len(json.loads(capsys.readouterr().out.splitlines()[-1])) == 4


def test_the_task_trains_from_python_and_by_its_entry_point(tmp_path, monkeypatch):
    from handkb.tasks.plugin_training import train_plugin

    shutil.copy(RELEASE / "dose.py", tmp_path / "released_dose.py")
    (about := tmp_path / "dose-1.dist-info").mkdir()
    (about / "METADATA").write_text("Name: dose\nVersion: 1")
    (about / "entry_points.txt").write_text("[handkb.tasks]\ndose = released_dose:Dose")
    monkeypatch.syspath_prepend(tmp_path)
    assert run("train", "dose", "--out", tmp_path / "run") == 0
    assert train_plugin(import_module("released_dose").Dose(), tmp_path / "run").scores["kc"] <= 1e-3


def test_the_names_that_the_manual_gives_in_passing(estimator, examples, tmp_path):
    from handkb.output.exports import export_hands

    from handkb.hand.camera import Camera
    from handkb.imaging.photo import read_photo

    hands = estimator.predict(photo := read_photo(examples["spread"]), camera=Camera(900, 900, 280, 280))
    assert all(hasattr(hands[0], name) for name in OFFERED["hand"].split())
    assert tmp_path / "hand.obj" in export_hands(tmp_path / "hand", hands, estimator)
    (target,), (seen,) = estimator.locate(photo), estimator.finder.find_all(photo.pixels)
    np.testing.assert_array_equal(target.crop.cut(photo.pixels), estimator.target(seen, None).crop.cut(photo.pixels))


@pytest.mark.parametrize("command", OFFERED["flags"])
def test_every_flag_is_still_offered(command, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "300")
    with suppress(SystemExit):
        run(*command.split(), "--help")
    assert not set(OFFERED["flags"][command].split()) - set(re.findall(r"--[a-z][\w.-]*\w", capsys.readouterr().out))


def test_every_old_module_and_every_public_name_loads():
    assert all(import_module(old).__all__ for old in compat.OLD_MODULES)
    page = (ROOT / "docs/python.md").read_text("utf-8")
    assert all(getattr(handkb, name) and f"`{name}" in page for name in handkb.__all__)
