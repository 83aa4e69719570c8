import json
import shutil

import pytest
from conftest import ROOT

from handkb import CheckpointError
from handkb.networks.checkpoint import load_checkpoint
from handkb.runtime.manifest import find_checkpoint, shipped


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(find_checkpoint("default"), tmp_path / "copy")


def test_shipped_checkpoints_are_small_calibrated_and_trained_with_knowledge():
    assert sum(file.stat().st_size for file in (ROOT / "checkpoints").rglob("*")) < 40e6
    for name, path in shipped().items():
        checkpoint = load_checkpoint(name)
        assert {file.name for file in path.iterdir()} == {"manifest.json", "weights.safetensors", "README.md"}
        # A run that goes on from another does not repeat Stage 1.
        method = "likelihood-only" if "start" in checkpoint.training else "full"
        assert (checkpoint.training["recipe"]["method"], checkpoint.network.architecture.members) == (method, 5)
        assert checkpoint.calibration.fitted_on


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2}, "format 2, but this handkb reads format 1"),
        ({"architecture": {"hidden": 64}}, "weights.safetensors: made for another model"),
        ({"architecture": {"encoder": "vit"}}, "encoder is 'vit'"),
        ({"hand": {"name": "open", "fingerprint": "0", "file": None}}, "another hand model"),
        ({"hand": {"name": "mano", "fingerprint": "0", "file": "gone.pkl"}}, "gone.pkl does not exist"),
        ({"weights_sha256": "0"}, "not the weights that manifest.json describes"),
        ({"calibration": {"joint": -1}}, "must be positive"),
    ],
)
def test_a_mismatch_is_refused(folder, change, message):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(CheckpointError, match=message):
        load_checkpoint(folder)


@pytest.mark.parametrize("name", ["manifest.json", "weights.safetensors"])
def test_a_truncated_file_is_named(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:200])
    with pytest.raises(CheckpointError, match=name):
        load_checkpoint(folder)


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(CheckpointError, match="best: no such checkpoint; expected default"):
        load_checkpoint("best")
