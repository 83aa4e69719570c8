"""How a tab is tied to the server. Every tab has the same guard: see `Visit`, and `Tab` in static/guard.js."""

from collections.abc import Callable, Collection
from typing import Any

import gradio as gr
import msgspec

from handkb.demo.messages import logged_warnings, notice
from handkb.demo.pictures import Parts
from handkb.demo.requests import Replaced, Request, Visit
from handkb.support.errors import HandkbError, InputError

Action = Callable[[Request, Visit], Parts]
_PRIVATE: dict[str, Any] = {"api_visibility": "private", "trigger_mode": "multiple", "show_progress": "hidden"}
_CLIPS: dict[str, Any] = {"concurrency_limit": 1, "concurrency_id": "clips"}
_QUEUES = {"video": _CLIPS, "views": _CLIPS, "live": {"queue": False}}
"""A visitor's next live frame waits for the answer to the last one, so they need no queue."""


def add_tab(name: str, content: str, action: Action, checkpoints: Collection[str]) -> None:
    """The tab's "submit" is a request. Its "input" only names the last ticket, and asks how far that has come."""
    panel = gr.HTML(content, js_on_load=f"handkb.start({name!r}, element, trigger)", apply_default_css=False)
    visit, answer, progress = gr.State(Visit()), gr.JSON(visible=False), gr.JSON(visible=False)

    def submit(own: Visit, event: gr.EventData) -> Any:
        try:
            return answered(action, _request(event), own, checkpoints)
        except Replaced:
            return gr.skip()

    def hear(own: Visit, event: gr.EventData) -> dict[str, float]:
        own.hear(_request(event).ticket)
        return {"ticket": own.ticket, "share": own.share}

    asked = panel.submit(submit, visit, answer, **_PRIVATE, **_QUEUES.get(name, {}))
    asked.success(None, answer, js=f"(answer) => handkb.tabs.{name}.show(answer)")
    asked.failure(None, js=f"() => handkb.tabs.{name}.lost()")
    heard = panel.input(hear, visit, progress, queue=False, **_PRIVATE)
    heard.success(None, progress, js=f"(progress) => handkb.tabs.{name}.advance(progress)")


def answered(action: Action, request: Request, visit: Visit, checkpoints: Collection[str]) -> dict[str, Any]:
    """The action's parts, or its error, with the warnings that it logged. It is `Replaced` if a later request came."""
    visit.advance(request.ticket, 0)
    with logged_warnings() as warnings:
        try:
            if request.checkpoint not in checkpoints:
                raise InputError("This demo has no such checkpoint; reload the page.")
            parts = action(request, visit)
        except (HandkbError, OSError) as error:
            parts = {"message": notice(error)}
    visit.advance(request.ticket, 1)
    parts["message"] += "".join(map(notice, dict.fromkeys(warnings)))
    return {"ticket": request.ticket, "parts": parts}


def _request(event: gr.EventData) -> Request:
    return msgspec.convert(event.request, Request)
