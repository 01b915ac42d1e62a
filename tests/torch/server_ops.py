"""Plain PyTorch stand-ins for the kernels and collectives that examples/real/ declares."""

import threading
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor
from torch.library import custom_op, infer_schema

FP8 = torch.float8_e4m3fn
FP8_MAX = 448.0
WORLD_SIZE = 2
GROUP = "tp:0"


def native_silu_and_mul(x):
    half = x.size(-1) // 2
    return torch.nn.functional.silu(x[..., :half]) * x[..., half:]


def native_rms_norm(x, weight, eps):
    wide = x.float()
    return (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + eps)).to(weight.dtype) * weight


def native_add_rms_norm(x, residual, weight, eps):
    total = x.float() + residual
    return native_rms_norm(total, weight, eps), total.to(weight.dtype)


def kernel_rms_norm(x, weight, eps):
    result = torch.empty(x.shape, dtype=x.dtype)
    rms_norm(result, x, weight, eps)
    return result


def kernel_add_rms_norm(x, residual, weight, eps):
    fused_add_rms_norm(x, residual, weight, eps)
    return x, residual


def quantized(x, scale):
    return (x.float() / scale).clamp(-FP8_MAX, FP8_MAX).to(FP8)


def quantize_groups(x, result, scales, group_size):
    groups = x.float().unflatten(-1, (-1, group_size))
    scales.copy_(groups.abs().amax(-1).clamp(min=1e-10) / FP8_MAX)
    result.copy_(quantized(groups, scales.unsqueeze(-1)).flatten(-2))


def rotated(x, positions, head_size, cos_sin_cache, is_neox):
    cos, sin = cos_sin_cache[positions.flatten()].unsqueeze(1).chunk(2, -1)
    heads = x.unflatten(-1, (-1, head_size))
    a, b = heads.chunk(2, -1) if is_neox else (heads[..., ::2], heads[..., 1::2])
    turned = torch.stack([a * cos - b * sin, b * cos + a * sin], -2 if is_neox else -1)
    return turned.reshape(x.shape)


@custom_op("_C::silu_and_mul", mutates_args=["result"])
def silu_and_mul(result: Tensor, input: Tensor) -> None:
    result.copy_(native_silu_and_mul(input))


@custom_op("_C::static_scaled_fp8_quant", mutates_args=["result"])
def static_scaled_fp8_quant(result: Tensor, input: Tensor, scale: Tensor) -> None:
    result.copy_(quantized(input, scale))


@custom_op("_C::silu_and_mul_quant", mutates_args=["result"])
def silu_and_mul_quant(result: Tensor, input: Tensor, scale: Tensor) -> None:
    result.copy_(quantized(native_silu_and_mul(input), scale))


@custom_op("_C::rms_norm", mutates_args=["result"])
def rms_norm(result: Tensor, input: Tensor, weight: Tensor, epsilon: float) -> None:
    result.copy_(native_rms_norm(input, weight, epsilon))


@custom_op("_C::fused_add_rms_norm", mutates_args=["input", "residual"])
def fused_add_rms_norm(input: Tensor, residual: Tensor, weight: Tensor, epsilon: float) -> None:
    normed, total = native_add_rms_norm(input, residual, weight, epsilon)
    input.copy_(normed)
    residual.copy_(total)


@custom_op("_C::per_token_group_fp8_quant", mutates_args=["output_q", "output_s"])
def per_token_group_fp8_quant(
    input: Tensor,
    output_q: Tensor,
    output_s: Tensor,
    group_size: int,
    eps: float,
    fp8_min: float,
    fp8_max: float,
    scale_ue8m0: bool,
) -> None:
    quantize_groups(input, output_q, output_s, group_size)


@custom_op("_C::rms_norm_per_block_quant", mutates_args=["result", "scale", "residual"])
def rms_norm_per_block_quant(
    result: Tensor,
    input: Tensor,
    weight: Tensor,
    scale: Tensor,
    epsilon: float,
    scale_ub: Tensor | None,
    residual: Tensor | None,
    group_size: int,
    is_scale_transposed: bool,
) -> None:
    assert input.dtype == weight.dtype
    assert (scale.t() if is_scale_transposed else scale).is_contiguous()
    if residual is None:
        normed = native_rms_norm(input, weight, epsilon)
    else:
        normed, total = native_add_rms_norm(input, residual, weight, epsilon)
        residual.copy_(total)
    quantize_groups(normed, result, scale, group_size)


@custom_op("_C::rotary_embedding", mutates_args=["query", "key"])
def rotary_embedding(
    positions: Tensor,
    query: Tensor,
    key: Tensor | None,
    head_size: int,
    cos_sin_cache: Tensor,
    is_neox: bool,
) -> None:
    for x in [query] if key is None else [query, key]:
        x.copy_(rotated(x, positions, head_size, cos_sin_cache, is_neox))


@custom_op("_C::fused_qk_norm_rope", mutates_args=["qkv"])
def fused_qk_norm_rope(
    qkv: Tensor,
    num_heads_q: int,
    num_heads_k: int,
    num_heads_v: int,
    head_dim: int,
    eps: float,
    q_weight: Tensor,
    k_weight: Tensor,
    cos_sin_cache: Tensor,
    is_neox: bool,
    position_ids: Tensor,
) -> None:
    assert position_ids.dim() == 1
    q, k, _ = qkv.split([n * head_dim for n in (num_heads_q, num_heads_k, num_heads_v)], -1)
    for x, weight in (q, q_weight), (k, k_weight):
        normed = native_rms_norm(x.unflatten(-1, (-1, head_dim)), weight, eps).flatten(-2)
        x.copy_(rotated(normed, position_ids, head_dim, cos_sin_cache, is_neox))


def _attention_with_output(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    output: Tensor,
    layer_name: str,
    output_scale: Tensor | None = None,
    output_block_scale: Tensor | None = None,
) -> None:
    by_head = [x.transpose(0, 1) for x in (query, key, value)]
    result = torch.nn.functional.scaled_dot_product_attention(*by_head).transpose(0, 1)
    output.copy_(result if output_scale is None else quantized(result, output_scale))


# Before PyTorch 2.13, a `custom_op` fails on a call that leaves out an argument that it may write.
_ATTENTION = "vllm::unified_attention_with_output"
_WRITTEN = ["output", "output_block_scale"]
torch.library.define(_ATTENTION, infer_schema(_attention_with_output, mutates_args=_WRITTEN))
torch.library.impl(_ATTENTION, "CPU", _attention_with_output)
torch.library.register_fake(_ATTENTION, lambda *_, **__: None)
unified_attention_with_output = torch.ops.vllm.unified_attention_with_output.default


# The ranks of a group are threads.
_rank = threading.local()


def on_all_ranks(function, inputs_by_rank):
    """Runs the function once for each rank, all at once, and gives each rank's result."""
    barrier = threading.Barrier(WORLD_SIZE, timeout=30)
    offers = [None] * WORLD_SIZE

    def run(index):
        _rank.index, _rank.barrier, _rank.offers = index, barrier, offers
        return function(*inputs_by_rank[index])

    with ThreadPoolExecutor(WORLD_SIZE) as threads:
        return list(threads.map(run, range(WORLD_SIZE)))


def _exchange(tensor):
    _rank.offers[_rank.index] = tensor.clone()
    _rank.barrier.wait()
    offers = list(_rank.offers)
    _rank.barrier.wait()
    return offers


def _resized(tensor, dim, size):
    return tensor.new_empty([*tensor.shape[:dim], size, *tensor.shape[dim + 1 :]])


@custom_op("vllm::all_reduce", mutates_args=())
def all_reduce(tensor: Tensor, group_name: str) -> Tensor:
    return sum(_exchange(tensor))


@all_reduce.register_fake
def _(tensor, group_name):
    return torch.empty_like(tensor)


@custom_op("vllm::reduce_scatter", mutates_args=())
def reduce_scatter(tensor: Tensor, dim: int, world_size: int, group_name: str) -> Tensor:
    return sum(_exchange(tensor)).chunk(world_size, dim)[_rank.index].clone()


@reduce_scatter.register_fake
def _(tensor, dim, world_size, group_name):
    return _resized(tensor, dim, tensor.shape[dim] // world_size)


@custom_op("vllm::all_gather", mutates_args=())
def all_gather(tensor: Tensor, dim: int, world_size: int, group_name: str) -> Tensor:
    return torch.cat(_exchange(tensor), dim)


@all_gather.register_fake
def _(tensor, dim, world_size, group_name):
    return _resized(tensor, dim, tensor.shape[dim] * world_size)


@custom_op("vllm::own_share", mutates_args=())
def own_share(tensor: Tensor, world_size: int, group_name: str) -> Tensor:
    return tensor.chunk(world_size)[_rank.index].clone()


@own_share.register_fake
def _(tensor, world_size, group_name):
    return _resized(tensor, 0, tensor.shape[0] // world_size)


@custom_op("overlap::fused_matmul_reduce_scatter", mutates_args=())
def fused_matmul_reduce_scatter(
    A: Tensor, B: Tensor, reduce_op: str, scatter_dim: int, group_name: str
) -> Tensor:
    assert reduce_op == "sum"
    return reduce_scatter(A @ B, scatter_dim, WORLD_SIZE, group_name)


@fused_matmul_reduce_scatter.register_fake
def _(A, B, reduce_op, scatter_dim, group_name):
    return reduce_scatter(A @ B, scatter_dim, WORLD_SIZE, group_name)


@custom_op(
    "overlap::fused_all_gather_matmul",
    mutates_args=(),
    schema="(Tensor A, Tensor[] Bs, SymInt gather_dim, str group_name) -> (Tensor, Tensor[])",
)
def fused_all_gather_matmul(A, Bs, gather_dim, group_name):
    gathered = all_gather(A, gather_dim, WORLD_SIZE, group_name)
    return gathered, [gathered @ B for B in Bs]


@fused_all_gather_matmul.register_fake
def _(A, Bs, gather_dim, group_name):
    gathered = all_gather(A, gather_dim, WORLD_SIZE, group_name)
    return gathered, [gathered @ B for B in Bs]
