"""What a pass can read or change in a live module, and the engine's graph does not show.

The cache's key must cover it, or the cache must be bypassed.
"""

import ctypes
import hashlib
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from rewright._fx.inputs import FLAGS, LIFTED
from rewright._fx.meta import DIRECTIVES, REGION, directives_of
from rewright._torch import COPY_META_FIELDS

# A node's type and flags are in the graph, and the rest of these follows from those or the calls.
_DERIVED = frozenset(
    {"val", "example_value", "tensor_meta", "eager_input_vals", REGION, FLAGS, LIFTED}
)
# Where a node came from. These differ between runs, or have no stable text.
_RECORDS = frozenset(
    {
        *COPY_META_FIELDS,
        *DIRECTIVES,
        "autograd_backward",
        "fwd_nn_module_stack",
        "fwd_source_fn_stack",
        "low_precision_pointwise_barrier",
        "seq_nr",
        "stack_trace",
    }
)
_SOURCE = ("stack_trace", "nn_module_stack")
_PLAIN = (torch.Tensor, torch.nn.Parameter)


def digest_of_unseen(graph: Graph, objects: dict[str, Any]) -> str | None:
    """None if something cannot be covered."""
    digest = hashlib.sha256()
    for node in graph.nodes:
        if directives_of(node):  # after a cache hit, a new node could not inherit them
            return None
        source = [node.meta.get(key) for key in _SOURCE]
        digest.update(ascii((node.name, source, _notes(node))).encode())
    for name, value in sorted(objects.items()):
        digest.update(ascii(name).encode())
        if isinstance(value, GraphModule) and not value.state_dict():
            continue  # the engine has its graph
        if type(value) not in _PLAIN or value.layout != torch.strided or value.is_quantized:
            return None
        if not value.is_meta:
            _add_bytes(digest, value)
    return digest.hexdigest()


class Unseen:
    """A snapshot of meta and tensors, taken before a custom pass.

    If the pass changed them, the engine's graph does not hold all that it did, and the result must
    not be cached.
    """

    def __init__(self, graph: Graph, objects: dict[str, Any]) -> None:
        self._notes = {node.name: _notes(node) for node in graph.nodes}
        self._objects = {name: (value, _version(value)) for name, value in objects.items()}

    def is_as_before(self, graph: Graph, objects: dict[str, Any]) -> bool:
        for name, value in objects.items():
            earlier, version = self._objects.get(name, (None, None))
            if not _is_same(value, earlier) or _version(value) != version:
                return False
        return not any(
            directives_of(node) or _notes(node) != self._notes.get(node.name, [])
            for node in graph.nodes
        )


def _notes(node: Node) -> list[tuple[str, str]]:
    return [(k, repr(v)) for k, v in node.meta.items() if k not in _DERIVED and k not in _RECORDS]


def _version(value: object) -> int:
    return value._version if isinstance(value, torch.Tensor) and not value.is_inference() else 0


def _is_same(value: Any, earlier: Any) -> bool:
    """A frozen parameter has been detached."""
    if value is earlier:
        return True
    return (
        type(value) is torch.Tensor
        and type(earlier) is torch.nn.Parameter
        and value.dtype == earlier.dtype
        and value.is_set_to(earlier)
    )


def _add_bytes(digest: Any, tensor: torch.Tensor) -> None:
    flat = tensor.detach().resolve_conj().resolve_neg().cpu().contiguous()
    digest.update((ctypes.c_char * flat.nbytes).from_address(flat.data_ptr()))
