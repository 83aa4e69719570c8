"""The route /predict, for programs. It has components of its own, so that the page may change."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gradio as gr

from handkb.demo.actions import NO_HAND, Actions
from handkb.demo.messages import notice
from handkb.demo.tables import alert, hand_tables, verdicts
from handkb.export.glb import glb
from handkb.export.results import beside
from handkb.support.errors import HandkbError
from handkb.support.files import write_bytes


def add_route(actions: Actions, checkpoints: Sequence[str]) -> None:
    def predict(photo: str | None, checkpoint: str, cropped: bool) -> tuple[Any, ...]:
        """A message, the overlay, the 3D file, the tables, and the three result files."""
        message = ""
        try:
            if photo and (hands := actions.hands(Path(photo), checkpoint, cropped)):
                _, stem, files = actions.write_photo(Path(photo), checkpoint, hands)
                write_bytes(view := beside(stem, "view.glb"), glb(hands, facing=True))
                return verdicts(hands), str(files[0]), str(view), hand_tables(hands), list(map(str, files))
            message = alert(NO_HAND) if photo else ""
        except (HandkbError, OSError) as error:
            message = notice(error)
        return message, None, None, "", None

    with gr.Column(visible=False):
        choice = gr.Radio(checkpoints, value=checkpoints[0], label="Checkpoint")
        inputs = [gr.File(label="Photo"), choice, gr.Checkbox(label="The photo is one hand")]
        outputs = [gr.HTML(), gr.Image(), gr.Model3D(), gr.HTML(), gr.File(file_count="multiple")]
        gr.Button().click(predict, inputs, outputs, api_name="predict")
