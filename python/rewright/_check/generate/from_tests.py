"""Examples from the graphs of `test` blocks, as they are written and with variations."""

import math
import operator
import re
from collections.abc import Callable
from random import Random
from typing import Any

import torch

from rewright._check.common.description import OpName, Reference, constant, leaves
from rewright._check.common.devices import CPU, named
from rewright._check.common.example import (
    LAYOUTS,
    MAX_ELEMENTS,
    Example,
    Node,
    Unavailable,
    blank,
    find_op,
)
from rewright._torch import dtype_abbrs, nn_functions

from .shapes import FLOATS

_DTYPES = {abbreviation: dtype for dtype, abbreviation in dtype_abbrs.items()}
_TYPE = re.compile(r"(\w+)\[([^]]*)\](?:\[([^]]*)\])?(\w+)?.*")
_OPERATORS = re.compile(
    r"i?(add|sub|mul|truediv|floordiv|mod|pow|matmul|and_?|or_?|xor|[lr]shift)|"
    r"neg|pos|invert|abs|[gl][te]|eq|ne|[gs]etitem"
)
_METHODS = ("float", "double", "half", "bfloat16", "long", "int", "bool")
_SYMBOL_VALUES = (3, 2, 5, 4)
_LARGEST_SIZE = 16


def from_test(
    nodes: list[dict[str, Any]], stage: str, random: Random | None, hardware: torch.device = CPU
) -> Example | None:
    """With `random`, a variation. None if the graph cannot be run."""
    try:
        return _Reader(nodes, Example(stage, hardware, hardware=hardware), random).example
    except Unavailable:
        raise
    except Exception:  # the graph is only text, and need not be a program that works
        return None


class _Reader:
    def __init__(
        self, nodes: list[dict[str, Any]], example: Example, random: Random | None
    ) -> None:
        self.example = example
        self._random = random
        self._made: dict[int, Any] = {}
        self._dtypes: dict[torch.dtype, torch.dtype] = {}
        self._sizes: dict[int, int] = {}
        self._symbols: dict[str, int] = {}
        for node in nodes:
            if node["form"] in ("input", "attribute"):
                self._made[node["id"]] = self._input(node)
            elif node["form"] == "output":
                outputs = self._resolve(constant(node["arguments"]))[0]
                outputs = outputs if isinstance(outputs, list | tuple) else [outputs]
                self.example.outputs = [item for item in outputs if isinstance(item, Node)]
            else:
                self._made[node["id"]] = self._call(node)

    def _varies(self, odds: float) -> bool:
        return self._random is not None and self._random.random() < odds

    def _choice(self, options: Any) -> Any:
        assert self._random is not None
        return self._random.choice(options)

    def _dtype(self, dtype: torch.dtype) -> torch.dtype:
        if dtype not in self._dtypes:
            self._dtypes[dtype] = (
                self._choice(FLOATS) if dtype in FLOATS and self._varies(0.5) else dtype
            )
        return self._dtypes[dtype]

    def _size(self, text: str) -> int:
        if not text.strip().isdigit():
            terms = [text] if re.search(r"[-/(]|\*\*", text) else text.split("+")
            return sum(math.prod(map(self._factor, term.split("*"))) for term in terms)
        size = int(text)
        if size not in self._sizes:
            varies = size > 1 and self._varies(0.8 if size > _LARGEST_SIZE else 0.3)
            self._sizes[size] = self._choice((1, 2, 3, 4)) if varies else size
        return self._sizes[size]

    def _factor(self, text: str) -> int:
        """What is no sum or product counts as one more symbol."""
        if text.strip().isdigit():
            return int(text)
        usual = _SYMBOL_VALUES[len(self._symbols) % len(_SYMBOL_VALUES)]
        value = self._choice(_SYMBOL_VALUES) if self._varies(0.3) else usual
        return self._symbols.setdefault(text.strip(), value)

    def _input(self, node: dict[str, Any]) -> Any:
        found = _TYPE.fullmatch(node["type"])
        if found is None:
            if node["type"].startswith("Sym("):
                return self._size(node["type"][4:-1])
            raise ValueError("an input has no type")
        shape = [self._size(size) for size in found[2].split(",") if size.strip()]
        layout = self._choice(LAYOUTS) if self._varies(0.2) else "contiguous"
        value = blank(shape, self._dtype(_DTYPES[found[1]]), layout)
        if found[3] and self._random is None and re.fullmatch(r"[\d, ]+", found[3]):
            strides = [int(stride) for stride in found[3].split(",")]
            size = 1 + sum((n - 1) * stride for n, stride in zip(shape, strides, strict=True))
            value = blank([size], value.dtype, layout).as_strided(shape, strides)
        if found[4] in ("cpu", "cuda"):
            self.example.device = named(found[4])
        kind = "constant" if node["constant"] else "parameter" if node["static"] else "input"
        return self.example.add_input(node["name"] or "x", value, kind=kind)

    def _call(self, node: dict[str, Any]) -> Any:
        arguments = self._resolve(constant(node["arguments"]))
        count = len(arguments) - len(node["keywords"])
        keywords = dict(zip(node["keywords"], arguments[count:], strict=True))
        if any(type(item) is int and MAX_ELEMENTS < item < 2**62 for item in leaves(arguments)):
            raise ValueError("a size is too large")
        made = self.example.add_call(
            _target(node["form"], node["target"]), arguments[:count], keywords
        )
        if isinstance(made.value, int | float | torch.Size):  # sizes are constants here
            self.example.nodes.pop()
            return list(made.value) if isinstance(made.value, torch.Size) else made.value
        return made

    def _resolve(self, value: Any) -> Any:
        if isinstance(value, Reference):
            return self._made[value.node]
        if isinstance(value, OpName):
            return find_op(value.name)
        if isinstance(value, list | tuple):
            return type(value)(self._resolve(item) for item in value)
        if isinstance(value, torch.dtype):
            return self._dtype(value)
        if type(value) is int and value > 3:
            return self._sizes.get(value, value)
        return value


def _target(form: str, name: str) -> Callable[..., Any] | str:
    """Only tensor ops: the text must not be able to call whatever it likes."""
    module, _, word = name.rpartition(".")
    if "::" in name:
        return find_op(name)  # type: ignore[no-any-return]
    if module == "operator" and _OPERATORS.fullmatch(word):
        return getattr(operator, word)  # type: ignore[no-any-return]
    if form == "method" and name in _METHODS:
        return name
    holders = {
        "torch": torch,
        "torch.nn.functional": torch.nn.functional,
        "torch._C._nn": nn_functions,
    }
    if (form == "method" or module in holders) and hasattr(torch.ops.aten, word):
        find_op(f"aten::{word}")
        return name if form == "method" else getattr(holders[module], word)
    raise ValueError(f"{name} is no op")
