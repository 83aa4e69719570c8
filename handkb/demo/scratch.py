"""The one folder that holds a demo's uploads and results, and that goes when the demo does."""

import atexit
import shutil
import signal
import tempfile
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

_PREFIX = "handkb-demo-"
_ENDINGS = [getattr(signal, f"SIG{name}", None) for name in ("INT", "TERM", "HUP", "QUIT", "BREAK")]
"""Ctrl-C, `kill`, a closed terminal, and their like. Each system lacks some."""


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Yield a folder that only this user can read, and delete it afterwards, also if a signal ends the process.

    A killed process cannot delete its own, but loses its lock on it. Folders without a held lock are deleted first.
    """
    folder = Path(tempfile.gettempdir(), _PREFIX + uuid.uuid4().hex)
    if threading.current_thread() is threading.main_thread():
        for ending in filter(None, _ENDINGS):
            if signal.getsignal(ending) != signal.SIG_IGN:  # As `nohup` leaves it.
                signal.signal(ending, _end)
    atexit.register(_delete, folder)  # A request that still runs may write there again.
    with FileLock(folder.with_suffix(".lock")):
        try:
            folder.mkdir(0o700)
            _delete_abandoned(folder)
            yield folder
        finally:
            _delete(folder)


def _end(number: int, _: object) -> None:
    """A closed terminal sends two signals, and the second must not interrupt the deleting."""
    for ending in filter(None, _ENDINGS):
        signal.signal(ending, signal.SIG_IGN)
    raise KeyboardInterrupt if number == signal.SIGINT else SystemExit


def _delete_abandoned(own: Path) -> None:
    for folder in set(own.parent.glob(_PREFIX + "[0-9a-f]" * 32)) - {own}:
        with suppress(OSError):  # Such as the lock's timeout: that demo still runs.
            if folder.lstat().st_uid == own.stat().st_uid:
                with FileLock(folder.with_suffix(".lock"), timeout=0):
                    _delete(folder)


def _delete(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):  # Windows deletes a lock's file on its release.
        folder.with_suffix(".lock").unlink()
