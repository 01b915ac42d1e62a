"""The example values of the nodes of an FX graph: reading, working out and storing them."""

import operator
from typing import Any, NamedTuple

from torch.fx import Node

from rewright._torch import OpOverload, fx_map_arg, should_save_eager_input_vals

from .evaluate import Outcome, TypedCall
from .fakes import tensors_in
from .host import Host
from .meta import MISSING, inherit
from .modes import Modes
from .transaction import Transaction
from .types import TensorType

VALUE_KEYS = ("val", "example_value")
# All that `store` may set.
STORED_KEYS = (*VALUE_KEYS, "tensor_meta")


class Evaluation:
    """A call on FX nodes, with what it gives for their present values."""

    def __init__(
        self, host: Host, modes: Modes, target: Any, args: Any, kwargs: Any, *, expand: bool = False
    ) -> None:
        self._host = host
        self._modes = modes
        self._values: list[Any] = []
        self._is_known = True
        self.operands: list[Node] = []
        self._call = TypedCall(target, *fx_map_arg((args, kwargs), self._operand))
        self.outcome: Outcome | None = None
        if self._is_known:
            self.outcome = host.evaluator.outcome(self._call, modes, expand=expand)

    def _operand(self, node: Node) -> Any:
        value = self._host.value(node)
        self._is_known &= value is not MISSING
        self.operands.append(node)
        self._values.append(value)
        return self._host.types.of_example(value)

    def could_allocate(self, tensor: object) -> bool:
        """Whether the call gives one tensor of this one's type, in storage of its own."""
        outcome = self.outcome
        if outcome is None or not outcome.allocates:
            return False
        return outcome.type is self._host.types.of_example(tensor)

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
        constants = repr(fx_map_arg((node.args, node.kwargs), lambda _: Node))
        return cls((node.op, node.target, constants), [host.value(source) for source in inputs])


class NodeValues:
    """Reads, computes and stores the example values in the meta of FX nodes.

    It works on one node at a time. Updater decides which nodes need it, and in what order.
    """

    def __init__(self, host: Host, transaction: Transaction) -> None:
        self.host = host
        self.of = host.value
        self.type = host.types.of_example
        self._transaction = transaction
        self._keeps_strides: dict[object, bool] = {}

    def operands(self, node: Node) -> list[Any]:
        """The values of the node's inputs, in the order of its arguments, with repeats."""
        return [self.of(source) for source in inputs_of(node)]

    def describe(self, node: Node, origin: Node) -> None:
        """Fills the rest of a new node's meta, after its example value has been computed."""
        meta = node.meta
        inherit(meta, origin, node.target)
        if self.host.value_key in meta:
            self.store(meta, meta[self.host.value_key], like=origin.meta)
        if self._keeps_eager_strides(node):
            self.store_eager_inputs(node, meta)

    def fill(self, node: Node) -> None:
        """Gives a value to a node that another pass left without one."""
        if not isinstance(node.target, OpOverload) and node.target is not operator.getitem:
            return  # it may switch grad mode or autocast for this thread
        value = self.evaluate(node, node)
        if value is not MISSING:
            meta = self._transaction.meta(node, STORED_KEYS)
            self.store(meta, value, like=meta)

    def renew(self, node: Node, earlier: CallState | None, place: Node) -> None:
        """Updates a call that may have changed in any way. It runs under the modes of `place`."""
        now = CallState.of(self.host, node)
        is_same_call = earlier is not None and now.spelling == earlier.spelling
        if earlier and is_same_call:
            is_unchanged = all(map(operator.is_, now.operands, earlier.operands))
            if is_unchanged or not tensors_in(self.of(node)):
                return
        value = self.evaluate(node, place)
        if value is not MISSING:
            self.store(node.meta, value, like=node.meta)
            if "eager_input_vals" in node.meta or self._keeps_eager_strides(node):
                self.store_eager_inputs(node, node.meta)
        elif earlier and not is_same_call:
            for key in STORED_KEYS:
                node.meta.pop(key, None)

    def evaluate(self, node: Node, place: Node) -> object:
        if node.target is operator.getitem and isinstance(node.args[0], Node):
            results = self.of(node.args[0])
            if isinstance(results, tuple | list) and isinstance(node.args[1], int):
                return results[node.args[1]]
        if not self.host.can_call(node):
            return MISSING
        modes = self.host.modes_at(place)
        return Evaluation(self.host, modes, node.target, node.args, node.kwargs).value()

    def store(self, meta: dict[str, Any], value: Any, like: dict[str, Any]) -> None:
        for key in VALUE_KEYS:
            if key in like or key == self.host.value_key:
                meta[key] = value
        described = self.type(value)
        if isinstance(described, TensorType) and ("tensor_meta" in like or "val" in meta):
            meta["tensor_meta"] = self.host.fakes.tensor_meta(described, value)

    def store_eager_inputs(self, node: Node, meta: dict[str, Any]) -> None:
        for source in node._input_nodes:
            if self.of(source) is MISSING:
                return
        meta["eager_input_vals"] = fx_map_arg((node._args, node._kwargs), self.of)

    def _keeps_eager_strides(self, node: Node) -> bool:
        if self.host.stage == "pre_grad":
            return False
        keeps = self._keeps_strides.get(node.target)
        if keeps is None:
            keeps = should_save_eager_input_vals(node.target, (node.args, node.kwargs))
            if isinstance(node.target, OpOverload):  # other targets depend on their arguments
                self._keeps_strides[node.target] = keeps
        return keeps


def inputs_of(node: Node) -> list[Node]:
    """The nodes among its arguments, in order. Unlike all_input_nodes, it keeps repeats."""
    found: list[Node] = []
    fx_map_arg((node._args, node._kwargs) if node._kwargs else node._args, found.append)
    return found
