"""What holds for any input. The examples are the same on every run."""

import json
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from photo_files import STORED, encoded, oriented
from scipy.spatial.transform import Rotation

from handkb import InputError
from handkb.cli.inputs import distinct_stems
from handkb.hand.alignment import align
from handkb.hand.camera import Camera
from handkb.hand.intrinsics import read_intrinsics
from handkb.hand.rig import OpenRig
from handkb.imaging.crop import Crop
from handkb.imaging.photo import decode_photo, read_photo
from handkb.imaging.video import read_video
from handkb.train.data.foreign_labels import read_coco
from handkb.train.data.labels import LabelledHand, Labels, read_labels, write_labels

seeded = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
randoms = st.integers(0, 2**32).map(np.random.default_rng)
pixels = st.floats(-500, 5000)
crops = st.builds(Crop, st.tuples(pixels, pixels), st.floats(4, 5000), st.floats(-7, 7), st.booleans())
cameras = st.builds(Camera, st.floats(100, 9000), st.floats(100, 9000), pixels, pixels)
real_cameras = cameras.filter(lambda camera: 0.5 < camera.fx / camera.fy < 2)
pictures = arrays(np.uint8, st.tuples(st.integers(1, 9), st.integers(1, 9), st.just(3)))
damage = st.lists(st.tuples(st.floats(0, 1, exclude_max=True), st.integers(0, 255)), min_size=1, max_size=6)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=5,
)


def damaged(content, changes):
    """Mostly near the start, where the header is."""
    content = bytearray(content)
    for place, value in changes:
        content[int(place**3 * len(content))] = value
    return bytes(content)


@seeded
@given(crops, randoms)
def test_a_crop_and_its_mirror_image_lead_back_to_the_photo(crop, random):
    points_px = random.uniform(0, 4000, (5, 2))
    np.testing.assert_allclose(crop.to_photo(crop.from_photo(points_px)), points_px, atol=1e-8)
    np.testing.assert_allclose(crop.flipped().from_photo(points_px), crop.from_photo(points_px) * [-1, 1], atol=1e-8)


@seeded
@given(cameras, randoms)
def test_a_camera_finds_the_translation_that_it_was_shown(camera, random):
    points_m, shift_m = random.normal(0, 0.03, (21, 3)), random.uniform([-1, -1, 0.3], [1, 1, 3])
    np.testing.assert_allclose(camera.locate(points_m, camera.project(points_m + shift_m)), shift_m, atol=1e-7)
    turn = camera.facing(camera.project(shift_m))
    np.testing.assert_allclose(turn.T @ turn, np.eye(3), atol=1e-9)
    np.testing.assert_allclose(turn.T @ shift_m, [0, 0, np.linalg.norm(shift_m)], atol=1e-9)


@seeded
@given(randoms, st.floats(0.01, 100))
def test_alignment_undoes_any_similarity_but_no_reflection(random, scale):
    points = random.normal(size=(21, 3))
    moved = scale * Rotation.random(None, random).apply(points) + random.normal(size=3)
    np.testing.assert_allclose(align(moved, points), points, atol=1e-8)
    assert np.abs(align(moved * [-1, 1, 1], points) - points).max() > 0.1


@seeded
@given(randoms)
def test_a_left_hand_is_the_right_one_in_a_mirror_with_its_faces_outwards(open_hand, random):
    transform, mirror = np.eye(4), np.diag([-1.0, 1, 1, 1])
    transform[:3] = np.column_stack([Rotation.random(None, random).as_matrix(), random.normal(size=3)])
    pose, shape = random.uniform(open_hand.limits.low, open_hand.limits.high), random.normal(size=10)
    right = OpenRig().posed(pose, shape, transform, "right")
    left = OpenRig().posed(pose, shape, mirror @ transform @ mirror, "left")
    np.testing.assert_allclose(left.vertices_m, right.vertices_m * [-1, 1, 1], atol=1e-7)
    assert np.linalg.det(left.vertices_m[left.faces]).sum() > 0


@settings(seeded, max_examples=12)
@given(st.sampled_from(["spread", "victory", "pinch"]), st.integers(0, 3), st.integers(0, 150))
def test_the_estimator_mirrors_with_its_photo(estimator, examples, name, turns, margin):
    photo = np.pad(np.rot90(read_photo(examples[name]).pixels, turns), ((0, 0), (margin, 0), (0, 0)), "edge")
    (right,) = estimator.predict(photo, cropped=True, side="right")
    (left,) = estimator.predict(photo[:, ::-1], cropped=True, side="left")
    assert np.abs([photo.shape[1] - 1, 0] + left.keypoints_px * [-1, 1] - right.keypoints_px).mean() < 2
    assert np.abs(left.wrist_frame_m * [-1, 1, 1] - right.wrist_frame_m).mean() < 0.002


@seeded
@given(pictures, st.sampled_from(list(STORED)), st.sampled_from(["PNG", "TIFF"]))
def test_a_lossless_photo_comes_back_exactly_however_it_was_stored(picture, orientation, kind):
    np.testing.assert_array_equal(decode_photo(oriented(picture, kind, orientation), "a").pixels, picture)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "HEIF", "AVIF"])
def test_a_damaged_photo_is_read_or_named(kind):
    whole = encoded(np.random.default_rng(0).integers(256, size=(24, 32, 3), dtype=np.uint8), kind)

    @seeded
    @given(damage)
    def check(changes):
        try:
            assert decode_photo(damaged(whole, changes), "a.jpg").pixels.shape[2] == 3
        except InputError as error:
            assert str(error).startswith("a.jpg: ") and "\n" not in str(error)

    check()


@settings(seeded, max_examples=40)
@given(damage)
def test_a_damaged_video_is_read_or_named(clip, tmp_path, changes):
    (path := tmp_path / "a.mp4").write_bytes(damaged(clip.read_bytes(), changes))
    try:
        assert (np.diff([frame.time_s for frame in read_video(path)]) > 0).all()
    except InputError as error:
        assert str(error).startswith(f"{path}: ")


@seeded
@given(st.text(st.characters(exclude_characters="\\"), min_size=1), randoms)
def test_labels_come_back_as_they_were_written(tmp_path, name, random):
    points = np.where(random.random((21, 1)) < 0.3, np.nan, random.normal(0, 999, (21, 2)))
    hand = LabelledHand("left", points, random.normal(0, 50, 21))
    write_labels(path := tmp_path / "a.jsonl", Labels(tmp_path, name, {name: [hand]}))
    (read,) = read_labels(path).photos[name]
    np.testing.assert_allclose(read.keypoints_px, points, atol=0.006)
    np.testing.assert_allclose(read.depths_px, hand.depths_px, atol=0.006)


@settings(seeded, max_examples=300)
@given(st.sampled_from(["photos", "photo", "hands", "side", "keypoints_px", "images", "id", "keypoints"]), values)
def test_labels_with_any_value_in_a_field_are_read_or_named(tmp_path, field, value):
    def record(**fields):
        return fields | ({field: value} if field in fields else {})

    hands = [record(side="left", keypoints_px=[[1, 2]] * 21)]
    lines = [record(format=1, photos="."), record(photo="a.jpg", hands=hands)]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, lines)))
    annotations = [record(image_id=1, keypoints=[1] * 63, side="left")]
    (tmp_path / "a.json").write_text(json.dumps(record(images=[record(id=1, file_name="a")], annotations=annotations)))
    for read, path in ((read_labels, tmp_path / "a.jsonl"), (read_coco, tmp_path / "a.json")):
        try:
            assert all(hand.keypoints_px.shape == (21, 2) for hands in read(path).photos.values() for hand in hands)
        except InputError as error:
            assert str(error).startswith(str(path))


@seeded
@given(real_cameras, st.sampled_from([",", ", ", ";", "\t", " ", "\r\n"]), st.text("0123456789.,;-e \n", max_size=30))
def test_intrinsics_come_back_with_any_separator_and_noise_is_no_crash(camera, separator, noise):
    assert read_intrinsics(separator.join(map(repr, (camera.fx, camera.fy, camera.cx, camera.cy)))) == camera
    with suppress(InputError):
        assert read_intrinsics(noise).fx > 0


@seeded
@given(st.lists(st.lists(st.sampled_from(["a", "A", ".jpg", ".png", "-2", "/", "../", ".rig"]), min_size=1)))
def test_no_two_results_share_a_file_or_leave_their_folder(parts):
    stems = distinct_stems({number: Path("".join(name) + ".jpg") for number, name in enumerate(parts)}).values()
    files = [f"{stem}.{suffix}".casefold() for stem in stems for suffix in ("json", "glb", "rig.glb", "overlay.jpg")]
    assert len(set(files)) == 4 * len(parts)
    assert not any(stem.is_absolute() or ".." in stem.parts for stem in stems)
