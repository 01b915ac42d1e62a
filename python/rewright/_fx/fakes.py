"""Making fake tensors, and running ops on them without adding guards or logging errors."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any

import torch
from torch.fx.passes.shape_prop import TensorMetadata

from rewright._torch import (
    FakeTensor,
    FakeTensorMode,
    TracingContext,
    disable_fake_tensor_cache,
    enable_python_dispatcher,
    extract_tensor_metadata,
    make_subclass,
    storage_address,
    throw_on_data_ptr,
    warn_on_data_ptr,
)

from .sizes import Sizes
from .types import SEQUENCES, TENSORS, TensorType, TupleType, Type

_META = torch.device("meta")
_fake_log = logging.getLogger(FakeTensor.__module__)


class GuardNeeded(BaseException):
    """The answer depends on the value of a symbol. PyTorch would log or swallow an Exception."""


class Fakes:
    """Makes fake tensors of given types, in the graph's own fake mode.

    It bypasses PyTorch's dispatch for speed, so no dispatch mode may be active when its methods are
    called.
    """

    def __init__(self, mode: FakeTensorMode, sizes: Sizes) -> None:
        self.mode = mode
        self._sizes = sizes
        self._tensor_metas: dict[TensorType, TensorMetadata] = {}
        # For each device, a fake tensor's own name for it, and its attributes.
        self._models: dict[torch.device, tuple[torch.device, dict[str, Any]]] = {}
        self._empties: dict[torch.dtype, torch.Tensor] = {}
        self._protect = (
            warn_on_data_ptr if mode._allow_unsafe_data_ptr_access else throw_on_data_ptr
        )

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
            return self._wrap(self._meta_tensor(wanted, base), wanted)
        # Whether a symbolic size outgrows the storage makes no difference to a fake tensor.
        with self._sizes.environment.suppress_guards():
            return self._wrap(self._meta_tensor(wanted, base), wanted)

    def on_meta_device(self, wanted: TensorType) -> torch.Tensor:
        """A tensor that is no fake one, and has all of the type but its device."""
        return self._meta_tensor(wanted, None).requires_grad_(bool(wanted.requires_grad))

    def _meta_tensor(self, wanted: TensorType, base: torch.Tensor | None) -> torch.Tensor:
        shape: Any = wanted.shape
        strides: Any = wanted.strides
        owner: Any = base
        if isinstance(base, FakeTensor):
            if wanted.dtype not in self._empties:
                self._empties[wanted.dtype] = torch.empty(0, dtype=wanted.dtype, device=_META)
            data = self._empties[wanted.dtype].data  # the quickest way to another tensor
        elif isinstance(wanted.offset, int) and not wanted.offset:
            return torch.empty_strided(shape, strides, dtype=wanted.dtype, device=_META)
        else:
            owner = data = torch.empty(0, dtype=wanted.dtype, device=_META)
        return data.set_(owner.untyped_storage(), wanted.offset, shape, strides)

    def _wrap(self, data: torch.Tensor, wanted: TensorType) -> FakeTensor:
        """What FakeTensor's constructor gives, in a quarter of the time, by copying a model."""
        device, attributes = self._models.get(wanted.device) or self._add_model(wanted.device)
        fake = make_subclass(
            FakeTensor,
            data,
            bool(wanted.requires_grad),
            dispatch_device=True,
            device_for_backend_keys=device,
        )
        fake.__dict__ = attributes.copy()
        self._protect(fake)
        return fake

    def _add_model(self, device: torch.device) -> tuple[torch.device, dict[str, Any]]:
        model = FakeTensor(self.mode, torch.empty(0, device=_META), device)
        return self._models.setdefault(device, (model.fake_device, vars(model)))

    def tensor_meta(self, wanted: TensorType, value: torch.Tensor) -> TensorMetadata:
        if wanted not in self._tensor_metas:
            with self._sizes.environment.suppress_guards() if wanted.is_symbolic else nullcontext():
                self._tensor_metas[wanted] = extract_tensor_metadata(value)
        return self._tensor_metas[wanted]

    @contextmanager
    def dispatching(self) -> Iterator[None]:
        """Runs ops on fake tensors, as a trial: one that fails is not logged."""
        with ExitStack() as stack:
            _fake_log.addFilter(_is_no_error)
            stack.callback(_fake_log.removeFilter, _is_no_error)
            stack.enter_context(without_guards(self._sizes.environment or self.mode.shape_env))
            # Some ops look for the fake mode here, where Dynamo has put another for its back end.
            if context := TracingContext.try_get():
                stack.callback(setattr, context, "fake_mode", context.fake_mode)
                context.fake_mode = self.mode
            # Outcomes are remembered anyway, and to fill this cache adds a third to each call.
            stack.enter_context(disable_fake_tensor_cache(self.mode))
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
    if not isinstance(value, SEQUENCES):
        if isinstance(value, TENSORS):
            return [value]
        return tensors_in(list(value.values())) if isinstance(value, dict) else []
    found: list[torch.Tensor] = []
    for item in value:
        if isinstance(item, TENSORS):
            found.append(item)
        else:
            found += tensors_in(item)
    return found


@contextmanager
def taking_real(mode: FakeTensorMode) -> Iterator[None]:
    """Lets an op on the mode's fake tensors take real ones too."""
    before, mode.allow_non_fake_inputs = mode.allow_non_fake_inputs, True
    try:
        yield
    finally:
        mode.allow_non_fake_inputs = before


def storage_of(tensor: torch.Tensor) -> int:
    """A number that tensors share just if they share storage."""
    try:
        return storage_address(tensor) or id(tensor)
    except RuntimeError:  # it has none
        return id(tensor)
