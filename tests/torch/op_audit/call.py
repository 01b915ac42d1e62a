"""A call as one line of graph text, which both Python and the engine can read."""

import math
import operator
from dataclasses import dataclass

import torch
from torch.fx.graph import dtype_abbrs

NAMESPACE = {
    "torch": torch,
    "math": math,
    "operator": operator,
    "device": torch.device,
    "inf": math.inf,
    "nan": math.nan,
}
CONSTANTS = (
    *(type(None), type(Ellipsis), bool, int, float, str),
    *(torch.dtype, torch.device, torch.layout, torch.memory_format),
)


class UnprintableError(Exception):
    """An argument has no form in graph text."""


def is_plain(tensor):
    return (
        tensor.layout == torch.strided
        and tensor.device.type == "cpu"
        and tensor.dtype in dtype_abbrs
        and not (tensor.is_nested or tensor.is_quantized or tensor._is_zerotensor())
    )


def copy_of(tensor):
    """The same elements with the same strides, in a storage of their own."""
    tensor = tensor.resolve_conj().resolve_neg()
    copy = torch.empty(0, dtype=tensor.dtype)
    storage = tensor.untyped_storage().clone()
    return copy.set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())


@dataclass
class Call:
    callee: str
    text: str
    tensors: dict  # by their names in the text

    def arguments(self):
        return {name: copy_of(tensor) for name, tensor in self.tensors.items()}


def run(text, arguments):
    torch.default_generator.manual_seed(0)
    return eval(text, NAMESPACE, arguments)


def value_text(value, tensors):
    """Prints the value, and names each tensor in it in `tensors`."""
    if isinstance(value, torch.Tensor) and is_plain(value):
        tensors[name := f"t{len(tensors)}"] = value
        return name
    if isinstance(value, list):
        return "[" + ", ".join(value_text(item, tensors) for item in value) + "]"
    if isinstance(value, tuple):
        return "(" + "".join(value_text(item, tensors) + ", " for item in value) + ")"
    if isinstance(value, slice):
        return "slice" + value_text((value.start, value.stop, value.step), tensors)
    if type(value) in CONSTANTS:
        return repr(value)
    raise UnprintableError


def make_call(callee, args, kwargs):
    """None if it cannot be printed. A callee that starts with a dot is a method."""
    tensors = {}
    try:
        parts = [value_text(value, tensors) for value in args]
        parts += [f"{name} = {value_text(value, tensors)}" for name, value in kwargs.items()]
    except UnprintableError:
        return None
    receiver = parts.pop(0) if callee.startswith(".") else ""
    return Call(callee, f"{receiver}{callee}({', '.join(parts)})", tensors)


def annotation(tensor):
    return f"{dtype_abbrs[tensor.dtype]}{list(tensor.shape)}{list(tensor.stride())}cpu"
