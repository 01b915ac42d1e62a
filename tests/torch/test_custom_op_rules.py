"""Rules as the maintainer of a compiler pass writes them, run by Inductor itself on custom ops."""

import pytest
import torch
from inductor_stages import assert_same

import rewright

ops = torch.ops.kernels
library = torch.library.Library("kernels", "DEF")
STAGES = ["pre_grad", "joint", "post_grad"]


def define(schema, body, key="CompositeExplicitAutograd"):
    library.define(schema)
    library.impl(schema.partition("(")[0], body, key)


def activate(x, kind, *, gain=1.0, dims=()):
    return getattr(torch, kind)(x).flip(dims) * gain


def fill_sine(out, x):
    out.copy_(x.sin())


def sine_by_buffer(x):
    out = torch.empty_like(x)
    ops.fill_sine(out, x)
    return out


for name in "activate", "fast_activate":
    define(f"{name}(Tensor x, str kind, *, float gain=1.0, int[] dims=[]) -> Tensor", activate)
define("first_rows(Tensor x, SymInt count) -> Tensor", lambda x, count: x[:count].clone())
define("sincos(Tensor x) -> (Tensor, Tensor)", lambda x: (x.sin(), x.cos()))
define("relus(Tensor[] xs) -> Tensor[]", lambda xs: [x.relu() for x in xs])
define("total(Tensor[] xs) -> Tensor", lambda xs: torch.stack(xs).sum(0))
define("fill_sine(Tensor(a!) out, Tensor x) -> ()", fill_sine)
define("sine_by_buffer(Tensor x) -> Tensor", sine_by_buffer, "CompositeImplicitAutograd")


class Compiler:
    def __init__(self, rules, stage):
        self.rules, self.stage = rules, stage

    def fired(self, text, function, **settings):
        """How often the rule fires. One graph must give eager's results for 4 rows and for 9."""
        path = self.rules(text.replace("rule r", f"rule r in {self.stage}"))
        options = rewright.options(path, **settings)
        (graph_pass,) = options.values()
        # Aten kernels in place of generated ones spare the C++ compiler.
        options |= {"fx_graph_cache": False, "fallback_by_default": True}
        torch.compiler.reset()
        compiled = torch.compile(function, options=options, fullgraph=True)
        torch.manual_seed(0)
        with torch._functorch.config.patch(enable_autograd_cache=False):
            for rows, stance in (4, "default"), (9, "fail_on_recompile"):
                x = torch.randn(rows, 6)
                torch._dynamo.mark_dynamic(x, 0)
                with torch.compiler.set_stance(stance):
                    assert_same(compiled(x), function(x))
        return graph_pass.fired.get("r", 0)


@pytest.fixture(params=STAGES)
def compiler(request, rules):
    return Compiler(rules, request.param)


def test_a_composite_op_that_fills_a_buffer(compiler):
    rule = "rule r { match aten.sin(x) rewrite kernels.sine_by_buffer(x) }"
    assert compiler.fired(rule, lambda x: x.sin() + x) == 1


def test_padding_to_a_symbolic_size_once(compiler):
    rule = """rule r once {
        match aten.tanh(x)
        let rows = x.shape[0]
        rewrite kernels.first_rows(aten.tanh(aten.constant_pad_nd(x, [0, 0, 0, -rows % 8])), rows)
    }"""
    assert compiler.fired(rule, lambda x: x.tanh().neg()) == 1


@pytest.mark.parametrize(
    ("guard", "count"),
    [("rows <= 64", 2), ("rows % 2 == 0", 1), ("rows == 4 or not rows == 4", 0)],
)
def test_a_guard_holds_only_where_it_is_provable(rules, guard, count):
    def function(x):
        torch._check(x.shape[0] <= 32)
        return x.sin(), torch.cat([x, x]).sin()

    rule = f"""rule r {{
        match aten.sin(x)
        let rows = x.shape[0]
        where {guard}
        rewrite kernels.sincos(x)[0]
    }}"""
    assert Compiler(rules, "post_grad").fired(rule, function) == count


def test_the_host_chooses_and_other_arguments_pass_through(compiler):
    rule = """
    param kinds: list[str] = []
    extern fits(x: Tensor) -> bool
    rule r {
        match kernels.activate(x, kind, **rest)
        where kind in kinds and fits(x)
        rewrite kernels.fast_activate(x, kind, **rest)
    }"""

    def function(x):
        chosen = ops.activate(x, "sin", gain=0.5, dims=[1])
        return chosen, ops.activate(x, "cos"), ops.activate(x[0], "sin")

    fits = rewright.Extern(lambda x: x.dim() == 2, identity="matrices")
    assert compiler.fired(rule, function, params={"kinds": ["sin"]}, externs={"fits": fits}) == 1


def test_a_user_of_the_first_root_moves_after_the_second(compiler):
    rule = """rule r {
        match aten.relu(x), aten.relu(y), (difference := x - y)
        let both = kernels.relus([x, y])
        rewrite both[0], both[1], difference
    }"""

    def function(x):
        early = x.relu().exp()
        y = x.sin()
        return early, y.relu(), x - y

    assert compiler.fired(rule, function) == 1


def test_a_list_of_results_is_passed_on(compiler):
    rule = """rule r {
        match aten.cat([aten.relu(x) for x in xs], dim)
        rewrite aten.cat(kernels.relus(xs), dim)
    }"""
    assert compiler.fired(rule, lambda x: torch.cat([x.relu(), x.sin().relu()], 1)) == 1


def test_a_list_grows_with_each_rewrite(compiler):
    rule = "rule r { match kernels.total(xs) + (y: Tensor) rewrite kernels.total([*xs, y]) }"
    assert compiler.fired(rule, lambda x: x.cos() + (ops.total([x]) + x.sin()) + x) == 3


def test_an_op_variable_chooses_the_new_op(compiler):
    rule = """rule r {
        match (f := aten.amax | aten.amin)(-x, **rest)
        rewrite -(aten.amin(x, **rest) if f == aten.amax else aten.amax(x, **rest))
    }"""
    assert compiler.fired(rule, lambda x: (-x).amax(1, keepdim=True) + (-x.sin()).amin()) == 2
