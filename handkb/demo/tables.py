"""A hand's angles and error radii as an HTML table, one row for each joint."""

from collections.abc import Sequence

from handkb.hand.skeleton import AXES, KEYPOINTS
from handkb.inference.result import Hand
from handkb.output.colours import radius_colours

CSS = """
.hands { display: flex; flex-wrap: wrap; gap: 24px; }
.hands > div { flex: 1 1 480px; overflow-x: auto; }
.hands table { width: 100%; border: none; font-variant-numeric: tabular-nums; }
.hands tr, .hands td, .hands th { border: none !important; white-space: nowrap; }
.hands td, .hands th { padding: 3px 10px !important; text-align: left; }
.hands tr.first { border-top: 1px solid var(--border-color-primary) !important; }
.hands small { opacity: 0.7; }
.hands i { display: inline-block; width: 12px; height: 12px; margin-right: 8px; border-radius: 6px; }
.hands i { outline: 1px solid #8884; }
"""


def hand_tables(hands: Sequence[Hand]) -> str:
    return f"<div class='hands'>{''.join(_table(number, hand) for number, hand in enumerate(hands, 1))}</div>"


def _table(number: int, hand: Hand) -> str:
    head = "".join(f"<th>{title}</th>" for title in ("Joint", "Within", *map(str.capitalize, AXES)))
    rows = "".join(_row(index, hand) for index in range(len(KEYPOINTS)))
    return f"<div><h3>Hand {number}: {hand.side}</h3><table><tr>{head}</tr>{rows}</table></div>"


def _row(index: int, hand: Hand) -> str:
    name, radius_mm = KEYPOINTS[index], hand.joint_radius_mm[index]
    digit, _, part = name.partition("_")
    red, green, blue = radius_colours(radius_mm).round().astype(int)
    cells = [
        f"{digit.capitalize()} {part if part == 'tip' else part.upper()}",
        f"<i style='background: rgb({red}, {green}, {blue})'></i>{radius_mm:.0f} mm",
    ]
    for axis in AXES:
        angle = hand.angles_deg.get(f"{name}_{axis}")
        cells.append("{}° <small>{} to {}</small>".format(*map(round, angle)) if angle else "")
    style = " class='first'" if index == 0 or index % 4 == 1 else ""
    return f"<tr{style}>{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>"
