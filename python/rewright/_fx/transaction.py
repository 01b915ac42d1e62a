"""Edits to an FX graph that are all undone if anything is raised.

An interrupt can arrive in the middle of one of FX's own methods. So edits are not undone one by
one: each node is recorded before it is first touched, and the graph is rebuilt from the records.
"""

from collections.abc import Iterable
from types import TracebackType
from typing import Any

from torch.fx import Graph, Node
from torch.fx.immutable_collections import immutable_dict

from rewright._ops.names import Function

from .meta import MISSING

_NO_KEYWORDS: dict[str, Any] = immutable_dict()
# Node's own __setattr__ runs hooks, and consults the graph's table of nodes by target.
_set = object.__setattr__


class Transaction:
    """Every edit to the user's graph goes through one of these, as a context manager.

    Call `begin` before the first edit. If the block raises, the graph gets back its nodes, their
    order, their arguments and their meta.
    """

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._order: list[Node] | None = None
        # Each node's name, op and target.
        self._heads: dict[Node, tuple[str, str, Any]] = {}
        self._args: dict[Node, tuple[Any, ...]] = {}
        self._kwargs: dict[Node, dict[str, Any]] = {}
        # Each change to a meta, as three items: the dict, the key, and its value before.
        self._meta_changes: list[Any] = []
        self._attributes: list[str] = []
        self._stems: dict[Function, str] = {}

    def __enter__(self) -> "Transaction":
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        exception: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if kind is not None:
            self.undo()

    def undo(self) -> None:
        while self._order is not None:
            try:
                self._restore(self._order)
                self._order = None
            except KeyboardInterrupt:  # a second one; restoring can be started again
                continue

    def begin(self, order: list[Node]) -> None:
        """Comes before the first edit, with the graph's root and then its nodes as they stand."""
        self._insert = self._graph._insert
        self._create_hooks = getattr(self._graph.owning_module, "_create_node_hooks", None) or ()
        self._order = order

    def create(self, after: Node, target: Function, args: Any, kwargs: Any) -> Node:
        """What create_node does, but for its slow search of the arguments for symbolic numbers."""
        graph = self._graph
        stem = self._stems.get(target)
        if stem is None:
            stem = self._stems[target] = graph._target_to_str(target).replace(".", "_")
        name = graph._graph_namespace.create_name(stem, None)
        node = Node(graph, name, "call_function", target, args, kwargs or _NO_KEYWORDS)
        for hook in self._create_hooks:
            hook(node)
        graph._graph_namespace.associate_name_with_obj(name, node)
        after.append(node)
        graph._find_nodes_lookup_table.insert(node)
        graph._len += 1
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
        if target is not node.target and target != node.target:
            self._heads.setdefault(node, (node.name, node.op, node.target))
            node.op = "call_function" if callable(target) else node.op
            node.target = target
        self._set_arguments(node, args, kwargs or _NO_KEYWORDS)

    def rename(self, node: Node, name: str) -> None:
        self._heads.setdefault(node, (node.name, node.op, node.target))
        node.name = name

    def erase(self, nodes: Iterable[Node]) -> None:
        """Erases each that by then has no users: what erase_node does, in less time."""
        graph = self._graph
        hooks = getattr(graph.owning_module, "_erase_node_hooks", None) or ()
        table = graph._find_nodes_lookup_table.table
        for node in nodes:
            if not node.users:
                for hook in hooks:
                    hook(node)
                del table[node.op, node.target if node.op == "call_function" else None][node]
                node._remove_from_list()
                _set(node, "_erased", True)
                graph._len -= 1
                self._set_arguments(node, (), _NO_KEYWORDS)

    def meta(self, node: Node, keys: Iterable[str]) -> dict[str, Any]:
        """The node's meta, in which these keys may then be changed."""
        meta = node.meta
        for key in keys:
            self._meta_changes += (meta, key, meta.get(key, MISSING))
        return meta

    def _set_arguments(self, node: Node, args: Any, kwargs: Any) -> None:
        if node not in self._args:
            self._kwargs[node] = node._kwargs
            self._args[node] = node._args
        node._update_args_kwargs(args, kwargs)

    def _restore(self, order: list[Node]) -> None:
        graph = self._graph
        graph._insert = self._insert
        graph._find_nodes_lookup_table.table.clear()
        for node in order:
            for name, value in (("_prev", node), ("_next", node), ("_erased", False)):
                _set(node, name, value)
            node.users.clear()
            node._input_nodes.clear()
        for node in order[1:]:
            self._restore_node(node)
            graph._root.prepend(node)
            graph._find_nodes_lookup_table.insert(node)
        graph._len = len(order) - 1
        self._restore_metas()
        for name in self._attributes:
            if hasattr(graph.owning_module, name):
                delattr(graph.owning_module, name)

    def _restore_node(self, node: Node) -> None:
        for name, value in zip(("name", "op", "target"), self._heads.get(node, ()), strict=False):
            _set(node, name, value)
        args, kwargs = self._args.get(node, node._args), self._kwargs.get(node, node._kwargs)
        node._update_args_kwargs(args, kwargs)

    def _restore_metas(self) -> None:
        changes = reversed(self._meta_changes)
        for value, key, meta in zip(changes, changes, changes, strict=True):
            if value is MISSING:
                meta.pop(key, None)
            else:
                meta[key] = value
