"""Our resampling, filters and lenses against OpenCV's, whose crops the shipped networks learnt from."""

import cv2
import numpy as np
import pytest

from handkb.hand.camera import Camera
from handkb.imaging.crop import SKIN_RGB, Crop, silhouette, skin_tinted
from handkb.imaging.pixels import amplified, contiguous, reduced, warped
from handkb.imaging.strokes import with_lines

BORDERS = {"black": cv2.BORDER_CONSTANT, "repeat": cv2.BORDER_REPLICATE, "reflect": cv2.BORDER_REFLECT}
LENSES = [
    ((-0.3, 0.1, 0.002, -0.003), False),
    ((0.2, 0.05, -0.01, 0.004, 0.01), False),
    ((0.5, -0.1, 0.001, 0.002, 0.01, 0.8, -0.05, 0.02), False),
    ((-0.2, 0.05, 0.001, 0.002, 0, 0.1, 0, 0, 0.01, -0.004, 0.006, 0.002, 0.05, -0.08), False),
    ((0.05, -0.02, 0.004, -0.001), True),
    ((0, 0, 0, 0), True),
]


def noise(height, width):
    return np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)


def assert_close(ours, theirs, most=2):
    """Noise is the worst case: a photo's neighbours differ far less."""
    apart = ours.astype(int) - theirs
    assert np.abs(apart).max() <= most and np.abs(apart).mean() < 0.35


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("shape", [(90, 130), (1, 1), (2, 40), (40, 1)])
def test_warping_is_opencvs_inside_across_and_beyond_the_edges(border, shape):
    image, random = noise(*shape), np.random.default_rng(1)
    for number in range(24):
        scale, turn = random.uniform(0.05, 1.9), random.uniform(0, 7) * (number % 3 > 0)
        linear = scale * Crop((0, 0), 1, turn, mirrored=number % 2 == 1).axes
        # OpenCV 4 rounds a position to a 32nd of a pixel.
        matrix = np.round(32 * np.column_stack([linear, random.uniform(-1, 2, 2) * shape[::-1]])) / 32
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        theirs = cv2.warpAffine(image, matrix, (160, 160), flags=flags, borderMode=BORDERS[border])
        assert_close(warped(image, matrix, 160, border), theirs)


def test_a_ramp_is_read_between_its_pixels():
    ramp, matrix = np.array([[[0] * 3, [255] * 3]], np.uint8), np.array([[1 / 255, 0, 0], [0, 1, 0]])
    assert np.abs(warped(ramp, matrix, 256, "repeat")[9, :, 1] - np.arange(256)).max() <= 1


@pytest.mark.parametrize("factor", [2, 3, 4, 5, 6, 7, 8, 11, 36])
@pytest.mark.parametrize("blocks", [(1, 1), (70, 90)])
def test_blocks_are_averaged_as_opencv_does(factor, blocks):
    image = noise(blocks[1] * factor, blocks[0] * factor + 5)[:, 5:]
    sampled = cv2.resize(image, (2 * blocks[0], 2 * blocks[1])) if factor > 4 else image
    theirs = cv2.resize(sampled, blocks, interpolation=cv2.INTER_AREA)
    assert np.abs(reduced(image, factor)[..., :3].astype(int) - theirs).max() <= 1


@pytest.mark.parametrize("size_px", [50, 200, 900, 1e7])
def test_a_view_is_cut_and_copied_as_its_copy_is(size_px):
    image, crop = noise(300, 260), Crop((100, 120), size_px, 0.4)
    for view in (image, image[::-1], image[:, ::-1], image[..., ::-1], np.rot90(image), image[::2, 9:]):
        assert contiguous(view).flags.c_contiguous and np.array_equal(contiguous(view), view)
        assert np.array_equal(crop.cut(view, 64), crop.cut(view.copy(), 64))


@pytest.mark.parametrize("gain", [1.01, 2, 3.3, 6.5, 10])
@pytest.mark.parametrize("shape", [(300, 400), (3, 2)])
def test_a_dark_photo_is_brightened_and_blurred_as_opencv_does(gain, shape):
    dark = (noise(*shape) * min(1.2 / gain, 1)).astype(np.uint8)
    dark[0, 0] = 255
    theirs = cv2.GaussianBlur(cv2.convertScaleAbs(dark, alpha=gain), (0, 0), 0.2 * gain)
    assert np.abs(amplified(dark, gain, 0.2 * gain).astype(int) - theirs).max() <= 2


def test_a_tint_scales_the_brightest_channel():
    image = noise(20, 30)
    assert np.abs(skin_tinted(image) - image.max(-1, keepdims=True) * np.array(SKIN_RGB)).max() <= 0.5


@pytest.mark.parametrize(("side", "width"), [(48, 0.09), (300, 0.04), (300, 0.3)])
def test_a_silhouette_is_opencvs_hull_and_thick_lines(estimator, examples, side, width):
    for path in examples.values():
        keypoints_px = estimator.predict(path)[0].keypoints_px
        keypoints_px = (Crop.around(keypoints_px).from_photo(keypoints_px) + 1) * side / 2
        points, theirs = keypoints_px.round().astype(np.int32), np.zeros((side, side + 7), np.uint8)
        palm = cv2.convexHull(points[[0, 1, 2, 5, 9, 13, 17]])
        cv2.polylines(cv2.fillConvexPoly(theirs, palm, 1), [palm], True, 1, round(width * side))
        cv2.polylines(theirs, list(points[1:].reshape(5, 4, 2)), False, 1, round(width * side))
        ours = silhouette(keypoints_px, theirs.shape, width)
        assert (ours & theirs).sum() / (ours | theirs).sum() > 0.92


def test_a_line_has_its_width_its_place_and_round_ends():
    black = np.zeros((60, 80, 3), np.uint8)
    for line, length in (([[20, 20], [50, 40]], np.hypot(30, 20)), ([[35, 30]], 0)):
        shares = with_lines(black, [np.array(line)], (255, 0, 0), 12)[..., 0] / 255
        assert shares.sum() == pytest.approx(12 * length + 36 * np.pi, rel=0.03)
        assert (np.indices(shares.shape) * shares).sum((1, 2)) / shares.sum() == pytest.approx([30, 35], abs=0.2)
    assert not black.any()


@pytest.mark.parametrize(("lens", "fisheye"), LENSES)
def test_a_lens_projects_as_opencvs_and_is_undone(lens, fisheye):
    camera = Camera(500.0, 510, 320, 240, distortion=lens, fisheye=fisheye)
    rays = np.random.default_rng(0).uniform(-1, 1, (4, 50, 2)) * (3 if fisheye else 0.8)
    rays[0, 0] = 0
    points_m, model = 0.4 * np.dstack([rays, np.ones((4, 50))]), cv2.fisheye if fisheye else cv2
    theirs = model.projectPoints(
        points_m.reshape(-1, 1, 3), np.zeros(3), np.zeros(3), camera.matrix, np.array(lens, float)
    )
    np.testing.assert_allclose(points_px := camera.project(points_m), theirs[0].reshape(4, 50, 2), atol=1e-7)
    np.testing.assert_allclose(camera.normalise(points_px), rays, atol=1e-7)
    np.testing.assert_allclose(camera.normalise(points_px[1, 1]), rays[1, 1], atol=1e-7)


@pytest.mark.filterwarnings("error")
def test_a_pixel_that_a_lens_never_reaches_gets_the_nearest_ray_and_an_unknown_one_stays_unknown():
    rays = Camera(500, 500, 0, 0, distortion=(-1 / 3, 0, 0, 0)).normalise(np.array([[400, 0], [np.nan, np.nan]]))
    assert rays[0] == pytest.approx([1, 0], abs=0.01) and np.isnan(rays[1]).all()  # r - r³ / 3 turns back at 1.
