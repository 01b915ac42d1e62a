"""`rewright::band_attention`, the op by which the library reaches PyTorch's flex attention.

Flex attention takes Python functions, which a rule cannot write. This op takes numbers, and is
composite: tracing opens it, and Inductor then writes a kernel that skips the hidden blocks.
"""

import torch
from torch import Tensor

from rewright._torch import flex_attention, flex_kernel_options

_BLOCK = 128


def _blocks(length: int, low: int, high: int, device: torch.device) -> list[Tensor]:
    """For each block of rows: how many blocks the band's edges cross, and which; then the same for
    the blocks that lie wholly within it. Either kind is followed by indices that are not used."""
    count = -(-length // _BLOCK)
    column = torch.arange(count, device=device, dtype=torch.int32)
    row = column[:, None]
    first = (row + low // _BLOCK).clamp(0, count)
    end = (row + (high + _BLOCK - 1) // _BLOCK + 1).clamp(0, count)
    first_whole = (row + -(-(low + _BLOCK - 1) // _BLOCK)).clamp(0, count).minimum(end)
    end_whole = (row + (high + 1) // _BLOCK).clamp(0, count).maximum(first_whole)
    whole = end_whole - first_whole
    edges = first + column
    edges = torch.where(edges < first_whole, edges, edges + whole)
    return [
        (end - first - whole).view(1, 1, count),
        (edges % count).view(1, 1, count, count),
        whole.view(1, 1, count),
        ((first_whole + column) % count).view(1, 1, count, count),
    ]


def _band_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    scale: float,
    low: int | None,
    high: int | None,
    cap: float | None = None,
) -> Tensor:
    from torch.nn.attention import flex_attention as flex

    length = q.shape[2]
    least = -length if low is None else low
    most = length if high is None else high

    def is_shown(_batch: Tensor, _head: Tensor, row: Tensor, column: Tensor) -> Tensor:
        return (column - row >= least) & (column - row <= most)

    def capped(score: Tensor, *_place: Tensor) -> Tensor:
        return score if cap is None else torch.tanh(score / cap) * cap

    by_query = _blocks(length, least, most, q.device)
    by_key = _blocks(length, -most, -least, q.device)
    blocks = flex.BlockMask((length, length), *by_query, *by_key, (_BLOCK, _BLOCK), is_shown)  # type: ignore[arg-type, call-arg]
    options = flex_kernel_options()(q, k, v, False, None)
    result: Tensor = flex_attention(q, k, v, capped, blocks.as_tuple(), scale, options)[0]
    return result


_library = torch.library.Library("rewright", "FRAGMENT")
_library.define(
    "band_attention(Tensor q, Tensor k, Tensor v, float scale, int? low, int? high, "
    "float? cap=None) -> Tensor"
)
_library.impl("band_attention", _band_attention, "CompositeImplicitAutograd")
