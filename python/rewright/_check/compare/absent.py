"""Shows the engine a graph on a device that this process lacks, as fake tensors.

Autograd and autocast both need the device itself, even for those. So the engine runs with neither,
and what they do to a result's type is imitated.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from rewright._check.common.example import geometry, word_of
from rewright._fx.evaluate import map_leaves
from rewright._fx.fakes import tensors_in
from rewright._torch import FakeTensor, FakeTensorMode, len_torch_dispatch_stack

# The ops that autocast narrows on every device.
_PRODUCTS = re.compile(
    r"matmul|linear|(b?add)?b?mm|convolution|conv(_transpose)?\dd|scaled_dot_product_attention"
)
_WITHOUT_HISTORY = re.compile(r"detach|new_\w+|\w+_like")
# Only the device can say which kernel these become after pre-grad, so their calls stay whole.
TRACED_BY_DEVICE = (torch.ops.aten.scaled_dot_product_attention.default,)


def as_if_on(device: torch.device, mode: FakeTensorMode, value: Any) -> Any:
    """A fake for each tensor within."""

    def fake(item: Any) -> Any:
        if not isinstance(item, Tensor):
            return item
        storage = torch.empty(item.untyped_storage().nbytes(), dtype=item.dtype, device="meta")
        data = storage.as_strided(*geometry(item)).detach()
        return FakeTensor(mode, data, device, requires_grad=item.requires_grad)

    return map_leaves(value, fake)


@contextmanager
def without_the_device(autocast: torch.dtype | None) -> Iterator[None]:
    with torch.no_grad(), _Imitation(autocast):
        yield


class _Imitation(TorchFunctionMode):
    def __init__(self, autocast: torch.dtype | None) -> None:
        self._autocast = autocast

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        word, kwargs = word_of(func), kwargs or {}
        if word == "inductor_force_stride_order":  # Inductor types this copy by running it
            tensor, strides = args
            return tensor.new_empty_strided(tensor.shape, strides)
        if not len_torch_dispatch_stack():  # the engine is not typing a call
            return func(*args, **kwargs)
        learns = any(tensor.requires_grad for tensor in tensors_in([args, kwargs]))
        if self._autocast and _PRODUCTS.fullmatch(word):
            args, kwargs = map_leaves((args, kwargs), self._narrowed)
        result = func(*args, **kwargs)
        if learns and not _WITHOUT_HISTORY.fullmatch(word):
            for tensor in tensors_in(result):
                if tensor.is_floating_point() and not tensor.requires_grad:
                    tensor.requires_grad_()
        return result

    def _narrowed(self, item: Any) -> Any:
        is_float = isinstance(item, Tensor) and item.is_floating_point()
        return item.to(self._autocast) if is_float and item.dtype != torch.float64 else item
