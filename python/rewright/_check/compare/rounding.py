"""Differences that double precision cannot judge, as they exist only in the example's own dtypes.

A kernel may be wrong for one dtype, or have no version for doubles. A value may leave the range of
float16. So rounding is imitated in those very dtypes: each input and each intermediate value moves
by about one step of the coarsest dtype. What that cannot bring about is no rounding.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from rewright._check.common.example import geometry, whole_storage
from rewright._fx.evaluate import map_leaves

from .program import Program, Run
from .sides import Sides
from .tolerance import Margin, aligned, both, coarsest, is_inexact, magnitude, mismatches, tolerance

_TURNS = 24
_HALF_RANGE = torch.finfo(torch.float16).max / 4  # the sum of a few such numbers is still finite
_OF_A_SINGLE = 2e-3  # a norm of one element divides its rounding error by the root of epsilon
_NEGLIGIBLE = 0.02  # a result that underflows to nothing was next to nothing
_LOST_BY_OVERFLOW = 1e-3  # more than a reciprocal can be of what overflows, but not its root


class Rounding:
    """What rounding may do to output `i` of the two sides, on given inputs."""

    def __init__(self, sides: Sides, inputs: list[Tensor], real: tuple[Run, Run], i: int) -> None:
        self._sides = sides
        self._inputs = inputs
        self._outputs = [run.outputs[i] for run in real]
        self._floats = [tensor for tensor in inputs if is_inexact(tensor)]
        self._i = i
        self._real = real
        self._dtypes = {tensor.dtype for run in real for tensor in run.tensors()}
        self._dtypes.add(sides.case.example.autocast or torch.float64)
        self._rate = tolerance(coarsest(dtype for dtype in self._dtypes if dtype.itemsize > 1))

    def unexplained(self, counts_special: bool) -> Tensor | None:
        """The elements at which the sides are further apart than rounding could take them."""
        # What cancels within one op is out of sight, and leaves an error of the inputs' scale.
        has_single = any(min(tensor.shape, default=1) == 1 for tensor in self._floats)
        hidden = max(self._rate / 2, _OF_A_SINGLE * has_single)
        return self._apart(counts_special, hidden * magnitude(self._floats))

    def _apart(self, counts_special: bool, least: float) -> Tensor | None:
        pair = aligned(*self._outputs)
        if pair is None or self._sides.is_random:
            return None
        rate = max(self._rate, tolerance(pair[0].dtype)) if is_inexact(pair[0]) else 0
        floor = torch.full(pair[0].shape, least if rate else 0, dtype=torch.float64)
        margin = Margin(rate, 2 * rate, floor, counts_special, False)
        wrong = mismatches(*pair, margin)
        for moves in self._moves(pair) if wrong is not None else ():
            floor = floor.maximum(4 * moves + moves.nan_to_num(0, 0).max())
            wrong = mismatches(*pair, margin._replace(floor=floor))
            if wrong is None:
                break
        return wrong

    def out_of_range(self, ideal: Tensor) -> tuple[Tensor | None, Tensor | None]:
        """For each side, where it alone is far from a result that float16 could well hold."""
        old, new = self._outputs
        is_comparable = old.shape == new.shape == ideal.shape and ideal.is_floating_point()
        if torch.float16 not in self._dtypes or not is_comparable:
            return None, None
        if magnitude(self._floats) > _HALF_RANGE:
            return None, None
        before, after = (run.has_infinite_half() for run in self._real)
        negligible = _LOST_BY_OVERFLOW if before != after else _NEGLIGIBLE
        matters = (ideal.abs() > negligible) | ~(old.isfinite() & new.isfinite())
        matters &= ideal.abs() <= _HALF_RANGE
        errors = [(t.double() - ideal).abs() for t in (old, new)]
        near = [error <= 4 * self._rate * ideal.abs() for error in errors]
        far = [~(error <= ideal.abs() / 2 + negligible) for error in errors]
        first, second = both(matters, far[0] & near[1]), both(matters, far[1] & near[0])
        if first is None and second is None:
            return None, None
        wrong = self._apart(counts_special=True, least=0)
        return both(wrong, first), both(wrong, second)

    def _moves(self, pair: tuple[Tensor, Tensor]) -> Iterator[Tensor]:
        """For one imitation after another, how far each element of the two outputs moves."""
        generator = torch.Generator().manual_seed(0)
        for _ in range(_TURNS):
            total = torch.zeros(pair[0].shape, dtype=torch.float64)
            for side, usual in zip(self._sides.both, pair, strict=True):
                runs = aligned(usual, self._shaken(side, generator, usual))
                if runs is not None and runs[0].shape == total.shape:
                    a, b = (t if t.is_complex() else t.double() for t in runs)
                    moves = (a - b).abs().nan_to_num(0, torch.inf)
                    total += moves.masked_fill(a.isnan() != b.isnan(), torch.inf)
            yield total

    def _shaken(self, side: Program, generator: torch.Generator, usual: Tensor) -> Tensor:
        def shake(value: Any) -> Any:
            if isinstance(value, list | tuple):
                return map_leaves(value, shake)
            if not isinstance(value, Tensor) or not is_inexact(value) or value.element_size() == 1:
                return value
            return shaken(value, self._rate, generator)

        def result(value: Any) -> Any:
            is_float = isinstance(value, Tensor) and value.is_floating_point()
            is_whole = is_float and bool((value.float().frac() == 0).all())  # as after `round`
            return value if is_whole else shake(value)

        try:
            inputs = [*map(shake, self._inputs)]
            return self._sides.run(side, inputs, None, result).outputs[self._i]
        except Exception:  # a value left an op's domain
            return usual


def shaken(tensor: Tensor, rate: float, generator: torch.Generator) -> Tensor:
    """A copy in the same layout, each element moved up or down by a part of the tolerance."""
    storage = whole_storage(tensor)
    signs = 2 * torch.randint(2, storage.shape, generator=generator) - 1
    factors = (1 + signs.double() * rate / 4).to(storage.device)
    return (storage * factors).to(tensor.dtype).as_strided(*geometry(tensor))
