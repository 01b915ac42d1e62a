"""The parts of one rule that examples have reached, and made it fire."""

from .common.description import Alternative, Branch, Rule
from .generate.search import Attempt, Search


class Coverage:
    """Its parts are the alternatives of the pattern, and the branches of all that follows it.

    A branch is known only once some example has come to its fork. One that no decision leads to, as
    when a param rules it out, is never known.
    """

    def __init__(self, rule: Rule, search: Search) -> None:
        self._rule = rule
        self._search = search
        self.alternatives: set[Alternative] = set()
        self._taken: set[Branch] = set()
        self._starts: dict[Branch, list[Attempt]] = {}  # those that came to its fork
        self.pioneers: list[Attempt] = []  # each was the first to reach some part

    def add(self, attempt: Attempt, follows_a_refusal: bool) -> None:
        """For an example on which the rule fired."""
        count = len(self.alternatives) + len(self._taken)
        reached = attempt.example.alternatives
        if not follows_a_refusal and any(each.is_fallback for each in reached):
            # The engine took another way than the example was built by.
            self.alternatives.update(each for each in reached if not each.is_fallback)
        else:
            self.alternatives |= reached
            self._add_branches(attempt)
        if len(self.alternatives) + len(self._taken) > count:
            self.pioneers.append(attempt)

    def _add_branches(self, attempt: Attempt) -> None:
        if not self._rule.has_branches:
            return
        trace = self._search.trace(attempt.choices.copy())
        self._taken |= trace.taken | trace.perhaps_taken
        for branch, conditions in trace.turns.items():
            if branch not in self._taken and any(each.keys() for each in conditions):
                self._starts.setdefault(branch, []).append(attempt)

    def starts(self, branch: Branch) -> list[Attempt]:
        return self._starts[branch]

    def untaken(self) -> list[Branch]:
        return [branch for branch in self._starts if branch not in self._taken]

    def unreached(self) -> list[Alternative]:
        """The outermost alternatives that no example took, in any use of their pattern."""
        reached = {alternative.pattern for alternative in self.alternatives}
        taken = {(each.place, each.branch) for each in self.alternatives}
        outermost = (
            each
            for each in self._rule.alternatives
            if each.pattern in reached or each.is_fallback or not reached
        )
        by_place = {(each.place, each.branch): each for each in outermost}
        return [each for key, each in by_place.items() if key not in taken]
