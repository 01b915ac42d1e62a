"""Which kernel scaled_dot_product_attention (SDPA) gives a call, and what that depends on."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from rewright import _native
from rewright._torch import (
    DispatchKey,
    cur_sdpa_kernel_backends,
    dispatch_key_for_device,
    fused_sdp_choice,
    get_sdp_priority_order,
    set_sdp_priority_order,
)

from .schemas import has_kernel

# Rules ask through this op. On fake tensors it would take every device for the meta device.
CHOICE = fused_sdp_choice
_NO_KERNEL, _MATH = -1, 0


class AllowedKernels(NamedTuple):
    """What `sdpa_kernel` blocks have set. None leaves the process's setting."""

    enabled: tuple[SDPBackend, ...] | None = None
    preferred: tuple[SDPBackend, ...] | None = None

    def after(self, names: list[str], *, set_priority: bool) -> "AllowedKernels":
        enabled = tuple(getattr(SDPBackend, name) for name in names)
        return AllowedKernels(enabled, enabled if set_priority else self.preferred)

    @contextmanager
    def applied(self) -> Iterator[None]:
        with ExitStack() as stack:
            if self.preferred is not None:
                stack.callback(set_sdp_priority_order, get_sdp_priority_order())
                stack.enter_context(sdpa_kernel(list(self.preferred), set_priority=True))
            if self.enabled is not None:
                stack.enter_context(sdpa_kernel(list(self.enabled)))
            yield


def chosen_kernel(query: torch.Tensor, *args: Any, **kwargs: Any) -> int:
    """The number of the SDPBackend that SDPA would run on these fake tensors, or -1 for none.

    It raises if this process cannot ask the device.
    """
    device = query.device.type
    key = getattr(DispatchKey, dispatch_key_for_device(device))
    if not has_kernel(CHOICE, key) or not torch.get_device_module(device).is_available():
        raise NotImplementedError(f"there is no {device} device to ask")
    # DTensor has no rule for the CPU's kernel, and takes minutes to search for one.
    if device == "cpu" and _is_distributed(query):
        return _NO_KERNEL
    operands = [_autocast(operand, device) for operand in (query, *args)]
    allowed = cur_sdpa_kernel_backends(with_priority=True)
    if SDPBackend.MATH in allowed:
        return int(CHOICE._op_dk(key, *operands, **kwargs))
    # PyTorch prints its reasons if it finds no kernel, so it is given the math kernel as a last
    # resort. The first try leaves the order alone, since a process's first choice changes it.
    kernels = (*allowed, SDPBackend.MATH)
    for trial in AllowedKernels(enabled=kernels), AllowedKernels(preferred=kernels):
        with trial.applied():
            choice = int(CHOICE._op_dk(key, *operands, **kwargs))
        if choice != _MATH:
            return choice
    return _NO_KERNEL


def _is_distributed(tensor: torch.Tensor) -> bool:
    module = sys.modules.get("torch.distributed.tensor")
    return module is not None and isinstance(tensor, module.DTensor)


def _autocast(operand: Any, device: str) -> Any:
    """The operand as SDPA's choice sees it."""
    if not isinstance(operand, torch.Tensor) or not torch.is_autocast_enabled(device):
        return operand
    if not operand.is_floating_point() or operand.dtype == torch.float64:
        return operand
    return operand.to(torch.get_autocast_dtype(device))


def may_choose_kernel(rules: _native.Rules) -> bool:
    """Whether the rules name SDPA or its choice. They load only the ops that they name."""
    if rules.op_has_tag("aten::scaled_dot_product_attention", "composite"):
        return True
    return rules.op_has_tag("aten::_fused_sdp_choice", "reads_strides")


def kernel_settings() -> tuple[object, ...]:
    """All that has a say in the choice, besides the call and PyTorch's version."""
    hardware: tuple[object, ...] = ()
    # A process that has CUDA tensors has started CUDA, and no other should be made to.
    if torch.cuda.is_initialized():
        # PyTorch puts the kernels in order at its first choice.
        chosen_kernel(*[torch.empty(0, 1, 1, 8, device="cuda")] * 3)
        cards = map(torch.cuda.get_device_name, range(torch.cuda.device_count()))
        hardware = (*cards, torch.backends.cudnn.version())
    return (
        [int(kernel) for kernel in cur_sdpa_kernel_backends()],
        get_sdp_priority_order(),
        torch.are_deterministic_algorithms_enabled(),
        torch.is_deterministic_algorithms_warn_only_enabled(),
        hardware,
    )
