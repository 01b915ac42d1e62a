"""Pipeline: for each stage, an ordered list of rules, built-in passes and custom passes."""

import os
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from functools import partial, reduce
from typing import TypeAlias

from torch.export import ExportedProgram
from torch.fx import Graph, GraphModule

from rewright._error import Error, reported
from rewright._fx.inference import is_for_inference
from rewright._fx.nested import copy_with_nested, nested_graphs
from rewright._pass import Pass, check_inference
from rewright._plan import (
    MUTATIONS,
    STAGES,
    CacheSettings,
    Plan,
    Report,
    Stage,
    Step,
    stage_number,
)
from rewright._rules import Path, RuleSet, log_run
from rewright._text import Text

from .stage import Result, StageRun
from .steps import Flatten, identity_of

Action: TypeAlias = str | Flatten | Callable[[Graph], object]

_BUILT_IN = ("lift-params", "thread-effects", "drop-tokens", "freeze")
# One for all pipelines, which can then be copied and pickled.
_counting = threading.Lock()


class Pipeline:
    """Runs passes that may change a module's signature, outside torch.compile.

    A step is a rule file's path, a Text, a Pass, the name of a built-in pass, a Flatten, or a
    function that edits a graph in place. `cache` is a folder for results, kept within
    `cache_bytes`. With `nested`, all rules also run on the graphs within a module's graph.
    """

    __module__ = "rewright"
    _nested = False  # for a pickle of the first release

    def __init__(
        self,
        *,
        pre_grad: Iterable[Action | Path | Text] = (),
        joint: Iterable[Action | Path | Text] = (),
        post_grad: Iterable[Action | Path | Text] = (),
        cache: Path | None = None,
        cache_bytes: int = 2**30,
        nested: bool = False,
    ) -> None:
        self._nested = nested
        stages = dict(zip(STAGES, (pre_grad, joint, post_grad), strict=True))
        self._actions = {stage: _actions(steps, stage) for stage, steps in stages.items()}
        self._mutations = {stage: self._mutation(stage) for stage in STAGES}
        for stage in STAGES:
            _check_externs(self._rules(stage))
        if not 0 < cache_bytes < 2**64:
            raise Error(f"cache_bytes must be a number of bytes above 0, not {cache_bytes}")
        self._folder = None if cache is None else os.fsencode(os.path.abspath(cache))
        self._cache_bytes = cache_bytes
        self._counts = {"hit": 0, "miss": 0, "bypass": 0}

    @property
    def cache_counts(self) -> dict[str, int]:
        """How many runs were a hit, a miss or a bypass."""
        with _counting:
            return dict(self._counts)

    def run(
        self,
        module: GraphModule | ExportedProgram,
        stage: Stage,
        *,
        params: Mapping[str, object] | None = None,
        static: str | Iterable[str] = (),
        inference: bool | None = None,
    ) -> Result:
        """Runs a stage's steps, and gives a new module. The given one is not changed.

        `params` has the tensor for each input that is a parameter, and so static. `static` names
        any others. The module's own tensors are parameters already. `inference` is as for a Pass.
        """
        check_inference(inference)
        number = stage_number(stage)
        if not isinstance(module, GraphModule | ExportedProgram):
            raise Error(f"a pipeline takes a GraphModule or an ExportedProgram, not {type(module)}")
        has_custom_passes = any(map(_is_custom, self._actions[stage]))
        with reported(f"the {stage} stage failed"):
            module = module.module() if isinstance(module, ExportedProgram) else module
            if inference is None:
                inference = self._inference(module.graph, stage)
            module, nested_reports = self._rewrite_nested(module, stage, inference)
            run = StageRun(
                module,
                self._rules(stage),
                stage,
                params or {},
                [static] if isinstance(static, str) else list(static),
            )
            with run.host.outside_dispatch_modes():
                cache = self._cache(run, stage, has_custom_passes)
                steps = self._steps(run, is_cacheable=bool(cache and cache.host_identity))
                report = run.host.run(Plan(number, self._mutations[stage], steps, cache, inference))
                report = reduce(Report.adding, nested_reports, report)
                result = run.finish(report, has_custom_passes=has_custom_passes)
        log_run(stage, report)
        if cache:
            with _counting:
                self._counts[report.cache] += 1
        return result

    def _passes(self, stage: Stage) -> list[Pass]:
        return [action for action in self._actions[stage] if isinstance(action, Pass)]

    def _inference(self, graph: Graph, stage: Stage) -> bool:
        given = {each._inference for each in self._passes(stage) if each._inference is not None}
        if len(given) > 1:
            raise Error(f"the passes of {stage} differ in whether its graph is for inference")
        return given.pop() if given else is_for_inference(graph, stage)

    def _rewrite_nested(
        self, module: GraphModule, stage: Stage, inference: bool
    ) -> tuple[GraphModule, list[Report]]:
        """A copy in which the nested graphs are rewritten. The cache's key then covers those."""
        entering = [each for each in self._passes(stage) if self._nested or each._nested]
        if not entering or not nested_graphs(module.graph, stage):
            return module, []
        module = copy_with_nested(module)
        reports = []
        for nested in nested_graphs(module.graph, stage):
            with nested.entered(), ExitStack() as transactions:
                for each in entering:
                    plan = each._plan._replace(
                        mutation=self._mutations[stage], for_inference=inference
                    )
                    reports.append(each._rewrite(nested.module.graph, plan, transactions))
            nested.module.recompile()
        return module, reports

    def _rules(self, stage: Stage) -> list[RuleSet]:
        return [each._rules for each in self._passes(stage)]

    def _mutation(self, stage: Stage) -> int:
        modes = {each._given_mutation for each in self._passes(stage) if each._given_mutation}
        if len(modes) > 1:
            raise Error(
                f"a stage has one mutation mode, but {stage} has {' and '.join(sorted(modes))}"
            )
        return MUTATIONS.index(modes.pop() if modes else None)

    def _cache(self, run: StageRun, stage: Stage, has_custom_passes: bool) -> CacheSettings | None:
        if self._folder is None:
            return None
        parts = [rules.identity() for rules in self._rules(stage)]
        parts.append(run.identity(has_custom_passes=has_custom_passes))
        return CacheSettings(self._folder, self._cache_bytes, ascii(parts) if all(parts) else None)

    def _steps(self, run: StageRun, *, is_cacheable: bool) -> tuple[Step, ...]:
        """Those of every stage, since all are part of the cache's key."""
        steps = []
        for number, stage in enumerate(STAGES):
            for action in self._actions[stage]:
                if isinstance(action, str):
                    steps.append(Step(number, action))
                elif isinstance(action, Pass):
                    steps.append(Step(number, action._rules.compiled))
                elif isinstance(action, Flatten):
                    steps.append(Step(number, partial(run.flatten, action.name), ascii(action)))
                else:
                    identity = identity_of(action) if is_cacheable else None
                    steps.append(Step(number, partial(run.custom, action), identity))
            if any(step.action == "freeze" for step in steps):
                steps.append(Step(number, "mark-constants"))
        return tuple(steps)


def _actions(steps: Iterable[Action | Path | Text], stage: Stage) -> list[Action]:
    if isinstance(steps, str) or not isinstance(steps, Iterable):
        steps = [steps]
    return [_action(step, stage) for step in steps]


def _action(step: Action | Path | Text, stage: Stage) -> Action:
    if isinstance(step, os.PathLike | Text) or (isinstance(step, str) and step.endswith(".rw")):
        return Pass(step, stage)
    if isinstance(step, Pass) and step._stage != stage:
        raise Error(f"a {step._stage} pass cannot be a step of {stage}")
    if step in _BUILT_IN or isinstance(step, Flatten) or callable(step):
        return step
    raise Error(
        f"{step!r} is not a step: use a .rw file, a Pass, a Flatten, a function, "
        f"or one of {', '.join(_BUILT_IN)}"
    )


def _is_custom(action: Action) -> bool:
    return not isinstance(action, str | Pass | Flatten)


def _check_externs(rule_sets: list[RuleSet]) -> None:
    externs: dict[str, object] = {}
    for rules in rule_sets:
        for name, function in rules.externs.items():
            if externs.setdefault(name, function) != function:
                raise Error(
                    f"two passes of one stage have different functions for the extern {name}"
                )
