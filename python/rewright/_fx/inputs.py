"""What a graph's inputs and attributes are: parameters, tangents, tokens, constants or graphs."""

from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from rewright._native import CONSTANT, DISJOINT, PARAMETER, STATIC, TANGENT, TOKEN
from rewright._torch import (
    BackwardTokenAOTInput,
    BufferAOTInput,
    ForwardTokenAOTInput,
    ParamAOTInput,
    PlainAOTInput,
    SubclassGetAttrAOTInput,
    TracingContext,
    current_translator,
    is_frozen_param,
    with_effects,
)

from .inductor import inputs_to_freeze

# The key of node.meta under which a pipeline keeps these flags of an input or attribute.
FLAGS = "rewright_flags"
# The key for the attribute that an input was lifted from. native/read_fx.c reads it.
LIFTED = "rewright_lifted"
ROLES = STATIC | PARAMETER | TOKEN | TANGENT | CONSTANT | DISJOINT

_DESCRIBED = {
    ParamAOTInput: PARAMETER | STATIC,
    BufferAOTInput: STATIC,
    ForwardTokenAOTInput: TOKEN,
    BackwardTokenAOTInput: TOKEN,
}


class Inputs:
    """Gives the extension the flags of each input and attribute, and the graph of each subgraph.

    One instance serves a graph and all the graphs within it.
    """

    def __init__(self, graph: Graph, stage: str) -> None:
        self._is_joint = stage == "joint"
        self._captured = captured_inputs()
        self.to_freeze = inputs_to_freeze(graph) if self._is_joint else set()
        effects = graph.find_nodes(op="call_function", target=with_effects)
        self._tokens = {node.args[0] for node in effects}

    def input_flags(self, node: Node) -> int:
        meta = node.meta
        if FLAGS in meta:
            return int(meta[FLAGS])
        if node.op == "get_attr":
            return _attribute_flags(node)
        if self._tokens and node in self._tokens:
            return TOKEN
        if self.to_freeze and node in self.to_freeze:
            return CONSTANT | described_flags(meta.get("desc"), self._captured)
        # AOTAutograd names each tangent so. The reader of graph text goes by the same prefix.
        is_tangent = self._is_joint and str(node.target).startswith("tangents_")
        flags = TANGENT if is_tangent else 0
        description = meta.get("desc")
        if description is None:
            return flags | _captured_flags(node)
        return flags | described_flags(description, self._captured)

    @staticmethod
    def nested_graph(node: Node) -> Graph | None:
        value = attribute(node)
        return value.graph if isinstance(value, GraphModule) else None


def captured_source(description: Any, captured: list[Node]) -> Node | None:
    """The input of Dynamo's graph that an input of a later graph is, or is an inner tensor of."""
    while type(description) is SubclassGetAttrAOTInput:
        description = description.base
    is_known = isinstance(description, PlainAOTInput) and description.idx < len(captured)
    return captured[description.idx] if is_known else None


def described_flags(description: Any, captured: list[Node]) -> int:
    flags = _DESCRIBED.get(type(description))
    if flags is not None:
        return flags
    if type(description) is SubclassGetAttrAOTInput:
        return described_flags(description.base, captured)
    source = captured_source(description, captured) if captured else None
    return _captured_flags(source) if source else 0


def attribute(node: Node) -> object:
    """What a get_attr node stands for, or None if its graph has no module."""
    return attribute_at(node.graph.owning_module, str(node.target))


def attribute_at(value: object, path: str) -> object:
    for part in path.split("."):
        value = getattr(value, part, None)
    return value


def is_literal(node: Node) -> bool:
    """Whether an attribute holds Python's data, as tracing `torch.tensor(2.0)` leaves it."""
    copy = torch.ops.aten.lift_fresh_copy.default
    return bool(node.users) and all(user.target is copy for user in node.users)


def _attribute_flags(node: Node) -> int:
    value = attribute(node)
    if not isinstance(value, torch.Tensor):
        return 0
    if is_literal(node) or is_frozen_param(value):
        return STATIC | CONSTANT
    return STATIC | PARAMETER if isinstance(value, torch.nn.Parameter) else STATIC


def _captured_flags(node: Node) -> int:
    """The flags of an input of a graph that Dynamo made."""
    attributes = node.meta.get("tensor_dict")
    if not attributes or not attributes.get("_dynamo_static_input_type"):
        return 0
    is_parameter = isinstance(node.meta.get("example_value"), torch.nn.Parameter)
    return STATIC | PARAMETER if is_parameter else STATIC


def captured_inputs() -> list[Node]:
    """The inputs of the graph that Dynamo is now compiling, which PlainAOTInput counts.

    PyTorch's own list of static positions is absent in some hooks, and shifted in others.
    """
    context = TracingContext.try_get()
    frame = current_translator()
    if context is None or frame is None or frame.output.tracing_context is not context:
        return []
    if context.ddp_optimizer_ctx:  # the graph was split into several
        return []
    return list(frame.output.graph.find_nodes(op="placeholder"))
