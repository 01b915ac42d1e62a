"""Whether a graph is for inference, so that no gradient will be taken through it.

This is asked at every call of a pass, and so looks only at the graph's ends and its set of targets.
"""

from collections.abc import Iterator

import torch
from torch.fx import Graph, Node

from rewright._torch import (
    TracingContext,
    autograd_grad,
    get_aot_compilation_context,
    grad_increment_nesting,
    make_dual,
    set_grad_enabled,
    wrap_with_set_grad_enabled,
)

from .fakes import tensors_in
from .inputs import captured_inputs

# The functions by which a graph takes a derivative within itself.
_DIFFERENTIATING = frozenset(
    {"grad", "backward", *(f.__name__ for f in (autograd_grad, grad_increment_nesting, make_dual))}
)


def is_for_inference(graph: Graph, stage: str) -> bool:
    if stage != "pre_grad" and (name := name_in_aot_autograd()):
        return name.endswith("inference")
    # Inductor calls a pass on each subgraph, which alone does not tell.
    if captured := captured_inputs():
        graph = captured[0].graph
    inputs = graph.find_nodes(op="placeholder", sort=False)
    outputs = [node for end in graph.find_nodes(op="output") for node in end.all_input_nodes]
    if _differentiates(graph) or any(map(_has_history, outputs)):
        return False
    if stage != "pre_grad" and any(node.name.startswith("tangents_") for node in inputs):
        return False
    if not any("example_value" in node.meta or "val" in node.meta for node in outputs):
        return False  # no run was recorded, in any mode
    if not torch.is_grad_enabled() and not _turns_grad_on(graph):
        return True
    sources = [*inputs, *graph.find_nodes(op="get_attr")]
    if any("example_value" in node.meta for node in outputs):
        # Dynamo guards which inputs need a gradient.
        return not any(tensor.requires_grad for tensor in _examples(sources))
    # A weight that passed no gradient on shows that the graph was traced without grad mode.
    is_traced = all("tensor_meta" in node.meta for node in outputs)
    return stage == "pre_grad" and is_traced and any(map(_was_traced_with_grad, sources))


def name_in_aot_autograd() -> str:
    """Such as "0_inference" or "0_forward", while AOTAutograd has a graph compiled."""
    context = TracingContext.try_get()
    names = context.aot_graph_name if context else get_aot_compilation_context()[0]
    return names[0] if names else ""


def _differentiates(graph: Graph) -> bool:
    targets = (target for _, target in graph._find_nodes_lookup_table.table)
    return any(getattr(target, "__name__", "") in _DIFFERENTIATING for target in targets)


def _turns_grad_on(graph: Graph) -> bool:
    switches = (set_grad_enabled, wrap_with_set_grad_enabled)
    found = (graph.find_nodes(op="call_function", target=switch) for switch in switches)
    return any(node.args[0] for nodes in found for node in nodes)


def _examples(nodes: list[Node]) -> Iterator[torch.Tensor]:
    return (tensor for node in nodes for tensor in tensors_in(node.meta.get("example_value")))


def _was_traced_with_grad(node: Node) -> bool:
    """A `val` has been detached, but this was taken before."""
    return bool(getattr(node.meta.get("tensor_meta"), "requires_grad", False))


def _has_history(node: Node) -> bool:
    """A view that is made without grad mode says that it needs a gradient, but passes none on."""
    if node.op in ("placeholder", "get_attr"):
        return False
    if "example_value" not in node.meta:
        return _was_traced_with_grad(node)
    bases = (tensor if tensor._base is None else tensor._base for tensor in _examples([node]))
    return any(base.grad_fn is not None for base in bases)
