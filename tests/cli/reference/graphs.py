"""Graphs over a few made-up ops, all of whose tensors have one type.

A graph is a dict from names to calls, in order, that ends in a call of `use`. An argument is a
`Ref`, a constant, or a tuple of arguments.
"""

import ast
from dataclasses import dataclass

from language import statements

RANK = 2
TYPE = '"f32[4, 4][4, 1]cpu"'
INPUTS = ("x", "y", "z")
OPS = """
op p::f(Tensor x) -> Tensor
op p::g(Tensor x) -> Tensor
op p::add(Tensor a, Tensor b, int alpha=1) -> Tensor { tags commutative if alpha == 1 }
op p::sub(Tensor a, Tensor b) -> Tensor
op p::twice(Tensor x) -> Tensor { matches p.add(x, x) }
op p::fused(Tensor a, Tensor b, bool keep=False) -> Tensor {
    means p.sub(p.g(a) if keep else p.f(a), b)
}
op p::sum(Tensor x, int dim=0, bool keep=False) -> Tensor
op p::cat(Tensor[] xs) -> Tensor
op p::two(Tensor x) -> (Tensor, Tensor) { returns like(x), like(x) }
op p::mark(int rule, int root, Any values) -> Tensor
op p::use(Tensor[] xs) -> Tensor
op p::add, p::sub, p::fused { tags wraps_numbers }
op p::f, p::g, p::add, p::sub, p::twice, p::fused, p::sum, p::cat, p::mark {
    returns tensor([4, 4], torch.float32)
}
"""
PARAMETERS = {
    "f": ("x",),
    "g": ("x",),
    "add": ("a", "b", "alpha"),
    "sub": ("a", "b"),
    "twice": ("x",),
    "fused": ("a", "b", "keep"),
    "sum": ("x", "dim", "keep"),
    "cat": ("xs",),
    "two": ("x",),
    "mark": ("rule", "root", "values"),
    "use": ("xs",),
}
DEFAULTS = {"alpha": 1, "dim": 0, "keep": False}


@dataclass(frozen=True)
class Ref:
    name: str
    index: int | None = None  # of a result of `two`


@dataclass(frozen=True)
class Node:
    op: str
    arguments: tuple  # one for each parameter


def refs(value):
    if isinstance(value, tuple):
        return [ref for item in value for ref in refs(item)]
    return [value] if isinstance(value, Ref) else []


def inputs_of(graph, ref):
    """What a value is computed from; for a result, that is its op."""
    if ref.index is not None:
        return [Ref(ref.name)]
    return refs(graph[ref.name].arguments) if ref.name in graph else []


def reach(graph, starts, within=None):
    """The values, and all that they are computed from, leaving out those not `within`."""
    found, todo = set(), list(starts)
    while todo:
        ref = todo.pop()
        if ref not in found and (within is None or ref in within):
            found.add(ref)
            todo += inputs_of(graph, ref)
    return found


def same(a, b):
    if isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) == len(b) and all(map(same, a, b))
    return isinstance(a, bool) == isinstance(b, bool) and a == b


def _written(value):
    if isinstance(value, tuple):
        return f"[{', '.join(map(_written, value))}]"
    if isinstance(value, Ref):
        return value.name if value.index is None else f"{value.name}_{value.index}"
    return repr(value)


def write(graph, rng):
    """Graph text, where an argument with a default is given by position, by name or not at all."""
    read_values = reach(graph, [Ref("out")])
    lines = [f"def forward(self, {', '.join(f'{name}: {TYPE}' for name in INPUTS)}):"]
    for name, node in graph.items():
        parts, by_name = [], False
        for parameter, value in zip(PARAMETERS[node.op], node.arguments, strict=True):
            by_name |= parameter in DEFAULTS and rng.random() < 0.6
            if not by_name:
                parts.append(_written(value))
            elif not same(value, DEFAULTS[parameter]) or rng.random() < 0.3:
                parts.append(f"{parameter}={value}")
        lines.append(f"{name} = torch.ops.p.{node.op}({', '.join(parts)})")
        results = [i for i in range(2) if Ref(name, i) in read_values]
        lines += [f"{name}_{i} = {name}[{rng.choice([i, i - 2])}]" for i in results]
    return "\n    ".join([*lines, "return (out,)\n"])


def read(text):
    graph, names = {}, {name: Ref(name) for name in INPUTS}

    def value_of(tree):
        if isinstance(tree, ast.List):
            return tuple(map(value_of, tree.elts))
        return names[tree.id] if isinstance(tree, ast.Name) else ast.literal_eval(tree)

    for name, tree in statements(text):
        if isinstance(tree, ast.Subscript):
            names[name] = Ref(value_of(tree.value).name, value_of(tree.slice) % 2)
        elif isinstance(tree, ast.Call):
            op = ast.unparse(tree.func).split(".")[3]
            given = DEFAULTS | dict(zip(PARAMETERS[op], map(value_of, tree.args), strict=False))
            given |= {keyword.arg: value_of(keyword.value) for keyword in tree.keywords}
            graph[name] = Node(op, tuple(given[parameter] for parameter in PARAMETERS[op]))
            names[name] = Ref(name)
    return graph


def canonical(graph):
    """A text that two graphs share if they differ only in the names and order of their nodes."""
    numbers, lines = {}, []

    def rename(value):
        if isinstance(value, tuple):
            return tuple(map(rename, value))
        if not isinstance(value, Ref) or value.name in INPUTS:
            return int(value) if isinstance(value, float) else value
        if value.name not in numbers:
            node = graph[value.name]
            call = f"{node.op}{_written(rename(node.arguments))}"
            numbers[value.name] = f"n{len(numbers)}"
            lines.append(f"{numbers[value.name]} = {call}")
        return Ref(numbers[value.name], value.index)

    rename(Ref("out"))
    return "\n".join([*lines, f"{len(graph) - len(numbers)} dead"])
