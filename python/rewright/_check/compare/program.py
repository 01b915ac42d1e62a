"""A graph as a list of steps, which can be run as it is or in double precision."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch.fx import Graph, Node

from rewright._check.common.description import leaves
from rewright._check.common.example import CPU, invoke
from rewright._fx.inputs import attribute

# These let a run change each argument that is no node, and each result.
Adapter = Callable[[Any], Any]


class ProgramStep(NamedTuple):
    node: Node
    target: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class Run(NamedTuple):
    outputs: list[torch.Tensor]
    values: dict[Node, Any]


class Program:
    """A snapshot of a graph's calls, which stays as it is when the graph is later rewritten."""

    def __init__(self, graph: Graph, inputs: list[Node]) -> None:
        self.inputs = inputs
        self.constants: dict[Node, Any] = {}
        self.steps: list[ProgramStep] = []
        for node in graph.nodes:
            if node.op == "output":
                self.outputs: list[Node] = list(node.args[0])
            elif node.op.startswith("call_"):
                self.steps.append(ProgramStep(node, node.target, node.args, node.kwargs))
            elif node not in inputs:
                self.constants[node] = attribute(node)

    def run(
        self,
        inputs: Sequence[torch.Tensor],
        argument: Adapter | None = None,
        result: Adapter | None = None,
    ) -> Run:
        values: dict[Node, Any] = dict(zip(self.inputs, inputs, strict=True))
        values.update({n: result(v) if result else v for n, v in self.constants.items()})

        def resolve(item: Any) -> Any:
            if isinstance(item, Node):
                return values[item]
            if isinstance(item, list):
                return [resolve(part) for part in item]
            if isinstance(item, tuple):
                return tuple(resolve(part) for part in item)
            if isinstance(item, torch.device):
                return CPU
            return argument(item) if argument else item

        for node, target, args, kwargs in self.steps:
            keywords = {name: resolve(item) for name, item in kwargs.items()}
            value = invoke(target, resolve(args), keywords)
            values[node] = result(value) if result else value
        outputs = [leaf for leaf in leaves(resolve(self.outputs)) if leaf is not None]
        return Run([torch.as_tensor(output) for output in outputs], values)

    def arguments(self) -> list[Any]:
        """The constants among the arguments of all steps."""
        found = leaves([[step.args, step.kwargs] for step in self.steps])
        return [item for item in found if not isinstance(item, Node)]
