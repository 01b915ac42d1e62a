"""`op` declarations for the ops that are registered in this process."""

import re
from collections.abc import Iterator
from typing import Any

import torch

from rewright._torch import (
    DispatchKey,
    OpOverload,
    OpOverloadPacket,
    dispatch_has_kernel,
    get_effect,
    get_layout_constraint_tag,
    is_builtin,
    side_effectful_functions,
)

_COLLECTIVE_NAMESPACES = re.compile(r"_?c10d.*|_dtensor|symm_mem")
_TAGS = {
    torch.Tag.pointwise: "pointwise",
    torch.Tag.nondeterministic_seeded: "random",
    torch.Tag.inplace_view: "reshapes",
}
# PyTorch's tags that say that an op may write. Not every version has each.
_WRITING_TAGS = {"inplace", "maybe_aliasing_or_mutating", "out"}
# Collectives whose schemas declare no write, and that do only compute a result.
_PURE_COLLECTIVES = re.compile(
    r"_dtensor::.*|_?c10d_functional.*|symm_mem::"
    r"(fused_\w+|_low_contention_\w+|_async_input_mm|(multimem_)?one_shot_all_reduce)"
)
_PLAIN_TYPES = re.compile(r"\w+(\(\w+!?( -> [\w*]+)?\))?(\?|\[\d*\])*")


def declarations(name: str) -> str | None:
    """Rule text that declares every overload of `name`, as in "demo::fused"."""
    namespace, _, family = name.partition("::")
    packet = getattr(getattr(torch.ops, namespace, None), family, None)
    if not isinstance(packet, OpOverloadPacket):
        return None
    return "".join(_declaration(getattr(packet, overload)) for overload in packet.overloads())


def has_kernel(op: OpOverload, key: DispatchKey) -> bool:
    """Unlike the op's own method, this also answers for ops that only TorchScript has."""
    return key in op.py_kernels or (
        dispatch_has_kernel(op.name()) and op.has_kernel_for_dispatch_key(key)
    )


def _declaration(op: OpOverload) -> str:
    clauses = [f"tags {tag}" for tag in _tags(op)]
    schema = op._schema
    named = zip(schema.arguments, _parameter_names(schema), strict=True)
    tensors = ", ".join(name for argument, name in named if "Tensor" in str(argument.type))
    if tensors and _may_hide_writes(op):
        clauses += [f"writes {tensors}", f"aliases {tensors} if unknown"]
    return f"op {_schema(schema)} {{ {'  '.join(clauses)} }}\n"


def _tags(op: OpOverload) -> Iterator[str]:
    yield from (word for tag, word in _TAGS.items() if tag in op.tags)
    if _COLLECTIVE_NAMESPACES.fullmatch(op.namespace):
        yield "collective"
    if has_kernel(op, DispatchKey.CompositeImplicitAutograd):
        yield "composite"
    if _has_side_effect(op):
        yield "stateful"
    # PyTorch's default for its own ops says what Inductor does with them, not what they accept.
    is_undecided = is_builtin(op) and torch.Tag.flexible_layout not in op.tags
    if is_undecided or get_layout_constraint_tag(op) != torch.Tag.flexible_layout:
        yield "reads_strides"


def _may_hide_writes(op: OpOverload) -> bool:
    """Whether there is reason to doubt a schema that declares no write."""
    schema = op._schema
    if schema.is_mutable:
        return False
    if _COLLECTIVE_NAMESPACES.fullmatch(op.namespace):
        return not _PURE_COLLECTIVES.fullmatch(schema.name)
    is_named_in_place = schema.name.endswith("_") and not schema.name.endswith("__")
    # One that was inferred from a C++ function has numbers for names, and cannot show a write.
    is_inferred = schema.arguments[0].name == "_0"
    return is_named_in_place or is_inferred or any(tag.name in _WRITING_TAGS for tag in op.tags)


def _has_side_effect(op: OpOverload) -> bool:
    does_nothing_else = not op._schema.returns and not op._schema.is_mutable
    marked = op in side_effectful_functions or op.overloadpacket in side_effectful_functions
    return does_nothing_else or marked or get_effect(op) is not None


def _schema(schema: torch.FunctionSchema) -> str:
    """The schema, written from its parts: PyTorch's own text has forms that only it can read."""
    parameters = list(map(_parameter, schema.arguments, _parameter_names(schema)))
    positional = sum(not argument.kwarg_only for argument in schema.arguments)
    if positional < len(parameters):
        parameters.insert(positional, "*")
    results = ", ".join(_type(result) for result in schema.returns)
    name = f"{schema.name}.{schema.overload_name}".removesuffix(".")
    return f"{name}({', '.join(parameters)}) -> ({results})"


def _parameter_names(schema: torch.FunctionSchema) -> list[str]:
    """PyTorch lets two parameters have one name."""
    names = [argument.name for argument in schema.arguments]
    return [f"{name}_{i}" if name in names[:i] else name for i, name in enumerate(names)]


def _parameter(argument: torch.Argument, name: str) -> str:
    text = f"{_type(argument)} {name}"
    return f"{text}={_default(argument.default_value)}" if argument.has_default_value() else text


def _type(argument: Any) -> str:
    text: str = argument.real_type.str()
    if not _PLAIN_TYPES.fullmatch(text):
        return "Any"
    if argument.N:
        text = text.replace("[]", f"[{argument.N}]", 1)
    if argument.alias_info is None or not text.startswith("Tensor"):
        return text
    letter = min(argument.alias_info.before_set - {"*"}, default="a")
    return text.replace("Tensor", f"Tensor({letter}{'!' * argument.alias_info.is_write})", 1)


def _default(value: object) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(_default(item) for item in value)}]"
    if value is None or isinstance(value, int | float):
        return repr(value)
    return '"' + re.sub(r'["\\]', r"\\\g<0>", str(value)).replace("\n", "\\n") + '"'
