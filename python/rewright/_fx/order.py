"""Inductor's own passes leave a graph unsorted until after the last hook of a stage."""

from collections import defaultdict

from torch.fx import Graph, Node

from rewright._error import Error


def sorted_nodes(graph: Graph) -> list[Node]:
    """The order that Inductor will give: a node is put off only until its inputs are there."""
    placed: dict[Node, None] = {}
    waiting: defaultdict[Node, list[Node]] = defaultdict(list)
    pending = sorted(graph.nodes, key=lambda node: node.op == "output")[::-1]
    while pending:
        node = pending.pop()
        if missing := [source for source in node.all_input_nodes if source not in placed]:
            waiting[missing[-1]].append(node)
        else:
            placed[node] = None
            pending += waiting.pop(node, [])[::-1]
    for source, users in waiting.items():
        raise Error(f"{users[0]} reads {source}, which is on a cycle or is not in the graph")
    return list(placed)
