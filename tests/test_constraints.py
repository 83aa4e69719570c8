from itertools import product

import pytest
import torch
from toy import CPU, RECIPE, Bounded, table

from handkb.core import constraints as c
from handkb.core.method import train
from handkb.support.errors import InputError

VALUES = torch.tensor([-2.0, 0.0, 0.5, 3.0])


def test_each_rule_is_zero_where_it_holds_and_the_shortfall_elsewhere():
    assert c.equal(VALUES, 0.5).tolist() == [2.5, 0.5, 0, 2.5]
    assert c.at_most(VALUES, 0.5).tolist() == [0, 0, 0, 2.5]
    assert c.at_least(VALUES, 0.5).tolist() == [2.5, 0.5, 0, 0]
    assert c.outside_range(VALUES, -1, 1).tolist() == [1, 0, 0, 2]
    assert c.when(VALUES < 0, c.equal(VALUES, 0.5)).tolist() == [2.5, 0, 0, 0]
    assert c.when(torch.tensor(0.5), c.at_most(VALUES, 1)).tolist() == [0, 0, 0, 1]


def test_distance_has_a_finite_gradient_where_the_rule_holds():
    points = torch.tensor([[3.0, 4.0], [0.0, 0.0]], requires_grad=True)
    phi = c.distance(points, 0.0)
    phi.sum().backward()
    assert phi.tolist() == [5, 0]
    torch.testing.assert_close(points.grad, torch.tensor([[0.6, 0.8], [0.0, 0.0]]))


@pytest.mark.parametrize(
    ("relaxed", "exact"),
    [(c.both, lambda a, b: a and b), (c.either, lambda a, b: a or b), (c.implies, lambda a, b: b or not a)],
)
@pytest.mark.parametrize(("p", "q"), [*product((0.0, 1.0), repeat=2), (0.3, 0.8)])
def test_logic_gives_the_chance_that_a_statement_about_independent_events_fails(relaxed, exact, p, q):
    fails = sum((p if a else 1 - p) * (q if b else 1 - q) for a, b in product((0, 1), repeat=2) if not exact(a, b))
    assert c.holds(relaxed(torch.tensor(p), torch.tensor(q))) == pytest.approx(fails, abs=1e-6)


def test_a_violation_of_the_wrong_shape_is_refused():
    for wrong in (torch.zeros(5, 8, 1), {"a": torch.zeros(5, 8), "b": torch.zeros(1, 8)}, {}):
        with pytest.raises(InputError, match="members x examples"):
            c.total(wrong)


class Named(Bounded):
    def violation(self, model, inputs, prediction):
        first, second = c.outside_range(prediction.outputs, -1, 1).unbind(-1)
        return {"first": first, "second": second}


def test_named_constraints_train_as_their_sum_and_are_reported_apart(tmp_path):
    data = table()
    named, summed = (
        train(Named(), data, RECIPE, tmp_path / "a", CPU),
        train(Bounded(), data, RECIPE, tmp_path / "b", CPU),
    )
    torch.testing.assert_close(named.model[-1].weight, summed.model[-1].weight)
    first, second = (named.model(data.x[None]).detach().abs() - 1).relu().square().mean((0, 1)).tolist()
    assert named.rounds[-1].parts == pytest.approx({"first": first, "second": second}, rel=1e-4)
    assert named.rounds[-1].kc == pytest.approx(summed.rounds[-1].kc)
