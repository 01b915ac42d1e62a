"""An eager step in a wider dtype, which shows how much of a result is rounding.

Operands are widened op by op, below autograd and autocast. So it also covers the casts that a model
makes itself, and needs no wide copy of the weights.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from rewright._torch import TorchDispatchMode, current_graph_task_id, to_copy, tree_map

from .snapshot import Snapshot, set_data

_HALVES = (torch.bfloat16, torch.float16)


class Widening(TorchDispatchMode):
    """A model of halves runs in float32, and any other in float64."""

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._snapshot = snapshot
        sizes: Counter[torch.dtype] = Counter()
        for tensor in snapshot.tensors.values():
            if tensor.dtype in (*_HALVES, torch.float32, torch.float64):
                sizes[tensor.dtype] += tensor.numel()
        commonest = max(sizes, key=sizes.__getitem__, default=torch.get_default_dtype())
        self.wide = torch.float32 if commonest in _HALVES else torch.float64
        self._narrow = _HALVES if commonest in _HALVES else (*_HALVES, torch.float32)
        self._used = {commonest}

    @property
    def coarsest(self) -> torch.dtype:
        """Of the dtypes that the model was seen to compute in."""
        return max(self._used, key=lambda dtype: torch.finfo(dtype).eps)

    @contextmanager
    def applied(self) -> Iterator[None]:
        """The snapshot must be restored afterwards."""
        self._widen_written_state()
        # Dynamo would mark a compiled function that meets a dispatch mode as never to be compiled.
        with torch.compiler.set_stance("force_eager"), self:
            yield

    def _widen_written_state(self) -> None:
        """A write must go to the tensor itself, and not to a wide copy of it."""
        tensors = [saved.tensor for saved in self._snapshot.written]
        sharers = Counter(tensor.untyped_storage().data_ptr() for tensor in tensors)
        for tensor in tensors:
            is_alone = sharers[tensor.untyped_storage().data_ptr()] == 1
            if is_alone and tensor.dtype in self._narrow and not tensor.requires_grad:
                set_data(tensor, tensor.to(self.wide))

    def _widened(self, value: object) -> object:
        if isinstance(value, Tensor) and value.dtype in self._narrow:
            self._used.add(value.dtype)
            return value.to(self.wide)
        return value

    def _widened_dtype(self, value: object) -> object:
        if isinstance(value, torch.dtype) and value in self._narrow:
            self._used.add(value)
            return self.wide
        return value

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is torch.ops.aten.view.dtype or _is_cast_of_gradient(func):
            return func(*args, **kwargs)
        # Another dtype would draw other numbers.
        if torch.Tag.nondeterministic_seeded not in func.tags:
            args, kwargs = tree_map(self._widened_dtype, (args, kwargs))
        if func.is_view:
            return func(*args, **kwargs)
        schema = func._schema
        written = {p.name for p in schema.arguments if p.alias_info and p.alias_info.is_write}

        def operand(name: str, value: object) -> object:
            return value if name in written else tree_map(self._widened, value)

        args = [operand(p.name, value) for p, value in zip(schema.arguments, args, strict=False)]
        result = func(*args, **{name: operand(name, value) for name, value in kwargs.items()})
        return result if written else tree_map(self._widened, result)


def _is_cast_of_gradient(func: object) -> bool:
    """Autograd insists that a gradient has its tensor's dtype. That costs one rounding."""
    is_backward = current_graph_task_id() != -1 and not torch.is_grad_enabled()
    return is_backward and func is to_copy
