"""Pass: one stage's rules, as something that Inductor can call and cache."""

import logging
import secrets
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from torch.fx import Graph

from ._cached import Applied
from ._counts import Counts
from ._dump import Dump
from ._error import Error, reported
from ._explain import ENGINE_FORMATS, FORMATS, Format, joined, split_page
from ._fx.apply import apply_edits
from ._fx.host import Host
from ._fx.inference import is_for_inference
from ._fx.inputs import captured_inputs
from ._fx.nested import Nested, nested_graphs
from ._fx.transaction import Transaction
from ._plan import MUTATIONS, Mutation, Plan, Report, Stage, Step, default_mutation, stage_number
from ._report import report_file
from ._rules import Externs, Paths, RuleNames, RuleSet, Sources, log_run
from ._torch import CustomGraphPass, dynamo_config, inductor_config

_explain_log = logging.getLogger("rewright.explain")


class Pass(CustomGraphPass):
    """Rewrites FX graphs in place by the rules of one stage.

    `rules` is a path, a Text or several, and `include` lists directories to search for imports.
    `params` and `externs` supply what the rules declare by those words. `mutation` is "barrier" in
    pre-grad and "off" later, unless it is given. `disable` names rules to turn off.

    `inference` says whether no gradient will be taken through the graphs; without it, each graph
    tells. With `nested`, a call also rewrites the graphs within the given one.
    """

    __module__ = "rewright"

    def __init__(
        self,
        rules: Sources,
        stage: Stage,
        *,
        mutation: Mutation | None = None,
        params: Mapping[str, object] | None = None,
        externs: Externs | None = None,
        include: Paths = (),
        disable: RuleNames = (),
        inference: bool | None = None,
        nested: bool = False,
    ) -> None:
        warn_of_precompile()
        rule_set = RuleSet(rules, include, params or {}, externs or {}, disable)
        self._configure(rule_set, stage, mutation, inference, nested)

    @classmethod
    def _of(
        cls, rules: RuleSet, stage: Stage, mutation: Mutation | None, inference: bool | None = None
    ) -> "Pass":
        made = cls.__new__(cls)
        made._configure(rules, stage, mutation, inference)
        return made

    @property
    def fired(self) -> dict[str, int]:
        """How often each rule has fired, over all calls."""
        return self._counts.fired()

    @property
    def applied(self) -> dict[str, int]:
        """As `fired`, and with what had fired in the graphs that came from PyTorch's caches."""
        return self._applied.counts.fired()

    @property
    def refused(self) -> dict[str, int]:
        """How often a match was refused for each reason, over all calls."""
        return self._counts.refused()

    def uuid(self) -> str | None:
        """The pass's identity for PyTorch's caches, or None if no key can cover it.

        That is so if an extern has no identity, or a rule reads `.meta` or frozen weights, which
        their keys omit. While a report is written it is new each time, so that the pass runs.
        """
        warn_of_precompile()
        if self._rules.compiled.read_meta():
            return None
        if self._stage != "pre_grad" and inductor_config.freezing and self._rules.reads_elements:
            return None
        uuid = self._rules.identity(self._stage, self._mutation, self._inference, self._nested)
        if uuid is None:
            return None
        self._applied.note_uuid(uuid)
        # None would do for PyTorch, but a pass that holds this one may hash it into its own uuid.
        return uuid + secrets.token_hex() if report_file() else uuid

    def __call__(self, graph: Graph) -> None:
        """Rewrites the graph. If this raises, it and its nested graphs are as they were."""
        _check_graph(graph)
        # This runs the rules once more, so a level that is only inherited does not ask for it.
        if _explain_log.level and _explain_log.isEnabledFor(logging.INFO):
            _explain_log.info("%s:\n%s", self._stage, self.explain(graph))
        with (
            self._entry_in_report() as entry,
            reported(f"the {self._stage} pass failed"),
            Transaction(graph) as transaction,
        ):
            plan = self._plan_for(graph)
            restart = self._specialize_floats(graph, plan, transaction)
            if restart is None:
                if entry is not None:
                    entry.update(self._data_for_report(graph, plan))
                for report in self._rewrite_all(graph, plan):
                    self._counts.add(report)
                    self._applied.add(report)
        if restart is not None:
            raise restart

    @contextmanager
    def _entry_in_report(self) -> Iterator[dict[str, dict[str, Any]] | None]:
        """What to fill in, if a report is written. An explanation would not heed a gate."""
        file = report_file()
        if file is None or self._plan.gate is not None:
            yield None
            return
        entry: dict[str, dict[str, Any]] = {}
        try:
            yield entry
        except Error as error:
            file.add(self._stage, {"": {"error": str(error)}})
            raise
        file.add(self._stage, entry)

    def _data_for_report(self, graph: Graph, plan: Plan) -> dict[str, dict[str, Any]]:
        """Explaining tries more matches than rewriting, and must not fail the pass for that."""
        try:
            pages = self._explain_all(graph, plan, None, "html")
        except Error as error:
            return {"": {"error": f"The rules ran, but could not be explained: {error}"}}
        return {path: split_page(page)[1] for path, page in pages.items()}

    def _plan_for(self, graph: Graph) -> Plan:
        if self._inference is None:
            return self._plan._replace(for_inference=is_for_inference(graph, self._stage))
        return self._plan._replace(for_inference=self._inference)

    def _entered(self, graph: Graph) -> list[Nested]:
        return nested_graphs(graph, self._stage) if self._nested else []

    def _specialize_floats(
        self, graph: Graph, plan: Plan, transaction: Transaction
    ) -> Exception | None:
        captured = captured_inputs()
        if not captured:
            return None
        # Dynamo is slow to import, and only now is it known to be there.
        from ._specialize import specialize_floats

        return specialize_floats(
            graph, captured, self._stage, partial(self._run, plan=plan), transaction
        )

    def _rewrite_all(self, graph: Graph, plan: Plan) -> list[Report]:
        """The innermost graphs go first, so that each sees the effects that those end up with."""
        entered = self._entered(graph)
        reports = []
        with ExitStack() as transactions:
            for nested in entered:
                with nested.entered():
                    reports.append(self._rewrite(nested.module.graph, plan, transactions))
            reports.append(self._rewrite(graph, plan, transactions))
        for nested, report in zip(entered, reports, strict=False):
            if report.fired:
                nested.module.recompile()
        return reports

    def _rewrite(self, graph: Graph, plan: Plan, transactions: ExitStack) -> Report:
        dump = Dump(self._stage, [self._rules], plan)
        dump.write(graph, "before")
        transaction = transactions.enter_context(Transaction(graph))
        host, report = self._run(graph, plan)
        if report.fired:
            apply_edits(host, transaction)
        dump.write(graph, "after")
        log_run(self._stage, report)
        return report

    def _run(self, graph: Graph, plan: Plan) -> tuple[Host, Report]:
        """Runs the engine on a quick copy of the graph, and again on a full one if it must.

        A node that binds an unbacked symbol must not be edited. Finding those means reading every
        node's meta, which is slow, and few graphs have any. So the first run ignores them, and is
        repeated only if it edited one.
        """
        host = Host(graph, [self._rules], self._stage)
        report = host.run(plan)
        if report.fired and host.has_edited_a_binder():
            host = Host(graph, [self._rules], self._stage, in_full=True)
            report = host.run(plan)
        return host, report

    def explain(self, graph: Graph, *, rule: str | None = None, format: Format = "text") -> str:
        """Where each rule, or only `rule`, would fire in the graph, and why it would not elsewhere.

        Neither the graph nor the counts change.
        """
        _check_graph(graph)
        if format not in FORMATS:
            raise Error(f"{format!r} is not a format: use one of {', '.join(FORMATS)}")
        with reported(f"the {self._stage} pass failed"):
            parts = self._explain_all(graph, self._plan_for(graph), rule, format)
        text = joined(parts.pop(""), parts, format)
        if format == "text" and not self._nested and nested_graphs(graph, self._stage):
            text += "\nNested graphs are not entered. Outside Inductor, give nested=True.\n"
        return text

    def _explain_all(
        self, graph: Graph, plan: Plan, rule: str | None, format: str
    ) -> dict[str, str]:
        """By the path of each graph that is entered. That of the given one is ""."""
        parts = {"": self._explain(graph, plan, rule, format)}
        for nested in self._entered(graph):
            with nested.entered():
                parts[nested.path] = self._explain(nested.module.graph, plan, rule, format)
        return parts

    def _explain(self, graph: Graph, plan: Plan, rule: str | None, format: str) -> str:
        host = Host(graph, [self._rules], self._stage, in_full=True)
        with host.outside_dispatch_modes():
            return host.mirror.explain(plan, host, rule, ENGINE_FORMATS.index(format))

    def __getstate__(self) -> tuple[Any, ...]:
        return self._rules, self._stage, self._given_mutation, self._inference, self._nested

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        """The first release wrote only three items."""
        self._configure(*state)

    def _configure(
        self,
        rules: RuleSet,
        stage: Stage,
        mutation: Mutation | None,
        inference: bool | None = None,
        nested: bool = False,
    ) -> None:
        check_inference(inference)
        number = stage_number(stage)
        if mutation not in MUTATIONS:
            raise Error(f"{mutation!r} is not a mutation mode: use barrier, precise or off")
        self._rules = rules
        self._stage: Stage = stage
        self._inference = inference
        self._nested = bool(nested)
        self._given_mutation = mutation
        self._mutation: Mutation = mutation or default_mutation(stage)
        self._plan = Plan(number, MUTATIONS.index(self._mutation), (Step(number, rules.compiled),))
        self._counts = Counts()
        self._applied = Applied()
        report_file()  # so that no earlier run's report stays, even if no graph comes

    def __deepcopy__(self, memo: dict[int, Any]) -> "Pass":
        # PyTorch copies its configuration often. Only the counts change, and they stay here.
        return self

    def __repr__(self) -> str:
        return f"<rewright.Pass {self._stage} {self._rules.compiled.digest()}>"


def warn_of_precompile() -> None:
    """A hit in that cache asks for no uuid, and so the warning cannot wait for one."""
    if dynamo_config.caching_precompile:
        warnings.warn(
            "rewright: Dynamo's precompile cache does not notice a change of rules; clear it after "
            "each, or turn off TORCH_CACHING_PRECOMPILE",
            stacklevel=3,
        )


def check_inference(inference: object) -> None:
    if inference is not None and not isinstance(inference, bool):
        raise Error(f"inference must be True, False or None, not {inference!r}")


def _check_graph(graph: object) -> None:
    if not isinstance(graph, Graph):
        raise Error(f"a pass takes a torch.fx.Graph, such as gm.graph, not {type(graph)}")
