"""How far apart two tensors may be."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

_TOLERANCES = {torch.float64: 1e-6, torch.float32: 2e-5, torch.float16: 4e-3, torch.bfloat16: 3e-2}


class Margin(NamedTuple):
    rate: float  # times the element
    spread: float  # times the largest element
    floor: float | Tensor
    counts_special: bool  # whether NaN and infinity must agree
    counts_signs: bool  # of zeros


def is_inexact(tensor: Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def tolerance(dtype: torch.dtype) -> float:
    if not (dtype.is_floating_point or dtype.is_complex):
        return 0
    return _TOLERANCES.get(dtype.to_real(), 2 * torch.finfo(dtype).eps)


def least_step(dtype: torch.dtype) -> float:
    """Between the subnormal numbers of an 8-bit float, which ordinary results reach."""
    if dtype.is_floating_point and dtype.itemsize == 1:
        return float(torch.finfo(dtype).tiny * torch.finfo(dtype).eps)
    return 0


def coarsest(dtypes: Iterable[torch.dtype]) -> torch.dtype:
    return max(dtypes, key=tolerance, default=torch.float64)


def is_coarser(dtype: torch.dtype, other: torch.dtype) -> bool:
    """Whether a float dtype lacks precision or range that another has, or that is exact."""
    if not dtype.is_floating_point or not tolerance(other):
        return dtype.is_floating_point
    a, b = torch.finfo(dtype), torch.finfo(other)
    return bool(a.eps > b.eps or a.max < b.max / 2)


def aligned(old: Tensor, new: Tensor) -> tuple[Tensor, Tensor] | None:
    """The two with one shape, for a rule that allows another. None if no element has a partner."""
    old, new = (t.to_dense().detach() for t in (old, new))
    old, new = (
        t.float() if t.is_floating_point() and t.element_size() == 1 else t for t in (old, new)
    )
    if old.shape == new.shape:
        return old, new
    if old.numel() == new.numel():
        return old, new.reshape(old.shape)
    try:
        old, new = torch.broadcast_tensors(old, new)
    except RuntimeError:
        return None
    return old, new


def mismatches(old: Tensor, new: Tensor, margin: Margin) -> Tensor | None:
    """A mask of the elements that differ, or None if none does."""
    if old.is_complex() and new.is_complex() and margin.counts_signs:
        return _complex_mismatches(old, new, margin)
    signed = margin.counts_signs and old.is_floating_point() and new.is_floating_point()
    is_equal = old.dtype == new.dtype and torch.equal(old, new)
    if is_equal and (not signed or torch.equal(old.signbit(), new.signbit())):
        return None
    if not is_inexact(old) and not is_inexact(new):
        wrong = (old != new) & ((old.long() - new.long()).double().abs() > margin.floor)
        return wrong if wrong.any() else None
    dtype = torch.complex128 if old.is_complex() or new.is_complex() else torch.float64
    a, b = old.to(dtype), new.to(dtype)
    sizes = torch.maximum(a.abs(), b.abs())
    finite = sizes < torch.inf
    allowed = margin.rate * sizes + margin.floor
    if margin.spread:
        allowed = allowed + margin.spread * sizes.nan_to_num(0, 0).max()
    wrong = finite & ((a - b).abs() > allowed)
    if margin.counts_special and not finite.all():
        is_noise = torch.as_tensor(margin.floor, dtype=torch.float64) == torch.inf
        wrong |= ~finite & (a != b) & ~(a.isnan() & b.isnan()) & ~is_noise
    if signed:
        wrong |= (sizes == 0) & (a.signbit() != b.signbit())
    return wrong if wrong.any() else None


def _complex_mismatches(old: Tensor, new: Tensor, margin: Margin) -> Tensor | None:
    """Each part has its own NaN and its own sign of zero."""
    a, b = (torch.view_as_real(t.resolve_conj()) for t in (old, new))
    in_parts = (a.isnan() != b.isnan()) | ((a == b) & (a.signbit() != b.signbit()))
    in_wholes = mismatches(old, new, margin._replace(counts_signs=False))
    wrong = in_parts.any(-1) & ((old == new) | ~old.isfinite())
    wrong = wrong if in_wholes is None else wrong | in_wholes
    return wrong if wrong.any() else None


def both(first: Tensor | None, second: Tensor | None) -> Tensor | None:
    """The elements that are in two masks, or None if there are none."""
    if first is None or second is None:
        return None
    mask = first & second
    return mask if mask.any() else None


def double(dtype: torch.dtype) -> torch.dtype:
    if dtype.is_complex:
        return torch.complex128
    return torch.float64 if dtype.is_floating_point else dtype


def magnitude(tensors: Iterable[Tensor]) -> float:
    """The largest finite size among their elements."""
    sizes = (t.detach().abs() if t.is_complex() else t.detach().double().abs() for t in tensors)
    return max((float(t.nan_to_num(0, 0).max()) for t in sizes if t.numel()), default=0.0)
