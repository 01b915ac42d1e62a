"""The graphs within a graph: the bodies of higher-order ops, and submodules that are called."""

import copy
from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any, NamedTuple

import torch
from torch.fx import Graph, GraphModule, Node

from rewright._torch import assign_attr, wrap_with_autocast, wrap_with_set_grad_enabled

from .bodies import note_writes_around
from .inputs import attribute
from .modes import Modes, Timeline


class Nested(NamedTuple):
    path: str
    module: GraphModule
    modes: Modes | None  # in pre-grad, those under which it runs

    def entered(self) -> Any:
        """A context in which the graph can be rewritten as if it stood alone."""
        return self.modes.applied() if self.modes else nullcontext()


def nested_graphs(graph: Graph, stage: str) -> list[Nested]:
    """At any depth, each once, and each before the graph that has it.

    A graph that is called under several modes has types that hold for one only, and is left out.
    """
    found = list(_walk(graph, stage, "", set()))
    counts = Counter(nested.module for nested in found)
    return [nested for nested in found if counts[nested.module] == 1]


def _walk(
    graph: Graph, stage: str, prefix: str, seen: set[tuple[GraphModule, Modes | None]]
) -> Iterator[Nested]:
    children = list(_children(graph))
    timeline = Timeline(graph) if children and stage == "pre_grad" else None
    for node, module in children:
        for caller in _callers(node):
            modes = _modes(timeline, caller) if timeline else None
            note_writes_around(module, caller)
            if (module, modes) in seen:
                continue
            seen.add((module, modes))
            nested = Nested(f"{prefix}{node.target}", module, modes)
            with nested.entered():
                within = list(_walk(module.graph, stage, f"{nested.path}.", seen))
            yield from (*within, nested)


def _callers(node: Node) -> list[Node]:
    return list(node.users) if node.op == "get_attr" and node.users else [node]


def _children(graph: Graph) -> Iterator[tuple[Node, GraphModule]]:
    for node in (*graph.find_nodes(op="get_attr"), *graph.find_nodes(op="call_module")):
        if isinstance(module := attribute(node), GraphModule):
            yield node, module


def _modes(timeline: Timeline, caller: Node) -> Modes:
    """An exported program has a subgraph for each block that changes a mode."""
    modes = timeline.at(caller)
    args: tuple[Any, ...] = caller.args
    if caller.target is wrap_with_set_grad_enabled:
        return modes._replace(grad=args[0])
    if caller.target is wrap_with_autocast:
        device, dtype, enabled = args[:3]
        dtype = dtype or dict(modes.autocast).get(device) or torch.get_autocast_dtype(device)
        return modes.with_autocast(device, dtype if enabled else None)
    return modes


def copy_with_nested(module: GraphModule) -> GraphModule:
    """A module with its own graphs, at every depth, and the same tensors."""
    made = GraphModule(module, copy.deepcopy(module.graph))
    made.meta.update(module.meta)
    children = {str(node.target): child for node, child in _children(module.graph)}
    for path, child in children.items():
        assign_attr(copy_with_nested(child), made, path)
    return made
