"""Rigs of cameras as calibration programs save them, and which file is which camera's."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml

from handkb import InputError, read_rig
from handkb.hand.camera_rig import CameraRig

MATRIX, LENS = np.array([[640, 0, 159.5], [0, 640, 159.5], [0, 0, 1]]), np.array([[-0.2, 0, 0, 0, 0]])
TURN, SHIFT_M = np.array([0.1, 0.9, 0]), np.array([-0.5, 0.02, 0.25])
POSES = [np.eye(4), np.vstack([np.c_[cv2.Rodrigues(TURN)[0], SHIFT_M], [0, 0, 0, 1]])]
INTRINSICS = {"M1": MATRIX, "D1": LENS, "M2": MATRIX, "D2": LENS}


def opencv(path, **fields):
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    for name, value in fields.items():
        storage.write(name, value)
    storage.release()
    return path


def extrinsics(per_metre=1000):
    return {"R": POSES[1][:3, :3], "T": per_metre * POSES[1][:3, 3:]}


def toml(path, per_metre=1000, title="cam_{}", more=""):
    tables = [
        f"[{title.format(n)}]\nsize = [320, 320]\nmatrix = {MATRIX.tolist()}\ndistortions = {LENS[0].tolist()}\n"
        f"rotation = {(n * TURN).tolist()}\ntranslation = {(n * per_metre * SHIFT_M).tolist()}\n{more}\n"
        for n in range(2)
    ]
    path.write_text("".join([*tables, "[metadata]\nerror = 0.3\n"]))
    return path


def own(path, top=(("unit", "m"),), **changes):
    camera = {"matrix": MATRIX.tolist(), "distortion": LENS[0].tolist()}
    cameras = [camera | {"T_camera_world": pose.tolist()} | changes for pose in POSES]
    path.write_text(json.dumps(dict(top) | {"cameras": cameras}), "utf-8-sig")
    return path


def assert_is_the_rig(rig):
    np.testing.assert_allclose(rig.T_camera_world, POSES, atol=1e-6)
    for camera in rig.cameras:
        assert camera.project(np.array([0.5, 0, 1])) == pytest.approx([159.5 + 320 * 0.95, 159.5])


def test_three_formats_give_one_rig(tmp_path):
    assert_is_the_rig(read_rig(opencv(tmp_path / "stereo.yml", **INTRINSICS, **extrinsics(100)), "cm"))
    assert_is_the_rig(read_rig(toml(tmp_path / "calibration.toml")))
    assert_is_the_rig(read_rig(own(tmp_path / "own.json")))
    with pytest.raises(InputError, match="own.json.*unit"):
        read_rig(tmp_path / "own.json", "mm")


@pytest.mark.parametrize("suffix", ["yml", "xml", "json"])
def test_opencvs_one_file_or_two(tmp_path, suffix):
    rectified = {"R1": np.eye(3), "R2": np.eye(3), "P1": np.eye(3, 4), "P2": np.eye(3, 4), "Q": np.eye(4)}
    assert_is_the_rig(read_rig(opencv(tmp_path / f"stereo.{suffix}", **INTRINSICS, **extrinsics(), **rectified)))
    first = opencv(tmp_path / f"intrinsics.{suffix}", **INTRINSICS)
    with pytest.raises(InputError, match=f"no pose.*R and T.*put extrinsics.{suffix} beside it"):
        read_rig(first)
    second = opencv(tmp_path / f"extrinsics.{suffix}", **extrinsics(), **rectified)
    assert_is_the_rig(read_rig(first))
    assert_is_the_rig(read_rig(second))
    first.unlink()
    with pytest.raises(InputError, match=f"no camera.*put intrinsics.{suffix} beside it"):
        read_rig(second)


def test_opencvs_files_joined_below_a_comment(tmp_path):
    parts = opencv(tmp_path / "a.yml", **INTRINSICS), opencv(tmp_path / "b.yml", **extrinsics())
    (tmp_path / "joined.yml").write_text("# My rig\n" + "".join(part.read_text() for part in parts))
    assert_is_the_rig(read_rig(tmp_path / "joined.yml"))


def test_r_and_t_start_from_the_left_camera_wherever_it_stands_in_the_file(tmp_path):
    np.savez(tmp_path / "c.npz", mtxR=MATRIX * [[2], [2], [1]], distR=LENS, mtxL=MATRIX, distL=LENS, **extrinsics())
    assert [camera.fx for camera in read_rig(tmp_path / "c.npz").cameras] == [640, 1280]


def test_kalibrs_chain_leads_from_camera_to_camera(tmp_path):
    camera = {
        "intrinsics": [640, 640, 159.5, 159.5],
        "distortion_model": "radtan",
        "distortion_coeffs": [-0.2, 0, 0, 0],
    }
    step = np.eye(4) + np.eye(4, k=3)
    chain = {"cam0": camera} | {f"cam{n}": camera | {"T_cn_cnm1": T.tolist()} for n, T in ((1, POSES[1]), (2, step))}
    (tmp_path / "camchain.yaml").write_text(yaml.dump(chain))
    rig = read_rig(tmp_path / "camchain.yaml")
    assert_is_the_rig(rig.for_views([Path("cam0.mp4"), Path("cam1.mp4")]))
    np.testing.assert_allclose(rig.T_camera_world[2][:3, 3], SHIFT_M + [1, 0, 0])


def test_caliscopes_rig_is_in_metres_and_without_the_cameras_that_it_could_not_place(tmp_path, caplog):
    path = toml(tmp_path / "camera_array.toml", 1, "cameras.{}", "rotation_count = 0\nignore = false")
    unplaced = f'[cameras.2]\nrotation_count = 0\nmatrix = {MATRIX.tolist()}\nrotation = "null"\ntranslation = "null"'
    path.write_text(path.read_text() + unplaced)
    assert_is_the_rig(rig := read_rig(path))
    assert rig.for_views([Path("port_1.mp4"), Path("port_0.mp4")]).names == ["cam_1", "cam_0"] and not caplog.text


def test_a_rig_without_a_unit(tmp_path, caplog):
    np.testing.assert_allclose(read_rig(own(tmp_path / "a.json", ()), "cm").T_camera_world[1][:3, 3], SHIFT_M / 100)
    assert not caplog.text
    assert_is_the_rig(read_rig(toml(tmp_path / "metres.toml", 1)))
    assert "--rig-unit m" in caplog.text


def test_no_field_of_our_json_is_dropped(tmp_path):
    assert_is_the_rig(read_rig(own(tmp_path / "a.json", distortion=None, distortions=LENS.tolist(), fisheye="false")))
    with pytest.raises(InputError, match="a.json: .*unknown field 'fishey'"):
        read_rig(own(tmp_path / "a.json", fishey=True))


def test_four_coefficients_need_their_model(tmp_path):
    fields = INTRINSICS | {"D1": LENS[:, :4], "D2": LENS[:, :4]} | extrinsics()
    with pytest.raises(InputError, match="which is it.*fisheye"):
        read_rig(opencv(tmp_path / "a.yml", **fields))
    assert [camera.fisheye for camera in read_rig(opencv(tmp_path / "a.yml", **fields, fisheye=1)).cameras] == [
        True
    ] * 2


def matched(names, files):
    rig = CameraRig(list(range(len(names))), [np.eye(4)] * len(names), names)
    return rig.for_views(list(map(Path, files.split()))).cameras


@pytest.mark.parametrize(
    ("names", "files", "cameras"),
    [
        (["left", "right"], "Right_take1.jpg Left_take1.jpg", [1, 0]),
        (["left", "right"], "take1RIGHTcam.mp4 take1leftcam.mp4", [1, 0]),
        (["left", "right"], "left_hand_right.mp4 left_hand_left.mp4", [1, 0]),
        (["left", "right"], "right/take.mp4 left/take.mp4", [1, 0]),
        (["left", "top_left", "top"], "a-Top-Left.mp4 a-left.mp4", [1, 0]),
        (["A", "B"], "data-camB-take.avi data-cama-take.avi", [1, 0]),
        (["cam_1", "cam_10", "cam_2"], "Cam10_take2.mp4 Camera_001_take2.mp4", [1, 0]),
        (["1", "2"], "day1_2.mp4 day1_1.mp4", [1, 0]),
    ],
)
def test_files_find_their_cameras_by_name(caplog, names, files, cameras):
    assert matched(names, files) == cameras and not caplog.text


def test_order_decides_only_where_no_name_contradicts_it_and_is_said(caplog):
    assert matched(["", ""], "cam_2.jpg cam_1.jpg") == [0, 1]
    assert "by their order, not by name: cam_2.jpg is camera 1, cam_1.jpg is camera 2" in caplog.text
    assert matched(["left", "right"], "left.jpg b.jpg") == [0, 1]
    with pytest.raises(InputError, match="right.jpg is named after right but given for left"):
        matched(["left", "right"], "right.jpg b.jpg")
    with pytest.raises(InputError, match="3 cameras for 2 views"):
        matched(["a", "b", "c"], "x.jpg y.jpg")
