"""The decisions that an example is made of, and values that know which decisions made them.

An example is a function of its Choices. Each decision has a key, and is either plain, drawn from a
seed, or pinned to a value. A plain decision follows its surroundings: a plain bias has the length
of its weight. So changing one decision changes as little of the example as it can.
"""

from collections.abc import Callable, Iterable, Sequence
from random import Random
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")
Setter = Callable[[Any], object]
PLAIN = 0


class Term:
    """A value, the keys and terms that it came from, and a way to change it next time."""

    __slots__ = ("setter", "sources", "value")

    def __init__(
        self, value: Any, sources: Iterable["Term | str"] = (), setter: Setter | None = None
    ) -> None:
        self.value = value
        self.sources = tuple(sources)
        self.setter = setter

    def keys(self) -> list[str]:
        """The decisions behind it, the nearest first."""
        found: dict[str, None] = {}
        queue, seen = [self], {id(self)}
        for term in queue:
            for source in term.sources:
                if isinstance(source, str):
                    found[source] = None
                elif id(source) not in seen:
                    seen.add(id(source))
                    queue.append(source)
        return list(found)

    def follows_only(self, key: str) -> bool:
        """Whether no other decision is behind it."""
        return all(
            source == key if isinstance(source, str) else source.follows_only(key)
            for source in self.sources
        )

    def bare(self) -> Any:
        """The value, with no terms among its items."""
        if isinstance(self.value, list):
            return [item.bare() if isinstance(item, Term) else item for item in self.value]
        return self.value


class Decision(NamedTuple):
    """One that an example has taken, and how else it could go."""

    value: Any
    plain: Any
    vary: Callable[[Random], Any]
    worth: float

    def outcome(self, seed: int) -> Any:
        return self.vary(Random(seed)) if seed else self.plain


class Choices:
    """The decisions behind one example, by key.

    A key is a path such as "$0.shape". A decision takes its value from `pins` if it is there, and
    else from its seed. The seed PLAIN gives the default that the caller passes.
    """

    def __init__(self, random: Random, boldness: float) -> None:
        self.random = random
        self.boldness = boldness  # scales the odds that a new decision is not plain
        self.seeds: dict[str, int] = {}
        self.pins: dict[str, Any] = {}
        self.used: dict[str, float] = {}  # the latest example's keys, with weights for varying them
        self.decisions: dict[str, Decision] = {}  # of the example that is being made

    def copy(self) -> "Choices":
        made = Choices(self.random, self.boldness)
        made.restore(self)
        return made

    def restore(self, other: "Choices") -> None:
        self.seeds, self.pins, self.used = dict(other.seeds), dict(other.pins), dict(other.used)

    def decide(
        self, key: str, plain: T, vary: Callable[[Random], T], odds: float = 0.3, worth: float = 1
    ) -> T:
        """With `odds` of 1, a new decision is never plain."""
        self.used[key] = worth
        if key not in self.pins and key not in self.seeds:
            is_bold = odds >= 1 or self.random.random() < odds * self.boldness
            self.seeds[key] = self._new_seed() if is_bold else PLAIN
        value: T = plain
        if key in self.pins:
            value = self.pins[key]
        elif self.seeds[key]:
            value = vary(Random(self.seeds[key]))
        self.decisions[key] = Decision(value, plain, vary, worth)
        return value

    def pick(self, key: str, options: Sequence[T], odds: float = 0.3, worth: float = 1) -> T:
        """The first option is the plain one."""
        if len(options) == 1 and key not in self.pins:
            return options[0]
        others = options if odds >= 1 else options[1:] or options
        return self.decide(key, options[0], lambda random: random.choice(others), odds, worth)

    def term(self, key: str, value: Any, sources: Iterable[Term | str] = ()) -> Term:
        return Term(value, (key, *sources), lambda wanted: self.pin(key, wanted))

    def pin(self, key: str, value: object) -> None:
        self.pins[key] = value

    def redraw(self, key: str) -> None:
        self.pins.pop(key, None)
        self.seeds[key] = self._new_seed()

    def make_plain(self, key: str) -> None:
        self.pins.pop(key, None)
        self.seeds[key] = PLAIN

    def is_plain(self, key: str) -> bool:
        return key not in self.pins and not self.seeds.get(key)

    def shake(self, keys: list[str]) -> None:
        """Changes one of the decisions, which are listed from the most suspect to the least."""
        bold = [key for key in keys if not self.is_plain(key)]
        if bold and self.random.random() < 0.5:
            key = self._early(bold)
            (self.make_plain if self.random.random() < 0.7 else self.redraw)(key)
        elif keys:
            self.redraw(self._early(keys))

    def _early(self, keys: list[str]) -> str:
        return keys[int(len(keys) * self.random.random() ** 1.5)]

    def _new_seed(self) -> int:
        return self.random.getrandbits(30) + 1


def listed(values: Sequence[Any], whole: Term) -> Term:
    """A list whose items are set by setting `whole`. Several may be set, one after another."""
    wanted = list(values)

    def setter(index: int) -> Setter | None:
        def set_item(item: object) -> None:
            wanted[index] = item
            assert whole.setter is not None
            whole.setter(list(wanted))

        return set_item if whole.setter else None

    items = [Term(value, [whole], setter(index)) for index, value in enumerate(values)]
    return Term(items, [whole], whole.setter)


def constant_term(value: Any, sources: Sequence[Term] = ()) -> Term:
    """One that cannot be set. The items of a list are terms too."""
    if isinstance(value, list):
        value = [constant_term(item, sources) for item in value]
    return Term(value, sources)
