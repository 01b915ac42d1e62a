"""Examples that chance seldom gives, as each needs one particular value in one particular place.

Each sweep starts from examples that were found already. It yields None for a try that failed, so
that its caller can stop when the work is spent.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from random import Random

import torch

from rewright._check.common.example import Shape

from .search import Attempt, Search
from .shapes import TINY

Sweep = Iterator[Attempt | None]

_FOR_ALL = (
    *(torch.uint8, torch.int8, torch.bool, torch.int64),
    *(torch.float16, torch.float64, torch.complex64),
)
_FOR_ONE = (torch.uint8, torch.bfloat16, torch.float64)
_FOR_ARGUMENT = (torch.bfloat16, torch.float16, torch.int64)
_STARTS = 3
_STEPS_AN_ARGUMENT = 8
_REGROUPINGS = 30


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
    """Each dtype argument set to a narrow dtype. Another branch may have a cast to undo it."""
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


def arguments(search: Search, starts: Sequence[Attempt], random: Random) -> Sweep:
    """A walk that gives each open argument new values in turn, where all sizes are equal.

    A step that the rule fired on is kept, so that the values also meet each other.
    """
    start = max(_fullest(starts), key=lambda attempt: len(attempt.draft.arguments))
    if not start.draft.arguments:
        return
    here = _roomy(search, start)
    tried: dict[str, set[str]] = defaultdict(set)
    for key in list(here.draft.arguments) * _STEPS_AN_ARGUMENT:
        if (argument := here.draft.arguments.get(key)) is None:
            continue
        tried[key].add(repr(argument.value))
        values = (argument.vary(random) for _ in range(_STEPS_AN_ARGUMENT))
        others = [value for value in values if repr(value) != repr(argument.value)]
        if others:
            value = min(others, key=lambda value: repr(value) in tried[key])
            tried[key].add(repr(value))
            yield (found := search.changed(here, key, value))
            here = found if found and found.has_fired else here


def broadcasts(search: Search, fired: Sequence[Attempt]) -> Sweep:
    """Each input along each of its dimensions alone, where all sizes are equal. A vector is also
    tried as a column, and a batch without its first dimension."""
    for start in _fullest(fired)[:_STARTS]:
        square = search.resized(start, side=3, kept=0)
        if square is None:
            continue
        for key, node in square.draft.inputs.items():
            sizes = list(node.value.shape)
            if len(sizes) not in (0, 2):
                yield search.changed(square, f"{key}.shape", sizes[1:] or [*sizes, 1])
            for dim in range(len(sizes)) if len(sizes) > 1 else ():
                shape = [size if i == dim else 1 for i, size in enumerate(sizes)]
                yield search.changed(square, f"{key}.shape", shape)


def regroupings(search: Search, fired: Sequence[Attempt], random: Random) -> Sweep:
    """All reshapes to one shape go to another: one that went alone would seldom fit the rest."""
    starts = [attempt for attempt in fired if len(attempt.draft.reshapes) > 1]
    for start in sorted(starts, key=lambda attempt: len(attempt.example.nodes))[: 2 * _STARTS]:
        square = search.resized(start, side=2, kept=0)
        held = square.draft.reshapes if square else {}
        groups: dict[tuple[int, ...], list[str]] = defaultdict(list)
        for key, shape in held.items():
            groups[tuple(shape)].append(key)
        for sizes, keys in groups.items():
            shapes = [*_factorings(math.prod(sizes), len(sizes))] if len(keys) > 1 else []
            for shape in random.sample(shapes, min(len(shapes), _REGROUPINGS)):
                pins = held | dict.fromkeys(keys, shape)
                yield square and search.changed(square, keys[0], shape, pins)
        if square and _is_square(square):
            return


def coincidences(search: Search, mistyped: Sequence[Attempt], random: Random, count: int) -> Sweep:
    """A rewrite that is refused for its shape may get through where sizes happen to agree, or where
    another operand is broadcast over both the old shape and the new."""
    for _ in range(count if mistyped else 0):
        side = random.choice((2, 3, TINY, TINY, TINY))
        found = search.resized(random.choice(mistyped), side, kept=0.5)
        if found and random.random() < 0.6:
            found = _covered(search, found, max(side, 2), random) or found
        yield found


def _covered(search: Search, start: Attempt, side: int, random: Random) -> Attempt | None:
    """The example with one input that has the side in all its dimensions, and perhaps one more."""
    held = {f"{key}.shape": list(node.value.shape) for key, node in start.draft.inputs.items()}
    rank = max(map(len, held.values()), default=0) + random.choice((0, 1, 1))
    keys = [key for key, shape in held.items() if shape != [side] * rank and len(held) > 1]
    tries = (
        search.changed(start, key, [side] * rank, pins=held)
        for key in random.sample(keys, min(len(keys), _STARTS))
    )
    return next(filter(None, tries), None)


def _roomy(search: Search, start: Attempt) -> Attempt:
    """As far as the rule allows, in float32, of rank 3, and with equal sizes."""
    start = search.changed(start, "theme.dtype", torch.float32, plain=[*_dtypes_of(start)]) or start
    start = search.resized(start, side=3, kept=0) or start
    return search.changed(start, "theme.rank", 3) or start


def _is_square(attempt: Attempt) -> bool:
    return len({size for node in attempt.draft.inputs.values() for size in node.value.shape}) == 1


def _factorings(count: int, rank: int) -> Iterator[Shape]:
    """The shapes with that many elements. There are none to try for a large tensor."""
    if rank == 1:
        yield [count]
    elif rank and count <= 256:
        for size in (size for size in range(1, count + 1) if count % size == 0):
            yield from ([size, *rest] for rest in _factorings(count // size, rank - 1))


def _fullest(attempts: Sequence[Attempt]) -> list[Attempt]:
    """First those with the most inputs that are matrices or more, and then with the most inputs."""

    def fullness(attempt: Attempt) -> tuple[int, int]:
        ranks = [node.value.dim() for node in attempt.draft.inputs.values()]
        return sum(rank > 1 for rank in ranks), len(ranks)

    return sorted(attempts, key=fullness, reverse=True)


def _dtypes_of(attempt: Attempt) -> dict[str, torch.dtype]:
    return {f"{key}.dtype": node.value.dtype for key, node in attempt.draft.inputs.items()}
