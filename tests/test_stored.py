"""What earlier releases wrote goes on loading. `stored/` has a folder for each release, which is never rewritten."""

import csv
import json
import shutil

import numpy as np
import pytest
import torch
from conftest import ROOT, run
from handkb.estimate.assembly import HandCrop
from safetensors.torch import load_file

from handkb import HandEstimator
from handkb.core.run import FORMAT as RUN_FORMAT
from handkb.export.results import FORMAT as RESULT_FORMAT
from handkb.export.results import hand_record
from handkb.hand.camera import Camera
from handkb.imaging.crop import Crop
from handkb.imaging.photo import read_photo
from handkb.runtime.manifest import FORMAT as CHECKPOINT_FORMAT
from handkb.train.data.labels import FORMAT as LABEL_FORMAT
from handkb.train.data.labels import read_labels, write_labels

STORED = ROOT / "tests/stored"
RUN = (
    "--draws 16 --architecture.members 2 --architecture.channels 3 --architecture.hidden 8 --recipe.epochs 200 "
    "--recipe.later-epochs 20 --recipe.max-rounds 2 --recipe.learning-rate 0.01 --recipe.stage1.epochs 5 "
    "--recipe.schedule.epsilon 1e-12"
)
"""`run` stopped in its second round. `checkpoint` is what that release went on to make of it."""
ROBUST = " --preset robust --architecture.landmark-channels 1"
LATER_FLAGS = {"format-1-7599bf9": ROBUST, "format-1-8f6ad1d": f"{ROBUST} --loss.joint-weight 1"}


@pytest.fixture(params=sorted(path.name for path in STORED.glob("format-*")))
def stored(request, tmp_path):
    return shutil.copytree(STORED / request.param, tmp_path / request.param)


def test_every_format_has_its_fixtures():
    for version in range(1, 1 + max(RUN_FORMAT, LABEL_FORMAT, CHECKPOINT_FORMAT, RESULT_FORMAT)):
        assert (STORED / f"format-{version}").is_dir()


def test_labels_load_whole(stored):
    write_labels(stored / "again.jsonl", labels := read_labels(stored / "photos.jsonl"))
    assert labels.album == stored / "photos" and len(labels.photos) == 2
    assert (stored / "again.jsonl").read_text() == (stored / "photos.jsonl").read_text()


def test_a_result_rebuilds_its_hand(stored, estimator):
    (hand,) = json.loads((stored / "result.json").read_text())["hands"]
    joints_m = estimator.rebuild(hand["pose"], hand["shape"], hand["T_camera_wrist"], hand["side"]).joints_m
    np.testing.assert_allclose(joints_m, hand["joints_m"], atol=1e-6)
    np.testing.assert_allclose(Camera(**hand["camera"]).project(joints_m), hand["keypoints_px"], atol=1e-2)


@pytest.mark.parametrize("name", ["victory.json", "victory.views.json", "clip.jsonl"])
def test_the_results_of_photos_views_and_clips_rebuild_their_hands(estimator, name):
    for line in (STORED / "format-1-8f6ad1d/results" / name).read_text().splitlines():
        (hand,) = json.loads(line)["hands"]
        mesh = estimator.rebuild(*(hand[key] for key in ("pose", "shape", "T_camera_wrist", "side", "scale")))
        np.testing.assert_allclose(mesh.joints_m, hand["joints_m"], atol=1e-6)


@pytest.mark.parametrize("suffix", ["html", "csv"])
def test_a_report_is_compared_with_whole(tmp_path, suffix):
    stored = STORED / "format-1-8f6ad1d"
    report, photos = stored / f"results/victory.rom.{suffix}", (stored / "victory.jpg", stored / "spread.jpg")
    assert run("measure", *photos, "--against", report, "--out", tmp_path) == 0
    old, new = (list(csv.DictReader((folder / "victory.rom.csv").open())) for folder in (report.parent, tmp_path))
    assert [row["earlier_deg"] for row in new] == [row["value_deg"] for row in old]


def test_a_checkpoint_gives_the_result_that_it_gave(stored):
    """The crop is given, since the detector is no part of a checkpoint."""
    estimator, photo = HandEstimator(stored / "checkpoint", runtime="torch"), read_photo(*stored.rglob("victory.jpg"))
    targets = [HandCrop(Crop((100, 100), 190), "right", 1.0)]
    (hand,) = estimator.reconstruct(photo, targets, estimator.encode(photo, targets))
    (old,), new = json.loads((stored / "result.json").read_text())["hands"], hand_record(hand)
    assert new["side"] == old.pop("side") and new["camera"] == pytest.approx(old.pop("camera"), abs=0.5)
    for name, angle in old.pop("angles_deg").items():
        assert new["angles_deg"][name] == pytest.approx(angle, abs=0.1)
    assert_same(new, old)


def assert_same(new, old):
    """In every field that `old` has."""
    for name, values in old.items():
        if isinstance(values, dict):
            assert_same(new[name], values)
        elif isinstance(values, str | bool):
            assert new[name] == values
        else:  # Parts of the error bars are written to two places.
            places = 1e-2 if name in ("joint_mm", "depth_mm", "angle_deg") else 1e-3
            np.testing.assert_allclose(new[name], values, rtol=2e-3, atol=places, err_msg=name)


def test_a_run_resumes_to_the_weights_that_it_would_have_reached(stored, own_cache):
    flags = RUN + LATER_FLAGS.get(stored.name, "")
    assert run("train", "--labels", stored / "photos.jsonl", "--out", stored / "run", *flags.split()) == 0
    ours, theirs = (load_file(stored / name / "weights.safetensors") for name in ("run/checkpoint", "checkpoint"))
    torch.testing.assert_close(ours, theirs, atol=2e-3, rtol=0)
    assert len(HandEstimator(stored / "run", runtime="torch").training["rounds"]) == 2
