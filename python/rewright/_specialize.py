"""Has Dynamo make a dynamic float static, where that lets a rule fire.

The rules are tried with each float's present value in its place, and that trial is undone. If they
fire more than on the graph as it is, the floats that made the difference are specialized.

A guard is not enough for that. PyTorch's caches know a graph without the values of its dynamic
floats, and keep no guard on them, so a graph that has taken such a value must never be stored.
Dynamo has to trace the frame again, and put the number in the graph that the keys are made from.

- In pre-grad we do what an op with a `float` parameter does, which is to add a guard. AOTAutograd
  then restarts Dynamo, once for all such floats, before it stores anything.
- The later stages come after that step, and so restart Dynamo themselves.

Each value costs a compilation, and Dynamo allows a frame only a few. So a float that keeps
changing, as a temperature does, is soon left dynamic.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

import torch
from torch.fx import Graph, Node

from ._fx.floats import Floats, symbolic_float
from ._fx.host import Host
from ._fx.inductor import is_uncached_post_grad
from ._fx.transaction import Transaction
from ._native import ERASED
from ._plan import Report
from ._torch import (
    InstructionTranslator,
    ShortenTraceback,
    TensorifyScalarRestartAnalysis,
    TensorifyState,
    callback_handler,
    guard_scalar,
    is_tensorify_enabled,
)

Run = Callable[[Graph], tuple[Host, Report]]

# The most values for which one float is specialized in one frame.
_MOST_VALUES = 3

# The symbols that are static only until the present compilation ends.
_static_for_now: set[str] = set()


class Restart(ShortenTraceback, TensorifyScalarRestartAnalysis):
    """Dynamo traces the frame again for the second class. Inductor lets the first pass."""


class _Trial(NamedTuple):
    fired: Counter[str]
    erased: set[Node]


def specialize_floats(
    graph: Graph, captured: list[Node], stage: str, run: Run, transaction: Transaction
) -> Restart | None:
    """Gives what the caller must now raise, or else leaves any edits in `transaction`."""
    values = _dynamic_floats(captured)
    if not values or _is_backward(graph, stage) or not is_tensorify_enabled():
        return None
    floats = Floats(graph, values.keys(), captured)
    wanted = _Search(graph, floats, run).wanted() if floats.readers else set()
    if not wanted:
        return None
    _forget_later(wanted)
    # With no cache, Inductor takes a restart for an error. But a guard is then enough.
    if stage == "pre_grad" or is_uncached_post_grad():
        for symbol in wanted:
            guard_scalar(values[symbol])
        floats.substitute(wanted, transaction)
        return None
    for symbol in wanted:
        TensorifyState.specialize(symbol)
    return Restart("a rule needs the value of a dynamic float", first_useful_frame=None)


class _Search:
    """Finds the floats whose values the rules need."""

    def __init__(self, graph: Graph, floats: Floats, run: Run) -> None:
        self._graph = graph
        self._floats = floats
        self._run = run

    def wanted(self) -> set[str]:
        symbols = set(self._floats.readers)
        best = self._try(symbols)
        if not best.fired:
            return set()
        plain = self._try(())
        if not best.fired - plain.fired:
            return set()
        needed = self._read_by(best.erased - plain.erased)
        if needed != symbols and best.fired - self._try(needed).fired:
            # A rule looked at a node that it left in place, so each other float is put to the test.
            for symbol in sorted(symbols - needed):
                if not best.fired - self._try(symbols - {symbol}).fired:
                    symbols.remove(symbol)
            return symbols
        return needed

    def _read_by(self, nodes: set[Node]) -> set[str]:
        return {symbol for symbol, readers in self._floats.readers.items() if readers & nodes}

    def _try(self, symbols: Collection[str]) -> _Trial:
        with Transaction(self._graph) as transaction:
            self._floats.substitute(symbols, transaction)
            host, report = self._run(self._graph)
            erased = [
                n for n, flags in host.edits.items() if flags & ERASED and n < len(host.nodes)
            ]
            transaction.undo()
        return _Trial(Counter(report.fired), {host.nodes[number] for number in erased})


def _dynamic_floats(captured: list[Node]) -> dict[str, torch.SymFloat]:
    """By symbol, the floats that Dynamo would put a number for if it were told to."""
    values = {}
    for source in captured:
        value = symbolic_float(source)
        if value is None or not value.node.expr.is_Symbol:
            continue
        # It cannot for a float that is first read within a subgraph.
        is_read_here = all(user.target == "item" for user in source.users)
        if is_read_here and not TensorifyState.should_specialize(value.node.expr.name):
            values[value.node.expr.name] = value
    return {symbol: value for symbol, value in values.items() if not _keeps_changing(symbol, value)}


def _keeps_changing(symbol: str, value: torch.SymFloat) -> bool:
    """Notes the value in the frame's state, which lasts as long as its compiled graphs do."""
    state = InstructionTranslator.current_tx().output.frame_state
    if state is None:  # the frame is traced once, as for an export
        return False
    seen = state.setdefault("rewright_floats", {}).setdefault(symbol, set())
    seen.add(value.node.hint)
    return len(seen) > _MOST_VALUES


def _forget_later(symbols: Iterable[str]) -> None:
    """Dynamo would go on specializing these unasked, and their namesakes in other frames too."""
    _static_for_now.update(symbols)
    if _forget not in callback_handler.end_callbacks:
        callback_handler.register_end_callback(_forget)


def _forget(_: object) -> None:
    TensorifyState.force_specializations.difference_update(_static_for_now)
    _static_for_now.clear()


def _is_backward(graph: Graph, stage: str) -> bool:
    """Such a graph is compiled when it is too late to restart."""
    inputs = graph.find_nodes(op="placeholder")
    return stage != "joint" and any(node.name.startswith("tangents") for node in inputs)
