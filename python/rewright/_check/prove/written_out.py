"""A program with the `means` clause of each custom op in the place of its call."""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Graph, Node

from rewright._check.common.example import CPU, find_op
from rewright._check.compare.program import Program, ProgramStep
from rewright._fx.evaluate import map_leaves
from rewright._torch import HigherOrderOperator, OpOverload

from .calls import Calls
from .cases import Cases
from .declarations import Declaration, Declarations
from .interpreter import Interpreter
from .primitives import Primitives, missing
from .values import OPAQUE, Gap, Tensor, read_all

_NO_ELEMENTS = missing("a real tensor has no formula")


class Real(Tensor):
    """One that PyTorch has computed, with the node that computes it."""

    def __init__(self, data: torch.Tensor, node: Node) -> None:
        super().__init__(tuple(data.shape), data.dtype, _NO_ELEMENTS)
        self.data, self.node = data, node


class _RealCalls(Calls):
    """Runs each call that a clause makes, and keeps it as a step of a program."""

    def __init__(self, interpreter: Interpreter, own: Declarations) -> None:
        super().__init__(interpreter, own)
        self.steps: list[ProgramStep] = []
        self._graph = Graph()  # only to name nodes

    def new_node(self) -> Node:
        return self._graph.placeholder("meant")

    def _kept(self, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Node:
        self.steps.append(ProgramStep(self.new_node(), target, args, kwargs))
        return self.steps[-1].node

    def call(self, name: str, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        arguments = read_all(arguments)
        if name == "python::index":
            arguments[1] = tuple(arguments[1])
        for overload in [] if name == "python::index" else self._own.overloads(name):
            if (operands := self._bound(overload, arguments, keywords)) is not None:
                pairs = list(zip(overload.parameters, operands, strict=True))
                arguments = [value for each, value in pairs if not each.keyword_only]
                keywords = {each.name: value for each, value in pairs if each.keyword_only}
                if "device" in keywords:  # a Program puts the new tensor on its own device
                    keywords["device"] = CPU
                name = overload.name
                break
        if name.startswith("prims::convert_element_type"):
            name = "aten::to.dtype"
        return self.run(find_op(name), arguments, keywords)

    def run(self, target: Any, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
        def taking(member: str) -> Any:
            def take(item: Any) -> Any:
                return (
                    getattr(item, member)
                    if isinstance(item, Real)
                    else None
                    if item is OPAQUE
                    else item
                )

            return map_leaves((tuple(arguments), keywords), take)

        args, kwargs = taking("data")
        return self._wrapped(target(*args, **kwargs), self._kept(target, *taking("node")))

    def _wrapped(self, value: Any, node: Node) -> Any:
        if isinstance(value, list | tuple):
            picks = (self._kept(operator.getitem, (node, i), {}) for i in range(len(value)))
            return [*map(self._wrapped, value, picks)]
        return Real(value, node) if isinstance(value, torch.Tensor) else value


class Writer:
    """Evaluates clauses on real tensors."""

    def __init__(self, declarations: Declarations) -> None:
        self._declarations = declarations
        self._interpreter = Interpreter(Primitives(Cases()), declarations)
        self._calls = self._interpreter.calls = _RealCalls(self._interpreter, declarations)

    def real(self, item: Any) -> Any:
        """An argument as an operand of a clause."""
        return Real(item, self._calls.new_node()) if isinstance(item, torch.Tensor) else item

    def meaning(self, op: Declaration, operands: list[Any]) -> list[Any] | None:
        """Of each result, and then of each written argument. None if no clause applies."""
        for clause in op.clauses["means"]:
            frame = dict(enumerate(operands))
            holds = clause.condition is None or self._interpreter.evaluate(clause.condition, frame)
            if holds and not isinstance(holds, Gap):
                return [read_all(self._interpreter.evaluate(item, frame)) for item in clause.items]
        return None

    def declared(self, op: Declaration, operands: list[Any]) -> list[Any] | Gap:
        return self._calls.declared(op, operands)

    def program(self, old: Program, inputs: Sequence[torch.Tensor]) -> Program | None:
        """None if it has no call to write out. Raises what a meaning does."""
        values = old.run(inputs).values
        for step in old.steps:
            self._calls.steps.append(self._written(step, values) or step)
        return None if self._calls.steps == old.steps else old.with_steps(self._calls.steps)

    def _written(self, step: ProgramStep, values: dict[Node, Any]) -> ProgramStep | None:
        """The last of the steps that take its place. The others are kept on the way."""
        is_wrapped = isinstance(step.target, HigherOrderOperator)
        target, *args = step.args if is_wrapped else (step.target, *step.args)
        op = self._declaration(target)
        if op is None or (op.needs_wrapper and not is_wrapped):
            return None
        given = dict(zip((each.name for each in op.parameters), args, strict=False)) | step.kwargs
        written = [each.name for each in op.parameters if each.written]
        if bases := given.get("_all_bases"):  # version 2 of the wrapper, where it writes no views
            if [given.get(f"_{name}_base_index") for name in written] != list(range(len(bases))):
                return None
            if any(key.endswith(("_size", "_slice_dim")) and key.startswith("_") for key in given):
                return None
            given |= dict(zip(written, bases, strict=True))

        def operand(item: Any) -> Any:
            is_tensor = isinstance(item, Node) and isinstance(values[item], torch.Tensor)
            return (
                Real(values[item], item)
                if is_tensor
                else values[item]
                if isinstance(item, Node)
                else item
            )

        operands = [
            _as_lists(map_leaves(given.get(each.name, each.default), operand))
            for each in op.parameters
        ]
        results = self.meaning(op, operands)
        if results is None:
            return None
        # A write broadcasts its value over the buffer.
        for place, name in enumerate(written[: len(results) - len(op.results)], len(op.results)):
            buffer = operand(given.get(name))
            if isinstance(buffer, Real) and isinstance(results[place], Real):
                arguments = [results[place], list(buffer.shape)]
                results[place] = self._calls.run(torch.ops.aten.expand.default, arguments, {})
        if is_wrapped and not op.results:
            results.insert(0, None)
        whole = self._like(
            results if is_wrapped or len(op.results) > 1 else results[0], values[step.node]
        )
        return ProgramStep(
            step.node,
            torch.ops.aten.alias.default if isinstance(whole, Node) else list,
            (whole,),
            {},
        )

    def _declaration(self, target: Any) -> Declaration | None:
        if not isinstance(target, OpOverload):
            return None
        op = self._declarations.ops.get(f"{target._schema.name}.{target._overloadname}")
        return op if op and op.is_custom and op.clauses["means"] else None

    def _like(self, value: Any, model: Any) -> Any:
        """Its nodes, with the dtypes that the kernel gives."""
        if isinstance(value, list):
            return [*map(self._like, value, model)]
        if not isinstance(value, Real):
            return value
        if value.dtype != model.dtype:
            value = self._calls.run(torch.ops.aten.to.dtype, [value, model.dtype], {})
        return value.node


def _as_lists(value: Any) -> Any:
    return [*map(_as_lists, value)] if isinstance(value, list | tuple) else value
