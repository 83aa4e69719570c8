"""Working through many photos: in small batches, on several threads, in order and in bounded memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
BATCH_PHOTOS, BATCH_BYTES = 8, 500_000
"""A batch is decoded all at once, so it ends at either limit. A large photo is a batch of its own."""


def batches(paths: Iterable[Path]) -> Iterator[list[Path]]:
    batch: list[Path] = []
    size = 0
    for path in paths:
        batch.append(path)
        with suppress(OSError):  # Reading it will say what is wrong.
            size += path.stat().st_size
        if len(batch) == BATCH_PHOTOS or size >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def in_batches(work: Callable[[list[Path]], list[T]], paths: Iterable[Path], threads: int) -> Iterator[T]:
    """What `work` returns for each photo. After an error or an interruption, no further batch starts."""
    pending: deque[Future[list[T]]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for batch in batches(paths):
            if len(pending) == threads:
                yield from pending.popleft().result()
            pending.append(pool.submit(work, batch))
        while pending:
            yield from pending.popleft().result()
