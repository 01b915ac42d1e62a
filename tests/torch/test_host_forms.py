"""What only a live graph has: the names of modules, Triton kernels, and tensor subclasses."""

from types import SimpleNamespace

import pytest
import torch
from inductor_stages import apply, staged
from torch._higher_order_ops.triton_kernel_wrap import (
    kernel_side_table,
    triton_kernel_wrapper_functional,
)
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.two_tensor import TwoTensor

import rewright


class Leaf(torch.nn.Module):
    def forward(self, x):
        return x.sin()


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.ModuleList([torch.nn.Sequential(Leaf()) for _ in range(2)])
        self.heads = torch.nn.ModuleDict({"a-b": Leaf()})
        self.lm_head = Leaf()

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        return self.lm_head(self.heads["a-b"](x)).sin()


@pytest.mark.parametrize("source", ["export", "pre_grad", "post_grad"])
def test_a_guard_sees_the_name_of_the_module(rules, source):
    seen = set()
    text = """
        extern note(name: str) -> bool
        rule r {
            match (y := aten.sin(x))
            let name = y.meta("engine.module")
            where note(name) and "lm_head" not in name
            rewrite -aten.cos(x + math.pi / 2)
        }"""
    externs = {"note": rewright.Extern(lambda name: seen.add(name) is None, identity="note")}
    if source == "export":
        outcome = rewright.Pass(rules(text), "pre_grad", externs=externs)
        outcome(torch.export.export(Model(), (torch.rand(2),)).graph)
    else:
        outcome = apply(rules(text), Model(), torch.rand(2), stage=source, externs=externs)
    assert seen == {"layers.0.0", "layers.1.0", "heads.a-b", "lm_head", ""}
    assert outcome.fired == {"r": 4}


def test_a_rule_that_reads_the_name_has_no_cache_key(rules):
    text = 'rule r { match (y := -x) where y.meta("engine.module") == "a" rewrite x * -1 }'
    assert rewright.Pass(rules(text), "post_grad").uuid() is None


def test_a_guard_goes_through_the_keys_of_a_dict(rules):
    text = """rule r {
        match (y := aten.sin(x))
        where not any(["lm_head" in key for key in y.meta("nn_module_stack")])
        rewrite aten.cos(x)
    }"""
    graph_pass = rewright.Pass(rules(text), "pre_grad")
    graph_pass(torch.export.export(Model(), (torch.rand(2),)).graph)
    assert (graph_pass.fired, graph_pass.refused) == ({"r": 4}, {"guard": 1})


def launcher(function, monkeypatch):
    """Traces as a launch of a Triton kernel does. The table gets a stand-in for the kernel."""
    index = len(kernel_side_table.id_to_kernel) + 1000
    autotuner = SimpleNamespace(fn=SimpleNamespace(fn=function))
    monkeypatch.setitem(kernel_side_table.id_to_kernel, index, autotuner)

    def launch(x):
        return triton_kernel_wrapper_functional(
            kernel_idx=index,
            constant_args_idx=0,
            grid=[(1, 1, 1)],
            tma_descriptor_metadata={},
            kwargs={"x": x, "out": torch.empty_like(x), "n": x.numel()},
            tensors_to_clone=["out"],
        )["out"]

    return launch


def silu_kernel():
    pass


def gelu_kernel():
    pass


def test_a_pattern_names_a_triton_kernel(rules, monkeypatch):
    silu, gelu = launcher(silu_kernel, monkeypatch), launcher(gelu_kernel, monkeypatch)
    module = make_fx(lambda x, y: silu(x) * y + gelu(y) * x, tracing_mode="fake")(*torch.rand(2, 4))
    text = """rule r {
        let call = higher_order.triton_kernel_wrapper_functional(kwargs=arguments, ...)
        match call["out"] * y
        where call.meta("engine.kernel") == "silu_kernel"
        rewrite aten.silu(arguments["x"]) * y
    }"""
    graph_pass = rewright.Pass(rules(text), "post_grad")
    graph_pass(module.graph)
    assert (graph_pass.fired, graph_pass.refused) == ({"r": 1}, {"guard": 1})
    targets = [node.target for node in module.graph.nodes]
    assert targets.count(triton_kernel_wrapper_functional) == 1


def test_a_triton_op_is_traced_in_a_replacement(rules, monkeypatch):
    launch = launcher(silu_kernel, monkeypatch)

    @torch.library.triton_op("launches::sin", mutates_args=())
    def sin(x: torch.Tensor) -> torch.Tensor:
        return launch(x)

    module = make_fx(lambda x: x.sin().sin() + 1, tracing_mode="symbolic")(torch.rand(4))
    text = (
        "op launches::sin { tags composite } rule r { match aten.sin(x) rewrite launches.sin(x) }"
    )
    graph_pass = rewright.Pass(rules(text), "post_grad")
    graph_pass(module.graph)
    module.graph.lint()
    assert graph_pass.fired == {"r": 2}
    calls = module.graph.find_nodes(op="call_function", target=triton_kernel_wrapper_functional)
    values = [user.meta["val"] for call in calls for user in call.users]
    assert [call.meta["val"]["out"] for call in calls] == values
    assert len({value.untyped_storage()._cdata for value in values}) == 2


def test_a_pre_grad_rule_on_a_graph_of_subclasses_alone():
    graph_pass = rewright.Pass("std/norms.rw", "pre_grad")
    compiled, _ = staged(graph_pass, "pre_grad", lambda t: t.sqrt().reciprocal())
    x = TwoTensor(torch.rand(4) + 1, torch.rand(4) + 1)
    torch.testing.assert_close(compiled(x).a, x.a.rsqrt())
    assert graph_pass.fired == {"fuse_rsqrt": 1}
