"""Dtypes that are not yet chosen, as decision diagrams.

A rule with five tensors has 100,000 assignments of dtypes, and few of them differ in any way that
matters. So a dtype, and whatever follows from dtypes alone, is a Diagram over the open choices. A
proof forks on one only where it needs the answer.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .memory import remembered

# The first that fits is the one that a counterexample gets.
USUAL = (
    *(torch.float32, torch.float64, torch.float16, torch.bfloat16),
    *(torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8, torch.bool),
)
# A Python number counts as one of these in promotion.
NUMBER_KINDS = {"float": torch.float32, "int": torch.int64, "bool": torch.bool}


class Diagram:
    """A test of one variable, with a branch for each of its values. Equal ones are one object."""

    __slots__ = ("branches", "variable")

    def __init__(self, variable: int, branches: tuple[Any, ...]) -> None:
        self.variable = variable
        self.branches = branches


Dtype = torch.dtype | Diagram


@remembered
def _node(variable: int, *branches: Any) -> Any:
    if all(branch is branches[0] for branch in branches):
        return branches[0]
    return Diagram(variable, branches)


def variable(number: int, values: Sequence[Any]) -> Any:
    """The numbers order the variables. One number must always come with the same values."""
    return _node(number, *values)


@remembered
def lift(function: Callable[..., Any], *operands: Any) -> Any:
    """`function` of the operands, for each assignment. Results are remembered by its identity."""
    tests = [operand for operand in operands if type(operand) is Diagram]
    if not tests:
        return function(*operands)
    first = min(tests, key=lambda test: test.variable)
    count = len(first.branches)
    columns = [
        each.branches
        if type(each) is Diagram and each.variable == first.variable
        else (each,) * count
        for each in operands
    ]
    return _node(first.variable, *[lift(function, *row) for row in zip(*columns, strict=True)])


def both(a: Any, b: Any) -> Any:
    if a is True or b is False:
        return b
    if b is True or a is False:
        return a
    return lift(operator.and_, a, b)


def same(a: Any, b: Any) -> Any:
    return a is b or lift(operator.eq, a, b)


@remembered
def options(allowed: Any, value: Any) -> tuple[Any, ...]:
    """What a value can be under the assignments that are allowed."""
    if allowed is False:
        return ()
    if type(value) is not Diagram:
        return (value,)
    if type(allowed) is not Diagram or value.variable < allowed.variable:
        pairs = [(allowed, branch) for branch in value.branches]
    elif allowed.variable < value.variable:
        pairs = [(branch, value) for branch in allowed.branches]
    else:
        pairs = list(zip(allowed.branches, value.branches, strict=True))
    return tuple(dict.fromkeys(option for pair in pairs for option in options(*pair)))


def is_float(dtype: torch.dtype) -> bool:
    return dtype.is_floating_point


def is_bool(dtype: torch.dtype) -> bool:
    return dtype is torch.bool


def is_integer(dtype: torch.dtype) -> bool:
    return not (dtype.is_floating_point or dtype.is_complex or dtype is torch.bool)


def sort_of(dtype: torch.dtype) -> str:
    return "float" if dtype.is_floating_point else "bool" if dtype is torch.bool else "int"


def promoted(a: torch.dtype | None, b: torch.dtype | None) -> torch.dtype | None:
    """None if PyTorch does not mix the two."""
    if a is None or b is None:
        return None
    try:
        return torch.promote_types(a, b)
    except RuntimeError:
        return None


def outranked(first: torch.dtype | None, later: torch.dtype | None) -> torch.dtype | None:
    """Promotion with a tensor of rank 0 or a number, which counts only if of a higher sort."""
    if first is None or later is None:
        return None
    order = ("bool", "int", "float")
    is_higher = order.index(sort_of(later)) > order.index(sort_of(first))
    return later if is_higher else first


def holds_all_of(target: torch.dtype, source: torch.dtype) -> bool:
    """Whether a cast from `source` loses nothing."""
    if source is target or source is torch.bool:
        return True
    if target is torch.bool or (source.is_floating_point and not target.is_floating_point):
        return False
    if source.is_floating_point:
        return source.itemsize < target.itemsize and not is_coarser(target, source)
    whole = torch.iinfo(source)
    if target.is_floating_point:
        return bool(max(whole.max, -whole.min) <= 2 / torch.finfo(target).eps)
    return bool(torch.iinfo(target).min <= whole.min and whole.max <= torch.iinfo(target).max)


def is_coarser(dtype: torch.dtype, other: torch.dtype) -> bool:
    """Whether a float dtype lacks precision or range that another dtype has."""
    if not other.is_floating_point:
        return True
    a, b = torch.finfo(dtype), torch.finfo(other)
    return bool(a.eps > b.eps or a.max < b.max / 2)
