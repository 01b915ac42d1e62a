"""Patterns and graphs on which a naive matcher takes exponential or quadratic time, or on which
the checks have much to do."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import cycle, islice

from graphs import F32, Graph, Node

COMMUTATIVE_OPS = 16
SIBLINGS = ("sin", "cos", "tanh")


def sum_pattern(leaves: Sequence[str]) -> str:
    half = len(leaves) // 2
    return f"({sum_pattern(leaves[:half])} + {sum_pattern(leaves[half:])})" if half else leaves[0]


def commutative_rule() -> list[str]:
    """A balanced tree of additions, in which only the last leaf is more than a variable."""
    leaves = [*(f"v{number}" for number in range(COMMUTATIVE_OPS)), "aten.relu(x)"]
    names = ", ".join([*leaves[:-1], "x"])
    return [
        "op bench::total(Tensor[] terms) -> Tensor { returns like(terms[0]) }",
        f"rule total {{ match {sum_pattern(leaves)} rewrite bench.total([{names}]) }}",
    ]


def mirrored_sum(graph: Graph, leaves: Sequence[Node]) -> Node:
    half = len(leaves) // 2
    if not half:
        return leaves[0]
    left, right = mirrored_sum(graph, leaves[:half]), mirrored_sum(graph, leaves[half:])
    return graph.pointwise("aten.add.Tensor", right, left)


def commutative_graph(trees: int, last_leaf: str) -> Graph:
    """A chain of the rule's trees, each with the operands of every addition swapped."""
    graph = Graph()
    terms = [graph.input(F32, 8) for _ in range(COMMUTATIVE_OPS)]
    x = graph.input(F32, 8)
    for _ in range(trees):
        x = mirrored_sum(graph, [*terms, graph.pointwise(f"aten.{last_leaf}.default", x)])
    return graph


def sibling_rule(through_mm: bool) -> list[str]:
    """Three roots that read x, directly or each through an mm that looks like the others."""
    weights = ["a", "b", "c"] if through_mm else []
    reads = [f"aten.mm(x, {weight})" for weight in weights] or ["x"] * 3
    roots = ", ".join(f"aten.{op}({read})" for op, read in zip(SIBLINGS, reads, strict=True))
    parameters = ", ".join(f"Tensor {name}" for name in ["x", *weights])
    return [
        f"op bench::three({parameters}) -> (Tensor, Tensor, Tensor) {{",
        "    returns like(x), like(x), like(x)",
        "}",
        "rule three {",
        f"    match {roots}",
        f"    let fused = bench.three({', '.join(['x', *weights])})",
        "    rewrite fused[0], fused[1], fused[2]",
        "}",
    ]


def sibling_graph(users: int, ops: Sequence[str], through_mm: bool) -> Graph:
    """One value with `users` users, which take turns among `ops` and are all summed."""
    graph = Graph()
    x, weight, total = (graph.input(F32, 8, 8) for _ in range(3))
    for op in islice(cycle(ops), users):
        read = graph.call("aten.mm.default", x.type, x, weight) if through_mm else x
        total = graph.pointwise(
            "aten.add.Tensor", total, graph.pointwise(f"aten.{op}.default", read)
        )
    return graph


def negated_sum_rule() -> list[str]:
    return ["rule negated_sum { match -x + y rewrite y - x }"]


def updated_graph(blocks: int, op: str, target: str) -> Graph:
    """Blocks of ten nodes, with a match in every other, where `op` adds 1 to a value of each.

    The `target` is "input", for a view of one, or "root", for the sum that may be a match.
    """
    graph = Graph()
    x, state = graph.input(F32, 8), graph.input(F32, 8)
    x = graph.pointwise("aten.sin.default", x)
    for first in islice(cycle(("neg", "exp")), blocks):
        term = graph.pointwise(f"aten.{first}.default", graph.pointwise("aten.cos.default", x))
        root = graph.pointwise("aten.add.Tensor", term, x)
        view = graph.pointwise("aten.view.default", state, [8])
        graph.pointwise(f"aten.{op}.Tensor", root if target == "root" else view, 1)
        x = graph.pointwise("aten.mul.Tensor", root, view)
        for rest in ("tanh", "sigmoid", "cos", "sin"):
            x = graph.pointwise(f"aten.{rest}.default", x)
    return graph
