"""Turns one case of a proof into a real graph, for the engine and PyTorch to judge."""

import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import torch

from rewright._check.common.description import NO_DEFAULT, Rule
from rewright._check.common.example import Call, Example, Input, Node, find_op, invoke
from rewright._fx.evaluate import map_leaves
from rewright._torch import auto_functionalized

from . import algebra, dtypes, terms
from .cases import Cases
from .dtypes import Diagram
from .patterns import Match, Step
from .terms import Condition, Poly, Rational, Term, Truth
from .values import OPAQUE, Index, Number, Open, Results, Tensor, parts_of
from .values import Input as Unknown

_MOST_ELEMENTS = 1 << 25
_LIMITS = (
    6,
    40,
    300,
    5000,
    1 << 17,
    _MOST_ELEMENTS,
)  # on sizes, in the order in which they are tried
_USUAL_SIZES = (3, 2, 4, 5)
_USUAL_NUMBERS = (2, 3, 5, 7)
_MOST_WISHES = 60


@dataclass
class Clue:
    """What a case needs, beyond its facts, to show a difference."""

    condition: Truth = True
    wishes: Sequence[Truth] = ()  # which make it likelier that PyTorch shows the difference
    allowed: Any = True  # dtypes
    # Elements of inputs, by name and index. Each is a term, or a Python number.
    elements: Mapping[tuple[int, Index], Any] = field(default_factory=dict)


@dataclass
class Witness:
    example: Example
    values: dict[Input, dict[tuple[int, ...], Any]]  # of the elements that matter


def witnesses(rule: Rule, cases: Cases, match: Match, stage: str, clue: Clue) -> Iterator[Witness]:
    """The first has sizes and numbers that differ where they may. The second is z3's own choice."""
    allowed = dtypes.both(cases.allowed, clue.allowed)
    condition = cases.facts.solved(clue.condition)
    if allowed is False or condition is False:
        return
    conditions = [
        *cases.facts.conditions,
        *cases.noted("provable"),
        *[condition] * (condition is not True),
    ]
    for is_varied in (True, False):
        model = _Model(cases, match, clue)
        if not model.solve(list(conditions), is_varied):
            return
        for device, reversed_inputs in product(_devices(rule), _layouts(rule, match)):
            graph = _Graph(
                match, model, allowed, Example(stage, torch.device(device)), reversed_inputs
            )
            try:
                yield graph.witness(clue)
            except Exception:  # the case has more graphs than PyTorch accepts
                break


def has_witness(cases: Cases) -> bool:
    """A graph's sizes are all known, so whatever is true of them is provable."""
    return cases.facts.allow(terms.all_of(cases.noted("provable")))


def _devices(rule: Rule) -> list[str]:
    return ["cpu", "cuda:0"] if "device" in rule.attributes else ["cpu"]


def _layouts(rule: Rule, match: Match) -> list[Sequence[Unknown]]:
    """Each has the inputs whose strides are in reverse order."""
    if rule.attributes.isdisjoint(("strides", "is_contiguous")):
        return [()]
    return [(), *([each] for each in match.inputs[:3] if len(each.sizes.value) > 1)]


class _Model:
    """Values for all the unknowns that a graph shows."""

    def __init__(self, cases: Cases, match: Match, clue: Clue) -> None:
        self._cases = cases
        values = parts_of([step.operands for step in match.steps])
        values += [
            bound
            for each in values
            if isinstance(each, slice)
            for bound in (each.start, each.stop, each.step)
        ]
        self._numbers = [each for each in values if isinstance(each, Number)]
        self._sizes = [size for tensor in match.inputs for size in tensor.sizes.value]
        self._arguments = [each for each in values if isinstance(each, Poly)]
        flags = [
            terms.flag((word, t.name))
            for t in match.inputs
            for word in ("is_constant", "is_static")
        ]
        elements = [term for (_, index), value in clue.elements.items() for term in (*index, value)]
        wanted = [*self._sizes, *self._arguments, *(n.value for n in self._numbers), *elements]
        self._wanted = [t for t in (*wanted, *map(algebra.indicator, flags)) if isinstance(t, Poly)]
        self._flags = flags
        self._first_wishes = clue.wishes
        self._values: dict[Term, Rational] = {}

    def __call__(self, term: Term) -> Rational:
        return self._values[term] if isinstance(term, Poly) else term

    def solve(self, conditions: list[Condition], is_varied: bool) -> bool:
        self._conditions = conditions
        for number in self._numbers:
            if torch.float32 not in self._cases.options(number.kind):
                self._conditions += (
                    self._solved([terms.equal(number.value, algebra.floor(number.value))]) or []
                )
        for first in self._first_wishes if is_varied else ():
            self._grant([first])
        integers = [*self._sizes, *self._arguments]
        for limit in _LIMITS:
            bounds = [terms.at_most(term * sign, limit) for term in integers for sign in (1, -1)]
            if self._grant(bounds):
                break
        else:
            if not self._grant([]):
                return False
        self._grant([terms.less(0, size) for size in self._sizes])
        for wish in list(self._wishes(is_varied))[:_MOST_WISHES]:
            any(self._grant([option]) for option in wish)
        return True

    def _wishes(self, is_varied: bool) -> Iterator[Sequence[Truth]]:
        """Each has options, of which the first that can be had is taken."""
        for turn, number in enumerate(self._numbers):
            usual = terms.equal(number.value, _USUAL_NUMBERS[turn % len(_USUAL_NUMBERS)])
            is_modest = terms.all_of(
                [terms.less(0, number.value), terms.at_most(number.value, 100)]
            )
            yield [usual, is_modest] if is_varied else [is_modest]
        for turn, size in enumerate(self._sizes):
            usual = terms.equal(size, _USUAL_SIZES[turn % len(_USUAL_SIZES)])
            small = [terms.equal(size, 2), terms.equal(size, 1)]
            if is_varied:
                yield [usual, terms.equal(size, 2), terms.less(1, size), terms.less(0, size)]
            else:
                yield small[::-1]
        for argument in dict.fromkeys(self._arguments) if is_varied else ():
            yield [terms.less(1, argument), terms.negation(terms.equal(argument, 0))]
        for flag in self._flags:
            yield [terms.negation(flag)]

    def _solved(self, truths: Sequence[Truth]) -> list[Condition] | None:
        solved = [self._cases.facts.solved(truth) for truth in truths]
        return None if False in solved else [each for each in solved if each is not True]

    def _grant(self, truths: Sequence[Truth]) -> bool:
        more = self._solved(truths)
        if more is None or (self._values and not more):
            return more is not None
        wanted = [self._cases.facts.solved(term) for term in self._wanted]
        values = self._cases.solver.model([*self._conditions, *more], [0, *wanted])
        if values is not None:
            self._conditions += more
            self._values = dict(zip([0, *self._wanted], values, strict=True))
        return values is not None


class _Graph:
    def __init__(
        self,
        match: Match,
        model: _Model,
        allowed: Any,
        example: Example,
        reversed_inputs: Sequence[Unknown],
    ) -> None:
        self._reversed = reversed_inputs
        self._match = match
        self._model = model
        self._allowed = allowed
        self._example = example
        self._nodes: dict[int, Any] = {}  # by the identities of tensors

    def witness(self, clue: Clue) -> Witness:
        names = {id(each.value): name for each, name in self._match.labels.items()}
        for tensor in self._match.inputs:
            self._nodes[id(tensor)] = self._input(tensor, names.get(id(tensor), "x"))
        for step in self._match.steps:
            self._add(step)
        for root in parts_of(self._match.roots):
            if isinstance(root, Tensor):
                self._expose(self._node(root))
        inputs = {tensor.name: self._nodes[id(tensor)] for tensor in self._match.inputs}
        values: dict[Input, dict[tuple[int, ...], Any]] = {}
        for (name, index), value in clue.elements.items():
            place = tuple(int(self._model(each)) for each in index)
            number = value if isinstance(value, float | bool) else self._model(value)
            values.setdefault(inputs[name], {})[place] = (
                number if isinstance(number, int) else float(number)
            )
        return Witness(self._example, values)

    def _dtype(self, dtype: Any, wanted: Sequence[torch.dtype] = dtypes.USUAL) -> Any:
        options = dtypes.options(self._allowed, dtype)
        chosen = next((each for each in wanted if each in options), options[0])
        self._allowed = dtypes.both(self._allowed, dtypes.same(dtype, chosen))
        return chosen

    def _input(self, tensor: Unknown, name: str) -> Input:
        shape = [int(self._model(size)) for size in tensor.sizes.value]
        shape = shape or [1] * self._dtype(tensor.rank)
        if math.prod(shape) > _MOST_ELEMENTS:
            raise ValueError("it is too large")
        kind = "input"
        for word, other in (("is_static", "parameter"), ("is_constant", "constant")):
            if self._model(algebra.indicator(terms.flag((word, tensor.name)))):
                kind = other
        value = torch.ones(shape, dtype=self._dtype(tensor.dtype))
        if tensor in self._reversed:
            dims = list(reversed(range(len(shape))))
            value = value.permute(dims).contiguous().permute(dims)
        return self._example.add_input(name, value, kind=kind)

    def _node(self, tensor: Tensor) -> Node:
        node = self._nodes[id(tensor)]
        return self._example.result(*node) if isinstance(node, tuple) else node

    def _value(self, value: Any) -> Any:
        if type(value) is Open:
            return self._value(value.value)
        if isinstance(value, Tensor):
            return self._node(value)
        if isinstance(value, Number):
            number = self._model(value.value)
            order = (torch.int64, torch.float32) if number.denominator == 1 else (torch.float32,)
            kind = self._dtype(value.kind, order)
            return {torch.float32: float, torch.int64: int, torch.bool: bool}[kind](number)
        if isinstance(value, list):
            return [self._value(item) for item in value]
        if isinstance(value, slice):
            return slice(*self._value([value.start, value.stop, value.step]))
        if isinstance(value, Poly):
            return int(self._model(value))
        return (
            self._dtype(value) if isinstance(value, Diagram) else None if value is OPAQUE else value
        )

    def _add(self, step: Step) -> None:
        op = step.op
        given = {
            p.name: self._value(value)
            for p, value in zip(op.parameters, step.operands, strict=True)
        }
        for parameter in op.parameters:
            if (
                given[parameter.name] is None
                and not parameter.optional
                and parameter.kind == "Tensor"
            ):
                given[parameter.name] = self._example.add_input("other", torch.ones(()))
        target = find_op(op.name)
        if op.family == "prims::convert_element_type" and self._example.stage == "pre_grad":
            target = torch.ops.aten.to.dtype  # autograd does not run through a prim
        if op.family == "python::index" and isinstance(given["index"], list):
            given["index"] = tuple(given["index"])
        if op.needs_wrapper:
            call = self._call(auto_functionalized, [target], given)
        else:
            stated = [
                p
                for p in op.parameters
                if p.default is NO_DEFAULT or repr(given[p.name]) != repr(p.default)
            ]
            count = max(
                (op.parameters.index(p) + 1 for p in stated if not p.keyword_only), default=0
            )
            arguments = [given[p.name] for p in op.parameters[:count]]
            call = self._call(
                target, arguments, {p.name: given[p.name] for p in stated if p.keyword_only}
            )
        if not isinstance(step.result, Results):
            self._nodes[id(step.result)] = call
            return
        for place, result in enumerate(step.result):
            self._nodes[id(result)] = (call, place)
        for place, result in enumerate(step.result.written.values(), max(len(step.result), 1)):
            self._nodes[id(result)] = (call, place)

    def _call(self, target: Any, arguments: Sequence[Any], keywords: dict[str, Any]) -> Call:
        """With no limit on its size, since a fault may need a large one."""
        call = Call(target, tuple(arguments), keywords)
        real = map_leaves(
            (call.args, keywords), lambda item: item.value if isinstance(item, Node) else item
        )
        call.value = invoke(target, *real)
        self._example.nodes.append(call)
        return call

    def _expose(self, node: Node) -> None:
        if len(self._match.roots) == 1 or not any(
            user.target is not operator.getitem and isinstance(user.value, list | tuple)
            for user in self._example.users(node)
        ):
            self._example.return_copy_of(node)
