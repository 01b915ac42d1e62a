"""With Inductor's freezing on, the default rules join and fold weights, and only then."""

import contextlib

import pytest
import torch
import torch.nn.functional as F
from tiny_models import batch_for, tiny_model
from torch import nn
from torch._inductor import compile_fx, config

import rewright

aten = torch.ops.aten
RULES = "std/speed.rw"
pytestmark = pytest.mark.usefixtures("fresh_compiler")


def run(model, *args, rules=RULES, freezing=True, extra=None, dynamic=None, **kwargs):
    """Compares with eager mode. Gives what fired, and the ops of the graph that Inductor lowers."""
    options, ops = rewright.options(rules), []

    def finish(module, _, **flags):
        ops.extend(node.target for node in module.graph.nodes if node.op == "call_function")
        return torch._functorch.aot_autograd.make_boxed_func(module)

    def backend(module, inputs):
        return compile_fx.compile_fx(module, inputs, finish, options | (extra or {}))

    torch.compiler.reset()
    with config.patch({"freezing": freezing, "cpp.weight_prepack": False}):
        ours = torch.compile(model, backend=backend, dynamic=dynamic)(*args, **kwargs)
    torch.testing.assert_close(
        ours, model(*args, **kwargs), atol=1e-4, rtol=2e-2, check_stride=True
    )
    return options["joint_custom_pre_pass"].fired, ops


def products(ops):
    return ops.count(aten.mm.default) + ops.count(aten.addmm.default)


class Projections(nn.Module):
    def __init__(self, then=None):
        super().__init__()
        self.q, self.k, self.v = nn.Linear(8, 16), nn.Linear(8, 8, bias=False), nn.Linear(8, 8)
        self.then = then

    def forward(self, x):
        results = self.q(x).sin(), self.k(x).sin(), self.v(x).sin()
        return results, self.then and self.then(self)


X = torch.randn(2, 3, 8)


@pytest.mark.parametrize("autocast", [False, True])
@pytest.mark.parametrize("dynamic", [False, True])
@torch.no_grad()
def test_one_product_is_left_and_no_work_on_weights(autocast, dynamic):
    with torch.autocast("cpu") if autocast else contextlib.nullcontext():
        model = Projections()
        for weight in model.parameters():
            weight.copy_(torch.randint(-2, 3, weight.shape) / 2)
        fired, ops = run(model, X.round(), dynamic=dynamic)
    assert (fired, products(ops)) == ({"join_weights": 1}, 1)
    assert not {aten.cat.default, aten.permute.default, aten.sum.dim_IntList} & set(ops)


@pytest.mark.parametrize("dynamic", [False, True])
@torch.no_grad()
def test_a_factor_and_a_shift_are_folded(dynamic):
    class Scaled(nn.Linear):
        def forward(self, x):
            return super().forward(x) * self.factor + self.shift

    model = Scaled(8, 8)
    model.factor, model.shift = 0.25, nn.Parameter(torch.randn(8))
    fired, ops = run(model, X, dynamic=dynamic)
    assert fired == {"scale_weights": 1, "shift_bias": 1}
    assert not {aten.mul.Tensor, aten.add.Tensor} & set(ops)


@torch.no_grad()
def test_nothing_fires_without_freezing():
    assert run(Projections(), X, freezing=False)[0] == {}


@torch.no_grad()
def test_constants_that_inductor_does_not_fold_are_not_joined():
    model = nn.Linear(8, 8)
    assert run(lambda x: model((x @ torch.eye(8)).sin() + x @ torch.ones(8, 8)), X)[0] == {}


@torch.no_grad()
def test_freezing_as_an_option_comes_too_late_to_freeze_anything():
    fired, ops = run(Projections(), X, freezing=False, extra={"freezing": True})
    assert (fired, ops.count(aten.permute.default)) == ({}, 3)


def test_nothing_fires_in_training():
    assert run(Projections(), X)[0] == {}


@pytest.mark.parametrize(
    "then",
    [lambda m: m.k.weight.clamp_(-1, 1).sum(), lambda m: m.k.weight[0]],
    ids=["written", "aliased"],
)
@torch.no_grad()
def test_a_weight_that_stays_an_input_is_left_out(then):
    _, ops = run(Projections(then), X)
    assert (products(ops), aten.cat.default in ops) == (2, False)


@torch.no_grad()
def test_a_product_that_is_returned_keeps_its_strides():
    class Returning(Projections):
        def forward(self, x):
            return self.q(x).sin(), self.k(x).sin(), self.v(x).mT

    assert products(run(Returning(), X)[1]) == 2


@torch.no_grad()
def test_quantized_weights_are_not_joined():
    class Quantized(nn.Module):
        def __init__(self):
            super().__init__()
            self.a, self.b = (nn.Buffer(torch.randint(9, (8, 8), dtype=torch.int8)) for _ in "ab")

        def forward(self, x):
            return F.linear(x, self.a.float()) * F.linear(x, self.b.float())

    assert aten.cat.default not in run(Quantized(), X)[1]


@torch.no_grad()
def test_the_frozen_rules_fire_before_the_folding():
    fired, ops = run(Projections(), X, rules="std/frozen.rw")
    assert (fired["concat_addmm_weights"], aten.cat.default in ops) == (1, False)


@torch.no_grad()
def test_llama_has_four_products_a_layer():
    model = tiny_model("llama", attn_implementation="sdpa")
    fired, ops = run(model, **batch_for(model))
    assert (fired["join_weights"], products(ops)) == (4, 8)


@torch.no_grad()
def test_inductor_with_its_caches_follows_the_weights_and_the_setting():
    class Scores(Projections):
        def forward(self, x):
            return self.k(x) @ self.v(x).mT  # library calls, so there is no kernel to build

    options = rewright.options()
    assert all(each.uuid() for each in options.values())
    with (
        torch._inductor.utils.fresh_cache(),
        config.patch(fx_graph_cache=True),
        torch._functorch.config.patch(enable_autograd_cache=True),
    ):
        for freezing, joins in (False, 0), (True, 1), (True, 2), (False, 2):
            torch.compiler.reset()
            model = Scores()
            with config.patch(freezing=freezing):
                torch.testing.assert_close(torch.compile(model, options=options)(X), model(X))
            assert options["joint_custom_pre_pass"].fired.get("join_weights", 0) == joins
