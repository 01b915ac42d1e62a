"""REWRIGHT_DUMP: each graph before and after a pass, as text from which the tool replays it."""

import itertools
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from torch.fx import Graph

from ._error import Error
from ._fx.host import Host
from ._plan import Plan, Stage, stage_number
from ._rules import RuleSet, log

_serials = itertools.count(1)


class Dump:
    """The files of one call. The engine writes them, from a run of its own."""

    def __init__(
        self, stage: Stage, rules: Sequence[RuleSet] = (), plan: Plan | None = None
    ) -> None:
        """Without the call's rules and plan, only what is known of the graph is recorded."""
        folder = os.environ.get("REWRIGHT_DUMP")
        self._stage = stage
        self._rules = rules
        self._plan = plan or Plan(stage_number(stage), 0, ())
        self._stem = Path(folder, f"{os.getpid()}-{next(_serials):03}.{stage}") if folder else None

    @property
    def is_wanted(self) -> bool:
        return self._stem is not None

    def write(self, graph: Graph, moment: Literal["before", "after"]) -> None:
        if not self.is_wanted:
            return
        text = None
        if moment == "before":
            with suppress(Error):  # the pass will meet the same fault, and report it
                text = self._record(graph, self._plan)
        self.save(f"{moment}.py", text or self._record(graph, self._plan._replace(steps=())))

    def save(self, ending: str, text: str) -> None:
        path = Path(f"{self._stem}.{ending}")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8", errors="backslashreplace")
        except OSError as error:
            log.warning("cannot write %s for REWRIGHT_DUMP: %s", path, error.strerror)

    def _record(self, graph: Graph, plan: Plan) -> str:
        host = Host(graph, self._rules, self._stage, in_full=True)
        with host.outside_dispatch_modes():
            return host.mirror.record(plan, host)
