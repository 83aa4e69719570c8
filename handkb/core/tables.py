"""Data that fits in memory, and parts of any data."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch

from handkb.core.batches import derive_seed
from handkb.core.task import Batch, Data, Tensors
from handkb.support.errors import InputError


@dataclass(frozen=True)
class Table:
    """Data that fits in memory: named tensors with one row for each example."""

    inputs: Tensors
    """What the model and the rule read. Stage 1 sees only these."""
    labels: Tensors
    """What the likelihood reads."""
    prepare: Callable[[Tensors, torch.Generator], Tensors] | None = None
    """Turns some rows of `inputs` into the model's inputs, and may augment them with the generator that it is given."""

    def __post_init__(self) -> None:
        rows = {name: len(column) for name, column in [*self.inputs.items(), *self.labels.items()]}
        if len(set(rows.values())) != 1:
            raise InputError(f"a table's columns must have the same number of rows, not {rows}")

    def __len__(self) -> int:
        return len(next(iter(self.inputs.values())))

    def batch(self, indices: Sequence[int], draw: int) -> Batch:
        rows = torch.tensor(indices)
        inputs, labels = ({n: c.index_select(0, rows) for n, c in side.items()} for side in (self.inputs, self.labels))
        if self.prepare is not None:
            inputs = self.prepare(inputs, torch.Generator().manual_seed(derive_seed(draw, indices[0])))
        return Batch(inputs, labels)


@dataclass(frozen=True)
class Part:
    data: Data
    rows: Sequence[int]

    def __len__(self) -> int:
        return len(self.rows)

    def batch(self, indices: Sequence[int], draw: int) -> Batch:
        return self.data.batch([self.rows[index] for index in indices], draw)


def split(data: Data, share: float, seed: int) -> tuple[Part, Part]:
    """A random share of the examples, and the rest."""
    order = torch.randperm(len(data), generator=torch.Generator().manual_seed(seed)).tolist()
    count = round(share * len(data))
    return Part(data, sorted(order[:count])), Part(data, sorted(order[count:]))


def in_order(data: Data, size: int) -> Iterator[Batch]:
    """Every example once, always with the same augmentation."""
    for start in range(0, len(data), size):
        yield data.batch(range(start, min(start + size, len(data))), 0)
