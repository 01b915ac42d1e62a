"""Compiled rules as Python objects, read from what rw_rules_describe writes."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, NamedTuple

import torch

ELEMENT_QUESTIONS = ("all_true", "diagonals", "value_of")
NO_DEFAULT = object()


class Place(NamedTuple):
    file: str
    line: int
    column: int
    text: str


class Reference(NamedTuple):
    """A node of a test's graph, among the arguments of another."""

    node: int


class OpName(NamedTuple):
    name: str


@dataclass
class Parameter:
    name: str
    kind: str
    length: int
    is_list: bool
    is_dim: bool
    optional: bool
    keyword_only: bool
    written: bool
    default: Any = NO_DEFAULT


@dataclass
class Op:
    name: str  # "aten::add.Tensor"
    adds_dim: bool
    wraps_numbers: bool
    needs_wrapper: bool
    parameters: list[Parameter]

    @cached_property
    def family(self) -> str:
        return self.name.partition(".")[0]

    @cached_property
    def title(self) -> str:
        """As a rule writes it."""
        return self.family.replace("::", ".")

    @cached_property
    def word(self) -> str:
        """The bare name, shared with its variants: "add" for aten::add_.Tensor and prims::add."""
        return self.family.partition("::")[2].strip("_").removesuffix("_copy")

    @cached_property
    def is_builtin(self) -> bool:
        return self.name.startswith(("aten::", "prims::", "python::"))


class Variant(NamedTuple):
    op: Op
    operands: dict[str, "Pattern"]  # a parameter that is absent is open


@dataclass(eq=False, repr=False)
class Pattern:
    """See dsl/pattern.h."""

    number: int
    kind: str = ""
    slot: int | None = None
    place: Place | None = None
    children: list["Pattern"] = field(default_factory=list)
    value: Any = None
    variants: list[Variant] = field(default_factory=list)
    op_slot: int | None = None
    star_slot: int | None = None  # of `*rest`
    keywords_slot: int | None = None  # of `**rest`
    kinds: list[str] = field(default_factory=list)
    guards: list["Expression"] = field(default_factory=list)
    index: "Pattern | None" = None
    written: str | None = None
    targets: list[int] = field(default_factory=list)
    locals: list[int] = field(default_factory=list)
    collections: list["Pattern"] = field(default_factory=list)

    @cached_property
    def beneath(self) -> frozenset["Pattern"]:
        """Itself and all of its parts."""
        return frozenset([self]).union(*(p.beneath for p in (*self.children, *self.collections)))

    @cached_property
    def slots(self) -> frozenset[int]:
        """Of the variables that it may bind."""
        binders = (part for part in self.beneath if part.kind in ("variable", "named", "let"))
        return frozenset(part.slot for part in binders if part.slot is not None)

    @cached_property
    def sure_slots(self) -> frozenset[int]:
        """Those that it binds whichever alternatives are taken."""
        parts = [child.sure_slots for child in (*self.children, *self.collections)]
        if self.kind == "either":
            return parts[0] & parts[1]
        if self.kind in ("variable", "named", "let") and self.slot is not None:
            parts.append(frozenset([self.slot]))
        return frozenset().union(*parts)

    @cached_property
    def core(self) -> "Pattern":
        """Without the names and conditions around it."""
        is_wrapper = self.kind in ("named", "let", "shared", "kinded", "guarded") and self.children
        return self.children[0].core if is_wrapper else self

    @cached_property
    def unavoidable(self) -> frozenset["Pattern"]:
        """The calls that it has whichever alternatives are taken."""
        parts = [child.unavoidable for child in self.children]
        if self.kind == "either":
            return parts[0] & parts[1]
        return frozenset([self] if self.kind == "call" else []).union(*parts)

    @cached_property
    def fewest_calls(self) -> int:
        counts = [child.fewest_calls for child in self.children]
        return (
            min(counts) if self.kind == "either" else min(sum(counts), 1000) + (self.kind == "call")
        )

    @cached_property
    def calls(self) -> int:
        return sum(part.kind == "call" for part in self.beneath)

    @cached_property
    def families(self) -> list[list[Variant]]:
        """The overloads of each op of a call. Those that write to `out` match in no graph."""
        found: dict[str, list[Variant]] = {}
        for variant in self.variants:
            parameters = variant.op.parameters
            if not any(
                p.written and p.keyword_only and p.name not in variant.operands for p in parameters
            ):
                found.setdefault(variant.op.family, []).append(variant)
        return list(found.values()) or [self.variants]


@dataclass(eq=False, repr=False)
class Expression:
    """See ops/expr.h."""

    kind: str = ""
    slot: int = 0
    arity: int = 0
    name: str = ""
    value: Any = None
    gives: str = ""
    has_commas: bool = False  # of a subscript
    is_unknown: bool = False  # of a constant
    kinds: list[str] = field(default_factory=list)
    children: list["Expression"] = field(default_factory=list)
    body: "Expression | None" = None
    places: list[Place] = field(default_factory=list)  # of the children of `if`, `and` and `or`


class Alternative(NamedTuple):
    """One side of a `|`: between patterns, or between the ops of a call."""

    pattern: Pattern
    branch: int

    @property
    def place(self) -> Place:
        part = self.pattern.children[self.branch] if self.pattern.kind == "either" else self.pattern
        place = part.place or self.pattern.place
        assert place is not None
        return place

    @property
    def is_fallback(self) -> bool:
        """The side before it matches the same graphs, so the engine takes it after a refusal."""
        if self.pattern.kind != "either" or self.branch == 0:
            return False
        first, second = self.pattern.children
        return first.core is second.core


class Branch(NamedTuple):
    """The child that gives an `if` its value, or that decides an `or` or an `and`."""

    fork: Expression
    child: int

    @property
    def place(self) -> Place:
        return self.fork.places[self.child]


class Rule:
    """One rule with its patterns, guards and tests, from the description of that rule alone."""

    def __init__(self, text: str) -> None:
        whole = json.loads(text)
        (rule,) = whole["rules"]
        self.name: str = rule["name"]
        self.place = _place(rule["place"])
        self._last_line: int = rule["last_line"]
        self.stages: list[str] = rule["stages"]
        self.allows: list[str] = rule["allow"]
        self.variables: dict[str, int] = rule["variables"]
        self.ops = [_op(op) for op in whole["ops"]]
        self.expressions = [Expression() for _ in whole["expressions"]]
        self.patterns = [Pattern(number) for number in range(len(whole["patterns"]))]
        for expression, members in zip(self.expressions, whole["expressions"], strict=True):
            self._fill(expression, members, self.expressions)
        for pattern, members in zip(self.patterns, whole["patterns"], strict=True):
            self._fill(pattern, members, self.patterns)
        self.roots = [(self.patterns[root["pattern"]], root["optional"]) for root in rule["roots"]]
        self.guards = [self.expressions[number] for number in rule["guards"]]
        self.replacements = [self.expressions[number] for number in rule["replacements"]]
        self.tests: list[list[dict[str, Any]]] = [
            test["graphs"][0]
            for test in whole["tests"]
            if test["graphs"] and test["graphs"][0] and self._may_concern(test)
        ]

    def contains(self, place: Place) -> bool:
        """False for a place in a named pattern."""
        return place.file == self.place.file and self.place.line <= place.line <= self._last_line

    def owes(self, alternative: Alternative) -> bool:
        """Whether it should be able to fire by this alternative. Its guards often exclude some of
        a pattern that several rules share, and a fallback may be for another device."""
        return self.contains(alternative.place) and not alternative.is_fallback

    def _may_concern(self, test: dict[str, Any]) -> bool:
        names_no_rule = not {"fires", "refused"}.intersection(test["words"])
        return self.name in test["words"] or names_no_rule

    def _fill(self, made: object, members: dict[str, Any], kin: list[Any]) -> None:
        for key, value in members.items():
            if key in ("children", "collections"):
                value = [kin[number] for number in value if number is not None]
            elif key in ("body", "index") and value is not None:
                value = kin[value]
            elif key == "guards":
                value = [self.expressions[number] for number in value]
            elif key == "variants":
                value = [self._variant(variant) for variant in value]
            elif key == "value":
                value = constant(value)
            elif key == "place":
                value = _place(value)
            elif key == "places":
                value = [*map(_place, value)]
            setattr(made, key, value)

    def _variant(self, members: dict[str, Any]) -> Variant:
        operands = {name: self.patterns[number] for name, number in members["operands"].items()}
        return Variant(self.ops[members["op"]], operands)

    @cached_property
    def alternatives(self) -> list[Alternative]:
        found = []
        for pattern in self.patterns:
            if pattern.kind == "either":
                found += [Alternative(pattern, 0), Alternative(pattern, 1)]
            elif pattern.kind == "call" and len(pattern.families) > 1:
                found += [Alternative(pattern, i) for i in range(len(pattern.families))]
        return found

    @cached_property
    def constants(self) -> list[Any]:
        """What the rule's text mentions: its behaviour is likely to change there."""
        parts: list[Pattern | Expression] = [*self.patterns, *self.expressions]
        values = [part.value for part in parts if part.kind == "constant"]
        return list({repr(value): value for value in leaves(values)}.values())

    @cached_property
    def optional_slots(self) -> list[int]:
        """Of the rule's own names that only some alternatives bind."""
        named = {p.slot for p in self.patterns if p.kind in ("variable", "named")}
        sure = frozenset().union(*(root.sure_slots for root, _ in self.roots))
        return [slot for slot in self.variables.values() if slot in named and slot not in sure]

    @cached_property
    def has_branches(self) -> bool:
        return any(expression.places for expression in self.expressions)

    @cached_property
    def asks_for_elements(self) -> bool:
        return any(e.kind == "builtin" and e.name in ELEMENT_QUESTIONS for e in self.expressions)

    @cached_property
    def asks_for_stage(self) -> bool:
        return any(expression.kind == "stage" for expression in self.expressions)

    @cached_property
    def attributes(self) -> frozenset[str]:
        return frozenset(e.name for e in self.expressions if e.kind == "attribute")


def _op(members: dict[str, Any]) -> Op:
    parameters = [Parameter(**_known(Parameter, each)) for each in members["parameters"]]
    for parameter in parameters:
        parameter.default = constant(parameter.default)
    return Op(**_known(Op, members | {"parameters": parameters}))


def _place(members: dict[str, Any]) -> Place:
    return Place(*(members[name] for name in Place._fields))


def _known(record: Any, members: dict[str, Any]) -> dict[str, Any]:
    """A description may have keys for other readers."""
    return {each.name: members[each.name] for each in fields(record) if each.name in members}


def constant(value: Any) -> Any:
    if isinstance(value, list):
        return [constant(item) for item in value]
    if not isinstance(value, dict):
        return value
    ((tag, inner),) = value.items()
    match tag:
        case "float":
            return float(inner)
        case "dtype" | "name":
            found = getattr(torch, inner.removeprefix("torch."), None)
            is_plain = isinstance(found, torch.dtype | torch.layout | torch.memory_format)
            return found if is_plain else OpName(inner)
        case "device":
            return torch.device(inner)
        case "tuple":
            return tuple(constant(inner))
        case "slice":
            return slice(*constant(inner))
        case "node":
            return Reference(inner)
    return Ellipsis


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, list) or type(value) is tuple:
        for item in value:
            yield from leaves(item)
    elif isinstance(value, dict):
        yield from leaves(list(value.values()))
    else:
        yield value
