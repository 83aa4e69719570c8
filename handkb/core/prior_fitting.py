"""Running Stage 1: training without labels, and keeping the prior that comes of it."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from torch import Tensor

from handkb.core import stage1
from handkb.core.banana import Banana, LowRankPrior
from handkb.core.laplace import fit_curvature, only_trainable
from handkb.core.loop import Loop
from handkb.core.posteriors.ensemble import Problem
from handkb.core.priors import IsotropicPrior, KnowledgePrior
from handkb.core.task import Batch, Data, Objective, Tensors
from handkb.core.tensor_file import load_tensors, save_tensors


def knowledge_prior(problem: Problem, loop: Loop, unlabelled: Data | None) -> KnowledgePrior:
    """Minimise Eq. 38, then fit the last-layer Laplace approximation there."""
    task, model, settings, decay = problem.task, problem.model, problem.recipe.stage1, problem.recipe.weight_decay

    def objective(batch: Batch) -> Tensors:
        losses = stage1.residuals(task, model, batch.inputs, settings).square().sum(1)
        energy = IsotropicPrior(decay).energy(model) / len(losses)
        return {"stage1/knowledge_and_anti_collapse": losses.mean(), "stage1/weight_decay": energy}

    def residuals() -> Iterator[Tensor]:
        for batch in loop.probe(settings.laplace_batches, shared=False, data=unlabelled):
            yield stage1.residuals(task, model, batch.inputs, settings)

    def fit() -> Tensors:
        with only_trainable(model, problem.last_weight):
            curvature = fit_curvature(problem.last_weight, residuals, settings.structure)
        if settings.precision == "mean":
            curvature = replace(curvature, eigenvalues=curvature.eigenvalues / problem.examples)
        return KnowledgePrior(dict(model.named_parameters()), problem.last_name, curvature, decay).tensors()

    return KnowledgePrior.from_tensors(_once(loop, objective, fit, unlabelled), problem.last_name, decay)


def low_rank_prior(banana: Banana, loop: Loop, unlabelled: Data | None) -> LowRankPrior:
    return banana.prior(_once(loop, banana.objective, banana.tensors, unlabelled))


def _once(loop: Loop, objective: Objective, result: Callable[[], Tensors], unlabelled: Data | None) -> Tensors:
    """A run that is past Stage 1 reads its result back."""
    if loop.position.phase == 0:
        loop.minimise(0, "Stage 1", objective, loop.recipe.stage1.epochs, loop.recipe.learning_rate, data=unlabelled)
        loop.save()
        if loop.run.writes:
            save_tensors(loop.run.prior_path, result())
        loop.accelerator.wait_for_everyone()
    tensors, _ = load_tensors(loop.run.prior_path)
    return {name: tensor.to(loop.device) for name, tensor in tensors.items()}
