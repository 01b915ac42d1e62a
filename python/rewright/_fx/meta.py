"""What `node.meta` holds, and what it must hold after an edit."""

import re
from collections.abc import Iterable
from typing import Any

import torch
from torch.fx import Graph, Node

from rewright._torch import (
    OpOverload,
    is_pattern_matcher_loaded,
    kernel_side_table,
    pattern_matcher,
    triton_kernel_wrapper_functional,
    triton_kernel_wrapper_mutation,
)

# Like id(), which is slower, since it calls the process's audit hooks.
identity = object.__hash__

# The value of a node that has none.
MISSING: Any = object()

REGION = "mutation_region_id"

# Inductor finds the product in the body of a flex_gemm again by its target.
_PRESERVED = "preserve_flex_gemm_gemm_op"
_PRODUCTS = {
    identity(getattr(torch.ops.aten, name).default) for name in ("mm", "addmm", "bmm", "baddbmm")
}

# A new node takes every key of the one that it stands in for, but for these.
NOT_INHERITED = frozenset(
    {
        # They describe the old value.
        "example_value",
        "fake_result",
        "tensor_meta",
        "type",
        "unbacked_bindings",
        "val",
        # They describe the old call and its arguments.
        "_allow_mixed_dtype_folding",
        "chunking",
        "distributed_autotune",
        "eager_input_vals",
        "is_wrapped",
        "local_map_kwargs",
        "manual_bucket_node_type",
        "nested_region_config",
        "only_clone_these_tensors",
        "quant_options",
        "user_cache_hash",
        _PRESERVED,
        # They describe its place in the graph.
        "MODULE_TYPE",
        "node_idx",
        "view_of",
        REGION,
        # They belong to an input or to the output.
        "desc",
        "grapharg",
        "original_output_strides",
        "output_stack_traces",
        "rewright_flags",
        "rewright_lifted",
        "steal_arg",
        "tensor_dict",
        "user_visible_output_idxs",
    }
)

# How later passes are to treat a node: its checkpoint, stream and side of a joint graph.
DIRECTIVES = (
    "ac_graph_id",
    "custom",
    "partitioner_tag",
    "recompute",
    "saved_tensor_with_no_vc_check",
)

# A wrapper has the module as one of its `*args`.
_VARIABLE = re.compile(r"\bL\['args'\]\[\d+\]|\b[LG]\['\w+'\]")
# An attribute, a quoted name, or an index.
_STEP = re.compile(r"\.([^.,[)]+)|'([^']*)'|\[(-?\d+)\]")

_RESHAPES = re.compile(
    r"(as_strided|detach|resize\w*|set|(un)?squeeze|swap\w+|t|transpose)_(\..*)?"
)


def inherit(meta: dict[str, Any], origin: Node, target: object) -> None:
    for key, value in origin.meta.items():
        if key not in NOT_INHERITED:
            meta[key] = value
    for key in ("custom", "from_node"):  # later passes edit these in place
        if meta.get(key) is not None:
            meta[key] = meta[key].copy()
    if "original_aten" in meta and isinstance(target, OpOverload):
        meta["original_aten"] = target


def placement(node: Node) -> tuple[object, ...]:
    """The node's stream and memory pool, as Inductor's matcher compares them. Empty by default."""
    custom = node.meta.get("custom")
    if not custom:
        return ()
    found = custom.get("stream", 0), custom.get("mempool"), custom.get("mempool_device")
    return () if found == (0, None, None) else found


def module_name(node: Node) -> str:
    """The innermost module that made the call, as `named_modules()` has it. "" if there is none."""
    stack = node.meta.get("nn_module_stack") or node.meta.get("fwd_nn_module_stack")
    if node.op == "call_module" and not stack:
        return str(node.target)
    if not stack:
        return ""
    entry = list(stack.values())[-1]
    path = str(entry[0] if isinstance(entry, tuple) else entry)
    # Dynamo gives Python for it: getattr(L['self']._modules['layers'], '0').experts[1]
    if variable := _VARIABLE.search(path):
        steps = _STEP.findall(path[variable.end() :])
        return ".".join(name for step in steps if (name := "".join(step)) != "_modules")
    return path


def kernel_name(node: Node) -> str | None:
    """The name of the Triton function that the node launches, or None."""
    if node.target not in (triton_kernel_wrapper_mutation, triton_kernel_wrapper_functional):
        return None
    kernel: Any = kernel_side_table.id_to_kernel.get(node.kwargs.get("kernel_idx"))  # type: ignore[arg-type]
    while hasattr(kernel, "fn"):  # an autotuner holds a kernel, which holds the function
        kernel = kernel.fn
    return getattr(kernel, "__name__", None)


def is_preserved(node: Node) -> bool:
    """Whether Inductor will look for this very call."""
    if node.meta.get(_PRESERVED):
        return True
    # Dynamo's graph of the body has no mark yet.
    return identity(node.target) in _PRODUCTS and any(
        caller[0] == "flex_gemm" for caller in node.meta.get("source_fn_stack") or ()
    )


def directives_of(node: Node) -> str | None:
    """A text that two nodes share if they are to be treated alike, or None if it has none."""
    found = [(key, node.meta[key]) for key in DIRECTIVES if node.meta.get(key) not in (None, {})]
    return ascii(found) if found else None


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
    matcher = pattern_matcher() if is_pattern_matcher_loaded() else None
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
