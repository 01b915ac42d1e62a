"""One stage of a pipeline, run on one module."""

import copy
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from rewright._error import Error
from rewright._fx.host import Host
from rewright._fx.inputs import FLAGS, Inputs, attribute
from rewright._fx.meta import directives_of
from rewright._fx.modes import ambient_modes
from rewright._fx.order import sorted_nodes
from rewright._fx.transaction import Transaction
from rewright._fx.values import CallState, NodeValues
from rewright._native import PARAMETER, STATIC
from rewright._plan import CacheUse, Report
from rewright._rules import RuleSet
from rewright._torch import tree_leaves

from .cache_key import Unseen, digest_of_unseen
from .flatten import flatten_input
from .fold import fold_constants
from .rebuild import Rebuilder

# The module with which torch.export checks the inputs.
_GUARDS = "_guards_fn"


@dataclass(frozen=True)
class Result:
    """What a stage of a pipeline made of a module."""

    __module__ = "rewright"

    module: GraphModule
    # The names of its inputs, and the positions among them of those that are static.
    inputs: list[str]
    static_inputs: list[int]
    # The tensor to pass for each input that is a parameter.
    params: dict[str, Any]
    fired: dict[str, int]
    refused: dict[str, int]
    cache: CacheUse


class StageRun:
    """One stage of a pipeline on one module, from the copy of its graph to the Result.

    The engine runs the steps, and calls `flatten` and `custom` for those that are in Python.
    `finish` builds the new module. The given module is not changed, but the new one shares its
    tensors.
    """

    def __init__(
        self,
        module: GraphModule,
        rules: Sequence[RuleSet],
        stage: str,
        params: Mapping[str, object],
        static: Collection[str],
    ) -> None:
        self._original = module
        self._objects: dict[str, Any] = dict(params)
        self._reserved = {node.name for node in module.graph.nodes}
        graph = self._copy_graph()
        self._collect_objects(graph)
        self._mark(graph, params, static, stage)
        self.host = Host(graph, rules, stage, in_full=True)
        self.host.params = self._objects

    def _copy_graph(self) -> Graph:
        graph = Graph(self._original)
        copies: dict[Node, Node] = {}
        paths: dict[int, Any] = {}
        for node in sorted_nodes(self._original.graph):
            if node.op != "call_module" or node.target != _GUARDS:
                copies[node] = graph.node_copy(node, copies.__getitem__)
            if node.op == "get_attr" and isinstance(attribute(node), torch.Tensor):
                # Tied weights are one attribute.
                copies[node].target = paths.setdefault(id(attribute(node)), node.target)
        return graph

    def _collect_objects(self, graph: Graph) -> None:
        for node in graph.nodes:
            self._reserved.add(node.name)
            if node.op in ("get_attr", "call_module"):
                self._objects[node.name] = attribute(node)

    @staticmethod
    def _mark(graph: Graph, params: Collection[str], static: Collection[str], stage: str) -> None:
        inputs = {node.name: node for node in graph.find_nodes(op="placeholder")}
        known = Inputs(graph, stage)
        for names, flags in ((params, PARAMETER | STATIC), (static, STATIC)):
            for name in names:
                if name not in inputs:
                    raise Error(f"{name!r} is not an input: the inputs are {', '.join(inputs)}")
                inputs[name].meta[FLAGS] = known.input_flags(inputs[name]) | flags

    def identity(self, *, has_custom_passes: bool) -> str | None:
        """All that has a say in the result besides the engine's graph, or None if not known."""
        unseen = digest_of_unseen(self.host.graph, self._objects) if has_custom_passes else ""
        if unseen is None or self.host.names.has_labels():
            return None
        regions = [directives_of(node) for node in self.host.graph.nodes]
        settings = (torch.__version__, torch.get_default_dtype(), ambient_modes())
        return ascii((settings, unseen, regions if any(regions) else None))

    # These two are steps for the engine, and answer whether the run may be stored.

    def flatten(self, name: str) -> bool:
        return flatten_input(self.host, name, self._objects)

    def custom(self, function: Callable[[Graph], object]) -> bool:
        host = self.host
        module = Rebuilder(host, self._objects, self._reserved).build(with_origins=True)
        unseen = Unseen(module.graph, self._objects)
        states = {node: CallState.of(host, node) for node in module.graph.nodes}
        function(module.graph)
        graph = module.graph
        self._collect_objects(graph)
        host.read(graph)
        values = NodeValues(host, Transaction(graph))
        for node in host.nodes[1:]:
            if node.op.startswith("call_"):
                values.renew(node, states.get(node), node)
        return unseen.is_as_before(graph, self._objects) and not host.names.has_labels()

    def finish(self, report: Report, *, has_custom_passes: bool) -> Result:
        builder = Rebuilder(self.host, self._objects, self._reserved)
        module = builder.build(with_origins=not (has_custom_passes and report.cache == "hit"))
        inputs = module.graph.find_nodes(op="placeholder")
        params = {
            node.name: self._objects[node.name] for node in inputs if node.name in self._objects
        }
        fold_constants(
            module,
            builder.constants,
            params.values(),
            lambda node: self.host.modes_at(builder.places[node]),
        )
        if _signature(module.graph) == _signature(self._original.graph):
            self._keep_calling_convention(module, inputs)
        module.training = self._original.training
        module.meta.update(self._original.meta)
        module.recompile()
        return Result(
            module,
            [node.name for node in inputs],
            [position for position, node in enumerate(inputs) if node.meta[FLAGS] & STATIC],
            params,
            report.fired,
            report.refused,
            report.cache,
        )

    def _keep_calling_convention(self, module: GraphModule, inputs: list[Node]) -> None:
        """An exported module takes and gives nested values, and checks its inputs."""
        module.graph._codegen = copy.copy(self._original.graph._codegen)
        by_name = {node.name: node for node in inputs}
        for guards in self._original.graph.find_nodes(op="call_module", target=_GUARDS):
            module.add_module(_GUARDS, self._original.get_submodule(_GUARDS))
            with module.graph.inserting_after(inputs[-1] if inputs else None):
                module.graph.node_copy(guards, lambda node: by_name[node.name])


def _signature(graph: Graph) -> tuple[list[str], int]:
    names = [node.name for node in graph.find_nodes(op="placeholder")]
    return names, len(tree_leaves(graph.output_node().args))
