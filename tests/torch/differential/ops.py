"""The custom ops and process groups that programs use. Each shows it if it is treated wrongly."""

from contextlib import contextmanager

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives
import torch.testing._internal.distributed.fake_pg  # registers the "fake" back end
from torch._C._distributed_c10d import _create_work_from_future
from torch._library.effects import EffectType

# Each effect of the call that is running: its name, and the tensor that it got.
EFFECTS = []


@torch.library.custom_op("differential::accumulate", mutates_args=["total"])
def accumulate(total: torch.Tensor, x: torch.Tensor) -> None:
    total.add_(x.sum().clamp(1, 2).to(total.dtype))


@torch.library.custom_op("differential::add_flipped", mutates_args=["total"])
def add_flipped(total: torch.Tensor, x: torch.Tensor) -> None:
    """It reads as it writes, so it gives other values if the two are one tensor."""
    if total.shape != x.shape or total.dtype != x.dtype or not x.dim() or 0 in total.stride():
        raise RuntimeError("it takes two tensors of one type")
    for row in range(len(x)):
        total[row] += x[-1 - row].clone()


@torch.library.custom_op("differential::note", mutates_args=())
def note(x: torch.Tensor) -> None:
    EFFECTS.append(("note", x.detach().clone()))


note.register_fake(lambda x: None)
note.register_effect(EffectType.ORDERED)


def _kernel(name, tag, function):
    def run(x: torch.Tensor) -> torch.Tensor:
        return x.new_empty(x.shape).copy_(function(x))

    op = torch.library.custom_op(f"differential::{name}", run, mutates_args=(), tags=[tag])
    op.register_fake(lambda x: x.new_empty(x.shape))
    op.register_autograd(lambda context, gradient: gradient)
    return op


def _by_layout(x):
    return x + (1 if x.is_contiguous() else 2)


strided = _kernel("strided", torch.Tag.needs_exact_strides, _by_layout)
packed = _kernel("packed", torch.Tag.needs_contiguous_strides, _by_layout)
flexible = _kernel("flexible", torch.Tag.flexible_layout, lambda x: x)


class _Mirror(dist.ProcessGroup):
    """Two ranks, of which the other holds the same values as this one."""

    def allreduce(self, tensors, options=None):
        for tensor in tensors:
            EFFECTS.append(("all_reduce", tensor.detach().clone()))
            tensor.detach().mul_(2)
        future = torch.futures.Future()
        future.set_result(tensors)
        return _create_work_from_future(future)

    def getBackendName(self):
        return "mirror"

    @property
    def group_name(self):
        return dist.distributed_c10d._world.pg_names[self]


dist.Backend.register_backend(
    "mirror", lambda store, rank, size, timeout: _Mirror(rank, size), devices=["cpu"]
)

# What programs call them.
SCOPE = {
    "accumulate": accumulate,
    "add_flipped": add_flipped,
    "note": note,
    "strided": strided,
    "packed": packed,
    "flexible": flexible,
    "dist": dist,
    "wait": torch.ops._c10d_functional.wait_tensor,
}


@contextmanager
def process_groups():
    """Both live in this process alone. Only the fake, the default, goes through `c10d::` ops."""
    dist.init_process_group("fake", store=dist.HashStore(), rank=0, world_size=2)
    try:
        SCOPE["MIRROR"] = dist.new_group(backend="mirror")
        name = SCOPE["MIRROR"].group_name
        SCOPE["reduce"] = lambda x: torch.ops._c10d_functional.all_reduce(x, "sum", name)
        yield
    finally:
        dist.destroy_process_group()
