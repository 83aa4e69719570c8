import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from conftest import ROOT
from measures.penetration import Penetration
from PIL import Image
from versus import peer

from handkb import InputError
from handkb.hand.rig import OpenRig
from handkb.train.evaluation.metrics import aligned_errors_mm
from handkb.train.evaluation.truth import read_truth


def test_a_finger_laid_into_another_is_as_deep_as_it_is_thick(open_hand):
    def depth_mm(index_abduction_deg, side="right"):
        pose = np.zeros((15, 3))
        pose[3, 1] = np.radians(index_abduction_deg)
        return Penetration().depth_mm(OpenRig().posed(pose, np.zeros(10), side=side).vertices_m)

    assert depth_mm(15) < 1
    assert 6 < depth_mm(-25) < 11  # A finger's radius.
    assert depth_mm(-25, "left") == pytest.approx(depth_mm(-25))


def test_the_benchmark_measures_the_mediapipe_that_the_reference_file_holds(data, tmp_path):
    truth = read_truth(data / "eval/realworld")
    chosen = np.flatnonzero(np.isfinite(truth.mediapipe_m).all((1, 2)))[::70]
    for folder in ("set", "empty"):
        (tmp_path / folder).mkdir()
    names = [shutil.copy(truth.photos[n], tmp_path / "set").rpartition("/")[2] for n in chosen]
    arrays = {"joints_m": truth.joints_m[chosen], "keypoints_px": truth.keypoints_px[chosen]}
    np.savez(tmp_path / "set/truth.npz", names=names, side="left", **arrays)
    Image.new("RGB", (64, 48), "teal").save(tmp_path / "empty/wall.png")
    options = ["--no-hands", tmp_path / "empty", "--large", truth.photos[0], "--repeats", "1", "--memory-photos", "9"]
    out = tmp_path / "out.json"
    command = [sys.executable, ROOT / "benchmarks/photos.py", tmp_path / "set", *options, "--out", out]
    subprocess.run(command, check=True)
    figures = json.loads(out.read_text())["figures"]
    expected = aligned_errors_mm(truth.mediapipe_m[chosen], truth.joints_m[chosen]).mean()
    assert figures["set"]["Aligned joint error on the 5 that both find, mm"][1] == pytest.approx(expected, rel=0.05)
    assert figures["set"]["Of those, with the right side"] == [5, 5]
    assert max(figures["set"]["2D error on those, px"]) < 15
    assert figures["No hands"]["Photos that get a hand, of 1"] == [0, 0]
    assert len(figures["9"]) == 4


def test_a_python_without_mediapipe_is_named():
    with pytest.raises(InputError, match="MediaPipe stopped .*mediapipe"), peer.running(sys.executable) as ask:
        ask(np.zeros((8, 8, 3), np.uint8))
