"""COCO and YOLO labels, and what can be done with them."""

import json

import numpy as np
import pytest
from PIL import Image

from handkb import HandEstimator, InputError
from handkb.cli.main import main
from handkb.imaging.photo import read_photo
from handkb.train.data.foreign_labels import read_foreign
from handkb.train.data.labels import read_labels


@pytest.fixture(scope="module")
def labelled(examples):
    """Wide photos of both sides. Their labels lack the wrist, and put the index fingertip 12 pixels too high."""
    rows, estimator = [], HandEstimator(refine=False)
    for number, path in enumerate(examples.values()):
        pixels = np.pad(read_photo(path).pixels, ((0, 0), (0, 100), (0, 0)), "edge")[:, :: (1, -1)[number % 2]]
        points = estimator.predict(pixels)[0].keypoints_px - 12 * np.outer(np.arange(21) == 8, [0, 1])
        rows.append((f"{number} é.jpg", pixels, np.vstack([[np.nan] * 2, points[1:]]), ("right", "left")[number % 2]))
    return rows


@pytest.fixture(params=["yolo", "coco"])
def folder(request, labelled, tmp_path):
    root, images, annotations = tmp_path / "mine", [], []
    for part in ("images/train", "labels/train" if request.param == "yolo" else "annotations"):
        (root / part).mkdir(parents=True)
    for number, (name, pixels, points, _) in enumerate(labelled):
        Image.fromarray(pixels).save(root / "images/train" / name, quality=95)
        shown = 2 * np.isfinite(points[:, :1])
        images.append({"id": number, "file_name": f"C:\\photos\\{name}"})
        annotations.append(
            {
                "image_id": str(number),
                "category_id": 1,
                "keypoints": np.hstack([np.nan_to_num(points), shown]).ravel().tolist(),
            }
        )
        if request.param == "yolo":
            values = np.hstack([np.nan_to_num((points + 0.5) / pixels.shape[1::-1]), shown]).ravel()
            (root / "labels/train" / name).with_suffix(".txt").write_text(
                f"\ufeff0 .5 .5 1 1 {' '.join(map(str, values))}\r\n\r\n", "utf-8"
            )
    if request.param == "coco":
        body = {"image_id": 0, "category_id": 2, "keypoints": [5] * 51}
        (root / "annotations/train.json").write_text(
            json.dumps({"images": images, "annotations": [*annotations, body]})
        )
    return root


def test_labels_are_converted_with_their_gaps_and_get_their_sides(folder, labelled, tmp_path):
    call = ["label", str(folder), "--convert", "--out", str(tmp_path)]
    assert [main(call), main(call)] == [0, 0]
    labels = read_labels(tmp_path / "mine.jsonl")
    for (hand,), (_, _, points, side) in zip(labels.photos.values(), labelled, strict=True):
        np.testing.assert_allclose(hand.keypoints_px, points, atol=0.01)
        assert hand.side == side


def test_evaluate_scores_2d_labels(folder, labelled, estimator, tmp_path):
    assert main(["evaluate", str(folder), "--out", str(tmp_path / "scores.json")]) == 0
    scores = json.loads((tmp_path / "scores.json").read_text())["sets"][str(folder)]["no hint"]
    photos = [(folder / "images/train" / name, points) for name, _, points, _ in labelled]
    errors = [np.linalg.norm(estimator.predict(path)[0].keypoints_px - points, axis=-1) for path, points in photos]
    assert scores["hands_found"] == 4 and scores["keypoint_error_px"] == pytest.approx(np.nanmean(errors), rel=0.1)


@pytest.mark.parametrize("folder", ["coco"], indirect=True)
def test_fit_makes_meshes_of_the_keypoints(folder, labelled, tmp_path):
    assert main(["fit", str(folder), "--out", str(tmp_path), "--export", "obj"]) == 0
    (hand,) = json.loads((tmp_path / "1 é.json").read_text())["hands"]
    assert np.nanmean(np.linalg.norm(hand["keypoints_px"] - labelled[1][2], axis=-1)) < 6
    assert (tmp_path / "1 é.obj").exists()


@pytest.mark.parametrize("folder", ["yolo"], indirect=True)
def test_fine_tuning_learns_the_labels_and_keeps_the_rest(folder, labelled, estimator, tmp_path, own_cache):
    call = ["train", "--from", "default", "--labels", str(folder), "--out", str(tmp_path / "run")]
    assert main([*call, "--recipe.epochs", "30", "--recipe.max-rounds", "1"]) == 0
    tuned, before = HandEstimator(tmp_path / "run", runtime="torch", refine=False), HandEstimator(refine=False)
    errors = np.array(
        [
            [np.linalg.norm(e.predict(p)[0].keypoints_px - k, axis=-1) for _, p, k, _ in labelled]
            for e in (before, tuned)
        ]
    ).mean(1)
    assert errors[1, 8] < 0.8 * errors[0, 8] and np.nanmean(errors[1]) < 6
    assert estimator.predict(labelled[0][1])[0].calibrated and not tuned.predict(labelled[0][1])[0].calibrated
    assert tuned.manifest.errors is None and tuned.manifest.detector.sha256 == estimator.manifest.detector.sha256
    assert main([*call[:-1], str(tmp_path / "other"), "--architecture.members", "2"]) == 1


@pytest.mark.parametrize("folder", ["yolo"], indirect=True)
def test_an_open_hands_checkpoint_cannot_start_a_run_of_mano(folder, mano_file, tmp_path, capsys):
    call = ["train", "--from", "default", "--mano", mano_file, "--labels", folder, "--out", tmp_path / "run"]
    assert main(list(map(str, call))) == 1
    assert "drop --from or --mano" in capsys.readouterr().err and not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", "0 .5 .5 1 1" + " .5" * 51, r"a.txt, line 1: 51 numbers"),
        ("a.txt", "\n0 .5 x", "a.txt, line 2: not a YOLO"),
        ("c.json", '{"annotations": []', "c.json: not a COCO"),
        (
            "c.json",
            json.dumps(
                {"images": [{"id": 1, "file_name": "b.jpg"}], "annotations": [{"image_id": 1, "keypoints": [1] * 63}]}
            ),
            "look for b.jpg",
        ),
        ("notes.md", "", "no COCO-keypoints or YOLO-pose"),
    ],
)
def test_bad_labels_are_named(tmp_path, name, text, message):
    Image.new("RGB", (8, 8)).save(tmp_path / "a.jpg")
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read_foreign(tmp_path)
