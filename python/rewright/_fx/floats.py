"""The nodes of a graph that stand for Dynamo's dynamic floats, and putting numbers in their place.

Dynamo passes such a float as an f64 tensor of rank 0. Its own graph reads that with `.item()`,
which gives a SymFloat. Before the joint hooks, PyTorch turns `x + item` into `x + cast(tensor)`,
and arithmetic on floats into arithmetic on such tensors.
"""

from collections.abc import Collection
from typing import Any, NamedTuple

import torch
from torch.fx import Graph, Node
from torch.fx.node import map_arg

from rewright._torch import OpOverload

from .host import Host
from .inputs import captured_source
from .order import sorted_nodes
from .transaction import Transaction

_aten = torch.ops.aten
_CAST = torch.ops.prims.convert_element_type.default
_LITERALS = (_aten.scalar_tensor.default, _aten.full.default)
# The ops that PyTorch gives a float as a tensor. These take a number for either operand.
_ARITHMETIC = (_aten.add.Tensor, _aten.sub.Tensor, _aten.mul.Tensor, _aten.div.Tensor)
# And these have another overload for a number as the second.
_WITH_NUMBER: dict[object, object] = {
    _aten.pow.Tensor_Tensor: _aten.pow.Tensor_Scalar,
    **{op.Tensor: op.Scalar for op in (_aten.eq, _aten.ne, _aten.lt, _aten.le, _aten.gt, _aten.ge)},
}


class _Float(NamedTuple):
    value: float
    # The symbols of the dynamic floats that it is computed from.
    symbols: frozenset[str]


def symbolic_float(source: Node) -> torch.SymFloat | None:
    """The float that an input of Dynamo's graph carries, if it carries one."""
    if not getattr(source.meta.get("grapharg"), "pass_arg_as_tensor", False):
        return None
    value = getattr(source.meta.get("example_value"), "item_memo", None)
    return value if isinstance(value, torch.SymFloat) else None


class Floats:
    """Where one graph reads the floats of `symbols`, which some of the inputs `captured` carry."""

    def __init__(self, graph: Graph, symbols: Collection[str], captured: list[Node]) -> None:
        self._graph = graph
        self._symbols = symbols
        self._captured = captured
        self._found: dict[Node, _Float] = {}
        with Host.outside_dispatch_modes():
            for node in sorted_nodes(graph):
                if found := self._evaluate(node):
                    self._found[node] = found
        # For each symbol, the calls that could take a number for it.
        self.readers: dict[str, set[Node]] = {}
        for node, found in self._found.items():
            for symbol in found.symbols:
                self.readers.setdefault(symbol, set()).update(self._readers_of(node))

    def substitute(self, symbols: Collection[str], transaction: Transaction) -> None:
        """Gives the graph the form that it would have if these floats were static."""
        transaction.begin([self._graph._root, *self._graph.nodes])
        for node, found in self._found.items():
            if found.symbols and found.symbols.issubset(symbols):
                for reader in self._readers_of(node):
                    target = _WITH_NUMBER.get(reader.target) if _is_tensor(node) else None
                    _replace(transaction, reader, node, found.value, target)
                    _drop_idle_casts(transaction, reader)
        transaction.erase(node for node in reversed(self._found) if node.op != "placeholder")

    def _evaluate(self, node: Node) -> _Float | None:
        value = _example(node)
        if isinstance(value, torch.SymFloat):
            return self._evaluate_symbolic(value)
        elif _is_tensor(node) and value.dim() == 0 and value.is_floating_point():
            return self._evaluate_tensor(node)
        return None

    def _evaluate_symbolic(self, value: Any) -> _Float | None:
        symbols = frozenset(symbol.name for symbol in value.node.expr.free_symbols)
        if not symbols or not symbols.issubset(self._symbols):
            return None
        return _Float(float(value.node.hint), symbols)

    def _evaluate_tensor(self, node: Node) -> _Float | None:
        if node.op == "placeholder":
            source = captured_source(node.meta.get("desc"), self._captured)
            carried = symbolic_float(source) if source else None
            return None if carried is None else self._evaluate_symbolic(carried)
        inputs = node.all_input_nodes
        if not all(each in self._found and _is_double(each) for each in inputs):
            return None
        if node.target is _CAST:
            return self._found[inputs[0]]
        if not _is_double(node) or not isinstance(node.target, OpOverload):
            return None
        if node.target not in _LITERALS and torch.Tag.pointwise not in node.target.tags:
            return None
        args, kwargs = map_arg(
            (node.args, node.kwargs),
            lambda each: torch.tensor(self._found[each].value, dtype=torch.float64, device="cpu"),
        )
        symbols = frozenset[str]().union(*(self._found[each].symbols for each in inputs))
        return _Float(node.target(*args, **kwargs).item(), symbols)

    def _readers_of(self, node: Node) -> list[Node]:
        users = [user for user in node.users if user not in self._found and user.op != "output"]
        return [user for user in users if not _is_tensor(node) or _takes_number(user, node)]


def _example(node: Node) -> Any:
    return node.meta.get("val", node.meta.get("example_value"))


def _is_tensor(node: Node) -> bool:
    return isinstance(_example(node), torch.Tensor)


def _is_double(node: Node) -> bool:
    return _is_tensor(node) and _example(node).dtype == torch.float64 and _example(node).is_cpu


def _takes_number(user: Node, operand: Node) -> bool:
    """Whether the call would give the same with a number in the place of the tensor."""
    if user.target not in _ARITHMETIC and user.target not in _WITH_NUMBER:
        return False
    if user.target in _WITH_NUMBER and user.args[0] is operand:
        return False
    other = user.args[user.args[0] is operand]
    if not isinstance(other, Node) or not _is_tensor(other):
        return False
    tensor = _example(other)
    return torch.result_type(tensor, _example(operand)) == torch.result_type(tensor, 1.0)


def _replace(
    transaction: Transaction, user: Node, old: Node, new: Any, target: object = None
) -> None:
    args, kwargs = map_arg((user.args, user.kwargs), lambda each: new if each is old else each)
    transaction.change(user, target or user.target, args, kwargs)


def _drop_idle_casts(transaction: Transaction, node: Node) -> None:
    """In half precision, PyTorch follows the call with a cast to the dtype that it has."""
    for cast in list(node.users):
        if cast.target is _CAST and _is_tensor(node) and cast.args[1] == _example(node).dtype:
            for user in list(cast.users):
                _replace(transaction, user, cast, node)
            transaction.erase([cast])
