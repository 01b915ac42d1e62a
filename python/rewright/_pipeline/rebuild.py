"""A new FX module from the engine's graph, whose signature may have changed.

A graph from the cache holds no more than names, calls, flags and types. So it is by its name that
a node finds its meta again, and an attribute its object.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from rewright import _native
from rewright._error import Error
from rewright._fx.apply import like
from rewright._fx.host import Host
from rewright._fx.inputs import FLAGS, LIFTED, ROLES, attribute_at
from rewright._fx.maker import Maker, picks_from_nodes
from rewright._fx.meta import MISSING, NOT_INHERITED
from rewright._fx.transaction import Transaction
from rewright._fx.values import CallState
from rewright._torch import assign_attr

# In the order of rw_form.
_OPS = ("placeholder", "get_attr", "call_function", "call_method", "call_module", "output")


class Rebuilder:
    """Builds one new GraphModule from the engine's graph.

    `objects` has what each attribute, module call and parameter stands for, by node name. No new
    node takes one of the `reserved` names.
    """

    def __init__(self, host: Host, objects: dict[str, Any], reserved: Iterable[str]) -> None:
        self.module = GraphModule(torch.nn.Module(), Graph())
        # The calls that the engine has marked as constant.
        self.constants: set[Node] = set()
        # For each node, one of the host's graph under whose modes it runs.
        self.places: dict[Node, Node] = {}
        self._host = host
        self._objects = objects
        self._graph = self.module.graph
        self._sources = {node.name: node for node in host.nodes[1:]}
        self._place = host.nodes[1]
        self._made: dict[int, Any] = {}
        transaction = Transaction(self._graph)
        transaction.begin([self._graph._root])
        self._maker = Maker(host, self._graph, transaction)
        self._taken = self._graph._graph_namespace._used_names
        self._taken.update(reserved, filter(None, map(host.mirror.name, host.mirror.order())))

    def build(self, *, with_origins: bool) -> GraphModule:
        """`with_origins` says that the engine's node numbers still index the host's nodes."""
        mirror = self._host.mirror
        for number in mirror.order():
            last = self._maker.last
            self._made[number] = self._node(number, mirror.origin(number) if with_origins else 0)
            while last is not self._maker.last:
                last = last.next
                self.places[last] = self._place
                if last.op.startswith("call_") and mirror.flags(number) & _native.CONSTANT:
                    self.constants.add(last)
        return self.module

    def _node(self, number: int, origin: int) -> Any:
        form, target, args, kwargs = self._host.mirror.call(number, self._made.__getitem__)
        name = self._host.mirror.name(number)
        if form != _native.FUNCTION:
            return self._named(number, name, _OPS[form], target, args, kwargs)
        function = self._host.names.lookup(target)
        if name and not picks_from_nodes(function, args):
            return self._named(number, name, _OPS[form], function, args, kwargs)
        has_origin = 0 < origin < len(self._host.nodes)
        if has_origin:
            self._place = self._host.nodes[origin]
        count = len(self._maker.created)
        made = self._maker.create(self._place, function, args, kwargs)
        self._maker.updater.finish()
        for node in () if has_origin else self._maker.created[count:]:
            node.meta = {key: item for key, item in node.meta.items() if key in NOT_INHERITED}
        return made

    def _named(
        self, number: int, name: str | None, op: str, target: Any, args: Any, kwargs: Any
    ) -> Node:
        source = self._sources.get(name or "")
        if source:
            self._place = source
            args, kwargs = like(source.args, args), like(source.kwargs, kwargs)
        lifted = target if op == "placeholder" else None
        if op == "placeholder":
            target, args = (
                (source.target, source.args) if source and source.op == op else (name, ())
            )
        elif op in ("get_attr", "call_module"):
            self._assign(name, target, self._host.mirror.flags(number))
        self._taken.discard(name or "")
        node = self._graph.create_node(op, target or op, args, kwargs, name)
        self._maker.last = node
        node.meta = source.meta.copy() if source else {}
        if lifted:
            node.meta[LIFTED] = lifted
        self._describe(number, node, source)
        return node

    def _assign(self, name: str | None, path: str, flags: int) -> None:
        if name not in self._objects:
            raise Error(
                f"{name} is frozen, but has no value: give it as params={{{name!r}: tensor}}"
            )
        value = self._objects[name]
        if flags & _native.CONSTANT and isinstance(value, torch.nn.Parameter):
            value = value.detach()
        # A module that is called is the caller's own, and has its attributes already.
        if attribute_at(self.module, path) is not value:
            assign_attr(value, self.module, path)

    def _describe(self, number: int, node: Node, source: Node | None) -> None:
        host, values = self._host, self._maker.values
        if node.op.startswith("call_"):
            values.renew(node, CallState.of(host, source) if source else None, self._place)
        elif node.op != "output":
            node.meta[FLAGS] = host.mirror.flags(number) & ROLES
        if node.op != "output" and host.value(node) is MISSING:
            stated = host.types.read(host.mirror.type(number))
            if stated is not None:
                values.store(node.meta, host.fakes.make(stated), like={})
