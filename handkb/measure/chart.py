"""A small line chart as SVG, which needs no script and prints well."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

BLUE, GREY, ORANGE, GREEN = "#1f5fbf", "#9a9a9a", "#c55f0a", "#2e7d4f"
WIDTH, LEFT, RIGHT, ABOVE, BELOW = 340, 40, 10, 6, 16


class Chart:
    """Each range is widened to round numbers, and ticked in its unit. An `x_unit` of None leaves that axis bare."""

    def __init__(
        self, title: str, xs: ArrayLike, ys: ArrayLike, x_unit: str | None, y_unit: str, height: int = 110
    ) -> None:
        self._title, self._height, self._x_ticks, self._y_ticks = title, height, _ticks(xs, 7), _ticks(ys, 4)
        self._x_range = np.min(xs), max(np.max(xs), np.min(xs) + 1e-6)
        self._parts = [
            f'<path d="M{LEFT} {y:.1f}H{WIDTH - RIGHT}" stroke="{"#ddd" if tick else "#aaa"}"/>'
            f'<text x="{LEFT - 3}" y="{y + 3:.1f}" text-anchor="end">{tick:g}{y_unit}</text>'
            for tick, y in zip(self._y_ticks, self._y(self._y_ticks), strict=True)
        ]
        self._parts += [
            f'<text x="{self._x(tick):.1f}" y="{height - 3}" text-anchor="middle">{tick:g}{x_unit}</text>'
            for tick in self._x_ticks
            if x_unit and self._x_range[0] <= tick <= self._x_range[1]
        ]

    def line(self, xs: ArrayLike, ys: ArrayLike, colour: str = BLUE, width: float = 1.3, dashed: bool = False) -> None:
        points, dashes = self._points(xs, ys), ' stroke-dasharray="3 4"' * dashed
        style = f'stroke="{colour}" stroke-width="{width}" stroke-linecap="round" stroke-linejoin="round" fill="none"'
        self._parts.append(f'<path d="M{" ".join(points + points[-1:])}" {style}{dashes}/>')

    def level(self, y: float, colour: str) -> None:
        self.line(self._x_range, [y, y], colour, 1, dashed=True)

    def band(self, xs: np.ndarray, lows: ArrayLike, highs: ArrayLike, colour: str) -> None:
        points = " ".join(self._points(xs, lows) + self._points(xs, highs)[::-1])
        outline = f' stroke="{colour}" stroke-width="5"' * (len(xs) == 1)
        self._parts.append(f'<path d="M{points}" fill="{colour}" opacity=".22"{outline}/>')

    def dot(self, x: float, y: float, colour: str = ORANGE, ring: bool = False) -> None:
        style = f'r="4" fill="none" stroke="{colour}" stroke-width="1.8"' if ring else f'r="2.2" fill="{colour}"'
        self._parts.append(f'<circle cx="{self._x(x):.1f}" cy="{self._y(y):.1f}" {style}/>')

    def __html__(self) -> str:
        """Jinja inserts this as it is. No user's text enters it."""
        style = f'role="img" aria-label="{self._title}" font-size="9" fill="#555"'
        return f'<svg viewBox="0 0 {WIDTH} {self._height}" {style}>{"".join(self._parts)}</svg>'

    def _points(self, xs: ArrayLike, ys: ArrayLike) -> list[str]:
        return [f"{x:.1f} {y:.1f}" for x, y in zip(self._x(xs), self._y(ys), strict=True)]

    def _x(self, xs: ArrayLike) -> np.ndarray:
        return np.interp(np.asarray(xs, float), self._x_range, (LEFT + 5, WIDTH - RIGHT - 5))

    def _y(self, ys: ArrayLike) -> np.ndarray:
        return np.interp(np.asarray(ys, float), (self._y_ticks[0], self._y_ticks[-1]), (self._height - BELOW, ABOVE))


def _ticks(values: ArrayLike, most: int) -> Sequence[float]:
    low, high = float(np.nanmin(np.asarray(values))), float(np.nanmax(np.asarray(values)))
    rough = max(high - low, 0.1) / most
    step = next(each for n in (1, 2, 5, 10) if (each := n * 10.0 ** math.floor(math.log10(rough))) >= rough)
    first = math.floor(low / step)
    return [n * step for n in range(first, max(math.ceil(high / step), first + 1) + 1)]
