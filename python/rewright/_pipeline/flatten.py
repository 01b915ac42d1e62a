"""One input of the engine's graph becomes several."""

from collections.abc import Callable
from typing import Any

import torch

from rewright import _native
from rewright._error import Error
from rewright._fx.host import Host
from rewright._fx.meta import MISSING
from rewright._torch import is_traceable_wrapper_subclass


def flatten_input(host: Host, name: str, objects: dict[str, Any]) -> bool:
    """If `objects` has the input's value it gains the parts'. True if the graph holds all of it."""
    inputs = _inputs(host)
    if name not in inputs:
        raise Error(f"cannot flatten {name}: the inputs are {', '.join(inputs)}")
    example = _example(host, name, inputs[name])
    is_sequence = isinstance(example, tuple | list)
    if not is_sequence and not is_traceable_wrapper_subclass(example):
        raise Error(f"cannot flatten {name}: it is no list, tuple or traceable tensor subclass")
    parts = _parts(example, example)
    host.mirror.flatten(
        inputs[name],
        tuple((key, host.types.of_example(value).text) for key, value in parts),
        None if is_sequence else host.names.target(_rebuilder(example)),
    )
    if name in objects:
        added = [each for each in _inputs(host) if each not in inputs]
        objects.update(
            zip(added, (part for _, part in _parts(objects[name], example)), strict=True)
        )
    return is_sequence and name not in objects


def _inputs(host: Host) -> dict[str, int]:
    mirror = host.mirror
    return {
        str(mirror.name(n)): n for n in mirror.order() if mirror.call(n, int)[0] == _native.INPUT
    }


def _example(host: Host, name: str, number: int) -> object:
    for node in host.nodes[1:]:
        if node.name == name:
            return host.value(node)
    stated = host.types.read(host.mirror.type(number))
    return MISSING if stated is None else host.fakes.make(stated)


def _geometry(tensor: torch.Tensor) -> dict[str, Any]:
    sizes = {f"size{i}": size for i, size in enumerate(tensor.shape)}
    return sizes | {f"stride{i}": stride for i, stride in enumerate(tensor.stride())}


def _symbolic(example: torch.Tensor) -> list[str]:
    return [key for key, size in _geometry(example).items() if isinstance(size, torch.SymInt)]


def _parts(value: Any, example: Any) -> list[tuple[str | None, object]]:
    """A subclass has its inner tensors, and then the sizes and strides that are symbolic."""
    if isinstance(example, tuple | list):
        return [(None, item) for item in value]
    inner = [(name, getattr(value, name)) for name in example.__tensor_flatten__()[0]]
    return [*inner, *((key, _geometry(value)[key]) for key in _symbolic(example))]


def _rebuilder(example: Any) -> Callable[..., object]:
    kind, rank = type(example), example.dim()
    names, context = example.__tensor_flatten__()
    fixed, symbolic = _geometry(example), _symbolic(example)

    def unflatten(*parts: Any) -> object:
        sizes = list((fixed | dict(zip(symbolic, parts[len(names) :], strict=True))).values())
        inner = dict(zip(names, parts, strict=False))
        return kind.__tensor_unflatten__(inner, context, sizes[:rank], sizes[rank:])

    return unflatten
