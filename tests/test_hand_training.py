import json
import shutil
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.stats import multivariate_t
from torch.utils._python_dispatch import TorchDispatchMode

from handkb import HandEstimator, InputError
from handkb.cli.main import main
from handkb.core.likelihood import Multipliers
from handkb.core.loop import Loop, precision_of
from handkb.core.method import negative_log_posterior
from handkb.core.priors import IsotropicPrior
from handkb.core.recipe import Machine, Recipe
from handkb.core.task import Batch
from handkb.hand.gestures import gesture
from handkb.networks.encoders import ResNet
from handkb.networks.hand_network import HandNetwork
from handkb.networks.mano import Mano
from handkb.runtime.architecture import Architecture
from handkb.train.data.labels import read_labels
from handkb.train.pose_prior import shipped_pose_prior
from handkb.train.task import HandTask, keypoint_nll

SMALL = Architecture(channels=8, hidden=16)


def batch_of(rows=4, cells=()):
    generator = torch.Generator().manual_seed(0)
    labels = {"keypoints": torch.randn(rows, 21, 2, generator=generator) / 3, "left": torch.zeros(rows, dtype=bool)}
    return Batch({"features": torch.randn(rows, *cells, 8, generator=generator)}, labels)


def test_the_2d_loss_is_a_gaussians_negative_log_density():
    mean, sigma, target = torch.randn(21, 2), torch.rand(21) + 0.1, torch.randn(21, 2)
    expected = -torch.distributions.Normal(mean, sigma[:, None]).log_prob(target).sum() - 21 * np.log(2 * np.pi)
    torch.testing.assert_close(keypoint_nll(mean, sigma, target, torch.ones(21)), expected)


def test_with_tails_the_loss_differs_from_students_t_by_a_constant():
    mean, sigma, target = torch.randn(5, 21, 2), torch.rand(5, 21) + 0.1, 3 * torch.randn(5, 21, 2)
    density = multivariate_t(np.zeros(2), np.eye(2), 4).logpdf(((target - mean) / sigma[..., None]).numpy())
    expected = (2 * sigma.log().numpy() - density).sum(-1)
    assert np.ptp(keypoint_nll(mean, sigma, target, torch.ones(21), 4.0).numpy() - expected) < 1e-3


def test_a_missing_keypoint_gives_its_joint_no_gradient(open_hand):
    task, batch = HandTask(SMALL, open_hand), batch_of()
    batch.labels["keypoints"][:, 8] = torch.nan
    model = task.build_model()
    prediction = task.predict(model, batch.inputs)
    (gradient,) = torch.autograd.grad(task.nll(model, prediction, batch.labels).sum(), prediction.estimate.pose)
    assert gradient.isfinite().all()
    assert gradient[:, :, 5].abs().max() == 0  # The index finger's last joint moves its tip alone.
    assert gradient[:, :, 8].abs().max() > 0


def test_a_mirrored_label_of_a_left_hand_has_the_same_loss(open_hand):
    task, batch = HandTask(SMALL, open_hand), batch_of()
    model = task.build_model()
    prediction = task.predict(model, batch.inputs)
    left = {"keypoints": batch.labels["keypoints"] * torch.tensor([-1, 1]), "left": ~batch.labels["left"]}
    torch.testing.assert_close(task.nll(model, prediction, left), task.nll(model, prediction, batch.labels))


def test_a_training_step_reads_no_value_back(tmp_path, open_hand):
    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            seen.add(function.overloadpacket.__name__)
            return function(*args, **kwargs or {})

    task, seen = HandTask(SMALL, open_hand), set()
    model = task.build_model()
    loop = Loop(model, range(8), Recipe(max_gradient_norm=1.0), Machine("cpu"), tmp_path, {})
    with Watch():
        loop.step(negative_log_posterior(task, model, IsotropicPrior(1e-3), Multipliers(1, 1)), batch_of(), 1e-3)
    assert "_fused_adam_" in seen
    assert not seen & {"_local_scalar_dense", "nonzero", "equal", "is_nonzero", "masked_select"}


@pytest.mark.parametrize("kind", ["landmark", "spatial", "mano", "trunk"])
def test_every_objective_runs_on_a_device_that_holds_no_values(open_hand, mano_file, monkeypatch, kind):
    """The meta device stands in for CUDA: a tensor left on the host, or a value read back, is an error."""
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # It refuses the meta device.
    changes = {"spatial": {"neck": "spatial"}, "trunk": {"trunk": "shared"}}.get(kind)
    architecture = replace(SMALL, encoder="resnet50", **changes) if changes else SMALL
    hand = Mano(mano_file) if kind == "mano" else type(open_hand)()
    model, batch = HandNetwork(architecture, hand).to("meta"), batch_of(cells=(14, 14) if changes else ())
    batch.inputs["crops"] = torch.zeros(4, 224, 224, 3, dtype=torch.uint8)
    batch = Batch(*({name: value.to("meta") for name, value in part.items()} for part in batch))
    objective = negative_log_posterior(HandTask(architecture, hand), model, IsotropicPrior(1), Multipliers(1, 1))
    sum(objective(batch).values()).backward()
    assert all(weight.grad is not None for weight in model.parameters())


def test_recomputing_a_trunk_changes_neither_gradients_nor_statistics_and_keeps_less():
    crops, results = torch.randint(256, (2, 64, 64, 3), dtype=torch.uint8), []
    for recompute in (False, True):
        torch.manual_seed(0)
        trunk, kept = ResNet(recompute), []
        with torch.autograd.graph.saved_tensors_hooks(lambda t, kept=kept: kept.append(t.nbytes) or t, lambda t: t):
            features = trunk(crops)
        features.square().mean().backward()
        statistics = [value for name, value in trunk.named_buffers() if "running" in name]
        results.append(([weight.grad for weight in trunk.parameters()] + statistics, sum(kept)))
    torch.testing.assert_close(results[1][0], results[0][0])
    assert results[1][1] < results[0][1] / 20


@pytest.fixture
def album(tmp_path, examples):
    (tmp_path / "photos").mkdir()
    for path in examples.values():
        shutil.copy(path, tmp_path / "photos")
    return tmp_path / "photos"


def test_label_then_train_learns_its_photos(tmp_path, album, own_cache, estimator):
    assert main(["label", str(album), "--out", str(tmp_path), "--side", "right"]) == 0
    command = f"train --labels {tmp_path}/photos.jsonl --out {tmp_path}/run --draws 16 --architecture.channels 3"
    command += " --architecture.hidden 64 --recipe.epochs 250 --recipe.learning-rate 0.01 --recipe.stage1.epochs 5"
    assert main(command.split()) == 0
    trained = HandEstimator(tmp_path / "run")
    flexions = {name: trained.predict(album / f"{name}.jpg")[0].pose[9:12, 0].sum() for name in ("spread", "victory")}
    assert flexions["victory"] > flexions["spread"] + 1.5  # The ring finger is curled.
    assert trained.training["rounds"][0]["kc"] < 0.1


def test_the_robust_preset_learns_from_depths_and_names_a_cut_cache(tmp_path, album, own_cache, capsys):
    assert main(["label", str(album), "--out", str(tmp_path), "--side", "right"]) == 0
    command = f"train --labels {tmp_path}/photos.jsonl --preset robust --draws 24 --architecture.channels 4"
    command += " --architecture.landmark-channels 1 --architecture.hidden 32 --recipe.epochs 120"
    command += " --recipe.learning-rate 0.01 --recipe.max-rounds 1 --out"
    assert main([*command.split(), str(tmp_path / "run")]) == 0
    (hand,) = HandEstimator(tmp_path / "run", runtime="torch").predict(album / "relaxed.jpg")
    (label,) = read_labels(tmp_path / "photos.jsonl").photos["relaxed.jpg"]
    assert np.corrcoef(hand.joints_m[:, 2], label.depths_px)[0, 1] > 0.5
    next(own_cache.rglob("features.f16")).write_bytes(b"")
    assert main([*command.split(), str(tmp_path / "again")]) == 1 and "cut short" in capsys.readouterr().err


def test_labelling_resumes_after_half_a_line_and_goes_past_a_bad_photo(tmp_path, album, capsys):
    command, path = ["label", str(album), "--out", str(tmp_path)], tmp_path / "photos.jsonl"
    assert main(command) == 0
    whole = path.read_text()
    assert "model-labelled" in json.loads(whole.splitlines()[0])["labeller"]
    path.write_text(whole[:-200])
    (album / "broken.jpg").write_text("?")
    assert main(command) == 1
    assert "broken.jpg: not an image" in capsys.readouterr().err
    assert path.read_text() == whole


def test_a_bad_label_is_named_by_file_and_line(tmp_path):
    header = {"format": 1, "photos": "."}
    record = {"photo": "a.jpg", "hands": [{"side": "left", "keypoints_px": [[1, 2]] * 20}]}
    (path := tmp_path / "labels.jsonl").write_text(f"{json.dumps(header)}\n{json.dumps(record)}\n")
    with pytest.raises(InputError, match="labels.jsonl, line 2.*21 points"):
        read_labels(path)


def test_the_prior_over_poses_allows_gestures_and_objects_to_a_lone_bent_fingertip():
    poses = torch.tensor(np.stack([gesture("relaxed"), gesture("flat")])).float()
    poses[1, 5::3, 0] = 1.4
    usual, odd = shipped_pose_prior().excess(poses)
    assert usual < 2 and odd > 6


def test_the_launchers_precision_holds_unless_the_command_names_one(monkeypatch):
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", "bf16")
    assert [precision_of(Machine(mixed_precision=named)) for named in (None, "no")] == ["bf16", "no"]
