"""Training on 3D labels: their format, their geometry, their likelihood, and the tuned stages."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from conftest import run
from PIL import Image
from safetensors.torch import load
from scipy.spatial.transform import Rotation

from handkb import HandEstimator, InputError
from handkb.core.task import Batch
from handkb.hand.camera import Camera
from handkb.hand.conventions import joint_map
from handkb.hand.gestures import gesture
from handkb.hand.rig import OpenRig
from handkb.imaging.crop import Crop
from handkb.imaging.photo import read_photo
from handkb.networks.tuned_stages import Stages
from handkb.runtime import downloads, translation
from handkb.runtime.architecture import TUNED_CONVOLUTIONS, Architecture
from handkb.runtime.graphs import ImageNetwork, encoding
from handkb.train.data.examples import from_label_files, without_perspective
from handkb.train.data.labels import LabelledHand, Labels, Source, Trust, read_labels, write_labels
from handkb.train.data.views import Views
from handkb.train.evaluation.metrics import aligned_errors_mm
from handkb.train.importing import import_labels
from handkb.train.task import JOINT_SCALE_M, HandLoss, HandTask, articulation_nll

CAMERA = Camera(300, 300, 112, 112)
SMALL = Architecture(channels=8, hidden=16, members=2, depth_sigma=True)


@pytest.fixture
def joints_m(open_hand):
    joints = OpenRig().posed(gesture("victory")).joints_m
    return Rotation.from_euler("xy", [0.4, 0.7]).apply(joints - joints.mean(0)) + [0, 0, 0.6]


def label_file(folder, hand, **header):
    Image.new("RGB", (224, 224), "grey").save(folder / "a.png")
    lines = [{"format": 1, "photos": ".", **header}, {"photo": "a.png", "hands": [{"side": "right", **hand}]}]
    (path := folder / "labels.jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    return path


def test_3d_labels_need_no_keypoints_and_survive_being_written(tmp_path, joints_m):
    hand = {"joints_m": joints_m.tolist(), "intrinsics": [300, 300, 112, 112]}
    write_labels(
        tmp_path / "again.jsonl", read_labels(label_file(tmp_path, hand, convention="mano", trust={"depths": 0}))
    )
    labels = read_labels(tmp_path / "again.jsonl")
    (label,) = labels.photos["a.png"]
    assert labels.source == Source("mano", Trust(1, 0, 1)) and label.camera == CAMERA
    np.testing.assert_allclose(label.joints_m, joints_m, atol=1e-5)
    np.testing.assert_allclose(label.keypoints_px, 300 * joints_m[:, :2] / joints_m[:, 2:] + 112, atol=0.01)


@pytest.mark.parametrize(
    ("change", "header", "message"),
    [
        (lambda j: {"joints_m": (1000 * j).tolist()}, {}, "line 2.*no hand in metres"),
        (lambda j: {"joints_m": j[:20].tolist()}, {}, "line 2.*21 points"),
        (lambda j: {"joints_m": (j - j[0]).tolist()}, {}, "line 2.*in front of the camera"),
        (lambda j: {"intrinsics": np.eye(3).tolist()}, {}, "line 2.*four numbers"),
        (lambda j: {"intrinsics": None}, {}, "line 2.*keypoints_px"),
        (lambda j: {"keypoints_px": CAMERA.project(j * [1, -1, 1]).tolist()}, {}, "line 2.*do not match"),
        (lambda j: {"intrinsics": None, "keypoints_px": CAMERA.project(j * [1, -1, 1]).tolist()}, {}, "do not match"),
        (lambda j: {}, {"convention": "smpl"}, "line 1.*expected one of open, mano"),
        (lambda j: {}, {"trust": {"depths": -1}}, "line 1.*0 or more"),
        (lambda j: {}, {"trust": {"depth": 1}}, "line 1.*depth"),
    ],
)
def test_bad_3d_labels_are_named(tmp_path, joints_m, change, header, message):
    hand = {"joints_m": joints_m.tolist(), "intrinsics": [300, 300, 112, 112]} | change(joints_m)
    with pytest.raises(InputError, match=f"labels.jsonl.*{message}"):
        read_labels(label_file(tmp_path, hand, **header))


def test_a_hand_off_the_axis_gets_the_label_that_it_has_on_the_axis(joints_m):
    aside_m = Rotation.from_euler("y", 20, degrees=True).apply(joints_m)
    ahead, aside = (without_perspective(LabelledHand.of_joints("right", j, CAMERA)) for j in (joints_m, aside_m))
    ahead, aside = ((points - points.mean(0)) / points.std(0).sum() for points in (ahead, aside))
    np.testing.assert_allclose(aside, ahead, atol=0.02)


@pytest.mark.parametrize("framing", ["upright", "whole"])
@pytest.mark.parametrize("side", ["right", "left"])
def test_a_views_joints_are_the_labels_hand_of_the_side_that_it_shows(tmp_path, joints_m, framing, side):
    label = LabelledHand.of_joints(side, joints_m * [1 if side == "right" else -1, 1, 1], CAMERA)
    Image.new("RGB", (224, 224), "grey").save(tmp_path / "a.png")
    write_labels(tmp_path / "a.jsonl", Labels(tmp_path, "", {"a.png": [label]}, Source("open")))
    views = Views(from_label_files([tmp_path / "a.jsonl"]), framing, occluded=0.5)
    for view in (views.view(0, draw) for draw in range(12)):
        assert aligned_errors_mm(view.joints * [-1 if view.left else 1, 1, 1], joints_m).max() < 0.01


def test_weights_set_how_often_each_source_is_seen(freihand):
    examples = from_label_files([freihand, freihand, freihand], import_labels)
    assert np.bincount(examples.album).tolist() == [44] * 3  # One sample of twelve is held out, in four versions.
    assert np.bincount(examples.weighted([0.25, 0, 2.5]).album).tolist() == [11, 0, 110]
    for weights in ([1, 1], [1, -1, 1], [0, 0, 0]):
        with pytest.raises(InputError, match="weights"):
            examples.weighted(weights)


def test_the_articulation_term_is_the_aligned_error_and_a_mirror_image_pays(joints_m):
    noisy_m = joints_m + np.random.default_rng(0).normal(0, 0.005, (21, 3))
    for points_m in (3 * Rotation.random(random_state=0).apply(noisy_m), joints_m * [1, 1, -1]):
        nll = articulation_nll(torch.tensor(points_m), torch.tensor(joints_m), 0.0)
        assert 1000 * JOINT_SCALE_M * nll == pytest.approx(aligned_errors_mm(points_m, joints_m).sum(), rel=1e-3)
        assert nll > 21


def labelled_by_the_model(task, convention):
    """A batch whose labels are the first member's own answers, in this convention."""
    torch.manual_seed(0)
    model, inputs = task.build_model(), {"features": torch.randn(2, 8)}
    estimate, (points_m, _), *_ = prediction = task.predict(model, inputs)
    points_m = torch.tensor(joint_map("open", convention)).float() @ points_m
    joints = (points_m @ estimate.rotation.mT * estimate.scale[..., None])[0].detach()
    joints[..., :2] += estimate.shift[0, :, None].detach()
    labels = {"joints": joints, "keypoints": joints[..., :2], "left": torch.zeros(2, dtype=bool)}
    return model, prediction, Batch(inputs, labels | {"source": torch.arange(2)})


def test_each_source_is_compared_in_its_own_convention(open_hand):
    task = HandTask(SMALL, open_hand, sources=[Source("mano"), Source("open")])
    for best, convention in enumerate(("mano", "open")):
        model, prediction, batch = labelled_by_the_model(task, convention)
        nll = task.nll(model, prediction, batch.labels)[0]
        assert nll[best] < nll[1 - best] - 30


@pytest.mark.parametrize(
    ("trust", "matters"), [(Trust(1, 0, 0), False), (Trust(0, 1, 0), True), (Trust(0, 0, 1), True)]
)
def test_a_wrong_depth_costs_only_where_it_is_trusted(open_hand, trust, matters):
    task = HandTask(SMALL, open_hand, sources=[Source("open", trust)] * 2)
    model, prediction, batch = labelled_by_the_model(task, "open")
    wrong = batch.labels | {"joints": batch.labels["joints"] * torch.tensor([1, 1, -1])}
    assert (task.nll(model, prediction, wrong)[0] > task.nll(model, prediction, batch.labels)[0] + 10).all() == matters


def test_examples_without_joints_train_beside_those_with_them(open_hand):
    task = HandTask(SMALL, open_hand, sources=[Source("mano"), Source()])
    model, prediction, batch = labelled_by_the_model(task, "mano")
    batch.labels["joints"] = torch.stack([batch.labels["joints"][0], torch.full((21, 3), torch.nan)])
    nll, flat = (t.nll(model, prediction, batch.labels) for t in (task, replace(task, loss=HandLoss(joint_weight=0))))
    torch.testing.assert_close(nll[:, 1], flat[:, 1])
    nll.sum().backward()
    assert all(weight.grad.isfinite().all() for weight in model.parameters())


@pytest.mark.parametrize("stages", [1, 2])
def test_untrained_stages_are_mediapipes_and_store_none_of_its_weights(examples, stages):
    pixels, tuned = read_photo(examples["spread"]).pixels, Stages(-TUNED_CONVOLUTIONS[stages - 1])
    outputs = ImageNetwork(downloads.LANDMARK)(Crop.whole(pixels).cut(pixels))
    fine, coarse = (maps[0].detach() for maps in tuned(torch.tensor(encoding(outputs, stages))[None]))
    np.testing.assert_allclose(tuned.pooled(coarse[None])[0], outputs[-1], atol=1e-3)
    np.testing.assert_allclose(fine, outputs[-2], atol=1e-2)
    assert not any(tensor.any() for tensor in tuned.state_dict().values())


def test_the_supervised_preset_learns_freihands_layout_and_tunes_the_encoder(freihand, tmp_path, own_cache):
    call = f"train --preset supervised --labels {freihand} --weights 2 --out {tmp_path / 'run'} --occluded 0"
    call += " --architecture.members 2 --architecture.channels 32 --architecture.landmark-channels 8"
    call += " --architecture.hidden 64 --recipe.epochs 200 --recipe.learning-rate 0.005 --recipe.max-rounds 1"
    call += " --tuning.epochs 3 --tuning.batch-size 16 --tuning.learning-rate 0.0001"
    assert run(*call.split()) == 0
    trained, labels = HandEstimator(tmp_path / "run", runtime="torch"), import_labels(freihand)
    names = sorted(labels.photos)[11:22]
    truth_m = np.stack([labels.photos[name][0].joints_m for name in names])
    joints_m = np.stack([trained.predict(labels.album / n, cropped=True, side="right")[0].joints_m for n in names])
    others_mm = aligned_errors_mm(np.roll(truth_m, 1, 0), truth_m).mean()
    assert np.median(aligned_errors_mm(joints_m, truth_m).mean(1)) < 0.5 * others_mm
    weights = (tmp_path / "run/checkpoint/weights.safetensors").read_bytes()
    assert all(tensor.any() for name, tensor in load(weights).items() if name.startswith(("stages.", "pooling.leave")))
    assert (tmp_path / "run/frozen/prior.safetensors").exists() and len(trained.training["rounds"]) == 2
    (tmp_path / "run/checkpoint/manifest.json").unlink()
    assert run(*call.split()) == 0 and (tmp_path / "run/checkpoint/weights.safetensors").read_bytes() == weights


@pytest.mark.parametrize("lite", [False, True])
def test_pruning_leaves_mediapipes_outputs_as_they_were(examples, lite, monkeypatch):
    file, pixels = downloads.LANDMARK_LITE if lite else downloads.LANDMARK, read_photo(examples["victory"]).pixels
    pruned, crop = translation.translate(file), Crop.whole(pixels).cut(pixels)
    monkeypatch.setattr(translation, "without_unread_channels", lambda model: model)
    assert len(pruned) < 0.95 * len(whole := translation.translate(file))
    for ours, theirs in zip(ImageNetwork(pruned)(crop), ImageNetwork(whole)(crop), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-3 * np.abs(theirs).max())


def test_a_labellers_palm_can_be_ignored_while_its_fingers_and_a_true_palm_still_count(open_hand):
    task = HandTask(SMALL, open_hand, HandLoss(palm_weight=0, joint_weight=0), sources=[Source("open"), Source()])
    model, prediction, batch = labelled_by_the_model(task, "open")
    for keypoint, costs in ((5, [True, False]), (8, [True, True])):
        moved = batch.labels | {"keypoints": batch.labels["keypoints"] + 0.5 * torch.eye(21)[keypoint, :, None]}
        assert (task.nll(model, prediction, moved) != task.nll(model, prediction, batch.labels))[0].tolist() == costs


def test_a_labellers_curled_finger_can_be_ignored_while_its_other_fingers_and_a_true_one_still_count(open_hand):
    task = HandTask(SMALL, open_hand, HandLoss(curled_weight=0, joint_weight=0), sources=[Source("open"), Source()])
    model, prediction, batch = labelled_by_the_model(task, "open")
    pose = torch.zeros_like(prediction.estimate.pose)
    pose[..., 6:9, 0] = 1.4
    prediction = prediction._replace(estimate=prediction.estimate._replace(pose=pose))
    for keypoint, costs in ((8, [True, True]), (9, [True, False]), (12, [True, False]), (13, [True, True])):
        moved = batch.labels | {"keypoints": batch.labels["keypoints"] + 0.5 * torch.eye(21)[keypoint, :, None]}
        assert (task.nll(model, prediction, moved) != task.nll(model, prediction, batch.labels))[0].tolist() == costs
