"""Elements as real numbers."""

import operator
from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any

import torch

from . import algebra, dtypes, terms
from .algebra import Range, indicator
from .cases import Cases, Impossible
from .dtypes import Dtype
from .reader import Reader
from .terms import Atom, Condition, Poly, Term, Truth, Unsupported
from .values import Index, Tensor, kind_of, term_of

_UNROLLED = 2  # terms of a sum


def _tanh(x: Term) -> Term:
    return 1 - 2 * algebra.reciprocal(algebra.exp(2 * x) + 1)


_FUNCTIONS: dict[str, Callable[..., Term]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": lambda *factors: terms.product(factors),
    "scale": lambda *factors: terms.product(factors),  # a product that is part of a larger op
    "trunc_divide": lambda a, b: algebra.truncated(a * algebra.reciprocal(b)),
    "sign": lambda x: indicator(terms.less(0, x)) - indicator(terms.less(x, 0)),
    "div": lambda a, b: a * algebra.reciprocal(b),
    "neg": operator.neg,
    "abs": algebra.absolute,
    "max": algebra.maximum,
    "min": lambda a, b: -algebra.maximum(-a, -b),
    "pow": algebra.power,
    "exp": algebra.exp,
    "log": algebra.log,
    "sqrt": algebra.root,
    "tanh": _tanh,
    "floor": algebra.floor,
    "trunc": algebra.truncated,
    "round": algebra.rounded,
    "where": algebra.selected,
}
_COMPARISONS: dict[str, Callable[[Term, Term], Truth]] = {
    "eq": terms.equal,
    "ne": lambda a, b: terms.negation(terms.equal(a, b)),
    "lt": terms.less,
    "le": terms.at_most,
}
_ON_TRUTHS: dict[str, Callable[..., Term]] = {
    "and": operator.mul,
    "or": lambda a, b: a + b - a * b,
    "add": lambda a, b: a + b - a * b,
    "xor": lambda a, b: a + b - 2 * a * b,
    "not": lambda a: 1 - a,
}


class Effort(Enum):
    """How far a comparison goes into dtypes. Each costs more cases than the one before."""

    BLIND = "what depends on dtypes that are still open is an unknown function"
    CASTS = "it forks on what each cast does"
    SORTS = "it also forks on whether each input is a float, an integer or a bool"


def _effect(source: Any, target: Any, result: Any, is_weak: bool) -> tuple[Any, ...]:
    """What a cast does to a real number."""
    if None in (source, target, result) or dtypes.holds_all_of(target, source):
        return ()
    if target is torch.bool:
        return ("truth",)
    if target.is_floating_point:
        return ("round", target) if dtypes.is_coarser(target, result) and not is_weak else ()
    wrapping = () if is_weak or target is torch.int64 else ("wrap", target)
    return ("trunc", *wrapping) if source.is_floating_point else wrapping


class Reals(Reader):
    """`result` is the dtype that is compared: a cast that is no coarser is only rounding.

    `hypotheses` are tensors of which guards have shown that no element is 0.
    """

    def __init__(
        self, cases: Cases, result: Dtype, hypotheses: Sequence[Tensor], effort: Effort
    ) -> None:
        super().__init__(cases)
        self.was_blind = False  # more effort could show more
        self.met_open_sort = False
        self.elements: dict[tuple[int, Index], Term] = {}  # of inputs
        self.in_range: list[Truth] = []  # what their dtypes say of them
        self._result = result
        self._hypotheses = hypotheses
        self._effort = effort
        self._sorts: dict[int, tuple[str, ...]] = {}
        self._sizes: list[Term] = []
        self._ranges: list[Range] = []  # of the sums that are being read

    # ---- Inputs ----

    def input(self, name: int, dtype: Dtype, index: Index) -> Term:
        if name not in self._sorts:
            sort = dtypes.lift(dtypes.sort_of, dtype)
            self._sorts[name] = self.cases.options(
                self.cases.pick(sort) if self._effort is Effort.SORTS else sort
            )
            self.met_open_sort |= len(self._sorts[name]) > 1
        index = self.place(name, index)
        is_int = "float" not in self._sorts[name]
        value = algebra.element(terms.variable(("tensor", name), "real"), is_int, *index)
        self.elements[name, index] = value
        if self._sorts[name] == ("bool",):
            value = algebra.is_true(value)
        elif is_int:
            limits = [_limits(option) for option in self.cases.options(dtype)]
            low, high = min(low for low, _ in limits), max(high for _, high in limits)
            self.in_range += [terms.at_most(low, value), terms.at_most(value, high)]
        for hypothesis in self._hypotheses:
            if name in hypothesis.inputs:
                value = self._given(hypothesis, index, value)
        return value

    def _given(self, hypothesis: Tensor, index: Index, value: Term) -> Term:
        """Uses the hypothesis at the place that broadcasting would pair with this element."""
        place = (*[0] * (len(hypothesis.shape) - len(index)), *index)
        is_inside = map(self.cases.holds, map(terms.within, place, hypothesis.shape))
        if len(place) != len(hypothesis.shape) or not all(is_inside):
            return value
        outer = self._hypotheses, self._elements
        self._hypotheses, self._elements = (), {}
        truth = algebra.is_true(self.at(hypothesis, place))
        self._hypotheses, self._elements = outer
        if isinstance(value, Poly) and value in (truth, 1 - truth):
            return int(value is truth)
        alone = terms.atom_of(truth)
        if alone is not None and alone.args[0].kind == "eq":
            (difference,) = alone.args[0].args
            for other in (value - difference, value + difference):
                if set(terms.atoms_in(value)) - set(terms.atoms_in(other)) and (
                    len(terms.items_of(other)) <= len(terms.items_of(value))
                ):
                    return other  # type: ignore[no-any-return]
        self.cases.assume(terms.equal(truth, 1))
        return value

    def random(self, turn: int, shape: Sequence[Term], chance: Any, index: Index) -> Term:
        source = terms.variable(("draw", turn, tuple(map(self._size, shape))), "real")
        uniform = algebra.element(source, False, *self.place(-turn, index))
        return indicator(terms.less(uniform, self.simplest(term_of(chance))))

    def position(self, tensor: Tensor, index: Index) -> Term:
        value: Term = self.at(tensor, index)
        return value if terms.is_integer(value) else algebra.floor(value)

    def number(self, number: Any, dtype: Dtype) -> Term:
        return self.cast(self.simplest(term_of(number)), kind_of(number), dtype, is_weak=True)

    # ---- Elementwise ----

    def blurred(self, value: Term) -> Term:
        return value

    def _by_dtypes(self, choice: Any, apply: Callable[[Any], Term], *operands: Term) -> Term:
        """`apply` of a choice that depends on dtypes."""
        options = self.cases.options(choice)
        outcomes = [apply(option) for option in options]
        if all(outcome == outcomes[0] for outcome in outcomes):
            return outcomes[0]
        if self._effort is not Effort.BLIND:
            return apply(self.cases.pick(choice))
        self.was_blind = True
        return algebra.function(operands[0], choice, *outcomes)

    def cast(
        self,
        value: Term,
        source: Dtype,
        target: Dtype,
        is_promotion: bool = False,
        is_weak: bool = False,
    ) -> Term:
        if source is target:
            return value
        effect = dtypes.lift(_effect, source, target, self._result, is_weak)
        return self._by_dtypes(effect, lambda steps: _converted(value, steps), value)

    def map(self, name: str, values: list[Term], dtype: Dtype, is_literal: bool) -> Term:
        if name in _COMPARISONS:
            return self.marked(_COMPARISONS[name](*values))
        if name in _ON_TRUTHS:
            is_bool = dtypes.lift(dtypes.is_bool, dtype)
            return self._by_dtypes(is_bool, lambda b: _logic(name, values, b), *values)
        if name == "floor_divide":
            if all(map(terms.is_integer, values)):
                return self.simplest(terms.floor_divide(*values))
            return algebra.floor(_FUNCTIONS["div"](*values))
        if name in _FUNCTIONS:
            return _FUNCTIONS[name](*values)
        return algebra.function(values[0], name, *values[1:])

    def marked(self, condition: Truth) -> Term:
        condition = self.cases.facts.solved(condition)
        if not isinstance(condition, Condition):
            return indicator(condition)
        if condition.kind == "not":
            return 1 - self.marked(condition.args[0])
        if condition.kind == "and":
            return terms.product(map(self.marked, condition.args))
        if any(each.kind == "element" for each in condition.free):
            known = self.cases.facts.conditions
            return (
                1
                if condition in known
                else 0
                if terms.negation(condition) in known
                else indicator(condition)
            )
        simpler = (terms.at_most if condition.kind == "le" else terms.equal)(
            self.simplest(condition.args[0]), 0
        )
        if self.cases.holds(simpler) or self.cases.holds(terms.negation(simpler)):
            return int(self.cases.holds(simpler))
        return indicator(simpler)

    def either(self, condition: Truth, yes: Callable[[], Term], no: Callable[[], Term]) -> Term:
        if not terms.has_sort(condition, "bound"):
            return super().either(condition, yes, no)  # type: ignore[no-any-return]
        mark = self.marked(condition)
        if not isinstance(mark, Poly):
            return yes() if mark else no()
        return algebra.either(mark, yes(), no())

    # ---- Sums ----

    def _size(self, size: Term) -> Term:
        """One term for all the sizes that are equal."""
        size = self.simplest(size)
        for other in self._sizes:
            if other is size or self.cases.holds(terms.equal(size, other)):
                return other
        self._sizes.append(size)
        return size

    def reduce(self, name: str, sizes: Sequence[Term], body: Callable[[Index], Term]) -> Term:
        if not sizes:
            return 0 if name == "place" else body(())
        return self._over(
            name,
            sizes[0],
            lambda k: (
                self.reduce(name, sizes[1:], lambda rest: body((k, *rest)))
                if sizes[1:]
                else body((k,))
            ),
        )

    def _over(self, name: str, size: Term, body: Callable[[Term], Term]) -> Term:
        if not self.cases.decide(terms.less(0, size)):
            if name != "sum":
                raise Impossible  # the op has required otherwise
            return 0
        size = 1 if self.cases.holds(terms.equal(size, 1)) else self._size(size)
        if not isinstance(size, Poly) and size <= _UNROLLED and name != "place":
            return _combined(name, [body(k) for k in range(int(size))])
        depth = sum(other == size for _, other in self._ranges)
        k = terms.variable((size, depth), "bound")
        self.cases.assume(terms.less(k, size))
        self._ranges.append((k, size))
        value = body(k)
        self._ranges.pop()
        if name == "place":
            return algebra.place_of_greatest(((k, size),), value)
        for each in terms.atoms_in(value):
            if (
                k.free <= each.free
                and (parts := self._split(name, each, (k, size), body)) is not None
            ):
                return parts
        if name == "sum":
            return algebra.summed(((k, size),), value)
        if (outside := self._through_monotone((k, size), value)) is not None:
            return outside
        scale = self._scale(value)
        return scale * algebra.greatest(((k, size),), value * algebra.reciprocal(scale))

    def _through_monotone(self, over: Range, value: Term) -> Term | None:
        """The greatest of `relu(x)` and its like, as that function of the greatest or least `x`."""
        k, _ = over
        varying = [each for each in terms.atoms_in(value) if k.free <= each.free]
        inner = next((each for each in varying if each.kind in ("element", "greatest")), None)
        if inner is None or not any(each.kind == "abs" for each in varying):
            return None
        sort = "int" if inner.is_int else "real"
        low, high = (terms.variable(name, sort) for name in ("low", "high"))
        at_low, at_high = (terms.Replacement(inner, each)(value) for each in (low, high))
        if terms.has_sort(at_low, "bound"):
            return None
        for sign in (1, -1):
            falls = [terms.less(low, high), terms.less(sign * at_high, sign * at_low)]
            if not self.cases.facts.allow(terms.all_of(falls), is_full=True):
                extreme = sign * algebra.greatest((over,), sign * inner.term)
                return terms.Replacement(inner, extreme)(value)  # type: ignore[no-any-return]
        return None

    def _scale(self, value: Term) -> Term:
        """A factor that can leave a maximum. This forks on the signs that it takes."""
        scale: Term = 1
        for each, power in terms.common_factor(value) if isinstance(value, Poly) else ():
            if each.kind in ("element", "variable") and not terms.has_sort(each.term, "bound"):
                sign = 1 if self.cases.decide(terms.at_most(0, each.term)) else -1
                scale = scale * algebra.power(each.term * sign, power)
        return scale

    def _split(
        self, name: str, part: Atom, over: Range, body: Callable[[Term], Term]
    ) -> Term | None:
        """The sum in pieces, if this part of its body tells of a `reshape` or a `cat` along it."""
        k, size = over
        if part.kind == "quotient" and part.args[0] is k:
            inner = part.args[1]
            outer = terms.floor_divide(size, inner)
            is_plain = not any(each.kind == "quotient" for each in terms.atoms_in(outer))
            if is_plain and outer * inner == size and outer != 1:
                return self.reduce(name, [outer, inner], lambda at: body(at[0] * inner + at[1]))
        if part.kind == "indicator" and part.args[0].kind == "le" and part.args[0].args[0].is_int:
            (excess,) = part.args[0].args
            for cut in (k - excess + 1, k + excess):
                is_fixed = not terms.has_sort(cut, "bound") and not terms.has_sort(cut, "index")
                if is_fixed and not any(each.kind == "element" for each in terms.free_in(cut)):
                    return self._cut(name, size, cut, body)
        return None

    def _cut(self, name: str, size: Term, cut: Term, body: Callable[[Term], Term]) -> Term:
        if len(self._sizes) > 32:
            raise Unsupported("a sum falls into too many pieces")
        if not self.cases.decide(terms.less(0, cut)) or not self.cases.decide(
            terms.less(cut, size)
        ):
            return self._anew(name, size, body)
        self._elements = {}
        first = self._over(name, cut, body)
        return _combined(name, [first, self._over(name, size - cut, lambda k: body(k + cut))])

    def _anew(self, name: str, size: Term, body: Callable[[Term], Term]) -> Term:
        self._elements = {}
        return self._over(name, size, body)


def _limits(dtype: torch.dtype) -> tuple[int, int]:
    return (0, 1) if dtype is torch.bool else (torch.iinfo(dtype).min, torch.iinfo(dtype).max)


def _combined(name: str, values: list[Term]) -> Term:
    if name == "sum":
        return terms.total(values)
    return values[0] if len(values) == 1 else algebra.maximum(*values)


def _logic(name: str, values: list[Term], is_bool: bool) -> Term:
    if is_bool:
        return _ON_TRUTHS[name](*values)
    if name == "add":
        return values[0] + values[1]
    if name == "not":
        return -1 - values[0]
    first, second = sorted(values, key=lambda term: term.age if isinstance(term, Poly) else -1)
    if not isinstance(second, Poly):
        return int(getattr(operator, f"__{name}__")(first, second))
    return algebra.function(first, name, second)


def _converted(value: Term, steps: tuple[Any, ...]) -> Term:
    if "truth" in steps:
        return algebra.is_true(value)
    if "trunc" in steps and not terms.is_integer(value):
        value = algebra.truncated(value)
    if "round" in steps:
        alone = terms.atom_of(value)
        is_done = alone is not None and alone.kind == "function" and alone.args[1] is steps[-1]
        return value if is_done or value in (0, 1) else algebra.function(value, steps[-1])
    if "wrap" in steps:
        low, high = _limits(steps[-1])
        span = high - low + 1
        return value - span * algebra.floor((value - low) * algebra.reciprocal(span))
    return value
