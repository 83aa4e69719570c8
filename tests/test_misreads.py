"""Files that could be misread without a word: each gives its right value, or a refusal with the cause."""

import json
import shutil

import av
import numpy as np
import pytest
from conftest import run
from PIL import Image
from PIL.ExifTags import IFD, Base

from handkb import Camera, InputError, read_photo, read_video, track_video
from handkb.estimate.misfit import ORDERS
from handkb.estimate.posterior import photo_camera
from handkb.hand.intrinsics import read_intrinsics
from handkb.imaging.video import count_frames
from handkb.train.data.foreign_labels import read_foreign
from handkb.train.importing import import_labels

TRUE = {"fx": 615.5, "fy": 616.25, "cx": 320.5, "cy": 240.75}
REFUSED = {"four_numbers.txt", "normalised.json", "thousands.txt"}
OTHERWISE = {"colmap_params.txt": {"fy": 615.5}}


def test_each_camera_file_is_right_or_refused(data):
    refused = set()
    for file in (data / "cases/intrinsics").iterdir():
        try:
            camera = read_intrinsics(str(file)).for_picture((640, 480))
        except InputError:
            refused.add(file.name)
            continue
        assert {name: getattr(camera, name) for name in TRUE} == TRUE | OTHERWISE.get(file.name, {}), file
    assert refused == REFUSED


@pytest.mark.parametrize(
    ("typed", "cause"),
    [("4.25,4.25,240,135", "millimetres"), ("0.96,1.28,0.5,0.5", "shares"), ("3000,3000,2016,1512", "4032 x 3024")],
)
def test_a_camera_that_is_not_this_pictures_is_refused(data, tmp_path, capsys, typed, cause):
    assert run("predict", data / "cases/hand.png", "--intrinsics", typed, "--out", tmp_path) == 1
    assert cause in capsys.readouterr().err


def test_a_camera_may_be_a_matrix_a_tuple_or_for_a_stated_size(estimator, examples):
    lens = Camera(900, 900, 279.5, 279.5)
    for given in (lens.matrix, (900, 900, 279.5, 279.5), Camera(1800, 1800, 559.5, 559.5, size_px=(1120, 1120))):
        (hand,) = estimator.predict(examples["spread"], camera=given)
        assert hand.camera == lens
    with pytest.raises(InputError, match=r"image.shape\[1::-1\]"):
        estimator.from_keypoints(hand.keypoints_px, "right", size_px=(560, 560, 3))


@pytest.mark.parametrize(
    ("size", "taken", "focal_px", "source"),
    [
        ((400, 300), (400, 300), 300, "exif"),
        ((300, 400), (400, 300), 300, "exif"),
        ((200, 200), (400, 300), 300, "guess"),
        ((200, 150), (400, 300), 150, "guess"),
        ((260, 240), None, 212.6, "guess"),
    ],
)
def test_exif_is_trusted_only_in_a_photo_that_is_as_it_was_taken(tmp_path, size, taken, focal_px, source):
    (exif := Image.Exif()).get_ifd(IFD.Exif).update(
        {Base.FocalLengthIn35mmFilm: 26}
        | dict(zip((Base.ExifImageWidth, Base.ExifImageHeight), taken or (), strict=False))
    )
    Image.new("RGB", size).save(tmp_path / "a.jpg", exif=exif)
    camera = photo_camera(read_photo(tmp_path / "a.jpg"), None)
    assert (camera.fx, camera.source) == (pytest.approx(focal_px, abs=1), source)


def test_a_flag_as_text_drops_no_hand(data):
    assert sum(map(len, read_foreign(data / "cases/coco_iscrowd_text.json").photos.values())) == 2


@pytest.fixture
def coco(estimator, examples, tmp_path):
    """Writes the labels of one photo of 560 x 600, with changes."""
    points = estimator.predict(examples["victory"])[0].keypoints_px
    Image.open(examples["victory"]).crop((0, 0, 560, 600)).save(tmp_path / "a.jpg")

    def write(order=slice(None), size=(560, 600), **more):
        hand = {"id": 7, "image_id": 1, "side": "right", "keypoints": np.c_[points, [2] * 21][order].ravel().tolist()}
        image = {"id": 1, "file_name": "a.jpg", "width": size[0], "height": str(size[1])}
        annotations = [hand, *([hand | more] if more else [])]
        (tmp_path / "c.json").write_text(json.dumps({"images": [image], "annotations": annotations}))
        return tmp_path / "c.json"

    return write


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"keypoints": [5] * 60}, "annotation 7 has 60 numbers"),
        ({"iscrowd": "maybe"}, "a flag is 'maybe'"),
        ({"size": (1120, 1200)}, "a.jpg at 1120 x 1200.*scaled"),
        ({"size": (600, 560)}, "EXIF"),
        ({"order": ORDERS["each finger from its tip to its base"]}, "from its tip to its base, as in a.jpg"),
    ],
)
def test_labels_that_would_be_misread_are_refused(coco, changes, cause):
    assert len(import_labels(coco()).photos["a.jpg"]) == 1
    with pytest.raises(InputError, match=f"c.json.*{cause}"):
        import_labels(coco(**changes))


@pytest.mark.parametrize("more", [{"iscrowd": 1}, {"keypoints": [9, 9, 2] * 3 + [0] * 54}])
def test_a_hand_that_is_left_out_is_counted(coco, caplog, more):
    assert len(import_labels(coco(**more)).photos["a.jpg"]) == 1 and "c.json: 1 " in caplog.text


def test_folders_of_one_name_each_get_their_labels(examples, tmp_path):
    for parent, name in (("a", "spread"), ("b", "victory")):
        (tmp_path / parent / "images").mkdir(parents=True)
        shutil.copy(examples[name], tmp_path / parent / "images")
    assert run("label", tmp_path / "a/images", tmp_path / "b/images", "--out", tmp_path) == 0
    assert [list(import_labels(tmp_path / f"{p}-images.jsonl").photos) for p in "ab"] == [
        ["spread.jpg"],
        ["victory.jpg"],
    ]


@pytest.mark.parametrize("kind", ["json", "csv"])
def test_fit_takes_a_bare_list(estimator, examples, tmp_path, kind):
    points = estimator.predict(examples["victory"])[0].keypoints_px.round(1)
    rows = "x,y\r\n" + "".join(f"{x},{y}\r\n" for x, y in points)
    (file := tmp_path / f"p.{kind}").write_text(json.dumps([None, *points[1:].tolist()]) if kind == "json" else rows)
    assert run("fit", file, "--side", "right", "--out", tmp_path) == 0
    (hand,) = json.loads((tmp_path / "p.fit.json").read_text())["hands"]
    assert np.linalg.norm(hand["keypoints_px"] - points, axis=-1)[1:].mean() < 5


def test_fit_replaces_only_its_own_result_of_the_same_points(coco, tmp_path, capsys):
    fit, mine = ("fit", coco(), "--export", "obj", "--out", tmp_path), tmp_path / "a.obj"
    mine.write_text("My scan")
    assert run(*fit) == 1 and "--overwrite" in capsys.readouterr().err
    assert mine.read_text() == "My scan" and not (tmp_path / "a.json").exists()
    assert run(*fit, "--overwrite") == run(*fit) == 0
    result = (tmp_path / "a.json").read_bytes()
    coco(side="left")
    assert run(*fit) == 1 and "another input" in capsys.readouterr().err
    assert (tmp_path / "a.json").read_bytes() == result
    labels = coco().replace(tmp_path / "a.json").read_bytes()
    assert run("fit", tmp_path / "a.json", "--out", tmp_path, "--overwrite") == 1
    assert (tmp_path / "a.json").read_bytes() == labels


def test_b_frames_in_avi_come_at_even_times(data, tmp_path):
    assert run("predict", data / "cases/x264_default.avi", "--out", tmp_path) == 0
    times_s = [json.loads(line)["time_s"] for line in (tmp_path / "x264_default.jsonl").open()]
    np.testing.assert_allclose(times_s, np.arange(40) / 30, atol=1e-5)


def test_the_wrist_stays_when_the_picture_changes_its_size(data):
    frames = list(track_video(data / "cases/resize.webm"))
    wrists_m = [frame.hands[0].hand.joints_m[0] for frame in frames]
    small_m, large_m = np.split(np.array(wrists_m), 2)  # The same frames, at two sizes.
    assert len({frame.hands[0].hand.camera.fx for frame in frames}) == 2 and np.abs(large_m - small_m).max() < 0.04
    assert count_frames(data / "cases/resize.webm") == len(frames)


@pytest.mark.parametrize(
    ("name", "container", "codec"),
    [("a.MTS", "mpegts", "libx264"), ("a.mpg", "mpeg", "mpeg2video"), ("a.wmv", "asf", "wmv2")],
)
def test_camcorders_and_older_programs_clips_are_read(examples, tmp_path, name, container, codec):
    with av.open(str(tmp_path / name), "w", container) as file:
        stream = file.add_stream(codec, 25, width=288, height=288, pix_fmt="yuv420p")
        for _ in range(6):
            file.mux(stream.encode(av.VideoFrame.from_image(Image.open(examples["spread"]))))
        file.mux(stream.encode())
    assert [frame.time_s for frame in read_video(tmp_path / name)] == pytest.approx(np.arange(6) / 25, abs=1e-3)
    assert run("predict", tmp_path / name, "--out", tmp_path) == 0 and ",right," in (tmp_path / "a.csv").read_text()


def test_what_is_passed_over_is_said(desk, capsys):
    (photo := Image.open("photo.jpg")).save("moving.gif", save_all=True, append_images=[photo.rotate(5)])
    photo.save("other.gif")
    assert run("predict", ".", "moving.gif", "--out", "out", "--no-overlay") == 0
    said = capsys.readouterr().err
    assert "1 GIF(s) are passed over" in said and "other.gif" in said and "only the first is read" in said


def test_resuming_clears_a_killed_runs_files(desk):
    assert run("predict", "photo.jpg", "--out", "out") == 0
    (receipt,) = desk.glob("out/.*/*.receipt")
    (left := receipt.with_suffix(".partial")).mkdir()
    (desk / "out/photo.json").rename(left / "photo.json")
    (mine := desk / "out/notes.partial").touch()
    assert run("predict", "photo.jpg", "--resume", "--out", "out") == 0
    assert mine.exists() and (desk / "out/photo.json").exists() and not left.exists()
