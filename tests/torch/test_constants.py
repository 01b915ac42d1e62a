"""Guards and externs that read the elements of a constant, and the caches around them."""

import pytest
import torch
from fx_graphs import rewritten, traced
from torch import nn
from torch._inductor import config

import rewright

GUARDS = {
    "value_of": "all([each == 0 for each in value_of(z)])",
    "all_true": "all_true(aten.eq(z, 0))",
    "extern": "z.is_constant and is_zero(z, x)",
}
# It mixes the real tensor with a fake one.
IS_ZERO = rewright.Extern(lambda z, x: (x - z).ndim == 2 and bool((z == 0).all()), identity="1")


class Shifted(nn.Module):
    def __init__(self, zero_point):
        super().__init__()
        self.register_buffer("zero_point", zero_point)

    def forward(self, x):
        return (x - self.zero_point).sin()


@pytest.fixture
def make_pass(rules):
    def make(guard, stage):
        text = f"rule drop {{ match x - z where {GUARDS[guard]} rewrite x }}"
        if guard == "extern":
            text += "\nextern is_zero(z: Tensor, x: Tensor) -> bool"
        return rewright.Pass(rules(text), stage, externs={"is_zero": IS_ZERO})

    return make


def last_is(value, size):
    return torch.cat([torch.zeros(size - 1), torch.tensor([value])])


@pytest.mark.parametrize(
    ("guard", "size"), [("value_of", 1024), ("all_true", 8), ("all_true", 5000), ("extern", 8)]
)
def test_a_frozen_weight_is_read_and_no_cache_confuses_two(make_pass, tmp_path, guard, size):
    pipeline = rewright.Pipeline(pre_grad=["freeze", make_pass(guard, "pre_grad")], cache=tmp_path)
    x = torch.randn(2, size)
    for last, fired in (0.0, {"drop": 1}), (1.0, {}):
        model = Shifted(last_is(last, size))
        result = pipeline.run(torch.export.export(model, (x,)), "pre_grad")
        assert result.fired == fired
        torch.testing.assert_close(result.module(x), model(x))


def test_a_weight_that_is_not_frozen_is_not_read(make_pass):
    pipeline = rewright.Pipeline(pre_grad=[make_pass("all_true", "pre_grad")])
    program = torch.export.export(Shifted(torch.zeros(8)), (torch.randn(2, 8),))
    assert pipeline.run(program, "pre_grad").fired == {}


@pytest.mark.parametrize("guard", GUARDS)
@pytest.mark.parametrize(("last", "fires"), [(0.0, 1), (0.5, 0)])
def test_a_literal_is_read_after_tracing(make_pass, guard, last, fires):
    module = traced(lambda x: (x - torch.tensor([0.0, 0.0, last])).sin(), torch.randn(2, 3))
    graph_pass = make_pass(guard, "joint")
    rewritten(module, graph_pass)
    assert graph_pass.fired.get("drop", 0) == fires


def test_under_freezing_only_a_pass_that_reads_weights_bypasses_inductors_cache(make_pass):
    reading = [make_pass(guard, "post_grad") for guard in GUARDS]
    assert all(each.uuid() for each in reading)
    with config.patch(freezing=True):
        assert not any(each.uuid() for each in reading)
        assert rewright.Pass("std/masks.rw", "post_grad").uuid()
