"""Finds choices whose example is a graph that satisfies the guards, by repairing what is wrong."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from random import Random

import torch

from rewright._check.common.choices import Choices
from rewright._check.common.description import Alternative, Branch, Rule
from rewright._check.common.devices import CPU
from rewright._check.common.example import LAYOUTS, Example

from .arguments import Arguments
from .branches import Trace
from .builder import Builder
from .draft import Draft, Misfit
from .guards import Externs, Guards
from .logic import UNSURE, Truth
from .shapes import DISTINCT, tensor_of

SIDE = 3  # of an example whose sizes are all equal
LONG = range(33, 1025)  # sizes that a guard may ask for, and that an example can afford
_PATIENCE = 5  # repairs that gain nothing, before going back to the best choices so far
_REPAIRS = 4
_ELEMENTS_A_NODE = 1000  # that take as long to compute as a small node does to make
_MOST_WASTE = 5_000  # of work on large tensors, in one search that fails
_OF_SIZES = re.compile(r"\.(\w*shape|size)")


@dataclass
class Attempt:
    """What one set of choices gave: the example so far, and what is still wrong with it."""

    choices: Choices
    draft: Draft
    guards: Guards
    misfit: Misfit | None
    has_fired: bool = False

    @property
    def example(self) -> Example:
        return self.draft.example

    @cached_property
    def verdict(self) -> Truth:
        """Most of an attempt's time goes on this, which few searches need after a misfit."""
        return self.guards.verdict()

    @property
    def is_solved(self) -> bool:
        return self.misfit is None and self._guards_hold

    @property
    def _guards_hold(self) -> bool:
        return self.verdict.value is True or self.verdict.value is UNSURE

    @property
    def cost(self) -> float:
        guards = 0 if self._guards_hold else self.verdict.distance
        return guards + (100 * (1 + self.draft.unmade()) if self.misfit else 0)

    def repair(self) -> None:
        """Changes a decision that is to blame. The attempt then no longer matches its choices."""
        random = self.choices.random
        try:
            if self.misfit and self.misfit.pins and random.random() < 0.7:
                self.choices.make_plain(random.choice(self.misfit.pins))
            elif self.misfit and self.misfit.leaders and random.random() < 0.5:
                self.choices.pin(*random.choice(self.misfit.leaders))
            elif not self._guards_hold and (self.misfit is None or random.random() < 0.85):
                self.guards.attributes.steer(self.verdict, True)
            elif self.misfit and not (random.random() < 0.4 and self._follow_guess(self.misfit)):
                is_usual = random.random() < 0.8
                self.choices.shake(self.misfit.suspects() if is_usual else self.misfit.blame.keys())
        except (ArithmeticError, TypeError, ValueError):  # the equation has no solution
            self.choices.shake(list(self.choices.used))

    def _follow_guess(self, misfit: Misfit) -> bool:
        attributes = self.guards.attributes
        for term, want in misfit.guesses:
            tensor = tensor_of(term)
            if tensor is not None and want.dtype not in (None, tensor.dtype):
                attributes.set_dtype(term, want.dtype)
                return True
            if tensor is not None and want.shape is not None and want.shape != list(tensor.shape):
                attributes.set_shape(term, want.shape)
                return True
        return False


class Search:
    """A local search over Choices.

    Each step builds an Attempt. If PyTorch rejects a call or a guard is false, it changes a
    decision that is to blame, and builds again.
    """

    def __init__(
        self,
        rule: Rule,
        externs: Externs,
        random: Random,
        hardware: torch.device = CPU,
        is_careful: bool = False,
    ) -> None:
        self._hardware = hardware
        self._is_careful = is_careful
        self._rule = rule
        self._externs = externs
        self._random = random
        self._arguments = Arguments(rule, "fastmath" in rule.allows)
        self._tried: Counter[str] = Counter()
        self._failures = 0  # of the latest fresh starts, in a row
        self._is_easy = len(rule.patterns) < 60
        self._runs_ops = False
        self.work = 0  # in nodes made, which unlike time is the same in every run
        self.nearest: Attempt | None = None  # of those that are not solved

    def allow_fast_math(self) -> None:
        self._arguments = Arguments(self._rule, is_finite=True)

    def attempt(
        self,
        choices: Choices,
        focus: Alternative | None = None,
        wishes: Mapping[int, bool] | None = None,
    ) -> Attempt:
        builder = Builder(self._rule, self._arguments, choices, focus, self._hardware, wishes or {})
        builder.example.is_careful = self._is_careful
        misfit = None
        try:
            builder.build()
        except Misfit as found:
            misfit = found
        guards = Guards(builder, self._externs)
        self.work += len(builder.example.nodes) + len(builder.obligations) + 2
        attempt = Attempt(choices, builder, guards, misfit)
        is_open = self._runs_ops and attempt.is_solved and attempt.verdict.value is UNSURE
        return self._with_ops(attempt) if is_open else attempt

    def _with_ops(self, attempt: Attempt) -> Attempt:
        self.work += len(attempt.draft.obligations)
        return replace(attempt, guards=Guards(attempt.draft, self._externs, runs_ops=True))

    def learn_from_refusal(self, attempt: Attempt) -> None:
        """The engine found a guard false. If running the guards' ops would have told so, they are
        run from now on."""
        self._runs_ops = self._runs_ops or not self._with_ops(attempt).is_solved

    def afresh(self, steps: int, focus: Alternative | None = None) -> Attempt | None:
        boldness = self._random.choice((0, 0.1, 0.4, 1, 1.5) if self._is_easy else (0, 0.1, 0.2))
        choices = Choices(self._random, boldness)
        if self.nearest and self._random.random() < 0.3:
            choices.pins = {
                k: v for k, v in self.nearest.choices.pins.items() if k.startswith("theme")
            }
        # Only under autocast can some guards hold, and none of them points there.
        if self._failures > _PATIENCE and self._random.random() < 0.25:
            choices.redraw("autocast")
        found = self._solve(choices, steps, focus)
        self._failures = 0 if found else self._failures + 1
        return found

    def near(self, start: Attempt, steps: int, focus: Alternative | None = None) -> Attempt | None:
        """An example that differs from one that fired, in what has been varied least."""
        choices = start.choices.copy()
        held = []
        if focus is None and self._random.random() < 0.15:
            self._turn(choices)
        elif focus is None:
            keys = list(choices.used)
            weights = [
                choices.used[key] ** 2 / (choices.used[key] + self._tried[key]) for key in keys
            ]
            held = self._random.choices(keys, weights, k=self._random.choice((1, 1, 2, 3)))
            self._tried.update(held)
            for key in held:
                choices.redraw(key)
        return self._solve(choices, steps, focus, held[:1])

    def _turn(self, choices: Choices) -> None:
        trace = self.trace(choices)
        turns = [turn for each in trace.turns.values() for turn in each]
        if points := turns + trace.logic.turning_points:
            _make_true(trace, self._random.choice(points))

    def trace(self, choices: Choices) -> Trace:
        """Of choices that are a solution. To steer its conditions changes them."""
        trace = Trace(self.attempt(choices).draft, self._externs)
        self.work += trace.work
        return trace

    def toward(self, start: Attempt, branch: Branch, turns: int) -> Attempt | None:
        """An example that takes the branch, from one that came to its fork."""
        choices = start.choices.copy()
        choices.boldness = 0
        trace = self.trace(choices)
        for _ in range(turns):
            if branch not in trace.turns:
                break
            before = dict(choices.pins)
            _make_true(trace, self._random.choice(trace.turns[branch]))
            # The easiest repair would be to undo the turn.
            pins = {k: v for k, v in choices.pins.items() if k not in before or before[k] != v}
            for key in choices.used:
                # Guards on elements give no hint, and the turn may need others.
                if key.endswith(".elements") and self._random.random() < 0.5:
                    choices.redraw(key)
            found = self._solve(choices, 3 * _REPAIRS, None, pins=pins)
            if found is None:
                break
            choices = choices.copy()
            trace = self.trace(choices)
            if trace.may_take(branch):
                return found
        return None

    def exposed(self, start: Attempt, steps: int, focus: Alternative) -> Attempt | None:
        """An example near `start` that the engine is likely to refuse: its caller sees the roots'
        own storage and strides, and its inputs have some layout in common. A kernel may have chosen
        another for its result."""
        choices = start.choices.copy()
        choices.redraw(self._random.choice(list(choices.used)))
        choices.pin("exit", None)
        choices.pin("queries first", self._random.random() < 0.5)
        layout = self._random.choice((*LAYOUTS, *["contiguous"] * 3))
        for key in start.draft.inputs:
            choices.pin(f"{key}.layout", layout)
        return self._solve(choices, steps, focus)

    def _solve(
        self,
        choices: Choices,
        steps: int,
        focus: Alternative | None,
        held: Sequence[str] = (),
        pins: Mapping[str, object] | None = None,
    ) -> Attempt | None:
        """For the first half of the steps, no repair changes what is `held`, or the `pins`."""
        seeds = {key: choices.seeds[key] for key in held}
        best, lowest, idle = choices.copy(), float("inf"), 0
        waste = 0
        for step in range(steps):
            attempt = self.attempt(choices, focus)
            if attempt.is_solved:
                return attempt
            surcharge = _surcharge(attempt.example)
            self.work, waste = self.work + surcharge, waste + surcharge
            if waste > _MOST_WASTE:
                break
            if self.nearest is None or attempt.cost <= self.nearest.cost:
                self.nearest = attempt
            idle += 1
            if attempt.cost <= lowest:
                best, lowest, idle = choices.copy(), attempt.cost, 0
            if idle > _PATIENCE:
                choices.restore(best)
                idle = 0
                continue
            if step >= steps // 2:
                attempt.repair()
            else:
                _repair_around(attempt, pins or {}, seeds)
        return None

    def resized(self, start: Attempt, side: int, kept: float) -> Attempt | None:
        """The example with `side` as every default size. A share `kept` of other shapes stay."""
        return self._solve(self._with_side(start, side, kept), 6, None)

    def enlarged(self, start: Attempt) -> Iterator[Attempt | None]:
        """Each size in turn is the least of the rule's constants that is long, and the others are
        small. A guard may ask for that, and no repair lengthens all operands at once."""
        least = min((c for c in self._rule.constants if type(c) is int and c in LONG), default=0)
        if not least:
            return
        distinct = self.attempt(self._with_side(start, DISTINCT, kept=0))
        small = dict.fromkeys(distinct.draft.sizes(), 2) | dict.fromkeys(distinct.draft.widths(), 8)
        for size in small if distinct.misfit is None else ():
            yield self.substituted(distinct, small | {size: least})

    def _with_side(self, start: Attempt, side: int, kept: float) -> Choices:
        choices = start.choices.copy()
        choices.pin("theme.side", side)
        for key in start.choices.used:
            if key.startswith("theme.size") or key.endswith(".tiny"):
                choices.redraw(key)
            elif key.endswith(".shape") and self._random.random() >= kept:
                choices.make_plain(key)
        return choices

    def pinned(
        self,
        start: Attempt,
        pins: Mapping[str, object],
        plain: Sequence[str] = (),
        steps: int = _REPAIRS,
    ) -> Attempt | None:
        """The example with these decisions, and with others repaired to suit them."""
        choices = start.choices.copy()
        choices.boldness = 0
        for key in plain:
            choices.make_plain(key)
        for _ in range(steps):
            choices.pins |= pins
            attempt = self.attempt(choices)
            if attempt.is_solved:
                return attempt
            attempt.repair()
        return None

    def redrawn(self, start: Attempt, key: str, seed: int, steps: int) -> Attempt | None:
        """The example with this seed for `key`, and with other decisions repaired to suit it."""
        choices = start.choices.copy()
        choices.boldness = 0
        choices.pins.pop(key, None)
        choices.seeds[key] = seed
        for _ in range(steps):
            attempt = self.attempt(choices)
            if attempt.is_solved:
                return attempt
            _repair_around(attempt, {}, {key: seed})
        return None

    def rebound(self, start: Attempt, slot: int, steps: int) -> Attempt | None:
        """The example with this slot bound if it was not, and the other way round."""
        frame = start.draft.frame
        others = {each: each in frame for each in self._rule.optional_slots if each != slot}
        wishes = {slot: slot not in frame, **others}
        choices = start.choices.copy()
        choices.boldness = 0
        for _ in range(steps):
            attempt = self.attempt(choices, wishes=wishes)
            if attempt.is_solved:
                return attempt
            attempt.repair()
        return None

    def parted(self, start: Attempt) -> Attempt | None:
        """The example with an input of its own, of the same type, for each use of one."""
        choices = start.choices.copy()
        choices.boldness = 0
        for key, twin in start.draft.twins.items():
            choices.make_plain(f"{key}.twin")
            choices.pin(f"{key}.shape", list(twin.value.shape))
            choices.pin(f"{key}.dtype", twin.value.dtype)
        attempt = self.attempt(choices)
        return attempt if attempt.is_solved else None

    def pushed(self, start: Attempt, key: str, value: object) -> Attempt | None:
        """The example with this value, or with the one to which its guards then move it."""
        choices = start.choices.copy()
        choices.pin(key, value)
        return self.pinned(replace(start, choices=choices), {"device": start.example.device})

    def squared(self, start: Attempt) -> Attempt | None:
        """The example with all sizes equal, so that no shape betrays a wrong axis."""
        return self.substituted(start, dict.fromkeys(start.draft.sizes(), SIDE))

    def substituted(self, start: Attempt, sizes: Mapping[int, int]) -> Attempt | None:
        """The example with other sizes. Those that were equal stay so, as guards often need."""

        def replaced(value: object) -> object:
            if isinstance(value, list):
                return [*map(replaced, value)]
            return sizes.get(value, value) if type(value) is int else value

        arguments = start.draft.arguments
        shapes = {key: replaced(shape) for key, shape in start.draft.shapes().items()}

        def with_arguments(keys: Iterable[str]) -> Attempt | None:
            choices = start.choices.copy()
            for key in keys:
                choices.pin(key, replaced(arguments[key].value))
            return self.pinned(replace(start, choices=choices), shapes)

        of_sizes = [key for key in arguments if key in start.choices.pins or _OF_SIZES.search(key)]
        # A variable's key does not tell that it is a size, as `n` is in `rms_norm(x, [n])`.
        return with_arguments(of_sizes) or with_arguments(arguments)

    def changed(
        self,
        start: Attempt,
        key: str,
        value: object,
        pins: Mapping[str, object] | None = None,
        plain: Sequence[str] = (),
    ) -> Attempt | None:
        """The example with another value for `key`, if that is a solution. Nothing is repaired."""
        choices = start.choices.copy()
        choices.boldness = 0
        for other in plain:
            choices.make_plain(other)
        choices.pins |= {**(pins or {}), key: value}
        attempt = self.attempt(choices)
        return attempt if attempt.is_solved else None

    def without(self, start: Attempt, key: str) -> Attempt | None:
        """The example with one decision fewer, if that is still a solution."""
        if start.choices.is_plain(key):
            return None
        choices = start.choices.copy()
        choices.boldness = 0
        choices.make_plain(key)
        attempt = self.attempt(choices)
        return attempt if attempt.is_solved else None


def _repair_around(attempt: Attempt, pins: Mapping[str, object], seeds: Mapping[str, int]) -> None:
    """Keeps these decisions. A repair that only undid one of them is tried anew."""
    choices = attempt.choices
    before = (dict(choices.pins), dict(choices.seeds))
    for _ in range(_REPAIRS):
        attempt.repair()
        choices.pins |= pins
        for key, seed in seeds.items():
            choices.pins.pop(key, None)
            choices.seeds[key] = seed
        if (choices.pins, choices.seeds) != before:
            return


def _make_true(trace: Trace, condition: Truth) -> None:
    with suppress(ArithmeticError, TypeError, ValueError):  # the equation has no solution
        trace.attributes.steer(condition, True)


def _surcharge(example: Example) -> int:
    """The work that its size adds."""
    return max(example.wasted, example.size()) // _ELEMENTS_A_NODE
