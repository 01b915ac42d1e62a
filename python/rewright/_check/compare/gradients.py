"""Compares the gradients that the two sides of a rewrite give their inputs."""

from typing import Any

import torch
from torch import Tensor

from rewright._check.common.devices import watching
from rewright._check.common.example import learns

from .program import Program
from .rounding import shaken
from .sides import Sides, widened
from .tolerance import Margin, both, magnitude, mismatches

Weights = list[Tensor | None]  # the gradient of each output
_TURNS = 6


class Gradients:
    def __init__(self, sides: Sides, weights: Weights) -> None:
        self._sides = sides
        self._weights = weights
        self._wanted = [i for i, node in enumerate(sides.case.inputs) if learns(node)]
        self.unreached: dict[Program, set[int]] = {}  # the inputs that each side gave no gradient

    def of(self, side: Program, inputs: list[Tensor], exactly: bool = False) -> dict[int, Tensor]:
        """By the position of the input. One that gets no gradient gets zeros."""
        inputs = [*map(widened, inputs)] if exactly else list(inputs)
        for i in self._wanted:
            inputs[i] = inputs[i].detach().requires_grad_()
        run = (
            self._sides.run_exactly(side, inputs, None)
            if exactly
            else self._sides.run(side, inputs)
        )
        pairs = [
            (output, weight.to(output.dtype))
            for output, weight in zip(run.outputs, self._weights, strict=True)
            if output.requires_grad and weight is not None
        ]
        found: Any = [None] * len(self._wanted)
        if pairs:
            outputs, weights = zip(*pairs, strict=True)
            leaves = [inputs[i] for i in self._wanted]
            with watching(side.device):
                found = torch.autograd.grad(outputs, leaves, weights, allow_unused=True)
        given = dict(zip(self._wanted, found, strict=True))
        self.unreached[side] = {i for i in given if given[i] is None}
        return {
            i: torch.zeros_like(inputs[i]) if gradient is None else gradient.to_dense()
            for i, gradient in given.items()
        }

    def unexplained(self, inputs: list[Tensor], i: int, rate: float) -> Tensor | None:
        """For a kernel without doubles: where the gradients differ by more than moving the inputs
        by their rounding errors can bring about."""
        old, new = (self.of(side, inputs) for side in self._sides.both)
        size = max(magnitude([*old.values(), *new.values()]), 1)
        generator = torch.Generator().manual_seed(0)
        noise = 0.0
        for _ in range(_TURNS):
            nearby = [shaken(t, rate, generator) if t.is_floating_point() else t for t in inputs]
            for side, usual in zip(self._sides.both, (old, new), strict=True):
                noise = max(noise, magnitude([self.of(side, nearby)[i] - usual[i]]))
        return mismatches(
            old[i], new[i], Margin(rate, 0, 2 * rate * size + 4 * noise, False, False)
        )

    def beyond_rounding(self, inputs: list[Tensor], i: int, margin: Margin) -> Tensor | None:
        """Where the gradients of input `i` differ in double precision too."""
        sides = self._sides
        # An input that lies exactly on a discontinuity is not rounding, so it is not disturbed.
        numbers = [0, *(c for c in sides.constants if type(c) in (int, float))]
        edges = torch.tensor(numbers, dtype=torch.float64)
        nearby = [
            t.where(torch.isin(t, edges), t * (1 + 1e-12)) if t.is_floating_point() else t
            for t in map(widened, inputs)
        ]
        try:
            old, new = (self.of(side, inputs, exactly=True) for side in sides.both)
            moved = [self.of(side, nearby, exactly=True)[i] for side in sides.both]
        except Exception:  # an op has no kernel for doubles
            return None
        size = max(magnitude([*old.values(), *new.values()]), 1)
        noise = (moved[0] - old[i]).abs().nan_to_num(0) + (moved[1] - new[i]).abs().nan_to_num(0)
        floor = size * (1e-4 if sides.has_custom_op else 1e-8) + 4 * noise
        return both(mismatches(old[i], new[i], margin._replace(floor=floor)), old[i].isfinite())
