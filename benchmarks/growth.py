"""Measure time and memory on a usual folder and label file, and on ones ten times as large."""

from pathlib import Path

import tyro
from versus.processes import folder_cost, label_costs

from handkb.cli.reporting import guarded
from handkb.imaging.album import Album
from handkb.support.errors import InputError


def main(folder: Path, /, photos: int = 300, hands: int = 30_000) -> None:
    """Print one table. Run it on an idle machine.

    Args:
        folder: Photos, which are copied as often as needed.
        photos: In the usual folder.
        hands: In the usual label file.
    """
    if not (paths := [folder / name for name in Album(folder).names()]) or min(photos, hands) < 1:
        raise InputError(f"{folder}: expected a folder with photos, and sizes of 1 or more")
    folder_cost(paths, 1)  # Fills the caches.
    rows = {f"A folder of {photos:,} photos": (folder_cost(paths, photos), folder_cost(paths, 10 * photos))}
    for (kind, usual), (_, large) in zip(label_costs(hands), label_costs(10 * hands), strict=True):
        rows[f"{kind} labels of {hands:,} hands"] = usual, large
    print("| Input | Seconds | At ten times | Ratio | Peak MB | At ten times | Ratio |", "|" + " --- |" * 7, sep="\n")
    for title, (usual, large) in rows.items():
        cells = (f"{a:.{n}f} | {b:.{n}f} | {b / a:.1f}" for a, b, n in zip(usual, large, (1, 0), strict=True))
        print(f"| {title} | {' | '.join(cells)} |")


if __name__ == "__main__":
    raise SystemExit(guarded(lambda: tyro.cli(main)))
