"""The shipped ONNX graphs give what the torch modules give. If not, run `tools/export_graphs.py`."""

import numpy as np
import onnx
import pytest
import torch

from handkb.core.tensor_file import load_tensors, save_tensors
from handkb.hand.rig import OpenRig
from handkb.imaging.photo import read_photo
from handkb.networks.checkpoint import save_network
from handkb.networks.detector import Detector
from handkb.networks.errors import ErrorHead
from handkb.networks.export import EXPORTED
from handkb.networks.hand_network import HandNetwork
from handkb.networks.runtime import OUTPUTS, TorchRuntime
from handkb.runtime.architecture import FRAMER_SIZE, Architecture
from handkb.runtime.calibration import Calibration
from handkb.runtime.graphs import GRAPHS, ImageNetwork, OnnxRuntime, Session, as_planes, bound, graph_name
from handkb.runtime.manifest import read_manifest, save_fitted


@pytest.fixture(scope="module")
def hand(estimator, examples):
    """A photo's pixels, and its hand's crop."""
    photo = read_photo(examples["victory"])
    return photo.pixels, estimator.locate(photo)[0].crop


def shaken(module):
    """With no weight left at zero, where it would hide a layer."""
    weights = module.state_dict()
    for name, weight in weights.items():
        if weight.is_floating_point() and not name.endswith(("deviation", "running_var")):
            weight += (0.002 if "stages" in name else 0.03) * torch.randn_like(weight)
    return module


@pytest.mark.parametrize(
    ("stages", "neck", "members", "depth_sigma", "error_head"),
    [
        *((stages, neck, 2 + n, bool(n % 2), True) for n, (stages, neck) in enumerate(EXPORTED)),
        (0, "pooled", 1, True, False),
        (1, "spatial", 3, True, False),
    ],
)
def test_each_architecture(
    estimator, hand, open_hand, tmp_path, monkeypatch, stages, neck, members, depth_sigma, error_head
):
    torch.manual_seed(0)
    monkeypatch.setattr("handkb.runtime.graphs.cached", lambda _, build: build())  # They would fill the cache.
    sizes = {"members": members, "channels": 4 * members, "hidden": 9 + members}
    architecture = Architecture(neck=neck, tuned_stages=stages, depth_sigma=depth_sigma, **sizes)
    save_network(tmp_path, shaken(HandNetwork(architecture, open_hand)), {})
    if error_head:
        save_tensors(tmp_path / "errors.safetensors", shaken(ErrorHead(OpenRig())).state_dict())
    save_fitted(tmp_path, Calibration())
    manifest, random = read_manifest(tmp_path), np.random.default_rng(0)
    cues = random.random((1, 21, 4), np.float32), random.standard_normal((1, 4), np.float32)
    (ours,), (theirs,) = (
        runtime.regress(runtime.encode([hand[1].cut(hand[0])]), *cues)
        for runtime in (
            OnnxRuntime(manifest, estimator.detector.landmarks),
            TorchRuntime(manifest, torch.device("cpu")),
        )
    )
    assert tuple(ours) == OUTPUTS
    for name, values in theirs.items():
        np.testing.assert_allclose(ours[name], values, atol=2e-3 * np.abs(values).max() + 1e-7, err_msg=name)


@pytest.fixture(scope="module")
def detector(estimator):
    (module := Detector().eval().requires_grad_(False)).load_state_dict(
        load_tensors(estimator.manifest.detector.path)[0]
    )
    return module


@pytest.mark.parametrize("shape", [(96, 96), (128, 224)])
def test_the_palm_network(estimator, detector, hand, shape):
    planes = as_planes(hand[1].cut(hand[0])[: shape[0], : shape[1]])
    (ours,) = Session(bound("palms", estimator.manifest.detector))(planes)
    np.testing.assert_allclose(ours, detector.palms(torch.from_numpy(planes)[None])[0], atol=5e-3)


def test_the_framer(estimator, detector, hand):
    pixels = hand[1].cut(hand[0], FRAMER_SIZE)
    ours = ImageNetwork(bound("framer", estimator.manifest.detector))(pixels)
    for one, other in zip(ours, detector.framer(torch.from_numpy(as_planes(pixels))[None]), strict=True):
        np.testing.assert_allclose(one, other[0], atol=2e-3)


def test_the_detectors_heads(estimator, detector, hand):
    points, presence, right, _, *layers, odds = estimator.detector.landmarks(pixels := hand[1].cut(hand[0]))
    inputs = (torch.from_numpy(each)[None] for each in (as_planes(pixels), points, presence, right, *layers))
    np.testing.assert_allclose(odds, detector(*inputs)[0], atol=5e-3)


def test_every_graph_is_one_of_those_and_holds_no_weights():
    """What is left in one is the hand model's skeleton and some tables of indices."""
    names = {graph_name(Architecture(neck=neck, tuned_stages=stages)) for stages, neck in EXPORTED}
    assert {path.stem for path in GRAPHS.glob("*.onnx")} == {"palms", "framer", "heads", *names}
    for path in GRAPHS.glob("*.onnx"):
        constants = list(map(onnx.numpy_helper.to_array, onnx.load(path).graph.initializer))
        assert sum(len(np.unique(each)) for each in constants if each.dtype.kind == "f") < 2000, path.name
        assert path.stat().st_size < 200_000
