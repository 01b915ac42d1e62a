"""Guesses at the types of an op's tensor operands. A wrong guess costs only another try."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from random import Random
from typing import Any, NamedTuple

import torch

from rewright._check.common.choices import Choices, Term
from rewright._check.common.description import Op, Parameter, leaves
from rewright._check.common.example import Node, Shape

FLOATS = (torch.float32, torch.float64, torch.float16, torch.bfloat16)
DTYPES = (
    *(torch.float32,) * 3,
    *FLOATS * 2,
    *(torch.int64, torch.int64, torch.int32, torch.int8, torch.uint8),
    *(torch.bool, torch.bool, torch.complex64),
)
_SIZES = (2, 2, 3, 3, 3, 4, 4, 5, 6, 1)
TINY = -1  # as a theme's side: every size is 1 or 2, so that sums and products coincide too
DISTINCT = -2  # as a theme's side: no two sizes are equal
_DISTINCT_SIZES = (2, 3, 5, 4, 7, 6)

# A letter is a size, and `*` any leading or trailing sizes. What begins with `~` may be broadcast,
# and so tells nothing of the letters. The key "" is the result.
_NORM = {"input": "*c", "weight": "c", "bias": "c", "": "*c"}
_CHANNELS = dict.fromkeys(("weight", "bias", "running_mean", "running_var"), "c")
_STRUCTURES = {
    "mm|int_mm": {"self": "mk", "mat2": "kn", "": "mn"},
    "addmm|addmm_activation": {"self": "~mn", "mat1": "mk", "mat2": "kn", "": "mn"},
    "bmm": {"self": "bmk", "mat2": "bkn", "": "bmn"},
    "baddbmm": {"self": "~bmn", "batch1": "bmk", "batch2": "bkn", "": "bmn"},
    "addbmm": {"self": "~mn", "batch1": "bmk", "batch2": "bkn", "": "mn"},
    "(linalg_)?matmul": {"self": "*mk", "other": "*kn", "": "*mn"},
    "mv|addmv": {"self": "mk", "mat": "mk", "vec": "k", "": "m"},
    "v?dot": {"self": "k", "tensor": "k", "other": "k"},
    "outer|ger": {"self": "m", "vec2": "n", "": "mn"},
    "addr": {"self": "~mn", "vec1": "m", "vec2": "n", "": "mn"},
    "linear": {"input": "*k", "weight": "nk", "bias": "n", "": "*n"},
    "embedding": {"weight": "vd", "indices": "*", "input": "*", "": "*d"},
    "index_(select|add|fill)?": {"self": "*", "index": "i", "source": "*"},
    "nll_loss(_forward)?|cross_entropy(_loss)?": {"self": "bc", "target": "b", "weight": "c"},
    "(native_|fused_)?(layer|rms)_norm": _NORM,
    ".*(batch|group|instance)_norm.*": {"input": "bc*", **_CHANNELS, "": "bc*"},
    "masked_fill": {"value": ""},
    "prelu": {"self": "bc*", "weight": "c", "": "bc*"},
    ".*scaled_dot_product.*": {
        **{"query": "bhld", "key": "bhsd", "value": "bhsd", "": "bhld"},
        **{"attn_mask": "~bhls", "attn_bias": "~bhls"},
    },
    "inverse|linalg_(inv|det|solve)|det|trace": {"self": "nn", "A": "nn", "B": "nk"},
}
_CONVOLUTION = re.compile(r"conv(?:olution|(_transpose)?(\d)d)")
_CHANGES_RANK = re.compile(r"(unsafe_)?view|reshape|(un)?flatten|(un)?squeeze|select|unbind|stack")
_HAS_OWN_DTYPE = re.compile(r"condition|(\w+_)?mask|pred|index|indices|target")
_CHANGES_DTYPE = re.compile(r"to|convert_element_type|type_as|[gl][te]|eq|ne|is\w+|arg\w+|signbit")


class Want(NamedTuple):
    """The type that an operand probably needs. None leaves that part open."""

    shape: Shape | None = None
    dtype: torch.dtype | None = None


@dataclass
class Site:
    """A call whose operands are being made."""

    op: Op
    key: str
    want: Want
    given: dict[str, Term] = field(default_factory=dict)
    keys: list[str] = field(default_factory=list)  # the decisions behind the guesses
    earlier: Sequence[Node] = ()  # the nodes of the example so far

    def tensors(self) -> dict[str, torch.Tensor]:
        """Those made so far, in that order. A list is known by its first."""
        found = {name: tensor_of(term) for name, term in self.given.items()}
        return {name: tensor for name, tensor in found.items() if tensor is not None}

    def lead(self) -> torch.Tensor | None:
        """The tensor whose dimensions the other arguments count."""
        tensors = self.tensors()
        return next((tensors[p.name] for p in self.op.parameters if p.name in tensors), None)

    def argument(self, *names: str) -> Any:
        return next((self.given[name].bare() for name in names if name in self.given), None)


def tensor_of(term: Term) -> torch.Tensor | None:
    if isinstance(term.value, list):
        return next((t for t in map(tensor_of, term.value) if t is not None), None)
    value = term.value.value if isinstance(term.value, Node) else None
    return value if isinstance(value, torch.Tensor) else None


class Theme:
    """The type that an example's tensors have when nothing suggests another."""

    def __init__(self, choices: Choices) -> None:
        self._choices = choices
        # Where all sizes are equal, a rule that mixes up dimensions still gets the shape right.
        self._side = choices.pick("theme.side", (0, 2, 3, 3, 4, DISTINCT), odds=0.6, worth=3)
        self._drawn: list[str] = []  # the keys of the sizes so far
        self.rank = choices.pick("theme.rank", (1, 2, 2, 2, 3, 3, 3, 4, 4, 0), odds=1, worth=4)
        sizes = [f"theme.size{dim}" for dim in range(self.rank)]
        self.shape = [self.size(key) for key in sizes]
        self.dtype = choices.pick("theme.dtype", DTYPES, odds=1, worth=6)
        self.keys = ["theme.dtype", "theme.rank", "theme.side", *sizes]

    def size(self, key: str) -> int:
        if not self._side or key in self._choices.pins:
            return self._choices.pick(key, _SIZES, odds=1, worth=0.3)
        if self._side == DISTINCT:
            role = re.sub(r"#\d+", "", key)
            if role not in self._drawn:
                self._drawn.append(role)
            self._choices.used[key] = 0.1
            return _DISTINCT_SIZES[self._drawn.index(role) % len(_DISTINCT_SIZES)]
        if self._side == TINY:
            role = re.sub(r"#\d+", "", key)  # the items of a list agree
            return self._choices.pick(f"{role}.tiny", (2, 1), odds=1, worth=0.3)
        return self._side

    def operand(self, site: Site, parameter: Parameter) -> Want:
        return Want(self._shape(site, parameter.name), self._dtype(site, parameter))

    def _dtype(self, site: Site, parameter: Parameter) -> torch.dtype | None:
        if parameter.name in ("condition", "mask", "pred"):
            return torch.bool
        if is_index(site.op, parameter):
            return torch.int64
        if _is_scale(site.op, parameter.name):
            return torch.float32
        for name, tensor in site.tensors().items():
            if not _HAS_OWN_DTYPE.fullmatch(name):
                return tensor.dtype
        return None if _CHANGES_DTYPE.fullmatch(site.op.word) else site.want.dtype

    def _shape(self, site: Site, name: str) -> Shape | None:
        structure = self._structure(site)
        if name in structure:
            return self._grouped(site, name, self._from_letters(site, structure, name))
        if _is_scale(site.op, name) and site.tensors():
            return [1]
        for tensor in site.tensors().values():
            is_per_feature = not site.op.is_builtin and re.search("weight|bias|gamma|beta", name)
            return list(tensor.shape[-1:] if is_per_feature else tensor.shape)
        shape, least = _before(site), _least_rank(site)
        known = self.shape if shape is None else shape
        if len(known) < least or (site.op.word == "permute" and 0 < least < len(known)):
            return [*[self.size(f"{site.key}.size")] * least, *known][-least:]
        return shape

    def _grouped(self, site: Site, name: str, shape: Shape) -> Shape:
        """A convolution's channels and attention's heads may be shared out among groups. That takes
        several sizes that fit each other, which chance would not give."""
        made = site.tensors()
        if "query" in made and name in ("key", "value") and len(shape) > 2:
            other = made.get("key", made.get("value"))
            if other is not None and other.dim() > 2:
                return [*shape[:-3], other.shape[-3], *shape[-2:]]
            return [*shape[:-3], shape[-3] // self._groups(site, shape[-3]), *shape[-2:]]
        is_plain = _CONVOLUTION.fullmatch(site.op.word) and "transpose" not in site.op.word
        if not is_plain or site.argument("transposed") or len(shape) < 3:
            return shape
        if name == "weight" and "input" in made:
            groups = self._groups(site, shape[1])
            return [math.lcm(shape[0], groups), shape[1] // groups, *shape[2:]]
        if name == "input" and "weight" in made and made["weight"].dim():
            return [shape[0], shape[1] * self._groups(site, len(made["weight"])), *shape[2:]]
        return shape

    def _groups(self, site: Site, count: int) -> int:
        """A divisor of `count`, unless the pattern has a number."""
        stated = site.argument("groups", "enable_gqa")
        if stated is not None and stated is not True:
            return max(stated, 1) if isinstance(stated, int) else 1
        key = f"{site.key}.grouping"
        site.keys.append(key)
        divisors = [each for each in (1, 2, 3, count) if each and count % each == 0]
        return self._choices.pick(key, divisors, odds=0.3, worth=3)

    def _structure(self, site: Site) -> dict[str, str]:
        if found := _CONVOLUTION.fullmatch(site.op.word):
            ranks = [t.dim() for name, t in site.tensors().items() if name != "bias"]
            count = int(found[2] or max((ranks or [self.rank])[0] - 2, 1))
            weight = "co" if found[1] or site.argument("transposed") else "oc"
            image, kernel = "xyz"[:count], "UVW"[:count]
            return {"input": f"bc{image}", "weight": weight + kernel, "bias": "o", "": f"bo{image}"}
        if found := re.fullmatch(r".*(?:pool|upsample_\w+?|_pad)(\d)d.*", site.op.word):
            return {"self": "bc" + "xyz"[: int(found[1])]}
        return _structure_of(site.op.word)

    def _from_letters(self, site: Site, structure: dict[str, str], name: str) -> Shape:
        letters: dict[str, Shape] = {}
        for known, tensor in site.tensors().items():
            _bind(structure.get(known, "~"), list(tensor.shape), letters)
        if site.want.shape is not None:
            _bind(structure.get("", "~"), site.want.shape, letters)
        form = structure[name].lstrip("~")
        for letter in form:
            key = f"{site.key}.{letter}"
            if letter == "*":
                letters.setdefault("*", self.shape[: max(self.rank - len(form) + 1, 0)])
            elif letter not in letters:
                site.keys.append(key)
                is_kernel = letter.isupper() and self._side <= 0
                letters[letter] = [
                    self._choices.pick(key, (1, 2, 3)) if is_kernel else self.size(key)
                ]
        return [size for letter in form for size in letters[letter]]


@cache
def _structure_of(word: str) -> dict[str, str]:
    return next((found for words, found in _STRUCTURES.items() if re.fullmatch(words, word)), {})


def _bind(form: str, shape: Shape, letters: dict[str, Shape]) -> None:
    spare = len(shape) - len(form.replace("*", ""))
    if form.startswith("~") or spare < 0 or (spare and "*" not in form):
        return
    start = 0
    for letter in form:
        end = start + (spare if letter == "*" else 1)
        letters.setdefault(letter, shape[start:end])
        start = end


def _before(site: Site) -> Shape | None:
    """The shape of an operand, from that of the result."""
    word, shape = site.op.word, site.want.shape
    if shape is None or _CHANGES_RANK.fullmatch(word):
        return None
    rank = len(shape)
    order = site.argument("dims") if word == "permute" else None
    pair = (-2, -1) if word in ("t", "mT", "mH") else (site.argument("dim0"), site.argument("dim1"))
    if rank > 1 and None not in pair:
        order = list(range(rank))
        order[pair[0] % rank], order[pair[1] % rank] = pair[1], pair[0]
    if order is None or len(order) != rank:
        return shape
    return [size for _, size in sorted(zip((dim % rank for dim in order), shape, strict=True))]


def _least_rank(site: Site) -> int:
    """That the constant dimensions among the arguments need."""
    dims = leaves([site.argument(p.name) for p in site.op.parameters if p.is_dim])
    ranks = [max(dim + 1, -dim) - site.op.adds_dim for dim in dims if type(dim) is int]
    return min(max(ranks, default=0), 8)


def _is_scale(op: Op, name: str) -> bool:
    return not op.is_builtin and bool(re.fullmatch(r"(\w+_)?scale(_\w+)?", name))


def is_index(op: Op, parameter: Parameter) -> bool:
    is_class = parameter.name == "target" and re.match("nll_loss|cross_entropy", op.word)
    is_word = op.name.startswith("python::embedding") and parameter.name == "input"
    is_named = re.fullmatch(r"index|indices|positions?(_ids)?|\w+_ids?", parameter.name)
    return bool(is_class or is_word or is_named)


def vary_shape(random: Random, shape: Shape, others: list[Shape]) -> Shape:
    """One that is near `shape`: most often one that broadcasts with it."""
    rank = len(shape)
    dim, other = random.randrange(max(rank, 1)), random.randrange(max(rank, 1))
    size = random.choice(_SIZES)
    exchanged = list(shape)
    if rank:
        exchanged[dim], exchanged[other] = shape[other], shape[dim]
    only = [length if i == dim else 1 for i, length in enumerate(shape)]
    options = [
        *([[*shape[:dim], 1, *shape[dim + 1 :]]] * 3),
        *([shape[-1:], only, only[dim:], []] * 2),
        *([[*shape[:dim], size, *shape[dim + 1 :]]] * 2),
        *(shape[1:], shape[dim:], shape[:-1], shape[dim : dim + 1], [1], [1] * rank),
        *([size, *shape], [1, *shape], [*shape[:dim], 1, *shape[dim:]], exchanged),
        *([*shape[-1:], size], [size, *shape[-1:]], random.choice(others)),
        *([[max(size, *shape) if length == 1 else length for length in shape]] * 2 * (1 in shape)),
        [random.choice(_SIZES) for _ in range(random.randrange(5))],
        *([*shape[:-1], last] for length in shape[-1:] for last in (2 * length, length // 2 or 1)),
    ]
    if random.random() < 0.03:
        return [*shape[:dim], 0, *shape[dim + 1 :]]
    return random.choice(options)
