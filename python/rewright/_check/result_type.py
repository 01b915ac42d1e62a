"""For `--import`: the type of a call's result, by running it on fake tensors.

cli/host.c describes the words that a call arrives as.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any

import torch

from rewright import _native
from rewright._fx.fakes import GuardNeeded, without_guards
from rewright._fx.sizes import Size, Sizes
from rewright._ops.names import Names
from rewright._torch import FakeTensorMode, ShapeEnv, check, dtype_abbrs

# Of rw_kind.
_NONE, _BOOL, _INT, _REAL, _STRING, _LIST, _TUPLE, _NODE = 0, 1, 2, 3, 4, 10, 11, 14
_LITERALS: dict[int, Callable[[str], object]] = {
    _NONE: lambda _: None,
    _BOOL: lambda text: text != "0",
    _INT: int,
    _REAL: float,
    _STRING: str,
}
_DTYPES = {abbreviation: dtype for dtype, abbreviation in dtype_abbrs.items()}
_TENSOR = re.compile(r"(\w+)\[([^]]*)\](?:\[([^]]*)\])?([\w:]+)?(?: offset=\S+)?(?: grad| nograd)?")
_SYMBOL = re.compile(r"\b[A-Za-z_]\w*\b(?!\()")


def result_type(message: str) -> str:
    """Empty if the call fails, or if its result depends on more than the types say."""
    try:
        return _Call(iter(message.split("\x1f"))).result_type()
    except (Exception, GuardNeeded):  # a fake kernel may raise anything
        return ""


class _Call:
    def __init__(self, words: Iterator[str]) -> None:
        self._words = words
        self._names = Names()
        self._environment: Any = ShapeEnv()
        self._sizes = Sizes(lambda *_: None)
        self._symbols: dict[str, str] = {}  # PyTorch's name for each of the graph's
        self._has_devices = True  # a result is given a device only if every operand has one

    def result_type(self) -> str:
        function = self._names.lookup(next(self._words))
        with FakeTensorMode(shape_env=self._environment), torch.no_grad():
            keywords, arguments = self._value(), self._value()
            count = len(arguments) - len(keywords)
            named = dict(zip(keywords, arguments[count:], strict=True))
            with without_guards(self._environment):
                return self._text(function(*arguments[:count], **named))

    def _value(self) -> Any:
        kind, text = int(next(self._words)), next(self._words)
        if kind in (_LIST, _TUPLE):
            return [self._value() for _ in range(int(text))]
        if kind in (_native.DTYPE, _native.DEVICE, _native.NAME):
            return self._names.decode(kind, text)
        return self._of_type(text) if kind == _NODE else _LITERALS[kind](text)

    def _of_type(self, text: str) -> object:
        if found := re.fullmatch(r"Sym\((?!int\)|float\)|bool\))(.*)\)", text):
            return self._read(found[1])[0]
        found = _TENSOR.fullmatch(text)
        if found is None:
            raise ValueError(text)
        dtype, shape, strides, device = found.groups()
        self._has_devices &= device is not None
        settings: dict[str, Any] = {"dtype": _DTYPES[dtype], "device": device or "cpu"}
        if strides is None:
            return torch.empty(self._read(shape), **settings)
        return torch.empty_strided(self._read(shape), self._read(strides), **settings)

    def _read(self, sizes: str) -> list[Size]:
        return self._sizes.read(_SYMBOL.sub(lambda found: self._symbol(found[0]), sizes))

    def _symbol(self, name: str) -> str:
        if name not in self._symbols:
            size = self._environment.create_unbacked_symint()
            check(size >= 2)  # as PyTorch assumes of a dynamic size
            self._symbols[name] = self._sizes.write(size)
        return self._symbols[name]

    def _write(self, sizes: Any) -> str:
        """A size that depends on data has a symbol that the graph lacks, and so raises."""
        names = {ours: theirs for theirs, ours in self._symbols.items()}
        return _SYMBOL.sub(lambda found: names[found[0]], ", ".join(map(self._sizes.write, sizes)))

    def _text(self, value: Any) -> str:
        if value is None:
            return "None"
        if isinstance(value, tuple | list):
            return f"({', '.join(map(self._text, value))}{',' * (len(value) == 1)})"
        if not isinstance(value, torch.Tensor):
            return f"Sym({self._write([value])})"
        strides = f"[{self._write(value.stride())}]"
        device = value.device if self._has_devices else ""
        return f"{dtype_abbrs[value.dtype]}[{self._write(value.shape)}]{strides}{device}"
