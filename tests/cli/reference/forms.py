"""Which roots have one form, and which siblings lie in one batch."""

import re
from functools import cache

from .graphs import Ref, refs
from .matching import UnspecifiedError
from .patterns import Call, Each, Name, Optional, Use


def ops_in(pattern, scope):
    """Each op that the pattern names, with its names written out."""
    if isinstance(pattern, list | dict):
        parts = pattern.values() if isinstance(pattern, dict) else pattern
        return [op for part in parts for op in ops_in(part, scope)]
    if isinstance(pattern, Name):
        _, meaning, inner = scope.find(pattern.name)
        return ops_in(meaning, inner)
    if isinstance(pattern, Use):
        return ops_in(pattern.definition.body.roots[0], scope.for_use(pattern))
    if isinstance(pattern, Call):
        return pattern.ops + ops_in(pattern.arguments, scope)
    return ops_in(vars(pattern), scope) if hasattr(pattern, "__dict__") else []


def without_variables(pattern, scope):
    def erased(found):
        return found[0] if scope.find(found[0])[1] else "_"

    return re.sub(r"\b[adikors]\d+", erased, str(pattern))


def twins_of(roots):
    """The pairs of roots, by number, that differ only in their variables."""
    plain = [i for i, (root, _) in enumerate(roots) if not isinstance(root, Each | Optional)]
    pairs = [
        (i, j)
        for i in plain
        for j in plain
        if i < j and sorted(ops_in(*roots[i])) == sorted(ops_in(*roots[j]))
    ]
    if any(without_variables(*roots[i]) != without_variables(*roots[j]) for i, j in pairs):
        raise UnspecifiedError  # one form may be written in two ways
    return pairs


def depths(graph, counted):
    """For each node, the most nodes of `counted` that lie on a path to it."""

    @cache
    def depth(name):
        inputs = [ref.name for ref in refs(graph[name].arguments) if ref.name in graph]
        return max((depth(other) + (other in counted) for other in inputs), default=0)

    return {name: depth(name) for name in graph}


def are_alike(a, b):
    """All tensors here have one type, so only a tensor and a number differ."""
    return isinstance(a, Ref) == isinstance(b, Ref)
