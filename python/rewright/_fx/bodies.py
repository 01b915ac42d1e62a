"""What needs a gradient in the body of a loop.

Dynamo traces a body once, on the values that the loop starts from. What a later round is given may
need a gradient though those did not, and the loop's backward pass takes one for all of them.
"""

from collections.abc import Sequence

import torch
from torch.fx import Node

from .fakes import tensors_in
from .modes import Timeline

LOOPS = frozenset({"associative_scan", "scan", "while_loop"})


def may_come_to_need_gradient(nodes: Sequence[Node], timeline: Timeline) -> set[Node]:
    """The floats that come from the inputs in grad mode. There are none outside a loop's body."""
    first = next((node for node in nodes if "source_fn_stack" in node.meta), None)
    if first is None or LOOPS.isdisjoint(name for name, _ in first.meta["source_fn_stack"][:-1]):
        return set()
    found: set[Node] = set()
    for node in nodes:
        is_reached = node.op == "placeholder" or not found.isdisjoint(node.all_input_nodes)
        holds_floats = any(map(_is_float, tensors_in(node.meta.get("example_value"))))
        if is_reached and holds_floats and not _detaches(node) and timeline.at(node).grad:
            found.add(node)
    return found


def needing_gradient(value: object) -> object:
    if isinstance(value, torch.Tensor) and _is_float(value):
        return value.detach().requires_grad_()
    return value


def _is_float(tensor: torch.Tensor) -> bool:
    return tensor.dtype.is_floating_point or tensor.dtype.is_complex


def _detaches(node: Node) -> bool:
    return node.target in ("detach", torch.detach, torch.ops.aten.detach.default)
