"""Custom ops and an extern for the tests of `check --run --import`."""

import torch
from torch import Tensor

print("a module may print")


@torch.library.custom_op("meaning::rms_norm", mutates_args=())
def rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    wide = x.float()
    return (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + eps)).to(x.dtype) * weight


@rms_norm.register_fake
def _(x, weight, eps):
    return torch.empty_like(x * weight)


@torch.library.custom_op("meaning::double", mutates_args=["result"])
def double(result: Tensor, x: Tensor) -> None:
    result.copy_(x * 2)


@torch.library.custom_op("meaning::crash", mutates_args=())
def crash(x: Tensor) -> Tensor:
    import os

    os._exit(3)


def is_even(n):
    return n % 2 == 0


def is_broken(n):
    raise OSError("no table")
