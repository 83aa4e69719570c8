"""The two-stage method: a prior from knowledge, then Algorithm 1 over a deep ensemble (Eq. 48 and 50).

Scaling: every term of the paper is a sum over the N training examples, Stage 1's too. The optimiser sees that
sum divided by N and by the number of members. So alpha and beta weigh one example's phi against one example's
negative log-likelihood, whatever the size of the batch, the data or the ensemble.
"""

import logging
import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Generic

import torch
from torch import Tensor

from handkb.core import stage1
from handkb.core.laplace import fit_curvature
from handkb.core.likelihood import Multipliers
from handkb.core.loop import Loop, Objective
from handkb.core.priors import IsotropicPrior, KnowledgePrior, Prior
from handkb.core.recipe import Machine, Recipe
from handkb.core.run import Round
from handkb.core.task import Batch, Data, M, P, Task, Tensors
from handkb.core.tensor_file import load_tensors, save_tensors

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trained(Generic[M]):
    model: M
    prior: Prior
    rounds: list[Round]
    is_main_process: bool


def train(
    task: Task[M, P],
    data: Data,
    recipe: Recipe,
    folder: Path,
    machine: Machine = Machine(),
    description: dict[str, Any] | None = None,
) -> Trained[M]:
    """Train, or resume the run in `folder`. `description` is saved with the recipe, and must match on resuming."""
    torch.manual_seed(recipe.seed)
    model = task.build_model()
    config = {"recipe": asdict(recipe)} | (description or {"examples": len(data)})
    loop = Loop(model, data, recipe, machine, folder, config)
    try:
        prior = _stage1(task, model, loop) if recipe.method == "full" else IsotropicPrior(recipe.weight_decay)
        _algorithm1(task, model, loop, prior)
    finally:
        loop.run.close()
    return Trained(model.eval(), prior, loop.position.rounds, loop.run.writes)


def _algorithm1(task: Task[M, P], model: M, loop: Loop, prior: Prior) -> None:
    """Stage 2. A resumed run passes over its finished rounds, and so arrives at the same multipliers."""
    recipe, schedule = loop.recipe, loop.recipe.schedule
    adaptive = recipe.method in ("likelihood-only", "full")
    multipliers = Multipliers(
        schedule.alpha if adaptive else 0.0, 0.0 if recipe.method == "gaussian-prior" else schedule.beta
    )
    previous_kc = math.inf
    for number in range(1, recipe.max_rounds + 1):
        if number > len(loop.position.rounds):
            epochs, share = (recipe.epochs, 1.0) if number == 1 else (recipe.later_epochs, recipe.later_rate)
            objective = negative_log_posterior(task, model, prior, multipliers)
            loop.minimise(number, f"Stage 2, round {number}", objective, epochs, share * recipe.learning_rate)
            _record(loop, Round(multipliers.alpha, multipliers.beta, _kc(task, model, loop)))
        if adaptive:
            kc = loop.position.rounds[number - 1].kc
            multipliers, previous_kc = schedule.update(multipliers, kc, previous_kc), kc
            if schedule.finished(multipliers, kc):
                break


def negative_log_posterior(task: Task[M, P], model: M, prior: Prior, multipliers: Multipliers) -> Objective:
    """Eq. 50."""

    def objective(batch: Batch) -> Tensors:
        prediction = task.predict(model, batch.inputs)
        nll = task.nll(model, prediction, batch.labels)
        terms = {"stage2/data": nll.mean(), "stage2/prior": prior.energy(model) / len(nll)}
        if multipliers.alpha or multipliers.beta:
            terms["stage2/knowledge"] = multipliers.penalty(task.violation(model, batch.inputs, prediction)).mean()
        return terms

    return objective


def _stage1(task: Task[M, P], model: M, loop: Loop) -> KnowledgePrior:
    """Minimise Eq. 38 without labels, then fit the last-layer Laplace approximation there."""
    recipe, settings = loop.recipe, loop.recipe.stage1
    weight = task.last_layer(model).weight
    name = next(name for name, parameter in model.named_parameters() if parameter is weight)

    def objective(batch: Batch) -> Tensors:
        losses = stage1.residuals(task, model, batch.inputs, settings).square().sum(1)
        decay = IsotropicPrior(recipe.weight_decay).energy(model) / len(losses)
        return {"stage1/knowledge_and_anti_collapse": losses.mean(), "stage1/weight_decay": decay}

    def residuals() -> Iterator[Tensor]:
        for batch in loop.probe(settings.laplace_batches, shared=False):
            yield stage1.residuals(task, model, batch.inputs, settings)

    if loop.position.phase == 0:
        loop.minimise(0, "Stage 1", objective, settings.epochs, recipe.learning_rate)
        if loop.run.writes:
            model.requires_grad_(False)  # Keeps the layers below out of the graph.
            weight.requires_grad_(True)
            curvature = fit_curvature(weight, residuals, settings.structure)
            model.requires_grad_(True)
            prior = KnowledgePrior(dict(model.named_parameters()), name, curvature, recipe.weight_decay)
            save_tensors(loop.run.prior_path, prior.tensors())
        loop.accelerator.wait_for_everyone()
    tensors, _ = load_tensors(loop.run.prior_path)
    return KnowledgePrior.from_tensors({k: v.to(loop.device) for k, v in tensors.items()}, name, recipe.weight_decay)


def _kc(task: Task[M, P], model: M, loop: Loop) -> float:
    """The mean of phi squared over members, training examples and processes."""
    squares = []
    for batch in loop.probe(math.ceil(loop.recipe.kc_examples / loop.batches.size), shared=True):
        prediction = task.predict(model, batch.inputs)  # With gradients on, since phi may be made of one.
        squares.append(task.violation(model, batch.inputs, prediction).detach().square().mean())
        del prediction
    return loop.mean(torch.stack(squares))


def _record(loop: Loop, result: Round) -> None:
    loop.require_finite("KC", result.kc)
    loop.position.rounds.append(result)
    loop.save()
    loop.run.log({f"round/{name}": value for name, value in asdict(result).items()}, loop.position.total_steps)
    if loop.run.writes:
        logger.info(
            "round %d: KC %.3g, alpha %.4g, beta %.4g", loop.position.phase, result.kc, result.alpha, result.beta
        )
