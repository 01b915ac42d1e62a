"""The example that takes the bias out of addmm, on graphs traced for a GPU and run on the CPU."""

import pytest
import torch
from inductor_stages import EXAMPLES
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

import rewright

aten = torch.ops.aten


def rewritten(function, device="cuda", dtype=torch.float32, bias=(4,), **params):
    """The rules that fire, and the ops that are left."""
    torch.manual_seed(0)
    inputs = [torch.randn(shape, dtype=dtype) for shape in [bias, (2, 3), (3, 4)]]
    with FakeTensorMode():
        module = make_fx(function)(
            *[torch.empty(x.shape, dtype=dtype, device=device) for x in inputs]
        )
    graph_pass = rewright.Pass(EXAMPLES / "addmm.rw", "post_grad", params=params)
    graph_pass(module.graph)
    module.recompile()
    tolerance = 1e-2 if dtype == torch.float16 else 1e-5
    torch.testing.assert_close(module(*inputs), function(*inputs), atol=tolerance, rtol=tolerance)
    calls = [node for node in module.graph.nodes if node.op == "call_function"]
    return graph_pass.fired, sorted(node.target._opname for node in calls)


def activated(c, a, b):
    return torch.addmm(c, a, b).relu()


@pytest.mark.parametrize(
    ("factors", "left"),
    [
        ({}, ["add", "mm", "relu"]),
        ({"alpha": 2}, ["add", "mm", "mul", "relu"]),
        ({"alpha": 0.5, "beta": 3}, ["add", "mm", "mul", "mul", "relu"]),
        ({"beta": 0}, ["mm", "relu"]),
    ],
    ids=str,
)
def test_only_the_needed_factors_are_applied(factors, left):
    outcome = rewritten(lambda c, a, b: torch.addmm(c, a, b, **factors).relu())
    assert outcome == ({"unfuse_addmm": 1}, left)


def test_on_the_cpu_it_stays():
    assert rewritten(activated, device="cpu") == ({}, ["addmm", "relu"])


def test_one_user_that_is_not_pointwise_keeps_it():
    def two_users(c, a, b):
        result = torch.addmm(c, a, b)
        return result.relu(), result.sum()

    assert rewritten(two_users) == ({}, ["addmm", "relu", "sum"])


@pytest.mark.parametrize(("bias", "fired"), [((2, 4), {}), ((1, 4), {"unfuse_addmm": 1})])
def test_a_computed_addend_is_a_bias_only_if_it_is_broadcast(bias, fired):
    assert rewritten(lambda c, a, b: activated(c.sin(), a, b), bias=bias)[0] == fired


@pytest.mark.parametrize(("keep", "fired"), [(True, {}), (False, {"unfuse_addmm": 1})])
def test_the_host_decides_for_half_precision(keep, fired):
    outcome = rewritten(activated, dtype=torch.float16, std_keep_addmm_fused_for_half_dtypes=keep)
    assert outcome[0] == fired


def test_each_direction_leaves_the_other_its_sites():
    def both(c, a, b):
        return activated(c, a, b), (a @ b + c).sum()

    assert rewritten(both)[0] == {"unfuse_addmm": 1, "fuse_addmm": 1}
