"""Ops with their clauses: those that a rule's files declare, and the shipped meanings."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

from rewright import _native
from rewright._check.common.description import Expression, Parameter, constant, leaves
from rewright._ops.names import Names

_MEANINGS = "torch/meanings/all.rw"


class Clause(NamedTuple):
    condition: Expression | None
    items: list[Expression]


@dataclass(eq=False)
class Declaration:
    """One overload. See ops/table.h."""

    members: dict[str, Any]
    owner: "Declarations"

    def __post_init__(self) -> None:
        self.name: str = self.members["name"]
        self.family = self.name.partition(".")[0]
        self.title = self.family.replace("::", ".")
        self.is_custom = not self.name.startswith(("aten::", "prims::", "python::", "meaning::"))
        self.wraps_numbers: bool = self.members["wraps_numbers"]
        self.needs_wrapper: bool = self.members["needs_wrapper"]
        self.results: list[str] = self.members["results"]  # their types, as the schema has them

    @cached_property
    def parameters(self) -> list[Parameter]:
        found = [Parameter(**parameter) for parameter in self.members["parameters"]]
        for parameter in found:
            parameter.default = constant(parameter.default)
        return found

    @cached_property
    def clauses(self) -> dict[str, list[Clause]]:
        found: dict[str, list[Clause]] = {"means": [], "matches": [], "returns": [], "fails": []}
        expression = self.owner.expression
        for clause in self.members["clauses"]:
            if clause["kind"] in found:
                condition = None if clause["condition"] is None else expression(clause["condition"])
                found[clause["kind"]].append(Clause(condition, [*map(expression, clause["items"])]))
        return found


class Declarations:
    """The `declarations` of a description. Expressions are read when they are first wanted."""

    def __init__(self, description: str) -> None:
        whole = json.loads(description)["declarations"]
        self._members: list[dict[str, Any]] = whole["expressions"]
        self._expressions: dict[int, Expression] = {}
        self.ops = {op["name"]: Declaration(op, self) for op in whole["ops"]}
        self._families: dict[str, list[Declaration]] = {}
        for op in self.ops.values():
            self._families.setdefault(op.family, []).append(op)

    def overloads(self, name: str) -> list[Declaration]:
        """Of a name such as "aten::add" or "aten::add.Tensor"."""
        return [self.ops[name]] if name in self.ops else self._families.get(name, [])

    def constants(self) -> Iterator[Any]:
        """Those in the clauses of custom ops."""
        clauses = [
            c for op in self.ops.values() if op.is_custom for cs in op.clauses.values() for c in cs
        ]
        for whole in (
            each for clause in clauses for each in (clause.condition, *clause.items) if each
        ):
            yield from leaves([part.value for part in within(whole, into_defs=True)])

    def expression(self, number: int) -> Expression:
        if number not in self._expressions:
            made = self._expressions[number] = Expression()
            for key, value in self._members[number].items():
                if key == "children":
                    value = [self.expression(child) for child in value if child is not None]
                elif key == "body":
                    value = self.expression(value)
                elif key == "value":
                    value = constant(value)
                setattr(made, key, value)
        return self._expressions[number]


@cache
def shipped() -> Declarations:
    """They are compiled apart from any rule, so that they change nothing that a pattern matches."""
    return Declarations(_native.Rules((_MEANINGS,), (), {}, Names()).describe())


def within(
    expression: Expression, into_defs: bool, seen: set[Expression] | None = None
) -> Iterator[Expression]:
    """It and all of its parts, each once."""
    seen = set() if seen is None else seen
    if expression not in seen:
        seen.add(expression)
        yield expression
        for part in (
            *expression.children,
            *([expression.body] if into_defs and expression.body else []),
        ):
            yield from within(part, into_defs, seen)


def conjuncts(expression: Expression) -> list[Expression]:
    if expression.kind == "operator" and expression.name == "and":
        return [part for child in expression.children for part in conjuncts(child)]
    return [expression]
