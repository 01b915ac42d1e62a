"""Conditions that know how far they are from the other answer, and how to get there."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch

from rewright._check.common.choices import Choices, Setter, Term
from rewright._check.common.example import Node

from .shapes import DTYPES

FAILS = object()  # the engine would find no value, so a guard would not hold
UNSURE = object()  # only the engine knows

_OPPOSITES = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt"}
_MIRRORS = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}


class Truth(Term):
    """`distance` counts the simple conditions that must change for it to change."""

    __slots__ = ("distance",)

    def __init__(
        self, value: object, sources: Sequence[Term], setter: Setter | None, distance: float = 1
    ) -> None:
        super().__init__(value, sources, setter)
        self.distance = distance


class Chosen(Term):
    """The value of an `if` that cannot be set. It changes if one of its `conditions` does."""

    __slots__ = ("conditions",)

    def __init__(self, branch: Term, condition: Truth) -> None:
        super().__init__(branch.value, [branch, condition])
        inner = branch.conditions if isinstance(branch, Chosen) else []
        self.conditions: list[Truth] = [*inner, condition]


def is_known(term: Term) -> bool:
    return term.value is not FAILS and term.value is not UNSURE


class Logic:
    def __init__(self, choices: Choices, steer: Callable[[Term, object], None]) -> None:
        self._choices = choices
        self._random = choices.random
        self._steer = steer
        self.turning_points: list[Truth] = []  # false parts of what is true, as in `x in [a, b]`

    def truth(self, term: Term) -> Truth:
        if isinstance(term, Truth):
            return term
        if not is_known(term):
            return Truth(term.value, [term], None)
        is_flag = isinstance(term.value, bool) or term.value is None
        return Truth(bool(term.value), [term], term.setter if is_flag else None)

    def negate(self, term: Term) -> Truth:
        inner = self.truth(term)
        value = not inner.value if is_known(inner) else inner.value
        return Truth(value, [inner], lambda wanted: self._steer(inner, not wanted), inner.distance)

    def provable(self, term: Term) -> Truth:
        inner = self.truth(term)
        return Truth(False, [inner], inner.setter) if inner.value is FAILS else inner

    def join(self, word: str, left: Term, right: Term) -> Term:
        """`and` and `or` give an operand, as in Python."""
        if is_known(left) and not isinstance(left.value, bool):
            if bool(left.value) == (word == "or"):
                return left
            if is_known(right) and not isinstance(right.value, bool):
                return right
        return self.all([left, right]) if word == "and" else self.any([left, right])

    def all(self, terms: Sequence[Term]) -> Truth:
        return self._quantify(terms, deciding=False)

    def any(self, terms: Sequence[Term]) -> Truth:
        result = self._quantify(terms, deciding=True)
        if result.value is True:
            self.turning_points += (
                t for t in map(self.truth, terms) if t.sources and t.value is False
            )
        return result

    def _quantify(self, terms: Sequence[Term], deciding: bool) -> Truth:
        parts = [self.truth(term) for term in terms]
        decisive = [part for part in parts if part.value is deciding]
        failing = [part for part in parts if part.value is FAILS]
        if decisive:
            value: object = deciding
        elif any(part.value is UNSURE for part in parts) and (deciding or not failing):
            value = UNSURE
        else:
            value = FAILS if failing else not deciding

        def setter(wanted: bool) -> None:
            if wanted is deciding:  # one part is enough
                movable = [part for part in parts if part.keys()]
                weights = [1 / part.distance for part in movable]
                chosen = self._random.choices(movable, weights) if movable else []
            else:
                wrong = [p for p in parts if p.value is deciding or p.value is FAILS]
                chosen = (
                    wrong[:1]
                    if self._random.random() < 0.7
                    else self._random.sample(wrong, min(len(wrong), 2))
                )
            for part in chosen:
                self._steer(part, wanted)

        if decisive or (failing and not deciding):
            distance = sum(part.distance for part in (*decisive, *failing))
        else:
            distance = min((part.distance for part in parts), default=1)
        return Truth(value, parts, setter, distance)

    def compare(self, name: str, left: Term, right: Term) -> Truth:
        if name in ("eq", "is"):
            return self.equal(left, right)
        if name in ("ne", "is_not"):
            return self.negate(self.equal(left, right))
        a, b = left.bare(), right.bare()

        def setter(wanted: bool) -> None:
            relation = name if wanted else _OPPOSITES[name]
            term, other = self._movable_first(left, right)
            relation = relation if term is left else _MIRRORS[relation]
            self._steer(term, self._beyond(other.value, relation))

        return Truth(getattr(operator, name)(a, b), [left, right], setter)

    def equal(self, left: Term, right: Term) -> Truth:
        a, b = left.value, right.value
        if not is_known(left) or not is_known(right):
            return self.truth(right if is_known(left) else left)
        distance: float = 1
        by_items = None
        if isinstance(a, list) and isinstance(b, list):
            by_items = self.all([self.equal(x, y) for x, y in zip(a, b, strict=False)])
            value = by_items.value if len(a) == len(b) else False
            distance = 1 + (
                0 if value is True else by_items.distance / 4 if len(a) == len(b) else 2
            )
            by_items = by_items if len(a) == len(b) else None
        else:
            value = a is b if isinstance(a, Node) else bool(left.bare() == right.bare())

        def setter(wanted: bool) -> None:
            term, other = self._movable_first(left, right)
            if by_items and (not wanted or not term.setter or self._random.random() < 0.2):
                self._steer(by_items, wanted)
            elif isinstance(term, Chosen) and self._random.random() < 0.6:
                condition = self._random.choice(term.conditions)
                self._steer(condition, not condition.value)
            elif isinstance(other.value, Node) or term.value is None or other.value is None:
                self._set_presence(term, other, wanted)
            elif (goal := other.bare() if wanted else self._unlike(other.bare())) is not None:
                self._steer(term, goal)
            else:
                self._choices.shake(term.keys())

        return Truth(value, [left, right], setter, distance)

    def _set_presence(self, term: Term, other: Term, wanted: bool) -> None:
        keys = Term(None, [term, other]).keys()
        likely = [key for key in keys if key.endswith((".sort", ".twin")) or ".branch" in key]
        if wanted and term.setter and other.value is None and self._random.random() < 0.7:
            term.setter(None)
        else:
            self._choices.shake(likely if likely and self._random.random() < 0.7 else keys)

    def broadcasts(self, shape: Term, target: Term) -> Truth:
        sizes, limits = shape.bare(), target.bare()
        pairs = zip(reversed(sizes), reversed(limits), strict=False)
        fits = len(sizes) <= len(limits) and all(size in (1, limit) for size, limit in pairs)

        def setter(wanted: bool) -> None:
            start = self._random.choice((0, self._random.randint(0, len(limits))))
            fitting = [size if self._random.random() < 0.75 else 1 for size in limits[start:]]
            self._steer(shape, fitting if wanted else [2, *limits])

        return Truth(fits, [shape, target], setter)

    def _movable_first(self, left: Term, right: Term) -> tuple[Term, Term]:
        if bool(left.setter) != bool(right.setter):
            is_left = bool(left.setter) == (
                self._random.random() < 0.9 or not (left.keys() and right.keys())
            )
        elif not left.keys() or not right.keys():
            is_left = bool(left.keys())
        else:
            is_left = self._random.random() < 0.65
        return (left, right) if is_left else (right, left)

    def _beyond(self, bound: Any, relation: str) -> Any:
        """A value on that side of the bound, and often the nearest."""
        if not isinstance(bound, int | float):
            return bound
        steps = (1, 1, 2, 3) if isinstance(bound, int) else (abs(bound) or 1, abs(bound) / 2 or 0.5)
        step = self._random.choice(steps if relation in ("lt", "gt") else (0, 0, *steps))
        return bound + step if relation in ("gt", "ge") else bound - step

    def _unlike(self, value: Any) -> Any:
        """None if it knows of no other value of that kind."""
        if isinstance(value, bool):
            return not value
        if isinstance(value, int | float):
            return value + self._random.choice((1, 1, 2, -1))
        if isinstance(value, torch.dtype):
            return self._random.choice([dtype for dtype in DTYPES if dtype != value])
        return value[1:] if isinstance(value, list) else None
