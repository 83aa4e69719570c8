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
    """State that two numbers are equal.

    Args:
        value: An output.
        target: What it should be.

    Returns:
        Their absolute difference.
    """
    return (value - target).abs()


def at_most(value: Tensor, limit: Tensor | float) -> Tensor:
    """State an upper limit.

    Args:
        value: An output.
        limit: The most that it may be.

    Returns:
        How far it is above the limit.
    """
    return (value - limit).relu()


def at_least(value: Tensor, limit: Tensor | float) -> Tensor:
    """State a lower limit.

    Args:
        value: An output.
        limit: The least that it may be.

    Returns:
        How far it is below the limit.
    """
    return (limit - value).relu()


def outside_range(value: Tensor, low: Tensor | float, high: Tensor | float) -> Tensor:
    """State a range.

    Args:
        value: An output.
        low: The least that it may be.
        high: The most.

    Returns:
        One term of Eq. 15: max(y - y_max, y_min - y, 0).
    """
    return torch.maximum(value - high, low - value).relu()


def distance(first: Tensor, second: Tensor | float) -> Tensor:
    """State that two vectors are equal, as in Eq. 60.

    Args:
        first: Vectors along the last axis.
        second: What they should be.

    Returns:
        Their Euclidean distance.
    """
    return torch.linalg.vector_norm(first - second, dim=-1)


def when(condition: Tensor, violation: Tensor) -> Tensor:
    """Apply a rule to some examples only (Eq. 69).

    Args:
        condition: Where the rule applies, or how far, from 0 to 1.
        violation: The rule's violation.

    Returns:
        Their product.
    """
    return condition * violation


def holds(truth: Tensor) -> Tensor:
    """State that something is true.

    Args:
        truth: Its degree of truth, from 0 to 1.

    Returns:
        The violation: how far that is from 1.
    """
    return 1 - truth


def negation(truth: Tensor) -> Tensor:
    """Negate a statement.

    Args:
        truth: Its degree of truth.

    Returns:
        The degree to which it is false.
    """
    return 1 - truth


def both(first: Tensor, second: Tensor) -> Tensor:
    """Join two statements by "and".

    Args:
        first: One degree of truth.
        second: The other.

    Returns:
        Their product.
    """
    return first * second


def either(first: Tensor, second: Tensor) -> Tensor:
    """Join two statements by "or".

    Args:
        first: One degree of truth.
        second: The other.

    Returns:
        The degree to which they are not both false.
    """
    return negation(both(negation(first), negation(second)))


def implies(premise: Tensor, conclusion: Tensor) -> Tensor:
    """Join two statements by "if, then".

    Args:
        premise: The degree of truth of the "if".
        conclusion: That of the "then".

    Returns:
        The degree to which the premise is false or the conclusion true.
    """
    return either(negation(premise), conclusion)
