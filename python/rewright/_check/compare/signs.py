"""Where the sign of a zero is part of what a pattern means, and where a kernel may choose it."""

import re
from functools import cached_property, reduce
from typing import Any

import torch
from torch import Tensor

from rewright._check.common.example import invoke, is_pointwise, word_of
from rewright._fx.fakes import tensors_in

from .program import Program, ProgramStep
from .sides import Sides
from .tolerance import aligned, tolerance

# These may give either zero, but only for an operand that is a zero itself.
_PICKS = re.compile(r"f(max|min)|(max|min)imum|clamp.*|clip|relu6?|hardtanh|threshold|si?gn")
_KEEPS = re.compile(
    r"getitem|cat|stack|to|convert_element_type|(new_)?(full|zeros|ones)(_like)?|scalar_tensor|"
    r"\w+_copy|clone|where|masked_fill|constant_pad_nd|pad|flip|roll|repeat|\w+_scatter|add|sub|"
    r"mul|neg|(true)?div"
)
# These may give either zero anywhere, like sums, matrix products and all that is not pointwise.
_FREE = ("lerp", "max", "min")


class Signs:
    def __init__(self, sides: Sides) -> None:
        self._sides = sides

    @cached_property
    def are_compared(self) -> bool:
        sides = self._sides
        # An integer has only one zero, so -x is not even the same for the integer 0 and for 0.0.
        dtypes = {node.value.dtype for node in sides.case.inputs if node.bound is None}
        has_integers = any(not tolerance(dtype) for dtype in dtypes - {torch.bool})
        return not (sides.has_custom_op or has_integers) and all(map(_is_known, sides.targets))

    def unsettled(self, inputs: list[Tensor], i: int) -> Tensor | None:
        """The zeros of the pattern's output `i` whose signs depend on what a kernel picks."""
        before = self._sides.case.before
        picks = {n for n, step in enumerate(before.steps) if _PICKS.fullmatch(word_of(step.target))}
        if not picks or not self.are_compared:
            return None
        ways = {frozenset(way) for n in picks for way in ((), picks, {n}, picks - {n})}
        first, *others = (
            self._sides.run(_picking(before, picks, way), inputs).outputs[i] for way in ways
        )
        if not first.is_floating_point():
            return None
        differences = (first.signbit() != other.signbit() for other in others)
        return reduce(torch.logical_or, differences) & (first == 0)

    def with_true_negation(self, inputs: list[Tensor], i: int) -> tuple[Tensor, Tensor] | None:
        """Output `i` of each side, if one negates complex numbers. A vectorized kernel subtracts
        those from 0, and so gives 0.0 for a part that is either zero."""
        sides = self._sides
        negates = "neg" in map(word_of, sides.targets) and not sides.may_write
        if not (negates and sides.is_complex and self.are_compared):
            return None
        return aligned(*(sides.run(_negating(side), inputs).outputs[i] for side in sides.both))


def _negating(program: Program) -> Program:
    def negate(value: Any) -> Any:
        is_complex = isinstance(value, Tensor) and value.is_complex()
        return torch.complex(-value.real, -value.imag) if is_complex else -value

    steps = [
        step._replace(target=negate) if word_of(step.target) == "neg" else step
        for step in program.steps
    ]
    return program.with_steps(steps)


def _is_known(target: Any) -> bool:
    word, is_simple = word_of(target), is_pointwise(target) or getattr(target, "is_view", False)
    return word not in _FREE and bool(is_simple or _KEEPS.fullmatch(word) or _PICKS.fullmatch(word))


def _picking(program: Program, picks: set[int], negative: frozenset[int]) -> Program:
    """The program in which the steps `picks` give 0.0 where they may, or -0.0 if `negative`."""
    steps = [
        _with_zero(step, -0.0 if n in negative else 0.0) if n in picks else step
        for n, step in enumerate(program.steps)
    ]
    return program.with_steps(steps)


def _with_zero(step: ProgramStep, zero: float) -> ProgramStep:
    def call(*args: Any, **kwargs: Any) -> Tensor:
        zeros = [operand == 0 for operand in tensors_in([*args, *kwargs.values()])]
        result: Tensor = invoke(step.target, args, kwargs)
        return result.masked_fill_(reduce(torch.logical_or, zeros) & (result == 0), zero)

    return step._replace(target=call)
