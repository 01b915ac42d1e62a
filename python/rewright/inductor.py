"""The interface of torch._inductor.pattern_matcher, for patterns that are Python functions.

from rewright.inductor import PatternMatcherPass, fwd_only, register_replacement
"""

import functools
import inspect
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import torch
from torch.fx import Graph, GraphModule

from ._counts import Counts
from ._dump import Dump
from ._error import Error, reported
from ._fx.apply import apply_edits
from ._fx.transaction import Transaction
from ._inductor.export import rules_text
from ._inductor.identity import identity_of
from ._inductor.match import Match, refuse_attribute
from ._inductor.sweep import Findings, Outline, Sweep, compile_outlines, outlines_text
from ._inductor.trace import Registration
from ._inductor.write import Namer
from ._ops.names import Function
from ._plan import MUTATIONS, Plan, Report, Stage, Step, stage_number
from ._rules import RuleSet, log, log_run
from ._torch import (
    CustomGraphPass,
    counters,
    decomposition_selector,
    default_extra_check,
    pattern_matcher,
)

__all__ = ["Match", "PatternMatcherPass", "fwd_only", "register_replacement"]

_NO_CHECK: object = default_extra_check()
_Answer = TypeVar("_Answer")


class _Duplicate(Error, RuntimeError):
    """Code that was written for Inductor catches the second class."""


class PatternMatcherPass:
    """What `register_replacement` adds patterns to. It is also a custom pass for Inductor."""

    def __init__(self, pass_name: str | None = None, subsystem: str | None = None) -> None:
        super().__init__()
        self.pass_name = pass_name
        self.subsystem = subsystem
        self._rewright = _Patterns()

    def apply(self, gm: GraphModule | Graph) -> int:
        """Rewrites the graph, and says how many matches it replaced."""
        return self._rewright.apply(_graph_of(gm))

    def __call__(self, graph: Graph) -> None:
        self.apply(graph)

    def clear(self) -> None:
        self._rewright = _Patterns()

    def explain(self, gm: GraphModule | Graph) -> str:
        """Where each pattern would be replaced, and why it would not elsewhere."""
        return self._rewright.explain(_graph_of(gm))

    @property
    def text(self) -> str:
        """The patterns as a rule file."""
        return rules_text(self._rewright.outlines)

    @property
    def fired(self) -> dict[str, int]:
        """How often each pattern has been replaced, over all calls."""
        return self._rewright.counts.fired()

    @property
    def refused(self) -> dict[str, int]:
        """How often a match was refused for each reason, over all calls."""
        return self._rewright.counts.refused()

    def uuid(self) -> str | None:
        """The pass's identity for PyTorch's caches, or None if no key can cover it."""
        own = PatternMatcherPass
        if type(self).__call__ is not own.__call__ or type(self).apply is not own.apply:
            return None
        return identity_of(self._rewright.outlines)

    def __deepcopy__(self, memo: dict[int, Any]) -> "PatternMatcherPass":
        # PyTorch copies its configuration often.
        return self

    def __getitem__(self, key: object) -> NoReturn:
        raise Error(
            "rewright.inductor does not support register_graph_pattern, register_lowering_pattern "
            "or Inductor's own register_replacement: give those a pass of Inductor's"
        )

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> object:
            if name in ("patterns", "seen_patterns"):
                refuse_attribute("PatternMatcherPass.", name)
            return object.__getattribute__(self, name)


# Not a base, since users' classes derive from both, in either order.
CustomGraphPass.register(PatternMatcherPass)


class _Patterns:
    """The state of a pass, apart from the attributes of users' subclasses."""

    def __init__(self) -> None:
        self.outlines: list[Outline] = []
        self.counts = Counts()
        self._namer = Namer(["trace_again"])
        self._seen: set[object] = set()
        self._compiled: tuple[list[int], RuleSet] | None = None
        self._lock = threading.RLock()

    def add(self, registration: Registration) -> bool:
        """False if the pass has that pattern already."""
        key = (tuple(registration.leaf_names), str(registration.example.module.graph))
        with self._lock:
            if key in self._seen:
                return False
            outline = Outline(registration, self._namer(registration.name))
            compile_outlines([outline])  # so that a fault is reported at its own registration
            self._seen.add(key)
            self.outlines.append(outline)
        return True

    def apply(self, graph: Graph) -> int:
        if not self.outlines:
            return 0
        stage = _stage_of(graph)
        dump, findings = Dump(stage), Findings()
        with self._lock, reported("the patterns failed"), Transaction(graph) as transaction:
            if dump.is_wanted:
                self._dump_before(graph, findings, dump)
            host, report = self._sweep(graph, findings, Sweep.run, in_full=False)
            if report.fired and host.has_edited_a_binder():
                host, report = self._sweep(graph, findings, Sweep.run, in_full=True)
            if report.fired:
                apply_edits(host, transaction)
            dump.write(graph, "after")
        return self._record(stage, report)

    def _dump_before(self, graph: Graph, findings: Findings, dump: Dump) -> None:
        """The graph with each answer of the Python functions, and the rules that asked."""

        def record(host: Sweep, plan: Plan) -> str:
            with host.outside_dispatch_modes():
                return host.mirror.record(plan, host)

        try:
            _, text = self._sweep(graph, findings, record, in_full=True)
        except Error:
            dump.write(graph, "before")
            raise
        dump.save("before.py", text)
        dump.save("rules.rw", outlines_text(self.outlines))

    def _record(self, stage: Stage, report: Report) -> int:
        log_run(stage, report)
        if report.refused.keys() - {"guard", "users", "mutation"}:
            log.warning(
                "a check that Inductor does not make refused a match, and explain(graph) says "
                "why %s",
                report.summary(),
            )
        self.counts.add(report)
        count = sum(report.fired.values())
        counters["inductor"]["pattern_matcher_count"] += count
        return count

    def explain(self, graph: Graph) -> str:
        def explain(host: Sweep, plan: Plan) -> str:
            with host.outside_dispatch_modes():
                return host.mirror.explain(plan, host, None, 0)

        findings = Findings()
        with self._lock, reported("the patterns failed"):
            _, text = self._sweep(graph, findings, explain, in_full=True)
        reasons = findings.reasons.items()
        return text + "".join(f"\n{rule.name} at {node}: {why}" for (rule, node), why in reasons)

    def _sweep(
        self,
        graph: Graph,
        findings: Findings,
        action: Callable[[Sweep, Plan], _Answer],
        *,
        in_full: bool,
    ) -> tuple[Sweep, _Answer]:
        """Repeats the action until the rules have every form of replacement that it needs."""
        stage = _stage_of(graph)
        number = stage_number(stage)
        while True:
            forms = self._form_counts()
            if self._compiled is None or self._compiled[0] != forms:
                self._compiled = forms, compile_outlines(self.outlines)
            rules = self._compiled[1]
            host = Sweep(graph, rules, stage, self.outlines, findings, in_full=in_full)
            plan = Plan(number, MUTATIONS.index("barrier"), (Step(number, rules.compiled),))
            answer = action(host, plan)
            if self._form_counts() == forms:
                return host, answer

    def _form_counts(self) -> list[int]:
        return [len(outline.forms) for outline in self.outlines]


def _graph_of(given: object) -> Graph:
    graph = given.graph if isinstance(given, GraphModule) else given
    if not isinstance(graph, Graph):
        raise Error(f"a PatternMatcherPass takes a GraphModule or a Graph, not {type(given)}")
    return graph


def _stage_of(graph: Graph) -> Stage:
    """A pass is not told which hook it is in."""
    inputs = graph.find_nodes(op="placeholder", sort=False)
    if inputs and "val" not in inputs[0].meta and "example_value" in inputs[0].meta:
        return "pre_grad"
    # By post-grad, Inductor has made every view a reshape.
    views = graph.find_nodes(op="call_function", target=torch.ops.aten.view.default, sort=False)
    if views or any(node.name.startswith("tangents") for node in inputs):
        return "joint"
    return "post_grad"


def fwd_only(
    fn: Function,
    args: Sequence[Any],
    *,
    run_functional_passes: bool = True,
    get_decomp_fn: Function | None = None,
) -> GraphModule:
    """Traces a function into the ops that Inductor's inference graphs have."""
    settings: dict[str, Any] = {"get_decomp_fn": get_decomp_fn} if get_decomp_fn else {}
    traced: GraphModule = pattern_matcher().fwd_only(
        fn, args, run_functional_passes=run_functional_passes, **settings
    )
    return traced


def register_replacement(
    search_fn: Function,
    replace_fn: Function,
    example_inputs: Iterable[Any],
    trace_fn: Function,
    pass_dicts: PatternMatcherPass | Sequence[PatternMatcherPass],
    extra_check: Callable[[Match], object] | None = None,
    scalar_workaround: Mapping[str, float] | None = None,
    exclusive_arg_names: Sequence[str] = (),
    search_fn_pattern: None = None,
    skip_duplicates: bool = False,
    pattern_name: str | None = None,
    get_decomp_fn: Function | None = None,
) -> bool:
    """Has each pass replace what `search_fn` traces to with what `replace_fn` does.

    It gives False for a duplicate that is skipped.
    """
    if search_fn_pattern is not None:
        raise Error("rewright.inductor does not support search_fn_pattern: leave it out")
    passes = list(pass_dicts) if isinstance(pass_dicts, Sequence) else [pass_dicts]
    for each in passes:
        if not isinstance(each, PatternMatcherPass):
            raise Error(
                f"pass_dicts takes rewright.inductor's PatternMatcherPass, not {type(each)}"
            )
    name = pattern_name or getattr(search_fn, "__name__", "unnamed").strip("<>")
    with reported(f"the pattern {name} cannot be traced"):
        registration = Registration(
            name,
            search_fn,
            replace_fn,
            _with_decompositions(trace_fn, get_decomp_fn),
            list(example_inputs),
            None if extra_check is _NO_CHECK else extra_check,
            dict(scalar_workaround or {}),
            tuple(exclusive_arg_names),
        )
    for each in passes:
        if each._rewright.add(registration):
            continue
        if skip_duplicates:
            return False
        raise _Duplicate(f"Duplicate pattern: the pass already has one that traces as {name} does")
    return True


def _with_decompositions(trace_fn: Function, get_decomp_fn: Function | None) -> Function:
    """Newer versions of Inductor always pass `get_decomp_fn`, and older ones never do."""
    parameter = inspect.signature(trace_fn).parameters.get("get_decomp_fn")
    if get_decomp_fn is None and parameter is not None and parameter.default is parameter.empty:
        get_decomp_fn = decomposition_selector()
    return functools.partial(trace_fn, get_decomp_fn=get_decomp_fn) if get_decomp_fn else trace_fn


if not TYPE_CHECKING:

    def __getattr__(name: str) -> NoReturn:
        if name.startswith("__") or not hasattr(pattern_matcher(), name):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        refuse_attribute("", f"{name}, which torch._inductor.pattern_matcher has")
