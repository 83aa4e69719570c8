import json
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest

from handkb import HandEstimator, InputError
from handkb.cli.inputs import batches, in_batches
from handkb.cli.main import main
from handkb.imaging.photo import read_photo
from handkb.runtime import graphs


def assert_same_hands(ours, theirs, tolerance_m):
    assert [hand.side for hand in ours] == [hand.side for hand in theirs] != []
    for one, other in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(
            one.vertices_m - one.joints_m[0], other.vertices_m - other.joints_m[0], atol=tolerance_m
        )
        np.testing.assert_allclose(one.joint_radius_mm, other.joint_radius_mm, atol=1000 * tolerance_m)
        np.testing.assert_allclose(one.keypoints_px, other.keypoints_px, atol=4000 * tolerance_m)
        np.testing.assert_array_equal(one.faces, other.faces)


def test_onnx_runtime_and_torch_give_the_same_hands(estimator, examples):
    """Rounding moves a crop by a hair, which can change some of its pixels by one level."""
    slow = HandEstimator(runtime="torch")
    for path in examples.values():
        pixels = read_photo(path).pixels
        pair = np.hstack([pixels, pixels[:, ::-1]])
        assert_same_hands(*(sorted(e.predict(pair), key=lambda hand: hand.side) for e in (estimator, slow)), 1e-4)


def test_a_batch_gives_what_single_photos_give(estimator, examples):
    photos = [examples["victory"], np.zeros((50, 50, 3), np.uint8), examples["spread"]]
    first, none, last = estimator.predict_batch(photos)
    assert none == [] == estimator.predict_batch([])
    assert_same_hands(first + last, estimator.predict(photos[0]) + estimator.predict(photos[2]), 1e-6)
    with pytest.raises(InputError, match="takes a list"):
        estimator.predict_batch(str(photos[0]))


def test_a_second_run_on_the_cpu_needs_no_torch(estimator, examples, tmp_path):
    code = "import sys; from handkb.cli.main import main; sys.exit(main(sys.argv[1:]) or 'torch' in sys.modules)"
    call = ["predict", examples["spread"], "--out", tmp_path, "--device", "cpu"]
    subprocess.run([sys.executable, "-c", code, *call], check=True)
    assert (tmp_path / "spread.glb").exists()


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:500], lambda b: b[:900] + b"?" + b[901:]])
def test_a_translation_is_made_once_and_again_if_damaged(tmp_path, monkeypatch, damage):
    monkeypatch.setenv("HANDKB_HOME", str(tmp_path))
    built = []

    def load():
        return list(graphs.cached("name", lambda: built.append(1) or bytes(range(250)) * 4))

    assert load() == load() == [*range(250)] * 4 and len(built) == 1
    (path,) = tmp_path.glob("compiled/*")
    path.write_bytes(damage(path.read_bytes()))
    assert load() == load() == [*range(250)] * 4 and len(built) == 2


def test_the_cache_is_bounded_and_optional(tmp_path, monkeypatch):
    monkeypatch.setenv("HANDKB_HOME", str(tmp_path))
    for number in range(graphs.KEPT + 3):
        graphs.cached(number, lambda: b"0")
    files = list(tmp_path.glob("compiled/*"))
    assert len(files) == graphs.KEPT
    monkeypatch.setenv("HANDKB_HOME", str(files[0]))  # Nothing can be written below a file.
    assert graphs.cached("name", lambda: b"1") == b"1"


def test_an_exported_checkpoint_needs_only_onnx_runtime(examples, tmp_path):
    estimator = HandEstimator(refine=False)
    assert main(["export", "--out", str(tmp_path / "hand.onnx")]) == 0
    assert b"handkb/network" not in (tmp_path / "hand.onnx").read_bytes()
    session = onnxruntime.InferenceSession(tmp_path / "hand.onnx")
    assert json.loads(session.get_modelmeta().custom_metadata_map["handkb"])["architecture"]["members"] == 5
    photos = [read_photo(path) for path in list(examples.values())[:3]]
    crops = np.stack([estimator.locate(photo, side="right")[0].crop.cut(photo.pixels) for photo in photos])
    for count in (1, 3):
        poses, meshes, faces = session.run(["pose", "vertices_m", "faces"], {"crops": crops[:count]})
        for photo, pose, mesh in zip(photos[:count], poses, meshes, strict=True):
            (hand,) = estimator.predict(photo, side="right")
            np.testing.assert_allclose(pose, hand.pose, atol=1e-4)
            np.testing.assert_allclose(
                mesh @ hand.T_camera_wrist[:3, :3].T + hand.joints_m[0], hand.vertices_m, atol=1e-5
            )
            np.testing.assert_array_equal(faces, hand.faces)


def test_export_overwrites_nothing_but_an_onnx_file(tmp_path, capsys):
    (photo := tmp_path / "photo.jpg").write_text("kept")
    assert main(["export", "--out", str(photo)]) == 1
    assert "photo.jpg: expected" in capsys.readouterr().err
    assert photo.read_text() == "kept"


def test_batches_keep_their_order_and_a_large_file_ends_one(tmp_path):
    paths = [tmp_path / str(number) for number in range(20)]
    paths[2].write_bytes(bytes(10**6))
    assert [len(batch) for batch in batches(paths)] == [3, 8, 8, 1]
    assert list(in_batches(lambda batch: batch, paths, threads=2)) == paths
