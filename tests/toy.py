"""Small tasks whose answers are known. Run as a script, it trains one: python toy.py FOLDER [STEP_TO_DIE_AT]"""

import atexit
import json
import os
import signal
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import torch
from torch import nn

from handkb.core.constraints import outside_range
from handkb.core.likelihood import Schedule
from handkb.core.members import MemberLinear
from handkb.core.method import train
from handkb.core.recipe import Machine, Recipe
from handkb.core.stage1 import Stage1
from handkb.core.task import Batch

CPU = Machine(device="cpu", save_every=7)
RECIPE = Recipe(
    batch_size=16,
    learning_rate=0.02,
    epochs=5,
    later_epochs=3,
    max_rounds=3,
    stage1=Stage1(epochs=4),
    schedule=Schedule(alpha=0.1, beta=0.5, epsilon=0, rule="published"),
)


class Prediction(NamedTuple):
    outputs: torch.Tensor
    embedding: torch.Tensor


@dataclass
class Table:
    x: torch.Tensor
    y: torch.Tensor

    def __len__(self):
        return len(self.x)

    def batch(self, indices, draw):
        return Batch({"x": self.x[indices]}, {"y": self.y[indices]})


@dataclass
class Bounded:
    """Least squares with a linear model whose outputs should lie between -1 and 1."""

    inputs: int = 4
    outputs: int = 2
    members: int = 5
    dropout: float = 0.0

    def build_model(self):
        return nn.Sequential(nn.Dropout(self.dropout), MemberLinear(self.members, self.inputs, self.outputs))

    def last_layer(self, model):
        return model[-1]

    def output_range(self, model):
        return torch.full((self.outputs,), 2.0)

    def predict(self, model, inputs):
        return Prediction(model(inputs["x"][None]), inputs["x"][None] * 0.4)

    def violation(self, model, inputs, prediction):
        return outside_range(prediction.outputs, torch.tensor(-1.0), torch.tensor(1.0)).sum(-1)

    def nll(self, model, prediction, labels):
        return (prediction.outputs - labels["y"]).square().sum(-1) / 2


def table(rows=64):
    generator = torch.Generator().manual_seed(1)
    x = torch.randn(rows, 4, generator=generator)
    return Table(x, x @ torch.randn(4, 2, generator=generator))


class Dying(Bounded):
    steps_left = -1

    def predict(self, model, inputs):
        self.steps_left -= 1
        if self.steps_left == 0:
            os.kill(os.getpid(), signal.SIGKILL)
        return super().predict(model, inputs)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    atexit.register(lambda: print("left:", *(name.read_text() for name in Path("/proc/self/task").glob("*/comm"))))
    task = Dying(dropout=float(os.environ.get("TOY_DROPOUT", 0)))
    task.steps_left = int(sys.argv[2]) if len(sys.argv) > 2 else -1
    for run in os.environ.get("TOY_RUNS", "full/ensemble").split():
        method, posterior = run.split("/")
        trained = train(task, table(), replace(RECIPE, method=method, posterior=posterior), folder / run, CPU)
        result = {"rounds": [vars(r) for r in trained.rounds], "weights": trained.model[-1].weight.flatten().tolist()}
        (folder / run / f"result-{os.environ.get('RANK', 0)}.json").write_text(json.dumps(result))
