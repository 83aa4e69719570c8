"""Pictures of results: the meshes over the photo, coloured by uncertainty, and the members' hypotheses."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import product

import numpy as np
import PIL.Image
import PIL.ImageDraw
import PIL.ImageFont

from handkb.estimate.hand import Hand
from handkb.export.colours import legend, radius_colours
from handkb.hand.rig import Rig
from handkb.hand.skeleton import KEYPOINT_PARENTS, reflection
from handkb.imaging.crop import Crop, Image
from handkb.imaging.pixels import contiguous
from handkb.imaging.raster import Light, draw_mesh, shade, vertex_normals
from handkb.imaging.strokes import with_lines
from handkb.support.errors import InputError
from handkb.track.tracker import TrackedHand

OPACITY, OVERSAMPLING = 0.85, 1.5
MIN_CAPTIONED_PX = 200
_legend = lru_cache(4)(legend)


def overlay(
    image: Image, hands: Sequence[Hand], numbers: Sequence[int] = (), key: bool = True, opacity: float = OPACITY
) -> PIL.Image.Image:
    """The same size as the photo, so `keypoints_px` holds in it too. `numbers` stand beside the hands.

    Without `key`, the legend is left out, for a page that has its own.
    """
    for hand in sorted(hands, key=lambda hand: -hand.joints_m[:, 2].mean()):
        colours = shade(radius_colours(hand.vertex_radius_mm), vertex_normals(hand.vertices_m, hand.faces), Light())
        points_px = _as_given(hand, hand.camera.project(hand.vertices_m))
        faces = hand.faces[:, ::-1] if hand.mirrored else hand.faces
        image = draw_mesh(image, points_px, hand.vertices_m[:, 2], faces, colours, opacity, OVERSAMPLING)
    picture = PIL.Image.fromarray(image)
    if hands and min(picture.size) >= MIN_CAPTIONED_PX:
        _caption(picture, hands, numbers or range(1, len(hands) + 1), still=not numbers, with_key=key)
    return picture


def draw_hands(frame: Image, hands: Sequence[Hand | TrackedHand], bgr: bool = False) -> Image:
    """Draw meshes into the picture that they were found in, coloured by uncertainty and named by their sides.

    Args:
        frame: The array that `predict` or `Tracker.update` was given. It is changed, as by MediaPipe's drawing.
        hands: What either returned. Tracked hands also show their identities.
        bgr: The array is in OpenCV's order.

    Returns:
        The same array.

    Examples:
        >>> from handkb import draw_hands, read_photo
        >>> frame = read_photo("photo.jpg").pixels.copy()
        >>> draw_hands(frame, estimator.predict(frame)) is frame
        True
    """
    if not (isinstance(frame, np.ndarray) and frame.dtype == np.uint8 and frame.shape[2:] == (3,)):
        raise InputError("draw_hands draws into a uint8 array of shape (height, width, 3)")
    if not frame.flags.writeable:
        raise InputError("draw_hands draws into the array, which is read-only; give it frame.copy()")
    plain = [each if isinstance(each, Hand) else each.hand for each in hands]
    for hand in plain:
        if hand.camera.picture_px != frame.shape[1::-1]:
            sizes = ("{} x {}".format(*size) for size in (hand.camera.picture_px, frame.shape[1::-1]))
            raise InputError("the hand was found in a picture of {}, but this one is {}".format(*sizes))
    if plain:
        order, identities = -1 if bgr else 1, [each[0] for each in hands if not isinstance(each, Hand)]
        frame[:] = contiguous(np.asarray(overlay(contiguous(frame[..., ::order]), plain, identities))[..., ::order])
    return frame


def preview(image: Image, hands: Sequence[TrackedHand], mirror: bool, key: bool = True) -> PIL.Image.Image:
    """A live frame's `overlay`, with identities. With `mirror`, the scene is shown as a mirror would show it."""
    shown = [replace(hand, mirrored=mirror) for _, hand in hands]
    return overlay(contiguous(image[:, ::-1] if mirror else image), shown, list(dict(hands)), key)


def _as_given(hand: Hand, points_px: np.ndarray) -> np.ndarray:
    """The same points in the picture before it was flipped back."""
    return points_px * [-1, 1] + [hand.camera.picture_px[0] - 1, 0] if hand.mirrored else points_px


def _caption(
    picture: PIL.Image.Image, hands: Sequence[Hand], numbers: Sequence[int], still: bool, with_key: bool
) -> None:
    """Sized to be read where a phone shows the whole picture. In a still, the legend keeps out of the way."""
    short, long = sorted(picture.size)
    width, margin = max(110, round(min(0.42 * long, 0.7 * short))), short // 60
    key = _legend(width, all(hand.calibrated for hand in hands))
    across, down = np.subtract(picture.size, key.size) - margin
    keypoints_px = [_as_given(hand, hand.keypoints_px) for hand in hands]
    points_px = np.concatenate(keypoints_px)

    def under(corner: tuple[int, int], points_px: np.ndarray) -> int:
        return int((np.abs((points_px - corner) / key.size - 0.5) < 0.7).all(-1).sum())

    corner = min(product((margin, int(across)), (int(down), margin)), key=lambda at: still * under(at, points_px))
    if with_key:
        picture.paste(key, corner)
    size = max(13, min(long // 24, short // 12))
    draw, font = PIL.ImageDraw.Draw(picture), PIL.ImageFont.load_default(size)
    for number, hand, own_px in zip(numbers, hands, keypoints_px, strict=True):
        wrist_px, palm_px = own_px[0], own_px[[0, 5, 17]].mean(0)
        x, y = (palm_px if with_key and under(corner, wrist_px) else wrist_px).clip(
            [2 * size, size], [picture.width - 2 * size, picture.height - size]
        )
        text = f"{number} {hand.side}" if max(numbers) > 1 else hand.side
        draw.text((x, y), text, "white", font, anchor="mm", stroke_width=max(1, size // 10), stroke_fill="black")


SIZE, BONE_PX = 420, 3
COLOURS = ((0, 114, 178), (230, 159, 0), (0, 158, 115), (204, 121, 167), (213, 94, 0))
"""Okabe and Ito's, which colour-blind readers can tell apart."""


def members_picture(image: Image, hands: Sequence[Hand], rig: Rig) -> Image:
    """A row for each hand: its members' skeletons over the photo, and from the side, where depth shows."""
    return np.vstack([_row(image, hand, rig) for hand in hands])


def _row(image: Image, hand: Hand, rig: Rig) -> Image:
    linear = hand.scale * hand.T_camera_wrist[:3, :3] @ reflection(hand.side)
    members_m = rig.within_limits(hand.member_poses, np.tile(hand.shape, (len(hand.member_poses), 1))).joints_m
    members_m = members_m @ linear.T + hand.joints_m[0]
    crop = Crop.level(hand.keypoints_px, 1.35)
    front, side = 128 + crop.cut(image, SIZE, replicate=False) // 2, np.full((SIZE, SIZE, 3), 246, np.uint8)
    # The hand turns about whichever of the photo's axes it lies along.
    across = [2, 1] if np.ptp(hand.keypoints_px, axis=0).argmax() else [0, 2]
    around = hand.joints_m[:, across]
    sideways = (members_m[..., across] - (around.min(0) + around.max(0)) / 2) / (0.675 * np.ptp(around, axis=0).max())
    for canvas, skeletons in ((front, crop.from_photo(hand.camera.project(members_m))), (side, sideways)):
        for number, points_px in enumerate(((skeletons + 1) * SIZE / 2).clip(-SIZE, 2 * SIZE)):
            bones = np.stack([points_px, points_px[list(KEYPOINT_PARENTS)]], 1)
            canvas[:] = with_lines(canvas, bones, COLOURS[number % len(COLOURS)], BONE_PX)
    return np.hstack([front, side])
