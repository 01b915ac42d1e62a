"""What a call gives, worked out once for each op and set of argument types.

A call on fake tensors is slow, so it is made on stand-ins for the types. What is remembered is the
type of the result and the storage that each of its tensors shares. From that a true value for any
other such call is quick to build.
"""

import operator
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch.fx import GraphModule

from rewright._ops.attention import CHOICE, chosen_kernel
from rewright._ops.names import Function
from rewright._ops.schemas import has_kernel
from rewright._ops.tracing import Tracer
from rewright._rules import log
from rewright._torch import DispatchKey, OpOverload, UnsupportedTorch

from .fakes import Fakes, GuardNeeded, storage_of, tensors_in
from .modes import Modes
from .types import SEQUENCES, SingletonType, TensorType, TupleType, Type, Types

_OWN_KEYS = frozenset({int, TensorType, SingletonType, TupleType})


class TypedCall(NamedTuple):
    """A call with a Type in the place of each node. `target` is a function, or a method's name."""

    target: Function | str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def operands(self) -> list[Type]:
        found: list[Type] = []
        self.arguments(found.append)
        return found

    def arguments(self, value_for: Callable[[Type], object]) -> Any:
        """Its args and kwargs, with a value for each operand."""
        return map_leaves(
            (self.args, self.kwargs), lambda x: value_for(x) if isinstance(x, Type) else x
        )

    def run(self, operands: list[Any]) -> Any:
        remaining = iter(operands)
        args, kwargs = self.arguments(lambda _: next(remaining))
        if isinstance(self.target, str):
            return getattr(args[0], self.target)(*args[1:], **kwargs)
        return self.target(*args, **kwargs)


@dataclass(slots=True)
class Outcome:
    """What is remembered of a call: enough to build its value again without running it."""

    type: Type
    # Number the tensors of the operands, and then those of the result. This has, for each tensor of
    # the result, the lowest number with the same storage: [0] for x.t(), and [1] for x.neg().
    # It is None if the call is to be run for its value, as when some of them are not plain tensors.
    sharing: list[int] | None
    # The ops that take the place of a composite call. Its inputs are the call's operands.
    trace: GraphModule | None
    # Whether the result is one tensor, with storage of its own.
    allocates: bool = False


class Evaluator:
    """Runs calls on fake tensors, and remembers each Outcome by op, argument types and modes."""

    def __init__(self, types: Types, fakes: Fakes, tracer: Tracer) -> None:
        self._types = types
        self._fakes = fakes
        self._tracer = tracer
        self._outcomes: dict[Hashable, Outcome | None] = {}

    def outcome(self, call: TypedCall, modes: Modes, *, expand: bool) -> Outcome | None:
        """None if the call fails or needs a guard. With `expand`, a composite op is traced."""
        target, args, kwargs = call
        if target is operator.getitem and (picked := _picked_type(args)):
            return Outcome(picked, None, None)
        positional = args if _OWN_KEYS.issuperset(map(type, args)) else _key(args)
        body = self._tracer.body_of(target) if expand else None
        key = (target, positional, _key(kwargs) if kwargs else None, modes, body is None)
        try:
            return self._outcomes[key]
        except KeyError:
            pass
        outcome = self._outcomes[key] = self._try(call, modes, body)
        return outcome

    def value(self, call: TypedCall, modes: Modes, outcome: Outcome, operands: list[Any]) -> Any:
        """A new value for the call on these operands, which shares storage as the real one does."""
        if outcome.sharing is None:
            with modes.applied(), self._fakes.dispatching():
                return call.run(operands)
        value = self._build(outcome.type, iter(outcome.sharing), tensors_in(operands))
        self._types.remember(value, outcome.type)
        return value

    def _build(self, wanted: Type, sharing: Iterator[int], tensors: list[torch.Tensor]) -> Any:
        if isinstance(wanted, TupleType):
            return wanted.container([self._build(item, sharing, tensors) for item in wanted.items])
        if isinstance(wanted, SingletonType):
            return wanted.value
        first = next(sharing)
        tensors.append(self._fakes.tensor(wanted, tensors[first] if first < len(tensors) else None))
        return tensors[-1]

    def _try(self, call: TypedCall, modes: Modes, body: Function | None) -> Outcome | None:
        try:
            return self._work_out(call, modes, body)
        except UnsupportedTorch:
            raise
        except (Exception, GuardNeeded) as problem:
            reason = "needs a guard" if isinstance(problem, GuardNeeded) else "fails"
            operands = ", ".join(operand.text for operand in call.operands())
            log.debug("%s on %s %s: %s", call.target, operands, reason, problem)
            return None

    def _work_out(self, call: TypedCall, modes: Modes, body: Function | None) -> Outcome:
        if call.target is CHOICE:
            call = call._replace(target=chosen_kernel)
        types = call.operands()
        if not body and (outcome := self._of_view(call, types, modes)):
            return outcome
        with modes.applied():
            operands = [self._fakes.make(operand) for operand in types]
            with self._fakes.dispatching():
                if modes.grad and _may_write(call):
                    operands = [_writable(operand) for operand in operands]
                trace = self._trace(call._replace(target=body), operands) if body else None
                result = trace.forward(*operands) if trace else call.run(operands)
        result_type = self._types.of(result)
        if not all(map(_is_plain, (*types, result_type))):
            return Outcome(result_type, None, trace)
        storages = [storage_of(tensor) for tensor in tensors_in(operands)]
        results = [storage_of(tensor) for tensor in tensors_in(result)]
        firsts = {storage: i for i, storage in reversed(list(enumerate(storages + results)))}
        allocates = isinstance(result_type, TensorType) and results[0] not in storages
        return Outcome(result_type, [firsts[storage] for storage in results], trace, allocates)

    def _of_view(self, call: TypedCall, types: list[Type], modes: Modes) -> Outcome | None:
        """A view is the same on every device, and takes a tenth of the time on the meta device.

        None if it is left to the fake mode.
        """
        match types:
            case [TensorType(is_symbolic=False) as base] if _is_basic_view(call.target):
                with suppress(RuntimeError), modes.applied():
                    result = call.run([self._fakes.on_meta_device(base)])
                    result_type = self._types.as_if_on(base.device, result)
                    return Outcome(result_type, [0] * len(tensors_in(result)), None)
        return None

    def _trace(self, call: TypedCall, operands: list[Any]) -> GraphModule:
        return self._tracer.trace(lambda *values: call.run(list(values)), operands)


def map_leaves(value: Any, function: Callable[[Any], object]) -> Any:
    """Like FX's map_aggregate, but lists and dicts come out as ordinary ones."""
    if isinstance(value, list | tuple):
        items = [map_leaves(item, function) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if isinstance(value, dict):
        return {name: map_leaves(item, function) for name, item in value.items()}
    if isinstance(value, slice):
        return slice(*map_leaves((value.start, value.stop, value.step), function))
    return function(value)


def _key(argument: Any) -> Hashable:
    """Tells apart what Python takes as equal: 1, 1.0 and True, or 0.0 and -0.0."""
    if type(argument) in _OWN_KEYS:
        return argument  # type: ignore[no-any-return]
    if isinstance(argument, SEQUENCES):
        return (list if isinstance(argument, list) else tuple, *map(_key, argument))
    if isinstance(argument, dict):
        return (dict, *map(_key, argument.items()))
    if isinstance(argument, slice):
        return (slice, _key((argument.start, argument.stop, argument.step)))
    if isinstance(argument, str | float | torch.device):
        return repr(argument)
    # The id stays unique, since Names or the graph keeps the object alive for the whole run.
    return (object, id(argument))


def _picked_type(args: tuple[Any, ...]) -> Type | None:
    """Of a getitem. To run it would make a stand-in for every result, and there may be hundreds."""
    match args:
        case TupleType(items=items), int(index) if -len(items) <= index < len(items):
            return items[index]
    return None


def _is_plain(described: Type) -> bool:
    if isinstance(described, TupleType):
        return all(map(_is_plain, described.items))
    return isinstance(described, TensorType) or not tensors_in(described.value)


def _is_basic_view(target: object) -> bool:
    """Of PyTorch's private views, some give a special kind of tensor. A composite one may copy."""
    if not isinstance(target, OpOverload) or not target.is_view or target.namespace != "aten":
        return False
    is_private = target.__name__.startswith("_")
    return not is_private and not has_kernel(target, DispatchKey.CompositeImplicitAutograd)


def _may_write(call: TypedCall) -> bool:
    if isinstance(call.target, OpOverload):
        return bool(call.target._schema.is_mutable)
    return call.target is not operator.getitem


def _writable(operand: Any) -> Any:
    """The same tensor, but not a leaf, since autograd lets nothing write those."""
    if not isinstance(operand, torch.Tensor) or not operand.requires_grad:
        return operand
    return _Computed.apply(operand)


class _Computed(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, leaf: torch.Tensor) -> torch.Tensor:
        return leaf.detach()
