"""Draw docs/picture.jpg: the default checkpoint's overlays of the demo's synthetic hands, one with a hidden finger."""

import tempfile
from pathlib import Path

import numpy as np
import PIL.Image

from handkb import HandEstimator
from handkb.demo.examples import write_examples
from handkb.export.overlay import overlay
from handkb.imaging.photo import read_photo
from handkb.train.data.occlusion import Occlusion


def main() -> None:
    estimator = HandEstimator()
    with tempfile.TemporaryDirectory() as folder:
        photo = read_photo(write_examples(Path(folder))[0]).pixels
    covered = Occlusion.parse("index-3").apply(photo, estimator.predict(photo)[0].keypoints_px, "readme").pixels
    panels = [part for picture in (photo, covered) for part in (picture, overlay(picture, estimator.predict(picture)))]
    picture = PIL.Image.fromarray(np.hstack([np.asarray(panel) for panel in panels]))
    picture.resize((1600, 400), PIL.Image.Resampling.LANCZOS).save(
        Path(__file__).parents[1] / "docs/picture.jpg", quality=88
    )


if __name__ == "__main__":
    main()
