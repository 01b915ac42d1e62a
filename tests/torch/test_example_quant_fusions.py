"""The examples that fuse a kernel with the quantization after it, on traced graphs."""

import pytest
import server_ops as ops
import torch
from inductor_stages import EXAMPLES, apply, assert_same, copied
from server_ops import FP8, FP8_MAX, kernel_add_rms_norm

import rewright

SILU = EXAMPLES / "silu_mul_quant.rw"
ATTENTION = EXAMPLES / "attention_quant.rw"
NORM = EXAMPLES / "norm_group_quant.rw"
BF16, F32 = torch.bfloat16, torch.float32
SCALE = torch.tensor([0.05])
both_wrappers = pytest.mark.parametrize("version", [1, 2])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def quant(x, scale):
    result = torch.empty(x.shape, dtype=FP8)
    ops.static_scaled_fp8_quant(result, x, scale)
    return result


def kernel_silu_and_mul(x):
    result = torch.empty(*x.shape[:-1], x.shape[-1] // 2, dtype=x.dtype)
    ops.silu_and_mul(result, x)
    return result


@both_wrappers
@pytest.mark.parametrize(
    ("activation", "dtype"),
    [(kernel_silu_and_mul, BF16), (ops.native_silu_and_mul, BF16), (ops.native_silu_and_mul, F32)],
)
def test_silu_mul_quant(activation, dtype, version):
    def mlp(x, scale):
        return quant(activation(x), scale)

    outcome = apply(SILU, mlp, torch.randn(5, 16, dtype=dtype), SCALE, dynamic=[0], version=version)
    assert outcome.fired == {"fuse_silu_mul_quant": 1}
    (fused,) = outcome.nodes(torch.ops._C.silu_and_mul_quant.default)
    assert fused.target.name().endswith("_v2") == (version == 2)


def test_silu_of_the_second_half_stays():
    def mlp(x, scale):
        return quant(torch.nn.functional.silu(x[..., 8:]) * x[..., :8], scale)

    assert not apply(SILU, mlp, torch.randn(5, 16), SCALE).fired


def test_activation_that_is_also_returned_stays():
    def mlp(x, scale):
        activation = kernel_silu_and_mul(x)
        return quant(activation, scale), activation

    outcome = apply(SILU, mlp, torch.randn(5, 16), SCALE)
    assert (outcome.fired, outcome.refused) == ({}, {"users": 1})


def attend(q, k, v, layer):
    output = torch.empty(q.shape, dtype=q.dtype)
    ops.unified_attention_with_output(q, k, v, output, layer)
    return output.view(-1, q.shape[1] * q.shape[2])


def apply_attention(function, **settings):
    heads = [torch.randn(5, 2, 8) for _ in range(3)]
    supported = rewright.Extern(lambda layer: layer == "layers.0", identity="layers.0")
    externs = {"quantizes_output": supported}
    return apply(ATTENTION, function, *heads, SCALE, externs=externs, **settings)


@both_wrappers
def test_attention_quant_in_the_layers_that_the_host_names(version):
    def layers(q, k, v, scale):
        return [quant(attend(q, k, v, layer), scale) for layer in ("layers.0", "layers.1")]

    outcome = apply_attention(layers, dynamic=[0, 1, 2], version=version)
    assert (outcome.fired, outcome.refused) == ({"fuse_attention_quant": 1}, {"guard": 1})
    calls = outcome.nodes(torch.ops.vllm.unified_attention_with_output.default)
    scaled = [call.kwargs["layer_name"] for call in calls if call.kwargs.get("output_scale")]
    assert scaled == ["layers.0"]


@both_wrappers
def test_attention_that_writes_a_view_of_a_flat_buffer(version):
    def layer(q, k, v, scale):
        output = torch.empty(q.shape[0], q.shape[1] * q.shape[2])
        ops.unified_attention_with_output(q, k, v, output.view(q.shape), "layers.0")
        return quant(output, scale)

    outcome = apply_attention(layer, dynamic=[0, 1, 2], version=version)
    assert outcome.fired == {"fuse_attention_quant": 1}


def test_scale_defined_after_the_attention():
    def layer(q, k, v, scale):
        output = attend(q, k, v, "layers.0")
        return quant(output, scale * 2)

    assert apply_attention(layer).fired == {"fuse_attention_quant": 1}


def test_scale_computed_from_the_attention_stays():
    def layer(q, k, v, scale):
        output = attend(q, k, v, "layers.0")
        return quant(output, output.amax().reshape(1) * scale)

    assert not apply_attention(layer).fired


def norm_into_empty_like(x, weight, eps):
    result = torch.empty_like(x)
    ops.rms_norm(result, x, weight, eps)
    return result


def group_quant(x, group=64, transposed=False, power_of_two=False):
    tokens, groups = x.shape[0], x.shape[1] // group
    result = torch.empty_like(x, dtype=FP8)
    scales = (
        torch.empty(groups, tokens).permute(1, 0) if transposed else torch.empty(tokens, groups)
    )
    ops.per_token_group_fp8_quant(x, result, scales, group, 1e-10, -FP8_MAX, FP8_MAX, power_of_two)
    return result, scales


def norm_inputs(dtype=BF16):
    return [torch.randn(shape, dtype=dtype) for shape in [(5, 256), (5, 256), (256,)]]


both_norms = pytest.mark.parametrize("add_norm", [kernel_add_rms_norm, ops.native_add_rms_norm])


@both_norms
@pytest.mark.parametrize(
    ("group", "transposed", "eps", "dtype", "version"),
    [(64, False, 1e-5, BF16, 1), (128, True, 1e-6, BF16, 2), (64, True, 0.25, F32, 2)],
)
def test_add_norm_quant(add_norm, group, transposed, eps, dtype, version):
    def layer(x, residual, weight):
        normed, total = add_norm(x.neg(), residual.neg(), weight, eps)
        return *group_quant(normed, group, transposed), total

    outcome = apply(NORM, layer, *norm_inputs(dtype), dynamic=[0, 1], version=version)
    assert outcome.fired == {"fuse_add_norm_quant": 1}


@both_norms
@both_wrappers
def test_last_layer_drops_the_residual(add_norm, version):
    def layer(x, residual, weight):
        return group_quant(add_norm(x.neg(), residual.neg(), weight, 1e-6)[0])

    assert apply(NORM, layer, *norm_inputs(), version=version).fired == {"fuse_add_norm_quant": 1}


@both_norms
def test_residual_used_before_the_quantization(add_norm):
    def layer(x, residual, weight):
        normed, total = add_norm(x.neg(), residual.neg(), weight, 1e-6)
        early = total.abs().amax(-1)
        return early, group_quant(normed)

    assert apply(NORM, layer, *norm_inputs()).fired == {"fuse_add_norm_quant": 1}


@both_norms
def test_two_layers_share_a_residual(add_norm):
    def layers(x, residual, weight):
        first, residual = add_norm(x.neg(), residual.neg(), weight, 1e-6)
        values, scales = group_quant(first)
        second, _ = add_norm(values.to(BF16), residual, weight, 1e-6)
        return scales, group_quant(second)

    assert apply(NORM, layers, *norm_inputs()).fired == {"fuse_add_norm_quant": 2}


def test_residual_that_is_an_input_is_still_written():
    def layer(x, residual, weight):
        return group_quant(kernel_add_rms_norm(x.neg(), residual, weight, 1e-6)[0])

    assert apply(NORM, layer, *norm_inputs()).fired == {"fuse_add_norm_quant": 1}


def test_wide_input_is_cast():
    def layer(x, residual, weight):
        normed, total = ops.native_add_rms_norm(x, residual, weight, 1e-6)
        return group_quant(normed), total

    x, residual, weight = norm_inputs()
    assert apply(NORM, layer, x.float(), residual, weight).fired == {"fuse_add_norm_quant": 1}


@pytest.mark.parametrize("norm", [norm_into_empty_like, ops.native_rms_norm])
@both_wrappers
def test_norm_without_a_residual(norm, version):
    def layer(x, _, weight):
        return group_quant(norm(x, weight, 1e-6))

    assert apply(NORM, layer, *norm_inputs(), version=version).fired == {"fuse_norm_quant": 1}


@pytest.mark.parametrize("settings", [{"group": 32}, {"power_of_two": True}])
def test_quantization_that_the_kernel_lacks_stays(settings):
    def layer(x, residual, weight):
        return group_quant(ops.native_add_rms_norm(x, residual, weight, 1e-6)[0], **settings)

    assert not apply(NORM, layer, *norm_inputs()).fired


@both_wrappers
def test_inductor_lowers_and_runs_the_fused_kernels(version):
    def block(x, residual, weight, gate, scale):
        normed, total = ops.native_add_rms_norm(x, residual, weight, 1e-6)
        return group_quant(normed, transposed=True), total, quant(kernel_silu_and_mul(gate), scale)

    inputs = [*norm_inputs(), torch.randn(5, 16), SCALE]
    options = rewright.options([NORM, SILU])
    settings = {"enable_auto_functionalized_v2": version == 2, "fx_graph_cache": False}
    torch.compiler.reset()
    with torch._functorch.config.patch(enable_autograd_cache=False):
        compiled = torch.compile(block, options=options | settings, fullgraph=True)
        given = copied(inputs)
        for index in 0, 1, 3:
            torch._dynamo.mark_dynamic(given[index], 0)
        assert_same((compiled(*given), given), (block(*inputs), inputs))
    (graph_pass,) = options.values()
    assert graph_pass.fired == {"fuse_add_norm_quant": 1, "fuse_silu_mul_quant": 1}
