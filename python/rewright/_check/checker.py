"""Tests one rule: finds examples, applies the rule to each, and compares the two sides."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from random import Random

from rewright import _native
from rewright._torch import printoptions

from .common import devices
from .common.cuda_faults import has_known_faults
from .common.description import Alternative, Branch, OpName, Rule
from .common.example import Example, Unavailable, find_op, word_of
from .compare.comparison import Inconclusive, NeedsGpu
from .compare.engine import Engine, NotFired
from .compare.values import DISTRIBUTIONS, FINITE, InputValues
from .coverage import Coverage
from .findings import Examiner, Finding
from .generate import cuda_sweeps, pairs, sweeps
from .generate.from_tests import from_test
from .generate.guards import Externs
from .generate.search import Attempt, Search
from .verdict import Verdict

# Limits on the search, in rounds and in Search.work.
_FIRST_ROUNDS, _FIRST_WORK, _FIRST_WORK_A_PATTERN = 200, 6_000, 100
_ALTERNATIVE_ROUNDS, _ALTERNATIVE_WORK = 40, 6_000
_WORK_AN_EXAMPLE, _REPEATED_WORK_AN_EXAMPLE = 200, 2_000
_BRANCH_ROUNDS, _BRANCH_TURNS, _BRANCH_WORK_AN_EXAMPLE = 12, 3, 400
_OWN_TRIES = 6  # at a branch in the rule itself, for each at a branch of a def
_THOROUGH_EXAMPLES = 10  # these get every kind of values; later ones, a few
_SHRINKING_STEPS = 80
_LONG, _LARGE = 1 << 13, 1 << 16  # elements


@dataclass(frozen=True)
class Settings:
    seed: int = 0
    examples: int = 80
    imports: Sequence[str] = ()
    devices: tuple[str, ...] = ("cpu",)  # where to run, then where to send a rule that needs a GPU
    # Leaves out the examples on which the pattern's own kernels are apt to crash on a GPU.
    is_careful: bool = False
    trains: bool = True  # a `means` clause that stands in for a kernel has no gradient


class _Failed(Exception):
    def __init__(self, finding: Finding) -> None:
        self.finding = finding


class _BelongsOnGpu(Exception):
    pass


class Checker:
    """Reaches the Verdict on one rule.

    It finds a first example on which the rule fires, then one for each alternative of the pattern,
    then random ones near those, then pairs of decisions, then one for each branch that is still
    untaken. Sweeps and the rule's `test` blocks follow. The first real difference ends the search,
    and its example is shrunk.
    """

    def __init__(
        self, rules: _native.Rules, rule: Rule, settings: Settings, externs: Externs
    ) -> None:
        self._rule = rule
        self._settings = settings
        self._random = Random(f"{settings.seed} {rule.name}")
        self._device = devices.named(settings.devices[0])
        self._has_spare_gpu = len(settings.devices) > 1
        self._engine = Engine(rules, externs, settings.trains)
        self._search = Search(rule, externs, self._random, self._device, settings.is_careful)
        self._examiner = Examiner(rule, self._engine, InputValues(self._random))
        self._distributions = FINITE if "fastmath" in rule.allows else DISTRIBUTIONS
        self._seen: set[str] = set()
        self._fired: list[Attempt] = []
        self._coverage = Coverage(rule, self._search)
        self.compared = 0
        self._mistyped: list[Attempt] = []  # the engine refused these for their types
        self._obstacles: Counter[str] = Counter()
        self._refused: dict[str, Example] = {}  # the first that met each of those obstacles
        self._doubt: tuple[Finding, Attempt | None] | None = None
        self._remark = ""  # the note on a difference that does not count
        self._has_known_faults = False  # some replacement had a call that CUDA may get wrong
        self._fast_math: Finding | None = None  # reported if the search finds nothing graver

    def verdict(self) -> Verdict:
        """One whose device is not the first of the settings says only where to check the rule."""
        here, *others = self._settings.devices
        # PyTorch prints the operands into some of its errors, which would take most of the time.
        with suppress(_BelongsOnGpu), printoptions(threshold=0, edgeitems=0):
            verdict = self._verdict()
            if verdict.status != "untested" or not others:
                return replace(verdict, device=here)
        return Verdict("untested", device=others[0])

    def fault(self) -> Finding | None:
        """A difference that has no excuse."""
        try:
            self._find_first()
            self._economize()
            self._cover_pairs(pairs.of_parts, 2 * self._settings.examples)
            self._cover_alternatives()
            self._explore()
            self._cover_pairs(pairs.of_values, self._settings.examples)
            self._cover_branches()
            self._sweep()
            self._try_tests()
        except _Failed as failure:
            return failure.finding
        return self._fast_math

    def _verdict(self) -> Verdict:
        if fault := self.fault():
            return fault.verdict(self.compared, self._settings.imports)
        if not self.compared:
            return Verdict("untested", 0, f"is untested: {self._obstacle()}")
        unreached, numbers = self._coverage.unreached(), self._rule.expressions
        if self._doubt:
            verdict = self._shrunk(*self._doubt).verdict(self.compared, self._settings.imports)
        else:
            status = "doubtful" if any(map(self._rule.owes, unreached)) else "passed"
            verdict = Verdict(status, self.compared, note=self._remark)
        return replace(
            verdict,
            missed=[[each.pattern.number, each.branch] for each in unreached],
            untaken=[[numbers.index(each.fork), each.child] for each in self._coverage.untaken()],
        )

    def _find_first(self) -> None:
        limit = _FIRST_WORK + _FIRST_WORK_A_PATTERN * len(self._rule.patterns)
        enlarged = None
        for _ in range(_FIRST_ROUNDS):
            if self._fired or self._search.work > limit:
                break
            self._round(None, steps=20 + len(self._rule.patterns) // 5)
            nearest = self._search.nearest
            if not self._fired and nearest and nearest.misfit is None and nearest is not enlarged:
                for attempt in filter(None, self._search.enlarged(enlarged := nearest)):
                    self._keep_or_resize(attempt)
        nearest = self._search.nearest
        if not self._fired and nearest and nearest.misfit is None:
            self._try(nearest.example, None)  # the engine may judge its guards otherwise

    def _economize(self) -> None:
        """Where the guards ask for large tensors, each example takes as long as many."""
        if any(each.example.size() > _LARGE for each in self._fired):
            self._settings = replace(self._settings, examples=-(-self._settings.examples // 16))

    def _cover_alternatives(self) -> None:
        """A named pattern has its alternatives anew in each use, so work on those is rationed."""
        examples = self._settings.examples
        limit_of_repeats = self._search.work + examples * _REPEATED_WORK_AN_EXAMPLE
        tried = set()
        for alternative in self._rule.alternatives if self._fired or self._mistyped else ():
            limit = self._search.work + _ALTERNATIVE_WORK
            if not self._rule.owes(alternative):
                limit = min(limit, self._search.work + examples * _WORK_AN_EXAMPLE)
                if (alternative.place, alternative.branch) in tried:
                    limit = min(limit, limit_of_repeats)
            tried.add((alternative.place, alternative.branch))
            for _ in range(_ALTERNATIVE_ROUNDS):
                if alternative in self._coverage.alternatives or self._search.work > limit:
                    break
                self._round(alternative, steps=30)

    def _explore(self) -> None:
        wanted = self._settings.examples
        limit = self._search.work + wanted * _WORK_AN_EXAMPLE
        for _ in range(6 * wanted if self._fired else 0):
            if self.compared >= wanted or self._search.work > limit:
                break
            self._round(None, steps=16)

    def _cover_pairs(self, walk: pairs.Walk, count: int) -> None:
        if self._fired:
            self._try_some(walk(self._search, self._fired, self._random), False, count)

    def _cover_branches(self) -> None:
        """In rounds, since an example that takes one branch may come to the forks of others."""
        limit = self._search.work + self._settings.examples * _BRANCH_WORK_AN_EXAMPLE
        tries: Counter[Branch] = Counter()

        def spent(branch: Branch) -> int:
            """The rule's guards rule out many a branch of a def that others share."""
            return (tries[branch] + 1) * (1 if self._rule.contains(branch.place) else _OWN_TRIES)

        while self._search.work <= limit:
            waiting = [each for each in self._coverage.untaken() if tries[each] < _BRANCH_ROUNDS]
            if not waiting:
                return
            branch = min(waiting, key=spent)
            tries[branch] += 1
            start = self._random.choice(self._coverage.starts(branch))
            if attempt := self._search.toward(start, branch, _BRANCH_TURNS):
                self._keep_or_resize(attempt, is_thorough=True)

    def _sweep(self) -> None:
        search, random, fired = self._search, self._random, list(self._fired)
        pioneers, count = self._coverage.pioneers[::-1], 2 * self._settings.examples
        if fired:
            self._try_some(sweeps.squares(search, pioneers))
            self._try_some(sweeps.leftovers(search, pioneers), is_thorough=False)
            self._try_some(sweeps.halves(search, fired))
            self._try_some(sweeps.factors(search, fired, self._distributions == FINITE))
            self._try_some(sweeps.input_dtypes(search, fired))
            self._try_some(sweeps.crossings(search, fired), count=2)
            self._try_some(sweeps.mixed_dtypes(search, self._fired))
            self._try_some(sweeps.argument_dtypes(search, fired))
            self._try_some(sweeps.autocasts(search, fired), is_thorough=False)
            self._try_some(sweeps.narrowed_biases(search, fired), is_thorough=False)
            self._try_some(sweeps.sizes(search, fired, self._rule.constants), is_thorough=False)
            self._try_some(sweeps.edges(search, fired, self._rule.constants))
            self._try_some(sweeps.layouts(search, fired), is_thorough=False)
            self._try_some(sweeps.placements(search, fired), is_thorough=False)
            self._try_some(sweeps.broadcasts(search, fired))
            self._try_some(sweeps.rarities(search, fired, list(self._mistyped)), is_thorough=False)
            self._try_some(sweeps.regroupings(search, fired, random), is_thorough=False)
            self._try_some(sweeps.elements(search, fired))
        if fired and "shape" in self._rule.attributes:
            self._try_some(sweeps.oblongs(search, pioneers), is_thorough=False)
            self._try_some(sweeps.ones(search, fired), is_thorough=False)
        if self._has_known_faults:
            self._try_some(cuda_sweeps.masks(search, fired), count=2 * count)
            for start in cuda_sweeps.starts(search, fired):
                self._try_some(cuda_sweeps.kernel_edges(search, start), False, count)
                self._try_some(cuda_sweeps.remainders(search, start), is_thorough=False)
        if starts := fired or list(self._mistyped):
            self._try_some(sweeps.arguments(search, starts, random), is_thorough=False)
        self._try_some(sweeps.coincidences(search, list(self._mistyped), random, count))
        self._try_some(sweeps.nudges(search, list(self._mistyped)), is_thorough=False)

    def _try_some(self, sweep: sweeps.Sweep, is_thorough: bool = True, count: int = 0) -> None:
        extra = count or (self._settings.examples + 1) // 2
        wanted, limit = self.compared + extra, self._search.work + extra * _WORK_AN_EXAMPLE
        for attempt in sweep:
            if attempt:
                self._keep(attempt, is_thorough)
            if self.compared >= wanted or self._search.work > limit:
                break

    def _round(self, focus: Alternative | None, steps: int) -> None:
        try:
            if self._fired and focus and focus.is_fallback:
                attempt = self._search.exposed(self._random.choice(self._fired), steps, focus)
            elif self._fired and self._random.random() < 0.7:
                attempt = self._search.near(self._random.choice(self._fired), steps, focus)
            else:
                attempt = self._search.afresh(steps, focus)
        except Unavailable as lack:
            self._obstacles[str(lack)] += 1000
            return
        if attempt:
            self._keep_or_resize(attempt)

    def _keep_or_resize(self, attempt: Attempt, is_thorough: bool = False) -> None:
        # One input in two places satisfies many a guard, and all that came of it would have it too.
        if attempt.draft.twins and (parted := self._search.parted(attempt)):
            self._try(attempt.example, None, is_thorough)
            attempt = parted
        self._keep(attempt, is_thorough)
        if self._mistyped and self._mistyped[-1] is attempt:
            self._try_some(sweeps.coincidences(self._search, [attempt], self._random, 1))
        elif not attempt.has_fired and attempt.example.device != devices.CPU:
            self._try_some(cuda_sweeps.eights(self._search, attempt), is_thorough)
        elif not self._fired and (tame := sweeps.tamed(self._search, attempt)):
            self._keep(tame)

    def _keep(self, attempt: Attempt, is_thorough: bool = False) -> None:
        if self._try(attempt.example, attempt, is_thorough):
            attempt.has_fired = True
            self._fired.append(attempt)

    def _try_tests(self) -> None:
        variations = 3 if self._fired else self._settings.examples // 4
        for nodes in self._rule.tests:
            for turn in range(len(self._rule.stages) + variations):
                is_varied = turn >= len(self._rule.stages)
                stage = self._rule.stages[0 if is_varied else turn]
                try:
                    random = self._random if is_varied else None
                    example = from_test(nodes, stage, random, self._device)
                except Unavailable as lack:
                    self._obstacles[str(lack)] += 1000
                    break
                if example:
                    self._try(example, None)

    def _try(self, example: Example, attempt: Attempt | None, is_thorough: bool = False) -> bool:
        """True if the example is new, the rule fired on it, and the sides could be compared."""
        signature = example.signature()
        if signature in self._seen:
            return False
        self._seen.add(signature)
        if self._settings.is_careful and example.is_hazardous():
            return False
        if self._has_spare_gpu and example.device != self._device and not self.compared:
            raise _BelongsOnGpu
        distributions = list(self._distributions)
        if self.compared >= _THOROUGH_EXAMPLES and not is_thorough:
            distributions[1:] = self._random.sample(distributions[1:], 4)
        # What is large enough for a GPU's guard is slow to measure, and is varied for its layout.
        is_brief = not is_thorough and example.device != devices.CPU and example.size() > _LONG
        try:
            case = self._engine.apply(example)
            finding = self._examiner.compare(
                case, distributions[:1] if is_brief else distributions, not is_brief
            )
        except NotFired as reason:
            if attempt and "type" in reason.refusals:
                self._mistyped.append(attempt)
            if attempt and self._fired and "guard" in reason.refusals:
                self._search.learn_from_refusal(attempt)
            self._obstacles[f"the engine {reason}"] += 1000 if reason.is_error else 1
            self._refused.setdefault(f"the engine {reason}", example)
            return False
        except NeedsGpu as reason:
            if self._has_spare_gpu:
                raise _BelongsOnGpu from None
            self._obstacles[str(reason)] += 1000
            return False
        except Inconclusive as reason:
            self._obstacles[str(reason)] += 10
            return False
        self.compared += 1
        self._has_known_faults |= any(has_known_faults(word_of(s.target)) for s in case.after.steps)
        if finding:
            self._note(finding, attempt)
        if attempt:
            self._coverage.add(attempt, case.follows_a_refusal)
        return True

    def _note(self, finding: Finding, attempt: Attempt | None) -> None:
        if finding.is_note:
            self._remark = self._remark or finding.message
            return
        if finding.excuse:
            self._doubt = self._doubt or (finding, attempt)
            return
        finding = self._shrunk(finding, attempt)
        if not finding.is_fast_math:
            raise _Failed(finding)
        # `allow fastmath` is good advice only if the rule then passes, so go on as if it had it.
        self._fast_math = finding
        self._examiner.allows = [*self._rule.allows, "fastmath"]
        self._distributions = FINITE
        self._search.allow_fast_math()

    def _shrunk(self, finding: Finding, attempt: Attempt | None) -> Finding:
        """Undoes each decision that the failure does not need."""
        if attempt is None:
            return finding
        keys = [key for key in attempt.choices.used if not attempt.choices.is_plain(key)]
        for key in (keys * 2)[:_SHRINKING_STEPS]:
            if devices.fault_of(self._device):  # nothing more can run in this process
                break
            try:
                simpler = self._search.without(attempt, key)
                found = simpler and self._examiner.examine(simpler.example, self._distributions)
            except (NotFired, Inconclusive, Unavailable, devices.Poisoned):
                continue
            if simpler and found and found.gravity >= finding.gravity:
                finding, attempt = found, simpler
        return finding

    def _obstacle(self) -> str:
        for op in (value for value in self._rule.constants if isinstance(value, OpName)):
            try:
                find_op(op.name)
            except Unavailable as lack:
                return str(lack)
        nearest = self._search.nearest
        if self._obstacles:
            ((obstacle, _),) = self._obstacles.most_common(1)
            example = self._refused.get(obstacle)
            why = self._engine.objection(example) if example else ""
            return f"{obstacle} (in one example, {why})" if why else obstacle
        if nearest and nearest.misfit:
            fault = str(nearest.misfit).splitlines()[0][:200]
            return f"no graph was found that its pattern matches ({fault})"
        return "no example was found that satisfies its guards; a `test` block can supply one"
