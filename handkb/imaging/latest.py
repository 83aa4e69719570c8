"""Reading a live source in a thread, so that a slow consumer never falls behind it."""

import math
import threading
import time
from collections.abc import Generator, Iterable
from typing import TypeVar

T = TypeVar("T")


def latest(items: Iterable[T], patience_s: float = math.inf) -> Generator[T]:
    """Yields the last item that has come, and drops those before it. It ends if none comes within `patience_s`."""
    changed, stop = threading.Condition(), threading.Event()
    waiting: list[T] = []
    ending: list[Exception | None] = []

    def read() -> None:
        failure = None
        try:
            for item in items:
                if stop.is_set():
                    break
                with changed:
                    waiting[:] = [item]
                    changed.notify()
        except Exception as error:  # It is raised again below, in the consumer's thread.
            failure = error
        with changed:
            ending.append(failure)
            changed.notify()

    (reader := threading.Thread(target=read, daemon=True)).start()
    try:
        while True:
            with changed:
                until_s = time.perf_counter() + patience_s
                while not (waiting or ending) and time.perf_counter() < until_s:
                    changed.wait(0.2)  # On Windows, Ctrl-C does not end a wait without a limit.
                if not waiting:
                    break
                item = waiting.pop()
            yield item
    finally:
        stop.set()
        reader.join(1)
    if ending and (failure := ending[0]):
        raise failure
