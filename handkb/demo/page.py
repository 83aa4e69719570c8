"""The demo's page and its server."""

import os
import time
import webbrowser
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

os.environ.setdefault("GRADIO_ANALYTICS_ENABLED", "False")
os.environ.setdefault("GRADIO_RUN_HISTORY", "False")  # It would keep results in the browser.

import gradio as gr
from starlette.middleware import Middleware

from handkb.demo.access import Gate, is_loopback
from handkb.demo.actions import KEEP_S, Actions
from handkb.demo.examples import write_examples
from handkb.demo.live import live_tab
from handkb.demo.tabs import photo_tabs, video_tab, views_tab
from handkb.estimate.estimator import HandEstimator
from handkb.runtime.manifest import shipped

INTRODUCTION = """# handkb
A 3D hand from a photo, and how far to trust each joint: blue is sure, red is not."""
CHECKPOINTS = (
    "**default** is the most accurate and the fastest. **resnet50** is the paper's method, learnt from 2D keypoints "
    "alone; it needs the full install, and downloads 102 MB when it is first used."
)
STATIC = Path(__file__).with_name("static")
MAX_UPLOAD, AT_ONCE, WAITING, SWEEP_S = "100mb", 2, 32, 300


def analyse(
    estimators: Callable[[str], HandEstimator], folder: Path, upload: str | None, checkpoint: str, cropped: bool
) -> tuple[Any, ...]:
    """The route /predict: a message, the overlay, the 3D file, the tables, and the three result files."""
    return Actions(estimators, folder).photo(upload, checkpoint, cropped, exports=False)[:5]


def build_page(estimators: Callable[[str], HandEstimator], checkpoint: str, folder: Path) -> gr.Blocks:
    actions, examples = Actions(estimators, folder), write_examples(folder)
    with gr.Blocks(title="handkb", analytics_enabled=False, delete_cache=(SWEEP_S, KEEP_S), fill_width=True) as page:
        gr.Markdown(INTRODUCTION)
        choices = list(dict.fromkeys([checkpoint, *shipped()]))
        choice = gr.Radio(
            choices, value=checkpoint, label="Checkpoint", info=CHECKPOINTS, elem_id="checkpoint", render=False
        )
        with gr.Tabs() as tabs:
            photo_tabs(actions, examples, choice)
            with gr.Tab("Live"):
                live_tab(estimators, choice, tabs)
            with gr.Tab("Video"):
                video_tab(actions, choice)
            with gr.Tab("Views"):
                views_tab(actions, choice)
        choice.render()

        def predict(photo: str | None, checkpoint: str, cropped: bool) -> tuple[Any, ...]:
            return analyse(estimators, folder, photo, checkpoint, cropped)

        with gr.Column(visible=False):  # The route has components of its own, so that the page may change.
            inputs = [gr.File(label="Photo"), choice, gr.Checkbox(label="The photo is one hand")]
            outputs = [gr.HTML(), gr.Image(), gr.Model3D(), gr.HTML(), gr.File(file_count="multiple")]
            gr.Button().click(predict, inputs, outputs, api_name="predict")
    return page.queue(max_size=WAITING, default_concurrency_limit=AT_ONCE)


def serve(folder: Path, checkpoint: str, device: str, host: str, port: int | None, browser: bool) -> None:
    """Serve the page until the process is ended, with the results in `folder`.

    Gradio shows an allowed folder's HTML as a page, so that of the uploads, GRADIO_TEMP_DIR, must lie outside it.
    """
    estimators, gate = cache(lambda name: HandEstimator(name, device, thorough=True)), Gate(is_loopback(host))
    folder.mkdir()
    page = build_page(estimators, checkpoint, folder)
    estimators(checkpoint).predict(next(folder.glob("*.jpg")))  # Downloads now, where a failure is seen.
    theme = gr.themes.Default(
        primary_hue="blue", font=["system-ui", "sans-serif"], font_mono=["ui-monospace", "monospace"]
    )
    _, address, _ = page.launch(
        server_name=host,
        server_port=port,
        app_kwargs={"middleware": [Middleware(gate.middleware)]},
        share=False,  # Whatever Gradio's variables say, since both of these would open another way in.
        ssr_mode=False,
        prevent_thread_lock=True,
        quiet=True,
        max_file_size=MAX_UPLOAD,
        footer_links=[],
        theme=theme,
        css_paths=STATIC / "page.css",
        head=f"<script>{(STATIC / 'page.js').read_text('utf-8')}</script>",
        allowed_paths=[str(folder)],
    )
    gate.starting, key = False, f"?token={gate.token}"
    link = address if gate.local else address + key
    advice = f"Through a proxy, add {key}" if gate.local else "Give that link, with this machine's name, to its users."
    print(f"The demo is at {link}\n{advice}\nCtrl-C ends it, and deletes all uploads and results.", flush=True)
    if browser:
        webbrowser.open(link)
    while True:
        time.sleep(SWEEP_S)
        Actions(estimators, folder).sweep()
