"""The rendered photos that the tutorial runs on."""

import tempfile
from pathlib import Path

import PIL.Image

from handkb import HandEstimator, read_photo
from handkb.demo.examples import write_examples
from handkb.hand.gestures import gesture
from handkb.imaging.crop import Image
from handkb.train.data.occlusion import Occlusion
from pictures.sheets import photo_of, staged

DOCS = Path(__file__).parents[2] / "docs"


def saved(name: str) -> Image:
    """A sample as its readers get it."""
    return read_photo(DOCS / "samples" / f"{name}.jpg").pixels


def example(name: str) -> PIL.Image.Image:
    with tempfile.TemporaryDirectory() as folder:
        (path,) = (path for path in write_examples(Path(folder)) if path.stem == name)
        return PIL.Image.fromarray(read_photo(path).pixels)


def covered() -> PIL.Image.Image:
    (hand,) = HandEstimator().predict(photo := saved("spread"))
    return PIL.Image.fromarray(Occlusion.parse("index-3").apply(photo, hand.keypoints_px, "readme").pixels)


def view(turn_deg: float) -> PIL.Image.Image:
    return PIL.Image.fromarray(photo_of(staged(gesture("pinch"), turn_deg)))
