"""REWRIGHT_DUMP: each graph before and after a pass, as text that the tool reads."""

import itertools
import os
from pathlib import Path

from torch.fx import Graph, GraphModule, Node

from ._fx.order import sorted_nodes
from ._rules import log

_serials = itertools.count(1)


class Dump:
    """The files of one call."""

    def __init__(self, stage: str) -> None:
        folder = os.environ.get("REWRIGHT_DUMP")
        self._stem = Path(folder, f"{os.getpid()}-{next(_serials):03}.{stage}") if folder else None

    def write(self, graph: Graph, moment: str) -> None:
        if self._stem is None:
            return
        path = Path(f"{self._stem}.{moment}.py")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(_text(graph), encoding="utf-8", errors="backslashreplace")
        except OSError as error:
            log.warning("cannot write %s for REWRIGHT_DUMP: %s", path, error.strerror)


def _text(graph: Graph) -> str:
    owner = graph.owning_module
    order = sorted_nodes(graph)
    if order != list(graph.nodes):
        graph = _copy(order)
    if owner is None:
        return graph.python_code("self", verbose=True, include_stride=True, include_device=True).src
    if getattr(owner, "graph", None) is not graph:
        owner = GraphModule(owner, _copy(order))
    return owner.print_readable(print_output=False, include_stride=True, include_device=True)


def _copy(nodes: list[Node]) -> Graph:
    graph = Graph()
    copies: dict[Node, Node] = {}
    for node in nodes:
        copies[node] = graph.node_copy(node, copies.__getitem__)
    return graph
