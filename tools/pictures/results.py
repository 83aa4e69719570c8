"""The samples, as the default checkpoint reads them."""

from dataclasses import replace
from functools import cache

import numpy as np
import PIL.Image

from handkb import Hand, HandEstimator
from handkb.export.overlay import overlay
from handkb.imaging.crop import Image
from handkb.train.rendering.synthetic import turned
from pictures.samples import saved
from pictures.sheets import CENTRE_M, LENS, SIZE_PX, sheet

INDEX_TIP = 8
_estimator = cache(HandEstimator)


def _hand(photo: Image) -> Hand:
    (hand,) = _estimator().predict(photo)
    return hand


def _mesh(hand: Hand, turn_rad: float) -> PIL.Image.Image:
    """The mesh alone, turned about the vertical."""
    centre_m, turn = hand.joints_m.mean(0), turned(0, 0, turn_rad)
    joints_m, vertices_m = ((points_m - centre_m) @ turn + CENTRE_M for points_m in (hand.joints_m, hand.vertices_m))
    moved = replace(hand, joints_m=joints_m, vertices_m=vertices_m, keypoints_px=LENS.project(joints_m), camera=LENS)
    return overlay(np.full((SIZE_PX, SIZE_PX, 3), (51, 56, 64), np.uint8), [moved])


def sample_overlay() -> PIL.Image.Image:
    photo = saved("hand")
    return overlay(photo, [_hand(photo)])


def sample_side() -> PIL.Image.Image:
    return _mesh(_hand(saved("hand")), -1.2)


def readme() -> PIL.Image.Image:
    photo = saved("covered")
    return sheet(
        {
            "One photo": PIL.Image.fromarray(saved("hand")),
            "Its mesh and error bars": sample_overlay(),
            "From the side": sample_side(),
            "Partly covered, it is less sure": overlay(photo, [_hand(photo)]),
        }
    )


def covered() -> PIL.Image.Image:
    clear, hidden = saved("spread"), saved("covered")
    before, after = _hand(clear), _hand(hidden)
    return sheet(
        {
            f"Index tip in view: ±{before.joint_radius_mm[INDEX_TIP]:.0f} mm": overlay(clear, [before]),
            "The finger is covered": PIL.Image.fromarray(hidden),
            f"Index tip covered: ±{after.joint_radius_mm[INDEX_TIP]:.0f} mm": overlay(hidden, [after]),
        }
    )


def views() -> PIL.Image.Image:
    photos = [saved("view1"), saved("view2")]
    (fused,) = _estimator().predict_views(photos)
    panels = {f"View {number}": PIL.Image.fromarray(photo) for number, photo in enumerate(photos, 1)}
    for name, hand in {"View 1 alone": _hand(photos[0]), "Both views": fused}.items():
        panels[f"{name}: ±{hand.joint_radius_mm.mean():.0f} mm"] = _mesh(hand, 0.9)
    return sheet(panels)
