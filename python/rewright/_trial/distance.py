"""How far one tensor is from another.

An element's error is |value - reference| / (|reference| + scale), where the scale is the size of a
typical element. So an element near zero is not held to its own size, and a large one, such as a
mask's, does not hide the others.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

_CHUNK = 1 << 22  # elements at a time, to bound the memory
_MASKED = 1e4  # the smallest number that is commonly added to mask a score


class Distance(NamedTuple):
    """The root mean square and the greatest of the errors. For integers, the share that differ."""

    typical: float = 0.0
    worst: float = 0.0


def is_inexact(tensor: Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def scale_of(tensor: Tensor, device: torch.device) -> float:
    """The root mean square, without masks and what is not finite."""
    for bound in (_MASKED, math.inf):
        squares, count = 0.0, 0
        for chunk in _chunks(tensor, device):
            kept = chunk[chunk.abs() < bound]
            squares += float(kept.square().sum())
            count += kept.numel()
        if squares:
            return math.sqrt(squares / count)
    return 0.0


def distance(
    value: Tensor, reference: Tensor, model: Tensor, scale: float, device: torch.device
) -> Distance:
    """`model` is the reference in the value's own dtype, where it may have overflowed.

    A NaN or an infinity is right if either of them has it there, and otherwise infinitely wrong.
    """
    if not value.numel():
        return Distance()
    if not is_inexact(value):
        share = int((value != reference).sum()) / value.numel()
        return Distance(share, share)
    squares, worst = 0.0, 0.0
    for chunks in zip(*(_chunks(t, device) for t in (value, reference, model)), strict=True):
        errors = _errors(*chunks, scale=scale)
        squares += float(errors.square().sum())
        worst = max(worst, float(errors.max()))
    return Distance(math.sqrt(squares / value.numel()), worst)


def _errors(value: Tensor, reference: Tensor, model: Tensor, *, scale: float) -> Tensor:
    is_same = _same(value, reference) | (_same(value, model) & ~model.isfinite())
    reference = reference.where(reference.isfinite(), model)
    errors = (value - reference).abs() / (reference.abs() + scale)
    return errors.nan_to_num(math.inf, math.inf).masked_fill(is_same, 0.0)


def _same(a: Tensor, b: Tensor) -> Tensor:
    return (a == b) | (a.isnan() & b.isnan())


def _chunks(tensor: Tensor, device: torch.device) -> Iterator[Tensor]:
    """In float64. `finfo(dtype).min` differs by dtype, so it becomes the infinity it means."""
    if tensor.is_complex():
        tensor = torch.view_as_real(tensor.resolve_conj())
    # Quantizing to a narrower dtype reaches its greatest number as a matter of course.
    limit = torch.finfo(tensor.dtype).max if tensor.itemsize > 1 else math.inf
    for part in tensor.flatten().split(_CHUNK):
        chunk = part.to(device).double()
        yield chunk.where(chunk.abs() < limit, chunk * math.inf)
