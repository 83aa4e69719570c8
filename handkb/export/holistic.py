"""A user's own `.pose` file of MediaPipe Holistic, with our hands in place of its own and every other byte kept."""

import io
import struct
from collections.abc import Mapping
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from handkb.export.pose_format import POINTS, landmarks_px
from handkb.hand.skeleton import SIDES
from handkb.support.errors import MAX_LABEL_BYTES, InputError, check_bytes, unreadable
from handkb.track.tracker import TrackedFrame

SPARE_FRAMES = 2
"""Decoders disagree on a video's length by up to this many frames."""
REACH = 0.75
"""A hand belongs to a wrist of the file that is nearer to its own than this share of its length."""
MIN_AGREEING = 0.5
"""Of the frames in which both have a hand, at least this share have one in the same place, if the video is the same."""


class _Found(NamedTuple):
    side: int
    landmarks: Float[np.ndarray, "21 4"]
    """As `landmarks_px` gives them, in the file's pixels."""
    reach_px: float
    reliable: bool


class HolisticFile:
    """It takes every frame of the video that the file was made from. Where it gets no hand, the file's own stays."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            check_bytes(path, path.stat().st_size, MAX_LABEL_BYTES)
            content = path.read_bytes()
            self._size_px, names, self._fps, people, start = _read_header(content)
        except (OSError, MemoryError) as error:
            raise unreadable(path, error) from error
        except (struct.error, UnicodeError) as error:
            raise InputError(f"{path}: not a .pose file, or one that is cut short") from error
        except NotImplementedError as error:
            raise InputError(f"{path}: {error}") from error
        index = {name: number for number, name in enumerate(names)}
        try:
            self._hands = np.array([[index[f"{s.upper()}_HAND_LANDMARKS", point] for point in POINTS] for s in SIDES])
            self._wrists = [index["POSE_LANDMARKS", f"{side.upper()}_WRIST"] for side in SIDES]
        except KeyError as error:
            lacks = " in ".join(error.args[0][::-1])
            raise InputError(f"{path}: is no whole file of MediaPipe Holistic, as it lacks {lacks}") from error
        self._content = bytearray(content)
        values = np.frombuffer(self._content, "<f4", offset=start)
        self._points = values[: 3 * len(values) // 4].reshape(-1, people, len(names), 3)
        self._confidences = values[self._points.size :].reshape(self._points.shape[:3])
        self._times_s: list[float] = []
        self._found: list[list[_Found]] = []

    def add(self, frame: TrackedFrame) -> None:
        self._times_s.append(frame.time_s)
        self._found.append([])
        for _, hand in frame.hands:
            x, y = np.divide(self._size_px, size_px := hand.camera.picture_px)
            if abs(x - y) > 0.02 * x or not x:
                sizes = (" x ".join(map(str, size)) for size in (self._size_px, size_px))
                raise InputError("{}: is of a picture of {} pixels, and the video has {}".format(self._path, *sizes))
            reach_px = REACH * x * hand.camera.fx * hand.length_m / hand.joints_m[0, 2]
            landmarks = landmarks_px(hand) * [x, y, 1, 1]
            self._found[-1].append(_Found(SIDES.index(hand.side), landmarks, reach_px, hand.verdict == "reliable"))

    def to_bytes(self) -> bytes:
        frames = [self._found[number] for number in self._video_frames()]
        # Depths are in widths of the picture, unless the file's own are too great for that, and so are pixels.
        in_pixels = np.abs(self._points[:, :, self._hands, 2]).max() > 2
        units = [1, 1, self._size_px[0] if in_pixels else 1]
        self._check_places(frames)
        for number, hands in enumerate(frames):
            for (person, side), landmarks in self._owners(number, hands).items():
                self._points[number, person, self._hands[side]] = landmarks[:, :3] * units
                self._confidences[number, person, self._hands[side]] = landmarks[:, 3]
        return bytes(self._content)

    def _video_frames(self) -> list[int]:
        """For each frame of the file, that of the video: one for one, or by time if the file has another rate."""
        own, times_s = len(self._points), np.subtract(self._times_s, self._times_s[0])
        if abs(own - len(times_s)) <= SPARE_FRAMES:
            return list(range(min(own, len(times_s))))
        if not self._fps > 0 or abs(own - 1 - times_s[-1] * self._fps) > SPARE_FRAMES:
            raise InputError(
                f"{self._path}: has {own} frames at {self._fps:g} a second, and the video has {len(times_s)} in "
                f"{times_s[-1]:.1f} s; give the file that was made from this video"
            )
        return list(np.interp(np.arange(own) / self._fps, times_s, np.arange(len(times_s))).round().astype(int))

    def _distances(self, number: int, hand: _Found) -> Float[np.ndarray, "people 2 2"]:
        """By person and side, from the body's wrist and from its hand's, in reaches. It is infinite if none is seen."""
        wrists = np.column_stack([self._wrists, self._hands[:, 0]])
        apart_px = np.linalg.norm(self._points[number][:, wrists, :2] - hand.landmarks[0, :2], axis=-1)
        return np.where(self._confidences[number][:, wrists] > 0, apart_px / hand.reach_px, np.inf)

    def _owners(self, number: int, hands: list[_Found]) -> dict[tuple[int, int], np.ndarray]:
        """By person and side, the landmarks of the nearest hand of that side. A bystander's hands belong to nobody."""
        distances = [self._distances(number, hand).min(-1) for hand in hands]
        offers = sorted(
            (distances[n][person, hands[n].side], person, n)
            for person, n in product(range(self._points.shape[1]), range(len(hands)))
        )
        owners: dict[tuple[int, int], int] = {}
        for distance, person, n in offers:
            alone = len(distances[n]) == 1 and np.isinf(distances[n]).all()  # Holistic lost the whole body.
            if (distance < 1 or alone) and n not in owners.values():
                owners.setdefault((person, hands[n].side), n)
        return {owner: hands[n].landmarks for owner, n in owners.items() if self._takes(number, owner[0], hands[n])}

    def _takes(self, number: int, person: int, hand: _Found) -> bool:
        """A hand in doubt fills a gap, but replaces the file's own only if its middle lies within that one's span."""
        own = self._hands[hand.side]
        if hand.reliable or not self._confidences[number, person, own].any():
            return True
        own_px = self._points[number, person, own, :2]
        apart_px = np.linalg.norm(hand.landmarks[:, :2].mean(0) - own_px.mean(0))
        return bool(apart_px < np.linalg.norm(np.ptp(own_px, axis=0)) / 2)

    def _check_places(self, frames: list[list[_Found]]) -> None:
        nearest = np.array(
            [
                min((self._distances(n, h)[..., 1].min() for h in hands), default=np.inf)
                for n, hands in enumerate(frames)
            ]
        )
        if (agreeing := (nearest < 1).sum()) < MIN_AGREEING * (both := np.isfinite(nearest).sum()):
            raise InputError(
                f"{self._path}: its hands lie where the video's do in only {agreeing} of {both} frames; "
                "give the file that was made from this video, before any normalising"
            )


def holistic_files(given: Path, names: Mapping[Path, Path]) -> dict[Path, Path]:
    """Return each video's Holistic file.

    Args:
        given: The file of the only video, or a folder of files that are named as the videos are.
        names: For each video, its path below the folder of inputs, without its suffix.
    """
    if not names:
        raise InputError(f"{given}: --holistic is for videos, and none was given")
    if not given.is_dir():
        if len(names) > 1:
            raise InputError(f"{given}: is no folder; for several videos, --holistic names the folder of their files")
        return dict.fromkeys(names, given)
    both = {video: [given / f"{name}{end}.pose" for end in ("", video.suffix)] for video, name in names.items()}
    return {video: next(filter(Path.is_file, files), files[0]) for video, files in both.items()}


def _read_header(content: bytes) -> tuple[tuple[int, int], list[tuple[str, str]], float, int, int]:
    """Return the picture's size, each point's component and name, the rate, the people, and where the numbers start."""
    stream = io.BytesIO(content)

    def read(layout: str) -> tuple[Any, ...]:
        return struct.unpack(f"<{layout}", stream.read(struct.calcsize(f"<{layout}")))

    def text() -> str:
        return str(read(f"{read('H')[0]}s")[0], "utf-8")

    version, width, height, _, components = read("f4H")
    if round(version, 3) not in (0.1, 0.2):
        raise NotImplementedError("not a .pose file of version 0.1 or 0.2")
    names = []
    for _ in range(components):
        component, layout, (points, limbs, colours) = text(), text(), read("3H")
        if layout != "XYZC":
            raise NotImplementedError(f"its points are {layout!r:.20}, where MediaPipe Holistic's are 'XYZC'")
        names += [(component, text()) for _ in range(points)]
        read(f"{4 * limbs + 6 * colours}x")
    fps, frames, people = read("fIH" if version > 0.15 else "3H")
    held, spare = divmod(len(content) - stream.tell(), 16 * people * len(names) or 1)
    if spare or not held * people or (held if version > 0.15 else held % 2**16) != frames:
        raise struct.error("the frames that it states are not those that it holds")
    return (width, height), names, fps, people, stream.tell()
