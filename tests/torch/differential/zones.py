"""Which streams and memory pools depend on which. A CPU shows no race, so this stands for one."""


def _zone(node):
    custom = node.meta.get("custom") or {}
    return f"stream {custom.get('stream', 0)}, pool {custom.get('mempool')}"


def dependencies(graph):
    """Pairs of a zone, and a zone or an output that its work reaches. Inputs are in no zone."""
    pairs = set()
    for node in graph.nodes:
        if node.op.startswith("call"):
            pairs |= {(zone, _zone(node)) for zone in _zones_of(node.all_input_nodes)}
            pairs.add((_zone(node), _zone(node)))
    for number, output in enumerate(_listed(graph.output_node().args[0])):
        pairs |= {(zone, f"output {number}") for zone in _zones_of([output])}
    while more := {(a, d) for a, b in pairs for c, d in pairs if b == c} - pairs:
        pairs |= more
    return pairs


def _listed(outputs):
    return outputs if isinstance(outputs, list | tuple) else [outputs]


def _zones_of(nodes):
    return {_zone(node) for node in nodes if getattr(node, "op", "").startswith("call")}


def difference(before, graph):
    """A dependency that the graph has gained, and for which nothing waits; or None."""
    gained = dependencies(graph) - before
    return "zones: {1} now depends on {0}".format(*min(gained)) if gained else None
