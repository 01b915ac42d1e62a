"""What holds of one FX graph as a whole. Each fact is worked out when it is first asked for."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from torch.fx import Graph, Node

from rewright._torch import make_dual

from . import bodies
from .fakes import storage_of, tensors_in
from .inputs import attribute
from .meta import MISSING
from .modes import TRACED, Modes, Timeline


def example_value(node: Node, key: str) -> Any:
    """What the node's meta has under the key, or the attribute that it reads; else MISSING."""
    value = node.meta.get(key, MISSING)
    if value is MISSING and node.op == "get_attr":
        found = attribute(node)
        return MISSING if found is None else found
    return value


@dataclass
class Survey:
    graph: Graph
    nodes: Sequence[Node]
    stage: str
    value_key: str

    def modes_at(self, node: Node) -> Modes:
        return self._timeline.at(node) if self.stage == "pre_grad" else TRACED

    def follows_dual(self, node: Node) -> bool:
        """Whether forward-mode differentiation has begun before the node."""
        return self._first_dual is not None and self._first_dual < node

    def is_returned(self, node: Node) -> bool:
        return not self._returned_storages.isdisjoint(self._storages(node))

    @cached_property
    def trained_in_loop(self) -> set[Node]:
        has_gradients = self.stage == "pre_grad" and self.value_key == "example_value"
        if not has_gradients or not bodies.is_loop_body(self.nodes):
            return set()
        return bodies.may_come_to_need_gradient(self.nodes, self.modes_at)

    @cached_property
    def is_preserved(self) -> bool:
        return bool(self.trained_in_loop) and bodies.has_fragile_strides(self.nodes)

    @cached_property
    def keeps_result_types(self) -> bool:
        return bodies.must_keep_result_types(self.nodes)

    @cached_property
    def is_written_around(self) -> bool:
        return self.stage == "pre_grad" and bodies.is_written_around(self.graph, self.nodes)

    @cached_property
    def forbids_seeded_ops(self) -> bool:
        return bodies.forbids_seeded_ops(self.nodes)

    @cached_property
    def _timeline(self) -> Timeline:
        return Timeline(self.graph)

    @cached_property
    def _first_dual(self) -> Node | None:
        targets = [target for _, target in self.graph._find_nodes_lookup_table.table]
        makers = [t for t in targets if getattr(t, "__name__", "").startswith(make_dual.__name__)]
        found = (
            node for t in makers for node in self.graph.find_nodes(op="call_function", target=t)
        )
        return min(found, default=None)

    @cached_property
    def _returned_storages(self) -> set[int]:
        return set().union(*map(self._storages, self.graph.output_node().all_input_nodes))

    def _storages(self, node: Node) -> set[int]:
        return {storage_of(tensor) for tensor in tensors_in(example_value(node, self.value_key))}
