"""Adds to an FX graph the nodes that rules made. They have their meta once `updater` finishes."""

import operator
from typing import Any

from torch.fx import Graph, GraphModule, Node
from torch.fx.node import map_arg

from rewright._error import Error
from rewright._ops.names import Function

from .host import Host
from .inputs import attribute
from .meta import MISSING
from .transaction import Transaction
from .update import Updater
from .values import Evaluation, NodeValues


class Maker:
    """Creates FX nodes one after another, from `last` on.

    A call of a composite op is replaced by its decomposition. Each new node has an origin: the node
    of the match whose meta it inherits, and under whose grad and autocast modes it is typed.
    """

    def __init__(self, host: Host, graph: Graph, transaction: Transaction) -> None:
        self._host = host
        self._graph = graph
        self._transaction = transaction
        self.values = NodeValues(host, transaction)
        self.updater = Updater(self.values, transaction)
        self.created: list[Node] = []
        # The next new node goes after this one.
        self.last: Node = graph._root

    def create(
        self, origin: Node, target: Function, args: Any, kwargs: Any, *, expand: bool = True
    ) -> Any:
        """A new node, or a tuple of them for a composite op with several results."""
        if picks_from_nodes(target, args):
            return args[0][args[1]]
        if expand and self._host.tracer.body_of(target):
            self.updater.settle_types(self.last)
            modes = self._host.modes_at(origin)
            call = Evaluation(self._host, modes, target, args, kwargs, expand=True)
            if call.outcome and call.outcome.trace:
                self._check_trace(origin, target, call.outcome.trace)
                return self._inline(origin, call.outcome.trace, call.operands)
        return self._add(self._transaction.create(self.last, target, args, kwargs), origin)

    def _add(self, node: Node, origin: Node, value: object = MISSING) -> Node:
        self.updater.add(node, origin, value)
        self.created.append(node)
        self.last = node
        return node

    def _check_trace(self, origin: Node, op: Function, trace: GraphModule) -> None:
        """Raises unless the graph can take the attributes of the op's trace."""
        for node in trace.graph.find_nodes(op="get_attr"):
            if isinstance(attribute(node), GraphModule):
                caller = next(iter(node.users)).target
                raise Error(
                    f"{op}, which replaces {origin}, calls {caller}, and a graph cannot take a new "
                    f"subgraph in {self._host.stage}: give the rule the stage pre_grad"
                )
            if self._graph.owning_module is None:
                raise Error(
                    f"{op}, which replaces {origin}, makes a constant tensor, and the graph "
                    "belongs to no GraphModule that could hold it"
                )

    def _inline(self, origin: Node, trace: GraphModule, operands: list[Node]) -> Any:
        copies: dict[Node, Any] = dict(
            zip(trace.graph.find_nodes(op="placeholder"), operands, strict=True)
        )
        for node in trace.graph.nodes:
            args, kwargs = map_arg((node.args, node.kwargs), copies.__getitem__)
            if node.op == "call_function":
                copies[node] = self.create(origin, node.target, args, kwargs, expand=False)
            elif node.op == "get_attr":
                copies[node] = self._add_constant(origin, attribute(node))
        return args[0]

    def _add_constant(self, origin: Node, constant: object) -> Node:
        node = self._transaction.create_constant(self.last, constant)
        return self._add(node, origin, self._host.fakes.make(self.values.type(constant)))


def picks_from_nodes(target: object, args: Any) -> bool:
    """Whether the call is a getitem of a decomposed op, whose results are now separate nodes."""
    return target is operator.getitem and isinstance(args[0], tuple | list)
