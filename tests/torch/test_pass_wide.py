"""Live graphs with calls that have hundreds of operands or results."""

import importlib
from pathlib import Path

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.utils._pytree import tree_leaves

import rewright


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "bench")
    return importlib.import_module("live_growth")


def rewritten(bench, name, steps, rules=None, **options):
    """The pass, once it has kept the program's outputs and its writes to the inputs."""
    case = bench.CASES[name]
    program = case.make(steps)
    module = bench.trace(program)
    inputs = [torch.randn(shape) for shape in program.inputs.values()]

    def run():
        copies = [each.clone() for each in inputs]
        return module(*copies), copies

    expected = run()
    rewrite = rewright.Pass(rewright.Text(rules or case.rules), case.stages[-1], **options)
    rewrite(module.graph)
    module.recompile()
    torch.testing.assert_close(run(), expected)
    return rewrite, module


def test_a_result_that_fails_is_not_tried_again_for_each_that_fires(bench):
    asked = []
    rules = """extern odd(i: int) -> bool
        rule row { match shared(aten.unbind(x))[i] where odd(i) rewrite aten.select(x, 0, i) }"""
    externs = {"odd": lambda i: asked.append(i) or i % 2 == 1}
    rewrite, _ = rewritten(bench, "odd_rows", 100, rules, externs=externs)
    assert rewrite.fired == {"row": 100}
    assert 200 <= len(asked) <= 500


@pytest.mark.parametrize("name", ["foreach_step", "foreach_update"])
def test_every_operand_of_a_foreach_op_may_get_other_strides(bench, name):
    rewrite, module = rewritten(bench, name, 250)
    assert (rewrite.fired, rewrite.refused) == ({"drop": 250}, {})

    def strides():
        values = tree_leaves([node.meta.get("val") for node in module.graph.nodes])
        return [value.stride() for value in values if value is not None]

    stated = strides()
    bench.FakeTensorProp(module, FakeTensorMode()).propagate(*torch.empty(500, 4, 4))
    assert stated == strides()


def test_a_split_is_made_anew_only_within_the_budget(bench):
    rewrite, _ = rewritten(bench, "split_pieces", 70)
    assert (rewrite.fired, rewrite.refused) == ({"merge": 70}, {})
    rewrite, _ = rewritten(bench, "split_pieces", 250)
    assert 64 < rewrite.fired["merge"] < 200
    assert rewrite.refused == {"budget": 250 - rewrite.fired["merge"]}
