"""Which streams and memory pools depend on which. A CPU shows no race, so this stands for one."""


def _zone(node):
    custom = node.meta.get("custom") or {}
    return f"stream {custom.get('stream', 0)}, pool {custom.get('mempool')}"


def _zones_of(nodes):
    return {_zone(node) for node in nodes if getattr(node, "op", "").startswith("call")}


def _dependencies(graph):
    """Pairs of a zone, and a zone or an output that its work reaches. Inputs are in no zone."""
    pairs = set()
    for node in graph.nodes:
        if node.op.startswith("call"):
            pairs |= {(zone, _zone(node)) for zone in _zones_of([node, *node.all_input_nodes])}
    (outputs,) = graph.output_node().args
    for number, output in enumerate(outputs if isinstance(outputs, list | tuple) else [outputs]):
        pairs |= {(zone, f"output {number}") for zone in _zones_of([output])}
    while more := {(a, d) for a, b in pairs for c, d in pairs if b == c} - pairs:
        pairs |= more
    return pairs


class Zones:
    """A graph's zones before it is edited in place."""

    def __init__(self, graph):
        self.graph = graph
        self.dependencies = _dependencies(graph)
        self.awaited = {}  # for each node, its own zone and those of all that it is computed from
        for node in graph.nodes:
            earlier = (self.awaited.get(source, ()) for source in node.all_input_nodes)
            self.awaited[node] = _zones_of([node]).union(*earlier)

    def difference(self):
        """A dependency that the edit has added, and for which nothing waits; or None."""
        gained = _dependencies(self.graph) - self.dependencies
        for node in self.awaited.keys() & self.graph.nodes:
            new = _zones_of(node.all_input_nodes) - self.awaited[node]
            gained |= {(zone, node.name) for zone in new}
        return "zones: {1} now depends on {0}".format(*min(gained)) if gained else None
