"""Examples in which each outcome of each decision meets each outcome of every other.

A fault that has survived a rule's own tests mostly needs two things at once, such as a bias and a
scale, or one mask and one dtype. No sweep can name all such pairs, so they are counted, and each
new example is made of the changes that bring the most new ones. An outcome that has never been seen
brings more than any other. So the examples also stray wherever no guard stops them, which is what
shows a guard to be missing.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Hashable, Iterator, Sequence
from random import Random
from typing import Any, NamedTuple

from rewright._check.common.choices import PLAIN
from rewright._check.common.description import Variant

from .search import Attempt, Search
from .sweeps import Sweep, oddness, roomy

Walk = Callable[[Search, Sequence[Attempt], Random], Sweep]

_CANDIDATES = 24  # of which the best is the next change
_CHANGES = 3  # in one example
_TRIES = 6  # at those changes
_STARTS = 4  # that must all have nothing new nearby, before the search ends
_LEAST_GAIN = 1 / 50  # the share of its pairs that a change makes new, less for each failure
_STEPS_A_PART, _STEPS_A_VALUE = 8, 2  # of the search that makes the rest suit a change
_OF_PARTS = re.compile(r"\.(sort|op|count|absent)(#\d+)*$")


class Trait(NamedTuple):
    """A decision with the class of its outcome, or a slot with whether it is bound."""

    key: str | int
    outcome: Hashable


class Change(NamedTuple):
    gain: float
    trait: Trait
    seed: int  # that gives a decision this outcome


def of_parts(search: Search, fired: Sequence[Attempt], random: Random) -> Sweep:
    """All optional operands at once, and then a walk through those, the ops and the flags. It
    stays where sizes are equal and dtypes are wide, so that nothing hides a fault."""
    pairs = Pairs(search, random, _chooses_a_part, _STEPS_A_PART)
    here = min(fired, key=oddness)
    if len(pairs.traits(here)) < 2:
        return
    here = fullest = roomy(search, here)
    for slot in here.draft.rule.optional_slots:
        if slot not in fullest.draft.frame:
            fullest = search.rebound(fullest, slot, _STEPS_A_PART) or fullest
    yield fullest
    while pairs.best_change(here):
        found = yield from pairs.step(here)
        here = found or here


def of_values(search: Search, fired: Sequence[Attempt], random: Random) -> Sweep:
    """All decisions. Each example is near a plain one, since one odd outcome may hide another."""
    pairs = Pairs(search, random, lambda attempt, key: True, _STEPS_A_VALUE)
    for attempt in fired:
        pairs.record(attempt)
    starts = sorted(fired, key=lambda attempt: oddness(attempt)[0])
    while True:
        start = starts[int(len(starts) * random.random() ** 2)]
        yield from pairs.step(start)
        if not pairs.best_change(start) and not any(map(pairs.best_change, starts[:_STARTS])):
            return


class Pairs:
    """The traits that have met in examples on which the rule fired, of the decisions that count."""

    def __init__(
        self, search: Search, random: Random, counts: Callable[[Attempt, str], bool], steps: int
    ) -> None:
        self._search = search
        self._random = random
        self._counts = counts
        self._steps = steps
        self._met: dict[Trait, set[Trait]] = defaultdict(set)
        self._failures: Counter[Trait] = Counter()

    def traits(self, attempt: Attempt) -> set[Trait]:
        decisions = attempt.draft.decisions.items()
        traits = {_trait(key, each.value) for key, each in decisions if self._counts(attempt, key)}
        draft = attempt.draft
        return traits | {Trait(slot, slot in draft.frame) for slot in draft.rule.optional_slots}

    def record(self, attempt: Attempt) -> None:
        traits = self.traits(attempt)
        for trait in traits:
            self._met[trait] |= traits

    def step(self, start: Attempt) -> Generator[Attempt | None, None, Attempt | None]:
        """Yields an example with a few changes, and returns it if the rule has then fired."""
        here = start
        made: list[Trait] = []
        for _ in range(_TRIES):
            change = self.best_change(here, [trait.key for trait in made])
            if change is None or len(made) == _CHANGES:
                break
            found = self._changed(here, change)
            if found and change.trait in self.traits(found):
                here = found
                made.append(change.trait)
            else:
                self._failures[change.trait] += 1
        yield here if made else None
        if made and here.has_fired:
            self.record(here)
            self._failures.update(set(made) - self.traits(here))  # a later change undid them
            return here
        self._failures.update(made)
        return None

    def _changed(self, start: Attempt, change: Change) -> Attempt | None:
        key = change.trait.key
        if isinstance(key, int):
            return self._search.rebound(start, key, self._steps)
        return self._search.redrawn(start, key, change.seed, self._steps)

    def best_change(self, start: Attempt, kept: Sequence[str | int] = ()) -> Change | None:
        """None if no candidate is worth a try."""
        traits = self.traits(start)
        changes = []
        for trait, seed in self._candidates(start):
            if trait not in traits and trait.key not in kept:
                new = sum(other.key != trait.key for other in traits - self._met[trait])
                changes.append(Change(new / len(traits) / 4 ** self._failures[trait], trait, seed))
        best = max(changes, key=lambda change: change.gain, default=None)
        return best if best and best.gain > _LEAST_GAIN else None

    def _candidates(self, start: Attempt) -> Iterator[tuple[Trait, int]]:
        draft, random = start.draft, self._random
        slots = draft.rule.optional_slots
        for slot in random.sample(slots, len(slots)):
            yield Trait(slot, slot not in draft.frame), PLAIN
        keys = [key for key in draft.decisions if self._counts(start, key)]
        weights = [draft.decisions[key].worth for key in keys]
        for key in random.choices(keys, weights, k=_CANDIDATES) if keys else ():
            seed = random.getrandbits(30) + 1 if random.random() < 0.75 else PLAIN
            yield _trait(key, draft.decisions[key].outcome(seed)), seed


def _chooses_a_part(attempt: Attempt, key: str) -> bool:
    draft = attempt.draft
    is_flag = key in draft.arguments and isinstance(draft.arguments[key].value, bool)
    return is_flag or bool(_OF_PARTS.search(key))


def _trait(key: str, value: Any) -> Trait:
    if key.endswith(".shape") and isinstance(value, list):
        return Trait(key, tuple(min(size, 2) for size in value))
    return Trait(key, _class_of(value))


def _class_of(value: Any) -> Hashable:
    """Numbers are told apart by type and sign, and by where they lie among 0, 1, 2 and infinity."""
    if isinstance(value, Variant):
        return value.op.name
    if type(value) in (list, tuple):
        return tuple(map(_class_of, value))
    if type(value) in (int, float):
        bounds = (0, 1, 2, math.inf)
        places = sum((abs(value) >= bound) + (abs(value) > bound) for bound in bounds)
        return type(value).__name__, math.copysign(places, value)
    return repr(value)
