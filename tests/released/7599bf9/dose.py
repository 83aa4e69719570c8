# dose.py
from dataclasses import dataclass, replace

import torch
from handkb.tasks.plugin import RECIPE, Regressor, Splits

from handkb.core.constraints import at_least, outside_range
from handkb.core.likelihood import Schedule
from handkb.core.members import perceptron
from handkb.core.recipe import Recipe
from handkb.core.tables import Table


def doses(count, highest, random):
    x = highest * torch.rand(count, 1, generator=random)
    y = torch.tanh(1.5 * x) + 0.05 * torch.randn(count, 1, generator=random)
    anywhere = 4 * torch.rand(count, 1, generator=random)  # The rule needs no label.
    return Table(inputs={"x": x, "anywhere": anywhere}, labels={"y": y})


@dataclass(frozen=True, kw_only=True)
class Dose(Regressor):
    width: int = 32
    noise: float = 0.05
    recipe: Recipe = replace(RECIPE, learning_rate=0.01, schedule=Schedule(epsilon=1e-3))

    def load(self, folder):
        random = torch.Generator().manual_seed(0)
        return Splits(train=doses(2048, 1, random), test=doses(1000, 4, random))

    def build_model(self):
        return perceptron(self.members, 1, self.width, self.width, 1)

    def output_range(self, model):
        return model.last.weight.new_ones(1)

    def violation(self, model, inputs, prediction):
        here, further = (model(inputs["anywhere"] + step).outputs[..., 0] for step in (0, 0.2))
        return {"range": outside_range(here, 0, 1), "rising": at_least(further, here)}
