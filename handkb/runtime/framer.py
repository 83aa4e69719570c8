"""The framer: a quick look at a palm's rough crop, which tells where to cut the exact one and which side it shows.

It is MediaPipe's lite landmark network, tuned to read a smaller picture in a third of the time. Its asset holds the
change from those weights, and a new last layer. `tools/train_framer.py` makes it.
"""

from pathlib import Path

import numpy as np
from jaxtyping import Float

from handkb.imaging.crop import Crop, Image
from handkb.runtime.mediapipe import as_batch
from handkb.runtime.sessions import Arrays, Session, cached
from handkb.support.files import sha256

ASSET = Path(__file__).with_name("assets") / "framer.npz"
SIZE, ZOOM = 96, 0.8
"""It sees the middle of a palm's crop, since the fingertips matter little to the exact one."""


class Framer:
    def __init__(self, threads: int | None = None) -> None:
        def translate() -> Arrays:
            from handkb.runtime.heads_graph import framer_graph

            with np.load(ASSET) as weights:
                return framer_graph(dict(weights), SIZE)

        graph = cached(sha256(ASSET), translate)
        self._session = Session(graph["model"].tobytes(), threads)

    def __call__(self, image: Image, palm: Crop) -> tuple[Float[np.ndarray, "21 2"], float]:
        """Rough keypoints in the photo's pixels, and the log odds that the crop shows a right hand."""
        view = palm.moved(zoom=ZOOM)
        ((answer,),) = self._session(as_batch(view.cut(image, SIZE)))
        return view.to_photo(answer[:42].reshape(21, 2)), float(answer[42])
