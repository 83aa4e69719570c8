"""Workers on this machine. Each has a pipe of its own, so one that dies disturbs no other, as it would in a pool."""

import multiprocessing
import signal
import warnings
from contextlib import suppress
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from typing import Any

from handkb.export.batch import Answer, Task, Work, perform


class Processes:
    """Up to `count` of them. One is started only when there is a task for it."""

    def __init__(self, work: Work, count: int) -> None:
        self._work, self._count = work, count
        self._processes: dict[Any, BaseProcess] = {}
        self._tasks: dict[Any, Task] = {}
        """Both by the pipe to the worker."""

    def has_room(self) -> bool:
        return len(self._tasks) < self._count

    def start(self, task: Task) -> None:
        pipe = next((pipe for pipe in self._processes if pipe not in self._tasks), None) or self._new_worker()
        self._tasks[pipe] = task
        with suppress(OSError):  # It has died, which `wait` will say.
            pipe.send(task)

    def wait(self) -> tuple[Task, Answer | str]:
        pipe: Any = wait(list(self._tasks))[0]
        task = self._tasks.pop(pipe)
        try:
            return task, pipe.recv()
        except (EOFError, OSError):
            (process := self._processes.pop(pipe)).join()
            pipe.close()
            return task, f"signal {-code}" if (code := process.exitcode or 0) < 0 else f"exit status {code}"

    def close(self) -> None:
        """A busy worker is interrupted, and leaves no part of its result."""
        for pipe, process in self._processes.items():
            pipe.close()
            if pipe in self._tasks:
                process.terminate()
        for process in self._processes.values():
            process.join()

    def _new_worker(self) -> Any:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        with theirs:
            (process := context.Process(target=_serve, args=(self._work, theirs))).start()
        self._processes[ours] = process
        return ours


def _serve(work: Work, pipe: Any) -> None:
    """Ctrl-C is for the command to handle. Once that has ended, so has the pipe."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    warnings.filterwarnings("ignore", module=r"PIL\.")
    with suppress(EOFError, ConnectionError, KeyboardInterrupt):
        while True:
            pipe.send(perform(work, pipe.recv()))
