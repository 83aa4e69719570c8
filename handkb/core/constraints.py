"""Turning a rule into a violation, which is zero exactly where the rule holds. All work element by element.

Logic (I.2) is on degrees of truth between 0 and 1, such as class probabilities, under the product t-norm.
"""

from collections.abc import Mapping
from functools import reduce

import torch
from torch import Tensor

from handkb.support.errors import InputError

Violation = Tensor | Mapping[str, Tensor]
"""phi, or several named ones."""


def total(violation: Violation) -> Tensor:
    """Several constraints are summed into one phi."""
    named = {"phi": violation} if isinstance(violation, Tensor) else violation
    shapes = {name: tuple(phi.shape) for name, phi in named.items()}
    if len(set(shapes.values())) != 1 or any(len(shape) != 2 for shape in shapes.values()):
        raise InputError(f"a task's violation must have the shape members x examples, not {shapes}")
    return reduce(torch.add, named.values())


def equal(value: Tensor, target: Tensor | float) -> Tensor:
    return (value - target).abs()


def at_most(value: Tensor, limit: Tensor | float) -> Tensor:
    return (value - limit).relu()


def at_least(value: Tensor, limit: Tensor | float) -> Tensor:
    return (limit - value).relu()


def outside_range(value: Tensor, low: Tensor | float, high: Tensor | float) -> Tensor:
    """One term of Eq. 15: max(y - y_max, y_min - y, 0)."""
    return torch.maximum(value - high, low - value).relu()


def distance(first: Tensor, second: Tensor | float) -> Tensor:
    """Equality of vectors along the last axis, as in Eq. 60."""
    return torch.linalg.vector_norm(first - second, dim=-1)


def when(condition: Tensor, violation: Tensor) -> Tensor:
    """Eq. 69: a rule that applies only where `condition` is true, or as far as it is."""
    return condition * violation


def holds(truth: Tensor) -> Tensor:
    """The violation of a statement that must be true."""
    return 1 - truth


def negation(truth: Tensor) -> Tensor:
    return 1 - truth


def both(first: Tensor, second: Tensor) -> Tensor:
    return first * second


def either(first: Tensor, second: Tensor) -> Tensor:
    return negation(both(negation(first), negation(second)))


def implies(premise: Tensor, conclusion: Tensor) -> Tensor:
    return either(negation(premise), conclusion)
