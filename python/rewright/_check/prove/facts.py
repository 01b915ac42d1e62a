"""What one case of a proof knows of sizes and numbers."""

from collections.abc import Mapping

from . import terms
from .memory import remembered
from .solver import Solver
from .terms import Atom, Condition, Poly, Rewriter, Substitution, Term, Truth

_LONG_PRODUCT = 4  # factors


class Facts:
    """A set of conditions that may hold together.

    It never changes, and remembers each answer and each extension. So a case that is replayed from
    its start asks the solver nothing twice. An equation that can be solved for a variable becomes
    part of `solved`, which puts terms in the variables that remain.
    """

    def __init__(
        self,
        solver: Solver,
        conditions: tuple[Condition, ...] = (),
        solved: Substitution | None = None,
    ) -> None:
        self.solver = solver
        self.conditions = conditions
        self.solved = solved or Substitution({})
        self._answers: dict[tuple[Condition, bool], bool] = {}
        self._extensions: dict[Condition, Facts | None] = {}
        self._simplest: _Simplifier | None = None

    def allow(self, truth: Truth, is_full: bool = False) -> bool:
        """False only if it cannot hold. A full answer takes longer, and knows about products."""
        truth = self.solved(truth)
        if not isinstance(truth, Condition):
            return bool(truth)
        answer = self._answers.get((truth, is_full))
        if answer is None:
            answer = self._answers[truth, is_full] = self._ask(truth, is_full)
        return answer

    def imply(self, truth: Truth, is_full: bool = False) -> bool:
        return not self.allow(terms.negation(truth), is_full)

    def _ask(self, condition: Condition, is_full: bool) -> bool:
        if is_full and not self.allow(condition):
            return False
        if condition in self.conditions:
            return True
        if terms.negation(condition) in self.conditions:
            return False
        return self.solver.may_hold([*self._bearing_on(condition, is_full), condition], is_full)

    def _bearing_on(self, condition: Condition, is_full: bool) -> list[Condition]:
        reached, found, others = set(condition.free), [], self.conditions
        if not is_full and _degree(condition) < 2:  # long products would slow every question
            others = tuple(other for other in others if _degree(other) < _LONG_PRODUCT)
        while near := [other for other in others if not other.free.isdisjoint(reached)]:
            others = tuple(other for other in others if other.free.isdisjoint(reached))
            reached.update(*(other.free for other in near))
            found += near
        return found

    def adding(self, truth: Truth) -> "Facts | None":
        """None if it cannot hold."""
        if not isinstance(truth, Condition):
            return self if truth else None
        if truth not in self._extensions:
            self._extensions[truth] = self._with([truth]) if self.allow(truth) else None
        return self._extensions[truth]

    def _with(self, waiting: list[Truth]) -> "Facts | None":
        conditions, solved = dict.fromkeys(self.conditions), self.solved
        while waiting:
            truth = solved(waiting.pop())
            if not isinstance(truth, Condition):
                if not truth:
                    return None
            elif truth.kind == "and":
                waiting += truth.args
            elif solution := _solution(truth):
                unknown, value = solution
                step = Substitution({unknown: value})
                values: Mapping[Atom, Term] = {old: step(new) for old, new in solved.values.items()}
                solved = Substitution({**values, unknown: value})
                changed = [old for old in conditions if unknown in old.free]
                conditions = {old: None for old in conditions if unknown not in old.free}
                waiting += changed
                if unknown.is_nonnegative:
                    waiting.append(terms.at_most(0, value))
            else:
                conditions[truth] = None
        if solved is self.solved and len(conditions) == len(self.conditions):
            return self
        return Facts(self.solver, tuple(conditions), solved)

    def settled(self) -> "Facts":
        """With the equations that follow from its alternatives, as `b == c` from `a*b == a*c`."""
        facts = self
        for condition in self.conditions:
            if condition.kind == "not" and condition.args[0].kind == "and":
                for option in map(terms.negation, condition.args[0].args):
                    if (
                        isinstance(option, Condition)
                        and option.kind == "eq"
                        and facts.imply(option)
                    ):
                        facts = facts.adding(option) or facts
        return facts

    def simplest(self, term: Term) -> Term:
        """An equal term, without the choices and quotients that these facts decide."""
        self._simplest = self._simplest or _Simplifier(self)
        return self._simplest(self.solved(term))  # type: ignore[no-any-return]


@remembered
def _degree(value: Condition | Poly) -> int:
    if isinstance(value, Condition):
        return max(map(_degree, value.args))
    return max(len(monomial) for monomial, _ in value.items)


def _solution(condition: Condition) -> tuple[Atom, Term] | None:
    """The newest variable that an equation determines, and its value."""
    if condition.kind != "eq" or terms.has_sort(condition, "bound"):
        return None
    (poly,) = condition.args
    if any(each.kind == "element" for each in poly.free):
        return None
    for monomial, coefficient in reversed(poly.items):
        unknown = terms.atom_of(terms.from_items([(monomial, 1)]))
        if unknown is None or unknown.kind != "variable":
            continue
        value = unknown.term - poly * terms.MAKERS["reciprocal"](coefficient)
        if unknown not in terms.free_in(value) and (terms.is_integer(value) or not unknown.is_int):
            return unknown, value
    return None


def _factors(term: Term) -> list[Term]:
    """Of a product."""
    if len(terms.items_of(term)) != 1:
        return []
    ((monomial, coefficient),) = terms.items_of(term)
    return [
        each
        for each in (coefficient, *(atom.term for atom, _ in monomial))
        if each not in (1, term)
    ]


def _quotients(term: Term) -> set[Atom]:
    return {each for each in terms.atoms_in(term) if each.kind == "quotient"}


class _Simplifier(Rewriter):
    def __init__(self, facts: Facts) -> None:
        super().__init__()
        self._facts = facts

    def atom(self, old: Atom) -> Term:
        if old.kind == "if":
            return self._choice(*old.args)
        if old.kind != "quotient":
            return old.term
        quotient = terms.floor_divide(*self(old.args))
        for each in terms.atoms_in(quotient):
            is_factor = isinstance(quotient, Poly) and (((each, 1),), 1) in quotient.items
            if each.kind == "quotient" and is_factor:
                return quotient - each.term + self._small_quotient(each)
        return quotient

    def _small_quotient(self, quotient: Atom) -> Term:
        a, b = quotient.args
        for factor in _factors(b):  # `(i*d + k) // (h*d)` is `i // h`
            part = self(terms.floor_divide(a, factor))
            if _quotients(part) <= _quotients(a) and self._facts.imply(
                terms.at_most(0, terms.floor_divide(b, factor))
            ):
                return self(terms.floor_divide(part, terms.floor_divide(b, factor)))  # type: ignore[no-any-return]
        if self._facts.imply(terms.equal(b, 1)):
            return a  # type: ignore[no-any-return]
        for value in (0, 1):
            if self._facts.imply(terms.within(a - value * b, b)):
                return value
        return quotient.term

    def _choice(self, condition: Condition, a: Term, b: Term) -> Term:
        yes, no = self._facts.adding(condition), self._facts.adding(terms.negation(condition))
        if yes is None or no is None:
            return self(b if yes is None else a)  # type: ignore[no-any-return]
        if yes.imply(terms.equal(a, b)):
            return self(b)  # type: ignore[no-any-return]
        if no.imply(terms.equal(a, b)):
            return self(a)  # type: ignore[no-any-return]
        return terms.if_else(self(condition), yes.simplest(a), no.simplest(b))
