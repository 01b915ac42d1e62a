"""Making fake tensors, and working on them without a trace left in the host."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses import FakeTensor, FakeTensorMode
from torch.fx.passes.shape_prop import TensorMetadata, _extract_tensor_metadata

from ._sizes import Sizes
from ._types import TensorType, TupleType, Type

_META = torch.device("meta")
_fake_log = logging.getLogger("torch._subclasses.fake_tensor")


class GuardNeeded(BaseException):
    """The answer depends on the value of a symbol. PyTorch would log or swallow an Exception."""


class Fakes:
    """Its methods are for use where no dispatch mode is active."""

    def __init__(self, mode: FakeTensorMode, sizes: Sizes) -> None:
        self.mode = mode
        self._sizes = sizes
        self._tensor_metas: dict[TensorType, TensorMetadata] = {}

    def make(self, wanted: Type) -> Any:
        """A value of the type, with storage of its own."""
        if isinstance(wanted, TensorType):
            return self.tensor(wanted)
        if isinstance(wanted, TupleType):
            return wanted.container(self.make(item) for item in wanted.items)
        return wanted.value

    def tensor(self, wanted: TensorType, base: torch.Tensor | None = None) -> FakeTensor:
        """A tensor that shares the storage of `base`, or has its own."""
        # Whether a symbolic size outgrows the storage makes no difference to a fake tensor.
        with self._sizes.environment.suppress_guards() if wanted.is_symbolic else nullcontext():
            data = self._meta_tensor(wanted, base)
            if wanted.requires_grad:
                data.requires_grad_()
            return FakeTensor(self.mode, data, wanted.device)

    def _meta_tensor(self, wanted: TensorType, base: torch.Tensor | None) -> torch.Tensor:
        geometry: Any = (wanted.shape, wanted.strides)
        if (
            not isinstance(base, FakeTensor)
            and isinstance(wanted.offset, int)
            and not wanted.offset
        ):
            return torch.empty_strided(*geometry, dtype=wanted.dtype, device=_META)
        data = torch.empty_strided((0,), (1,), dtype=wanted.dtype, device=_META)
        storage = (base if isinstance(base, FakeTensor) else data).untyped_storage()
        return torch.ops.aten.set_.source_Storage_storage_offset(  # type: ignore[no-any-return]
            data, storage, wanted.offset, *geometry
        )

    def tensor_meta(self, wanted: TensorType, value: torch.Tensor) -> TensorMetadata:
        if wanted not in self._tensor_metas:
            with self._sizes.environment.suppress_guards() if wanted.is_symbolic else nullcontext():
                self._tensor_metas[wanted] = _extract_tensor_metadata(value)
        return self._tensor_metas[wanted]

    @contextmanager
    def dispatching(self) -> Iterator[None]:
        """Runs ops on fake tensors, as a trial: one that fails is not logged."""
        with ExitStack() as stack:
            _fake_log.addFilter(_is_no_error)
            stack.callback(_fake_log.removeFilter, _is_no_error)
            stack.enter_context(without_guards(self._sizes.environment or self.mode.shape_env))
            stack.enter_context(self.mode)
            stack.enter_context(enable_python_dispatcher())
            yield


def _is_no_error(record: logging.LogRecord) -> bool:
    return record.levelno < logging.ERROR


def _refuse_guard(expression: object, value: object) -> None:
    raise GuardNeeded(f"{expression} == {value}")


@contextmanager
def without_guards(environment: Any) -> Iterator[None]:
    """Raises GuardNeeded in place of a new guard, runtime assertion or data-dependent size."""
    if environment is None:
        yield
        return
    pending = list(environment.pending_fresh_unbacked_symbols)
    try:
        # The environment calls this just before it records a guard or an assertion.
        environment._check_frozen = _refuse_guard
        yield
        if environment.pending_fresh_unbacked_symbols != pending:
            raise GuardNeeded("a size depends on data")
    finally:
        vars(environment).pop("_check_frozen", None)
        environment.pending_fresh_unbacked_symbols[:] = pending


def tensors_in(value: object) -> list[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        return [value]
    if isinstance(value, tuple | list):
        return [tensor for item in value for tensor in tensors_in(item)]
    return []


def storage_of(tensor: torch.Tensor) -> int:
    """A number that tensors share just if they share storage."""
    return tensor.untyped_storage()._cdata if torch._C._has_storage(tensor) else id(tensor)
