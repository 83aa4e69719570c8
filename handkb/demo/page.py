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
from handkb.demo.actions import KEEP_S, MAX_FRAMES, MAX_VIEWS, Actions, sweep
from handkb.demo.checkpoints import offered
from handkb.demo.examples import write_example_views, write_examples
from handkb.demo.pictures import html
from handkb.demo.requests import Request, Visit
from handkb.demo.route import add_route
from handkb.demo.tabs import add_tab
from handkb.estimate.estimator import HandEstimator
from handkb.hand.camera_rig import METRES
from handkb.imaging.photo import read_photo

TABS = {"photo": "Photo", "hide": "Hide a finger", "live": "Live", "video": "Video", "views": "Views"}
STATIC = Path(__file__).with_name("static")
FILMING_GUIDE = Path(__file__).parents[1] / "measure/pages/filming.jpg"
SCRIPTS = ("guard", "inputs", "viewer", "painter", "tabs")
MAX_UPLOAD_MB, AT_ONCE, WAITING, SWEEP_S = 100, 2, 32, 300


def build_page(estimators: Callable[[str], HandEstimator], checkpoint: str, folder: Path) -> gr.Blocks:
    """The page opens on the first example's result. So the networks are downloaded here, where a failure is seen."""
    photos, views = ({path.stem: path for path in write(folder)} for write in (write_examples, write_example_views))
    checkpoints, opening = offered(checkpoint), Request(0, checkpoint, [*photos][:1])
    with gr.Blocks(title="handkb", analytics_enabled=False, delete_cache=(SWEEP_S, KEEP_S), fill_width=True) as page:
        actions = Actions(estimators, folder, photos | views, page.upload_file_set)
        (kept := folder / "opening").mkdir()  # The sweep leaves it alone.
        values: dict[str, dict[str, Any]] = {
            "photo": {"examples": photos, "parts": Actions(estimators, kept, photos, ()).photo(opening, Visit())},
            "video": {"guide": read_photo(FILMING_GUIDE).pixels, "most_s": MAX_FRAMES // 30},
            "views": {"examples": views, "units": METRES, "most": MAX_VIEWS},
        }
        header = html("tabs.header", checkpoints=checkpoints, most_mb=MAX_UPLOAD_MB)
        gr.HTML(header, js_on_load=None, apply_default_css=False)
        with gr.Tabs(elem_id="tabs"):
            for name, title in TABS.items():
                with gr.Tab(title):
                    add_tab(name, html(f"tabs.{name}", **values.get(name, {})), getattr(actions, name), checkpoints)
        add_route(actions, list(checkpoints))
    return page.queue(max_size=WAITING, default_concurrency_limit=AT_ONCE)


def serve(folder: Path, checkpoint: str, device: str, host: str, port: int | None, browser: bool) -> None:
    """Serve the page until the process is ended, with the results in `folder`.

    Gradio shows an allowed folder's HTML as a page, so that of the uploads, GRADIO_TEMP_DIR, must lie outside it.
    """
    estimators, gate = cache(lambda name: HandEstimator(name, device, thorough=True)), Gate(is_loopback(host))
    folder.mkdir()
    page = build_page(estimators, checkpoint, folder)
    script = "\n".join((STATIC / f"{name}.js").read_text("utf-8") for name in SCRIPTS)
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
        max_file_size=f"{MAX_UPLOAD_MB}mb",
        footer_links=[],
        theme=theme,
        head=f"<style>{(STATIC / 'page.css').read_text('utf-8')}</style><script>{{\n{script}\n}}</script>",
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
        sweep(folder)
