"""Keeps the example values of an FX graph true while it is edited.

Inductor judges aliasing from the storage of these values. So a new node gets a value that shares
storage just as the real one will, and a view of a value that was replaced follows the replacement.
"""

import operator
from typing import Any, NamedTuple

import torch
from torch._C import _fx_map_arg as map_arg
from torch._ops import OpOverload
from torch.fx import Node
from torch.fx.experimental.proxy_tensor import _should_save_eager_input_vals

from ._evaluate import Call, Outcome
from ._fakes import storage_of, tensors_in
from ._host import Host
from ._meta import MISSING, inherit
from ._modes import Modes
from ._transaction import Transaction
from ._types import TensorType

_VALUE_KEYS = ("val", "example_value")


class Evaluation:
    """A call on FX nodes, with what it gives for their present values."""

    def __init__(
        self, host: Host, modes: Modes, target: Any, args: Any, kwargs: Any, *, expand: bool
    ) -> None:
        self._host = host
        self._modes = modes
        self._values: list[Any] = []
        self._is_known = True
        self.operands: list[Node] = []
        self._call = Call(target, *map_arg((args, kwargs), self._operand))
        self.outcome: Outcome | None = None
        if self._is_known:
            self.outcome = host.evaluator.outcome(self._call, modes, expand=expand)

    def _operand(self, node: Node) -> Any:
        value = self._host.value(node)
        self._is_known &= value is not MISSING
        self.operands.append(node)
        self._values.append(value)
        return self._host.types.of_example(value)

    def value(self) -> Any:
        if self.outcome is None:
            return MISSING
        return self._host.evaluator.value(self._call, self._modes, self.outcome, self._values)


class CallState(NamedTuple):
    """All that the value of a call depends on."""

    spelling: tuple[object, ...]
    operands: list[object]

    @classmethod
    def of(cls, host: Host, node: Node) -> "CallState":
        inputs = inputs_of(node)
        constants = repr(map_arg((node.args, node.kwargs), lambda _: Node))
        return cls((node.op, node.target, constants), [host.value(source) for source in inputs])


class Values:
    def __init__(self, host: Host, transaction: Transaction) -> None:
        self.host = host
        self.of = host.value
        self.type = host.types.of_example
        self._transaction = transaction
        self._earlier: dict[Node, Any] = {}
        self._keeps_strides: dict[object, bool] = {}
        # The nodes that read a value which has changed.
        self.affected: set[Node] = set()

    def describe(self, node: Node, origin: Node, value: object) -> None:
        """Fills the meta of a new node."""
        meta = node.meta
        inherit(meta, origin, node.target)
        if value is not MISSING:
            self.store(meta, value, like=origin.meta)
        if self._keeps_eager_strides(node):
            self._store_eager_inputs(node, meta)

    def fill(self, node: Node) -> None:
        """Gives a value to a node that another pass left without one."""
        if not isinstance(node.target, OpOverload) and node.target is not operator.getitem:
            return  # it may be a marker, which would change the state of this thread
        value = self._evaluate(node, node)
        if value is not MISSING:
            meta = self._transaction.meta(node)
            self.store(meta, value, like=meta)

    def refresh(
        self, node: Node, earlier_inputs: list[Node], inputs: list[Node], *, is_new_call: bool
    ) -> None:
        """Updates a node whose inputs are new, or have new values."""
        old = self.of(node)
        if old is MISSING or node.op == "output":
            return
        if is_new_call or len(inputs) != len(earlier_inputs):
            self._evaluate_again(node, old, earlier_inputs, inputs)
            return
        before, after = [], []
        for earlier, source in zip(earlier_inputs, inputs, strict=True):
            now = self.of(source)
            then = self._earlier[earlier] if earlier in self._earlier else self.of(earlier)
            if then is not now and self.type(then) is not self.type(now):
                self._evaluate_again(node, old, earlier_inputs, inputs)
                return
            before.append(then)
            after.append(now)
        new = self._follow_storage(old, tensors_in(before), tensors_in(after))
        if new is not old:
            meta = self._replace_value(node, old)
            for key in _VALUE_KEYS:
                if key in meta:
                    meta[key] = new
            self._affect_views(node, old)

    def renew(self, node: Node, earlier: CallState | None, place: Node) -> None:
        """Updates a call that may have changed in any way. It runs under the modes of `place`."""
        now = CallState.of(self.host, node)
        is_same_call = earlier is not None and now.spelling == earlier.spelling
        if earlier and is_same_call:
            is_unchanged = all(map(operator.is_, now.operands, earlier.operands))
            if is_unchanged or not tensors_in(self.of(node)):
                return
        value = self._evaluate(node, place)
        if value is not MISSING:
            self.store(node.meta, value, like=node.meta)
            if "eager_input_vals" in node.meta or self._keeps_eager_strides(node):
                self._store_eager_inputs(node, node.meta)
        elif earlier and not is_same_call:
            for key in (*_VALUE_KEYS, "tensor_meta"):
                node.meta.pop(key, None)

    def _replace_value(self, node: Node, old: object) -> dict[str, Any]:
        self._earlier[node] = old
        return self._transaction.meta(node)

    def _affect_views(self, node: Node, old: object) -> None:
        """Only the storage of a value has changed, which most of its users cannot tell."""
        storage = storage_of(old) if isinstance(old, torch.Tensor) else None
        for user in node.users:
            value = self.of(user)
            if not storage or not isinstance(value, torch.Tensor) or storage_of(value) == storage:
                self.affected.add(user)

    def _evaluate_again(
        self, node: Node, old: object, earlier_inputs: list[Node], inputs: list[Node]
    ) -> None:
        before = [self._earlier.get(source, self.of(source)) for source in earlier_inputs]
        after = [self.of(source) for source in inputs]
        if any(value is MISSING for value in after):
            return
        if "eager_input_vals" in node.meta and _shapes(before) != _shapes(after):
            self._store_eager_inputs(node, self._transaction.meta(node))
        new = self._evaluate(node, node)
        if new is not MISSING and new is not old:
            meta = self._replace_value(node, old)
            self.store(meta, new, like=meta)
            self.affected.update(node.users)

    def _evaluate(self, node: Node, place: Node) -> object:
        if node.target is operator.getitem and isinstance(node.args[0], Node):
            results = self.of(node.args[0])
            if isinstance(results, tuple | list) and isinstance(node.args[1], int):
                return results[node.args[1]]
        if not self.host.can_call(node):
            return MISSING
        modes = self.host.modes_at(place)
        return Evaluation(
            self.host, modes, node.target, node.args, node.kwargs, expand=False
        ).value()

    def _follow_storage(
        self, value: Any, before: list[torch.Tensor], after: list[torch.Tensor]
    ) -> object:
        """The value itself, unless it shares storage with an input that now has another."""
        if isinstance(value, torch.Tensor):
            storage = storage_of(value)
            for old, new in zip(before, after, strict=True):
                if storage_of(old) == storage:
                    return value if storage_of(new) == storage else self._view(value, new)
        elif isinstance(value, tuple | list):
            items = [self._follow_storage(item, before, after) for item in value]
            if not all(map(operator.is_, items, value)):
                return items if isinstance(value, list) else tuple(items)
        return value

    def _view(self, like: torch.Tensor, base: torch.Tensor) -> torch.Tensor:
        wanted = self.type(like)
        if not isinstance(wanted, TensorType):
            return like
        view = self.host.fakes.tensor(wanted, base)
        self.host.types.remember(view, wanted)
        return view

    def store(self, meta: dict[str, Any], value: Any, like: dict[str, Any]) -> None:
        for key in _VALUE_KEYS:
            if key in like or key == self.host.value_key:
                meta[key] = value
        described = self.type(value)
        if isinstance(described, TensorType) and ("tensor_meta" in like or "val" in meta):
            meta["tensor_meta"] = self.host.fakes.tensor_meta(described, value)

    def _store_eager_inputs(self, node: Node, meta: dict[str, Any]) -> None:
        for source in node._input_nodes:
            if self.of(source) is MISSING:
                return
        meta["eager_input_vals"] = map_arg((node.args, node.kwargs), self.of)

    def _keeps_eager_strides(self, node: Node) -> bool:
        if self.host.stage == "pre_grad":
            return False
        keeps = self._keeps_strides.get(node.target)
        if keeps is None:
            keeps = _should_save_eager_input_vals(node.target, (node.args, node.kwargs))
            if isinstance(node.target, OpOverload):  # for any other, the arguments have a say
                self._keeps_strides[node.target] = keeps
        return keeps


def _shapes(values: list[Any]) -> list[object]:
    return [(tensor.dtype, str(tensor.shape)) for tensor in tensors_in(values)]


def inputs_of(node: Node) -> list[Node]:
    """In the order written, and as often."""
    found: list[Node] = []
    map_arg((node._args, node._kwargs) if node._kwargs else node._args, found.append)
    return found
