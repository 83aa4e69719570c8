"""Rigs of cameras as calibration programs save them, and which file is which camera's."""

import json

import cv2
import numpy as np
import pytest

from handkb import InputError, read_rig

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
