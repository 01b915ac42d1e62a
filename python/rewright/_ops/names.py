"""The engine's names for functions and constants, and the way back."""

import builtins
import sys
from collections.abc import Callable
from typing import Any

import torch

from rewright import _native
from rewright._error import Error
from rewright._torch import HigherOrderOperator, OpOverload, OpOverloadPacket, get_qualified_name

from . import schemas

Function = Callable[..., Any]
SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
# A value that the engine does not know, such as a symbolic size.
UNKNOWN = object()


class Names:
    """Translates between Python objects and the names that the engine knows them by.

    An op is "aten::add.Tensor" and a function "operator.add". An object with no such name, such as
    a lambda, gets a label like "_object0", which holds only for this instance. There is one
    instance for each compilation of rules, and one for each run.
    """

    node_type = torch.fx.Node
    scalar_types = frozenset({bool, int, float, *SYMBOLIC})

    def __init__(self) -> None:
        self._objects: dict[str, Any] = {}
        self._labels: dict[int, str] = {}

    def declare(self, name: str) -> str | None:
        return schemas.declarations(name)

    def target(self, function: Function) -> str:
        name = _op_name(function) or _dotted_name(function)
        if name is None:
            return self._label(function)
        self._objects[name] = function
        return name

    def encode(self, constant: object) -> tuple[int, str]:
        if constant is UNKNOWN:
            return _native.UNKNOWN, ""
        if isinstance(constant, torch.dtype):
            return _native.DTYPE, str(constant).removeprefix("torch.")
        if isinstance(constant, torch.device):
            return _native.DEVICE, str(constant)
        if isinstance(constant, torch.layout | torch.memory_format):
            return _native.NAME, str(constant)
        name = _op_name(constant)
        return (_native.NAME, name) if name else (_native.OPAQUE, self._label(constant))

    def decode(self, kind: int, text: str) -> object:
        if kind == _native.UNKNOWN:
            return UNKNOWN
        if kind == _native.DEVICE:
            return torch.device(text)
        return self.lookup(f"torch.{text}" if kind == _native.DTYPE else text)

    def lookup(self, name: str) -> Any:
        if name not in self._objects:
            found = _resolve(name)
            if found is None:
                raise Error(f"a rule uses {name}, which PyTorch {torch.__version__} does not have")
            self._objects[name] = found
        return self._objects[name]

    def has_labels(self) -> bool:
        """Whether the engine knows some object by a label, which means nothing to another run."""
        return bool(self._labels)

    def _label(self, unnamed: object) -> str:
        label = self._labels.setdefault(id(unnamed), f"_object{len(self._labels)}")
        self._objects[label] = unnamed
        return label


def _op_name(op: object) -> str | None:
    if isinstance(op, OpOverload):
        return f"{op._schema.name}.{op._overloadname}"
    if isinstance(op, OpOverloadPacket):
        return str(op._qualified_op_name)
    if isinstance(op, HigherOrderOperator):
        # One that is not PyTorch's own may take the name of one that is.
        name = f"higher_order::{op.name()}"
        return name if _resolve(name) is op else None
    return None


def _dotted_name(function: Function) -> str | None:
    """The name that FX prints, if it stands for this very function, and not for one it wraps."""
    if getattr(function, "__name__", "<lambda>") == "<lambda>":
        return None
    try:
        name = get_qualified_name(function)
    except (AttributeError, RuntimeError):
        return None
    if name.startswith("_operator."):
        name = name.removeprefix("_")
    return name if _resolve(name) is function else None


def _resolve(name: str) -> Any:
    """Looks a name up without importing anything."""
    if name.startswith("higher_order::"):
        name = name.removesuffix(".default")  # such an op has no overloads
    first, *rest = (f"torch.ops.{name.replace('::', '.')}" if "::" in name else name).split(".")
    found: Any = sys.modules.get(first) if rest else getattr(builtins, first, None)
    for part in rest:
        found = getattr(found, part, None)
    return found
