"""Decides whether the two sides of a rewrite differ by more than rounding.

Both run in the example's own dtypes. Where they disagree, both run again in double precision, and
a difference that goes away there was rounding. What is left must also exceed the noise of the
computation itself, which is measured by disturbing each inexact intermediate value.
A difference that goes away may still be too large for rounding, which rounding.py decides.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from rewright._check.common.devices import CPU, Poisoned, needs_gpu
from rewright._check.common.example import word_of

from .engine import Rewritten
from .engine import summary as summary
from .foresight import foreseen_fault
from .gradients import Gradients, Weights
from .program import Program, Run
from .rounding import Rounding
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
    least_step,
    magnitude,
    mismatches,
    tolerance,
)
from .unset import allocates, with_memory
from .values import (
    AT_THE_END,
    AT_THE_RANGE,
    CROSSED,
    INFINITE_ROW,
    LARGE,
    LOWEST_ROW,
    NOT_FINITE,
    PAST_FLOAT32,
    PERIOD,
    SMOOTH,
    InputValues,
)

_LEAST_MEAN = 0.04  # of the distribution "positive"
_NO_DERIVATIVE = re.compile(r"derivative for \S+ is not implemented")  # on any device
_CASTS = re.compile(r"to|to_copy|convert_element_type|type_as|float|double")
_EXACTLY = Margin(0, 0, 0, True, False)
_NARROWED = (torch.float32, torch.bfloat16)  # by autocast to float16
HEADLINES = {
    "value": "changes the result",
    "special": "changes the result where NaN or infinity is involved",
    "sign": "changes the sign of a zero",
    "undefined": "gives NaN for ordinary inputs, or reads unset memory",
    "overflow": "overflows, where the pattern's values all stay finite",
    "unset": "reads memory that nothing has set",
    "range": "overflows or underflows in float16",
    "old range": "changes a result that overflows or underflows in float16 as it is written",
    "write": "changes an input",
    "gradient": "changes a gradient",
    "type": "changes the type of the result",
    "raises": "breaks a program that works",
    "foreseen": "may go wrong on CUDA",
    "no gradient": "leaves an input out of the backward pass",
}


@dataclass
class Difference:
    kind: str  # one of the keys of HEADLINES
    detail: str
    inputs: list[Tensor]
    position: int = 0  # of the output, or for a gradient of the input
    rate: float = 0  # a relative tolerance that the difference exceeds
    weights: Weights | None = None


class Inconclusive(Exception):
    """These values tell nothing. The message says why."""


class NeedsGpu(Inconclusive):
    """An op cannot run on the CPU."""


class Comparison:
    """Compares the types, values and gradients of one rewritten example, on given inputs."""

    def __init__(self, case: Rewritten, allows: list[str], values: InputValues) -> None:
        self._case = case
        self._sides = Sides(case)
        self._signs = Signs(self._sides)
        self._allows = allows
        self._values = values
        self.is_complex = self._sides.is_complex
        # Nearly any longer formula changes some complex infinity, and so does `y + x` for `x + y`.
        is_exempt = self.is_complex and not self._sides.is_short_algebra
        self._is_strict = "fastmath" not in allows and not is_exempt
        self.constants = self._sides.constants
        dtypes = {case.example.autocast, *(tensor.dtype for tensor in case.example.tensors())}
        self._has_half = torch.float16 in dtypes

    def extremes(self) -> Iterator[str]:
        """The distributions that only some examples have a use for."""
        example, tensors = self._case.example, [node.value for node in self._case.inputs]
        if self._has_half:
            yield from AT_THE_RANGE
        if any(tensor.numel() > PERIOD for tensor in tensors):
            yield from AT_THE_END
            if self._is_strict and self._sides.is_pointwise:
                yield CROSSED
        arguments = [*self.constants, *self._case.after.arguments()]
        if {tensor.dtype for tensor in tensors} == {torch.float64} and torch.float32 in arguments:
            yield PAST_FLOAT32
        if biases := example.biases():
            yield INFINITE_ROW
            if example.autocast == torch.float16 and biases[0].value.dtype in _NARROWED:
                yield LOWEST_ROW

    def check(self, inputs: list[Tensor], distribution: str) -> Difference | None:
        """Raises Inconclusive."""
        if self._sides.misleads_on_the_cpu:
            raise NeedsGpu("it needs a GPU: there aten._addmm_activation has another GELU")
        try:
            before = self._sides.run(self._case.before, inputs)
        except Exception as error:
            raise Inconclusive(f"its pattern raised {summary(error)}") from None
        try:
            after = self._sides.run(self._case.after, inputs)
        except (Exception, Poisoned) as error:
            return self._raised(error, inputs, "the replacement")
        if "fastmath" in self._allows and self._sides.multiplies_infinity(before):
            raise Inconclusive("its pattern multiplies an infinity")
        found = self._compare_values(inputs, (before, after), distribution)
        found = found or self._changed_input(inputs, before, after)
        if found is None and distribution in SMOOTH and self._has_gradients(before, after):
            found = self._compare_gradients(inputs, before)
        fault = foreseen_fault(self._case, self._sides, inputs, (before, after), self._is_strict)
        foreseen = Difference("foreseen", fault, inputs) if fault else None
        if not (found or foreseen or _tells_anything(before, after)):
            raise Inconclusive("its results had no finite element")
        if found and found.kind != "raises" and not self._is_defined(found):
            raise Inconclusive("its pattern reads memory outside its inputs")
        return found or foreseen

    def _raised(self, error: BaseException, inputs: list[Tensor], what: str) -> Difference:
        example = self._case.example
        if isinstance(error, Exception) and example.runs_on == CPU and needs_gpu(error):
            raise NeedsGpu(f"{what} needs a GPU: {summary(error)}")
        if isinstance(error, Poisoned):
            return Difference(
                "raises", f"{what} faults: {summary(error.__cause__ or error)}", inputs
            )
        if example.device != example.runs_on and not _NO_DERIVATIVE.search(str(error)):
            raise Inconclusive(f"{what} cannot run on the CPU: {summary(error)}")
        if self.is_complex:
            raise Inconclusive(f"{what} takes no complex numbers: {summary(error)}")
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

    def _compare_values(
        self, inputs: list[Tensor], real: tuple[Run, Run], distribution: str
    ) -> Difference | None:
        for i, (old, new) in enumerate(zip(real[0].outputs, real[1].outputs, strict=False)):
            if found := self._compare_types(inputs, old, new, i):
                return found
            pair, dtype = aligned(old, new), coarsest([old.dtype, new.dtype])
            margin = self._margin(dtype)._replace(counts_special=True)
            if pair is None or (wrong := mismatches(*pair, margin)) is None:
                continue
            if (wrong := self._without_free_signs(wrong, pair, inputs, i)) is None:
                continue
            for kind, mask in self._faults(inputs, real, i, pair, distribution):
                shown = both(wrong, mask)
                if shown is not None and not self._sides.may_differ_by_chance(inputs, i):
                    found = _describe(*pair, shown, inputs, i)
                    is_overflow = found.kind == "special" and distribution not in NOT_FINITE
                    is_owed = is_overflow and self._widened == torch.float16
                    return replace(found, kind=kind or ("range" if is_owed else found.kind))
        return None

    def _compare_types(
        self, inputs: list[Tensor], old: Tensor, new: Tensor, i: int
    ) -> Difference | None:
        # Autocast reaches into a custom op's kernel here, but does not in a compiled graph.
        # And on the CPU it casts for other ops than on a GPU.
        example = self._case.example
        casts_otherwise = self._sides.has_custom_op or example.device != example.runs_on
        for name in ("shape",) if example.autocast and casts_otherwise else ("shape", "dtype"):
            a, b = getattr(old, name), getattr(new, name)
            if a != b and name not in self._allows:
                return Difference("type", f"the {name} {_show(a)} becomes {_show(b)}", inputs, i)
        return None

    def _changed_input(self, inputs: list[Tensor], before: Run, after: Run) -> Difference | None:
        """A kernel may write an operand that its schema says it only reads."""
        if self._sides.may_write or not self._sides.has_custom_op:
            return None
        for i, node in enumerate(self._case.before.inputs):
            pair = aligned(before.values[node], after.values[node])
            if pair and (wrong := mismatches(*pair, _EXACTLY)) is not None:
                return replace(_describe(*pair, wrong, inputs, i), kind="write")
        return None

    def _faults(
        self,
        inputs: list[Tensor],
        real: tuple[Run, Run],
        i: int,
        pair: tuple[Tensor, Tensor],
        distribution: str,
    ) -> Iterator[tuple[str, Tensor | None]]:
        """Each reason why elements of output `i` may differ by more than rounding, with their mask.

        A reason that is "" leaves the kind of difference to the elements.
        """
        sides = self._sides
        old, new = pair
        dtype = coarsest(run.outputs[i].dtype for run in real)
        yield "unset", self._unset(inputs, i)
        if sides.only_moves_data:
            yield "", mismatches(old, new, self._margin(dtype))
            return
        if distribution == INFINITE_ROW:  # fast math allows NaN there, but no other number
            yield "", _vanished(old, new) | _vanished(new, old)
            return
        if distribution == LOWEST_ROW:
            yield "range", _vanished(old, new.nan_to_num(0))
            yield "old range", _vanished(new, old)
            return
        at_the_range = distribution in AT_THE_RANGE
        may_overflow = distribution in LARGE and not self._has_half
        owes_numbers = (distribution in SMOOTH or may_overflow) and not self.is_complex
        if mismatches(old, new, self._margin(dtype)) is None and not (owes_numbers or at_the_range):
            return  # fast math allows it
        ideal, exact = (self._exactly(side, inputs, dtype, i, old) for side in sides.both)
        rounding = Rounding(sides, inputs, real, i)
        if owes_numbers and old.isfinite().all() and not new.isfinite().all():
            yield from self._lost_numbers(inputs, new, real[1], may_overflow)
        if ideal and exact and self._doubles_tell:
            yield "", self._beyond_rounding(inputs, real, (ideal, exact), i, dtype)
            if distribution in SMOOTH and not self._overflows(real[0], ideal):
                yield "", rounding.unexplained(counts_special=False)
        elif distribution in NOT_FINITE:
            yield "", rounding.unexplained(self._is_strict) if _is_tame(real[0]) else None
        elif distribution in SMOOTH or self._is_in_range(self._zeroed(inputs), ideal):
            is_spoilt = self._has_half and not self._stays_finite(self._zeroed(inputs))
            yield "old range" if is_spoilt else "", rounding.unexplained(counts_special=False)
        if at_the_range and ideal and self._stays_finite(ideal):
            in_old, in_new = rounding.out_of_range(ideal.outputs[i])
            is_owed = self._is_strict or self._widened
            yield "range", in_new if is_owed else both(in_new, new.isfinite())
            yield "old range", both(in_old, old.isfinite()) if self._is_strict else None

    def _unset(self, inputs: list[Tensor], i: int) -> Tensor | None:
        """Where the replacement's result depends on what its new buffers held."""
        before, after = self._sides.both
        if not allocates(after):
            return None

        def dependence(side: Program) -> Tensor | None:
            variants = (with_memory(side, 0), with_memory(side, 1), side)
            first, *others = (self._sides.run(each, inputs).outputs[i] for each in variants)
            margin = self._margin(first.dtype)._replace(counts_special=True, counts_signs=False)
            pairs = filter(None, (aligned(first, other) for other in others))
            masks = (mismatches(*pair, margin) for pair in pairs)
            return next((mask for mask in masks if mask is not None), None)

        return dependence(after) if dependence(before) is None else None

    def _lost_numbers(
        self, inputs: list[Tensor], new: Tensor, after: Run, is_large: bool
    ) -> Iterator[tuple[str, Tensor]]:
        """Fast math lets a rule ignore NaN and infinity, but not bring them in."""
        if not self._stays_finite(self._zeroed(inputs)):
            return
        if is_large:
            yield "overflow", ~new.isfinite()
        elif not after.has_infinite_half():
            yield "undefined", new.isnan()

    def _exactly(
        self, side: Program, inputs: list[Tensor], dtype: torch.dtype, i: int, like: Tensor
    ) -> Run | None:
        try:
            run = self._sides.run_exactly(side, inputs, dtype)
        except Exception:  # an op has no kernel for doubles
            return None
        return run if aligned(like, run.outputs[i]) is not None else None

    @cached_property
    def _doubles_tell(self) -> bool:
        """A custom kernel may do something else for doubles than for the example's dtypes."""
        sides = self._sides
        if not sides.has_custom_op:
            return True
        inputs = self._values.fill(self._case.inputs, "positive", ())
        for side in sides.both:
            try:
                real, exact = sides.run(side, inputs), sides.run_exactly(side, inputs, None)
            except Exception:  # it has no kernel for doubles
                return False
            rate = 4 * tolerance(coarsest(tensor.dtype for tensor in real.tensors()))
            for pair in filter(None, map(aligned, real.outputs, exact.outputs)):
                margin = Margin(rate, rate, not is_inexact(pair[0]), True, False)
                if mismatches(*pair, margin) is not None:
                    return False
        return True

    def _zeroed(self, inputs: list[Tensor]) -> Run:
        """A run of the pattern in which a buffer that has yet to be written holds no NaN."""
        return self._sides.run(with_memory(self._case.before, 0), inputs)

    def _stays_finite(self, run: Run) -> bool:
        tensors = [t for t in run.tensors() if is_inexact(t) and t.element_size() > 1]
        return not _leaves_the_range(tensors, -torch.inf in self.constants)

    def _overflows(self, before: Run, ideal: Run) -> bool:
        """Whether the pattern leaves the range of float16, and so is no measure of its rounding."""
        if not self._has_half:
            return False
        # A kernel may give NaN for the doubles too, so each value is compared with its own ideal.
        pairs = zip(before.tensors(), ideal.tensors(), strict=False)
        return any(
            exact.isfinite().all() and not real.isfinite().all()
            for real, exact in pairs
            if is_inexact(real) and real.element_size() > 1
        )

    def _is_in_range(self, before: Run, ideal: Run | None) -> bool:
        """Whether nothing can have overflowed or underflowed, not even within a kernel."""
        has_half = any(tensor.dtype == torch.float16 for tensor in before.tensors())
        return not has_half and self._stays_finite(before) and self._stays_finite(ideal or before)

    @cached_property
    def _widened(self) -> torch.dtype | None:
        """The dtype of an input that the pattern casts to a wider one. If all inputs have that
        dtype, an argument such as a sum's `dtype` counts as a cast."""
        floats = [node for node in self._case.inputs if node.value.is_floating_point()]
        named = [c for c in self.constants if isinstance(c, torch.dtype) and c.is_floating_point]
        are_alike = len({node.value.dtype for node in floats}) == 1
        for node in floats:
            users = self._case.example.users(node)
            casts = [user.value.dtype for user in users if _CASTS.fullmatch(word_of(user.target))]
            wider = named if are_alike else casts if len(casts) == len(users) else []
            if any(is_coarser(node.value.dtype, cast) for cast in wider):
                return node.value.dtype
        return None

    def _without_free_signs(
        self, wrong: Tensor, pair: tuple[Tensor, Tensor], inputs: list[Tensor], i: int
    ) -> Tensor | None:
        negated = self._signs.with_true_negation(inputs, i) if self._is_strict else None
        if negated and mismatches(*negated, self._margin(pair[0].dtype)) is None:
            return None
        zeros = both(wrong, pair[0] == pair[1])
        free = None if zeros is None else self._signs.unsettled(inputs, i)
        if zeros is None or free is None:
            return wrong
        return both(wrong, ~(zeros & free))

    def _margin(self, dtype: torch.dtype) -> Margin:
        # A custom kernel may work in any precision, so its errors scale with its largest result.
        rate = tolerance(dtype)
        signs = self._is_strict and self._signs.are_compared
        spread = min(rate, tolerance(torch.bfloat16)) * self._sides.has_custom_op
        return Margin(rate, spread, least_step(dtype), self._is_strict, signs)

    def _beyond_rounding(
        self,
        inputs: list[Tensor],
        real: tuple[Run, Run],
        exact: tuple[Run, Run],
        i: int,
        dtype: torch.dtype,
    ) -> Tensor | None:
        sides = self._sides
        pair = aligned(exact[0].outputs[i], exact[1].outputs[i])
        if pair is None or pair[0].numel() != max(run.outputs[i].numel() for run in real):
            return None
        tensors = [tensor for tensor in _tensors_of(*exact) if is_inexact(tensor)]
        if not self._is_strict and _leaves_the_range(tensors, -torch.inf in self.constants):
            return None
        margin = self._margin(dtype)
        floor = bool(margin.rate) * magnitude(tensors) * (1e-6 if sides.has_custom_op else 1e-12)
        floor += least_step(dtype)
        if dtype == torch.bfloat16 and torch.float16 in self.constants:
            # That cast stays for its range, but rounds less than the result does.
            floor += tolerance(torch.float16) * magnitude(inputs)
        if mismatches(*pair, margin._replace(floor=floor)) is None:
            return self._lost_precision(inputs, real, i, pair[0])
        noise = [sides.noise(s, inputs, dtype, i, t) for s, t in zip(sides.both, pair, strict=True)]
        return mismatches(*pair, margin._replace(floor=floor + 4 * (noise[0] + noise[1])))

    def _lost_precision(
        self, inputs: list[Tensor], real: tuple[Run, Run], i: int, ideal: Tensor
    ) -> Tensor | None:
        """Where a pattern widens its inputs first, its replacement must not work without that.
        Only under fast math may it do so where the widening is an op's own promotion."""
        if self._sides.has_custom_op or self._case.example.autocast:
            return None
        old, new = (run.outputs[i] for run in real)
        narrow = self._widened or (self._sides.narrowing(real) if self._is_strict else None)
        if not narrow or old.shape != new.shape or not new.is_floating_point():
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
        except (Exception, Poisoned) as error:
            found = self._raised(error, inputs, "the replacement's backward pass")
            return replace(found, weights=weights)
        rate = tolerance(coarsest(tensor.dtype for tensor in _tensors_of(before)))
        margin = Margin(0, 4 * rate, 0, self._is_strict, False)
        for i in old:
            wrong = mismatches(old[i], new[i], margin)
            if wrong is None or self._sides.is_random:
                continue
            if self._doubles_tell:
                wrong = both(wrong, gradients.beyond_rounding(inputs, i, margin))
            else:
                wrong = both(wrong, gradients.unexplained(inputs, i, rate))
            wrong = both(wrong, old[i].isfinite())
            if wrong is not None:
                found = _describe(old[i], new[i], wrong, inputs, i)
                return replace(found, kind="gradient", weights=weights)
        for i in gradients.unreached[self._case.after] - gradients.unreached[self._case.before]:
            detail = f"the gradient of {self._case.before.inputs[i].name} is None, and was zeros"
            return Difference("no gradient", detail, inputs, i, weights=weights)
        return None


def _tensors_of(*runs: Run) -> list[Tensor]:
    return [tensor for run in runs for tensor in run.tensors()]


def _tells_anything(before: Run, after: Run) -> bool:
    pairs = map(aligned, before.outputs, after.outputs)
    return any(pair is not None and bool(pair[0].isfinite().any()) for pair in pairs)


def _vanished(kept: Tensor, lost: Tensor) -> Tensor:
    """Where one side has a mean of positive values, and the other 0, as for a row of -inf."""
    return (kept.abs() > _LEAST_MEAN) & (lost == 0)


def _is_tame(run: Run) -> bool:
    """Whether its infinities and zeros are the inputs' own, and none came of leaving the range."""
    sizes = (tensor.double().abs() for tensor in run.tensors() if tensor.is_floating_point())
    return not any(((s > 0) & (s < 1e-3) | (s > 100) & s.isfinite()).any() for s in sizes)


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
