"""The types of example values, their text for the engine, and the way back from that text."""

import re
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch

from rewright._torch import (
    FakeTensor,
    dispatch_keys,
    dtype_abbrs,
    is_batchedtensor,
    is_functorch_wrapped_tensor,
    is_traceable_wrapper_subclass,
)

from .meta import identity
from .sizes import Size, Sizes

# For isinstance, which is quickest with the exact class.
TENSORS = (FakeTensor, torch.Tensor)
SEQUENCES = (list, tuple)

_DTYPES = {abbreviation: dtype for dtype, abbreviation in dtype_abbrs.items()}
_PLAIN = (FakeTensor, torch.Tensor, torch.nn.Parameter)
_GRAD = {None: "", True: " grad", False: " nograd"}
_TENSOR = re.compile(r"(\w+)\[([^]]*)\]\[([^]]*)\]([\w:]+)(?: offset=(.+?))?( grad| nograd)?")
_INTEGER = re.compile(r"Sym\((?!float\)|bool\)|int\))(.+)\)")


@dataclass(eq=False, slots=True)
class TensorType:
    """All that there is to know of a strided tensor, but its storage. Equal ones are one object."""

    text: str
    dtype: torch.dtype
    shape: tuple[Size, ...]
    strides: tuple[Size, ...]
    offset: Size
    device: torch.device
    requires_grad: bool | None
    is_symbolic: bool


@dataclass(eq=False, slots=True)
class SingletonType:
    """The type of one particular value: a number, None, a graph, or a tensor that is not plain."""

    text: str
    value: Any


@dataclass(eq=False, slots=True)
class TupleType:
    text: str
    items: tuple["Type", ...]
    container: type


Type: TypeAlias = TensorType | SingletonType | TupleType


class Types:
    """The interned types of one run.

    `of` gives the type of an example value, whose `text` goes to the engine, and `read` gives the
    type for a text that comes back. Types record `requires_grad` only if `with_grad` is set.
    """

    def __init__(self, sizes: Sizes, with_grad: bool) -> None:
        self.sizes = sizes
        self.with_grad = with_grad
        self._by_text: dict[str, Type] = {}
        self._by_fields: dict[tuple[object, ...], Type] = {}
        self._layouts: list[object] = []
        self._by_identity: dict[int, Type] = {}
        self._remembered: list[object] = []

    def of_example(self, value: object) -> Type:
        """For a value that will not change during the run, which is looked at only once."""
        return self._by_identity.get(identity(value)) or self.remember(value, self.of(value))

    def remember(self, value: object, described: Type) -> Type:
        self._remembered.append(value)
        self._by_identity[identity(value)] = described
        return described

    def of(self, value: object) -> Type:
        if isinstance(value, TENSORS):
            return self._of_tensor(value)
        if isinstance(value, tuple | list):
            items = tuple(self.of(item) for item in value)
            return self._tuple(items, list if isinstance(value, list) else tuple)
        if isinstance(value, torch.SymFloat) and (number := _guarded(value)) is not None:
            return self.of(number)
        if isinstance(value, torch.SymFloat | torch.SymBool):
            self.sizes.environment = value.node.shape_env
            return SingletonType(
                "Sym(float)" if isinstance(value, torch.SymFloat) else "Sym(bool)", value
            )
        if isinstance(value, torch.SymInt) and value.node.is_symbolic():
            return self._intern(SingletonType(f"Sym({self.sizes.write(value)})", value))
        if isinstance(value, int | float):
            return self._intern(SingletonType(f"Sym({value!r})", value))
        return (
            self._intern(SingletonType("None", None))
            if value is None
            else SingletonType("?", value)
        )

    def as_if_on(self, device: torch.device, value: Any) -> Type:
        """The type that a plain tensor of static size, or a list of such, would have there."""
        if isinstance(value, list):
            return self._tuple(tuple(self.as_if_on(device, item) for item in value), list)
        grad = value.requires_grad if self.with_grad else None
        geometry = tuple(value.shape), value.stride(), value.storage_offset()
        fields = (value.dtype, *geometry, device, grad)
        if fields not in self._by_fields:
            self._by_fields[fields] = self._tensor(*fields)
        return self._by_fields[fields]

    def read(self, text: str) -> Type | None:
        """The type that the engine wrote as `text`, if that tells enough to make a value."""
        if text not in self._by_text:
            found = self._parse(text)
            if found is None:
                return None
            self._by_text[text] = found
        return self._by_text[text]

    def _intern(self, made: Type) -> Type:
        return self._by_text.setdefault(made.text, made)

    def _tuple(self, items: tuple[Type, ...], container: type) -> Type:
        text = f"({', '.join(item.text for item in items)}{',' * (len(items) == 1)})"
        made = TupleType(text, items, container)
        return self._intern(made) if all(item.text in self._by_text for item in items) else made

    def _of_tensor(self, tensor: torch.Tensor) -> Type:
        # Dispatch keys tell sparse, nested, quantized, conjugated and functorch's tensors apart.
        keys = dispatch_keys(tensor).raw_repr()
        try:
            fields = (
                type(tensor),
                keys,
                tensor.dtype,
                tensor.shape,
                tensor.stride(),
                tensor.storage_offset(),
                tensor.fake_device if isinstance(tensor, FakeTensor) else tensor.device,
                self.with_grad and tensor.requires_grad,
            )
            known = self._by_fields.get(fields)
        except (RuntimeError, TypeError):  # it has no strides, or symbolic sizes
            return self._describe(tensor)
        if known is None:
            known = self._describe(tensor)
            if isinstance(known, TensorType):
                self._by_fields[fields] = known
        return known

    def _describe(self, tensor: torch.Tensor) -> Type:
        if tensor.is_nested or tensor.dtype not in dtype_abbrs:
            return SingletonType("?", tensor)
        grad = tensor.requires_grad if self.with_grad else None
        layout = self._layout(tensor)
        if layout is None:
            geometry = (tuple(tensor.shape), tensor.stride(), tensor.storage_offset())
            return self._tensor(tensor.dtype, *geometry, tensor.device, grad)
        strides = f"[{self._list(tensor.stride())}]" if tensor.layout == torch.strided else ""
        text = f"{dtype_abbrs[tensor.dtype]}[{self._list(tensor.shape)}]{strides}{tensor.device}"
        return self._intern(SingletonType(f"{text}{_GRAD[grad]} layout={layout}", tensor))

    def _layout(self, tensor: Any) -> str | None:
        """A word for what sets a tensor apart from a plain one, as a DTensor's placement does."""
        traits = (
            tensor.is_conj(),
            tensor.is_neg(),
            tensor.is_quantized,
            is_functorch_wrapped_tensor(tensor),
        )
        if type(tensor) in _PLAIN and not any(traits):
            is_strided = tensor.layout == torch.strided
            return None if is_strided else str(tensor.layout).removeprefix("torch.")
        context = tensor.__tensor_flatten__() if is_traceable_wrapper_subclass(tensor) else None
        kind = (type(tensor), tensor.layout, traits, repr(context))
        if kind not in self._layouts:
            self._layouts.append(kind)
        # The engine knows by this name that the elements are those of a plain tensor within vmap.
        name = "batched" if is_batchedtensor(tensor) else type(tensor).__name__
        return f"{name}{self._layouts.index(kind)}"

    def _tensor(
        self,
        dtype: torch.dtype,
        shape: tuple[Size, ...],
        strides: tuple[Size, ...],
        offset: Size,
        device: torch.device,
        grad: bool | None,
    ) -> Type:
        text = f"{dtype_abbrs[dtype]}[{self._list(shape)}][{self._list(strides)}]{device}"
        text += f" offset={self.sizes.write(offset)}{_GRAD[grad]}"
        symbolic = any(isinstance(size, torch.SymInt) for size in (*shape, *strides, offset))
        return self._intern(TensorType(text, dtype, shape, strides, offset, device, grad, symbolic))

    def _list(self, sizes: tuple[Size, ...]) -> str:
        return ", ".join(map(self.sizes.write, sizes))

    def _parse(self, text: str) -> Type | None:
        if text.startswith("("):
            items = [self.read(item) for item in _split_items(text[1:-1])]
            known = tuple(item for item in items if item is not None)
            return self._tuple(known, tuple) if len(known) == len(items) else None
        if found := _INTEGER.fullmatch(text):
            return self.of(self.sizes.read(found[1])[0])
        found = None if " layout=" in text else _TENSOR.fullmatch(text)
        if not found or found[1] not in _DTYPES:
            return None
        shape, strides, offset = (tuple(self.sizes.read(found[i] or "")) for i in (2, 3, 5))
        grad = found[6] == " grad" if self.with_grad else None
        device = torch.device(found[4])
        return self._tensor(_DTYPES[found[1]], shape, strides, (*offset, 0)[0], device, grad)


def _guarded(value: Any) -> float | None:
    """A SymFloat's number, if tracing has needed it, so that the graph is for that one alone."""
    if not value.node.expr.is_number or value.node.hint is None:
        return None
    return float(value.node.hint)


def _split_items(text: str) -> list[str]:
    """Splits at the commas that are in no bracket."""
    items = [""]
    depth = 0
    for character in text:
        depth += (character in "([") - (character in ")]")
        if character == "," and not depth:
            items.append("")
        else:
            items[-1] += character
    return [item.strip() for item in items if item.strip()]
