"""Runs a call on real tensors, and sees what it does to them."""

from dataclasses import dataclass

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from .call import is_plain, run


def tensors_in(value):
    return [each for each in tree_leaves(value) if isinstance(each, torch.Tensor)]


def storages_in(value):
    """Identities rather than addresses, since an empty storage has no address."""
    found = set()
    for tensor in tensors_in(value):
        if tensor.layout == torch.sparse_coo:
            found |= storages_in([tensor._indices(), tensor._values()])
        elif tensor.layout == torch.strided and not tensor._is_zerotensor():
            found.add(tensor.untyped_storage()._cdata)
    return found


def layout_of(tensor):
    return tensor.shape, tensor.stride(), tensor.storage_offset(), storages_in(tensor)


def contents_of(tensor):
    raw = torch.empty(0, dtype=torch.uint8).set_(tensor.untyped_storage())
    return tensor._version, raw.numpy().tobytes()


def random_state():
    return torch.default_generator.get_state().numpy().tobytes()


def attempt(text, arguments):
    """The result in a list, or None if PyTorch refuses the call."""
    try:
        return [run(text, arguments)]
    except Exception:  # a refusal may be of any class
        return None


@dataclass
class Behaviour:
    result: object
    arguments: dict  # as the call left them
    written: set
    reshaped: set
    aliased: set
    draws: bool


def watch(call):
    """None if the call raises."""
    arguments = call.arguments()
    # Holding the storages keeps their identities from being reused.
    storages = {name: each.untyped_storage() for name, each in arguments.items()}
    layouts = {name: layout_of(each) for name, each in arguments.items()}
    contents = {name: contents_of(each) for name, each in arguments.items()}
    torch.default_generator.manual_seed(0)
    state = random_state()
    outcome = attempt(call.text, arguments)
    if outcome is None:
        return None
    reshaped = {name for name, each in arguments.items() if layout_of(each) != layouts[name]}
    changed = {name for name, each in arguments.items() if contents_of(each) != contents[name]}
    returned = storages_in(outcome)
    aliased = {
        name
        for name, each in arguments.items()
        if returned & {storages[name]._cdata, *storages_in(each)}
    }
    return Behaviour(
        outcome[0], arguments, changed | reshaped, reshaped, aliased, random_state() != state
    )


@dataclass
class Recording:
    saved: set
    saves_result: bool
    needs_gradient: bool


def record(call):
    """What autograd keeps when every argument needs a gradient. None if the call raises."""
    arguments, kept = call.arguments(), []
    for name, each in arguments.items():
        if each.is_floating_point() or each.is_complex():
            arguments[name] = each.requires_grad_().clone()  # a leaf cannot be written

    def keep(tensor):
        kept.append(tensor.detach())
        return kept[-1]

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        outcome = attempt(call.text, arguments)
    if outcome is None:
        return None
    storages = storages_in(kept)
    return Recording(
        {name for name, each in arguments.items() if storages_in(each) & storages},
        bool((storages_in(outcome) - storages_in(arguments)) & storages),
        any(each.requires_grad for each in tensors_in(outcome)),
    )


class AutocastFinder(TorchDispatchMode):
    """Finds an op beneath a call that a GPU would cast, but for those that only join tensors."""

    def __init__(self):
        super().__init__()
        self.found = False

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func.overloadpacket not in (torch.ops.aten.cat, torch.ops.aten.stack):
            self.found |= func.has_kernel_for_dispatch_key(torch._C.DispatchKey.AutocastCUDA)
        return func(*args, **(kwargs or {}))


def reaches_autocast_op(call):
    arguments = call.arguments()
    with AutocastFinder() as finder:
        attempt(call.text, arguments)
    return finder.found


def dtypes_under_autocast(call):
    with torch.autocast("cpu"):
        outcome = attempt(call.text, call.arguments())
    return outcome and [each.dtype for each in tensors_in(outcome)]


def with_other_strides(tensor):
    """The same elements, with the dimensions laid out in reverse and gaps between them."""
    spaced = torch.zeros([2 * size for size in reversed(tensor.shape)], dtype=tensor.dtype)
    view = spaced[(slice(1, None, 2),) * tensor.dim()].permute([*reversed(range(tensor.dim()))])
    return view.copy_(tensor)


def same_values(a, b):
    """Equal in dtype and shape, and close in value."""
    a, b = tree_leaves(a), tree_leaves(b)
    return len(a) == len(b) and all(same_value(*pair) for pair in zip(a, b, strict=True))


def same_value(a, b):
    if not (isinstance(a, torch.Tensor) and isinstance(b, torch.Tensor)):
        if isinstance(a, torch.Size):
            return list(a) == list(b)
        return type(a) is type(b) and (a == b or a != a)
    if (a.dtype, a.shape) != (b.dtype, b.shape):
        return False
    if not (is_plain(a) and is_plain(b)):
        return a.layout == b.layout
    a, b = a.detach().to(torch.complex128), b.detach().to(torch.complex128)
    return torch.allclose(a, b, rtol=1e-3, atol=1e-3, equal_nan=True)
