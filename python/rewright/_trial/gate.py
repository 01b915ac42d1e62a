"""Notes the rewrites of one compilation, in order, and can hold some of them back."""

import hashlib
import os
import re
import uuid
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import torch
from torch.fx import Graph, Node
from torch.fx.node import map_arg

from rewright._fx.host import Host
from rewright._fx.meta import module_name
from rewright._options import call_pass
from rewright._plan import current_gate
from rewright._torch import INFERENCE_AWARE_PASSES, CompileContext, CustomGraphPass

_FRAME = re.compile(r'^ *File "(.*)", line (\d+), in (.*)(?:\n(?! *File ") +(.*))?', re.M)
_PYTORCHS, _OURS = (os.path.dirname(file) + os.sep for file in (torch.__file__, __file__))


class Rewrite(NamedTuple):
    rule: str
    stage: str
    op: str  # that of the node where the rule matched
    module: str
    stack_trace: str

    def line(self) -> str:
        """The innermost of the model's own lines, or else of PyTorch's. "" if there is none."""
        frames = [f for f in _FRAME.findall(self.stack_trace) if not f[0].startswith(_OURS)]
        frames = [f for f in frames if not f[0].startswith(_PYTORCHS)] or frames
        if not frames:
            return ""
        file, number, function, code = frames[-1]
        return f"{file}:{number} in {function}" + (f", code: {code}" if code else "")


@dataclass
class _Run:
    """The rewrites of one run of the engine."""

    compilation: object
    attempt: int
    rewrites: list[Rewrite] = field(default_factory=list)


class Gate:
    """It lets the first `limit` rewrites be made, and none by a rule in `barred`.

    Not every run of the engine counts. A pass may try its rules and discard the result, and Dynamo
    may start a frame again. The rewrites of such a run are taken back when the next one begins.
    """

    def __init__(self, limit: int | None = None, barred: Collection[str] = ()) -> None:
        self._limit = limit
        self._barred = barred
        self._runs: list[_Run] = []
        self._count = 0
        # Of the latest run, while its pass is being called.
        self._host: Host | None = None
        self._roots: list[Node] = []
        # A digest of each graph that Inductor goes on to lower.
        self.graphs: list[str] = []

    @property
    def rewrites(self) -> list[Rewrite]:
        return [rewrite for run in self._runs for rewrite in run.rewrites]

    def __call__(self, host: Host, rule: str, number: int) -> bool:
        if host is not self._host:
            self._begin_run(host)
        if rule in self._barred or self._count == self._limit:
            return False
        node = host.origin(number)
        op = getattr(node.target, "__name__", str(node.target))
        rewrite = Rewrite(rule, host.stage, op, module_name(node), _stack_trace(node))
        self._runs[-1].rewrites.append(rewrite)
        self._roots.append(node)
        self._count += 1
        return True

    def _begin_run(self, host: Host) -> None:
        is_same_graph = self._host is not None and self._host.graph is host.graph
        if is_same_graph and not any(node._erased for node in self._roots):
            self._keep(self._runs[:-1])
        self._runs.append(_Run(*_attempt()))
        self._host, self._roots = host, []

    def _keep(self, runs: list[_Run]) -> None:
        self._runs = runs
        self._count = sum(len(run.rewrites) for run in runs)

    def watch(self, call: Callable[[], None]) -> None:
        """Makes the call of a pass with this gate in force."""
        compilation, attempt = _attempt()
        self._keep([r for r in self._runs if r.compilation != compilation or r.attempt >= attempt])
        token = current_gate.set(self)
        try:
            call()
        finally:
            current_gate.reset(token)
            self._host, self._roots = None, []

    def note_graph(self, graph: Graph) -> None:
        """Names are left out, since they tell how a node came to be."""
        numbers = {node: f"%{number}" for number, node in enumerate(graph.nodes)}
        calls = [
            (str(node.target), map_arg((node.args, node.kwargs), numbers.__getitem__))
            for node in graph.nodes
            if node.op != "placeholder"
        ]
        self.graphs.append(hashlib.sha256(repr(calls).encode()).hexdigest())


class Gated(CustomGraphPass):
    """The passes of one hook, run under a gate. A backward graph may come in another thread."""

    def __init__(self, gate: Gate, passes: list[Callable[..., object]]) -> None:
        self._gate = gate
        self._passes = passes
        self._uuid = uuid.uuid4().hex

    def __call__(self, graph: Graph, **told: object) -> None:
        for each in self._passes:
            self._gate.watch(partial(call_pass, each, graph, told))

    def uuid(self) -> str:
        """No stored graph has it, so that none can hide a rule or be taken for a whole result."""
        return self._uuid

    def __deepcopy__(self, memo: dict[int, object]) -> "Gated":
        return self


for _aware in INFERENCE_AWARE_PASSES:
    _aware.register(Gated)


def _attempt() -> tuple[object, int]:
    context = CompileContext.try_get()
    return (context.compile_id, context.attempt) if context else (None, 0)


def _stack_trace(node: Node) -> str:
    """A node that one of Inductor's passes made may have none, and takes that of a neighbour."""
    traces = (each.stack_trace for each in (node, *node.users, *node.all_input_nodes))
    return next(filter(None, traces), "")
