"""The demo's page and its server."""

import html
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

os.environ.setdefault("GRADIO_ANALYTICS_ENABLED", "False")

import gradio as gr

from handkb.core.errors import HandkbError
from handkb.demo.examples import write_examples
from handkb.demo.tables import CSS, hand_tables
from handkb.imaging.photo import decode_photo
from handkb.inference.estimator import HandEstimator
from handkb.network.manifest import shipped
from handkb.output.results import write_results

INTRODUCTION = """# handkb
Upload a photo of a hand, or click a synthetic one. You get a 3D mesh that obeys the joints' limits,
and how far to trust each joint: blue is sure, red is not."""
KEY = """**Within**: nine times in ten the true joint is this near, once the whole hand is aligned.
Angles are from the straight finger, each with its 90 % interval."""
NO_HAND = "No hand found. Show the whole hand with some room around it, or tick “The photo is one hand”."
GALLERY_CSS = "#examples .grid-container { grid-template: auto / repeat(4, minmax(0, 1fr)); }"
VIEW_GREY = (0.2, 0.22, 0.25, 1.0)
"""The middle of the colour scale is pale, and would be lost on white."""
KEEP_S = 3600
"""Uploads and results are deleted after this long."""


def analyse(
    estimators: Callable[[str], HandEstimator], folder: Path, upload: str | None, checkpoint: str, cropped: bool
) -> tuple[Any, ...]:
    """A message, the overlay, the 3D file, the tables and the downloads."""
    if upload is None:
        return "", None, None, "", None
    path = Path(upload)
    try:
        photo = decode_photo(path.read_bytes(), path.name)
        estimator = estimators(checkpoint)
        hands = estimator.predict(photo, cropped=cropped)
    except (HandkbError, OSError) as error:
        return f"<p role='alert'>{html.escape(str(error))}</p>", None, None, "", None
    if not hands:
        return f"<p role='alert'>{NO_HAND}</p>", None, None, "", None
    for old in folder.glob("result-*"):
        if time.time() - old.stat().st_mtime > KEEP_S:
            shutil.rmtree(old, ignore_errors=True)
    stem = Path(tempfile.mkdtemp(prefix="result-", dir=folder)) / path.stem
    about = {"photo": path.name, "checkpoint": checkpoint, "hand_model": estimator.hand_model}
    files = {suffix: str(file) for suffix, file in write_results(stem, photo.pixels, hands, about).items()}
    sides = ", ".join(hand.side for hand in hands)
    found = f"<p>Found a {sides} hand.</p>" if len(hands) == 1 else f"<p>Found {len(hands)} hands: {sides}.</p>"
    return found, files["overlay.jpg"], files["glb"], hand_tables(hands), list(files.values())


def build_page(estimators: Callable[[str], HandEstimator], checkpoint: str, folder: Path) -> gr.Blocks:
    with gr.Blocks(title="handkb", analytics_enabled=False, delete_cache=(KEEP_S, KEEP_S), fill_width=True) as page:
        gr.Markdown(INTRODUCTION)
        with gr.Row():
            with gr.Column(scale=2, min_width=300):
                # A file, not an image component: that one would drop EXIF, and has error messages of its own.
                upload = gr.File(label="Photo", height=170, elem_id="photo")
                examples = write_examples(folder)
                gallery = gr.Gallery(
                    examples,
                    show_label=False,
                    columns=4,
                    height=100,
                    allow_preview=False,
                    buttons=[],
                    elem_id="examples",
                )
                choices = list(dict.fromkeys([checkpoint, *shipped()]))
                choice = gr.Radio(choices, value=checkpoint, label="Checkpoint")
                cropped = gr.Checkbox(label="The photo is one hand")
            overlay = gr.Image(
                label="Overlay", interactive=False, height=480, scale=3, min_width=300, elem_id="overlay"
            )
            with gr.Column(scale=3, min_width=300):
                view = gr.Model3D(label="3D view", interactive=False, height=480, clear_color=VIEW_GREY, elem_id="view")
        message = gr.HTML(elem_id="message")
        gr.Markdown(KEY)
        tables = gr.HTML(elem_id="tables")
        downloads = gr.File(label="Downloads", file_count="multiple", interactive=False, elem_id="downloads")

        def pick(event: gr.SelectData) -> str:
            return str(examples[event.index])

        def run(photo: str | None, checkpoint: str, cropped: bool) -> tuple[Any, ...]:
            return analyse(estimators, folder, photo, checkpoint, cropped)

        gallery.select(pick, None, upload, api_visibility="private")
        outputs = [message, overlay, view, tables, downloads]
        triggers = [upload.change, choice.change, cropped.change]
        gr.on(triggers, run, [upload, choice, cropped], outputs, api_name="predict", trigger_mode="always_last")
    return page


def serve(checkpoint: str, device: str, host: str, port: int | None, browser: bool) -> None:
    estimators = cache(lambda name: HandEstimator(name, device))
    with tempfile.TemporaryDirectory(prefix="handkb-") as folder:
        page = build_page(estimators, checkpoint, Path(folder))
        estimators(checkpoint).predict(next(Path(folder).glob("*.jpg")))  # Downloads now, where a failure is seen.
        theme = gr.themes.Default(font=["system-ui", "sans-serif"], font_mono=["ui-monospace", "monospace"])
        css = CSS + GALLERY_CSS
        page.launch(server_name=host, server_port=port, inbrowser=browser, max_file_size="100mb", theme=theme, css=css)
