"""Applies one rule to an example, with the same engine and pass that a user's graph would meet."""

import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import torch
from torch.fx import Graph, Node

from rewright import _native
from rewright._check.common import example as examples
from rewright._check.common.devices import moved
from rewright._check.common.example import Example, Input, autocasting, learns
from rewright._error import Error
from rewright._fx.evaluate import map_leaves
from rewright._ops.names import Names
from rewright._pass import Pass
from rewright._plan import Stage
from rewright._rules import RuleSet
from rewright._torch import FakeTensorMode

from .absent import TRACED_BY_DEVICE, as_if_on, without_the_device
from .program import Program


@dataclass(frozen=True)
class Source:
    file: str
    include: tuple[str, ...]
    settings: tuple[tuple[str, str], ...]
    disabled: tuple[str, ...] = ()

    def compile(self, only: str | None = None) -> _native.Rules:
        return _native.Rules(
            (self.file,), self.include, {}, Names(), self.settings, only, self.disabled
        )


class Rewritten(NamedTuple):
    """An example on which the rule fired, as a program before and a program after."""

    example: Example
    inputs: list[Input]
    before: Program
    after: Program
    with_gradients: bool
    follows_a_refusal: bool = False  # of another match


class NotFired(Exception):
    """The message says why, and completes "the engine ..."."""

    def __init__(self, why: str, refusals: Iterable[str] = (), is_error: bool = False) -> None:
        super().__init__(why)
        self.refusals = frozenset(refusals)
        self.is_error = is_error


class _Compiled(RuleSet):
    def __init__(self, rules: _native.Rules, externs: dict[str, Callable[..., object]]) -> None:
        self.compiled = rules
        self.externs = externs


class Engine:
    """Turns an Example into an FX graph, and runs a Pass of the one rule on it."""

    def __init__(
        self,
        rules: _native.Rules,
        externs: Mapping[str, Callable[..., object]],
        trains: bool = True,
    ) -> None:
        self._rules = rules
        self._externs = externs
        self._for_inference: bool = json.loads(rules.describe())["rules"][0]["for_inference"]
        self._trains = trains and not self._for_inference
        self._fake_mode = FakeTensorMode()

    def apply(self, example: Example) -> Rewritten:
        inputs = [node for node in example.nodes if isinstance(node, Input)]
        graph, sources = _graph_of(example)
        before = _program(example, graph, sources)
        try:
            with_gradients = self._record_values(example, inputs, before)
        except Exception as error:  # a GPU's kernel may reject what the CPU's took
            raise NotFired(f"was given no graph, as the pattern raised {summary(error)}") from None
        rewrite = self._pass(example)
        try:
            with _modes_of(example):
                rewrite(graph)
        except Error as error:
            raise NotFired(f"stopped: {str(error).splitlines()[0]}", is_error=True) from None
        if not rewrite.fired:
            reasons = " and ".join(f"'{reason}'" for reason in sorted(rewrite.refused))
            why = f"refused for {reasons}" if reasons else "found no match"
            raise NotFired(why, rewrite.refused)
        after = _program(example, graph, sources)
        return Rewritten(example, inputs, before, after, with_gradients, bool(rewrite.refused))

    def objection(self, example: Example) -> str:
        """The engine's own words for why the rule does not fire, or ""."""
        inputs = [node for node in example.nodes if isinstance(node, Input)]
        graph, sources = _graph_of(example)
        try:
            self._record_values(example, inputs, _program(example, graph, sources))
            with _modes_of(example):
                (rule,) = json.loads(self._pass(example).explain(graph, format="json"))["rules"]
        except Exception:  # as in `apply`, which has said so
            return ""
        return next((why["message"] for miss in rule["misses"] for why in miss["reasons"]), "")

    def _pass(self, example: Example) -> Pass:
        externs = {name: self._extern(name, example) for name in self._rules.externs()}
        rules = _Compiled(self._rules, externs)
        if example.device != example.runs_on:
            rules.untraced = TRACED_BY_DEVICE
        return Pass._of(rules, cast(Stage, example.stage), None, self._for_inference)

    def _extern(self, name: str, example: Example) -> Callable[..., object]:
        return self._externs.get(name) or (lambda *_: example.answers.setdefault(name, True))

    def _record_values(self, example: Example, inputs: list[Input], program: Program) -> bool:
        """Gives each node its example value. True if some input needs a gradient."""
        is_early = example.stage == "pre_grad"
        may_learn = is_early and self._trains
        tensors = [
            node.value.detach().requires_grad_(may_learn and learns(node)) for node in inputs
        ]
        try:
            values = program.values_on_device(tensors)
        except RuntimeError:  # an op has no derivative, or writes a leaf
            tensors = [node.value for node in inputs]
            values = program.values_on_device(tensors)
        for node, value in values.items():
            value = example.laid_out(node.target, value) if node.op == "call_function" else value
            if example.device != example.runs_on:
                value = as_if_on(example.device, self._fake_mode, value)
            node.meta["example_value" if is_early else "val"] = value
        return any(tensor.requires_grad for tensor in tensors)


def summary(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:200]}"


def _modes_of(example: Example) -> AbstractContextManager[Any]:
    if example.device != example.runs_on:
        return without_the_device(example.autocast)
    return autocasting(example.runs_on, example.autocast)


def _program(example: Example, graph: Graph, sources: list[Node]) -> Program:
    return Program(graph, sources, example.runs_on, example.autocast)


def _graph_of(example: Example) -> tuple[Graph, list[Node]]:
    """The graph, and the node that takes the value of each input."""
    module = torch.nn.Module()
    graph = Graph(owning_module=module)  # type: ignore[arg-type]
    inputs = [node for node in example.nodes if isinstance(node, Input)]
    made: dict[examples.Node, Node] = {}
    for node in sorted(inputs, key=lambda node: node.kind in ("constant", "parameter")):
        if node.kind in ("constant", "parameter"):
            name, tensor = f"tensor{len(made)}", moved(node.value.detach(), example.runs_on)
            tensor._is_frozen_param = node.kind == "constant"
            setattr(module, name, tensor)
            made[node] = graph.create_node("get_attr", name, name=node.name)
        else:
            made[node] = graph.create_node("placeholder", f"input{len(made)}", name=node.name)
    sources = [made[node] for node in inputs]

    def resolve(item: Any) -> Any:
        if isinstance(item, torch.device):
            return example.device
        return made[item] if isinstance(item, examples.Node) else item

    for each in example.nodes:
        if isinstance(each, examples.Call):
            form = "call_method" if isinstance(each.target, str) else "call_function"
            args, kwargs = map_leaves((each.args, each.kwargs), resolve)
            made[each] = graph.create_node(form, each.target, args, kwargs)
        elif each.kind == "computed":
            made[each] = graph.call_function(torch.ops.aten.alias.default, (made[each],))
        made[each].meta.update(each.meta)
    graph.output(tuple(made[node] for node in example.outputs))
    return graph, sources
