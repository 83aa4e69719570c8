"""Resampling and filtering of RGB bytes in NumPy, to within about a grey level of OpenCV's.

NumPy is slow along a last axis of three. So a pixel is read as one little-endian word, whose first three lanes are its
channels, and whose fourth is spare. One product or sum of words then does the work of several channels.
"""

import math
from collections.abc import Callable, Iterator
from functools import cache
from typing import Literal

import numpy as np
from jaxtyping import Int, UInt8
from numpy.lib.stride_tricks import as_strided
from numpy.typing import ArrayLike

Image = UInt8[np.ndarray, "height width 3"]
Border = Literal["black", "repeat", "reflect"]
_STRIP_PIXELS = 26_000
"""A strip of rows of this size stays in the processor's cache from one step to the next."""
_RED_AND_BLUE, _HALVES = 0x00FF_00FF, 0x0080_0080
_ZERO = np.zeros((1, 1), np.float32)


def contiguous(view: Image) -> Image:
    """As `np.ascontiguousarray`, and several times faster for a picture that is flipped, turned or in reverse order."""
    if view.strides[1:] == (3, 1):
        return np.ascontiguousarray(view)
    result = np.empty(view.shape, np.uint8)
    for rows in _strips(*view.shape[:2]):
        for channel in range(3):
            result[rows, :, channel] = view[rows, :, channel]
    return result


def warped(image: UInt8[np.ndarray, "h w c"], matrix: ArrayLike, size: int, border: Border) -> Image:
    """A square of bilinear samples. The 2 x 3 `matrix` takes its x, y and 1 to the image's x and y."""
    across, down = np.asarray(matrix).tolist()
    x, left, right = _positions(across, size, image.shape[1], border)
    y, top, bottom = _positions(down, size, len(image), border)
    words, width = _window(image, left, top, right, bottom).ravel(), right - left
    result, first_row, end_row = np.zeros((size, size, 3), np.uint8), 0, size
    if border == "black" and y.shape[1] == 1:  # Much of the square around a wide photo is black.
        shown = np.flatnonzero((y > 256 * (-1 - top)) & (y < 256 * (len(image) - top)))
        first_row, end_row = (shown[0], shown[-1] + 1) if len(shown) else (0, 0)
    for rows in _strips(end_row, size, first_row):
        _sample(words, width, x[rows] if len(x) > 1 else x, y[rows] if len(y) > 1 else y, result[rows])
    return result


def _sample(words: np.ndarray, width: int, x: np.ndarray, y: np.ndarray, result: Image) -> None:
    """Writes the sum of four neighbours times their weights, which add up to 256.

    A channel's sum takes two lanes. Red's and blue's fit side by side, and green's is what they leave of the whole.
    """
    first, across, down = ((y >> 8) * width + (x >> 8)).astype(np.intp), x & 255, y & 255
    both = (across * down + 128) >> 8
    across = across - both

    def weighted(offset: int, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        corner = words[offset:].take(first, mode="wrap")
        product = corner * weights
        corner &= _RED_AND_BLUE
        corner *= weights
        return product, corner

    whole, red_and_blue = weighted(0, 256 - down - across)
    for product, corner in map(weighted, (1, width, width + 1), (across, down - both, both)):
        whole += product
        red_and_blue += corner
    whole -= red_and_blue
    whole += 128 << 8
    red_and_blue += _HALVES
    for channel, sums in enumerate((red_and_blue, whole, red_and_blue)):
        result[..., channel] = sums.view(np.uint8)[:, channel + 1 :: 4]


def _window(image: np.ndarray, left: int, top: int, right: int, bottom: int) -> Int[np.ndarray, "h w"]:
    """The words of a rectangle, which are black beyond the image."""
    inside, shape = image[max(top, 0) : bottom, max(left, 0) : right], (bottom - top, right - left)
    window = np.empty(shape, np.int32) if inside.shape[:2] == shape else np.zeros(shape, np.int32)
    if inside.size:
        part = window[max(-top, 0) :, max(-left, 0) :][: len(inside), : inside.shape[1]]
        part[:, :-1], part[:, -1:].view(np.uint8)[:, :3] = _words(inside), inside[:, -1, :3]
    return window


def _positions(row: list[float], size: int, extent: int, border: Border) -> tuple[np.ndarray, int, int]:
    """One coordinate of every sample, in 256ths of a pixel from the first pixel that is read; that, and the end."""
    (by_x, by_y, origin), margin = row, border == "black"
    reaches, edges = (by_x * (size - 1), by_y * (size - 1)), (-margin, extent - 1 + margin)
    low, high = (origin + pick(reaches[0], 0) + pick(reaches[1], 0) for pick in (min, max))
    crosses = low < edges[0] or high > edges[1]
    is_folded = crosses and border == "reflect"
    ends = edges if is_folded else (low, high + 0.01)  # The last position may round up.
    first, last = (min(max(math.floor(end), edges[0]), edges[1]) for end in ends)
    steps = np.arange(0, 256 * size, 256, dtype=np.float32)
    at = (by_x * steps if by_x else 0) + (256 * (origin - first) + 0.5) + (by_y * steps[:, None] if by_y else _ZERO)
    if is_folded:
        at = np.abs((at + (256 * extent + 127.5)) % (512 * extent) - 256 * extent) - 127.5
    if crosses:
        at.clip(0, 256 * (edges[1] - first), out=at)
    return at.astype(np.int32), first, last + 2


def reduced(image: Image, factor: int) -> UInt8[np.ndarray, "h w 4"]:
    """The mean of each block of `factor` pixels a side, with a spare fourth channel. The blocks must fill the image.

    Two by two bilinear samples of a large block are enough, and spare reading all of a large photo.
    """
    height, width = len(image) // factor, image.shape[1] // factor
    (first, *heavy), light = _taps(factor)
    count, result = ((3 if light else 1) * (1 + len(heavy)) + len(light)) ** 2, np.empty((height, width, 4), np.uint8)

    def add_rest(total: np.ndarray, part: Callable[[int], np.ndarray]) -> np.ndarray:
        for at in heavy:
            total += part(at)
        if light:
            total *= 3
            total += part(light[0])
            total += part(light[1])
        return total

    def means(bands: np.ndarray) -> np.ndarray:
        sums = np.empty(bands[:, 0].size + 1, np.uint16)
        (lines := sums[:-1].reshape(len(bands), -1))[:] = bands[:, first]
        add_rest(lines, lambda row: bands[:, row])
        # These words are not aligned, which slows a sum more than a copy.
        words = np.ndarray((len(bands) * width, factor), np.int64, sums, strides=(6 * factor, 6))
        lanes = add_rest(words[:, first].copy(), lambda column: words[:, column].copy()).view(np.uint16)
        lanes += count // 2
        lanes //= count
        return lanes.reshape(-1, width, 4)

    for rows in _strips(height, width * factor // 2):
        result[rows] = means(image[rows.start * factor : rows.stop * factor].reshape(-1, factor, 3 * width * factor))
    return result


@cache
def _taps(factor: int) -> tuple[list[int], list[int]]:
    """Which rows or columns of a block are read: some, and perhaps two more that weigh a third as much."""
    quarters = [(n * factor - 2 + k) // 4 for n in (1, 3) for k in range(4)] if factor > 4 else [*range(factor)] * 2
    return [at for at in set(quarters) if quarters.count(at) > 1], [at for at in quarters if quarters.count(at) == 1]


def _words(pixels: np.ndarray) -> np.ndarray:
    """Each pixel as one word. The last column is left out, since its words may reach beyond the array."""
    if pixels.strides[1:] != (pixels.shape[2] * pixels.itemsize, pixels.itemsize):
        pixels = pixels.copy()
    lanes = as_strided(pixels, (len(pixels), pixels.shape[1] - 1, 4), pixels.strides)
    return lanes.view(f"i{4 * pixels.itemsize}")[..., 0]


def amplified(image: Image, gain: float, sigma_px: float) -> Image:
    """Multiplied by a gain of at most 10, and then blurred by a Gaussian. Beyond its edge the picture is reflected."""
    reach = (round(6 * sigma_px + 1) | 1) // 2
    bell = np.exp(-0.5 * np.square(np.arange(-reach, reach + 1) / sigma_px))
    weights = np.trim_zeros(np.diff(np.round(256 * bell.cumsum() / bell.sum()), prepend=0)).astype(np.uint16)
    reach, result = len(weights) // 2, np.empty(image.shape, np.uint8)
    padded = np.pad(image, ((reach, reach), (reach, reach), (0, 0)), "reflect")
    # NumPy compares with a row faster than with a number.
    saturating, white = np.full_like(padded[0], np.ceil(255 / gain)), np.full_like(padded[0], 255, np.uint16)
    for rows in _strips(len(image), image.shape[1] // 3):
        part = np.minimum(padded[rows.start : rows.stop + 2 * reach], saturating).astype(np.uint16)
        part = np.minimum((part * round(240 * gain) + 120) // 240, white)
        result[rows] = _convolved(_convolved(part, weights).swapaxes(0, 1), weights).swapaxes(0, 1)
    return result


def _convolved(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Along the first axis, where the weights fit in. They are symmetric, and add up to 256."""
    reach, length = len(weights) // 2, len(values) - len(weights) + 1
    total = values[reach:][:length] * weights[reach]
    for offset in range(reach):
        pair = values[offset:][:length] + values[2 * reach - offset :][:length]
        pair *= weights[offset]
        total += pair
    total += 128
    return np.right_shift(total, 8, out=total)


def _strips(height: int, width: int, first: int = 0) -> Iterator[slice]:
    rows = max(_STRIP_PIXELS // max(width, 1), 16)
    return (slice(top, min(top + rows, height)) for top in range(first, height, rows))
