"""The two-stage method: a prior from knowledge, then Algorithm 1 (Eq. 48 and 50).

Scaling: every term of the paper is a sum over the N training examples, Stage 1's too. The optimiser sees that
sum divided by N and by the number of members. So alpha and beta weigh one example's phi against one example's
negative log-likelihood, whatever the size of the batch, the data or the ensemble.
"""

import logging
import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any, Generic

import torch
from torch import nn

from handkb.core.banana import Banana
from handkb.core.constraints import total
from handkb.core.likelihood import Multipliers, Schedule
from handkb.core.loop import Loop
from handkb.core.posteriors import POSTERIORS
from handkb.core.posteriors.ensemble import Ensemble, Problem
from handkb.core.prior_fitting import knowledge_prior, low_rank_prior
from handkb.core.priors import IsotropicPrior, LaplacianPrior, LogisticPrior, Prior
from handkb.core.recipe import METHODS, Machine, Recipe
from handkb.core.run import Round
from handkb.core.task import Batch, Data, M, Objective, P, Task, Tensors

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trained(Generic[M]):
    model: M
    prior: Prior
    rounds: list[Round]
    is_main_process: bool
    posterior: Ensemble


def train(
    task: Task[M, P],
    data: Data,
    recipe: Recipe,
    folder: Path,
    machine: Machine = Machine(),
    description: dict[str, Any] | None = None,
    unlabelled: Data | None = None,
    watch: Callable[[Ensemble], dict[str, float]] | None = None,
) -> Trained[M]:
    """Train, or resume the run in `folder`. `description` is saved with the recipe, and must match on resuming.

    Stage 1 reads the inputs of `unlabelled`, or else those of `data`. `watch` gives scores to keep with each round.
    """
    torch.manual_seed(recipe.seed)
    model, parts = task.build_model(), METHODS[recipe.method]
    problem = Problem(task, model, recipe, len(data))
    posterior = POSTERIORS[recipe.posterior](problem)
    banana = Banana(problem) if parts.stage1 == "low-rank" else None
    extras = nn.ModuleDict({"posterior": posterior} | ({"banana": banana} if banana else {}))
    config = {"recipe": asdict(recipe)} | (description or {"examples": len(data)})
    loop = Loop(model, data, recipe, machine, folder, config, extras)
    try:
        priors: dict[str, Prior] = {
            "gaussian": IsotropicPrior(recipe.weight_decay),
            "laplacian": LaplacianPrior(recipe.weight_decay, len(data)),
            "logistic": LogisticPrior(recipe.weight_decay, len(data)),
        }
        if banana:
            priors["stage1"] = low_rank_prior(banana, loop, unlabelled)
        elif parts.stage1:
            priors["stage1"] = knowledge_prior(problem, loop, unlabelled)
        if parts.stage2:
            _algorithm1(posterior, priors[parts.prior], loop, watch)
    finally:
        loop.run.close()
    if parts.stage2 == "adaptive" and loop.run.writes:
        _warn_if_outside_epsilon(folder, recipe.schedule, loop.position.rounds)
    return Trained(model.eval(), priors[parts.prior], loop.position.rounds, loop.run.writes, posterior)


def _algorithm1(
    posterior: Ensemble, prior: Prior, loop: Loop, watch: Callable[[Ensemble], dict[str, float]] | None
) -> None:
    """Stage 2. A resumed run passes over its finished rounds, and so arrives at the same multipliers."""
    recipe, schedule, knowledge = loop.recipe, loop.recipe.schedule, METHODS[loop.recipe.method].stage2
    adaptive = knowledge == "adaptive"
    multipliers = Multipliers(schedule.alpha if adaptive else 0.0, 0.0 if knowledge == "data" else schedule.beta)
    previous_kc = math.inf
    for number in range(1, recipe.max_rounds + 1):
        if number > len(loop.position.rounds):
            _estimate(posterior, prior, multipliers, loop, number)
            _record(loop, multipliers, _kc(posterior, loop), watch(posterior) if watch else {})
        if adaptive:
            kc = loop.position.rounds[number - 1].kc
            multipliers, previous_kc = schedule.update(multipliers, kc, previous_kc), kc
            if schedule.finished(multipliers, kc) and not recipe.continuous:
                break


def _warn_if_outside_epsilon(folder: Path, schedule: Schedule, rounds: list[Round]) -> None:
    """A negative epsilon only makes every round run, so it is no aim that could be missed."""
    if 0 <= schedule.epsilon < (last := rounds[-1]).kc:
        at_limit = schedule.update(Multipliers(last.alpha, last.beta), last.kc, math.inf).alpha >= schedule.alpha_max
        logger.warning(
            f"{folder}: training ended outside its epsilon, so the model breaks the knowledge more than was asked: "
            f"KC is {last.kc:.3g} after round {len(rounds)}, and epsilon is {schedule.epsilon:g}. To get nearer, "
            f"start a run with a greater --recipe.{'schedule.alpha-max' if at_limit else 'max-rounds'}"
        )


def negative_log_posterior(task: Task[M, P], model: M, prior: Prior, multipliers: Multipliers) -> Objective:
    """Eq. 50."""

    def objective(batch: Batch) -> Tensors:
        prediction = task.predict(model, batch.inputs)
        nll = task.nll(model, prediction, batch.labels)
        terms = {"stage2/data": nll.mean(), "stage2/prior": prior.energy(model) / len(nll)}
        if multipliers.alpha or multipliers.beta:
            phi = total(task.violation(model, batch.inputs, prediction))
            terms["stage2/knowledge"] = multipliers.penalty(phi).mean()
        return terms

    return objective


def _estimate(posterior: Ensemble, prior: Prior, multipliers: Multipliers, loop: Loop, number: int) -> None:
    """Step 4: one round's posterior, started from that of the round before."""
    problem, recipe = posterior.problem, loop.recipe
    objective = posterior.objective(negative_log_posterior(problem.task, problem.model, prior, multipliers))
    epochs, share = (recipe.epochs, 1.0) if number == 1 else (recipe.later_epochs, recipe.later_rate)
    steps = [loop.batches.steps(recipe.epochs)] + [loop.batches.steps(recipe.later_epochs)] * (recipe.max_rounds - 1)
    within = (sum(steps[: number - 1]), sum(steps)) if recipe.continuous else None
    title = f"Stage 2, round {number}"
    loop.minimise(number, title, objective, epochs, share * recipe.learning_rate, within, posterior.after_step)
    posterior.after_round(partial(loop.probe, recipe.stage1.laplace_batches, shared=False), prior, multipliers)


def squared_violations(problem: Problem, inputs: Tensors, prediction: Any = None) -> Tensors:
    """phi squared for each member and example: of the sum under the name "", and of each named constraint."""
    with torch.enable_grad():  # phi may be made of a gradient.
        prediction = problem.task.predict(problem.model, inputs) if prediction is None else prediction
        violation = problem.task.violation(problem.model, inputs, prediction)
    named = {"": total(violation)} | (dict(violation) if isinstance(violation, Mapping) else {})
    return {name: phi.detach().square() for name, phi in named.items()}


def _kc(posterior: Ensemble, loop: Loop) -> dict[str, float]:
    """The means of `squared_violations` over draws, members, training examples and processes."""
    batches = loop.probe(math.ceil(loop.recipe.kc_examples / loop.batches.size), shared=True)
    squares = [posterior.sample(partial(squared_violations, posterior.problem, batch.inputs)) for batch in batches]
    return {name: loop.mean(torch.stack([batch[name].mean() for batch in squares])) for name in squares[0]}


def _record(loop: Loop, multipliers: Multipliers, kcs: dict[str, float], scores: dict[str, float]) -> None:
    kc, parts = kcs[""], {name: value for name, value in kcs.items() if name}
    loop.require_finite("KC", kc)
    loop.position.rounds.append(Round(multipliers.alpha, multipliers.beta, kc, parts, scores))
    loop.save()
    values = asdict(multipliers) | {"kc": kc} | scores | {f"kc/{name}": value for name, value in parts.items()}
    loop.run.log({f"round/{name}": value for name, value in values.items()}, loop.position.total_steps)
    if loop.run.writes:
        named = "".join(f", {name} {value:.3g}" for name, value in parts.items())
        phase, alpha, beta = loop.position.phase, multipliers.alpha, multipliers.beta
        logger.info("round %d: KC %.3g%s, alpha %.4g, beta %.4g", phase, kc, named, alpha, beta)
