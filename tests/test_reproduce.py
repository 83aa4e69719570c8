import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from small_sets import write_cifar, write_mnist

from handkb.cli.main import main
from handkb.core.loop import Loop
from handkb.experiments.decoy_mnist import DecoyMnist
from handkb.experiments.mnist import read_mnist
from handkb.experiments.plugin_training import train_plugin
from handkb.experiments.tables.paper import tables
from handkb.experiments.tables.running import run_name
from handkb.support.errors import InputError


@pytest.fixture
def few(data, tmp_path):
    images, labels = read_mnist(data, False)
    write_mnist(tmp_path / "few", images[:200], labels[:200])
    stored = np.load(data / "cifar_small.npz")
    write_cifar(tmp_path / "few", stored["test_images"][:10], stored["test_labels"][:10], "binary")
    return tmp_path / "few"


def reproduce(few, *arguments):
    return main(["reproduce", *arguments, "--data", str(few), "--out", str(few.parent / "out"), "--budget", "0.1"])


def test_a_table_is_written_three_ways_and_resumes_without_training_again(few, monkeypatch):
    out = few.parent / "out"
    assert reproduce(few, "11", "--seeds", "0", "1") == 0
    text, rows = (out / "table-11.md").read_text(), json.loads((out / "table-11.json").read_text())["rows"]
    runs = [json.loads((out / "runs" / run["run"] / "results.json").read_text()) for run in rows[0]["runs"]]
    second = [100 * run["rounds"][1]["scores"]["accuracy"] for run in runs]
    assert f"| 2 | {np.mean(second):.2f} ± {np.std(second, ddof=1):.2f} (97.93) |" in text
    assert runs[0]["rounds"][-1]["scores"]["nll"] == runs[0]["scores"]["nll"]
    assert "0.1 times the usual epochs" in text
    assert np.array(Image.open(out / "table-11.png")).std() > 10

    shutil.rmtree(out / "runs" / rows[0]["runs"][1]["run"])
    seeds, minimise = set(), Loop.minimise
    monkeypatch.setattr(Loop, "minimise", lambda loop, *a, **k: (seeds.add(loop.recipe.seed), minimise(loop, *a, **k)))
    assert reproduce(few, "table-11", "--seeds", "0", "1") == 0
    assert seeds == {1}
    assert (out / "table-11.md").read_text() == text


@pytest.mark.parametrize("name", ["10", "13", "posteriors", "pac-bayes"])
def test_tables_of_every_method_and_posterior_are_filled(few, name):
    assert reproduce(few, name, "--seeds", "0") == 0
    (path,) = (few.parent / "out").glob("*.json")
    rows = json.loads(path.read_text())["rows"]
    assert len({row["runs"][0]["scores"]["nll"] for row in rows}) == len(tables()[name].rows)
    if name == "pac-bayes":
        without, full = (row["runs"][0]["scores"] for row in rows)
        assert "pac_bayes/knowledge_bound" not in without
        assert full["pac_bayes/knowledge_bound"] > full["pac_bayes/risk"]
    if name == "10":
        assert "| - (86.29) |" in path.with_suffix(".md").read_text()


def test_tables_share_equal_runs_and_no_others():
    names = {name: [run_name(row.plugin) for row in table.rows] for name, table in tables().items()}
    assert all(len(set(runs)) == len(runs) for name, runs in names.items() if name != "11")
    assert names["9"] == names["10"]
    assert all(run_name(DecoyMnist()) in names[name] for name in ("decoy-default", "13", "share", "posteriors"))
    assert run_name(DecoyMnist().presets()["paper"]) in names["decoy"]
    assert len(set(names["11"])) == 2


def test_a_run_is_not_resumed_on_other_data(few, tmp_path):
    plugin = DecoyMnist(recipe=replace(DecoyMnist.recipe, max_rounds=1))
    train_plugin(plugin, tmp_path / "run", few)
    images, labels = read_mnist(few, True)
    write_mnist(tmp_path / "other", images.flip(0), labels.flip(0))
    with pytest.raises(InputError, match="holds a run with labels"):
        train_plugin(plugin, tmp_path / "run", tmp_path / "other")
