"""All that a caller can see of one call of a graph, and how two such calls differ."""

import torch


def call(function, arguments, seed):
    """What the call shows, as a dict. It raises if the call does."""
    torch.default_generator.manual_seed(seed)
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


def _close(old, new, tolerance):
    old, new = old.double(), new.double()
    if not torch.equal(old.isnan(), new.isnan()):
        return False
    old, new = old.nan_to_num(0, torch.inf, -torch.inf), new.nan_to_num(0, torch.inf, -torch.inf)
    return torch.equal(old, new) or bool((old - new).abs().max() <= tolerance * old.abs().max())


def difference(old, new, tolerance, ignored=()):
    """What differs, or None. Values may be apart by `tolerance` times the largest in a tensor."""
    for key, before in old.items():
        after = new[key]
        if key in ignored or isinstance(before, Exception):
            continue
        if key not in ("outputs", "final inputs", "gradients"):
            same = before == after
        else:
            same = isinstance(after, list) and all(
                _close(*pair, tolerance) for pair in zip(before, after, strict=True)
            )
        if not same:
            return f"{key}: {before} became {after}"
    return None
