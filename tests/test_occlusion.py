import hashlib

import numpy as np
import pytest

from handkb import InputError
from handkb.hand.gestures import gesture
from handkb.hand.rig import OpenRig
from handkb.train.data.occlusion import ERASED_SHARES, KINDS, Occlusion

IMAGE = (np.arange(200 * 240 * 3) % 251).astype(np.uint8).reshape(200, 240, 3)


@pytest.fixture(scope="module")
def points(open_hand):
    return (OpenRig().posed(gesture("spread")).joints_m[:, :2] * 800 + [110, 180]).round()


@pytest.mark.parametrize("strength", [1, 2, 3])
def test_erasing_is_one_plain_rectangle_of_the_stated_size(points, strength):
    shares = []
    for name in map(str, range(60)):
        pixels = Occlusion("erase", strength).apply(IMAGE, points, name).pixels
        rows, columns = np.nonzero((pixels != IMAGE).any(-1))
        patch = pixels[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
        assert (patch == patch[0, 0]).all() and 0.28 < patch.shape[0] / patch.shape[1] < 3.6
        shares.append(patch.size / IMAGE.size)
    np.testing.assert_allclose([min(shares), max(shares)], ERASED_SHARES[strength - 1 : strength + 1], atol=0.015)


def test_the_pixels_are_the_same_everywhere(points):
    """A change of this digest is a change of the benchmark."""
    names = ["erase-1", "erase-2", "erase-3", "finger-2", "truncate-2"]
    content = b"".join(Occlusion.parse(name).apply(IMAGE, points, "00000007").pixels.tobytes() for name in names)
    assert hashlib.sha256(content).hexdigest()[:16] == "11d84592d116deff"


@pytest.mark.parametrize("kind", KINDS)
def test_an_occlusion_depends_on_its_seed_and_harms_more_with_strength(points, kind):
    def harm(strength):
        made = [Occlusion(kind, strength).apply(IMAGE, points, str(n)) for n in range(12)]
        return sum(m.hidden.sum() if kind == "truncate" else np.abs(m.pixels - IMAGE.astype(int)).sum() for m in made)

    before = IMAGE.copy()
    first, again, *others = (Occlusion(kind, 2, seed=seed).apply(IMAGE, points, "a").pixels for seed in (0, 0, 1, 2))
    assert np.array_equal(first, again) and np.array_equal(IMAGE, before)
    assert kind == "blur" or not all(np.array_equal(first, other) for other in others)
    assert 0 < harm(1) < harm(3)


def test_a_named_finger_is_covered_bone_by_bone(points):
    hidden = [np.flatnonzero(Occlusion.parse(f"index-{n}").apply(IMAGE, points, "a").hidden).tolist() for n in (1, 3)]
    assert 8 in hidden[0] and 6 not in hidden[0] and {6, 7, 8} <= set(hidden[1]) <= {5, 6, 7, 8}


def test_truncation_keeps_each_remaining_keypoint_on_its_pixel(points):
    for name in "abcdefgh":
        pixels, moved, hidden = Occlusion("truncate", 2).apply(IMAGE, points, name)
        (x, y), (old_x, old_y) = moved[~hidden].astype(int).T, points[~hidden].astype(int).T
        assert hidden.any() and np.array_equal(pixels[y, x], IMAGE[old_y, old_x])


@pytest.mark.parametrize(
    ("text", "message"), [("erase", "no occlusion"), ("toe-1", "thumb"), ("blur-4", "strength is 4")]
)
def test_a_wrong_name_is_explained(text, message):
    with pytest.raises(InputError, match=message):
        Occlusion.parse(text)
