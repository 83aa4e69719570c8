"""The tools, run as their users run them, on synthetic hands."""

import json
import runpy
import sys

import numpy as np
import pytest
from conftest import ROOT
from safetensors.torch import load_file

from handkb import HandEstimator
from handkb.cli.main import main
from handkb.experiments.hand_table import Scorer
from handkb.runtime.downloads import resnet50_file
from handkb.train.evaluation.truth import read_truth
from handkb.train.presets import PRESETS

BRIEF = "--recipe.epochs 0.2 --recipe.later-epochs 0.1 --recipe.max-rounds 2 --recipe.kc-examples 4 "
BRIEF += "--recipe.stage1.epochs 0.1 --recipe.stage1.laplace-batches 1 --recipe.batch-size 4 --architecture.hidden 32"


@pytest.fixture
def tool(monkeypatch):
    def run(command):
        name, *arguments = command.split()
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        with pytest.raises(SystemExit) as stopped:
            runpy.run_path(str(ROOT / (name if "/" in name else f"tools/{name}")), run_name="__main__")
        return stopped.value.code

    return run


def read(path):
    return json.loads(path.read_text())


def test_the_paper_preset_is_as_published():
    architecture, recipe = PRESETS["paper"].architecture, PRESETS["paper"].recipe
    assert (architecture.encoder, architecture.trunk, architecture.members) == ("resnet50", "separate", 5)
    assert (recipe.method, recipe.learning_rate, recipe.anneal, recipe.batch_size) == ("full", 1e-5, False, 64)
    assert tuple(vars(recipe.schedule).values()) == (1e-3, 1e-3, 2, 0.7, 0.3, 100, "published")


def test_the_papers_pipeline_with_mano_trains_whole_trunks_and_is_evaluated(tool, freihand, mano_file, tmp_path):
    options = f"--architecture.members 2 --workers 1 --validation-share 0.2 {BRIEF}"
    assert tool(f"train_freihand.py --data {freihand} --mano {mano_file} --out {tmp_path} {options}") == 0
    weights, imagenet = load_file(tmp_path / "checkpoint/weights.safetensors"), load_file(resnet50_file())
    for member in (0, 1):
        assert 0 < (weights[f"trunks.{member}.net.conv1.weight"] - imagenet["conv1.weight"]).abs().max() < 1e-3
    assert (tmp_path / "prior.safetensors").exists()
    assert tool(f"evaluate_freihand.py --data {freihand} --checkpoint {tmp_path} --out {tmp_path}") == 0
    joints, vertices = read(tmp_path / "pred.json")
    assert (np.shape(joints), np.shape(vertices)) == ((4, 21, 3), (4, 778, 3))
    assert "E_V_mm" not in read(tmp_path / "scores.json")["official"]  # The truth is the open hand's mesh.


@pytest.mark.parametrize("preset", ["shared-trunk", "resnet50 --draws 1 --architecture.channels 16"])
def test_smaller_presets_train_the_open_hand_and_say_so(tool, freihand, tmp_path, own_cache, capsys, preset):
    options = f"--preset {preset} --versions gs --workers 0 --validation-share 0.2 {BRIEF}"
    assert tool(f"train_freihand.py --data {freihand} --out {tmp_path}/run {options}") == 0
    assert "the open hand is trained" in capsys.readouterr().err
    scored = f"--split validation --out {tmp_path}"
    assert tool(f"evaluate_freihand.py --data {freihand} --checkpoint {tmp_path}/run {scored}") == 0
    scores = read(tmp_path / "scores.json")
    assert scores == read(tmp_path / "run/validation.json")
    assert set(scores["official"]) == {"E_J_mm", "E_V_mm", "AUC_J", "AUC_V", "F@5", "F@15"}
    assert len(HandEstimator(tmp_path / "run").predict(freihand / "evaluation/rgb/00000000.jpg", cropped=True)) == 1


def test_a_good_checkpoint_scores_well_and_its_submission_is_in_metres(tool, freihand, tmp_path):
    assert tool(f"evaluate_freihand.py --data {freihand} --checkpoint default --out {tmp_path}") == 0
    scores = read(tmp_path / "scores.json")
    assert scores["official"]["E_V_mm"] < 20
    assert scores["official"]["F@15"] > 0.8
    offsets_m = np.array(read(tmp_path / "pred.json")[0]) - read(freihand / "evaluation_xyz.json")
    assert 1000 * np.linalg.norm(offsets_m, axis=-1).mean() == pytest.approx(scores["unaligned"]["E_J_mm"], abs=0.01)
    assert np.median(np.abs(offsets_m[..., 2])) < 0.35  # The hands are 0.5 to 0.9 m away.


def test_an_incomplete_download_stops_before_training(tool, tmp_path, capsys):
    assert tool(f"make_synthetic_hands.py --out {tmp_path}/data --training 2 --evaluation 0") == 0
    (tmp_path / "data/training/rgb/00000005.jpg").unlink()
    assert tool(f"train_freihand.py --data {tmp_path}/data --out {tmp_path}/run") == 1
    assert "1 of 8 images are missing or empty: 00000005.jpg" in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_the_hand_table_has_a_row_for_each_method(tool, freihand, tmp_path, own_cache):
    assert main(["label", str(freihand / "training/rgb"), "--cropped", "--side", "right", "--out", str(tmp_path)]) == 0
    (truth := tmp_path / "truth").mkdir()
    (truth / "a.jpg").write_bytes((freihand / "evaluation/rgb/00000000.jpg").read_bytes())
    np.savez(truth / "truth.npz", names=["a"], joints_m=read(freihand / "evaluation_xyz.json")[:1], side="right")
    options = f"--shares 0.5 --seeds 0 1 --synthetic 2 --draws 1 --architecture.channels 8 {BRIEF}"
    assert tool(f"hand_table.py --labels {tmp_path}/rgb.jsonl --truth {truth} --out {tmp_path} {options}") == 0
    rows = read(tmp_path / "table.json")
    assert len({row["scores"]["E_J truth"] for row in rows}) == len(rows) == 8
    assert (tmp_path / "table.md").read_text().count("| 50 % |") == 4
    scorer = Scorer([read_truth(truth)], synthetic=2)
    scorer(HandEstimator(runtime="torch"))  # Its features must not be taken for those of the next checkpoint.
    assert scorer(HandEstimator(tmp_path / "full-0.5-1", runtime="torch")) == pytest.approx(rows[-1]["scores"])


def test_the_benchmark_times_both_loaders_on_its_generated_folder(tool, capsys):
    assert tool("benchmarks/training.py --samples 20 --batches 1 --no-memory") == 0
    assert capsys.readouterr().out.count("images a second") == 2


def test_the_growth_benchmark_has_a_row_for_each_input(tool, examples, estimator, capsys):
    assert tool(f"benchmarks/growth.py {examples['spread'].parent} --photos 1 --hands 1000") == 0
    _, _, *rows = (line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines())
    assert len(rows) == 3 and all(
        float(row[3]) == pytest.approx(float(row[2]) / float(row[1]), rel=0.2) for row in rows
    )
    assert all(30 < float(megabytes) < 3000 for row in rows for megabytes in row[4:6])
