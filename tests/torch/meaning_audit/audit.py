"""One call, in PyTorch and by its meaning."""

import math
from collections import Counter
from random import Random

import torch

from rewright._check.common.example import find_op
from rewright._check.prove import memory
from rewright._check.prove.cases import Bounds, Cases, Impossible
from rewright._check.prove.declarations import shipped
from rewright._check.prove.dtypes import USUAL
from rewright._check.prove.interpreter import Interpreter
from rewright._check.prove.primitives import Primitives
from rewright._check.prove.reals import Effort, Reals
from rewright._check.prove.terms import Unsupported
from rewright._check.prove.values import Tensor
from rewright._fx.evaluate import map_leaves

from .calls import Caller
from .numbers import value

TOLERANCES = {torch.float16: 0.01, torch.bfloat16: 0.06}


def meant_ops():
    """By a clause of their own, as a second name, or as the in-place form of another."""
    calls = Interpreter(Primitives(Cases()), shipped()).calls
    ops = [op for op in shipped().ops.values() if not op.name.startswith("meaning::")]
    return sorted((op for op in ops if calls.has_meaning(op)), key=lambda op: op.name)


def in_pytorch(op, operands):
    """The results, or the error."""
    operands = map_leaves(operands, lambda item: item.clone() if torch.is_tensor(item) else item)
    pairs = list(zip(op.parameters, operands, strict=True))
    args = [tuple(item) if p.kind == "any" else item for p, item in pairs if not p.keyword_only]
    try:
        result = find_op(op.name)(*args, **{p.name: item for p, item in pairs if p.keyword_only})
    except Exception as error:
        return error
    return list(result) if isinstance(result, list | tuple) else [result]


class Audit:
    def __init__(self, op, seed=0):
        memory.forget()
        self.op = op
        self.random = Random(f"{op.name} {seed}")
        self.cases = Cases()
        self.cases.bounds = Bounds(9, 9)
        self.counts = Counter()
        self.faults = []

    def run(self, count):
        for turn in range(count):
            dtype = USUAL[turn // 2 % len(USUAL)] if turn % 2 else self.random.choice(USUAL[:4])
            operands = Caller(self.op, self.random, dtype).operands()
            if fault := self.fault(operands):
                shown = map_leaves(
                    operands, lambda t: (t.dtype, *t.shape) if torch.is_tensor(t) else t
                )
                self.faults.append(f"{self.op.name}{shown}: {fault}".replace("torch.", ""))
        return self

    def fault(self, operands):
        actual = in_pytorch(self.op, operands)
        found = []
        try:
            self.cases.each(lambda: found.append(self.compare(operands, actual)))
        except Unsupported:
            self.counts["unspecified"] += 1
            return None
        return found[0]

    def compare(self, operands, actual):
        tensors = []

        def unknown(item):
            if not torch.is_tensor(item):
                return item
            name = len(tensors)
            tensors.append(item)
            return Tensor(
                tuple(item.shape), item.dtype, lambda r, at: r.input(name, item.dtype, at)
            )

        calls = Interpreter(Primitives(self.cases), shipped()).calls
        pairs = zip(self.op.parameters, operands, strict=True)
        given = [
            calls.normalized(p, item if p.kind == "any" else map_leaves(item, unknown))
            for p, item in pairs
        ]
        try:
            meant = calls.apply(self.op, given)
        except Impossible:
            meant = None
        is_unusual = any(truth for _, truth in self.cases.noted("unusual"))
        if (is_unusual or self.cases.noted("unspecified")) and isinstance(actual, Exception):
            raise Unsupported
        if meant is None and (self.cases.noted("nonempty") or self.cases.noted("proviso")):
            raise Unsupported
        if isinstance(actual, Exception):
            self.counts["invalid"] += 1
            is_for_data = self.cases.noted("below") or "ZeroDivisionError" in str(actual)
            return (
                meant is not None and not is_for_data and f"PyTorch rejects it: {str(actual)[:90]}"
            )
        if meant is None:
            return not self.is_unchecked(operands) and "PyTorch accepts it"
        if self.cases.noted("unspecified") and not isinstance(meant.dtype, torch.dtype):
            raise Unsupported
        meant = meant if isinstance(meant, list) else [meant]
        if len(meant) != len(actual):
            return f"it has {len(actual)} results"
        pairs = [pair for pair in zip(meant, actual, strict=True) if isinstance(pair[0], Tensor)]
        for ours, theirs in pairs:
            if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
                return f"it gives {theirs.dtype, *theirs.shape}, not {ours.dtype, *ours.shape}"
        self.counts["valid"] += 1
        self.counts["empty"] += any(tensor.numel() == 0 for tensor in tensors)
        return next(filter(None, (self.element(*pair, tensors, operands) for pair in pairs)), None)

    def is_unchecked(self, operands):
        """Whether PyTorch accepts it only because it skips its checks for an empty operand."""

        def filled(item):
            return (
                torch.ones([size or 2 for size in item.shape]).to(item.dtype)
                if torch.is_tensor(item)
                else item
            )

        sizes = []
        map_leaves(operands, lambda item: sizes.extend(item.shape if torch.is_tensor(item) else ()))
        has_sizes = any(p.kind == "int" and not p.is_dim for p in self.op.parameters)
        return (
            0 in sizes
            and not has_sizes
            and isinstance(in_pytorch(self.op, map_leaves(operands, filled)), Exception)
        )

    def element(self, ours, theirs, tensors, operands):
        if theirs.numel() == 0 or self.cases.noted("draw"):
            return None
        index = tuple(self.random.randrange(size) for size in theirs.shape)
        expected = theirs[index].item()
        term = Reals(self.cases, ours.dtype, [], Effort.CASTS).at(ours, index)
        try:
            found = value(term, tensors, {})
        except (ZeroDivisionError, ValueError, OverflowError):
            found = math.nan
        numbers = [item for item in operands if isinstance(item, int | float)]
        dtypes = {theirs.dtype, *(tensor.dtype for tensor in tensors)}
        wraps = torch.uint8 in dtypes and any(number < 0 for number in numbers)
        if (
            not math.isfinite(expected)
            or not math.isfinite(found)
            or wraps
            or any(abs(n) > 100 for n in numbers)
        ):
            return None  # all of which `real` leaves open
        self.counts["elements"] += 1
        if theirs.dtype.is_floating_point:
            rate = max(TOLERANCES.get(dtype, 1e-4) for dtype in dtypes)
            is_right = abs(found - expected) <= rate * (2 + abs(expected))
        else:
            is_right = (found - expected) % (
                2**64 if theirs.dtype is torch.bool else 256 ** theirs.element_size()
            ) == 0
        return not is_right and f"at {index} it is {expected}, not {float(found)}"
