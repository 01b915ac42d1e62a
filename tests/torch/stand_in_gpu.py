"""A second device for the tests of `check --run`, which is as strict as a GPU but needs none.

Its tensors wrap the CPU's. It refuses to mix the two, and an index out of range or a kernel's
fault shows only later, and then in every use. `main` checks rules with this device
in the place of CUDA.
"""

import os
import sys

import torch
from torch import Tensor
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import (
    _DummyBackendModule,
    _setup_privateuseone_for_python_backend,
)

from rewright._fx import types

NAME = "standin"
aten = torch.ops.aten


class Backend(_DummyBackendModule):
    has_faulted = False

    def synchronize(self, device=None):
        if self.has_faulted:
            raise RuntimeError("an illegal memory access was encountered")

    def get_amp_supported_dtype(self):
        return [torch.float16, torch.bfloat16]


backend = Backend()
_setup_privateuseone_for_python_backend(NAME, backend)
DEVICE = torch.device(NAME, 0)


class Remote(Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        made = Tensor._make_wrapper_subclass(
            cls,
            held.shape,
            held.stride(),
            held.storage_offset(),
            dtype=held.dtype,
            device=DEVICE,
            storage_size=held.untyped_storage().nbytes(),
        )
        made.held = held
        return made

    @classmethod
    def __torch_dispatch__(cls, op, _types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if op.namespace == "remote":
            return op.redispatch(
                torch.DispatchKeySet(torch.DispatchKey.PrivateUse1), *args, **kwargs
            )
        if (whole := op.decompose(*args, **kwargs)) is not NotImplemented:
            return whole
        return return_and_correct_aliasing(op, args, kwargs, run(op, *args, **kwargs))


types._PLAIN = (*types._PLAIN, Remote)  # as a GPU's tensors are


def run(op, *args, **kwargs):
    backend.synchronize()
    local = [t for t in tree_leaves((args, kwargs)) if type(t) is Tensor and t.dim()]
    if local and op is not aten.copy_.default:
        sys.exit(f"{op} was given tensors of two devices")  # no handler takes this for a misfit
    stays = (kwargs.get("device") or DEVICE).type == NAME
    args, kwargs = tree_map_only(Remote, lambda t: t.held, (args, kwargs))
    try:
        result = op(*args, **kwargs | ({"device": "cpu"} if "device" in kwargs else {}))
    except (IndexError, RuntimeError) as error:
        backend.has_faulted = "index out of range" in str(error) or "out of bounds" in str(error)
        raise
    return tree_map_only(Tensor, Remote, result) if stays else result


library = torch.library.Library("aten", "IMPL")
for factory in (aten.empty.memory_format, aten.empty_strided.default):
    library.impl(factory, lambda *a, op=factory, **k: run(op, *a, **k), "PrivateUse1")


def kernel(function):
    """An op that exists on this device alone."""

    schema = "(Tensor a, Tensor b) -> Tensor"
    op = torch.library.custom_op(
        f"remote::{function.__name__}", function, mutates_args=(), device_types=NAME, schema=schema
    )
    op.register_fake(lambda a, b: a.new_empty(a.shape))
    return op


@kernel
def any_silu_mul(a, b):
    return (a.float() * a.float().sigmoid() * b.float()).to(a.dtype).contiguous()


@kernel
def silu_mul(a, b):
    result = any_silu_mul(a, b)
    backend.has_faulted |= a.dtype == torch.float64
    return result


def backward(context, gradient):
    a, b = context.saved_tensors
    s = a.sigmoid()
    return gradient * b * s * (1 + a * (1 - s)), gradient * a * s


def save(ctx, inputs, output):
    ctx.save_for_backward(*inputs)


@kernel
def wrong_backward(a, b):
    return silu_mul(a, b)


silu_mul.register_autograd(backward, setup_context=save)
wrong_backward.register_autograd(lambda *given: backward(*given)[::-1], setup_context=save)


@kernel
def misdescribed(a, b):
    return silu_mul(a, b)


@kernel
def faults_on_gaps(a, b):
    result = silu_mul(a, b)
    backend.has_faulted |= a.stride()[-1] > 1
    return result


@kernel
def faults_on_offsets(a, b):
    result = any_silu_mul(a, b)
    backend.has_faulted |= a.storage_offset() % 4 > 0
    return result


def main():
    from rewright._check.common import devices
    from rewright._check.session import Session

    devices.usable = lambda wanted: (NAME,) if wanted == "cuda" else ("cpu", NAME)
    session = Session([("--import", __name__), *zip(sys.argv[1::2], sys.argv[2::2], strict=True)])
    text, is_fine = session.run('{"diagnostics": [], "errors": 0, "warnings": 0}', strict=False)
    print(text, flush=True)
    os._exit(not is_fine)
