"""Which step of Inductor has called a pass. A hook is not told, so this reads the stack."""

import inspect
from typing import Any

import torch
from torch.fx import Graph, Node

from rewright._torch import MutationType, TracingContext, functorch_config, inductor_config


def is_uncached_post_grad() -> bool:
    """Whether this is a post-grad hook of a compilation that no cache will store."""
    variables = _variables_of("_compile_fx_inner")
    if "cache_info" not in variables or functorch_config.bundled_autograd_cache:
        return False
    cache_info = variables["cache_info"]
    return cache_info is None or cache_info["cache_state"] == "bypass"


def inputs_to_freeze(graph: Graph) -> set[Node]:
    """At a joint hook, the inputs that Inductor will next make constants, and fold."""
    context = TracingContext.try_get()
    if not inductor_config.freezing or context is None or context.fw_metadata is None:
        return set()
    module = _variables_of("fw_compiler_freezing").get("aot_autograd_model")
    if module is None or module.graph is not graph:
        return set()
    metadata = context.fw_metadata
    aliased = {output.base_idx for output in metadata.output_info}
    count = len(context.params_flat_unwrap_subclasses or ())
    return {
        node
        for position, node in enumerate(graph.find_nodes(op="placeholder")[:count])
        if metadata.input_info[position].mutation_type == MutationType.NOT_MUTATED
        and position not in aliased
        and not _is_quantized(node.meta.get("val"))
    }


def _is_quantized(weight: object) -> bool:
    """Inductor does not fold the cast that widens such a weight, nor anything after that."""
    return isinstance(weight, torch.Tensor) and weight.itemsize == 1 and weight.dtype != torch.bool


def _variables_of(function: str) -> dict[str, Any]:
    """The locals of the nearest caller of that name, if there is one."""
    frame = inspect.currentframe()
    while frame and frame.f_code.co_name != function:
        frame = frame.f_back
    return frame.f_locals if frame else {}
