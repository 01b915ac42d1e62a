"""The eager runs that compiled results are held to."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from rewright._error import Error

from .judge import Judge, Key
from .precise import Widening
from .progress import log
from .workload import Outcome, Workload


class Baseline:
    """`precision` is the dtype of the more precise run, or None if there was none to rely on."""

    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self.eager = workload.run(workload.model)
        if all(value is None for value in self.eager.values.values()):
            raise Error("there is nothing to compare: the model returns and writes no tensor")
        widening = Widening(workload.snapshot)
        precise = self._precise_outcome(widening)
        plain = Judge(self.eager, None, widening.coarsest)
        again = self._repeated(plain)
        # The error of each result that another seed changes.
        self.reseeded = self._reseeded(plain)
        self.judge = plain
        self.precision: torch.dtype | None = None
        if precise is not None:
            judge = Judge(self.eager, precise, widening.coarsest)
            if self._computes_the_same(judge):
                self.judge, self.precision = judge, widening.wide
        self.judge.trust(again)  # a kernel may sum in another order each time

    def _precise_outcome(self, widening: Widening) -> Outcome | None:
        try:
            outcome = self._workload.run(self._workload.model, widening.applied())
        except Exception as error:  # most often an op has no kernel for the wide dtype
            log.debug("the model does not run in %s: %s", widening.wide, error)
            return None
        return None if widening.coarsest == widening.wide else outcome

    def _repeated(self, judge: Judge) -> Outcome:
        again = self._workload.run(self._workload.model)
        verdict = judge.verdict(again, lenient=True)
        if not verdict.agrees:
            raise Error(f"the model gives other results when it is called again: {verdict.fault}")
        return again

    def _reseeded(self, judge: Judge) -> dict[Key, float]:
        if not self._workload.is_random:
            return {}
        verdict = judge.verdict(self._workload.run(self._workload.model, self._other_seed()))
        return {key: verdict.errors[key] for key in verdict.differing}

    @contextmanager
    def _other_seed(self) -> Iterator[None]:
        for device in (torch.device("cpu"), *self._workload.snapshot.accelerators):
            torch.rand(1, device=device)
        yield

    def _computes_the_same(self, judge: Judge) -> bool:
        """A run that does not would make any error pass for rounding."""
        # A kernel has assumed its dtype, say.
        if judge.lacks_digits:
            return False
        # Some random ops draw other numbers for another dtype.
        rounding = judge.verdict(self.eager).errors
        return 4 * sum(rounding[key] for key in self.reseeded) <= sum(self.reseeded.values())
