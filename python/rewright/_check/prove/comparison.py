"""Compares a root with its replacement, at an index that may be any."""

from collections.abc import Callable, Sequence
from itertools import combinations, islice

from . import algebra, terms
from .bits import Bits, Inexact, Judge
from .cases import Cases
from .reals import Effort, Reals
from .terms import Term, Truth
from .values import Index, Tensor
from .witness import Clue

_MOST_SPLITS = 3
_MOST_PAIRS_OF_LENGTHS = 6

Reporter = Callable[[Clue], None]


class Comparison:
    """Serves all the cases of one rule.

    `on_difference` hears of each case in which the sides may differ over the reals, and `on_bits`
    of each in which their bits do. Both are called within that case.
    """

    def __init__(self, cases: Cases, on_difference: Reporter, on_bits: Reporter) -> None:
        self._cases = cases
        self._on_difference = on_difference
        self._on_bits = on_bits
        self.judge = Judge(cases)
        self._follows_bits = True
        self.count = 0  # of the cases in which there was an element to compare

    def compare(self, old: Tensor, new: Tensor, hypotheses: Sequence[Tensor]) -> None:
        """The two have one shape."""
        if old.element is new.element:
            self.count += 1
            return
        if self._follows_bits:
            try:
                self._cases.each(lambda: self._compare_bits(old, new, bool(hypotheses)))
            except Inexact:
                self._follows_bits = self.judge.is_exact = False
        if not self.judge.is_exact:
            self._cases.each(lambda: self._compare_reals(old, new, hypotheses))

    def _any_index(self, shape: Sequence[Term]) -> Index:
        cases = self._cases
        for size in shape:
            cases.assume(terms.less(0, size))
        cases.facts = cases.facts.settled()
        index: list[Term] = []
        for dim, size in enumerate(shape):
            is_single = cases.holds(terms.equal(size, 1))
            index.append(0 if is_single else terms.variable(dim, "index"))
            cases.assume(terms.less(index[-1], size))
        return tuple(index)

    def _compare_bits(self, old: Tensor, new: Tensor, has_hypotheses: bool) -> None:
        index = self._any_index(old.shape)
        bits = Bits(self._cases)
        trees = bits.at(old, index), bits.at(new, index)
        if has_hypotheses and trees[0] != trees[1]:
            raise Inexact  # what guards prove of elements may lose the sign of a zero
        for allowed, values in self.judge.differences(*trees):
            elements = {key: values[n] for key, n in bits.leaves.items() if n in values}
            self._on_bits(Clue(allowed=allowed, elements=elements))
        self.count += self.judge.is_exact

    def _compare_reals(self, old: Tensor, new: Tensor, hypotheses: Sequence[Tensor]) -> None:
        cases, index = self._cases, self._any_index(old.shape)

        def attempt(effort: Effort, splits: int, fork: Truth = True) -> None:
            cases.decide(fork)
            reals = Reals(cases, old.dtype, hypotheses, effort)
            values = reals.at(old, index), reals.at(new, index)
            before, after = cases.facts.solved(values)
            if algebra.is_undefined(before):
                return
            if algebra.are_same(before, after):
                self.count += 1
                return
            differs = terms.negation(terms.equal(algebra.snapped(before), algebra.snapped(after)))
            differs = terms.all_of([differs, *reals.in_range])
            settled = cases.facts.settled()
            if settled.solved is not cases.facts.solved:  # reading has learnt that sizes are not 0
                cases.facts = settled
                attempt(effort, splits)
            elif reals.was_blind:
                cases.each(lambda: attempt(Effort.CASTS, splits))
            elif not cases.facts.allow(differs, is_full=True):
                self.count += 1
            elif splits < _MOST_SPLITS and (choice := self._open_choice(before, after)):
                cases.each(lambda: attempt(effort, splits + 1, choice))
            elif reals.met_open_sort and effort is not Effort.SORTS:
                cases.each(lambda: attempt(Effort.SORTS, splits))
            else:
                places = (key for key in reals.elements if not terms.has_sort(key[1], "bound"))
                elements = {key: reals.elements[key] for key in places}
                self._on_difference(Clue(differs, _wishes(before, after), elements=elements))

        attempt(Effort.BLIND, 0)

    def _open_choice(self, before: Term, after: Term) -> Truth:
        """A condition on sizes that only one side depends on, such as whether a size broadcasts."""
        atoms = set(terms.atoms_in(before)) ^ set(terms.atoms_in(after))
        for condition in (each.args[0] for each in sorted(atoms) if each.kind == "if"):
            is_open = not self._cases.holds(condition) and not self._cases.holds(
                terms.negation(condition)
            )
            if is_open and not terms.has_sort(condition, "bound"):
                return condition  # type: ignore[no-any-return]
        return False


def _wishes(before: Term, after: Term) -> list[Truth]:
    """That the gap is too large to be taken for rounding. To the solver any two sums may differ,
    so also that those which only one side has are of different lengths."""
    atoms = set(terms.atoms_in(before)) ^ set(terms.atoms_in(after))
    lengths = dict.fromkeys(
        size for each in sorted(atoms) if each.kind in algebra.BINDERS for size in each.args[1]
    )
    pairs = islice(combinations(lengths, 2), _MOST_PAIRS_OF_LENGTHS)
    is_far = terms.less(algebra.absolute(before) + 1, 8 * algebra.absolute(before - after))
    return [*(terms.negation(terms.equal(a, b)) for a, b in pairs), is_far]
