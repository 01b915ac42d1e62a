"""Runs registered patterns over a graph.

A function may trace to other constants, and a replacement to other ops, for other types of input.
So each pattern is a rule that has only the *outline* of its example's trace:

    rule fuse allow strides {
        match aten.add.Tensor(aten.view(x, _), y)
        let form = trace_again(0, ...)
        where form != -1
        rewrite fuse_0(x, y) if form == 0 else unknown
    }

Where the engine finds an outline, it calls the extern. That traces both functions, once for each
set of input types, compares the constants, asks `extra_check`, and says which *form* of the
replacement applies. If a form is new, the rules are compiled again with a `def` for it, and the run
is repeated: it has changed only the engine's copy of the graph.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch.fx import Graph, Node
from torch.fx.node import map_arg

from rewright._fx.host import Host
from rewright._fx.meta import MISSING, placement
from rewright._fx.types import TensorType
from rewright._native import ERASED
from rewright._ops.names import SYMBOLIC, UNKNOWN
from rewright._plan import Stage
from rewright._rules import RuleSet
from rewright._text import Text
from rewright._torch import guard_or_false

from .match import Comparison, Match, Mismatch
from .trace import Registration, Trace
from .write import ExactWriter, OutlineWriter, block, variables, waivers

_EXTERN = "extern trace_again(index: int, roots: Any, inputs: Any) -> int\n"
# What the extern answers if the guard is to fail; and if the engine will find a better reason.
_NO_MATCH, _NO_FORM = -1, -2


@dataclass
class _Instance:
    """A pattern at one set of input types. `search` is the reason if it could not be traced."""

    search: Trace | str
    form: int | None = None


class Outline:
    """A registration as a rule of one pass, with the traces and forms that it has needed so far."""

    def __init__(self, registration: Registration, name: str) -> None:
        self.registration = registration
        self.name = name
        self.instances: dict[Hashable, _Instance] = {}
        # The parameters and body of each form's def, and its number.
        self.forms: dict[str, int] = {}
        self.waivers = waivers(registration.example)
        self.exported: tuple[str, list[str]] | None = None  # as export.py writes it
        namer, self._inputs = variables(registration, registration.example)
        numbers = {value: self._inputs[i] for value, i in registration.scalar_leaves.items()}
        writer = OutlineWriter(registration, registration.example, namer, self._inputs, numbers)
        patterns = writer.roots()
        self._roots = [namer("root") for _ in patterns]
        self._form = namer("form")
        roots = (f"({name} := {text})" for name, text in zip(self._roots, patterns, strict=True))
        self.pattern = (*writer.lets, f"match {', '.join(roots)}")
        bound = {registration.scalar_leaves[number] for number in writer.used_numbers}
        bound.update(index for index, node in enumerate(registration.example.inputs) if _read(node))
        self._inputs = [name if i in bound else "None" for i, name in enumerate(self._inputs)]

    def add_form(self, replacement: Trace) -> int:
        namer, inputs = variables(self.registration, replacement)
        writer = ExactWriter(self.registration, replacement, namer, inputs, {})
        results = writer.roots()
        result = results[0] if len(results) == 1 else f"[{', '.join(results)}]"
        self.waivers = max(self.waivers, waivers(replacement), key=len)
        text = block(f"({', '.join(inputs)})", [*writer.lets, f"return {result}"])
        return self.forms.setdefault(text, len(self.forms))

    def text(self, index: int) -> str:
        inputs = ", ".join(self._inputs)
        defs = [f"def replacement_{index}_{form}{text}" for text, form in self.forms.items()]
        calls = [f"replacement_{index}_{form}({inputs})" for form in self.forms.values()]
        lines = [
            *self.pattern,
            f"let {self._form} = trace_again({index}, [{', '.join(self._roots)}], [{inputs}])",
            f"where {self._form} != {_NO_MATCH}",
            f"rewrite {self._choice(['unknown', *calls], -1)}",
        ]
        return "".join([*defs, block(f"rule {self.name} {self.waivers}", lines)])

    def _choice(self, calls: list[str], first: int) -> str:
        """By halves, since expressions may not nest deeply."""
        half = len(calls) // 2
        if not half:
            return calls[0]
        lower, upper = self._choice(calls[:half], first), self._choice(calls[half:], first + half)
        return f"({lower} if {self._form} < {first + half} else {upper})"


def _read(node: Node) -> bool:
    return any(user.op != "output" for user in node.users)


def outlines_text(outlines: Sequence[Outline]) -> str:
    return "".join([_EXTERN, *(outline.text(index) for index, outline in enumerate(outlines))])


def compile_outlines(outlines: Sequence[Outline]) -> RuleSet:
    # A Sweep answers the extern itself.
    return RuleSet(Text(outlines_text(outlines), "patterns.rw"), (), {}, {"trace_again": int})


class _Number(NamedTuple):
    """A node of the engine's graph."""

    number: int


class Findings:
    """What the runs over one graph have found, so that nothing is traced or asked twice."""

    def __init__(self) -> None:
        self.forms: dict[tuple[Outline, tuple[Node, ...]], int] = {}
        self.reasons: dict[tuple[Outline, Node], str] = {}
        # Symbols mean nothing in the next graph.
        self.symbolic_instances: dict[Hashable, _Instance] = {}


class Sweep(Host):
    """One run of the outlines. As in Inductor, a match holds no node that the same run made."""

    def __init__(
        self,
        graph: Graph,
        rules: RuleSet,
        stage: Stage,
        outlines: Sequence[Outline],
        findings: Findings,
        *,
        in_full: bool,
    ) -> None:
        super().__init__(graph, [rules], stage, in_full=in_full)
        self._outlines = outlines
        self._findings = findings

    def extern_operand(self, number: int) -> object:
        return _Number(number)

    def call_extern(self, name: str, arguments: tuple[Any, ...]) -> object:
        index, roots, inputs = arguments
        if any(root.number >= len(self.nodes) for root in roots):
            return _NO_MATCH
        outline = self._outlines[index]
        nodes = tuple(self.nodes[root.number] for root in roots)
        try:
            return self._form_at(outline, nodes, inputs)
        except Mismatch as reason:
            self._findings.reasons.setdefault((outline, nodes[0]), str(reason))
            return _NO_MATCH

    @cached_property
    def _numbers(self) -> dict[Node, int]:
        return dict(zip(self.nodes, range(len(self.nodes)), strict=True))

    def _is_gone(self, node: Node) -> bool:
        return bool(self.mirror.flags(self._numbers[node]) & ERASED)

    def _form_at(self, outline: Outline, roots: tuple[Node, ...], bound: list[object]) -> int:
        registration = outline.registration
        example = registration.example
        place = _compare(
            registration, roots, Comparison(example, registration.scalar_leaves), example
        )
        inputs = [place.found.get(node, MISSING) for node in example.inputs]
        if any(map(self._is_gone, place.calls)) or not all(map(self._agree, inputs, bound)):
            return _NO_MATCH
        if self._is_used_outside(place.calls, roots):
            return _NO_FORM
        key = (outline, roots)
        if key not in self._findings.forms:
            self._findings.forms[key] = _NO_MATCH
            self._check_inputs(registration, inputs)
            if "effect" in outline.waivers and len(set(map(placement, place.calls))) > 1:
                raise Mismatch("the nodes are on different streams")
            self._findings.forms[key] = self._judge(outline, roots, inputs)
        return self._findings.forms[key]

    def _agree(self, given: object, bound: object) -> bool:
        """The engine also offers the operands of a commutative op the other way round."""
        if not isinstance(given, Node):
            return not isinstance(bound, _Number)
        # An input that the pattern does not read is None, and a symbolic size may be unknown.
        return bound in ((self._numbers[given],), None, UNKNOWN) or self._is_gone(given)

    def _is_used_outside(self, calls: list[Node], roots: tuple[Node, ...]) -> bool:
        inside = set(calls)
        users = (user for node in calls if node not in roots for user in node.users)
        outside = (user for user in users if user not in inside and not self._is_gone(user))
        return any(
            user.op == "output" or (user.users and not isinstance(self.value(user), SYMBOLIC))
            for user in outside
        )

    @staticmethod
    def _check_inputs(registration: Registration, inputs: list[object]) -> None:
        for name, given in zip(registration.leaf_names, inputs, strict=True):
            if given is MISSING:
                raise registration.error(
                    f"no op of the search function takes {name}, so a match has no value for it"
                )
        exclusive = [inputs[index] for index in registration.exclusive_leaves]
        if any(exclusive.count(given) > 1 for given in exclusive):
            raise Mismatch("two of its exclusive arguments are the same")

    def _judge(self, outline: Outline, roots: tuple[Node, ...], inputs: list[Any]) -> int:
        registration = outline.registration
        instance = self._instance(outline, inputs)
        search = instance.search
        if isinstance(search, str):
            raise Mismatch(search)
        place = Comparison(search)
        place.found.update(zip(search.inputs, inputs, strict=False))
        _compare(registration, roots, place, search)
        if registration.extra_check is not None:
            arguments = zip(registration.parameters, registration.arguments(inputs), strict=True)
            outputs = [place.found.get(output) for output in search.outputs]
            self._ask(registration.extra_check, Match._of(dict(arguments), place.calls, outputs))
        if instance.form is None:
            with self.fakes.mode:
                replacement = registration.replacement(self._fresh(registration, inputs))
            instance.form = outline.add_form(replacement)
        return instance.form

    def _ask(self, check: Callable[[Match], Any], match: Match) -> None:
        with self.fakes.mode:
            answer = check(match)
            if not (guard_or_false(answer) if isinstance(answer, torch.SymBool) else answer):
                raise Mismatch("extra_check refused it")

    def _instance(self, outline: Outline, inputs: list[Any]) -> _Instance:
        types = [self._type(outline, each) if isinstance(each, Node) else None for each in inputs]
        pairs = zip(types, inputs, strict=True)
        key = (outline, *(kind.text if kind else repr(given) for kind, given in pairs))
        is_static = all(isinstance(t, TensorType) and not t.is_symbolic for t in types if t)
        if any(isinstance(each, list | tuple) for each in inputs):
            is_static = False
        instances = outline.instances if is_static else self._findings.symbolic_instances
        if key not in instances:
            instances[key] = _Instance(self._search(outline.registration, inputs))
        return instances[key]

    def _type(self, outline: Outline, node: Node) -> Any:
        value = self.value(node)
        if value is MISSING:
            raise outline.registration.error(f"the node {node.name} has no meta['val']")
        return self.types.of_example(value)

    def _search(self, registration: Registration, inputs: list[Any]) -> Trace | str:
        try:
            with self.fakes.mode:
                search = registration.search(self._fresh(registration, inputs))
        except Exception as problem:
            return f"the search function fails on these inputs: {problem}"
        if len(search.outputs) != len(registration.example.outputs):
            return "the search function has another number of results for these inputs"
        return search

    def _fresh(self, registration: Registration, inputs: list[Any]) -> list[object]:
        """Values for the leaves. Each tensor is new, and needs a gradient if its example does."""
        values = map_arg(inputs, self.value)
        return [*map(_like, values, registration.leaves)]


def _like(value: object, example: object) -> object:
    if not isinstance(value, torch.Tensor):
        return value
    return torch.empty_strided(
        value.shape,
        value.stride(),
        dtype=value.dtype,
        device=value.device,
        requires_grad=getattr(example, "requires_grad", False),
    )


def _compare(
    registration: Registration, roots: tuple[Node, ...], place: Comparison, trace: Trace
) -> Comparison:
    for wanted, given in zip(registration.roots(trace), roots, strict=True):
        place.compare(wanted, given, given)
    return place
