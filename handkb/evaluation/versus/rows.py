"""The comparison's table."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from handkb.evaluation.metrics import aligned_errors_mm
from handkb.evaluation.penetration import TOLERANCE_MM, Penetration
from handkb.evaluation.truth import TruthSet
from handkb.evaluation.versus.turns import Turn, times_ms
from handkb.inference.result import Hand


class Row(NamedTuple):
    measure: str
    ours: float
    theirs: float | None = None
    style: str = ".1f"
    compared: bool = False
    """Show the ratio."""


def accuracy_rows(truth: TruthSet, turns: Sequence[Turn], hinted: Sequence[Hand], open_hand: bool) -> Iterator[Row]:
    """`hinted` holds the answers when told that each photo is one hand, and its side."""
    ours, theirs = (
        {n: hand for n, hand in enumerate(hands) if hand is not None}
        for hands in ([turn.ours for turn in turns], [turn.theirs for turn in turns])
    )
    yield Row(f"Hands found, of {len(turns)}", len(ours), len(theirs), ".0f")
    right = (sum(hand.side == truth.sides[n] for n, hand in found.items()) for found in (ours, theirs))
    yield Row("Of those, with the right side", next(right), next(right), ".0f")
    if both := sorted(ours.keys() & theirs.keys()):
        joints_m = np.array([[ours[n].joints_m for n in both], [theirs[n].joints_m for n in both]])
        errors = aligned_errors_mm(joints_m, truth.joints_m[both]).mean((1, 2))
        yield Row(f"Aligned joint error on the {len(both)} that both find, mm", errors[0], errors[1], ".2f", True)
        if truth.keypoints_px is not None:
            points_px = np.array([[ours[n].keypoints_px for n in both], [theirs[n].keypoints_px for n in both]])
            errors = np.linalg.norm(points_px - truth.keypoints_px[both], axis=-1).mean((1, 2))
            yield Row("2D error on those, px", errors[0], errors[1], ".2f", True)
    error = aligned_errors_mm(np.stack([hand.joints_m for hand in hinted]), truth.joints_m).mean()
    yield Row("Aligned joint error on all, cropped and with the side given, mm", error, style=".2f")
    if open_hand and ours:
        depths = map(Penetration().depth_mm, (turn.ours.vertices_m for turn in turns if turn.ours))
        crossed = 100 * np.mean([depth > TOLERANCE_MM for depth in depths])
        yield Row(f"Hands with digits over {TOLERANCE_MM:g} mm inside each other, %", float(crossed))


def false_hand_row(turns: Sequence[Turn]) -> Row:
    ours, theirs = sum(turn.ours is not None for turn in turns), sum(turn.theirs is not None for turn in turns)
    return Row(f"Photos that get a hand, of {len(turns)}", ours, theirs, ".0f")


def time_rows(turns: Sequence[Turn], stages: bool = False) -> Iterator[Row]:
    times = times_ms(turns)
    yield Row("Median time, ms", times["ours"], times["theirs"], compared=True)
    if stages:
        yield from (Row(f"- {name}", ms) for name, ms in times["stages"].items() if ms)


def markdown(sections: dict[str, list[Row]]) -> str:
    lines = [["Photos", "Measure", "handkb", "MediaPipe", "Ratio"], ["---"] * 5]
    for title, rows in sections.items():
        for number, row in enumerate(rows):
            values = ["" if value is None else f"{value:{row.style}}" for value in (row.ours, row.theirs)]
            ratio = f"{row.ours / row.theirs:.2f}" if row.compared and row.theirs else ""
            lines.append(["" if number else title, row.measure, *values, ratio])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)
