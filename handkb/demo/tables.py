"""Results as HTML: verdicts, tables of angles and radii, and links to the files."""

import re
from collections.abc import Sequence
from html import escape
from pathlib import Path
from urllib.parse import quote

import numpy as np

from handkb.estimate.finish import MIN_SCORE
from handkb.estimate.hand import Hand
from handkb.export.colours import radius_colours
from handkb.hand.skeleton import AXES, FINGERS, KEYPOINTS

KINDS = {
    ".rom.html": "Range-of-motion report (HTML)",
    ".rom.csv": "Range of motion (CSV)",
    ".overlay.jpg": "Overlay (JPEG)",
    ".overlay.mp4": "Overlay (MP4)",
    ".rig.glb": "Rigged hand (GLB)",
    ".mixamo.glb": "Mixamo motion (GLB)",
    ".glb": "Mesh (GLB)",
    ".json": "Everything (JSON)",
    ".jsonl": "Everything (JSON Lines)",
    ".csv": "Joints and angles (CSV)",
    ".bvh": "Skeleton (BVH)",
    ".obj": "Mesh (OBJ)",
    ".ply": "Mesh (PLY)",
    ".npz": "Arrays (NPZ)",
    ".vrma": "VRM Animation",
    ".pose": "Sign language (.pose)",
}
"""By the end of a file's name."""
KEY = (
    "<b>Within</b>: nine times in ten the true joint is this near, once the whole hand is aligned. "
    "Angles are from the straight finger or wrist, each with its 90 % interval."
)
UNCALIBRATED_KEY = (
    "This checkpoint is <b>uncalibrated</b>: nobody has measured how often its error bars hold. "
    "<b>Within</b> is its guess at a joint's error. Angles are from the straight finger."
)
GLOSSARY = (
    "<b>MCP</b> is the knuckle, <b>PIP</b> a finger's middle joint, and <b>DIP</b> the joint by its nail. "
    "The thumb starts at its <b>CMC</b>, by the wrist, and its last joint is the <b>IP</b>. "
    "<b>Flexion</b> bends towards the palm, and <b>abduction</b> moves sideways."
)


def verdicts(hands: Sequence[Hand]) -> str:
    lines = []
    for number, hand in enumerate(hands, 1):
        title = f"Found a {hand.side} hand." if len(hands) == 1 else f"Hand {number}: {hand.side}."
        badge = f"<span class='verdict {hand.verdict.split()[0]}'>{hand.verdict.capitalize()}</span>"
        if hand.score < MIN_SCORE:
            lines.append(f"<p>This does not look like a hand.{badge}It is drawn as a {hand.side} one, as asked.</p>")
        else:
            lines.append(f"<p>{title}{badge}{escape(hand.reason[:1].upper() + hand.reason[1:])}.</p>")
    return "".join(lines)


def alert(message: object) -> str:
    return f"<p role='alert' class='alert'>{escape(str(message))}</p>"


def file_url(file: Path) -> str:
    return f"gradio_api/file={quote(file.as_posix())}"


def download_links(files: Sequence[Path], leading: Sequence[str]) -> str:
    """The `leading` kinds stand in the open, and the rest are folded. A phone has no room for the files' names."""
    first, rest = dict.fromkeys(leading, ""), ""
    for file in files:
        ending = next(filter(file.name.endswith, KINDS))
        kind = KINDS[ending]
        kind += "".join(f", {name.replace('_', ' ')}" for name in re.findall(r"\.(hand_\d+_\w+)\.bvh$", file.name))
        kind += "".join(f", view {n}" for n in re.findall(r"\.views\.(\d+)\.overlay\.jpg$", file.name))
        link = f'<a class="button" href="{file_url(file)}" download="{escape(file.name)}">↓ {kind}</a>'
        if ending in first:
            first[ending] += link
        else:
            rest += link
    more = f"<details><summary>More formats</summary><div class='links'>{rest}</div></details>"
    return f"<div class='row leading'>{''.join(first.values())}</div>{more}"


def tip_table(before: Hand, after: Hand, marked: int | None) -> str:
    """`marked` is the number of a digit, from 0."""
    rows = "<tr><th>Fingertip</th><th>Clean</th><th>Painted</th><th>Growth</th></tr>"
    for digit, (old, new) in enumerate(zip(before.joint_radius_mm[4::4], after.joint_radius_mm[4::4], strict=True)):
        cells = FINGERS[digit].capitalize(), _radius(old), _radius(new), f"{new / old:.1f}×"
        style = " class='grew'" if digit == marked else ""
        rows += f"<tr{style}>{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>"
    return f"<div class='hands'><div><table>{rows}</table></div></div>"


def hand_tables(hands: Sequence[Hand]) -> str:
    key = KEY if all(hand.calibrated for hand in hands) else UNCALIBRATED_KEY
    tables = "".join(_table(n, hand) for n, hand in enumerate(hands, 1))
    return f"<p>{key}</p><p>{GLOSSARY}</p><div class='hands'>{tables}</div>"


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
    angles = [hand.angles_deg.get(f"{name}_{axis}") for axis in AXES]
    for angle in [*hand.wrist_deg.values(), None] if index == 0 and hand.wrist_deg else angles:
        cells.append("{}° <small>{} to {}</small>".format(*map(round, angle)) if angle else "")
    style = " class='first'" if index == 0 or index % 4 == 1 else ""
    return f"<tr{style}>{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>"
