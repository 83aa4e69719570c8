"""Whether a camera stood still, by the background. The hand cannot show a small pan towards another camera."""

import numpy as np
from jaxtyping import Float
from PIL import Image as Pillow

from handkb.imaging.crop import Image

EVERY_S, SIDE_PX, TILES = 0.5, 128, 4
"""A square grey thumbnail is kept this often, and compared in `TILES` x `TILES` parts."""
MIN_SHIFT_PX, MIN_SHARE = 2, 0.1
"""A camera moved if it is shifted by this much, which is about a degree, in this share of the thumbnails."""
BETTER = 0.8
"""A tile has shifted if undoing the shift leaves under this share of its change."""


class Background:
    """Takes a clip's frames one by one."""

    def __init__(self) -> None:
        self._times_s: list[float] = []
        self._thumbnails: list[np.ndarray] = []
        self._shapes: set[float] = set()

    def add(self, pixels: Image, time_s: float) -> None:
        if not self._times_s or time_s - self._times_s[-1] >= EVERY_S:
            grey = Pillow.fromarray(pixels).convert("L").resize((SIDE_PX, SIDE_PX), Pillow.Resampling.BOX)
            self._times_s.append(time_s)
            self._thumbnails.append(np.asarray(grey))
            self._shapes.add(round(pixels.shape[1] / pixels.shape[0], 1))

    def moved_at_s(self, start_s: float, end_s: float) -> float | None:
        """About when the camera first moved within this span, or None. A jolt at its very start or end is let pass."""
        if len(self._shapes) > 1:
            return start_s
        span = [n for n, time_s in enumerate(self._times_s) if start_s <= time_s <= end_s]
        moved = [has_shifted(self._thumbnails[span[len(span) // 2]], self._thumbnails[n]) for n in span]
        if sum(moved) <= max(MIN_SHARE * len(span), 1):
            return None
        return self._times_s[span[moved.index(not moved[0])]]


def has_shifted(one: Float[np.ndarray, "side side"], other: Float[np.ndarray, "side side"]) -> bool:
    """Phase correlation proposes a shift. Most of the picture must bear it out, which a moving arm does not."""
    one, other = ((each - each.mean()) / (each.std() + 1) for each in (one, other))
    window = np.outer(taper := np.hanning(SIDE_PX), taper)
    product = np.fft.rfft2(one * window) * np.fft.rfft2(other * window).conj()
    peak = np.unravel_index(np.fft.irfft2(product / (np.abs(product) + 1e-9)).argmax(), one.shape)
    shift = (np.array(peak) + SIDE_PX // 2) % SIDE_PX - SIDE_PX // 2
    if np.abs(shift).max() < MIN_SHIFT_PX:
        return False
    tiles = (TILES, SIDE_PX // TILES) * 2
    before, after = ((one - each).reshape(tiles).std((1, 3)) for each in (other, np.roll(other, shift, (0, 1))))
    return bool((after < BETTER * before).mean() > 0.4)
