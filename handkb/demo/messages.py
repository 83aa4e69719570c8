"""The library's errors and warnings in the page's words: without the server's paths, or the command line's flags."""

import logging
import re
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from html import escape
from pathlib import Path

from handkb.demo.tables import alert
from handkb.support.errors import DependencyError

FIELDS = {
    "read as with --rig-unit m": "read as metres",
    " (--rig-unit)": "",
    "--hand-length-mm": "the hand's length",
    "give --offset": "use handkb predict --views with --offset",
}


def notice(cause: Exception | str) -> str:
    """An error or a warning as HTML. Uploads and results all lie in the temporary folder."""
    text = f"The server cannot write its result: {cause.strerror}." if isinstance(cause, OSError) else str(cause)
    if isinstance(cause, DependencyError):
        why, _, command = text.partition("; in handkb's folder: ")
        advice = "End the demo, run this in handkb's folder, and start it again:"
        return f"{alert(f'{why}. {advice}')}<pre>{escape(command)}</pre>"
    for folder in (Path(tempfile.gettempdir()).resolve(), tempfile.gettempdir()):
        text = re.sub(re.escape(str(folder)) + r"([/\\][\w-]+)*[/\\]", "", text)
    for old, new in FIELDS.items():
        text = text.replace(old, new)
    return alert(text)


@contextmanager
def logged_warnings() -> Iterator[list[str]]:
    """Collect what the command line would print as warnings, of this thread alone: others serve other visitors."""
    found: list[str] = []
    thread = threading.get_ident()

    class Collector(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if record.thread == thread:
                found.append(record.getMessage())

    (logger := logging.getLogger("handkb")).addHandler(handler := Collector(logging.WARNING))
    try:
        yield found
    finally:
        logger.removeHandler(handler)
