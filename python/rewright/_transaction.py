"""Edits to an FX graph that are all undone if anything is raised.

An interrupt can arrive in the middle of one of FX's own methods. So edits are not undone one by
one: each node is recorded before it is first touched, and the graph is rebuilt from the records.
"""

from collections.abc import Iterable
from types import TracebackType
from typing import Any

from torch.fx import Graph, Node

from ._names import Function

# A node's name, op, target, args and kwargs.
_Record = tuple[str, str, Any, tuple[Any, ...], dict[str, Any]]


class Transaction:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._order: list[Node] | None = None
        self._records: dict[Node, _Record] = {}
        self._metas: dict[Node, dict[str, Any]] = {}
        self._attributes: list[str] = []
        self._stems: dict[int, str] = {}

    def __enter__(self) -> "Transaction":
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        exception: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        while kind is not None and self._order is not None:
            try:
                self._restore(self._order)
                self._order = None
            except KeyboardInterrupt:  # a second one; restoring can be started again
                continue

    def begin(self, order: list[Node]) -> None:
        """Comes before the first edit, with the graph's nodes as they stand."""
        self._insert = self._graph._insert
        self._order = order

    def create(self, after: Node, target: Function, args: Any, kwargs: Any) -> Node:
        graph = self._graph
        if id(target) not in self._stems:
            self._stems[id(target)] = graph._target_to_str(target)
        graph._insert = after.append
        # FX would search the arguments for symbolic numbers, which takes longer than all the rest.
        node = graph.create_node("call_function", target, name=self._stems[id(target)])
        graph._insert = self._insert
        node._update_args_kwargs(args, kwargs)
        return node

    def create_constant(self, after: Node, tensor: Any) -> Node:
        module: Any = self._graph.owning_module
        number = len(self._attributes)
        while hasattr(module, name := f"_tensor_constant{number}"):
            number += 1
        self._attributes.append(name)
        module.register_buffer(name, tensor)
        with self._graph.inserting_after(after):
            return self._graph.create_node("get_attr", name)

    def move(self, node: Node, after: Node) -> None:
        if after.next is not node:
            after.append(node)

    def change(self, node: Node, target: Any, args: Any, kwargs: Any) -> None:
        self._record(node)
        if target is not node.target and target != node.target:
            node.op = "call_function" if callable(target) else node.op
            node.target = target
        node._update_args_kwargs(args, kwargs)

    def rename(self, node: Node, name: str) -> None:
        self._record(node)
        node.name = name

    def erase(self, nodes: Iterable[Node]) -> None:
        """Erases each that by then has no users: what erase_node does, in a third of the time."""
        graph = self._graph
        hooks = getattr(graph.owning_module, "_erase_node_hooks", None) or ()
        table = graph._find_nodes_lookup_table
        for node in nodes:
            if not node.users:
                self._record(node)
                for hook in hooks:
                    hook(node)
                table.remove(node)
                node._remove_from_list()
                object.__setattr__(node, "_erased", True)
                graph._len -= 1
                node._update_args_kwargs((), {})

    def meta(self, node: Node) -> dict[str, Any]:
        """The node's meta, to be changed."""
        if node not in self._metas:
            self._metas[node] = node.meta.copy()
        return node.meta

    def _record(self, node: Node) -> None:
        if node not in self._records:
            self._records[node] = (node.name, node.op, node.target, node._args, node._kwargs)

    def _restore(self, order: list[Node]) -> None:
        graph = self._graph
        graph._insert = self._insert
        graph._find_nodes_lookup_table.table.clear()
        for node in (graph._root, *order):
            # Node's own __setattr__ would run hooks, and consult the table that is being rebuilt.
            for name, value in (("_prev", node), ("_next", node), ("_erased", False)):
                object.__setattr__(node, name, value)
            node.users.clear()
            node._input_nodes.clear()
        for node in order:
            self._restore_node(node)
            graph._root.prepend(node)
            graph._find_nodes_lookup_table.insert(node)
        graph._len = len(order)
        for name in self._attributes:
            if hasattr(graph.owning_module, name):
                delattr(graph.owning_module, name)

    def _restore_node(self, node: Node) -> None:
        self._record(node)
        *values, args, kwargs = self._records[node]
        for name, value in zip(("name", "op", "target"), values, strict=True):
            object.__setattr__(node, name, value)
        node._update_args_kwargs(args, kwargs)
        if node in self._metas:
            node.meta.clear()
            node.meta.update(self._metas[node])
