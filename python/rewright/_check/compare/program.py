"""A graph as a list of steps, which can be run as it is or in double precision."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch.fx import Graph, Node
from torch.fx.node import map_arg

from rewright._check.common.cuda_faults import ATTENTION, attention_as_on_cuda, known_faults
from rewright._check.common.description import leaves
from rewright._check.common.devices import CPU, moved, watching
from rewright._check.common.example import autocasting, invoke_on, is_custom, word_of
from rewright._fx.fakes import tensors_in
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

    def tensors(self) -> list[torch.Tensor]:
        return tensors_in(list(self.values.values()))

    def has_infinite_half(self) -> bool:
        return any(t.dtype == torch.float16 and t.isinf().any() for t in self.tensors())


class Program:
    """A snapshot of a graph's calls, which stays as it is when the graph is later rewritten."""

    def __init__(
        self,
        graph: Graph,
        inputs: list[Node],
        device: torch.device = CPU,
        autocast: torch.dtype | None = None,
    ) -> None:
        self.device = device
        self.autocast = autocast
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

    def with_steps(self, steps: list[ProgramStep]) -> "Program":
        made = copy.copy(self)
        made.steps = steps
        return made

    def run(
        self,
        inputs: Sequence[torch.Tensor],
        argument: Adapter | None = None,
        result: Adapter | None = None,
    ) -> Run:
        """The inputs and the results are on the CPU, wherever the ops run."""
        values = self.values_on_device(inputs, argument, result)
        if self.device != CPU:
            values = moved(values, CPU)
        outputs = leaves(map_arg(self.outputs, values.__getitem__))
        return Run([torch.as_tensor(each) for each in outputs if each is not None], values)

    def values_on_device(
        self,
        inputs: Sequence[torch.Tensor],
        argument: Adapter | None = None,
        result: Adapter | None = None,
    ) -> dict[Node, Any]:
        device = self.device
        values: dict[Node, Any] = dict(zip(self.inputs, inputs, strict=True))
        values.update({n: result(v) if result else v for n, v in self.constants.items()})
        if device != CPU:
            values = moved(values, device)

        def resolve(item: Any) -> Any:
            if isinstance(item, Node):
                return values[item]
            if isinstance(item, list):
                return [resolve(part) for part in item]
            if isinstance(item, tuple):
                return tuple(resolve(part) for part in item)
            if isinstance(item, torch.device):
                return device
            return argument(item) if argument else item

        with watching(device), autocasting(device, self.autocast):
            for node, target, args, kwargs in self.steps:
                keywords = {name: resolve(item) for name, item in kwargs.items()}
                value = invoke_on(device, target, resolve(args), keywords)
                values[node] = result(value) if result else value
        return values

    def faults_on_cuda(self, run: Run, counts_nan: bool) -> list[str]:
        """What is known to go wrong there with the operands of this run."""
        faults = []
        for _, target, args, kwargs in self.steps:
            if not is_custom(target):
                given, named = map_arg((args, kwargs), run.values.__getitem__)
                faults += known_faults(word_of(target), given, named, counts_nan)
        return faults

    def as_on_cuda(self) -> "Program":
        """With the results that a kernel there is known to give."""
        steps = [
            step._replace(target=attention_as_on_cuda) if _is_attention(step.target) else step
            for step in self.steps
        ]
        return self.with_steps(steps)

    def arguments(self) -> list[Any]:
        """The constants among the arguments of all steps."""
        found = leaves([[step.args, step.kwargs] for step in self.steps])
        return [item for item in found if not isinstance(item, Node)]


def _is_attention(target: object) -> bool:
    return word_of(target) == ATTENTION and not is_custom(target)
