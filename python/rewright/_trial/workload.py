"""One step of a user's model, a call and its gradients, which can be repeated from one state."""

import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor

from rewright._error import Error
from rewright._torch import is_traceable_wrapper_subclass, uncompiled

from .snapshot import Snapshot, is_plain
from .walk import SCALARS, walk

Function = Callable[..., object]
# "state" is what a call writes in the model or in its arguments.
Kind = Literal["outputs", "gradients", "state"]
_LOSSES = ("output['loss']", "output.loss")


@dataclass
class Outcome:
    """What a step gave, by kind and name. Its tensors are copies, on the CPU."""

    values: dict[tuple[Kind, str], object]
    snapshot: Snapshot

    def get(self, kind: Kind, name: str) -> object:
        """What the step left alone has its first value. Raises KeyError if there is none."""
        if kind == "state" and (kind, name) not in self.values:
            return self.snapshot.by_name[name].value()
        return self.values[kind, name]


class Workload:
    """Every step starts from the state that this was made in, and `run` returns to it.

    The gradients are those of the output called `loss`, or else of a fixed random sum of all the
    outputs: a plain sum would have none through a softmax or a norm.
    """

    def __init__(self, model: Function, args: object, kwargs: object) -> None:
        if not callable(model):
            raise Error(f"the model must be a module or a function, not {type(model).__name__}")
        self.model = uncompiled(model)
        stand_ins = _StandIns()
        self._args = tuple(map(stand_ins.of, _positional(args)))
        self._kwargs = {key: stand_ins.of(value) for key, value in _keywords(kwargs).items()}
        self._computed = stand_ins.computed
        self.snapshot = Snapshot({"model": self.model, "args": self._args, "kwargs": self._kwargs})
        tensors = self.snapshot.tensors
        self._leaves = {name: t for name, t in tensors.items() if t.is_leaf and t.requires_grad}
        # A cache that was filled with gradients on leads into a graph of the user's.
        self._keeps_graph = not all(tensor.is_leaf for tensor in tensors.values())
        self._cotangents: dict[str, Tensor] = {}
        self.backward_error: RuntimeError | None = None
        try:
            self._probe()
        finally:
            self.snapshot.restore()

    @property
    def trains(self) -> bool:
        return bool(self._cotangents)

    def _probe(self) -> None:
        output = self._call(self.model)
        self.is_random = self.snapshot.has_drawn()
        tensors = {name: tensor for name, tensor in _tensors(output) if tensor.requires_grad}
        if not torch.is_grad_enabled() or not tensors:
            return
        known = set(map(id, self._leaves.values()))
        for leaf in _leaves_beneath(list(tensors.values())):
            if id(leaf) not in known:
                name = f"a parameter of shape {list(leaf.shape)} ({len(self._leaves)})"
                self._leaves[name] = leaf
        self._cotangents = _cotangents_for(tensors)
        try:
            self._gradients(output)
        except RuntimeError as error:
            # As for a model that is only ever run forward, or that has called `backward` itself.
            self._cotangents, self.backward_error = {}, error

    def _call(self, function: Function) -> object:
        copies = {id(leaf): leaf.clone() for leaf in self._computed}
        args = [copies.get(id(each), each) for each in self._args]
        kwargs = {key: copies.get(id(each), each) for key, each in self._kwargs.items()}
        torch.compiler.cudagraph_mark_step_begin()
        return function(*args, **kwargs)

    def _gradients(self, output: object) -> dict[str, Tensor | None]:
        """They are not accumulated, so no `.grad` changes and no optimizer's hook runs."""
        if not self.trains:
            return {}
        roots = {n: t for n, t in _tensors(output) if n in self._cotangents and t.requires_grad}
        if not roots:
            return dict.fromkeys(self._leaves)
        gradients = torch.autograd.grad(
            list(roots.values()),
            list(self._leaves.values()),
            [self._cotangents[name] for name in roots],
            retain_graph=self._keeps_graph,
            allow_unused=True,
        )
        return dict(zip(self._leaves, gradients, strict=True))

    def run(
        self, function: Function, within: AbstractContextManager[object] | None = None
    ) -> Outcome:
        try:
            with within or nullcontext():
                output = self._call(function)
                gradients = self._gradients(output)
            return self._outcome(output, gradients)
        finally:
            self.snapshot.restore()

    def _outcome(self, output: object, gradients: dict[str, Tensor | None]) -> Outcome:
        found: dict[tuple[Kind, str], object] = {}
        for name, value in walk({"output": output}, with_scalars=True):
            found["outputs", name] = value
        for name, gradient in gradients.items():
            whole = torch.zeros_like(self._leaves[name]) if gradient is None else gradient
            found |= {("gradients", part): tensor for part, tensor in walk({name: whole})}
        for name, tensor in self.snapshot.changed_tensors():
            found["state", name] = tensor
        values = {key: _kept(value) for key, value in found.items() if _is_comparable(value)}
        return Outcome(values, self.snapshot)

    def seconds(self, function: Function) -> float:
        """From an idle device to an idle device, so that the time of the host counts too."""
        self._synchronize()
        start = time.perf_counter()
        self._gradients(self._call(function))
        self._synchronize()
        elapsed = time.perf_counter() - start
        self.snapshot.rewind()
        return elapsed

    def _synchronize(self) -> None:
        for device in self.snapshot.accelerators:
            torch.accelerator.synchronize(device)


class _StandIns:
    """Arguments with the same elements as the user's, but with no part in the user's autograd."""

    def __init__(self) -> None:
        self._made: dict[int, Tensor] = {}
        # Those that stand for a result. A step takes copies of them, since it may not write a leaf.
        self.computed: list[Tensor] = []

    def of(self, argument: object) -> object:
        if not isinstance(argument, Tensor) or not is_plain(argument):
            return argument
        if argument.is_leaf and argument._base is None:
            return argument
        if id(argument) not in self._made:
            made = self._made[id(argument)] = argument.detach()
            vars(made).update(vars(argument))  # the marks of `mark_dynamic`
            if argument.requires_grad:
                self.computed.append(made.requires_grad_())
        return self._made[id(argument)]


def _positional(args: object) -> tuple[object, ...]:
    if isinstance(args, Tensor):
        return (args,)
    if not isinstance(args, tuple | list):
        raise Error(f"args must be a tuple, not {type(args).__name__}: give keywords as kwargs")
    return tuple(args)


def _keywords(kwargs: object) -> Mapping[str, object]:
    if kwargs is not None and not isinstance(kwargs, Mapping):
        raise Error(f"kwargs must be a mapping, not {type(kwargs).__name__}")
    return kwargs or {}


def _tensors(output: object) -> Iterator[tuple[str, Tensor]]:
    return ((name, each) for name, each in walk({"output": output}) if isinstance(each, Tensor))


def _leaves_beneath(tensors: list[Tensor]) -> Iterator[Tensor]:
    pending: list[Any] = [tensor.grad_fn for tensor in tensors]
    seen = {None}
    while pending:
        node = pending.pop()
        if node in seen:
            continue
        seen.add(node)
        if node.name() == "torch::autograd::AccumulateGrad":
            yield node.variable
        pending += (each for each, _ in node.next_functions)


def _cotangents_for(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    if losses := {name: torch.ones_like(tensors[name]) for name in _LOSSES if name in tensors}:
        return losses
    # All have about the same norm, so that a large output does not drown a small one.
    most = max(tensor.numel() for tensor in tensors.values())
    return {
        name: torch.randn_like(tensor) * min((most / max(tensor.numel(), 1)) ** 0.5, 256)
        for name, tensor in tensors.items()
    }


def _is_comparable(value: object) -> bool:
    if isinstance(value, Tensor):
        # Of a subclass that wraps tensors, the walk also gives those.
        return not value.is_meta and not is_traceable_wrapper_subclass(value)
    return isinstance(value, SCALARS) or _is_numeric_array(value)


def _is_numeric_array(value: Any) -> bool:
    numpy: Any = sys.modules.get("numpy")
    if numpy is None or not isinstance(value, numpy.ndarray | numpy.generic):
        return False
    return value.dtype.kind in "biufc"


def _kept(value: Any) -> object:
    if isinstance(value, float | complex):
        dtype = torch.double if isinstance(value, float) else torch.cdouble
        return torch.tensor(value, dtype=dtype)
    if isinstance(value, SCALARS):
        return value
    if not isinstance(value, Tensor):
        return torch.as_tensor(value.copy())
    tensor = value.detach()
    if tensor.is_nested:
        tensor = tensor.values()
    if tensor.is_quantized:
        tensor = tensor.dequantize()
    return tensor.to_dense().to("cpu", copy=True)
