"""What `node.meta` holds, and what it must hold after an edit."""

import re
import sys
from collections.abc import Iterable
from typing import Any

import torch
from torch._ops import OpOverload
from torch.fx import Graph, Node
from torch.fx.proxy import _COPY_META_FIELDS

# Like id(), which is slower, since it calls the process's audit hooks.
identity = object.__hash__

# The value of a node that has none.
MISSING: Any = object()

REGION = "mutation_region_id"

# What a new node takes from the one that it stands in for: where it came from, and how to treat it.
INHERITED = frozenset(
    {
        *_COPY_META_FIELDS,
        "ac_graph_id",
        "autograd_backward",
        "custom",
        "from_node",
        "fwd_nn_module_stack",
        "fwd_source_fn_stack",
        "low_precision_pointwise_barrier",
        "nn_module_stack",
        "partitioner_tag",
        "recompute",
        "seq_nr",
        "source_fn_stack",
        "stack_trace",
    }
)

_RESHAPES = re.compile(
    r"(as_strided|detach|resize\w*|set|(un)?squeeze|swap\w+|t|transpose)_(\..*)?"
)


def inherit(meta: dict[str, Any], origin: Node, target: object) -> None:
    for key, value in origin.meta.items():
        if key in INHERITED:
            meta[key] = value
    for key in ("custom", "from_node"):  # later passes edit these in place
        if meta.get(key) is not None:
            meta[key] = meta[key].copy()
    if "original_aten" in meta and isinstance(target, OpOverload):
        meta["original_aten"] = target


def has_stale_value(node: Node, value: object) -> bool:
    """Dynamo runs `x.unsqueeze_(0)` on the value of `x`, which then shows the later shape."""
    if not isinstance(value, torch.Tensor) or not (value.is_inference() or value._version):
        return False
    holders = [node]
    for holder in holders:
        for user in holder.users:
            if user.meta.get("example_value") is value and user not in holders:
                if _RESHAPES.fullmatch(getattr(user.target, "__name__", str(user.target))):
                    return True
                holders.append(user)
    return False


def has_mutation_regions(graph: Graph) -> bool:
    """Inductor's matcher numbers the regions between writes, unless the first node has a number."""
    return REGION in next(iter(graph.nodes)).meta


def any_writes(nodes: Iterable[Node]) -> bool:
    """Whether a node has a schema that writes, or is what Inductor's matcher takes for a write."""
    matcher = sys.modules.get("torch._inductor.pattern_matcher")
    reading_ops = set()
    for node in nodes:
        target = node.target
        if identity(target) in reading_ops:
            continue
        if not isinstance(target, OpOverload):
            if matcher is None or matcher.is_mutation_op(node):
                return True
        elif target._schema.is_mutable:
            return True
        else:
            reading_ops.add(identity(target))
    return False
