"""Parquet, read back by pyarrow, against the JSON of the same run."""

import json
import sys
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest
from conftest import run
from scipy.spatial.transform import Rotation

from handkb import export_hands
from handkb.export import parquet
from handkb.track.tracker import TrackedFrame, TrackedHand


@pytest.fixture(scope="module")
def hand(estimator, examples):
    return estimator.predict(examples["victory"])[0]


def test_a_clips_table_holds_what_its_json_does_in_under_a_kilobyte_a_hand(desk, monkeypatch):
    monkeypatch.setattr(parquet, "GROUP_ROWS", 20)
    assert run("predict", "clip.mp4", "--export", "parquet", "--no-overlay") == 0
    frames = list(map(json.loads, (desk / "out/clip.jsonl").read_text().splitlines()))
    hands, file = [frame | hand for frame in frames for hand in frame["hands"]], pq.ParquetFile("out/clip.parquet")
    assert file.num_row_groups == 2 and (desk / "out/clip.parquet").stat().st_size < 1000 * len(hands)
    assert json.loads(file.metadata.metadata[b"handkb"])["digest"] == frames[0]["digest"]
    bounds = {"keypoints_px": 0.01, "joints_m": 1e-5, "joint_radius_mm": 0.04, "pose": 2e-4, "T_camera_wrist": 1e-5}
    for row, hand in zip(file.read().to_pylist(), hands, strict=True):
        assert row["source"] == "clip.mp4" and row["time_s"] == pytest.approx(hand["time_s"], abs=1e-6)
        assert all(row[name] == hand[name] for name in ("frame", "identity", "side", "verdict", "filled"))
        for name, bound in bounds.items():
            np.testing.assert_allclose(row[name], np.ravel(hand[name]), atol=bound, rtol=0)


def test_a_row_gives_the_bones_rotations_and_rebuilds_the_mesh(estimator, hand, tmp_path):
    (path,) = export_hands(tmp_path / "a", [hand], estimator, ["parquet"])
    (row,) = pq.read_table(path).to_pylist()
    turns = Rotation.from_rotvec(np.reshape(row["bone_rotation_vectors"], (16, 3))).as_matrix()
    np.testing.assert_allclose(turns, hand.bone_rotations, atol=3e-4)
    pose, placement = np.reshape(row["pose"], (15, 3)), np.reshape(row["T_camera_wrist"], (4, 4))
    mesh = estimator.rebuild(pose, np.array(row["shape"]), placement, row["side"], row["scale"])
    np.testing.assert_allclose(mesh.vertices_m, hand.vertices_m, atol=1e-4)


def test_a_name_that_is_no_text_and_a_table_without_a_hand_are_written(hand, tmp_path):
    for name, hands in (("caf\udce9.mp4", [TrackedHand(1, replace(hand, side="left"))]), ("empty.mp4", [])):
        (table := parquet.ParquetTable({"source": name})).add(TrackedFrame(0, 0.0, hands))
        table.write(tmp_path / f"{len(hands)}.parquet")
    assert pq.read_table(tmp_path, columns=["source", "side"]).to_pylist() == [
        {"source": r"caf\udce9.mp4", "side": "left"}
    ]


def test_fewer_files_can_be_asked_for_and_the_rest_added_later(desk, capsys):
    def files(*flags):
        assert run("predict", "photo.jpg", "--resume", *flags) == 0
        return sorted(path.name for path in desk.glob("out/photo.*")), "done before" in capsys.readouterr().out

    assert files("--only-parquet") == (["photo.parquet"], False)
    assert files("--no-overlay") == (["photo.glb", "photo.json", "photo.parquet"], False)
    assert files() == (everything := ["photo.glb", "photo.json", "photo.overlay.jpg", "photo.parquet"], False)
    assert files("--only-parquet") == files("--no-overlay") == (everything, True)
    assert pq.read_table("out/photo.parquet")["source"].to_pylist() == ["photo.jpg"]


def test_without_pyarrow_it_says_what_to_install(desk, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert run("predict", "clip.mp4", "--only-parquet") == 1
    assert "pip install pyarrow" in capsys.readouterr().err and not list(desk.glob("out/*"))
