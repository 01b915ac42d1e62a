"""What a rewrite would get wrong on the GPU that the CPU stands in for."""

import torch
from torch import Tensor

from rewright._check.common.devices import CPU

from .engine import Rewritten
from .program import Program, Run
from .sides import Sides
from .tolerance import aligned

_HIDDEN_ROW = "cuDNN's attention does not give zeros for a row that its mask wholly hides"


def foreseen_fault(
    case: Rewritten, sides: Sides, inputs: list[Tensor], runs: tuple[Run, Run], counts_nan: bool
) -> str | None:
    """A known fault of the replacement's kernels, where the pattern has none."""
    example, (before, after) = case.example, runs
    if example.device.type != "cuda" or example.runs_on != CPU:
        return None
    if example.autocast:  # a kernel then gets other operands than the call has
        return None
    if case.before.faults_on_cuda(before, counts_nan):
        return None
    if faults := case.after.faults_on_cuda(after, counts_nan):
        return faults[0]

    def loses_zeros(side: Program, run: Run) -> bool:
        there = sides.run(side.as_on_cuda(), inputs)
        pairs = filter(None, map(aligned, run.outputs, there.outputs))
        return any(((old == 0) & (new != 0) & new.isfinite()).any() for old, new in pairs)

    hides = any(tensor.dtype == torch.bool and not tensor.all() for tensor in before.tensors())
    differs = hides and loses_zeros(case.before, before) != loses_zeros(case.after, after)
    return _HIDDEN_ROW if differs else None
