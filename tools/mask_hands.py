"""Give masks to the hands of a label file, from their plain backdrop or from masks that lie beside the photos."""

from dataclasses import replace
from pathlib import Path, PurePosixPath

import tyro

from handkb.cli.reporting import guarded
from handkb.detect.detector import HandDetector
from handkb.hand.skeleton import SIDES
from handkb.imaging.album import Album
from handkb.runtime.manifest import read_manifest
from handkb.support.errors import InputError
from handkb.support.ownership import Claim
from handkb.support.progress import track
from handkb.support.terms import terms_of
from handkb.train.data.labels import MASK_SUFFIX, Labels, read_labels
from handkb.train.data.masks import Backdrop, encode, hand_mask, key, masked_files, save_masked, without_shadow
from handkb.train.labelling import LABELLER, label_photo


def main(source: Path, backdrop: Backdrop, /, out: Path, overwrite: bool = False) -> None:
    """Writes OUT/NAME.jsonl and OUT/NAME.masks.tar. A hand whose mask does not fit its keypoints gets none.

    Args:
        source: A label file (NAME.jsonl). Or else a folder or tar file of photos, each named `*_left` or `*_right` and
            with a `*.mask.png` beside it; these are labelled here, and the shadow in their masks is made grey.
        backdrop: What is behind the hands: a green screen, or a white or grey wall.
        out: The folder for the results.
        overwrite: Replace files that are not this tool's unchanged result of the same source.
    """
    has_masks = source.suffix != ".jsonl"
    claim = Claim(masked_files(out / f"{source.stem}.jsonl"), [source], overwrite=overwrite)
    labels = label_by_name(Album(source)) if has_masks else read_labels(source)
    album, masks = Album(labels.album), {}
    for name in track([name for name, hands in labels.photos.items() if len(hands) == 1], "Masking"):
        hand = labels.photos[name][0]
        keyed = key(album.read(name).pixels, hand.keypoints_px, backdrop)
        if has_masks:
            given = album.read(mask_name := str(PurePosixPath(name).with_suffix(MASK_SUFFIX))).pixels[..., 0]
            if given.shape != keyed.shape:
                raise InputError(f"{source}/{mask_name}: is not of its photo's size")
            keyed = without_shadow(given, keyed)
        if (mask := hand_mask(keyed, hand)) is not None:
            masks[name] = encode(mask)
    save_masked(claim, replace(labels, labeller=f"{labels.labeller}; masks made by colour"), masks)
    print(f"{claim.files[0]}: {sum(map(len, labels.photos.values()))} hands, {len(masks)} masks")


def label_by_name(album: Album) -> Labels:
    detector, photos = HandDetector(), {}
    for name in track([name for name in album.names() if not name.endswith(MASK_SUFFIX)], "Labelling"):
        side = next((side for side in SIDES if PurePosixPath(name).stem.endswith(f"_{side}")), None)
        if side is None:
            raise InputError(f"{album.path}/{name}: its name does not end in _left or _right")
        photos[name] = label_photo(detector, album.read(name).brightened, side, cropped=True)
    return Labels(album.path, LABELLER, photos, terms=terms_of(album.path) | read_manifest("default").terms["detector"])


if __name__ == "__main__":
    raise SystemExit(guarded(lambda: tyro.cli(main, description=__doc__)))
