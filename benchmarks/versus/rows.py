"""The comparison's table."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from measures.penetration import TOLERANCE_MM, Penetration
from measures.six_views import SixViews

from handkb.estimate.hand import Hand
from handkb.train.evaluation.metrics import aligned_errors_mm, mean_interval, unrotated_errors_mm
from handkb.train.evaluation.scoring import angle_scores
from handkb.train.evaluation.truth import TruthSet
from versus.peer import PeerHand
from versus.turns import Turn, times_ms

ANGLE_MEASURES = {
    "bend_error_deg": "- error of the two outer joints' bends, °",
    "knuckle_error_deg": "- error of the knuckles' bends, °",
    "curled_pip_bias_deg": "- PIP joints bent over 80°, reading less truth, °",
}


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
    for convention in dict.fromkeys([truth.convention, None]):
        named = f", mapped to {convention}" if convention else ", unmapped" if truth.convention else ""
        if both := sorted(ours.keys() & theirs.keys()):
            joints_m = np.array([[hands[n].joints_as(convention) for n in both] for hands in (ours, theirs)])
            errors = aligned_errors_mm(joints_m, truth.joints_m[both]).mean((1, 2))
            yield Row(
                f"Aligned joint error on the {len(both)} that both find{named}, mm", errors[0], errors[1], ".2f", True
            )
            if truth.keypoints_px is not None:
                points_px = np.array([[hands[n].keypoints_as(convention) for n in both] for hands in (ours, theirs)])
                errors = np.linalg.norm(points_px - truth.keypoints_px[both], axis=-1).mean((1, 2))
                yield Row(f"2D error on those{named}, px", errors[0], errors[1], ".2f", True)
    joints_m = np.stack([hand.joints_as(truth.convention) for hand in hinted])
    errors = aligned_errors_mm(joints_m, truth.joints_m).mean(1)
    yield Row("Aligned joint error on all, cropped and with the side given, mm", errors.mean(), style=".2f")
    for end, bound in zip(("from", "to"), mean_interval(errors, groups=truth.instants), strict=True):
        yield Row(f"- its 95 % interval, {end}", bound, style=".2f")
    if truth.convention:
        unmapped = aligned_errors_mm(np.stack([hand.joints_m for hand in hinted]), truth.joints_m).mean()
        yield Row("- of joints_m, unmapped", unmapped, style=".2f")
    if truth.intrinsics is not None:
        yield Row("- without aligning the rotation", unrotated_errors_mm(joints_m, truth.joints_m).mean(), style=".2f")
    if truth.keypoints_px is not None and theirs:
        points_px = np.array(
            [[hands[n].keypoints_as(c) for n in theirs] for hands, c in ((hinted, truth.convention), (theirs, None))]
        )
        errors = np.linalg.norm(points_px - truth.keypoints_px[list(theirs)], axis=-1).mean((1, 2))
        yield Row(
            "- 2D error on those that MediaPipe finds, against its own keypoints, px", errors[0], errors[1], ".2f", True
        )
    yield from (Row(ANGLE_MEASURES[name], value) for name, value in angle_scores(joints_m, truth.joints_m).items())
    if open_hand and ours:
        depths = map(Penetration().depth_mm, (turn.ours.vertices_m for turn in turns if turn.ours))
        crossed = 100 * np.mean([depth > TOLERANCE_MM for depth in depths])
        yield Row(f"Hands with digits over {TOLERANCE_MM:g} mm inside each other, %", float(crossed))


def view_rows(views: SixViews, hinted: Sequence[Hand], theirs: Sequence[PeerHand | None]) -> Iterator[Row]:
    """Both lists are in the order of `views.photos`."""
    ours_m = np.stack([hand.joints_m for hand in hinted])
    theirs_m = np.stack([hand.joints_m if hand else np.full((21, 3), np.nan) for hand in theirs])
    yield Row("Distance between two views of one shape, mm", views.distance_mm(ours_m), style=".2f")
    if np.isfinite(their_mm := views.distance_mm(theirs_m)):
        our_mm = views.distance_mm(np.where(np.isnan(theirs_m), np.nan, ours_m))
        yield Row(
            f"- on the {sum(map(bool, theirs))} photos in which MediaPipe finds a hand", our_mm, their_mm, ".2f", True
        )
    if np.isfinite(bend_deg := views.straight_bend_deg(hinted)):
        yield Row("Straight middle fingers from the back, MCP + PIP + DIP, °", bend_deg)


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
