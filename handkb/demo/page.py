"""The demo's page and its server."""

import os
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

os.environ.setdefault("GRADIO_ANALYTICS_ENABLED", "False")

import gradio as gr

from handkb.demo.actions import KEEP_S, MAX_FRAMES, Actions
from handkb.demo.actions import NO_HAND as NO_HAND
from handkb.demo.examples import write_examples
from handkb.demo.tables import CSS
from handkb.estimate.estimator import HandEstimator
from handkb.imaging.photo import read_photo
from handkb.runtime.manifest import shipped

INTRODUCTION = """# handkb
A 3D hand that obeys anatomy, and how far to trust each joint: blue is sure, red is not."""
KEY = """**Within**: nine times in ten the true joint is this near, once the whole hand is aligned.
Angles are from the straight finger, each with its 90 % interval."""
MEMBERS = "**Five hypotheses**, one for each member of the ensemble: as in the photo, and from the side."
GALLERY_CSS = "#examples .grid-container { grid-template: auto / repeat(4, minmax(0, 1fr)); }"
CLIP_CSS = "#clip video { max-height: 418px; }"
"""A height on the whole component would cut off the buttons below it."""
MIRROR_CSS = "#camera video { transform: scaleX(-1); }"
"""People expect a mirror while they pose. The picture itself stays true, or left and right would change places."""
VIEW_GREY = (0.2, 0.22, 0.25, 1.0)
"""The middle of the colour scale is pale, and would be lost on white."""
MAX_UPLOAD, AT_ONCE, WAITING, SWEEP_S = "100mb", 2, 32, 300
_TRUE_WAY_ROUND = gr.WebcamOptions(mirror=False)
_PRIVATE: dict[str, Any] = {"api_visibility": "private", "trigger_mode": "always_last"}


def analyse(
    estimators: Callable[[str], HandEstimator], folder: Path, upload: str | None, checkpoint: str, cropped: bool
) -> tuple[Any, ...]:
    """The route /predict: a message, the overlay, the 3D file, the tables, and the three result files."""
    return Actions(estimators, folder).photo(upload, checkpoint, cropped, exports=False)[:5]


def build_page(estimators: Callable[[str], HandEstimator], checkpoint: str, folder: Path) -> gr.Blocks:
    actions, examples = Actions(estimators, folder), write_examples(folder)
    with gr.Blocks(title="handkb", analytics_enabled=False, delete_cache=(SWEEP_S, KEEP_S), fill_width=True) as page:
        with gr.Row(elem_id="top"):
            with gr.Column(min_width=280):
                gr.Markdown(INTRODUCTION)
            choices = list(dict.fromkeys([checkpoint, *shipped()]))
            choice = gr.Radio(choices, value=checkpoint, label="Checkpoint", scale=0, min_width=270)
        canvas = gr.State(read_photo(examples[0]).pixels)
        with gr.Tab("Photo"):
            _photo_tab(actions, examples, choice, canvas)
        with gr.Tab("Hide a finger") as painting:
            _painting_tab(actions, choice, canvas, painting)
        with gr.Tab("Video"):
            _video_tab(actions, choice)
    return page.queue(max_size=WAITING, default_concurrency_limit=AT_ONCE)


def _photo_tab(actions: Actions, examples: list[Path], choice: gr.Radio, canvas: gr.State) -> None:
    message = gr.HTML("<p>Upload a photo of a hand, or click a synthetic one.</p>", elem_id="message")
    with gr.Row():
        with gr.Column(scale=2, min_width=280):
            with gr.Tab("Upload"):
                # A file, not an image component: that one would drop EXIF, and has error messages of its own.
                upload = gr.File(label="Photo", height=200, elem_id="photo")
            with gr.Tab("Webcam or paste"):
                camera = gr.Image(
                    sources=["webcam", "clipboard"],
                    type="filepath",
                    format="png",
                    show_label=False,
                    webcam_options=_TRUE_WAY_ROUND,
                    height=260,
                    elem_id="camera",
                )
            gallery = gr.Gallery(
                examples, show_label=False, columns=4, height=100, allow_preview=False, buttons=[], elem_id="examples"
            )
            cropped = gr.Checkbox(label="The photo is one hand")
        overlay = gr.Image(
            label="Overlay",
            interactive=False,
            height=460,
            scale=3,
            min_width=280,
            buttons=["fullscreen"],
            elem_id="overlay",
        )
        with gr.Column(scale=3, min_width=280):
            view = gr.Model3D(
                label="3D view",
                interactive=False,
                height=460,
                clear_color=VIEW_GREY,
                camera_position=(90, 90, None),
                elem_id="view",
            )
    with gr.Row(elem_id="details"):
        with gr.Column(scale=5, min_width=280):
            gr.Markdown(KEY)
            tables = gr.HTML(elem_id="tables")
        with gr.Column(scale=3, min_width=280):
            gr.Markdown(MEMBERS)
            members = gr.Image(show_label=False, interactive=False, format="png", buttons=[], elem_id="members")
            downloads = gr.File(label="Downloads", file_count="multiple", interactive=False, elem_id="downloads")

    def pick(event: gr.SelectData) -> str:
        return str(examples[event.index])

    def show(photo: str | None, checkpoint: str, cropped: bool) -> tuple[Any, ...]:
        shown = actions.photo(photo, checkpoint, cropped)
        return *shown[:-1], gr.skip() if shown.canvas is None else shown.canvas

    def predict(photo: str | None, checkpoint: str, cropped: bool) -> tuple[Any, ...]:
        return analyse(actions.estimators, actions.folder, photo, checkpoint, cropped)

    inputs, outputs = [upload, choice, cropped], [message, overlay, view, tables, downloads]
    gallery.select(pick, None, upload, **_PRIVATE)
    camera.change(lambda path: path or gr.skip(), camera, upload, **_PRIVATE)
    gr.on(
        [upload.change, choice.change, cropped.change],
        show,
        inputs,
        [*outputs, members, canvas],
        show_progress_on=overlay,
        **_PRIVATE,
    )
    gr.Button(visible=False).click(predict, inputs, outputs, api_name="predict")


def _painting_tab(actions: Actions, choice: gr.Radio, canvas: gr.State, tab: gr.Tab) -> None:
    gr.Markdown("Paint over a finger of your last photo, and watch its error bars grow.")
    brush = gr.Brush(default_size=26, colors=["#7a4fd0", "#222222", "#f2f2f2"], default_color="#7a4fd0")
    with gr.Row():
        editor = gr.ImageEditor(
            show_label=False,
            sources=(),
            transforms=(),
            layers=False,
            brush=brush,
            format="png",
            buttons=[],
            height=500,
            scale=3,
            min_width=280,
            elem_id="editor",
        )
        result = gr.Image(
            show_label=False, interactive=False, height=500, scale=3, min_width=280, buttons=[], elem_id="painted"
        )
        with gr.Column(scale=3, min_width=280):
            growth = gr.HTML(elem_id="growth")

    def start(picture: Any, checkpoint: str) -> tuple[Any, ...]:
        return picture, *actions.painting({"background": picture, "composite": picture}, checkpoint)

    tab.select(start, [canvas, choice], [editor, result, growth], **_PRIVATE)
    editor.change(actions.painting, [editor, choice], [result, growth], show_progress="hidden", **_PRIVATE)


def _video_tab(actions: Actions, choice: gr.Radio) -> None:
    message = gr.HTML(f"<p>Upload or record a video of up to {MAX_FRAMES} frames.</p>", elem_id="video-message")
    with gr.Row():
        clip = gr.Video(
            label="Video", webcam_options=_TRUE_WAY_ROUND, include_audio=True, min_width=280, elem_id="clip"
        )
        result = gr.Video(
            label="Overlay", interactive=False, autoplay=True, loop=True, height=460, min_width=280, elem_id="tracked"
        )
    downloads = gr.File(label="Downloads", file_count="multiple", interactive=False, elem_id="video-downloads")

    def track(video: str | None, checkpoint: str, progress: gr.Progress = gr.Progress()) -> tuple[Any, ...]:
        return actions.video(video, checkpoint, progress)

    clip.change(
        track, [clip, choice], [message, result, downloads], concurrency_limit=1, show_progress_on=result, **_PRIVATE
    )


def serve(checkpoint: str, device: str, host: str, port: int | None, browser: bool) -> None:
    """Until it is interrupted or terminated. Then every upload and result is deleted."""
    estimators = cache(lambda name: HandEstimator(name, device, thorough=True))
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with tempfile.TemporaryDirectory(prefix="handkb-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        os.environ["GRADIO_TEMP_DIR"] = str(folder / "gradio")
        page = build_page(estimators, checkpoint, folder)
        estimators(checkpoint).predict(next(folder.glob("*.jpg")))  # Downloads now, where a failure is seen.
        theme = gr.themes.Default(
            primary_hue="blue", font=["system-ui", "sans-serif"], font_mono=["ui-monospace", "monospace"]
        )
        page.launch(
            server_name=host,
            server_port=port,
            inbrowser=browser,
            prevent_thread_lock=True,
            max_file_size=MAX_UPLOAD,
            footer_links=[],
            theme=theme,
            css=CSS + GALLERY_CSS + CLIP_CSS + MIRROR_CSS,
        )
        while True:
            time.sleep(SWEEP_S)
            Actions(estimators, folder).sweep()
