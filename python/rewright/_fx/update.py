"""Brings the example values of an FX graph up to date with its edits.

Inductor judges aliasing from the storage of these values. So a new node gets a value that shares
storage just as the real one will, and a view of a value that was replaced follows the replacement.

Most often a new node has storage of its own, and the type of the node that it replaces. Then it
takes over that node's value, and nothing else need change.

The work is put off and done a kind at a time, which is much quicker than a node at a time: first
types, then storage, then the rest of each new node's meta.
"""

import operator
from heapq import heappop, heappush
from typing import Any

import torch
from torch.fx import Node

from rewright._torch import FakeTensor

from .fakes import storage_of, tensors_in
from .meta import MISSING
from .modes import Modes
from .transaction import Transaction
from .types import SEQUENCES, TENSORS, TensorType
from .values import STORED_KEYS, VALUE_KEYS, Evaluation, NodeValues


class Updater:
    """A worklist of the nodes whose example values an edit may have made stale.

    The editor reports each new node to `add`, and each change to `expect_change`. `finish` then
    goes through them in graph order, and on to the users of each node whose value changed.
    """

    def __init__(self, values: NodeValues, transaction: Transaction) -> None:
        self._host = values.host
        self._values = values
        self._transaction = transaction
        # The node that each new one stands in for, and the modes of each that has no value yet.
        self._origins: dict[Node, Node] = {}
        self._modes: dict[Node, Modes] = {}
        # The values of erased nodes that a new node may take over.
        self._spare: dict[Node, torch.Tensor] = {}
        # For a node whose inputs or their values have changed, those that its value was made from.
        self._earlier: dict[Node, list[Any]] = {}
        # The nodes whose types may be stale. True if the call itself is new, not only its inputs.
        self._unsettled: dict[Node, bool] = {}

    def add(self, node: Node, origin: Node, value: object = MISSING) -> None:
        """For a new node. A call's value is worked out later."""
        self._origins[node] = origin
        if value is MISSING:
            self._modes[node] = self._host.modes_at(origin)
            self._unsettled[node] = True
        else:
            node.meta[self._host.value_key] = value

    def release(self, node: Node) -> None:
        """For the origin of a new node, if it is to be erased. It must still have its inputs."""
        value = self._values.of(node)
        # Dynamo's values have a history, and a constant has elements that the rule may change.
        if (
            self._host.types.with_grad
            or type(value) is not FakeTensor
            or value.constant is not None
        ):
            return
        for source in node._input_nodes:
            base = self._values.of(source)
            if base is MISSING or storage_of(value) in map(storage_of, tensors_in(base)):
                return
        self._spare[node] = value

    def expect_change(self, node: Node, *, is_new_call: bool) -> None:
        """Comes before a change to the node's arguments, or to their values."""
        if node not in self._earlier and node not in self._modes:
            self._earlier[node] = self._values.operands(node)
        if not self._unsettled.get(node):
            self._unsettled[node] = is_new_call

    def settle_types(self, last: Node | None = None) -> None:
        """Gives a value of the right type to each node, or to each up to `last`."""
        queue = sorted(self._unsettled)
        while queue and (last is None or not last < queue[0]):
            node = heappop(queue)
            is_new_call = self._unsettled.pop(node)
            if node in self._modes:
                self._give_value(node)
            elif node._erased or node.op == "output":
                del self._earlier[node]
            elif is_new_call or not self._reads_same_types(node):
                self._evaluate_again(node, queue)

    def finish(self) -> None:
        self.settle_types()
        while self._earlier:
            self._follow_storage()
        for node, origin in self._origins.items():
            self._values.describe(node, origin)
        self._origins.clear()

    def _give_value(self, node: Node) -> None:
        modes = self._modes.pop(node)
        call = Evaluation(self._host, modes, node.target, node._args, node._kwargs)
        origin = self._origins[node]
        # Of a replacement's nodes, only the last has users that were there before.
        is_last = not self._earlier.keys().isdisjoint(node.users)
        if is_last and origin in self._spare and call.could_allocate(self._spare[origin]):
            value = self._spare.pop(origin)
        else:
            value = call.value()
        if value is not MISSING:
            node.meta[self._host.value_key] = value

    def _reads_same_types(self, node: Node) -> bool:
        before = self._earlier[node]
        after = self._values.operands(node)
        if len(before) != len(after):
            return False
        if all(map(operator.is_, before, after)):
            del self._earlier[node]
            return True
        type_of = self._values.type
        for index, now in enumerate(after):
            if before[index] is not now and type_of(before[index]) is not type_of(now):
                return False
        return True

    def _evaluate_again(self, node: Node, queue: list[Node]) -> None:
        values = self._values
        old, before, after = values.of(node), self._earlier.pop(node), values.operands(node)
        if any(value is MISSING for value in (old, *after)):
            return
        if "eager_input_vals" in node.meta and _shapes(before) != _shapes(after):
            values.store_eager_inputs(node, self._transaction.meta(node, ("eager_input_vals",)))
        new = values.evaluate(node, self._origins.get(node, node))
        if new is MISSING or new is old:
            return
        for user in node.users:
            if user not in self._unsettled:
                heappush(queue, user)
            self.expect_change(user, is_new_call=False)
        meta = self._transaction.meta(node, STORED_KEYS)
        values.store(meta, new, like=meta)

    def _follow_storage(self) -> None:
        """Moves each view to its base's present storage. Views of it wait for the next round."""
        of, operands = self._values.of, self._values.operands
        moved = {}
        for node, before in self._earlier.items():
            if node._erased:
                continue
            old = of(node)
            new = self._moved(old, tensors_in(before), tensors_in(operands(node)))
            if new is old:
                continue
            if new is MISSING:
                new = self._values.evaluate(node, self._origins.get(node, node))
            if new is not MISSING:
                moved[node] = new
        self._earlier = {
            user: operands(user)
            for node in moved
            for user in node.users
            if user.op != "output"
            and _may_share(moved[user] if user in moved else of(user), of(node))
        }
        for node, new in moved.items():
            meta = self._transaction.meta(node, VALUE_KEYS)
            for key in VALUE_KEYS:
                if key in meta:
                    meta[key] = new

    def _moved(self, value: Any, before: list[torch.Tensor], after: list[torch.Tensor]) -> object:
        """The value itself, unless it shares storage with an input that now has another.

        MISSING if only the call can make such a view, as for one that is conjugated.
        """
        if isinstance(value, TENSORS):
            storage = storage_of(value)
            for index, old in enumerate(before):
                if storage_of(old) == storage:
                    base = after[index]
                    return value if storage_of(base) == storage else self._view(value, base)
        elif isinstance(value, SEQUENCES):
            items = [self._moved(item, before, after) for item in value]
            if any(item is MISSING for item in items):
                return MISSING
            if not all(map(operator.is_, items, value)):
                return items if isinstance(value, list) else tuple(items)
        return value

    def _view(self, like: torch.Tensor, base: torch.Tensor) -> object:
        wanted = self._host.types.of(like)
        return self._host.fakes.tensor(wanted, base) if isinstance(wanted, TensorType) else MISSING


def _may_share(value: object, base: object) -> bool:
    if isinstance(value, TENSORS) and isinstance(base, TENSORS):
        return storage_of(value) == storage_of(base)
    return value is not MISSING


def _shapes(values: list[Any]) -> list[object]:
    return [(tensor.dtype, str(tensor.shape)) for tensor in tensors_in(values)]
