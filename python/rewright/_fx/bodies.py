"""What holds of a graph because it is the body of a higher-order op.

Inductor calls a pass on each body by itself, and only its nodes' meta tells whose it is.
"""

from collections.abc import Callable, Sequence

import torch
from torch.fx import Graph, GraphModule, Node

from rewright._torch import inductor_config, is_contiguous_or_false

from .fakes import tensors_in
from .modes import Modes

_LOOPS = frozenset({"associative_scan", "scan", "while_loop"})
# These stay in the graph, and its other nodes were traced for the types that they gave.
_TYPED_ONCE = _LOOPS | {"cond", "invoke_subgraph", "map_impl", "switch"}
_TRACED_AGAIN = {"map_impl", "scan"}
_WRITTEN_AROUND = "rewright_written_around"  # a key of a body's own meta


def _callers(nodes: Sequence[Node]) -> set[str]:
    """The higher-order ops around the graph.

    The last name in a call's stack is its own. But in a body that PyTorch has traced again, to
    differentiate it, all nodes have the stack of the caller, and only there has the output one.
    """
    meta = nodes[-1].meta
    if whole := meta.get("source_fn_stack") or meta.get("fwd_source_fn_stack"):
        return {name for name, _ in whole}
    stacks = (node.meta.get("source_fn_stack") for node in nodes if node.op.startswith("call_"))
    return {name for name, _ in next(filter(None, stacks), [])[:-1]}


def must_keep_result_types(nodes: Sequence[Node]) -> bool:
    """Also in a graph that trains a `scan`, whose gradients take their strides from the results."""
    scans = nodes[-1].graph.find_nodes(op="call_function", target=torch.ops.higher_order.scan)
    return any(map(_needs_gradient, scans)) or not _TYPED_ONCE.isdisjoint(_callers(nodes))


def is_written_around(graph: Graph, nodes: Sequence[Node]) -> bool:
    """Whether the graph around this one may write what this takes or gives.

    A checkpoint's body has the very example values of that graph, which have seen all its writes.
    """
    if getattr(graph.owning_module, "meta", {}).get(_WRITTEN_AROUND):
        return True
    if not _callers(nodes):
        return False
    return _was_written([*graph.find_nodes(op="placeholder"), *nodes[-1].all_input_nodes])


def note_writes_around(body: GraphModule, call: Node) -> None:
    if _was_written([call, *call.all_input_nodes]):
        body.meta[_WRITTEN_AROUND] = True


def _was_written(nodes: Sequence[Node]) -> bool:
    tensors = tensors_in([node.meta.get("example_value") for node in nodes])
    return any(not tensor.is_inference() and tensor._version for tensor in tensors)


def is_loop_body(nodes: Sequence[Node]) -> bool:
    return not _LOOPS.isdisjoint(_callers(nodes))


def forbids_seeded_ops(nodes: Sequence[Node]) -> bool:
    """Under `fallback_random`, Inductor chains the ops that take a seed, attention among them.

    It then traces the body of a `scan` or a `map` again, which fails on such a chain.
    """
    return bool(inductor_config.fallback_random) and not _TRACED_AGAIN.isdisjoint(_callers(nodes))


def has_fragile_strides(nodes: Sequence[Node]) -> bool:
    """Whether the graph is the body of a `scan`, and is given a tensor that is not contiguous.

    To differentiate a body, PyTorch turns its views into contiguous copies, and then demands that
    each carried value and its gradient keep their strides. Any rewrite may decide whether they do.
    """
    if "scan" not in _callers(nodes):
        return False
    values = (node.meta.get("example_value") for node in nodes if node.op == "placeholder")
    return not all(map(is_contiguous_or_false, tensors_in(list(values))))


def may_come_to_need_gradient(
    nodes: Sequence[Node], modes_at: Callable[[Node], Modes]
) -> set[Node]:
    """In a loop's body, the floats that come from the inputs in grad mode.

    Dynamo traces a body on the values that the loop starts from. What a later round is given may
    need a gradient though those did not, and the loop's backward pass takes one for all of them.
    """
    found: set[Node] = set()
    for node in nodes:
        is_reached = node.op == "placeholder" or not found.isdisjoint(node.all_input_nodes)
        holds_floats = any(map(_is_float, tensors_in(node.meta.get("example_value"))))
        if is_reached and holds_floats and not _detaches(node) and modes_at(node).grad:
            found.add(node)
    return found


def needing_gradient(value: object) -> object:
    if isinstance(value, torch.Tensor) and _is_float(value):
        return value.detach().requires_grad_()
    return value


def _needs_gradient(node: Node) -> bool:
    return any(tensor.requires_grad for tensor in tensors_in(node.meta.get("example_value")))


def _is_float(tensor: torch.Tensor) -> bool:
    return tensor.dtype.is_floating_point or tensor.dtype.is_complex


def _detaches(node: Node) -> bool:
    return node.target in ("detach", torch.detach, torch.ops.aten.detach.default)
