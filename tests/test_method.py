import logging
import re
from dataclasses import replace

import pytest
import torch
from toy import CPU, RECIPE, Bounded, Table, table

from handkb.cli.reporting import guarded
from handkb.core.likelihood import Multipliers, Schedule
from handkb.core.method import train
from handkb.core.recipe import Machine, Recipe
from handkb.core.stage1 import Stage1

QUIET = Machine(device="cpu")


def pulled_to_two(tmp_path, rows=8, members=5, **changes):
    """Minimise (y - 2)^2 / 2 subject to y <= 1. The optimum is y = 1, and its multiplier is 1."""
    recipe = Recipe("likelihood-only", batch_size=8, learning_rate=0.1, weight_decay=1e-9, max_rounds=12)
    recipe = replace(recipe, epochs=200 * 8 / rows, later_epochs=150 * 8 / rows, later_rate=0.3, **changes)
    data = Table(torch.zeros(rows, 1), torch.full((rows, 1), 2.0))
    trained = train(Bounded(1, 1, members), data, recipe, tmp_path, QUIET)
    return trained.model(data.x[None, :1]).flatten().detach(), trained.rounds


def test_algorithm_1_reaches_the_constrained_optimum(tmp_path, caplog):
    with caplog.at_level(logging.INFO, "handkb"):
        y, rounds = pulled_to_two(
            tmp_path, schedule=Schedule(alpha=0.1, beta=1.0, epsilon=4e-4, tau=0.3, rule="published")
        )
    assert 2 < len(rounds) < 12
    torch.testing.assert_close(y, torch.ones(5), atol=0.02, rtol=0)
    for result in rounds:  # Each round's minimiser has phi = (1 - alpha) / (1 + beta).
        assert result.kc**0.5 == pytest.approx((1 - result.alpha) / (1 + result.beta), abs=2e-3)
    assert rounds[-1].alpha + rounds[-1].beta * rounds[-1].kc ** 0.5 == pytest.approx(1, abs=0.05)
    assert sum("KC" in line and "alpha" in line and "beta" in line for line in caplog.messages) == len(rounds)


@pytest.mark.parametrize(
    ("method", "schedule", "advice"),
    [
        ("likelihood-only", Schedule(), "--recipe.max-rounds"),
        ("likelihood-only", Schedule(alpha_max=1e-3), "--recipe.schedule.alpha-max"),
        ("likelihood-only", Schedule(alpha=2.0, beta=2.0), None),
        ("gaussian-prior", Schedule(), None),
    ],
)
def test_a_run_that_ends_outside_epsilon_says_so_last_and_again_when_repeated(
    tmp_path, capsys, method, schedule, advice
):
    """With multipliers of 0.001 the answer stays near 2, so KC is near 1. An alpha over 1 brings it to 0."""
    for _ in range(2):
        assert guarded(lambda: pulled_to_two(tmp_path, method=method, schedule=schedule, max_rounds=1) and 0) == 0
        said = capsys.readouterr().err
        assert said.count("outside its epsilon") == bool(advice)
        assert not advice or re.search(f"KC is 0.99. after round 1, and epsilon is 0.01.*{advice}$", said)


@pytest.mark.parametrize(("method", "expected"), [("gaussian-prior", 2.0), ("fixed-penalty", 1.25)])
@pytest.mark.parametrize(("rows", "members"), [(8, 5), (80, 1)])
def test_baselines_reach_their_optimum_at_any_size_of_data_and_ensemble(tmp_path, method, expected, rows, members):
    y, _ = pulled_to_two(tmp_path, rows, members, method=method, max_rounds=2, schedule=Schedule(alpha=0.5, beta=3.0))
    torch.testing.assert_close(y, torch.full((members,), expected), atol=5e-3, rtol=0)


def test_the_multipliers_move_as_published():
    schedule = Schedule(rule="published")
    assert schedule.update(Multipliers(1, 2), kc=0.5, previous_kc=1.0) == Multipliers(2, 2)
    assert schedule.update(Multipliers(1, 2), kc=0.75, previous_kc=1.0) == Multipliers(2.5, 4)
    assert schedule.update(Multipliers(99, 8), kc=1.0, previous_kc=9.0).alpha == 100
    assert schedule.finished(Multipliers(100, 1), kc=1.0)
    assert schedule.finished(Multipliers(1, 1), kc=0.01)
    assert not schedule.finished(Multipliers(1, 1), kc=0.02)


@pytest.mark.parametrize("start", [1e-5, 1e-3, 1.0])
def test_the_default_rule_reaches_the_constraint_from_any_start_and_the_published_one_does_not(tmp_path, start):
    y, rounds = pulled_to_two(tmp_path / "default", schedule=Schedule(start, start))
    assert rounds[-1].kc <= 0.01
    assert y.tolist() == pytest.approx([1] * 5, abs=0.1)
    if start == 1e-5:
        assert pulled_to_two(tmp_path / "published", schedule=Schedule(start, start, rule="published"))[1][-1].kc > 0.9


def test_the_proportional_rule_moves_both_ways_within_its_limits():
    schedule = Schedule(epsilon=0.02, alpha_max=50)
    for kc, factor in [(0.01, 1), (0.09, 3), (1e6, 10), (0.0064, 0.8), (0, 0.7)]:
        assert vars(schedule.update(Multipliers(1, 2), kc, 1)) == pytest.approx({"alpha": factor, "beta": 2 * factor})
    assert schedule.update(Multipliers(25, 2), 1e6, 1) == Multipliers(50, 4)


def test_continuous_rounds_are_one_descent(tmp_path):
    recipe = Recipe("gaussian-prior", batch_size=64, learning_rate=0.02, epochs=30, max_rounds=1)
    whole = train(Bounded(), table(), recipe, tmp_path / "whole", QUIET).model[-1].weight
    recipe = replace(recipe, epochs=10, later_epochs=5, max_rounds=5)
    for continuous in (True, False):
        parts = train(Bounded(), table(), replace(recipe, continuous=continuous), tmp_path / str(continuous), QUIET)
        assert torch.allclose(parts.model[-1].weight, whole, atol=1e-4) == continuous


def test_the_methods_that_use_stage_1_start_from_its_weights(tmp_path):
    def weights(method):
        recipe = replace(RECIPE, method=method, epochs=0.25, max_rounds=1)  # One step, of at most the rate.
        return train(Bounded(), table(), recipe, tmp_path / method, CPU).model[-1].weight

    (prior,) = train(Bounded(), table(), RECIPE, tmp_path / "full", CPU).prior.mean.values()
    assert torch.equal(weights("prior-only"), prior)
    assert 0 < (weights("fixed-penalty-stage1") - prior).abs().max() < 0.021
    assert (weights("fixed-penalty") - prior).abs().max() > 0.05


def stage1_outputs(folder, **weights):
    recipe = replace(
        RECIPE, batch_size=64, learning_rate=0.08, weight_decay=1e-2, max_rounds=1, stage1=Stage1(epochs=700, **weights)
    )
    data = table(128)
    (weight,) = train(Bounded(), data, recipe, folder, QUIET).prior.mean.values()
    return data.x @ weight[:, :-1] + weight[:, -1:]


def test_stage_1_collapses_without_its_anti_collapse_terms_and_not_with_them(tmp_path):
    collapsed = stage1_outputs(tmp_path / "without", align_weight=0, variance_weight=0)
    spread = stage1_outputs(tmp_path / "with")
    assert collapsed.std(1).median() < 0.01
    assert collapsed.std(1).max() < 0.15
    torch.testing.assert_close(spread.std(1), torch.full((5, 2), 0.3 * 2), atol=0.06, rtol=0)
    assert (spread.abs() - 1).relu().mean() < 0.04


def test_stage_1_sees_no_label(tmp_path):
    data = table()
    first = train(Bounded(), data, RECIPE, tmp_path / "a", CPU)
    second = train(Bounded(), replace(data, y=-data.y), RECIPE, tmp_path / "b", CPU)
    torch.testing.assert_close(first.prior.tensors(), second.prior.tensors(), atol=0, rtol=0)
    assert not torch.allclose(first.model[-1].weight, second.model[-1].weight, atol=0.1)
