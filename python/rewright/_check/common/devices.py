"""Where examples run.

Examples are made, filled and compared on the CPU. Only the ops go to a GPU, with copies of their
operands. So the checker is the same code on both, and what a GPU's fault destroys is only a copy.
"""

import os
import re
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from rewright._fx.evaluate import map_leaves

CPU = torch.device("cpu")

_OF_A_GPU = re.compile(r"\b(is_cuda|cuda|gpu|triton)\b|'CPU' backend|registered for cpu", re.I)
_OF_ELEMENTS = re.compile(r"index|indices|out of|between 0|ZeroDivision|probab|>= ?0|class", re.I)
_NO_KERNEL = re.compile(r"not implemented for|(un|not )supported (on|for) CPU", re.I)


class Poisoned(BaseException):
    """A kernel faulted, and every later use of the GPU in this process would raise.

    It is no Exception, since those are taken to mean that an op rejects its arguments.
    """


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


def named(name: str) -> torch.device:
    """With the index that its tensors report."""
    return CPU if name == "cpu" else torch.device(name, 0)


def prepare(name: str) -> None:
    """Sets up a worker's process."""
    if name == "cpu":
        os.environ.update(CUDA_VISIBLE_DEVICES="")
        return
    # TF32 has the precision of float16, and so would be taken for a fault.
    os.environ.update(NVIDIA_TF32_OVERRIDE="0", TRITON_F32_DEFAULT="ieee")
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False


def fault_of(device: torch.device) -> Exception | None:
    """Waits for the device's kernels. One that faulted makes this, and all else, raise."""
    if device != CPU:
        try:
            torch.get_device_module(device).synchronize(device)
        except RuntimeError as error:
            return error
    return None


@contextmanager
def watching(device: torch.device) -> Iterator[None]:
    """Raises Poisoned for a fault of the kernels that were launched within, and so of no others."""
    try:
        yield
    finally:
        if fault := fault_of(device):
            raise Poisoned(str(fault).strip().partition("\n")[0]) from fault


def needs_gpu(error: Exception) -> bool:
    """Whether an op raised this because its operands are on the CPU."""
    if _OF_A_GPU.search(str(error)):
        return True
    for frame, _ in traceback.walk_tb(error.__traceback__):
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package == "triton":
            return True
        # As in `assert x.is_cuda`, which has no message.
        words = (*frame.f_code.co_names, *frame.f_code.co_consts)
        if package not in ("torch", "rewright") and ("is_cuda" in words or "cuda" in words):
            return True
    return False


def rehearse(call: Callable[..., Any], args: Any, kwargs: Any) -> None:
    """Raises where the CPU rejects an element, such as an index at which a GPU would fault."""
    try:
        with torch.no_grad():
            call(*moved((args, kwargs), CPU))
    except Exception as error:
        if _OF_ELEMENTS.search(str(error)) and not lacks_cpu_kernel(error):
            raise


def lacks_cpu_kernel(error: Exception) -> bool:
    return needs_gpu(error) or bool(_NO_KERNEL.search(str(error)))


def moved(value: Any, device: torch.device) -> Any:
    """Copies of the tensors within, with their strides and offsets. Gradients flow back."""

    def move(item: Any) -> Any:
        if isinstance(item, torch.device):
            return device
        if not isinstance(item, Tensor) or item.device == device:
            return item
        return _Transfer.apply(item, device)

    return map_leaves(value, move)


class _Transfer(torch.autograd.Function):
    """`Tensor.to` would close the gaps between elements, on which a kernel may stumble."""

    @staticmethod
    def forward(context: Any, tensor: Tensor, device: torch.device) -> Tensor:
        context.source = tensor.device
        context.set_materialize_grads(False)
        if tensor.layout != torch.strided or not tensor.numel():
            return tensor.to(device)
        count = tensor.untyped_storage().nbytes() // tensor.element_size()
        storage = tensor.as_strided([count], [1], 0).to(device)
        # Autograd forbids writing to a view that was made here, and `data` is none.
        return storage.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset()).data

    @staticmethod
    def backward(context: Any, gradient: Tensor | None) -> tuple[Tensor | None, None]:
        return None if gradient is None else gradient.to(context.source), None
