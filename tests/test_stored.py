"""What earlier releases wrote goes on loading. `stored/` has a folder for each release, which is never rewritten."""

import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from conftest import ROOT, run
from safetensors.torch import load_file

from handkb import HandEstimator
from handkb.core.run import FORMAT as RUN_FORMAT
from handkb.estimate.finish import finish
from handkb.export.results import FORMAT as RESULT_FORMAT
from handkb.export.results import hand_record
from handkb.hand import conventions
from handkb.hand.camera import Camera
from handkb.imaging.crop import Crop
from handkb.imaging.photo import read_photo
from handkb.runtime.graphs import OnnxRuntime
from handkb.runtime.manifest import FORMAT as CHECKPOINT_FORMAT
from handkb.runtime.manifest import read_manifest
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


@pytest.fixture
def earlier_map(monkeypatch):
    """The map to MediaPipe's joints that those releases had. It also places the crops of hands with 3D labels."""
    monkeypatch.setattr(conventions, "MEDIAPIPE_ASSET", STORED / "earlier_mediapipe_map.npz")
    conventions.joint_map.cache_clear()
    yield
    conventions.joint_map.cache_clear()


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
    earlier = {(row["joint"], row["measure"]): row["earlier_deg"] for row in new if row["earlier_deg"]}
    assert earlier == {(row["joint"], row["measure"]): row["value_deg"] for row in old if row["value_deg"]} != {}


BOUNDS = {"verdict", "reason", "epistemic", "aleatoric", "epistemic_mm", "aleatoric_mm"}
BOUNDS |= {"joint_radius_mm", "depth_radius_mm", "keypoint_radius_px"}


@pytest.mark.parametrize("runtime", ["torch", "auto"])
def test_a_checkpoint_gives_the_pose_shape_and_place_that_it_gave(stored, runtime, earlier_map):
    """The stored result is of a given crop, with no keypoints to be moved onto. The bounds are now the posterior's."""
    estimator = HandEstimator(stored / "checkpoint", "cpu", runtime=runtime, refine=False)
    assert isinstance(estimator.runtime, OnnxRuntime) == (runtime == "auto")
    photo = read_photo(*stored.rglob("victory.jpg"))
    seen = estimator.detector.look(photo.pixels, Crop((100, 100), 190))
    given = replace(seen, presence=1.0, hidden=np.zeros(21), occluded=0.0)
    ((posterior,),) = estimator.posteriors([(photo, [given], None)])
    hand = finish(posterior, estimator.calibration)
    (old,), new = json.loads((stored / "result.json").read_text())["hands"], hand_record(hand)
    assert old.keys() <= new.keys() and not hand.calibrated and hand.verdict != "reliable"
    assert (hand.joint_radius_mm > 1).all() and (hand.joint_radius_mm < 200).all()
    assert new["camera"] == pytest.approx(old.pop("camera"), abs=0.5)
    for name, angle in old.pop("angles_deg").items():
        assert new["angles_deg"][name]["value"] == pytest.approx(angle["value"], abs=0.1)
    assert_same(new, {name: value for name, value in old.items() if name not in BOUNDS})


def test_an_earlier_calibration_lapses_with_a_message_and_its_file_is_left_alone(tmp_path, capsys):
    checkpoint = shutil.copytree(STORED / "format-1-8f6ad1d/checkpoint", tmp_path / "mine")
    photo, before = STORED / "format-1-8f6ad1d/victory.jpg", (checkpoint / "manifest.json").read_bytes()
    assert run("predict", photo, "--checkpoint", checkpoint, "--out", tmp_path) == 0
    out, err = capsys.readouterr()
    assert err.count("run handkb calibrate on it again") == 1 and "90 %" not in out
    (hand,) = json.loads((tmp_path / "victory.json").read_text())["hands"]
    assert "has not been calibrated" in hand["reason"] and (checkpoint / "manifest.json").read_bytes() == before


@pytest.mark.parametrize("name", ["default", "resnet50"])
def test_an_earlier_copy_of_a_shipped_checkpoint_gets_all_that_is_now_fitted_to_it(tmp_path, caplog, name):
    """Unless its owner had calibrated it on photos of their own. The manifest is cut down from the last release's."""
    shipped = read_manifest(name)
    manifest = json.loads((shipped.folder / "manifest.json").read_text())
    del manifest["fitted"]

    def copy(fitted_on):
        calibration = {"joint": 0.6143, "angle": 0.792, "reliable_mm": 13.51, "fitted_on": fitted_on}
        (tmp_path / "manifest.json").write_text(json.dumps(manifest | {"calibration": calibration}))
        return read_manifest(tmp_path)

    same = copy("freihand_validation (212 photos), realworld (150 photos), clean and occluded")
    assert (same.detector, same.errors, same.calibration) == (shipped.detector, shipped.errors, shipped.calibration)
    assert same.calibration.factors and not caplog.text
    assert not copy("clinic (80 photos)").calibration.factors and "handkb calibrate" in caplog.text


def assert_same(new, old):
    """In every field that `old` has, but for the ends of intervals."""
    for name, values in old.items():
        if name in ("low", "high"):
            continue
        if isinstance(values, dict):
            assert_same(new[name], values)
        elif isinstance(values, str | bool):
            assert new[name] == values
        else:
            np.testing.assert_allclose(new[name], values, rtol=2e-3, atol=1e-3, err_msg=name)


def test_a_run_resumes_towards_the_weights_that_it_would_have_reached(stored, own_cache, earlier_map):
    flags = RUN + LATER_FLAGS.get(stored.name, "")
    stopped = load_file(stored / "run/state.safetensors")
    assert run("train", "--labels", stored / "photos.jsonl", "--out", stored / "run", *flags.split()) == 0
    ours, theirs = (load_file(stored / name / "weights.safetensors") for name in ("run/checkpoint", "checkpoint"))
    miss, move = (
        torch.cat([(each[prefix + name] - values).flatten() for name, values in theirs.items()]).norm()
        for each, prefix in ((ours, ""), (stopped, "model."))
    )
    assert miss < 0.6 * move
    assert len(HandEstimator(stored / "run", runtime="torch").training["rounds"]) == 2
