"""All that can be reached from a model, its arguments or its result, each with a name.

PyTorch's pytrees know only registered classes, and cannot see what a function closes over. This
follows containers, attributes, closures and the globals that a function names. It does not enter
classes, Python modules, or the machinery of Python and PyTorch.
"""

import re
import sys
from collections import OrderedDict, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from types import (
    CellType,
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import torch
from torch import Tensor

from rewright._torch import is_traceable_wrapper_subclass

SCALARS = (bool, int, float, complex, str, bytes, type(None))
_MACHINERY = sys.stdlib_module_names | {"numpy", "rewright", "torch", "triton"}
# Classes of those packages whose instances are the user's data.
_DATA = (torch.nn.Module, torch.optim.Optimizer, torch.distributions.Distribution, SimpleNamespace)
_REGISTRY = re.compile(r"\._(?:modules|parameters|buffers)\['([^']*)'\]")

Contents = dict[Any, object]


class Holder:
    """A part of an object that holds values by key, and that a call may change."""

    def __init__(self, owner: Any) -> None:
        self.owner = owner

    def read(self) -> Contents:
        raise NotImplementedError

    def write(self, contents: Contents) -> None:
        raise NotImplementedError

    def name(self, prefix: str, key: object) -> str:
        return f"{prefix}[{key!r}]"


class _Entries(Holder):
    """It uses the base's methods, since a subclass such as ModelOutput forbids some."""

    @property
    def _base(self) -> Any:
        return OrderedDict if isinstance(self.owner, OrderedDict) else dict

    def read(self) -> Contents:
        return dict(self._base.items(self.owner))

    def write(self, contents: Contents) -> None:
        self._base.clear(self.owner)
        for key, value in contents.items():
            self._base.__setitem__(self.owner, key, value)


class _Attributes(_Entries):
    def name(self, prefix: str, key: object) -> str:
        return f"{prefix}.{key}"


class _Items(Holder):
    def read(self) -> Contents:
        return dict(enumerate(self.owner))

    def write(self, contents: Contents) -> None:
        self.owner.clear()
        add = self.owner.update if isinstance(self.owner, set) else self.owner.extend
        add(contents.values())


class _Fields(Holder):
    """Attributes that are not in a `__dict__`."""

    def __init__(self, owner: Any, names: Sequence[str]) -> None:
        super().__init__(owner)
        self._names = names

    def read(self) -> Contents:
        return {
            name: getattr(self.owner, name) for name in self._names if hasattr(self.owner, name)
        }

    def write(self, contents: Contents) -> None:
        present = self.read()
        for name in present.keys() - contents.keys():
            delattr(self.owner, name)
        for name, value in contents.items():
            if name not in present or present[name] is not value:
                setattr(self.owner, name, value)

    def name(self, prefix: str, key: object) -> str:
        return f"{prefix}.{key}"


class _Cell(Holder):
    def __init__(self, owner: CellType, variable: str) -> None:
        super().__init__(owner)
        self._variable = variable

    def read(self) -> Contents:
        with suppress(ValueError):  # it is empty
            return {self._variable: self.owner.cell_contents}
        return {}

    def write(self, contents: Contents) -> None:
        if contents:
            self.owner.cell_contents = contents[self._variable]
        else:
            del self.owner.cell_contents

    def name(self, prefix: str, key: object) -> str:
        return f"{prefix}.{key}"


class _Globals(Holder):
    def read(self) -> Contents:
        space = self.owner.__globals__
        return {name: space[name] for name in _names_in(self.owner.__code__) if name in space}

    def write(self, contents: Contents) -> None:
        for name in self.read().keys() - contents.keys():
            del self.owner.__globals__[name]
        self.owner.__globals__.update(contents)

    def name(self, prefix: str, key: object) -> str:
        return f"{prefix}.{key}"


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def is_machinery(module: object) -> bool:
    return str(module).partition(".")[0] in _MACHINERY


def holders_of(value: object) -> Iterator[Holder]:
    """Only those that hold something that can change are ever written."""
    if isinstance(value, Tensor):
        yield from _tensor_holders(value)
    elif isinstance(value, FunctionType):
        yield from map(_Cell, value.__closure__ or (), value.__code__.co_freevars)
        yield _Fields(value, ["__defaults__", "__kwdefaults__"])
        if not is_machinery(value.__globals__.get("__name__")):
            yield _Globals(value)
    elif isinstance(value, MethodType):
        yield _Fields(value, ["__self__", "__func__"])
    elif isinstance(value, partial):
        yield _Fields(value, ["func", "args", "keywords"])
    elif not isinstance(value, type | ModuleType):
        yield from _object_holders(value)


def _tensor_holders(tensor: Any) -> Iterator[Holder]:
    if tensor.is_leaf:
        yield _Fields(tensor, ["grad"])
    if is_traceable_wrapper_subclass(tensor):
        yield _Fields(tensor, tensor.__tensor_flatten__()[0])


def _object_holders(value: object) -> Iterator[Holder]:
    if isinstance(value, dict):
        yield _Entries(value)
    elif isinstance(value, list | tuple | set | deque):
        yield _Items(value)
    if is_machinery(type(value).__module__) and not isinstance(value, _DATA):
        return
    if isinstance(getattr(value, "__dict__", None), dict):
        yield _Attributes(vars(value))
    members = (member for base in type(value).__mro__ for member in vars(base).items())
    slots = [name for name, member in members if isinstance(member, MemberDescriptorType)]
    if slots := [name for name in slots if not name.startswith("__")]:
        yield _Fields(value, slots)


def walk(roots: Mapping[str, object], *, with_scalars: bool = False) -> Iterator[tuple[str, Any]]:
    """Nearest first. A value comes once for each thing that holds it, but is entered only once."""
    pending = deque(roots.items())
    entered: dict[int, object] = {}  # it keeps them alive, so that no id is used again
    while pending:
        name, value = pending.popleft()
        yield _REGISTRY.sub(r".\1", name), value
        if isinstance(value, SCALARS) or id(value) in entered:
            continue
        entered[id(value)] = value
        for holder in holders_of(value):
            for position, (key, item) in enumerate(holder.read().items()):
                # A ModelOutput has each item as an attribute too.
                is_repeat = isinstance(holder, _Attributes) and _has_item(value, key, item)
                if not is_repeat and (with_scalars or not isinstance(item, SCALARS)):
                    # An optimizer's keys are tensors, whose text would change with their values.
                    shown = key if isinstance(key, SCALARS) else _Position(position)
                    pending.append((holder.name(name, shown), item))


class _Position(int):
    def __repr__(self) -> str:
        return f"#{int(self)}"


def _has_item(value: object, key: object, item: object) -> bool:
    if not isinstance(value, dict):
        return False
    return item is dict.get(value, key)
