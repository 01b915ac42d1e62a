"""The library's rules on traced graphs: each keeps the numbers, and skips a near miss."""

from collections.abc import Callable
from dataclasses import dataclass, field

import pytest
import torch
import torch.nn.functional as F
from fx_graphs import rewritten
from inductor_stages import apply, assert_same
from tiny_models import frozen
from torch import nn

import rewright

LIBRARY = ["std/all.rw", "std/softmax.rw", "std/frozen.rw"]


@dataclass
class Case:
    """Two functions of inputs with these shapes. The rule fires on the first alone."""

    rule: str
    stage: str
    shapes: list
    hit: Callable
    miss: Callable
    fires: int = 1
    settings: dict = field(default_factory=dict)


def root_and_reciprocal(x):
    root = x.exp().sqrt()
    return root, root.reciprocal()


def two_reshapes(x):
    flat = x.reshape(-1, 4)
    return flat.sin(), flat.reshape(-1, 6).cos()


def split_again(x, whole):
    first, middle, _ = torch.split(x, [2, 6, 4], 1)
    pieces = middle.split(2, dim=-1)
    return first.sin(), pieces[0].sin(), pieces[2].cos(), middle.exp() if whole else None


def stable(scaled):
    return scaled - scaled.amax(-1, keepdim=True)


def normed(y, training, mean, var, gamma):
    return F.batch_norm(y, mean.clone(), var.abs(), weight=gamma, training=training, eps=0.1)


def written_between(x, w, mean, var):
    y = F.conv1d(x, w)
    w.mul_(2)
    return F.batch_norm(y, mean, var.abs())


def layer_norm(x, w, b, unbiased):
    variance = x.var(-1, unbiased=unbiased, keepdim=True)
    return w * ((x - x.mean(-1, keepdim=True)) / torch.sqrt(variance + 1e-5)) + b


SYMBOLIC = {"dynamic": [0]}
# fmt: off
CASES = [
    Case("drop_mul_one", "pre_grad", [[4]], lambda x: (1 * x).sin(), lambda x: (1 * x).sin_()),
    Case("fuse_rsqrt", "post_grad", [[4]],
         lambda x: x.exp().sqrt().reciprocal(), root_and_reciprocal),
    Case("drop_inverse_permutes", "joint", [[3, 3, 3]],
         lambda x: x.permute(1, 2, 0).permute(2, 0, 1).sin(),
         lambda x: x.permute(1, 2, 0).permute(1, 2, 0).sin()),
    Case("merge_casts", "joint", [[64]],
         lambda x: x.double().half(), lambda x: x.bfloat16().half()),
    Case("merge_casts", "joint", [[64]],
         lambda x: x.half().bfloat16(), lambda x: x.half().double(),
         settings={"params": {"std_emulate_precision_casts": False}, "tolerance": 1e-2}),
    Case("merge_reshapes", "post_grad", [[2, 3, 4]],
         two_reshapes, lambda x: x.reshape(-1, 4).t().reshape(-1).sin(), settings=SYMBOLIC),
    Case("drop_reshape", "joint", [[4, 4]],
         lambda x: x.reshape(-1, 4).sin(), lambda x: x.reshape(-1, 2).sin(), settings=SYMBOLIC),
    Case("drop_slice", "joint", [[4, 4]],
         lambda x: x[: x.shape[0]].sin(), lambda x: x[1:].sin(), settings=SYMBOLIC),
    Case("drop_slice_scatter", "joint", [[4, 4]],
         lambda x: x.slice_scatter(x.cos(), 0, 0, x.shape[0]).sin(),
         lambda x: x.slice_scatter(x[1:].cos(), 0, 1).sin(), settings=SYMBOLIC),
    Case("fuse_addmm", "post_grad", [[2, 3], [3, 4], [4]],
         lambda a, b, c: c + a @ b, lambda a, b, c: torch.add(a @ b, c, alpha=2)),
    Case("stabilize_scaled_softmax", "joint", [[2, 8]],
         lambda x: (x * -0.3).softmax(-1), lambda x: (x * x[0]).softmax(-1)),
    Case("stabilize_scaled_softmax", "joint", [[2, 8], [2, 1]],
         lambda x, k: stable((x / k).double()), lambda x, k: stable((x / k).half()),
         settings={"tolerance": 1e-5}),
    Case("reuse_partial_max", "joint", [[64, 64]],
         lambda x: (x.max(), x.amax(1, keepdim=True)), lambda x: (x.max(), x.amin(1))),
    Case("reuse_partial_min", "post_grad", [[64, 64]],
         lambda x: (x.amin(0), x.amin()), lambda x: ((y := x[1:]).amin(0), y.amin())),
    Case("drop_split_cat", "post_grad", [[2, 6]],
         lambda x: torch.cat(x.split([1, 2, 3], 1), 1).sin(),
         lambda x: torch.cat(x.split([1, 2, 3], 1), 1)),
    Case("drop_cat_split", "post_grad", [[2, 2], [2, 3]],
         lambda x, y: [t.sin() for t in torch.cat([x, y], 1).split([2, 3], 1)],
         lambda x, y: [t.sin() for t in torch.cat([x, y], 1).split([3, 2], 1)]),
    Case("merge_splits", "pre_grad", [[2, 12]],
         lambda x: split_again(x, whole=False), lambda x: split_again(x, whole=True)),
    Case("fold_batch_norm", "pre_grad", [[2, 2, 5, 5], [4, 1, 3, 3], [4], [4], [4]],
         lambda x, w, *rest: normed(F.conv2d(x, w, padding="same", groups=2), False, *rest),
         lambda x, w, *rest: normed(F.conv2d(x, w, padding="same", groups=2), True, *rest)),
    Case("fold_batch_norm", "pre_grad", [[2, 2, 5], [4, 2, 3], [4], [4]],
         lambda x, w, mean, var: F.batch_norm(F.conv1d(x, w, mean), mean, var.abs()),
         written_between),
    Case("fold_batch_norm", "pre_grad", [[4, 4, 3], [4, 3], [4], [4], [4]],
         lambda x, w, *rest: normed(F.linear(x[0], w), False, *rest),
         lambda x, w, *rest: normed(F.linear(x, w), False, *rest)),
    Case("fold_transposed_batch_norm", "pre_grad", [[2, 4, 5], [4, 4, 3], [4], [4], [4]],
         lambda x, w, *rest: normed(F.conv_transpose1d(x, w, stride=2), False, *rest),
         lambda x, w, *rest: normed(F.conv_transpose1d(x, w[:, :2], groups=2), False, *rest)),
    Case("fuse_layer_norm_affine", "pre_grad", [[3, 8], [8], [8]],
         lambda *inputs: layer_norm(*inputs, False), lambda *inputs: layer_norm(*inputs, True),
         settings=SYMBOLIC),
]
# fmt: on


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.rule)
def test_fires_and_skips_a_near_miss(case):
    torch.manual_seed(0)
    inputs = [torch.randn(shape) for shape in case.shapes]
    for function, fires in (case.hit, case.fires), (case.miss, 0):
        outcome = apply(LIBRARY, function, *inputs, stage=case.stage, **case.settings)
        assert outcome.fired.get(case.rule, 0) == fires, (outcome.fired, outcome.refused)


class Weighted(nn.Module):
    def __init__(self, function, shapes):
        super().__init__()
        self.function = function
        self.weights = nn.ParameterList(torch.randn(shape) for shape in shapes)

    def forward(self, x):
        return self.function(x, *self.weights)


def sines(*tensors):
    return [tensor.sin() for tensor in tensors]


# fmt: off
FROZEN_CASES = [
    Case("concat_mm_weights", "post_grad", [[2, 3, 4], [4, 8], [4, 2], [4, 2]],
         lambda x, q, k, v: sines(x @ q, x @ k, x @ v),
         lambda x, q, k, v: sines(x @ q, x.cos() @ k, x.exp() @ v)),
    Case("concat_addmm_weights", "post_grad", [[2, 3, 4], [8, 4], [2, 4], [8], [2]],
         lambda x, q, k, a, b: sines(F.linear(x, q, a), F.linear(x, k, b)),
         lambda x, q, k, a, b: sines(F.linear(x, q, a), F.linear(x, k, x[0, 0, :2]))),
    Case("fold_shift_into_conv", "post_grad", [[1, 2, 6, 6], [4, 2, 3, 3], [4, 1, 1]],
         lambda x, w, c: F.conv2d(x, w) - c + 0.5, lambda x, w, c: F.conv2d(x, w) - c.flatten(),
         fires=2),
    Case("fold_scale_into_conv", "post_grad", [[1, 2, 6], [2, 4, 3], [4], [4, 1]],
         lambda x, w, b, c: c * F.conv_transpose1d(x, w, b) / 3,
         lambda x, w, b, c: c / F.conv_transpose1d(x, w, b), fires=2),
    Case("fold_shift_into_mm", "post_grad", [[2, 4, 3], [3, 4], [4]],
         lambda x, w, c: x @ w - c, lambda x, w, c: x @ w - c[:, None]),
    Case("fold_scale_into_mm", "post_grad", [[2, 4, 3], [4, 3], [4], [4]],
         lambda x, w, b, c: F.linear(x, w, b) * c,
         lambda x, w, b, c: F.linear(x, w, b) * c.double()),
]
# fmt: on


@pytest.mark.parametrize("case", FROZEN_CASES, ids=lambda case: case.rule)
def test_fires_on_frozen_weights_and_skips_a_near_miss(case):
    torch.manual_seed(0)
    x = torch.randn(case.shapes[0])
    for function, fires in (case.hit, case.fires), (case.miss, 0):
        model = Weighted(function, case.shapes[1:]).requires_grad_(False)
        module = frozen(torch.export.export(model, (x,)).run_decompositions())
        graph_pass = rewright.Pass(LIBRARY, case.stage)
        assert_same(rewritten(module, graph_pass)(x), model(x), atol=1e-5, rtol=1e-5)
        assert graph_pass.fired.get(case.rule, 0) == fires, (graph_pass.fired, graph_pass.refused)
