"""The value of a term, by the plain definition of each kind of atom."""

import math
from itertools import product

import torch

from rewright._check.prove import terms


def holds(condition, tensors, bound):
    if condition.kind == "not":
        return not holds(condition.args[0], tensors, bound)
    if condition.kind == "and":
        return all(holds(part, tensors, bound) for part in condition.args)
    number = value(condition.args[0], tensors, bound)
    return number <= 0 if condition.kind == "le" else number == 0


def value(term, tensors, bound):
    """`tensors` are by name, and `bound` has the values of variables."""
    total = 0
    for monomial, part in terms.items_of(term):
        # What an indicator hides need not be defined.
        for atom, power in sorted(monomial, key=lambda factor: factor[0].kind != "indicator"):
            part = part and part * _atom(atom, tensors, bound) ** power
        total += part
    return total


def _atom(atom, tensors, bound):
    kind, args = atom.kind, atom.args
    if kind == "variable":
        return bound[atom.term]
    if kind in ("infinity", "undefined"):
        return math.inf if kind == "infinity" else math.nan
    if kind in ("indicator", "if"):
        yes, no = args[1:] or (1, 0)
        return value(yes if holds(args[0], tensors, bound) else no, tensors, bound)
    if kind in ("sum", "greatest", "place"):
        variables, sizes, body = args
        places = product(*(range(value(size, tensors, bound)) for size in sizes))
        found = [
            value(body, tensors, bound | dict(zip(variables, at, strict=True))) for at in places
        ]
        return (
            sum(found)
            if kind == "sum"
            else max(found)
            if kind == "greatest"
            else found.index(max(found))
        )
    numbers = [
        value(arg, tensors, bound)
        for arg in args[2 * (kind == "element") :]
        if isinstance(arg, terms.Term)
    ]
    if kind == "element":
        _, name = terms.atom_of(args[0]).args[0]
        return tensors[name][tuple(map(int, numbers))].item()
    if kind == "function":
        return _function(args[1], *numbers)
    functions = {"exp": math.exp, "log": math.log, "root": math.sqrt, "abs": abs, "round": round}
    functions |= {"floor": math.floor, "group": lambda x: x, "quotient": lambda a, b: a // b}
    return functions[kind](*numbers)


def _function(name, x, y=None):
    if isinstance(name, torch.dtype):
        return torch.tensor(float(x), dtype=torch.float64).to(name).item()
    if name in ("and", "or", "xor"):
        return getattr(int(x), f"__{name}__")(int(y))
    if name in ("pow", "whole_pow"):
        return math.pow(x, y) if name == "pow" else int(math.pow(x, y))
    return getattr(math, name)(x)
