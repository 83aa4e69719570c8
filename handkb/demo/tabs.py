"""The demo's tabs for photos, video and views."""

import random
import shutil
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from html import escape
from pathlib import Path
from typing import Any

import gradio as gr

from handkb.demo.actions import MAX_FRAMES, Actions, Progress, Shown
from handkb.demo.painting import canvas, data_url, painter
from handkb.demo.tables import alert, download_links
from handkb.hand.camera_rig import METRES
from handkb.imaging.photo import read_photo
from handkb.support.errors import HandkbError

MEMBERS = "**Five hypotheses**, one for each member of the ensemble: as in the photo, and from the side."
VIEW_GREY = (0.2, 0.22, 0.25, 1.0)
"""The middle of the colour scale is pale, and would be lost on white."""
VIEW_DISTANCE = 1.5
"""In the scene, which is one unit across. Only a changed value moves the camera, so it is varied slightly."""
LOOKING = "<p>Looking for hands…</p>"
NO_PASTE = "The clipboard holds no picture, or the browser does not let this page read it. Try Ctrl+V."
_WEBCAM: dict[str, Any] = {"webcam_options": gr.WebcamOptions(mirror=False), "show_label": False, "visible": False}
_PRIVATE: dict[str, Any] = {"api_visibility": "private", "trigger_mode": "always_last", "show_progress": "hidden"}
_SLOW = _PRIVATE | {
    "show_progress": "full",
    "trigger_mode": "multiple",
    "concurrency_limit": 1,
    "concurrency_id": "video",
}
_PICTURE: dict[str, Any] = {"interactive": False, "show_label": False, "min_width": 280}


class _Replaced(Exception):
    """The visitor has cleared or changed the input that a request works on."""


@dataclass
class Latest:
    """One visitor's input on one tab. A request keeps this very object, and so sees when its input is replaced."""

    files: list[str] = field(default_factory=list)

    def run(self, work: Callable[[list[str], Progress], Shown], progress: Progress) -> Shown | None:
        """None if the result is no longer wanted."""
        files = self.files

        def advance(share: float) -> None:
            if self.files is not files:
                raise _Replaced
            progress(share)

        with suppress(_Replaced):
            shown = work(files, advance)
            return shown if self.files is files else None
        return None


def _message(name: str, text: str) -> gr.HTML:
    return gr.HTML(f"<p>{text}</p>", elem_id=name, elem_classes="message")


def _picker(name: str) -> tuple[gr.File, gr.HTML]:
    """A file component: those for images and video drop EXIF, and refuse formats that a browser cannot show."""
    with gr.Column(elem_classes="picker", min_width=200):
        return gr.File(show_label=False, height=170, elem_id=name), gr.HTML(elem_classes="preview")


def _buttons(*titles: str) -> list[gr.Button]:
    with gr.Row():
        return [gr.Button(title, size="md", min_width=100) for title in titles]


def _preview(path: str, picture: str = "") -> str:
    caption = f"{escape(Path(path).name[:60])} · click or drop another"
    return f"<figure>{picture}<figcaption>{caption}</figcaption></figure>"


def _folded(title: str) -> gr.Accordion:
    return gr.Accordion(title, open=False, elem_classes="folded")


def _links(shown: Shown) -> str:
    return download_links(list(map(Path, shown.downloads or ())))


def _view(name: str) -> gr.Model3D:
    with gr.Column(min_width=280):
        view = gr.Model3D(clear_color=VIEW_GREY, height=410, elem_id=name, **_PICTURE)
        with gr.Row():
            for title, turn_deg in (("Reset the view", 90), ("From the side", 0)):
                gr.Button(title, size="md", min_width=120).click(
                    partial(_viewed, turn_deg=turn_deg), view, view, **_PRIVATE
                )
    return view


def _viewed(path: str | None, turn_deg: float = 90) -> Any:
    """Gradio's viewer keeps its zoom unless it gets a distance, and finds the centre again only in a new file."""
    if path is None:
        return None
    fresh = shutil.copyfile(path, Path(path).with_name(f"{uuid.uuid4().hex}.glb"))
    return gr.update(value=fresh, camera_position=(turn_deg, 90, VIEW_DISTANCE * random.uniform(1, 1.001)))


def photo_tabs(actions: Actions, examples: list[Path], choice: gr.Radio) -> None:
    """The photo's own tab, and that on which it is painted over."""
    with gr.Tab("Photo"):
        photo = gr.State()
        with gr.Row():
            with gr.Column(scale=1, min_width=280):
                upload, preview = _picker("photo")
                paste, webcam = _buttons("Paste", "Webcam")
                camera = gr.Image(
                    sources=["webcam"], type="filepath", format="png", height=260, elem_id="camera", **_WEBCAM
                )
                strip: dict[str, Any] = {"columns": 4, "height": 100, "allow_preview": False, "buttons": []}
                gallery = gr.Gallery(examples, show_label=False, elem_id="examples", **strip)
                cropped = gr.Checkbox(label="The photo is one hand")
            with gr.Column(scale=3, min_width=280):
                message = _message("message", "Upload a photo of a hand, or click a synthetic one.")
                with gr.Row(elem_classes="result"):
                    overlay, view = gr.Image(buttons=["fullscreen"], elem_id="overlay", **_PICTURE), _view("view")
        with _folded("Joints and angles"):
            tables = gr.HTML(elem_id="tables")
            gr.Markdown(MEMBERS)
            members = gr.Image(format="png", buttons=[], elem_id="members", **_PICTURE)
        with _folded("Downloads"):
            downloads = gr.HTML(elem_id="downloads")
    with gr.Tab("Hide a finger") as painting:
        gr.Markdown("Paint over a finger of your last photo, and watch its error bars grow.")
        with gr.Row():
            with gr.Column(min_width=280):
                editor = gr.HTML(painter(canvas(read_photo(examples[0]))), elem_id="editor")
            with gr.Column(min_width=280):
                growth, strokes = gr.HTML(elem_id="growth"), gr.Textbox(elem_id="strokes", container=False)
            result = gr.Image(buttons=[], elem_id="painted", elem_classes="result", **_PICTURE)

    def choose(path: str | None) -> tuple[Any, ...]:
        if not path:
            return (gr.skip(),) * 7
        picture, sheet = "", ""
        with suppress(HandkbError):  # The message will say why.
            image = canvas(read_photo(path))
            picture, sheet = f'<img src="{data_url(image)}" alt="">', painter(image)
        return path, None, gr.update(value=None, visible=False), _preview(path, picture), sheet, "", LOOKING

    def pick(event: gr.SelectData) -> tuple[Any, ...]:
        return choose(str(examples[event.index]))

    def show(path: str | None, checkpoint: str, cropped: bool) -> Any:
        if not path:
            return gr.skip()
        shown = actions.photo(path, checkpoint, cropped)
        return shown.message, shown.overlay, _viewed(shown.view), shown.tables, shown.members, _links(shown)

    def paint(path: str | None, strokes: str, checkpoint: str, cropped: bool) -> tuple[Any, str]:
        return actions.painting(path or str(examples[0]), strokes, checkpoint, cropped)

    chosen = [photo, upload, camera, preview, editor, strokes, message]
    showing = show, [photo, choice, cropped], [message, overlay, view, tables, members, downloads]
    for event in (
        upload.upload(choose, upload, chosen, **_PRIVATE),
        camera.input(choose, camera, chosen, **_PRIVATE),
        gallery.select(pick, None, chosen, **_PRIVATE),
    ):
        event.then(*showing, **_PRIVATE).then(None, js="() => reveal('message')")
        event.then(None, js="() => reveal('message')")
    changed = gr.on(
        [choice.change, cropped.change], lambda path: LOOKING if path else gr.skip(), photo, message, **_PRIVATE
    )
    changed.then(*showing, **_PRIVATE)
    webcam.click(lambda: gr.update(visible=True), None, camera, **_PRIVATE)
    paste.click(None, message, message, js=f"async (old) => await pastePhoto() ? old : {alert(NO_PASTE)!r}")
    gr.on(
        [painting.select, strokes.change, choice.change],
        paint,
        [photo, strokes, choice, cropped],
        [result, growth],
        **_PRIVATE,
    )


def video_tab(actions: Actions, choice: gr.Radio) -> None:
    latest, invitation = gr.State(Latest()), f"Upload or record a video of up to {MAX_FRAMES} frames."
    with gr.Row():
        with gr.Column(scale=1, min_width=280):
            upload, preview = _picker("clip")
            record, clear = _buttons("Record", "Clear")
            recorder = gr.Video(sources=["webcam"], include_audio=True, elem_id="recorder", **_WEBCAM)
        with gr.Column(scale=3, min_width=280):
            message = _message("video-message", invitation)
            result = gr.Video(autoplay=True, loop=True, elem_id="tracked", elem_classes="result", **_PICTURE)
            report = gr.HTML(elem_id="video-report")
    with _folded("Downloads"):
        downloads = gr.HTML(elem_id="video-downloads")
    outputs = [message, result, report, downloads]

    def choose(own: Latest, path: str | None = None) -> tuple[Any, ...]:
        own.files = [path] if path else []
        return None, gr.update(value=None, visible=False), _preview(path) if path else "", *waiting(own)

    def waiting(own: Latest) -> tuple[Any, ...]:
        own.files = list(own.files)  # A request that still runs is no longer wanted.
        return f"<p>{'Following the hands…' if own.files else invitation}</p>", None, "", ""

    def track(own: Latest, checkpoint: str, progress: gr.Progress = gr.Progress()) -> tuple[Any, ...]:
        if not own.files or not (
            shown := own.run(lambda clips, advance: actions.video(clips[0], checkpoint, advance), progress)
        ):
            return (gr.skip(),) * 4
        first = shown._replace(downloads=(shown.downloads or [])[:1])
        return shown.message, shown.video, _links(first), _links(shown)

    chosen = [upload, recorder, preview, *outputs]
    for event in (
        upload.upload(choose, [latest, upload], chosen, **_PRIVATE),
        recorder.stop_recording(choose, [latest, recorder], chosen, **_PRIVATE),
        choice.change(waiting, latest, outputs, **_PRIVATE),
    ):
        event.then(track, [latest, choice], outputs, show_progress_on=message, **_SLOW)
    upload.upload(None, js="() => reveal('video-message')")
    clear.click(choose, latest, chosen, **_PRIVATE)
    record.click(lambda: gr.update(visible=True), None, recorder, **_PRIVATE)


def views_tab(actions: Actions, choice: gr.Radio) -> None:
    latest = gr.State(Latest())
    invitation = "Hold a hand still, and photograph it from two or more sides. Or choose clips of one take."
    with gr.Row():
        with gr.Column(scale=1, min_width=280):
            uploads = gr.File(label="Views", file_count="multiple", height=170, elem_id="views")
            with gr.Accordion("Calibrated cameras", open=False):
                rig = gr.File(label="A file of Anipose, Caliscope or OpenCV, or our JSON", height=150, elem_id="rig")
                unit = gr.Radio([("as in the file, or mm", ""), *METRES], value="", label="Its unit")
        with gr.Column(scale=3, min_width=280):
            message = _message("views-message", invitation)
            with gr.Row(elem_classes="result"):
                overlay, view = gr.Image(buttons=["fullscreen"], elem_id="fused", **_PICTURE), _view("fused-view")
            film = gr.Video(autoplay=True, loop=True, elem_id="fused-video", elem_classes="result", **_PICTURE)
    with _folded("Joints and angles"):
        tables = gr.HTML(elem_id="views-tables")
    with _folded("Downloads"):
        downloads = gr.HTML(elem_id="views-downloads")
    outputs = [message, overlay, view, film, tables, downloads]

    def choose(own: Latest, paths: list[str] | None) -> tuple[Any, ...]:
        own.files = list(paths or ())
        return f"<p>{'Fusing the views…' if paths else invitation}</p>", None, None, None, "", ""

    def fuse(own: Latest, rig: str | None, unit: Any, checkpoint: str, progress: gr.Progress = gr.Progress()) -> Any:
        if not own.files or not (
            shown := own.run(
                lambda paths, advance: actions.views(paths, rig, unit or None, checkpoint, advance), progress
            )
        ):
            return gr.skip()
        return shown.message, shown.overlay, _viewed(shown.view), shown.video, shown.tables, _links(shown)

    event = gr.on(
        [uploads.change, rig.change, unit.change, choice.change], choose, [latest, uploads], outputs, **_PRIVATE
    )
    event.then(fuse, [latest, rig, unit, choice], outputs, show_progress_on=message, **_SLOW)
    uploads.upload(None, js="() => reveal('views-message')")
