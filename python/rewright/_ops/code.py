"""A digest of the Python code that PyTorch traces into a graph for the ops that rules name.

PyTorch's own keys cover the ops that a graph has before the lookup, and so none that a rule makes.
The digest follows each function into what it reads: defaults, closure, and globals. It takes code
as it is loaded, so comments, and edits to a file that has been imported, make no difference.
"""

import enum
import functools
import hashlib
import sys
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType

import torch
from torch._library.custom_ops import OPDEFS

from rewright import _native

_CONSTANTS = (int, float, complex, str, bytes, type(None), enum.Enum, torch.dtype, torch.device)
# Their versions are in PyTorch's keys.
_COVERED = frozenset({"torch", "triton", *sys.stdlib_module_names})
# What leads on from Triton's kernels, autotuners, configs and constants.
_TRITON_PARTS = ("fn", "configs", "kwargs", "num_warps", "num_stages", "values", "value")


def digest_of_traced_code(rules: _native.Rules) -> str:
    roots: list[object] = []
    for name in sorted(filter(rules.have_op, list(OPDEFS))):
        if (op := OPDEFS.get(name)) is None:
            continue
        # A triton_op has its body for a fake kernel.
        roots += [name, op._abstract_fn, op._setup_context_fn, op._backward_fn]
        if rules.op_has_tag(name, "composite"):
            roots.append(op._init_fn)
    return digest_of_code(roots)


def digest_of_code(roots: list[object]) -> str:
    return hashlib.sha256(ascii(list(_describe(roots, {}))).encode()).hexdigest()


def _describe(value: object, seen: dict[int, object]) -> Iterator[object]:
    if isinstance(value, _CONSTANTS):
        yield value
    elif isinstance(value, tuple | list):
        yield len(value)
        for item in value:
            yield from _describe(item, seen)
    elif id(value) in seen:
        yield list(seen).index(id(value))
    else:
        seen[id(value)] = value
        yield type(value).__name__
        yield from _describe(_parts(value), seen)


def _parts(value: object) -> list[object]:
    if isinstance(value, CodeType):
        return [value.co_code, value.co_names, value.co_consts]
    if isinstance(value, frozenset):
        return [sorted(ascii(item) for item in value if isinstance(item, _CONSTANTS))]
    if isinstance(value, functools.partial):
        return [value.func, value.args, list(value.keywords.items())]
    if isinstance(value, FunctionType):
        return _function_parts(value)
    if _package(type(value).__module__) == "triton":
        parts = [getattr(value, name, None) for name in _TRITON_PARTS]
        return [list(part.items()) if isinstance(part, dict) else part for part in parts]
    return []


def _function_parts(function: FunctionType) -> list[object]:
    closure = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # it is still empty
            closure.append(cell.cell_contents)
    if _package(function.__globals__.get("__name__", "")) in _COVERED:
        return [function.__qualname__, [item for item in closure if callable(item)]]
    names = list(_names(function.__code__))
    read = [*closure, *(function.__globals__.get(name) for name in names)]
    for module in list(read):
        if isinstance(module, ModuleType) and _package(module.__name__) not in _COVERED:
            read += [vars(module).get(name) for name in names]
    # A list that it reads may be one that it fills.
    read = [item for item in read if not isinstance(item, list)]
    keywords = list((function.__kwdefaults__ or {}).items())
    return [function.__code__, function.__defaults__, keywords, read]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _package(module: str) -> str:
    return module.partition(".")[0]
