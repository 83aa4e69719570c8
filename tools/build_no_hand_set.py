"""Collect photos that hold no hand from unpacked Debian packages, to count false detections on.

    apt-get download PACKAGE... && for file in *.deb; do dpkg -x $file unpacked; done
    python tools/build_no_hand_set.py unpacked no-hands

The packages: lomiri-wallpapers-16.04, mate-backgrounds, opencv-doc, palapeli-data, python3-skimage, tuxpaint-data and
tuxpaint-stamps-default. A model looked through those of Debian 12 and left out any with a hand, an ape's included.
"""

from pathlib import Path

import tyro
from PIL import Image

from handkb.cli.reporting import guarded
from handkb.imaging.photo import read_photo
from handkb.support.errors import InputError

_OPENCV = (
    "aero1 aero3 aloeL apple baboon blox board building butterfly ela_original fruits home left leuvenA "
    "licenseplate_motion orange pca_test1 squirrel_cls stuff text_defocus"
)
_SKIMAGE = "astronaut brick chelsea coffee coins grass gravel ihc moon motorcycle_left page retina rocket"
SCENES = (
    "usr/share/backgrounds/*_by_*.jpg",
    "usr/share/backgrounds/mate/nature/*.jpg",
    "usr/share/palapeli/collection/*.jpg",
    "usr/share/tuxpaint/templates/*.jpg",
    "usr/share/doc/opencv-doc/examples/text/scenetext0[2-6].jpg",
    *(f"usr/share/doc/opencv-doc/examples/data/{name}.jpg" for name in _OPENCV.split()),
    *(f"usr/lib/python3/dist-packages/skimage/data/{name}.*g" for name in _SKIMAGE.split()),
)
STAMPS, KINDS = "usr/share/tuxpaint/stamps", ("animals", "food", "household", "plants")
CUT_OUTS = tuple(f"{STAMPS}/{kind}/**/*.png" for kind in KINDS)
MIN_CUT_OUT_BYTES = 26_000
LEFT_OUT = ("cartoon", "mirror", "chimp", "gorilla", "tamarin")


def is_measured(stamp: Path, stamps: Path) -> bool:
    """Whether this set takes that one of Tux Paint's stamps, so that no detector may learn from it."""
    return stamp.relative_to(stamps).parts[0] in KINDS and stamp.stat().st_size >= MIN_CUT_OUT_BYTES


def main(unpacked: Path, out: Path, /) -> None:
    """Write each as a JPEG of at most 2,000 pixels a side. Cut-outs of animals, food and things are put on white."""
    files = []
    for pattern in (*SCENES, *CUT_OUTS):
        if not (matches := sorted(unpacked.glob(pattern))):
            raise InputError(f"{unpacked}: holds no {pattern}; unpack all the packages that --help names")
        files += [file for file in matches if pattern in SCENES or is_measured(file, unpacked / STAMPS)]
    files = [file for file in files if not any(word in str(file.relative_to(unpacked)) for word in LEFT_OUT)]
    out.mkdir(parents=True, exist_ok=True)
    for number, file in enumerate(files):
        picture = Image.fromarray(read_photo(file).pixels)
        picture.thumbnail((2000, 2000))
        picture.save(out / f"{number:03d}-{file.stem}.jpg", quality=92)
    print(f"{len(files)} photos -> {out}")


if __name__ == "__main__":
    raise SystemExit(guarded(lambda: tyro.cli(main, description=__doc__)))
