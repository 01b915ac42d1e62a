"""Keeps the example values of an FX graph true while it is edited.

Inductor judges aliasing from the storage of these values. So a new node gets a value that shares
storage just as the real one will, and a view of a value that was replaced follows the replacement.
"""

import operator
from typing import Any

import torch
from torch.fx import Node
from torch.fx.experimental.proxy_tensor import _should_save_eager_input_vals
from torch.fx.node import map_arg

from ._evaluate import Call, Outcome
from ._fakes import storage_of, tensors_in
from ._host import Host
from ._meta import MISSING, inherited_meta
from ._modes import Modes
from ._transaction import Transaction
from ._types import TensorType, Type


class Evaluation:
    """A call on FX nodes, with what it gives for their present values."""

    def __init__(
        self, values: "Values", modes: Modes, target: Any, args: Any, kwargs: Any, *, expand: bool
    ) -> None:
        self._values = values
        self._modes = modes
        self.operands: list[Node] = []
        self._call = Call(target, *map_arg((args, kwargs), self._operand))
        self.outcome: Outcome | None = None
        if all(values.of(node) is not MISSING for node in self.operands):
            self.outcome = values.host.evaluator.outcome(self._call, modes, expand=expand)

    def _operand(self, node: Node) -> Any:
        self.operands.append(node)
        return self._values.type(self._values.of(node))

    def value(self) -> Any:
        if self.outcome is None:
            return MISSING
        operands = [self._values.of(node) for node in self.operands]
        return self._values.host.evaluator.value(self._call, self._modes, self.outcome, operands)


class Values:
    def __init__(self, host: Host, transaction: Transaction) -> None:
        self.host = host
        self.of = host.value
        self._transaction = transaction
        self._earlier: dict[Node, Any] = {}
        self._types: dict[int, tuple[object, Type]] = {}
        # The nodes that read a value which has changed.
        self.affected: set[Node] = set()

    def type(self, value: object) -> Type:
        if id(value) not in self._types:
            self._types[id(value)] = (value, self.host.types.of(value))
        return self._types[id(value)][1]

    def describe(self, node: Node, origin: Node, value: object) -> None:
        """Fills the meta of a new node."""
        node.meta.update(inherited_meta(origin, node.target))
        if value is not MISSING:
            self._store(node.meta, value, like=origin.meta)
        if self.host.stage != "pre_grad" and _keeps_eager_strides(node):
            self._store_eager_inputs(node)

    def refresh(self, node: Node, earlier_inputs: list[Node], *, is_new_call: bool) -> None:
        """Updates a node whose inputs are new, or have new values. They were `earlier_inputs`."""
        old = self.of(node)
        if old is MISSING or node.op == "output":
            return
        before = [self._earlier.get(source, self.of(source)) for source in earlier_inputs]
        after = [self.of(source) for source in inputs_of(node)]
        if any(value is MISSING for value in after):
            return
        if is_new_call or not self._same_types(before, after):
            new = self._evaluate_again(node, old)
            if "eager_input_vals" in node.meta and not self._same_shapes(before, after):
                self._store_eager_inputs(node)
        else:
            new = self._follow_storage(old, tensors_in(before), tensors_in(after))
        if new is not old:
            self._earlier[node] = old
            meta = self._transaction.meta(node)
            self._store(meta, new, like=meta)
            self.affected.update(node.users)

    def _same_types(self, before: list[Any], after: list[Any]) -> bool:
        return len(before) == len(after) and all(
            a is b or self.type(a) is self.type(b) for a, b in zip(before, after, strict=True)
        )

    def _same_shapes(self, before: list[Any], after: list[Any]) -> bool:
        def shapes(values: list[Any]) -> list[object]:
            return [(tensor.dtype, str(tensor.shape)) for tensor in tensors_in(values)]

        return shapes(before) == shapes(after)

    def _evaluate_again(self, node: Node, old: object) -> object:
        if node.target is operator.getitem and isinstance(node.args[0], Node):
            results = self.of(node.args[0])
            if isinstance(results, tuple | list) and isinstance(node.args[1], int):
                return results[node.args[1]]
        if not self.host.can_call(node):
            return old
        modes = self.host.modes_at(node)
        new = Evaluation(self, modes, node.target, node.args, node.kwargs, expand=False).value()
        return old if new is MISSING else new

    def _follow_storage(
        self, value: Any, before: list[torch.Tensor], after: list[torch.Tensor]
    ) -> object:
        """The value itself, unless it shares storage with an input that now has another."""
        if isinstance(value, tuple | list):
            items = [self._follow_storage(item, before, after) for item in value]
            if all(map(operator.is_, items, value)):
                return value
            return items if isinstance(value, list) else tuple(items)
        if isinstance(value, torch.Tensor):
            storage = storage_of(value)
            for old, new in zip(before, after, strict=True):
                if storage_of(old) == storage:
                    wanted = self.type(value)
                    if storage_of(new) != storage and isinstance(wanted, TensorType):
                        return self.host.fakes.tensor(wanted, new)
                    break
        return value

    def _store(self, meta: dict[str, Any], value: Any, like: dict[str, Any]) -> None:
        for key in ("val", "example_value"):
            if key in like or key == self.host.value_key:
                meta[key] = value
        described = self.type(value)
        if isinstance(described, TensorType) and ("tensor_meta" in like or "val" in meta):
            meta["tensor_meta"] = self.host.fakes.tensor_meta(described, value)

    def _store_eager_inputs(self, node: Node) -> None:
        if all(self.of(source) is not MISSING for source in node.all_input_nodes):
            inputs = map_arg((node.args, node.kwargs), self.of)
            self._transaction.meta(node)["eager_input_vals"] = inputs


def inputs_of(node: Node) -> list[Node]:
    """In the order written, and as often."""
    found: list[Node] = []
    map_arg((node.args, node.kwargs), found.append)
    return found


def _keeps_eager_strides(node: Node) -> bool:
    return node.op == "call_function" and _should_save_eager_input_vals(
        node.target, (node.args, node.kwargs)
    )
