"""Making fake tensors, and working on them without a trace left in the host."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any

import torch
from torch._C import _has_storage, _storage_address  # type: ignore[attr-defined]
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
        self._models: dict[torch.device, FakeTensor] = {}

    def make(self, wanted: Type) -> Any:
        """A value of the type, with storage of its own."""
        if isinstance(wanted, TensorType):
            return self.tensor(wanted)
        if isinstance(wanted, TupleType):
            return wanted.container(self.make(item) for item in wanted.items)
        return wanted.value

    def tensor(self, wanted: TensorType, base: torch.Tensor | None = None) -> FakeTensor:
        """A tensor that shares the storage of `base`, or has its own."""
        if not wanted.is_symbolic:
            return self._wrap(_meta_tensor(wanted, base), wanted)
        # Whether a symbolic size outgrows the storage makes no difference to a fake tensor.
        with self._sizes.environment.suppress_guards():
            return self._wrap(_meta_tensor(wanted, base), wanted)

    def _wrap(self, data: torch.Tensor, wanted: TensorType) -> FakeTensor:
        """What FakeTensor's constructor gives, in a quarter of the time, by copying a model."""
        model = self._models.get(wanted.device)
        if model is None:
            model = FakeTensor(self.mode, torch.empty(0, device=_META), wanted.device)
            self._models[wanted.device] = model
        fake = torch.Tensor._make_subclass(
            FakeTensor,
            data,
            bool(wanted.requires_grad),
            dispatch_device=True,
            device_for_backend_keys=model.fake_device,
        )
        fake.__dict__ = model.__dict__.copy()
        if self.mode._allow_unsafe_data_ptr_access:
            torch._C._set_warn_deprecated_on_mutable_data_ptr(fake)
        else:
            torch._C._set_throw_on_mutable_data_ptr(fake)
        return fake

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


def _meta_tensor(wanted: TensorType, base: torch.Tensor | None) -> torch.Tensor:
    shape: Any = wanted.shape
    strides: Any = wanted.strides
    is_view = isinstance(base, FakeTensor)
    if not is_view and isinstance(wanted.offset, int) and not wanted.offset:
        return torch.empty_strided(shape, strides, dtype=wanted.dtype, device=_META)
    data = torch.empty_strided((0,), (1,), dtype=wanted.dtype, device=_META)
    owner: Any = base if is_view else data
    return data.set_(owner.untyped_storage(), wanted.offset, shape, strides)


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
        found = []
        for item in value:
            found += [item] if isinstance(item, torch.Tensor) else tensors_in(item)
        return found
    return []


def storage_of(tensor: torch.Tensor) -> int:
    """A number that tensors share just if they share storage."""
    return _storage_address(tensor) if _has_storage(tensor) else id(tensor)
