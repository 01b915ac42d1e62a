"""An example under construction: what surrounds the match, and what remains to be satisfied."""

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from rewright._check.common.choices import Choices, Decision, Term
from rewright._check.common.description import Expression, Op, Pattern, Rule
from rewright._check.common.example import Call, Example, Input, Node, Shape
from rewright._torch import auto_functionalized

from .shapes import Want

Frame = dict[int, Term]
aten = torch.ops.aten

_AUTOCASTS = (None, torch.bfloat16, torch.float16)
_INPUT_KINDS = ("input", "constant", "parameter", "computed")


class Elements(NamedTuple):
    """How a tensor is computed, so that a guard can know something of what it holds."""

    fill: float | None = None
    triangle: Any = None  # the op that keeps one triangle of that, up to the diagonal
    diagonal: int = 0
    same_along: int | None = None  # with no fill: the dimension along which an input is repeated


KNOWN_ELEMENTS = (
    *[Elements(0), Elements(1)] * 3,
    *[Elements(same_along=dim) for dim in (-2, -1)],
    *[Elements(1, aten.tril.default, diagonal) for diagonal in (0, 0, 1, -1)],
    *[Elements(-math.inf, aten.triu.default, diagonal) for diagonal in (1, 1, 2)],
    *[Elements(fill) for fill in (-1, 2, 0.5, -math.inf)],
)


_OF_DTYPES = re.compile(
    r"dtype|scalar type|implemented for|\b(bool(ean)?|float(ing)?|complex)\b", re.I
)
_NO_SIZES = ("dtype", ".layout")


class Misfit(Exception):
    """The choices make no graph. `guesses` pairs operands with the types that would have fitted."""

    def __init__(
        self,
        why: str,
        blame: Term,
        call: Pattern | None = None,
        guesses: Sequence[tuple[Term, Want]] = (),
        pins: Sequence[str] = (),
    ) -> None:
        super().__init__(why)
        self.blame = blame
        self.call = call
        self.guesses = guesses
        self.pins = pins  # of the call's own arguments, which its operands may have outgrown
        # Decisions to make first an operand whose shape a guard has set, so that the others fit it.
        self.leaders: Sequence[tuple[str, str]] = ()

    def suspects(self) -> list[str]:
        """PyTorch's message mostly tells whether the fault is one of dtypes or of sizes."""
        keys, message = self.blame.keys(), str(self)
        likely = [key for key in keys if not key.endswith(_NO_SIZES)]
        if _OF_DTYPES.search(message):
            likely = [
                key for key in keys if key.endswith(("dtype", ".branch", ".sort", ".overload"))
            ]
        return likely or keys


class Obligation(NamedTuple):
    """A guard that the example must satisfy."""

    guard: Expression
    frames: list[Frame]  # of the items of comprehensions that it lies within


class Draft:
    """The state of an example while Builder makes it, which Guards and the sweeps then read.

    `frame` has the term that is bound to each of the rule's variables, and `obligations` the guards
    that must hold.
    """

    def __init__(self, rule: Rule, choices: Choices, hardware: torch.device) -> None:
        self.rule = rule
        self.choices = choices
        choices.used = {}
        self.decisions: dict[str, Decision] = {}
        choices.decisions = self.decisions
        # Gradients are compared in pre-grad alone, so that stage gets most of the examples.
        stages = rule.stages
        if any(op.needs_wrapper for op in rule.ops):
            stages = [stage for stage in stages if stage != "pre_grad"] or stages
        worth = 4 if rule.asks_for_stage else 0.5
        stage = choices.pick("stage", stages, odds=0.1, worth=worth)
        self.example = Example(stage, hardware, hardware=hardware)
        self.example.has_queries_first = choices.pins.get("queries first", False)
        if "device" in rule.attributes or "device" in choices.pins:
            self.example.device = torch.device(choices.pins.get("device", hardware))
            choices.used["device"] = 0.1
        # Later stages have autocast's casts as nodes.
        if stage == "pre_grad":
            self.example.autocast = choices.pick("autocast", _AUTOCASTS, odds=0.03, worth=1)
        self.frame: Frame = {}
        self.obligations = [Obligation(guard, []) for guard in rule.guards]
        self.calls: set[Pattern] = set()  # that have been made
        self.is_whole = False
        self.branches: dict[str, int] = {}  # by the keys that chose between patterns
        self.forks: dict[str, Pattern] = {}  # the `|` that each of those keys is for
        self.inputs: dict[str, Input] = {}  # by their keys
        self.twins: dict[str, Input] = {}  # by the keys of operands that are an earlier input again
        self.arguments: dict[str, Decision] = {}  # that are left open, but for tensors and dtypes
        self.dtype_arguments: list[str] = []  # their keys
        self.reshapes: dict[str, Shape] = {}  # the results' shapes, by the keys that chose them
        self._written: dict[Node, dict[str, int]] = {}

    def unmade(self) -> int:
        """How many calls it has yet to make, at the least."""
        return sum(len(root.unavoidable - self.calls) for root, _ in self.rule.roots)

    def shapes(self) -> dict[str, Shape]:
        """Those of its inputs, by the keys that decide them."""
        return {f"{key}.shape": list(node.value.shape) for key, node in self.inputs.items()}

    def dtypes(self) -> dict[str, torch.dtype]:
        return {f"{key}.dtype": node.value.dtype for key, node in self.inputs.items()}

    def sizes(self) -> list[int]:
        """Those of its inputs, but for 0 and 1, from the last dimension on."""
        sizes = (size for shape in self.shapes().values() for size in reversed(shape))
        return list(dict.fromkeys(size for size in sizes if size > 1))

    def widths(self) -> list[int]:
        """The last size of each input."""
        return [shape[-1] for shape in self.shapes().values() if shape]

    def add_input(self, key: str, name: str, value: torch.Tensor, **members: Any) -> Input:
        node = self.inputs[key] = self.example.add_input(name, value, **members)
        if self.rule.attributes & {"is_input", "is_static", "is_constant"}:
            node.kind = self.choices.pick(f"{key}.kind", _INPUT_KINDS, odds=0.2, worth=0.5)
            node.terms["kind"] = self.choices.term(f"{key}.kind", node.kind)
        node.requires_grad = self.choices.pick(f"{key}.grad", (True, False), odds=0.1, worth=0.3)
        node.terms["grad"] = self.choices.term(f"{key}.grad", node.requires_grad)
        return node

    def with_known_elements(self, key: str, term: Term) -> Term:
        """An input, or if a guard has asked, a tensor of its type with known Elements."""
        key = f"{key}.elements"
        known = self.choices.pick(key, (None, *KNOWN_ELEMENTS), odds=0.02, worth=2)
        if known is None:
            return Term(term.value, [key, term])
        learns = self.choices.pick(f"{key}.learn", (False, True), odds=0.2)
        try:
            node = self._computed(term.value, known, learns)
        except (IndexError, RuntimeError) as cause:
            raise Misfit(str(cause), Term(None, [key, term])) from None
        node.terms = {"self": term}
        return Term(node, [key, f"{key}.learn", term])

    def _computed(self, source: Input, known: Elements, learns: bool) -> Call:
        """With `learns`, autograd leads from a filled tensor back to the source."""

        def call(op: Any, *args: Any, **kwargs: Any) -> Call:
            return self.example.add_call(op, args, kwargs)

        if known.same_along is not None:
            first = call(aten.slice.Tensor, source, known.same_along, 0, 1)
            return call(aten.expand.default, first, list(source.value.shape))
        node = call(aten.full_like.default, source, known.fill)
        if known.triangle and node.value.ndim >= 2:
            node = call(known.triangle, node, known.diagonal)
        if learns:
            always = call(aten.full_like.default, source, True, dtype=torch.bool)
            node = call(aten.where.self, always, node, source)
        return node

    def add_wrapped(self, op: Op, target: Any, values: dict[str, Any]) -> Call:
        """A call that writes its arguments, as a functional graph has it."""
        node = self.example.add_call(auto_functionalized, [target], values)
        names = [parameter.name for parameter in op.parameters if parameter.written]
        first = len(node.value) - len(names)
        self._written[node] = {name: first + i for i, name in enumerate(names)}
        return node

    def written(self, call: Term, name: str) -> Term:
        if name not in self._written.get(call.value, {}):
            return call  # an in-place op gives its argument
        node = self.example.result(call.value, self._written[call.value][name])
        node.terms = {name: call.value.terms[name]}  # it has the type of that argument
        return Term(node, [call])

    def results(self, call: Term, make: bool = True) -> list[Term]:
        """Without `make`, only their number is right."""
        if not isinstance(call.value, Call) or not isinstance(call.value.value, list | tuple):
            raise Misfit("the op has only one result", call)
        indexes = range(len(call.value.value))
        return [Term(self.example.result(call.value, i) if make else None, [call]) for i in indexes]

    def expose(self, roots: list[Term]) -> None:
        """Makes the graph return the roots: mostly as copies, or the engine would refuse much."""
        exits = ["copy", *["pointwise"] * ("users" in self.rule.attributes), None]
        way = self.choices.pick("exit", exits, odds=0.1, worth=0.3)
        for node in dict.fromkeys(node for root in roots for node in self._values_of(root)):
            if way is None or not isinstance(node.value, torch.Tensor):
                self.example.outputs.append(node)
            elif way == "pointwise":  # a guard may ask for such a user
                self.example.return_copy_of(self.example.add_call(aten.clone.default, [node], {}))
            else:
                self.example.return_copy_of(node)
        if not self.example.outputs:
            raise Misfit("the match has no value", Term(None, roots))

    def _values_of(self, root: Term) -> list[Node]:
        if isinstance(root.value, list):
            return [node for item in root.value for node in self._values_of(item)]
        if not isinstance(root.value, Call):
            raise Misfit("a root is no op", root)
        if not isinstance(root.value.value, list | tuple):
            return [root.value]
        # A result that nothing reads needs no replacement, and has no type that one must keep.
        indexes = range(len(root.value.value))
        key = f"unread{self.example.nodes.index(root.value)}"
        unread = self.choices.pick(key, (None, *indexes), odds=0.25) if len(indexes) > 1 else None
        results = [self.example.result(root.value, i) for i in indexes if i != unread]
        return [n for n in results if n.value is not None and not self.example.users(n)]
