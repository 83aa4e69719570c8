"""A hand's angles and error radii as HTML, with its verdict."""

from collections.abc import Sequence
from html import escape

import numpy as np

from handkb.estimate.hand import Hand
from handkb.export.colours import radius_colours
from handkb.hand.skeleton import AXES, FINGERS, KEYPOINTS

CSS = """
.hands { display: flex; flex-wrap: wrap; gap: 24px; }
.hands > div { flex: 1 1 480px; overflow-x: auto; }
.hands table { width: 100%; border: none; font-variant-numeric: tabular-nums; }
.hands tr, .hands td, .hands th { border: none !important; white-space: nowrap; }
.hands td, .hands th { padding: 3px 10px !important; text-align: left; }
.hands tr.first { border-top: 1px solid var(--border-color-primary) !important; }
@media (max-width: 480px) { .hands td, .hands th { padding: 3px 4px !important; } }
.hands small { opacity: 0.7; }
.hands i { display: inline-block; width: 12px; height: 12px; margin-right: 8px; border-radius: 6px; }
.hands i { outline: 1px solid #8884; }
.verdict { padding: 1px 9px; margin: 0 6px; border-radius: 10px; font-weight: 600; white-space: nowrap; }
.verdict.reliable { background: #d9e8fb; color: #173f80; }
.verdict.uncertain { background: #fdecc8; color: #6e4200; }
.verdict.unlike { background: #fbdcdc; color: #8a1020; }
p.alert { padding: 8px 12px; border-left: 4px solid #d9731a; background: #d9731a22; }
#details:not(:has(table)), #video-downloads:not(:has(a)) { display: none; }
"""


def verdicts(hands: Sequence[Hand]) -> str:
    lines = []
    for number, hand in enumerate(hands, 1):
        title = f"Found a {hand.side} hand." if len(hands) == 1 else f"Hand {number}: {hand.side}."
        badge = f"<span class='verdict {hand.verdict.split()[0]}'>{hand.verdict.capitalize()}</span>"
        lines.append(f"<p>{title}{badge}{escape(hand.reason.capitalize())}.</p>")
    return "".join(lines)


def tip_table(before: Hand, after: Hand) -> str:
    rows = ["<th>Fingertip</th><th>Clean</th><th>Painted</th><th></th>"]
    for name, old, new in zip(FINGERS, before.joint_radius_mm[4::4], after.joint_radius_mm[4::4], strict=True):
        rows.append(
            f"<td>{name.capitalize()}</td><td>{_radius(old)}</td><td>{_radius(new)}</td><td>{new / old:.1f}×</td>"
        )
    return f"<div class='hands'><div><table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table></div></div>"


def hand_tables(hands: Sequence[Hand]) -> str:
    return f"<div class='hands'>{''.join(_table(number, hand) for number, hand in enumerate(hands, 1))}</div>"


def _table(number: int, hand: Hand) -> str:
    head = "".join(f"<th>{title}</th>" for title in ("Joint", "Within", *map(str.capitalize, AXES)))
    rows = "".join(_row(index, hand) for index in range(len(KEYPOINTS)))
    return f"<div><h3>Hand {number}: {hand.side}</h3><table><tr>{head}</tr>{rows}</table></div>"


def _radius(radius_mm: float) -> str:
    red, green, blue = radius_colours(np.array(radius_mm)).round().astype(int)
    return f"<i style='background: rgb({red}, {green}, {blue})'></i>{radius_mm:.0f} mm"


def _row(index: int, hand: Hand) -> str:
    name, radius_mm = KEYPOINTS[index], hand.joint_radius_mm[index]
    digit, _, part = name.partition("_")
    cells = [
        f"{digit.capitalize()} {part if part == 'tip' else part.upper()}",
        _radius(radius_mm),
    ]
    for axis in AXES:
        angle = hand.angles_deg.get(f"{name}_{axis}")
        cells.append("{}° <small>{} to {}</small>".format(*map(round, angle)) if angle else "")
    style = " class='first'" if index == 0 or index % 4 == 1 else ""
    return f"<tr{style}>{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>"
