"""One call of register_replacement, and the graphs that its functions trace to."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import GraphModule, Node

from rewright._error import Error
from rewright._ops.names import SYMBOLIC, Function
from rewright._torch import (
    FunctionalTensorMode,
    dispatch_functionalize,
    functorch_config,
    inductor_config,
    tree_flatten,
    tree_is_leaf,
    tree_leaves,
    tree_unflatten,
)


class Trace:
    """A traced function. `inputs` has a node for each leaf of its arguments, then any tangents."""

    def __init__(self, module: GraphModule) -> None:
        self.module = module
        self.nodes: list[Node] = list(module.graph.nodes)
        self.inputs = [node for node in self.nodes if node.op == "placeholder"]
        self.outputs: list[Any] = tree_leaves(self.nodes[-1].args)
        # The calls that only compute with sizes.
        self.sizes = {node for node in self.nodes if _is_size(node)}

    def writes(self) -> list[Node]:
        schemas = ((node, getattr(node.target, "_schema", None)) for node in self.nodes)
        return [node for node, schema in schemas if schema and schema.is_mutable]


def _is_size(node: Node) -> bool:
    if node.op != "call_function" or node.meta.get("unbacked_bindings"):
        return False
    return isinstance(node.meta.get("val"), (*SYMBOLIC, int, float))


@dataclass(eq=False)
class Registration:
    """A search function, its replacement, and all that says how to trace and check them.

    A *leaf* is one tensor or number of the arguments, which may be lists. `leaves` are those of the
    examples, with the values of `scalars` in their places.
    """

    name: str
    search_fn: Function
    replace_fn: Function
    trace_fn: Function
    examples: Sequence[object]
    extra_check: Callable[[Any], object] | None
    scalars: Mapping[str, float]
    exclusive: Sequence[str]

    def __post_init__(self) -> None:
        self.parameters = list(inspect.signature(self.search_fn).parameters)
        arguments = self._example_arguments()
        self.leaves, self._structure = tree_flatten(arguments)
        self._is_flat = all(map(tree_is_leaf, arguments))
        self.leaf_names = [
            name if tree_is_leaf(argument) else f"{name}_{index}"
            for name, argument in zip(self.parameters, arguments, strict=True)
            for index in range(len(tree_leaves(argument)))
        ]
        # By the number that stands for it in a trace, the leaf of each scalar.
        self.scalar_leaves = {
            self.scalars[name]: index
            for index, name in enumerate(self.leaf_names)
            if name in self.scalars
        }
        self.exclusive_leaves = [i for i, n in enumerate(self.leaf_names) if n in self.exclusive]
        self.example = self.search(self.leaves)
        self.leaf_names += [node.name for node in self.example.inputs[len(self.leaves) :]]
        # Which outputs are replaced. The others are None, or inputs that are passed on.
        self.root_indices = [
            index
            for index, output in enumerate(self.example.outputs)
            if isinstance(output, Node) and output.op == "call_function"
            if output not in self.example.outputs[:index]
        ]
        if not self.root_indices:
            raise self.error("the search function computes nothing from its arguments")

    def _example_arguments(self) -> list[object]:
        if len(set(self.scalars.values())) != len(self.scalars):
            raise self.error("two names in scalar_workaround have the same value")
        needed = [name for name in self.parameters if name not in self.scalars]
        if len(self.examples) < len(needed):
            raise self.error(f"example_inputs has nothing for {needed[len(self.examples)]}")
        given = {**dict(zip(needed, self.examples, strict=False)), **self.scalars}
        return [given[name] for name in self.parameters]

    def error(self, problem: str) -> Error:
        return Error(f"the pattern {self.name}: {problem}")

    def arguments(self, leaves: Sequence[object]) -> list[Any]:
        own = list(leaves[: len(self.leaves)])
        return own if self._is_flat else list(tree_unflatten(own, self._structure))

    def roots(self, trace: Trace) -> list[Any]:
        return [trace.outputs[index] for index in self.root_indices]

    def search(self, leaves: Sequence[object]) -> Trace:
        return self._trace(self.search_fn, leaves)

    def replacement(self, leaves: Sequence[object]) -> Trace:
        """Its writes to its own tensors are made functional, as they are in the graph."""
        trace = self._trace(self.replace_fn, leaves)
        if trace.writes():
            trace = self._trace(_functional(self.replace_fn, self), leaves)
        self._check_outputs(trace)
        return trace

    def _check_outputs(self, replacement: Trace) -> None:
        old, new = self.example.outputs, replacement.outputs
        if len(old) != len(new):
            raise self.error(f"it gives {len(old)} results, and its replacement {len(new)}")
        for index, source in enumerate(self.example.inputs):
            for before, after in zip(old, new, strict=True):
                if before is source and after is not replacement.inputs[index]:
                    name = self.leaf_names[index]
                    raise self.error(f"replacing its own input {name} is not supported")

    def _trace(self, function: Function, leaves: Sequence[object]) -> Trace:
        # make_fx takes names from a function's code, which a method's `self` would upset.
        def call(*arguments: object) -> object:
            return function(*arguments)

        with functorch_config.patch(functionalize_rng_ops=False):
            return Trace(self.trace_fn(call, self.arguments(leaves)))


def _functional(function: Function, registration: Registration) -> Function:
    def call(*arguments: object) -> object:
        tensors = [each for each in tree_leaves(arguments) if isinstance(each, torch.Tensor)]
        versions = [tensor._version for tensor in tensors]
        result = function(*arguments)
        if versions != [tensor._version for tensor in tensors]:
            raise registration.error(
                "a replacement that writes its input is not supported: use auto_functionalized"
            )
        return result

    def functional(*arguments: object) -> object:
        with inductor_config.patch(enable_auto_functionalized_v2=False):
            return dispatch_functionalize(call, FunctionalTensorMode())(*arguments)

    return functional
