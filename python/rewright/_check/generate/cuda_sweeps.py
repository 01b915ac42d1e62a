"""Sweeps for CUDA's fused kernels, which take few of the examples that chance gives."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, product

import torch

from rewright._check.common.example import Node

from .search import LONG, Attempt, Search
from .sweeps import STARTS, Sweep, oddness

_VECTOR = 4  # elements


def eights(search: Search, start: Attempt) -> Sweep:
    """Dense rows of 8. A GPU's fast kernels need such, and a guard that asks PyTorch gives no
    hint."""
    dense = _on_cuda(search, start) if start.example.device.type == "cuda" else start
    yield dense and _with_rows_of(search, dense, 8)


def starts(search: Search, fired: Sequence[Attempt]) -> Iterator[Attempt]:
    """Examples such as CUDA's fused kernels take, with all sizes equal, and with rows of 8."""
    if moved := _likeliest_on_cuda(search, fired, oddness):
        yield from filter(None, [search.squared(moved)])
        yield _with_rows_of(search, moved, 8) or moved


def masks(search: Search, fired: Sequence[Attempt]) -> Sweep:
    """Each sort of mask that the rule takes, in such an example, since it decides which kernel
    runs. Then the mask is broadcast along each dimension, and starts at an odd place."""
    by_sort, keys = defaultdict(list), set()
    for attempt in fired:
        given = _masks(attempt)
        by_sort[frozenset(mask.value.dtype == torch.bool for mask in given)].append(attempt)
        keys |= {key for key, node in attempt.draft.inputs.items() if node in given}
    for alike in by_sort.values():
        if not (moved := _likeliest_on_cuda(search, alike, _bulk)):
            continue
        yield search.resized(moved, side=8, kept=0)
        yield (start := _with_rows_of(search, moved, 8) or moved)
        held = start.draft.shapes()
        for key in filter(keys.__contains__, start.draft.inputs):
            shape = held[f"{key}.shape"]
            for dim in reversed(range(len(shape))):
                thin = [*shape[:dim], 1, *shape[dim + 1 :]]
                yield search.changed(start, f"{key}.shape", thin, held)
            yield search.changed(start, f"{key}.layout", "offset 1")


def _masks(attempt: Attempt) -> list[Node]:
    """Of SDPA, or of attention that is written out."""
    fills = [node for node in attempt.draft.inputs.values() if node.value.dtype == torch.bool]
    return [*attempt.example.masks(), *attempt.example.biases(), *fills]


def _bulk(attempt: Attempt) -> tuple[int, ...]:
    """Least where nothing else is added to the mask, and no size hides it."""
    return oddness(attempt)[0], len(attempt.draft.inputs), len(attempt.example.nodes)


def _likeliest_on_cuda(
    search: Search, fired: Sequence[Attempt], order: Callable[[Attempt], tuple[int, ...]]
) -> Attempt | None:
    def likeness(attempt: Attempt) -> tuple[int, ...]:
        batches = sum(node.value.dim() == 4 for node in attempt.draft.inputs.values())
        return -min(batches, 3), *order(attempt)

    likeliest = sorted(fired, key=likeness)[:STARTS]
    tries = (each for start in likeliest for each in chain([start], search.enlarged(start)))
    return next(filter(None, (_on_cuda(search, start) for start in tries if start)), None)


def _on_cuda(search: Search, start: Attempt) -> Attempt | None:
    """With contiguous inputs, in half precision if the rule allows it."""
    held = start.draft.dtypes()
    floats = ["theme.dtype", *(key for key in held if held[key].is_floating_point)]
    plain = ["autocast", *(f"{key}.layout" for key in start.draft.inputs)]
    tries = (
        search.pinned(start, {"device": "cuda:0", **dict.fromkeys(floats, dtype)}, plain)
        for dtype in (torch.float16, torch.float32)
    )
    return next(filter(None, tries), None)


def remainders(search: Search, start: Attempt) -> Sweep:
    """Rows, and then each input's offset, with each remainder of a kernel's vector. A guard may
    keep out some remainders and not all."""
    for width in range(_VECTOR + 1, 2 * _VECTOR):
        yield _with_rows_of(search, start, width)
    for offset, key in product((1, 2, _VECTOR), start.draft.inputs):
        yield search.changed(start, f"{key}.layout", f"offset {offset}")


def kernel_edges(search: Search, start: Attempt) -> Sweep:
    """What kernels are apt to overlook: a number at the end of its range, an input that is not
    aligned, a size of 0, and the strides of sizes of 1, which may be any."""
    yield start
    for key, argument in start.draft.arguments.items():
        if argument.value is None or isinstance(argument.value, float):
            yield from (search.changed(start, key, number) for number in (0.0, 1.0, -1.0))
    for key in start.draft.inputs:
        yield search.pushed(start, f"{key}.layout", "offset")
    held = start.draft.shapes()
    most = max(map(len, held.values()), default=0)
    empty = {key: [0, *shape[1:]] for key, shape in held.items() if len(shape) == most > 0}
    yield search.pinned(start, empty)
    odd = {f"{key}.layout": "channels_last" for key in start.draft.inputs}
    rows = {key: [*[1] * (len(shape) - 1), *shape[-1:]] for key, shape in held.items()}
    for key, shape in held.items():
        yield search.changed(start, key, [1] * len(shape), odd | rows)
    columns = {key: [*shape[:-1], 1] for key, shape in held.items()}
    for layout in ("heads", "channels_last"):
        yield search.pinned(start, dict.fromkeys(odd, layout) | columns)


def _with_rows_of(search: Search, start: Attempt, width: int) -> Attempt | None:
    widths = start.draft.widths()
    short = [size for size in widths if size not in LONG]
    return search.substituted(start, dict.fromkeys(short or widths, width))
