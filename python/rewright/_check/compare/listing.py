"""A counterexample as a Python program, which ends in an exception when it is run."""

import keyword
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Node

from rewright._check.common.devices import CPU, moved
from rewright._check.common.example import geometry, learns, whole_storage
from rewright._torch import HigherOrderOperator, OpOverload, OpOverloadPacket, get_qualified_name

from .comparison import Difference
from .engine import Rewritten
from .program import Program
from .values import PERIOD

_RESERVED = {"torch", "aten", "operator", "inf", "nan", "before", "after", "old", "new", "runpy"}
_RESERVED |= {"inputs", "weights", "gradient"}


def listing(case: Rewritten, difference: Difference, imports: Sequence[str]) -> str:
    names, device = ", ".join(map(_literal, case.before.inputs)), case.before.device
    sides = [_function("before", case.before), _function("after", case.after)]
    inputs = [
        f"{_literal(node)} = {_tensor(value, device)}"
        + (".requires_grad_()" if difference.weights and learns(source) else "")
        for node, source, value in zip(
            case.before.inputs, case.inputs, difference.inputs, strict=True
        )
    ]
    body = "\n\n".join([*sides, "\n".join([*inputs, *_check(case, difference, names)])])
    header = [
        *(["import operator"] if "operator." in body else []),
        "import torch",
        "from torch import inf, nan",
        *map(_import, imports),
        "aten = torch.ops.aten",
        *_settings(case, difference),
    ]
    return "\n".join(header) + "\n\n" + body + "\n"


def _settings(case: Rewritten, difference: Difference) -> list[str]:
    lines = []
    if case.before.device != CPU:
        lines.append("torch.backends.cudnn.allow_tf32 = False")
    if difference.kind in ("unset", "undefined"):
        lines.append("torch.use_deterministic_algorithms(True, warn_only=True)  # unset is NaN")
    return lines


def _import(module: str) -> str:
    if all(part.isidentifier() for part in module.split(".")) and not module.endswith(".py"):
        return f"import {module}"
    return f"import runpy; runpy.run_path({module!r})"


def _check(case: Rewritten, difference: Difference, names: str) -> list[str]:
    i, device = difference.position, case.before.device
    if difference.weights:
        weights = ", ".join("None" if w is None else _tensor(w, device) for w in difference.weights)
        i = i if difference.kind == "gradient" else [*map(learns, case.inputs)].index(True)
        leaf = _literal(case.before.inputs[i])
        lines = [
            f"weights = [{weights}]",
            "",
            "def gradient(outputs):",
            "    parts = [(y * w).sum() for y, w in zip(outputs, weights) if y.requires_grad]",
            f"    return torch.autograd.grad(sum(parts) + 0 * {leaf}.sum(), {leaf})[0]",
            "",
            f"old, new = gradient(before({names})), gradient(after({names}))",
        ]
    elif difference.kind == "write":
        name = _literal(case.before.inputs[i])
        lines = [f"before({names})", f"old = {name}.clone()", f"after({names})", f"new = {name}"]
    else:
        lines = [f"old, new = before({names})[{i}], after({names})[{i}]"]
    lines.append("print(old, new, sep='\\n')")
    if difference.kind == "sign":
        return [*lines, "assert torch.equal(old[old == 0].signbit(), new[old == 0].signbit())"]
    settings = f"rtol={difference.rate:g}, atol=0, equal_nan=True"
    return [*lines, f"torch.testing.assert_close(new, old, {settings})"]


def _function(name: str, program: Program) -> str:
    device = program.device
    lines = [f"@torch.autocast({device.type!r}, {program.autocast})"] if program.autocast else []
    lines.append(f"def {name}({', '.join(map(_literal, program.inputs))}):")
    if any(
        torch.Tag.nondeterministic_seeded in getattr(s.target, "tags", ()) for s in program.steps
    ):
        lines.append("    torch.manual_seed(0)")
    for node, value in program.constants.items():
        lines.append(f"    {_literal(node)} = {_tensor(moved(value, CPU), device)}")
    for node, target, *arguments in program.steps:
        args, kwargs = moved(arguments, device)
        words = [*map(_literal, args), *(_keyword(key, value) for key, value in kwargs.items())]
        callee = f"{words.pop(0)}.{target}" if isinstance(target, str) else _literal(target)
        lines.append(f"    {_literal(node)} = {callee}({', '.join(words)})")
    return "\n".join([*lines, f"    return {_literal(list(program.outputs))}"])


def _keyword(name: str, value: object) -> str:
    if name.isidentifier() and not keyword.iskeyword(name):
        return f"{name}={_literal(value)}"
    return f"**{{{name!r}: {_literal(value)}}}"


def _literal(value: Any) -> str:
    if isinstance(value, Node):
        return f"{value.name}_" if value.name in _RESERVED else value.name
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, tuple):
        return f"({', '.join(map(_literal, value))}{',' * (len(value) == 1)})"
    if isinstance(value, OpOverload | OpOverloadPacket):
        return str(value) if str(value).startswith("aten.") else f"torch.ops.{value}"
    if isinstance(value, HigherOrderOperator):
        return f"torch.ops.higher_order.{value.name()}"
    if isinstance(value, torch.device):
        return repr(value.type)
    if callable(value):
        return get_qualified_name(value).removeprefix("_")
    return repr(value)


def _tensor(tensor: torch.Tensor, device: torch.device) -> str:
    kind = _kind(tensor, device)
    shape, strides, offset = geometry(tensor)
    storage = whole_storage(tensor)
    is_plain = list(torch.empty(shape).stride()) == strides and storage.numel() == tensor.numel()
    if is_plain and 0 < tensor.numel() <= PERIOD:
        return f"torch.tensor({_numbers(tensor.tolist(), tensor.dtype)}, {kind})"
    if storage.numel() > PERIOD:
        text = _repeating(storage, device)
    else:
        text = f"torch.tensor({_numbers(storage.tolist(), tensor.dtype)}, {kind})"
    return f"{text}.as_strided({shape}, {strides}, {offset})"


def _repeating(storage: torch.Tensor, device: torch.device) -> str:
    """Its first period, repeated, and then the elements that depart from that."""
    count = storage.numel()
    repeats = -(-count // PERIOD)
    text = f"{_tensor(storage[:PERIOD].clone(), device)}.repeat({repeats})"
    repeated = storage[:PERIOD].repeat(repeats)[:count]
    own, usual = (t.view(torch.uint8).view(count, -1) for t in (storage, repeated))
    places = (own != usual).any(1).nonzero().flatten()
    if not len(places):
        return text
    numbers = _numbers(storage[places].tolist(), storage.dtype)
    elements = f"torch.tensor({numbers}, {_kind(storage, device)})"
    return f"{text}.index_put([torch.tensor({places.tolist()})], {elements})"


def _kind(tensor: torch.Tensor, device: torch.device) -> str:
    place = "" if device == CPU else f", device={device.type!r}"
    return f"dtype={tensor.dtype}{place}"


def _numbers(value: Any, dtype: torch.dtype) -> str:
    if isinstance(value, list):
        return f"[{', '.join(_numbers(item, dtype) for item in value)}]"
    if isinstance(value, complex):  # `inf * 1j` would have a NaN
        return f"complex({value.real!r}, {value.imag!r})"
    if isinstance(value, float) and math.isfinite(value):
        # The shortest decimal that gives this very value.
        shorter = (float(f"{value:.{digits}g}") for digits in range(1, 18))
        return repr(
            next(
                n for n in shorter if torch.tensor(n, dtype=torch.float64).to(dtype).item() == value
            )
        )
    return repr(value)
