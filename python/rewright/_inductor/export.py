"""Registered patterns as a rule file that needs no Python.

Both functions are traced with a symbol for each size of the examples. What the traces assumed of
those symbols becomes the rule's guards. If that cannot be written, the examples' own sizes are.
"""

import itertools
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import sympy
import torch
from torch.fx import Node

from rewright._error import reported
from rewright._ops import schemas
from rewright._torch import (
    DimDynamic,
    FakeTensorMode,
    FloorDiv,
    Max,
    Min,
    Mod,
    OpOverload,
    PythonMod,
    ShapeEnv,
    StatelessSymbolicContext,
    shape_config,
    tracing,
    unset_fake_temporarily,
)

from .match import real_tensor
from .sweep import Outline
from .trace import Registration
from .write import Verbatim, Writer, aten, block, op_text, ops_in, settings_of, variables, waivers

_SHIPPED = ("aten", "prims", "inductor", "_c10d_functional")
_LINE_WIDTH = 90
_SOME_NUMBER = 1.2345
_INFIX: list[tuple[Any, str]] = [
    (sympy.Add, " + "),
    (sympy.Mul, " * "),
    (sympy.Pow, " ** "),
    (sympy.And, " and "),
    (sympy.Or, " or "),
    (FloorDiv, " // "),
    ((Mod, PythonMod, sympy.Mod), " % "),
]


def rules_text(outlines: Sequence[Outline]) -> str:
    rules = [_export(outline) for outline in outlines]
    families = dict.fromkeys(family for _, used in rules for family in used)
    declarations = "".join(schemas.declarations(family) or "" for family in families)
    return "\n".join(filter(None, [declarations.replace(" {  }", ""), *(t for t, _ in rules)]))


class _Attempt(NamedTuple):
    """One way to trace a pattern's examples."""

    has_symbols: bool
    # Whether an example of rank 0 stands for a number, as it does in Inductor's own patterns.
    has_numbers: bool
    # Unless this is 0, the scalars are moved by so many steps, to values that no constant has.
    steps: int = 0


def _export(outline: Outline) -> tuple[str, list[str]]:
    """The rule, and the custom ops that it names."""
    for attempt in (_Attempt(True, False), _Attempt(True, True), _Attempt(False, True)):
        if outline.exported is None:
            with suppress(Exception):
                outline.exported = _general_rule(outline, attempt)
    if outline.exported is None:
        with reported(f"the pattern {outline.name} cannot be written as a rule"):
            outline.exported = _general_rule(outline, _Attempt(False, False))
    return outline.exported


def _general_rule(outline: Outline, attempt: _Attempt) -> tuple[str, list[str]]:
    """The scalars are variables if other values give the same text. Otherwise they are fixed."""
    if outline.registration.scalars or attempt.has_numbers:
        with suppress(Exception):
            first, second = (_rule(outline, attempt._replace(steps=steps)) for steps in (1, 2))
            if first == second:
                return first
    return _rule(outline, attempt)


class _Examples:
    """A pattern's examples in a fake mode of their own, and what tracing has assumed of them."""

    def __init__(self, registration: Registration, names: list[str], attempt: _Attempt) -> None:
        self._attempt = attempt
        self._environment = ShapeEnv(duck_shape=False)
        self.mode = FakeTensorMode(shape_env=self._environment, allow_non_fake_inputs=True)
        # The text for each number that is a scalar or is computed from one.
        self.numbers: dict[float, str] = {}
        self._number_guards: list[str] = []
        self.leaves: dict[str, Any] = {}
        for name, leaf in zip(names, registration.leaves, strict=False):
            self.leaves[name] = self._leaf(name, leaf)
        self._tensors = {n: t for n, t in self.leaves.items() if isinstance(t, torch.Tensor)}

    def _leaf(self, name: str, example: Any) -> object:
        if isinstance(example, torch.Tensor):
            if example.dim() or not self._attempt.has_numbers:
                return _fake(example, self.mode, self._attempt.has_symbols)
            example = _SOME_NUMBER + len(self.leaves)
        if type(example) not in (int, float):
            return example
        shift = self._attempt.steps * (len(self.leaves) + 1)
        if not shift:
            self.numbers[example] = name
            self._number_guards.append(f"{name} == {example!r}")
            return example
        moved = example + shift if isinstance(example, int) else example * (1 - shift / 997)
        return _followed(moved, name, self.numbers, self._number_guards)

    def sizes(self) -> list[tuple[str, Any]]:
        return [
            (f"{name}.shape[{dim}]", sympy.sympify(_expression(size)))
            for name, tensor in self._tensors.items()
            for dim, size in enumerate(tensor.shape)
        ]

    def _conditions(self) -> list[Any]:
        conditions = (self._environment.replace(each.expr) for each in self._environment.guards)
        return [condition for condition in conditions if condition is not sympy.true]

    def guards(self) -> Iterator[str]:
        sizes = self.sizes()
        symbols = {size: text for text, size in reversed(sizes) if size.is_Symbol}
        for name, tensor in self._tensors.items():
            yield f"{name}.dtype == {tensor.dtype} and {name}.rank == {tensor.dim()}"
        for text, size in sizes:
            if symbols.get(size) != text:
                yield f"{text} == {_size_text(size, symbols)}"
        yield from (_size_text(condition, symbols) for condition in self._conditions())
        yield from self._number_guards

    def sizes_other_than_one(self) -> list[str]:
        asked = {
            side
            for condition in self._conditions()
            if condition.is_Relational and any(side in (1, 2) for side in condition.args)
            for side in condition.free_symbols
        }
        return [text for text, size in self.sizes() if size in asked]


def _guards_against_one(
    registration: Registration, names: list[str], attempt: _Attempt
) -> Iterator[str]:
    """Tracing takes a symbol to be more than 1 and makes no guard of it, except in this setting."""
    with shape_config.patch(backed_size_oblivious=True):  # type: ignore[attr-defined]
        examples = _Examples(registration, names, attempt)
        try:
            with examples.mode:
                registration.replacement(list(examples.leaves.values()))
            sizes = examples.sizes_other_than_one()
        except RuntimeError:
            sizes = [text for text, size in examples.sizes() if size.is_Symbol]
    return (f"{size} != 1" for size in sizes)


def _rule(outline: Outline, attempt: _Attempt) -> tuple[str, list[str]]:
    registration = outline.registration
    namer, inputs = variables(registration, registration.example)
    with tracing(None), unset_fake_temporarily():
        examples = _Examples(registration, inputs, attempt)
        leaves = list(examples.leaves.values())
        with examples.mode:
            search, replacement = registration.search(leaves), registration.replacement(leaves)
        guards = [*examples.guards(), *_guards_against_one(registration, inputs, attempt)]
    pattern = _PatternWriter(registration, search, namer, inputs, examples.numbers)
    roots = pattern.roots()
    result = Writer(registration, replacement, namer, inputs, examples.numbers)
    results = result.roots()
    guards += [f"{name} == {value}" for value, name in pattern.bound.items()]
    guards += pattern.guards
    pairs = itertools.combinations(registration.exclusive_leaves, 2)
    guards += [f"{inputs[first]} is not {inputs[second]}" for first, second in pairs]
    extern = ""
    if registration.extra_check is not None:
        signature = ", ".join(f"{name}: {_kind(leaf)}" for name, leaf in examples.leaves.items())
        extern = f"extern {outline.name}_check({signature}) -> bool\n\n"
        guards.append(f"{outline.name}_check({', '.join(examples.leaves)})")
    lines = [
        *pattern.lets,
        f"match {', '.join(roots)}",
        *_where_lines(guards),
        *result.lets,
        f"rewrite {', '.join(results)}",
    ]
    header = f"rule {outline.name} in joint, post_grad once {waivers(search, replacement)}"
    ops = ops_in(search, replacement)
    return extern + block(header, lines), [
        o._schema.name for o in ops if o.namespace not in _SHIPPED
    ]


def _where_lines(guards: list[str]) -> list[str]:
    lines: list[str] = []
    for guard in dict.fromkeys(guards):
        if lines and len(lines[-1]) + len(guard) < _LINE_WIDTH:
            lines[-1] += f" and {guard}"
        else:
            lines.append(f"where {guard}")
    return lines


class _PatternWriter(Writer):
    """A pattern cannot compute, so it binds what is computed to a name, and a guard tests that."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        # For the text of each computed value, its name.
        self.bound: dict[str, str] = {}
        self.guards: list[str] = []

    def argument(self, value: Any) -> str:
        if isinstance(value, Node) and value.op == "get_attr":
            return self._constant_tensor(value)
        text = self.value(value)
        if isinstance(value, Node) and value in self._trace.sizes:
            plain = re.fullmatch(r"(\w+)\.shape\[(\d+)\]", text)
            return self._bind(f"{plain[1]}_dim{plain[2]}" if plain else "size", text)
        if type(value) in (int, float) and text.startswith("("):
            return self._bind("number", text)
        return text

    def _plain_call(self, op: OpOverload, node: Any) -> str:
        """A graph may state a default that the trace leaves out, or the other way round."""
        kwargs, settings = dict(node.kwargs), settings_of(op)
        if "layout" in settings and "pin_memory" in settings:
            if kwargs.get("layout") in (None, torch.strided):
                kwargs["layout"] = Verbatim("None | torch.strided")
            if not kwargs.get("pin_memory"):
                kwargs["pin_memory"] = Verbatim("None | False")
            dtype = node.meta["val"].dtype
            is_implied = op is aten.empty.memory_format and dtype == torch.get_default_dtype()
            if is_implied or kwargs.get("dtype") is None:
                kwargs["dtype"] = Verbatim(f"None | {dtype}")
        return self._applied(op_text(op), node.args, kwargs)

    def _bind(self, wanted: str, text: str) -> str:
        if text not in self.bound:
            self.bound[text] = self._namer(wanted)
        return self.bound[text]

    def _constant_tensor(self, node: Node) -> str:
        tensor = real_tensor(node)
        if tensor is None:
            return self.value(node)
        name = self._namer("constant")
        with unset_fake_temporarily():
            elements = tensor.tolist()
        self.guards.append(f"{name}.dtype == {tensor.dtype} and value_of({name}) == {elements}")
        return name


def _fake(example: torch.Tensor, mode: FakeTensorMode, symbolic: bool) -> torch.Tensor:
    """A size of 1 stays, since the example may broadcast along it."""
    shape = [int(size) for size in example.shape]
    strides = [int(stride) for stride in example.stride()]
    blank = torch.empty_strided(shape, strides, dtype=example.dtype, device="meta")
    kinds = [DimDynamic.DYNAMIC if symbolic and n > 1 else DimDynamic.STATIC for n in shape]
    model = mode.from_tensor(blank, symbolic_context=StatelessSymbolicContext(kinds))
    with mode:
        return torch.empty_strided(
            model.shape,
            model.stride(),
            dtype=example.dtype,
            device=example.device,
            requires_grad=example.requires_grad,
        )


def _expression(size: Any) -> Any:
    return size.node.expr if isinstance(size, torch.SymInt) else size


def _kind(leaf: object) -> str:
    if isinstance(leaf, torch.Tensor):
        return "Tensor"
    return "int" if isinstance(leaf, int) else "float"


def _size_text(size: Any, symbols: dict[sympy.Expr, str]) -> str:
    """Raises KeyError for what the language cannot say."""
    if size.is_Integer:
        return str(size)
    parts = [_size_text(part, symbols) for part in size.args]
    if size.is_Add and len(parts) == 2 and size.args[1].could_extract_minus_sign():
        return f"({parts[0]} - {_size_text(-size.args[1], symbols)})"
    if size.is_Relational:
        return f" {size.rel_op} ".join(parts)
    if isinstance(size, Max | Min):
        return f"{type(size).__name__.lower()}({', '.join(parts)})"
    for kind, separator in _INFIX:
        if isinstance(size, kind):
            return f"({separator.join(parts)})"
    return symbols[size]


_ARITHMETIC = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "pow": "**"}
_COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}


def _followed(number: float, text: str, numbers: dict[float, str], guards: list[str]) -> Any:
    """The number, as one that notes in `numbers` what is computed from it, and in `guards` what is
    asked of it."""
    plain = type(number)
    numbers.setdefault(number, text)

    def method(name: str, sign: str, *, reflected: bool) -> Callable[[Any, Any], Any]:
        def compute(_: Any, other: Any) -> Any:
            if not isinstance(other, int | float):
                return NotImplemented
            value = getattr(other, "plain", other)
            literal = f"({value!r})" if value < 0 else repr(value)
            operands = [(number, text), (value, getattr(other, "text", literal))]
            (left, left_text), (right, right_text) = operands[:: -1 if reflected else 1]
            result = getattr(operator, name)(left, right)
            written = f"({left_text} {sign} {right_text})"
            if name in _COMPARISONS:
                guards.append(written if result else f"not {written}")
                return result
            return _followed(result, written, numbers, guards)

        return compute

    members: dict[str, object] = {"plain": number, "text": text}
    for name, sign in (_ARITHMETIC | _COMPARISONS).items():
        members[f"__{name}__"] = method(name, sign, reflected=False)
    for name, sign in _ARITHMETIC.items():
        members[f"__r{name}__"] = method(name, sign, reflected=True)
    return type("Followed", (plain,), members)(number)
