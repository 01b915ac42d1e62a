"""Real functions, sums and maxima as terms, and the identities that their normal form knows.

Each identity holds wherever both of its sides are defined. Among them: `exp` of a sum is a product,
a factor leaves a sum that it does not depend on, and sums change places. So the maximum cancels in
a softmax, and `(a @ b) @ c` is `a @ (b @ c)`. Nothing here splits `sqrt` or `log` of a product
whose factors may be negative.
"""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from itertools import count, permutations
from typing import Any

from . import terms
from .memory import remembered, table
from .terms import (
    Atom,
    Condition,
    Monomial,
    Poly,
    Rational,
    Rewriter,
    Substitution,
    Term,
    Truth,
    Unsupported,
    atom,
    atom_of,
    free_in,
    from_factors,
    from_items,
    items_of,
    product,
    total,
)

_ROUNDING = Fraction(1, 2**48)  # a few roundings of a double
_MOST_NESTED_SUMS = 5
BINDERS = ("sum", "greatest", "place")
_ODD = ("sin", "erf", "atan", "asin", "tan")
_applications: dict[Any, list[Poly]] = table()
_fresh: dict[str, int] = table()

Range = tuple[Poly, Term]  # a bound variable, and the size that it stays below


def infinity() -> Poly:
    """It counts as a number above all others."""
    return atom("infinity", is_nonnegative=True)


def undefined() -> Poly:
    return atom("undefined")


def constant(number: float) -> Term:
    if math.isnan(number):
        return undefined()
    if math.isinf(number):
        return infinity() * (1 if number > 0 else -1)
    return terms.plain(Fraction(repr(number))) if isinstance(number, float) else int(number)


def is_undefined(term: Term) -> bool:
    """Whatever its indicators say."""
    kinds = [{each.kind for each, _ in monomial} for monomial, _ in items_of(term)]
    found = [row for row in kinds if "undefined" in row]
    return bool(found) and not any("indicator" in row for row in found)


def is_infinite(term: Term) -> bool:
    return _infinite_sign(term) != 0


def _infinite_sign(term: Term) -> int:
    """1 or -1 if the term is plainly an infinity, else 0."""
    found = [(m, c) for m, c in items_of(term) if any(each.kind == "infinity" for each, _ in m)]
    if len(found) != 1 or found[0][0] != infinity().items[0][0]:
        return 0
    return 1 if found[0][1] > 0 else -1


# ---- Equality ----


@remembered
def _snapped_number(number: Rational) -> Rational:
    """One value for constants that differ only by rounding, as `1 / sqrt(2)` and `sqrt(0.5)`."""
    if number.denominator < 10**9:
        return number
    simple = Fraction(number).limit_denominator(10**4)
    if abs(simple - number) <= terms.magnitude(number) * _ROUNDING:
        return terms.plain(simple)
    return (
        terms.plain(Fraction(f"{float(number):.12e}"))
        if terms.magnitude(number) < 10**300
        else number
    )


def snapped(term: Term) -> Term:
    return from_items((monomial, _snapped_number(c)) for monomial, c in items_of(term))


def are_same(a: Term, b: Term) -> bool:
    """Whether they are one rational function of their atoms."""
    for _ in range(8):
        if a == b or snapped(a) == snapped(b):
            return True
        powers = [factor for term in (a, b) for m, _ in items_of(term) for factor in m]
        below = [each for each, power in powers if power < 0 and each.kind in ("group", "root")]
        if not below:
            break
        divisor = max(below)
        factor = ((divisor, min(power for each, power in powers if each == divisor)),)
        a, b = terms.without(a, factor), terms.without(b, factor)
    return False


def _applied(kind: str, argument: Term, *more: Any, **facts: bool) -> Poly:
    """An atom, which is an earlier one if their arguments are the same."""
    earlier = _applications.setdefault((kind, more, free_in(argument)), [])
    for other in earlier:
        if are_same(other.items[0][0][0][0].args[0], argument):
            return other
    earlier.append(atom(kind, argument, *more, **facts))  # type: ignore[arg-type]
    return earlier[-1]


# ---- Conditions as numbers ----


@remembered
def indicator(truth: Truth) -> Term:
    if isinstance(truth, bool):
        return int(truth)
    assert isinstance(truth, Condition)
    if truth.kind == "not":
        return 1 - indicator(truth.args[0])
    if truth.kind == "and":
        return product(map(indicator, truth.args))
    return atom("indicator", truth, is_int=True, is_nonnegative=True)


def is_true(term: Term) -> Term:
    """1 where it is not 0."""
    atoms = [each for monomial, _ in items_of(term) for each, _ in monomial]
    if all(each.kind == "indicator" for each in atoms) and term * term == term:
        return term
    return 1 - indicator(terms.equal(term, 0))


def either(condition: Term, a: Term, b: Term) -> Term:
    """`condition` is 1 or 0."""
    return b + condition * (a - b)


class _Settled(Rewriter):
    """Gives one indicator a value, where it is a factor."""

    def __init__(self, which: Atom, value: int) -> None:
        super().__init__()
        self._which, self._value = which, value

    def atom(self, old: Atom) -> Term:
        return self._value if old == self._which else old.term


def _by_cases(function: Callable[[Term], Term], term: Term) -> Term | None:
    """The function of each case of an indicator in the term. None if it has none."""
    found = [each for m, _ in items_of(term) for each, _ in m if each.kind == "indicator"]
    if not found:
        return None
    yes, no = (function(_Settled(min(found), value)(term)) for value in (1, 0))
    return either(min(found).term, yes, no)


# ---- Functions ----


def _folded(function: Callable[[float], float], number: Rational) -> Term:
    try:
        return constant(float(function(float(number))))
    except (ValueError, OverflowError):
        return undefined()


@remembered
def reciprocal(term: Term) -> Term:
    if not isinstance(term, Poly):
        return terms.plain(1 / Fraction(term)) if term else undefined()
    if is_undefined(term):
        return undefined()
    factor = tuple(each for each in terms.common_factor(term) if each[0].kind != "indicator")
    rest = terms.without(term, factor)
    outside = from_factors(terms.reciprocal_of(factor))
    if not isinstance(rest, Poly):
        return outside * reciprocal(rest)
    scale = reciprocal(rest.items[-1][1])
    rest = rest * scale
    group = _applied("group", rest, is_nonnegative=terms.is_nonnegative(rest))
    return outside * scale * from_factors(terms.reciprocal_of(group.items[0][0]))


@remembered
def exp(term: Term) -> Term:
    if (cases := _by_cases(exp, term)) is not None:
        return cases
    if sign := _infinite_sign(term):
        return infinity() if sign > 0 else 0
    if is_undefined(term):
        return undefined()
    factors: list[Term] = []
    for monomial, coefficient in items_of(term):
        inner = from_items([(monomial, 1)])
        alone = atom_of(inner)
        if alone is not None and alone.kind == "log" and isinstance(coefficient, int):
            factors.append(power(alone.args[0], coefficient))
        else:
            base = atom_of(atom("exp", inner, is_nonnegative=True))
            assert base is not None
            factors.append(from_factors(((base, coefficient),)))
    return product(factors)


@remembered
def log(term: Term) -> Term:
    if not isinstance(term, Poly):
        return _folded(math.log, term) if term else -infinity()
    factor = terms.common_factor(term)
    if powers := tuple(each for each in factor if each[0].kind == "exp"):
        return total(each.args[0] * n for each, n in powers) + log(terms.without(term, powers))
    if len(term.items) == 1 and len(factor) == 1 and factor[0][1] == -1:
        return -log(reciprocal(term))
    return _applied("log", term)


@remembered
def root(term: Term) -> Term:
    if not isinstance(term, Poly):
        return _folded(math.sqrt, term)
    if is_undefined(term):
        return undefined()
    # Where a size divides the argument it is positive, and can leave.
    sizes = tuple(
        (each, n)
        for each, n in terms.common_factor(term)
        if each.is_int and each.is_nonnegative and n < 0
    )
    if sizes:
        return product(
            [root(terms.without(term, sizes)), *(power(root(each.term), n) for each, n in sizes)]
        )
    if len(term.items) == 1:
        ((monomial, coefficient),) = term.items
        if coefficient > 0 and coefficient != 1:
            return root(coefficient) * root(from_items([(monomial, 1)]))
        if coefficient == 1 and all(n < 0 for _, n in monomial):
            return reciprocal(root(reciprocal(term)))
        if coefficient == 1 and all(n % 2 == 0 for _, n in monomial):
            return absolute(from_factors(tuple((each, n // 2) for each, n in monomial)))
    return _applied("root", term, is_nonnegative=True)


@remembered
def absolute(term: Term) -> Term:
    for candidate in (term, -term):
        if terms.is_nonnegative(candidate):
            return candidate
    assert isinstance(term, Poly)
    scale = term.items[-1][1]
    inner = term * reciprocal(scale)
    return terms.magnitude(scale) * _applied("abs", inner, is_nonnegative=True)


def maximum(a: Term, b: Term) -> Term:
    for one, other in ((a, b), (b, a)):
        if sign := _infinite_sign(one):
            return one if sign > 0 else other
    return (a + b + absolute(a - b)) * Fraction(1, 2)


def selected(condition: Term, a: Term, b: Term) -> Term:
    """As `either`, but `x if x > 0 else 0` has the form of `maximum(x, 0)`."""
    for mark, yes, no in ((condition, a, b), (1 - condition, b, a)):
        alone, gap = atom_of(mark), yes - no
        if alone is None or alone.kind != "indicator" or alone.args[0].kind != "le":
            continue
        (tested,) = alone.args[0].args
        if isinstance(gap, Poly):
            scale = gap.items[-1][1] * reciprocal(tested.items[-1][1])
            if tested * scale is gap:
                return no - scale * maximum(-tested, 0)
    return either(condition, a, b)


def floor(term: Term) -> Term:
    if not isinstance(term, Poly):
        return math.floor(term)
    whole = from_items(item for item in term.items if terms.is_integer(from_items([item])))
    if whole != 0:
        return whole + floor(term - whole)
    return _applied("floor", term, is_int=True)


def truncated(term: Term) -> Term:
    return either(indicator(terms.less(term, 0)), -floor(-term), floor(term))


def rounded(term: Term) -> Term:
    """To the nearest integer, and from a tie to the even one."""
    if not isinstance(term, Poly):
        return round(term)
    return term if term.is_int else _applied("round", term, is_int=True)


def power(base: Term, exponent: Term) -> Term:
    if isinstance(exponent, Poly) or terms.magnitude(exponent) > 16 or exponent.denominator > 2:
        if not isinstance(base, Poly) and base > 0:
            return exp(exponent * log(base))
        return function(base, "pow", exponent)
    if exponent.denominator == 2:
        return power(root(base), exponent.numerator)
    return product([base if exponent > 0 else reciprocal(base)] * abs(int(exponent)))


def function(argument: Term, name: Any, *more: Term) -> Term:
    """One of which little is known but that equal arguments give equal results."""
    if not isinstance(argument, Poly) and not more and hasattr(math, str(name)):
        return _folded(getattr(math, name), argument)
    is_negative = isinstance(argument, Poly) and argument.items[-1][1] < 0
    if is_negative and name in (*_ODD, "cos"):
        return function(-argument, name) * (1 if name == "cos" else -1)
    return _applied("function", argument, name, *more)


def element(tensor: Poly, is_int: bool, *index: Term) -> Term:
    """`tensor` is a variable that stands for all of it."""
    return atom("element", tensor, is_int, *index, is_int=is_int)


# ---- Sums and maxima ----


def _opened(binder: Atom) -> tuple[list[Range], Term]:
    """Its ranges and its body, with variables that nothing else has."""
    variables, sizes, body = binder.args
    fresh = []
    for _ in variables:
        _fresh["count"] = _fresh.get("count", 0) + 1
        fresh.append(terms.variable(("opened", _fresh["count"]), "bound"))
    return list(zip(fresh, sizes, strict=True)), _renamed(body, variables, fresh)


def _renamed(body: Term, old: Sequence[Poly], new: Sequence[Poly]) -> Term:
    names = {a.items[0][0][0][0]: b for a, b in zip(old, new, strict=True)}
    return Substitution(names)(body)  # type: ignore[no-any-return]


def _closed(kind: str, ranges: Sequence[Range], body: Term) -> Poly:
    """An atom that binds the variables. Their names and their order do not tell two apart."""
    if len(ranges) > _MOST_NESTED_SUMS:
        raise Unsupported("its sums nest too deeply")
    own = free_in(tuple(variable for variable, _ in ranges))
    inner = [each.args[0] for each in terms.atoms_in(body) if each.kind in BINDERS]
    taken = free_in(tuple(inner)) | (free_in(body) - own)
    unused = (terms.variable(("closed", number), "bound") for number in count())
    names = tuple(next(name for name in unused if name.free.isdisjoint(taken)) for _ in ranges)

    def age(term: Term) -> tuple[Rational, int]:
        return (0, term.age) if isinstance(term, Poly) else (term, -1)

    sizes = sorted((size for _, size in ranges), key=age)
    orders = [order for order in permutations(ranges) if [size for _, size in order] == sizes]
    bodies = [_renamed(body, [variable for variable, _ in order], names) for order in orders]
    is_natural = kind == "place" or terms.is_nonnegative(body)
    is_int = kind == "place" or terms.is_integer(body)
    chosen = min(bodies, key=age)
    return atom(
        kind, names, tuple(sizes), chosen, is_int=is_int, is_nonnegative=is_natural, binds=names
    )


@remembered
def summed(ranges: tuple[Range, ...], body: Term) -> Term:
    return total(_sum_of_product(ranges, monomial) * c for monomial, c in items_of(body))


@remembered
def _sum_of_product(ranges: tuple[Range, ...], monomial: Monomial) -> Term:
    own = free_in(tuple(variable for variable, _ in ranges))
    for each, n in monomial:
        if each.kind == "sum" and n > 0 and not each.free.isdisjoint(own):
            more, body = _opened(each)
            return summed((*ranges, *more), from_factors((*monomial, (each, -1))) * body)
    # Factors that share no variable are summed apart.
    groups: list[tuple[frozenset[Atom], Monomial]] = []
    for factor in monomial:
        variables = factor[0].free & own
        joined = [group for group in groups if not group[0].isdisjoint(variables)]
        groups = [group for group in groups if group not in joined]
        factors = (factor, *(other for _, others in joined for other in others))
        groups.append((variables.union(*(group[0] for group in joined)), factors))
    used = frozenset().union(*(variables for variables, _ in groups))
    parts = [size for variable, size in ranges if variable.free.isdisjoint(used)]
    for variables, factors in groups:
        inner = [each for each in ranges if each[0].free <= variables]
        parts.append(
            _closed("sum", inner, from_factors(factors)) if inner else from_factors(factors)
        )
    return product(parts)


@remembered
def greatest(ranges: tuple[Range, ...], body: Term) -> Term:
    """No range may be empty."""
    ranges = tuple(each for each in ranges if each[0].free <= free_in(body))
    if not ranges:
        return body
    own = free_in(tuple(variable for variable, _ in ranges))
    varying = _varying(body, ranges)
    assert isinstance(varying, Poly)
    factor = tuple(
        (each, n)
        for each, n in terms.common_factor(varying)
        if each.free.isdisjoint(own) and each.is_nonnegative
    )
    scale = terms.magnitude(varying.items[-1][1])
    inner = terms.without(varying, factor) * reciprocal(scale)
    alone = atom_of(inner)
    if alone is not None and alone.kind == "greatest":
        more, inner = _opened(alone)
        ranges = (*ranges, *more)
    return body - varying + from_factors(factor) * scale * _closed("greatest", ranges, inner)


def place_of_greatest(ranges: tuple[Range, ...], body: Term) -> Term:
    """The first, along one range."""
    varying = _varying(body, ranges)
    if isinstance(varying, Poly):  # neither a shift nor a positive factor moves it
        body = varying * reciprocal(terms.magnitude(varying.items[-1][1]))
    return _closed("place", ranges, body)


def _varying(body: Term, ranges: tuple[Range, ...]) -> Term:
    own = free_in(tuple(variable for variable, _ in ranges))
    return from_items(i for i in items_of(body) if any(a.free & own for a, _ in i[0]))


def _rebinding(make: Callable[[tuple[Range, ...], Term], Term]) -> Callable[..., Term]:
    return lambda variables, sizes, body: make(tuple(zip(variables, sizes, strict=True)), body)


def _even_power(each: Atom, n: int, of_square: Term) -> Term | None:
    if abs(n) < 2:
        return None
    half = abs(n) // 2 * (1 if n > 0 else -1)
    return power(of_square, half) * from_factors(((each, n - 2 * half),))


def _snapped_power(each: Atom, n: Rational) -> Term | None:
    near = _snapped_number(n)
    return None if near == n else from_items([(((each, near),), 1)])


terms.MAKERS.update(
    {"reciprocal": reciprocal, "exp": exp, "log": log, "root": root, "abs": absolute},
    floor=floor,
    round=rounded,
    function=function,
    element=element,
    indicator=indicator,
    group=lambda inner: inner,
    sum=_rebinding(summed),
    greatest=_rebinding(greatest),
    place=_rebinding(place_of_greatest),
)
terms.POWERS.update(
    indicator=lambda each, n: each.term if n > 1 else None,
    group=lambda each, n: power(each.args[0], n) if n > 0 else None,
    root=lambda each, n: _even_power(each, n, each.args[0]),
    abs=lambda each, n: None if abs(n) < 2 else _even_power(each, n, each.args[0] * each.args[0]),
    exp=_snapped_power,
)
