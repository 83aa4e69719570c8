"""The occlusion benchmark: its held-out radii, its figures and its page."""

import html
import json
import re
import runpy
import shutil

import numpy as np
import pytest
from conftest import ROOT
from occluded import figures
from occluded.trials import Cell, Trial, Uncertainty, held_out_radii
from PIL import Image
from scipy.stats import chi

from handkb.runtime.manifest import find_checkpoint
from handkb.train.evaluation.samples import read_samples

BLOCKS = np.arange(200) // 40


def trial(block, errors_mm=None, radii_mm=None, disagreement_mm=1.0):
    said = None if radii_mm is None else Uncertainty(radii_mm * np.ones(21), disagreement_mm, 0, 0, "reliable")
    errors_mm = None if errors_mm is None else errors_mm * np.ones(21)
    return Trial(block, np.zeros(21, bool), None, errors_mm, uncertainty=said)


def gaussian_trials(seed, wild_block=None):
    """Each radius is the deviation of its error along one axis, so the true factor is the 90 % point of a χ of 3."""
    random = np.random.default_rng(seed)
    sigmas_mm = random.uniform(2, 10, (len(BLOCKS), 21))
    errors_mm = sigmas_mm * chi.rvs(3, size=sigmas_mm.shape, random_state=random)
    errors_mm[np.equal(BLOCKS, wild_block)] *= 100
    return list(map(trial, BLOCKS, errors_mm, sigmas_mm))


def test_held_out_radii_have_not_seen_their_own_errors_or_another_contenders():
    wild, usual = Cell("m", "wild", "clean"), Cell("m", "usual", "clean")
    trials = {
        usual: gaussian_trials(0),
        wild: gaussian_trials(1, 2),
        Cell("n", "usual", "clean"): gaussian_trials(2, 0),
    }
    radii = held_out_radii(trials)
    _, own_mm, in_blocks_mm, across_mm = radii[wild]
    np.testing.assert_allclose(across_mm / own_mm, chi.ppf(0.9, 3), rtol=0.03)
    np.testing.assert_allclose((in_blocks_mm / own_mm)[BLOCKS == 2], chi.ppf(0.9, 3), rtol=0.03)
    assert (in_blocks_mm / own_mm)[BLOCKS != 2].min() > 50
    assert (radii[usual].across_mm / radii[usual].shipped_mm).min() > 50


def test_figures_of_a_small_case_worked_by_hand():
    trials = {
        Cell("m", "s", "clean"): [trial(0, 10, 12, 1), trial(0, 10, 12, 3), trial(0, 20, 15, 1)],
        Cell("m", "s", "erase-1"): [trial(0, 20, 15, 2), trial(1, 40, 50, 4), trial(1)],
        Cell("MediaPipe", "s", "erase-1"): [trial(0, 50), trial(1), trial(1, 90)],
    }
    radii = held_out_radii(trials)
    clean, erased, _ = figures.by_condition(trials, radii)
    assert (erased["found"], erased["E_J_mm"], erased["ratio"], erased["auroc"]) == pytest.approx((2, 30, 0.4, 5 / 6))
    assert (clean["coverage_shipped"], clean["coverage"], clean["coverage_across"]) == (pytest.approx(2 / 3), 0, None)
    assert figures.by_set(trials, radii)[0]["mixed"]["error_drop"] == pytest.approx(1 - 15 / 20)


def test_the_benchmark_writes_figures_and_one_self_contained_page(data, freihand, tmp_path):
    sets = [data / "eval/realworld", freihand]
    runpy.run_path(ROOT / "benchmarks/occlusion.py")["main"](
        sets, out=tmp_path, occlusions=("erase-3", "ring-3"), most=5
    )
    rows = {
        (r["contender"], r["photos"], r["condition"]): r
        for r in json.loads((tmp_path / "results.json").read_text())["conditions"]
    }
    clean, erased = (rows["default", "realworld", condition] for condition in ("clean", "erase-3"))
    assert len(rows) == 12 and clean["E_J_mm"] < erased["E_J_mm"] and 0.5 < clean["ratio"] < 1.1
    assert 0 < rows["default", "FreiHAND", "clean"]["E_V_mm"] < 30
    sources = re.findall(r"(?:src|href)='([^:']*)", (tmp_path / "report.html").read_text())
    assert len(sources) > 10 and set(sources) == {"data"}


def test_names_stay_text_in_the_report(freihand, tmp_path):
    name = "<img src=x onerror=alert(1)> $a_$"
    shutil.copytree(find_checkpoint("default"), checkpoint := tmp_path / name)
    (folder := tmp_path / "sets" / name).mkdir(parents=True)
    sample = read_samples(freihand)[0]
    Image.fromarray(sample.load()).save(folder / f"{name}.png")
    np.savez(folder / "truth.npz", names=[f"{name}.png"], joints_m=[sample.joints_m], side="right")
    benchmark = runpy.run_path(ROOT / "benchmarks/occlusion.py")["main"]
    benchmark([folder], tmp_path, (str(checkpoint),), ("blur-1",), mediapipe=False, hinted=True)
    page = (tmp_path / "report.html").read_text()
    assert "<img src=x" not in page and f"<figcaption>{html.escape(name)}" in page
