"""Workers on a Ray cluster. Files do not pass through Ray: every node reads and writes them in a shared folder."""

import logging
import os
import socket
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from handkb.export.batch import Answer, Task, Work, perform
from handkb.support.errors import DependencyError, InputError

QUEUED = 2
"""Tasks for each of the cluster's CPUs. Those that wait tell its autoscaler to grow."""


class Cluster:
    """Joins the running cluster at `address`. It runs up to `most` tasks at once, or else one on every CPU."""

    def __init__(self, work: Work, address: str, out: Path, most: int | None) -> None:
        os.environ.setdefault("RAY_COLOR_PREFIX", "0")  # Our output would show its escape codes as text.
        try:
            import ray
        except ImportError as error:
            raise DependencyError("--ray needs Ray, which is not installed: pip install ray") from error
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except (ConnectionError, ValueError) as error:
            raise InputError(f"--ray {address}: cannot join a cluster there ({error})") from error
        self._ray, self._work, self._most = ray, work, most
        self._remote = ray.remote(num_cpus=1, max_retries=0)(_perform)  # Ray's own second try would not resume.
        self._tasks: dict[Any, Task] = {}
        self._marker = tempfile.NamedTemporaryFile(prefix=".ray-", dir=out)  # noqa: SIM115
        self._marker_path = out / Path(self._marker.name).name

    def has_room(self) -> bool:
        return len(self._tasks) < (self._most or QUEUED * self._ray.cluster_resources().get("CPU", 1))

    def start(self, task: Task) -> None:
        self._tasks[self._remote.remote(self._work, task, Path.cwd(), self._marker_path)] = task

    def wait(self) -> tuple[Task, Answer | str]:
        (ended,), _ = self._ray.wait(list(self._tasks))
        task = self._tasks.pop(ended)
        try:
            return task, self._ray.get(ended)
        except self._ray.exceptions.RayError as error:
            cause = getattr(error, "cause", None)
            return task, f"{type(cause).__name__}: {str(cause).strip()[-200:]}" if cause else type(error).__name__

    def close(self) -> None:
        self._ray.shutdown()
        self._marker.close()


def _perform(work: Work, task: Task, folder: Path, marker: Path) -> Answer:
    """Paths mean what they do in the caller's `folder`. A result on a node's own disk would be as good as lost."""
    with suppress(OSError):  # Absolute paths do not need it.
        os.chdir(folder)
    if not marker.exists():
        cause = f"the node {socket.gethostname()} does not see this folder; every node must have it at the same path"
        return Answer([], [], InputError(f"{marker.parent}: {cause}"))
    return perform(work, task)
