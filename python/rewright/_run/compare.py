"""Decides whether the two sides of a rewrite differ by more than rounding.

Both run in the example's own dtypes. Where they disagree, both run again in double precision, and
a difference that goes away there was rounding. What is left must also exceed the noise of the
computation itself, which is measured by disturbing each inexact intermediate value.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload

from .._evaluate import map_leaves
from .._fakes import tensors_in
from .engine import Rewritten, learns
from .example import converted, is_pointwise
from .program import Program, Run
from .tolerance import Margin, aligned, coarsest, is_coarser, is_inexact, mismatches, tolerance
from .values import SMOOTH, Values

# Kernels are free to give either zero for these, as they are for sums and products of matrices.
_PICKS_A_ZERO = re.compile(
    r"f?(max|min)(imum)?|clamp.*|clip|relu6?|hardtanh|threshold|lerp|sgn|sign"
)
_MOVES = re.compile(
    r"getitem|cat|stack|to|convert_element_type|(new_)?(full|zeros|ones)(_like)?|scalar_tensor|"
    r"\w+_copy|clone|where|masked_fill|constant_pad_nd|pad|flip|roll|repeat|\w+_scatter|add|sub|mul|"
    r"neg|(true)?div"
)
_NOISY_RUNS = 6


@dataclass
class Difference:
    kind: str  # "value", "special", "sign", "gradient", "type" or "raises"
    detail: str
    inputs: list[Tensor]
    position: int = 0  # of the output, or for a gradient of the input
    rate: float = 0  # a relative tolerance that the difference exceeds
    weights: list[Tensor | None] | None = None  # the gradient of each output


class Inconclusive(Exception):
    """These values tell nothing. The message says why."""


class Comparison:
    def __init__(self, case: Rewritten, allows: list[str], values: Values) -> None:
        self._case = case
        self._sides = (case.before, case.after)
        self._allows = allows
        self._values = values
        self._targets = [step.target for side in self._sides for step in side.steps]
        self._is_complex = any(
            tensor.is_complex() for node in case.example.nodes for tensor in tensors_in(node.value)
        )
        self._is_strict = "fastmath" not in allows and not self._is_complex
        self.constants = case.before.arguments()

    def check(self, inputs: list[Tensor], mood: str) -> Difference | None:
        """Raises Inconclusive."""
        before = self._attempt(self._case.before, inputs)
        try:
            after = self._run(self._case.after, inputs)
        except Exception as error:
            return self._raised(error, inputs, "the replacement")
        found = self._compare_values(inputs, before, after)
        if found is None and self._case.with_gradients and mood in SMOOTH and not self._is_complex:
            found = self._compare_gradients(inputs, before)
        if found is None and mood == "ordinary" and not self._tells_anything(before, after):
            raise Inconclusive("its results were empty or NaN")
        if found and not self._is_defined(found):
            raise Inconclusive("its pattern reads memory outside its inputs")
        return found

    def _is_defined(self, found: Difference) -> bool:
        """Some kernels do not check the shape or strides of an argument, and read what lies beyond."""
        if any("as_strided" in str(target) for target in self._targets):
            return True
        results = []
        for inputs in (found.inputs, [*map(_fenced, found.inputs)]):
            try:
                if found.weights:
                    results.append(
                        [*self._gradients(self._case.before, inputs, found.weights).values()]
                    )
                else:
                    results.append(self._run(self._case.before, inputs).outputs)
            except Exception:  # it needs these very strides
                return True
        pairs = [aligned(*pair) for pair in zip(*results, strict=True)]
        dtype = coarsest(t.dtype for t in found.inputs)
        margin = Margin(0, 8 * tolerance(dtype), 8 * tolerance(dtype), False, False)
        return self._may_be_random or not any(
            p and mismatches(*p, margin) is not None for p in pairs
        )

    def _attempt(self, side: Program, inputs: list[Tensor]) -> Run:
        try:
            return self._run(side, inputs)
        except Exception as error:
            raise Inconclusive(f"its pattern raised {_summary(error)}") from None

    def _run(self, side: Program, inputs: list[Tensor], *adapters: Any, seed: int = 0) -> Run:
        torch.default_generator.manual_seed(seed)
        if self._may_write:
            inputs = [t if t.requires_grad else converted(t, t.dtype) for t in inputs]
        return side.run(inputs, *adapters)

    def _raised(self, error: Exception, inputs: list[Tensor], what: str) -> Difference:
        has_no_kernel = isinstance(error, NotImplementedError) and "backend" in str(error)
        if has_no_kernel or self._is_complex or self._case.example.device.type != "cpu":
            raise Inconclusive(f"{what} cannot run on the CPU: {_summary(error)}")
        return Difference("raises", f"{what} raises {_summary(error)}", inputs)

    def _tells_anything(self, before: Run, after: Run) -> bool:
        return any(
            (pair := aligned(old, new)) and bool((pair[0] == pair[0]).any())
            for old, new in zip(before.outputs, after.outputs, strict=False)
        )

    def _compare_values(self, inputs: list[Tensor], before: Run, after: Run) -> Difference | None:
        for i, (old, new) in enumerate(zip(before.outputs, after.outputs, strict=False)):
            for name in ("shape", "dtype"):
                a, b = getattr(old, name), getattr(new, name)
                if a != b and name not in self._allows:
                    return Difference(
                        "type", f"the {name} {_show(a)} becomes {_show(b)}", inputs, i
                    )
            pair = aligned(old, new)
            if pair is None:
                continue
            dtype = coarsest([old.dtype, new.dtype])
            wrong = mismatches(*pair, self._margin(dtype))
            if wrong is not None:
                wrong = self._beyond_rounding(inputs, (before, after), i, wrong, dtype)
            if wrong is not None and not self._may_be_chance(inputs, i):
                return _describe(*pair, wrong, inputs, i)
        return None

    def _margin(self, dtype: torch.dtype) -> Margin:
        # A custom kernel may work in any precision, so its errors scale with its largest result.
        rate = tolerance(dtype)
        return Margin(rate, rate * self._has_custom_op, 0, self._is_strict, self._signs_count)

    def _beyond_rounding(
        self, inputs: list[Tensor], real: tuple[Run, Run], i: int, wrong: Tensor, dtype: torch.dtype
    ) -> Tensor | None:
        try:
            exact = [self._run_exactly(side, inputs, dtype) for side in self._sides]
            pair = aligned(exact[0].outputs[i], exact[1].outputs[i])
        except Exception:  # an op has no kernel for doubles
            pair = None
        if pair is None:
            return self._grossly_wrong(real, i, dtype)
        tensors = [
            t for run in exact for t in tensors_in(list(run.values.values())) if is_inexact(t)
        ]
        if not self._is_strict and _leaves_the_range(tensors, self.constants):
            return None
        margin = self._margin(dtype)
        floor = _magnitude(tensors) * (1e-6 if self._has_custom_op else 1e-12)
        still = mismatches(*pair, margin._replace(floor=floor * bool(margin.rate)))
        if still is None or not (still := still & wrong).any():
            return self._lost_precision(inputs, real, exact[0].outputs[i], i, floor)
        noise = sum(
            self._noise(side, inputs, dtype, i, ideal)
            for side, ideal in zip(self._sides, pair, strict=True)
        )
        still = mismatches(*pair, margin._replace(floor=floor * bool(margin.rate) + 4 * noise))
        return None if still is None or not (still := still & wrong).any() else still

    def _grossly_wrong(self, real: tuple[Run, Run], i: int, dtype: torch.dtype) -> Tensor | None:
        tensors = [t for run in real for t in tensors_in(list(run.values.values()))]
        rate = 4 * tolerance(coarsest([dtype, *(tensor.dtype for tensor in tensors)]))
        pair = aligned(real[0].outputs[i], real[1].outputs[i])
        floor = rate * _magnitude(tensors) if dtype.is_floating_point else bool(rate)
        return pair and mismatches(*pair, Margin(rate, rate, floor, False, False))

    def _lost_precision(
        self, inputs: list[Tensor], real: tuple[Run, Run], ideal: Tensor, i: int, floor: float
    ) -> Tensor | None:
        """Where a pattern widens its inputs first, its replacement must not work without that."""
        dtypes = {tensor.dtype for tensor in inputs if tensor.is_floating_point()}
        old, new = real[0].outputs[i], real[1].outputs[i]
        wider = [c for c in self.constants if isinstance(c, torch.dtype) and c.is_floating_point]
        if len(dtypes) != 1 or old.shape != new.shape or self._has_custom_op:
            return None
        (narrow,) = dtypes
        if not any(is_coarser(narrow, dtype) for dtype in wider) or not is_inexact(new):
            return None
        rate = tolerance(new.dtype) if is_coarser(narrow, new.dtype) else 1e9
        margin = Margin(0, 8 * rate, floor, self._is_strict, False)
        if mismatches(ideal, old, margin._replace(spread=margin.spread / 64)) is not None:
            return None
        return mismatches(old, new, margin)

    def _run_exactly(
        self, side: Program, inputs: list[Tensor], limit: torch.dtype, disturb: Any = None
    ) -> Run:
        """Only a cast to a dtype that is coarser than `limit` still rounds."""

        def argument(item: Any) -> Any:
            if not isinstance(item, torch.dtype) or is_coarser(item, limit):
                return item
            return _double(item)

        def result(value: Any) -> Any:
            if isinstance(value, Tensor) and is_inexact(value):
                value = value.to(_double(value.dtype))
                return disturb(value) if disturb else value
            return map_leaves(value, result) if isinstance(value, list | tuple) else value

        inputs = [
            t if t.dtype == _double(t.dtype) else converted(t, _double(t.dtype)) for t in inputs
        ]
        with _doubles_by_default():
            return self._run(side, inputs, argument, result)

    def _noise(
        self, side: Program, inputs: list[Tensor], limit: torch.dtype, i: int, ideal: Tensor
    ) -> Tensor:
        """How far rounding could move each element: far, if it lies at a step or a pole."""
        floats = [tensor for tensor in inputs if tensor.is_floating_point()]
        given = torch.cat([torch.zeros(1), *(t.double().abs().flatten() for t in floats)])
        size = tolerance(coarsest([t.dtype for t in floats])) / 8 if self._has_custom_op else 1e-13
        generator = torch.Generator().manual_seed(0)
        noise = torch.zeros(ideal.shape, dtype=torch.float64)
        for turn in range(_NOISY_RUNS):

            def disturb(value: Tensor, turn: int = turn) -> Tensor:
                if value.is_complex():
                    return value
                is_exact = (value.float() == value) | torch.isin(value.abs(), given)
                signs = torch.randint(2, value.shape, generator=generator) if turn > 1 else turn
                shaken = torch.where(is_exact, value, value * (1 + size * (2 * signs - 1)))
                return value if is_exact.all() else torch.empty_like(value).copy_(shaken)

            try:
                pair = aligned(ideal, self._run_exactly(side, inputs, limit, disturb).outputs[i])
            except Exception:  # the disturbance changed a layout, or left an op's domain
                continue
            if pair is not None and pair[0].shape == noise.shape:
                a, b = (t if is_inexact(t) else t.double() for t in pair)
                moved = (a - b).abs().nan_to_num(0, torch.inf)
                noise = noise.maximum(moved.masked_fill(a.isnan() != b.isnan(), torch.inf))
        return noise

    def _may_be_chance(self, inputs: list[Tensor], i: int) -> bool:
        """Two random programs may use the generator differently. Their moments must then agree."""
        first, second = (self._run(self._case.before, inputs, seed=s).outputs[i] for s in (1, 2))
        if not self._may_be_random and mismatches(first, second, self._margin(first.dtype)) is None:
            return False
        count = 200
        samples = [
            torch.stack([self._run(side, inputs, seed=s).outputs[i] for s in range(count)]).double()
            for side in self._sides
        ]
        if (
            all((sample == sample[0]).all() for sample in samples)
            or samples[0].shape != samples[1].shape
        ):
            return False
        for power in (1, 2):
            (a_spread, a), (b_spread, b) = (torch.std_mean(s**power, dim=0) for s in samples)
            if ((a - b).abs() > 6 * (a_spread + b_spread) / count**0.5 + 0.05 * a.abs()).any():
                return False
        return True

    def _compare_gradients(self, inputs: list[Tensor], before: Run) -> Difference | None:
        if not all(output.isfinite().all() for output in before.outputs):
            return None
        weights = [
            self._values.weights(o) if o.is_floating_point() else None for o in before.outputs
        ]
        try:
            old = self._gradients(self._case.before, inputs, weights)
        except Exception:  # the pattern itself has no derivative
            return None
        try:
            new = self._gradients(self._case.after, inputs, weights)
        except Exception as error:
            found = self._raised(error, inputs, "the replacement's backward pass")
            found.weights = weights
            return found
        dtype = coarsest([t.dtype for t in tensors_in(list(before.values.values()))])
        margin = Margin(0, 4 * tolerance(dtype), 0, self._is_strict, False)
        for i in old:
            wrong = mismatches(old[i], new[i], margin)
            if wrong is not None:
                wrong = self._confirm_gradient(
                    inputs, weights, i, wrong & old[i].isfinite(), margin
                )
            if wrong is not None and not self._may_be_random:
                found = _describe(old[i], new[i], wrong, inputs, i)
                return Difference("gradient", found.detail, inputs, i, found.rate, weights)
        return None

    def _confirm_gradient(
        self,
        inputs: list[Tensor],
        weights: list[Tensor | None],
        i: int,
        wrong: Tensor,
        margin: Margin,
    ) -> Tensor | None:
        try:
            old, new = (
                self._gradients(side, inputs, weights, exactly=True) for side in self._sides
            )
            nearby = [
                t * (1 + 1e-12) if t.is_floating_point() else t for t in map(_widened, inputs)
            ]
            shifted = [
                self._gradients(side, nearby, weights, exactly=True)[i] for side in self._sides
            ]
        except Exception:  # an op has no kernel for doubles
            return None
        floor = max(_magnitude([*old.values(), *new.values()]), 1) * (
            1e-4 if self._has_custom_op else 1e-8
        )
        noise = sum(
            (a - b[i]).abs().nan_to_num(0) for a, b in zip(shifted, (old, new), strict=True)
        )
        # A step is no noise where an input itself lies on it.
        noise = noise * ~torch.isin(
            inputs[i].double(),
            torch.tensor(
                [c for c in self.constants if type(c) in (int, float)] or [0.0], dtype=torch.float64
            ),
        )
        still = mismatches(old[i], new[i], margin._replace(floor=floor + 4 * noise))
        if still is None or not (still := still & wrong & old[i].isfinite()).any():
            return None
        return still

    def _gradients(
        self,
        side: Program,
        inputs: list[Tensor],
        weights: list[Tensor | None],
        exactly: bool = False,
    ) -> dict[int, Tensor]:
        """By the position of the input."""
        wanted = [i for i, node in enumerate(self._case.inputs) if learns(node)]
        inputs = [_widened(tensor) for tensor in inputs] if exactly else inputs
        leaves = [t.detach().requires_grad_() if i in wanted else t for i, t in enumerate(inputs)]
        run = (
            self._run_exactly(side, leaves, torch.float8_e5m2)
            if exactly
            else self._run(side, leaves)
        )
        pairs = (
            [
                (output, weight.to(output.dtype).reshape(output.shape))
                for output, weight in zip(run.outputs, weights, strict=True)
                if output.requires_grad and weight is not None
            ]
            if "shape" not in self._allows
            else []
        )
        found: Any = [None] * len(wanted)
        if pairs:
            outputs, given = zip(*pairs, strict=True)
            found = torch.autograd.grad(
                outputs, [leaves[i] for i in wanted], given, allow_unused=True
            )
        return {
            i: torch.zeros_like(inputs[i]) if gradient is None else gradient.to_dense()
            for i, gradient in zip(wanted, found, strict=True)
        }

    @cached_property
    def _has_custom_op(self) -> bool:
        ops = (op for op in (*self._targets, *self.constants) if isinstance(op, OpOverload))
        return any(op.namespace not in ("aten", "prims") for op in ops) or any(
            isinstance(target, torch._ops.HigherOrderOperator) for target in self._targets
        )

    @cached_property
    def _may_write(self) -> bool:
        return any(not isinstance(t, OpOverload) or t._schema.is_mutable for t in self._targets)

    @cached_property
    def _may_be_random(self) -> bool:
        states = [torch.default_generator.manual_seed(0).get_state()]
        self._run(self._case.before, [node.value for node in self._case.inputs])
        return not torch.equal(states[0], torch.default_generator.get_state())

    @cached_property
    def _signs_count(self) -> bool:
        def keeps_signs(target: Any) -> bool:
            word = str(getattr(target, "__name__", target)).partition(".")[0].strip("_")
            is_simple = is_pointwise(target) or getattr(target, "is_view", False)
            return not _PICKS_A_ZERO.fullmatch(word) and bool(is_simple or _MOVES.fullmatch(word))

        return self._is_strict and not self._has_custom_op and all(map(keeps_signs, self._targets))


def _describe(old: Tensor, new: Tensor, wrong: Tensor, inputs: list[Tensor], i: int) -> Difference:
    finite = wrong & old.isfinite() & new.isfinite()
    plain = finite & (old != new)
    kind = "value" if plain.any() else "special" if (wrong & ~finite).any() else "sign"
    chosen = {"value": plain, "special": wrong & ~finite, "sign": wrong}[kind]
    gaps = (_widened_flat(old) - _widened_flat(new)).abs().nan_to_num(0)
    index = tuple(chosen.nonzero()[gaps[chosen].argmax()].tolist())
    detail = f"{_show(old[index].item())} becomes {_show(new[index].item())}"
    return Difference(
        kind, detail + (f" at {list(index)}" if index else ""), inputs, i, tolerance(old.dtype) / 2
    )


def _show(value: object) -> str:
    if isinstance(value, float):
        return repr(float(f"{value:.9g}"))
    return str(list(value) if isinstance(value, torch.Size) else value)


def _summary(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:200]}"


def _double(dtype: torch.dtype) -> torch.dtype:
    if dtype.is_complex:
        return torch.complex128
    return torch.float64 if dtype.is_floating_point else dtype


def _widened(tensor: Tensor) -> Tensor:
    return converted(tensor, _double(tensor.dtype))


def _fenced(tensor: Tensor) -> Tensor:
    """A contiguous copy, with numbers after it that would show in a result."""
    storage = torch.full([tensor.numel() + 256], 99, dtype=tensor.dtype)
    return storage[: tensor.numel()].view(tensor.shape).copy_(tensor)


def _magnitude(tensors: list[Tensor]) -> float:
    finite = (_widened_flat(t).abs().nan_to_num(0, 0).max() for t in tensors if t.numel())
    return max(map(float, finite), default=0.0)


def _widened_flat(tensor: Tensor) -> Tensor:
    return tensor.detach().to(torch.complex128 if tensor.is_complex() else torch.float64)


def _leaves_the_range(tensors: list[Tensor], constants: list[Any]) -> bool:
    """Whether NaN, infinity or underflow arose on the way. An infinity of a mask does not count."""
    for tensor in tensors:
        sizes = tensor.abs()
        odd = sizes.isnan() | ((sizes < 1e-290) & (sizes > 0))
        if (odd if -torch.inf in constants else odd | sizes.isinf()).any():
            return True
    return False


@contextmanager
def _doubles_by_default() -> Iterator[None]:
    usual = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(usual)
