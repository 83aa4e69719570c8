"""The same pixels through the browser and through Python."""

import json
import re
from collections.abc import Iterable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from browsers.app import App
from handkb import Hand, HandEstimator, Tracker
from handkb.imaging.crop import Image
from handkb.imaging.video import Frame

Both = tuple[list[tuple[int, Any]], Sequence[tuple[int, Hand]]]
"""A picture's hands in the browser and in Python, each after its identity."""
_READ = """async ([address, timeS]) => {
    const file = await (await fetch(address)).blob();
    return asText(await (timeS === null ? hands.predict(file) : hands.track(file, { timeS })));
}"""


def in_browser(app: App, pixels: Image, time_s: float | None = None) -> list[tuple[int, Any]]:
    """What the page predicts, or with a time tracks."""
    return hands_of(app.page.evaluate(_READ, [app.put(pixels), time_s]))


def hands_of(text: str) -> list[tuple[int, Any]]:
    """From the page's `asText`, with Python's names for the fields. A photo's hands are numbered."""

    def renamed(hand: dict[str, Any]) -> SimpleNamespace:
        return SimpleNamespace(**{re.sub("([A-Z])", r"_\1", name).lower(): value for name, value in hand.items()})

    return [(each.get("identity", n), renamed(each.get("hand", each))) for n, each in enumerate(json.loads(text), 1)]


def of_photos(app: App, estimator: HandEstimator, photos: Iterable[Image]) -> list[Both]:
    return [(in_browser(app, pixels), list(enumerate(estimator.predict(pixels), 1))) for pixels in photos]


def of_frames(app: App, estimator: HandEstimator, frames: Iterable[Frame]) -> list[Both]:
    app.reset()
    tracker = Tracker(estimator)
    return [(in_browser(app, pixels, time_s), tracker.update(pixels, time_s)) for pixels, time_s in frames]


def paired(pictures: Sequence[Both]) -> list[tuple[Any, Hand]]:
    """Each of Python's hands, after the browser's that is nearest in the picture."""
    return [
        (min((x for _, x in theirs), key=lambda x: np.abs(x.keypoints_px - hand.keypoints_px.ravel()).sum()), hand)
        for theirs, ours in pictures
        if theirs
        for _, hand in ours
    ]


def distances_mm(pairs: Sequence[tuple[Any, Hand]], field: str = "joints_m") -> np.ndarray:
    """Each hand's mean, in the camera's frame and without any alignment."""
    apart_m = [np.reshape(getattr(theirs, field), (-1, 3)) - getattr(ours, field) for theirs, ours in pairs]
    return np.asarray(1000 * np.linalg.norm(apart_m, axis=-1).mean(1))


def figures(pictures: Sequence[Both]) -> dict[str, float]:
    apart_mm = distances_mm(pairs := paired(pictures))
    return {
        "Pictures": len(pictures),
        "Hands that both find": len(pairs),
        "Pictures with other hands or identities": sum([n for n, _ in a] != [n for n, _ in b] for a, b in pictures),
        "Hands with another side": sum(theirs.side != ours.side for theirs, ours in pairs),
        "Hands with another verdict": sum(theirs.verdict != ours.verdict for theirs, ours in pairs),
        "Joints apart, mean, mm": round(float(apart_mm.mean()), 2),
        "The same in the median hand, mm": round(float(np.median(apart_mm)), 2),
        "The same in the worst hand, mm": round(float(apart_mm.max()), 2),
    }
