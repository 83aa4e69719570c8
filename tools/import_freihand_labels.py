"""Turn freihand_labels.npz into label files: one for each way in which its labels were made."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import tyro

from handkb.cli.reporting import guarded
from handkb.hand.camera import Camera
from handkb.imaging.album import Album
from handkb.support.files import read_arrays
from handkb.support.ownership import Claim
from handkb.support.progress import track
from handkb.support.terms import FREIHAND
from handkb.train.data.forearms import MIN_VIEWS, arm_line, triangulate
from handkb.train.data.freihand import image_name
from handkb.train.data.labels import LabelledHand, Labels, Source, Trust
from handkb.train.data.masks import encode, hand_mask, key, masked_files, save_masked

KINDS = {
    "official": ("FreiHAND's authors", Trust()),
    "carried": ("FreiHAND's authors, moved into this camera by a model", Trust(0.3, 0.6, 1.0)),
    "triangulated": ("model-labelled from eight views", Trust(0.3, 0.4, 0.5)),
}
VALIDATION = {"validation": KINDS["carried"]}
UNTRUSTED = {"untrusted": ("FreiHAND's authors; exact in articulation, but misplaced by a model", Trust(0.0, 0.0, 1.0))}


def main(
    table: Path,
    photos: Path,
    /,
    out: Path = Path("labels"),
    untrusted: bool = False,
    validation: bool = False,
    overwrite: bool = False,
    masks: bool = False,
) -> None:
    """Unless `validation` is asked for, only rows of the `train` split are written.

    Args:
        table: freihand_labels.npz.
        photos: The folder of FreiHAND's 32,560 green-screen photos.
        out: The folder for the label files.
        untrusted: Instead of the trusted rows, write the carried ones that miss their photo. No pose is trained on
            those, and their articulation is exact, so they show a checkpoint's errors on new photos.
        validation: Instead, write the trusted rows of the `validation` split, to calibrate fused views on.
        overwrite: Replace files that are not this tool's unchanged result of the same table.
        masks: Also read the photos of trusted rows, and label them with a mask from the green screen and with the
            forearm's direction, where those are sure.
    """
    rows = read_arrays(table, "split", "trusted", "source", "joints_m", "intrinsics", "instant")
    kinds = VALIDATION if validation else UNTRUSTED if untrusted else KINDS
    paths = {kind: out / f"freihand-{kind}.jsonl" for kind in kinds}
    claims = {kind: Claim(masked_files(path), [table], overwrite=overwrite) for kind, path in paths.items()}
    in_split = (rows["split"] == ("validation" if validation else "train")) & (
        rows["trusted"] != ("untrusted" in kinds)
    )
    chosen = {
        kind: np.flatnonzero(in_split & (validation | (rows["source"] == kind.replace("untrusted", "carried"))))
        for kind in kinds
    }
    hands = {image_name(row): hand_of(rows, row) for some in chosen.values() for row in some.tolist()}
    encoded: dict[str, bytes] = {}
    if masks and "untrusted" not in kinds:
        hands, encoded = with_outlines(Album(photos), hands)
    for kind, (labeller, trust) in kinds.items():
        named = {name: [hands[name]] for name in map(image_name, chosen[kind].tolist())}
        masked = {name: encoded[name] for name in named if name in encoded}
        labeller += "; masks and forearms are model-labelled" if masked else ""
        save_masked(
            claims[kind], Labels(photos, labeller, named, Source("mano", trust), terms=frozenset({FREIHAND})), masked
        )
        print(f"{paths[kind]}: {len(named)} hands" + (f", {len(masked)} masks" if masked else ""))


def hand_of(rows: dict[str, np.ndarray], row: int) -> LabelledHand:
    joints_m, intrinsics = (rows[name][row].astype(float) for name in ("joints_m", "intrinsics"))
    return replace(LabelledHand.of_joints("right", joints_m, Camera(*intrinsics)), instant=int(rows["instant"][row]))


def with_outlines(album: Album, hands: dict[str, LabelledHand]) -> tuple[dict[str, LabelledHand], dict[str, bytes]]:
    """The hands with their forearms, and their encoded masks. Prints how well the views agree on the forearms."""
    instants: dict[int | None, list[str]] = {}
    for name, hand in hands.items():
        instants.setdefault(hand.instant, []).append(name)
    hands, masks, residuals_deg, halves_deg = dict(hands), {}, [], []
    for names in track(list(instants.values()), "Keying the green screen"):
        views, lines = [hands[name] for name in names], []
        for name, hand in zip(names, views, strict=True):
            keyed = key(album.read(name).pixels, hand.keypoints_px, "green")
            lines.append(arm_line(keyed, hand))
            if (mask := hand_mask(keyed, hand)) is not None:
                masks[name] = encode(mask)
        if found := triangulate(views, lines):
            hands |= {name: replace(hands[name], forearm=arm) for name, arm in zip(names, found[0], strict=True)}
            residuals_deg.append(found[1])
        if len(seen := [n for n, line in enumerate(lines) if line is not None]) >= 2 * MIN_VIEWS:
            halves = ([line if n in seen[half::2] else None for n, line in enumerate(lines)] for half in (0, 1))
            one, other = (triangulate(views, half) for half in halves)
            if one and other:
                halves_deg.append(np.degrees(np.arccos(min(one[0][0] @ other[0][0], 1))))
    print(f"{len(residuals_deg)} of {len(instants)} instants have a forearm")
    for what, angles in (("Its residual", residuals_deg), ("The angle between two halves of the views", halves_deg)):
        if angles:
            median, high = np.percentile(angles, [50, 90])
            print(f"{what}: median {median:.1f} degrees, 90th percentile {high:.1f}, of {len(angles)} instants")
    return hands, masks


if __name__ == "__main__":
    raise SystemExit(guarded(lambda: tyro.cli(main, description=__doc__)))
