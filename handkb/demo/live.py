"""The demo's Live tab: the webcam with the meshes on it. No frame is written to a file."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gradio as gr
import numpy as np
import PIL.Image

from handkb.demo.painting import data_url
from handkb.demo.tables import alert, verdicts
from handkb.estimate.estimator import HandEstimator
from handkb.export.overlay import preview
from handkb.imaging.photo import read_photo
from handkb.support.errors import HandkbError
from handkb.track.tracker import Tracker

INVITATION = "<p>Turn the webcam on, press Record, and hold up a hand. No frame is kept.</p>"
NO_HAND = "<p>No hand in sight.</p>"
STOP = "() => document.querySelector('#live-camera [title=\"stop recording\"]')?.click()"
LONG_PX, EVERY_S, VISITORS = 640, 0.1, 4


@dataclass
class LiveView:
    """One visitor's tracker."""

    checkpoint: str = ""
    tracker: Tracker | None = None

    def shown(self, picture: PIL.Image.Image, checkpoint: str, estimator: HandEstimator) -> tuple[str, str]:
        """The message and the picture, as HTML. The frame comes as the webcam sees it, and is shown as in a mirror."""
        if self.tracker is None or checkpoint != self.checkpoint:
            self.checkpoint, self.tracker = checkpoint, Tracker(estimator)
        picture.thumbnail((LONG_PX, LONG_PX))
        pixels = read_photo(picture).pixels
        tracked = self.tracker.update(pixels, time.perf_counter())
        hands, drawn = [hand for _, hand in tracked], np.asarray(preview(pixels, tracked, mirror=True))
        return verdicts(hands) if hands else NO_HAND, f'<img src="{data_url(drawn)}" alt="Your hands, with meshes">'


def live_tab(estimators: Callable[[str], HandEstimator], choice: gr.Radio, tabs: gr.Tabs) -> None:
    """Going to another of the `tabs` stops the frames."""
    tabs.change(None, js=STOP)
    own, webcam = gr.State(LiveView()), gr.WebcamOptions(mirror=False, constraints={"video": {"width": LONG_PX}})
    with gr.Row():
        with gr.Column(scale=1, min_width=280):
            camera = gr.Image(
                sources=["webcam"],
                streaming=True,
                type="pil",
                webcam_options=webcam,
                show_label=False,
                height=240,
                elem_id="live-camera",
            )
        with gr.Column(scale=3, min_width=280):
            result = gr.HTML(elem_id="live")
            message = gr.HTML(INVITATION, elem_id="live-message", elem_classes="message")

    def show(view: LiveView, picture: PIL.Image.Image | None, checkpoint: str) -> Any:
        try:
            return view.shown(picture, checkpoint, estimators(checkpoint)) if picture else gr.skip()
        except HandkbError as error:
            return alert(str(error)), ""

    camera.stream(
        show,
        [own, camera, choice],
        [message, result],
        stream_every=EVERY_S,
        concurrency_limit=VISITORS,
        show_progress="hidden",
        api_visibility="private",
    )
