"""Many inputs in many processes, here or on a cluster. The unit of work is one video, or a few photos.

A result's files appear together or not at all, and have a receipt. So the task of a worker that dies is simply given
out again, and keeps whatever the receipts show to be finished.
"""

import logging
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import NamedTuple, Protocol

from handkb.estimate.estimator import HandEstimator
from handkb.export.job import Job, Options, Outcome
from handkb.support.errors import HandkbError, InputError

ATTEMPTS = 3
"""An input fails once this many workers have died on it."""
_log = logging.getLogger("handkb")


@dataclass(frozen=True)
class Work:
    """All that a process needs to make its own `Job`."""

    checkpoint: str
    device: str
    thorough: bool
    threads: int
    options: Options
    resume: bool
    overwrite: bool
    protected: frozenset[str]

    def job(self) -> Job:
        mano = self.options.mano
        estimator = HandEstimator(self.checkpoint, self.device, mano=mano, thorough=self.thorough, threads=self.threads)
        return Job(estimator, self.checkpoint, self.options, self.resume, self.overwrite, self.protected)


class Task(NamedTuple):
    stems: dict[Path, Path]
    """Where each input's results go."""
    is_video: bool
    holistic: Path | None = None
    attempt: int = 1


class Answer(NamedTuple):
    outcomes: list[Outcome]
    warnings: list[str]
    error: Exception | None = None
    """What every other task would meet too, such as a full disk or a damaged checkpoint."""


class Workers(Protocol):
    def has_room(self) -> bool:
        """Whether another task should be started now."""

    def start(self, task: Task) -> None:
        """Have a worker call `perform`."""

    def wait(self) -> tuple[Task, Answer | str]:
        """A task that has ended, with its answer, or else with how its worker died."""

    def close(self) -> None:
        """Stop all work."""


def perform(work: Work, task: Task) -> Answer:
    """This runs in a worker, which prints nothing, and loads the checkpoint once."""
    _log.addHandler(handler := BufferingHandler(1000))
    try:
        job = _job(work)
        job = replace(job, resume=True) if task.attempt > 1 else job
        videos = (job.video(path, stem, task.holistic, show_progress=False) for path, stem in task.stems.items())
        outcomes = list(videos) if task.is_video else job.photos(task.stems)
        return Answer(outcomes, [record.getMessage() for record in handler.buffer])
    except (HandkbError, OSError) as error:
        return Answer([], [], error)
    finally:
        _log.removeHandler(handler)


_job = lru_cache(1)(Work.job)


def spread(tasks: Iterable[Task], workers: Workers) -> Iterator[tuple[Path, Outcome]]:
    """Each input with its outcome, once, in the order in which they end."""
    waiting, running = deque(tasks), 0
    while waiting or running:
        while waiting and (not running or workers.has_room()):
            workers.start(waiting.popleft())
            running += 1
        (task, answer), running = workers.wait(), running - 1
        if isinstance(answer, Answer):
            if answer.error:
                raise answer.error
            for warning in answer.warnings:
                _log.warning(warning)
            yield from zip(task.stems, answer.outcomes, strict=True)
        elif task.attempt < ATTEMPTS:
            _log.warning(f"{', '.join(map(str, task.stems))}: the worker died ({answer}); trying again")
            # Each alone, so that one which kills its worker takes no other with it.
            waiting.extendleft(
                task._replace(stems=dict([pair]), attempt=task.attempt + 1) for pair in task.stems.items()
            )
        else:
            for path in task.stems:
                yield path, InputError(f"{path}: {ATTEMPTS} workers died on it ({answer})")
