"""A digest of the Python code that PyTorch traces into a graph for the ops that rules name.

PyTorch's own keys cover the ops that a graph has before the lookup, and so none that a rule makes.
The digest follows each function into all that it can reach: defaults, closure, globals, imports,
classes and the contents of objects. It takes code as it is loaded, so comments, and edits to a file
that has been imported, make no difference. Where it cannot see, there is no digest.
"""

import dis
import enum
import hashlib
import importlib.util
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType, MethodType, ModuleType
from weakref import WeakKeyDictionary

import torch

from rewright import _native
from rewright._torch import (
    OPDEFS,
    CustomOpDef,
    FakeTensor,
    OperatorBase,
    OpOverloadPacket,
    TracingContext,
    disable_current_modes,
    dispatch_get_all_op_names,
    simple_registry,
)

_CONSTANTS = (int, float, complex, str, bytes, type(None), torch.dtype, torch.device)
_KNOWN_BY_TEXT = (OperatorBase, OpOverloadPacket, torch.layout, torch.memory_format)
# Their versions are in PyTorch's keys, or in the engine's.
_COVERED = frozenset({"rewright", "torch", "triton", *sys.stdlib_module_names})
# The namespaces of the composite ops that come with those.
_SHIPPED_OPS = re.compile(
    r"(aten|c10d_functional|inductor|mkldnn|prims|quantized\w*|rewright|sparse)::"
)
# What leads on from Triton's kernels, autotuners, configs and constants.
_TRITON_PARTS = ("fn", "configs", "kwargs", "num_warps", "num_stages", "values", "value")
# Where Python's wrappers of a function keep it.
_WRAPPED_PARTS = ("__wrapped__", "fget", "func")
# These say where a class stands and how it is described, and not what it does.
_CLASS_NOTES = frozenset({"__doc__", "__firstlineno__", "__module__", "__slotnames__"})
_MOST_VALUES = 200_000
_MOST_ELEMENTS = 1 << 16

_ops_by_compilation: WeakKeyDictionary[TracingContext, set[str]] = WeakKeyDictionary()


class UncoveredError(Exception):
    """No digest can cover the code. The message says why."""


def traced_code(rules: _native.Rules) -> list[object]:
    roots: list[object] = []
    for name in sorted(filter(rules.have_op, _custom_ops())):
        is_composite = rules.op_has_tag(name, "composite")
        if op := OPDEFS.get(name):
            roots += [name, _traced_parts(op), op._init_fn if is_composite else None]
        elif is_composite:
            raise UncoveredError(f"the dispatcher hides the code of the composite op {name}")
        else:
            roots += [name, _fake_kernels(name)]
    return roots


def _custom_ops() -> set[str]:
    """PyTorch asks each pass for its identity about six times a graph, and has thousands of ops."""
    compilation = TracingContext.try_get()
    if compilation is not None and compilation in _ops_by_compilation:
        return _ops_by_compilation[compilation]
    names = (name.partition(".")[0] for name in dispatch_get_all_op_names())
    found = {name for name in names if not _SHIPPED_OPS.match(name)}
    if compilation is not None:
        _ops_by_compilation[compilation] = found
    return found


def _traced_parts(op: CustomOpDef) -> list[object]:
    """A triton_op has its body for a fake kernel."""
    return [op._abstract_fn, op._setup_context_fn, op._backward_fn]


def _fake_kernels(name: str) -> list[object]:
    entries = sorted(simple_registry._data.items())
    kernels = (entry.fake_impl.kernel for key, entry in entries if key.partition(".")[0] == name)
    return [kernel.func for kernel in kernels if kernel is not None]


def digest_of_code(roots: list[object]) -> str:
    """Each value is numbered when it is first met, and is described by the numbers of its parts."""
    digest = hashlib.sha256()
    values: list[object] = [roots]
    numbers: dict[int, int] = {}
    for value in values:
        described: list[object] = [type(value).__name__]
        for part in _parts(value):
            if type(part) in _CONSTANTS:
                described.append(part)
                continue
            # Whether two equal tuples are one object differs from run to run.
            if id(part) not in numbers or type(part) is tuple:
                numbers[id(part)] = len(values)
                values.append(part)
            described.append([numbers[id(part)]])
        if len(values) > _MOST_VALUES:
            raise UncoveredError(f"traced code reaches more than {_MOST_VALUES:,} objects")
        digest.update(ascii(described).encode())
    return digest.hexdigest()


def _parts(value: object) -> list[object]:
    if type(value) in (tuple, list):
        return list(value)  # type: ignore[call-overload, no-any-return]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_names, value.co_consts]
    if isinstance(value, FunctionType):
        return _function_parts(value)
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, type):
        return _class_parts(value)
    if isinstance(value, ModuleType):  # a function that names it follows what it reads there
        return [value.__name__]
    if isinstance(value, set | frozenset):  # their order differs from run to run
        return sorted(value, key=ascii)
    if isinstance(value, enum.Enum):
        return [type(value), value.name, value.value]
    return _object_parts(value)


def _class_parts(kind: type) -> list[object]:
    if _is_covered(kind.__module__):
        return [kind.__module__, kind.__qualname__]
    return [kind.__bases__, [item for item in vars(kind).items() if item[0] not in _CLASS_NOTES]]


def _object_parts(value: object) -> list[object]:
    package = _package(type(value).__module__)
    if isinstance(value, torch.Tensor):
        return _tensor_parts(value)
    if isinstance(value, CustomOpDef):
        return [value._qualname, *_traced_parts(value)]
    if isinstance(value, _KNOWN_BY_TEXT):
        return [str(value)]
    if package == "triton":
        return [getattr(value, name, None) for name in _TRITON_PARTS]
    if package in ("rewright", "torch") and not isinstance(value, torch.nn.Module):
        return [type(value)]  # these hold caches that fill
    attributes = getattr(value, "__dict__", {})
    parts: list[object] = [type(value), list(attributes.items())]
    if package in _COVERED:
        parts += [getattr(value, name, None) for name in _WRAPPED_PARTS]
    # What lies in slots or in C, it shows to pickle. A lock or a file shows nothing.
    with suppress(Exception):
        state = value.__reduce_ex__(4)
        parts += [list(part) if isinstance(part, Iterator) else part for part in state]
    return parts


def _tensor_parts(tensor: torch.Tensor) -> list[object]:
    parts: list[object] = [tensor.dtype, tensor.device, str(tensor.shape), tensor.requires_grad]
    if tensor.is_meta or isinstance(tensor, FakeTensor):
        return parts
    is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout == torch.strided
    if not is_plain or tensor.numel() > _MOST_ELEMENTS:
        raise UncoveredError("traced code reaches a tensor that is large, or of a special kind")
    with disable_current_modes():
        return [*parts, tensor.stride(), ascii(tensor.tolist())]


def _function_parts(function: FunctionType) -> list[object]:
    closure = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # it is still empty
            closure.append(cell.cell_contents)
    if _is_covered(function.__globals__.get("__name__", "")):
        return [function.__qualname__, [item for item in closure if callable(item)]]
    codes = list(_codes(function.__code__))
    names = list(dict.fromkeys(name for code in codes for name in code.co_names))
    read = [*closure, *(function.__globals__.get(name) for name in names)]
    read += [module for code in codes for module in _imports(code, function)]
    entered = set()
    for module in read:  # it grows, for the modules within a package
        if not isinstance(module, ModuleType) or _is_covered(module.__name__) or module in entered:
            continue
        entered.add(module)
        read += [vars(module).get(name) for name in names]
    if "ops" in names:  # as in torch.ops.demo.fused
        read += [OPDEFS[op] for op in sorted(OPDEFS) if set(op.split("::")) <= set(names)]
    return [function.__code__, function.__defaults__, function.__kwdefaults__, read]


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _imports(code: CodeType, function: FunctionType) -> Iterator[ModuleType]:
    """The modules that the code imports as it runs. Importing them here could have any effect."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname != "IMPORT_NAME":
            continue
        relative = "." * level.argval + step.argval
        name = importlib.util.resolve_name(relative, function.__globals__.get("__package__"))
        if _is_covered(name):
            continue
        module = sys.modules.get(name)
        if module is None or not all(member in vars(module) for member in members.argval or ()):
            raise UncoveredError(f"{function.__qualname__} imports from {name} only when it runs")
        yield module


def _is_covered(module: object) -> bool:
    return _package(module) in _COVERED


def _package(module: object) -> str:
    return str(module).partition(".")[0]
