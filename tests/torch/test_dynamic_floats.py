"""Rules fire on floats that Dynamo has left dynamic, and a changed float is never missed."""

import pytest
import torch
import torch.nn.functional as F
from tiny_models import batch_for, tiny_model
from torch._dynamo.utils import counters
from torch._functorch.aot_autograd import make_boxed_func
from torch._inductor import compile_fx, config
from torch._inductor.fx_passes import post_grad
from torch._inductor.utils import fresh_cache
from torch.utils.checkpoint import checkpoint

import rewright

STAGES = ("pre_grad", "joint", "post_grad")
KERNEL = """
    rule r in {} {{
        match aten.rsqrt(x + (eps: Scalar))
        where eps > 0
        rewrite floats.soft_inverse(x, eps)
    }}
"""


@torch.library.custom_op("floats::soft_inverse", mutates_args=())
def soft_inverse(x: torch.Tensor, eps: float) -> torch.Tensor:
    return torch.rsqrt(x + eps)


soft_inverse.register_fake(lambda x, eps: torch.empty_like(x))
soft_inverse.register_autograd(
    lambda context, grad: (grad * -0.5 * context.saved_tensors[0] ** 3, None),
    setup_context=lambda ctx, inputs, output: ctx.save_for_backward(output),
)


class Model(torch.nn.Module):
    def __init__(self, function, **floats):
        super().__init__()
        self.function = function
        vars(self).update(floats)

    def forward(self, x):
        return self.function(self, x)


class Compiler:
    """Inductor as far as its last hook. The graph then runs as it is, so no kernel is built."""

    def __init__(self, options):
        self.options = options
        self.traces = 0
        self.graphs = []

    def __call__(self, module, inputs):
        self.traces += 1
        return compile_fx.compile_fx(module, inputs, self.finish, self.options)

    def finish(self, module, _, **flags):
        with config.patch(self.options):
            post_grad.view_to_reshape(module)
            post_grad.post_grad_passes(module, flags.get("is_inference", False))
        self.graphs.append(module)
        return make_boxed_func(module)

    def calls(self, op):
        return [sum(node.target is op for node in module.graph.nodes) for module in self.graphs]


def compiled_over(model, name, values, options, x=None, dynamic=True):
    """Sets the float to each value in turn, and compares with eager mode."""
    torch.compiler.reset()
    compiler = Compiler(options)
    compiled = torch.compile(model, backend=compiler, dynamic=dynamic, fullgraph=True)
    x = torch.rand(4, 8) + 1 if x is None else x
    for value in values:
        setattr(model, name, value)
        torch.testing.assert_close(compiled(x), model(x))
    return compiler


def written_out(model, x):
    return torch.rsqrt(x + model.eps) * model.gain


def by_hand(model, x):
    return soft_inverse(x, model.eps) * model.gain


FUSED = torch.ops.floats.soft_inverse.default
pytestmark = pytest.mark.usefixtures("fresh_compiler")


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("dynamic", [True, None], ids=["dynamic", "automatic"])
def test_a_kernel_gets_each_value_as_it_does_when_called_by_hand(rules, stage, dynamic):
    options = rewright.options(rules(KERNEL.format(stage)))
    values = (0.5, 1 / 3, 0.5, 2.0)
    ours = compiled_over(Model(written_out, gain=3.0), "eps", values, options, dynamic=dynamic)
    theirs = compiled_over(Model(by_hand, gain=3.0), "eps", values, {}, dynamic=dynamic)
    assert ours.calls(FUSED) == theirs.calls(FUSED) == [1, 1, 1]
    assert ours.traces <= 2 * len(ours.graphs)


@pytest.mark.parametrize("stage", STAGES)
def test_a_float_that_keeps_changing_is_left_dynamic_and_no_other(rules, stage):
    model = Model(lambda m, x: torch.rsqrt(torch.rsqrt(x + m.eps) + m.steady), steady=0.25)
    options = rewright.options(rules(KERNEL.format(stage)))
    for _ in "ab":  # a reset starts the count again
        compiler = compiled_over(model, "eps", [n / 7 for n in range(1, 12)], options)
        assert compiler.calls(FUSED) == [2, 2, 2, 1]


def test_the_default_rules_let_a_temperature_change_in_every_call():
    model = Model(lambda m, x: torch.softmax(x @ x.mT / m.heat, -1) @ x)
    options, x = rewright.options(), torch.rand(1, 2, 8, 16)
    compiler = compiled_over(model, "heat", [n / 7 for n in range(1, 12)], options, x, None)
    assert options["pre_grad_custom_pass"].fired == {"fuse_attention": 4}
    assert len(compiler.graphs) == 5


@pytest.mark.parametrize("stage", STAGES)
def test_a_float_that_no_rule_needs_stays_dynamic(rules, stage):
    passes_on = f"rule s in {stage} once {{ match aten.rsqrt(x) * k rewrite k * aten.rsqrt(x) }}"
    for text, traces in (KERNEL.format(stage), 2), (passes_on, 1):
        options = rewright.options(rules(text))
        compiler = compiled_over(Model(written_out, eps=0.5), "gain", (2.0, 3.0, 4.0), options)
        assert (compiler.traces, len(compiler.graphs)) == (traces, 1)
        assert any(each.fired for each in options.values())


@pytest.mark.parametrize("stage", STAGES)
def test_a_guard_is_judged_for_each_value(rules, stage):
    options = rewright.options(rules(KERNEL.format(stage)))
    compiler = compiled_over(Model(written_out, gain=3.0), "eps", (0.5, -0.5), options)
    assert compiler.calls(FUSED) == [1, 0]


@pytest.mark.parametrize("stage", STAGES)
def test_arithmetic_on_floats_in_half_precision(rules, stage):
    model = Model(lambda m, x: torch.rsqrt(x + 1 / (m.eps * m.times)), times=2.0)
    x = torch.ones(4, 8, dtype=torch.bfloat16)
    options = rewright.options(rules(KERNEL.format(stage)))
    assert compiled_over(model, "eps", (0.5, 0.25), options, x).calls(FUSED) == [1, 1]


@pytest.mark.parametrize("stage", STAGES)
def test_gradients_follow_the_float(rules, stage):
    model = Model(written_out, gain=3.0)
    compiler = Compiler(rewright.options(rules(KERNEL.format(stage))))
    compiled = torch.compile(model, backend=compiler, dynamic=True)
    x = torch.rand(4, 8, requires_grad=True)
    for model.eps in 0.5, 2.0:
        ours, theirs = (torch.autograd.grad(f(x).sum(), x) for f in (compiled, model))
        torch.testing.assert_close(ours, theirs)
    assert sum(compiler.calls(FUSED)) >= 2


def test_a_factor_that_was_one_does_not_recompile_for_every_later_value():
    options = rewright.options("std/identities.rw")
    model = Model(lambda m, x: (x.sin() * m.gain).cos())
    compiler = compiled_over(model, "gain", (1.0, 0.9, 0.8, 0.7), options)
    assert compiler.calls(torch.ops.aten.mul.Tensor) == [0, 1]


def test_a_rule_that_only_looks_at_the_float(rules):
    path = rules("""
        rule r in pre_grad {
            match aten.abs(e := shared(aten.exp(x) + (eps: Scalar)))
            where eps >= 0
            rewrite e
        }
    """)
    model = Model(lambda m, x: (e := x.exp() + m.eps).abs() * m.gain + e, eps=0.5, gain=2.0)
    compiler = compiled_over(model, "gain", (2.0, 3.0), rewright.options(path))
    assert compiler.calls(torch.ops.aten.abs.default) == [0]
    compiler = compiled_over(model, "eps", (0.5, -5.0), rewright.options(path))
    assert compiler.calls(torch.ops.aten.abs.default) == [0, 1]


def test_one_restart_serves_all_subgraphs_and_pytorch_too(rules):
    def function(model, x):
        x = x * model.first * model.eps
        for eps in model.first, model.eps:
            x = checkpoint(lambda y, eps=eps: torch.rsqrt(y + eps), x, use_reentrant=False)
        return F.layer_norm(x, [8], eps=model.last)

    options = rewright.options(rules(KERNEL.format("pre_grad")))
    compiler = compiled_over(Model(function, first=0.25, last=0.1), "eps", (0.5, 2.0), options)
    assert (compiler.calls(FUSED), compiler.traces) == ([2, 2], 4)


def test_a_float_that_tracing_has_guarded_needs_no_restart(rules):
    graph_pass = rewright.Pass(
        rules("""
            rule r {
                match aten.layer_norm(aten.dropout(x, 0, _), shape, None, None, eps)
                rewrite aten.layer_norm(x, shape, None, None, eps)
            }
        """),
        "pre_grad",
    )
    traces = []

    def backend(module, _):
        traces.append(graph_pass(module.graph))
        module.recompile()
        return module

    model = Model(lambda m, x: F.layer_norm(F.dropout(x, m.p), [8], eps=m.eps), p=0.0)
    compiled, x = torch.compile(model, backend=backend, dynamic=True), torch.rand(4, 8)
    for model.eps in 1 / 3, 2.0:
        torch.testing.assert_close(compiled(x), model(x))
    assert (graph_pass.fired, len(traces)) == ({"r": 2}, 2)


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("cached", [True, False])
def test_inductor_and_its_caches_never_give_an_old_value(rules, stage, cached):
    # The fused graph is one call, so there is no kernel to build.
    model, x = Model(lambda m, x: torch.rsqrt(x + m.eps)), torch.rand(4, 8)
    options = rewright.options(rules(KERNEL.format(stage)))
    with (
        fresh_cache(),
        config.patch(fx_graph_cache=cached),
        torch._functorch.config.patch(enable_autograd_cache=cached),
    ):
        for values in (0.5, 2.0), (2.0, 1 / 3, 0.5):
            torch.compiler.reset()
            counters.clear()
            compiled = torch.compile(model, options=options, dynamic=True)
            for model.eps in values:
                torch.testing.assert_close(compiled(x), model(x))
    assert counters["inductor"]["fxgraph_cache_hit"] == (2 if cached else 0)
    assert all(each.fired for each in options.values())


@pytest.fixture
def without_restarts(monkeypatch):
    monkeypatch.setenv("TENSORIFY_PYTHON_SCALARS", "0")
    if torch.__version__ < "2.13":
        yield
        return
    forget_the_setting = torch._dynamo.utils._is_tensorify_enabled.cache_clear
    forget_the_setting()
    yield
    forget_the_setting()


def test_a_float_stays_dynamic_if_a_user_has_turned_off_the_restarts(rules, without_restarts):
    """From PyTorch 2.12 on, the caches would store its value under the key of the dynamic graph."""
    options = rewright.options(rules(KERNEL.format("pre_grad")))
    compiler = compiled_over(Model(written_out, gain=3.0), "eps", (0.5, 2.0), options)
    assert any(compiler.calls(FUSED)) == (torch.__version__ < "2.12")


def test_llama_fires_what_it_fires_with_static_floats():
    model = tiny_model("llama")
    batch = batch_for(model)
    fired = []
    for dynamic in False, True:
        torch.compiler.reset()
        options = rewright.options(["std/norms.rw", "std/attention.rw"])
        compiled = torch.compile(model, backend=Compiler(options), dynamic=dynamic)
        with torch.no_grad():
            torch.testing.assert_close(compiled(**batch)[0], model(**batch)[0])
        fired.append({hook: each.fired for hook, each in options.items()})
    assert fired[0] == fired[1]
    assert {"fuse_rms_norm_core", "fuse_attention"} <= fired[0]["pre_grad_custom_pass"].keys()
