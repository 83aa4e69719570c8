"""Ordinary files give the hand that a clean JPEG gives."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from conftest import run
from photo_files import COLOUR, GREY, encoded, grey, oriented
from PIL import Image

from handkb import HandEstimator, InputError
from handkb.cli.inputs import distinct_stems
from handkb.imaging.photo import decode_photo, read_photo, upright_size


@pytest.fixture(scope="module")
def picture(examples):
    return read_photo(examples["victory"]).pixels[::2, 40:-40:2].copy()


@pytest.fixture(scope="module")
def results(tmp_path_factory, picture):
    """Of one call on a folder that holds every kind of file, and junk."""
    folder, out = tmp_path_factory.mktemp("photos"), tmp_path_factory.mktemp("out")
    files = {name: save(picture) for name, save in (COLOUR | GREY).items()}
    files["clean.jpg"], files["clean grey.jpg"] = (encoded(a, "JPEG", quality=95) for a in (picture, grey(picture)))
    files |= {"sub/a.jpg": files["clean.jpg"], ".thumbnails/a.png": files["palette.png"]}
    files |= dict.fromkeys([".DS_Store", "._a.jpg", "notes.txt", "Thumbs.db", "__MACOSX/._b.jpg"], b"junk")
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)
    assert run("predict", folder, "--out", out) == 0
    records = [json.loads(path.read_text()) for path in out.rglob("*.json")]
    return {Path(record["photo"]).relative_to(folder).as_posix(): record["hands"] for record in records}


@pytest.mark.parametrize("name", [*COLOUR, *GREY])
def test_each_kind_of_file_gives_the_clean_jpegs_hand(results, name):
    (hand,), (clean,) = results[name], results["clean.jpg" if name in COLOUR else "clean grey.jpg"]
    assert hand["side"] == clean["side"] == "right"
    assert np.linalg.norm(np.subtract(hand["keypoints_px"], clean["keypoints_px"]), axis=-1).mean() < 2
    assert np.degrees(np.abs(np.subtract(hand["pose"], clean["pose"]))).mean() < 2


def test_junk_is_passed_over_and_equal_stems_all_keep_their_results(results):
    assert set(results) == {*COLOUR, *GREY, "clean.jpg", "clean grey.jpg", "sub/a.jpg"}


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF"])
def test_all_eight_orientations_come_upright(picture, tmp_path, kind):
    small = picture[::4, ::4]
    for orientation in range(1, 9):
        (path := tmp_path / "a.jpg").write_bytes(oriented(small, kind, orientation))
        assert upright_size(path) == small.shape[1::-1], orientation
        for source in (path, Image.open(path)):
            assert np.abs(read_photo(source).pixels.astype(int) - small).mean() < 4, orientation


def test_transparency_becomes_white(picture):
    assert (decode_photo(COLOUR["alpha.png"](picture), "a").pixels[:6] == 255).all()


def test_a_named_file_is_a_photo_or_a_video_by_its_content(examples, clip, tmp_path):
    for name, source in {"photo.mov": examples["spread"], "bare": examples["spread"], "video.jpg": clip}.items():
        (tmp_path / name).write_bytes(source.read_bytes())
    assert run("predict", *tmp_path.iterdir(), "--out", tmp_path / "out") == 0
    assert sorted(path.name for path in (tmp_path / "out").glob("*.json*")) == [
        "bare.json",
        "photo.json",
        "video.jsonl",
    ]


@pytest.mark.parametrize("name", ["x" * 251 + ".jpg", os.fsdecode(b"caf\xe9.jpg"), "two\nlines\x1b[2J.jpg"])
def test_an_awkward_name_gets_its_result_and_one_plain_line(examples, tmp_path, capsys, name):
    (tmp_path / name).write_bytes(examples["spread"].read_bytes())
    assert run("predict", tmp_path, "--out", tmp_path / "out") == 0
    (line,), (record,) = capsys.readouterr().out.splitlines(), (tmp_path / "out").glob("*.json")
    assert line.isprintable() and json.loads(record.read_text())["photo"] == str(tmp_path / name)


def test_stems_differ_on_every_file_system_and_from_exports():
    names = ["\u00e9.jpg", "e\u0301.jpg", "B.jpg", "b.JPG", "c.jpg", "c.rig.jpg", "../d.jpg"]
    stems = distinct_stems({name: Path(name) for name in names})
    assert list(map(str, stems.values())) == ["\u00e9.jpg", "e\u0301.jpg-2", "B.jpg", "b.JPG-2", "c", "c.rig.jpg", "d"]


def test_arrays_of_any_memory_order_grey_or_alpha_are_read(picture):
    opaque = np.dstack([picture, np.full(picture.shape[:2], 255, np.uint8)])
    for array in (np.asfortranarray(picture), picture[..., ::-1].copy()[..., ::-1], opaque):
        np.testing.assert_array_equal(read_photo(array).pixels, picture)
    for array in (grey(picture), grey(picture)[..., None]):
        np.testing.assert_array_equal(read_photo(array).pixels, np.dstack([grey(picture)] * 3))


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros((9, 9, 3), np.float32), "dtype float32"),
        (np.zeros((9, 9, 3), np.uint16), "dtype uint16"),
        (np.zeros((3, 9, 9), np.uint8), r"shape \(3, 9, 9\).*transpose"),
        (np.zeros((2, 9, 9, 3), np.uint8), r"shape \(2, 9, 9, 3\)"),
        (np.zeros((0, 9, 3), np.uint8), r"shape \(0, 9, 3\)"),
        (type("Tensor", (), {"__array__": lambda _: np.zeros((9, 9, 3), np.uint8)})(), "not Tensor"),
    ],
)
def test_other_arrays_are_refused_by_name(estimator, array, message):
    with pytest.raises(InputError, match=message):
        estimator.predict(array)


def test_a_very_wide_panorama_is_read(estimator, picture):
    wide = np.pad(picture, ((0, 0), (40_000, 0), (0, 0)), "edge")
    (hand,), (alone,) = estimator.predict(wide, box=(40_000, 0, *wide.shape[1::-1])), estimator.predict(picture)
    assert np.abs(hand.keypoints_px - [40_000, 0] - alone.keypoints_px).mean() < 4


@pytest.mark.parametrize("runtime", ["auto", "torch"])
def test_one_estimator_serves_many_threads_from_its_first_call(examples, runtime):
    shared, paths = HandEstimator(runtime=runtime), [*examples.values()] * 3
    with ThreadPoolExecutor(6) as pool:
        together = list(pool.map(shared.predict, paths))
    alone = {path: shared.predict(path)[0] for path in examples.values()}
    for path, (hand,) in zip(paths, together, strict=True):
        np.testing.assert_allclose(hand.vertices_m, alone[path].vertices_m, atol=1e-5)
        np.testing.assert_allclose(hand.joint_radius_mm, alone[path].joint_radius_mm, atol=1e-2)
