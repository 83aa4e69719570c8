"""Terms in labels and checkpoints, `train --permissive`, and the checkpoint that anyone may ship."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from conftest import ROOT, run
from PIL import Image
from test_pipeline import TINY

from handkb import HandEstimator
from handkb.hand import conventions
from handkb.hand.rig import OpenRig
from handkb.runtime.manifest import read_manifest
from handkb.support.terms import Term, state_terms
from handkb.train.data.labels import LabelledHand, Labels, Source, read_labels, write_labels
from handkb.train.rendering.synthetic import photograph, random_scene

MINE = frozenset({Term("my photos", "own")})


@pytest.fixture(scope="module")
def labels(tmp_path_factory):
    folder, random, photos = tmp_path_factory.mktemp("photos"), np.random.default_rng(0), {}
    for name in map("{}.jpg".format, range(10)):
        scene = random_scene(OpenRig(), random)
        Image.fromarray(photograph(scene, random)).save(folder / name)
        photos[name] = [LabelledHand.of_joints("right", scene.hand.joints_m, scene.camera)]
    return Labels(folder, "a rig", photos, Source("open"), terms=MINE)


@pytest.mark.parametrize(
    ("licence", "qualifies"),
    [
        *[(name, True) for name in ("MIT", "cc by 4.0", "Public domain", "Apache-2.0")],
        *[(name, False) for name in ("CC-BY-NC-4.0", "CC BY-SA 4.0", "GPL-3.0", "research only", "none stated", "")],
    ],
)
def test_which_licences_qualify(licence, qualifies):
    assert Term("a source", licence).is_permissive == qualifies


def test_every_part_of_permissive_rests_on_sources_that_its_card_lists_and_that_qualify():
    manifest, card = read_manifest("permissive"), (ROOT / "checkpoints/permissive/README.md").read_text("utf-8")
    assert manifest.terms.keys() == {"pose", "detector", "errors", "calibration"}
    assert {term.licence for term in manifest.all_terms} <= {
        *("Apache-2.0", "MIT", "BSD-2-Clause", "CC0-1.0", "CC-BY-4.0", "public-domain")
    }
    for term in manifest.all_terms:
        assert any(term.source in row and term.licence in row for row in card.splitlines()), term
    assert manifest.architecture == read_manifest("default").architecture
    for name in ("default", "resnet50"):
        assert "research only" in {term.licence for term in read_manifest(name).terms["pose"]}


def test_its_result_files_need_nothing_that_was_fitted_to_freihand(desk, monkeypatch):
    monkeypatch.setattr(conventions, "ASSET", desk / "gone.npz")
    conventions.joint_map.cache_clear()
    for name in ("photo.jpg", "clip.mp4"):
        assert run("predict", name, "--checkpoint", "permissive", "--export", "npz", "pose", "rig", "--out", "out") == 0
    (hand,) = json.loads((desk / "out/photo.json").read_text())["hands"]
    assert hand["side"] == "right" and "joints_mediapipe_m" in hand and "joints_mano_m" not in hand
    assert "joints_mano_m" not in np.load(desk / "out/clip.npz")
    with pytest.raises(FileNotFoundError):
        HandEstimator("permissive").predict("photo.jpg")[0].joints_as("mano")


def test_labels_record_the_photos_licence_and_the_detector_that_found_the_hands(labels, tmp_path, capsys):
    def qualifies(out, *flags):
        assert run("label", photos, "--out", tmp_path / out, *flags) == 0
        return all(term.is_permissive for term in read_labels(tmp_path / out / "photos.jsonl").terms)

    (photos := tmp_path / "photos").mkdir()
    shutil.copy(labels.album / "0.jpg", photos)
    assert qualifies("a", "--licence", "MIT", "--checkpoint", "permissive")
    assert not qualifies("b", "--licence", "MIT") and not qualifies("c", "--checkpoint", "permissive")
    state_terms(photos, MINE)
    assert qualifies("d", "--checkpoint", "permissive")
    assert run("label", photos, "--out", tmp_path / "d") == 1 and "under other terms" in capsys.readouterr().err
    (photos / "terms.json").write_text('["MIT"]')
    assert run("label", photos, "--out", tmp_path / "e") == 1 and "terms.json: expected" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("change", "flags", "named"),
    [
        ({"terms": frozenset({Term("HaGRID", "CC-BY-SA-4.0")})}, "", "a.jsonl: rests on HaGRID (CC-BY-SA-4.0)"),
        ({"terms": frozenset()}, "", "(none stated)"),
        ({"source": Source("mano")}, "", "MANO's joints, fitted to FreiHAND"),
        ({}, "--from default", "its pose: rests on"),
        ({}, "--preset resnet50", "ImageNet"),
        ({}, "--loss.pose-prior 0.05", "The prior over poses"),
        ({}, "--backgrounds ALBUM", "(none stated)"),
        ({}, "--detector.start default", "its detector: rests on"),
        ({}, "--detector.train palms --detector.no-hands ALBUM", "its detector: rests on"),
        ({}, "--held-out OTHER", "its errors: rests on"),
        ({}, "--instants OTHER", "its calibration: rests on"),
    ],
)
def test_a_source_that_does_not_qualify_is_refused_before_any_work(labels, tmp_path, capsys, change, flags, named):
    write_labels(tmp_path / "a.jsonl", replace(labels, **change))
    write_labels(tmp_path / "b.jsonl", replace(labels, terms=frozenset()))
    flags = flags.replace("ALBUM", str(labels.album)).replace("OTHER", str(tmp_path / "b.jsonl")).split()
    assert run("train", "--permissive", "--labels", tmp_path / "a.jsonl", "--out", tmp_path / "run", *flags) == 1
    assert named in capsys.readouterr().err and not (tmp_path / "run").exists()


def test_a_permissive_run_stays_so_until_it_is_calibrated_on_other_photos(labels, tmp_path, own_cache):
    write_labels(tmp_path / "a.jsonl", labels)
    call = f"train --permissive --half --labels {tmp_path}/a.jsonl --out {tmp_path}/run {TINY}".split()
    assert run(*call) == 0
    manifest = read_manifest(tmp_path / "run")
    assert manifest.terms["pose"] > MINE and manifest.detector.sha256 == read_manifest("permissive").detector.sha256
    assert HandEstimator(tmp_path / "run").predict(labels.album / "0.jpg", cropped=True)[0].permissive
    truth = shutil.copytree(labels.album, tmp_path / "truth")
    joints_m = [hand.joints_m for (hand,) in labels.photos.values()]
    np.savez(truth / "truth.npz", names=list(labels.photos), joints_m=joints_m, side="right", convention="open")
    assert run("calibrate", truth, "--checkpoint", tmp_path / "run") == 0
    assert read_manifest(tmp_path / "run").terms["calibration"] == {Term("truth", "none stated")}
    assert not HandEstimator(tmp_path / "run").predict(labels.album / "0.jpg", cropped=True)[0].permissive
    assert run(*call) == 1
