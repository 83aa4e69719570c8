from dataclasses import replace

import cv2
import numpy as np
import pytest

from handkb.export.colours import radius_colours
from handkb.export.overlay import overlay
from handkb.hand.camera import Camera
from handkb.imaging.crop import Crop
from handkb.imaging.photo import read_photo
from handkb.imaging.raster import draw_mesh, rasterise

TRIANGLE = np.array([[0.0, 0], [0, 40], [40, 0]])


@pytest.mark.parametrize("faces", [[[0, 1, 2], [3, 4, 5]], [[3, 4, 5], [0, 1, 2]]])
def test_crossing_triangles_hide_each_other_pixel_by_pixel(faces):
    depths = np.array([1, 1, 3, 1.5, 1.5, 1.5])  # The first one's 1 / depth passes 1 / 1.5 at x = 20.
    values = np.array([[1.0]] * 3 + [[2.0]] * 3)
    picture = rasterise(np.tile(TRIANGLE, (2, 1)), depths, np.array(faces), values, np.array([50, 50]))[..., 0]
    np.testing.assert_allclose(picture[2, [5, 19, 21, 35, 45]], [1, 1, 2, 2, 0], atol=1e-6)


def test_colours_blend_across_a_triangle_and_its_area_is_right():
    colours = np.array([[255.0, 0, 255], [255, 0, 255], [0, 255, 255]])
    image = draw_mesh(np.zeros((60, 60, 3), np.uint8), TRIANGLE + 5.1, np.ones(3), np.array([[0, 1, 2]]), colours)
    np.testing.assert_allclose(image[10, 25], [128, 127, 255], atol=2)
    assert image[..., 2].sum() / 255 == pytest.approx(800, rel=0.02)


def test_the_overlay_lies_on_the_hand_in_a_fixed_colour_scale(estimator, examples):
    image = read_photo(examples["spread"]).pixels
    (hand,) = estimator.predict(image)
    sure, unsure = (
        np.asarray(overlay(image, [replace(hand, vertex_radius_mm=np.full(len(hand.vertices_m), mm))])).astype(int)
        for mm in (2, 40)
    )
    drawn, skin = (sure != unsure).any(-1), image[..., 0] > image[..., 2]
    rows = slice(0, int(hand.keypoints_px[0, 1]))  # The forearm has no mesh.
    assert (drawn & skin)[rows].sum() / (drawn | skin)[rows].sum() > 0.75
    assert sure[drawn, 2].mean() > sure[drawn, 0].mean()
    assert unsure[drawn, 0].mean() > 2 * unsure[drawn, 2].mean()
    np.testing.assert_array_equal(radius_colours(np.array(40.0)), radius_colours(np.array(400.0)))


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("size_px", [100, 900])
def test_a_crop_shows_a_point_where_its_coordinates_say(mirrored, size_px):
    image = cv2.circle(np.zeros((500, 600, 3), np.uint8), (310, 220), 12, (255, 255, 255), -1)
    crop = Crop((295.3, 231.7), size_px, 0.7, mirrored)
    moments = cv2.moments(crop.cut(image)[..., 0])
    centre = (np.array([moments["m10"], moments["m01"]]) / moments["m00"] + 0.5) / 112 - 1
    np.testing.assert_allclose(crop.to_photo(centre), [310, 220], atol=0.25)


def test_the_camera_finds_a_known_translation_and_turns_to_a_pixel():
    camera, points = Camera(500, 520, 300, 200), np.random.default_rng(0).normal(0, 0.05, (21, 3))
    shift = np.array([0.2, -0.1, 0.5])
    pixels = cv2.projectPoints(points, np.zeros(3), shift, camera.matrix, None)[0][:, 0]
    np.testing.assert_allclose(camera.locate(points, pixels), shift, atol=1e-9)
    rotation = camera.facing(pixels[0])
    np.testing.assert_allclose(rotation @ rotation.T, np.eye(3), atol=1e-12)
    np.testing.assert_allclose(camera.project(rotation[:, 2]), pixels[0])
