"""The numbers that fill an example's inputs."""

import math
from collections.abc import Callable, Iterable
from functools import cache
from itertools import cycle, islice, product
from random import Random
from typing import Any

import torch

from rewright._check.common.example import Input, geometry, whole_storage

SMOOTH = ("ordinary", "positive", "ties")  # nothing overflows in these, and gradients are compared
LARGE = ("wide", "large")
FINITE = (*SMOOTH, "mixed", *LARGE, "small", "zeros", "level")
NOT_FINITE = ("special", "rarely special")
DISTRIBUTIONS = (*FINITE, *NOT_FINITE)
# For float16: one input whose squares or sums leave the range, as an activation's can.
AT_THE_RANGE = ("hundreds", "thousands", "tiny", "outliers")
# For doubles that a side casts to float32, whose rounding alone is within their tolerance.
PAST_FLOAT32 = "past float32"
# For a tensor so long that its elements repeat: the last one stands out, and so cannot be left out.
AT_THE_END = {"high at the end": 40, "low at the end": -40}
# For long tensors of one shape: each corner of an input, or of its part, meets each of the others.
CROSSED = "crossed"
# For attention's bias. Its lowest number is infinite too, once autocast narrows it to float16.
INFINITE_ROW, LOWEST_ROW = HIDDEN_ROWS = ("infinite row", "lowest row")

PERIOD = 1021  # a prime, so that a tensor that repeats it has no equal rows
_SPECIAL = (math.nan, math.inf, math.inf, -math.inf, -math.inf, 0.0, -0.0)
_CORNERS = (0.0, -0.0, 1.5, -1.5, math.inf, math.nan, -math.inf, 1.0, -1.0)  # as many as fit
_LARGE = (100, 300, 1e4, 6e4, 1e5)
_SMALL = (torch.int8, torch.int16)  # real data reaches their least value, which is its own negative


def hide_a_row(bias: torch.Tensor, distribution: str) -> None:
    """As padding does."""
    fill = torch.finfo(bias.dtype).min if distribution == LOWEST_ROW else -math.inf
    bias[(slice(0, 1),) * (bias.dim() - 1)].fill_(fill)


class InputValues:
    """Draws the elements of an example's inputs from one of the DISTRIBUTIONS."""

    def __init__(self, random: Random) -> None:
        self._random = random

    def fill(
        self, inputs: list[Input], distribution: str, constants: Iterable[object]
    ) -> list[torch.Tensor]:
        """`constants` are the graph's: an op's behaviour is likely to change at one of them."""
        if distribution == CROSSED:
            return self._crossed(inputs)
        if distribution in AT_THE_END:
            tensors = self.fill(inputs, "ordinary", constants)
            for tensor in tensors:
                if tensor.numel() > PERIOD and tensor.is_floating_point():
                    tensor[(-1,) * tensor.dim()] = AT_THE_END[distribution]
            return tensors
        edges = [c for c in constants if type(c) in (int, float) and abs(c) < 6e4]  # type: ignore[arg-type]
        dtypes = {node.value.dtype for node in inputs}
        chosen = [distribution] * len(inputs)
        if distribution in AT_THE_RANGE:
            floats = [node for node in inputs if node.value.is_floating_point()]
            odd = self._random.choice([*floats[:1], *floats] or [None])
            chosen = [distribution if node is odd else "ordinary" for node in inputs]
        pairs = zip(inputs, chosen, strict=True)
        return [self._tensor(node, each, edges, len(dtypes) == 1) for node, each in pairs]

    def _crossed(self, inputs: list[Input]) -> list[torch.Tensor]:
        """`x + -y` is not `x - y` for about one in a hundred such pairs of complex numbers."""
        dtypes = [node.value.dtype for node in inputs]
        count = sum(dtype.is_floating_point + 2 * dtype.is_complex for dtype in dtypes)
        corners = _CORNERS[: max(int(PERIOD ** (1 / max(count, 1))), 2)]
        rows = islice(cycle(product(corners, repeat=count)), PERIOD)
        columns = zip(*rows, strict=True)
        tensors = self.fill(inputs, "ordinary", ())
        for i, (dtype, tensor) in enumerate(zip(dtypes, tensors, strict=True)):
            if dtype.is_floating_point or dtype.is_complex:
                first = next(columns)
                numbers = [*map(complex, first, next(columns))] if dtype.is_complex else [*first]
                storage = _repeated(numbers, whole_storage(tensor).numel(), dtype)
                tensors[i] = storage.as_strided(*geometry(tensor))
        return tensors

    def weights(self, output: torch.Tensor) -> torch.Tensor:
        """A gradient for an output."""
        numbers = self._take("ordinary", True, min(output.numel(), PERIOD))
        return _repeated(numbers, output.numel(), output.dtype).view(output.shape)

    def _tensor(
        self, node: Input, distribution: str, edges: list[Any], is_alone: bool
    ) -> torch.Tensor:
        shape, strides, offset = geometry(node.value)
        size = whole_storage(node.value).numel()
        dtype, random = node.value.dtype, self._random
        count = min(size, PERIOD)
        may_stray = distribution not in (*SMOOTH, *AT_THE_RANGE, PAST_FLOAT32)
        if distribution == "mixed" or (may_stray and random.random() < 0.25):
            distribution = random.choice((*SMOOTH, "positive", "zeros", "small"))
        numbers: list[Any]
        if dtype == torch.bool:
            odds = {"positive": 0.9, "zeros": 0, "small": 0.1, "large": 1}.get(distribution, 0.5)
            numbers = [random.random() < odds for _ in range(count)]
        elif node.bound is not None and not dtype.is_floating_point:
            low = -node.bound if distribution == "wide" and dtype.is_signed else 0
            numbers = [random.randrange(low, node.bound) for _ in range(count)]
        elif dtype.is_complex:
            source = distribution if distribution in (*NOT_FINITE, "zeros") else "ordinary"
            parts = [self._take(source, True, count) for _ in range(2)]
            numbers = list(map(complex, *parts))
        else:
            numbers = self._take(distribution, dtype.is_floating_point, count)
            if distribution == "special" and dtype.is_floating_point and count:
                numbers[random.randrange(count)] = random.choice(_SPECIAL[:5])
            elif distribution in ("special", "large") and dtype in _SMALL and count:
                numbers[random.randrange(count)] = torch.iinfo(dtype).min
            if distribution == "level":
                numbers = numbers[:1] * count
            if distribution == "ties" and edges:
                numbers = [random.choice(edges) if random.random() < 0.25 else n for n in numbers]
            numbers = _within(numbers, dtype, distribution, is_alone)
        return _repeated(numbers, size, dtype).as_strided(shape, strides, offset)

    def _take(self, distribution: str, is_real: bool, count: int) -> list[float]:
        start = self._random.randrange(PERIOD)
        return _pool(distribution, is_real)[start : start + count]


@cache
def _pool(distribution: str, is_real: bool) -> list[float]:
    draw = (_real if is_real else _whole)(Random(distribution), distribution)
    return [draw() for _ in range(PERIOD)] * 2


def _real(random: Random, distribution: str) -> Callable[[], float]:
    choice, between = random.choice, random.randint

    def ordinary() -> float:
        return choice((-1, 1)) * between(11, 299) / 100

    draws: dict[str, Callable[[], float]] = {
        "positive": lambda: between(5, choice((95, 95, 299))) / 100,
        "ties": lambda: choice((0.0, 0.0, -0.0, 1.0, 1.0, -1.0, 2.0, -2.0, 0.5, -0.5, 1.5, 2.5)),
        "wide": lambda: choice((-1, 1)) * between(20, 450) / 10,
        "large": lambda: choice((ordinary(), choice((-1, 1)) * choice(_LARGE))),
        "small": lambda: float(f"{ordinary()}e-{choice((2, 3, 3, 4, 7))}"),
        "hundreds": lambda: choice((-1, 1)) * between(260, 900),
        "outliers": lambda: between(257, 280) if between(0, 7) == 0 else ordinary(),
        "thousands": lambda: between(11_000, 16_000),
        PAST_FLOAT32: lambda: ordinary() * 1e40,
        "tiny": lambda: ordinary() / 20_000,
        "zeros": lambda: choice((0.0, -0.0)),
        "special": lambda: choice((ordinary(), choice(_SPECIAL))),
        "rarely special": lambda: choice(_SPECIAL) if between(0, 9) == 0 else ordinary(),
    }
    return draws.get(distribution, ordinary)


def _whole(random: Random, distribution: str) -> Callable[[], float]:
    choice, between = random.choice, random.randint
    draws: dict[str, Callable[[], float]] = {
        "positive": lambda: between(1, 7),
        "ties": lambda: between(-1, 2),
        "wide": lambda: between(-100, 100),
        "large": lambda: choice((-1, 1)) * choice((3, 200, 70001, 2**24 + 1, 2**33 + 1, 2**62 + 1)),
        "zeros": lambda: 0,
    }
    return draws.get(distribution, lambda: between(-7, 7))


def _within(
    numbers: list[float], dtype: torch.dtype, distribution: str, is_alone: bool
) -> list[float]:
    if dtype.is_floating_point:
        top = torch.finfo(dtype).max
        if distribution != "large" and dtype.itemsize > 1:
            return numbers
        return [n if math.isnan(n) else max(-top, min(top, n)) for n in numbers]
    top = min(torch.iinfo(dtype).max, math.inf if is_alone else 2**24 + 1)
    bottom = torch.iinfo(dtype).min if dtype in _SMALL else -top
    return [int(max(bottom, min(top, n if dtype.is_signed else abs(n)))) for n in numbers]


def _repeated(numbers: list[Any], size: int, dtype: torch.dtype) -> torch.Tensor:
    made = torch.tensor(numbers, dtype=dtype)
    return made if len(numbers) == size else made.repeat(-(-size // len(numbers)))[:size].clone()
