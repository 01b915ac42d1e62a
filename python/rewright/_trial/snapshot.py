"""The state that a call of a model can change, and the way back to it.

The model is not copied: a copy would not be what a function closes over, and would have other
addresses, which compiled code guards. Its state is put back in place.
"""

import random
import sys
from collections.abc import Iterator, Mapping
from operator import is_
from typing import Any

import torch
from torch import Tensor

from rewright._error import Error
from rewright._torch import is_traceable_wrapper_subclass, set_versions

from .walk import Contents, Holder, holders_of, walk


def is_plain(tensor: Tensor) -> bool:
    """Whether its elements are in its own storage, at its strides."""
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized:
        return False
    return not tensor.is_meta and not is_traceable_wrapper_subclass(tensor)


class SavedTensor:
    """A tensor's layout, place in autograd and bytes. The copy takes no accelerator's memory."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor
        self.alias = tensor.data
        self._was_leaf = tensor.is_leaf
        self._required_grad = tensor.requires_grad
        self._version = None if tensor.is_inference() else tensor._version
        self._bytes = _bytes_of(tensor)
        self._copy = self._bytes.to("cpu", copy=True)

    def value(self) -> Tensor:
        elements = self._copy.cpu().view(self.alias.dtype)
        return elements.as_strided(self.alias.shape, self.alias.stride())

    def has_changed(self) -> bool:
        if _layout(self.tensor) != _layout(self.alias) or self.tensor.is_leaf != self._was_leaf:
            return True
        return not torch.equal(self._bytes.to(self._copy.device), self._copy)

    def restore(self) -> None:
        # What is written once is written by each of the many calls that are timed.
        self._copy = self._copy.to(self._bytes.device)
        self._bytes.copy_(self._copy)
        if _layout(self.tensor) != _layout(self.alias):
            set_data(self.tensor, self.alias)
        # A write of a value that needs a gradient has given the tensor a history.
        if self._was_leaf and not self.tensor.is_leaf and self.tensor._base is None:
            self.tensor.detach_()

    def restore_flags(self) -> None:
        if self.tensor.is_leaf and self.tensor.requires_grad != self._required_grad:
            self.tensor.requires_grad_(self._required_grad)
        # A backward pass of the user's, which is still to come, may have saved the tensor.
        if self._version is not None and self.tensor._version != self._version:
            set_versions((self.tensor,), (self._version,))


def set_data(tensor: Tensor, data: Tensor) -> None:
    with torch.inference_mode(tensor.is_inference()):
        tensor.data = data


def _layout(tensor: Tensor) -> tuple[object, ...]:
    return tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()


def _bytes_of(tensor: Tensor) -> Tensor:
    """From its first element to its last. They compare equal even where it has a NaN."""
    made = torch.empty(0, dtype=torch.uint8, device=tensor.device)
    storage = tensor.untyped_storage()
    if not tensor.numel() or not storage.nbytes():
        return made
    sizes = zip(tensor.shape, tensor.stride(), strict=True)
    count = 1 + sum((size - 1) * stride for size, stride in sizes)
    start = int(tensor.storage_offset())
    return made.set_(storage, start * tensor.itemsize, (count * tensor.itemsize,), (1,))


class _SavedHolder:
    def __init__(self, holder: Holder) -> None:
        self._holder = holder
        self._contents: Contents = holder.read()

    def has_changed(self) -> bool:
        now = self._holder.read()
        if now.keys() != self._contents.keys():
            return True
        return not all(map(is_, now.values(), self._contents.values()))

    def restore(self) -> None:
        self._holder.write(self._contents)


class Snapshot:
    """All that is reached from the roots, and the states of the random number generators."""

    def __init__(self, roots: Mapping[str, object]) -> None:
        self.roots = roots
        self.by_name: dict[str, SavedTensor] = {}
        self.tensors: dict[str, Tensor] = {}  # each once, under its nearest name
        self._saved: dict[int, SavedTensor] = {}
        self._holders: list[_SavedHolder] = []
        self._generators: list[tuple[torch.Generator, Tensor]] = []
        self._save_all()
        # What any call has changed so far.
        self.written: set[SavedTensor] = set()
        self._changeable: set[_SavedHolder] = set()
        self.accelerators = _accelerators(self.tensors)
        self._torch_random = self._torch_states()
        self._python_random = random.getstate()
        self._numpy: Any = sys.modules.get("numpy.random")
        self._numpy_random = self._numpy and self._numpy.get_state()

    def _save_all(self) -> None:
        seen: set[int] = set()
        for name, value in walk(self.roots):
            if id(value) not in seen:
                seen.add(id(value))
                self._save(name, value)
            if id(value) in self._saved:
                self.by_name[name] = self._saved[id(value)]

    def _save(self, name: str, value: Any) -> None:
        if torch.nn.parameter.is_lazy(value):
            raise Error(f"{name} is not initialized yet: call the model once first")
        self._holders += map(_SavedHolder, holders_of(value))
        if isinstance(value, torch.Generator):
            self._generators.append((value, value.get_state()))
        if isinstance(value, Tensor):
            self.tensors[name] = value
            if is_plain(value):
                self._saved[id(value)] = SavedTensor(value)

    def _torch_states(self) -> list[Tensor]:
        states = (torch.get_device_module(d).get_rng_state(d) for d in self.accelerators)
        return [torch.get_rng_state(), *states]

    def has_drawn(self) -> bool:
        """Whether PyTorch's default generators have been used."""
        return not all(map(torch.equal, self._torch_states(), self._torch_random))

    def changed_tensors(self) -> Iterator[tuple[str, Tensor]]:
        """Those that are now reached, and are not what their name stood for."""
        seen: set[int] = set()
        for name, value in walk(self.roots):
            if not isinstance(value, Tensor):
                continue
            saved = self.by_name.get(name)
            if saved is None or saved.tensor is not value:
                yield name, value
            elif id(value) not in seen:
                seen.add(id(value))
                if saved.has_changed():
                    yield name, value

    def restore(self) -> None:
        # Tensors go first, since one accepts only a `.grad` of its own type.
        self.written.update(each for each in self._saved.values() if each.has_changed())
        for tensor in self.written:
            tensor.restore()
        for tensor in self._saved.values():
            tensor.restore_flags()
        self._changeable.update(each for each in self._holders if each.has_changed())
        self._restore_the_rest()

    def rewind(self) -> None:
        """A quick `restore`, after a call that changed nothing but what earlier calls did."""
        for tensor in self.written:
            tensor.restore()
        self._restore_the_rest()

    def _restore_the_rest(self) -> None:
        for holder in self._changeable:
            if holder.has_changed():
                holder.restore()
        self._restore_random()
        torch.clear_autocast_cache()

    def _restore_random(self) -> None:
        first, *others = self._torch_random
        torch.set_rng_state(first)
        for device, state in zip(self.accelerators, others, strict=True):
            torch.get_device_module(device).set_rng_state(state, device)
        for generator, state in self._generators:
            generator.set_state(state)
        random.setstate(self._python_random)
        if self._numpy:
            self._numpy.set_state(self._numpy_random)


def _accelerators(tensors: Mapping[str, Tensor]) -> list[torch.device]:
    devices = {tensor.device: None for tensor in tensors.values()}
    if torch.cuda.is_initialized():  # a function may make all its tensors itself
        devices[torch.device("cuda", torch.cuda.current_device())] = None
    return [device for device in devices if device.type not in ("cpu", "meta")]
