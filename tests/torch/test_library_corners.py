"""The library's rules where sizes are empty, and where half precision has little range."""

import pytest
import torch
import torch.nn.functional as F
from fx_graphs import captured, rewritten
from torch import nn

import rewright


def layer_norm(x, w):
    centered = x - x.mean(-1, keepdim=True)
    return centered / torch.sqrt(centered.pow(2).mean(-1, keepdim=True) + 1e-5) * w + w


def rms_norm(x, w):
    wide = x.float()
    return (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype) * w


def gelu(x, w):
    return 0.5 * x * (1 + torch.tanh(0.7978845608028654 * (x + 0.044715 * x**3))) * w


PROGRAMS = {
    "layer_norm": layer_norm,
    "rms_norm": rms_norm,
    "gelu": gelu,
    "silu": lambda x, w: x * x.sigmoid() * w,
    "rsqrt": lambda x, w: 1 / (x * x + 1).sqrt() * w,
    "addmm": lambda x, w: x.t() @ x + w,
    "linear": lambda x, w: F.linear(x.t(), x.t()) + w,
    "split": lambda x, w: torch.cat(x.split([0, x.shape[1]], 1), 1) * w,
    "cats": lambda x, w: torch.cat([torch.cat([x, x]), w[None]]),
    "reshapes": lambda x, w: x.reshape(x.numel()).reshape(x.shape) * w,
}


def results(function, inputs):
    """Its value, and its gradients."""
    inputs = [each.detach().requires_grad_() for each in inputs]
    result = function(*inputs)
    result = result[0] if isinstance(result, tuple) else result
    return result, torch.autograd.grad(result.sum(), inputs)


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((0, 4), torch.float32),
        ((3, 0), torch.float32),
        ((0, 0), torch.float32),
        ((3, 4), torch.float16),
        ((3, 4), torch.bfloat16),
    ],
)
def test_exact_rules_keep_values_and_gradients(name, shape, dtype):
    torch.manual_seed(0)
    inputs = [torch.randn(size).to(dtype).requires_grad_() for size in (shape, shape[1:])]
    module = captured(PROGRAMS[name], *inputs)
    expected = results(module, inputs)
    graph_pass = rewright.Pass("std/all.rw", "pre_grad")
    rewritten(module, graph_pass)
    assert graph_pass.fired or name == "layer_norm"
    tolerance = 8 * torch.finfo(dtype).eps
    torch.testing.assert_close(results(module, inputs), expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("decomposed", [False, True])
@pytest.mark.parametrize("affine", [False, True])
def test_batch_norm_is_folded_in_a_wider_dtype(dtype, decomposed, affine):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv1d(3, 4, 3, bias=False), nn.BatchNorm1d(4, 1e-8, affine=affine))
    with torch.no_grad():
        model[0].weight[0] = model[1].running_var[0] = 0
    model, x = model.to(dtype).eval(), torch.randn(2, 3, 5).to(dtype)
    program = torch.export.export(model, (x,))
    program = program.run_decompositions() if decomposed else program
    result = rewright.Pipeline(pre_grad=["freeze", "std/frozen.rw"]).run(program, "pre_grad")
    assert result.fired
    torch.testing.assert_close(result.module(x), model(x), rtol=2e-2, atol=2e-2)
