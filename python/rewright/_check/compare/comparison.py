"""Decides whether the two sides of a rewrite differ by more than rounding.

Both run in the example's own dtypes. Where they disagree, both run again in double precision, and
a difference that goes away there was rounding. What is left must also exceed the noise of the
computation itself, which is measured by disturbing each inexact intermediate value.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from rewright._fx.fakes import tensors_in

from .engine import Rewritten
from .gradients import Gradients, Weights
from .program import Run
from .sides import Sides
from .signs import Signs
from .tolerance import (
    Margin,
    aligned,
    both,
    coarsest,
    double,
    is_coarser,
    is_inexact,
    magnitude,
    mismatches,
    tolerance,
)
from .values import SMOOTH, InputValues


@dataclass
class Difference:
    kind: str  # "value", "special", "sign", "gradient", "type" or "raises"
    detail: str
    inputs: list[Tensor]
    position: int = 0  # of the output, or for a gradient of the input
    rate: float = 0  # a relative tolerance that the difference exceeds
    weights: Weights | None = None


class Inconclusive(Exception):
    """These values tell nothing. The message says why."""


class Comparison:
    """Compares the types, values and gradients of one rewritten example, on given inputs."""

    def __init__(self, case: Rewritten, allows: list[str], values: InputValues) -> None:
        self._case = case
        self._sides = Sides(case)
        self._signs = Signs(self._sides)
        self._allows = allows
        self._values = values
        self._is_strict = "fastmath" not in allows and not self._sides.is_complex
        self.constants = self._sides.constants

    def check(self, inputs: list[Tensor], distribution: str) -> Difference | None:
        """Raises Inconclusive."""
        try:
            before = self._sides.run(self._case.before, inputs)
        except Exception as error:
            raise Inconclusive(f"its pattern raised {summary(error)}") from None
        try:
            after = self._sides.run(self._case.after, inputs)
        except Exception as error:
            return self._raised(error, inputs, "the replacement")
        found = self._compare_values(inputs, before, after)
        if found is None and distribution in SMOOTH and self._has_gradients(before, after):
            found = self._compare_gradients(inputs, before)
        if found is None and not _tells_anything(before, after):
            raise Inconclusive("its results had no finite element")
        if found and not self._is_defined(found):
            raise Inconclusive("its pattern reads memory outside its inputs")
        return found

    def _raised(self, error: Exception, inputs: list[Tensor], what: str) -> Difference:
        has_no_kernel = isinstance(error, NotImplementedError) and "backend" in str(error)
        if has_no_kernel or self._sides.is_complex or self._case.example.device.type != "cpu":
            raise Inconclusive(f"{what} cannot run on the CPU: {summary(error)}")
        return Difference("raises", f"{what} raises {summary(error)}", inputs)

    def _is_defined(self, found: Difference) -> bool:
        """Some kernels do not check an argument's shape or strides, and read what lies beyond."""
        sides, before = self._sides, self._case.before
        if sides.reads_strides or sides.is_random:
            return True
        try:
            usual, fenced = (
                [*Gradients(sides, found.weights).of(before, inputs).values()]
                if found.weights
                else sides.run(before, inputs).outputs
                for inputs in (found.inputs, [*map(_fenced, found.inputs)])
            )
        except Exception:  # it needs these very strides
            return True
        rate = 8 * tolerance(coarsest(tensor.dtype for tensor in (*found.inputs, *usual)))
        margin = Margin(0, rate, rate, False, False)
        pairs = map(aligned, usual, fenced)
        return all(pair is None or mismatches(*pair, margin) is None for pair in pairs)

    def _compare_values(self, inputs: list[Tensor], before: Run, after: Run) -> Difference | None:
        for i, (old, new) in enumerate(zip(before.outputs, after.outputs, strict=False)):
            for name in ("shape", "dtype"):
                a, b = getattr(old, name), getattr(new, name)
                if a != b and name not in self._allows:
                    return Difference(
                        "type", f"the {name} {_show(a)} becomes {_show(b)}", inputs, i
                    )
            pair, dtype = aligned(old, new), coarsest([old.dtype, new.dtype])
            if pair is None or (wrong := mismatches(*pair, self._margin(dtype))) is None:
                continue
            if (wrong := self._without_free_signs(wrong, pair, inputs, i)) is None:
                continue
            wrong = both(wrong, self._beyond_rounding(inputs, (before, after), i, dtype))
            if wrong is not None and not self._sides.may_differ_by_chance(inputs, i):
                return _describe(*pair, wrong, inputs, i)
        return None

    def _without_free_signs(
        self, wrong: Tensor, pair: tuple[Tensor, Tensor], inputs: list[Tensor], i: int
    ) -> Tensor | None:
        zeros = both(wrong, pair[0] == pair[1])
        free = None if zeros is None else self._signs.unsettled(inputs, i)
        if zeros is None or free is None:
            return wrong
        return both(wrong, ~(zeros & free))

    def _margin(self, dtype: torch.dtype) -> Margin:
        # A custom kernel may work in any precision, so its errors scale with its largest result.
        rate = tolerance(dtype)
        signs = self._is_strict and self._signs.are_compared
        return Margin(rate, rate * self._sides.has_custom_op, 0, self._is_strict, signs)

    def _beyond_rounding(
        self, inputs: list[Tensor], real: tuple[Run, Run], i: int, dtype: torch.dtype
    ) -> Tensor | None:
        sides = self._sides
        try:
            exact = [sides.run_exactly(side, inputs, dtype) for side in sides.both]
            pair = aligned(exact[0].outputs[i], exact[1].outputs[i])
        except Exception:  # an op has no kernel for doubles
            pair = None
        if pair is None or pair[0].numel() != max(run.outputs[i].numel() for run in real):
            return _grossly_wrong(real, i, dtype)
        tensors = [tensor for tensor in _tensors_of(*exact) if is_inexact(tensor)]
        if not self._is_strict and _leaves_the_range(tensors, -torch.inf in self.constants):
            return None
        margin = self._margin(dtype)
        floor = bool(margin.rate) * magnitude(tensors) * (1e-6 if sides.has_custom_op else 1e-12)
        if mismatches(*pair, margin._replace(floor=floor)) is None:
            return self._lost_precision(inputs, real[0].outputs[i], real[1].outputs[i], pair[0])
        noise = [sides.noise(s, inputs, dtype, i, t) for s, t in zip(sides.both, pair, strict=True)]
        return mismatches(*pair, margin._replace(floor=floor + 4 * (noise[0] + noise[1])))

    def _lost_precision(
        self, inputs: list[Tensor], old: Tensor, new: Tensor, ideal: Tensor
    ) -> Tensor | None:
        """Where a pattern widens its inputs first, its replacement must not work without that."""
        dtypes = {tensor.dtype for tensor in inputs if tensor.is_floating_point()}
        if len(dtypes) != 1 or old.shape != new.shape or self._sides.has_custom_op:
            return None
        (narrow,) = dtypes
        casts = [c for c in self.constants if isinstance(c, torch.dtype) and c.is_floating_point]
        if not any(is_coarser(narrow, dtype) for dtype in casts) or not new.is_floating_point():
            return None
        rate = tolerance(new.dtype)
        margin = Margin(0, rate / 8, 0, self._is_strict, False)
        if mismatches(ideal, old, margin) is not None:
            return None
        if not is_coarser(narrow, new.dtype):  # the result is narrow itself: only overflow shows
            return both(old.isfinite(), ~new.isfinite()) if self._is_strict else None
        return mismatches(
            old, new, margin._replace(spread=8 * rate, floor=rate * magnitude(inputs))
        )

    def _has_gradients(self, before: Run, after: Run) -> bool:
        if not self._case.with_gradients or self._sides.is_complex:
            return False
        pairs = zip(before.outputs, after.outputs, strict=False)
        return all(old.shape == new.shape and old.double().isfinite().all() for old, new in pairs)

    def _compare_gradients(self, inputs: list[Tensor], before: Run) -> Difference | None:
        weights = [
            self._values.weights(y) if y.is_floating_point() else None for y in before.outputs
        ]
        gradients = Gradients(self._sides, weights)
        try:
            old = gradients.of(self._case.before, inputs)
        except Exception:  # the pattern itself has no derivative
            return None
        try:
            new = gradients.of(self._case.after, inputs)
        except Exception as error:
            found = self._raised(error, inputs, "the replacement's backward pass")
            return replace(found, weights=weights)
        rate = tolerance(coarsest(tensor.dtype for tensor in _tensors_of(before)))
        margin = Margin(0, 4 * rate, 0, self._is_strict, False)
        for i in old:
            wrong = mismatches(old[i], new[i], margin)
            if wrong is None or self._sides.is_random:
                continue
            wrong = both(wrong & old[i].isfinite(), gradients.beyond_rounding(inputs, i, margin))
            if wrong is not None:
                found = _describe(old[i], new[i], wrong, inputs, i)
                return replace(found, kind="gradient", weights=weights)
        return None


def _tensors_of(*runs: Run) -> list[Tensor]:
    return tensors_in([list(run.values.values()) for run in runs])


def _tells_anything(before: Run, after: Run) -> bool:
    pairs = map(aligned, before.outputs, after.outputs)
    return any(pair is not None and bool(pair[0].isfinite().any()) for pair in pairs)


def _grossly_wrong(real: tuple[Run, Run], i: int, dtype: torch.dtype) -> Tensor | None:
    """With no exact run to go by, any value on the way may have been rounded."""
    tensors = _tensors_of(*real)
    rate = 4 * tolerance(coarsest(tensor.dtype for tensor in tensors))
    pair = aligned(real[0].outputs[i], real[1].outputs[i])
    floor = rate * magnitude(tensors) if dtype.is_floating_point else bool(rate)
    return None if pair is None else mismatches(*pair, Margin(rate, rate, floor, False, False))


def _leaves_the_range(tensors: list[Tensor], has_mask: bool) -> bool:
    """Whether NaN, infinity or underflow arose on the way. An infinity of a mask does not count."""
    for tensor in tensors:
        sizes = tensor.abs()
        odd = sizes.isnan() | ((sizes < 1e-290) & (sizes > 0))
        if (odd if has_mask else odd | sizes.isinf()).any():
            return True
    return False


def _fenced(tensor: Tensor) -> Tensor:
    """A contiguous copy, with numbers after it that would show in a result."""
    storage = torch.full([tensor.numel() + 256], 99).to(tensor.dtype)
    return storage[: tensor.numel()].view(tensor.shape).copy_(tensor)


def _describe(old: Tensor, new: Tensor, wrong: Tensor, inputs: list[Tensor], i: int) -> Difference:
    finite = wrong & old.isfinite() & new.isfinite()
    places = {"value": finite & (old != new), "special": wrong & ~finite, "sign": wrong}
    kind, chosen = next(item for item in places.items() if item[1].any())
    dtype = double(torch.promote_types(old.dtype, torch.float32))
    gaps = (old.to(dtype) - new.to(dtype)).abs().nan_to_num(0)
    index = tuple(chosen.nonzero()[gaps[chosen].argmax()].tolist())
    detail = f"{_show(old[index].item())} becomes {_show(new[index].item())}"
    detail += f" at {list(index)}" if index else ""
    return Difference(kind, detail, inputs, i, tolerance(old.dtype) / 2)


def _show(value: object) -> str:
    if isinstance(value, float):
        return repr(float(f"{value:.7g}"))
    return str(list(value) if isinstance(value, torch.Size) else value)


def summary(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:200]}"
