import json
import shutil

import pytest
from conftest import ROOT

from handkb import CheckpointError, HandEstimator
from handkb.core.tensor_file import save_tensors
from handkb.hand.rig import OpenRig
from handkb.networks.checkpoint import load_network, save_network
from handkb.networks.errors import ErrorHead
from handkb.runtime.calibration import Calibration, Factors
from handkb.runtime.manifest import find_checkpoint, read_manifest, save_fitted, shipped


@pytest.fixture
def folder(tmp_path):
    folder = shutil.copytree(find_checkpoint("default"), tmp_path / "copy")
    save_tensors(folder / "errors.safetensors", ErrorHead(OpenRig()).state_dict())
    save_fitted(folder, Calibration("mine", {"photo": Factors(reliable_mm=100.0)}))
    return folder


def edit(folder, **changes):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_shipped_checkpoints_are_small_calibrated_and_trained_with_knowledge():
    assert sum(file.stat().st_size for file in (ROOT / "checkpoints").rglob("*")) < 50e6
    for name, path in shipped().items():
        checkpoint = read_manifest(name)
        parts = [part.checked() for part in (checkpoint.weights, checkpoint.detector, checkpoint.errors) if part]
        assert len(parts) == {"default": 3, "permissive": 3, "resnet50": 2}[name]
        assert set(path.iterdir()) == {path / "manifest.json", path / "README.md", *parts}
        # A run that goes on from another does not repeat Stage 1.
        method = "likelihood-only" if "start" in checkpoint.training else "full"
        assert (checkpoint.training["recipe"]["method"], checkpoint.architecture.members) == (method, 5)
        assert checkpoint.calibration.factors.keys() == {"photo", "views", "keypoints"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2}, "format 2, but this handkb reads format 1"),
        ({"architecture": {"hidden": 64}}, "weights.safetensors: made for another model"),
        ({"architecture": {"encoder": "vit"}}, "encoder is 'vit'"),
        ({"hand": {"name": "open", "fingerprint": "0", "file": None}}, "another hand model"),
        ({"hand": {"name": "mano", "fingerprint": "0", "file": "gone.pkl"}}, "gone.pkl does not exist"),
        ({"weights_sha256": "0"}, "not the weights that manifest.json describes"),
        ({"fitted": {"weights_sha256": "", "files": {}, "calibration": {"wrist": -1}}}, "> 0.*calibration.wrist"),
    ],
)
def test_a_mismatch_is_refused(folder, change, message):
    edit(folder, **change)
    with pytest.raises(CheckpointError, match=message):
        load_network(read_manifest(folder))


@pytest.mark.parametrize("runtime", ["auto", "torch"])
@pytest.mark.parametrize("name", ["manifest.json", "weights.safetensors", "detector.safetensors", "errors.safetensors"])
def test_a_truncated_or_missing_file_is_named(folder, name, runtime):
    (folder / name).write_bytes((folder / name).read_bytes()[:200])
    with pytest.raises(CheckpointError, match=name):
        HandEstimator(folder, runtime=runtime)
    (folder / name).unlink()
    with pytest.raises(CheckpointError, match=name):
        HandEstimator(folder, runtime=runtime)


def test_fitted_parts_hold_only_for_the_weights_that_they_name(folder, examples):
    fitted, manifest = json.loads((folder / "manifest.json").read_text())["fitted"], read_manifest(folder)
    assert manifest.errors and HandEstimator(folder).predict(examples["spread"])[0].verdict == "reliable"
    network = load_network(manifest)
    network.label_offsets += 1e-3
    save_network(folder, network, manifest.training)
    edit(folder, fitted=fitted)
    (hand,) = HandEstimator(folder, runtime="torch").predict(examples["spread"])
    assert read_manifest(folder).errors is None and not hand.calibrated and hand.verdict == "uncertain"


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(CheckpointError, match="best: no such checkpoint; expected default"):
        read_manifest("best")
