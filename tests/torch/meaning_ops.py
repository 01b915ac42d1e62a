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


def gain(function):
    """A kernel for `x.tanh() * g`, in the dtype of x."""
    name, schema = f"meaning::{function.__name__}", "(Tensor x, Tensor g) -> Tensor"
    op = torch.library.custom_op(name, function, mutates_args=(), schema=schema)
    op.register_fake(lambda x, g: x.new_empty(x.shape))
    return op


def right_gain(x, g):
    return (x.float().tanh() * g).to(x.dtype).contiguous()


@gain
def of_one_dtype(x, g):
    return right_gain(x, g if g.dtype == x.dtype != torch.float64 else torch.zeros_like(g))


@gain
def of_one_block(x, g):
    return right_gain(x, g * (torch.arange(len(g)) < 1024))


@gain
def without_tail(x, g):
    result, count = x.new_empty(x.shape), len(g) // 2 * 2
    result[..., :count] = right_gain(x, g)[..., :count]
    return result


@gain
def overwriting(x, g):
    result = right_gain(x, g)
    g.data.zero_()
    return result


@gain
def asserting(x, g):
    assert x.is_cuda
