"""`handkb train` ends with a whole checkpoint, and `handkb calibrate` repeats its last steps."""

import json
import runpy
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import ROOT, run
from PIL import Image
from safetensors.torch import load_file
from scipy.spatial.transform import Rotation
from toy import CPU, RECIPE, Bounded, table

from handkb import HandEstimator, InputError
from handkb.core.method import train
from handkb.hand.camera import Camera
from handkb.hand.rig import OpenRig
from handkb.imaging.crop import Crop
from handkb.runtime.architecture import FRAMER_SIZE, FRAMER_ZOOM
from handkb.runtime.graphs import ImageNetwork, bound
from handkb.runtime.manifest import read_manifest
from handkb.train.data.freihand import Split
from handkb.train.data.labels import RENDERED, LabelledHand, Labels, Source, Trust, write_labels
from handkb.train.fitting import pipeline
from handkb.train.fitting.pipeline import Truth
from handkb.train.rendering.synthetic import photograph, random_scene

TINY = "--draws 1 --architecture.members 2 --architecture.channels 3 --architecture.hidden 8 --recipe.epochs 2 "
TINY += "--recipe.max-rounds 1 --recipe.kc-examples 8 --recipe.stage1.epochs 1 --recipe.stage1.laplace-batches 1"
CAMERA = Camera(300, 300, 112, 112)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def labels_of(folder, instants, views=1, versions=1, seed=0, labeller="a rig", articulation=1.0):
    """Without photos. A name starts with its instant, and neighbours show different ones, as in FreiHAND."""
    random, photos = np.random.default_rng(seed), {}
    poses_m = random.normal(0, 0.04, (instants, 21, 3))
    for view in range(views):
        for instant, pose_m in enumerate(poses_m):
            joints_m = Rotation.random(random_state=random).apply(pose_m) + [0, 0, 0.6]
            hands = [LabelledHand.of_joints("right", joints_m, CAMERA)]
            photos |= {f"{seed}.{instant}-{view}-{version}": hands for version in range(versions)}
    return Labels(folder, labeller, photos, Source("mano", Trust(articulation=articulation)))


def instants(names):
    return {name.partition("-")[0] for name in names}


def held_out(sources):
    """The names of the photos that are kept, that calibrate, and that teach the error head."""
    kept = (truth := Truth()).hold_out(sources)
    parts = [[s.name for each in sets.values() for s in each] for sets in (truth.calibration, truth.errors)]
    return [name for labels in kept for name in labels.photos], *parts


def test_whole_instants_are_held_out_for_one_purpose_each_and_a_view_counts_once(tmp_path):
    kept, calibration, errors = held_out([labels_of(tmp_path, 400, views=4, versions=2)])
    assert sorted([*instants(kept), *instants(calibration), *instants(errors)]) == sorted(f"0.{n}" for n in range(400))
    assert len(instants(calibration)) == len(instants(errors)) == 40
    assert len(calibration) == len({name[:-1] for name in calibration}) == 160
    assert {name[-1] for name in calibration} == {"0", "1"}


def test_rendered_hands_teach_the_error_head_but_never_calibrate(tmp_path):
    rendered = labels_of(tmp_path, 1000, labeller=RENDERED)
    assert list(map(len, held_out([rendered]))) == [900, 0, 100]
    assert {name[0] for name in held_out([rendered, labels_of(tmp_path, 120, seed=1)])[1]} == {"1"}


@pytest.mark.parametrize("changes", [{"instants": 90}, {"instants": 4, "views": 100}, {"articulation": 0.5}])
def test_too_few_or_inexact_labels_are_all_trained_on(tmp_path, changes):
    labels = labels_of(tmp_path, **{"instants": 400} | changes)
    assert held_out([labels]) == (list(labels.photos), [], [])


def test_the_papers_tool_calibrates_on_whole_instants_and_not_on_rendered_hands(tmp_path):
    hands = labels_of(tmp_path, 100, views=8).photos
    matrices = np.tile([[300.0, 0, 112], [0, 300, 112], [0, 0, 1]], (800, 1, 1))
    joints_m = np.array([hand.joints_m for (hand,) in hands.values()])
    split = Split([tmp_path / name for name in hands], matrices, np.ones(800), joints_m, None, "mano")
    choose = runpy.run_path(ROOT / "tools/train_freihand.py")["to_calibrate_on"]
    samples = choose(split)
    assert len(samples) == 8 * len({s.instant for s in samples}) == 8 * len(instants(s.name for s in samples))
    assert not choose(replace(split, convention="open"))


@pytest.fixture(scope="module")
def studio(tmp_path_factory):
    """45 photos, with 3D labels in `3d.jsonl` and 2D ones for a few in `2d.jsonl`. `truth/` has ten others."""
    folder, random, rig, photos = tmp_path_factory.mktemp("studio"), np.random.default_rng(0), OpenRig(), {}
    for number in range(55):
        (album := folder / ("photos" if number < 45 else "truth")).mkdir(exist_ok=True)
        scene = random_scene(rig, random)
        Image.fromarray(photograph(scene, random)).save(album / f"{number}.jpg")
        photos[f"{number}.jpg"] = [LabelledHand.of_joints("right", scene.hand.joints_m, scene.camera)]
    rows = list(photos.items())
    write_labels(folder / "3d.jsonl", Labels(folder / "photos", "a rig", dict(rows[:45]), Source("open")))
    flat = {name: [LabelledHand("right", hand.keypoints_px)] for name, (hand,) in rows[:8]}
    write_labels(folder / "2d.jsonl", Labels(folder / "photos", "", flat))
    joints_m = [hand.joints_m for _, (hand,) in rows[45:]]
    np.savez(folder / "truth/truth.npz", names=list(photos)[45:], joints_m=joints_m, side="right")
    return folder


@pytest.fixture
def small(monkeypatch, own_cache):
    """45 labels are enough to hold some out, and each photo gets one occluded copy."""
    for name in ("CALIBRATION_HANDS", "ERROR_HANDS"):
        monkeypatch.setattr(pipeline, name, (10, 10))
    monkeypatch.setattr("handkb.train.evaluation.reads.OCCLUDED_PICTURES", 1)


def test_train_ends_whole_and_the_same_command_keeps_a_later_calibration(studio, tmp_path, small, capsys):
    call = f"train --labels {studio}/3d.jsonl --out {tmp_path}/run --readings 20 --error-steps 3 {TINY}".split()
    assert run(*call) == 0
    manifest, err = read_manifest(tmp_path / "run"), capsys.readouterr().err
    assert (manifest.training["hands"], manifest.training["held_out"]) == (25, 20)
    assert manifest.calibration.fitted_on == "held-out labels (10 photos), clean and occluded"
    assert manifest.calibration.factors.keys() == {"photo", "keypoints"}
    assert "uncalibrated, for want of several views of one instant" in err and "no error head" not in err
    shutil.copytree(manifest.folder, moved := tmp_path / "moved")
    assert {part.checked().parent for part in (read_manifest(moved).detector, read_manifest(moved).errors)} == {moved}
    (hand,) = HandEstimator(moved).predict(studio / "truth/45.jpg", cropped=True)
    assert hand.calibrated and hand.verdict != "reliable"
    assert run("calibrate", studio / "truth", "--checkpoint", tmp_path / "run") == 0
    later, before = read_manifest(tmp_path / "run"), contents(manifest.folder)
    assert (later.calibration.fitted_on, later.errors) == ("truth (10 photos)", manifest.errors)
    assert run(*call) == 0 and contents(manifest.folder) == before


def test_without_3d_truth_it_says_what_is_left_and_trains_the_detector(studio, tmp_path, own_cache, capsys):
    (scenes := tmp_path / "scenes").mkdir()
    Image.linear_gradient("L").save(scenes / "a.jpg")
    call = f"train --labels {studio}/2d.jsonl --out {tmp_path}/run {TINY} --detector.train palms framer finding cover"
    assert run(*call.split(), "--detector.no-hands", scenes, "--detector.photos", 6, "--detector.steps", 2) == 0
    manifest, err = read_manifest(tmp_path / "run"), capsys.readouterr().err
    assert "uncalibrated, for want of 3D truth" in err and "90 %" not in err and " nan" not in err
    assert not manifest.calibration.factors and manifest.errors is None
    ours, shipped = (load_file(each.detector.checked()) for each in (manifest, read_manifest("default")))
    for part in ("palms.heads.0", "framer.last", "finding.last", "cover.last"):
        weight = ours[f"{part}.weight"]
        assert weight.isfinite().all() and weight.any() and not torch.equal(weight, shipped[f"{part}.weight"])
    assert len(HandEstimator(manifest.folder).predict(studio / "truth/45.jpg", cropped=True)) == 1


def test_a_new_framer_learns_its_hand_and_makes_what_was_fitted_after_it_lapse(
    studio, estimator, tmp_path, own_cache, monkeypatch
):
    monkeypatch.setattr("handkb.train.fitting.framer.BATCH", 8)
    shutil.copytree(read_manifest("default").folder, mine := tmp_path / "mine")
    pixels = np.asarray(Image.open(studio / "photos/0.jpg"))
    true_px = estimator.predict(pixels, cropped=True, side="right")[0].keypoints_px
    labels = Labels(studio / "photos", "", {"0.jpg": [LabelledHand("right", true_px)]})
    recipe = pipeline.DetectorRecipe(("framer",), photos=1, steps=40)
    pipeline.complete(read_manifest(mine), Truth(), pipeline.Fitting(detector=recipe), [labels])
    manifest, crop = read_manifest(mine), Crop.around(true_px).moved(zoom=FRAMER_ZOOM)
    keypoints = ImageNetwork(bound("framer", manifest.detector))(crop.cut(pixels, FRAMER_SIZE))[0]
    untrained_px = np.linalg.norm(true_px - crop.centre_px, axis=-1).mean()
    assert np.linalg.norm(crop.to_photo(keypoints) - true_px, axis=-1).mean() < 0.8 * untrained_px
    assert not manifest.calibration.factors and not manifest.errors and not (mine / "errors.safetensors").exists()


@pytest.mark.parametrize("tuned", [0, 1])
def test_a_run_that_held_nothing_out_resumes_with_all_its_labels(studio, tmp_path, small, monkeypatch, tuned):
    """As an earlier release's did. It is stopped after its first step, which with tuned stages is a frozen one."""
    call = f"train --labels {studio}/3d.jsonl --out {tmp_path}/run {TINY} --architecture.tuned-stages {tuned}".split()
    call += ["--tuning.epochs", "0.2"]
    save = Path.replace

    def interrupting(self, target):
        if save(self, target).name == "state.safetensors":
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", interrupting)
        assert run(*call, "--no-hold-out") == 130
    assert run(*call) == 0
    manifest = read_manifest(tmp_path / "run")
    assert manifest.training["hands"] == 45 and not manifest.calibration.factors


def test_of_two_processes_only_one_fits(studio, tmp_path, own_cache):
    launcher = "-m torch.distributed.run --standalone --local-addr=127.0.0.1 --nproc-per-node=2 -m handkb"
    call = f"train --labels {studio}/2d.jsonl --held-out {studio}/3d.jsonl --readings 4 --error-steps 2 {TINY}"
    command = [sys.executable, *launcher.split(), *call.split(), "--out", tmp_path / "run"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("checkpoint:") == done.stderr.count("for want of 3D truth") == 1
    assert read_manifest(tmp_path / "run").errors.checked()


@pytest.mark.parametrize("name", ["config.json", "rounds.json", "results.json", "checkpoint/weights.safetensors"])
@pytest.mark.parametrize("task", [False, True])
def test_train_replaces_no_file_of_the_users(studio, tmp_path, monkeypatch, capsys, name, task):
    (path := tmp_path / name).parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"format": 1, "config": {"mine": True}}))
    monkeypatch.chdir(tmp_path)
    before = contents(tmp_path)
    if task:
        with pytest.raises(InputError, match=f"{name.partition('/')[0]}: exists"):
            train(Bounded(), table(), RECIPE, tmp_path, CPU)
    else:
        assert run("train", "--labels", studio / "2d.jsonl", "--out", ".", *TINY.split()) == 1
        (line,) = capsys.readouterr().err.splitlines()
        assert line.startswith(f"handkb: {name.partition('/')[0]}: exists") and "another --out" in line
    assert contents(tmp_path) == before


def test_a_run_that_lost_its_state_does_not_pass_its_old_checkpoint_off_as_new(studio, tmp_path, capsys):
    shutil.copytree(ROOT / "tests/stored/format-1/checkpoint", tmp_path / "checkpoint")
    shutil.copy(ROOT / "tests/stored/format-1/run/config.json", tmp_path)
    assert run("train", "--labels", studio / "2d.jsonl", "--out", tmp_path, *TINY.split()) == 1
    assert "checkpoint: exists" in capsys.readouterr().err


@pytest.mark.parametrize("flag", ["--readings", "--error-steps", "--detector.photos", "--detector.steps"])
def test_a_count_of_zero_is_refused_before_training(studio, tmp_path, capsys, flag):
    assert run("train", "--labels", studio / "2d.jsonl", "--out", tmp_path / "run", flag, 0) == 1
    assert f"{flag} must be at least 1" in capsys.readouterr().err and not (tmp_path / "run").exists()
