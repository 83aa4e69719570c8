import pytest
import torch
from torch import nn

from handkb.core.laplace import fit_curvature
from handkb.core.members import MemberLinear
from handkb.core.priors import KnowledgePrior


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def apply(weight, x):
    return x @ weight[:, :-1] + weight[:, -1:]


def dense(function, at):
    return torch.autograd.functional.hessian(lambda w: function(w).sum(), at).reshape(at.numel(), -1)


def matrix(curvature, weight):
    return dense(lambda w: curvature.quadratic(w) / 2, weight)


def test_kronecker_equals_the_dense_hessian_where_that_is_one_product():
    weight = torch.randn(2, 5, 3, dtype=torch.float64, requires_grad=True)
    x, mixing = torch.randn(20, 4).double(), torch.randn(3, 3).double()

    def residuals(w):
        return (apply(w, x) @ mixing - 1).flatten(1)

    fitted = fit_curvature(weight, lambda: [residuals(weight)], "kronecker", probes=None)
    torch.testing.assert_close(matrix(fitted, weight), dense(lambda w: residuals(w).square(), weight))


def test_diagonal_equals_the_dense_hessians_at_a_minimum_of_a_nonlinear_loss():
    weight = torch.randn(2, 5, 3, dtype=torch.float64, requires_grad=True)
    x = torch.randn(20, 4).double()

    def features(w):  # Couples the examples, as the variance term does.
        y = apply(w, x).tanh()
        return torch.cat([y.flatten(1), y.var(1)], 1)

    target = features(weight).detach()
    fitted = fit_curvature(weight, lambda: [features(weight) - target], "diagonal", probes=None)
    hessian = dense(lambda w: (features(w) - target).square(), weight)
    torch.testing.assert_close(fitted.eigenvalues.flatten(), hessian.diagonal())


def test_random_probes_approach_the_exact_curvature():
    weight, x = torch.randn(1, 5, 3, requires_grad=True), torch.randn(20, 4)
    exact, sampled = (
        fit_curvature(weight, lambda: [apply(weight, x).flatten(1)], "diagonal", probes) for probes in (None, 3000)
    )
    torch.testing.assert_close(sampled.eigenvalues, exact.eigenvalues, rtol=0.12, atol=0)


def prior_precision(layer, curvature, weight_decay, examples):
    prior = KnowledgePrior({"weight": layer.weight.detach()}, "weight", curvature, weight_decay)

    class Holder(nn.Module):
        def __init__(self, weight):
            super().__init__()
            self.held = weight

        def named_parameters(self):
            return [("weight", self.held)]

    return examples * dense(lambda w: prior.energy(Holder(w)), layer.weight)


def test_the_prior_is_the_posterior_of_bayesian_linear_regression():
    examples, noise, prior_deviation = 40, 0.5, 2.0
    x, y = torch.randn(examples, 3).double(), torch.randn(examples, 1).double()
    layer = MemberLinear(1, 3, 1).double()

    def batches():  # Each sum of squares is a batch's mean negative log-likelihood.
        for rows in torch.arange(examples).split(10):
            yield (layer(x[rows][None]) - y[rows]).flatten(1) / (2 * noise**2 * len(rows)) ** 0.5

    curvature = fit_curvature(layer.weight, batches, "kronecker", probes=None)
    precision = prior_precision(layer, curvature, 1 / (2 * examples * prior_deviation**2), examples)
    design = torch.cat([x, torch.ones(examples, 1)], 1)
    covariance = torch.linalg.inv(design.T @ design / noise**2 + torch.eye(4) / prior_deviation**2)
    torch.testing.assert_close(precision.inverse(), covariance)


@pytest.mark.parametrize("structure", ["diagonal", "kronecker"])
def test_the_prior_is_positive_definite_where_the_hessian_is_not(structure):
    layer, x = MemberLinear(1, 6, 2).double(), torch.randn(1, 2, 6).double()
    x[..., 0] = 0

    def residuals(w):
        return 5 + apply(w, x).cos().flatten(1)

    assert torch.linalg.eigvalsh(dense(lambda w: residuals(w).square(), layer.weight)).min() < -1
    curvature = fit_curvature(layer.weight, lambda: [residuals(layer.weight)], structure)
    assert torch.linalg.eigvalsh(prior_precision(layer, curvature, 1e-5, 1)).min() > 1.9e-5
