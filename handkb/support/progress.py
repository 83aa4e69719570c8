"""Progress bars with a time estimate, on standard error. A log file gets a line a minute instead."""

import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import TypeVar

from rich.console import Console
from rich.markup import escape
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

from handkb.support.terminal import one_line, plain_output

T = TypeVar("T")
LOG_INTERVAL_S = 60


@contextmanager
def progress(title: str, total: int | None, done: int = 0, show: bool = True) -> Iterator[Callable[[int], None]]:
    """Yield a function to call with each amount of finished work."""
    title, console = one_line(title), Console(file=sys.__stderr__)  # The bar's own codes must pass `plain_output`.
    if not (show and console.is_terminal):
        yield _log_lines(title, total, done) if show and total else lambda amount: None
        return
    columns = (*Progress.get_default_columns(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, redirect_stdout=os.isatty(1)) as bar, plain_output():
        task = bar.add_task(escape(title), total=total, completed=done)
        yield lambda amount: bar.advance(task, amount)


def track(items: Sequence[T], title: str) -> Iterator[T]:
    with progress(title, len(items)) as advance:
        for item in items:
            yield item
            advance(1)


def _log_lines(title: str, total: int, first: int) -> Callable[[int], None]:
    started = logged = time.monotonic()
    done = first

    def advance(amount: int) -> None:
        nonlocal done, logged
        done += amount
        now = time.monotonic()
        if now - logged > LOG_INTERVAL_S and done > first:
            logged = now
            left = timedelta(seconds=round((now - started) * (total - done) / (done - first)))
            print(f"{title}: {done}/{total}, {left} left", file=sys.stderr, flush=True)

    return advance
