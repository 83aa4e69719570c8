"""The order in which examples are seen. It depends on the seed and the step alone, so a run resumes exactly."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from torch.utils.data import DataLoader, Dataset

from handkb.core.task import Batch, Data
from handkb.support.errors import InputError

Request = tuple[list[int], int]


def derive_seed(*numbers: int) -> int:
    return int(np.random.SeedSequence(numbers).generate_state(1)[0])


class _Requests(Dataset[Batch]):
    def __init__(self, data: Data) -> None:
        self.data = data

    def __getitem__(self, request: Request) -> Batch | InputError:  # type: ignore[override]
        try:
            return self.data.batch(*request)
        except InputError as error:  # Raised inside a worker, it would come back wrapped in a traceback.
            return error


@dataclass(frozen=True)
class Batches:
    data: Data
    batch_size: int
    workers: int = 0
    pinned: bool = False
    process: int = 0
    processes: int = 1

    def __post_init__(self) -> None:
        if self.size < 2 * self.processes:
            raise InputError(
                f"{len(self.data)} examples in batches of {self.batch_size} do not give "
                f"two examples to each of {self.processes} process(es)"
            )

    @property
    def size(self) -> int:
        """Every process gets an equal share of every batch."""
        return min(self.batch_size, len(self.data)) // self.processes * self.processes

    def steps(self, epochs: float) -> int:
        return max(1, round(epochs * (len(self.data) // self.size)))

    def load(self, seed: int, start: int, stop: int) -> Iterator[Batch]:
        """This process's share of the batches numbered from `start` up to `stop`."""
        loader = DataLoader(
            _Requests(self.data),
            batch_size=None,
            sampler=self._requests(seed, start, stop),
            num_workers=self.workers,
            pin_memory=self.pinned,
        )
        for batch in loader:
            if isinstance(batch, InputError):
                raise batch
            yield batch

    def _requests(self, seed: int, start: int, stop: int) -> Iterator[Request]:
        per_epoch = self.steps(1)
        for epoch in range(start // per_epoch, (stop - 1) // per_epoch + 1):
            draw = derive_seed(seed, epoch)
            order = np.random.default_rng(draw).permutation(len(self.data))[: per_epoch * self.size]
            first = epoch * per_epoch
            for indices in order.reshape(per_epoch, -1)[max(start - first, 0) : stop - first]:
                yield indices[self.process :: self.processes].tolist(), draw
