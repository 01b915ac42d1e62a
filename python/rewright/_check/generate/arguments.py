"""Values for the arguments that are no tensors, from a parameter's type and name."""

import math
import re
from collections.abc import Callable, Sequence
from random import Random
from typing import Any, NamedTuple

import torch

from rewright._check.common.description import NO_DEFAULT, Parameter, Rule
from rewright._check.common.example import CPU, Shape

from .shapes import DTYPES, FLOATS, Site, Theme, vary_shape

_NUMBERS = (2, 3, -1, -2, 0, 1, 0.5, -0.5, 2.5, -1.5, 0.0, 1.0, 2.0, 0.1, 1e-5, 100)
_EXTREMES = (math.inf, -math.inf, -0.0)
_LONG_RANGE = 2051  # past the integers that half precision holds
_FORMATS = (torch.contiguous_format, torch.preserve_format, torch.channels_last)
RESHAPES = re.compile(r"(unsafe_)?view|reshape")
_WORDS = {
    "approximate": ("none", "tanh"),
    "rounding_mode": ("floor", "trunc"),
    "reduce|reduction|reduce_op": (
        "sum",
        "mean",
        "prod",
        "amax",
        "amin",
        "add",
        "multiply",
        "none",
    ),
    "mode": ("constant", "reflect", "replicate", "circular", "nearest", "bilinear"),
    "padding": ("valid", "same"),
    "side": ("left", "right"),
    "equation": ("ij,jk->ik", "ij,kj->ik", "bij,bjk->bik", "...,...->...", "ij->ji", "i,i->"),
}
_WINDOWS = {
    "kernel_size": (2, 1, 3),
    "stride": (1, 2),
    "dilation": (1, 2),
    "padding": (0, 1),
    "output_padding": (0, 1),
    "output_size": (2, 1, 3, 4),
}
_INDEXES = (
    0,
    -1,
    None,
    Ellipsis,
    slice(None),
    slice(1, None),
    slice(None, None, 2),
    slice(None, 1),
)


_SELDOM, _OFTEN, _ALWAYS = 0.35, 0.7, 1


class Proposal(NamedTuple):
    plain: Any
    vary: Callable[[Random], Any]
    odds: float = _SELDOM  # that it is not plain


def _among(options: Sequence[Any], odds: float = _SELDOM) -> Proposal:
    return Proposal(options[0], lambda random: random.choice(options), odds)


class Arguments:
    def __init__(self, rule: Rule, is_finite: bool) -> None:
        numbers = [c for c in rule.constants if type(c) in (int, float) and math.isfinite(c)]
        self._integers = [c for c in numbers if isinstance(c, int) and abs(c) <= 256]
        # A rule that names an infinity, as the fill of a mask, expects one even under fast math.
        extremes = [c for c in rule.constants if type(c) is float and math.isinf(c)]
        self._numbers = [*_NUMBERS, *numbers[:8], *(extremes if is_finite else _EXTREMES)]
        self._strings = [c for c in rule.constants if isinstance(c, str)]
        self._dtypes = [*DTYPES, *(c for c in rule.constants if isinstance(c, torch.dtype))]

    def number(self, kinds: Sequence[str] = ("int", "float")) -> Proposal:
        if "float" in kinds:
            return _among([n if "int" in kinds else float(n) for n in self._numbers], _ALWAYS)
        if "int" in kinds:
            return _among([n for n in self._numbers if isinstance(n, int)], _ALWAYS)
        return _among((False, True), _ALWAYS)

    def index_item(self) -> Proposal:
        """A list may keep the shape, and not the order."""
        return _among((*_INDEXES, [2, 0, 1], [1, 0]), _ALWAYS)

    def propose(self, site: Site, parameter: Parameter, theme: Theme, needed: bool) -> Proposal:
        """With `needed`, never None."""
        proposal = self._by_kind(site, parameter, theme)
        default = parameter.default
        follows_shapes = parameter.name in ("groups", "enable_gqa")
        if default not in (NO_DEFAULT, None, []) and not follows_shapes:
            proposal = proposal._replace(
                plain=default, odds=_ALWAYS if parameter.is_dim else _SELDOM
            )
        if needed or not (parameter.optional or default == []):
            return proposal
        absent: Any = None if parameter.optional else []
        if parameter.kind == "dtype" and site.lead() is None and site.want.dtype:
            return proposal  # a new tensor should go with its user's other operands
        odds = 0.15 if default is NO_DEFAULT or parameter.is_dim else 0.05
        return Proposal(
            absent if default in (None, []) else proposal.plain,
            lambda random: absent if random.random() < odds else proposal.vary(random),
            _ALWAYS if parameter.is_dim else _SELDOM,
        )

    def _by_kind(self, site: Site, parameter: Parameter, theme: Theme) -> Proposal:
        lead = site.lead()
        shape = theme.shape if lead is None else list(lead.shape)
        if parameter.kind == "int" and parameter.is_list:
            return _integers(site, parameter, shape)
        if parameter.kind == "int":
            return self._integer(site, parameter, shape)
        if parameter.kind == "dtype":
            plain = site.want.dtype or (torch.float32 if lead is not None else theme.dtype)
            options = (
                plain,
                *FLOATS * 2,
                *self._dtypes,
                *([] if lead is None else [lead.dtype] * 4),
            )
            return _among(options, _SELDOM if parameter.optional else _OFTEN)
        if parameter.name == "enable_gqa" and _shares_heads(site):
            return _among((True, False))
        item = self._item(parameter)
        if not parameter.is_list:
            return item
        count = parameter.length or max(len(shape) - 2, 1)
        return Proposal([item.plain] * count, lambda r: [item.vary(r) for _ in range(count)])

    def _item(self, parameter: Parameter) -> Proposal:
        name = parameter.name
        match parameter.kind:
            case "Scalar" | "float" if re.search("eps", name):
                return _among((1e-5, 1e-6, 1e-3, 0.1, 0.5))
            case "float" if name in ("p", "dropout_p", "momentum", "label_smoothing"):
                return _among((0.5, 0.0, 0.0, 0.1, 1.0, 2.0), _ALWAYS)
            case "Scalar" if name in ("correction", "ord", "p"):
                return _among((1, 0, 2, 3))
            case "Scalar" if name == "end":  # of a range, and so a size
                return _among([*self._numbers, *[_LONG_RANGE] * 4], _ALWAYS)
            case "Scalar":
                return self.number()
            case "float":
                return self.number(["float"])
            case "bool":
                return _among((False,) if name == "pin_memory" else (False, True, True, False))
            case "str":
                words = (found for key, found in _WORDS.items() if re.fullmatch(key, name))
                return _among([*next(words, ()), *self._strings] or ["name"])
            case "memory_format":
                return _among(_FORMATS)
            case "device":
                return _among([CPU])
            case "layout":
                return _among([torch.strided])
            case "any":
                return Proposal(0, _index, _ALWAYS)
        return _among([None])

    def _integer(self, site: Site, parameter: Parameter, shape: Shape) -> Proposal:
        name, length = parameter.name, _length(site, shape)
        if parameter.is_dim or re.fullmatch(r"axis\d?|\w*_dim|dimension|source|destination", name):
            rank = max(len(shape) + site.op.adds_dim, 1)
            ones = [
                dim for dim, size in enumerate(shape) if size == 1 and site.op.word == "squeeze"
            ]
            return _among([*range(rank), *range(-rank, 0), *ones * 2], _ALWAYS)
        if name in ("start", "end", "index") and site.op.word != "arange":
            ends = (length, length + 2, 2**63 - 1) if name == "end" else (0,)
            beyond = () if name == "index" else (length, length + 1, -length - 1)
            return _among([*ends, *range(-length, length), length // 2, *beyond], _ALWAYS)
        if name in ("split_size", "chunks", "sections", "k", "length"):
            return _among([max(length // 2, 1), *range(1, length + 2)], _ALWAYS)
        if name == "repeats" and site.want.shape and length:
            return _among((max(_length(site, site.want.shape) // length, 1), 1, 2, 3, 0))
        if name == "groups" and (weight := site.tensors().get("weight")) is not None:
            fitting = (
                shape[1] // max(weight.shape[1], 1) if min(len(shape), weight.dim()) > 1 else 1
            )
            return _among((1 if site.argument("transposed") else max(fitting, 1), 1, 2, 3))
        return _among([1, 2, 0, 3, -1, 4, *shape[-1:], *self._integers])


def is_outgrown(site: Site, sizes: object) -> bool:
    """Whether the sizes that were pinned for a reshape no longer fit its operand."""
    if not isinstance(sizes, list) or not RESHAPES.fullmatch(site.op.word) or -1 in sizes:
        return False
    lead = site.lead()
    return lead is not None and math.prod(sizes) != lead.numel()


def _shares_heads(site: Site) -> bool:
    """Whether attention's keys have another number of heads than its queries."""
    tensors = site.tensors()
    if "query" not in tensors or "key" not in tensors:
        return False
    return tensors["query"].shape[-3:-2] != tensors["key"].shape[-3:-2]


def _index(random: Random) -> object:
    items = tuple(random.choice(_INDEXES) for _ in range(random.randint(1, 3)))
    return items[0] if len(items) == 1 else items


def _length(site: Site, shape: Shape) -> int:
    """Along the dimension that the call acts on."""
    dim = site.argument("dim")
    return shape[(dim if isinstance(dim, int) else 0) % len(shape)] if shape else 1


def _integers(site: Site, parameter: Parameter, shape: Shape) -> Proposal:
    name, word, rank = parameter.name, site.op.word, len(shape)
    if word == "permute" or name == "permutation":
        return Proposal(list(range(rank))[::-1], lambda r: _dims(r, rank, rank), _ALWAYS)
    if parameter.is_dim or name in ("source", "destination", "axis", "dimensions"):
        return Proposal([-1], lambda r: _dims(r, rank, r.choice((1, 1, 1, 2, 2, rank, 0))), _ALWAYS)
    if name in ("size", "shape") and site.lead() is not None:
        if RESHAPES.fullmatch(word):
            fitting = _fitted(shape, site.want.shape)
            return Proposal(
                shape if fitting is None else fitting,
                lambda r: _restored(r, site, shape) or _reshaped(r, shape),
                _OFTEN if fitting is None else _SELDOM,
            )
        if word in ("expand", "broadcast_to"):
            return Proposal(shape, lambda random: _expanded(random, shape), _OFTEN)
    if name in ("size", "shape"):
        plain = shape if site.want.shape is None else site.want.shape
        return Proposal(plain, lambda random: vary_shape(random, plain, [shape]))
    if name == "normalized_shape":
        return _among([shape[-1:], shape[-1:], shape[-2:], shape])
    if name.startswith("split_size"):
        return Proposal([_length(site, shape)], lambda r: _parts(r, _length(site, shape)), _ALWAYS)
    if name == "sizes":
        return Proposal([1, -1], lambda random: _reshaped(random, [_length(site, shape)]), _ALWAYS)
    if name in ("pad", "padding") and "pad" in word:
        count = parameter.length or 2
        return _filled((0, 0, 1, 2, -1), [count, parameter.length or 4], _ALWAYS)
    if name in _WINDOWS and word != "as_strided":
        return _filled(_WINDOWS[name], [parameter.length or max(rank - 2, 1)], _SELDOM)
    return _filled(
        (1, 1, 2, 3, 0),
        [parameter.length] if parameter.length > 1 else [rank, rank, 1, rank + 1],
        _ALWAYS,
    )


def _filled(items: Sequence[int], counts: list[int], odds: float) -> Proposal:
    return Proposal(
        [items[0]] * counts[0],
        lambda random: [random.choice(items) for _ in range(random.choice(counts))],
        odds,
    )


def _dims(random: Random, rank: int, count: int) -> list[int]:
    odds = random.choice((0, 0, 0.5, 1))
    return [
        d - rank * (random.random() < odds) for d in random.sample(range(rank), min(count, rank))
    ]


def _parts(random: Random, length: int) -> list[int]:
    cuts = range(length + 1) if random.random() < 0.15 else range(1, length)
    ends = [*sorted(random.sample(cuts, min(random.choice((1, 1, 2, 3)), len(cuts)))), length]
    return [end - start for start, end in zip([0, *ends], ends, strict=False)]


def _fitted(shape: Shape, wanted: Shape | None) -> Shape | None:
    """The shape that a reshape's user wants, or else its rank, by joining leading dimensions."""
    if wanted is None or math.prod(wanted) == math.prod(shape):
        return wanted
    joined = len(shape) - len(wanted) + 1
    return [math.prod(shape[:joined]), *shape[joined:]] if wanted and joined > 1 else None


def _restored(random: Random, site: Site, shape: Shape) -> Shape | None:
    """At times another shape that the example has already: a reshape often undoes one."""
    tensors = (node.value for node in site.earlier if isinstance(node.value, torch.Tensor))
    shapes = [list(t.shape) for t in tensors if t.numel() == math.prod(shape)]
    others = [other for other in shapes if other != shape]
    return random.choice(others) if others and random.random() < 0.3 else None


def _reshaped(random: Random, shape: Shape) -> Shape:
    dim = random.randrange(max(len(shape), 1))
    before, size, after = shape[:dim], math.prod(shape[dim : dim + 1]), shape[dim + 1 :]
    factor = random.choice([n for n in (2, 3, 4, 5, 1) if size % n == 0])
    options = [
        [*before, size * math.prod(after[:1]), *after[1:]],
        [*before, factor, size // factor, *after],
        [math.prod(shape[:-1]), *shape[-1:]],
        [math.prod(shape)],
        [*before, 1, *shape[dim:]],
        [length for length in shape if length != 1],
        random.sample(shape, len(shape)),
        shape,
    ]
    made = list(random.choice(options))
    if made and random.random() < 0.25:
        made[random.randrange(len(made))] = -1
    return made


def _expanded(random: Random, shape: Shape) -> Shape:
    sizes = [random.choice((2, 2, 3, 1) if n == 1 else (n, n, n, -1)) for n in shape]
    return [*random.choice(([], [], [], [1], [2])), *sizes]
