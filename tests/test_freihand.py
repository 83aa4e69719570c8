import json
import shutil

import numpy as np
import pytest
from PIL import Image

from handkb import InputError
from handkb.train.data import freihand
from handkb.train.data.freihand import instants_of, split_samples, training_examples, validation_split
from handkb.train.data.views import Views
from handkb.train.rendering.synthetic_freihand import GREEN_SCREEN, write_synthetic


def table(root, name):
    return np.array(json.loads((root / f"{name}.json").read_text()))


@pytest.fixture
def copy(freihand, tmp_path):
    return shutil.copytree(freihand, tmp_path / "copy")


def on_hand(image, points_px):
    x, y = points_px.round().astype(int).clip(0, 223).T
    return image[y, x, 0].astype(int) - image[y, x, 1] > -15


def test_synthetic_truth_projects_onto_the_rendered_hand(freihand):
    vertices, intrinsics = table(freihand, "training_verts"), table(freihand, "training_K")
    shares = []
    for sample in range(12):
        image = np.asarray(Image.open(freihand / f"training/rgb/{sample:08d}.jpg"))
        assert np.abs(np.median(image, (0, 1)) - GREEN_SCREEN).max() < 5
        projected = vertices[sample] @ intrinsics[sample].T
        shares.append([on_hand(image, projected[:, :2] / projected[:, 2:] + shift).mean() for shift in (0, 10)])
    exact, shifted = np.mean(shares, 0)
    assert exact > 0.85 > shifted


def test_synthetic_hands_never_overwrite_a_folder(freihand):
    with pytest.raises(InputError, match="not empty"):
        write_synthetic(freihand, 1, 1)


def test_validation_holds_out_every_version_of_a_sample(freihand):
    examples, held = training_examples(freihand, 0.25), validation_split(freihand, 0.25)
    numbers = np.array([int(name[:8]) for name in examples.names])
    held_samples = [int(photo.stem) % 12 for photo in held.photos]
    assert sorted(numbers) == [n for n in range(48) if n % 12 not in held_samples]
    assert len(held_samples) == 3
    np.testing.assert_array_equal(held.vertices_m, table(freihand, "training_verts")[held_samples])


def test_training_sees_only_projected_keypoints(freihand, copy):
    """Slide every joint along its ray, and remove the other 3D files: not one number of a batch changes."""
    joints = table(freihand, "training_xyz")
    slid = joints * 2.0 ** np.random.default_rng(0).integers(-2, 3, (12, 21, 1))
    (copy / "training_xyz.json").write_text(json.dumps(slid.tolist()))
    for name in ("verts", "scale"):
        (copy / f"training_{name}.json").unlink()
    before, after = (Views(training_examples(root, 0), "whole").batch(range(48), 0) for root in (freihand, copy))
    assert (set(before.inputs), set(before.labels)) == ({"crops"}, {"keypoints", "left"})
    for ours, theirs in zip(before, after, strict=True):
        for name in ours:
            np.testing.assert_array_equal(ours[name], theirs[name])


@pytest.mark.parametrize("framing", ["whole", "upright"])
def test_augmented_keypoints_stay_on_the_hand_and_a_flip_changes_the_side(freihand, framing, monkeypatch):
    examples = training_examples(freihand, 0, ["gs"])
    if framing == "upright":
        monkeypatch.setattr("handkb.train.data.views.NEW_BACKGROUND", 0)
        monkeypatch.setattr(
            "handkb.train.data.views._appearance", lambda albumentations, *_: albumentations.Compose([])
        )
    source = Views(examples, framing)
    views = [(index, source.view(index, draw)) for index in range(12) for draw in range(3)]

    def winding(points):
        return np.sign(np.linalg.det(points[[5, 17]] - points[0]))

    for index, view in views:
        assert on_hand(view.pixels, (view.keypoints + 1) * 112 - 0.5).mean() > 0.75
        assert view.left == (winding(view.keypoints) != winding(examples.keypoints_px[index]))
    assert {view.left for _, view in views} == ({True, False} if framing == "whole" else {False})


def test_an_incomplete_download_is_named(copy):
    for number in (3, 36, 37, 38):
        (copy / f"training/rgb/{number:08d}.jpg").unlink()
    (copy / "training/rgb/00000020.jpg").write_bytes(b"")
    with pytest.raises(InputError, match="5 of 48 .* 00000003.jpg, 00000020.jpg, 00000036.jpg to 00000038.jpg$"):
        training_examples(copy, 0.25)
    assert len(training_examples(copy, 0, ["sample"])) == 12
    (copy / "training_xyz.json").write_text((copy / "training_xyz.json").read_text()[:2000])
    with pytest.raises(InputError, match=r"training_xyz.json, entry \d+: the file is cut short"):
        training_examples(copy, 0.25)
    (copy / "training_K.json").unlink()
    with pytest.raises(InputError, match="lacks training_K.json"):
        training_examples(copy, 0.25)


@pytest.mark.parametrize("indent", [None, 2])
def test_a_long_list_is_read_across_blocks(tmp_path, indent):
    values = np.random.default_rng(0).normal(size=(2000, 2, 3))
    (tmp_path / "list.json").write_text(json.dumps(values.tolist(), indent=indent))
    np.testing.assert_array_equal(list(freihand.read_entries(tmp_path / "list.json", (2, 3))), values)


def test_the_official_shuffle_gives_the_true_instants_and_none_is_split(data, tmp_path):
    true, instants = np.load(data / "train/freihand_labels.npz")["instant"], instants_of(tmp_path, 32_560)
    trained, held = split_samples(32_560, 0.05, instants)
    assert len(held) == 8 * 204 and not set(true[trained]) & set(true[held])
