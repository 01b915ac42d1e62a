"""Holds a trace against the place in a graph where the engine found its ops."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import torch
from torch.fx import Graph, Node

from rewright._error import Error
from rewright._fx.inputs import attribute
from rewright._ops.names import SYMBOLIC
from rewright._torch import FakeTensor, statically_known_true, unset_fake_temporarily

from .trace import Trace

# Constants of these types may follow from the arguments' types, so another trace may have others.
VARYING = (int, float, torch.dtype, torch.device)
# Keywords that one way of tracing states, and another leaves to their defaults.
RESULT_SETTINGS = ("dtype", "layout", "device", "pin_memory", "non_blocking")


class Unsupported(Error, AttributeError):
    """A name that Inductor's pattern matcher has, and this one lacks."""


def refuse_attribute(owner: str, name: str) -> NoReturn:
    raise Unsupported(f"rewright.inductor does not support {owner}{name}")


@dataclass(init=False, eq=False)
class Match:
    """What an `extra_check` is given. Its nodes are the graph's own, and must not be edited."""

    __module__ = "rewright.inductor"

    graph: Graph
    args: list[Any]
    kwargs: dict[str, Any]
    nodes: list[Node]
    _outputs: list[Node | None]

    @classmethod
    def _of(cls, kwargs: dict[str, Any], nodes: list[Node], outputs: list[Node | None]) -> "Match":
        made = cls()
        made.graph, made.args, made.kwargs = nodes[0].graph, [], kwargs
        made.nodes, made._outputs = nodes, outputs
        return made

    def output_nodes(self) -> list[Node | None]:
        return list(self._outputs)

    def output_node(self) -> Node:
        return next(node for node in self._outputs if node is not None)

    def __getattr__(self, name: str) -> NoReturn:
        refuse_attribute("Match.", name)


class Mismatch(Exception):
    """Says why a place is no match."""


class Comparison:
    """Walks a trace and a graph together, down from their roots, and raises Mismatch.

    With `scalars`, which maps a number to the input that it stands for, only the outline is
    compared, and not the constants that may vary.
    """

    def __init__(self, trace: Trace, scalars: Mapping[float, int] | None = None) -> None:
        self._trace = trace
        self._scalars = scalars
        # What the graph has for each node of the trace.
        self.found: dict[Node, Any] = {}
        # The graph's calls, each after its operands.
        self.calls: list[Node] = []

    def compare(self, wanted: Any, given: Any, user: Node) -> None:
        if type(wanted) is Node:
            self._compare_node(wanted, given, user)
        elif isinstance(wanted, list | tuple):
            self._compare_items(wanted, given, user)
        elif self._scalars is None or user.target is operator.getitem:
            _compare_constant(wanted, given, user)
        elif type(wanted) in (int, float) and wanted in self._scalars:
            self._compare_node(self._trace.inputs[self._scalars[wanted]], given, user)

    def _compare_items(self, wanted: Sequence[Any], given: Any, user: Node) -> None:
        if isinstance(given, list | tuple) and len(given) == len(wanted):
            for ours, theirs in zip(wanted, given, strict=True):
                self.compare(ours, theirs, user)
        elif self._scalars is None or not is_varying(wanted, self._trace, self._scalars):
            raise _differs(wanted, given, user)

    def _compare_node(self, wanted: Node, given: Any, user: Node) -> None:
        if wanted in self.found:
            if self.found[wanted] != given:
                raise _differs(self.found[wanted], given, user)
        elif wanted.op == "placeholder":
            self.found[wanted] = given
        elif wanted in self._trace.sizes:
            if self._scalars is None:
                _compare_constant(wanted.meta["val"], given, user)
        elif wanted.op == "get_attr":
            if self._scalars is None and not _holds_same_tensor(wanted, given):
                raise _differs("another constant", given, user)
        else:
            self._compare_call(wanted, given, user)

    def _compare_call(self, wanted: Node, given: Any, user: Node) -> None:
        if not isinstance(given, Node) or given.target is not wanted.target:
            raise _differs(wanted.target, getattr(given, "target", given), user)
        if len(given._args) != len(wanted._args):
            raise _differs(wanted.args, given.args, given)
        for ours, theirs in zip(wanted._args, given._args, strict=True):
            self.compare(ours, theirs, given)
        if wanted._kwargs or given._kwargs:
            self._compare_keywords(wanted, given)
        self.found[wanted] = given
        self.calls.append(given)

    def _compare_keywords(self, wanted: Node, given: Node) -> None:
        for name in {**wanted.kwargs, **given.kwargs}:
            if name not in RESULT_SETTINGS or not hasattr(wanted.target, "_schema"):
                self.compare(_keyword(wanted, name), _keyword(given, name), given)
            elif self._scalars is None:
                _compare_constant(_setting(wanted, name), _setting(given, name), given)


def is_varying(value: object, trace: Trace, scalars: Mapping[float, int]) -> bool:
    """Whether an outline takes anything in the place of this argument."""
    if isinstance(value, list | tuple):
        return all(is_varying(item, trace, scalars) for item in value)
    if isinstance(value, Node):
        return value in trace.sizes or value.op == "get_attr"
    return type(value) in VARYING and value not in scalars


def _keyword(node: Node, name: str) -> object:
    if name in node.kwargs:
        return node.kwargs[name]
    op: Any = node.target if hasattr(node.target, "_schema") else node.args[0]
    return next((each.default_value for each in op._schema.arguments if each.name == name), None)


def _setting(node: Node, name: str) -> object:
    if name in ("pin_memory", "non_blocking"):
        return bool(node.kwargs.get(name))
    return getattr(node.meta.get("val"), name, node.kwargs.get(name))


def _compare_constant(wanted: Any, given: Any, user: Node) -> None:
    value = given.meta.get("val", given) if type(given) is Node else given
    if isinstance(value, SYMBOLIC) or isinstance(wanted, SYMBOLIC):
        numbers = all(isinstance(each, (*SYMBOLIC, int, float)) for each in (wanted, value))
        is_same = numbers and statically_known_true(wanted == value)
    else:
        is_same = not isinstance(value, torch.Tensor) and wanted == value
    if not is_same:
        raise _differs(wanted, given, user)


def _holds_same_tensor(wanted: Node, given: object) -> bool:
    if not isinstance(given, Node) or given.op != "get_attr":
        return False
    ours, theirs = (real_tensor(node) for node in (wanted, given))
    if ours is None or theirs is None:
        return False
    if (ours.dtype, ours.device) != (theirs.dtype, theirs.device):
        return False
    with unset_fake_temporarily():
        return torch.equal(ours, theirs)


def real_tensor(node: Node) -> torch.Tensor | None:
    value = attribute(node)
    if isinstance(value, FakeTensor):
        return value.constant
    return value if isinstance(value, torch.Tensor) else None


def _differs(wanted: object, given: object, user: Node) -> Mismatch:
    return Mismatch(f"{user.name} has {given} where the search function has {wanted}")
