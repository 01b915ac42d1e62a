"""Examples that chance seldom gives, as each needs one particular value in one particular place.

Each sweep starts from examples that were found already. It yields None for a try that failed, so
that its caller can stop when the work is spent.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import permutations, product
from random import Random

import torch

from rewright._check.common.example import Call, Shape, is_pointwise, operands, word_of

from .draft import KNOWN_ELEMENTS
from .search import SIDE, Attempt, Search
from .shapes import DISTINCT, TINY

Sweep = Iterator[Attempt | None]

_FOR_ALL = (
    *(torch.uint8, torch.int8, torch.bool, torch.int64),
    *(torch.float64, torch.complex64),
)
_FOR_ONE = (torch.uint8, torch.bfloat16, torch.float64)
_FOR_ARGUMENT = (torch.bfloat16, torch.float16, torch.int64)
_MIXED = (torch.int64, torch.bfloat16, torch.float32)
_HALVES = (torch.float16, torch.bfloat16)
_PAIRS = ((torch.bfloat16, torch.float32), (torch.float32, torch.float16), _HALVES)
_LONG = (1031, 67)  # past the usual sizes of a kernel's blocks, and a multiple of none
_LONGEST = 1 << 17
_EDGES = range(64, 4098)  # chance and the guards' own hints reach lesser sizes
STARTS = 3
_STEPS_AN_ARGUMENT = 8
_REGROUPINGS = 30
_SLIDES = re.compile(r"conv(olution|(_transpose)?\dd)|pool")
_FAR_FROM_ONE = (6e4, 1 / 6e4)  # within the range of float16, but not if they multiply much
_LARGEST_NUDGE = 80


def tamed(search: Search, start: Attempt) -> Attempt | None:
    """Contiguous inputs that need no gradient. A guard that asks PyTorch for a kernel gives no
    hint, and more kernels take those."""
    keys = start.draft.inputs
    pins = {f"{key}.grad": False for key in keys}
    return search.pinned(start, pins, [f"{key}.layout" for key in keys], steps=1)


def squares(search: Search, pioneers: Sequence[Attempt]) -> Sweep:
    """Each part of the rule where all sizes are equal. The other sweeps start from few examples,
    and so keep to few of its parts."""
    for start in pioneers:
        yield search.squared(start)


def oblongs(search: Search, pioneers: Sequence[Attempt]) -> Sweep:
    """Each part of the rule where sizes are equal only as its guards ask, so that one which
    compares the wrong two shows. Its flags and ends stay, or a repair would leave that part."""
    for start in pioneers:
        arguments = start.draft.arguments.items()
        flags = {key: each.value for key, each in arguments if each.value in (None, -1, 0, 1)}
        sizes = [key for key in start.choices.used if key.startswith("theme.size")]
        plain = [*start.draft.shapes(), *sizes]
        yield search.pinned(start, {"theme.side": DISTINCT, **flags}, plain, steps=8)


def leftovers(search: Search, pioneers: Sequence[Attempt]) -> Sweep:
    """Each part of the rule with images that its windows do not tile."""
    for start, factor in product(pioneers, (1, 2)):
        yield _with_larger_images(search, start, factor)


def factors(search: Search, fired: Sequence[Attempt], is_finite: bool) -> Sweep:
    """Each number that scales a tensor is infinite and 0, and in float16 very large and small."""
    seen = set()
    for start in sorted(fired, key=lambda attempt: (len(attempt.draft.inputs), oddness(attempt))):
        for key, call in _factors_of(start).items():
            if (key, call) not in seen:
                seen.add((key, call))
                pins = dict.fromkeys(["theme.dtype", *start.draft.dtypes()], torch.float16)
                yield from (search.changed(start, key, number, pins) for number in _FAR_FROM_ONE)
                for number in () if is_finite else (math.inf, 0.0):
                    yield search.changed(start, key, number)


def _factors_of(attempt: Attempt) -> dict[str, str]:
    """The keys of the open numbers that multiply or divide, each with its op."""
    calls = (node for node in attempt.example.nodes if isinstance(node, Call))
    return {
        key: word_of(call.target)
        for call in calls
        if word_of(call.target) in ("mul", "div")
        for term in call.terms.values()
        if type(term.value) in (int, float)
        for key in term.keys()[:1]
        if key in attempt.draft.arguments
    }


def halves(search: Search, fired: Sequence[Attempt]) -> Sweep:
    """All inputs in half precision. That often needs the branches of a pattern that have casts."""

    def casts(attempt: Attempt) -> int:
        return len(attempt.draft.dtype_arguments)

    ordered = sorted(fired, key=oddness)
    starts = [*ordered[:1], *sorted(ordered, key=casts, reverse=True)[:STARTS]]
    for dtype in _HALVES:
        for start in starts:
            held = start.draft.dtypes()
            floats = [key for key in held if held[key].is_floating_point]
            pins = dict.fromkeys(["theme.dtype", *floats], dtype)
            yield (found := search.pinned(start, pins, steps=16))
            if found and found.has_fired:
                break


def input_dtypes(search: Search, fired: Sequence[Attempt]) -> Sweep:
    """A dtype of each sort for all inputs together, and then for each input alone."""
    start = _fullest(fired)[0]
    held = start.draft.dtypes()
    for dtype in _FOR_ALL:
        yield search.changed(start, "theme.dtype", dtype, plain=list(held))
    for dtype in _FOR_ONE:
        for key in held:
            yield search.changed(start, key, dtype, pins=held)


def crossings(search: Search, fired: Sequence[Attempt]) -> Sweep:
    """Pointwise ops on long rows, complex and then real, which have room for each corner of one
    input to meet each of the others."""
    start = _fullest(fired)[0]
    calls = [node for node in start.example.nodes if isinstance(node, Call)]
    if not all(is_pointwise(call.target) for call in calls if call not in start.example.outputs):
        return
    held = start.draft.shapes()
    rows = {key: [*[1] * (len(shape) - 1), _LONG[0]] for key, shape in held.items()}
    plain = ["autocast", *start.draft.dtypes(), *(f"{key}.layout" for key in start.draft.inputs)]
    for dtype in (torch.complex64, torch.float32):
        yield search.changed(start, "theme.dtype", dtype, rows, plain)


def mixed_dtypes(search: Search, fired: Sequence[Attempt]) -> Sweep:
    """Three dtypes at once. Then each input in one float dtype, with the rest in another."""
    ordered = _fullest(fired)
    keys = list(ordered[0].draft.dtypes())
    for first, middle, last in permutations(_MIXED) if len(keys) > 2 else ():
        pins = dict.fromkeys(keys, middle) | {keys[-1]: last}
        yield search.changed(ordered[0], keys[0], first, pins)
    for usual, odd in _PAIRS:
        start = next((each for each in ordered if _floats_of(each) == {usual}), ordered[0])
        held = start.draft.dtypes()
        floats = [key for key in held if held[key].is_floating_point]
        for key in floats if len(floats) > 1 else ():
            yield search.changed(start, key, odd, pins=held | dict.fromkeys(floats, usual))


def autocasts(search: Search, fired: Sequence[Attempt]) -> Sweep:
    """Under autocast: inputs of float32, and then with each in half precision alone."""
    starts = [attempt for attempt in _fullest(fired) if attempt.example.stage == "pre_grad"]
    for start in [*starts[:1], *starts[-1:]]:
        pins = {"autocast": torch.bfloat16, "theme.dtype": torch.float32}
        cast = search.pinned(start, pins, plain=[*start.draft.dtypes()])
        yield cast
        if cast and any(tensor.dtype == torch.bfloat16 for tensor in cast.example.tensors()):
            for key in cast.draft.dtypes():
                yield search.changed(cast, key, torch.bfloat16, pins=cast.draft.dtypes())


def narrowed_biases(search: Search, fired: Sequence[Attempt]) -> Sweep:
    """Attention with a bias of float32, under autocast to float16."""
    starts = [each for each in fired if each.example.biases() and each.example.stage == "pre_grad"]
    for start in sorted(starts, key=oddness)[:STARTS]:
        held = start.draft.dtypes()
        floats = ["theme.dtype", *(key for key in held if held[key].is_floating_point)]
        pins = {"autocast": torch.float16, **dict.fromkeys(floats, torch.float32)}
        yield search.pinned(start, pins)


def sizes(search: Search, fired: Sequence[Attempt], constants: Sequence[object]) -> Sweep:
    """Each size in turn is past the rule's large constants, is long, and is 1. Then the sizes all
    differ, at each rank."""
    start = min(fired, key=oddness)
    limits = [c for c in constants if type(c) is int and max(_LONG) <= c <= _LONGEST]
    for new in (*(limit + 3 for limit in limits[:2]), *_LONG, 1):
        for old in start.draft.sizes()[:4]:
            yield search.substituted(start, {old: new})
    start = search.resized(start, DISTINCT, kept=0) or start
    for rank in (4, 3, 2):
        yield search.pinned(start, {"theme.rank": rank})


def edges(search: Search, fired: Sequence[Attempt], constants: Sequence[object]) -> Sweep:
    """Each size in turn is at a constant of the rule, and next to it. A bound may be off by one."""
    start = min(fired, key=oddness)
    start = search.resized(start, DISTINCT, kept=0) or start
    bounds = [c for c in constants if type(c) is int and c in _EDGES][:2]
    small = dict.fromkeys(start.draft.sizes(), 2)
    for step, bound, old in product((0, -1, 1), bounds, list(small)[:4]):
        edge = {old: bound + step}
        yield search.substituted(start, small | edge) or search.substituted(start, edge)


def ones(search: Search, fired: Sequence[Attempt]) -> Sweep:
    """Each size is 1, and with it each input that can is broadcast along a dimension. A rule that
    reads the wrong size may go wrong only where both happen to be 1."""
    start = min(fired, key=oddness)
    start = search.resized(start, DISTINCT, kept=0) or start
    for old in start.draft.sizes()[:4]:
        thin = search.substituted(start, {old: 1})
        if thin is None:
            continue
        held = thin.draft.shapes()
        for key, shape in reversed(held.items()):
            for dim in (
                dim for dim, size in enumerate(shape) if size > 1 and dim >= len(shape) - 2
            ):
                yield search.changed(thin, key, [*shape[:dim], 1, *shape[dim + 1 :]], pins=held)


def elements(search: Search, fired: Sequence[Attempt]) -> Sweep:
    """A tensor whose elements a guard asks for needs a gradient, and then has each known form.
    Where all sizes are equal, a form also fits along the wrong dimension."""
    starts: dict[str, Attempt] = {}
    for attempt in sorted(fired, key=oddness):
        for key in attempt.draft.inputs:
            if not attempt.choices.is_plain(f"{key}.elements"):
                starts.setdefault(key, attempt)
    for key, start in starts.items():
        square = search.squared(start) or start
        square = _in_float32(search, square)
        floats = sorted(_floats_of(square), key=str) or [torch.float32]
        plain = ["stage", "autocast", f"{key}.grad"]
        for learns, dtype in ((True, floats[0]), (False, torch.bool), (False, floats[0])):
            pins = {f"{key}.elements.learn": learns, f"{key}.dtype": dtype}
            for known in dict.fromkeys(KNOWN_ELEMENTS):
                yield search.changed(square, f"{key}.elements", known, pins, plain)


def layouts(search: Search, fired: Sequence[Attempt]) -> Sweep:
    """Each input alone in each layout: a kernel may assume another, or that they all agree."""
    start = min(fired, key=oddness)
    for layout in ("reversed", "spaced", "expanded", "offset"):
        for key in start.draft.inputs:
            yield search.changed(start, f"{key}.layout", layout)


def placements(search: Search, fired: Sequence[Attempt]) -> Sweep:
    """Where all sizes are equal, each vector lies along each dimension, with each flag both ways.

    The same elements then mean something else, and no shape tells.
    """
    for start in sorted(fired, key=oddness)[:: max(len(fired) // STARTS, 1)]:
        yield (found := search.squared(start))
        square = found or start
        yield from _placed(search, square)
        for key, argument in square.draft.arguments.items():
            if isinstance(argument.value, bool):
                yield (turned := search.pinned(square, {key: not argument.value}))
                yield from _placed(search, turned) if turned else ()


def _placed(search: Search, start: Attempt) -> Sweep:
    """Each vector along each dimension, and each batch without its first."""
    inputs = start.draft.inputs
    most = max((node.value.dim() for node in inputs.values()), default=0)
    for key, node in inputs.items():
        shape = list(node.value.shape)
        if max(shape, default=1) == node.value.numel():
            length = SIDE if node.value.numel() == 1 else node.value.numel()
            for ones in range(most):
                yield search.changed(start, f"{key}.shape", [length, *[1] * ones])
        elif len(shape) > 2:
            yield search.changed(start, f"{key}.shape", shape[1:])


def argument_dtypes(search: Search, fired: Sequence[Attempt]) -> Sweep:
    """Each dtype argument set to a narrow dtype. Another branch may have a cast to undo it."""
    starts: dict[str, Attempt] = {}
    for attempt in sorted(fired, key=lambda attempt: len(attempt.example.nodes)):
        for key in attempt.draft.dtype_arguments:
            starts.setdefault(key, attempt)
    for dtype in _FOR_ARGUMENT:
        for key, start in starts.items():
            others = [*start.draft.dtypes(), *start.draft.dtype_arguments]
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
    here = roomy(search, start)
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
    for start in _fullest(fired)[:STARTS]:
        if square := search.resized(start, side=SIDE, kept=0):
            yield from _broadcast(search, square, square.draft.inputs)


def _broadcast(search: Search, square: Attempt, keys: Iterable[str]) -> Sweep:
    for key in keys:
        sizes = list(square.draft.inputs[key].value.shape)
        if len(sizes) not in (0, 2):
            yield search.changed(square, f"{key}.shape", sizes[1:] or [*sizes, 1])
        for dim in range(len(sizes)) if len(sizes) > 1 else ():
            shape = [size if i == dim else 1 for i, size in enumerate(sizes)]
            yield search.changed(square, f"{key}.shape", shape)


def rarities(search: Search, fired: Sequence[Attempt], mistyped: Sequence[Attempt]) -> Sweep:
    """The same for each input that the fullest examples lack, or have as a number. If need be it
    starts from one that was refused for its types: the rule may take only a vector there."""

    def filled(attempt: Attempt) -> set[str]:
        return {key for key, node in attempt.draft.inputs.items() if node.value.numel() > 1}

    known = set().union(*map(filled, _fullest(fired)[:STARTS]))
    tries: Counter[str] = Counter()
    for start in (*_fullest(fired), *_fullest(mistyped)):
        if keys := sorted(key for key in filled(start) - known if tries[key] < STARTS):
            tries.update(keys)
            square = search.resized(_in_float32(search, start), side=SIDE, kept=0)
            yield square
            if square:
                yield from _broadcast(search, square, filter(filled(square).__contains__, keys))


def regroupings(search: Search, fired: Sequence[Attempt], random: Random) -> Sweep:
    """All reshapes to one shape go to another: one that went alone would seldom fit the rest."""
    starts = [attempt for attempt in fired if len(attempt.draft.reshapes) > 1]
    for start in sorted(starts, key=lambda attempt: len(attempt.example.nodes))[: 2 * STARTS]:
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


def nudges(search: Search, mistyped: Sequence[Attempt]) -> Sweep:
    """Each size alone takes each small value, until two errors in a shape may cancel. Those have
    most room where there are most dimensions."""

    def dimensions(attempt: Attempt) -> int:
        return sum(node.value.dim() for node in attempt.draft.inputs.values())

    starts = sorted(mistyped, key=dimensions, reverse=True)[: 4 * STARTS]
    for dim, start in product(range(STARTS), starts):
        held = start.draft.shapes()
        for key, shape in held.items():
            largest = min(2 * max(shape), _LARGEST_NUDGE) if dim < len(shape) else 0
            for size in range(largest, 0, -1):
                nudged = [*shape[:dim], size, *shape[dim + 1 :]]
                yield (found := search.changed(start, key, nudged, pins=held))
                if found is None:  # another size is tied to this one
                    break


def _covered(search: Search, start: Attempt, side: int, random: Random) -> Attempt | None:
    """The example with one input that has the side in all its dimensions, and perhaps one more."""
    held = start.draft.shapes()
    rank = max(map(len, held.values()), default=0) + random.choice((0, 1, 1))
    keys = [key for key, shape in held.items() if shape != [side] * rank and len(held) > 1]
    tries = (
        search.changed(start, key, [side] * rank, pins=held)
        for key in random.sample(keys, min(len(keys), STARTS))
    )
    return next(filter(None, tries), None)


def roomy(search: Search, start: Attempt) -> Attempt:
    """As far as the rule allows, in float32, of rank 3, and with equal sizes."""
    start = _in_float32(search, start)
    start = search.resized(start, side=SIDE, kept=0) or start
    start = search.changed(start, "theme.rank", 3) or start
    return _with_larger_images(search, start, 2) or start


def _in_float32(search: Search, start: Attempt) -> Attempt:
    """If the rule allows it."""
    return (
        search.changed(start, "theme.dtype", torch.float32, plain=[*start.draft.dtypes()]) or start
    )


def _with_larger_images(search: Search, start: Attempt, factor: int) -> Attempt | None:
    """What a window slides over is that much longer and one more, as a dilation needs."""
    calls = (node for node in start.example.nodes if isinstance(node, Call))
    images = [operands(call)[0] for call in calls if _SLIDES.search(word_of(call.target))]
    held = start.draft.shapes()
    for key in (f"{key}.shape" for key, node in start.draft.inputs.items() if node in images):
        larger = [*held[key][:2], *(factor * size + 1 for size in held[key][2:])]
        return search.changed(start, key, larger, pins=held)
    return None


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


def oddness(attempt: Attempt) -> tuple[int, ...]:
    """Least for an example like a model's: many inputs, few dimensions, and sizes that differ."""
    shapes = [node.value.shape for node in attempt.draft.inputs.values()]
    rank = max(map(len, shapes), default=0)
    trivial = sum(min(shape[-1:], default=0) < 2 or 0 in shape for shape in shapes)
    return trivial, -len(shapes), not 2 <= rank <= 4, -min(len(attempt.draft.sizes()), 3), rank


def _floats_of(attempt: Attempt) -> set[torch.dtype]:
    return {dtype for dtype in attempt.draft.dtypes().values() if dtype.is_floating_point}
