"""The language's functions, in a proof."""

import math
from collections.abc import Callable
from functools import reduce
from typing import TYPE_CHECKING, Any

import torch

from rewright._check.common.description import Expression

from . import algebra, dtypes, terms
from .cases import Invalid
from .dtypes import NUMBER_KINDS
from .operators import gap_in
from .primitives import known_one, missing
from .reader import Reader
from .terms import Condition, Poly, Term, Truth
from .values import (
    OPAQUE,
    UNKNOWN,
    Extent,
    Gap,
    Index,
    Number,
    Tensor,
    extent,
    is_integer,
    is_number,
    parts_of,
    result_dtype,
    term_of,
)

if TYPE_CHECKING:
    from .interpreter import Interpreter

_FLOAT = NUMBER_KINDS["float"]
_TO_INTEGERS: dict[str, tuple[Callable[[Any], Any], Callable[[Term], Term]]] = {
    "int": (int, algebra.truncated),
    "round": (round, algebra.rounded),
    "math.floor": (math.floor, algebra.floor),
    "math.ceil": (math.ceil, lambda x: -algebra.floor(-x)),
}
_TO_FLOATS: dict[str, tuple[Callable[[Any], Any], Callable[[Term], Term]]] = {
    "float": (float, lambda x: x),
    "math.sqrt": (math.sqrt, algebra.root),
    "math.exp": (math.exp, algebra.exp),
    "math.log": (math.log, algebra.log),
    "math.log2": (math.log2, lambda x: algebra.log(x) * algebra.constant(1 / math.log(2))),
}
_OF_LISTS = (
    "len",
    "zip",
    "enumerate",
    "all",
    "any",
    "sum",
    "prod",
    "accumulate",
    "sorted",
    "reversed",
    "list",
    "tuple",
)
_OF_TYPES = ("tensor", "like", "pointwise", "result_dtype", "broadcast", "broadcasts_to")
_NO_ELEMENTS = missing("it reads the elements of a type")


class Builtins:
    """`hypotheses` pairs each tensor that a guard has asked about with the flag that stands for the
    engine's proof that none of its elements is 0."""

    def __init__(self, interpreter: "Interpreter") -> None:
        self._interpreter = interpreter
        self._cases = interpreter.cases
        self._operators = interpreter.operators
        self._primitives = interpreter.primitives
        self.hypotheses: list[tuple[Truth, Tensor]] = []

    def call(self, expression: Expression, arguments: list[Any]) -> Any:
        name = expression.name.replace("math.prod", "prod")
        if name == "provable":
            return self._provable(expression, self._operators.truth(arguments[0]))
        if name in _OF_TYPES:
            # The strides, device and offset of a type may be unknown, and are not followed.
            arguments = arguments[: 3 if name == "like" else 2]
            if gap := gap_in(parts_of(arguments)):
                return gap
            return getattr(self, f"_{name}")(*arguments)
        if gap := gap_in(arguments):
            return gap
        if name in _TO_INTEGERS or name in _TO_FLOATS:
            return self._converted(name, arguments[0])
        if name in _OF_LISTS:
            count = len(arguments) if name == "zip" else 1
            arguments[:count] = map(self._interpreter.sequence, arguments[:count])
            if gap := gap_in(arguments):
                return OPAQUE if name == "len" else gap
        method = getattr(self, f"_{name}", None)
        return method(*arguments) if method else OPAQUE

    def _provable(self, expression: Expression, answer: Any) -> Any:
        """What is true need not be provable, where sizes are symbolic or a type is not known."""
        if isinstance(answer, Gap) or answer is False:
            return answer is OPAQUE and OPAQUE
        if self._primitives.depth:
            return answer
        is_known: Truth = terms.flag((expression, answer))
        if (
            isinstance(answer, Condition)
            and answer.kind == "eq"
            and terms.atom_of(answer.args[0] + 1)
        ):
            is_known = known_one(answer.args[0] + 1)
        self._cases.note("provable", is_known)
        return terms.all_of([answer, is_known])

    # ---- Numbers ----

    def _converted(self, name: str, value: Any) -> Any:
        on_constant, on_term = (_TO_INTEGERS | _TO_FLOATS)[name]
        if isinstance(value, int | float):
            try:
                return on_constant(value)
            except (ValueError, OverflowError):
                return OPAQUE
        if not is_number(value):
            return UNKNOWN if value is None else OPAQUE
        if name in _TO_FLOATS:
            self._cases.note("rounded")
            literal = value.literal if name == "float" and isinstance(value, Number) else None
            return Number(on_term(term_of(value)), _FLOAT, literal)
        if isinstance(value, Poly):
            return value
        self._cases.note("rounded")
        return on_term(value.value)

    def _bool(self, value: Any) -> Any:
        return self._operators.truth(value)

    def _abs(self, value: Any) -> Any:
        if isinstance(value, int | float):
            return abs(value)
        if isinstance(value, Number):
            return self._operators.arithmetic(
                "add", Number(algebra.absolute(value.value), value.kind), 0
            )
        return self._operators.extreme(value, -value, True) if is_integer(value) else OPAQUE

    def _min(self, *values: Any, is_greatest: bool = False) -> Any:
        items = self._interpreter.sequence(values[0]) if len(values) == 1 else values
        if isinstance(items, Gap) or not items:
            return items or UNKNOWN
        return reduce(lambda a, b: self._operators.extreme(a, b, is_greatest), items)

    def _max(self, *values: Any) -> Any:
        return self._min(*values, is_greatest=True)

    def _sum(self, items: list[Any], start: Any = 0, name: str = "add") -> Any:
        if any(isinstance(item, Tensor) for item in (start, *items)):
            op = f"aten::{name}"
            values = items if start == (name == "mul") and items else [start, *items]
            return reduce(lambda a, b: self._interpreter.calls.call(op, [a, b], {}), values)
        return reduce(lambda a, b: self._operators.arithmetic(name, a, b), items, start)

    def _prod(self, items: list[Any], start: Any = 1) -> Any:
        return self._sum(items, start, "mul")

    def _accumulate(self, items: list[Any]) -> Any:
        return [self._sum(items[: count + 1]) for count in range(len(items))]

    # ---- Lists ----

    def _counted(self, count: int, items: list[Any]) -> int:
        if self._primitives.depth:
            return count
        return extent(
            count, "length" if any(isinstance(i, Tensor) for i in parts_of(items)) else "rank"
        )

    def _len(self, items: list[Any]) -> Any:
        if not items and not self._primitives.depth:
            return extent(0, "either")
        return self._counted(len(items), items)

    def _range(self, *bounds: Any) -> Any:
        bounds = tuple(map(self._operators.integer, bounds))
        if not all(map(is_integer, bounds)):
            return OPAQUE
        start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
        if isinstance(step, Poly) or step == 0:
            return OPAQUE
        span = (stop - start) * (1 if step > 0 else -1)
        count = self._cases.count(
            terms.floor_divide(span + abs(step) - 1, abs(step)), self._cases.is_matching
        )
        if count > 10_000:
            raise terms.Unsupported("it makes a very long list")
        items = [start + step * place for place in range(count)]
        source = next((each for each in bounds if type(each) is Extent), None)
        if source is None or isinstance(start, Poly):
            return items
        return [extent(item, source.of, source.slack) for item in items]

    def _zip(self, *lists: list[Any]) -> Any:
        return [list(row) for row in zip(*lists, strict=False)]

    def _enumerate(self, items: list[Any]) -> Any:
        return [[self._counted(place, items), item] for place, item in enumerate(items)]

    def _all(self, items: list[Any]) -> Any:
        return self._operators.all_of(map(self._operators.truth, items))

    def _any(self, items: list[Any]) -> Any:
        return self._operators.any_of(map(self._operators.truth, items))

    def _sorted(self, items: list[Any]) -> Any:
        done: list[Any] = []
        for item in items:
            place = len(done)
            while place:
                is_less = self._operators.less(item, done[place - 1])
                if isinstance(is_less, Gap):
                    return is_less
                if not self._cases.decide(is_less):
                    break
                place -= 1
            done.insert(place, item)
        return done

    def _reversed(self, items: list[Any]) -> Any:
        return items[::-1]

    def _list(self, items: list[Any]) -> Any:
        return items

    _tuple = _list

    # ---- Types ----

    def _tensor(self, shape: Any, dtype: Any) -> Any:
        if not isinstance(shape, list) or not all(map(is_integer, shape)):
            return OPAQUE
        return Tensor(tuple(map(term_of, shape)), dtype, _NO_ELEMENTS)

    def _like(self, x: Any, dtype: Any = None, shape: Any = None) -> Any:
        if not isinstance(x, Tensor):
            return UNKNOWN if x is None else OPAQUE
        return self._tensor(list(x.shape) if shape is None else shape, dtype or x.dtype)

    def _result_dtype(self, operands: Any) -> Any:
        is_known = (
            isinstance(operands, list)
            and operands
            and all(
                is_number(each) or isinstance(each, Tensor | torch.dtype | dtypes.Diagram)
                for each in operands
            )
        )
        if not is_known:
            return OPAQUE
        dtype = result_dtype(operands)
        return dtype if self._cases.decide(dtypes.lift(bool, dtype)) else UNKNOWN

    def _broadcast(self, shapes: Any) -> Any:
        try:
            with self._cases.matching(False):
                return list(
                    self._primitives.broadcast([[*map(term_of, shape)] for shape in shapes])
                )
        except Invalid:
            return UNKNOWN

    def _pointwise(self, operands: Any, dtype: Any = None) -> Any:
        shape = self._broadcast([each.shape for each in operands if isinstance(each, Tensor)])
        dtype = dtype or self._result_dtype(operands)
        return gap_in((shape, dtype)) or self._tensor(shape, dtype)

    def _broadcasts_to(self, shape: Any, target: Any) -> Any:
        if not isinstance(shape, list) or not isinstance(target, list):
            return OPAQUE
        equal = self._operators.equal
        pairs = zip(reversed(shape), reversed(target), strict=False)
        fits = (self._operators.any_of([equal(a, 1), equal(a, b)]) for a, b in pairs)
        return len(shape) <= len(target) and self._operators.all_of(fits)

    # ---- Elements. What the engine proves of them is taken as a fact. ----

    def _all_true(self, tensor: Any) -> Any:
        if not isinstance(tensor, Tensor):
            return OPAQUE
        proved = terms.flag(self._cases.name())
        self.hypotheses.append((proved, tensor))
        return proved

    def _holds_of(self, tensor: Tensor, test: Callable[[Reader, Index], Any]) -> None:
        self.hypotheses.append((True, Tensor(tensor.shape, torch.bool, test, tensor.inputs)))

    def _is_answered(self, tensor: Any) -> bool:
        """Where the engine has no answer, a guard such as `not provable(...)` may still hold."""
        return isinstance(tensor, Tensor) and self._cases.choose((True, False))

    def _diagonals(self, tensor: Any) -> Any:
        if not isinstance(tensor, Tensor) or len(tensor.shape) < 2:
            return OPAQUE
        if not self._is_answered(tensor):
            return UNKNOWN
        low, high = (
            self._cases.choose((None, terms.variable(self._cases.name(), "int"))) for _ in "lh"
        )

        def test(reader: Reader, index: Index) -> Any:
            offset = index[-1] - index[-2]
            edges = [
                low is None or terms.at_most(low, offset),
                high is None or terms.at_most(offset, high),
            ]
            shown = reader.cast(reader.at(tensor, index), tensor.dtype, torch.bool)
            return reader.map("eq", [shown, reader.marked(terms.all_of(edges))], torch.bool, False)

        self._holds_of(tensor, test)
        return [low, high]

    def _value_of(self, tensor: Any) -> Any:
        if is_number(tensor):
            return tensor
        if not isinstance(tensor, Tensor) or tensor.shape:
            return OPAQUE
        if not self._is_answered(tensor):
            return UNKNOWN
        kind = dtypes.lift(_number_kind, tensor.dtype)
        number = Number(terms.variable(self._cases.name(), "real"), kind)

        def test(reader: Reader, index: Index) -> Any:
            pair = [reader.at(tensor, ()), reader.number(number, kind)]
            return reader.map("eq", pair, tensor.dtype, False)

        self._holds_of(tensor, test)
        return number


def _number_kind(dtype: torch.dtype | None) -> torch.dtype:
    return NUMBER_KINDS[dtypes.sort_of(dtype or _FLOAT)]
