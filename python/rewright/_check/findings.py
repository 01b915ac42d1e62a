"""Tests one example on several distributions of inputs, and describes any difference."""

from collections.abc import Sequence
from typing import NamedTuple

import torch

from .common.description import Rule
from .common.example import Example, converted
from .compare.comparison import Comparison, Difference, Inconclusive
from .compare.engine import Engine, Rewritten
from .compare.listing import listing
from .compare.values import InputValues
from .verdict import Verdict

_NARROW = (torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32)
_HEADLINES = {
    "value": "changes the result",
    "special": "changes the result where NaN or infinity is involved",
    "sign": "changes the sign of a zero",
    "gradient": "changes a gradient",
    "type": "changes the type of the result",
    "raises": "breaks a program that works",
}


class Finding(NamedTuple):
    case: Rewritten
    difference: Difference
    excuse: str  # why it may not be the rule's fault, or ""

    @property
    def gravity(self) -> tuple[bool, bool]:
        return not self.excuse, self.difference.kind != "sign"

    def verdict(self, examples: int, imports: Sequence[str]) -> Verdict:
        case, difference, excuse = self
        headline = _HEADLINES[difference.kind]
        if difference.kind == "gradient":
            headline = f"changes the gradient of {case.before.inputs[difference.position].name}"
        message = f"{headline}: {difference.detail}"
        if excuse:
            message += f"; {excuse}"
        elif difference.kind in ("special", "sign"):
            message += "; if that is intended, write `allow fastmath`"
        program = listing(case, difference, imports)
        return Verdict("doubtful" if excuse else "failed", examples, message, program)


class Examiner:
    """Rewrites one example, and compares its two sides on inputs from each distribution."""

    def __init__(self, rule: Rule, engine: Engine, values: InputValues) -> None:
        self._rule = rule
        self._engine = engine
        self._values = values

    def examine(self, example: Example, distributions: Sequence[str]) -> Finding | None:
        """Raises NotFired or Inconclusive."""
        case = self._engine.apply(example)
        comparison = Comparison(case, self._rule.allows, self._values)
        failures: list[Inconclusive] = []
        found = None
        for distribution in distributions:
            inputs = self._values.fill(case.inputs, distribution, comparison.constants)
            try:
                if difference := comparison.check(inputs, distribution):
                    found = Finding(
                        case, difference, self._excuse(comparison, case, difference, distribution)
                    )
                    if difference.kind != "sign":  # other values may show something graver
                        break
            except Inconclusive as failure:
                failures.append(failure)
        if len(failures) == len(distributions):
            raise failures[0]
        return found

    def _excuse(
        self, comparison: Comparison, case: Rewritten, found: Difference, distribution: str
    ) -> str:
        if case.example.answers:
            names = " and ".join(case.example.answers)
            return f"the extern {names} may rule this out: supply it with --import"
        narrow = {t.dtype for t in found.inputs if t.dtype in _NARROW} - set(
            filter(lambda value: isinstance(value, torch.dtype), self._rule.constants)
        )
        if not narrow:
            return ""
        wider = [converted(t, torch.int64) if t.dtype in narrow else t for t in found.inputs]
        try:
            if comparison.check(wider, distribution) is not None:
                return ""
        except Inconclusive:
            return ""
        names = " and ".join(sorted(map(str, narrow)))
        return f"this happens with {names}, but not with torch.int64"
