"""`handkb calibrate`, judged on photos that it did not see."""

import errno
import json
import shutil

import numpy as np
import pytest
from conftest import ROOT, run
from PIL import Image

from handkb import HandEstimator
from handkb.hand.alignment import align
from handkb.runtime.calibration import Calibration, Factors
from handkb.runtime.manifest import find_checkpoint, read_manifest, save_fitted
from handkb.train.evaluation.metrics import aligned_errors_mm
from handkb.train.evaluation.samples import spaced
from handkb.train.evaluation.truth import read_truth
from handkb.train.fitting import pipeline


@pytest.fixture
def mine(tmp_path):
    """`default`, with error bars that are far too small."""
    folder = shutil.copytree(find_checkpoint("default"), tmp_path / "mine")
    save_fitted(folder, Calibration("nothing", {"photo": Factors(0.1, 0.1, 0.1, 0.1, 0.1, reliable_mm=50.0)}))
    return folder


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def write_set(folder, photos, joints_m, **arrays):
    folder.mkdir()
    for number, photo in enumerate(photos):
        shutil.copy(photo, folder / f"{number}.jpg")
    np.savez(folder / "truth.npz", names=[*map(str, range(len(photos)))], joints_m=joints_m, side="right", **arrays)
    return folder


@pytest.fixture(scope="module")
def seen(freihand, estimator):
    """Twelve photos, and the joints that `default` sees in them."""
    photos = sorted((freihand / "training/rgb").iterdir())[:12]
    return photos, np.array([estimator.predict(p, cropped=True, side="right")[0].joints_m for p in photos])


def noisy(joints_m, sigma_m):
    return joints_m + np.random.default_rng(0).normal(0, sigma_m, joints_m.shape)


def test_nine_joints_in_ten_are_covered_on_other_photos(data, mine, tmp_path, capsys):
    truth = read_truth(data / "eval/freihand_test:mano")
    known, other = (truth.where(truth.instants % 2 == half) for half in (0, 1))
    folder = write_set(tmp_path / "set", spaced(known.photos, 70), spaced(list(known.joints_m), 70), convention="mano")
    assert run("calibrate", folder, "--checkpoint", mine) == 0
    assert "coverage from photo in held-out blocks of set" in capsys.readouterr().err
    estimator, step = HandEstimator(mine), len(other.photos) // 80
    hands = [estimator.predict(photo, cropped=True, side="right")[0] for photo in other.photos[::step]]
    errors_mm = aligned_errors_mm(np.array([hand.joints_as("mano") for hand in hands]), other.joints_m[::step])
    assert 0.85 < np.mean(errors_mm <= [hand.joint_radius_mm for hand in hands]) < 0.96


def test_the_photos_that_shape_the_floor_do_not_set_the_factor(seen, mine, tmp_path):
    """So errors that are doubled in the other fifths double the factor, and leave the floor as it was."""
    photos, joints_m = seen[0] * 5, np.tile(seen[1], (5, 1, 1))
    truth_m, factors = noisy(joints_m, 0.003), []
    doubled_m = np.where(np.arange(60)[:, None, None] // 12 % 2, truth_m, 2 * truth_m - align(joints_m, truth_m))
    for name, each in (("one", truth_m), ("other", doubled_m)):
        assert run("calibrate", write_set(tmp_path / name, photos, each), "--checkpoint", mine) == 0
        factors.append(read_manifest(mine).calibration.factors["photo"])
    assert factors[0].floor_mm == factors[1].floor_mm > 0
    assert factors[1].joint == pytest.approx(2 * factors[0].joint, rel=0.1)


def test_a_set_that_breaks_the_promise_leaves_no_hand_reliable(examples, estimator, mine, tmp_path, capsys):
    photos = [tmp_path / f"{degrees}.jpg" for degrees in range(45)]
    for degrees, path in enumerate(photos):
        Image.open(examples["spread"]).reduce(2).rotate(degrees).save(path)
    joints_m = np.array([hand.joints_m for (hand,) in estimator.predict_batch(photos, cropped=True, side="right")])
    good, bad = (write_set(tmp_path / f"{mm} mm", photos, noisy(joints_m, mm / 1000)) for mm in (2, 15))
    verdicts = []
    for sets in ([good], [good, bad], [good, "--no-promise", "photo"], [good, "--no-promise", "keypoints"]):
        assert run("calibrate", *sets, "--checkpoint", mine) == 0
        verdicts.append({hand.verdict for (hand,) in HandEstimator(mine).predict_batch(photos[::5])})
    assert "reliable" in (verdicts[0] & verdicts[3]) - verdicts[1] - verdicts[2]
    assert "never: too few kept the promise" in capsys.readouterr().err


def test_nine_instants_count_as_nine_however_many_views_they_have(seen, mine, tmp_path):
    """Split conformal's bound on nine is the largest error, where on 36 it would leave some outside."""
    photos, joints_m = seen[0][:9] * 4, np.tile(noisy(seen[1][:9], 0.004), (4, 1, 1))
    folder = write_set(tmp_path / "set", photos, joints_m, instant=np.arange(36) % 9)
    assert run("calibrate", folder, "--checkpoint", mine) == 0
    hands = HandEstimator(mine).predict_batch(photos[:9], cropped=True, side="right")
    ratios = [
        aligned_errors_mm(h.joints_m, true) / h.joint_radius_mm for (h,), true in zip(hands, joints_m, strict=False)
    ]
    assert np.max(ratios) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(("keypoints", "intrinsics"), [(True, False), (False, True)])
def test_a_set_calibrates_what_it_has_the_truth_for(freihand, seen, mine, tmp_path, capsys, keypoints, intrinsics):
    joints_m, matrices = (np.array(json.loads((freihand / f"training_{x}.json").read_text())) for x in ("xyz", "K"))
    projected = joints_m @ matrices.mT
    arrays = {"keypoints_px": projected[..., :2] / projected[..., 2:]} if keypoints else {}
    arrays |= {"intrinsics": matrices[:, [0, 1, 0, 1], [0, 1, 2, 2]]} if intrinsics else {}
    assert run("calibrate", write_set(tmp_path / "set", seen[0], joints_m, **arrays), "--checkpoint", mine) == 0
    fitted, err = read_manifest(mine).calibration, capsys.readouterr().err
    assert fitted.fitted_on == "set (12 photos)" and "nan" not in err
    assert ("keypoints" in fitted.factors) == keypoints != ("for want of true 2D keypoints" in err)
    assert (fitted.wrist != Calibration().wrist) == intrinsics


def test_an_earlier_releases_checkpoint_becomes_whole(seen, tmp_path, caplog):
    folder = shutil.copytree(ROOT / "tests/stored/format-1-8f6ad1d/checkpoint", tmp_path / "old")
    weights = (folder / "weights.safetensors").read_bytes()
    assert run("calibrate", write_set(tmp_path / "set", *seen), "--checkpoint", folder) == 0
    caplog.clear()
    manifest = read_manifest(folder)
    assert manifest.detector.checked().parent == folder and manifest.calibration.factors and not caplog.text
    assert manifest.weights.path.read_bytes() == weights


@pytest.mark.parametrize(
    ("count", "change", "cause"),
    [
        (1, lambda joints: {}, "1 hand(s) or instant(s) are too few"),
        (12, lambda joints: {"instant": np.arange(12) // 4}, "3 hand(s) or instant(s) are too few"),
        (12, lambda joints: {"joints_m": 1000 * joints}, "not a hand in metres"),
        (12, lambda joints: {"joints_m": 0 * joints}, "not a hand in metres"),
    ],
)
def test_a_set_that_can_promise_nothing_is_refused(seen, mine, tmp_path, capsys, count, change, cause):
    photos, joints_m, before = seen[0][:count], seen[1][:count], contents(mine)
    folder = write_set(tmp_path / "set", photos, **{"joints_m": joints_m} | change(joints_m))
    assert run("calibrate", folder, "--checkpoint", mine) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert str(folder) in line and cause in line and contents(mine) == before


def test_a_failure_midway_leaves_the_checkpoint_as_it_was(
    seen, freihand, mine, tmp_path, own_cache, monkeypatch, capsys
):
    """The error head has been trained anew by the time that a photo proves damaged, or the disk full."""
    before, folder = contents(mine), write_set(tmp_path / "set", *seen)
    call = ("calibrate", folder, "--checkpoint", mine, "--held-out", freihand, "--readings", 4, "--error-steps", 2)
    copy = shutil.copyfile

    def filling(source, target):
        if source.name == "errors.safetensors" and target.parent == mine:
            raise OSError(errno.ENOSPC, "No space left on device")
        return copy(source, target)

    monkeypatch.setattr(pipeline.shutil, "copyfile", filling)
    assert run(*call) == 1 and "no space left" in capsys.readouterr().err and contents(mine) == before
    (folder / "11.jpg").write_text("?")
    assert run(*call) == 1 and "11.jpg: not an image" in capsys.readouterr().err and contents(mine) == before


def test_it_changes_only_a_checkpoint_that_is_the_users_own(seen, tmp_path, monkeypatch, capsys):
    folder = write_set(tmp_path / "set", *seen)
    (folder / "manifest.json").write_text('{"format": 1, "name": "my app"}')
    monkeypatch.chdir(tmp_path)
    before = contents(folder)
    assert run("calibrate", folder, "--checkpoint", folder) == run("calibrate", folder, "--checkpoint", "default") == 1
    first, second = capsys.readouterr().err.splitlines()
    assert "not a valid manifest" in first and "name the copy" in second and contents(folder) == before
