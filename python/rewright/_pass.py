"""Pass: one stage's rules, as something that Inductor can call and cache."""

import logging
import threading
from collections import Counter
from collections.abc import Mapping
from typing import Any, Literal, get_args

from torch._inductor.custom_graph_pass import CustomGraphPass
from torch.fx import Graph

from ._apply import apply_edits
from ._dump import Dump
from ._error import Error, failure
from ._host import Host
from ._rules import Externs, Paths, RuleSet, log
from ._transaction import Transaction

Stage = Literal["pre_grad", "joint", "post_grad"]
Mutation = Literal["barrier", "precise", "off"]
# In the order of rw_stage and rw_mutation.
STAGES: tuple[Stage, ...] = get_args(Stage)
_MUTATIONS: tuple[Mutation | None, ...] = (None, *get_args(Mutation))


class Pass(CustomGraphPass):
    """Rewrites FX graphs in place by the rules of one stage.

    `rules` is a path or several, and `include` lists directories to search for imports. `params`
    and `externs` supply what the rules declare by those words. `mutation` is "barrier" in
    pre-grad and "off" later, unless it is given.
    """

    __module__ = "rewright"

    def __init__(
        self,
        rules: Paths,
        stage: Stage,
        *,
        mutation: Mutation | None = None,
        params: Mapping[str, object] | None = None,
        externs: Externs | None = None,
        include: Paths = (),
    ) -> None:
        self.__setstate__((RuleSet(rules, include, params or {}, externs or {}), stage, mutation))

    @classmethod
    def _of(cls, rules: RuleSet, stage: Stage, mutation: Mutation | None) -> "Pass":
        made = cls.__new__(cls)
        made.__setstate__((rules, stage, mutation))
        return made

    @property
    def fired(self) -> dict[str, int]:
        """How often each rule has fired, over all calls."""
        with self._lock:
            return dict(self._fired)

    @property
    def refused(self) -> dict[str, int]:
        """How often a match was refused for each reason, over all calls."""
        with self._lock:
            return dict(self._refused)

    def uuid(self) -> str | None:
        """The pass's identity for PyTorch's caches, or None if an extern has none."""
        return self._rules.identity(self._stage, self._mutation)

    def __call__(self, graph: Graph) -> None:
        """Rewrites the graph, but not its subgraphs. If this raises, the graph is as it was."""
        if not isinstance(graph, Graph):
            raise Error(f"a pass takes a torch.fx.Graph, such as gm.graph, not {type(graph)}")
        try:
            self._rewrite(graph)
        except Error:
            raise
        except Exception as cause:
            raise failure(f"error: the {self._stage} pass failed", cause) from cause

    def _rewrite(self, graph: Graph) -> None:
        host = Host(graph, self._rules, self._stage)
        dump = Dump(self._stage)
        dump.write(graph, "before")
        with Transaction(graph) as transaction:
            fired, refused, mutation, warnings = host.run(
                STAGES.index(self._stage), _MUTATIONS.index(self._mutation)
            )
            if fired:
                apply_edits(host, transaction)
            dump.write(graph, "after")
            self._report(fired, refused, _MUTATIONS[mutation], warnings)

    def _report(
        self, fired: dict[str, int], refused: dict[str, int], mutation: str | None, warnings: str
    ) -> None:
        if warnings:
            log.warning("%s: %s", self._stage, warnings)
        if log.isEnabledFor(logging.INFO):
            summary = f"fired {_listing(fired)}; refused {_listing(refused)}"
            log.info("%s (mutation %s): %s", self._stage, mutation, summary)
        with self._lock:
            self._fired.update(fired)
            self._refused.update(refused)

    def __getstate__(self) -> tuple[RuleSet, Stage, Mutation]:
        return self._rules, self._stage, self._mutation

    def __setstate__(self, state: tuple[RuleSet, Stage, Mutation | None]) -> None:
        rules, stage, mutation = state
        if stage not in STAGES:
            raise Error(f"{stage!r} is not a stage: use one of {', '.join(STAGES)}")
        if mutation not in _MUTATIONS:
            raise Error(f"{mutation!r} is not a mutation mode: use barrier, precise or off")
        self._rules = rules
        self._stage: Stage = stage
        self._mutation: Mutation = mutation or ("barrier" if stage == "pre_grad" else "off")
        self._fired: Counter[str] = Counter()
        self._refused: Counter[str] = Counter()
        self._lock = threading.Lock()

    def __deepcopy__(self, memo: dict[int, Any]) -> "Pass":
        # PyTorch copies its configuration often. Only the counts change, and they stay here.
        return self

    def __repr__(self) -> str:
        return f"<rewright.Pass {self._stage} {self._rules.compiled.digest()}>"


def _listing(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} {count}" for name, count in counts.items()) or "nothing"
