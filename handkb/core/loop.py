"""The one optimisation loop, under Accelerate: resumable to the bit, on any number of processes."""

import atexit
import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, PartialState
from accelerate.utils import send_to_device
from torch import Tensor, nn

from handkb.core.batches import Batches, derive_seed
from handkb.core.recipe import Machine, Recipe
from handkb.core.run import Position, Run
from handkb.core.task import Batch, Data, Objective, Tensors
from handkb.core.tensor_file import restore
from handkb.support.devices import choose_device
from handkb.support.errors import TrainingError
from handkb.support.progress import progress

REPORT_EVERY = 50
_PROBE = 2**31
"""Seeds the batches that are measured, apart from any phase's, and the noise that all processes share."""


def start_processes(machine: Machine) -> torch.device:
    """Join the other processes of this launch, if any, and return this one's device."""
    cpu = choose_device(machine.device).type == "cpu"
    if torch.distributed.is_available():
        # Loaded later, as optimisers do, it would keep the process group alive in its default arguments.
        import_module("torch.distributed.nn.functional")
    state = PartialState(cpu=cpu)
    if state.num_processes > 1:  # A thread of the group that outlives the interpreter can abort the process.
        atexit.register(state.destroy_process_group)
    return torch.device("cpu") if cpu else state.device


def precision_of(machine: Machine) -> str:
    """The machine's, or else the one that `accelerate launch` was given."""
    return machine.mixed_precision or os.environ.get("ACCELERATE_MIXED_PRECISION", "no")


class _Wrapper(nn.Module):
    """Makes a whole objective one forward pass, which is what gradient averaging and autocast hook into."""

    def __init__(self, model: nn.Module, extras: nn.Module) -> None:
        super().__init__()
        self.model, self.extras = model, extras

    def forward(self, objective: Objective, batch: Batch) -> Tensors:
        return objective(batch)


class Loop:
    def __init__(
        self,
        model: nn.Module,
        data: Data,
        recipe: Recipe,
        machine: Machine,
        folder: Path,
        config: dict[str, Any],
        extras: nn.Module | None = None,
    ) -> None:
        """`extras` is trained and saved with the model. A phase need not use it."""
        extras = nn.Module() if extras is None else extras
        self.device = start_processes(machine)
        cpu = self.device.type == "cpu"
        unused = DistributedDataParallelKwargs(find_unused_parameters=bool(list(extras.parameters())))
        accelerator = Accelerator(cpu=cpu, mixed_precision=precision_of(machine), kwargs_handlers=[unused])
        self.accelerator, self._trained = accelerator, _Wrapper(model, extras).to(self.device)
        self.model, self.recipe, self.machine = model, recipe, machine
        self.batches = Batches(
            data, recipe.batch_size, machine.workers, not cpu, accelerator.process_index, accelerator.num_processes
        )
        accelerator.wait_for_everyone()
        self.run = Run(folder, config, writes=accelerator.is_main_process)
        adam = torch.optim.Adam(self._trained.parameters(), recipe.learning_rate, fused=True)
        self.position = self._resume(adam)
        self._wrapper, scaled_adam = accelerator.prepare(self._trained, adam)
        # Accelerate's wrapper searches the disk for a package at every step, so it is kept for loss scaling alone.
        self._optimizer = adam if accelerator.scaler is None else scaled_adam

    def minimise(
        self,
        phase: int,
        title: str,
        objective: Objective,
        epochs: float,
        rate: float,
        within: tuple[int, int] | None = None,
        after_step: Callable[[torch.optim.Optimizer], None] | None = None,
        data: Data | None = None,
    ) -> None:
        """Run one phase, or the rest of it. The weights go on from the phase before, and Adam starts afresh.

        A phase may be `within` a longer descent, given as the steps before it and the steps in all. Then Adam
        and the annealing go on too. `data` stands in for the loop's own.
        """
        batches = self._batches_of(data)
        steps = batches.steps(epochs)
        before, length = within or (0, steps)
        if self.position.phase != phase:
            self.position = replace(self.position, phase=phase, step=0)
            if not before:
                self._optimizer.state.clear()
        position = self.position
        seed = derive_seed(self.recipe.seed, phase)
        recent: list[Tensors] = []
        self.model.train()
        with progress(title, steps, position.step, show=self.run.writes) as advance, _without_denormals():
            for batch in batches.load(seed, position.step, steps):
                self._seed(seed, position.step, self.accelerator.process_index)
                share = _annealing(before + position.step, length) if self.recipe.anneal else 1.0
                recent.append(self.step(objective, batch, rate * share))
                if after_step is not None:
                    self._seed(seed, position.step, _PROBE)
                    after_step(self._optimizer)
                position.step += 1
                position.total_steps += 1
                due = position.step % self.machine.save_every == 0 and position.step < steps
                if due or position.step % REPORT_EVERY == 0 or position.step == steps:
                    self._report(title, recent)
                    recent = []
                if due:
                    self.save()
                advance(1)

    def step(self, objective: Objective, batch: Batch, rate: float) -> Tensors:
        """Nothing here waits for the device: the terms stay on it until the next report."""
        for group in self._optimizer.param_groups:
            group["lr"] = rate
        terms = self._wrapper(objective, send_to_device(batch, self.device, non_blocking=True))
        self.accelerator.backward(sum(terms.values()))
        if self.recipe.max_gradient_norm is not None:
            self.accelerator.clip_grad_norm_(self._trained.parameters(), self.recipe.max_gradient_norm)
        self._optimizer.step()
        self._optimizer.zero_grad()
        return {name: term.detach() for name, term in terms.items()}

    def probe(self, count: int, shared: bool, data: Data | None = None) -> Iterator[Batch]:
        """At most `count` batches, always the same, with the model in evaluation mode.

        With `shared`, each process gets its part of every batch. Without, the caller gets all of it.
        """
        batches = self._batches_of(data) if shared else replace(self._batches_of(data), process=0, processes=1)
        self.model.eval()
        self._seed(self.recipe.seed, _PROBE)
        for batch in batches.load(derive_seed(self.recipe.seed, _PROBE), 0, min(count, batches.steps(1))):
            yield send_to_device(batch, self.device)

    def mean(self, value: Tensor) -> float:
        """The mean over processes: every one of them gets the same number."""
        return float(self.accelerator.reduce(value.double().mean(), "mean"))

    def save(self) -> None:
        tensors = dict(self._trained.state_dict())
        for index, moments in self._optimizer.state_dict()["state"].items():
            tensors |= {f"adam.{index}.{name}": value for name, value in moments.items()}
        self.require_finite(
            "a weight", self.mean(torch.stack([(t * 0).sum().cpu() for t in tensors.values()]).to(self.device))
        )
        if self.accelerator.scaler is not None:
            self.position.scaler = self.accelerator.scaler.state_dict()
        self.run.save(tensors, self.position)

    def require_finite(self, what: str, value: float) -> None:
        if not math.isfinite(value):
            kept = f"the last good state is in {self.run.state_path}"
            raise TrainingError(f"{self.run.folder}: {what} is not finite at step {self.position.total_steps}; {kept}")

    def _batches_of(self, data: Data | None) -> Batches:
        return self.batches if data is None else replace(self.batches, data=data)

    def _resume(self, adam: torch.optim.Adam) -> Position:
        if (saved := self.run.load()) is None:
            self.run.save(self._trained.state_dict(), Position())
            return Position()
        tensors, position = saved
        weights: Tensors = {}
        moments: dict[int, Tensors] = {}
        for name, value in tensors.items():
            match name.split(".", 2):
                case ["adam", index, moment]:
                    moments.setdefault(int(index), {})[moment] = value
                case _:
                    weights[name] = value
        restore(self._trained, weights, self.run.state_path)
        adam.load_state_dict(adam.state_dict() | {"state": moments})
        if self.accelerator.scaler is not None and position.scaler:
            self.accelerator.scaler.load_state_dict(position.scaler)
        return position

    def _report(self, title: str, recent: list[Tensors]) -> None:
        means = {name: self.mean(torch.stack([terms[name] for terms in recent])) for name in recent[0]}
        self.require_finite(f"the loss of {title}", sum(means.values()))
        self.run.log(means, self.position.total_steps)

    def _seed(self, *numbers: int) -> None:
        seed = derive_seed(*numbers)
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed)


@contextmanager
def _without_denormals() -> Iterator[None]:
    """Weight decay shrinks an unused weight without end, and a CPU multiplies the tiniest floats very slowly."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def _annealing(step: int, steps: int) -> float:
    warm_up = min(1.0, (step + 1) / (0.05 * steps))
    return warm_up * (1 + math.cos(math.pi * step / steps)) / 2
