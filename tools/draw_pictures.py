"""Draw the manual's pictures from rendered hands, and its plots from the benchmarks' tables. Two need Chromium."""

from collections.abc import Callable
from functools import partial

import PIL.Image
import tyro
from pictures import diagrams, plots, results, samples, screens

PICTURES: dict[str, Callable[[], PIL.Image.Image]] = {
    "samples/hand.jpg": partial(samples.example, "victory"),
    "samples/spread.jpg": partial(samples.example, "spread"),
    "samples/covered.jpg": samples.covered,
    "samples/view1.jpg": partial(samples.view, 0),
    "samples/view2.jpg": partial(samples.view, 60),
    "picture.jpg": results.readme,
    "pictures/overlay.jpg": results.sample_overlay,
    "pictures/side.jpg": results.sample_side,
    "pictures/covered.jpg": results.covered,
    "pictures/views.jpg": results.views,
    "pictures/joints.jpg": diagrams.joints,
    "pictures/angles.jpg": diagrams.angles,
    "pictures/accuracy.png": plots.accuracy,
    "pictures/coverage.png": plots.coverage,
    "pictures/occlusion.png": plots.occlusion,
    "pictures/report.jpg": screens.report,
    "pictures/demo.jpg": screens.demo,
}
"""By their files in `docs/`. Later ones are drawn from the saved samples."""


def main(names: tuple[str, ...] = (), /) -> None:
    """Draw the manual's pictures.

    Args:
        names: Pictures or their folders, such as joints, demo or samples. By default all of them.
    """
    called = {file: set(file.rpartition(".")[0].split("/")) for file in PICTURES}
    if unknown := set(names).difference(*called.values()):
        raise SystemExit(f"there is no picture {', '.join(sorted(unknown))}; there are {', '.join(PICTURES)}")
    for file, draw in PICTURES.items():
        if not names or called[file] & set(names):
            (path := samples.DOCS / file).parent.mkdir(exist_ok=True)
            draw().convert("RGB").save(path, quality=85, optimize=True)
            print(path)


if __name__ == "__main__":
    tyro.cli(main)
