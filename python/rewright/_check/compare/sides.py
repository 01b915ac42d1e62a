"""Runs the two sides of a rewrite: as they are, in double precision, or with added noise."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.fx.node import map_arg

from rewright._check.common.devices import CPU
from rewright._check.common.example import converted, is_custom, is_pointwise, word_of
from rewright._fx.evaluate import map_leaves
from rewright._fx.fakes import tensors_in
from rewright._torch import OpOverload

from .engine import Rewritten
from .program import Adapter, Program, Run
from .tolerance import (
    Margin,
    aligned,
    coarsest,
    double,
    is_coarser,
    is_inexact,
    mismatches,
    tolerance,
)
from .unset import with_memory

_NOISY_RUNS = 6
_RANDOM_RUNS = 200
_MATMUL = re.compile(r"matmul|(b?add)?b?mm")
_MOVES_DATA = re.compile(
    r"getitem|cat|stack|clone|contiguous|where|flip|roll|repeat|reshape|flatten|chunk|narrow|"
    r"(alias|view|expand|permute|t|transpose|(un)?squeeze|slice|select|unbind|split\w*)(_copy)?"
)


class Sides:
    def __init__(self, case: Rewritten) -> None:
        self.case = case
        self.both = (case.before, case.after)
        self.constants = case.before.arguments()
        self.targets = [step.target for side in self.both for step in side.steps]
        self.device = case.before.device

    def run(
        self, side: Program, inputs: list[Tensor], *adapters: Adapter | None, seed: int = 0
    ) -> Run:
        self._generator.manual_seed(seed)
        if self.may_write or self.has_custom_op:
            inputs = [t if t.requires_grad else converted(t, t.dtype) for t in inputs]
        return side.run(inputs, *adapters)

    def multiplies_infinity(self, before: Run) -> bool:
        """Whether a scale or a matrix product's operand is infinite. That is no mask."""
        for step in self.case.before.steps:
            word = word_of(step.target)
            is_scaling = word in ("mul", "div")
            if not (is_scaling or _MATMUL.fullmatch(word)):
                continue
            factors = tensors_in(map_arg(step.args[-2:], before.values.__getitem__))
            if any(t.isinf().any() for t in factors if not (is_scaling and t.dim())):
                return True
        return False

    def narrowing(self, runs: tuple[Run, Run]) -> torch.dtype | None:
        """A dtype in which only the replacement computes, if it is coarser than all of the
        pattern's."""
        old, new = (
            coarsest(
                tensor.dtype
                for step in side.steps
                if not _MOVES_DATA.fullmatch(word_of(step.target))
                for tensor in tensors_in(run.values[step.node])
            )
            for side, run in zip(self.both, runs, strict=True)
        )
        return new if tolerance(old) and is_coarser(new, old) else None

    def run_exactly(
        self,
        side: Program,
        inputs: list[Tensor],
        limit: torch.dtype | None,
        disturb: Callable[[Tensor], Tensor] | None = None,
    ) -> Run:
        """In double precision. Only a cast to a dtype that is coarser than `limit` still rounds."""
        if self.device != CPU and any(is_custom(step.target) for step in side.steps):
            raise TypeError("a GPU's kernel may take doubles for another dtype, and fault")
        if limit and side.autocast:
            limit = coarsest([limit, side.autocast])

        def argument(item: Any) -> Any:
            if not isinstance(item, torch.dtype) or (limit and is_coarser(item, limit)):
                return item
            return double(item)

        def result(value: Any) -> Any:
            if isinstance(value, Tensor) and is_inexact(value):
                value = value.to(double(value.dtype))
                return disturb(value) if disturb else value
            return map_leaves(value, result) if isinstance(value, list | tuple) else value

        with _doubles_by_default():
            return self.run(with_memory(side, 0), [*map(widened, inputs)], argument, result)

    def noise(
        self, side: Program, inputs: list[Tensor], limit: torch.dtype, i: int, ideal: Tensor
    ) -> Tensor:
        """How far rounding could move each element of output `i`: far, at a step or a pole."""
        floats = [tensor for tensor in inputs if tensor.is_floating_point()]
        given = torch.cat([torch.zeros(1), *(t.double().abs().flatten() for t in floats)])
        size = tolerance(coarsest(t.dtype for t in floats)) / 8 if self.has_custom_op else 1e-13
        generator = torch.Generator().manual_seed(0)
        noise = torch.zeros(ideal.shape, dtype=torch.float64)
        for turn in range(_NOISY_RUNS):

            def disturb(value: Tensor, turn: int = turn) -> Tensor:
                if value.is_complex():
                    return value
                is_exact = (value.float() == value) | torch.isin(value.abs(), given.to(value))
                signs = torch.randint(2, value.shape, generator=generator) if turn > 1 else turn
                factors = 1 + size * (2 * torch.as_tensor(signs).to(value.device) - 1)
                is_exact |= (value * factors).isinf()  # the largest number stands for itself
                shaken = torch.where(is_exact, value, value * factors)
                return value if is_exact.all() else torch.empty_like(value).copy_(shaken)

            try:
                pair = aligned(ideal, self.run_exactly(side, inputs, limit, disturb).outputs[i])
            except Exception:  # the disturbance changed a layout, or left an op's domain
                continue
            if pair is not None and pair[0].shape == noise.shape:
                a, b = (t if is_inexact(t) else t.double() for t in pair)
                moved = (a - b).abs().nan_to_num(0, torch.inf)
                noise = noise.maximum(moved.masked_fill(a.isnan() != b.isnan(), torch.inf))
        return noise

    def may_differ_by_chance(self, inputs: list[Tensor], i: int) -> bool:
        """Two random programs may use the generator differently. Their moments must then agree."""
        if not self.is_random:
            return False
        old, new = (
            torch.stack([self.run(side, inputs, seed=s).outputs[i] for s in range(_RANDOM_RUNS)])
            for side in self.both
        )
        exact = Margin(0, 0, 0, False, False)
        varies = [
            mismatches(runs, runs[:1].expand_as(runs), exact) is not None for runs in (old, new)
        ]
        if not any(varies) or old.shape != new.shape:
            return False
        for power in (1, 2):
            (a_spread, a), (b_spread, b) = (
                torch.std_mean(t.double() ** power, 0) for t in (old, new)
            )
            if (
                (a - b).abs() > 6 * (a_spread + b_spread) / _RANDOM_RUNS**0.5 + 0.05 * a.abs()
            ).any():
                return False
        return True

    @cached_property
    def is_random(self) -> bool:
        state = self._generator.manual_seed(0).get_state()
        self.run(self.case.before, [node.value for node in self.case.inputs])
        return not torch.equal(state, self._generator.get_state())

    @cached_property
    def _generator(self) -> torch.Generator:
        if self.device.type == "cuda":  # the pattern has run there, so CUDA has started
            return torch.cuda.default_generators[self.device.index]
        return torch.default_generator

    @cached_property
    def is_complex(self) -> bool:
        return any(tensor.is_complex() for tensor in self.case.example.tensors())

    @cached_property
    def has_custom_op(self) -> bool:
        return any(map(is_custom, self.targets))

    @cached_property
    def misleads_on_the_cpu(self) -> bool:
        """Whether the CPU stands in for a GPU whose kernel computes another function."""
        example = self.case.example
        steps = [step for side in self.both for step in side.steps]
        return example.device != example.runs_on and any(
            word_of(step.target) == "addmm_activation" and step.kwargs.get("use_gelu")
            for step in steps
        )

    @cached_property
    def only_moves_data(self) -> bool:
        """Such programs have no arithmetic to round."""
        return all(_MOVES_DATA.fullmatch(word_of(target)) for target in self.targets)

    @cached_property
    def is_pointwise(self) -> bool:
        return all(is_pointwise(t) or _MOVES_DATA.fullmatch(word_of(t)) for t in self.targets)

    @cached_property
    def is_short_algebra(self) -> bool:
        """Whether the rule does with fewer pointwise ops what the pattern does with one or two."""
        old, new = (
            [step.target for step in side.steps if not _MOVES_DATA.fullmatch(word_of(step.target))]
            for side in self.both
        )
        is_short = len(new) < len(old) <= 2 and len(self.case.inputs) <= 2
        return is_short and all(map(is_pointwise, old + new))

    @cached_property
    def reads_strides(self) -> bool:
        return any("as_strided" in str(target) for target in self.targets)

    @cached_property
    def may_write(self) -> bool:
        return any(not isinstance(t, OpOverload) or t._schema.is_mutable for t in self.targets)


def widened(tensor: Tensor) -> Tensor:
    dtype = double(tensor.dtype)
    return tensor if dtype == tensor.dtype else converted(tensor, dtype)


@contextmanager
def _doubles_by_default() -> Iterator[None]:
    usual = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(usual)
