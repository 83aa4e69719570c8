"""How well a mesh fills a hand: its outline against a mask, and its skin against true vertices."""

import cv2
import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.spatial import KDTree
from trimesh.triangles import closest_point

from handkb import Hand
from handkb.hand.skeleton import KEYPOINT_PARENTS
from handkb.imaging.crop import Crop, Image
from handkb.imaging.raster import Light, draw_mesh, rasterise, shade, vertex_normals
from handkb.train.data.masks import BLACK, WHITE, Mask

Points = Float[np.ndarray, "n 3"]
WRIST_SHARE = 0.2
"""Masks and meshes hold different lengths of arm, so nothing counts before this share of the way to the knuckle."""
NEAREST_FACES, TILE_PX = 32, 240


def silhouette(hand: Hand, shape: tuple[int, ...]) -> Bool[np.ndarray, "height width"]:
    """Returns the pixels whose centres the mesh covers."""
    points_px, ones = hand.camera.project(hand.vertices_m), np.ones((len(hand.vertices_m), 1))
    return rasterise(points_px, hand.vertices_m[:, 2], hand.faces, ones, np.array(shape[1::-1]))[..., 0] > 0.5


def filled_triangles(hand: Hand, shape: tuple[int, ...]) -> Bool[np.ndarray, "height width"]:
    """Returns the mesh as OpenCV fills its triangles, edges included: about half a pixel wider than `silhouette`."""
    canvas = np.zeros(shape, np.uint8)
    for corners_px in hand.camera.project(hand.vertices_m)[hand.faces].round().astype(np.int32):
        cv2.fillConvexPoly(canvas, corners_px, 1)
    return canvas > 0


def beyond_wrist(points: np.ndarray, joints: np.ndarray) -> np.ndarray:
    """Returns which points, in 2D or 3D, lie past `WRIST_SHARE` of the way from the wrist to the middle knuckle."""
    palm = joints[9] - joints[0]
    return np.asarray((points - joints[0]) @ palm > WRIST_SHARE * palm @ palm)


def overlap(covered: np.ndarray, mask: Mask, keypoints_px: Float[np.ndarray, "21 2"]) -> tuple[float, float]:
    """Returns the IoU of a silhouette and a mask beyond the wrist, and their ratio of areas. Grey does not count."""
    counted = beyond_wrist(np.indices(mask.shape)[::-1].transpose(1, 2, 0), keypoints_px)
    ours, true = covered & counted & np.isin(mask, (BLACK, WHITE)), (mask == WHITE) & counted
    return float((ours & true).sum() / max((ours | true).sum(), 1)), float(ours.sum() / max(true.sum(), 1))


def heights(points: Points, vertices: Points, faces: Int[np.ndarray, "f 3"]) -> Float[np.ndarray, " n"]:
    """Returns each point's distance from the mesh's surface, which is negative inside the mesh."""
    near = faces[KDTree(vertices[faces].mean(1)).query(points, min(NEAREST_FACES, len(faces)))[1]]
    feet = closest_point(vertices[near].reshape(-1, 3, 3), np.repeat(points, near.shape[1], 0))
    offsets = points[:, None] - feet.reshape(len(points), -1, 3)
    best = np.arange(len(points)), np.linalg.norm(offsets, axis=-1).argmin(1)
    outwards = vertex_normals(vertices, faces)[near[best]].sum(1)
    return np.asarray(np.linalg.norm(offsets[best], axis=-1) * np.sign((offsets[best] * outwards).sum(-1)))


def moved_with_joints(vertices: Points, joints: Points, target: Points) -> Points:
    """Returns the vertices, each shifted as the nearest point of the skeleton is when the joints go to `target`."""
    parents = list(KEYPOINT_PARENTS[1:])
    bones, offsets = joints[1:] - joints[parents], vertices[:, None] - joints[parents]
    along = ((offsets * bones).sum(-1) / np.square(bones).sum(-1)).clip(0, 1)[..., None]
    nearest = np.linalg.norm(offsets - along * bones, axis=-1).argmin(1)
    shifts = (1 - along) * (target - joints)[parents] + along * (target - joints)[1:]
    return np.asarray(vertices + shifts[np.arange(len(vertices)), nearest])


def tile(pixels: Image, hand: Hand) -> Image:
    """Returns the mesh's outline over the photo and, beside it, the mesh from the camera and from the side."""
    crop = Crop.level(hand.keypoints_px, 1.45)
    points_px = (crop.from_photo(hand.camera.project(hand.vertices_m)) + 1) * TILE_PX / 2 - 0.5
    ones, size = np.ones((len(points_px), 1)), np.array([TILE_PX, TILE_PX])
    covered = rasterise(points_px, hand.vertices_m[:, 2], hand.faces, ones, size)[..., 0] > 0.5
    outlines, _ = cv2.findContours(covered.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    pictures = [cv2.polylines(crop.cut(pixels, TILE_PX, replicate=False), outlines, True, (0, 255, 255))]
    centred_m = (hand.vertices_m - hand.joints_m.mean(0)) @ hand.camera.facing(hand.keypoints_px.mean(0))
    upright = np.ptp(hand.keypoints_px, axis=0).argmax()  # It turns about the photo's axis that it lies along.
    for vertices_m in (
        centred_m,
        centred_m[:, [2, 1, 0]] * [-1, 1, 1] if upright else centred_m[:, [0, 2, 1]] * [1, -1, 1],
    ):
        colours = shade(
            np.tile([224.0, 172, 140], (len(vertices_m), 1)), vertex_normals(vertices_m, hand.faces), Light()
        )
        seen_px = TILE_PX * (0.5 + vertices_m[:, :2] / (1.3 * hand.length_m))
        blank = np.full((TILE_PX, TILE_PX, 3), 246, np.uint8)
        pictures.append(draw_mesh(blank, seen_px, 1 + vertices_m[:, 2], hand.faces, colours))
    return np.hstack(pictures).astype(np.uint8)
