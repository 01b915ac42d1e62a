"""The audit of rules/torch/meanings/: what the prover believes an op computes is what it does."""

import itertools
import math
from collections import Counter

import pytest
import torch
from meaning_audit.audit import Audit, meant_ops

from rewright._check.prove import bits, memory
from rewright._check.prove.cases import Cases
from rewright._check.prove.declarations import shipped
from rewright._check.prove.dtypes import USUAL
from rewright._check.prove.interpreter import Interpreter
from rewright._check.prove.primitives import Primitives
from rewright._check.prove.values import Tensor

SHARDS = 4
WITHOUT_ELEMENTS = {"aten.empty", "aten.empty_like", "aten.new_empty"}
LITERAL_OPS = ["add", "sub", "mul", "div", "eq", "lt", "ge", "bitwise_and", "logical_or"]

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("shard", range(SHARDS))
def test_each_meaning_agrees_with_pytorch(shard):
    audits = [Audit(op).run(60) for op in meant_ops()[shard::SHARDS]]
    assert [fault for audit in audits for fault in audit.faults] == []
    unread = {audit.op.title for audit in audits if audit.counts["elements"] == 0}
    assert unread <= WITHOUT_ELEMENTS
    counts = sum((audit.counts for audit in audits), Counter())
    assert min(counts["invalid"], counts["empty"]) > 200


def test_the_audit_finds_a_false_meaning(monkeypatch):
    ops = shipped().ops
    monkeypatch.setitem(
        ops["aten::floor.default"].clauses, "means", ops["aten::trunc.default"].clauses["means"]
    )
    monkeypatch.setitem(
        ops["aten::mm.default"].clauses, "means", ops["aten::matmul.default"].clauses["means"]
    )
    assert any(": at (" in fault for fault in Audit(ops["aten::floor.default"]).run(60).faults)
    assert any(
        "PyTorch rejects" in fault for fault in Audit(ops["aten::mm.default"]).run(60).faults
    )


def corners(dtype):
    if dtype.is_floating_point:
        info = torch.finfo(dtype)
        numbers = [
            -0.0,
            0.1,
            -3.0,
            1 + 2**-11 + 2**-30,
            info.max,
            info.tiny / 4,
            -math.inf,
            math.nan,
        ]
        return torch.tensor(numbers, dtype=torch.float64).to(dtype)
    if dtype is torch.bool:
        return torch.tensor([False, True])
    return torch.tensor([0, 3, torch.iinfo(dtype).min, torch.iinfo(dtype).max], dtype=dtype)


def hex_of(number):
    if number.dtype is torch.bool:
        return f"#b{int(number)}"
    return f"#x{bytes(reversed(number.reshape(1).view(torch.uint8).tolist())).hex()}"


def wrong_bits(cases, name, columns, *more):
    """Whether z3's account of an op differs from PyTorch's result in any row."""
    try:
        results = getattr(torch.ops.aten, name)(*columns, *more)
    except RuntimeError:
        return False
    operands = [
        Tensor((2,), column.dtype, lambda r, at, i=i, column=column: r.input(i, column.dtype, at))
        for i, column in enumerate([*columns, results])
    ]
    calls = Interpreter(Primitives(cases), shipped()).calls
    reader, script = bits.Bits(cases), bits._Script({})
    try:
        ours = script.text(
            reader.at(calls.call(f"aten::{name}", [*operands[:-1], *more], {}), (0,))
        )
    except bits.Inexact:
        return False
    theirs = script.text(reader.at(operands[-1], (0,)))
    names = [f"b{reader.leaves[i, (0,)]}" for i in range(len(operands))]
    rows = zip(*columns, results, strict=True)
    lets = [" ".join(map("({} {})".format, names, map(hex_of, row))) for row in rows]
    claims = " ".join(f"(let ({each}) (= {ours} {theirs}))" for each in lets)
    return cases.solver.check(f"(assert (not (and {claims})))", 10**7)[0] != "unsat"


@pytest.mark.parametrize("dtype", USUAL)
def test_bits_are_those_of_pytorch(dtype):
    memory.forget()
    cases, values = Cases(), corners(dtype)
    wrong = [name for name in ("neg", "abs", "logical_not") if wrong_bits(cases, name, [values])]
    for other in USUAL:
        in_range = values[(values.double() > -1) & (values.double() < 100)]
        is_defined = other.is_floating_point or not dtype.is_floating_point or other is torch.bool
        wrong += [other] * wrong_bits(cases, "to", [values if is_defined else in_range], other)
    for name, other in itertools.product(LITERAL_OPS, (dtype, torch.float32, torch.int16)):
        others = corners(other)
        columns = [values.repeat_interleave(len(others)), others.repeat(len(values))]
        wrong += [(name, other)] * wrong_bits(cases, name, columns)
    assert wrong == []
