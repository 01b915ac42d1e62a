"""Kernels for pairs.rw. That of `twin::off` is not what its `means` clause says."""

import torch
from torch import Tensor


@torch.library.custom_op("twin::rms_norm", mutates_args=())
def rms_norm(x: Tensor, w: Tensor, eps: float) -> Tensor:
    wide = x.float()
    return ((wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + eps)).to(x.dtype) * w).to(
        x.dtype
    )


@torch.library.custom_op("twin::add_norm", mutates_args=())
def add_norm(x: Tensor, residual: Tensor, w: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    return rms_norm(x + residual, w, eps), x + residual


@torch.library.custom_op("twin::silu_and_mul", mutates_args=())
def silu_and_mul(x: Tensor) -> Tensor:
    gate, up = x.chunk(2, -1)
    return torch.nn.functional.silu(gate) * up


@torch.library.custom_op("twin::rope", mutates_args=())
def rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    a, b = x.chunk(2, -1)
    return x * cos + torch.cat([-b, a], -1) * sin


@torch.library.custom_op("twin::quant", mutates_args=("result",))
def quant(result: Tensor, x: Tensor, scale: Tensor) -> None:
    result.copy_((x.float() / scale).round().clamp(-128, 127))


@torch.library.custom_op("twin::relu_quant", mutates_args=("result",))
def relu_quant(result: Tensor, x: Tensor, scale: Tensor) -> None:
    quant(result, x.relu(), scale)


@torch.library.custom_op("twin::off", mutates_args=())
def off(x: Tensor) -> Tensor:
    return x * 3


rms_norm.register_fake(lambda x, w, eps: torch.empty_like(x))
add_norm.register_fake(lambda x, residual, w, eps: (torch.empty_like(x), torch.empty_like(x)))
silu_and_mul.register_fake(lambda x: x.new_empty(*x.shape[:-1], x.shape[-1] // 2))
rope.register_fake(lambda x, cos, sin: torch.empty_like(x))
off.register_fake(torch.empty_like)
