"""What CUDA's kernels are known to get wrong.

The faults are foreseen from a call's operands. That tells of them where the CPU stands in for a
GPU, and on a GPU it keeps out examples whose own pattern would go wrong. The conditions were
observed on Hopper cards with PyTorch 2.11.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

ATTENTION = "scaled_dot_product_attention"
_HALVES = (torch.float16, torch.bfloat16)
_LOAD = 16  # bytes that a fused attention kernel reads at a time
_WIDEST_FLASH = 256
_NORM_VECTOR = 4  # elements


def has_known_faults(word: str) -> bool:
    return word == "rms_norm" or word.startswith("scaled_dot_product")


def known_faults(word: str, args: Any, kwargs: dict[str, Any], counts_nan: bool) -> list[str]:
    """What would go wrong in a call of the op with this bare name."""
    if word == ATTENTION:
        return [*_attention(*args, **kwargs)]
    return [*_rms_norm(*args, **kwargs)] if word == "rms_norm" and counts_nan else []


def attention_as_on_cuda(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    **rest: Any,
) -> Tensor:
    """For cuDNN, False becomes a finite bias. A row that it wholly hides is then not zeros."""
    kernel = _chosen_kernel(
        (query, key, value), attn_mask, is_causal, rest.get("enable_gqa", False)
    )
    if kernel == "cuDNN" and attn_mask is not None and attn_mask.dtype == torch.bool:
        attn_mask = attn_mask | ~attn_mask.any(-1, keepdim=True)
    attend = torch.nn.functional.scaled_dot_product_attention
    return attend(query, key, value, attn_mask, dropout_p, is_causal, **rest)


def _rms_norm(
    input: Tensor, normalized_shape: list[int], *rest: Any, **named: Any
) -> Iterator[str]:
    weight = rest[0] if rest else named.get("weight")
    width = torch.Size(normalized_shape).numel()
    uncopied = [t for t in (input, weight) if t is not None and t.is_contiguous()]
    is_aligned = all(t.storage_offset() % _NORM_VECTOR == 0 for t in uncopied)
    is_vectorized = input.dtype != torch.float64 and width % _NORM_VECTOR == 0 and is_aligned
    if width > 1 and not is_vectorized:
        yield (
            "rms_norm makes NaN of a whole row with an infinity, "
            f"in float64 or if its width or offset is no multiple of {_NORM_VECTOR}"
        )


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Iterator[str]:
    operands = (query, key, value)
    kernel = _chosen_kernel(operands, attn_mask, is_causal, enable_gqa)
    if kernel == "cuDNN" and not query.numel():
        yield "cuDNN's attention gives no result for an empty batch"
    if kernel == "math" or not query.numel():
        return
    if _has_whole_loads(operands) and any(map(_is_misaligned, operands)):
        yield f"fused attention misreads rows that start between multiples of {_LOAD} bytes"
    if attn_mask is not None and attn_mask.shape[-1:] != key.shape[2:3]:
        yield "fused attention misreads or rejects a mask that is broadcast over the keys"
    if attn_mask is not None and _starts_oddly(attn_mask, kernel):
        yield "fused attention misreads or rejects a float mask that starts at an odd place"
    if kernel == "efficient" and any(map(_has_odd_strides, operands)):
        yield "efficient attention rejects an odd stride, even along a size of 1"
    if kernel == "flash" and query.shape[3] == 1 and any(map(_pads_to_gaps, operands)):
        yield "flash attention rejects heads of 1 in a channels-last layout"
    if attn_mask is not None and attn_mask.element_size() > query.element_size():
        yield "fused attention misreads or rejects a float32 mask for queries in half precision"
    if dropout_p >= 1:
        yield "fused attention fails for a dropout of 1"
    if kernel != "efficient" and attn_mask is None and scale is not None and scale <= 0:
        yield "fused attention without a mask gives NaN for a scale that is not positive"


def _chosen_kernel(
    operands: tuple[Tensor, Tensor, Tensor], mask: Tensor | None, is_causal: bool, shares: bool
) -> str:
    """By PyTorch's default settings."""
    query, key, value = operands
    if any(t.dim() != 4 or not t.shape[2] or t.shape[0] != query.shape[0] for t in operands):
        return "math"
    has_own_heads = query.shape[1] == key.shape[1] == value.shape[1]
    if query.dtype not in (*_HALVES, torch.float32) or not (has_own_heads or shares):
        return "math"
    is_half = query.dtype in _HALVES
    is_dense = all(t.stride(-1) == 1 for t in (*operands, mask) if t is not None and t.dim())
    is_whole = is_dense and _has_whole_loads(operands)
    if is_half and is_whole and key.shape[2] > 1:
        return "cuDNN"
    suits_flash = is_half and mask is None and query.shape[3] == value.shape[3] <= _WIDEST_FLASH
    is_square = query.shape[2] == key.shape[2]
    if suits_flash and (is_dense or query.shape[3] == 1) and (is_square or not is_causal):
        return "flash"
    return "efficient" if is_whole and has_own_heads else "math"


def _starts_oddly(mask: Tensor, kernel: str) -> bool:
    """A bool mask is converted, and so copied. So is one with odd strides, except for cuDNN."""
    if mask.dtype == torch.bool:
        return False
    offset = int(mask.storage_offset())
    if kernel == "cuDNN":
        return offset % 2 != 0
    return not _has_odd_strides(mask) and offset * mask.element_size() % _LOAD != 0


def _pads_to_gaps(tensor: Tensor) -> bool:
    return torch.nn.functional.pad(tensor, (0, 1)).stride(-1) != 1


def _has_whole_loads(operands: tuple[Tensor, ...]) -> bool:
    """Rows of another length are padded, and so copied."""
    return all(t.shape[-1] * t.element_size() % _LOAD == 0 for t in operands)


def _has_odd_strides(tensor: Tensor) -> bool:
    return any(step * tensor.element_size() % _LOAD for step in tensor.stride()[:-1])


def _is_misaligned(tensor: Tensor) -> bool:
    strides = [step for step, size in zip(tensor.stride(), tensor.shape, strict=True) if size > 1]
    steps = [int(tensor.storage_offset()), *strides[:-1]]
    return any(step * tensor.element_size() % _LOAD for step in steps)
