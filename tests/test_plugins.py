import copy
import json
import math
import subprocess
import sys
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
import torch
from manual_pages import blocks
from PIL import Image
from small_sets import write_cifar
from torch import nn

from handkb.cli.main import main
from handkb.core.banana import Banana
from handkb.core.likelihood import Multipliers
from handkb.core.members import Stacked
from handkb.core.method import negative_log_posterior
from handkb.core.posteriors import POSTERIORS
from handkb.core.posteriors.ensemble import Problem
from handkb.core.priors import IsotropicPrior
from handkb.core.task import Batch
from handkb.experiments.catalogue import find_task
from handkb.experiments.decoy_mnist import CORNERS, DecoyMnist
from handkb.experiments.gray_cifar10 import GrayCifar10
from handkb.experiments.mnist import read_mnist
from handkb.experiments.plugin_training import train_plugin
from handkb.experiments.rotated_mnist import RotatedMnist, turn
from handkb.experiments.tables.paper import lengthened
from handkb.support.errors import InputError


@pytest.fixture
def cifar(data, tmp_path):
    stored = np.load(data / "cifar_small.npz")
    write_cifar(tmp_path / "cifar", stored["train_images"], stored["train_labels"], "binary")
    return tmp_path / "cifar"


def with_and_without(plugin, folder, data):
    plugin = replace(plugin, recipe=replace(plugin.recipe, kc_examples=256))
    baseline = replace(plugin, recipe=replace(plugin.recipe, method="gaussian-prior"))
    return train_plugin(plugin, folder / "full", data).scores, train_plugin(baseline, folder / "plain", data).scores


def test_the_swatch_gives_the_label_away_in_training_only(data):
    splits = DecoyMnist().load(data)
    for table, train, agreement in ((splits.train, True, 1.0), (splits.test, False, 0.1)):
        where = CORNERS[table.inputs["corner"]]
        matches = table.inputs["x"].gather(1, where) == (255 - 25 * table.labels["y"])[:, None]
        assert matches.float().mean() == pytest.approx(agreement, abs=0.01)
        original = read_mnist(data, train).images.flatten(1)
        assert torch.equal(table.inputs["x"].scatter(1, where, 0), original.scatter(1, where, 0))


@pytest.mark.parametrize(
    ("preset", "explained"), [("default", lambda y: y.log_softmax(-1)), ("paper", lambda y: y.softmax(-1).amax(-1))]
)
def test_decoys_phi_is_the_input_gradients_norm_on_the_swatch(preset, explained):
    plugin, x = DecoyMnist(members=2).presets()[preset], torch.randn(4, 784, requires_grad=True)
    model, inputs = plugin.build_model(), {"x": x.detach(), "corner": torch.arange(4)}
    phi = plugin.violation(model, inputs, plugin.predict(model, inputs))
    for member in range(2):
        gradient = torch.autograd.grad(explained(model(x).outputs[member]).sum(), x)[0].view(4, 28, 28)
        swatches = [gradient[0, :4, :4], gradient[1, :4, 24:], gradient[2, 24:, :4], gradient[3, 24:, 24:]]
        torch.testing.assert_close(phi[member], torch.stack([swatch.norm() for swatch in swatches]))


def test_knowledge_defeats_the_decoy(data, tmp_path):
    full, plain = with_and_without(lengthened(DecoyMnist(members=2), 0.05), tmp_path, data)
    assert full["accuracy"] > 0.9 > 0.8 > plain["accuracy"]
    assert full["kc"] < 0.02 < 1 < plain["kc"]
    assert full["omniglot/auroc"] > 0.7


def test_turning_is_pillows():
    images = torch.rand(3, 28, 28)
    for image, degrees, ours in zip(
        images, (0, 90, -30), turn(images, torch.tensor([0, 90, -30]) * math.pi / 180), strict=True
    ):
        theirs = np.array(Image.fromarray(image.numpy()).rotate(degrees, Image.Resampling.BILINEAR))
        np.testing.assert_allclose(ours[6:-6, 6:-6], theirs[6:-6, 6:-6], atol=1e-4)


def test_knowledge_carries_upright_labels_to_turned_digits(data, tmp_path):
    full, plain = with_and_without(lengthened(RotatedMnist(members=2), 0.05), tmp_path, data)
    assert plain["upright/accuracy"] > 0.9 > 0.6 > plain["accuracy"]
    assert full["accuracy"] > plain["accuracy"] + 0.15


def test_gray_is_pillows_and_augmentation_only_moves_pixels(cifar):
    splits = GrayCifar10(shift_px=2).load(cifar)
    inputs, image = splits.test.batch([0], 0).inputs, splits.test.inputs["image"][0].numpy()
    gray = np.array(Image.fromarray(image).convert("L"))
    np.testing.assert_allclose(inputs["x"][0] * 64 + 120, np.stack([gray] * 3), atol=0.51)
    padded = np.pad(image, ((2, 2), (2, 2), (0, 0)))
    allowed = [padded[i : i + 32, j : j + 32][:, ::way] for i in range(5) for j in range(5) for way in (1, -1)]
    views = splits.train.batch([0] * 20, 1).inputs["x"].permute(0, 2, 3, 1) * 64 + 120
    found = {next(n for n, option in enumerate(allowed) if np.array_equal(view, option)) for view in views}
    assert len(found) > 10
    assert {n % 2 for n in found} == {0, 1}


def test_knowledge_makes_colour_matter_less(cifar, tmp_path):
    plugin = GrayCifar10(members=1)
    schedule = replace(plugin.recipe.schedule, epsilon=0.005)
    recipe = replace(plugin.recipe, batch_size=64, epochs=0.35, later_epochs=0.35, schedule=schedule)
    full, plain = with_and_without(replace(plugin, recipe=recipe), tmp_path, cifar)
    assert full["kc"] < plain["kc"] / 2
    assert full["accuracy"] > 0.25


def test_the_paper_preset_trains_resnet_18(data, tmp_path):
    stored = np.load(data / "cifar_small.npz")
    write_cifar(tmp_path, stored["test_images"][:5], stored["test_labels"][:5], "binary")
    short = ["--members", "1", "--recipe.max-rounds", "1", "--recipe.epochs", "1", "--recipe.stage1.epochs", "1"]
    assert (
        main(
            [
                "train",
                "gray-cifar10",
                "--preset",
                "paper",
                "--data",
                str(tmp_path),
                "--out",
                str(tmp_path / "run"),
                *short,
            ]
        )
        == 0
    )
    assert 0 < json.loads((tmp_path / "run/results.json").read_text())["scores"]["nll"] < math.inf
    assert (tmp_path / "run/state.safetensors").stat().st_size == pytest.approx(3 * 4 * 11.17e6, rel=0.01)


def test_stacked_members_are_independent_copies():
    def build():
        copies.append(nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4)))
        return copy.deepcopy(copies[-1])

    copies, x = [], torch.randn(2, 8, 3)
    stacked = Stacked(2, build)
    stacked(x).pow(3).sum().backward()
    for member, alone in enumerate(copies):
        alone(x[member]).pow(3).sum().backward()
        torch.testing.assert_close(stacked.module[0].weight.grad[member], alone[0].weight.grad)
        torch.testing.assert_close(stacked.eval()(x)[member], alone.eval()(x[member]))


def test_the_documented_task_runs_and_obeys_its_rules(tmp_path):
    (source,), (commands,) = (blocks("docs/method.md", kind) for kind in ("python", "sh"))
    (tmp_path / "dose.py").write_text(source)
    for command in commands.splitlines():
        done = subprocess.run(
            [sys.executable, "-P", "-m", *command.split()], cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
    full, plain = (
        json.loads((tmp_path / f"runs/{n}/results.json").read_text())["scores"] for n in ("dose-Dose", "no-rule")
    )
    assert full["kc"] <= 1e-3 < plain["kc"]
    assert full["rms_error"] < plain["rms_error"] / 2
    assert {"kc/range", "kc/rising"} < full.keys()
    assert len(source.splitlines()) <= 50


def test_a_default_that_python_would_ignore_is_refused():
    class Undecorated(DecoyMnist):
        members: int = 2

    with pytest.raises(InputError, match="Undecorated.members needs a type, and its class @dataclass"):
        Undecorated()


@pytest.mark.parametrize("posterior", POSTERIORS)
@pytest.mark.parametrize("plugin", [DecoyMnist(), RotatedMnist(), GrayCifar10()], ids=lambda p: type(p).__name__)
def test_a_step_stays_on_the_models_device(plugin, posterior, monkeypatch):
    """The meta device holds no values, so reading one back fails, as does mixing in a tensor from the CPU."""
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # It does not know that device.
    problem = Problem(plugin, plugin.build_model(), plugin.recipe, 100)
    parts = nn.ModuleList([problem.model, POSTERIORS[posterior](problem), Banana(problem)]).to("meta")
    x = torch.zeros((4, 3, 32, 32) if isinstance(plugin, GrayCifar10) else (4, 784), device="meta")
    numbers = torch.zeros(4, dtype=torch.long, device="meta")
    batch = Batch({"x": x, "twin": x, "corner": numbers}, {"y": numbers})
    objective = parts[1].objective(negative_log_posterior(plugin, problem.model, IsotropicPrior(1), Multipliers(1, 1)))
    sum((objective(batch) | parts[2].objective(batch)).values()).backward()
    assert all(weight.grad.is_meta for weight in parts.parameters())
    assert all(weight.is_meta for weight in parts[1].draw().values())


def test_a_package_adds_a_task_by_entry_point(tmp_path, monkeypatch):
    (tmp_path / "slight.py").write_text(
        "from handkb.experiments.rotated_mnist import *\nTASK = RotatedMnist(angle_deg=5)"
    )
    (tmp_path / "slight-1.dist-info").mkdir()
    (tmp_path / "slight-1.dist-info/METADATA").write_text("Name: slight\nVersion: 1\n")
    (tmp_path / "slight-1.dist-info/entry_points.txt").write_text("[handkb.tasks]\nslightly-turned = slight:TASK\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert find_task("slightly-turned") == RotatedMnist(angle_deg=5)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("train decoy", 2, "choose decoy-mnist, gray-cifar10, rotated-mnist"),
        ("train absent_module:Task", 2, "cannot import absent_module"),
        ("train json:dumps", 2, "json has no dumps that is a"),
        ("train handkb.experiments.plugin:Classifier", 2, "lacks build_model, load, violation"),
        ("train decoy-mnist --data nowhere", 1, "nowhere: no such folder"),
        ("train decoy-mnist --data .", 1, "holds no train-images"),
        ("reproduce 14", 2, "no table '14'"),
        ("reproduce 9 --budget 0", 2, "budget must be positive"),
    ],
)
def test_a_wrong_call_gets_one_line(arguments, status, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    assert main(arguments.split()) == status
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
