import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from handkb.core import measures, pac_bayes

SCORES = st.lists(st.integers(0, 5), min_size=1, max_size=12)


@settings(deadline=None, derandomize=True)
@given(SCORES, SCORES)
def test_auroc_and_aupr_match_their_definitions_with_ties(familiar, unfamiliar):
    a, b = torch.tensor(familiar).float(), torch.tensor(unfamiliar).float()
    wins = stats.mannwhitneyu(unfamiliar, familiar, method="asymptotic").statistic
    assert measures.auroc(a, b) == pytest.approx(wins / (len(a) * len(b)))
    precisions = [float((b >= s).sum() / ((b >= s).sum() + (a >= s).sum())) for s in b]
    assert measures.aupr(a, b) == pytest.approx(sum(precisions) / len(b))


def test_calibration_error_is_the_gap_in_each_bin_weighed_by_its_size():
    probabilities = torch.tensor([[0.9, 0.1]] * 4 + [[0.45, 0.55]] * 2 + [[1.0, 0.0]] * 2)
    labels = torch.tensor([0, 0, 1, 1, 1, 1, 0, 0])
    assert measures.calibration_error(probabilities, labels) == pytest.approx((4 * 0.4 + 2 * 0.45) / 8)


def test_disagreement_is_epistemic_and_shared_doubt_is_aleatoric():
    disagree_then_doubt = torch.tensor([[[1.0, 0.0], [0.5, 0.5]], [[0.0, 1.0], [0.5, 0.5]]])
    epistemic, aleatoric = measures.entropy_parts(disagree_then_doubt)
    assert epistemic.tolist() == pytest.approx([math.log(2), 0])
    assert aleatoric.tolist() == pytest.approx([0, math.log(2)])


def test_the_variance_parts_add_up_to_the_mixtures():
    means, variances = torch.tensor([0.0, 1.0, 5.0]), torch.tensor([1.0, 2.0, 6.0])
    d = torch.distributions
    mixture = d.MixtureSameFamily(d.Categorical(torch.ones(3)), d.Normal(means, variances.sqrt()))
    epistemic, aleatoric = measures.variance_parts(means[:, None, None], variances[:, None, None])
    assert aleatoric.item() == 3
    assert (epistemic + aleatoric).item() == pytest.approx(mixture.variance.item())


def test_the_nll_is_the_mixtures_and_not_the_members_mean():
    assert measures.predictive_nll(-torch.tensor([[0.9], [0.1]]).log()) == pytest.approx(math.log(2))


def test_the_bound_is_equation_27():
    assert pac_bayes.bound(0.1, 50, 10_000) == pytest.approx(0.1 + ((50 + math.log(4000)) / 19_998) ** 0.5)
