"""Proves or refutes one rule.

Each case of the pattern is a graph whose structure is fixed, and whose sizes, numbers, dtypes and
elements are unknowns. The guards add facts, the replacement is evaluated, and each root is compared
with what replaces it. A case that cannot be proved is turned into a real graph: only PyTorch,
through the engine, refutes a rule.
"""

from collections.abc import Iterator
from typing import Any

import torch

from rewright._check.common.description import Rule, leaves
from rewright._check.findings import Finding

from . import dtypes, memory, terms
from .calls import Raises
from .cases import Bounds, BoundsTooLow, Cases, Impossible, OutOfWork
from .comparison import Comparison
from .declarations import Declarations
from .interpreter import Interpreter
from .patterns import Match
from .primitives import Primitives
from .proof import Proof
from .replay import Replay
from .terms import Unsupported
from .values import UNKNOWN, Open, Rejected, Tensor, Unexplained, read_all
from .witness import Clue, Witness, has_witness, witnesses

_LEAST = Bounds(3, 2)
_USUAL = Bounds(4, 3)
_HIGHEST_RANK = 6  # that is tried for a rule that has not yet had a case
_SORTS_OF_DTYPES = ("is_complex", "is_float", "is_integer", "is_bool")
# In the units of Cases.work, which are each about a millisecond.
_BUDGET = 15_000
# The usual bounds are tried if the least ones took less than this. `exact` is the stronger claim.
_WORTH_WIDENING = {False: 600, True: 1_600}
_AFTER_A_DOUBT = 1_500  # to look for a refutation, once there can be no proof
_AFTER_A_GAP = 100  # the same, where the prover sees no further than examples do
_MOST_REPLAYS = {"difference": 24, "bits": 8, "untyped": 3, "firing": 12}


class _Refuted(Exception):
    def __init__(self, finding: Finding) -> None:
        self.finding = finding


class Prover:
    """After `prove`, `finding` has any difference that PyTorch showed. It may have an excuse."""

    def __init__(
        self, rule: Rule, declarations: Declarations, replay: Replay, has_fired: bool
    ) -> None:
        memory.forget()
        self._rule = rule
        self._declarations = declarations
        self._replay = replay
        self._has_fired = has_fired
        named = [value for value in rule.constants if isinstance(value, torch.dtype)]
        named += [value for value in declarations.constants() if isinstance(value, torch.dtype)]
        extra = [each for each in named if not each.is_complex and each not in dtypes.USUAL]
        self._cases = Cases((*dtypes.USUAL, *dict.fromkeys(extra)))
        self._comparison = Comparison(
            self._cases, self._differs, lambda clue: self._try("bits", clue)
        )
        self._literals = {abs(value) for value in leaves(rule.constants) if type(value) is int}
        self._asks_provable = any(each.name == "provable" for each in rule.expressions)
        self._replays = dict.fromkeys(_MOST_REPLAYS, 0)
        self._done = Bounds(-1, -1)  # within which every case has been followed
        self._doubt = ""  # why there can be no proof
        self._nonempty: set[str] = set()  # ops whose operands are taken to be so
        self._provisos: set[str] = set()
        self._is_rounded = False
        self.finding: Finding | None = None

    def prove(self) -> Proof:
        self._has_fired = self._has_fired or self._replay.fires_in_a_test()
        self._cases.limit = _BUDGET
        try:
            is_covered = self._covers(_LEAST)
            while is_covered and not self._comparison.count and self._done.rank < _HIGHEST_RANK:
                is_covered = self._covers(Bounds(self._done.rank + 1, 0) | _USUAL | self._done)
            is_cheap = is_covered and self._cases.work < _WORTH_WIDENING[self._is_exact()]
            if is_cheap and self._done | _USUAL != self._done:
                self._covers(self._done | _USUAL)  # if that is too much, the bounds stay
        except _Refuted as refuted:
            self.finding = refuted.finding
            return Proof("refuted")
        if why := self._obstacle(is_covered):
            return Proof("unknown", why)
        provisos = sorted(self._provisos)
        if self._nonempty:
            provisos.append(f"nonempty operands of {' and '.join(sorted(self._nonempty))}")
        verdict = "exact" if self._is_exact() else "real"
        return Proof(verdict, "", self._done.rank, self._done.length, provisos)

    def _obstacle(self, is_covered: bool) -> str:
        if self._doubt:
            return (
                "PyTorch shows a difference, which has an excuse" if self.finding else self._doubt
            )
        if not is_covered:
            return "it has too many cases for the prover's budget"
        if not self._comparison.count:
            return "there is no case in which it fires and has a defined result"
        return "" if self._has_fired else "no graph was found on which the engine lets it fire"

    def _is_exact(self) -> bool:
        judge = self._comparison.judge
        if not judge.is_exact or self._is_rounded or self.finding:
            return False
        # With complex infinities, even `x * 1` is not `x`. Such dtypes are not followed, so a rule
        # of arithmetic that says nothing of them gets no more than `real`.
        names_dtypes = any(isinstance(value, torch.dtype) for value in self._rule.constants)
        is_choosy = names_dtypes or not self._rule.attributes.isdisjoint(_SORTS_OF_DTYPES)
        return is_choosy or not judge.has_arithmetic

    # ---- Bounds ----

    def _covers(self, bounds: Bounds) -> bool:
        """Follows every case within the bounds, or higher ones. False if the budget runs out."""
        while True:
            self._cases.bounds = bounds
            try:
                self._cases.each(self._case)
            except BoundsTooLow as low:
                bounds = low.bounds
            except OutOfWork:
                return False
            else:
                self._done = bounds
                return True

    def _notice(self, what: str, constant: int, margin: int) -> None:
        """The rule may change beyond a constant that it compares a rank or a length with."""
        now = self._cases.bounds
        needed = abs(constant) + margin
        # A number near the bounds that is nowhere in the rule has come of the bounds themselves.
        if (
            constant
            and abs(constant) not in self._literals
            and abs(constant) <= max(now.rank, now.length) + 2
        ):
            return
        self._cases.reach(Bounds(needed * (what == "rank"), needed * (what == "length")))

    # ---- One case ----

    def _case(self) -> None:
        cases, stages = self._cases, self._rule.stages or ["pre_grad"]
        has_writer = any(op.needs_wrapper for op in self._rule.ops)
        self._stage = Open(cases, lambda: cases.choose(stages), (), stages[-1 if has_writer else 0])
        primitives = Primitives(cases, self._asks_provable)
        interpreter = Interpreter(primitives, self._declarations, self._stage, self._notice)
        self._match = Match(self._rule, interpreter)
        self._is_built = False
        try:
            self._match.build()
            self._is_built = True
            cases.is_matching = False
            news = [
                read_all(interpreter.evaluate(each, self._match.frame))
                for each in self._rule.replacements
            ]
            if cases.reached | self._done != self._done:
                self._judge(interpreter, news)
        except Raises as error:
            self._unproved(f"the new call of {error} may raise", Clue())
        except Unsupported as error:
            self._unproved(str(error), Clue() if self._is_built else None, _AFTER_A_GAP)
        self._is_rounded |= bool(cases.noted("rounded"))
        self._nonempty.update(cases.noted("nonempty"))
        self._provisos.update(cases.noted("proviso"))

    def _judge(self, interpreter: Interpreter, news: list[Any]) -> None:
        roots, cases, calls = read_all(self._match.roots), self._cases, interpreter.calls
        pairs = list(self._pairs(roots, news if len(news) == len(roots) else news[0]))
        if rejected := [new for _, new in pairs if isinstance(new, Rejected)]:
            self._judge_rejected(max(rejected, key=lambda each: each.is_refused))
            return
        for old, new in pairs:
            self._assume_same_type(old, new)
        if cases.noted("uncovered") and cases.noted("newly uncovered"):
            self._provisos.add("the calls that `means` clauses cover")
            return
        if fault := next((new.fault for _, new in pairs if new.fault), ""):
            raise Raises(fault)
        if why := cases.noted("newly uncovered") or cases.noted("newly unspecified"):
            raise Unsupported(why[0])
        calls.uses.update(tensor for pair in pairs for tensor in pair)
        for tensor in calls.overwritten:
            stored: Tensor | None = tensor
            while stored is not None:
                if calls.uses[stored] > 1:
                    raise Unsupported("it reads a value that it also writes in place")
                stored = stored.base
        if not self._has_fired:
            self._has_fired = any(
                self._replay.fires(each.example) for each in self._witnesses("firing", Clue())
            )
        hypotheses = [
            tensor for proved, tensor in interpreter.builtins.hypotheses if cases.holds(proved)
        ]
        for old, new in pairs:
            self._comparison.compare(old, new, hypotheses)

    def _pairs(self, old: Any, new: Any) -> Iterator[tuple[Tensor, Any]]:
        if new is UNKNOWN:
            raise Impossible
        for each in (old, new):
            if isinstance(each, Unexplained):
                raise Unsupported(f"{each.op.title} has no meaning")
        if old is None:
            return
        if isinstance(new, Rejected):
            yield old, new
        elif isinstance(old, list) and isinstance(new, list):
            if len(old) != len(new):
                if len(new) == 1 or len(old) == 1:
                    raise Unsupported(
                        "a root and its replacement differ in their number of results"
                    )
                raise Impossible
            for pair in zip(old, new, strict=True):
                if (
                    pair[1] is not None
                ):  # the engine takes None only for a result that nothing reads
                    yield from self._pairs(*pair)
        elif isinstance(old, Tensor) and isinstance(new, Tensor):
            yield old, new
        elif isinstance(old, Tensor) and isinstance(new, list) and len(new) == 1:
            yield from self._pairs(old, new[0])
        elif new is None:
            raise Impossible
        else:
            raise Unsupported("its replacement depends on what proofs do not follow")

    def _assume_same_type(self, old: Tensor, new: Tensor) -> None:
        """The engine refuses a replacement of another type, unless the rule allows that."""
        allows = self._rule.allows
        is_shaped = len(old.shape) == len(new.shape) and terms.all_of(
            map(terms.equal, old.shape, new.shape)
        )
        for word, is_same in (("shape", is_shaped), ("dtype", dtypes.same(old.dtype, new.dtype))):
            if word not in allows and "unchecked" not in allows:
                self._cases.assume(is_same)
            elif not self._cases.decide(is_same):
                if word == "shape" or word not in allows:
                    raise Unsupported(f"its replacement may have another {word}")
                self._comparison.judge.is_exact = False

    def _judge_rejected(self, call: Rejected) -> None:
        """The engine refuses a call that `returns` cannot type, unless the host then types it."""
        if call.is_refused:
            return
        if "unchecked" in self._rule.allows:
            raise Raises(call.title)
        self._try("untyped", Clue())

    # ---- Asking PyTorch ----

    def _differs(self, clue: Clue) -> None:
        self._unproved("its sides could not be shown equal, and PyTorch found no difference", clue)

    def _unproved(self, why: str, clue: Clue | None, more_work: int = _AFTER_A_DOUBT) -> None:
        if not self._doubt:
            self._doubt = why
            self._cases.limit = min(self._cases.limit, self._cases.work + more_work)
        if clue is not None:
            self._try("difference", clue)

    def _witnesses(self, purpose: str, clue: Clue) -> Iterator[Witness]:
        if self._replays[purpose] == _MOST_REPLAYS[purpose] or not has_witness(self._cases):
            return
        self._replays[purpose] += 1
        yield from witnesses(self._rule, self._cases, self._match, self._stage.value, clue)

    def _try(self, purpose: str, clue: Clue) -> None:
        for witness in self._witnesses(purpose, clue):
            finding = self._replay.examine(witness)
            if finding and not finding.excuse:
                raise _Refuted(finding)
            self.finding = self.finding or finding
