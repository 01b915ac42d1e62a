"""The real tensors of a graph's constants, for guards and externs."""

from collections.abc import Callable, Mapping, Sequence

import torch
from torch.fx import Node

from .fakes import storage_of, tensors_in
from .inputs import attribute, is_literal

# The most that rw_host.constant lists.
_MAX_ELEMENTS = 1024


class Constants:
    """`is_constant` takes a node's index in `nodes`, and `params` has inputs' values by name."""

    def __init__(
        self,
        nodes: Sequence[Node],
        is_constant: Callable[[int], bool],
        params: Mapping[str, object],
    ) -> None:
        self._nodes = nodes
        self._is_constant = is_constant
        self._params = params

    def tensor(self, number: int, may_read_frozen: Callable[[], bool]) -> torch.Tensor | None:
        """That of a literal, as in `torch.tensor(2.0)`, or of a frozen weight.

        `may_read_frozen` is slow to answer, so it is asked only at such a weight.
        """
        if number >= len(self._nodes):
            return None
        node = self._nodes[number]
        if node.target is torch.ops.aten.lift_fresh_copy.default:
            (node,) = node.all_input_nodes
            number = self._nodes.index(node)
        value = self._value(node)
        if type(value) not in (torch.Tensor, torch.nn.Parameter) or not self._is_constant(number):
            return None
        assert isinstance(value, torch.Tensor)
        if value.is_meta or value.layout != torch.strided:
            return None
        if is_literal(node) or (may_read_frozen() and not self._shares_storage(value)):
            return value.detach()
        return None

    def _value(self, node: Node) -> object:
        return attribute(node) if node.op == "get_attr" else self._params.get(node.name)

    def _shares_storage(self, value: torch.Tensor) -> bool:
        """Whether a tensor that is not frozen, and so may be written, is a view of its storage."""
        others = [
            self._value(node)
            for number, node in enumerate(self._nodes)
            if node.op in ("get_attr", "placeholder") and not self._is_constant(number)
        ]
        return storage_of(value) in map(storage_of, tensors_in(others))


def elements_of(tensor: torch.Tensor | None) -> object:
    """As rw_host.constant gives them: one number for all, a flat list, or None."""
    if tensor is None or not tensor.numel():
        return None
    flat = tensor.reshape(-1)
    if flat.numel() <= _MAX_ELEMENTS:
        return flat.tolist()
    return flat[0].item() if bool((flat == flat[0]).all()) else None
