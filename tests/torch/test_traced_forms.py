"""A pattern that names an op matches what the installed PyTorch makes of it.

Each rule puts the op back, from the arguments that it bound, and the result must be the same.
"""

import re
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch._functorch.aot_autograd import aot_export_module
from torch._inductor.decomposition import select_decomp_table
from torch._inductor.fx_passes.joint_graph import joint_graph_passes
from torch._inductor.fx_passes.post_grad import remove_noop_ops, view_to_reshape
from torch._inductor.virtualized import V
from torch.nn.attention import SDPBackend, sdpa_kernel

import rewright

X, Q = (2, 3, 8), (2, 4, 3, 8)
MASK = torch.tensor([[True, False, True], [True, True, False], [False, True, True]])
IMAGE, CLASSES = (2, 4, 6, 6), torch.tensor([2, 0, 1])
SDPA = "scaled_dot_product_attention"


def math_attention(*inputs, **options):
    with sdpa_kernel(SDPBackend.MATH):
        return F.scaled_dot_product_attention(*inputs, **options)


def batch_norm(x, mean, variance, weight, bias):
    return F.batch_norm(x, mean, variance, weight, bias, eps=0.5)


def training_norm(x, weight, bias):
    return F.batch_norm(x, None, None, weight, bias, training=True)


def instance_norm(x, weight=None, bias=None):
    return F.instance_norm(x, weight=weight, bias=bias)


ACTIVATIONS = (
    "silu gelu relu6 hardtanh hardsigmoid hardswish leaky_relu elu selu celu softplus mish"
    " hardshrink"
)
PRODUCTS = [
    ((8,), (8,)),
    ((3, 8), (8,)),
    ((8,), (8, 5)),
    (X, (8,)),
    (X, (8, 5)),
    ((3, 8), (2, 8, 5)),
    (X, (2, 8, 5)),
    (Q, (2, 4, 8, 5)),
    (Q, (4, 8, 5)),
]
# The call in a pattern, the model, and its inputs.
CASES = [
    *((f"{name}(a)", getattr(F, name), X) for name in ACTIVATIONS.split()),
    ('gelu(a, approximate="tanh")', lambda a: F.gelu(a, approximate="tanh"), X),
    ("leaky_relu(a, slope)", lambda a: F.leaky_relu(a, 0.2), X),
    ("elu(a, 0.3)", lambda a: F.elu(a, 0.3), X),
    ("celu(a, alpha)", lambda a: F.celu(a, 0.3), X),
    ("softplus(a, **rest)", lambda a: F.softplus(a, 2.0, 0.7), X),
    ("log_sigmoid(a)", F.logsigmoid, X),
    ("threshold(a, t, v)", lambda a: F.threshold(a, 0.5, 7.0), X),
    ("clamp(a, low, high)", lambda a: a.clamp(0.2, 0.7), X),
    ("clamp(a, max=high)", lambda a: a.clamp(max=0.7), X),
    ("square(a)", torch.square, X),
    ("where(m, a, 2.0)", lambda a, m: torch.where(m, a, 2.0), (3, 3), MASK),
    ("masked_fill(a, m, -inf)", lambda a, m: a.masked_fill(m, -torch.inf), (2, 3, 3), MASK),
    ("masked_fill(a, m, v)", lambda a, m, v: a.masked_fill(m, v), (2, 3, 3), MASK, ()),
    ("softmax(a, 2)", lambda a: a.softmax(-1), X),
    ("softmax(a, d, torch.float32)", lambda a: a.softmax(1, dtype=torch.float32), X),
    ("softmax(a, -1)", lambda a: a.transpose(0, 1).softmax(-1), X),
    ("_softmax(a, d, False)", lambda a: a.softmax(1), X),
    ("log_softmax(a, d)", lambda a: a.log_softmax(1), X),
    ("_log_softmax(a, d, False)", lambda a: a.log_softmax(1), X),
    ("_safe_softmax(a, d)", lambda a: torch._safe_softmax(a, -1), X),
    ("logsumexp(a, d, keep)", lambda a: a.logsumexp(-1), X),
    ("logsumexp(a, [0, 1], True)", lambda a: a.logsumexp([0, 1], True), X),
    ("layer_norm(a, s, w, b, e)", lambda a, w, b: F.layer_norm(a, [8], w, b, 0.1), X, (8,), (8,)),
    ("layer_norm(a, [3, 8])", lambda a: F.layer_norm(a, [3, 8]), X),
    ("rms_norm(a, s, w, 1e-6)", lambda a, w: F.rms_norm(a, [8], w, 1e-6), X, (8,)),
    ("rms_norm(a, s)", lambda a: F.rms_norm(a, [3, 8]), X),
    ("batch_norm(a, w, b, m, v, False, p, e, c)", batch_norm, Q, *[(4,)] * 4),
    ("batch_norm(a, w, b, m, v, True, p, e, c)", training_norm, Q, (4,), (4,)),
    ("instance_norm(a, w, b, m, v, u, p, e, c)", instance_norm, Q, (4,), (4,)),
    ("instance_norm(a, w, b, m, v, u, p, e, c)", instance_norm, X),
    ("group_norm(a, g, w, b, e)", lambda a, w, b: F.group_norm(a, 2, w, b, 0.1), Q, (4,), (4,)),
    ("group_norm(a, 2, w)", lambda a, w: F.group_norm(a, 2, w), (2, 4, 8), (4,)),
    ("group_norm(a, g, None, b)", lambda a, b: F.group_norm(a, 4, bias=b), Q, (4,)),
    ("group_norm(a, 1)", lambda a: F.group_norm(a, 1), (3, 8)),
    ("linalg_vector_norm(a, 2, d, keep)", lambda a: a.norm(dim=-1, keepdim=True), X),
    ("linalg_vector_norm(a, p, [1])", lambda a: a.norm(1, dim=1), X),
    ("var(a, -1)", lambda a: a.var(-1), X),
    ("std(a, d, False)", lambda a: a.std(1, unbiased=False), X),
    ("all(m, -1)", lambda m: m.all(-1), MASK),
    ("mse_loss(a, b)", F.mse_loss, X, X),
    ("cross_entropy_loss(a, c)", F.cross_entropy, (3, 8), CLASSES),
    ("nll_loss(a, c, **rest)", lambda *x: F.nll_loss(*x, ignore_index=1), (3, 8), CLASSES),
    ("max_pool2d(a, 2)", lambda a: F.max_pool2d(a, 2), IMAGE),
    ("max_pool2d(a, *rest)", lambda a: F.max_pool2d(a, 3, 2, 1), IMAGE),
    ("adaptive_avg_pool2d(a, [1, 1])", lambda a: F.adaptive_avg_pool2d(a, 1), IMAGE),
    ("adaptive_avg_pool2d(a, s)", lambda a: F.adaptive_avg_pool2d(a, 4), IMAGE),
    ("prelu(a, w)", F.prelu, Q, (4,)),
    ("tril(a)", torch.tril, X),
    ("triu(a, d)", lambda a: a.triu(1), X),
    ("one_hot(c, n)", lambda c: F.one_hot(c, 4), CLASSES),
    ("masked_fill(a, m, 0.1)", lambda a, m: a.masked_fill(m, 0.1), (2, 3, 3), MASK),
    ("masked_fill(a, m, -1e12)", lambda a, m: a.masked_fill(m, -1e12), (2, 3, 3), MASK),
    ("softmax(a * 0.3, -1)", lambda a: (a * 0.3).softmax(-1), X),
    ("log_softmax(a / -3, d)", lambda a: (a / -3).log_softmax(-1), X),
    ("softmax(a / b, -1)", lambda a, b: (a / b).softmax(-1), X, (3, 1)),
    ("relu(2 / a)", lambda a: (2 / a).relu(), X),
    ("clip(a, low, high)", lambda a: a.clip(0.2, 0.7), X),
    ("concat(xs, d)", lambda a, b: torch.concat([a, b], 1), X, X),
    ("pad(a, p)", lambda a: F.pad(a, (1, 2)), X),
    ("pad(a, p, mode, v)", lambda a: F.pad(a, (1, 2), value=3), X),
    ("neg(aten.reshape(aten.mT(a), s))", lambda a: -a.mT.reshape(-1, 24), X),
    ("flatten(a, 1)", lambda a: a.flatten(1), Q),
    ("neg(aten.flatten(aten.mT(a), -2))", lambda a: -a.mT.flatten(-2), Q),
    ("flatten(a, 1)", lambda a: a.flatten(1), (2, 4, 1, 1)),
    ("unflatten(a, -1, s)", lambda a: a.unflatten(-1, (2, 4)), X),
    ("movedim(a, 1, -1)", lambda a: a.movedim(1, -1), Q),
    ("repeat_interleave(a, n, 1)", lambda a: a.repeat_interleave(2, 1), Q),
    ("index_select(a, d, c)", lambda a, c: a.index_select(1, c), X, CLASSES),
    ("pixel_shuffle(a, n)", lambda a: F.pixel_shuffle(a, 2), IMAGE),
    ("mul(aten.view_as(a, b), b)", lambda a, b: a.view_as(b) * b, (3, 8), (4, 6)),
    ("mul(aten.reshape_as(a, b), b)", lambda a, b: a.T.reshape_as(b) * b, (3, 8), (4, 6)),
    ("sub(aten.expand_as(a, b), b)", lambda a, b: a.expand_as(b) - b, (8,), X),
    ("mm(aten.type_as(m, a), aten.sin(a))", lambda a, m: m.type_as(a) @ a.sin(), (3, 8), MASK),
    ("mv(a, b)", torch.mv, (3, 8), (8,)),
    ("dot(a, b)", torch.dot, (8,), (8,)),
    ("outer(a, b)", torch.outer, (3,), (8,)),
    ("bmm(a, b)", torch.bmm, (2, 1, 8), (2, 8, 1)),
    ("linear(a, w, b)", F.linear, (1, 8), (5, 8), (5,)),
    ("conv_transpose2d(a, w, b, *rest)", F.conv_transpose2d, Q, (4, 2, 3, 3), (2,)),
    ("t(a)", torch.t, (3, 8)),
    ("numpy_T(a)", lambda a: a.T, (3, 8)),
    ("mT(a)", lambda a: a.mT, X),
    ("transpose(a, -1, -2)", lambda a: a.transpose(1, 2), X),
    ("contiguous(a)", lambda a: a.mT.contiguous(), X),
    ("narrow(a, d, 1, n)", lambda a: a.narrow(2, 1, 4), X),
    ("chunk(a, 2, -1)[1]", lambda a: a.chunk(2, -1)[1], X),
    *((f"stack([a, b], {d})", lambda a, b, d=d: torch.stack([a, b], d), X, X) for d in (0, 2, -1)),
    ("type_as(a, b)", lambda a, m: m.type_as(a), X, MASK),
    *(("matmul(a, b)", torch.matmul, *shapes) for shapes in PRODUCTS),
    *(("linear(a, w)", F.linear, shape, (5, 8)) for shape in [(8,), (3, 8), X, Q]),
    *(("linear(a, w, b)", F.linear, shape, (5, 8), (5,)) for shape in [(8,), (3, 8), X, Q]),
    ("linear(a, w, b)", lambda a, w, b: F.linear(a.transpose(0, 1), w, b), X, (5, 8), (5,)),
    ("conv1d(a, w, b, *rest)", F.conv1d, X, (4, 3, 2), (4,)),
    ("conv2d(a, w, padding=1)", lambda a, w: F.conv2d(a, w, padding=1), Q, (5, 4, 2, 2)),
    ("conv3d(a, w)", F.conv3d, (1, *Q), (3, 2, 2, 2, 2)),
    (f"{SDPA}(q, k, v)", math_attention, Q, Q, Q),
    (f"{SDPA}(q, k, v, m)", math_attention, Q, Q, Q, (3, 3)),
    (f"{SDPA}(q, k, v, m)", math_attention, Q, Q, Q, MASK),
    (
        f"{SDPA}(q, k, v, is_causal=True, scale=0.3, enable_gqa=True)",
        lambda *qkv: math_attention(*qkv, is_causal=True, scale=0.3, enable_gqa=True),
        *(Q, (2, 2, 3, 8), (2, 2, 3, 8)),
    ),
    (f"{SDPA}(q, k, v)", F.scaled_dot_product_attention, Q, Q, Q),
    (f"{SDPA}(q, k, v, m, **rest)", F.scaled_dot_product_attention, Q, Q, Q, MASK),
]

# Before PyTorch 2.13, Inductor's joint passes leave no node for the argument of these.
SCALED_SOFTMAX = ("softmax(a * 0.3, -1)", "log_softmax(a / -3, d)", "softmax(a / b, -1)")

NEAR_MISSES = [
    ("silu(a)", lambda a, b: a * b.sigmoid(), X, X),
    ("silu(a)", lambda a: a / ((-a).exp() + 2), X),
    ("gelu(a)", lambda a: F.gelu(a, approximate="tanh"), X),
    ("leaky_relu(a)", lambda a: F.leaky_relu(a, 0.2), X),
    ("leaky_relu(a, s)", lambda a, b: torch.where(a > 0, a, a * b), X, X),
    ("softmax(a, -1)", lambda a: a.softmax(1), X),
    ("softmax(a, d)", lambda a: (e := (a - a.amax(1, True)).exp()) / e.sum(2, True), X),
    ("layer_norm(a, s)", lambda a: F.layer_norm(a, [8], eps=0.1), X),
    ("rms_norm(a, ...)", lambda a: a * (a.pow(2).mean(1, True) + 0.1).rsqrt(), X),
    ("masked_fill(a, m, v)", lambda a, m: torch.where(m, 1.0, a), (3,), MASK),
    ("masked_fill(a, m, v)", lambda a, m, b: torch.where(m, b, a), (3, 3), MASK, (3, 3)),
    ("stack(xs, d)", lambda a, b: torch.cat([a, b], 1).view(2, 3, 2, 8), X, X),
    ("transpose(a, d, e)", lambda a: a.permute(1, 2, 0), X),
    ("flatten(a, d, e)", lambda a: a.view(4, 12), X),
    ("flatten(a, 1)", lambda a: a.flatten(0, 1), X),
    ("movedim(a, s, d)", lambda a: a.permute(0, 3, 2, 1), Q),
    ("repeat_interleave(a, n: int, d)", lambda a: a[:, None].expand(2, 2, 3, 8).flatten(1, 2), X),
    ("masked_fill(a, m, 0.1)", lambda a, m: a.masked_fill(m, 0.1001), (2, 3, 3), MASK),
    ("group_norm(a, 2)", lambda a: F.group_norm(a, 4), Q),
    (
        "mm(aten.type_as(m, a), aten.to(a, torch.float64))",
        lambda a, m: m.double() @ a.double(),
        (3, 8),
        MASK,
    ),
    ("linear(a, w)", torch.matmul, X, (8, 8)),
    ("linear(a, w, b: Tensor)", lambda a, w, b: F.linear(a, w) + b, X, (5, 8), (3, 5)),
    (
        "relu(aten.linear(a, w))",
        lambda a, w: (a.view(6, 8) @ w.t()).view(3, 2, 5).relu(),
        *(X, (5, 8)),
    ),
    (f"{SDPA}(q, k, v)", lambda *qkv: math_attention(*qkv, scale=0.3), Q, Q, Q),
    (f"{SDPA}(q, k, v)", lambda *qkv: math_attention(*qkv, is_causal=True), Q, Q, Q),
]


class Model(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return (self.function(*inputs),)


def traced(function, shapes, dtype, stage, symbols=1):
    """The graph of a stage, and inputs for it. In post-grad the first sizes are symbolic, and
    Inductor's joint passes have run."""
    torch.manual_seed(0)
    inputs = [torch.rand(s).to(dtype) if isinstance(s, tuple) else s for s in shapes]
    examples = inputs
    if stage == "post_grad":
        symbolic = torch.fx.experimental.symbolic_shapes
        mode = torch._subclasses.FakeTensorMode(shape_env=symbolic.ShapeEnv())
        sizes = [symbolic.DimDynamic.DUCK] * symbols + [symbolic.DimDynamic.STATIC] * 4
        contexts = [symbolic.StatelessSymbolicContext(sizes[: x.dim()]) for x in inputs]
        examples = [
            mode.from_tensor(x, symbolic_context=context, static_shapes=False)
            if x.dim() >= 3
            else mode.from_tensor(x, static_shapes=True)
            for x, context in zip(inputs, contexts, strict=True)
        ]
    with torch.no_grad():
        module, _ = aot_export_module(
            Model(function), examples, trace_joint=False, decompositions=select_decomp_table()
        )
    if stage == "post_grad":
        with V.set_fake_mode(mode):
            joint_graph_passes(module)
        view_to_reshape(module)
        remove_noop_ops(module.graph)
    module.graph.eliminate_dead_code()
    return module, inputs


def rewritten(folder, call, replacement, module, stage):
    path = folder / "rules.rw"
    path.write_text(f"rule r once allow strides {{ match aten.{call} rewrite {replacement} }}")
    graph_pass = rewright.Pass(path, stage)
    graph_pass(module.graph)
    module.recompile()
    return graph_pass.fired.get("r", 0)


@pytest.mark.parametrize(
    ("dtype", "stage"), [(torch.bfloat16, "joint"), (torch.float32, "post_grad")]
)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_an_op_matches_as_it_is_traced(tmp_path, case, dtype, stage):
    call, function, *shapes = case
    module, inputs = traced(function, shapes, dtype, stage)
    before = module.print_readable(print_output=False)
    result = module.graph.output_node().args[0][0]
    if call.startswith("type_as"):  # `b` is the cast itself, which then stays
        result = None
    is_lost = call in SCALED_SOFTMAX and stage == "post_grad" and torch.__version__ < "2.13"
    assert bool(rewritten(tmp_path, call, f"aten.{call}", module, stage)) != is_lost, before
    assert (result in module.graph.nodes) == is_lost, before
    tolerance = 0.02 if dtype == torch.bfloat16 else 1e-5
    (actual,) = module(*inputs)
    torch.testing.assert_close(actual, function(*inputs), atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize(
    "case",
    [
        ("chunk(a, 2, -1)[1]", lambda a: a.chunk(2, -1)[1], X),
        ("group_norm(a, 2)", lambda a: F.group_norm(a, 2), Q),
        (f"{SDPA}(q, k, v)", math_attention, Q, Q, Q),
    ],
    ids=lambda case: case[0],
)
def test_an_op_matches_where_every_size_is_symbolic(tmp_path, case):
    call, function, *shapes = case
    module, inputs = traced(function, shapes, torch.float32, "post_grad", symbols=4)
    assert rewritten(tmp_path, call, f"aten.{call}", module, "post_grad")
    torch.testing.assert_close(module(*inputs)[0], function(*inputs))


@pytest.mark.parametrize("case", NEAR_MISSES, ids=lambda case: case[0])
def test_something_else_does_not(tmp_path, case):
    call, function, *shapes = case
    module, _ = traced(function, shapes, torch.float32, "joint")
    result = module.graph.output_node().args[0][0]
    replacement = f"aten.{call}".replace(": Tensor", "").replace(": int", "").replace("...", "[8]")
    rewritten(tmp_path, call, replacement, module, "joint")
    assert result in module.graph.nodes


def test_no_op_that_is_tagged_as_decomposed_is_left_in_a_graph():
    root = Path(__file__).parents[2]
    rules = "".join(path.read_text() for path in root.glob("rules/torch/*.rw"))
    tagged = re.findall(r"^op aten::([\w.]+)\b.*engine\.decomposed", rules, re.M)
    graphs = "".join(path.read_text() for path in root.glob("tests/graphs/*.post_grad.py"))
    module, _ = traced(lambda a: F.layer_norm(a, [8]), [X], torch.float32, "joint")
    called = re.findall(r"torch\.ops\.aten\.([\w.]+?)(?:\.default)?\(", graphs + module.code)
    assert {"native_layer_norm", "roll", "zeros_like"} <= set(tagged)
    assert "var_mean.correction" in called
    assert not set(tagged) & set(called)
