"""The one folder that holds a demo's uploads and results, and that goes when the demo does."""

import os
import shutil
import signal
import subprocess
import sys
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
_CLEANER = """import pathlib, shutil, sys
sys.stdin.read()
shutil.rmtree(sys.argv[1], ignore_errors=True)
pathlib.Path(sys.argv[2]).unlink(missing_ok=True)"""


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Yield a folder that only this user can read, and delete it afterwards, however the process ends.

    A power cut leaves the folder, but without its lock held. Such folders are deleted first.
    """
    folder = Path(tempfile.gettempdir(), _PREFIX + uuid.uuid4().hex)
    if threading.current_thread() is threading.main_thread():
        for ending in filter(None, _ENDINGS):
            if signal.getsignal(ending) != signal.SIG_IGN:  # As `nohup` leaves it.
                signal.signal(ending, _end)
    _delete_after_exit(folder)
    with FileLock(folder.with_suffix(".lock")):
        try:
            folder.mkdir(0o700)
            _delete_abandoned(folder)
            yield folder
        finally:
            _delete(folder)


def _delete_after_exit(folder: Path) -> None:
    """The server's threads can write until this process is gone, so only another process can delete last.

    That one reads a pipe to its end. We never close our end, so the system does, when we exit or are killed.
    """
    reading, _ = os.pipe()
    subprocess.Popen(
        [sys.executable, "-I", "-S", "-c", _CLEANER, folder, folder.with_suffix(".lock")],
        stdin=reading,
        start_new_session=True,  # So Ctrl-C and a closed terminal do not end it.
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),  # The same on Windows.
    )
    os.close(reading)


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
