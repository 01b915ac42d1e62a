"""The grad mode, autocast and allowed attention kernels at each point of a pre-grad graph."""

import bisect
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import torch
from torch.fx import Graph, Node

from rewright._ops.attention import AllowedKernels
from rewright._torch import (
    autocast_supported_devices,
    enter_autocast,
    enter_inference_mode,
    exit_autocast,
    exit_inference_mode,
    is_any_autocast_enabled,
    set_grad_enabled,
    set_sdpa_kernels,
)

_ENTRIES = (enter_autocast, enter_inference_mode)
_EXITS = (exit_autocast, exit_inference_mode)
_AUTOCAST_SWITCHES = (torch.set_autocast_enabled, torch.set_autocast_dtype)
_PRODUCTS = re.compile(r"(matmul|linear|einsum|(b?add)?b?mm|conv\w*|scaled_dot\w*)(\.\w+)?")


class Modes(NamedTuple):
    grad: bool
    autocast: tuple[tuple[str, torch.dtype], ...] = ()  # for each kind of device where it is on
    kernels: AllowedKernels = AllowedKernels()

    def with_autocast(self, device: str, dtype: torch.dtype | None) -> "Modes":
        others = tuple(entry for entry in self.autocast if entry[0] != device)
        return self._replace(autocast=(*others, (device, dtype)) if dtype else others)

    @contextmanager
    def applied(self) -> Iterator[None]:
        with ExitStack() as stack:
            if torch.is_inference_mode_enabled():
                stack.enter_context(torch.inference_mode(False))
            stack.enter_context(torch.set_grad_enabled(self.grad))
            stack.enter_context(self.kernels.applied())
            wanted = dict(self.autocast)
            for device in {*wanted, *dict(ambient_modes().autocast)}:
                stack.enter_context(
                    torch.autocast(
                        device, wanted.get(device), device in wanted, cache_enabled=False
                    )
                )
            yield


# The modes of a joint or post-grad graph, in which gradients and casts are explicit nodes.
TRACED = Modes(grad=False)


class Timeline:
    """Replays a graph's markers: the calls that switch grad mode, inference mode or autocast."""

    def __init__(self, graph: Graph) -> None:
        targets = (set_grad_enabled, *_ENTRIES, *_EXITS, *_AUTOCAST_SWITCHES, set_sdpa_kernels)
        self._markers: list[Node] = sorted(
            node
            for target in targets
            for node in graph.find_nodes(op="call_function", target=target)
        )
        self._states = [_initial(graph, self._markers)]
        self._before: dict[object, Modes] = {}
        for marker in self._markers:
            self._before[marker] = self._states[-1]
            self._states.append(self._after(marker, self._states[-1]))

    def at(self, node: Node) -> Modes:
        modes = self._states[bisect.bisect_left(self._markers, node)]
        # The graph may have been captured with gradients on, and the pass called with them off.
        if not modes.grad and _was_recorded(node.meta.get("example_value")):
            return modes._replace(grad=True)
        return modes

    def _after(self, marker: Node, modes: Modes) -> Modes:
        args: tuple[Any, ...] = marker.args
        if marker.target is set_grad_enabled:
            return modes._replace(grad=args[0])
        if marker.target is enter_inference_mode:
            return modes._replace(grad=not args[0])
        if marker.target is exit_inference_mode:
            return modes._replace(grad=self._before.get(args[0], modes).grad)
        if marker.target is exit_autocast:
            return modes._replace(autocast=self._before.get(args[0], modes).autocast)
        if marker.target is set_sdpa_kernels:
            names = [backend.args[0] for backend in args[0]]
            return modes._replace(kernels=modes.kernels.after(names, set_priority=any(args[1:])))
        device = args[0] if isinstance(args[0], str) else "cuda"
        current = dict(modes.autocast).get(device)
        if marker.target is torch.set_autocast_dtype:
            return modes.with_autocast(device, args[-1] if current else None)
        dtype = current or torch.get_autocast_dtype(device)
        if marker.target is torch.set_autocast_enabled:
            return modes.with_autocast(device, dtype if args[-1] else None)
        given, enabled = (*args, None, None)[1:3]
        return modes.with_autocast(device, None if enabled is False else given or dtype)


def _was_recorded(value: object) -> bool:
    """Whether autograd saw the value being made. A later write would change its grad_fn."""
    if not isinstance(value, torch.Tensor) or value.is_inference() or value._version:
        return False
    return value.grad_fn is not None


def ambient_modes() -> Modes:
    devices = autocast_supported_devices() if is_any_autocast_enabled() else []
    enabled = [device for device in devices if torch.is_autocast_enabled(device)]
    return Modes(torch.is_grad_enabled(), tuple((d, torch.get_autocast_dtype(d)) for d in enabled))


def _initial(graph: Graph, markers: list[Node]) -> Modes:
    """The modes at the start of the graph.

    A subgraph lacks its caller's markers. But a matrix product that makes half precision from
    float32 shows that autocast is on.
    """
    modes = ambient_modes()
    for node in _products(graph):
        result = _autocast_result(node)
        if result is not None and (not markers or node < markers[0]):
            return modes.with_autocast(result.device.type, result.dtype)
    return modes


def _products(graph: Graph) -> Iterator[Node]:
    for (op, target), nodes in graph._find_nodes_lookup_table.table.items():
        if op == "call_method":
            methods = set(filter(_PRODUCTS.fullmatch, {str(node.target) for node in nodes}))
            yield from (node for node in nodes if node.target in methods)
        elif _PRODUCTS.fullmatch(getattr(target, "__name__", "")):
            yield from nodes


def _autocast_result(node: Node) -> torch.Tensor | None:
    result = node.meta.get("example_value")
    if not isinstance(result, torch.Tensor) or result.dtype not in (torch.bfloat16, torch.float16):
        return None
    if "out_dtype" in node.kwargs:
        return None
    operands = (source.meta.get("example_value") for source in node.all_input_nodes)
    return result if any(getattr(x, "dtype", None) == torch.float32 for x in operands) else None
