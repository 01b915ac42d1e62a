"""`compare`: a model with the rules, without them and not compiled, and the rewrite to blame."""

import math
import textwrap
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, get_args

import torch

from . import variants
from .baseline import Baseline
from .bisect import Prefix, bisect
from .gate import Gate
from .judge import Verdict
from .passes import checked
from .progress import log
from .table import table
from .timing import Recompiles, Speedup, race, typical
from .variants import Variant
from .workload import Kind, Outcome, Workload


class Comparison:
    """What `compare` found. It prints as a table, and is true if the results agree."""

    __module__ = "rewright"

    _agrees: bool
    _speedup: float
    _culprit: str | None
    _text: str

    @property
    def agrees(self) -> bool:
        """Whether the results with the rules are eager's, but for rounding."""
        return self._agrees

    @property
    def speedup(self) -> float:
        """Stock torch.compile's time over that with the rules. NaN if either could not be timed."""
        return self._speedup

    @property
    def culprit(self) -> str | None:
        """The name of the rule that makes the results differ, if one does."""
        return self._culprit

    def __bool__(self) -> bool:
        return self._agrees

    def __repr__(self) -> str:
        return self._text


def compare(
    model: Callable[..., object],
    args: Sequence[object] | torch.Tensor,
    kwargs: Mapping[str, object] | None = None,
    *,
    options: Mapping[str, Any],
) -> Comparison:
    """Runs `model(*args, **kwargs)` compiled with the rules, compiled without them, and eagerly.

    Outputs, gradients and all that the call writes are compared. If they differ by more than
    rounding, the rewrites are bisected. The present grad mode and autocast apply. The model, the
    arguments and the random state are left as they were.

    Progress goes to the logger `rewright.progress`.
    """
    settings = checked(options)
    log.info("running the model eagerly")
    trial = _Trial(Workload(model, args, kwargs), settings)
    with variants.forgotten_afterwards():
        return trial.comparison()


@dataclass
class _Side:
    """A variant that has been run. One that raised has no outcome."""

    variant: Variant
    outcome: Outcome | None
    verdict: Verdict


class _Trial:
    """One call of `compare`. It gathers the paragraphs of the text as it goes."""

    def __init__(self, workload: Workload, options: dict[str, Any]) -> None:
        self._workload = workload
        self._options = options | {"fallback_random": True} if workload.is_random else options
        self._baseline = Baseline(workload)
        self._judge = self._baseline.judge
        self._findings: list[str] = []

    def comparison(self) -> Comparison:
        log.info("compiling with the rules")
        ours = self._with_rules(Gate())
        stock = self._stock(ours)
        verdicts = self._verdicts(stock, ours)
        result = Comparison()
        result._agrees = ours.verdict.agrees
        result._culprit = None
        if not stock.verdict.agrees:
            result._agrees = self._agrees_despite(stock, ours)
        if not ours.verdict.agrees:
            self._say("With the rules, the results differ:", ours.verdict.fault)
            result._culprit = self._blame(ours) if stock.outcome else None
        if result._agrees:
            self._findings.insert(0, "With the rules, the results agree.")
        self._say(_fired(ours))
        seconds, result._speedup = self._time(stock, ours)
        rows = table(_rows(verdicts, seconds, self._baseline.precision))
        result._text = "\n".join([*rows, "", *self._findings, *self._notes(result)])
        return result

    def _say(self, heading: str, *details: str) -> None:
        self._findings += [heading, *(textwrap.indent(each, "  ") for each in details if each)]

    def _run(self, variant: Variant) -> _Side:
        try:
            return _Side(variant, self._workload.run(variant.function), Verdict())
        except Exception as error:
            return _Side(variant, None, Verdict.raised(error))

    def _with_rules(self, gate: Gate) -> _Side:
        return self._run(variants.with_rules(self._workload.model, self._options, gate))

    def _stock(self, ours: _Side) -> _Side:
        # If no rule fired, it is the same program.
        if ours.outcome and not ours.variant.gate.rewrites:
            return _Side(ours.variant, ours.outcome, Verdict())
        log.info("compiling without the rules")
        return self._run(variants.stock(self._workload.model, self._options))

    def _judged(self, side: _Side, *, lenient: bool = False) -> Verdict:
        if side.outcome:
            side.verdict = self._judge.verdict(side.outcome, lenient=lenient)
        return side.verdict

    def _verdicts(self, stock: _Side, ours: _Side) -> dict[str, Verdict]:
        if stock.outcome:
            self._judge.ignore_state_unlike(stock.outcome)
            if self._judged(stock, lenient=True).agrees:
                self._judge.trust(stock.outcome)
        eager = self._judge.verdict(self._baseline.eager)
        return {"eager": eager, "stock": stock.verdict, "rules": self._judged(ours)}

    def _agrees_despite(self, stock: _Side, ours: _Side) -> bool:
        """Stock torch.compile differs from eager. The rules are then held to stock's results."""
        only_draws = self._may_be_other_draws(stock.verdict)
        heading = "Stock torch.compile, without the rules, differs from eager:"
        if only_draws:
            heading = "Stock torch.compile seems to draw other random numbers than eager:"
        self._say(heading, stock.verdict.fault)
        if ours.verdict.agrees or not stock.outcome:
            return ours.verdict.agrees
        self._judge = self._judge.around(stock.outcome)
        if not self._judged(ours).agrees:
            return False
        self._say("The rules give stock's results, and are not to blame.")
        return only_draws

    def _may_be_other_draws(self, verdict: Verdict) -> bool:
        """Whether it differs only where another seed does, and by about as much."""
        reseeded = self._baseline.reseeded
        if verdict.has_raised or not verdict.differing <= reseeded.keys():
            return False
        return sum(verdict.errors[key] for key in verdict.differing) <= 4 * sum(reseeded.values())

    def _prefix(self, limit: int) -> Prefix:
        side = self._with_rules(Gate(limit=limit))
        return Prefix(side.variant.gate.rewrites, self._judged(side))

    def _blame(self, ours: _Side) -> str | None:
        made = ours.variant.gate.rewrites
        rewrites = bisect(Prefix(made, ours.verdict), self._prefix)
        if not rewrites:
            self._say("That is so before any rewrite is made.")
            return None
        culprit = rewrites[-1]
        within = f" in the module {culprit.module}" if culprit.module else ""
        self._say(
            f"The culprit is the rule {culprit.rule}, in rewrite {len(rewrites)} of {len(made)}:",
            f"{culprit.stage}, at {culprit.op}{within}",
            culprit.line(),
        )
        log.info("compiling without %s", culprit.rule)
        if self._judged(self._with_rules(Gate(barred={culprit.rule}))).agrees:
            self._say("Without that rule the difference is gone.")
        else:
            self._say("Without that rule they still differ: disable it, and compare again.")
        return culprit.rule

    def _time(self, stock: _Side, ours: _Side) -> tuple[dict[str, float], float]:
        """The seconds of a step for each side that runs, and the speed-up."""
        log.info("timing")
        is_same = stock.variant is ours.variant
        functions = {"eager": self._workload.model}
        if stock.outcome:
            functions["stock"] = stock.variant.function
        if ours.outcome and not is_same:
            functions["rules"] = ours.variant.function
        try:
            times = dict(zip(functions, race(self._workload, [*functions.values()]), strict=True))
        except Recompiles as reason:
            self._say(f"There is no speed-up to give: {reason}.")
            return {}, math.nan
        seconds = {name: typical(each) for name, each in times.items()}
        if is_same:
            return seconds | {"rules": seconds["stock"]}, 1.0
        if not stock.outcome or not ours.outcome:
            return seconds, math.nan
        speedup = Speedup.of(times["rules"], over=times["stock"])
        self._say(f"Speed-up over stock: {speedup}.")
        return seconds, speedup.ratio

    def _notes(self, result: Comparison) -> Iterator[str]:
        workload = self._workload
        if self._baseline.precision is None:
            yield "No more precise run was possible, so the tolerances are fixed ones."
        if workload.is_random:
            yield "Random ops were compiled with fallback_random, to draw as eager does."
        if workload.is_random and result.culprit:
            yield "A rule that draws other numbers differs even if it is right: try eval() too."
        if workload.backward_error:
            reason = str(workload.backward_error).partition("\n")[0]
            yield f"No gradients were taken, since that fails in eager mode: {reason}"
        if workload.trains and not getattr(workload.model, "training", True):
            yield "Gradients were on. For inference, call compare under torch.no_grad()."


def _fired(ours: _Side) -> str:
    gate = ours.variant.gate
    if ours.outcome and not gate.graphs:
        return "Nothing was compiled."
    if not gate.rewrites:
        return "No rule fired."
    counts = Counter(rewrite.rule for rewrite in gate.rewrites)
    listing = ", ".join(f"{rule} {count}" for rule, count in counts.most_common())
    return textwrap.fill(f"Fired: {listing}.", 100, subsequent_indent="  ")


def _rows(
    verdicts: dict[str, Verdict], seconds: dict[str, float], precision: torch.dtype | None
) -> list[list[str]]:
    """Each side has the greatest error of each kind of result."""
    present = {kind for verdict in verdicts.values() for kind, _ in verdict.errors}
    kinds = [kind for kind in get_args(Kind) if kind in present]
    reference = str(precision or "eager").removeprefix("torch.")
    rows = [[f"error against {reference}", *kinds, "ms a step"]]
    for side, verdict in verdicts.items():
        errors = [[e for key, e in verdict.errors.items() if key[0] == kind] for kind in kinds]
        cells = [f"{max(each):.1e}" if each else "-" for each in errors]
        rows.append([side, *cells, f"{1000 * seconds[side]:.3f}" if side in seconds else "-"])
    return rows
