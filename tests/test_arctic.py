import os
import shutil

import numpy as np
import pytest
import smplx
import torch
from arctic_files import SHIFT, write_arctic
from mano_files import mano_arrays
from smplx.utils import Struct

from handkb import InputError
from handkb.imaging.photo import read_photo
from handkb.train.data.arctic import read_arctic
from handkb.train.evaluation.samples import read_samples


@pytest.fixture(scope="module")
def arctic(tmp_path_factory, open_hand):
    root = tmp_path_factory.mktemp("arctic")
    return root, write_arctic(root, open_hand)


@pytest.mark.parametrize("cropped", [True, False])
@pytest.mark.parametrize("protocol", ["p1", "p2"])
def test_valid_hands_come_in_our_order_and_lie_on_their_pixels(arctic, protocol, cropped):
    root, joints = arctic
    hands = read_arctic(root, protocol, cropped=cropped)
    assert [hand.name[-11:].lstrip("/") for hand in hands] == ["00002/left", "00002/right", "00003/right"]
    for hand, frame in zip(hands, (0, 0, 1), strict=True):
        np.testing.assert_allclose(hand.joints_m, joints[hand.side][frame, 0], atol=1e-6)
        distortion = SHIFT * (protocol == "p2") * (0.3 if cropped else 1)
        np.testing.assert_allclose(hand.camera.project(hand.joints_m) + distortion, hand.keypoints_px, atol=1e-3)
        red, _, blue = read_photo(hand.photo).pixels[*hand.keypoints_px[:, ::-1].round().astype(int).T].astype(int).T
        assert np.mean(red > blue + 10) > 0.8  # Skin, and not the grey behind it.


def test_each_hand_is_cut_out_where_the_estimator_finds_it(arctic, estimator):
    for sample in read_samples(arctic[0]):
        hands = estimator.predict(sample.load())
        misses = [np.linalg.norm(hand.keypoints_px - sample.keypoints_px, axis=-1).mean() for hand in hands]
        assert min(misses) < 10 and hands[np.argmin(misses)].side == sample.side


def test_true_vertices_are_smplxs(arctic, mano_file):
    left, right, _ = read_samples(arctic[0], mano=mano_file)
    model = smplx.MANO("", data_struct=Struct(**mano_arrays()), use_pca=False, flat_hand_mean=False)
    turn, pose, shape = torch.tensor(read_arctic(arctic[0])[1].mano).float()[None].split([3, 45, 10], 1)
    theirs = model(shape, turn, pose)
    expected = (theirs.vertices - theirs.joints[:, :1])[0].detach().numpy() + right.joints_m[0]
    np.testing.assert_allclose(right.vertices_m, expected, atol=1e-5)
    assert left.vertices_m is None


def test_a_split_cannot_run_code_and_damage_is_named(arctic, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    data = shutil.copytree(arctic[0] / "arctic_data/data", tmp_path / "data")
    split = data / "splits/p1_val.npy"
    whole = split.read_bytes()
    np.save(split, {"imgnames": [Trap()]})
    with pytest.raises(InputError, match=r"p1_val.npy.*asks for \w+.mkdir"):
        read_arctic(data)
    assert not (tmp_path / "ran").exists()
    for content in (b"", whole[:100], whole[: len(whole) // 2]):
        split.write_bytes(content)
        with pytest.raises(InputError, match="p1_val.npy: not an ARCTIC split"):
            read_arctic(data)
    shutil.rmtree(data / "meta")
    with pytest.raises(InputError, match="lacks meta/misc.json"):
        read_arctic(data)
