"""Labels, intrinsics and settings, as editors and spreadsheets save them."""

import json
import shutil

import numpy as np
import pytest
from conftest import run
from PIL import Image

from handkb import CheckpointError, InputError
from handkb.core.run import STATE, claim_folder
from handkb.hand.camera import Camera
from handkb.hand.intrinsics import read_intrinsics
from handkb.runtime.manifest import find_checkpoint, read_manifest
from handkb.train.data.foreign_labels import read_annotations, read_foreign
from handkb.train.data.labels import read_labels

POINTS = np.arange(42).reshape(21, 2) + 1.5


@pytest.fixture(params=["utf-8", "utf-8-sig"])
def save(request):
    return lambda path, text: path.write_text(text, request.param, newline="\r\n")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "my photos/sub").mkdir(parents=True)
    Image.new("RGB", (100, 50)).save(tmp_path / "my photos/sub/é.jpg")
    return tmp_path


@pytest.mark.parametrize("name", ["labels.jsonl", "labels.json"])
def test_labels_with_a_mark_backslashes_and_numbers_as_text(folder, save, name):
    hand = {"side": "Left", "keypoints_px": POINTS.astype(str).tolist()}
    records = [{"format": "1", "photos": ".\\my photos"}, {"photo": "sub\\é.jpg", "hands": [hand]}]
    save(folder / name, "\n\n".join(json.dumps(record, ensure_ascii=False) for record in records))
    album, photos = read_annotations(folder / name)
    ((points, side),) = photos["sub/é.jpg"]
    assert (album, side, points.tolist()) == (folder / "my photos", "left", POINTS.tolist())


@pytest.mark.parametrize(
    ("line", "field"), [({"photo": None, "hands": []}, "photo"), ({"photo": "a", "hands": {}}, "hands")]
)
def test_a_label_field_of_another_type_is_named(tmp_path, line, field):
    (tmp_path / "a.jsonl").write_text('{"format": 1, "photos": "."}\n' + json.dumps(line))
    with pytest.raises(InputError, match=rf"a.jsonl, line 2: .*\$\.{field}"):
        read_labels(tmp_path / "a.jsonl")


def test_coco_with_a_mark_and_numbers_as_text(folder, save):
    annotation = {"image_id": "7", "keypoints": POINTS.ravel().astype(str).tolist()}
    content = {"images": [{"id": 7, "file_name": "sub\\é.jpg"}], "annotations": [annotation]}
    save(folder / "my photos/coco.json", json.dumps(content, indent=1, ensure_ascii=False))
    assert read_foreign(folder / "my photos").photos["sub/é.jpg"][0].keypoints_px.tolist() == POINTS.tolist()


@pytest.mark.parametrize("separator", [" ", ",", ", ", "\t", ";"])
def test_yolo_with_any_separator(folder, save, separator):
    line = separator.join(map(str, [0, 0.5, 0.5, 1, 1, *((POINTS + 0.5) / [100, 50]).ravel()])) + "\n"
    save(folder / "my photos/sub/é.txt", line)
    np.testing.assert_allclose(read_foreign(folder).photos["my photos/sub/é.jpg"][0].keypoints_px, POINTS)


def test_yolo_with_decimal_commas_is_refused_even_if_the_count_fits(folder, save):
    save(folder / "my photos/sub/é.txt", "0 0,5 0,5 1 1" + " 0,5" * 19 + " 0" * 23)
    with pytest.raises(InputError, match="é.txt, line 1: .*comma in 0,5"):
        read_foreign(folder)


@pytest.mark.parametrize(
    "text",
    [
        "600.5;610;320.5;240\n",
        "fx = 600.5\nfy = 610\ncx = 320.5\ncy = 240\n",
        "cx,cy,width,fx,fy\n320.5,240,640,600.5,610\n",
        'cy;cx;fy;fx\n"240";"320.5";"610";"600.5"\n',
        "cx,320.5\ncy,240\nfx,600.5\nfy,610\n",
        "600.5\t0\t320.5\n0\t610\t240\n0\t0\t1\n",
        '{"cx": "320.5", "cy": "240", "fx": "600.5", "fy": "610"}',
    ],
)
def test_intrinsics_from_a_spreadsheet(tmp_path, save, text):
    save(tmp_path / "camera.csv", text)
    assert read_intrinsics(str(tmp_path / "camera.csv")) == Camera(600.5, 610, 320.5, 240)


@pytest.mark.parametrize("text", ["600,610,320,240", "600,610 320,240", "[600, 610, 320, 240]"])
def test_commas_between_whole_numbers_are_separators(text):
    assert read_intrinsics(text) == Camera(600, 610, 320, 240)


def test_another_column_does_not_stand_in_for_a_missing_one(tmp_path):
    (tmp_path / "k.csv").write_text("fx,fy,cx,width\n600,600,320,640")
    with pytest.raises(InputError, match="k.csv: holds no number for cy"):
        read_intrinsics(str(tmp_path / "k.csv"))


def test_a_manifest_and_a_runs_settings_survive_an_editor(tmp_path, save):
    save(tmp_path / "manifest.json", (find_checkpoint("default") / "manifest.json").read_text())
    assert read_manifest(tmp_path).calibration == read_manifest("default").calibration
    claim_folder(tmp_path, {"seed": 1})
    (tmp_path / STATE).touch()
    save(tmp_path / "config.json", (tmp_path / "config.json").read_text())
    with pytest.raises(InputError, match="seed = 1, not 2"):
        claim_folder(tmp_path, {"seed": 2})


def test_a_setting_as_text_and_an_old_encoding_are_named(tmp_path):
    manifest = json.loads((find_checkpoint("default") / "manifest.json").read_text())
    manifest["fitted"]["calibration"]["factors"] = {"photo": {"joint": "2.5"}}
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(CheckpointError, match="manifest.json.*`float`, got `str`.*factors.*joint"):
        read_manifest(tmp_path)
    for encoding in ("cp1252", "utf-16"):
        (tmp_path / "a.jsonl").write_text('{"format": 1, "photos": "é"}', encoding)
        with pytest.raises(InputError, match="a.jsonl: not UTF-8"):
            read_labels(tmp_path / "a.jsonl")


def test_labelling_goes_on_in_a_file_that_an_editor_saved(tmp_path, examples):
    (album := tmp_path / "photos").mkdir()
    for name in ("spread", "victory"):
        shutil.copy(examples[name], album)
        assert run("label", album, "--out", tmp_path) == 0
        (path := tmp_path / "photos.jsonl").write_text(path.read_text().rstrip(), "utf-8-sig", newline="\r\n")
    assert list(read_labels(path).photos) == ["spread.jpg", "victory.jpg"]
