"""Examples that chance seldom gives, as each needs one particular value in one particular place.

Each sweep starts from examples that were found already. It yields None for a try that failed, so
that its caller can stop when the work is spent.
"""

from collections.abc import Iterator, Sequence
from random import Random

import torch

from .search import Attempt, Search
from .shapes import TINY

Sweep = Iterator[Attempt | None]

_FOR_ALL = (torch.uint8, torch.int8, torch.bool, torch.int64, torch.float16, torch.float64)
_FOR_ONE = (torch.uint8, torch.bfloat16, torch.float64)
_FOR_ARGUMENT = (torch.bfloat16, torch.float16, torch.int64)
_STARTS = 3


def input_dtypes(search: Search, fired: Sequence[Attempt]) -> Sweep:
    """A dtype of each sort for all inputs together, and then for each input alone."""
    start = _fullest(fired)[0]
    held = _dtypes_of(start)
    for dtype in _FOR_ALL:
        yield search.changed(start, "theme.dtype", dtype, plain=list(held))
    for dtype in _FOR_ONE:
        for key in held:
            yield search.changed(start, key, dtype, pins=held)


def argument_dtypes(search: Search, fired: Sequence[Attempt]) -> Sweep:
    """A narrow dtype for each argument that is one. Another branch may have a cast to undo it."""
    starts: dict[str, Attempt] = {}
    for attempt in sorted(fired, key=lambda attempt: len(attempt.example.nodes)):
        for key in attempt.draft.dtype_arguments:
            starts.setdefault(key, attempt)
    for dtype in _FOR_ARGUMENT:
        for key, start in starts.items():
            others = [*_dtypes_of(start), *start.draft.dtype_arguments]
            turns = ({branch: 1 - taken} for branch, taken in start.draft.branches.items())
            for turn in ({}, *turns):
                pins = {"theme.dtype": torch.float32, **turn}
                found = search.changed(start, key, dtype, pins=pins, plain=others)
                if found and key in found.draft.dtype_arguments:
                    yield found
                    break
                yield None


def broadcasts(search: Search, fired: Sequence[Attempt]) -> Sweep:
    """Each input along each of its dimensions alone, where all sizes are equal."""
    for start in _fullest(fired)[:_STARTS]:
        square = search.resized(start, side=3, kept=0)
        if square is None:
            continue
        for key, node in square.draft.inputs.items():
            sizes = list(node.value.shape)
            for dim in range(len(sizes)) if len(sizes) > 1 else ():
                shape = [size if i == dim else 1 for i, size in enumerate(sizes)]
                yield search.changed(square, f"{key}.shape", shape)


def coincidences(search: Search, mistyped: Sequence[Attempt], random: Random, count: int) -> Sweep:
    """A rewrite that is refused for its shape may get through where sizes happen to agree."""
    for _ in range(count if mistyped else 0):
        side = random.choice((2, 3, TINY, TINY, TINY))
        yield search.resized(random.choice(mistyped), side, kept=0.5)


def _fullest(attempts: Sequence[Attempt]) -> list[Attempt]:
    """First those with the most inputs that are matrices or more, and then with the most inputs."""

    def fullness(attempt: Attempt) -> tuple[int, int]:
        ranks = [node.value.dim() for node in attempt.draft.inputs.values()]
        return sum(rank > 1 for rank in ranks), len(ranks)

    return sorted(attempts, key=fullness, reverse=True)


def _dtypes_of(attempt: Attempt) -> dict[str, torch.dtype]:
    return {f"{key}.dtype": node.value.dtype for key, node in attempt.draft.inputs.items()}
