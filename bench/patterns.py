"""Rules that print as .rw and as PDL, and a seeded source of rules that nearly match a graph.

A near miss is a tree cut out of the graph, two to four ops deep, with one op or number changed at
its deepest level. So its root and all its upper levels match, wherever the original does.
"""

from __future__ import annotations

import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, repeat
from typing import Any

from graphs import Argument, Node, flatten, mlir_attribute, operands

COMMUTATIVE = {"aten.add.Tensor", "aten.mul.Tensor"}
UNARY = ["relu", "gelu", "tanh", "sigmoid", "sqrt", "log", "abs", "erf", "exp", "neg", "rsqrt"]
BINARY = ["add.Tensor", "sub.Tensor", "mul.Tensor", "div.Tensor", "mm.default", "maximum.default"]
ARITHMETIC = {"aten.add.Tensor", "aten.mul.Tensor", "aten.pow.Tensor_Scalar"}


@dataclass(frozen=True)
class Variable:
    name: str

    def __repr__(self) -> str:
        return self.name


ANY = Variable("_")  # stands for a constant


@dataclass
class Call:
    op: str
    arguments: list[Any]  # each a Call, a Variable, a list of those, or a constant

    @staticmethod
    def of(op: str, *arguments: Any) -> Call:
        return Call(op, list(arguments))

    def __repr__(self) -> str:
        return f"{self.op}({', '.join(map(repr, self.arguments))})"

    def operands(self) -> list[Call | Variable]:
        items = flatten(self.arguments)
        return [item for item in items if isinstance(item, Call | Variable) and item != ANY]

    def calls(self, depth: int = 1) -> Iterator[tuple[int, Call]]:
        """Itself and each use of a call beneath it, with their depths."""
        yield depth, self
        for operand in self.operands():
            if isinstance(operand, Call):
                yield from operand.calls(depth + 1)

    def distinct_calls(self) -> list[Call]:
        """Each of those once, after all its users."""
        uses = [call for _, call in self.calls()]
        return list({id(call): call for call in reversed(uses)}.values())[::-1]

    def variables(self) -> list[Variable]:
        found: list[Variable] = []
        for operand in self.operands():
            found += operand.variables() if isinstance(operand, Call) else [operand]
        return list(dict.fromkeys(found))


@dataclass
class Rule:
    """Replaces its pattern with one op, whose result has the type of the first variable."""

    name: str
    pattern: Call
    fires: bool = True
    written: str = ""  # what a user would write for the pattern, if that is shorter

    def replacement(self) -> tuple[str, list[Variable]]:
        variables = self.pattern.variables()
        return (self.name, variables) if self.fires else ("never", variables[:1])


def rw_lines(rules: Sequence[Rule]) -> Iterator[str]:
    for op, variables in dict(rule.replacement() for rule in rules).items():
        parameters = ", ".join(f"Tensor {variable}" for variable in variables)
        yield f"op bench::{op}({parameters}) -> Tensor {{ returns like({variables[0]}) }}"
    for rule in rules:
        op, variables = rule.replacement()
        yield f"rule {rule.name} {{"
        yield f"    match {rule.written or rule.pattern}"
        yield f"    rewrite bench.{op}({', '.join(map(repr, variables))})"
        yield "}"


def pdl_operands(values: Sequence[str]) -> str:
    return f"({', '.join(values)} : {', '.join(['!pdl.value'] * len(values))})"


def pdl_operation(call: Call, numbers: dict[int, int]) -> Iterator[str]:
    number = numbers[id(call)]
    attributes = []
    for index, argument in enumerate(call.arguments):
        if not any(isinstance(item, Call | Variable) for item in flatten([argument])):
            yield f"  %a{number}_{index} = pdl.attribute = {mlir_attribute(argument)}"
            attributes.append(f'"a{index}" = %a{number}_{index}')
    values = [
        f"%r{numbers[id(operand)]}" if isinstance(operand, Call) else f"%{operand}"
        for operand in call.operands()
    ]
    named = f" {{{', '.join(attributes)}}}" if attributes else ""
    yield f"  %t{number} = pdl.type"
    operation = f'pdl.operation "{call.op}"{pdl_operands(values)}{named}'
    yield f"  %op{number} = {operation} -> (%t{number} : !pdl.type)"
    if number:
        yield f"  %r{number} = pdl.result 0 of %op{number}"


def pdl_lines(rules: Sequence[Rule]) -> Iterator[str]:
    for rule in rules:
        calls = rule.pattern.distinct_calls()
        numbers = {id(call): number for number, call in enumerate(calls)}
        op, variables = rule.replacement()
        yield f"pdl.pattern @{rule.name} : benefit(1) {{"
        yield from (f"  %{variable} = pdl.operand" for variable in rule.pattern.variables())
        for call in reversed(calls):
            yield from pdl_operation(call, numbers)
        values = pdl_operands([f"%{variable}" for variable in variables])
        yield "  pdl.rewrite %op0 {"
        yield f'    %new = pdl.operation "bench.{op}.default"{values} -> (%t0 : !pdl.type)'
        yield "    pdl.replace %op0 with %new"
        yield from (f"    pdl.erase %op{number}" for number in range(1, len(calls)))
        yield "  }"
        yield "}"


def without_overloads(rule: Rule) -> Rule:
    written = rule.written or re.sub(r"(\w+\.\w+)\.\w+\(", r"\1(", repr(rule.pattern))
    return replace(rule, written=written)


def may_match(pattern: Any, argument: Argument, bare: bool) -> bool:
    """True whenever any of the engines could match: variables take anything, in either order.

    A `bare` reshape, which names no overload, also matches a reshape of a copy.
    """
    if isinstance(pattern, Variable):
        return True
    if isinstance(pattern, list):
        return (
            isinstance(argument, list)
            and len(pattern) == len(argument)
            and all(map(may_match, pattern, argument, repeat(bare)))
        )
    if not isinstance(pattern, Call):
        return bool(pattern == argument)
    if not isinstance(argument, Node) or argument.op != pattern.op:
        return False
    readings = [list(argument.arguments)]
    if pattern.op in COMMUTATIVE:
        readings.append(readings[0][::-1])
    if bare and pattern.op == "aten.reshape.default":
        source, shape = argument.arguments
        if source.op == "aten.clone.default":
            readings.append([source.arguments[0], shape])
    return any(all(map(may_match, pattern.arguments, each, repeat(bare))) for each in readings)


class Cutter:
    """Cuts one near miss out of a graph."""

    def __init__(self, chance: random.Random) -> None:
        self.chance = chance
        self.variables = (Variable(f"v{number}") for number in count())

    def cut(self, argument: Argument, depth: int) -> Any:
        if isinstance(argument, Node):
            if depth == 0 or not operands(argument.arguments) or self.chance.random() < 0.2:
                return next(self.variables)
            return Call(argument.op, [self.cut(item, depth - 1) for item in argument.arguments])
        if operands([argument]):
            return [self.cut(item, depth) for item in argument]
        if isinstance(argument, list):
            return ANY
        return argument

    def spoil(self, call: Call) -> None:
        first = call.operands()[0]
        takes_number = call.op in ARITHMETIC and len(call.operands()) == 1
        if takes_number and self.chance.random() < 0.5:
            call.arguments[1] = self.chance.randrange(3, 100)
        elif self.chance.random() < 0.6:
            call.op, call.arguments = f"aten.{self.chance.choice(UNARY)}.default", [first]
        else:
            call.op = f"aten.{self.chance.choice(BINARY)}"
            call.arguments = [first, Variable("other")]


def near_misses(nodes: Sequence[Node], wanted: int, seed: int, bare: bool = False) -> list[Rule]:
    """Distinct rules that match none of `nodes`. A shorter list is the start of a longer one."""
    chance = random.Random(seed)
    patterns: dict[str, Call] = {}
    while len(patterns) < wanted:
        depth = chance.randint(2, 4)
        cutter = Cutter(chance)
        pattern = cutter.cut(chance.choice(nodes), depth)
        if not isinstance(pattern, Call):
            continue
        deepest = [call for level, call in pattern.calls() if level == depth]
        if not deepest:
            continue
        cutter.spoil(chance.choice(deepest))
        if not any(may_match(pattern, node, bare) for node in nodes):
            patterns.setdefault(repr(pattern), pattern)
    return [Rule(f"miss_{n}", pattern, fires=False) for n, pattern in enumerate(patterns.values())]
