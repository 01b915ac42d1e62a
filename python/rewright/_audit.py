"""Checks PyTorch's positions of static inputs against what the inputs are."""

import warnings

from torch.fx import Graph, Node

from ._fx.inputs import captured_inputs, captured_source, described_flags
from ._native import STATIC
from ._rules import log
from ._torch import (
    BackwardTokenAOTInput,
    CustomGraphPass,
    SyntheticBaseAOTInput,
    TangentAOTInput,
    TracingContext,
    ViewBaseAOTInput,
)

_OF_BACKWARD = (TangentAOTInput, BackwardTokenAOTInput)
# PyTorch passes one base in the place of inputs that overlap, which is not any of them.
_MERGED = (ViewBaseAOTInput, SyntheticBaseAOTInput)


class StaticAudit(CustomGraphPass):
    """A pass for a post-grad hook. It warns if torch.compile has the wrong inputs as static."""

    __module__ = "rewright"

    def __call__(self, graph: Graph) -> None:
        context = TracingContext.try_get()
        captured = captured_inputs()
        inputs = graph.find_nodes(op="placeholder")
        if not (context and context.fw_metadata and captured and _is_forward(inputs)):
            log.debug("static inputs are not audited: this is no forward graph of Dynamo's")
            return
        listed = set(context.fw_metadata.static_input_indices)
        static, missed, extra = [], [], []
        for position, node in enumerate(inputs):
            description = node.meta["desc"]
            source = captured_source(description, captured)
            name = f"{_name(source or node)} (input {position})"
            if described_flags(description, captured) & STATIC:
                static.append(position)
                missed += [name] * (position not in listed)
            elif position in listed and not isinstance(description, _MERGED):
                extra.append(name)
        extra += [f"input {i}, which does not exist" for i in sorted(listed) if i >= len(inputs)]
        log.info("static inputs: %s, and PyTorch has %s", static, sorted(listed))
        if missed or extra:
            faults = [f"it leaves out {', '.join(missed)}"] * bool(missed)
            faults += [f"it wrongly includes {', '.join(extra)}"] * bool(extra)
            warnings.warn(
                f"rewright: torch.compile has the static inputs {sorted(listed)}, but they are "
                f"{static}: {'; '.join(faults)}. CUDA graphs may copy more, or be recorded again",
                stacklevel=2,
            )

    def uuid(self) -> None:
        """A cache hit would skip the audit, so the caches are bypassed."""


def _is_forward(inputs: list[Node]) -> bool:
    """The inputs of a subgraph have no description, nor have values saved for backward."""
    descriptions = [node.meta.get("desc") for node in inputs]
    return bool(inputs) and all(d and not isinstance(d, _OF_BACKWARD) for d in descriptions)


def _name(node: Node) -> str:
    """As the program spells it, if Dynamo knows."""
    name = getattr(getattr(node, "_dynamo_source", None), "name", node.name)
    return str(name() if callable(name) else name)
