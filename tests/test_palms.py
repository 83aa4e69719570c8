import numpy as np
import pytest

from handkb.detect.proposals import picture_of, proposals
from handkb.hand.gestures import gesture
from handkb.hand.rig import OpenRig
from handkb.imaging.crop import Crop
from handkb.runtime.architecture import ANSWERS
from handkb.train.fitting.palms import targets_of
from handkb.train.fitting.scenes import Scene, SceneHand, pasted

POINTS = OpenRig().posed(gesture("spread")).joints_m[:, :2]


def hand_in(crop):
    return SceneHand(crop.to_photo(Crop.around(1000 * POINTS).from_photo(1000 * POINTS)))


@pytest.mark.parametrize("mirrored", [False, True])
def test_the_answers_that_are_taught_decode_to_the_crops_that_they_came_from(mirrored):
    crops = [Crop((50.0, 60.0), 45, 2.5), Crop((120.0, 110.0), 130, -0.7)]
    scene = Scene(np.zeros((192, 192, 3), np.uint8), [hand_in(crop) for crop in crops])
    palm, _, answers = targets_of(scene)
    rows = np.column_stack([np.where(palm == 1, 5, -5), np.nan_to_num(answers), np.zeros(len(palm))])
    assert rows.shape[1] == len(ANSWERS)
    view = Crop((95.5, 95.5), 192, mirrored=mirrored)
    found = sorted((each.crop for each in proposals(rows, (192, 192), view, 0)), key=lambda crop: crop.size_px)
    corners = np.eye(3, 2)
    for ours, crop in zip(found, crops, strict=True):
        true_px = crop.to_photo(corners)
        true_px[:, 0] = 191 - true_px[:, 0] if mirrored else true_px[:, 0]
        np.testing.assert_allclose(ours.to_photo(corners), true_px, atol=0.01)


def test_a_pasted_hand_takes_its_keypoints_along_and_covers_the_one_below():
    own, place = Crop((32.0, 32.0), 60), Crop((90.0, 70.0), 60, 1.0, mirrored=True)
    pixels = np.full((64, 64, 3), 9, np.uint8)
    x, y = (hand := hand_in(own)).points_px[8].round().astype(int)
    pixels[y - 1 : y + 2, x - 1 : x + 2] = 255
    below = Scene(np.zeros((128, 128, 3), np.uint8), [hand_in(Crop((90.0, 70.0), 30)), hand_in(Crop((20.0, 20.0), 30))])
    scene = pasted(below, Scene(pixels, [hand]), own, place)
    x, y = scene.hands[2].points_px[8].round().astype(int)
    assert scene.pixels[y, x, 0] > 200 and [each.seen.mean() for each in scene.hands] == [0, 1, 1]


@pytest.mark.parametrize("shape", [(300, 400), (1080, 1920), (500, 100), (20, 900)])
def test_a_photo_of_any_shape_costs_about_the_same_and_is_seen_whole(shape):
    image = np.full((*shape, 3), 200, np.uint8)
    picture = picture_of(image, Crop.whole(image), 192)
    height, width = picture.shape[:2]
    assert height % 32 == width % 32 == 0 and 0.5 < height * width / 192**2 < 1.15
    assert (picture[..., 0] / 200).sum() == pytest.approx(min(shape) / max(shape) * max(height, width) ** 2, rel=0.25)
