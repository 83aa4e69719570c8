"""Error bars, verdicts and their calibration, and the occlusion benchmark that checks them."""

import html
import json
import re
import runpy
import shutil
from dataclasses import replace

import numpy as np
import pytest
from conftest import ROOT
from occluded import figures
from occluded.trials import Cell, Doubts, Trial, held_out_radii
from PIL import Image
from scipy.stats import chi

from handkb import HandEstimator
from handkb.cli.main import main
from handkb.imaging.photo import read_photo
from handkb.runtime.manifest import find_checkpoint
from handkb.train.data.occlusion import Occlusion
from handkb.train.evaluation import conformal
from handkb.train.evaluation.samples import read_samples


def evidence(seed, count=400):
    """Gaussian errors whose variance along each axis is (2 epistemic)² + aleatoric² + (hardness, or half of it)²."""
    random = np.random.default_rng(seed)
    epistemic, aleatoric = random.uniform(0, 4, (count, 1)) * np.ones(21), random.uniform(0, 8, (count, 21))
    hardness = random.uniform(2, 10, (count, 1))
    floors = hardness * np.where(np.arange(21) < 2, 1, 0.5)
    errors = np.sqrt(4 * epistemic**2 + aleatoric**2 + floors**2) * chi.rvs(3, size=(count, 21), random_state=random)
    return conformal.Evidence(errors, epistemic, aleatoric, hardness, conformal.blocks_of(count), 0 * hardness)


def test_the_rule_that_made_the_errors_is_found():
    factor, disagreement, floors, _ = conformal.fit_rule([evidence(0, 2000)])
    assert (factor, disagreement, *floors) == pytest.approx((chi.ppf(0.9, 3), 2, 1, 0.5, 0.5), rel=0.1)


def test_held_out_radii_have_not_seen_their_own_errors():
    def trials(rows):
        return [
            Trial(b, np.zeros(21, bool), None, e, True, doubts=Doubts(e, d, a, d[0], h[0], 0, "reliable"))
            for e, d, a, h, b, _ in zip(*rows, strict=True)
        ]

    usual, wild = evidence(0, 50), evidence(1, 50)
    wild.errors_mm[wild.blocks == 2] *= 100
    radii = held_out_radii({Cell("m", "usual", "clean"): trials(usual), Cell("m", "wild", "clean"): trials(wild)})
    own = radii[Cell("m", "wild", "clean")]
    assert own.in_blocks_mm[wild.blocks == 2].mean() < 40 and own.across_mm.mean() < 40
    assert 0.8 < np.mean((own.errors_mm <= own.across_mm)[wild.blocks != 2]) < 0.97


def test_figures_of_a_small_case_worked_by_hand():
    def trial(error, disagreement=None):
        doubts = disagreement and Doubts(
            np.full(21, 15.0), np.full(21, error), np.ones(21), disagreement, 1, 0, "reliable"
        )
        return Trial(
            error // 10 % 5 if error else 0,
            np.zeros(21, bool),
            None,
            error and np.full(21, float(error)),
            doubts=doubts,
        )

    trials = {
        Cell("m", "s", "clean"): [trial(10, 1), trial(10, 3), trial(20, 1)],
        Cell("m", "s", "erase-1"): [trial(20, 2), trial(40, 4), trial(None)],
        Cell("MediaPipe", "s", "erase-1"): [trial(50), trial(None), trial(90)],
    }
    radii = held_out_radii(trials)
    clean, erased, _ = figures.by_condition(trials, radii)
    assert (erased["found"], erased["E_J_mm"], erased["ratio"], erased["auroc"]) == pytest.approx((2, 30, 0.4, 5 / 6))
    assert clean["coverage_shipped"] == pytest.approx(2 / 3)
    assert figures.by_set(trials, radii)[0]["mixed"]["error_drop"] == pytest.approx(1 - 15 / 20)


def test_the_parts_add_up_to_the_radius(estimator, examples):
    (hand,), fitted = estimator.predict(examples["spread"]), estimator.calibration
    rest = np.sqrt(hand.joint_radius_mm**2 - hand.epistemic.joint_mm**2 - hand.aleatoric.joint_mm**2)
    np.testing.assert_allclose(rest, fitted.joint * fitted.growth**hand.occlusion * fitted.floors[0], rtol=1e-4)


def test_a_covered_finger_lights_up_on_real_photos(estimator, data):
    growths, named = [], []
    for number, sample in enumerate(read_samples(data / "eval/realworld", most=20)):
        covered = sample.under(Occlusion("finger", 3, ("index", "middle", "ring", "little")[number % 4]))
        before, after = (estimator.predict(p, cropped=True, side="left")[0] for p in (sample.load(), covered.pixels))
        growths.append(np.roll((after.joint_radius_mm / before.joint_radius_mm)[4::4], -1 - number % 4))
        named.append(["hidden" in hand.reason for hand in (before, after)])
    own, *others = np.median(growths, 0)
    assert own > 1.4 and own > 1.15 * max(others)
    assert np.mean(named, 0)[0] < 0.2 and np.mean(named, 0)[1] > 0.6


def test_verdicts(estimator, examples):
    pixels = read_photo(examples["spread"]).pixels
    noise = np.random.default_rng(0).integers(256, size=(200, 200, 3), dtype=np.uint8)
    whole, cut, none = (estimator.predict(picture, cropped=True)[0] for picture in (pixels, pixels[160:], noise))
    assert (whole.verdict, none.verdict) == ("reliable", "unlike the training data")
    assert cut.verdict != "reliable" and cut.hidden[12] > 0.5 > cut.hidden[0]
    raw = HandEstimator()
    raw.calibration = replace(raw.calibration, fitted_on="")
    assert "not been calibrated" in raw.predict(pixels)[0].reason


def test_the_benchmark_writes_figures_and_one_self_contained_page(data, freihand, tmp_path):
    sets = [data / "eval/realworld", freihand]
    runpy.run_path(ROOT / "tools/benchmark_occlusion.py")["main"](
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
    benchmark = runpy.run_path(ROOT / "tools/benchmark_occlusion.py")["main"]
    benchmark([folder], tmp_path, (str(checkpoint),), ("blur-1",), mediapipe=False, hinted=True)
    page = (tmp_path / "report.html").read_text()
    assert "<img src=x" not in page and f"<figcaption>{html.escape(name)}" in page


def test_a_set_on_disk_is_the_set_made_on_the_fly(freihand, tmp_path):
    assert main(["occlude", str(freihand), "--out", str(tmp_path), "--occlusions", "erase-2", "truncate-1"]) == 0
    for name in ("erase-2", "truncate-1"):
        for sample, written in zip(read_samples(freihand), read_samples(tmp_path / name), strict=True):
            pixels, keypoints_px, _ = sample.under(Occlusion.parse(name))
            assert np.array_equal(written.load(), pixels) and np.array_equal(written.keypoints_px, keypoints_px)
            assert np.array_equal(written.vertices_m, sample.vertices_m)
