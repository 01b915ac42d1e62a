"""Numbers and conditions over unknowns, in a normal form in which equal ones are one object.

A Term is a Python rational, or a Poly: a sum of products of Atoms, whose powers may be negative.
Sizes, indices and the elements of tensors are all Terms. This file has the arithmetic of integers;
algebra.py adds the atoms of real functions and of sums.
"""

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from fractions import Fraction
from typing import Any

from . import dtypes
from .dtypes import Diagram
from .memory import remembered, table

Rational = int | Fraction
_INTEGER_SORTS = ("size", "int", "dim", "index", "bound")
_LARGEST_PRODUCT = 20_000  # pairs of monomials
_atoms: dict[Any, "Atom"] = table()
_polys: dict[Any, "Poly"] = table()


class Unsupported(Exception):
    """The prover cannot follow this. The message says why."""


class Atom(int):
    """An unknown, or a function of terms. As an integer it is its age, which orders atoms."""

    kind: str
    args: tuple[Any, ...]
    is_int: bool
    is_nonnegative: bool
    free: frozenset["Atom"]  # the variables and elements that it depends on
    term: "Poly"


Monomial = tuple[tuple[Atom, Any], ...]


class Poly:
    __slots__ = ("age", "free", "is_int", "items")

    def __init__(self, items: tuple[tuple[Monomial, Rational], ...]) -> None:
        self.items = items
        self.age = len(_polys)
        factors = [factor for monomial, _ in items for factor in monomial]
        self.free: frozenset[Atom] = frozenset().union(*[atom.free for atom, _ in factors])
        self.is_int = all(type(coefficient) is int for _, coefficient in items) and all(
            atom.is_int and power > 0 for atom, power in factors
        )

    def __add__(self, other: "Term") -> "Term":
        return _sum(self, other)

    def __mul__(self, other: "Term") -> "Term":
        return _product(self, other)

    def __neg__(self) -> "Term":
        return _product(self, -1)

    def __sub__(self, other: "Term") -> "Term":
        return _sum(self, -other)

    def __rsub__(self, other: "Term") -> "Term":
        return -self + other

    __radd__ = __add__
    __rmul__ = __mul__

    def __repr__(self) -> str:
        def show(monomial: Monomial) -> str:
            return "".join(f"*{a.kind}{a.args}" + f"^{n}" * (n != 1) for a, n in monomial)

        return " + ".join(f"{coefficient}{show(monomial)}" for monomial, coefficient in self.items)


class Condition:
    """`le` and `eq` compare a Poly with 0. The other kinds are `flag`, `not` and `and`."""

    __slots__ = ("age", "args", "diagram", "free", "kind")

    def __init__(self, kind: str, args: tuple[Any, ...], age: int) -> None:
        self.kind = kind
        self.args = args
        self.age = age
        self.free = free_in(args)
        inner = (arg if type(arg) is Diagram else getattr(arg, "diagram", None) for arg in args)
        self.diagram: Diagram | None = next(filter(None, inner), None)  # one that it depends on

    def __repr__(self) -> str:
        return f"{self.kind}{self.args}"


Term = Rational | Poly
Truth = bool | Condition | Diagram
_conditions: dict[Any, Condition] = table()

# For each kind of atom, what makes one from its arguments.
MAKERS: dict[str, Callable[..., Term]] = {}
# For some kinds, the power of an atom if that is a simpler term, or else None.
POWERS: dict[str, Callable[[Atom, Any], Term | None]] = {}


def free_in(value: Any) -> frozenset[Atom]:
    if type(value) is tuple:
        return frozenset().union(*map(free_in, value))
    return value.free if type(value) in (Poly, Condition) else frozenset()


def atom(
    kind: str,
    *args: Any,
    is_int: bool = False,
    is_nonnegative: bool = False,
    binds: tuple[Poly, ...] = (),
) -> Poly:
    made = _atoms.get((kind, args))
    if made is None:
        made = _atoms[kind, args] = Atom(len(_atoms) + 1)
        made.kind, made.args = kind, args
        made.is_int, made.is_nonnegative = is_int, is_nonnegative
        made.free = frozenset() if kind == "variable" else free_in(args) - free_in(binds)
        if kind in ("variable", "element"):
            made.free |= {made}
        made.term = _interned(((((made, 1),), 1),))
    return made.term


def variable(name: Any, sort: str) -> Poly:
    """The sorts are "real" and the _INTEGER_SORTS. A sum runs over a "bound" one."""
    is_natural = sort in ("size", "index", "bound")
    return atom("variable", name, sort, is_int=sort in _INTEGER_SORTS, is_nonnegative=is_natural)


def has_sort(value: Any, sort: str) -> bool:
    return any(each.kind == "variable" and each.args[1] == sort for each in free_in(value))


def atom_of(term: Term) -> Atom | None:
    """The atom, if the term is no more than that."""
    if isinstance(term, Poly) and term.items[0][0] and term.items[0][0][0][0].term is term:
        return term.items[0][0][0][0]
    return None


def atoms_in(value: Any, seen: set[Atom] | None = None) -> Iterator[Atom]:
    """Each once, with those within others."""
    seen = set() if seen is None else seen
    if isinstance(value, Poly):
        for each in (each for monomial, _ in value.items for each, _ in monomial):
            if each not in seen:
                seen.add(each)
                yield each
                yield from atoms_in(each.kind != "variable" and each.args, seen)
    elif type(value) in (tuple, Condition):
        for part in value if type(value) is tuple else value.args:
            yield from atoms_in(part, seen)


# ---- Polynomials ----


def items_of(term: Term) -> tuple[tuple[Monomial, Rational], ...]:
    if isinstance(term, Poly):
        return term.items
    return (((), term),) if term else ()


def is_integer(term: Term) -> bool:
    return term.is_int if isinstance(term, Poly) else term.denominator == 1


def is_nonnegative(term: Term) -> bool:
    """By its form alone."""
    return all(
        coefficient > 0 and all(each.is_nonnegative or power % 2 == 0 for each, power in monomial)
        for monomial, coefficient in items_of(term)
    )


def plain(number: Rational) -> Rational:
    return number.numerator if number.denominator == 1 else number


def magnitude(number: Rational) -> Rational:
    return -number if number < 0 else number


def _interned(items: tuple[tuple[Monomial, Rational], ...]) -> Poly:
    made = _polys.get(items)
    if made is None:
        made = _polys[items] = Poly(items)
    return made


def from_items(items: Iterable[tuple[Monomial, Rational]]) -> Term:
    """The monomials must be in normal form, but may repeat."""
    sums: dict[Monomial, Rational] = {}
    for monomial, coefficient in items:
        sums[monomial] = sums.get(monomial, 0) + coefficient
    kept = sorted([(monomial, plain(total)) for monomial, total in sums.items() if total])
    if not kept or not kept[-1][0]:
        return kept[0][1] if kept else 0
    return _interned(tuple(kept))


def total(terms: Iterable[Term]) -> Term:
    return from_items(item for term in terms for item in items_of(term))


def product(terms: Iterable[Term]) -> Term:
    result: Term = 1
    for term in terms:
        result = result * term
    return result


@remembered
def _sum(a: Poly, b: Term) -> Term:
    return from_items(a.items + items_of(b))


@remembered
def _product(a: Poly, b: Term) -> Term:
    if not isinstance(b, Poly):
        return from_items((monomial, coefficient * b) for monomial, coefficient in a.items)
    if len(a.items) * len(b.items) > _LARGEST_PRODUCT:
        raise Unsupported("its formulas grow too large")
    return from_items(
        (monomial, c * d * factor)
        for m, c in a.items
        for n, d in b.items
        for monomial, factor in items_of(from_factors(m + n))
    )


@remembered
def from_factors(factors: Monomial) -> Term:
    """The product of powers of atoms, in any order."""
    powers: dict[Atom, Any] = {}
    for each, power in factors:
        powers[each] = powers.get(each, 0) + power
    kept, simpler = [], []
    for each, power in sorted(powers.items()):
        other = POWERS[each.kind](each, power) if power and each.kind in POWERS else None
        if other is not None:
            simpler.append(other)
        elif power:
            kept.append((each, plain(power)))
    return product([from_items([(tuple(kept), 1)]), *simpler])


def reciprocal_of(monomial: Monomial) -> Monomial:
    return tuple((each, -power) for each, power in monomial)


def common_factor(term: Poly) -> Monomial:
    """Each atom at the least power that it has in any monomial."""
    powers = [dict(monomial) for monomial, _ in term.items]
    least = {each: min(other.get(each, 0) for other in powers) for row in powers for each in row}
    return tuple(sorted((each, power) for each, power in least.items() if power))


def without(term: Term, factor: Monomial) -> Term:
    inverse = reciprocal_of(factor)
    return total(from_factors(monomial + inverse) * c for monomial, c in items_of(term))


# ---- Integers ----


@remembered
def floor_divide(a: Term, b: Term) -> Term:
    """Of integers. It means nothing where `b` is 0."""
    if not isinstance(b, Poly) and not isinstance(a, Poly):
        return a // b if b else 0
    if a is b:
        return 1
    whole: list[tuple[Monomial, Rational]] = []
    if len(items_of(b)) == 1:
        ((factor, scale),) = items_of(b)
        for monomial, coefficient in items_of(a):
            powers = dict(monomial)
            if coefficient % scale == 0 and all(powers.get(f, 0) >= n for f, n in factor):
                whole.append((monomial, coefficient // scale))
    elif isinstance(b, Poly):
        for part in a.items if isinstance(a, Poly) else ():
            # A multiple of `b`, as the flat position has for each index, leaves the quotient.
            times = without(
                from_items([(part[0], Fraction(part[1], b.items[-1][1]))]), b.items[-1][0]
            )
            rest = a - times * b
            if is_integer(times) and len(items_of(rest)) <= len(items_of(a)) - len(b.items):
                return times + floor_divide(rest, b)
    if not whole:
        is_natural = is_nonnegative(a) and is_nonnegative(b)
        return 0 if a == 0 else atom("quotient", a, b, is_int=True, is_nonnegative=is_natural)
    quotient = without(from_items(whole), items_of(b)[0][0])
    return quotient + floor_divide(a - quotient * b, b)


def modulo(a: Term, b: Term) -> Term:
    return a - b * floor_divide(a, b)


def if_else(condition: Truth, a: Term, b: Term) -> Term:
    if isinstance(condition, bool) or a == b:
        return a if condition else b
    assert isinstance(condition, Condition) and condition.diagram is None
    if condition.kind == "not":
        return if_else(condition.args[0], b, a)
    is_natural = is_nonnegative(a) and is_nonnegative(b)
    is_int = is_integer(a) and is_integer(b)
    return atom("if", condition, a, b, is_int=is_int, is_nonnegative=is_natural)


MAKERS.update({"quotient": floor_divide, "if": if_else})


# ---- Conditions ----


def _condition(kind: str, *args: Any) -> Condition:
    made = _conditions.get((kind, args))
    if made is None:
        made = _conditions[kind, args] = Condition(kind, args, len(_conditions))
    return made


def flag(name: Any) -> Condition:
    """A condition of which nothing is known."""
    return _condition("flag", variable(name, "int"))


def _scaled(term: Poly) -> Poly:
    """A positive multiple whose coefficients are coprime integers."""
    coefficients = [coefficient for _, coefficient in term.items]
    scale = Fraction(
        math.lcm(*[c.denominator for c in coefficients]),
        math.gcd(*[c.numerator for c in coefficients]),
    )
    scaled = term * plain(scale)
    assert isinstance(scaled, Poly)
    return scaled


@remembered
def _at_most_zero(term: Term) -> Truth:
    if not isinstance(term, Poly):
        return term <= 0
    if is_nonnegative(-term):
        return True
    if is_nonnegative(term) and not term.items[0][0]:
        return False
    term = _scaled(term)
    if term.is_int and term.items[-1][1] < 0:
        return negation(_at_most_zero(1 - term))
    return _condition("le", term)


@remembered
def _is_zero(term: Term) -> Truth:
    if not isinstance(term, Poly):
        return term == 0
    term = _scaled(term if term.items[-1][1] > 0 else -term)  # type: ignore[arg-type]
    if is_nonnegative(term) and not term.items[0][0]:
        return False
    factor = common_factor(term) if term.is_int and atom_of(term) is None else ()
    if factor:
        return any_of(
            [*(_is_zero(each.term) for each, _ in factor), _is_zero(without(term, factor))]
        )
    return _condition("eq", term)


def at_most(a: Term, b: Term) -> Truth:
    return _at_most_zero(a - b)


def less(a: Term, b: Term) -> Truth:
    return negation(_at_most_zero(b - a))


def equal(a: Term, b: Term) -> Truth:
    return a is b or _is_zero(a - b)


def within(index: Term, size: Term) -> Truth:
    return all_of([at_most(0, index), less(index, size)])


@remembered
def names_place(index: Term, place: int, length: int) -> Truth:
    """As in Python, where a negative index counts from the end."""
    return any_of([equal(index, place), equal(index, place - length)])


def negation(truth: Truth) -> Truth:
    if isinstance(truth, bool):
        return not truth
    if isinstance(truth, Diagram):
        return dtypes.lift(operator.not_, truth)  # type: ignore[no-any-return]
    return truth.args[0] if truth.kind == "not" else _condition("not", truth)


def all_of(truths: Iterable[Truth]) -> Truth:
    found: dict[Condition, None] = {}
    of_dtypes: Any = True
    for truth in truths:
        is_nested = isinstance(truth, Condition) and truth.kind == "and"
        for part in truth.args if is_nested else (truth,):  # type: ignore[union-attr]
            if isinstance(part, Condition):
                found[part] = None
            else:
                of_dtypes = dtypes.both(of_dtypes, part)
    if of_dtypes is False or any(part.kind == "not" and part.args[0] in found for part in found):
        return False
    parts: list[Any] = sorted(found, key=lambda part: part.age)
    if of_dtypes is not True or not parts:
        parts.append(of_dtypes)
    return parts[0] if len(parts) == 1 else _condition("and", *parts)


def any_of(truths: Iterable[Truth]) -> Truth:
    return negation(all_of(map(negation, truths)))


# ---- Rewriting ----


class Rewriter:
    """Builds a term or a condition anew from its rewritten parts. Subclasses say what changes."""

    def __init__(self) -> None:
        self._done: dict[Any, Any] = {}

    def __call__(self, value: Any) -> Any:
        kind = type(value)
        if kind is tuple:
            return tuple(map(self, value))
        if kind is not Poly and kind is not Condition:
            return value
        done = self._done.get(value)
        if done is None:
            if not self.may_change(value):
                done = value
            else:
                done = self._poly(value) if kind is Poly else self.condition(value)
            self._done[value] = done
        return done

    def may_change(self, value: Poly | Condition) -> bool:
        return True

    def atom(self, old: Atom) -> Term:
        args = old.args if old.kind == "variable" else self(old.args)
        return old.term if args == old.args else MAKERS[old.kind](*args)

    def condition(self, old: Condition) -> Truth:
        if old.kind == "flag":
            return old
        args = self(old.args)
        if old.kind == "and":
            return all_of(args)
        return {"le": _at_most_zero, "eq": _is_zero, "not": negation}[old.kind](args[0])

    def _poly(self, old: Poly) -> Term:
        if (alone := atom_of(old)) is not None:
            return self.atom(alone)
        atoms = [each for monomial, _ in old.items for each, _ in monomial]
        if all(self(each.term) is each.term for each in atoms):
            return old
        return total(
            product([coefficient, *(self._power(each, power) for each, power in monomial)])
            for monomial, coefficient in old.items
        )

    def _power(self, base: Atom, power: Any) -> Term:
        new: Term = self(base.term)
        if new is base.term:
            return from_factors(((base, power),))
        if base.kind == "exp":
            return MAKERS["exp"](self(base.args[0]) * power)
        return product([new if power > 0 else MAKERS["reciprocal"](new)] * abs(power))


class Replacement(Rewriter):
    """Puts a term in the place of one atom of any kind."""

    def __init__(self, old: Atom, new: Term) -> None:
        super().__init__()
        self._old, self._new = old, new

    def may_change(self, value: Poly | Condition) -> bool:
        return self._old.free <= value.free

    def atom(self, old: Atom) -> Term:
        return self._new if old == self._old else super().atom(old)


class Substitution(Rewriter):
    def __init__(self, values: Mapping[Atom, Term]) -> None:
        super().__init__()
        self.values = values

    def may_change(self, value: Poly | Condition) -> bool:
        return not value.free.isdisjoint(self.values)

    def atom(self, old: Atom) -> Term:
        return self.values[old] if old in self.values else super().atom(old)
