"""All that a caller can see of one call of a graph, and how two such calls differ."""

import torch

from .ops import EFFECTS

VALUES = ("outputs", "final inputs", "operands of effects", "gradients")
# What a program raises that is wrong in itself, as for a write that overlaps what it reads.
INVALID = (RuntimeError, IndexError)


def call(function, arguments, seed):
    """What the call shows, as a dict. It raises if the call does."""
    torch.default_generator.manual_seed(seed)
    EFFECTS.clear()
    try:
        outputs = list(function(*arguments))
    finally:
        leave_modes()
    tensors = [*arguments, *outputs]
    return {
        "next random number": torch.rand(()).item(),
        "types": [(t.dtype, t.shape, t.requires_grad) for t in tensors],
        "layouts": [_layout(t) for t in tensors],
        "shared storage": _firsts([t.untyped_storage()._cdata for t in tensors]),
        "identities": _firsts([id(t) for t in tensors]),
        "outputs": [t.detach() for t in outputs],
        "final inputs": [t.detach() for t in arguments],
        "effects": [name for name, _ in EFFECTS],
        "operands of effects": [t for _, t in EFFECTS],
        "gradients": _gradients(arguments, outputs),
    }


def leave_modes():
    """A graph that raises does not reach the calls that restore them."""
    torch.set_grad_enabled(True)
    if torch.is_autocast_enabled("cpu"):
        torch.set_autocast_enabled("cpu", False)
        torch.autocast_decrement_nesting()
        torch.clear_autocast_cache()


def _layout(tensor):
    strides = [step for size, step in zip(tensor.shape, tensor.stride(), strict=True) if size > 1]
    return (strides, tensor.storage_offset()) if tensor.numel() else None


def _firsts(keys):
    return [keys.index(key) for key in keys]


def _gradients(arguments, outputs):
    """A list, which is empty if there are none; or the error of the backward pass."""
    leaves = [t for t in arguments if t.requires_grad and t.is_leaf]
    ends = [t for t in outputs if t.requires_grad]
    if not leaves or not ends:
        return []
    weights = [(torch.arange(t.numel()) % 3 + 1).view(t.shape).to(t.dtype) for t in ends]
    try:
        return list(torch.autograd.grad(ends, leaves, weights, materialize_grads=True))
    except RuntimeError as error:
        return error


def _close(old, new, tolerance, least):
    if old.shape != new.shape:
        return False
    if old.dtype == new.dtype and torch.equal(old, new):
        return True
    old, new = old.double(), new.double()
    if not torch.equal(old.isnan(), new.isnan()):
        return False
    old, new = old.nan_to_num(0, torch.inf, -torch.inf), new.nan_to_num(0, torch.inf, -torch.inf)
    if torch.equal(old, new):
        return True
    return bool((old - new).abs().max() <= tolerance * max(old.abs().max(), least))


def differences(program, old, new):
    """A text for each key that differs. Fractions may cancel, so in a rounded program the largest
    value of a tensor counts as at least 1."""
    tolerance = 0.02 if "bfloat16" in program.source else 1e-3 if program.is_rounded else 1e-6
    return differences_beyond(tolerance, old, new, least=int(program.is_rounded))


def differences_beyond(tolerance, old, new, least=0):
    """Values may be apart by that part of the largest in their tensor."""
    found = {}
    for key, before in old.items():
        after = new[key]
        if isinstance(before, Exception):
            continue
        if key not in VALUES:
            same = before == after
        elif isinstance(after, list) and len(before) == len(after):
            pairs = zip(before, after, strict=True)
            same = all(_close(*pair, tolerance, least) for pair in pairs)
        else:
            same = False
        if not same:
            found[key] = f"{key}: {before} became {after}"
    return found
