"""Splits a proof into cases, by running it again for each way in which its choices can go."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import torch

from . import dtypes, terms
from .dtypes import Diagram
from .facts import Facts
from .solver import Solver
from .terms import Condition, Poly, Term, Truth, Unsupported

T = TypeVar("T")
_LONGEST_LIST = 16  # that is followed at every length, whatever the bounds


class Impossible(Exception):
    """No graph is in this case."""


class Invalid(Exception):
    """In this case PyTorch rejects a call that the rule makes."""


class OutOfWork(Exception):
    """The budget is spent."""


@dataclass(frozen=True)
class Bounds:
    rank: int
    length: int  # of a list of tensors

    def __or__(self, other: "Bounds") -> "Bounds":
        return Bounds(max(self.rank, other.rank), max(self.length, other.length))


class BoundsTooLow(Exception):
    """The proof must start again with these."""

    def __init__(self, bounds: Bounds) -> None:
        self.bounds = bounds


class Open:
    """An argument that a pattern leaves open. It splits the proof only once something reads it.

    `make` may choose, but may assume nothing that could be false.
    """

    def __init__(self, cases: "Cases", make: Callable[[], Any], kind: Any, plain: Any) -> None:
        self._cases = cases
        self._make: Callable[[], Any] | None = make
        self.number = len(cases.opens)
        self.kind = kind  # what it was made for
        self.value = plain  # until it is read, what a counterexample may use
        self.has_name = False  # in the rule, beyond `_` and `**rest`
        cases.opens.append(self)

    @property
    def as_float(self) -> tuple[Condition, Poly]:
        """For an optional float: whether it is None, and else its value."""
        return terms.flag(("is None", self.number)), terms.variable(("open", self.number), "real")

    @property
    def is_read(self) -> bool:
        return self._make is None

    def read(self) -> Any:
        if self._make is not None:
            self._cases.note_reading(self.number)
            self.value, self._make = self._make(), None
        return self.value


class _Outcome(NamedTuple):
    """Of a step that the next case, whose first choices are the same, need not take again."""

    result: Any
    position: int
    state: tuple[Any, ...]
    readings: list[tuple[Any, ...]]  # an Open's number, and all that its choices depended on


class Cases:
    """The case that is being followed, and the means to go through all of them.

    Sizes and numbers stay unknowns, of which `facts` are known, and so do dtypes, of which
    `allowed` has the assignments that remain. All else is chosen outright. While `is_matching`,
    calls are the graph's own, so what they require may be assumed. Otherwise it is to be proved.
    """

    def __init__(self, universe: Sequence[torch.dtype] = dtypes.USUAL) -> None:
        self.solver = Solver()
        self.universe = tuple(universe)
        self.facts = Facts(self.solver)
        self.allowed: Any = True
        self.is_matching = True
        self.bounds = Bounds(0, 0)
        self.reached = Bounds(0, 0)  # by the choices of this case
        self.limit = float("inf")  # on `work`
        self._runs = 0
        self._names = 0
        self._numbers: dict[Any, int] = {}
        self._trail: list[list[int]] = []  # each choice, and how many options it has
        self._position = 0
        self._outcomes: list[_Outcome | None] = []
        self._steps = 0
        self._readings: list[tuple[Any, ...]] = []
        self.lengths: Sequence[int] | None = None  # all that the op takes, of the list being read
        self.opens: list[Open] = []
        self.notes: tuple[tuple[str, Any], ...] = ()

    @property
    def _state(self) -> tuple[Any, ...]:
        return self.facts, self.allowed, self.is_matching, self.reached, self._names, self.notes

    @_state.setter
    def _state(self, state: tuple[Any, ...]) -> None:
        self.facts, self.allowed, self.is_matching, self.reached, self._names, self.notes = state

    @property
    def work(self) -> float:
        """A measure of effort that does not depend on the machine."""
        return self.solver.work + self._runs / 2

    def each(self, body: Callable[[], object]) -> None:
        """Runs `body` in every case within the present one, which is as it was afterwards."""
        outer = self._trail, self._position, self._outcomes, self._steps, self.opens
        start = self._state
        self._trail, self._outcomes = [], []
        try:
            while True:
                self._runs += 1
                if self.work > self.limit:
                    raise OutOfWork
                self._state, self._position, self._steps, self.opens = start, 0, 0, []
                with suppress(Impossible):
                    body()
                if not self._advance():
                    return
        finally:
            self._trail, self._position, self._outcomes, self._steps, self.opens = outer
            self._state = start

    def _advance(self) -> bool:
        """Changes the last choice that has another option, and forgets what came after it."""
        trail, outcomes = self._trail, self._outcomes
        while trail and trail[-1][0] + 1 == trail[-1][1]:
            trail.pop()
        if trail:
            trail[-1][0] += 1
        while outcomes and (outcomes[-1] is None or outcomes[-1].position >= len(trail)):
            outcomes.pop()
        return bool(trail)

    def step(self, take: Callable[[], T]) -> T:
        """The result of `take`, which may change nothing but this object. Steps do not nest."""
        self._steps += 1
        if self._steps > len(self._outcomes):
            self._outcomes.append(None)
        outcome = self._outcomes[self._steps - 1]
        if outcome is None:
            self._readings = []
            result = take()
            readings, self._readings = self._readings, []
            self._outcomes[self._steps - 1] = _Outcome(
                result, self._position, self._state, readings
            )
            return result
        for number, self._position, self._names, self.allowed, self.lengths in outcome.readings:
            self.opens[number].read()
        self._position, self._state, self.lengths = outcome.position, outcome.state, None
        return outcome.result  # type: ignore[no-any-return]

    def note_reading(self, number: int) -> None:
        self._readings.append((number, self._position, self._names, self.allowed, self.lengths))

    def note(self, topic: str, what: Any = True) -> None:
        """Keeps something for the rest of this case."""
        self.notes += ((topic, what),)

    def noted(self, topic: str) -> list[Any]:
        return [what for other, what in self.notes if other == topic]

    @contextmanager
    def matching(self, is_matching: bool) -> Iterator[None]:
        before, self.is_matching = self.is_matching, is_matching
        try:
            yield
        finally:
            self.is_matching = before

    # ---- Choices ----

    def choose(self, options: Sequence[T]) -> T:
        if len(options) <= 1:
            if not options:
                raise Impossible
            return options[0]
        if self._position == len(self._trail):
            self._trail.append([0, len(options)])
        self._position += 1
        return options[self._trail[self._position - 1][0]]

    def choose_rank(self, least: int = 0) -> int:
        return self.reaching(self.choose(range(least, self.bounds.rank + 1)))

    def reaching(self, rank: int) -> int:
        if rank > self.reached.rank:
            self.reached = Bounds(rank, self.reached.length)
        return rank

    def choose_length(self, least: int = 0) -> int:
        length = self.choose(range(least, self.bounds.length + 1))
        if length > self.reached.length:
            self.reached = Bounds(self.reached.rank, length)
        return length

    def reach(self, bounds: Bounds) -> None:
        wider = self.bounds | bounds
        if wider != self.bounds:
            raise BoundsTooLow(wider)

    def name(self) -> int:
        """One that nothing else in this case has."""
        self._names += 1
        return self._names

    def open_choice(self, name: Any, values: Sequence[Any] | None = None) -> Any:
        """One of the values, which are by default the dtypes. It stays open, as a Diagram."""
        values = self.universe if values is None else tuple(values)
        return dtypes.variable(self._numbers.setdefault((name, values), len(self._numbers)), values)

    def options(self, value: Any) -> tuple[Any, ...]:
        """What a value that depends on dtypes may still be."""
        return dtypes.options(self.allowed, value) if type(value) is Diagram else (value,)

    def pick(self, value: Any) -> Any:
        """Forks on a value that depends on dtypes."""
        if type(value) is not Diagram:
            return value
        options = self.options(value)
        chosen = self.choose(options)
        if len(options) > 1:
            self.allowed = dtypes.both(self.allowed, dtypes.same(value, chosen))
        return chosen

    def pick_among(self, conditions: Sequence[Truth]) -> int:
        """Forks on which of some conditions holds. One must, and they exclude each other."""
        chosen = self.choose([i for i, each in enumerate(conditions) if self.facts.allow(each)])
        self.assume(conditions[chosen])
        return chosen

    def count(self, term: Term, is_bounded: bool) -> int:
        """Forks on the length of a list. If it may be long, it has to be `is_bounded`."""
        term = self.facts.solved(term)
        if not isinstance(term, Poly):
            return max(int(term), 0)
        for most in (self.bounds.length, _LONGEST_LIST):
            if self.facts.imply(terms.at_most(term, most), is_full=most > self.bounds.length):
                is_empty = terms.at_most(term, 0)
                return self.pick_among([is_empty, *(terms.equal(term, n + 1) for n in range(most))])
        if not is_bounded:
            raise Unsupported("it makes a list whose length has no bound")
        length = self.choose_length()
        self.assume(terms.equal(term, length) if length else terms.at_most(term, 0))
        return length

    # ---- Conditions ----

    def without_dtypes(self, truth: Truth) -> bool | Condition:
        """Forks on the dtypes that it depends on."""
        while isinstance(truth, Condition) and truth.diagram is not None:
            truth = _given(truth, truth.diagram, self.pick(truth.diagram))
        return self.pick(truth)  # type: ignore[no-any-return]

    def decide(self, truth: Truth) -> bool:
        truth = self.without_dtypes(truth)
        if isinstance(truth, bool):
            return truth
        if not self.facts.allow(truth):
            return False
        if self.facts.imply(truth):
            return True
        answer = self.choose((True, False))
        self.assume(truth if answer else terms.negation(truth))
        return answer

    def assume(self, truth: Truth) -> None:
        if truth is True:
            return
        if isinstance(truth, Diagram):
            self.allowed = dtypes.both(self.allowed, truth)
            if self.allowed is False:
                raise Impossible
        elif isinstance(truth, Condition) and truth.diagram is not None and truth.kind == "and":
            for part in reversed(truth.args):
                self.assume(part)
        else:
            facts = self.facts.adding(self.without_dtypes(truth))
            if facts is None:
                raise Impossible
            self.facts = facts

    def require(self, truth: Truth) -> None:
        """What a call needs in order to work."""
        if truth is True:
            return
        if not self.is_matching:
            truth = self.without_dtypes(truth)
            if not self.facts.imply(truth, is_full=True) and not self.decide(truth):
                raise Invalid
            if self.facts.imply(truth):
                return
        self.assume(truth)

    def holds(self, truth: Truth) -> bool:
        """Whether it surely does. This never forks."""
        if isinstance(truth, Diagram):
            return self.options(truth) == (True,)
        if isinstance(truth, Condition) and truth.diagram is not None:
            return False
        return self.facts.imply(truth)

    def if_else(self, truth: Truth, a: Term, b: Term) -> Term:
        truth = self.facts.solved(self.without_dtypes(truth))
        if not self.facts.allow(truth):
            return b
        return a if self.facts.imply(truth) else terms.if_else(truth, a, b)


def _given(truth: Truth, diagram: Diagram, value: bool) -> Truth:
    if truth is diagram:
        return value
    if not isinstance(truth, Condition) or truth.diagram is None:
        return truth
    parts = [_given(part, diagram, value) for part in truth.args]
    return terms.all_of(parts) if truth.kind == "and" else terms.negation(parts[0])
