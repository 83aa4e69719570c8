"""Priors and posteriors of a linear model, against the dense Gaussians that they should be."""

from dataclasses import replace

import pytest
import torch
from scipy import stats
from torch.distributions import LowRankMultivariateNormal, MultivariateNormal, kl_divergence
from toy import CPU, RECIPE, Bounded, Table, table

from handkb.core import pac_bayes
from handkb.core.banana import Banana
from handkb.core.likelihood import Schedule
from handkb.core.method import train
from handkb.core.posteriors.ensemble import Problem
from handkb.core.posteriors.sgld import Sgld
from handkb.core.priors import LaplacianPrior, LogisticPrior
from handkb.core.recipe import Machine, Recipe, Sampling
from handkb.support.errors import InputError

QUIET = Machine(device="cpu", save_every=10**6)
ROWS, DECAY, BETA = 200, 0.1, 2.0


class Small(Bounded):
    """The rule is that the output is zero. Under a fixed penalty the posterior is then exactly Gaussian."""

    def violation(self, model, inputs, prediction):
        return prediction.outputs[..., 0].abs()


def regression():
    random = torch.Generator().manual_seed(0)
    x = torch.randn(ROWS, 2, generator=random) @ torch.tensor([[1.0, 0.6], [0.0, 0.6]])
    return Table(x, x @ torch.tensor([[0.4], [-0.3]]) + torch.randn(ROWS, 1, generator=random))


@pytest.mark.parametrize(("posterior", "members"), [("sgld", 1000), ("variational", 50), ("laplace", 50)])
def test_each_posterior_has_the_known_mean_and_covariance(tmp_path, posterior, members):
    data = regression()
    recipe = Recipe("fixed-penalty", 0, ROWS, 0.02, weight_decay=DECAY, epochs=1000, max_rounds=1, posterior=posterior)
    recipe = replace(recipe, schedule=Schedule(beta=BETA), sampling=Sampling(first_spread=0.1))
    if posterior == "laplace":  # Its curvature is estimated from four random probes a batch.
        recipe = replace(recipe, batch_size=2, epochs=10)
    trained = train(Small(2, 1, members), data, recipe, tmp_path, QUIET)
    draws = torch.cat([trained.posterior.sample(lambda: trained.model[-1].weight) for _ in range(2000 // members)])
    draws = draws[..., 0].detach()

    x = torch.cat([data.x, torch.ones(ROWS, 1)], 1)
    precision = (1 + BETA) * x.T @ x + 2 * ROWS * DECAY * torch.eye(3)
    covariance = torch.diag(1 / precision.diag()) if posterior == "variational" else precision.inverse()
    torch.testing.assert_close(draws.mean(0), (precision.inverse() @ x.T @ data.y)[:, 0], atol=0.02, rtol=0)
    torch.testing.assert_close(draws.std(0), covariance.diag().sqrt(), atol=0, rtol=0.15)
    correlation = covariance[0, 1] / (covariance[0, 0] * covariance[1, 1]).sqrt()
    assert abs(draws.T.corrcoef()[0, 1] - correlation) < 0.15


@pytest.mark.parametrize(("prior", "family"), [(LaplacianPrior, stats.laplace), (LogisticPrior, stats.logistic)])
def test_the_other_priors_are_their_densities_at_the_gaussians_variance(prior, family):
    first, second = Bounded().build_model(), Bounded().build_model()
    density = family(scale=(2 * ROWS * DECAY) ** -0.5 / family.std())
    expected = density.logpdf(second[-1].weight.detach()).sum() - density.logpdf(first[-1].weight.detach()).sum()
    energy = prior(DECAY, ROWS).energy
    assert (ROWS * (energy(first) - energy(second))).item() == pytest.approx(expected, abs=1e-3)


def test_bananas_divergence_energy_and_draws_are_those_of_a_low_rank_gaussian():
    task, recipe = Bounded(members=2), Recipe(weight_decay=DECAY)
    model, other = task.build_model(), task.build_model()
    banana = Banana(Problem(task, model, recipe, ROWS)).requires_grad_(False)
    banana.factors.mul_(100)
    mean = model[-1].weight.detach().flatten(1)
    q = LowRankMultivariateNormal(mean, banana.factors.mT, torch.full_like(mean, banana.variance))
    base = MultivariateNormal(torch.zeros(10), torch.eye(10) / (2 * ROWS * DECAY))
    torch.testing.assert_close(banana.divergence(), kl_divergence(q, base).sum())
    energy = ROWS * banana.prior(banana.tensors()).energy(other)
    torch.testing.assert_close(
        energy, (q.log_prob(mean) - q.log_prob(other[-1].weight.flatten(1))).sum(), atol=0, rtol=1e-3
    )
    draws = torch.stack([banana.draw()["1.weight"][0].flatten() for _ in range(4000)])
    torch.testing.assert_close(draws.T.cov(), q.covariance_matrix[0], atol=0.012, rtol=0)


def test_banana_refuses_weights_that_the_members_share():
    model = Bounded().build_model().insert(0, torch.nn.Linear(4, 4))
    with pytest.raises(InputError, match="0.weight is shared"):
        Banana(Problem(Bounded(), model, Recipe(), ROWS))


def test_delta_is_the_difference_of_two_dense_divergences(tmp_path):
    recipe = replace(RECIPE, posterior="variational", weight_decay=DECAY)
    trained = train(Bounded(members=1), table(), recipe, tmp_path, CPU)
    curvature, (spread,), (centre,) = (
        trained.prior.curvature,
        trained.posterior.spreads().values(),
        trained.prior.mean.values(),
    )
    basis = torch.kron(curvature.input_basis[0].contiguous(), curvature.output_basis[0].contiguous())
    isotropic = 64 * 2 * DECAY * torch.eye(10)
    measured = 64 * basis @ curvature.eigenvalues.flatten().diag() @ basis.T
    q = MultivariateNormal(trained.model[-1].weight.flatten(), spread.flatten().square().diag())
    to_isotropic = kl_divergence(q, MultivariateNormal(torch.zeros(10), precision_matrix=isotropic)).item()
    to_knowledge = kl_divergence(q, MultivariateNormal(centre.flatten(), precision_matrix=isotropic + measured)).item()
    assert pac_bayes.isotropic_divergence(trained.posterior) == pytest.approx(to_isotropic, rel=1e-4)
    assert pac_bayes.delta(trained.posterior, trained.prior, 1000) == pytest.approx(
        to_isotropic - to_knowledge, abs=0.1
    )


def test_sgld_leaves_the_weights_alone_after_a_skipped_first_step():
    """With fp16, Adam has made its moments but not used them."""
    task = Bounded()
    model = task.build_model()
    before, adam = model[-1].weight.detach().clone(), torch.optim.Adam(model.parameters(), fused=True)
    sum(weight.sum() for weight in model.parameters()).backward()
    sgld = Sgld(Problem(task, model, RECIPE, ROWS))
    adam.found_inf = torch.ones(())  # What loss scaling sets when a gradient overflows.
    adam.step()
    sgld.after_step(adam)
    assert torch.equal(model[-1].weight, before)
    del adam.found_inf
    adam.step()
    stepped = model[-1].weight.detach().clone()
    sgld.after_step(adam)
    assert model[-1].weight.isfinite().all() and not torch.equal(model[-1].weight, stepped)
