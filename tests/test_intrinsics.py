"""A calibration file gives the camera and the lens that it states, or a refusal with the cause."""

import json

import numpy as np
import pytest

from handkb import Camera, InputError, read_photo, read_rig
from handkb.hand.intrinsics import read_intrinsics

MATRIX = [[600, 0, 320], [0, 610, 240], [0, 0, 1]]
NAMED = "fx: 600\nfy: 610\ncx: 320\ncy: 240\n"
FIVE, FOUR = (-0.3, 0.1, 0.01, 0.02, 0.0), (-0.3, 0.1, 0.01, 0.02)
KALIBR = (
    "cam0:\n  camera_model: {}\n  intrinsics: [600, 610, 320, 240]\n  distortion_model: {}\n  distortion_coeffs: {}"
)
REALSENSE = 'Intrinsic of "Color" / 640x480\n PPX: 320\n PPY: 240\n Fx: 600\n Fy: 610\n Distortion: \t{}\n Coeffs: {}'


def read(tmp_path, text, name="camera.txt"):
    (tmp_path / name).write_text(text, "utf-8")
    return read_intrinsics(str(tmp_path / name))


@pytest.mark.parametrize(
    ("text", "distortion", "fisheye"),
    [
        (json.dumps({"mtx": MATRIX, "dist": [FIVE], "newcameramtx": MATRIX[::-1], "new_K": [1] * 9}), FIVE, False),
        (json.dumps({"K": MATRIX, "D": FOUR, "fisheye": "false"}), FOUR, False),
        (json.dumps({"K": MATRIX, "D": FOUR, "model": "fisheye"}), FOUR, True),
        (json.dumps({"K": MATRIX, "D": [0] * 4}), (), False),
        (json.dumps({"lens": {"k1": -0.3, "k2": 0.1, "p1": 0.01, "p2": 0.02}, "camera": {"K": MATRIX}}), FIVE, False),
        (json.dumps({"intrinsics": {"K": MATRIX}, "distortion": {"coefficients": FIVE}}), FIVE, False),
        (json.dumps({"K": MATRIX, "RadialDistortion": FIVE[:2], "TangentialDistortion": FIVE[2:4]}), FIVE, False),
        (json.dumps({"ir_K": [1] * 9, "ir_dist": [1] * 5, "rgb_K": MATRIX, "rgb_dist": FIVE}), FIVE, False),
        (KALIBR.format("pinhole", "radtan", list(FOUR)), FOUR, False),
        (KALIBR.format("pinhole", "equidistant", list(FOUR)), FOUR, True),
        (NAMED + "Camera.type: KannalaBrandt8\nCamera.k1: -0.3\nCamera.k2: 0.1\nk3: 0.01\nk4: 0.02", FOUR, True),
        (NAMED + f"distortion_model: rational_polynomial\nD: {[*FIVE, 1, 2, 3]}", (*FIVE, 1, 2, 3), False),
        (f"camera matrix\n{np.array(MATRIX)}\ndistortion\n\N{MINUS SIGN}0.3 0.1 0.01 0.02 0", FIVE, False),
        (f"K = np.array({MATRIX})\nD = np.array({list(FOUR)})\nfisheye = True", FOUR, True),
        ("cx,cy,fx,fy,k1,k2,p1,p2\n320,240,600,610,-0.3,0.1,0.01,0.02", FIVE, False),
        (f"Camera matrix (K):\n{MATRIX}\nDistortion coefficients (k1, k2, p1, p2, k3):\n{FIVE}", FIVE, False),
        (NAMED + "focal_length: 4.2 mm\nresolution: HD", (), False),
        ("# cx cy fx fy\n320 240 600 610", (), False),
        ("fx 600 fy 610 cx 320 cy 240\nk1 -0.3 k2 0.1 p1 0.01 p2 0.02", FIVE, False),
        ("1 OPENCV 640 480 600 610 320 240 -0.3 0.1 0.01 0.02", FIVE, False),
        ("1 OPENCV_FISHEYE 640 480 600 610 320 240 -0.3 0.1 0.01 0.02", FOUR, True),
        (REALSENSE.format("Brown Conrady", "-0.3 0.1 0.01 0.02 0"), FIVE, False),
        (REALSENSE.format("Kannala Brandt4", "-0.3 0.1 0.01 0.02 0"), FOUR, True),
    ],
)
def test_the_stated_lens_is_read(tmp_path, text, distortion, fisheye):
    assert read(tmp_path, text) == Camera(600, 610, 320, 240, "given", distortion, fisheye)


def test_only_the_pictures_size_is_taken_for_it(tmp_path):
    text = NAMED + "board_width: 19\nboard_height: 16\nsquare_size: 25\n"
    assert [read(tmp_path, text + size).size_px for size in ("", "resolution: 640x480")] == [None, (640, 480)]


def test_an_npz_file_keeps_its_lens(tmp_path):
    np.savez(tmp_path / "c.npz", cameraMatrix=MATRIX, distCoeffs=[FOUR], fisheye=True, rvecs=np.ones((20, 3, 1)))
    assert read_intrinsics(str(tmp_path / "c.npz")) == Camera(600, 610, 320, 240, "given", FOUR, True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (json.dumps({"K": MATRIX, "D": FOUR}), "four coefficients.*`fisheye`"),
        (json.dumps({"K": MATRIX, "D": FOUR, "fisheye": "perhaps"}), "true or false"),
        (json.dumps({"K": MATRIX, "distorsion": FIVE}), "distorsion seems to describe a lens"),
        (json.dumps({"K": MATRIX, "distortion": {"a": 0.1}}), "distortion seems to describe a lens"),
        (json.dumps({"K": MATRIX, "dist": [0.1, None, 0, 0, 0]}), "dist is .*expected numbers"),
        (json.dumps({"left_K": MATRIX, "right_K": MATRIX, "right_D": FIVE}), "holds 2 cameras"),
        (KALIBR.format("omni", "radtan", list(FOUR)), "camera_model is 'omni'"),
        (KALIBR.format("pinhole", "tilted", list(FOUR)), "distortion_model is 'tilted'"),
        ("1 FOV 640 480 600 610 320 240 0.9", "model FOV"),
        (f"%YAML:1.0\n{NAMED}dist: [-0.3, 0.1,", "not well formed"),
        ("600,5;610;320,5;240", "comma in 600,5"),
        ("600,523;610,412;320;240", "comma in 600,523"),
        ("600,5\t0\t320,5\n0\t610\t240\n0\t0\t1", "comma in 600,5"),
        ("fx,fy,cx,cy,k1\n600,610,320,240,(0.3)", "line 2 holds .*minus"),
        ("fx,fy,cx,cy\n,610,320,240", "no number for fx"),
        (NAMED + "k1: -0,3", "comma in 0,3"),
        ('fx,fy,cx,cy\n"1,615.5","1,616.25",960.5,540.75', "comma in 1,615.5.*thousands separator"),
        ("fx,fy,cx,cy\n1,615.5,1,616.25,960.5,540.75", "line 2 has 6 cells for 4 columns"),
        ("fx;fy;cx;cy;width;height\n900;900;960;540;1.920;1.080", "1.92 x 1.08.*thousands separator"),
    ],
)
def test_what_could_be_misread_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=f"camera.txt: .*{cause}"):
        read(tmp_path, text)


ALIASES = "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 10}]\n" for n in range(12)) + "M1: *a12"
PAST_A_LIMIT = {
    "deep.json": "[" * 200_000,
    "deep.yaml": "- " * 200_000,
    "deep.toml": "a = " + "[" * 200_000,
    "dotted.toml": "a." * 200_000 + "a = 1",
    "deep.xml": "<a>" * 50_000 + "</a>" * 50_000,
    "aliases.yaml": ALIASES,
    "long.txt": "1 " * 200_000,
    "large.yml": "a: 1\n" * 600_000,
}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_a_file_past_a_limit_is_refused(tmp_path, name):
    (tmp_path / name).write_text(PAST_A_LIMIT[name])
    for reader in (read_intrinsics, read_rig):
        with pytest.raises(InputError, match=f"{name}: .*limit"):
            reader(str(tmp_path / name))


def test_a_wide_lens_is_undone_to_the_pictures_corner():
    camera, rays = Camera(450, 450, 320, 240, "given", (-0.33, 0.1, 0, 0, 0)), np.array([[0.97, 0.72], [0.1, 0]])
    squares = np.square(rays).sum(1, keepdims=True)
    pixels = 450 * rays * (1 - 0.33 * squares + 0.1 * squares**2) + [320, 240]
    np.testing.assert_allclose(camera.normalise(pixels), rays, atol=1e-5)


@pytest.mark.parametrize(
    ("photo", "file", "depth_m"), [("barrel", "barrel", 0.464), ("fish_0", "fisheye_model", 0.344)]
)
def test_the_lens_puts_the_hand_at_its_depth(data, estimator, photo, file, depth_m):
    camera = read_intrinsics(str(data / f"cases/rigs/{file}.yml"))
    (hand,) = estimator.predict(read_photo(data / f"cases/rigs/{photo}.jpg"), camera=camera, hand_length_m=0.18)
    assert hand.wrist_depth_m.low < depth_m < hand.wrist_depth_m.high
