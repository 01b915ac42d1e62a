"""Where examples run."""

import os

import torch


def has_gpu() -> bool:
    # PyTorch's usual way of asking starts the driver, which a forked process cannot then use.
    os.environ.setdefault("PYTORCH_NVML_BASED_CUDA_CHECK", "1")
    return torch.cuda.is_available()


def usable(wanted: str | None) -> tuple[str, ...]:
    """Where rules may run, in order of preference. Empty if this machine lacks what is wanted."""
    present = ("cpu", "cuda") if has_gpu() else ("cpu",)
    return tuple(device for device in present if wanted in (None, device))


def may_fork(device: str) -> bool:
    """CUDA does not survive a fork, and imported code may have started it in ways unseen."""
    return device == "cpu" and not torch.cuda.is_initialized()
