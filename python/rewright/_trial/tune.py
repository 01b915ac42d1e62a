"""`tune`: options without the rules that make a model slower."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from . import variants
from .gate import Gate
from .passes import checked, rule_names, rule_sets, without
from .progress import log
from .table import table
from .timing import Speedup, race
from .variants import Variant
from .workload import Workload


class Tuned(dict[str, Any]):
    """Options for torch.compile, from `tune`. They print as a table, and can be pickled."""

    __module__ = "rewright"

    _text = ""

    @property
    def disabled(self) -> list[str]:
        """All the rules that are turned off. As `disable`, they give these options again."""
        return sorted({name for rules in rule_sets(self) for name in rules._disabled})

    def __repr__(self) -> str:
        return self._text or super().__repr__()


def tune(
    model: Callable[..., object],
    args: Sequence[object] | torch.Tensor,
    kwargs: Mapping[str, object] | None = None,
    *,
    options: Mapping[str, Any],
) -> Tuned:
    """Times `model(*args, **kwargs)` without each rule that fires, and turns off those that lose.

    A difference within noise changes nothing. Results are not checked: `compare` does that, and
    this takes a step and leaves the state just as it does.
    """
    settings = checked(options)
    workload = Workload(model, args, kwargs)
    with variants.forgotten_afterwards():
        search = _Search(workload, settings)
        search.run()
    tuned = Tuned(without(settings, search.off))
    tuned._text = search.text()
    return tuned


class _Search:
    """A greedy search: each loser is off while the later rules are timed."""

    def __init__(self, workload: Workload, options: dict[str, Any]) -> None:
        self._workload = workload
        self._options = options
        # Patterns of rewright.inductor fire too, but have no `disable`.
        self._known = {name for rules in rule_sets(options) for name in rule_names(rules)}
        self.off: set[str] = set()
        self._rows: dict[str, list[str]] = {}
        log.info("compiling with all the rules")
        self._best = self._compiled(options)

    def run(self) -> None:
        # A rule may fire on what an earlier one made. Taking out that one would hide which loses.
        pending = deque(reversed(self._fired(self._best)))
        undecided: list[str] = []
        while pending:
            rule = pending.popleft()
            if rule not in self._fired(self._best):
                continue
            log.info("compiling without %s; rules left: %d", rule, 1 + len(pending))
            speedup = self._try({rule}, rule)
            if rule in self.off:
                # A large loss may have hidden a smaller one, and other rules may fire now.
                new = [each for each in self._fired(self._best) if each not in self._rows]
                pending += (each for each in dict.fromkeys(undecided + new) if each not in pending)
                undecided = []
            elif speedup and not speedup.is_loss:
                undecided.append(rule)
        # Some may lose only together, or each by too little to tell.
        if len(undecided) > 1:
            log.info("compiling without all that made no clear difference")
            self._try(set(undecided), "those within noise, together")

    def _fired(self, variant: Variant) -> list[str]:
        return [rule for rule in variant.fired() if rule in self._known]

    def _compiled(self, options: dict[str, Any]) -> Variant:
        variant = variants.with_rules(self._workload.model, options, Gate())
        try:
            self._workload.seconds(variant.function)
        finally:
            self._workload.snapshot.restore()
        return variant

    def _try(self, rules: set[str], title: str) -> Speedup | None:
        """Turns the rules off if that is a gain. None if there was nothing to time."""
        options = without(self._options, self.off | rules)
        try:
            variant = self._compiled(options)
        except Exception as error:  # the rule may replace an op that has no kernel here
            self._rows[title] = ["kept", f"it raises {type(error).__name__}"]
            return None
        speedup = None if variant.gate.graphs == self._best.gate.graphs else self._race(variant)
        if speedup and speedup.is_gain:
            self.off |= rules
            self._best = variant
            self._rows[title] = ["off", str(speedup)]
            return speedup
        self._rows[title] = ["kept", str(speedup or "the same code")]
        # Other rules may have taken their place, and lose just as much.
        heirs = set(self._fired(variant)).difference(self._fired(self._best))
        if heirs and not (speedup and speedup.is_loss):
            title = ", ".join(sorted(rules | heirs))
            log.info("compiling without %s", title)
            self._try(rules | heirs, title)
        return speedup

    def _race(self, variant: Variant) -> Speedup:
        """A gain must be seen twice, since many rules are tried."""
        for _ in range(2):
            ours, best = race(self._workload, [variant.function, self._best.function])
            speedup = Speedup.of(ours, over=best)
            if not speedup.is_gain:
                break
        return speedup

    def text(self) -> str:
        if not self._rows:
            return "No rule that can be turned off fired."
        rows = [[title, *cells] for title, cells in self._rows.items()]
        return "\n".join(table([["rule", "is", "speed-up without it"], *rows]))
