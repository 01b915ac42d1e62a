"""Tests one example on several distributions of inputs, and describes any difference."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .common.description import Rule
from .common.devices import fault_of
from .common.example import Example, converted
from .compare.comparison import HEADLINES, Comparison, Difference, Inconclusive, NeedsGpu
from .compare.engine import Engine, Rewritten
from .compare.listing import listing
from .compare.values import HIDDEN_ROWS, PAST_FLOAT32, InputValues, hide_a_row
from .verdict import Verdict

_NARROW = (torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32)
_ONLY_COMPLEX = "this happens with complex numbers, which `not x.dtype.is_complex` keeps out"
_ONLY_HUGE = "this happens with doubles that a cast to float32 cannot hold"
# The kinds of difference that get only a note, with what follows their detail.
_NOTED = {
    "foreseen": "only a GPU can show it",
    "no gradient": "an optimizer then skips it, and DistributedDataParallel waits for it",
}


class Finding(NamedTuple):
    case: Rewritten
    difference: Difference
    excuse: str  # why it may not be the rule's fault, or ""

    @property
    def is_fast_math(self) -> bool:
        return self.difference.kind in ("special", "sign")

    @property
    def is_note(self) -> bool:
        """Few programs have a complex infinity or a double past 1e38, or tell no gradient from one
        of zeros. A fault that is foreseen has not been shown."""
        return self.excuse in (_ONLY_COMPLEX, _ONLY_HUGE) or self.difference.kind in _NOTED

    @property
    def gravity(self) -> tuple[bool, ...]:
        is_sign = self.difference.kind == "sign"
        return not self.excuse, not self.is_note, not self.is_fast_math, not is_sign

    @property
    def message(self) -> str:
        case, difference, excuse = self
        headline = HEADLINES[difference.kind]
        if difference.kind == "gradient":
            headline = f"changes the gradient of {case.before.inputs[difference.position].name}"
        if difference.kind == "write":
            headline = f"overwrites {case.before.inputs[difference.position].name}"
        message = f"{headline}: {difference.detail}"
        if case.example.autocast:
            message += ", under autocast"
        if excuse:
            message += f"; {excuse}"
        elif self.is_fast_math:
            message += "; if that is intended, write `allow fastmath`"
        elif difference.kind == "raises" and difference.weights:
            message += "; if it needs none, write `for inference`"
        return message

    def verdict(self, examples: int, imports: Sequence[str]) -> Verdict:
        program = listing(self.case, self.difference, imports)
        return Verdict("doubtful" if self.excuse else "failed", examples, self.message, program)


class Examiner:
    """Rewrites one example, and compares its two sides on inputs from each distribution."""

    def __init__(self, rule: Rule, engine: Engine, values: InputValues) -> None:
        self._rule = rule
        self._engine = engine
        self._values = values
        self.allows = rule.allows

    def examine(self, example: Example, distributions: Sequence[str]) -> Finding | None:
        """The gravest finding. Raises NotFired or Inconclusive."""
        return self.compare(self._engine.apply(example), distributions)

    def compare(
        self, case: Rewritten, distributions: Sequence[str], with_extremes: bool = True
    ) -> Finding | None:
        comparison = Comparison(case, self.allows, self._values)
        distributions = [*distributions, *(comparison.extremes() if with_extremes else ())]
        failures: list[Inconclusive] = []
        findings = []
        for distribution in distributions:
            inputs = self._inputs(case, comparison, distribution)
            try:
                difference = comparison.check(inputs, distribution)
            except NeedsGpu:
                raise
            except Inconclusive as failure:
                failures.append(failure)
                continue
            if difference:
                excuse = self._excuse(comparison, case, difference, distribution)
                findings.append(Finding(case, difference, excuse))
                if all(findings[-1].gravity) or difference.kind == "raises":
                    break
        if len(failures) == len(distributions):
            raise failures[0]
        return max(findings, key=lambda finding: finding.gravity, default=None)

    def _inputs(self, case: Rewritten, comparison: Comparison, distribution: str) -> list[Tensor]:
        if distribution not in HIDDEN_ROWS:
            return self._values.fill(case.inputs, distribution, comparison.constants)
        inputs = self._values.fill(case.inputs, "positive", ())
        hide_a_row(inputs[case.inputs.index(case.example.biases()[0])], distribution)
        return inputs

    def _excuse(
        self, comparison: Comparison, case: Rewritten, found: Difference, distribution: str
    ) -> str:
        if found.kind in _NOTED:
            return _NOTED[found.kind]
        if distribution == PAST_FLOAT32:
            return _ONLY_HUGE
        if comparison.is_complex and found.kind in ("special", "sign"):
            return _ONLY_COMPLEX
        if case.example.answers:
            names = " and ".join(case.example.answers)
            return f"the extern {names} may rule this out: supply it with --import"
        if found.kind == "old range":
            return "the new result is the more accurate one"
        if fault_of(case.before.device):  # nothing more can run
            return ""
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
