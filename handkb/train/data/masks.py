"""Masks of hands on a plain backdrop, by colour. What is doubtful is grey, since a wrong edge is worse than none."""

import io
import tarfile
from collections.abc import Mapping
from dataclasses import replace
from itertools import starmap
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
from jaxtyping import Bool, Float, UInt8

from handkb.imaging.crop import Image
from handkb.support.files import write_bytes
from handkb.support.ownership import Claim
from handkb.train.data.labels import LabelledHand, Labels, header_line, photo_line

Backdrop = Literal["green", "pale"]
Mask = UInt8[np.ndarray, "height width"]
Region = Bool[np.ndarray, "height width"]
BLACK, GREY, WHITE = 0, 128, 255

DIGITS = [[0, *range(first, first + 4)] for first in range(1, 21, 4)]
PALM = [0, 1, 2, 5, 9, 13, 17]
PALM_LENGTH_MM = 90
FINGER_REACH_MM, PALM_REACH_MM, ARM_REACH_MM = 17, 27, 45
"""How far from its labelled bones a hand's skin can show, the label's error included."""
STRAY_MM = 9
"""Skin this near to a thing of its own colour may be a part of that thing."""
MAX_HUE_GAP, MAX_SATURATION_RATIO = 0.5, 1.9
"""How far a pixel of skin is from the hand's median colour; the hue is in radians."""
SHADOW = 0.55
"""What is darker than this share of the skin beside it is a shadow or another thing, or cannot be told from one."""
MIN_BONES_ON_SKIN, MAX_BONES_ON_BACKDROP = 0.5, 0.1
MIN_OUTLINE_MM = 60


def key(image: Image, keypoints_px: Float[np.ndarray, "21 2"], backdrop: Backdrop) -> Mask:
    """White where the picture has the colour of this hand's skin, black on the backdrop, and else grey."""
    red, green, blue = np.moveaxis(image, -1, 0).astype(np.float32, order="C")
    bones = _bones(image.shape[:2], keypoints_px)
    if backdrop == "green":
        contrast = red - green
        behind = green - cv2.max(red, blue) > 0.1 * green + 3
        skin = contrast > 0.03 * red + 1
    else:
        contrast = -blue
        warmth, bright = (red - blue) / (red + 10), red > SHADOW * _median(red, bones)
        of_skin, of_wall = _median(warmth, bones), _median(warmth, ~_grown(bones, len(image) // 8))
        behind = bright & (warmth < 0.75 * of_wall + 0.25 * of_skin) & (blue > 0.8 * _median(blue, bones))
        skin = bright & (warmth > 0.5 * of_wall + 0.5 * of_skin)
    chroma = (red - (green + blue) / 2, 0.866 * (green - blue))
    a, b = (cv2.blur(each, (3, 3)) / (cv2.blur(red, (3, 3)) + 10) for each in chroma)
    usual_a, usual_b = _median(a, bones & skin), _median(b, bones & skin)
    along, across = a * usual_a + b * usual_b, np.abs(a * usual_b - b * usual_a)
    alike = (across < MAX_HUE_GAP * along + 0.06 * np.hypot(usual_a, usual_b)) & (along > 0)
    alike &= along < MAX_SATURATION_RATIO * (usual_a**2 + usual_b**2)
    # Photos store colour at half their resolution, so the pixels of an edge are mixtures: each goes to the side that
    # has the greater share in it, which puts the edge neither inside nor outside the true one.
    skin, behind = _grown(skin & alike, -1), _grown(behind, -1)
    edge = _grown(skin, 4) & _grown(behind, 4) & ~skin & ~behind
    inside = 2 * contrast > _mean_nearby(contrast, skin) + _mean_nearby(contrast, behind)
    mask = np.full(image.shape[:2], GREY, np.uint8)
    mask[behind | edge & ~inside] = BLACK
    mask[skin | edge & inside] = WHITE
    dark = red < SHADOW * _mean_nearby(red, skin)
    mask[_grown(dark, 1) | ~bright if backdrop == "pale" else _grown(dark & edge & inside & (contrast < 5), 1)] = GREY
    return mask


def hand_mask(keyed: Mask, hand: LabelledHand) -> Mask | None:
    """Keep the white of `keyed` that can be this hand or its wrist.

    Return None if the keypoints do not fit the mask, or if it shows hardly any outline.
    """
    points, scale = hand.keypoints_px, pixels_per_mm(hand)
    bones, skin = _bones(keyed.shape, points), keyed == WHITE
    if not (np.isfinite(scale) and np.isfinite(points[6::4]).any()):
        return None
    astray = _grown(keyed == BLACK, -round(3 * scale))
    if skin[bones].mean() < MIN_BONES_ON_SKIN or astray[bones].mean() > MAX_BONES_ON_BACKDROP:
        return None
    reach = hand_region(keyed.shape, hand)
    arm = np.zeros(keyed.shape, np.uint8)
    wrist = points[0] if np.isfinite(points[0]).all() else _lost_wrist(points)
    cv2.circle(arm, np.round(wrist).astype(int).tolist(), round(ARM_REACH_MM * scale), 1, -1)
    stray = _grown(_grown(skin & ~reach & (arm == 0), -1), 1 + round(STRAY_MM * scale))
    _, parts = cv2.connectedComponents((skin & (reach | (arm > 0)) & ~stray).view(np.uint8))
    on_bones = np.bincount(parts[bones], minlength=parts.max() + 1) > 10 * scale
    on_bones[0] = False
    white = on_bones[parts]
    if (white & _grown(keyed == BLACK, 1)).sum() < MIN_OUTLINE_MM * scale:
        return None
    return np.where(skin & ~white, np.uint8(GREY), keyed)


def without_shadow(given: Mask, keyed: Mask) -> Mask:
    """A black and white mask, made grey in its holes, and where it differs by over a pixel from what `key` found."""
    white, skin = given > GREY, keyed == WHITE
    _, parts = cv2.connectedComponents((~white).view(np.uint8))
    holes = ~white & ~np.isin(parts, [*parts[0], *parts[-1], *parts[:, 0], *parts[:, -1]])
    doubtful = white & ~_grown(skin, 1) | skin & ~_grown(white, 1) | holes
    return np.where(_grown(doubtful, 1), GREY, np.where(white, WHITE, BLACK)).astype(np.uint8)


def hand_region(shape: tuple[int, ...], hand: LabelledHand) -> Region:
    """Where the labelled hand's skin can be."""
    points, scale = hand.keypoints_px, pixels_per_mm(hand)
    region = _bones(shape, points, round(2 * FINGER_REACH_MM * scale)).view(np.uint8)
    palm = points[PALM] if np.isfinite(points[0]).all() else np.vstack([points[PALM], _lost_wrist(points)])
    hull = cv2.convexHull(np.round(palm[np.isfinite(palm).all(-1)]).astype(np.int32))
    cv2.fillConvexPoly(region, hull, 1)
    cv2.polylines(region, [hull], True, 1, round(2 * PALM_REACH_MM * scale))
    return region > 0


def pixels_per_mm(hand: LabelledHand) -> float:
    """The picture's scale at the hand: from its 3D label, or else from a usual hand's size. NaN if neither tells."""
    if hand.joints_m is not None and hand.camera is not None:
        return float(hand.camera.fx / (1000 * hand.joints_m[:, 2].mean()))
    points = hand.keypoints_px
    length, width = np.linalg.norm(points[[0, 5]] - points[[9, 17]], axis=-1)
    return float(np.fmax(length, 1.45 * width) / PALM_LENGTH_MM)


def masked_files(label_file: Path) -> list[Path]:
    """A label file and its album of masks, to claim for `save_masked`."""
    return [label_file, label_file.with_suffix(".masks.tar")]


def encode(mask: Mask) -> bytes:
    return cv2.imencode(".png", mask, [cv2.IMWRITE_PNG_COMPRESSION, 3])[1].tobytes()


def save_masked(claim: Claim, labels: Labels, masks: Mapping[str, bytes]) -> None:
    """Write the labels and, by the name of its photo, the encoded mask of each photo's one hand."""
    path, album = claim.files
    photos = labels.photos | {name: [replace(labels.photos[name][0], mask=f"{name}.png")] for name in masks}
    lines = [header_line(path, replace(labels, masks=album if masks else None))]
    with claim.writing() as folder:
        write_bytes(folder / path.name, "".join([*lines, *starmap(photo_line, photos.items())]).encode())
        if masks:
            with tarfile.open(folder / album.name, "w") as tar:
                for name, content in masks.items():
                    member = tarfile.TarInfo(f"{name}.png")
                    member.size = len(content)
                    tar.addfile(member, io.BytesIO(content))


def _lost_wrist(points: np.ndarray) -> np.ndarray:
    """A wrist that is out of the picture lies behind the knuckles, as seen from the fingers' middle joints."""
    knuckles = np.nanmean(points[5::4], 0)
    back = knuckles - np.nanmean(points[6::4], 0)
    return knuckles + 1.45 * np.linalg.norm(points[5] - points[17]) * back / np.linalg.norm(back)


def _bones(shape: tuple[int, ...], points: np.ndarray, thickness: int = 1) -> Region:
    canvas = np.zeros(shape, np.uint8)
    lines = [np.round(line[np.isfinite(line).all(-1)]).astype(np.int32) for line in points[DIGITS]]
    return cv2.polylines(canvas, [line for line in lines if len(line)], False, 1, max(thickness, 1)) > 0


def _grown(region: Region, pixels: int) -> Region:
    """Dilate the region, or erode it if `pixels` is negative."""
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * abs(pixels) + 1,) * 2)
    return (cv2.dilate if pixels > 0 else cv2.erode)(region.view(np.uint8), disc).view(bool)


def _median(values: np.ndarray, region: Region) -> float:
    return float(np.median(values[region])) if region.any() else 0.0


def _mean_nearby(values: np.ndarray, region: Region) -> np.ndarray:
    share = region.astype(np.float32)
    return cv2.blur(values * share, (9, 9)) / (cv2.blur(share, (9, 9)) + 1e-6)
