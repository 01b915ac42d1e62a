"""Makes in an FX graph the net edits that the engine made in its copy.

The edits come in the final order, and each new or moved node is put after the one before it. Then
dead nodes are erased, and the example values brought up to date.
"""

from functools import cached_property
from itertools import pairwise
from typing import Any

from torch.fx import Node

from rewright._native import CHANGED, CREATED, ERASED, FUNCTION, MOVED, RETYPED

from .host import Host
from .maker import Maker, picks_from_nodes
from .meta import MISSING, REGION, any_writes, has_mutation_regions
from .transaction import Transaction
from .values import inputs_of


def apply_edits(host: Host, transaction: Transaction) -> None:
    with host.outside_dispatch_modes():
        _Editor(host, transaction).apply()


class _Editor:
    """Replays the edits of one run, node by node, within a transaction."""

    def __init__(self, host: Host, transaction: Transaction) -> None:
        self._host = host
        self._transaction = transaction
        self._maker = Maker(host, host.graph, transaction)
        self._updater = self._maker.updater
        self._edits = host.edits
        # The FX node for each number that a rule made or that was replaced. For a composite op with
        # several results it is a tuple of nodes.
        self._made: dict[int, Any] = {}
        self._dead = [number for number, flags in self._edits.items() if flags & ERASED]
        self._replaced: list[tuple[Node, Node, Node]] = []
        self._order_changed = host.mirror.reordered()
        self._has_named_tuples = host.mirror.has_named_tuples()
        self._hooks = getattr(host.graph.owning_module, "_replace_hooks", ())

    def apply(self) -> None:
        self._begin()
        mirror, edits = self._host.mirror, self._edits
        for number in edits:
            if not edits[number] & ERASED:
                previous = mirror.previous(number)
                if previous not in edits:
                    self._maker.last = self._host.nodes[previous]
                self._edit(number, edits[number])
        self._forget_mutation_regions()
        self._erase_dead()
        self._updater.finish()
        self._tell_owner()

    def _begin(self) -> None:
        host = self._host
        if self._order_changed:
            self._transaction.begin([host.graph._root, *host.graph.nodes])
            for previous, node in pairwise(host.nodes):
                self._transaction.move(node, previous)
        else:
            self._transaction.begin(host.nodes)
        for node in host.nodes_without_value():
            self._maker.values.fill(node)
        created = [number for number, flags in self._edits.items() if flags & CREATED]
        for origin in set(map(host.mirror.origin, created)).intersection(self._dead):
            self._updater.release(host.nodes[origin])

    def _resolve(self, number: int) -> Any:
        return self._made[number] if number in self._made else self._host.nodes[number]

    def _edit(self, number: int, flags: int) -> None:
        if flags & CREATED:
            _, name, args, kwargs = self._host.mirror.call(number, self._resolve)
            target = self._host.names.lookup(name)
            origin = self._host.origin(number)
            self._made[number] = self._maker.create(origin, target, args, kwargs)
            return
        node = self._host.nodes[number]
        if flags & MOVED:
            self._order_changed = True
            self._transaction.move(node, self._maker.last)
        self._maker.last = node
        if flags & RETYPED:
            self._updater.expect_change(node, is_new_call=True)
        if flags & CHANGED:
            self._change(number, node)

    def _change(self, number: int, node: Node) -> None:
        form, name, args, kwargs = self._host.mirror.call(number, self._resolve)
        target = self._host.names.lookup(name) if form == FUNCTION else name or node.target
        if picks_from_nodes(target, args):
            self._replace(number, args[0][args[1]])
            return
        if self._has_named_tuples:
            args, kwargs = like(node.args, args), like(node.kwargs, kwargs)
        earlier_inputs = inputs_of(node) if self._hooks or node.op == "output" else None
        is_new_call = target is not node.target and target != node.target
        self._updater.expect_change(node, is_new_call=is_new_call)
        self._transaction.change(node, target, args, kwargs)
        if earlier_inputs:
            pairs = zip(earlier_inputs, inputs_of(node), strict=False)
            self._replaced += [(old, new, node) for old, new in pairs if old is not new]

    def _replace(self, number: int, replacement: Any) -> None:
        """Replaces a getitem of a decomposed op with the node that now computes that result."""
        node = self._host.nodes[number]
        self._made[number] = replacement
        self._dead.append(number)
        for user in list(node.users):
            later = self._numbers[user]
            if later in self._edits:
                self._edits[later] |= CHANGED
            else:
                self._change(later, user)

    @cached_property
    def _numbers(self) -> dict[Node, int]:
        return {node: number for number, node in enumerate(self._host.nodes)}

    def _forget_mutation_regions(self) -> None:
        graph = self._host.graph
        dead = map(self._host.nodes.__getitem__, self._dead)
        if has_mutation_regions(graph) and (
            self._order_changed or any_writes(self._maker.created) or any_writes(dead)
        ):
            for node in graph.nodes:
                self._transaction.meta(node, (REGION,)).pop(REGION, None)

    def _erase_dead(self) -> None:
        # Each is erased after its users: a dead node still has the inputs that it first had.
        self._transaction.erase(map(self._host.nodes.__getitem__, sorted(self._dead, reverse=True)))

    def _tell_owner(self) -> None:
        """An exported program knows its outputs by name, so a new output takes the old name."""
        unnamed = set(self._maker.created)
        for old, new, user in self._replaced:
            if user.op == "output" and old._erased and new in unnamed:
                unnamed.remove(new)
                self._transaction.rename(new, old.name)
            for hook in self._hooks:
                hook(old=old, new=new.name, user=user)


def like(old: Any, new: Any) -> Any:
    """`new`, with the classes that `old` has for its tuples, which the engine does not keep."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: like(old.get(key, MISSING), item) for key, item in new.items()}
    if (
        not isinstance(old, tuple | list)
        or not isinstance(new, tuple | list)
        or len(old) != len(new)
    ):
        return new
    items = list(map(like, old, new))
    if hasattr(old, "_fields"):
        return type(old)(*items)
    return type(new)(items)
