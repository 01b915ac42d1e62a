"""Patterns as they are written for register_replacement, each with a model to try it on."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import server_ops
import torch
import torch.nn.functional as F
from torch import empty, randn
from torch._higher_order_ops.auto_functionalize import auto_functionalized, auto_functionalized_v2
from torch._inductor.fx_passes.post_grad import view_to_reshape
from torch._inductor.pattern_matcher import fwd_only

FP8 = server_ops.FP8
kernels = torch.ops._C


@dataclass
class Case:
    """`inputs` gives several lists of arguments for the model, each with the count that is due."""

    search: Callable
    replace: Callable
    examples: list
    inputs: Callable
    model: Callable | None = None
    settings: dict = field(default_factory=dict)
    trace: Callable | None = None
    version: int = 1  # of auto_functionalized in the graph

    def registered(self, module):
        patterns = module.PatternMatcherPass()
        trace = self.trace or module.fwd_only
        module.register_replacement(
            self.search, self.replace, self.examples, trace, patterns, **self.settings
        )
        return patterns


def norm(x, weight, eps):
    wide = x.float()
    return (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + eps)).to(x.dtype) * weight


def halves(x):
    half = x.shape[-1] // 2
    return F.silu(x[..., :half]) * x[..., half:]


def halves_by_kernel(x):
    result = torch.empty([*x.shape[:-1], x.shape[-1] // 2], dtype=x.dtype)
    server_ops.silu_and_mul(result, x)
    return result


def activate_and_quantize(result, buffer, input, scale):
    first = auto_functionalized(kernels.silu_and_mul.default, result=buffer, input=input)
    quant = kernels.static_scaled_fp8_quant.default
    return auto_functionalized(quant, result=result, input=first[1], scale=scale)[1]


def activate_quantized(result, buffer, input, scale):
    fused = kernels.silu_and_mul_quant.default
    return auto_functionalized(fused, result=result, input=input, scale=scale)[1]


def activate_by_bases(buffer, input):
    op = kernels.silu_and_mul.default
    return auto_functionalized_v2(op, input=input, _result_base_index=0, _all_bases=[buffer])[1]


def mlp(x, scale):
    activation = halves_by_kernel(x)
    result = torch.empty(activation.shape, dtype=FP8)
    server_ops.static_scaled_fp8_quant(result, activation, scale)
    return result.float()


class AddNorm:
    def __init__(self, eps):
        self.eps = eps

    def search(self, x, residual, weight):
        total = x + residual
        return norm(total, weight, self.eps), total

    def replace(self, x, residual, weight):
        fused = kernels.fused_add_rms_norm.default
        call = auto_functionalized(
            fused, input=x, residual=residual, weight=weight, epsilon=self.eps
        )
        return call[1], call[2]

    def model(self, x, residual, weight):
        for _ in range(3):
            x, residual = self.search(x.sin(), residual, weight)
        return x, residual


def with_reshapes(*arguments, **settings):
    module = fwd_only(*arguments, **settings)
    view_to_reshape(module)
    return module


def by_size(x):
    if x.shape[0] > 4:
        return x.mean(0) * x.shape[0] * 2
    return (x + x).sum(0)


def is_wide(match):
    assert match.nodes[-1] is match.output_node() is match.output_nodes()[0]
    return match.kwargs["x"].meta["val"].shape[-1] >= 8


def shapes(*listed, dtype=torch.float32):
    return [randn(shape, dtype=dtype) for shape in listed]


BF16 = torch.bfloat16
ADD_NORM = AddNorm(1e-6)
CASES = {
    "scalar": Case(
        norm,
        lambda x, weight, eps: server_ops.kernel_rms_norm(x, weight, eps),
        [empty(4, 8, dtype=BF16), empty(8, dtype=BF16)],
        lambda: [
            (shapes((3, 16), 16, dtype=BF16), 2),
            (shapes((2, 3, 4), 4, dtype=torch.float16), 2),
            (shapes((3, 16), 16), 0),
        ],
        lambda x, w: norm(norm(x, w, 1e-5).sin(), w, 0.25),
        {"scalar_workaround": {"eps": 0.123}},
    ),
    "derived scalar": Case(
        lambda x, k: x.sin() / k,
        lambda x, k: x.sin() * (1 / k),
        [empty(4, 8)],
        lambda: [(shapes((3, 5)), 2)],
        lambda x: x.sin() / 3.0 + x.cos().sin() / 8,
        {"scalar_workaround": {"k": 0.77}},
    ),
    "constant": Case(
        lambda x: x.relu() * 2,
        lambda x: x.abs() + x,
        [empty(4, 8)],
        lambda: [(shapes((3, 5)), 1)],
        lambda x: (x.relu() * 2, x.sin().relu() * 3),
    ),
    "halves": Case(
        halves,
        halves_by_kernel,
        [empty(4, 8)],
        lambda: [(shapes((3, 20)), 1), (shapes((2, 3, 6)), 1), (shapes((1, 2)), 1)],
    ),
    "wrapped": Case(
        activate_and_quantize,
        activate_quantized,
        [empty(5, 4, dtype=FP8), empty(5, 4), empty(5, 8), empty(1)],
        lambda: [([randn(3, 12), torch.ones(1)], 1), ([randn(2, 3, 4), torch.ones(())], 1)],
        mlp,
    ),
    "wrapped by bases": Case(
        activate_by_bases,
        lambda buffer, input: halves(input),
        [empty(5, 4), empty(5, 8)],
        lambda: [(shapes((3, 12)), 1)],
        halves_by_kernel,
        version=2,
    ),
    "two results": Case(
        ADD_NORM.search,
        ADD_NORM.replace,
        [empty(4, 8), empty(4, 8), empty(8)],
        lambda: [(shapes((3, 6), (3, 6), 6), 3), (shapes((2, 3, 6), (2, 3, 6), 6), 3)],
        ADD_NORM.model,
    ),
    "views": Case(
        lambda x, w, b: F.linear(x, w) + b,
        lambda x, w, b: torch.addmm(b, x.flatten(0, 1), w.t()).unflatten(0, x.shape[:2]),
        [empty(2, 4, 8), empty(6, 8), empty(6)],
        lambda: [(shapes((3, 5, 7), (9, 7), 9), 1), (shapes((5, 7), (9, 7), 9), 0)],
        trace=with_reshapes,
    ),
    "branch on a size": Case(
        lambda x: x.sum(0) * 2,
        by_size,
        [empty(3, 8)],
        lambda: [(shapes((2, 5)), 1), (shapes((7, 5)), 1), (shapes((9, 5)), 1)],
    ),
    "float from a size": Case(
        lambda x: x.sin() / math.sqrt(x.shape[-1]),
        lambda x: x.sin() * x.shape[-1] ** -0.5,
        [empty(3, 4)],
        lambda: [(shapes((2, 4)), 2), (shapes((2, 9)), 1)],
        lambda x: (x.sin() / math.sqrt(x.shape[-1]), x.cos().sin() / 2.0),
    ),
    "extra_check": Case(
        lambda x, y: -x + y,
        lambda x, y: y - x,
        [empty(4), empty(4)],
        lambda: [(shapes((2, 8), 8), 1), (shapes((2, 4), 4), 0)],
        settings={"extra_check": is_wide},
    ),
    "outside user, and order of operands": Case(
        lambda x, y: -x + y,
        lambda x, y: y - x,
        [empty(4), empty(4)],
        lambda: [(shapes(5, 5), 1)],
        lambda x, y: ((e := -x) + y, e, x + -y, -x.sin() + y),
    ),
    "matches its own result": Case(
        lambda x, y: x * y,
        lambda x, y: y * x,
        [empty(4), empty(4)],
        lambda: [(shapes(5, 5), 2)],
        lambda x, y: x * y * x,
    ),
    "names and strings": Case(
        lambda match, stage, größe: F.gelu(match + stage, approximate="tanh") * größe,
        lambda match, stage, größe: größe * F.gelu(stage + match, approximate="tanh"),
        [empty(4), empty(4), empty(4)],
        lambda: [(shapes(5, 5, 5), 1)],
    ),
    "exclusive": Case(
        lambda x, y: x.sin() - y,
        lambda x, y: -y + x.sin(),
        [empty(4), empty(4)],
        lambda: [(shapes(5, 5), 1)],
        lambda x, y: (x.sin() - y, y.sin() - y),
        {"exclusive_arg_names": ["x", "y"]},
    ),
    "in place": Case(
        lambda x, y: (x + y).relu(),
        lambda x, y: (y + x).relu_(),
        [empty(4), empty(4)],
        lambda: [(shapes(5, 5), 1), (shapes((2, 5), 5), 1)],
    ),
    "number for a tensor": Case(
        lambda x, k: (x / k).exp(),
        lambda x, k: (x * (1 / k)).exp(),
        [empty(4), torch.tensor(2.0)],
        lambda: [(shapes(5, ()), 2)],
        lambda x, k: ((x / 4.0).exp(), (x / (k.abs() + 1)).exp()),
    ),
    "keywords left to their defaults": Case(
        lambda x: x.sin() + torch.full(x.shape, 2.0),
        lambda x: x.sin() + 2,
        [empty(4)],
        lambda: [(shapes(5), 1)],
        lambda x: x.sin() + torch.full(x.shape, 2.0, dtype=x.dtype, layout=torch.strided),
    ),
    "results of one op": Case(
        lambda x: torch.var_mean(x, -1),
        lambda x: (x.var(-1), x.mean(-1)),
        [empty(4, 8)],
        lambda: [(shapes((3, 5)), 1)],
    ),
}
