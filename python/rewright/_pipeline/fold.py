"""Evaluates the calls that read only constants, and leaves their results as attributes."""

from collections.abc import Callable, Collection, Iterable

import torch
from torch.fx import GraphModule, Interpreter, Node

from rewright._fx.fakes import storage_of, tensors_in
from rewright._fx.inputs import FLAGS, attribute
from rewright._fx.modes import Modes
from rewright._native import CONSTANT


def fold_constants(
    module: GraphModule,
    calls: Collection[Node],
    params: Iterable[object],
    modes_at: Callable[[Node], Modes],
) -> None:
    """`calls` are those that may be evaluated now, and `params` the values of inputs."""
    interpreter = Interpreter(module)
    known = interpreter.env = _constant_attributes(module, params)
    for node in list(module.graph.nodes):
        if node in calls and all(source in known for source in node.all_input_nodes):
            with modes_at(node)._replace(grad=False).applied():
                value = known[node] = interpreter.run_node(node)
            if isinstance(value, torch.Tensor):
                known[_replace(module, node, value)] = value
                _erase_unused(module, node, known)
    for node in list(known):
        _erase_unused(module, node, known)


def _constant_attributes(module: GraphModule, params: Iterable[object]) -> dict[Node, object]:
    """The engine takes attributes to be apart, but one may be a view of another that is written."""
    values = {node: attribute(node) for node in module.graph.find_nodes(op="get_attr")}
    frozen = {node: value for node, value in values.items() if node.meta.get(FLAGS, 0) & CONSTANT}
    others = [*params, *(value for node, value in values.items() if node not in frozen)]
    live = set(map(storage_of, tensors_in(others)))
    return {n: v for n, v in frozen.items() if live.isdisjoint(map(storage_of, tensors_in(v)))}


def _replace(module: GraphModule, node: Node, value: torch.Tensor) -> Node:
    name = f"folded_{node.name}"
    while hasattr(module, name):
        name += "_"
    module.register_buffer(name, value.detach())
    with module.graph.inserting_before(node):
        folded = module.graph.create_node("get_attr", name)
    folded.meta = {**node.meta, FLAGS: CONSTANT}
    folded.meta.pop("eager_input_vals", None)
    node.replace_all_uses_with(folded)
    return folded


def _erase_unused(module: GraphModule, first: Node, known: dict[Node, object]) -> None:
    """Each weight goes as soon as it is no longer needed, so that memory does not double."""
    pending = [first]
    while pending:
        node = pending.pop()
        if node.users or node not in known:
            continue
        pending += node.all_input_nodes
        del known[node]
        module.graph.erase_node(node)
        if node.op == "get_attr" and not module.graph.find_nodes(op=node.op, target=node.target):
            path, _, name = str(node.target).rpartition(".")
            delattr(module.get_submodule(path), name)
