"""The language's operators and comparisons, on values that may be unknowns.

UNKNOWN is given only where the engine surely gives it, since it drops the case from the proof.
Whatever else is not understood is OPAQUE or Unsupported.
"""

import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

import torch

from rewright._check.common.description import OpName

from . import algebra, dtypes, terms
from .cases import Cases
from .dtypes import NUMBER_KINDS, Diagram
from .terms import Condition, Poly, Term, Truth, Unsupported
from .values import (
    OPAQUE,
    UNKNOWN,
    Extent,
    Gap,
    Number,
    Rejected,
    Tensor,
    Unexplained,
    extent,
    is_integer,
    is_number,
    kind_of,
    read,
    term_of,
)

Answer = Truth | Gap
_FLOAT, _INT, _BOOL = (NUMBER_KINDS[word] for word in ("float", "int", "bool"))
_NODES = (Tensor, Unexplained, Rejected)
_MOST_DIMS = 16


def _arithmetic_kind(a: torch.dtype, b: torch.dtype) -> torch.dtype:
    return _FLOAT if _FLOAT in (a, b) else _INT


def _is_kind(kind: torch.dtype, words: tuple[str, ...]) -> bool:
    return dtypes.sort_of(kind) in words


def gap_in(values: Iterable[Any]) -> Gap | None:
    gap: Gap | None = None
    for value in values:
        if value is UNKNOWN:
            return Gap.UNKNOWN
        if value is OPAQUE:
            gap = OPAQUE
    return gap


class Operators:
    """`notice` hears of each constant that a rank or a length is compared with."""

    def __init__(self, cases: Cases, notice: Callable[[str, int, int], None]) -> None:
        self.cases = cases
        self.notice = notice

    # ---- Logic ----

    def truth(self, value: Any) -> Answer:
        if isinstance(value, bool | Condition | Gap):
            return value
        if type(value) is Diagram:
            return dtypes.lift(bool, value)  # type: ignore[no-any-return]
        if isinstance(value, Poly | Number):
            return self.negation(self.equal(value, 0))
        return OPAQUE if isinstance(value, _NODES) else bool(value)

    def negation(self, answer: Answer) -> Answer:
        return answer if isinstance(answer, Gap) else terms.negation(answer)

    def all_of(self, answers: Iterable[Answer]) -> Answer:
        answers = list(answers)
        known = terms.all_of(answer for answer in answers if not isinstance(answer, Gap))
        if known is False or not gap_in(answers):
            return known
        if UNKNOWN in answers:
            if not self.cases.decide(known):
                return False
            return OPAQUE if OPAQUE in answers else UNKNOWN
        return OPAQUE if known is True else terms.all_of([known, terms.flag(self.cases.name())])

    def any_of(self, answers: Iterable[Answer]) -> Answer:
        return self.negation(self.all_of(map(self.negation, answers)))

    def has_kind(self, value: Any, kinds: list[str]) -> Answer:
        if isinstance(value, Unexplained) and kinds == ["slice"]:
            return False
        if isinstance(value, Gap | Unexplained | Rejected):
            return UNKNOWN if value is UNKNOWN else OPAQUE
        if type(value) is Diagram:
            value = self.cases.options(value)[0]
        if isinstance(value, Number):
            return dtypes.lift(_is_kind, value.kind, tuple(kinds))  # type: ignore[no-any-return]
        if isinstance(value, list) and "tuple" in kinds and "list" not in kinds:
            return OPAQUE
        classes: dict[str, Any] = {
            "bool": bool | Condition,
            "int": int | Poly,
            "Tensor": Tensor,
            "dtype": torch.dtype,
            "device": torch.device,
            **{kind.__name__: kind for kind in (float, str, list, slice)},
        }
        return next((word for word, cls in classes.items() if isinstance(value, cls)), "") in kinds

    # ---- Comparisons ----

    def _notice(self, a: Any, b: Any) -> None:
        for one, other in ((a, b), (b, a)):
            if type(one) is Extent and isinstance(other, int | float) and math.isfinite(other):
                constant = 0 if type(other) is Extent else int(other)
                self.notice(one.of, constant, one.slack + 1 + (one.of == "length" and constant > 1))
            elif type(other) is int and terms.has_sort(one, "dim"):
                self.notice("rank", other, 1)

    def _on_numbers(self, test: Callable[[Term, Term], Truth], name: str, a: Any, b: Any) -> Answer:
        self._notice(a, b)
        if isinstance(a, int | float) and isinstance(b, int | float):
            return bool(getattr(operator, name)(a, b))
        if any(isinstance(each, float) and math.isnan(each) for each in (a, b)):
            return False
        if isinstance(a, Number | float) or isinstance(b, Number | float):
            self.cases.note("rounded")  # the case rests on arithmetic that floats only approach
        return test(term_of(a), term_of(b))

    def _settled(self, value: Any) -> Any:
        """As an operand of arithmetic."""
        return self.cases.decide(value) if type(value) is Condition else self.cases.pick(value)

    def equal(self, a: Any, b: Any) -> Answer:
        a, b = read(a), read(b)
        if gap := gap_in((a, b)):
            return gap
        if isinstance(a, _NODES) or isinstance(b, _NODES):
            return False if a is None or b is None else OPAQUE
        if Diagram in (type(a), type(b)) and all(
            isinstance(each, Diagram | torch.dtype | int | None) for each in (a, b)
        ):
            return dtypes.same(a, b)  # type: ignore[no-any-return]
        a, b = self._settled(a), self._settled(b)
        if is_number(a) and is_number(b):
            return self._on_numbers(terms.equal, "eq", a, b)
        if isinstance(a, list) and isinstance(b, list):
            return len(a) == len(b) and self.all_of(map(self.equal, a, b))
        if isinstance(a, slice) and isinstance(b, slice):
            return self.equal([a.start, a.stop, a.step], [b.start, b.stop, b.step])
        if isinstance(a, OpName) and isinstance(b, OpName):
            return a.name.startswith(f"{b.name}.") or b.name.startswith(f"{a.name}.") or a == b
        if isinstance(a, torch.device | dict) or isinstance(b, torch.device | dict):
            return OPAQUE
        return type(a) is type(b) and bool(a == b)

    def identical(self, a: Any, b: Any) -> Answer:
        if gap_in((a, b)):
            return OPAQUE
        if a is None or b is None:
            return a is b
        if isinstance(a, _NODES) and isinstance(b, _NODES):
            return a is b or OPAQUE  # two names may be for one node
        if isinstance(a, _NODES) or isinstance(b, _NODES):
            return False
        if isinstance(a, bool) and isinstance(b, bool):
            return a is b
        # `1 is True` is false, and so is `0.0 is -0.0`.
        is_subtle = is_number(a) or isinstance(a, list)
        return self.all_of([self.equal(a, b), OPAQUE if is_subtle else True])

    def less(self, a: Any, b: Any) -> Answer:
        if gap := gap_in((a, b)):
            return gap
        if Diagram in (type(a), type(b)) and all(
            isinstance(each, Diagram | int) for each in (a, b)
        ):
            return dtypes.lift(operator.lt, a, b)  # type: ignore[no-any-return]
        a, b = self._settled(a), self._settled(b)
        if is_number(a) and is_number(b):
            return self._on_numbers(terms.less, "lt", a, b)
        return UNKNOWN if a is None or b is None else OPAQUE

    def at_most(self, a: Any, b: Any) -> Answer:
        if any(isinstance(each, float) and math.isnan(each) for each in (a, b)):
            return False
        return self.negation(self.less(b, a))

    def contains(self, whole: Any, item: Any) -> Answer:
        if gap := gap_in((whole, item)):
            return OPAQUE if whole is not UNKNOWN else gap
        if isinstance(whole, str | dict) and isinstance(item, str):
            return item in whole
        if not isinstance(whole, list):
            return OPAQUE
        test = self.identical if isinstance(item, _NODES) else self.equal
        return self.any_of(test(item, read(other)) for other in whole)

    def compare(self, name: str, a: Any, b: Any) -> Answer:
        match name:
            case "eq":
                return self.equal(a, b)
            case "is":
                return self.identical(a, b)
            case "in":
                return self.contains(b, a)
            case "lt" | "gt":
                return self.less(a, b) if name == "lt" else self.less(b, a)
            case "le" | "ge":
                return self.at_most(a, b) if name == "le" else self.at_most(b, a)
        return self.negation(self.compare({"ne": "eq", "is_not": "is", "not_in": "in"}[name], a, b))

    # ---- Arithmetic ----

    def integer(self, value: Any) -> Any:
        """A Number as a Poly, in the cases where it is an integer. Anything else stays as it is."""
        if not isinstance(value, Number) or not self.cases.decide(dtypes.same(value.kind, _INT)):
            return value
        return self.whole(value)

    def whole(self, number: Number) -> Term:
        """Assumes that it has no fraction."""
        term: Term = self.cases.facts.solved(number.value)
        if not terms.is_integer(term):
            term = terms.variable(("whole", number.value), "int")
            self.cases.assume(terms.equal(number.value, term))
        return term

    def arithmetic(self, name: str, a: Any, b: Any) -> Any:
        if gap := gap_in((a, b)):
            return gap
        a, b = self._settled(a), self._settled(b)
        if isinstance(a, list | str) or isinstance(b, list | str):
            return self._on_lists(name, a, b)
        if not is_number(a) or not is_number(b):
            return UNKNOWN if a is None or b is None else OPAQUE
        if isinstance(a, int | float) and isinstance(b, int | float):
            return self._derived(name, _computed(name, a, b), a, b)
        if isinstance(a, Number | float) or isinstance(b, Number | float) or name == "truediv":
            self.cases.note("rounded")
        if name in ("floordiv", "mod"):
            return self._derived(name, self._divided(name, self.integer(a), self.integer(b)), a, b)
        if name == "truediv" and self.cases.decide(terms.equal(term_of(b), 0)):
            return UNKNOWN
        if name == "truediv":
            return Number(term_of(a) * algebra.reciprocal(term_of(b)), _FLOAT)
        if name == "pow":
            return self._power(a, b)
        if name not in ("add", "sub", "mul"):
            return OPAQUE
        value = getattr(operator, name)(term_of(a), term_of(b))
        kind = dtypes.lift(_arithmetic_kind, kind_of(a), kind_of(b))
        return value if kind is _INT and terms.is_integer(value) else Number(value, kind)

    def _derived(self, name: str, result: Any, a: Any, b: Any) -> Any:
        sources = [each for each in (a, b) if type(each) is Extent]
        if name in ("floordiv", "mod", "truediv", "rshift", "and_"):
            self._notice(a, b)
        if not sources or type(result) is not int:
            return result
        slack = sum(
            each.slack if type(each) is Extent else abs(each)
            for each in (a, b)
            if isinstance(each, int)
        )
        return extent(result, sources[0].of, slack)

    def _power(self, a: Any, b: Any) -> Any:
        value = algebra.power(term_of(a), term_of(b))
        if is_integer(a) and isinstance(b, int) and b >= 0:
            return value if terms.is_integer(value) else OPAQUE
        if _FLOAT in (kind_of(a), kind_of(b)) or (isinstance(b, int) and b < 0):
            return Number(value, _FLOAT)
        if isinstance(b, int):
            return Number(value, dtypes.lift(_arithmetic_kind, kind_of(a), _INT))
        return OPAQUE

    def _divided(self, name: str, a: Any, b: Any) -> Any:
        x, y = term_of(a), term_of(b)
        if self.cases.decide(terms.equal(y, 0)):
            return UNKNOWN
        if not is_integer(a) or not is_integer(b):
            quotient = algebra.floor(x * algebra.reciprocal(y))
            kind = dtypes.lift(_arithmetic_kind, kind_of(a), kind_of(b))
            return Number(quotient if name == "floordiv" else x - y * quotient, kind)
        x, y = self.cases.facts.solved((x, y))
        if name == "floordiv":
            return terms.floor_divide(x, y)
        rest = terms.modulo(x, y)
        if terms.has_sort(x, "dim") and isinstance(y, int) and 0 < y <= _MOST_DIMS:
            return self.cases.pick_among([terms.equal(rest, value) for value in range(y)])
        return rest

    def _on_lists(self, name: str, a: Any, b: Any) -> Any:
        if name == "add" and isinstance(a, list) and isinstance(b, list):
            return [*a, *b]
        if name == "add" and isinstance(a, str) and isinstance(b, str):
            return a + b
        items, times = (a, b) if isinstance(a, list) else (b, a)
        if name == "mul" and isinstance(items, list) and is_integer(times):
            return [*items] * self.cases.count(times, is_bounded=False)
        return OPAQUE

    def extreme(self, a: Any, b: Any, is_greatest: bool) -> Any:
        prefers_second = self.less(a, b) if is_greatest else self.less(b, a)
        if isinstance(prefers_second, Gap):
            return prefers_second
        if is_integer(a) and is_integer(b) and isinstance(prefers_second, Condition):
            return self.cases.if_else(prefers_second, term_of(b), term_of(a))
        return b if self.cases.decide(prefers_second) else a

    def position(self, index: Any, length: int) -> int | Gap:
        """Forks on the place that an index names in a list."""
        index = self.integer(self._settled(index))
        if isinstance(index, Gap):
            return index
        if not isinstance(index, int | Poly):
            raise Unsupported("it has an index that is no integer")
        if isinstance(index, int):
            return index % length if -length <= index < length else UNKNOWN
        places = [terms.names_place(index, place, length) for place in range(length)]
        chosen = self.cases.pick_among(
            [*places, terms.negation(terms.within(index + length, 2 * length))]
        )
        return chosen if chosen < length else UNKNOWN


def _computed(name: str, a: float, b: float) -> Any:
    if name in ("pow", "lshift") and abs(b) > 1100:
        return OPAQUE
    try:
        result = getattr(operator, name)(a, b)
    except ZeroDivisionError:
        return UNKNOWN
    except (OverflowError, TypeError, ValueError):
        return OPAQUE
    return OPAQUE if isinstance(result, complex) else result
