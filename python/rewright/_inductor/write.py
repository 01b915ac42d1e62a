"""Writes traced graphs in the rule language."""

import json
import keyword
import math
import operator
import re
from collections.abc import Iterable, Mapping
from typing import Any, cast

import torch
from torch.fx import Node

from rewright._fx.values import inputs_of
from rewright._torch import (
    OpOverload,
    auto_functionalized,
    auto_functionalized_v2,
    dispatch_has_kernel,
    get_mutable_args,
    sym_sqrt,
)

from .match import RESULT_SETTINGS, is_varying
from .trace import Registration, Trace

aten = torch.ops.aten
# The language's own words, and the functions that the written rules call.
_RESERVED = re.compile(
    r"_|op|spell|param|extern|pattern|rule|test|let|match|where|rewrite|priority|once|allow|phase"
    r"|torch|math|aten|prims|higher_order|inf|nan|stage|unknown|shared|optional|min|max|abs|int|float|value_of"
)
_SIZE_FORMS: dict[object, str] = {
    aten.sym_size.int: "{}.shape[{}]",
    aten.sym_stride.int: "{}.strides[{}]",
    aten.sym_numel.default: "{}.numel",
    aten.sym_storage_offset.default: "{}.offset",
    operator.add: "({} + {})",
    operator.sub: "({} - {})",
    operator.mul: "({} * {})",
    operator.truediv: "({} / {})",
    operator.floordiv: "({} // {})",
    operator.mod: "({} % {})",
    operator.pow: "(({}) ** {})",
    operator.neg: "(-{})",
    math.floor: "math.floor({})",
    math.ceil: "math.ceil({})",
    math.trunc: "int({})",
    torch.sym_int: "int({})",
    torch.sym_float: "float({})",
    torch.sym_max: "max({}, {})",
    torch.sym_min: "min({}, {})",
    torch.sym_sum: "sum({})",
    sym_sqrt: "math.sqrt({})",
}
_WRAPPERS = (auto_functionalized, auto_functionalized_v2)
# A call whose text is longer gets a `let`.
_INLINE_WIDTH = 44


class Verbatim(str):
    """An argument that is rule text already."""

    __slots__ = ()


class Namer:
    """Gives names that the language takes, each once, and as near to the wanted ones as it can."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)

    def __call__(self, wanted: str) -> str:
        stem = re.sub(r"\W", "_", wanted, flags=re.ASCII)
        if not stem or stem[0].isdigit() or stem.startswith("std_"):
            stem = f"_{stem}"
        if keyword.iskeyword(stem) or _RESERVED.fullmatch(stem):
            stem += "_"
        name, number = stem, 1
        while name in self._taken:
            number += 1
            name = f"{stem}_{number}"
        self._taken.add(name)
        return name


def ops_in(*traces: Trace) -> list[OpOverload]:
    """With those that are wrapped."""
    named = (each for t in traces for node in t.nodes for each in (node.target, *node.args[:1]))
    return list(dict.fromkeys(each for each in named if isinstance(each, OpOverload)))


def waivers(*traces: Trace) -> str:
    """Inductor lets a replacement have other strides, and other collectives."""
    is_collective = any(re.match("_?c10d|symm_mem", op.namespace) for op in ops_in(*traces))
    return "allow strides, effect" if is_collective else "allow strides"


def variables(registration: Registration, *traces: Trace) -> tuple[Namer, list[str]]:
    """A name for each input, and what gives further names in the same rule."""
    namer = Namer(op.namespace for op in ops_in(*traces))
    return namer, [namer(name) for name in registration.leaf_names]


class Writer:
    """Writes the nodes of a trace as expressions, and collects the `let`s that those need.

    `numbers` has the text to write for a number that stands for something else.
    """

    def __init__(
        self,
        registration: Registration,
        trace: Trace,
        namer: Namer,
        inputs: list[str],
        numbers: Mapping[float, str],
    ) -> None:
        self._registration = registration
        self._trace = trace
        self._namer = namer
        self._numbers = numbers
        self._texts = dict(zip(trace.inputs, inputs, strict=False))
        self.lets: list[str] = []
        # Which of `numbers` were met.
        self.used_numbers: set[float] = set()

    def roots(self) -> list[str]:
        return [self.value(root) for root in self._registration.roots(self._trace)]

    def argument(self, value: object) -> str:
        return self.value(value)

    def value(self, value: Any) -> str:
        if isinstance(value, Node):
            if value not in self._texts:
                self._texts[value] = self._node(value)
            return self._texts[value]
        if isinstance(value, list | tuple):
            return f"[{', '.join(map(self.argument, value))}]"
        if type(value) in (int, float) and value in self._numbers:
            self.used_numbers.add(value)
            return self._numbers[value]
        return self.constant(value)

    def constant(self, value: object) -> str:
        if isinstance(value, Verbatim):
            return value
        if isinstance(value, str):
            return json.dumps(value, ensure_ascii=False)
        if isinstance(value, torch.device):
            return f'torch.device("{value}")'
        if value is None or isinstance(
            value, int | float | torch.dtype | torch.layout | torch.memory_format
        ):
            return repr(value)
        raise self._registration.error(f"an argument of type {type(value)} is not supported")

    def _node(self, node: Node) -> str:
        if node in self._trace.sizes and node.target in _SIZE_FORMS:
            return _SIZE_FORMS[node.target].format(*map(self.value, node.args))
        text = self._call(node)
        uses = sum(inputs_of(user).count(node) for user in node.users)
        is_last = all(user.op == "output" for user in node.users)
        if uses == 1 and (is_last or len(text) <= _INLINE_WIDTH):
            return text
        name = self._namer(self._label(node))
        self.lets.append(f"let {name} = {text}")
        return name

    @staticmethod
    def _label(node: Node) -> str:
        op = node.args[0] if node.target in _WRAPPERS else node.target
        if not isinstance(op, OpOverload):
            return "value"
        name: str = op.overloadpacket.__name__.strip("_")
        return "cast" if name == "convert_element_type" else name

    def _call(self, node: Node) -> str:
        if node.op == "get_attr":
            raise self._registration.error(
                f"the constant tensor or nested graph {node.target} is not supported here"
            )
        if node.target is operator.getitem:
            call, index = cast("tuple[Node, int]", node.args)
            return self._result(call, index)
        if node.target in _WRAPPERS:
            return self._wrapped_call(node)
        if not isinstance(node.target, OpOverload):
            name = getattr(node.target, "__name__", node.target)
            raise self._registration.error(f"{name} is not supported")
        return self._plain_call(node.target, node)

    def _plain_call(self, op: OpOverload, node: Node) -> str:
        return self._applied(op_text(op), node.args, node.kwargs)

    def _applied(self, callee: str, args: Iterable[object], kwargs: Mapping[str, object]) -> str:
        arguments = [*map(self.argument, args)]
        arguments += [f"{name}={self.argument(value)}" for name, value in kwargs.items()]
        return f"{callee}({', '.join(arguments)})"

    def _wrapped_call(self, node: Any) -> str:
        """A rule names the op itself, and not its wrapper."""
        op, kwargs = node.args[0], dict(node.kwargs)
        if node.target is auto_functionalized_v2:
            bases = kwargs.pop("_all_bases")
            for name in get_mutable_args(op)[0]:
                index = kwargs.pop(f"_{name}_base_index", None)
                kwargs[name] = None if index is None else bases[index]
            if kwargs.keys() - {argument.name for argument in op._schema.arguments}:
                raise self._registration.error(
                    "auto_functionalized_v2 on a view or a list is not supported"
                )
        return self._applied(op_text(op), (), kwargs)

    def _result(self, call: Any, index: int) -> str:
        if call.target not in _WRAPPERS:
            return f"{self.value(call)}[{index}]"
        op = call.args[0]
        written = get_mutable_args(op)[0]
        if call.target is auto_functionalized_v2:
            names = {call.kwargs.get(f"_{name}_base_index"): name for name in reversed(written)}
            written = [names.get(base, "") for base in range(len(call.kwargs["_all_bases"]))]
        own = [f"[{place}]" for place in range(max(1, len(op._schema.returns)))]
        return self.value(call) + [*own, *(f".{name}" for name in written)][index]


class ExactWriter(Writer):
    """Writes a wrapper as it was traced, where the engine would choose the version itself."""

    def _wrapped_call(self, node: Any) -> str:
        return self._applied(f"higher_order.{node.target.name()}", node.args, node.kwargs)

    def _result(self, call: Any, index: int) -> str:
        return f"{self.value(call)}[{index}]"

    def constant(self, value: object) -> str:
        return str(value) if isinstance(value, OpOverload) else super().constant(value)


class OutlineWriter(Writer):
    """Writes a pattern with `_` for each constant that another trace may have otherwise."""

    def argument(self, value: object) -> str:
        if is_varying(value, self._trace, self._registration.scalar_leaves):
            return "_"
        return self.value(value)

    def _plain_call(self, op: OpOverload, node: Node) -> str:
        settings = dict.fromkeys(settings_of(op), Verbatim("_"))
        return self._applied(op_text(op), node.args, {**node.kwargs, **settings})


def settings_of(op: OpOverload) -> list[str]:
    keywords = (argument.name for argument in op._schema.arguments if argument.kwarg_only)
    return [name for name in keywords if name in RESULT_SETTINGS]


def op_text(op: OpOverload) -> str:
    """Without the overload, if no other could be taken for it."""
    packet = op.overloadpacket
    others = (getattr(packet, name) for name in packet.overloads() if name != op._overloadname)
    return str(op if any(map(_is_usual, others)) else packet)


def _is_usual(op: OpOverload) -> bool:
    """It has no `out`, and is not one of TorchScript's ops on numbers."""
    takes_out = any(argument.is_out for argument in op._schema.arguments)
    return not takes_out and bool(dispatch_has_kernel(op.name()))


def block(header: str, lines: Iterable[str]) -> str:
    return "".join([f"{header} {{\n", *(f"    {line}\n" for line in lines), "}\n"])
