"""The device check on the CPU, and the networks on a device that holds no values."""

import socket
from contextlib import nullcontext

import device
import pytest
import torch
from devices.checks import EVERY_TERM
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from handkb.core.likelihood import Multipliers
from handkb.core.loop import Loop
from handkb.core.method import negative_log_posterior
from handkb.core.priors import IsotropicPrior
from handkb.core.task import Batch
from handkb.hand.rig import OpenRig
from handkb.networks.checkpoint import load_network
from handkb.networks.detector import Detector
from handkb.networks.errors import ErrorHead
from handkb.networks.runtime import PosteriorNetwork, TorchRuntime, encoder_of
from handkb.runtime.graphs import LANDMARK_FEATURES, LANDMARK_MAPS
from handkb.runtime.manifest import read_manifest
from handkb.train.data.labels import Source
from handkb.train.task import HandTask


@pytest.fixture
def offline(tmp_path, monkeypatch):
    """An empty cache, and neither a socket nor pip to fill it."""

    def refuse(*arguments, **_):
        raise AssertionError(f"the network was asked for: {arguments}")

    monkeypatch.setenv("HANDKB_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr("handkb.runtime.downloads._run_pip", refuse)
    return tmp_path / "cache"


def rows(capsys):
    lines = capsys.readouterr().out.splitlines()
    return lines, [line.strip("| ").split(" | ") for line in lines if line.startswith(("| Train", "| Predict"))]


def test_every_check_passes_on_the_cpu_with_no_network(offline, capsys):
    device.main("cpu", small=True)
    lines, table = rows(capsys)
    assert "Weights: seeded random ones." in lines and not offline.exists()
    assert len(table) == 8 and all(row[-1] == "ok" and float(row[4]) > 0 for row in table)


def test_a_device_whose_second_stage_learns_nothing_fails(offline, capsys, monkeypatch):
    def step(loop, objective, batch, rate, step=Loop.step):
        broken = loop.machine.mixed_precision == "bf16" and loop.position.phase
        return step(loop, objective, batch, 0.0 if broken else rate)

    monkeypatch.setattr(Loop, "step", step)
    with pytest.raises(SystemExit, match="differ from the CPU's: Train: decoy-mnist"):
        device.main("cpu", small=True, only="decoy", precisions=("no", "bf16"), timed_batch=4)
    assert [(row[1], *row[-2:]) for row in rows(capsys)[1]] == [("no", "4", "ok"), ("bf16", "4", "FAILED")]


def test_a_device_that_mixes_up_the_crops_fails(offline, monkeypatch):
    def encode(runtime, crops, encode=TorchRuntime.encode):
        return encode(runtime, crops if torch.backends.mkldnn.enabled else crops[::-1])

    monkeypatch.setattr(TorchRuntime, "encode", encode)
    with pytest.raises(SystemExit, match="differ from the CPU's: Predict: frozen"):
        device.main("cpu", small=True, only="Predict: frozen")


class OneDevice(TorchDispatchMode):
    """The meta device lets a host's tensor into some operations, such as products, where CUDA does not."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        devices = {x.device for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor) and x.ndim}
        assert len(devices) < 2 or function.overloadpacket.__name__ in ("index", "copy_"), function
        return function(*args, **kwargs or {})


def on_meta(*shape, dtype=torch.float32):
    return torch.zeros(2, *shape, dtype=dtype, device="meta")


@pytest.mark.parametrize("name", ["default", "resnet50"])
def test_a_checkpoint_predicts_and_trains_with_no_tensor_left_on_the_host(name, monkeypatch):
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # It refuses the meta device.
    network = load_network(manifest := read_manifest(name))
    task = HandTask(manifest.architecture, network.hand, EVERY_TERM, sources=[Source("mano")])
    assert len(task._spheres)  # They are fitted on the host, from values.
    encoder, whole = (
        encoder_of(network, manifest).to("meta"),
        PosteriorNetwork(network, ErrorHead(OpenRig())).to("meta"),
    )
    labels = {"keypoints": on_meta(21, 2), "joints": on_meta(21, 3), "left": on_meta(dtype=torch.bool)}
    with OneDevice():
        encoded = encoder(on_meta(224, 224, 3, dtype=torch.uint8))
        assert all(output.is_meta for output in whole(encoded, on_meta(21, 4), on_meta(4)))
        objective = negative_log_posterior(task, network.train().requires_grad_(), IsotropicPrior(1), Multipliers(1, 1))
        batch = Batch({network.input: encoded}, labels | {"source": on_meta(dtype=torch.long)})
        sum(objective(batch).values()).backward()
    assert all(weight.grad.is_meta for weight in network.parameters())


def test_the_detectors_layers_leave_no_tensor_on_the_host():
    detector, layers = Detector().to("meta"), [on_meta(*shape) for shape in (*LANDMARK_MAPS, [LANDMARK_FEATURES])]
    with OneDevice():
        assert detector(on_meta(3, 224, 224), on_meta(63), on_meta(1), on_meta(1), *layers).is_meta
        assert detector.framer(on_meta(3, 96, 96))[0].is_meta
