"""Sweeps for CUDA's fused kernels, which take few of the examples that chance gives."""

from collections.abc import Iterator, Sequence

import torch

from .search import Attempt, Search
from .sweeps import STARTS, Sweep, oddness


def eights(search: Search, start: Attempt) -> Sweep:
    """Dense rows of 8. A GPU's fast kernels need such, and a guard that asks PyTorch gives no
    hint."""
    dense = _on_cuda(search, start) if start.example.device.type == "cuda" else start
    yield dense and _with_rows_of_8(search, dense)


def starts(search: Search, fired: Sequence[Attempt]) -> Iterator[Attempt]:
    """Examples such as CUDA's fused kernels take, with all sizes equal, and with rows of 8."""

    def likeness(attempt: Attempt) -> tuple[int, ...]:
        batches = sum(node.value.dim() == 4 for node in attempt.draft.inputs.values())
        return -min(batches, 3), *oddness(attempt)

    for start in sorted(fired, key=likeness)[:STARTS]:
        if moved := _on_cuda(search, start):
            yield search.squared(moved) or moved
            yield _with_rows_of_8(search, moved) or moved
            return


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
    yield search.pinned(start, dict.fromkeys(odd, "heads") | columns)


def _with_rows_of_8(search: Search, start: Attempt) -> Attempt | None:
    widths = [shape[-1] for shape in start.draft.shapes().values() if shape]
    return search.substituted(start, dict.fromkeys(widths, 8))
