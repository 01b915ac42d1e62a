"""What a rule's variables and expressions stand for in a proof.

Beside these there are Python's own constants and lists, a Poly for an integer that is not known,
a Truth, and a Diagram for what depends on dtypes alone.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import TYPE_CHECKING, Any, NamedTuple

import torch

from . import algebra, dtypes
from .cases import Open as Open
from .dtypes import NUMBER_KINDS, Dtype
from .memory import remembered
from .terms import Poly, Term

if TYPE_CHECKING:
    from .declarations import Declaration
    from .reader import Reader

Index = tuple[Term, ...]
Element = Callable[["Reader", Index], Any]


class Gap(Enum):
    UNKNOWN = "the language's own unknown, which surely keeps a rule from firing"
    OPAQUE = "a value that proofs do not follow, such as a stride or a device; it may be anything"


UNKNOWN, OPAQUE = Gap.UNKNOWN, Gap.OPAQUE


@dataclass(eq=False, slots=True)
class Tensor:
    """A shape, a dtype, and a function from an index to an element, which a Reader gives a form.

    Each node of a graph is one object, so `is` tells that two are the same node.
    """

    shape: tuple[Term, ...]
    dtype: Dtype
    element: Element
    inputs: frozenset[int] = frozenset()  # the names of those that it is computed from
    name: int | None = None  # of an input
    base: "Tensor | None" = None  # whose storage it may share
    fault: str = ""  # the op that raises, if computing it does


class Input(Tensor):
    """One that the match only reads. Its rank is chosen when something first asks for its shape."""

    def __init__(self, name: int, dtype: Dtype, rank: Any, sizes: Open) -> None:
        self.rank, self.sizes = rank, sizes
        self.dtype, self.element = dtype, _input_element(name, dtype)
        self.inputs, self.name, self.base, self.fault = frozenset([name]), name, None, ""

    @property
    def shape(self) -> tuple[Term, ...]:  # type: ignore[override]
        return self.sizes.read()  # type: ignore[no-any-return]


@remembered
def _input_element(name: int, dtype: Dtype) -> Element:
    return lambda reader, index: reader.input(name, dtype, index)


class Number(NamedTuple):
    """A Python number whose value or kind is not known. An integer that surely is one is a Poly."""

    value: Term
    kind: Dtype  # one of NUMBER_KINDS
    literal: Any = None  # if the value is known, for the sign of a zero


class Results(list[Any]):
    """Those of one call, and after them the arguments that it writes."""

    written: dict[str, Any]


class Unexplained(NamedTuple):
    """A call of an op that has no meaning."""

    op: "Declaration"
    operands: list[Any]


class Rejected(NamedTuple):
    """A new call that raises, and that the engine has no type for or knows to fail."""

    title: str
    is_refused: bool


class Extent(int):
    """An integer that comes of a rank or a length, and so could be larger beyond the bounds."""

    of: str  # "rank" or "length"
    slack: int  # the constants that went into it, added up


def extent(value: int, of: str, slack: int = 0) -> Extent:
    made = Extent(value)
    made.of, made.slack = of, slack
    return made


def read(value: Any) -> Any:
    return value.read() if type(value) is Open else value


def read_all(value: Any) -> Any:
    """With the items of lists too."""
    if type(value) is Open:
        value = value.read()
    return [*map(read_all, value)] if type(value) is list else value


def is_number(value: Any) -> bool:
    return isinstance(value, int | float | Poly | Number)


def is_integer(value: Any) -> bool:
    return isinstance(value, int | Poly) and not isinstance(value, bool)


def term_of(number: Any) -> Term:
    if isinstance(number, Number):
        return number.value
    return number if isinstance(number, Poly) else algebra.constant(number)


def kind_of(number: Any) -> Dtype:
    if isinstance(number, Number):
        return number.kind
    if isinstance(number, bool):
        return NUMBER_KINDS["bool"]
    return NUMBER_KINDS["float" if isinstance(number, float) else "int"]


def parts_of(values: list[Any]) -> list[Any]:
    """The items of nested lists. What is open and not yet read is left so."""
    parts = []
    for value in values:
        while type(value) is Open:
            value = value.value
        if isinstance(value, list):
            parts += parts_of(value)
        else:
            parts.append(value)
    return parts


def result_dtype(operands: list[Any]) -> Any:
    """PyTorch's promotion, in which tensors of rank 0 and then numbers count for less."""
    tiers: dict[int, Any] = {}
    for operand in operands:
        if isinstance(operand, Tensor):
            tier, dtype = int(not operand.shape), operand.dtype
        elif isinstance(operand, torch.dtype | dtypes.Diagram):
            tier, dtype = 0, operand
        else:
            tier, dtype = 2, kind_of(operand)
        is_new = tiers.setdefault(tier, dtype) is not dtype
        tiers[tier] = dtypes.lift(dtypes.promoted, tiers[tier], dtype) if is_new else dtype
    *earlier, result = (tiers[tier] for tier in sorted(tiers))
    for dtype in reversed(earlier):
        result = dtypes.lift(dtypes.outranked, dtype, result)
    return result
