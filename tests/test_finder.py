import cv2
import numpy as np
import pytest

from handkb import HandEstimator
from handkb.detect.detector import MAX_HANDS, HandDetector
from handkb.imaging.photo import read_photo
from handkb.runtime.graphs import Session
from handkb.train.data.alterations import with_second_hand
from handkb.train.evaluation.truth import read_truth


@pytest.fixture(scope="module")
def phone(data):
    return cv2.resize(read_photo(data / "media/phone_l.jpg").pixels, None, fx=0.2, fy=0.2, interpolation=cv2.INTER_AREA)


def test_a_plain_hand_costs_three_passes(phone, monkeypatch):
    detector, calls, run = HandDetector(), [], Session.__call__
    monkeypatch.setattr(Session, "__call__", lambda self, batch: calls.append(batch.shape[-1]) or run(self, batch))
    assert len(detector.find_all(phone)) == 1
    assert len(calls) == 3 and max(calls[:2]) < calls[2] / 2


def test_small_hands_in_a_large_photo_are_found_by_the_thorough_search(phone):
    estimator = HandEstimator(thorough=True)
    small = cv2.resize(phone, None, fx=0.4, fy=0.4, interpolation=cv2.INTER_AREA)
    (near,) = estimator.predict(small)
    height, width = small.shape[:2]
    photo = np.full((3000, 4000, 3), 150, np.uint8)
    photo[500 : 500 + height, 2900 : 2900 + width], photo[2000 : 2000 + height, 700 : 700 + width] = (
        small,
        small[:, ::-1],
    )
    left, right = sorted(estimator.predict(photo), key=lambda hand: hand.side)
    assert (left.side, right.side) == ("left", "right")
    assert np.linalg.norm(right.keypoints_px - [2900, 500] - near.keypoints_px, axis=-1).mean() < 4


def test_tight_crops_are_found(estimator, data):
    counts = []
    for path in sorted((data / "eval/realworld/images").iterdir())[::16]:
        points = estimator.predict(pixels := read_photo(path).pixels)[0].keypoints_px
        (left, top), (right, bottom) = points.min(0).clip(0).astype(int), points.max(0).astype(int)
        counts.append(len(estimator.predict(pixels[top:bottom, left:right])))
    assert counts.count(1) > 0.7 * len(counts)


@pytest.mark.parametrize("count", [6, 20])
def test_every_hand_of_many_is_found(estimator, data, count):
    (path,) = data.glob(f"cases/finding/hands{count}.*")
    assert [hand.side for hand in estimator.predict(path)] == ["right"] * count


def test_hands_beyond_the_limit_are_left_out_with_a_message(estimator, data, caplog):
    (path,) = data.glob("cases/finding/hands20.*")
    assert len(estimator.predict(np.tile(read_photo(path).pixels, (2, 1, 1)))) == MAX_HANDS
    assert f"at most {MAX_HANDS} hands" in caplog.text


PIANO = {
    1: {"left": (571, 449, 763, 626), "right": (780, 366, 927, 548)},
    2: {"left": (545, 399, 688, 577), "right": (711, 461, 842, 612)},
    3: {"left": (511, 366, 699, 543), "right": (783, 353, 989, 529)},
}


@pytest.mark.parametrize("number", PIANO)
def test_both_hands_on_a_piano_are_found(estimator, data, number):
    hands = estimator.predict(data / f"cases/finding/piano_{number}.jpg")
    assert sorted(hand.side for hand in hands) == ["left", "right"]
    for hand in hands:
        low, high = np.reshape(PIANO[number][hand.side], (2, 2))
        assert ((hand.keypoints_px > low) & (hand.keypoints_px < high)).all(1).mean() > 0.7


@pytest.mark.parametrize("number", [1, 2, 3, 4])
def test_hands_with_henna_are_found_and_a_wrong_answer_is_not_reliable(estimator, data, number):
    hands = estimator.predict(data / f"cases/finding/henna_{number}.jpg")
    assert 1 <= len(hands) <= 2
    assert sorted(hand.side for hand in hands) == ["left", "right"] or all(h.verdict != "reliable" for h in hands)


@pytest.mark.parametrize(
    ("name", "sides"),
    [
        *[(f"grey_{n}", [side]) for n, side in enumerate(("left", "right", "left"), 1)],
        *[(f"edge_side_{n}", ["right"]) for n in (1, 2)],
        ("foot", []),
    ],
)
def test_grey_hands_cut_hands_and_feet(estimator, data, name, sides):
    assert [hand.side for hand in estimator.predict(data / f"cases/{name}.jpg")] == sides


def test_a_left_hand_that_shows_only_its_fingers_is_not_called_right_without_a_doubt(estimator, data):
    (hand,) = estimator.predict(data / "cases/edge_side_3.jpg")
    assert hand.side == "left" or "other side" in hand.reason


@pytest.mark.parametrize("name", ["glove_1", "glove_2"])
def test_a_gloved_hand_is_found(estimator, data, name):
    assert len(estimator.predict(data / f"cases/{name}.jpg")) == 1


def test_a_hand_under_another_is_seldom_reliable_and_the_other_is_looked_for(estimator, data):
    truth, random = read_truth(data / "eval/freihand_validation"), np.random.default_rng(0)
    counts, verdicts = [], []
    for pair in random.integers(len(truth.photos), size=(20, 2)).tolist():
        (one, other), (one_px, other_px) = (read_photo(truth.photos[n]).pixels for n in pair), truth.keypoints_px[pair]
        hands = estimator.predict(with_second_hand(one, one_px, other, other_px, random)[0])
        counts.append(len(hands))
        verdicts += [(hand.verdict, hand.reason) for hand in hands]
    assert counts.count(2) >= 5 and max(counts) == 2
    assert sum("another hand overlaps it" in reason for _, reason in verdicts) >= 8
    assert np.mean([verdict == "reliable" for verdict, _ in verdicts]) < 0.25


def test_a_hand_in_a_dark_noisy_photo_is_found_and_a_bright_photo_is_left_alone(estimator, examples):
    photo = read_photo(examples["spread"])
    dark = np.random.default_rng(0).normal(0.06 * photo.pixels, 2).round().clip(0).astype(np.uint8)
    (hand,), (bright,) = estimator.predict(dark), estimator.predict(photo)
    assert np.abs(hand.keypoints_px - bright.keypoints_px).mean() < 4
    assert photo.brightened is photo.pixels


def test_the_thorough_search_takes_no_part_of_a_large_hand_for_another(examples):
    estimator, photos = HandEstimator(thorough=True), [read_photo(path).pixels for path in examples.values()]
    assert [len(estimator.predict(pixels[:, ::step])) for pixels in photos for step in (1, -1)] == [1] * 8
