import runpy

import numpy as np
import torch
from conftest import ROOT, run

from handkb.detect import detector
from handkb.imaging.crop import Crop
from handkb.imaging.photo import read_photo
from handkb.networks.tuned_stages import Stages
from handkb.runtime import framer
from handkb.runtime.downloads import LANDMARK_LITE
from handkb.train.evaluation.truth import read_truth


def test_the_runtime_gives_what_the_trained_layers_give_in_torch(examples):
    pixels = read_photo(examples["victory"]).pixels
    with np.load(framer.ASSET) as arrays:
        weights = {name: torch.tensor(arrays[name]).float() for name in arrays}
    stages, palm = Stages(None, file=LANDMARK_LITE), Crop.whole(pixels)
    torch.nn.ModuleDict({"stages": stages}).load_state_dict({n: w for n, w in weights.items() if "last" not in n})
    view = palm.moved(zoom=framer.ZOOM)
    maps = stages(torch.tensor(view.cut(pixels, framer.SIZE)).permute(2, 0, 1)[None] / 255)[1]
    answer = (weights["last.weight"] @ maps.flatten() + weights["last.bias"]).detach().numpy()
    keypoints_px, right_odds = framer.Framer()(pixels, palm)
    np.testing.assert_allclose([*view.from_photo(keypoints_px).ravel(), right_odds], answer, atol=2e-3)


def test_it_straightens_a_turned_crop_and_tells_the_side(data):
    truth, network, turns, sides = read_truth(data / "eval/freihand_validation"), framer.Framer(), [], []
    for number, (path, true_px) in enumerate(zip(truth.photos[::4], truth.keypoints_px[::4], strict=True)):
        exact = Crop.around(true_px, mirrored := bool(number % 2))
        keypoints_px, right_odds = network(read_photo(path).pixels, exact.moved(0.4, 1.15, (0.1, -0.1)))
        turns.append(np.angle(np.exp(1j * (Crop.around(keypoints_px).angle_rad - exact.angle_rad))))
        sides.append((right_odds < 0) == mirrored)
    assert np.median(np.abs(turns)) < 0.15 and np.mean(sides) > 0.8


def test_a_framer_that_is_of_no_use_loses_no_hand(estimator, examples, monkeypatch):
    (hand,) = estimator.predict(examples["spread"])
    monkeypatch.setattr(detector.Framer, "__call__", lambda *_: (np.random.default_rng(0).random((21, 2)) * 20, -9.0))
    (found,) = estimator.predict(examples["spread"])
    assert found.side == hand.side and np.abs(found.keypoints_px - hand.keypoints_px).mean() < 4


def test_the_tool_trains_a_framer_that_the_runtime_reads(examples, tmp_path, monkeypatch):
    photos = examples["spread"].parent
    assert run("label", photos, "--out", tmp_path) == 0
    tool = runpy.run_path(ROOT / "tools/train_framer.py")["main"]
    for name, value in {"BATCH": 8, "BACKGROUNDS": 1}.items():
        monkeypatch.setitem(tool.__wrapped__.__globals__, name, value)
    tool([*tmp_path.glob("*.jsonl")], tmp_path / "examples.npz", steps=40, out=tmp_path / "framer.npz")
    monkeypatch.setattr(framer, "ASSET", tmp_path / "framer.npz")
    with np.load(tmp_path / "examples.npz") as kept:
        picture, true_px = kept["pictures"][0], kept["keypoints_px"][0]
    exact = Crop.around(true_px)
    untrained_px = np.linalg.norm(true_px - exact.centre_px, axis=-1).mean()
    assert np.linalg.norm(framer.Framer()(picture, exact)[0] - true_px, axis=-1).mean() < 0.8 * untrained_px
