"""Which branches of a rule's guards, defs and replacement an example takes.

The engine does not tell, so the expressions are evaluated again here, in its order and with their
ops run. Where only the engine can decide a condition, as by `diagonals`, both ways count as perhaps
taken, and so does all that lies beneath them.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from rewright._check.common.choices import Term
from rewright._check.common.description import Branch, Expression
from rewright._check.common.example import Node

from .draft import Draft, Frame
from .guards import Externs, Guards
from .logic import UNSURE, Truth, is_known


class Trace(Guards):
    """The way of one whole draft through its rule.

    `turns` has each branch that it came to and did not take, with a condition that is false now and
    would lead there. Tracing may add to the draft, which is then of no more use as an example.
    """

    def __init__(self, draft: Draft, externs: Externs) -> None:
        super().__init__(draft, externs, runs_ops=True)
        self.taken: set[Branch] = set()
        self.perhaps_taken: set[Branch] = set()
        self.turns: dict[Branch, list[Truth]] = {}
        self._is_sure = True
        self._is_negated = False
        self.verdict()
        for replacement in draft.rule.replacements:
            self._evaluate(replacement, self._frame)

    @property
    def work(self) -> int:
        """In the units of Search.work."""
        return len(self._scratch.nodes) + len(self.taken) + len(self.turns)

    def may_take(self, branch: Branch) -> bool:
        return branch in self.taken or branch in self.perhaps_taken

    # ---- Forks ----

    def _evaluate(self, expression: Expression, frame: Frame) -> Term:
        if expression.kind == "operator" and expression.name == "not":
            with self._negated(not self._is_negated):
                return super()._evaluate(expression, frame)
        return super()._evaluate(expression, frame)

    def _choose(self, fork: Expression, frame: Frame) -> Term:
        with self._negated(False):
            condition = self.logic.truth(self._evaluate(fork.children[1], frame))
        self._note(Branch(fork, 0), condition)
        self._note(Branch(fork, 2), self.logic.negate(condition))
        if condition.value is UNSURE:
            with self._perhaps():
                self._evaluate(fork.children[0], frame)
                self._evaluate(fork.children[2], frame)
        return self._take(fork, condition, frame)

    def _join(self, fork: Expression, frame: Frame) -> Term:
        """Where a rule fires, either side of an `or` may be the true one, but an `and` has no such
        choice. Beneath a `not` it is the other way round."""
        left = self._evaluate(fork.children[0], frame)
        is_or = fork.name == "or"
        has_choice = is_or != self._is_negated
        first = self._decides(left, is_or)
        if has_choice:
            self._note(Branch(fork, 0), first)
        if first.value is True:
            if has_choice:
                self._note(Branch(fork, 1), self.logic.negate(first))
            return left
        with self._perhaps(first.value is UNSURE):
            right = self._evaluate(fork.children[1], frame)
            if has_choice:
                is_default = is_known(right) and not isinstance(right.value, bool)  # `s or 1.0`
                second = Truth(True, [], None) if is_default else self._decides(right, is_or)
                self._note(Branch(fork, 1), second)
        return self.logic.join(fork.name, left, right)

    def _decides(self, operand: Term, is_or: bool) -> Truth:
        if operand.value is None or isinstance(operand.value, Node):
            truth = self.logic.compare("is_not", operand, Term(None))
        else:
            truth = self.logic.truth(operand)
        return truth if is_or else self.logic.negate(truth)

    def _note(self, branch: Branch, leads_there: Truth) -> None:
        if leads_there.value is True and self._is_sure:
            self.taken.add(branch)
        elif leads_there.value is True or leads_there.value is UNSURE:
            self.perhaps_taken.add(branch)
        elif not _gives_up(branch.fork.children[branch.child]):
            self.turns.setdefault(branch, []).append(leads_there)

    @contextmanager
    def _negated(self, is_negated: bool) -> Iterator[None]:
        outer, self._is_negated = self._is_negated, is_negated
        try:
            yield
        finally:
            self._is_negated = outer

    @contextmanager
    def _perhaps(self, is_unsure: bool = True) -> Iterator[None]:
        outer, self._is_sure = self._is_sure, self._is_sure and not is_unsure
        try:
            yield
        finally:
            self._is_sure = outer


def _gives_up(expression: Expression) -> bool:
    """No rule fires by way of such a branch."""
    return expression.kind == "constant" and (expression.is_unknown or expression.value is False)
